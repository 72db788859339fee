"""Go ends each name in `-N`, the cores that it may use, and leaves that out when N is 1."""

import re
from collections.abc import Iterable
from dataclasses import replace

from kernelgate.results.model import CaseResult, Run, Status

GO_FORMAT = "Go"

_NAME = re.compile(r"(.*?)(?:-([1-9][0-9]{0,3}))?", re.DOTALL)


def shown_by(cases: Iterable[CaseResult]) -> int:
    """The N of a whole run; 0 if it has several, as with `-cpu 1,2`, or its names cannot tell."""
    # A line that reports a skip or a failure may lack the ending.
    names = {case.name for case in cases if case.status in (Status.TIMED, Status.NOT_TIME)}
    parts = [found.groups() for name in names if (found := _NAME.fullmatch(name))]
    counts = {int(count or 1) for _, count in parts}
    if len(counts) == 1:
        return counts.pop()
    # Beside a name with no ending, that of `Sort/size-64` is the benchmark's own.
    repeated = any(count and stem in names for stem, count in parts)
    return 1 if 1 in counts and not repeated else 0


def named_as(old: Run, new: Run) -> Run:
    """`old` under `new`'s names, if both are Go's and were allowed different numbers of cores."""
    before, after = old.machine.cores_allowed, new.machine.cores_allowed
    if not (old.format == new.format == GO_FORMAT and 0 != before != after != 0):
        return old
    cases: dict[str, CaseResult] = {}
    for name, case in old.cases.items():
        renamed = name.removesuffix(_ending(before)) + _ending(after)
        if renamed not in new.cases or renamed in cases or renamed in old.cases:
            renamed = name
        cases[renamed] = replace(case, name=renamed)
    return replace(old, cases=cases)


def _ending(cores: int) -> str:
    return f"-{cores}" if cores > 1 else ""
