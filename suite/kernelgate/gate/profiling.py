"""Profiles one case of the working tree, alone or beside an older version."""

import difflib
import time
from collections.abc import Callable, Mapping, Sequence

from kernelgate.errors import KernelgateError
from kernelgate.gate.profile_changes import MatchedProfiles
from kernelgate.gate.request import Monitor
from kernelgate.judge import why
from kernelgate.judge.cases import match_names
from kernelgate.judge.profiles import LEAST_PAIRS, CaseProfile, Listings, Profile, stack_seconds
from kernelgate.measure.profiling.profiler import Profiler, Sampling
from kernelgate.measure.runner import Listing
from kernelgate.measure.side import Side
from kernelgate.settings.project import Project

ONE_SIDE_SECONDS = 5.0
TWO_SIDES_SECONDS = 14.0
# Each process is sampled for this part of the time, which leaves room for three to five pairs.
_PROCESS_SHARE = 1 / 12
# These are the chances of blaming a function of an unchanged case, at an early look and the last.
_EARLY_FALSE_ALARM_RATE, _FALSE_ALARM_RATE = 0.002, 0.015
_ENOUGH_EXPLAINED = 0.7
_PLAIN_SLOWDOWN, _MOST_LATE_PAIRS = 1.1, 7
_LISTED_KERNELS = 3


def profile_alone(
    project: Project, side: Side, name: str, sampling: Sampling, monitor: Monitor
) -> CaseProfile:
    with Profiler(project, [side]) as profiler:
        listing = find_case(profiler.discover()[0], name, side)
        monitor.announce(f"Setting up {name}, then sampling its loop for {sampling.seconds:g} s")
        [profile] = next(profiler.profiles([listing], sampling))
    return CaseProfile(name, [(side.label, stack_seconds([[profile]])[0])], profile.ticks)


def profile_against(
    project: Project,
    sides: tuple[Side, Side],
    name: str,
    sampling: Sampling,
    monitor: Monitor,
    *,
    assembly: bool = False,
) -> CaseProfile:
    with Profiler(project, sides) as profiler:
        olds, news = profiler.discover()
        new = find_case(news, name, sides[1])
        old = find_case(olds, match_names(olds, news, project.policy).get(name, name), sides[0])
        monitor.announce(
            f"Setting up {name}, then sampling both sides for about {sampling.seconds:g} s at most"
        )
        return differential_profile(profiler, (old, new), sampling, assembly=assembly)


def differential_profile(
    profiler: Profiler,
    listings: tuple[Listing, Listing],
    sampling: Sampling,
    *,
    assembly: bool = False,
    clock: Callable[[], float] = time.monotonic,
) -> CaseProfile:
    """Sample pairs of processes until the slowdown is explained, or `sampling.seconds` are up."""
    pairs: list[Sequence[Profile]] = []
    profiles = profiler.profiles(
        listings, Sampling(sampling.seconds * _PROCESS_SHARE, sampling.native)
    )
    began = clock()
    for pair in profiles:
        pairs.append(pair)
        if len(pairs) < LEAST_PAIRS:
            continue
        matched = MatchedProfiles(pairs, profiler.sources)
        is_late = (clock() - began) * (len(pairs) + 1) / len(pairs) > sampling.seconds
        changes = matched.changes(_FALSE_ALARM_RATE if is_late else _EARLY_FALSE_ALARM_RATE)
        explained = sum(change.share for change in changes.values())
        if explained >= _ENOUGH_EXPLAINED or (is_late and (explained or not _needs_more(pairs))):
            break

    rises = [
        function for function, change in changes.items() if change.new_seconds > change.old_seconds
    ]
    kernels = (
        [function for function in rises if function.compiled][:_LISTED_KERNELS] if assembly else []
    )
    samples = sum(profile.ticks + profile.addresses for pair in pairs for profile in pair)
    labels = [runner.side.label for runner in profiler.runners]
    return CaseProfile(
        listings[1].name,
        list(zip(labels, matched.stacks, strict=True)),
        samples,
        tuple(changes.values()),
        unexplained=None if rises else why.WithinNoise(samples, len(pairs)),
        assembly=[
            Listings(
                function,
                profiler.assembly(0, matched.former.get(function, function)),
                profiler.assembly(1, function),
            )
            for function in kernels
        ],
    )


def _needs_more(pairs: Sequence[Sequence[Profile]]) -> bool:
    """On a noisy machine, a few pairs can scatter too much to place even a plain slowdown."""
    is_plain = all(new.seconds > _PLAIN_SLOWDOWN * old.seconds for old, new in pairs)
    return is_plain and len(pairs) < _MOST_LATE_PAIRS


def find_case(listings: Mapping[str, Listing], name: str, side: Side) -> Listing:
    broken = [listing for listing in listings.values() if listing.error]
    if (listing := listings.get(name)) is None or listing.error:
        near = ", ".join(difflib.get_close_matches(name, listings))
        hint = f"near names: {near}" if near else "`kernelgate list` prints the names"
        if broken:
            hint = f"it may be in {broken[0].file}, but {broken[0].error}"
        raise KernelgateError(f"there is no case {name!r} in the {side.label}; {hint}")
    if listing.program:
        raise KernelgateError(f"{name} is a program of its own; run it under a profiler directly")
    return listing
