"""The figures as Markdown."""

import re
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from scripts.versus.causes import LEFT_OUT
from scripts.versus.figures import Row, geometric_mean
from scripts.versus.races import PORT_GROUPS


def ports_among(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row.section in PORT_GROUPS]


def like_for_like(rows: Iterable[Row]) -> list[Row]:
    """Return the ports that count in the headline."""
    return [row for row in ports_among(rows) if row.name not in LEFT_OUT]


def left_out(rows: Iterable[Row]) -> str:
    ports = [row for row in ports_among(rows) if row.name in LEFT_OUT]
    lines = [[f"`{r.name}`", *_times(r), ratio(r.speedup), LEFT_OUT[r.name]] for r in ports]
    return _table(["Case", "Ours", "Peer", "Speed-up", "Why it is left out"], "lrrrl", lines)


def headline(ports: Sequence[Row]) -> str:
    outcomes = Counter(row.outcome for row in ports)
    mean, median = geometric_mean(ports), statistics.median(row.speedup for row in ports)
    return (
        f"Of the {len(ports)} like-for-like ports, "
        f"**{outcomes['win']} win, {outcomes['tie']} tie and "
        f"{outcomes['loss']} lose.**\n"
        f"The speed-up is {ratio(mean)} in geometric mean, and {ratio(median)} at the median."
    )


def summary(ports: Sequence[Row]) -> str:
    """Count the outcomes and average the speed-ups, of all ports and of each group."""
    groups = {f"**All {len(ports)}**": list(ports)}
    for row in ports:
        groups.setdefault(row.section, []).append(row)
    lines = []
    for name, rows in groups.items():
        outcomes, speedups = Counter(row.outcome for row in rows), [row.speedup for row in rows]
        averages = geometric_mean(rows), statistics.median(speedups), min(speedups), max(speedups)
        counts = (str(outcomes[outcome]) for outcome in ("win", "tie", "loss"))
        lines.append([name, *counts, *map(ratio, averages)])
    heads = ["Ports", "Wins", "Ties", "Losses", "Geometric mean", "Median", "Worst", "Best"]
    return _table(heads, "lrrrrrrr", lines)


def losses(rows: Sequence[Row], causes: Mapping[str, str]) -> str:
    """List the rows that lose, worst first, each with the first cause whose pattern it fits."""

    def cause(name: str) -> str:
        fitting = (text for pattern, text in causes.items() if re.fullmatch(pattern, name))
        return next(fitting, "Not yet known")

    lost = sorted((row for row in rows if row.outcome == "loss"), key=lambda row: row.speedup)
    lines = [[f"`{row.name}`", *_times(row), ratio(row.speedup), cause(row.name)] for row in lost]
    return _table(["Case", "Ours", "Peer", "Speed-up", "Cause"], "lrrrl", lines)


def others(rows: Iterable[Row]) -> str:
    """Give the range of each family that is no port. Races with our own past are not published."""
    families: dict[tuple[str, str], list[float]] = {}
    for row in rows:
        if row.section not in (*PORT_GROUPS, "Release"):
            family = re.sub(r"/(\d|BM_).*", "", row.name)
            families.setdefault((family, row.peer), []).append(row.speedup)
    lines = [
        [f"`{family}`", peer, " to ".join(dict.fromkeys(map(ratio, (min(own), max(own)))))]
        for (family, peer), own in families.items()
    ]
    return _table(["Cases", "Peer", "Speed-up"], "llr", lines)


def details(rows: Sequence[Row]) -> str:
    lines = []
    for row in rows:
        trial, speedups = row.typical, [trial.speedup for trial in row.trials]
        lines.append(
            [
                f"`{row.name}`",
                str(row.cores),
                *_times(row),
                ratio(row.speedup),
                f"{ratio(min(speedups))} to {ratio(max(speedups))}",
                ratio(trial.peer.cpu_ns / trial.ours.cpu_ns),
                ", ".join(filter(None, [row.peer, trial.fastest_setting])),
            ]
        )
    heads = ["Case", "Cores", "Ours", "Peer", "Speed-up", "Range", "By CPU time", "The peer is"]
    return _table(heads, "lrrrrrrl", lines)


def ratio(value: float) -> str:
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{2 if rounded < 10 else 1 if rounded < 100 else 0}f}"


def duration(nanoseconds: float) -> str:
    rounded = float(f"{nanoseconds:.3g}")  # first, so that 999.7 µs becomes 1 ms
    for unit, size in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if rounded >= size:
            return f"{rounded / size:.3g} {unit}"
    return f"{rounded:.3g} ns"


def _times(row: Row) -> list[str]:
    return [duration(row.typical.ours.wall_ns), duration(row.typical.peer.wall_ns)]


def _table(heads: list[str], alignments: str, lines: Iterable[list[str]]) -> str:
    head, *body = ("| " + " | ".join(cells) + " |" for cells in [heads, *lines])
    rule = "|" + "".join("--:|" if side == "r" else "---|" for side in alignments)
    return "\n".join([head, rule, *body])
