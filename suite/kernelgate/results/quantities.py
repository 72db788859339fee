"""Gives everything that is measured of a case one name and one form."""

from kernelgate.results.model import PEAK_MEMORY, CaseResult, Metric, Status

TIME = "time"
CPU_TIME = "cpu_time"
MEMORY = "peak_memory"
# These are the keys of `CaseResult.costs`.
TRACED_MEMORY = "traced_memory"
LEAK = "leak"
IMPORT = "import"
IMPORT_MEMORY = "import_memory"
SUITE_IMPORT = "suite_import"
COMPILE = "compile"
PAGE_FAULTS = "page_faults"
SETUP = "setup"
FIRST_CALL = "first_call"

COSTS = (
    *(TRACED_MEMORY, LEAK, IMPORT, IMPORT_MEMORY, SUITE_IMPORT),
    *(COMPILE, SETUP, FIRST_CALL, PAGE_FAULTS),
)
_OURS = frozenset((TIME, CPU_TIME, MEMORY, *COSTS))


def quantity_of(metric_name: str) -> str:
    """Return a metric's name as a quantity. A counter may be called `setup` too."""
    if metric_name == PEAK_MEMORY:
        return MEMORY
    return f"counters/{metric_name}" if metric_name in _OURS else metric_name


def quantities_of(case: CaseResult) -> dict[str, Metric]:
    if case.status not in (Status.TIMED, Status.NOT_TIME):
        return {}
    times = {TIME: case.wall_seconds, CPU_TIME: case.cpu_seconds}
    return {
        **{name: Metric(seconds, "", "lower") for name, seconds in times.items() if seconds},
        **{quantity_of(name): metric for name, metric in case.metrics.items()},
        **case.costs,
    }
