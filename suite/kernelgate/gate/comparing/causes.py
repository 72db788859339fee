"""Tells whether the source or the environment made a case slower."""

import dataclasses
import re

from kernelgate.errors import KernelgateError
from kernelgate.gate.comparing.paired import compare_sides
from kernelgate.gate.request import Monitor, Request
from kernelgate.gate.selection import listed_name
from kernelgate.judge.model import CaseComparison, Cause, Comparison, Verdict
from kernelgate.measure.side import Side
from kernelgate.settings.project import Project


def attribute_causes(
    comparison: Comparison,
    project: Project,
    old: Side,
    new: Side,
    request: Request,
    monitor: Monitor,
) -> Comparison:
    """Measure the regressed cases again, with `old` in today's environment."""
    regressed = [case for case in comparison.cases if case.verdict is Verdict.REGRESSED]
    if not regressed:
        return comparison
    if old.identity.trees == new.identity.trees:
        causes = {case.name: Cause.ENVIRONMENT for case in regressed}
    else:
        monitor.announce("Telling the source's part in the regressions from the environment's")
        names = "|".join(re.escape(listed_name(case.new)) for case in regressed if case.new)
        again = Request(f"^(?:{names})$", budget_seconds=request.budget_seconds / 4)
        try:
            cases = compare_sides(project, old, new, again, Monitor()).comparison.cases
        except KernelgateError:  # the old source may not run on today's packages
            cases = ()
        source_only = {case.name: case for case in cases}
        causes = {case.name: cause_of(case, source_only.get(case.name)) for case in regressed}
    cases = tuple(
        dataclasses.replace(case, cause=causes.get(case.name)) for case in comparison.cases
    )
    return dataclasses.replace(comparison, cases=cases)


def cause_of(total: CaseComparison, source_only: CaseComparison | None) -> Cause:
    if source_only is None or source_only.interval is None or total.interval is None:
        return Cause.UNKNOWN
    beyond_source = total.interval.low / source_only.interval.high
    if source_only.verdict is Verdict.REGRESSED:
        return Cause.BOTH if beyond_source > 1 + total.threshold else Cause.SOURCE
    if source_only.verdict is Verdict.INCONCLUSIVE and beyond_source <= 1:
        return Cause.UNKNOWN
    return Cause.ENVIRONMENT
