"""The runs of a history, and one series of a quantity for each case."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from kernelgate.results import quantities
from kernelgate.results.google_versions import is_divided_by_threads
from kernelgate.results.model import PEAK_MEMORY, Direction, Interval, Run
from kernelgate.results.quantities import MEMORY, TIME
from kernelgate.results.validity import minor_version

RUNS_TO_CONFIRM = 3
_MACHINE_FACTS = ("processor", "cores", "system", "architecture", "Python", "environment")


@dataclass(frozen=True, slots=True)
class Pairing:
    """What a run measured, and what it was compared with. The keys are `pairing_key`s."""

    source_key: str = ""
    packages_key: str = ""  # of the source together with the run's packages
    packages: str = ""  # a digest
    old_key: str = ""
    old_commit: str = ""


@dataclass(frozen=True, slots=True)
class RunInfo:
    """One run of the history."""

    file: str
    start_time: float | None  # For a run of a past commit, this is the commit's date.
    commit: str
    pairing: Pairing = Pairing()
    environment: str = ""
    is_backfilled: bool = False
    is_night: bool = False


@dataclass(frozen=True, slots=True)
class Link:
    """Names the two versions of a run. An equal name in another run is the same version."""

    old: str
    new: str
    is_recorded: bool  # The old version is the new one of a run in the history.


class Point(msgspec.Struct, frozen=True, gc=False):
    """One quantity of one case in one run."""

    index: int  # of the run, from 0
    value: float
    paired: Interval | None
    unit: str  # empty for seconds
    better: Direction | None
    version: str  # of the case, and of what its time means
    machine: str
    paired_with: str
    mhz: float  # 0 where the processor has a name


@dataclass(frozen=True, slots=True)
class Change:
    """A step, or a jump that is too new to confirm, in one case's series."""

    name: str
    index: int  # the first run at the new level
    previous_index: int  # the last run known to be at the old level
    ratio: float  # infinite for a rise from zero
    confirmed: bool
    paired: bool  # found in paired ratios, and not in stored values
    worse: bool | None  # None if the quantity has no direction


@dataclass(frozen=True)
class History:
    entries: tuple[RunInfo, ...]  # oldest first
    series: Mapping[str, Sequence[Point]]  # by today's name
    notes: tuple[str, ...] = ()
    quantity: str = TIME
    judged: int | None = None  # the index of the run that a report is about
    unreadable: tuple[str, ...] = ()  # the notes that tell of files which could not be read
    folders: tuple[str, ...] = ()  # the absolute ones that it was read from, which notes may name
    links: tuple[Link, ...] = ()  # one for each entry


def points_of(run: Run, quantity: str = TIME) -> dict[str, Point]:
    """Return each case's point, at index 0. Failed and skipped cases leave a gap."""
    return points_by_quantity(run, [quantity])[quantity]


def points_by_quantity(run: Run, wanted: Iterable[str]) -> dict[str, dict[str, Point]]:
    mhz = 0.0 if run.machine.cpu else run.machine.mhz
    machines = {
        processor: _machine_of(run, processor)
        for processor in {case.processor for case in run.cases.values()}
    }
    points: dict[str, dict[str, Point]] = {quantity: {} for quantity in wanted}
    for name, case in run.cases.items():
        measured = quantities.quantities_of(case)
        counters = list(map(quantities.quantity_of, case.metrics))
        version = case.version + ("/threads" if is_divided_by_threads(run, name) else "")
        facts = (version, machines[case.processor], run.paired_with, mhz)
        for quantity, found in points.items():
            key = short_name(quantity)
            paired = case.paired if key == TIME else case.paired_quantities.get(key)
            if key == TIME and key not in measured and counters:
                key = counters[0]  # A first metric stands in for a lacking time.
            if (metric := measured.get(key)) is None:
                continue
            unit = metric.unit or key * (key in counters)
            # A count of zero is a level like any other, but a time of zero was not measured.
            if 0 <= metric.value < math.inf and (metric.value or unit):
                usable = paired if paired and 0 < paired.ratio < math.inf else None
                found[name] = Point(0, metric.value, usable, unit, metric.better, *facts)
    return points


def quantities_of(run: Run) -> set[str]:
    """Return the names under which `points_of` finds something in the run."""
    return {name for case in run.cases.values() for name in quantities.quantities_of(case)}


def machine_differences(before: Point, after: Point) -> list[tuple[str, str, str]]:
    """Return the subject, old value and new value of each fact that both runs recorded."""
    old, new = (point.machine.rsplit("|", len(_MACHINE_FACTS) - 1) for point in (before, after))
    facts = zip(_MACHINE_FACTS, old, new, strict=True)
    return [(subject, one, other) for subject, one, other in facts if "" != one != other != ""]


def short_name(quantity: str) -> str:
    return MEMORY if quantity == PEAK_MEMORY else quantity


def _machine_of(run: Run, own_processor: str) -> str:
    """Google Benchmark does not name the processor, so there its caches stand for it."""
    facts = run.machine
    caches = (f"{level} {size / 1024:g} KiB" for level, size in sorted(facts.cache_bytes.items()))
    processor = own_processor or facts.cpu or ", ".join(caches)
    cores = str(facts.cores_allowed or facts.cores or "")
    software = (facts.system, facts.architecture, minor_version(run.python), run.environment)
    return "|".join([processor, cores, *software])
