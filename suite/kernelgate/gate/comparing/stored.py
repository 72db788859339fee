"""Compares two runs by their stored numbers, running nothing."""

import datetime

from kernelgate.gate import selection
from kernelgate.gate.request import Request
from kernelgate.judge import why
from kernelgate.judge.cases import match_names
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.policy import Policy
from kernelgate.judge.stored import judge_stored
from kernelgate.judge.why import Reason
from kernelgate.results import go_names
from kernelgate.results.model import Run


def compare_runs(
    old: Run,
    new: Run,
    policy: Policy,
    request: Request,
    labels: tuple[str, str] = ("", ""),
    *,
    not_replayed: Reason | None = None,
) -> Comparison:
    """`not_replayed` says why `new` was measured alone, if it was measured just now."""
    today = datetime.date.today()
    old = go_names.named_as(old, new)
    notes = policy.expired(today)
    results = [*old.cases.values(), *new.cases.values()] if policy != Policy() else []
    if results:
        notes += policy.unused({*old.cases, *new.cases, *map(selection.listed_name, results)})
    if excluded := set(filter(policy.excludes, map(selection.listed_name, results))):
        old, new = (selection.without_cases(run, excluded) for run in (old, new))
        notes.append(why.Excluded(len(excluded), 0))
    if request.pattern or request.tags or new.selection.pattern or new.selection.tags:
        old_count = len(old.cases)
        old, new = _narrow(old, new, policy, request)
        if len(old.cases) < old_count:
            notes.append(why.LeftOut(old_count - len(old.cases)))
    return judge_stored(
        old,
        new,
        policy,
        today,
        strict=request.strict,
        ignore_machine=request.ignore_machine,
        labels=labels,
        preface=[why.NotReplayed(not_replayed)] if not_replayed else [],
        notes=notes,
        selection=new.selection if not_replayed else None,
        command_for=request.command_for,
    )


def _narrow(old: Run, new: Run, policy: Policy, request: Request) -> tuple[Run, Run]:
    """A case that the new run was never asked to measure is not missing from it."""
    old_tags, new_tags = (
        {selection.listed_name(case): case.tags for case in run.cases.values()}
        for run in (old, new)
    )
    old_names = match_names(old_tags, new_tags, policy)
    tags = {name: old_tags[old_name] for name, old_name in old_names.items()} | new_tags
    names = {
        name
        for name in selection.select(tags, request)
        if name in new_tags or selection.is_selected(name, tags[name], new.selection)
    }
    kept = {old_names[name] for name in names if name in old_names}
    return selection.keep_cases(old, kept), selection.keep_cases(new, names)
