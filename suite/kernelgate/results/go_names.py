"""Matches Go's names across runs, in which one benchmark may be spelled in several ways.

Go ends each name in `-N`, the cores that it may use, unless N is 1. We begin it with its package
where a file has several; the run of a file that has one keeps it as its `target`.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from kernelgate.results.model import CaseResult, Run, Status

GO_FORMAT = "Go"

_NAME = re.compile(r"(.*?)(?:-([1-9][0-9]{0,3}))?", re.DOTALL)


def cores_allowed(cases: Iterable[CaseResult]) -> int:
    """Return the N of a run, or 0 if it has several (`-cpu 1,2`) or the names cannot tell."""
    # A line that reports a skip or a failure may lack the ending.
    names = {case.name for case in cases if case.status in (Status.TIMED, Status.NOT_TIME)}
    parts = [found.groups() for name in names if (found := _NAME.fullmatch(name))]
    counts = {int(count or 1) for _, count in parts}
    if len(counts) == 1:
        return counts.pop()
    # Beside a name with no ending, that of `Sort/size-64` is the benchmark's own.
    repeated = any(count and stem in names for stem, count in parts)
    return 1 if 1 in counts and not repeated else 0


def with_packages(names: Iterable[str], package: str, others: Collection[str]) -> dict[str, str]:
    """Map each bare name of `package` to its qualified form, where `others` has that.

    If the package is unknown, a name is matched only where one package alone has it.
    """
    qualified: dict[str, list[str]] = {}
    for other in others:
        prefix, _, rest = other.partition(":Benchmark")
        if other != prefix and not other.startswith("Benchmark") and package in ("", prefix):
            qualified.setdefault(f"Benchmark{rest}", []).append(other)
    return {name: qualified[name][0] for name in names if len(qualified.get(name, ())) == 1}


def named_as(old: Run, new: Run) -> Run:
    """Return `old` under the names that `new` has for the same benchmarks, if both are Go's."""
    if not old.format == new.format == GO_FORMAT:
        return old
    before, after = old.machine.cores_allowed, new.machine.cores_allowed
    if not (before and after):
        before = after = 1
    spelled = {name: name.removesuffix(_ending(before)) + _ending(after) for name in old.cases}
    shortened = with_packages(new.cases, new.target, spelled.values())
    aliases = with_packages(spelled.values(), old.target, new.cases)
    aliases |= {long: short for short, long in shortened.items()}
    cases: dict[str, CaseResult] = {}
    for name, case in old.cases.items():
        renamed = aliases.get(spelled[name], spelled[name])
        if renamed not in new.cases or renamed in cases or renamed in old.cases:
            renamed = name
        cases[renamed] = replace(case, name=renamed)
    return replace(old, cases=cases)


def _ending(cores: int) -> str:
    return f"-{cores}" if cores > 1 else ""
