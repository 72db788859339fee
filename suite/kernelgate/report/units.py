"""Numbers as people read them: three significant figures and a fitting unit."""

import datetime
import math
from collections.abc import Sequence

from kernelgate.results.model import BYTES_PER_SECOND, ITEMS_PER_SECOND, PEAK_MEMORY, Interval

_Scale = Sequence[tuple[float, str]]

_TIME: _Scale = ((1e-12, " ps"), (1e-9, " ns"), (1e-6, " µs"), (1e-3, " ms"), (1, " s"))
_BYTES: _Scale = ((1, " B"), (2**10, " KiB"), (2**20, " MiB"), (2**30, " GiB"), (2**40, " TiB"))
_COUNT: _Scale = ((1, ""), (1e3, "k"), (1e6, "M"), (1e9, "G"), (1e12, "T"))


def format_seconds(seconds: float | None) -> str:
    return "" if seconds is None else _scaled(seconds, _TIME)


def format_bytes(size_bytes: float) -> str:
    return _scaled(size_bytes, _BYTES)


def format_metric(name: str, value: float, unit: str = "") -> str:
    """The value with its unit, but without the metric's name."""
    if name == BYTES_PER_SECOND:
        return f"{format_bytes(value)}/s"
    if name == ITEMS_PER_SECOND:
        return f"{_scaled(value, _COUNT)} items/s"
    if name == PEAK_MEMORY or unit in ("B", "byte", "bytes"):
        return format_bytes(value)
    return f"{_scaled(value, _COUNT)} {unit}".rstrip()


def format_ratio(ratio: float) -> str:
    if 0.01 <= ratio < 10:
        return f"{ratio:.3f}"
    return "∞" if math.isinf(ratio) else _significant(ratio)


def format_range(interval: Interval) -> str:
    """Empty for a point: one number a side has no interval to show."""
    if interval.low == interval.high:
        return ""
    return f"{format_ratio(interval.low)}–{format_ratio(interval.high)}"


def format_change(ratio: float) -> str:
    """Return a ratio as a change, such as "+28%". From tenfold on, a factor is easier to read."""
    if ratio >= 10:
        return f"×{format_ratio(ratio)}"
    percent = 100 * (ratio - 1)
    return f"{percent:+z.1f}%" if abs(percent) < 9.95 or percent < -99 else f"{percent:+.0f}%"


def format_percent(fraction: float) -> str:
    return f"{100 * fraction:.4g}%"


def format_date(unix_seconds: float | None) -> str:
    """Empty if unknown, or outside the calendar."""
    if unix_seconds is None:
        return ""
    try:
        return f"{datetime.datetime.fromtimestamp(unix_seconds, datetime.UTC):%Y-%m-%d %H:%M} UTC"
    except (OverflowError, OSError, ValueError):
        return ""


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _scaled(value: float, scale: _Scale) -> str:
    if value == 0 or not math.isfinite(value):
        return f"{value:g}{dict(scale)[1]}"
    for factor, unit in scale:  # noqa: B007
        if abs(value) < 999.5 * factor:
            break
    if factor == 1 and value == int(value) and scale is not _TIME:
        return f"{value:.0f}{unit}"
    return _significant(value / factor) + unit


def _significant(value: float) -> str:
    return f"{value:.0f}" if 99.95 <= abs(value) < 1e6 else f"{value:#.3g}"
