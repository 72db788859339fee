"""Profiles a comparison's regressions, worst first. Nothing here changes a verdict."""

import dataclasses
import itertools
import time
from collections.abc import Mapping, Sequence

from kernelgate.errors import KernelgateError
from kernelgate.gate.comparing.one_suite import MeasuredSuite
from kernelgate.gate.profiling import TWO_SIDES_SECONDS, differential_profile, find_case
from kernelgate.gate.request import Monitor
from kernelgate.gate.selection import listed_name
from kernelgate.judge import why
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import CaseComparison, Verdict
from kernelgate.judge.why import Reason
from kernelgate.measure.profiling.profiler import OutOfTime, Profiler, Sampling
from kernelgate.measure.profiling.spy import Unavailable
from kernelgate.measure.runner import Listing
from kernelgate.report.text import printable
from kernelgate.results.model import Run
from kernelgate.sides.sides import Sides

LIMIT_SECONDS = 60.0  # which the worst case alone may exceed


def explain(
    comparison: Comparison, run: Run, measured: MeasuredSuite, sides: Sides, monitor: Monitor
) -> Comparison:
    """Give each regressed case the functions that became slower, or the reason for naming none."""
    slower = [
        case for case in comparison.cases if case.verdict is Verdict.REGRESSED and _is_slower(case)
    ]
    slower.sort(key=lambda case: case.excuse is not None)
    variants = {name: found.variants for found in measured.cases for name in found.log.results()}
    explained: dict[str, CaseComparison] = {}

    def so_far(obstacle: Reason) -> Comparison:
        cases = tuple(explained.get(case.name, case) for case in comparison.cases)
        return leave_unexplained(dataclasses.replace(comparison, cases=cases), obstacle)

    deadline = time.monotonic() + LIMIT_SECONDS
    try:
        for pair, cases in itertools.groupby(slower, lambda case: variants[case.name]):
            listings = None
            with Profiler(sides.today.project, list(map(sides.check_out, pair))) as profiler:
                for case in cases:
                    if explained:
                        profiler.stop_after(deadline - time.monotonic())
                    monitor.decided(so_far(why.ProfilingUnfinished()), run)
                    monitor.announce(f"Profiling both sides of {printable(case.name)}")
                    listings = listings or profiler.discover()
                    explained[case.name] = _explained(case, profiler, listings)
    except OutOfTime:
        pass
    except (KernelgateError, OSError) as error:
        return so_far(why.Quoted(str(error)))
    return so_far(why.NoTimeToProfile(LIMIT_SECONDS))


def leave_unexplained(comparison: Comparison, obstacle: Reason) -> Comparison:
    """Give this reason to each regressed case that has no explanation yet."""
    cases = tuple(
        _not_profiled(case, obstacle if _is_slower(case) else why.NotSlower())
        if case.verdict is Verdict.REGRESSED and case.changes is None
        else case
        for case in comparison.cases
    )
    return dataclasses.replace(comparison, cases=cases)


def _explained(
    case: CaseComparison, profiler: Profiler, listings: Sequence[Mapping[str, Listing]]
) -> CaseComparison:
    try:
        # Today's suite lists a renamed case by its new name on both sides.
        names = [listed_name(result) for result in (case.new, case.old) if result]
        old, new = (
            find_case(
                listed, next((name for name in names if name in listed), names[0]), runner.side
            )
            for listed, runner in zip(listings, profiler.runners, strict=True)
        )
        profile = differential_profile(profiler, (old, new), Sampling(TWO_SIDES_SECONDS))
    except (OutOfTime, Unavailable):  # These hold for the remaining cases too.
        raise
    except KernelgateError as error:
        return _not_profiled(case, why.Quoted(str(error)))
    return dataclasses.replace(case, changes=profile.changes, unexplained=profile.unexplained)


def _not_profiled(case: CaseComparison, obstacle: Reason) -> CaseComparison:
    return dataclasses.replace(case, changes=(), unexplained=why.NotProfiled(obstacle))


def _is_slower(case: CaseComparison) -> bool:
    return case.interval is not None and case.interval.ratio > 1 + case.threshold
