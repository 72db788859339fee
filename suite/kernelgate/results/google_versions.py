"""Before 1.9.0, Google Benchmark divided a threaded case's real time by its number of threads."""

import re

from kernelgate.results.model import Run

PACKAGE = "google-benchmark"
UNRECORDED = "before 1.8.4"  # the first version to name itself in its JSON

_THREADED = re.compile(r"/threads:(?!1\b)[0-9]+")


def is_divided_by_threads(run: Run, name: str) -> bool | None:
    """Return whether that was done to the case's time, or None if the run does not tell."""
    if run.format != "Google Benchmark" or not _THREADED.search(name):
        return None
    found = re.search(r"([1-9][0-9]{0,8})\.([0-9]{1,9})\.", run.packages.get(PACKAGE, ""))
    return (int(found[1]), int(found[2])) < (1, 9) if found else None


def times_differ_in_meaning(old: Run, new: Run) -> bool:
    return any(
        {is_divided_by_threads(old, name), is_divided_by_threads(new, name)} == {True, False}
        for name in old.cases.keys() & new.cases.keys()
    )
