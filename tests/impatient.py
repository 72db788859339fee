"""The command line, with short pairs and short profiles.

The tests' cases report manual times, which no longer look could change. Tests of rare costs, leaks
and profiles have the marker `patient`, and get the real durations.
"""

import os
import sys

from kernelgate.cli.main import main
from kernelgate.gate import experiment
from kernelgate.gate.comparing import explaining

VARIABLE = "TESTS_ARE_IMPATIENT"


def shorten(set_attribute):
    set_attribute(experiment, "_SCREENING_SECONDS", 0.01)
    set_attribute(experiment, "_DOUBT_MOST_SECONDS", 0.0)
    set_attribute(explaining, "TWO_SIDES_SECONDS", 0.5)


if __name__ == "__main__":
    if os.environ.get(VARIABLE):
        shorten(setattr)
    sys.exit(main())
