"""Starts a measured process so that it and its children always end with the driver."""

import contextlib
import os
import secrets
import signal
import subprocess
import sys
import threading
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import IO, Self

from kernelgate.cases import paths
from kernelgate.errors import KernelgateError
from kernelgate.measure.side import Side
from kernelgate.worker import launch, layout, scheduling
from kernelgate.worker.protocol import Load
from kernelgate.worker.scheduling import describe_exit as describe_exit

# Idle pool threads spin for milliseconds by default, into the other side's slice.
_PASSIVE_WAITING = {
    "OMP_WAIT_POLICY": "PASSIVE",
    "GOMP_SPINCOUNT": "0",
    "KMP_BLOCKTIME": "0",
    "OPENBLAS_THREAD_TIMEOUT": "4",
}
# Libraries size their pools by these as they are imported, which is before a case is pinned.
_POOL_SIZES = (
    "BLIS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# The guard waits for its input to close, which the system does even if the driver is killed
# outright. It then ends the process group, and any daemon that inherited the tree's mark.
_GUARD = r"""
read group; read line
[ -z "$group" ] || kill -s KILL -- "-$group"
for file in $(grep -lsF "$0" /proc/[0-9]*/environ /proc/[0-9]*/limits); do
    file=${file#/proc/}; kill -s KILL "${file%/*}"
done
"""
_RLIMIT_LOCKS = 10  # Linux has not enforced it since 2.4, so Python gives it no name.


def environment_for(side: Side, threads: int | None = None) -> dict[str, str]:
    """Return the environment of a process that measures `side`, on `threads` cores if given."""
    environment = {**_PASSIVE_WAITING, **os.environ, **side.variables}
    if threads is not None:
        sizes = [environment.get(name, "") for name in _POOL_SIZES]
        limit = min([threads, *(int(size) for size in sizes if size.isdecimal() and int(size))])
        environment |= dict.fromkeys(_POOL_SIZES, str(limit))
    if side.python != Path(sys.executable):
        # `uv tool run` puts the tool's own `python` first, where a case's child would find it.
        folders = [str(side.python.parent), *os.get_exec_path(environment)]
        environment["PATH"] = os.pathsep.join(folders)
    environment["NUMBA_CACHE_DIR"] = str(side.cache_folder / "numba")
    environment[paths.SHARED_CACHE] = str(side.shared_folder or side.cache_folder / "shared")
    environment |= zip((paths.ROOT, paths.TOP, paths.SCRATCH), side.folders, strict=False)
    # Many container images set this; each worker would then take a second longer to start.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return environment


def launch_command(side: Side, module: str) -> list[str]:
    """Return what runs the `main` of a module of `kernelgate.worker` on `side`'s Python."""
    return [str(side.python), launch.__file__, f"kernelgate.worker.{module}"]


def loading_request(
    side: Side, *further_folders: Path, skip: Sequence[str] = (), audit: bool = False
) -> Load:
    folders = list(map(str, dict.fromkeys([*_import_path_for(side), *further_folders])))
    suites, bytecode = list(side.identity.suites), side.cache_folder / "bytecode"
    sources = (
        [side.installed]
        if side.installed
        else [side.root / source for source in side.identity.sources]
    )
    return Load(
        str(side.root),
        folders,
        suites,
        str(bytecode),
        list(skip),
        audit,
        frameworks=dict(side.identity.frameworks),
        installed=str(side.installed or ""),
        commands={name: list(words) for name, words in side.commands.items()},
        borrowed_commands=list(side.borrowed_commands),
        scripts_folder=str(side.scripts_folder or ""),
        sources=list(map(str, sources)),
    )


def _import_path_for(side: Side) -> list[Path]:
    """List the folders that must lead `sys.path` for Python to import `side`'s code."""
    suites = [suite for suite in side.identity.suites if (side.root / suite).exists()]
    entries = suites if side.installed else [*side.identity.sources, *suites]
    folders = [side.installed] if side.installed else []
    for path in entries:
        folders += layout.import_folders(side.root, side.root / path)
    return folders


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
        self._suspended: list[int] | None = None
        mark = 1 << 62 | secrets.randbits(62)
        # It has a group of its own, so that it is neither stopped with the tree nor interrupted.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, str(mark)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        assert self._guard.stdin
        self._to_guard = self._guard.stdin
        try:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env={**environment, f"KERNELGATE_TREE_{mark}": "1"},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                process_group=0,
            )
        except OSError as error:
            self._guard.communicate()
            raise KernelgateError(f"cannot start {command[0]}: {error.strerror}") from error
        _mark_limits(self.process.pid, mark)
        self._to_guard.write(b"%d\n" % self.process.pid)

    def pin(self, cores: Collection[int]) -> None:
        """Pin its children too: one left on another core would make the sides unequal."""
        for pid in self._members():
            scheduling.pin(pid, cores)

    def suspend(self) -> None:
        if self._suspended is None:
            self._suspended = self._members()
            _signal_all(self._suspended, signal.SIGSTOP)

    def resume(self) -> None:
        if self._suspended:
            _signal_all(self._suspended, signal.SIGCONT)
        self._suspended = None

    def await_exit(self, limit_seconds: float) -> int | None:
        # With a limit, `wait` itself would poll, and oversleep by up to 50 ms.
        waiter = threading.Thread(target=self.process.wait, daemon=True)
        waiter.start()
        waiter.join(limit_seconds)
        return self.process.returncode

    def kill(self) -> None:
        """Signal without waiting; safe from another thread."""
        _signal_all(self._members(), signal.SIGKILL)
        self._to_guard.close()
        self.process.kill()

    def end(self) -> int:
        """Kill what still runs, and return the first process's exit status."""
        self.kill()
        self._guard.wait()
        return self.process.wait()

    def _members(self) -> list[int]:
        """Once the process is reaped, its id may be another's."""
        pid = self.process.pid
        return [pid, *scheduling.descendants(pid)] if self.process.returncode is None else []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()


def _mark_limits(pid: int, mark: int) -> None:
    """Unlike a variable, a limit is inherited by a child that is given another environment."""
    if sys.platform == "linux":
        import resource

        with contextlib.suppress(OSError):  # It has ended, or the system's own limit is lower.
            resource.prlimit(pid, _RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))


def _signal_all(pids: Sequence[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):  # it may just have ended
            os.kill(pid, number)
