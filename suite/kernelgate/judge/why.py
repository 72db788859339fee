"""Why a verdict, a note or an outcome was given. `report/sentences.py` puts these into words."""

from __future__ import annotations

from datetime import date
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from kernelgate.judge.answers import Mismatch
    from kernelgate.judge.model import Difference, Factor


class Reason:
    """Not a struct itself, so that msgspec leaves the reading of a reason to our hook."""

    __slots__ = ()


class _Reason(Reason, msgspec.Struct, frozen=True): ...


class Quoted(_Reason, frozen=True):
    """Text from a benchmark, an error or a shard."""

    text: str


class Joined(_Reason, frozen=True, tag="joined"):
    """A case's reasons and deciding metrics as one text, which is all that some shards hold."""

    text: str


# These are about one case.


class OnlyInBaseline(_Reason, frozen=True): ...


class FailedAndGone(_Reason, frozen=True):
    message: str


class FailedInBaseline(_Reason, frozen=True):
    message: str


class SkippedInBaseline(_Reason, frozen=True):
    message: str


class VersionChanged(_Reason, frozen=True):
    old: str
    new: str


class ByOldVersion(_Reason, frozen=True): ...


class ByRemovedVersion(_Reason, frozen=True): ...


class ByOwnVersions(_Reason, frozen=True): ...


class NeedsNewSource(_Reason, frozen=True):
    message: str


class Repaired(_Reason, frozen=True):
    message: str


class RemovedByEdit(_Reason, frozen=True): ...


class AnswerChanged(_Reason, frozen=True): ...


class AnswerDiffers(_Reason, frozen=True):
    mismatch: Mismatch


class AnswerPartlyChecked(_Reason, frozen=True): ...


class AnswerDropped(_Reason, frozen=True): ...


class CounterDropped(_Reason, frozen=True):
    name: str


class RaiseVersion(_Reason, frozen=True): ...


class UnitsDiffer(_Reason, frozen=True):
    old: tuple[str, ...]
    new: tuple[str, ...]


class NoDirection(_Reason, frozen=True): ...


class Renamed(_Reason, frozen=True):
    old_name: str


class ByTotalTime(_Reason, frozen=True, tag="by_total_time"): ...


class ByCpuTime(_Reason, frozen=True, tag="by_cpu_time"): ...


class PageFaults(_Reason, frozen=True):
    old: float
    new: float


class TookTurns(_Reason, frozen=True):
    needed: str


class Gated(_Reason, frozen=True, tag="gated"):
    quantity: str


class Removed(_Reason, frozen=True): ...


class Waived(_Reason, frozen=True):
    expires: date
    reason: str


class WaivedUpTo(_Reason, frozen=True):
    ceiling: float
    expires: date
    reason: str


class PastCeiling(_Reason, frozen=True):
    ceiling: float
    reason: str


class Unwaived(_Reason, frozen=True, tag="unwaived"):
    quantity: str


class NearCeiling(_Reason, frozen=True):
    ceiling: float


class Cause(_Reason, frozen=True):
    certain: tuple[Factor, ...]  # these are to blame
    possible: tuple[Factor, ...] = ()  # and one or more of these


# These say why no function is blamed.


class WithinNoise(_Reason, frozen=True):
    samples: int
    pairs: int


class NotProfiled(_Reason, frozen=True):
    because: Reason


class NoTimeToProfile(_Reason, frozen=True):
    seconds: float


class ProfilingUnfinished(_Reason, frozen=True): ...


class NoOldSource(_Reason, frozen=True): ...


class NotSlower(_Reason, frozen=True): ...


# These are warnings.


class Grew(_Reason, frozen=True):
    quantity: str
    subject: str
    old: float
    new: float
    cause: Reason | None


# These are notes.


class WaiverExpired(_Reason, frozen=True):
    pattern: str
    expires: date
    reason: str


class IdleRule(_Reason, frozen=True):
    kind: str
    subject: str


class LeftOut(_Reason, frozen=True):
    count: int


class Excluded(_Reason, frozen=True):
    cases: int
    files: int


class MatrixUnmeasured(_Reason, frozen=True):
    values: tuple[str, ...]  # each as NAME=value


class PaceCorrected(_Reason, frozen=True): ...


class DriftAllowed(_Reason, frozen=True):
    fraction: float


class DriftAllowedWhereUnpaced(_Reason, frozen=True):
    fraction: float


class ControlMoved(_Reason, frozen=True):
    fraction: float


class ParallelismUnchecked(_Reason, frozen=True):
    names: tuple[str, ...]


class OutOfBudget(_Reason, frozen=True):
    seconds: float
    count: int


class AnswerVaries(_Reason, frozen=True):
    names: tuple[str, ...]


class UnlikeMachines(_Reason, frozen=True):
    processors: tuple[str, ...]


class ClusterDiffers(_Reason, frozen=True):
    workers: int
    differences: tuple[Difference, ...]
    error: str


class SuiteEdited(_Reason, frozen=True): ...


class SuiteNeedsNewSource(_Reason, frozen=True):
    error: str


class AgainstAnchor(_Reason, frozen=True): ...


class PlatformLacks(_Reason, frozen=True): ...


class SameSource(_Reason, frozen=True): ...


class SameOutsideCode(_Reason, frozen=True):
    names: tuple[str, ...]


class SameUntracked(_Reason, frozen=True):
    paths: tuple[str, ...]


class SamePython(_Reason, frozen=True): ...


class OwnEnvironment(_Reason, frozen=True): ...


class EnvironmentUnchecked(_Reason, frozen=True):
    subjects: tuple[str, ...]
    error: str


class NotReplayed(_Reason, frozen=True):
    because: Reason


class NoSource(_Reason, frozen=True): ...


class OutsideCodeChanged(_Reason, frozen=True):
    names: tuple[str, ...]


class AllMeasured(_Reason, frozen=True):
    because: Reason


class Edited(_Reason, frozen=True):
    subject: str


class Built(_Reason, frozen=True): ...


class Reached(_Reason, frozen=True):
    count: int
    paths: tuple[str, ...]


class NotTraced(_Reason, frozen=True):
    names: tuple[str, ...]


# These decide an outcome.


class ReadsUnknown(_Reason, frozen=True):
    paths: tuple[str, ...]


class NotBuilt(_Reason, frozen=True):
    paths: tuple[str, ...]


class Interrupted(_Reason, frozen=True):
    unfinished: int


class IncompleteRun(_Reason, frozen=True):
    side: str


class ShardEndedEarly(_Reason, frozen=True):
    file: str


class SomeFailed(_Reason, frozen=True):
    count: int
    first: str


class NameReportedTwice(_Reason, frozen=True):
    name: str


class RunsDiffer(_Reason, frozen=True):
    subjects: tuple[str, ...]


class NothingCompared(_Reason, frozen=True): ...


class Failed(_Reason, frozen=True):
    names: tuple[str, ...]


class WentMissing(_Reason, frozen=True):
    names: tuple[str, ...]


class BecameSkipped(_Reason, frozen=True):
    names: tuple[str, ...]


class Regressed(_Reason, frozen=True):
    names: tuple[str, ...]


class TooNoisy(_Reason, frozen=True):
    fraction: float
    names: tuple[str, ...]


class NotStrictlyDecided(_Reason, frozen=True):
    names: tuple[str, ...]


class Passed(_Reason, frozen=True):
    names: tuple[str, ...]


class PassedWithWaivers(_Reason, frozen=True):
    names: tuple[str, ...]
    waived: int


class AllNew(_Reason, frozen=True):
    names: tuple[str, ...]


class NotReached(_Reason, frozen=True):
    names: tuple[str, ...]


class CouldHaveMissed(_Reason, frozen=True):
    fraction: float
    name: str


class Watched(_Reason, frozen=True):
    seconds: float
