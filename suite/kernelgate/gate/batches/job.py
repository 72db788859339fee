"""A job: a process that runs one batch after another, each on the cores that it is given."""

import contextlib
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection

from kernelgate.errors import KernelgateError
from kernelgate.gate.batches.batch import Batch
from kernelgate.gate.case_log import CaseLog
from kernelgate.measure.provenance import Provenance
from kernelgate.measure.rounds import Rounds
from kernelgate.measure.side import Side
from kernelgate.settings.project import Project
from kernelgate.worker import scheduling


@dataclass(frozen=True)
class Setting:
    """What a job needs to measure without listing the cases again."""

    project: Project
    sides: Sequence[Side]
    files: Sequence[Mapping[str, str]]  # each side's `SideRunner.suite_files`


@dataclass(frozen=True)
class Order:
    setting: Setting
    batch: Batch
    cores: Sequence[int]
    memory_bytes: float
    # Begin a case only once the driver has its name. A crash can then be attributed, and the
    # driver's work on the last case takes no core from this one's threads.
    cautious: bool = False


@dataclass(frozen=True)
class Progress:
    """Each log replaces the driver's copy, so no round can count twice."""

    logs: Sequence[CaseLog]
    next_case: str
    is_compiling: bool = False


@dataclass
class BatchDone:
    logs: Sequence[CaseLog] = ()
    control_seconds: Sequence[float] = ()
    provenances: Sequence[Provenance] = ()  # by side


@dataclass(frozen=True)
class Stopped:
    """The batch was cut short, while `case` ran if that is known."""

    case: str
    fate: str = ""  # how its process ended
    out_of_memory: bool = False


Ending = BatchDone | Stopped | KernelgateError


def main() -> None:
    """Serve the socket that stands in for standard input, until it closes."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    connection = Connection(os.dup(sys.stdin.fileno()))
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            order = connection.recv()
            try:
                connection.send(_run(order, connection))
            except (KernelgateError, OSError) as error:
                connection.send(KernelgateError(str(error)))


def _run(order: Order, connection: Connection) -> BatchDone:
    scheduling.pin(os.getpid(), order.cores)
    setting, batch, finished = order.setting, order.batch, BatchDone()
    changed: list[CaseLog] = []
    case = ""

    def announce(name: str, is_compiling: bool = False) -> None:
        nonlocal case
        case = name
        connection.send(Progress(changed, name, is_compiling))
        changed.clear()
        if order.cautious:
            connection.recv()

    with Rounds(setting.project, setting.sides) as rounds:
        for runner, files in zip(rounds.runners, setting.files, strict=True):
            runner.suite_files = files
        rounds.completed = min((log.rounds for log in batch.due()), default=batch.round_count)
        rounds.on_case = announce
        rounds.on_compiling = lambda: announce(case, is_compiling=True)
        for log in batch.run(rounds):
            changed.append(log)  # `announce` empties it meanwhile
    finished.logs = changed
    finished.control_seconds = rounds.control_seconds
    finished.provenances = [runner.provenance for runner in rounds.runners]
    return finished
