"""One bar for each port's speed-up, on a logarithmic axis, as SVG."""

import itertools
import math
from collections.abc import Iterator, Sequence
from html import escape

from scripts.versus.figures import Row
from scripts.versus.tables import ratio

_COLOURS = {"win": "#2a6fb0", "tie": "#8a8f98", "loss": "#d1432f"}
_LEGEND = {"win": "ours is faster", "tie": "within 5%", "loss": "TensorFlow is faster"}
_COLUMN, _NAMES, _BARS, _LINE, _TOP = 490, 262, 190, 13, 78  # in pixels


def draw(ports: Sequence[Row]) -> str:
    """Draw the groups in two columns that share one scale."""
    groups = [list(rows) for _, rows in itertools.groupby(ports, lambda row: row.section)]

    def lines(part: list[list[Row]]) -> int:
        return sum(len(rows) + 2 for rows in part)

    cuts = [(groups[:cut], groups[cut:]) for cut in range(len(groups) + 1)]
    columns = min(cuts, key=lambda parts: max(map(lines, parts)))
    width, height = 2 * _COLUMN + 10, _TOP + _LINE * max(map(lines, columns))
    speedups = [row.speedup for row in ports]
    limits = min(0.3, *speedups), max(10, *speedups)
    title = f"Speed-up of {len(ports)} like-for-like ports over TensorFlow's C++"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'font-family="Helvetica, Arial, sans-serif" font-size="10.5" fill="#222" role="img">',
        f"<title>{title}</title>",
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        _text(12, 26, title, 'font-size="16" font-weight="bold"'),
        _text(12, 43, "TensorFlow's wall time over ours, on a logarithmic axis"),
    ]
    for index, (outcome, meaning) in enumerate(_LEGEND.items()):
        x, count = _COLUMN + 40 + 145 * index, sum(row.outcome == outcome for row in ports)
        parts += [_bar(x, x + 12, 26, outcome), _text(x + 17, 26, f"{meaning}: {count}")]
    for index, column in enumerate(columns):
        parts += _column(column, index * _COLUMN, _TOP + _LINE * (lines(column) - 1), limits)
    return "\n".join([*parts, "</svg>\n"])


def _column(
    groups: list[list[Row]], left: int, bottom: int, limits: tuple[float, float]
) -> Iterator[str]:
    low, high = limits

    def place(speedup: float) -> float:
        return left + _NAMES + _BARS * math.log(speedup / low) / math.log(high / low)

    for tick in (10.0**power for power in range(-3, 6)):
        if low <= tick <= high:
            x, colour = place(tick), "#555" if tick == 1 else "#ddd"
            yield f'<path d="M{x:.1f} {_TOP - 8}V{bottom}" stroke="{colour}"/>'
            yield _text(x, _TOP - 12, f"{tick:g}×", 'text-anchor="middle"')
    y = _TOP
    for rows in groups:
        yield _text(left + 12, y, rows[0].section, 'font-size="12" font-weight="bold"')
        for row in rows:
            y += _LINE
            start, end = sorted([place(1), place(row.speedup)])
            yield _text(left + 20, y, row.name.removeprefix("BM_"))
            yield _bar(start, end, y, row.outcome)
            yield _text(end + 4, y, ratio(row.speedup))
        y += 2 * _LINE


def _bar(start: float, end: float, baseline: float, outcome: str) -> str:
    size = f'width="{max(end - start, 1.5):.1f}" height="9"'
    return f'<rect x="{start:.1f}" y="{baseline - 8}" {size} fill="{_COLOURS[outcome]}"/>'


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(text)}</text>'
