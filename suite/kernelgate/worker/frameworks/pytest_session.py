"""Keeps one pytest session open for a worker's life, and runs its tests as the driver asks.

pytest has no public way to pause a session, so this takes the steps of its `main` one by one.
"""

import atexit
import contextlib
import functools
import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest
from _pytest.config import _prepareconfig
from _pytest.runner import call_and_report

from kernelgate.cases.registry import Case, LoopCase, RegistrationError, Report, SelfTimedCase
from kernelgate.cases.state import CheckFailed, Skipped, State, replace_time, warn
from kernelgate.worker.frameworks import PYTEST, is_excluded, pytest_inspection, pytest_options
from kernelgate.worker.frameworks.adapting import one_line, seed_random, unrunnable
from kernelgate.worker.frameworks.pytest_fixture import Benchmark, PluginRules
from kernelgate.worker.frameworks.pytest_stand_in import (
    CURRENT,
    NAMES,
    StandIn,
    spare_version_control,
)
from kernelgate.worker.imports import always_import_from, name_below
from kernelgate.worker.protocol import Load


class BenchmarkSession:
    """It is also the plugin through which pytest tells what it finds, and how tests end."""

    def __init__(self, request: Load, suite: str, announce: Callable[[str], object]) -> None:
        self._request, self._root, self._skip = request, Path(request.root), set(request.skip)
        self._announce, self._name = announce, f"{PYTEST}:{suite}"
        self._items: dict[str, list[pytest.Item]] = defaultdict(list)
        self._uncollected: dict[str, BaseException] = {}
        self._endings: list[BaseException] = []
        self._fixtures_to_finish: list[Callable[[], None]] = []
        if request.installed:  # pytest may put the sources first, which lack the compiled modules
            always_import_from(request.installed)
        try:
            self._session = self._start(self._root / suite)
        except pytest.UsageError as error:
            lines = [line for line in str(error).splitlines() if "error: " in line]
            said = lines[0].partition("error: ")[2] if lines else str(error)
            raise RegistrationError(
                f"pytest refuses the options for {suite}: {said}; correct `addopts` or "
                "`pytest_args`, or install the plugin that they are for"
            ) from None
        except Exception as error:
            raise _cause(error) from None
        try:
            self._session.config.hook.pytest_collection(session=self._session)
        except pytest.UsageError:  # "found no collectors", of a file that failed or was skipped
            if not self._uncollected:
                raise
        for item in filter(self._is_case, self._session.items):
            self._items[name_below(self._root, item.path)].append(item)

    def files(self) -> list[str]:
        return list({**self._items, **self._uncollected})

    def cases_in(self, file: str) -> list[Case]:
        if isinstance(error := self._uncollected.get(file), Skipped):
            return [*map(self._case_of, self._items[file]), unrunnable(file, file, error)]
        if error:
            raise error
        return list(map(self._case_of, self._items[file]))

    def _start(self, path: Path) -> pytest.Session:
        file, added = pytest_options.configuration(self._root, path)
        added += shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
        added = pytest_options.without(added, pytest_options.deselects_benchmarks)
        options = [*added, *self._request.pytest_args]
        spoils = pytest_options.spoils_measuring
        self._stand_in = StandIn(
            pytest_options.without(options, lambda *option: not spoils(*option))
        )
        options = pytest_options.without(options, spoils)
        os.environ.pop("PYTEST_ADDOPTS", None)
        cache = Path(self._request.bytecode).with_name("pytest")
        words = pytest_options.command_line(self._root, path, file, options, cache)
        spare_version_control()
        config = _prepareconfig(words, [self, self._stand_in])
        config.args = [str(path)]  # `addopts` may name other paths
        config.option.maxfail = 0  # or one bad file would end the collection
        session = pytest.Session.from_config(config)
        config._do_configure()
        atexit.register(_finish, session)
        config.hook.pytest_sessionstart(session=session)
        return session

    def _is_case(self, item: pytest.Item) -> bool:
        return self._uses_fixture(item) or self._stand_in.times_whole(item)

    def _uses_fixture(self, item: pytest.Item) -> bool:
        names = set(getattr(item, "fixturenames", ()))
        if names.isdisjoint(NAMES):
            place: Any = item if pytest.version_tuple >= (8, 1) else item.nodeid
            for name in pytest_inspection.late_requests(item):
                for fixture in self._session._fixturemanager.getfixturedefs(name, place) or ():
                    names.update([name, *fixture.argnames])
        return not names.isdisjoint(NAMES)

    def _case_of(self, item: pytest.Item) -> Case:
        name, is_whole = one_line(item.nodeid), not self._uses_fixture(item)
        rules = self._stand_in.rules_for(item, is_whole=is_whole)
        run = functools.partial(self._run, item, rules, is_whole)
        declared: dict[str, Any] = {
            "name": name,
            "place": name_below(self._root, item.path),
            "tags": (str(rules.group),) if rules.group else (),
            "version": "",
            "threads": "auto",
            "prepare": functools.partial(self._set_up_wider_fixtures, item),
        }
        if not is_whole and pytest_inspection.may_call_pedantic(item):
            return SelfTimedCase(**declared, body=functools.partial(_report, name, run), fresh=True)
        body = functools.partial(_loop, run)
        return LoopCase(**declared, body=body, manual_time=rules.timer is not None)

    def _set_up_wider_fixtures(self, item: Any) -> None:
        """Go through the test's set-up, so that its skips apply, but without its own fixtures."""

        def set_up() -> None:
            for name in item.fixturenames:
                definitions = item._fixtureinfo.name2fixturedefs.get(name)
                if definitions and definitions[-1].scope != "function":
                    item._request.getfixturevalue(name)

        seed_random()
        self._endings = []
        self._session._setupstate.teardown_exact(item)
        if not isinstance(item, pytest.Function):  # a plugin's own kind of test has no fixtures
            return
        item._initrequest()
        vars(item._request)["_fillfixtures"] = set_up
        call_and_report(item, "setup", log=False)
        call_and_report(item, "teardown", log=False, nextitem=item.parent)
        item._initrequest()
        self._raise_ending()

    def _run(
        self, item: pytest.Item, rules: PluginRules, is_whole: bool, state: State | None
    ) -> Benchmark:
        item.stash[CURRENT] = benchmark = Benchmark(item, state, rules)
        if is_whole:
            vars(item)["runtest"] = functools.partial(benchmark, type(item).runtest, item)
        seed_random()
        self._endings, self._fixtures_to_finish = [], []
        # Naming the parent keeps the wider fixtures, which belong to the process that forked.
        item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        with contextlib.ExitStack() as late_fixtures:
            for finish in self._fixtures_to_finish:
                late_fixtures.callback(finish)
        self._raise_ending()
        if benchmark.stats is None and benchmark.has_error:
            raise Skipped("the timed call raised an error, which the test caught")
        if benchmark.stats is None:
            raise Skipped("the test did not call the benchmark fixture")
        return benchmark

    def _raise_ending(self) -> None:
        if self._endings:
            failures = (ending for ending in self._endings if not isinstance(ending, Skipped))
            raise next(failures, self._endings[0])

    def pytest_collectstart(self) -> None:
        seed_random()

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        if name_below(self._root, collection_path) in self._skip:
            return True
        # A folder's `conftest.py` would be imported before its files could be left out.
        conftest = collection_path / "conftest.py"
        return (self._leaves_out(conftest) if os.path.isfile(conftest) else False) or None

    def _leaves_out(self, path: Path) -> bool:
        file = name_below(self._root, path)
        if excluded := is_excluded(self._request, file):
            self._items[file] = []
        return excluded

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        file = name_below(self._root, collector.path)
        if isinstance(collector, pytest.Module):
            self._announce(file)
            if self._leaves_out(collector.path):
                vars(collector)["collect"] = list
        outcome = yield
        self._announce(self._name)
        if outcome.excinfo and isinstance(outcome.excinfo[1], SystemExit):
            self._uncollected[file] = outcome.excinfo[1]
            outcome.force_result(pytest.CollectReport(collector.nodeid, "failed", "exited", []))
        elif (report := outcome.get_result()).skipped:
            self._uncollected.setdefault(file, _skip_of(report))
        elif report.failed:
            self._uncollected[file] = _cause(report.call.excinfo.value)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, Any, None]:
        """A `-m` or `-k` in `addopts` that leaves no benchmark is meant for ordinary test runs."""
        collected = list(items)
        yield
        is_chosen = any(word.startswith(("-m", "-k")) for word in self._request.pytest_args)
        is_narrowed = (config.option.markexpr or config.option.keyword) and not is_chosen
        if is_narrowed and not any(map(self._is_case, items)):
            items[:] = collected

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, None]:
        """A wider fixture that a running test asks for exists only in that test's process."""
        yield
        if fixturedef.scope != "function":
            self._fixtures_to_finish.append(functools.partial(fixturedef.finish, request))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.skipped:
            self._endings.append(_skip_of(report))
        elif report.failed:
            error = call.excinfo.value if call.excinfo else CheckFailed(str(report.longrepr))
            self._endings.append(_cause(error))


def _loop(run: Callable[[State | None], Benchmark], state: State) -> None:
    benchmark = run(state)
    if benchmark.calls:  # its code did not show `pedantic`, so each iteration is a whole test
        for iterations in state.batches():
            replace_time(state, sum(_mean_seconds(run(None)) for _ in range(iterations)))
        warn(state, benchmark.warning)
    state.counters.update(benchmark.counters())
    state.set_label(benchmark.label())


def _report(name: str, run: Callable[[State | None], Benchmark]) -> list[Report]:
    benchmark = run(None)
    report = Report(
        name,
        _mean_seconds(benchmark),
        iterations=benchmark.calls,
        label=benchmark.label(),
        counters=benchmark.counters(),
        peak_bytes=benchmark.peak_bytes,
        warning=benchmark.warning,
    )
    return [report]


def _mean_seconds(benchmark: Benchmark) -> float:
    """The median would miss a cost that only some rounds pay."""
    assert benchmark.stats is not None
    return benchmark.stats.stats.mean


def _finish(session: pytest.Session) -> None:
    session.config.hook.pytest_sessionfinish(session=session, exitstatus=pytest.ExitCode.OK)
    session.config._ensure_unconfigure()


def _skip_of(report: Any) -> Skipped:
    if hasattr(report, "wasxfail"):
        return Skipped(f"it is expected to fail: {report.wasxfail}".removesuffix(": "))
    _, _, reason = report.longrepr
    return Skipped(reason.removeprefix("Skipped: "))


def _cause(error: BaseException) -> BaseException:
    """Return the user's own error, which pytest wraps in ones that hold a whole traceback."""
    if isinstance(error, pytest.FixtureLookupError):
        return CheckFailed(error.msg or f"there is no fixture named {error.argname!r}")
    is_wrapper = type(error).__name__ in ("CollectError", "ConftestImportFailure")
    return error.__cause__ if is_wrapper and error.__cause__ else error
