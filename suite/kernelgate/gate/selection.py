"""Chooses cases by pattern, tag and shard."""

import dataclasses
import difflib
import hashlib
import heapq
import re
import statistics
from collections.abc import Collection, Mapping

from kernelgate.errors import KernelgateError
from kernelgate.gate.request import Request
from kernelgate.results.model import CaseResult, Run, Selection


def is_selected(name: str, tags: Collection[str], selection: Request | Selection) -> bool:
    """A case must match the pattern and have one of the tags."""
    has_tag = not selection.tags or any(tag in tags for tag in selection.tags)
    return has_tag and re.search(selection.pattern, name) is not None


def select(
    tags_by_name: Mapping[str, Collection[str]], request: Request, always: Collection[str] = ()
) -> list[str]:
    """Return the names that match, of all shards. Matching nothing is an error."""
    always = set(always)
    names = [n for n, tags in tags_by_name.items() if n in always or is_selected(n, tags, request)]
    if not names:
        raise KernelgateError(_why_nothing_matches(tags_by_name, request))
    return names


def take_shard(names: list[str], request: Request) -> tuple[list[str], Selection]:
    """Return this shard's part. The costliest case goes to the lightest shard, and so on."""
    if request.shard is None:
        return names, Selection(request.pattern, request.tags)
    index, count = request.shard
    if count > len(names):
        raise KernelgateError(f"cannot make {count} shards of {len(names)} case(s); use fewer")
    known = [request.cost_seconds[name] for name in names if name in request.cost_seconds]
    usual_seconds = statistics.median(known) if known else 1.0
    costs = {name: request.cost_seconds.get(name) or usual_seconds or 1.0 for name in names}
    loads = [(0.0, shard) for shard in range(1, count + 1)]
    shard_of = {}
    for name in sorted(names, key=lambda name: (-costs[name], name)):
        load, shard_of[name] = loads[0]
        heapq.heapreplace(loads, (load + costs[name], shard_of[name]))
    plan = hashlib.sha256(repr(sorted(shard_of.items())).encode()).hexdigest()[:16]
    selection = Selection(request.pattern, request.tags, request.shard, plan)
    return [name for name in names if shard_of[name] == index], selection


def listed_name(result: CaseResult) -> str:
    return result.selector or result.name


def recorded_costs(run: Run) -> dict[str, float]:
    costs: dict[str, float] = {}
    for result in run.cases.values():
        if result.cost_seconds:
            costs[listed_name(result)] = costs.get(listed_name(result), 0) + result.cost_seconds
    return costs


def keep_cases(run: Run, names: Collection[str]) -> Run:
    """Keep the results that are listed under one of `names`."""
    cases = {name: result for name, result in run.cases.items() if listed_name(result) in names}
    return dataclasses.replace(run, cases=cases)


def without_cases(run: Run, names: Collection[str]) -> Run:
    return keep_cases(run, {listed_name(result) for result in run.cases.values()} - set(names))


def _why_nothing_matches(tags_by_name: Mapping[str, Collection[str]], request: Request) -> str:
    if not tags_by_name:
        return (
            "the suites register no case, or `exclude` leaves none; decorate a function with "
            "@kernelgate.benchmark, "
            "or put asv:, pytest: or tf: before the path of a suite written for one of those"
        )
    tags = sorted({tag for tags in tags_by_name.values() for tag in tags})
    if request.tags and not set(request.tags) & set(tags):
        return f"no case has the tag {' or '.join(request.tags)}; tags: {', '.join(tags) or 'none'}"
    wanted = request.pattern.strip("^$").lower()
    families = {name.partition("/")[0].lower(): name.partition("/")[0] for name in tags_by_name}
    near = [families[key] for key in difflib.get_close_matches(wanted, families, cutoff=0.4)]
    hint = f"near names: {', '.join(near)}" if near else "`kernelgate list` prints the names"
    with_tags = f" with the tag {' or '.join(request.tags)}" if request.tags else ""
    return f"no case{with_tags} matches '{request.pattern}'; {hint}"
