"""One asv benchmark's settings, and the set-up and teardown around its calls."""

import contextlib
import functools
import inspect
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from kernelgate.cases.state import Skipped
from kernelgate.worker.frameworks.adapting import Call, CallQuota, seed_random

_SAMPLE_SECONDS = 0.01  # asv's default for `sample_time`


@dataclass(frozen=True)
class Declaration:
    module: ModuleType
    owner: type | None
    attribute: str


class Benchmark:
    """A function, or a method on an instance of its own."""

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        instances = [declaration.owner()] if declaration.owner else []
        holders = [*instances, declaration.module]
        self.function: Callable[..., Any] = getattr(holders[0], declaration.attribute)
        self.levels = [self.function, *holders]
        self.setups = self._hooks("setup")[::-1]
        self.teardowns = self._hooks("teardown")
        self.setup_cache: Callable[[], Any] | None = self.setting("setup_cache")

    def setting(self, name: str, default: Any = None) -> Any:
        """Look at the function, then its instance, then its module."""
        values = (getattr(level, name, None) for level in self.levels)
        return next((value for value in values if value is not None), default)

    def _hooks(self, name: str) -> list[Callable[..., Any]]:
        """The name may be in any case, as in `setUp`."""
        hooks = (
            getattr(level, key)
            for level in self.levels
            for key in dir(level)
            if key.lower() == name
        )
        return [hook for hook in hooks if hook is not None]


class Workspace:
    """Gives benchmarks a temporary working folder, and runs each `setup_cache` once."""

    def __init__(self, bytecode: Path) -> None:
        self.bytecode = bytecode
        self._homes: dict[object, tempfile.TemporaryDirectory[str]] = {}

    def cache_maker(self, benchmark: Benchmark) -> Callable[[], None] | None:
        """Return what runs the benchmark's `setup_cache`, unless that has been done.

        As in asv it runs in a process of its own, so that what it warms is cold for the cases.
        """
        if benchmark.setup_cache is None:
            return None
        file = self._cache_file(benchmark)
        return None if file.exists() else functools.partial(_make_cache, benchmark, file)

    @contextlib.contextmanager
    def entered(self, benchmark: Benchmark) -> Iterator[tuple[Any, ...]]:
        """Yield the arguments that precede the parameters: a copy of the cache, unless None."""
        if benchmark.setup_cache is None:
            with self._new_folder() as folder, _working_in(folder):
                yield ()
            return
        file = self._cache_file(benchmark)
        with _working_in(file.parent):
            cache = pickle.loads(file.read_bytes())
            yield () if cache is None else (cache,)

    def _cache_file(self, benchmark: Benchmark) -> Path:
        """Classes that inherit one `setup_cache` share its result."""
        key = getattr(benchmark.setup_cache, "__func__", benchmark.setup_cache)
        if key not in self._homes:
            self._homes[key] = self._new_folder()
        return Path(self._homes[key].name, "cache.pickle")

    def _new_folder(self) -> "tempfile.TemporaryDirectory[str]":
        # What a killed worker leaves here goes when the side's cache does.
        self.bytecode.parent.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(dir=self.bytecode.parent, ignore_cleanup_errors=True)


class ReadyBenchmark:
    """A benchmark that is ready to be called with one combination of its parameters."""

    def __init__(self, benchmark: Benchmark, arguments: tuple[Any, ...]) -> None:
        self.benchmark = benchmark
        self.call = Call(benchmark.function, arguments)

    def calls(self) -> Call | CallQuota:
        """Like asv, tear down and set up between samples, which with a `setup` hold one call."""
        benchmark = self.benchmark
        if not (benchmark.setups or benchmark.teardowns):
            return self.call
        if benchmark.setups:
            return CallQuota(self._set_ups(), 1)
        if (number := int(benchmark.setting("number", 0))) > 0:
            return CallQuota(self._set_ups(), number)
        return CallQuota(self._set_ups(), seconds=benchmark.setting("sample_time", _SAMPLE_SECONDS))

    def _set_ups(self) -> Iterator[Call]:
        while True:
            yield self.call
            self.tear_down()
            self.set_up()

    def set_up(self) -> None:
        with _skipping_if_not_implemented():
            for hook in self.benchmark.setups:
                hook(*self.call.args)

    def tear_down(self) -> None:
        for hook in self.benchmark.teardowns:
            hook(*self.call.args)


@contextlib.contextmanager
def instantiated(
    declaration: Declaration, parameters: tuple[Any, ...], workspace: Workspace
) -> Iterator[tuple[Benchmark, tuple[Any, ...]]]:
    """Yield a new instance of the benchmark and its cache, in the folder where it is to run."""
    benchmark = Benchmark(declaration)
    if parameters in benchmark.setting("skip_params", ()):
        raise Skipped("these parameters are in its skip_params")
    with workspace.entered(benchmark) as cache:
        seed_random()
        try:
            yield benchmark, cache
        except NotImplementedError as error:
            # asv_runner defines this, and need not be installed.
            if any(kind.__name__ == "SkipNotImplemented" for kind in type(error).__mro__):
                raise Skipped(str(error) or "it raised SkipNotImplemented") from None
            raise


@contextlib.contextmanager
def prepared(
    declaration: Declaration, parameters: tuple[Any, ...], workspace: Workspace
) -> Iterator[ReadyBenchmark]:
    with instantiated(declaration, parameters, workspace) as (benchmark, cache):
        ready = ReadyBenchmark(benchmark, (*cache, *parameters))
        with ending_with(ready.tear_down):
            ready.set_up()
            yield ready


@contextlib.contextmanager
def ending_with(tear_down: Callable[[], object]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with contextlib.suppress(Exception):  # the first error is the cause
            tear_down()
        raise
    tear_down()


def _make_cache(listed: Benchmark, file: Path) -> None:
    benchmark = Benchmark(listed.declaration)
    assert benchmark.setup_cache is not None
    seed_random()
    with _working_in(file.parent), _skipping_if_not_implemented():
        for hook in benchmark.setups:
            if not inspect.ismethod(hook) and _needs_no_arguments(hook):
                hook()
        pickled = pickle.dumps(benchmark.setup_cache())
    file.write_bytes(pickled)


def _needs_no_arguments(function: Callable[..., Any]) -> bool:
    with contextlib.suppress(TypeError):
        inspect.signature(function).bind()
        return True
    return False


@contextlib.contextmanager
def _skipping_if_not_implemented() -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise Skipped(str(error) or "its set-up raised NotImplementedError") from None


@contextlib.contextmanager
def _working_in(folder: str | Path) -> Iterator[None]:
    usual = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(usual)
