"""The object that a benchmark loops over and reports through."""

import hashlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn

from kernelgate.cases.answers import Answer, answer_of
from kernelgate.cases.digest import digest_of
from kernelgate.cases.meters import Meter

_MOST_ANSWERS = 32


@dataclass(frozen=True)
class Counter:
    """A value for `state.counters`. With a direction, `compare` gates it."""

    value: float
    better: Literal["lower", "higher"] | None = None

    def __post_init__(self) -> None:
        if self.better not in ("lower", "higher", None):
            raise ValueError(f'better must be "lower" or "higher", not {self.better!r}')


# Neither is an Exception, so that a benchmark's own `except Exception` cannot hide them.
class Skipped(BaseException):
    """The case cannot run here."""


class CheckFailed(BaseException):
    """The case got a wrong answer, or misused its State."""


@dataclass
class Slice:
    """A stretch of iterations that the harness asks for, and what measures it."""

    iterations: int
    meter: Meter
    extra_work: Callable[[], object] | None = None
    manual_seconds: float = 0.0


@dataclass
class Summary:
    """What a case said about itself."""

    looped: bool = False
    finished: bool = False
    label: str = ""
    warning: str = ""
    items: float | None = None
    size_bytes: float | None = None
    output_digest: str = ""
    answers: list[Answer] = field(default_factory=list)
    counters: dict[str, float | Counter] = field(default_factory=dict)


class State:
    """Drives one case. The harness makes it; a benchmark receives it.

    Code before the loop is set-up and code after it checks the answer; neither is timed.
    """

    def __init__(
        self,
        slices: Iterable[Slice],
        summary: Summary,
        args: tuple[Any, ...] = (),
        *,
        verifying: bool = True,
        manual_time: bool = False,
    ) -> None:
        self._slices = slices
        self._summary = summary
        self._args = args
        self._verifying = verifying
        self._manual_time = manual_time
        self._iterations = 0
        self._slice: Slice | None = None
        self._paused = False

    def __iter__(self) -> Iterator[None]:
        # Chained C iterators: no Python code runs between the iterations of a slice.
        return itertools.chain.from_iterable(
            itertools.repeat(None, count) for count in self.batches()
        )

    def batches(self) -> Iterator[int]:
        """Yield iteration counts, for a compiled loop that runs that many itself."""
        if self._summary.looped:
            raise CheckFailed("a case may loop over its state only once")
        self._summary.looped = True
        for piece in self._slices:
            self._slice = piece
            self._iterations += piece.iterations
            piece.meter.start()
            yield piece.iterations
            if self._paused:
                self.resume_timing()
            if piece.extra_work is not None:
                piece.extra_work()
            piece.meter.stop()
            self._slice = None
        self._summary.finished = True

    def range(self, index: int = 0) -> Any:
        """The case's argument at `index`."""
        if not 0 <= index < len(self._args):
            raise CheckFailed(f"state.range({index}): the case has {len(self._args)} argument(s)")
        return self._args[index]

    @property
    def iterations(self) -> int:
        """How many iterations have run, the warm-up included."""
        return self._iterations

    @property
    def verifying(self) -> bool:
        """True in at least one process of each side: guard a costly check or output with it."""
        return self._verifying

    @property
    def counters(self) -> dict[str, float | Counter]:
        """Numbers to record beside the time, by name."""
        return self._summary.counters

    def pause_timing(self) -> None:
        """Stop the clock, for set-up that each iteration needs."""
        if self._slice is None or self._paused:
            raise CheckFailed("pause_timing belongs inside the loop, while the clock runs")
        self._slice.meter.stop()
        self._paused = True

    def resume_timing(self) -> None:
        if self._slice is None or not self._paused:
            raise CheckFailed("resume_timing belongs inside the loop, after pause_timing")
        self._paused = False
        self._slice.meter.start()

    def set_iteration_time(self, seconds: float) -> None:
        """Report this iteration's (or batch's) time. Needs `manual_time=True`."""
        if not self._manual_time:
            raise CheckFailed("set_iteration_time needs @benchmark(manual_time=True)")
        if self._slice is None:
            raise CheckFailed("set_iteration_time belongs inside the loop")
        self._slice.manual_seconds += float(seconds)

    def set_label(self, label: str) -> None:
        self._summary.label = str(label)

    def set_items_processed(self, total: float) -> None:
        """Items handled by all `iterations`; shown as a rate."""
        self._summary.items = float(total)

    def set_bytes_processed(self, total: float) -> None:
        """Bytes handled by all `iterations`; shown as a rate."""
        self._summary.size_bytes = float(total)

    def skip(self, reason: str) -> NoReturn:
        """End the case without a measurement."""
        raise Skipped(reason)

    def check(self, condition: object, message: str = "the answer is wrong") -> None:
        """Fail the case unless `condition` holds."""
        if not condition:
            raise CheckFailed(f"check failed: {message}")

    def output(self, value: object, *, rtol: float = 0.0, atol: float = 0.0) -> None:
        """Record the case's answer; `compare` fails if it differs from the baseline's.

        It must not depend on the number of iterations. Several calls add up. With a tolerance,
        each of its numbers may move by `atol + rtol * abs(old)`.
        """
        if self._slice is not None:
            raise CheckFailed("call state.output after the loop: digesting would be timed")
        if not (0 <= rtol < math.inf and 0 <= atol < math.inf):
            raise CheckFailed(f"rtol and atol must be finite and not negative: {rtol}, {atol}")
        if not self._verifying:
            return
        summary, digest = self._summary, digest_of(value)
        summary.output_digest = _chained(summary.output_digest, digest)
        if len(summary.answers) < _MOST_ANSWERS:
            summary.answers.append(answer_of(value, digest.hex()[:32], float(rtol), float(atol)))
        elif rtol or atol:
            raise CheckFailed(
                f"only the first {_MOST_ANSWERS} calls of state.output take a tolerance; "
                "pass the values as one list"
            )
        else:  # all later calls share one digest
            rest = summary.answers.pop().digest if len(summary.answers) > _MOST_ANSWERS else ""
            summary.answers.append(Answer(_chained(rest, digest)))


def _chained(earlier: str, digest: bytes) -> str:
    return hashlib.sha256(earlier.encode() + digest).hexdigest()[:32]


def warn(state: State, warning: str) -> None:
    """Say why the case's time may not be what its author meant."""
    state._summary.warning = warning


def replace_time(state: State, seconds: float) -> None:
    """Let a framework's own reading stand for the wall time of the current slice."""
    assert state._slice is not None
    state._slice.manual_seconds = seconds
