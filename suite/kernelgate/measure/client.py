"""The driver's end of a worker: starts it, talks to it, and notices when it dies or hangs."""

import contextlib
import dataclasses
import os
import subprocess
import threading
from collections.abc import Callable, Collection

import msgspec

from kernelgate.cases.paths import without_folders
from kernelgate.measure import processes
from kernelgate.measure.asv_variables import asv_variables
from kernelgate.measure.children_memory import ChildrensPeak
from kernelgate.measure.printed import Printed
from kernelgate.measure.side import Side
from kernelgate.settings.project import Project
from kernelgate.worker import protocol
from kernelgate.worker.protocol import Ended, Imported, Load, Reply, Request
from kernelgate.worker.usage import Usage

# A short `--timeout` is meant for the cases; importing libraries may take longer.
_LEAST_IMPORT_SECONDS = 15.0
# Tracing every allocation makes Python code some fifteen times slower.
_TRACING_PATIENCE = 20
_WATCH_SECONDS = 0.25
_EXIT_GRACE_SECONDS = 2.0


class Worker:
    """One process and its forks. The death of either, or a hang, arrives as `Ended`."""

    def __init__(
        self,
        side: Side,
        project: Project,
        load: Load,
        on_usage: Callable[[Usage], None],
        on_compiling: Callable[[], None],
        *,
        seed: int,
        threads: int,
    ) -> None:
        self.files: dict[str, Imported] = {}
        self.import_costs: dict[str, protocol.ImportCost] = {}  # by file
        self.endings: list[Ended] = []  # of every step of the current case
        self.is_spent = False  # a case has run in the process itself
        self.timed_out = False
        self._case_pid = 0
        self._has_fork = False
        self.last_file = ""  # that it began to import
        self._load_error: str | None = None
        self._on_usage, self._on_compiling = on_usage, on_compiling
        self._case_timeout_seconds: float | None = None
        self._timeout_seconds = self._limit_seconds = project.timeout_seconds
        self._folders, self._project_root = side.folders, str(project.root)
        self._printed = Printed()
        self.tree = processes.ProcessTree(
            processes.launch_command(side, "serving"),
            folder=side.root,
            # Both sides of a pair share a hash seed, which takes its luck out of their ratio.
            environment={
                "PYTHONHASHSEED": str(seed),
                **processes.environment_for(side, threads),
                **asv_variables(project, side),
            },
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._printed.descriptor,
        )
        assert self.tree.process.stdin is not None
        assert self.tree.process.stdout is not None
        self._requests, self._replies = self.tree.process.stdin, self.tree.process.stdout
        self._ticks = 0
        self._last_tick: float | None = None  # by which the awaited reply is due
        self._ended = threading.Event()
        self._watchdog = threading.Thread(target=self._watch, daemon=True)
        self._watchdog.start()
        self.send(load)

    @property
    def alive(self) -> bool:
        return not self._ended.is_set()

    def await_imports(self) -> str:
        """Wait until `files` is complete. Return how the process ended, if it did."""
        if self._load_error is None:
            self._last_tick = self._ticks + self._limit_seconds / _WATCH_SECONDS + 1
            any(line.endswith(protocol.GREETING) for line in self._replies)
            while not isinstance(reply := self.receive(), Ended | protocol.Ready):
                if isinstance(reply, protocol.Importing):
                    self.last_file = reply.file
                elif isinstance(reply, Imported):
                    self.files[reply.file] = reply
                    self._on_usage(reply.usage)
            if isinstance(reply, protocol.Ready):
                self.import_costs = reply.costs
            self._load_error = (reply.error or "") if isinstance(reply, Ended) else ""
        return self._load_error

    def pin(self, cores: Collection[int]) -> None:
        self.tree.pin(cores)

    def suspend(self) -> None:
        """Stop its threads and children until the next request."""
        self.tree.suspend()

    def prepare(self, request: protocol.Prepare, file: str) -> None:
        """Begin a case, which lies in `file`."""
        self.last_file, self.endings = file, []
        self._case_timeout_seconds = request.timeout_seconds
        self.send(request)

    def ask_to_enter(self, *, fork: bool) -> None:
        """Give the prepared case its process."""
        self._has_fork, self.is_spent = fork, not fork
        self.send(protocol.Enter(fork))

    def enter(self, *, fork: bool) -> Ended | None:
        self.ask_to_enter(fork=fork)
        return self.await_entering()

    def await_entering(self) -> Ended | None:
        """Return what went wrong, if anything did."""
        reply = self.receive()
        if isinstance(reply, Ended):
            return reply
        assert isinstance(reply, protocol.Entered)
        self._case_pid = reply.pid
        return None

    def ask_to_leave(self) -> None:
        if self._has_fork and self.alive:
            self.send(protocol.Leave())

    def await_leaving(self) -> None:
        while self._has_fork and self.alive:
            self._read()

    def renew(self) -> bool:
        """Replace the case's process with another fork, and tell whether that could be done."""
        self.ask_to_leave()
        self.await_leaving()
        return self.alive and not self.is_spent and self.enter(fork=True) is None

    def childrens_peak(self) -> ChildrensPeak:
        return ChildrensPeak(self._case_pid)

    def send(self, request: Request) -> None:
        self._limit_seconds = self._case_timeout_seconds or self._timeout_seconds
        if isinstance(request, protocol.Trace):
            self._limit_seconds *= _TRACING_PATIENCE
        elif isinstance(request, Load):
            self._limit_seconds = max(self._limit_seconds, _LEAST_IMPORT_SECONDS)
        with contextlib.suppress(BrokenPipeError):  # `receive` will tell how it died
            protocol.write(self._requests, request)
        self.tree.resume()

    def receive(self) -> Reply:
        reply = self._read()
        if isinstance(reply, protocol.Exited):
            reply = Ended(error=self._describe_exit(reply.status))
        if isinstance(reply, protocol.Prepared):
            return dataclasses.replace(reply, ended=self._hear_of(reply.ended))
        if isinstance(reply, Ended):
            return self._hear_of(reply)
        if isinstance(reply, Imported):
            return dataclasses.replace(reply, error=self._without_folders(reply.error))
        return reply

    def let_exit(self) -> None:
        """Begin an orderly end, in which a suite's exit handlers get to run."""
        with contextlib.suppress(OSError):
            self._requests.close()
        self.tree.resume()

    def close(self) -> None:
        """End the process tree, after a moment's grace if `let_exit` was called."""
        if not self.alive:
            return
        self._ended.set()
        self._watchdog.join()
        try:
            if self._requests.closed:
                self.tree.await_exit(_EXIT_GRACE_SECONDS)
        finally:
            self.tree.end()
            for stream in (self._requests, self._replies, self._printed):
                with contextlib.suppress(OSError):
                    stream.close()

    def _read(self) -> Reply:
        self._last_tick = self._ticks + self._limit_seconds / _WATCH_SECONDS + 1
        try:
            kind, fields = protocol.read(self._replies)
            while kind == protocol.Compiling.__name__:
                self._on_compiling()
                kind, fields = protocol.read(self._replies)
        except (EOFError, ValueError):
            status = self.tree.await_exit(_EXIT_GRACE_SECONDS)
            reply: Reply = Ended(error=self._describe_exit(status))
            self.close()
        else:
            reply = msgspec.convert(fields, protocol.REPLIES[kind])
        self._last_tick = None
        self._has_fork &= not isinstance(reply, protocol.Exited)
        return reply

    def _hear_of(self, ended: Ended) -> Ended:
        self._on_usage(ended.usage)
        cleaned, done = self._without_folders, ended.finished
        ended = dataclasses.replace(
            ended,
            finished=done and dataclasses.replace(done, label=cleaned(done.label)),
            error=ended.error and cleaned(ended.error),
            skip_reason=ended.skip_reason and cleaned(ended.skip_reason),
            collision=cleaned(ended.collision),
        )
        self.endings.append(ended)
        return ended

    def _describe_exit(self, status: int | None) -> str:
        if self.timed_out:
            setting = "its `timeout`" if self._case_timeout_seconds else "--timeout SECONDS"
            return f"timed out after {self._limit_seconds:g} s; {setting} sets the limit"
        fate = "closed its pipe" if status is None else processes.describe_exit(status)
        last_lines = self._printed.take_tail().strip().splitlines()[-3:] if self.alive else []
        log_tail = f", after printing: {' | '.join(last_lines)}" if last_lines else ""
        return f"the worker {fate}{log_tail}"

    def _without_folders(self, text: str) -> str:
        """Messages are stored in results, which hold no path of this machine."""
        text = text.replace(os.path.join(self._project_root, ""), "")
        text = without_folders(text, *self._folders)
        return text.encode(errors="backslashreplace").decode()

    def _watch(self) -> None:
        """Count ticks and not the clock's time, which goes on while Ctrl-Z holds the driver."""
        while not self._ended.wait(_WATCH_SECONDS):
            self._ticks += 1
            last_tick = self._last_tick
            self.timed_out = last_tick is not None and self._ticks > last_tick
            # A dead worker's children could keep its pipe open.
            if self.timed_out or self.tree.process.poll() is not None:
                self.tree.kill()
                return
