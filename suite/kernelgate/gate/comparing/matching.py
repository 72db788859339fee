"""Matches today's cases with the baseline's by name, and selects those to compare."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kernelgate.gate.case_log import NEW, Task
from kernelgate.gate.experiment import Choice, Listings
from kernelgate.gate.request import Request
from kernelgate.gate.selection import listed_name, select, take_shard
from kernelgate.judge.cases import match_names
from kernelgate.judge.policy import Policy
from kernelgate.measure.runner import Listing
from kernelgate.results.model import CaseResult, Run

Stored = Mapping[str, Sequence[CaseResult]]  # a baseline file's results, by listed name


@dataclass(frozen=True)
class Matches:
    """Every case that either version or the baseline file knows, by today's name."""

    tasks: Mapping[str, Task]
    former: Listings  # as the old suite lists each on the old source
    tags: Mapping[str, tuple[str, ...]]

    @property
    def added(self) -> set[str]:
        return {
            name for name, task in self.tasks.items() if task.listings[NEW]
        } - self.former.keys()

    def choose(self, request: Request) -> Choice:
        """No selection leaves out a file that cannot be imported, since it may hold a match."""
        broken = [n for n, task in self.tasks.items() if (new := task.listings[NEW]) and new.error]
        selected = select(self.tags, request, always=broken)
        names, selection = take_shard(selected, request)
        return Choice([self.tasks[name] for name in names], len(selected), selection)


def stored_results(recorded: Run | None, policy: Policy) -> Stored:
    stored: dict[str, list[CaseResult]] = {}
    for result in recorded.cases.values() if recorded else ():
        if not policy.excludes(listed_name(result)):
            stored.setdefault(listed_name(result), []).append(result)
    return stored


def match(
    old: Listings, new: Listings, former: Listings, stored: Stored, policy: Policy, slowdown: float
) -> Matches:
    """`old` and `new` list today's suite on each source, and `former` the old suite on the old."""
    cases = [name for name, listing in former.items() if name != listing.file or not listing.error]
    old_names = match_names(dict.fromkeys([*stored, *cases]), new, policy)
    tasks, formers, tags = {}, {}, {}
    for name in {**new, **old_names}:
        old_name = old_names.get(name, name)
        after = new.get(name) or _in_broken_file(former.get(old_name), new)
        before = old.get(name) or old.get(old_name) or _in_broken_file(after, old)
        tasks[name] = Task(name, (before, after), old_name, slowdown)
        if listing := former.get(old_name) or _in_broken_file(after, former):
            formers[name] = listing
        # Either version's tags select it, so that dropping a tag cannot hide a case.
        tagged: list[Listing | CaseResult] = [
            *filter(None, (listing, before, after)),
            *stored.get(old_name, ()),
        ]
        tags[name] = tuple({tag for holder in tagged for tag in holder.tags})
    return Matches(tasks, formers, tags)


def _in_broken_file(case: Listing | None, listings: Listings) -> Listing | None:
    """Return another side's case as failed, if its file cannot be imported on this side."""
    if case and (file := listings.get(case.file)) and file.error:
        return dataclasses.replace(case, error=f"{file.name} cannot be imported")
    return None
