"""Sets two sides' profiles against each other, function by function."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from kernelgate.judge.model import FunctionChange
from kernelgate.judge.profiles import (
    Function,
    Profile,
    Stack,
    beyond_noise,
    own_seconds,
    owner_of,
    stack_seconds,
)
from kernelgate.measure.profiling.sources import Diff, Sources


class MatchedProfiles:
    """Pairs of profiles, in which the old side's functions go by today's names and places."""

    def __init__(self, pairs: Sequence[Sequence[Profile]], sources: Sequence[Sources]) -> None:
        self._sources = sources[-1]
        self._diff = Diff(*sources)
        olds, self._news = (
            {frame for pair in pairs for stack in pair[side].stacks for frame in stack}
            for side in (0, 1)
        )
        today = self._diff.match(olds, self._news)
        self.former = {function: function for function in olds} | {
            now: then for then, now in today.items()
        }
        self._pairs = [(_renamed(old, today), new) for old, new in pairs]
        self._edited = set(filter(self._diff.touches, self._news))
        self.stacks = stack_seconds(self._pairs)

    @property
    def slowdown_seconds(self) -> float:
        return sum(self.stacks[1].values()) - sum(self.stacks[0].values())

    def changes(self, false_alarm_rate: float) -> dict[Function, FunctionChange]:
        """Return the functions whose own time differs beyond noise, largest rise first."""
        old, new = map(own_seconds, self.stacks)
        found = beyond_noise(self._pairs, self._edited, false_alarm_rate)
        rises = {change: new.get(change, 0.0) - old.get(change, 0.0) for change in found}
        # Where other functions became faster, the shares would otherwise add up to more than all.
        whole = max(self.slowdown_seconds, sum(rise for rise in rises.values() if rise > 0))
        changes = {}
        for function in sorted(found, key=lambda f: (-rises[f], f.file, f.name)):
            rose = rises[function] > 0
            is_unedited_rise = rose and function not in self._edited
            may_hold_edit = is_unedited_rise and function.compiled
            changes[function] = FunctionChange(
                function.name,
                function.file,
                old.get(function, 0.0),
                new.get(function, 0.0),
                self._sources.line_of(function),
                share=rises[function] / whole if rose and self.slowdown_seconds > 0 else 0.0,
                edited=function in self._edited,
                caller=_edited_caller(function, self.stacks, self._edited) * is_unedited_rise,
                inlined=self._diff.inlined_edit(function, self._news) if may_hold_edit else "",
            )
        return changes


def _renamed(profile: Profile, today: Mapping[Function, Function]) -> Profile:
    stacks: dict[Stack, float] = defaultdict(float)
    for stack, count in profile.stacks.items():
        stacks[tuple(today.get(frame, frame) for frame in stack)] += count
    return dataclasses.replace(profile, stacks=stacks)


def _edited_caller(
    function: Function, sides: Sequence[Mapping[Stack, float]], edited: Collection[Function]
) -> str:
    """Name the nearest edited caller, if most of the function's rise came through one."""
    rises: dict[str, float] = defaultdict(float)
    for sign, stacks in zip((-1, 1), sides, strict=True):
        for stack, seconds in stacks.items():
            if owner_of(stack) == function:
                caller = next((frame.name for frame in reversed(stack) if frame in edited), "")
                rises[caller] += sign * seconds
    caller = max(rises, key=rises.__getitem__)
    return caller if rises[caller] > sum(rises.values()) / 2 else ""
