"""Targets, and the Markdown table that says whether they are met."""

from collections.abc import Iterable
from dataclasses import dataclass

from scripts.versus.timing import Timing


@dataclass(frozen=True)
class Target:
    text: str
    min_speedup: float


def at_least(factor: float) -> Target:
    """We are `factor` times as fast as the peer, or more."""
    return Target("no slower" if factor == 1 else f"at least {factor:g}×", factor)


def within(factor: float) -> Target:
    """We take `factor` times as long as the peer, or less."""
    return Target(f"at most {factor:g}× its time", 1 / factor)


@dataclass(frozen=True)
class Row:
    """One line of the table; without a target it only informs."""

    work: str
    timing: Timing
    target: Target | None = None

    @property
    def missed(self) -> bool:
        return self.target is not None and self.timing.speedup < self.target.min_speedup


def markdown(rows: Iterable[Row]) -> str:
    lines = [
        "| Work | Ours | Peer | Peer's time | Speed-up | Target | Met |",
        "|---|--:|---|--:|--:|---|---|",
    ]
    for row in rows:
        cells = [
            row.work,
            _duration(row.timing.our_seconds),
            row.timing.peer,
            _duration(row.timing.peer_seconds),
            f"{row.timing.speedup:.{2 if row.timing.speedup < 10 else 1}f}×",
            row.target.text if row.target else "",
            "**no**" if row.missed else "yes" if row.target else "",
        ]
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines)


def _duration(seconds: float) -> str:
    rounded = float(f"{seconds:.3g}")  # first, so that 999.7 µs becomes 1 ms
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if rounded >= size:
            return f"{rounded / size:.3g} {unit}"
    return f"{rounded / 1e-9:.3g} ns"
