"""Gathers the points of many runs, and puts the runs in order."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kernelgate.history.chains import links_of
from kernelgate.history.series import History, Point, RunInfo, short_name
from kernelgate.judge.policy import Policy
from kernelgate.results.model import Interval
from kernelgate.results.quantities import TIME

_ROW_LENGTH = 6


class Columns:
    """The points of one quantity. As objects, a million of them would fill 400 MiB."""

    def __init__(self, policy: Policy, quantity: str) -> None:
        self._policy, self._quantity = policy, quantity
        self._rows: dict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))
        self._traits: dict[tuple[Any, ...], int] = {}
        self._current_names: dict[str, str] = {}

    def add(self, number: int, environment: str, points: Mapping[str, Point]) -> None:
        for name in points.keys() - self._current_names.keys():
            self._current_names[name] = self._policy.current_name(name)
        for name, point in points.items():
            # Where a run has both names, the one in use today wins.
            if (current := self._current_names[name]) == name or current not in points:
                traits = (
                    point.unit,
                    point.better,
                    point.version,
                    point.machine,
                    point.paired_with,
                    point.mhz,
                )
                kind = self._traits.setdefault(traits, len(self._traits))
                paired = point.paired or Interval(math.nan, 0, 0)
                row = (number, point.value, paired.ratio, paired.low, paired.high, kind)
                self._rows[current, environment].extend(row)

    def history(self, entries: Sequence[RunInfo], order: Sequence[int]) -> History:
        """`entries` go by the numbers that `add` was given, and `order` lists those numbers."""
        runs = {(entry.commit, entry.environment) for entry in entries if entry.environment}
        is_matrix = any(count > 1 for count in Counter(commit for commit, _ in runs).values())
        rows = defaultdict(list)
        for (name, environment), own in self._rows.items():
            rows[f"{name} [{environment}]" if is_matrix and environment else name].append(own)
        series = _Series(dict(rows), list(self._traits), order)
        undated = sum(entry.start_time is None for entry in entries)
        note = f"{undated} of {len(entries)} runs record no time, and stay in the order given."
        ordered = tuple(entries[number] for number in order)
        notes = (note,) if undated else ()
        return History(ordered, series, notes, short_name(self._quantity), links=links_of(ordered))


class _Series(Mapping[str, Sequence[Point]]):
    """Makes a case's points as they are asked for, and keeps only the last case's."""

    def __init__(
        self,
        rows: Mapping[str, Sequence["array[float]"]],
        traits: Sequence[tuple[Any, ...]],
        order: Sequence[int],
    ) -> None:
        self._rows, self._traits = rows, traits
        self._index_of = {float(number): index for index, number in enumerate(order)}
        self._last: dict[str, list[Point]] = {}

    def __getitem__(self, name: str) -> Sequence[Point]:
        if name not in self._last:
            rows = (
                row
                for own in self._rows[name]
                for row in zip(*[iter(own)] * _ROW_LENGTH, strict=True)
            )
            points = [
                Point(
                    self._index_of[number],
                    value,
                    None if math.isnan(ratio) else Interval(ratio, low, high),
                    *self._traits[int(kind)],
                )
                for number, value, ratio, low, high, kind in rows
            ]
            self._last = {name: sorted(points, key=lambda point: point.index)}
        return self._last[name]

    def __contains__(self, name: object) -> bool:
        return name in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


def after_their_nights(entries: Sequence[RunInfo]) -> list[RunInfo]:
    """Date each past commit after the nights of the one before it, since it may be pushed late."""
    latest: dict[str, float] = defaultdict(float)
    for entry in entries:
        if entry.is_night:
            latest[entry.commit] = max(latest[entry.commit], entry.start_time or 0)
    dated = list(entries)
    past = (number for number, entry in enumerate(entries) if entry.is_backfilled)
    for number in sorted(past, key=lambda number: entries[number].start_time or 0):
        entry = entries[number]
        if (earliest := latest[entry.pairing.old_commit]) >= (entry.start_time or 0):
            dated[number] = replace(entry, start_time=(time := math.nextafter(earliest, math.inf)))
            latest[entry.commit] = max(latest[entry.commit], time)
    return dated


def in_order(entries: Sequence[RunInfo], given: Sequence[int]) -> list[int]:
    """Order the numbers of runs by their recorded time. One without a time keeps its place."""
    dated = [number for number in given if entries[number].start_time is not None]
    by_time = iter(sorted(dated, key=lambda number: entries[number].start_time or 0.0))
    return [number if entries[number].start_time is None else next(by_time) for number in given]


def assemble(
    runs: Sequence[tuple[RunInfo, Mapping[str, Point]]], policy: Policy, quantity: str = TIME
) -> History:
    columns, entries = Columns(policy, quantity), [entry for entry, _ in runs]
    for number, (entry, points) in enumerate(runs):
        columns.add(number, entry.environment, points)
    return columns.history(entries, in_order(entries, range(len(entries))))
