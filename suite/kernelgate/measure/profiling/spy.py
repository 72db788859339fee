"""Runs py-spy, and reads what it recorded."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from kernelgate.errors import KernelgateError

# py-spy unwinds native stacks on Linux, and not on macOS.
CAN_UNWIND = sys.platform == "linux"
_EXIT_SECONDS = 30.0
_REFUSED = re.compile(r"permission denied|not permitted|requires root", re.I)


class Unavailable(KernelgateError):
    """No process can be sampled on this system."""


class Frame(NamedTuple):
    name: str  # an address, if it has no symbol
    file: str
    line: int

    @property
    def bare_name(self) -> str:
        """Only some versions of py-spy and of Python give qualified names."""
        return self.name.rpartition(".")[2]


@dataclass(frozen=True)
class Options:
    rate: int  # samples a second
    native: bool = False  # Only this stops the process for each sample.

    def words(self, output: Path) -> list[str]:
        # Waiting is sampled too, since wall time is what the gate judges.
        words = ["record", "--idle", "--format=speedscope", f"--output={output}"]
        words += ["--native" if self.native else "--nonblocking"]
        return [_program(), *words, f"--rate={self.rate}"]


Thread = Counter[tuple[Frame, ...]]  # its stacks, outermost frame first


@contextlib.contextmanager
def sampling(pid: int, options: Options) -> Iterator[list[Thread]]:
    """Sample a process during the block. The list is filled as the block ends."""
    with tempfile.TemporaryDirectory(prefix="kernelgate-") as scratch:
        output, log = Path(scratch, "samples.json"), Path(scratch, "log")
        with log.open("wb") as errors:
            # It ends by itself if the sampled process does.
            process = subprocess.Popen(
                [*options.words(output), f"--pid={pid}"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        with process:
            try:
                assert process.stdout is not None
                if not any(b"Sampling process" in line for line in process.stdout):
                    process.wait()
                    raise failure(log)
                threads: list[Thread] = []
                yield threads
                process.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGINT))
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=_EXIT_SECONDS)
            finally:
                process.kill()
        if process.returncode:
            raise failure(log)
        threads += read_threads(output)


def failure(log: Path) -> KernelgateError:
    printed = log.read_text(errors="replace").strip()
    if _REFUSED.search(printed):
        return Unavailable(
            "this system does not let py-spy read another process; a container needs "
            "`--cap-add SYS_PTRACE`, and macOS needs sudo"
        )
    return KernelgateError(f"py-spy failed: {(printed.splitlines() or ['it gave no reason'])[0]}")


class _Frame(msgspec.Struct):
    name: str
    file: str
    line: int | None


class _Shared(msgspec.Struct):
    frames: list[_Frame]


class _Profile(msgspec.Struct):
    samples: list[tuple[int, ...]]


class _Recording(msgspec.Struct):
    shared: _Shared
    profiles: list[_Profile]


def read_threads(file: Path) -> list[Thread]:
    recording = msgspec.json.decode(file.read_bytes(), type=_Recording)
    frames = [Frame(frame.name, frame.file, frame.line or 0) for frame in recording.shared.frames]
    return [
        Counter(tuple(map(frames.__getitem__, indices)) for indices in profile.samples)
        for profile in recording.profiles
    ]


def _program() -> str:
    # The environment need not be activated, so its scripts may not be on the path.
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    program = shutil.which("py-spy", path=folders)
    if program is None:
        raise Unavailable("py-spy is not installed; run `pip install py-spy`")
    return program
