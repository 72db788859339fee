"""A run's results, whichever tool wrote them. Times are seconds per iteration."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from kernelgate.cases.answers import Answer

OWN_FORMAT = "kernelgate"

ITEMS_PER_SECOND = "items_per_second"
BYTES_PER_SECOND = "bytes_per_second"
PEAK_MEMORY = "peak_memory_bytes"
# This stands for the digest of an answer that differs from process to process.
VARYING_ANSWER = "varies"

Direction = Literal["lower", "higher"]


class Status(enum.StrEnum):
    TIMED = "timed"
    ERROR = "error"
    SKIPPED = "skipped"
    NOT_TIME = "not_time"  # measured in another unit; the values are in `metrics`


@dataclass(frozen=True, slots=True)
class Metric:
    """A number beside the time. One with a direction is judged; others are only shown."""

    value: float
    unit: str = ""
    better: Direction | None = None
    samples: tuple[float, ...] = ()  # one for each process, where known


@dataclass(frozen=True, slots=True)
class Interval:
    """A ratio of new to old, and the range in which the true ratio lies."""

    ratio: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class CaseResult:
    """One case. A timed one has a finite, positive `wall_seconds` and only such samples."""

    name: str
    status: Status = Status.TIMED
    message: str = ""  # why it failed or was skipped, or else a warning
    wall_seconds: float | None = None  # the median, or the only number that its tool kept
    samples: tuple[tuple[float, ...], ...] = ()  # grouped by process; empty if none were kept
    cpu_seconds: float | None = None
    iterations: int = 0
    label: str = ""
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    # The rest is known only of our own runs.
    paces: tuple[float, ...] = ()  # a fixed workload's time beside each group of `samples`
    first_call_seconds: float | None = None
    cost_seconds: float | None = None  # what one round of it takes, set-up included
    output_digest: str = ""
    version: str = ""
    threads: int = 0  # cores it was allowed; 0 if unknown
    tags: tuple[str, ...] = ()
    selector: str = ""  # the listed case or target that reports it, if that has another name
    paired: Interval | None = None  # against `Run.paired_with`, when `compare` measured it
    # Import, set-up, first call, traced memory and leak, under the names in `quantities`.
    costs: Mapping[str, Metric] = field(default_factory=dict)
    paired_quantities: Mapping[str, Interval] = field(default_factory=dict)  # all but the time
    answers: tuple[Answer, ...] = ()  # one for each call that went into `output_digest`
    processor: str = ""  # that measured it, if a cluster chose one

    @property
    def ended_early(self) -> bool:
        """Tell whether it failed or was skipped."""
        return self.status in (Status.ERROR, Status.SKIPPED)


@dataclass(frozen=True, slots=True)
class Machine:
    """What decides whether two runs are comparable. Empty or 0 means unknown."""

    cpu: str = ""
    cores: int = 0
    cores_allowed: int = 0
    mhz: float = 0.0
    governor: str = ""
    cache_bytes: Mapping[str, int] = field(default_factory=dict)
    memory_bytes: int = 0
    system: str = ""
    release: str = ""
    architecture: str = ""


@dataclass(frozen=True, slots=True)
class SourceIdentity:
    """Which code was measured. Read from a file, every field is untrusted."""

    # Git object ids, by POSIX path relative to the project. They survive rebases and squashes.
    trees: Mapping[str, str] = field(default_factory=dict)
    suites: tuple[str, ...] = ()  # relative paths, or names of installed modules
    sources: tuple[str, ...] = ()
    commit: str = ""  # a label; other tools' files may have only this
    dirty: bool = False  # the trees differ from that commit's
    # Digests, by name, of code that ran but is neither in the project nor installed from an index.
    outside: Mapping[str, str] = field(default_factory=dict)
    # Identifies the repository's files outside `trees`, in the form of `sides.descriptions`.
    data: Mapping[str, str] = field(default_factory=dict)
    conda: tuple[str, ...] = ()  # the distributions that conda installed
    frameworks: Mapping[str, str] = field(default_factory=dict)  # by suite, unless it is our own


@dataclass(frozen=True, slots=True)
class Selection:
    """Which cases a run was asked for."""

    pattern: str = ""
    tags: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None  # (I, N), I from 1
    shard_plan: str = ""  # digests the division into shards; all N must agree on it


@dataclass(frozen=True, slots=True)
class Run:
    cases: Mapping[str, CaseResult]  # by name, in the order of the suite or file
    format: str = OWN_FORMAT  # else the tool that wrote it, such as "Google Benchmark"
    complete: bool = True  # false if it was interrupted
    start_time: float | None = None  # Unix seconds
    run_seconds: float | None = None
    machine: Machine = field(default_factory=Machine)
    python: str = ""  # such as "CPython 3.11.7"
    packages: Mapping[str, str] = field(default_factory=dict)  # versions, by distribution
    source: SourceIdentity = field(default_factory=SourceIdentity)
    selection: Selection = field(default_factory=Selection)
    # Fixed workloads that show how fast the machine was: one time for each process.
    controls: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    paired_with: str = ""  # identifies the code that each case's `paired` ratio is against
    paired_commit: str = ""  # a label of that code
    commit_time: float | None = None  # Its place in a history, if it measured a past commit.
    night: str = ""  # how `nightly` ended: an outcome, or "accepted"
    environment: str = ""  # asv's name for it
    # TensorFlow's TestResults fields, for logged benchmarks.
    name: str = ""
    target: str = ""
    benchmark_type: str = "PYTHON_BENCHMARK"
    arguments: tuple[str, ...] = ()
    compilation_mode: str = ""
    cc_flags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what reading or converting lost
