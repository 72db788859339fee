"""Measures the working tree, and assembles what rounds have measured into a Run."""

import dataclasses
import hashlib
import os
import time
from collections.abc import Sequence
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.gate.batches.batch import Batch
from kernelgate.gate.batches.places import Place, place_for
from kernelgate.gate.case_log import CaseLog, Task
from kernelgate.gate.forecast import Forecast
from kernelgate.gate.request import Monitor, Request
from kernelgate.gate.selection import listed_name, select, take_shard
from kernelgate.measure.machine import describe_machine
from kernelgate.measure.rounds import Plan, Rounds
from kernelgate.measure.side import Side
from kernelgate.report.sentences import sentences
from kernelgate.results.model import CaseResult, Run, Selection, Status
from kernelgate.settings.interpreter import interpreter_at
from kernelgate.settings.project import Project
from kernelgate.sides.packages import package_versions
from kernelgate.sides.working_tree import code_files
from kernelgate.worker.controls import MEMORY_CONTROL

ROUNDS = 6
_TRACED_ROUNDS = 3
# A case that takes longer than this a round is checked in two processes, and traced in one.
_SLOW_SECONDS = 0.25


def list_cases(project: Project, side: Side, request: Request) -> list[str]:
    with Rounds(project, [side]) as rounds:
        [listings] = rounds.discover()
        rounds.runners[0].require_all_imported()
    names = select({name: listing.tags for name, listing in listings.items()}, request)
    return take_shard(names, request)[0]


def record(project: Project, side: Side, request: Request, monitor: Monitor) -> Run:
    with (
        Rounds(project, [side]) as rounds,
        place_for(rounds, request, monitor) as place,
    ):
        [listings] = place.discover()
        broken = [name for name, listing in listings.items() if listing.error]
        names = select(
            {name: listing.tags for name, listing in listings.items()}, request, always=broken
        )
        names, selection = take_shard(names, request)
        logs = [CaseLog(Task(name, (listings[name],)), project.policy) for name in names]
        recorder = Recorder(project, place, logs, selection, request, monitor)
        recorder.measure("Measuring", Batch(logs, ROUNDS, _plan_alone))
    notes = sentences([*place.notes(), *rounds.runners[0].left_out()])
    return dataclasses.replace(recorder.finish(), notes=tuple(notes))


def _plan_alone(log: CaseLog, cases_in_round: int) -> Plan:
    """The answer is taken in several processes, to notice one that depends on hash order."""
    is_slow = any((result.cost_seconds or 0) > _SLOW_SECONDS for result in log.history())
    tracing = log.rounds < (1 if is_slow else _TRACED_ROUNDS)
    return log.plan(verifying=log.rounds < 2 or not is_slow, tracing=tracing)


class Recorder:
    """Runs batches, and keeps the last side's results ready to be saved."""

    def __init__(
        self,
        project: Project,
        place: Place,
        logs: Sequence[CaseLog],
        selection: Selection,
        request: Request,
        monitor: Monitor,
    ) -> None:
        self._place = place
        self._rounds = rounds = place.rounds
        self._runner = rounds.runners[-1]
        self.logs = {log.task.name: log for log in logs}  # the latest of each case
        self._forecast = Forecast(request.cost_seconds, len(rounds.runners))
        self._monitor = monitor
        self._began = time.monotonic()
        source = self._runner.side.identity
        own_suites = tuple(suite for suite in source.suites if not os.path.isabs(suite))
        frameworks = {
            suite: framework
            for suite, framework in source.frameworks.items()
            if suite in own_suites
        }
        self._header = Run(
            {},
            complete=False,
            start_time=time.time(),
            machine=describe_machine(project.interpreter),
            python=project.interpreter.name,
            source=dataclasses.replace(source, suites=own_suites, frameworks=frameworks),
            selection=selection,
        )
        if len(project.logged) == 1 and not (project.suites or project.commands):
            [only] = project.logged
            self._header = dataclasses.replace(
                self._header,
                name=only.name,
                target=only.target,
                benchmark_type=only.type.upper(),
                arguments=only.args,
            )

    def measure(self, title: str, batch: Batch) -> None:
        """Run a batch with its progress shown."""
        due = batch.due()
        self._monitor.begin(title, sum(batch.round_count - log.rounds for log in due))
        self._forecast.begin_round(batch.logs, batch.round_count)
        for log in self._place.run(batch):
            self.logs[log.task.name] = log
            seconds = self._forecast.seconds_left_after(log, self._place.width)
            self._monitor.step(log.task.name, seconds)
            self._monitor.offer(self.so_far)

    def finish(self) -> Run:
        provenance, run = self._runner.provenance, self.so_far()
        side, project = self._runner.side, self._runner.project
        interpreter = interpreter_at(side.python) if side.pins else project.interpreter
        # A cluster names places of its own, which give way to the same code here.
        places = sorted(provenance.outside, key=lambda path: (path.exists(), path))
        outside = {path.name: _digest_of_code(path) for path in places}
        return dataclasses.replace(
            run,
            complete=True,
            packages=package_versions(interpreter, provenance.libraries),
            source=dataclasses.replace(run.source, outside=outside),
        )

    def so_far(self) -> Run:
        cases: dict[str, CaseResult] = {}
        for log in self.logs.values():
            for name, result in log.results().items():
                if name in cases:
                    clash = f"both {listed_name(cases[name])} and {log.task.name} report this name"
                    result = CaseResult(name, Status.ERROR, clash)
                if processor := self._place.processor_of(log):
                    result = dataclasses.replace(result, processor=processor)
                cases[name] = result
        controls = tuple(self._rounds.control_seconds)
        return dataclasses.replace(
            self._header,
            cases=cases,
            machine=self._place.machine() or self._header.machine,
            run_seconds=time.monotonic() - self._began,
            controls={MEMORY_CONTROL.name: controls} if controls else {},
        )


def require_no_failure(run: Run, consequence: str = "") -> None:
    if failed := [case for case in run.cases.values() if case.status is Status.ERROR]:
        causes = "".join(f"\n  {case.name}: {case.message}" for case in failed)
        raise KernelgateError(f"{len(failed)} case(s) failed{consequence}:{causes}")


def _digest_of_code(path: Path) -> str:
    digest = hashlib.sha256()
    for file in code_files(path):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
