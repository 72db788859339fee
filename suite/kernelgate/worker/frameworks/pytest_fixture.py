"""Stands in for the `benchmark` fixtures of pytest-benchmark and pytest-codspeed."""

import contextlib
import functools
import gc
import importlib
import math
import numbers
import random
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kernelgate.cases.state import State
from kernelgate.worker import memory
from kernelgate.worker.frameworks.adapting import (
    Call,
    Timer,
    collector,
    time_calls,
    unconsumed_generator,
)
from kernelgate.worker.frameworks.pytest_statistics import Metadata

# A test that was expected to set its own rounds, and did not, is timed for about this long.
_OWN_LOOP_SECONDS = 0.01
# Reading the memory between two rounds takes longer than many a round.
_MOST_METERED_ROUNDS = 32


@dataclass(frozen=True)
class PluginRules:
    """How the suite's own tool would run a test."""

    is_codspeed: bool
    disable_gc: bool
    timer: Timer | None
    group: Any


class Benchmark:
    """With a `state`, the harness chooses how often to call. Without, the test does."""

    enabled, disabled, skipped, cprofile = True, False, False, False

    def __init__(self, item: Any, state: State | None, rules: PluginRules) -> None:
        self.name, self.fullname = item.name, item.nodeid
        callspec = getattr(item, "callspec", None)
        self.param: str | None = callspec.id if callspec else None
        self.params: dict[str, Any] | None = callspec.params if callspec else None
        self.group = rules.group
        self.extra_info: dict[str, Any] = {}
        self.stats: Metadata | None = None
        self.has_error = False
        # These three describe calls that the test counted, and not the harness.
        self.calls = 0
        self.peak_bytes: int | None = None
        self.warning = ""
        self._item, self._state, self._rules = item, state, rules
        self._clock = rules.timer or time.perf_counter
        self._is_used = False

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Pass `isinstance` with the plugin's own class, which tests use in annotations."""
        plugin = "pytest_codspeed.plugin" if self._rules.is_codspeed else "pytest_benchmark.fixture"
        return getattr(sys.modules.get(plugin), "BenchmarkFixture", Benchmark)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """pytest-codspeed returns the first call's result, and pytest-benchmark one more call's."""
        if not args:
            names = [name for name in ("function_to_benchmark", "target") if name in kwargs]
            if not names:
                raise TypeError("give the benchmark fixture a function to time")
            args = (kwargs.pop(names[0]),)
        call = Call(args[0], args[1:], kwargs)
        with self._in_use():
            results = self._time(call)
            return results[0] if results else call.once()

    def pedantic(
        self,
        target: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[..., Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        # pytest-codspeed keeps the collector off during `setup` and `teardown` too.
        with self._in_use(), collector(enabled=not self._rules.is_codspeed):
            for name, count, least in (
                ("iterations", iterations, 1),
                ("rounds", rounds, 1),
                ("warmup_rounds", warmup_rounds, 0),
            ):
                if not isinstance(count, numbers.Integral) or count < least:
                    raise ValueError(f"pedantic's `{name}` must be a whole number from {least}")
            if iterations > 1 and setup:
                raise ValueError("pedantic takes only one iteration with a `setup`")
            one_round = functools.partial(
                self._round, Call(target, args, kwargs or {}), setup, teardown
            )
            seconds, results = self._time_rounds(
                one_round, warmup_rounds + rounds, iterations, has_setup=bool(setup)
            )
            self._conclude(seconds[warmup_rounds:], iterations)
            self.calls = rounds * iterations
            if iterations > 1 or self._rules.is_codspeed:  # the result is that of one more call
                with one_round() as call:
                    results = [call.once()]
            self.warning = unconsumed_generator(results[0])
            return results[0]

    def weave(self, target: Any, **options: Any) -> None:
        """Time the call that the test goes on to make of `target`."""

        def aspect(function: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *args, **kwargs: self(function, *args, **kwargs)

        woven = importlib.import_module("aspectlib").weave(target, aspect, **options)
        self._item.addfinalizer(woven.rollback)

    patch = weave

    def counters(self) -> dict[str, float]:
        return {
            str(key): float(value) for key, value in self.extra_info.items() if _is_number(value)
        }

    def label(self) -> str:
        facts = {"group": self.group, **self.extra_info}
        return ", ".join(
            f"{key}={value}" for key, value in facts.items() if not _is_number(value) and value
        )

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        try:
            if self._is_used:
                plugin = (
                    None if self._rules.is_codspeed else sys.modules.get("pytest_benchmark.fixture")
                )
                kind = getattr(plugin, "FixtureAlreadyUsed", RuntimeError)
                raise kind("a test may use the benchmark fixture only once")
            self._is_used = True
            if self._rules.is_codspeed:
                random.seed(0)
                gc.collect()
            yield
        except Exception:
            self.has_error = True
            raise

    def _time(self, call: Call) -> list[Any]:
        """Return the first call's result, in a list, if that is the one to give the test."""
        collecting, keeping = not self._rules.disable_gc, self._rules.is_codspeed
        if self._state is not None:
            timings = time_calls(
                self._state, call, timer=self._clock, collecting=collecting, keeping_result=keeping
            )
            self._conclude(timings.seconds, 1)
            return timings.results
        results: list[Any] = []
        with collector(enabled=collecting):
            first_seconds = call.timed_keeping(results, time.perf_counter)
            self.calls = math.ceil(_OWN_LOOP_SECONDS / max(first_seconds, 1e-7))
            seconds = call.timed(self.calls, self._clock)
        self._conclude([seconds / self.calls], self.calls)
        self.warning = unconsumed_generator(results[0])
        return results if keeping else []

    def _time_rounds(
        self, one_round: Callable[[], Any], count: int, iterations: int, *, has_setup: bool
    ) -> tuple[list[float], list[Any]]:
        """Return each round's seconds for one call, and in a list the last single call's result."""
        seconds: list[float] = []
        results: list[Any] = []
        with self._metering(not has_setup):
            for index in range(count):
                with (
                    one_round() as call,
                    self._metering(has_setup and index < _MOST_METERED_ROUNDS),
                    collector(enabled=not self._rules.disable_gc),
                ):
                    results.clear()
                    if iterations > 1:
                        seconds.append(call.timed(iterations, self._clock) / iterations)
                    else:
                        seconds.append(call.timed_keeping(results, self._clock))
        return seconds, results

    @contextlib.contextmanager
    def _round(
        self, given: Call, setup: Callable[..., Any] | None, teardown: Callable[..., Any] | None
    ) -> Iterator[Call]:
        call = given
        if setup:
            # Only pytest-codspeed hands the arguments to `setup`.
            made = setup(*given.args, **given.kwargs) if self._rules.is_codspeed else setup()
            if made and (given.args or given.kwargs):
                kind = ValueError if self._rules.is_codspeed else TypeError
                raise kind("give pedantic its arguments directly or from `setup`, not both")
            call = Call(given.function, *made) if made else given
        yield call
        if teardown:
            teardown(*call.args, **call.kwargs)

    @contextlib.contextmanager
    def _metering(self, is_wanted: bool) -> Iterator[None]:
        if not is_wanted:
            yield
            return
        memory.release_free_pages()
        peak = memory.ResidentPeak()
        peak.start()
        yield
        peak.stop()
        self.peak_bytes = max(self.peak_bytes or 0, peak.peak_bytes)

    def _conclude(self, seconds: Sequence[float], iterations: int) -> None:
        options = {"disable_gc": self._rules.disable_gc, "timer": self._clock}
        self.stats = Metadata(self, seconds, iterations, options)


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and math.isfinite(value)
