"""A comparison of two runs: everything that any report shows."""

import enum
from dataclasses import dataclass

from kernelgate.results.model import CaseResult, Direction, Interval, Machine, Selection


class Verdict(enum.StrEnum):
    """In the order in which reports list them."""

    REGRESSED = "regressed"
    FAILED = "failed"
    MISSING = "missing"
    INCONCLUSIVE = "inconclusive"
    IMPROVED = "improved"
    REDEFINED = "redefined"
    NEW = "new"
    SKIPPED = "skipped"
    UNCHANGED = "unchanged"


class Outcome(enum.StrEnum):
    PASS = "pass"
    REGRESSION = "regression"
    ERROR = "error"
    INCONCLUSIVE = "inconclusive"


class Evidence(enum.StrEnum):
    """What an interval rests on. Only PAIRED confirms a verdict."""

    PAIRED = "paired"
    STORED = "stored"
    FOREIGN = "foreign"
    SINGLE = "single"  # one number a side: the interval is a point, and the threshold 25%


class Cause(enum.StrEnum):
    """Where a regression comes from, when the two sides ran in different environments."""

    SOURCE = "source"
    ENVIRONMENT = "environment"
    BOTH = "source and environment"
    UNKNOWN = "source or environment"


@dataclass(frozen=True, slots=True)
class MetricComparison:
    """Peak memory or a counter. `verdict` is None if it has no direction."""

    name: str
    old: float
    new: float
    unit: str = ""
    better: Direction | None = None
    verdict: Verdict | None = None
    worst_ratio: float | None = None  # how many times worse it may be, if that is inconclusive


@dataclass(frozen=True, slots=True)
class CaseComparison:
    name: str
    verdict: Verdict  # of the time, unless a metric regressed
    interval: Interval | None = None  # new time over old; None if no times were compared
    threshold: float = 0.05
    evidence: Evidence | None = None
    pairs: int = 0  # process pairs behind a PAIRED interval
    reason: str = ""  # for a reader: the error, the metric that regressed, the old name
    # Why a REGRESSED, MISSING, SKIPPED or INCONCLUSIVE verdict does not count: a waiver or a
    # declared removal.
    excuse: str = ""
    cause: Cause | None = None
    reproduce: str = ""  # a shell command, quoted
    metrics: tuple[MetricComparison, ...] = ()
    old: CaseResult | None = None
    new: CaseResult | None = None


@dataclass(frozen=True, slots=True)
class Difference:
    """One fact that differs between the sides, such as ("numpy", "2.3.1", "2.4.0")."""

    subject: str
    old: str
    new: str


@dataclass(frozen=True, slots=True)
class Comparison:
    outcome: Outcome
    reason: str  # one sentence; for a pass, how large a slowdown it could have missed, and where
    cases: tuple[CaseComparison, ...]  # worst first
    baseline: str = ""  # what each side was, for a reader
    current: str = ""
    differences: tuple[Difference, ...] = ()
    notes: tuple[str, ...] = ()  # what was not checked, unused rules, commands that would help
    machine: Machine | None = None  # of the current side
    selection: Selection | None = None
    strict: bool = False
    # What rules out a pass whatever the cases say; `judge.outcome.conclude` reads them.
    errors: tuple[str, ...] = ()
    incomparable: tuple[str, ...] = ()
