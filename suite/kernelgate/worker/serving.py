"""The measured process: it loads a side's suites, then forks for each case."""

import dataclasses
import functools
import gc
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

from kernelgate.cases.paths import SCRATCH, SHARED_CACHE, portable
from kernelgate.cases.registry import Case, LoopCase, RegistrationError, SelfTimedCase
from kernelgate.cases.state import CheckFailed, Skipped
from kernelgate.worker import protocol, scheduling
from kernelgate.worker.claims import Claims
from kernelgate.worker.commands import COMMANDS_FILE, command_cases
from kernelgate.worker.compiled_code import expose
from kernelgate.worker.controls import MEMORY_CONTROL
from kernelgate.worker.forking import Forker
from kernelgate.worker.frameworks import SuiteFile, files_of
from kernelgate.worker.import_costs import ImportCosts, modules_in
from kernelgate.worker.imports import prepare_imports
from kernelgate.worker.loading_costs import LoadingCosts
from kernelgate.worker.memory import resident_bytes
from kernelgate.worker.preloading import Preloader
from kernelgate.worker.protocol import Channel, Ended, Load, Start, shortened
from kernelgate.worker.running import CaseRunner
from kernelgate.worker.usage import UsageLog, library_folders

_HARNESS = os.path.join(Path(__file__).parent.parent, "")


def main() -> None:
    scheduling.adopt_orphans()
    try:
        Server().serve()
    except EOFError:
        _skip_collections_at_exit()


def _skip_collections_at_exit() -> None:
    """They take half a second once numba is loaded.

    Python clears the modules that outlive it, which still closes the files that a suite left open.
    """
    modules: list[object] = [*sys.modules.values()]
    modules.append(modules)  # The cycle keeps them alive.
    gc.freeze()


def suite_files(request: Load, announce: Callable[[str], object] = str) -> Iterator[SuiteFile]:
    """Make the side importable, and yield the files that `request` wants loaded."""
    prepare_imports(request)
    seen = set(request.skip)
    for suite in request.suites:
        for file in files_of(request, suite, announce):
            if file.name not in seen:
                seen.add(file.name)
                yield file
    if request.commands and COMMANDS_FILE not in seen:
        yield SuiteFile(COMMANDS_FILE, functools.partial(command_cases, request))


class Server:
    """It is also the running case's channel to the driver."""

    def __init__(self) -> None:
        self._channel = self._take_over_standard_streams()
        self._forker = Forker()
        self._loading = LoadingCosts(on_compiling=lambda: self.send(protocol.Compiling()))
        self._preloader = Preloader()
        self._cases: dict[str, Case] = {}
        self._case: Case | None = None
        self._precompute: Callable[[], object] | None = None
        load = self._channel.receive()
        assert isinstance(load, Load)
        self._request = load
        given = filter(None, map(os.environ.get, (SCRATCH, SHARED_CACHE)))
        harmless = [*library_folders(), os.path.dirname(load.bytecode), *given]
        self._claims = Claims(harmless)
        self._loading.install()
        self._usage = UsageLog(load.audit, harmless)

    def serve(self) -> NoReturn:
        self._load()
        while True:
            # Any other request was meant for a case's process that has died.
            match self._channel.receive():
                case protocol.Prepare() as request:
                    self.send(self._prepare(request))
                case protocol.Enter(fork=True):
                    self._preloader.before_fork()
                    status = self._forker.run(self._serve_case)
                    self._forget_the_fork()
                    self.send(protocol.Exited(status))
                case protocol.Enter():
                    self._serve_case()

    def send(self, reply: protocol.Reply) -> None:
        self._channel.send(reply)

    def receive(self) -> protocol.Request:
        self._claims.watch("")  # The first call is over, and later ones are timed.
        return self._channel.receive()

    def _load(self) -> None:
        request, loading = self._request, self._loading
        costs = ImportCosts(lambda: (loading.own_ns(), resident_bytes(), loading.compiled_ns))
        has_cases: dict[str, bool] = {}
        for file in suite_files(request, lambda name: self.send(protocol.Importing(name))):
            self.send(protocol.Importing(file.name))
            cases, message = [], ""
            try:
                with costs.following(), costs.loading(f"<{file.name}>"):
                    cases = file.collect()
            except BaseException as error:  # sys.exit() in a file is its failure too
                message = describe_error(error)
            # A parameter that was made from `__file__` would differ between the sides.
            cases = [dataclasses.replace(case, name=portable(case.name)) for case in cases]
            self._cases.update((case.name, case) for case in cases)
            has_cases[file.name] = bool(cases)
            listed = list(map(_listed, cases))
            self.send(protocol.Imported(file.name, listed, self._usage.take(), message))
        suites = [os.path.join(request.root, suite) for suite in request.suites]
        in_sources = modules_in(request.sources, [*suites, *library_folders()])
        in_suites = modules_in(suites, library_folders())
        # Files without cases are helpers, whose import every case pays for.
        helpers = [f"<{name}>" for name in has_cases if not has_cases[name]]
        by_file = {
            name: costs.cost_of([f"<{name}>", *helpers], in_sources, in_suites)
            for name in filter(has_cases.get, has_cases)
        }
        # Or else the imports would decide whether a full collection falls into a case's slices.
        gc.collect()
        self.send(protocol.Ready(by_file))

    def _prepare(self, request: protocol.Prepare) -> protocol.Prepared:
        self._case = case = MEMORY_CONTROL if request.control else self._cases.get(request.name)
        self._precompute, self._claims.collision = None, ""
        self._claims.watch(request.claims, request.side)

        def prepare() -> None:
            self._preloader.load()
            if case is None:
                raise CheckFailed("it is not registered in every process")
            if case.prepare and callable(rest := case.prepare()):
                self._precompute = rest

        ended = self._attempt(prepare)
        can_fork = self._forker.is_safe()
        self._forget_the_fork()
        return protocol.Prepared(can_fork, self._precompute is not None, ended)

    def _serve_case(self) -> None:
        case = self._case
        assert case is not None
        self._forget_the_fork()
        self.send(protocol.Entered(os.getpid()))
        while True:
            match self._channel.receive():
                case Start() as request:
                    runner = CaseRunner(request, self, self._loading)
                    self.send(self._attempt(functools.partial(runner.run, case)))
                case protocol.Precompute() if self._precompute:
                    self.send(self._attempt(self._precompute))
                case protocol.Expose() as request:
                    self.send(expose(request))
                case protocol.Leave():
                    self._preloader.leave_word()
                    return

    def _attempt(self, step: Callable[[], object]) -> Ended:
        loading = self._loading
        began = loading.own_ns(), loading.compile_ns, loading.compiled_ns
        try:
            ended = step()
        except Skipped as skip:
            ended = Ended(skip_reason=shortened(str(skip)))
        except BaseException as error:  # sys.exit() in a benchmark is its failure too
            ended = Ended(error=describe_error(error))
        return dataclasses.replace(
            ended if isinstance(ended, Ended) else Ended(),
            own_ns=loading.own_ns() - began[0],
            loading_ns=loading.compile_ns - began[1],
            compiled_ns=loading.compiled_ns - began[2],
            usage=self._usage.take(),
            collision=self._claims.collision,
        )

    def _forget_the_fork(self) -> None:
        """An audit would take our fork for a child that the case has started."""
        if self._request.audit:
            self._usage.take()

    def _take_over_standard_streams(self) -> Channel:
        """Keep the driver's pipes private, so that a benchmark may print and read what it likes."""
        incoming, outgoing = os.dup(0), os.dup(1)
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(2, 1)

        def disconnect() -> None:
            if not self._forker.is_forking:
                os.dup2(nothing, incoming)
                os.dup2(nothing, outgoing)

        os.register_at_fork(after_in_child=disconnect)
        return Channel(os.fdopen(incoming, "rb"), os.fdopen(outgoing, "wb"))


def _listed(case: Case) -> protocol.Listed:
    self_timed = isinstance(case, SelfTimedCase)
    manual_time = isinstance(case, LoopCase) and case.manual_time
    return protocol.Listed(
        case.name,
        case.tags,
        case.version,
        case.threads,
        self_timed,
        manual_time,
        case.timeout_seconds,
        isinstance(case, SelfTimedCase) and case.fresh,
    )


def describe_error(error: BaseException) -> str:
    """Return the error and the line of the user's that raised it, without a traceback."""
    if isinstance(error, RegistrationError):
        return shortened(str(error))
    text = shortened(str(error))
    if not isinstance(error, CheckFailed):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    installed = (sys.prefix, sys.base_prefix, _HARNESS, "<")
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(installed)]
    return f"{text} ({own[-1].filename}:{own[-1].lineno})" if own else text
