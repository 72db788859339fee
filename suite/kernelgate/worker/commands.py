"""Makes a case of each whole command, which is timed from its start to its exit."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kernelgate.cases.registry import Case, Report, SelfTimedCase
from kernelgate.cases.state import CheckFailed, Skipped
from kernelgate.worker import scheduling, usage
from kernelgate.worker.protocol import Load

COMMANDS_FILE = "[[tool.kernelgate.commands]]"  # It stands where other cases name a suite file.
PYTHON = "{python}"

_STARTUP_FOLDER = os.path.join(os.path.dirname(__file__), "startup")
_HEAD_BYTES = 1024
_LOG_TAIL_BYTES = 600


def command_cases(request: Load) -> list[Case]:
    return [
        SelfTimedCase(
            name=name,
            place=COMMANDS_FILE,
            version=hashlib.sha256(ascii(list(words)).encode()).hexdigest()[:8],
            threads="auto",
            body=_Command(name, request),
        )
        for name, words in request.commands.items()
    ]


class _Command:
    def __init__(self, name: str, request: Load) -> None:
        self._name, self._request = name, request
        self._words: list[str] = []
        self._environment = _environment(request)

    def __call__(self) -> list[Report]:
        if not self._words:
            try:
                self._words = self._warm_up()
            except CheckFailed as error:
                if self._name in self._request.borrowed_commands:
                    raise Skipped(f"the command is newer than this version, and {error}") from None
                raise
        return [self._run(self._words, self._environment)]

    def _warm_up(self) -> list[str]:
        """Run once untimed, to compile bytecode and learn which code runs. Return the words."""
        words = [
            word.replace(PYTHON, sys.executable) for word in self._request.commands[self._name]
        ]
        program = shutil.which(words[0], path=self._environment["PATH"])
        if program is None:
            raise CheckFailed(f"there is no program {words[0]!r} that may be run")
        program = os.path.abspath(program)
        if self._is_entry_point(program):
            # Its first line names today's Python, which lacks an old side's packages.
            words[:1] = [sys.executable, program]
        elif not _is_pythons_or_the_systems(program):
            usage.add_program(program)
        with tempfile.TemporaryDirectory(prefix="kernelgate-") as folder:
            self._run(words, _with_startup(self._environment, KERNELGATE_MODULE_LISTS=folder))
            usage.add_modules(folder)
        return words

    def _is_entry_point(self, program: str) -> bool:
        if os.path.dirname(program) not in _script_folders(self._request):
            return False
        with open(program, "rb") as file:
            # For a long path, installers write `#!/bin/sh` and start Python on the next line.
            first, _, rest = file.read(_HEAD_BYTES).partition(b"\n")
        return first.startswith(b"#!") and (b"python" in first or rest.startswith(b"'''exec'"))

    def _run(self, words: list[str], environment: dict[str, str]) -> Report:
        with tempfile.TemporaryFile() as log:
            before, began = scheduling.ended_children(), time.perf_counter()
            try:
                status = subprocess.call(
                    words, env=environment, stdout=subprocess.DEVNULL, stderr=log
                )
            except OSError as error:
                raise CheckFailed(f"it cannot be started: {error.strerror}") from None
            seconds = time.perf_counter() - began
            if status:
                log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
                last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                fate = scheduling.describe_exit(status)
                raise CheckFailed(f"it {fate}: {last_line}" if last_line else f"it {fate}")
        cpu_seconds = scheduling.ended_children().cpu_seconds - before.cpu_seconds
        return Report(self._name, seconds, cpu_seconds or None, iterations=1)


def _environment(request: Load) -> dict[str, str]:
    environment = {
        **os.environ,
        "PATH": os.pathsep.join([*_script_folders(request), *os.get_exec_path()]),
        # The user's own bytecode may be stale, and a private checkout has none.
        "PYTHONPYCACHEPREFIX": request.bytecode,
    }
    built = request.installed
    return _with_startup(environment, KERNELGATE_BUILT=built) if built else environment


def _with_startup(environment: dict[str, str], **settings: str) -> dict[str, str]:
    folders = dict.fromkeys([_STARTUP_FOLDER, *environment["PYTHONPATH"].split(os.pathsep)])
    return {**environment, **settings, "PYTHONPATH": os.pathsep.join(folders)}


def _script_folders(request: Load) -> list[str]:
    """List the folders of programs of the side's build, of its environment, and of today's."""
    built = request.installed and os.path.join(request.installed, "bin")
    return list(filter(None, [built, os.path.dirname(sys.executable), request.scripts_folder]))


def _is_pythons_or_the_systems(program: str) -> bool:
    system = {Path(folder).resolve() for folder in os.defpath.split(os.pathsep)}
    return os.path.samefile(program, sys.executable) or Path(program).parent.resolve() in system
