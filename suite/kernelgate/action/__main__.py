"""Runs one step, as `python -m kernelgate.action STEP`."""

import sys

from kernelgate.action.steps import run_step

sys.exit(run_step(sys.argv[1]))
