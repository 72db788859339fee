"""Chooses how each side alternates, and takes the sides through one case."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from kernelgate.judge.pairs import Observation
from kernelgate.measure.alternation import Conditions, Turn, by_call, by_process, by_slice
from kernelgate.measure.runner import Listing
from kernelgate.results.model import CaseResult, Status

_Way = Callable[[Sequence[Turn], Conditions], list[list[Observation]]]


def take_turns(turns: Mapping[int, Turn], conditions: Conditions) -> dict[int, list[Observation]]:
    """Return each side's observations. The sides go in the order of `turns`.

    Sides that alternate in different ways, as when a case became a program, go one by one.
    """
    by_way: dict[_Way, list[int]] = defaultdict(list)
    for side, turn in turns.items():
        by_way[_way_to_alternate(turn.listing)].append(side)
    seen: dict[int, list[Observation]] = {}
    for measure, sides in by_way.items():
        seen.update(zip(sides, measure([turns[side] for side in sides], conditions), strict=True))
    return seen


def labelled(
    observations: Sequence[Observation], listing: Listing, threads: int, cost_seconds: float
) -> list[Observation]:
    """Add what the driver knows of a case to what its worker told."""
    return [
        dataclasses.replace(
            seen,
            result=dataclasses.replace(
                seen.result,
                cost_seconds=cost_seconds / len(observations),
                version=listing.version,
                threads=threads,
                tags=listing.tags,
                selector="" if seen.result.name == listing.name else listing.name,
            ),
        )
        for seen in observations
    ]


def _way_to_alternate(listing: Listing) -> _Way:
    if listing.error:
        return _report_import_errors
    if listing.program:
        return by_process.measure
    return by_call.measure if listing.self_timed else by_slice.measure


def _report_import_errors(turns: Sequence[Turn], conditions: Conditions) -> list[list[Observation]]:
    return [
        [Observation(CaseResult(turn.listing.name, Status.ERROR, turn.listing.error))]
        for turn in turns
    ]
