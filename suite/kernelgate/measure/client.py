"""The driver's end of a worker: starts it, talks to it, and notices when it dies or hangs."""

import contextlib
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelgate.cases.registry import Threads
from kernelgate.errors import KernelgateError
from kernelgate.measure import processes
from kernelgate.measure.provenance import Provenance
from kernelgate.measure.side import Side
from kernelgate.settings.project import LoggedBenchmark, Project
from kernelgate.worker import scheduling
from kernelgate.worker.protocol import Channel, Message

# A short `--timeout` is meant for the cases; importing libraries may take longer.
_LEAST_IMPORT_SECONDS = 15.0
# Tracing every allocation makes Python code some fifteen times slower.
_WEIGHING_PATIENCE = 20
_WATCH_SECONDS = 0.25
_EXIT_GRACE_SECONDS = 2.0
_LOG_TAIL_BYTES = 600


@dataclass(frozen=True)
class Listing:
    """A case as its suite declares it, or a logged benchmark."""

    name: str
    tags: tuple[str, ...] = ()
    version: str = ""
    threads: Threads = 1
    self_timed: bool = False
    manual_time: bool = False
    program: LoggedBenchmark | None = None


class Worker:
    """One process. A death or a hang arrives as a `failed` reply, after which `alive` is false."""

    def __init__(
        self, side: Side, project: Project, provenance: Provenance, folder: Path, seed: int
    ) -> None:
        self._side = side
        self._project = project
        self._folder = folder
        self._provenance = provenance
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._tree = processes.ProcessTree(
            processes.launch_command(side, "serving"),
            folder=folder,
            # Both sides of a pair share a hash seed, which takes its luck out of their ratio.
            environment={"PYTHONHASHSEED": str(seed), **processes.environment_for(side)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        process = self._tree.process
        assert process.stdin is not None
        assert process.stdout is not None
        self._pipes = (process.stdin, process.stdout)
        self._channel = Channel(process.stdout, process.stdin)
        self._deadline: float | None = None
        self._timed_out = False
        self._patience = 1
        self._ended = threading.Event()
        self._watchdog = threading.Thread(target=self._watch, daemon=True)
        self._watchdog.start()
        self._listings: dict[str, Listing] | None = None
        self.send("load", **processes.loading_request(side))

    @property
    def alive(self) -> bool:
        return not self._ended.is_set()

    def listings(self) -> dict[str, Listing]:
        """Wait until the suites are imported, and return their cases."""
        if self._listings is None:
            limit_seconds = max(self._project.timeout_seconds, _LEAST_IMPORT_SECONDS)
            reply = self._receive(limit_seconds, first=True)
            if reply["kind"] != "loaded":
                raise KernelgateError(
                    f"cannot import the suites of the {self._side.label}: {reply['message']}"
                )
            self._listings = {
                case["name"]: Listing(**{**case, "tags": tuple(case["tags"])})
                for case in reply["cases"]
            }
        return self._listings

    def pin(self, cores: Collection[int]) -> None:
        """Its children too: one left on another core would make the sides unequal."""
        for pid in (self._tree.process.pid, *scheduling.descendants(self._tree.process.pid)):
            scheduling.pin(pid, cores)

    def has_children(self) -> bool:
        return bool(scheduling.descendants(self._tree.process.pid))

    def send(self, kind: str, **fields: Any) -> None:
        self._patience = _WEIGHING_PATIENCE if kind == "weigh" else 1
        with contextlib.suppress(BrokenPipeError):  # `receive` will tell how it died
            self._channel.send(kind, **fields)

    def receive(self) -> Message:
        return self._receive(self._patience * self._project.timeout_seconds)

    def close(self, *, politely: bool = False) -> None:
        """End the process tree; politely, a suite's exit handlers get to run first."""
        if not self.alive:
            return
        self._ended.set()
        self._watchdog.join()
        try:
            if politely:
                self._tree.note_strays()
                with contextlib.suppress(OSError):
                    self._pipes[0].close()
                self._await_exit()
        finally:
            self._tree.end()
            for stream in (*self._pipes, self._log):
                with contextlib.suppress(OSError):
                    stream.close()

    def _receive(self, limit_seconds: float, *, first: bool = False) -> Message:
        self._deadline = time.monotonic() + limit_seconds
        try:
            if first:
                self._channel.await_greeting()
            reply = self._channel.receive()
        except (EOFError, ValueError):
            reply = {"kind": "failed", "message": self._obituary(limit_seconds)}
            self.close()
        self._deadline = None
        for text in reply.keys() & {"message", "label"}:
            reply[text] = self._without_folders(reply[text])
        self._provenance.check(reply.get("modules", ()))
        return reply

    def _obituary(self, limit_seconds: float) -> str:
        self._await_exit()
        if self._timed_out:
            return f"timed out after {limit_seconds:g} s; --timeout SECONDS sets the limit"
        status = self._tree.process.poll()
        fate = "closed its pipe" if status is None else processes.describe_exit(status)
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        last_lines = self._log.read().decode(errors="replace").strip().splitlines()[-3:]
        last_words = f", after printing: {' | '.join(last_lines)}" if last_lines else ""
        return f"the worker {fate}{last_words}"

    def _await_exit(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._tree.process.wait(_EXIT_GRACE_SECONDS)

    def _without_folders(self, message: str) -> str:
        """Messages are stored in results, which hold no path of this machine."""
        for folder in (self._folder, self._side.root, self._project.root):
            message = message.replace(os.path.join(folder, ""), "")
        message = message.replace(os.path.join(Path.home(), ""), "~" + os.sep)
        return message.encode(errors="backslashreplace").decode()

    def _watch(self) -> None:
        while not self._ended.wait(_WATCH_SECONDS):
            deadline = self._deadline
            self._timed_out = deadline is not None and time.monotonic() > deadline
            # A dead worker's children could keep its pipe open.
            if self._timed_out or self._tree.process.poll() is not None:
                self._tree.kill()
                return
