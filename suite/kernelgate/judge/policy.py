"""A project's rules for judging: thresholds, renames, removals and waivers."""

import datetime
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from kernelgate.judge import why
from kernelgate.judge.why import Reason

DEFAULT_THRESHOLD = 0.05


@dataclass(frozen=True)
class Waiver:
    """Accepts a regression of the matching cases, through the day `expires`."""

    pattern: str
    reason: str
    expires: datetime.date
    up_to: float | None = None  # the ceiling, as a fraction: 0.2 accepts 1.2 times the baseline
    quantity: str = ""  # the only one that it accepts; empty for all


@dataclass(frozen=True)
class Policy:
    """Patterns are searched for in case names; renames and removals give whole names."""

    threshold: float = DEFAULT_THRESHOLD
    thresholds: Mapping[str, float] = field(default_factory=dict)
    renames: Mapping[str, str] = field(default_factory=dict)
    removed: tuple[str, ...] = ()
    waivers: tuple[Waiver, ...] = ()
    min_times: Mapping[str, float] = field(default_factory=dict)  # seconds; "" matches any name
    gated: tuple[str, ...] = ()  # the kinds of warning that fail the gate
    excluded: tuple[str, ...] = ()  # patterns, searched for in the paths of suite files too

    def excludes(self, name: str) -> bool:
        return any(re.search(pattern, name) for pattern in self.excluded)

    def threshold_for(self, name: str) -> float:
        """Return the threshold of the first pattern that matches."""
        for pattern, threshold in self.thresholds.items():
            if re.search(pattern, name):
                return threshold
        return self.threshold

    def min_time_for(self, name: str) -> float | None:
        """Return the seconds of the first pattern that matches, if any does."""
        times = self.min_times.items()
        return next((seconds for pattern, seconds in times if re.search(pattern, name)), None)

    def current_name(self, name: str) -> str:
        """Follow renames of the case, or of its family, to today's name."""
        for _ in self.renames:  # bounded, should the renames form a circle
            old = next((part for part in _families(name) if part in self.renames), None)
            if old is None:
                break
            name = self.renames[old] + name[len(old) :]
        return name

    def is_removed(self, name: str) -> bool:
        return any(part in self.removed for part in _families(name))

    def waivers_for(self, name: str, today: datetime.date) -> list[Waiver]:
        in_force = (waiver for waiver in self.waivers if today <= waiver.expires)
        return [waiver for waiver in in_force if re.search(waiver.pattern, name)]

    def expired(self, today: datetime.date) -> list[Reason]:
        return [
            why.WaiverExpired(waiver.pattern, waiver.expires, waiver.reason)
            for waiver in self.waivers
            if waiver.expires < today
        ]

    def unused(self, names: Collection[str]) -> list[Reason]:
        """Return a note for each rule that applies to none of `names`."""
        families = {part for name in names for part in _families(name)}
        patterns = [("threshold", pattern) for pattern in self.thresholds]
        patterns += [("minimum time", pattern) for pattern in self.min_times if pattern]
        patterns += [("waiver", waiver.pattern) for waiver in self.waivers]
        idle = [rule for rule in patterns if not any(re.search(rule[1], name) for name in names)]
        # A rename stays useful after the baseline has moved on: history still follows it.
        idle += [
            ("rename", old)
            for old in self.renames
            if old not in families and self.current_name(old) not in families
        ]
        idle += [("removal", name) for name in self.removed if name not in families]
        return [why.IdleRule(kind, subject) for kind, subject in idle]


def _families(name: str) -> list[str]:
    """Return `a/1/2`, then `a/1`, then `a`."""
    parts = name.split("/")
    return ["/".join(parts[:length]) for length in range(len(parts), 0, -1)]
