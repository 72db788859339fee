"""The process of one side, which is stopped whenever the other side runs.

C++ and Python sides speak one protocol, in lines whose fields are separated by tabs:

| The driver sends | The side replies |
|---|---|
| A case's name | Once it is set up: the process that runs it, and the name of each setting |
| `move` | `moved`, having woken on the core that the driver chose |
| A setting's index, a space, and an iteration count | The wall and CPU nanoseconds that they took |
| An empty line | Once the case's own checks pass: `answers`, and each of them |
"""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from scripts.versus import ROOT, VersusError, builds
from scripts.versus.figures import Cost
from scripts.versus.races import Entrant

# C++ gets what our pool gives us: freed memory stays mapped, and large blocks get huge pages.
_MALLOC = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x400000000:glibc.malloc.hugetlb=1"
_TCMALLOC = {"TCMALLOC_RELEASE_RATE": "0", "TCMALLOC_LARGE_ALLOC_REPORT_THRESHOLD": str(1 << 40)}


class Side:
    """A process that runs one case at a time, on the given cores."""

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], cores: set[int]
    ) -> None:
        self._cores = cores
        self._name = ""
        self._runner = 0
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, cores)  # inherited, and thread pools take their size from it
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                cwd=ROOT,
                env={**os.environ, **environment},
                process_group=0,
            )
        finally:
            os.sched_setaffinity(0, allowed)

    def open(self, case: str) -> list[str]:
        """Set a case up, and return the names of its settings."""
        self._name = case
        with self._awake():
            runner, *settings = self._ask(case)
        self._runner = int(runner)
        return settings

    def run(self, setting: int, iterations: int, warm_up: int, turn: int) -> Cost:
        """Time one slice, after `warm_up` iterations that refill the caches."""
        # A virtual machine's cores differ in speed, so both sides start each turn on the same one.
        with contextlib.suppress(ProcessLookupError):  # the reply below says that it has ended
            os.sched_setaffinity(self._runner, {sorted(self._cores)[turn % len(self._cores)]})
        with self._awake():
            self._ask("move")
            os.sched_setaffinity(self._runner, self._cores)
            if warm_up:
                self._ask(f"{setting} {warm_up}")
            wall_ns, cpu_ns = map(int, self._ask(f"{setting} {iterations}"))
        return Cost(wall_ns / iterations, cpu_ns / iterations)

    def finish(self) -> list[str]:
        """End the case, and return its answers."""
        with self._awake():
            return self._ask("")[1:]

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        self._process.communicate()

    @contextlib.contextmanager
    def _awake(self) -> Iterator[None]:
        # Thread pools spin for a while after their work, and would take the other side's cores.
        self._signal(signal.SIGCONT)
        try:
            yield
        finally:
            self._signal(signal.SIGSTOP)

    def _signal(self, number: int) -> None:
        os.killpg(self._process.pid, number)  # the group lasts until `kill` reaps its leader

    def _ask(self, request: str) -> list[str]:
        assert self._process.stdin
        assert self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            print(request, file=self._process.stdin, flush=True)
        reply = self._process.stdout.readline()
        if not reply.endswith("\n"):
            raise VersusError(f"the process that ran {self._name} ended; its message is above")
        return reply[:-1].split("\t")


class Sides(contextlib.AbstractContextManager["Sides"]):
    """Starts each side's process when it is first needed, and keeps it for later races."""

    def __init__(self, revision: str) -> None:
        self._revision = revision
        self._started: dict[tuple[str, Entrant], Side] = {}

    def get(self, role: str, entrant: Entrant) -> Side:
        key = role, replace(entrant, case="")
        if key not in self._started:
            allowed = os.sched_getaffinity(0)
            cores = allowed if entrant.all_cores else {max(allowed)}
            self._started[key] = Side(*self._launch(role, entrant), cores)
        return self._started[key]

    def kill(self) -> None:
        while self._started:
            self._started.popitem()[1].kill()

    def __exit__(self, *exception: object) -> None:
        self.kill()

    def _launch(self, role: str, entrant: Entrant) -> tuple[list[str], dict[str, str]]:
        program = entrant.program
        if program not in ("python", "revision"):
            return [str(builds.cpp_program(program))], {
                "GLIBC_TUNABLES": _MALLOC,
                **({"LD_PRELOAD": builds.tcmalloc(), **_TCMALLOC} if entrant.tcmalloc else {}),
                "TF_CPP_MIN_LOG_LEVEL": "2",
                "TF_ENABLE_ONEDNN_OPTS": str(int(entrant.onednn)),
            }
        command = [sys.executable, "-m", "scripts.versus.serve", "scripts.versus.cases"]
        if program == "python":
            kernels = ROOT / "kernels"
            command.append("tfports")
        else:
            kernels = builds.kernels_of(self._revision)
        return command, {
            # A peer that wants threads starts its own, and each of those is to use one core.
            **({"OPENBLAS_NUM_THREADS": "1"} if role == "peer" else {}),
            "PYTHONPATH": os.pathsep.join(map(str, [kernels, ROOT / "suite"])),
            "NUMBA_CACHE_DIR": os.environ.get("NUMBA_CACHE_DIR", str(builds.compilation_cache())),
        }
