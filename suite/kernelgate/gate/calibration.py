"""Runs the real comparison on unchanged and on slowed code, keeping each trial as it ends."""

import contextlib
import dataclasses
import hashlib
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from kernelgate.errors import KernelgateError
from kernelgate.gate.comparing.one_suite import measure_suite
from kernelgate.gate.comparing.verdicts import comparison_of
from kernelgate.gate.request import Monitor, Request
from kernelgate.judge.calibration import Calibration, Trial, summarise
from kernelgate.judge.model import Outcome
from kernelgate.measure.cores import usable_cores
from kernelgate.measure.machine import describe_machine
from kernelgate.measure.processes import ProcessTree
from kernelgate.measure.side import Side
from kernelgate.report.phrases import headline
from kernelgate.settings.project import Project
from kernelgate.sides.sides import Sides
from kernelgate.sides.today import Today
from kernelgate.worker import scheduling


def calibrate(
    project: Project,
    request: Request,
    wanted: Mapping[float, int],
    monitor: Monitor,
    *,
    busy: bool,
    restart: bool,
) -> Calibration:
    """`wanted` is the number of runs for each slowdown. Those of earlier calls count."""
    today = Today(project)
    # As in any comparison, each side has a checkout of its own.
    with Sides(today, dataclasses.replace(today.version, label="copy"), today.version) as sides:
        journal = Journal(project, sides.check_out(sides.new), request, busy=busy)
        if restart:
            journal.clear()
        if earlier := len(journal.trials()):
            monitor.announce(f"Resuming after {earlier} run(s); --restart forgets them.")
        to_do, began = journal.still_to_do(wanted), time.monotonic()
        with busy_cores() if busy else contextlib.nullcontext():
            monitor.begin("Calibrating", len(to_do))
            for done, slowdown in enumerate(to_do, 1):
                journal.add(_run_trial(project, sides, request, slowdown))
                monitor.step("", (time.monotonic() - began) / done * (len(to_do) - done))
    return summarise(journal.trials(), project.policy)


class Journal:
    """The trials so far of one code, machine and selection: a JSON object a line."""

    def __init__(self, project: Project, side: Side, request: Request, *, busy: bool) -> None:
        machine = describe_machine(project.interpreter)
        subject = (
            side.code_key,
            side.identity.suites,
            (machine.cpu, machine.cores_allowed, project.interpreter.name, busy),
            request.jobs,
            (request.pattern, request.tags, request.budget_seconds, project.policy),
        )
        name = hashlib.sha256(repr(subject).encode()).hexdigest()[:16]
        self._path: Path = project.state_folder() / "calibration" / f"{name}.jsonl"
        self._path.parent.mkdir(exist_ok=True)

    def trials(self) -> list[Trial]:
        trials = []
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with contextlib.suppress(msgspec.DecodeError):  # cut short by a kill
                trials.append(msgspec.json.decode(line, type=Trial))
        return trials

    def add(self, trial: Trial) -> None:
        with self._path.open("ab") as file:
            file.write(b"\n" + msgspec.json.encode(trial))

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)

    def still_to_do(self, wanted: Mapping[float, int]) -> list[float]:
        """List the slowdowns to try, mixed so that every figure fills at the same pace."""
        done = Counter(trial.slowdown for trial in self.trials())
        places = [
            (index / count, slowdown)
            for slowdown, count in wanted.items()
            for index in range(done[slowdown], count)
        ]
        return [slowdown for _, slowdown in sorted(places)]


def _run_trial(project: Project, sides: Sides, request: Request, slowdown: float) -> Trial:
    began = time.monotonic()
    slowed = dataclasses.replace(request, slowdown=slowdown)
    measured = measure_suite(project, sides, slowed, Monitor())
    comparison = comparison_of(measured, project.policy, request, ("", ""))
    if comparison.outcome is Outcome.ERROR:
        raise KernelgateError(f"cannot calibrate: {headline(comparison)}")
    # Work cannot be added to a case that times itself.
    verdicts = {
        case.name: case.verdict
        for case in sorted(comparison.cases, key=lambda case: case.name)
        if case.pairs and (not slowdown or (case.new and case.new.first_call_seconds))
    }
    logs = [found.log for found in measured.cases]
    pairs = {
        name: list(pairs) for log in logs for name, pairs in log.pairs.items() if name in verdicts
    }
    warned = bool(comparison.warnings) or any(case.warnings for case in comparison.cases)
    return Trial(slowdown, comparison.outcome, verdicts, pairs, warned, time.monotonic() - began)


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    """Keep one process that never rests on every core."""
    with contextlib.ExitStack() as stack:
        for core in usable_cores():
            tree = ProcessTree(
                [sys.executable, "-I", "-c", "while True: pass"],
                folder=Path.cwd(),
                environment=os.environ,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            scheduling.pin(stack.enter_context(tree).process.pid, [core])
        yield
