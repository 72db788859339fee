"""What readers share: pooling a name's rows into one case, notes, and loosely typed facts."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from kernelgate.results.model import (
    BYTES_PER_SECOND,
    ITEMS_PER_SECOND,
    CaseResult,
    Direction,
    Metric,
    Status,
)
from kernelgate.results.validity import by_name, median

MetricKind = tuple[str, Direction | None]  # a metric's unit, and which way is better

BYTES: MetricKind = ("B", "lower")
RATES: Mapping[str, MetricKind] = {
    ITEMS_PER_SECOND: ("items/s", "higher"),
    BYTES_PER_SECOND: ("B/s", "higher"),
}


@dataclass(slots=True)
class Row:
    """One report of one case. Rows of the same process are not independent."""

    name: str
    process: int = 0
    status: Status = Status.TIMED
    message: str = ""
    seconds: float | None = None
    cpu_seconds: float | None = None
    iterations: int = 0
    label: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    is_summary: bool = False  # a statistic of samples that the file does not hold


def pool(
    rows: Iterable[Row], notes: list[str], kinds: Mapping[str, MetricKind] = RATES
) -> dict[str, CaseResult]:
    """Return one case for each name, in order, and append to `notes` what is dropped."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.name, []).append(row)
    dropped: dict[str, None] = {}
    cases = by_name(_pool_case(group, kinds, dropped) for group in groups.values())
    if dropped:
        notes.append(f"Values that are NaN or infinite were dropped from: {listing(dropped)}.")
    return cases


def note_missing_samples(cases: Mapping[str, CaseResult], notes: list[str], remedy: str) -> None:
    count = sum(case.status is Status.TIMED and not case.samples for case in cases.values())
    if count:
        notes.append(
            f"The file holds statistics but no samples for {count} of {len(cases)} cases, "
            f"so each has one number; {remedy}."
        )


def listing(names: Iterable[str], most: int = 5) -> str:
    every = list(names)
    rest = f" and {len(every) - most} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest


def unix_seconds(date: object, notes: list[str]) -> float | None:
    """Parse a date that has its year first, as UTC if it has no zone. Drop others with a note."""
    if not date:
        return None
    try:
        moment = datetime.fromisoformat(str(date).strip().replace("/", "-"))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        notes.append(f"The date {date!r:.40} was dropped, as it is not written YYYY-MM-DD.")
        return None


def whole_number(value: object) -> int:
    """Read a machine fact that tools write as a number or as text, or return 0 for unknown."""
    found = re.fullmatch(r"([0-9]{1,18})(\.[0-9]*)?", str(value))
    return int(found[1]) if found else 0


def _pool_case(
    rows: list[Row], kinds: Mapping[str, MetricKind], dropped: dict[str, None]
) -> CaseResult:
    first = rows[0]
    # One failed repetition fails the case: the others' times cannot be trusted.
    for row in rows:
        if row.status is Status.ERROR:
            return CaseResult(row.name, Status.ERROR, row.message or "it reported an error")
    rows = [row for row in rows if row.status is not Status.SKIPPED]
    if not rows:
        return CaseResult(first.name, Status.SKIPPED, first.message)

    processes: dict[int, list[float]] = {}
    times, cpu_times, iterations = [], [], 0
    for row in rows:
        iterations += max(row.iterations, 0)
        if row.cpu_seconds is not None and 0 <= row.cpu_seconds < math.inf:
            cpu_times.append(row.cpu_seconds)
        if row.status is Status.TIMED:
            if row.seconds is None:
                return CaseResult(row.name, Status.ERROR, "no time was recorded")
            times.append(row.seconds)
            if not row.is_summary:
                processes.setdefault(row.process, []).append(row.seconds)
    return CaseResult(
        name=first.name,
        status=Status.TIMED if times else Status.NOT_TIME,
        message="" if times else rows[0].message,
        wall_seconds=median(times) if times else None,
        samples=tuple(map(tuple, processes.values())),
        cpu_seconds=median(cpu_times) if cpu_times else None,
        iterations=min(iterations, 2**63 - 1),
        label=rows[0].label,
        metrics=_pool_metrics(rows, kinds, dropped),
    )


def _pool_metrics(
    rows: list[Row], kinds: Mapping[str, MetricKind], dropped: dict[str, None]
) -> dict[str, Metric]:
    values: dict[str, dict[int, list[float]]] = {}
    for row in rows:
        for name, value in row.metrics.items():
            if math.isfinite(value):
                values.setdefault(name, {}).setdefault(row.process, []).append(value)
            else:
                dropped[name] = None
    metrics = {}
    for name, processes in values.items():
        unit, better = kinds.get(name, ("", None))
        pooled = median([value for group in processes.values() for value in group])
        samples = tuple(map(median, processes.values())) if len(processes) > 1 else ()
        metrics[name] = Metric(pooled, unit, better, samples)
    return metrics
