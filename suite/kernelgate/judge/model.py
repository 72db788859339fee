"""The verdict on one case, and the other parts of a comparison."""

import enum
from dataclasses import dataclass

from kernelgate.judge.why import Reason
from kernelgate.results.model import CaseResult, Direction, Interval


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
    UNAFFECTED = "unaffected"  # no edit can reach it, so `--changed` left it out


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


class Factor(enum.StrEnum):
    """What can differ between the sides, and so cause a regression."""

    SOURCE = "source"
    SUITE = "suite"
    ENVIRONMENT = "environment"


@dataclass(frozen=True, slots=True)
class Caution:
    """A warning. It never changes the outcome."""

    kind: str
    message: Reason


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
class FunctionChange:
    """A function whose own time in one iteration differs by more than the sampler's noise."""

    function: str
    file: str
    old_seconds: float
    new_seconds: float
    line: int = 0  # of its definition, if that is known
    share: float = 0.0  # of the case's slowdown, if both became slower
    edited: bool = False
    caller: str = ""  # an edited function through which most of its rise came
    inlined: str = ""  # an edited function whose compiled code has become part of it


@dataclass(frozen=True, slots=True)
class CaseComparison:
    name: str
    verdict: Verdict  # of the time, unless a metric regressed
    interval: Interval | None = None  # new time over old; None if no times were compared
    threshold: float = 0.05
    evidence: Evidence | None = None
    pairs: int = 0  # process pairs behind a PAIRED interval
    reasons: tuple[Reason, ...] = ()  # such as its error or its old name
    # Why a REGRESSED, MISSING, SKIPPED or INCONCLUSIVE verdict does not count: a waiver or a
    # declared removal.
    excuse: Reason | None = None
    cause: Reason | None = None
    packages: tuple["Difference", ...] = ()  # of which one or more is the environment's part in it
    reproduce: str = ""  # a shell command, quoted
    metrics: tuple[MetricComparison, ...] = ()
    old: CaseResult | None = None
    new: CaseResult | None = None
    warnings: tuple[Caution, ...] = ()
    watched_seconds: float = 0.0  # the longest that one pair of processes timed it
    changes: tuple[FunctionChange, ...] | None = None  # largest rise first; None unless asked for
    unexplained: Reason | None = None  # why `changes` holds no rise


@dataclass(frozen=True, slots=True)
class Difference:
    """One fact that differs between the sides, such as ("numpy", "2.3.1", "2.4.0")."""

    subject: str
    old: str
    new: str
