"""Starts a measured process so that it and its children always end with the driver."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Self

from kernelgate.errors import KernelgateError
from kernelgate.measure.side import Side
from kernelgate.worker import launch, layout, scheduling

# Idle pool threads spin for milliseconds by default, into the other side's slice.
_PASSIVE_WAITING = {
    "OMP_WAIT_POLICY": "PASSIVE",
    "GOMP_SPINCOUNT": "0",
    "KMP_BLOCKTIME": "0",
    "OPENBLAS_THREAD_TIMEOUT": "4",
}


def environment_for(side: Side) -> dict[str, str]:
    """The environment of a process that measures `side`."""
    environment = {**_PASSIVE_WAITING, **os.environ}
    environment["NUMBA_CACHE_DIR"] = str(side.cache_folder / "numba")
    # Many container images set this; each worker would then take a second longer to start.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return environment


def launch_command(side: Side, module: str) -> list[str]:
    """Runs the `main` of a module of `kernelgate.worker` on `side`'s Python."""
    return [str(side.python), "-P", launch.__file__, f"kernelgate.worker.{module}"]


def loading_request(side: Side, *further_folders: Path) -> dict[str, object]:
    """What `worker.loading.load_suites` needs to import `side`'s code."""
    folders = dict.fromkeys([*_import_path_for(side), *further_folders])
    return {
        "root": str(side.root),
        "import_path": list(map(str, folders)),
        "suites": side.identity.suites,
        "bytecode": str(side.cache_folder / "bytecode"),
    }


def _import_path_for(side: Side) -> list[Path]:
    """The folders that must lead `sys.path` for Python to import `side`'s code."""
    suites = [suite for suite in side.identity.suites if (side.root / suite).exists()]
    paths = suites if side.installed else [*side.identity.sources, *suites]
    folders = [side.installed] if side.installed else []
    for path in paths:
        folders += layout.import_folders(side.root, side.root / path)
    return folders


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"was killed by signal {-status}"


class ProcessTree:
    """A process and all that it starts. `end`, or leaving the `with` block, kills them all."""

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        folder: Path,
        environment: Mapping[str, str],
        stdin: int = subprocess.DEVNULL,
        stdout: int | IO[bytes],
        stderr: int | IO[bytes],
    ) -> None:
        # The guard leads the process group and kills it when its input closes, which the
        # system does even if the driver is killed outright.
        self._guard = None
        self._strays: dict[int, str] = {}
        if sys.platform != "win32":
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", "read line; kill -s KILL 0"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                process_group=0,
            )
        try:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                process_group=self._guard.pid if self._guard else None,
            )
        except OSError as error:
            if self._guard:
                self._guard.communicate()
            raise KernelgateError(f"cannot start {command[0]}: {error.strerror}") from error

    def note_strays(self) -> None:
        """A child in a group of its own can be found only while its parent lives."""
        if self.process.poll() is None:
            found = scheduling.descendants(self.process.pid)
            self._strays = {pid: scheduling.start_time(pid) for pid in found}

    def kill(self) -> None:
        """Signal without waiting; safe from another thread."""
        self.note_strays()
        self.process.kill()
        for pid, started in self._strays.items():
            if started and scheduling.start_time(pid) == started:  # else the id has been reused
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
        # Until it is reaped, the guard's id cannot belong to anybody else.
        if self._guard and self._guard.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self._guard.pid, signal.SIGKILL)

    def end(self) -> int:
        """Kill what still runs, and return the first process's exit status."""
        self.kill()
        if self._guard and self._guard.returncode is None:
            self._guard.communicate()
        return self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()
