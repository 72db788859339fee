"""The raw figures of a run, as its JSON file holds them, and what follows from them."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

TIE = 1.05
"""Sides whose times are within this factor tie."""


class Cost(NamedTuple):
    """What one iteration takes. CPU time adds up all threads."""

    wall_ns: float
    cpu_ns: float


class Trial(msgspec.Struct):
    """One race between two fresh processes."""

    ours: Cost
    settings: dict[str, Cost]

    @property
    def fastest_setting(self) -> str:
        return min(self.settings, key=lambda name: self.settings[name].wall_ns)

    @property
    def peer(self) -> Cost:
        return self.settings[self.fastest_setting]

    @property
    def speedup(self) -> float:
        return self.peer.wall_ns / self.ours.wall_ns


class Row(msgspec.Struct):
    section: str
    name: str
    peer: str
    cores: int
    trials: list[Trial]

    @property
    def typical(self) -> Trial:
        """The trial with the median speed-up, or the worse of the middle two."""
        return sorted(self.trials, key=lambda trial: trial.speedup)[(len(self.trials) - 1) // 2]

    @property
    def speedup(self) -> float:
        return self.typical.speedup

    @property
    def outcome(self) -> Literal["win", "tie", "loss"]:
        return "win" if self.speedup > TIE else "loss" if self.speedup < 1 / TIE else "tie"


class Figures(msgspec.Struct):
    machine: str
    tensorflow: str
    rows: list[Row]

    def save(self, path: Path) -> None:
        """Write one line a row, so that a diff shows which moved."""
        text = msgspec.json.encode(self).replace(b'{"section":', b'\n{"section":')
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text + b"\n")

    @classmethod
    def load(cls, path: Path) -> "Figures":
        return msgspec.json.decode(path.read_bytes(), type=cls)


def geometric_mean(rows: Sequence[Row]) -> float:
    return statistics.geometric_mean(row.speedup for row in rows)
