"""What the site shows, in the shape that its scripts read."""

import hashlib
import math
import os
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from kernelgate.history.context import Context
from kernelgate.history.series import Change, History
from kernelgate.report.page.timelines import Line, line_of
from kernelgate.report.text import printable
from kernelgate.report.trends import standing_changes
from kernelgate.report.triage import family_of
from kernelgate.report.units import format_change, format_count, format_date
from kernelgate.results.quantities import TIME

_MOST_FRONT_STEPS = 300  # of each direction; a case's own page has all of its steps
_MOST_NOTES = 20
_SPARK_POINTS = 24


class Content:
    """`front` needs what `cases` gathers, so it comes last."""

    def __init__(
        self,
        histories: Mapping[str, History],
        changes: Mapping[str, Mapping[str, Sequence[Change]]],
        context: Context,
    ) -> None:
        self._histories, self._changes, self._context = histories, changes, context
        self._history = next(iter(histories.values()))
        self._names = list(dict.fromkeys(name for own in changes.values() for name in own))
        self._steps: list[tuple[tuple[bool, float], dict[str, Any]]] = []
        self._sparks: dict[str, list[Any]] = defaultdict(list)

    def cases(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for name in self._names:
            quantities = [quantity for quantity, cases in self._changes.items() if name in cases]
            lines = [self._line(name, quantity) for quantity in quantities]
            yield f"{_id_of(name)}.js", {"id": _id_of(name), "lines": lines}

    def runs(self) -> dict[str, Any]:
        entries = self._history.entries
        dates = [format_date(entry.start_time) for entry in entries]
        return {
            "id": "runs",
            "times": [entry.start_time for entry in entries] if all(dates) else None,
            "captions": [
                printable(" ".join(filter(None, [date, self._label(index)])))
                for index, date in enumerate(dates)
            ],
            "commits": [self._context.commit_address(entry.commit) for entry in entries],
            "tags": [(time, printable(name)) for name, time in self._context.tags],
        }

    def summary(self) -> str:
        entries = self._history.entries
        counts = f"{format_count(len(entries), 'run')} of {format_count(len(self._names), 'case')}"
        first, last = (format_date(entries[end].start_time).partition(" ")[0] for end in (0, -1))
        return f"{counts}, from {first} to {last}" if first and last else counts

    def front(self) -> dict[str, Any]:
        steps = [step for _, step in sorted(self._steps, key=lambda item: item[0], reverse=True)]
        worse, others = (
            [step for step in steps if bool(step["worse"]) is bad] for bad in (True, False)
        )
        families: dict[str, list[list[str]]] = defaultdict(list)
        for name in self._names:
            families[family_of(name)].append([printable(name), _id_of(name)])
        notes = self._history.notes
        return {
            "standing": len({step["id"] for step in worse if step["state"] == "standing"}),
            "worse": (len(worse), [_brief(step) for step in worse[:_MOST_FRONT_STEPS]]),
            "others": (len(others), [_brief(step) for step in others[:_MOST_FRONT_STEPS]]),
            "families": [
                {"name": printable(family), "cases": cases, **self._glance(family)}
                for family, cases in families.items()
            ],
            "notes": [
                printable(_without_folders(note, self._history)) for note in notes[:_MOST_NOTES]
            ],
        }

    def _line(self, name: str, quantity: str) -> dict[str, Any]:
        history, changes = self._histories[quantity], self._changes[quantity][name]
        line, standing = line_of(history, name), standing_changes(changes)
        steps = [self._step(change, quantity, change in standing) for change in changes]
        for change, step in zip(changes, steps, strict=True):
            size = abs(math.log(change.ratio)) if change.ratio else math.inf
            self._steps.append(((step["state"] == "standing", size), step))
        if quantity == TIME:
            self._sparks[family_of(name)].append(_spark(line, len(history.entries)))
        return {
            "quantity": printable(quantity),
            "unit": printable(line.points[-1].unit),
            "runs": [point.index for point in line.points],
            "values": [float(f"{value:.4g}") for value in line.values],
            "errors": np.round(line.errors, 3).tolist() if any(line.errors) else None,
            "breaks": [(index, label, printable(text)) for index, label, text in line.breaks],
            "steps": steps,
        }

    def _step(self, change: Change, quantity: str, is_standing: bool) -> dict[str, Any]:
        old, new = (self._history.entries[index] for index in (change.previous_index, change.index))
        words = ["kernelgate", "bisect", f"--good={old.commit[:12]}", f"--bad={new.commit[:12]}"]
        words += [f"--quantity={quantity}"] if quantity != TIME else []
        case = change.name.removesuffix(f" [{new.environment}]")
        words += ["--", case] if case.startswith("-") else [case]
        can_bisect = change.worse and old.commit and new.commit not in ("", old.commit)
        state = "standing" if is_standing else "undone" if change.worse else ""
        return {
            "id": _id_of(change.name),
            "quantity": printable(quantity),
            "run": change.index,
            "change": format_change(change.ratio),
            "worse": change.worse,
            "state": state if change.confirmed else "unconfirmed",
            "date": format_date(new.start_time).partition(" ")[0],
            "commits": printable(
                f"{self._label(change.previous_index)} → {self._label(change.index)}"
            ),
            "address": self._context.range_address(old.commit, new.commit),
            "command": printable(shlex.join(words)) if can_bisect else "",
        }

    def _label(self, index: int) -> str:
        entry = self._history.entries[index]
        tags = self._context.tags_by_commit.get(entry.commit, ())
        return tags[0] if tags else entry.commit[:7] or PurePath(entry.file).name

    def _glance(self, family: str) -> dict[str, Any]:
        """Return the geometric mean of its cases' times, each against its own first."""
        if not self._sparks[family]:
            return {"spark": [], "change": ""}
        logs = np.mean(self._sparks[family], axis=0)
        return {"spark": np.round(logs, 3).tolist(), "change": format_change(math.exp(logs[-1]))}


def _spark(line: Line, run_count: int) -> Any:
    """Return the logarithm at evenly spaced runs, so that more is worse and a break is no move."""
    runs = np.array([point.index for point in line.points])
    values = np.array(line.values)
    floor = values[values > 0].min(initial=1.0) / 2
    moves = np.diff(np.log(np.maximum(values, floor)))
    moves[np.isin(runs[1:], [index for index, _, _ in line.breaks])] = 0
    sign = -1 if line.points[-1].better == "higher" else 1
    places = np.linspace(0, run_count - 1, min(run_count, _SPARK_POINTS))
    return np.interp(places, runs, sign * np.concatenate([[0], np.cumsum(moves)]))


def _brief(step: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in step.items() if key != "command"}


def _id_of(name: str) -> str:
    return hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:16]


def _without_folders(note: str, history: History) -> str:
    """The site may be published, and must not tell where its files lay."""
    for folder in sorted(history.folders, key=len, reverse=True):
        note = note.replace(os.path.join(folder, ""), "")
    return note
