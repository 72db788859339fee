"""Takes the places of pytest-benchmark and pytest-codspeed, and knows which one a test is for."""

import contextlib
import importlib
import sys
import time
from collections.abc import Generator, Mapping, Sequence
from typing import Any

import pytest

from kernelgate.worker.frameworks.adapting import Timer
from kernelgate.worker.frameworks.pytest_fixture import Benchmark, PluginRules
from kernelgate.worker.frameworks.pytest_options import without

# Each is the name of a fixture and of a marker.
NAMES = ("benchmark", "codspeed_benchmark")
CURRENT = pytest.StashKey[Benchmark]()

_BENCHMARK, _CODSPEED = "benchmark", "codspeed"  # as pytest knows the plugins
_RUN_FLAGS = {_BENCHMARK: ("--benchmark-only", "--benchmark-enable"), _CODSPEED: ("--codspeed",)}
_PREFIXES = ("--benchmark-", "--codspeed-")
# A suite may ask for these even where the plugins are not installed.
_OPTIONS = (
    *(*_RUN_FLAGS[_BENCHMARK], *_RUN_FLAGS[_CODSPEED]),
    *("--benchmark-disable", "--benchmark-skip", "--benchmark-disable-gc", "--benchmark-timer"),
)


def spare_version_control() -> None:
    """pytest-benchmark runs git six times as it loads, to name a file that is never written here.

    `--changed` would have to assume that those children read any file.
    """
    with contextlib.suppress(ImportError):
        utils: Any = importlib.import_module("pytest_benchmark.utils")
        utils.get_commit_info = lambda project_name=None: {"id": "unversioned", "dirty": False}


class Fixtures:
    @pytest.fixture
    def benchmark(self, request: pytest.FixtureRequest) -> Benchmark:
        return request.node.stash[CURRENT]  # type: ignore[no-any-return]

    @pytest.fixture
    def codspeed_benchmark(self, request: pytest.FixtureRequest) -> Benchmark:
        return request.node.stash[CURRENT]  # type: ignore[no-any-return]

    @pytest.fixture
    def benchmark_weave(self, benchmark: Benchmark) -> Any:
        return benchmark.weave


class StandIn:
    """A pytest plugin. The real ones' options and hooks stay known to `conftest.py`."""

    def __init__(self, withheld: Sequence[str]) -> None:
        self._withheld = withheld  # options that would spoil a measurement
        self._tools: list[str] = []  # both, if nothing tells which the project uses

    def times_whole(self, item: pytest.Item) -> bool:
        """Tell whether a marker alone makes `item` a case. pytest-benchmark runs it only once."""
        has_codspeeds = item.get_closest_marker("codspeed_benchmark") is not None
        return has_codspeeds or (_CODSPEED in self._tools and _marker(item) is not None)

    def rules_for(self, item: pytest.Item, *, is_whole: bool) -> PluginRules:
        names = getattr(item, "fixturenames", ())
        is_codspeed = is_whole or _BENCHMARK not in self._tools or "codspeed_benchmark" in names
        marker, option = _marker(item), item.config.getoption
        marked: Mapping[str, Any] = marker.kwargs if marker else {}
        disable_gc = is_codspeed or marked.get("disable_gc", option("--benchmark-disable-gc"))
        timer = marked.get("timer") or _timer_of(option("--benchmark-timer"))
        return PluginRules(is_codspeed, bool(disable_gc), timer, marked.get("group"))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, parser: pytest.Parser, args: list[str]
    ) -> Generator[None, Any, None]:
        plugins = early_config.pluginmanager
        installed = [tool for tool in _RUN_FLAGS if plugins.has_plugin(tool)]
        # pytest-codspeed switches the other off, so its flag decides first.
        asked = [tool for tool in (_CODSPEED, _BENCHMARK) if set(_RUN_FLAGS[tool]) & set(args)]
        self._tools = asked[:1] or installed or list(_RUN_FLAGS)
        for tool in _RUN_FLAGS:
            if tool in installed:
                plugins.unregister(name=tool)
            if tool in (*installed, *self._tools):
                plugins.register(object(), tool)
        plugins.register(Fixtures())
        args[:0] = [flag for tool in self._tools for flag in _RUN_FLAGS[tool]]
        sys.argv[1:] = args
        of_plugins = _known_options(parser)
        yield
        own = _known_options(parser) - of_plugins
        for option in set(_OPTIONS) - of_plugins - own:
            parser.addoption(option, action="store" if "timer" in option else "store_true")
        known = _known_options(parser)
        # A `--count` or `--dist` that `conftest.py` defines is the project's own, and is kept.
        restored = without(self._withheld, lambda option, _: option not in own - set(_OPTIONS))
        args[:] = without(
            [*restored, *args],
            lambda option, _: option.startswith(_PREFIXES) and option not in known,
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        for name in NAMES:
            config.addinivalue_line("markers", f"{name}: measure this test")
        # pytest-randomly would draw a seed of its own in each process.
        if getattr(config.option, "randomly_seed", 0) in ("default", "last"):
            config.option.randomly_seed = 0

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self) -> bool:
        """pytest-timeout would count the time in which the other side runs."""
        return True


def _known_options(parser: pytest.Parser) -> set[str]:
    groups = [parser._anonymous, *parser._groups]
    return {name for group in groups for option in group.options for name in option.names()}


def _marker(item: pytest.Item) -> pytest.Mark | None:
    return next(filter(None, map(item.get_closest_marker, NAMES)), None)


def _timer_of(option: Any) -> Timer | None:
    """pytest-benchmark wraps the function that `--benchmark-timer` names. Its default is ours."""
    if isinstance(option, str):
        module, _, name = option.rpartition(".")
        timer = getattr(importlib.import_module(module), name)
    else:
        timer = getattr(option, "target", None)
    return None if timer is time.perf_counter else timer
