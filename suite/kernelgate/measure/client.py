"""The driver's end of a worker: starts it, talks to it, and notices when it dies or hangs."""

import contextlib
import dataclasses
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Collection
from pathlib import Path

import msgspec

from kernelgate.measure import processes
from kernelgate.measure.asv_variables import asv_variables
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
_LOG_TAIL_BYTES = 600

# Hears what was used by the import of a suite file or, if one is named, by a case.
UsageListener = Callable[[Usage, str, str | None], None]


class Worker:
    """One process. A death or a hang arrives as `Ended`, after which `alive` is false."""

    def __init__(
        self,
        side: Side,
        project: Project,
        load: Load,
        on_usage: UsageListener,
        *,
        folder: Path,
        seed: int,
        threads: int,
    ) -> None:
        self.files: dict[str, Imported] = {}
        self.timed_out = False
        self.last_file = ""  # that it began to import
        self._load_error: str | None = None
        self._on_usage = on_usage
        self._case = ""
        self._case_timeout_seconds: float | None = None
        self._timeout_seconds = self._limit_seconds = project.timeout_seconds
        self._folders = (folder, side.root, project.root)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.tree = processes.ProcessTree(
            processes.launch_command(side, "serving"),
            folder=folder,
            # Both sides of a pair share a hash seed, which takes its luck out of their ratio.
            environment={
                "PYTHONHASHSEED": str(seed),
                **processes.environment_for(side, threads),
                **asv_variables(project, side),
            },
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        assert self.tree.process.stdin is not None
        assert self.tree.process.stdout is not None
        self._requests, self._replies = self.tree.process.stdin, self.tree.process.stdout
        self._deadline: float | None = None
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
            self._deadline = time.monotonic() + self._limit_seconds
            any(line.endswith(protocol.GREETING) for line in self._replies)
            while not isinstance(reply := self.receive(), Ended | protocol.Ready):
                if isinstance(reply, protocol.Importing):
                    self.last_file = reply.file
                elif isinstance(reply, Imported):
                    self.files[reply.file] = reply
                    self._on_usage(reply.usage, reply.file, None)
            self._load_error = (reply.error or "") if isinstance(reply, Ended) else ""
        return self._load_error

    def import_seconds(self, file: str) -> float:
        """Files without cases are helpers, whose import every case pays for."""
        paid = [it for it in self.files.values() if it.file == file or not it.cases]
        return max(0, sum(it.import_ns for it in paid)) / 1e9

    def pin(self, cores: Collection[int]) -> None:
        self.tree.pin(cores)

    def suspend(self) -> None:
        """Stop its threads and children until the next request."""
        self.tree.suspend()

    def send(self, request: Request, file: str = "") -> None:
        """`file` holds the case that a `Start` names."""
        if isinstance(request, protocol.Start):
            self._case, self.last_file = request.name, file
            self._case_timeout_seconds = request.timeout_seconds
        self._limit_seconds = self._case_timeout_seconds or self._timeout_seconds
        if isinstance(request, protocol.Trace):
            self._limit_seconds *= _TRACING_PATIENCE
        elif isinstance(request, Load):
            self._limit_seconds = max(self._limit_seconds, _LEAST_IMPORT_SECONDS)
        with contextlib.suppress(BrokenPipeError):  # `receive` will tell how it died
            protocol.write(self._requests, request)
        self.tree.resume()

    def receive(self) -> Reply:
        self._deadline = time.monotonic() + self._limit_seconds
        try:
            kind, fields = protocol.read(self._replies)
        except (EOFError, ValueError):
            reply: Reply = Ended(error=self._describe_exit())
            self.close()
        else:
            reply = msgspec.convert(fields, protocol.REPLIES[kind])
        self._deadline = None
        if isinstance(reply, Ended):
            succeeded = reply.error is None and reply.skip_reason is None
            self._on_usage(reply.usage, self.last_file, self._case if succeeded else None)
        return self._without_folders(reply)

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
            for stream in (self._requests, self._replies, self._log):
                with contextlib.suppress(OSError):
                    stream.close()

    def _describe_exit(self) -> str:
        status = self.tree.await_exit(_EXIT_GRACE_SECONDS)
        if self.timed_out:
            setting = "its `timeout`" if self._case_timeout_seconds else "--timeout SECONDS"
            return f"timed out after {self._limit_seconds:g} s; {setting} sets the limit"
        fate = "closed its pipe" if status is None else processes.describe_exit(status)
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        last_lines = self._log.read().decode(errors="replace").strip().splitlines()[-3:]
        log_tail = f", after printing: {' | '.join(last_lines)}" if last_lines else ""
        return f"the worker {fate}{log_tail}"

    def _without_folders(self, reply: Reply) -> Reply:
        """Messages are stored in results, which hold no path of this machine."""

        def cleaned(text: str) -> str:
            for folder in self._folders:
                text = text.replace(os.path.join(folder, ""), "")
            text = text.replace(os.path.join(Path.home(), ""), "~" + os.sep)
            return text.encode(errors="backslashreplace").decode()

        if isinstance(reply, Imported):
            return dataclasses.replace(reply, error=cleaned(reply.error))
        if not isinstance(reply, Ended):
            return reply
        done = reply.finished
        return dataclasses.replace(
            reply,
            finished=done and dataclasses.replace(done, label=cleaned(done.label)),
            error=reply.error and cleaned(reply.error),
            skip_reason=reply.skip_reason and cleaned(reply.skip_reason),
        )

    def _watch(self) -> None:
        while not self._ended.wait(_WATCH_SECONDS):
            deadline = self._deadline
            self.timed_out = deadline is not None and time.monotonic() > deadline
            # A dead worker's children could keep its pipe open.
            if self.timed_out or self.tree.process.poll() is not None:
                self.tree.kill()
                return
