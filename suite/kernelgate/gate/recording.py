"""Measures the working tree, and assembles what rounds have measured into a Run."""

import dataclasses
import hashlib
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.gate.request import Monitor, Request
from kernelgate.gate.selection import listed_name, select, take_shard
from kernelgate.measure.machine import describe_machine, describe_python
from kernelgate.measure.rounds import ROUNDS, Rounds, Task
from kernelgate.measure.side import Side
from kernelgate.replay.environments import package_versions
from kernelgate.replay.working_tree import code_files
from kernelgate.results.model import CaseResult, Run, Selection, Status
from kernelgate.settings.project import Project


def list_cases(project: Project, side: Side, request: Request) -> list[str]:
    with Rounds(project, [side]) as rounds:
        [listings] = rounds.discover()
    names = select({name: listing.tags for name, listing in listings.items()}, request)
    return take_shard(names, request)[0]


def record(
    project: Project, side: Side, request: Request, monitor: Monitor, *, for_replay: bool = False
) -> Run:
    with Rounds(project, [side]) as rounds:
        [listings] = rounds.discover()
        names = select({name: listing.tags for name, listing in listings.items()}, request)
        if for_replay:
            rounds.require_all_code_replayable()
        names, selection = take_shard(names, request)
        tasks = [Task(name, (listings[name],)) for name in names]
        recorder = Recorder(project, rounds, tasks, selection, monitor)
        recorder.measure("Measuring", tasks, ROUNDS)
        if for_replay:  # a case may import as it runs
            rounds.require_all_code_replayable()
    return recorder.finish()


class Recorder:
    """Runs rounds, and keeps the last side's results ready to be saved."""

    def __init__(
        self,
        project: Project,
        rounds: Rounds,
        tasks: Sequence[Task],
        selection: Selection,
        monitor: Monitor,
    ) -> None:
        self._rounds = rounds
        self._crew = rounds.crews[-1]
        self._tasks = tasks
        self._monitor = monitor
        self._began = time.monotonic()
        source = self._crew.side.identity
        own_suites = tuple(suite for suite in source.suites if not os.path.isabs(suite))
        self._header = Run(
            {},
            complete=False,
            start_time=time.time(),
            machine=describe_machine(),
            python=describe_python(),
            source=dataclasses.replace(source, suites=own_suites),
            selection=selection,
        )
        if len(project.logged) == 1 and not project.suites:
            [only] = project.logged
            self._header = dataclasses.replace(
                self._header,
                name=only.name,
                target=only.target,
                benchmark_type=only.type.upper(),
                arguments=only.args,
            )

    def measure(
        self,
        title: str,
        tasks: Sequence[Task],
        round_count: int,
        out_of_time: Callable[[], bool] = lambda: False,
    ) -> None:
        self._monitor.begin(title, len(tasks) * round_count)
        for _ in range(round_count):
            for task in self._rounds.run(tasks):
                self._monitor.step(task.name)
                self._monitor.offer(self._so_far)
                if out_of_time():
                    return

    def finish(self) -> Run:
        provenance, run = self._crew.provenance, self._so_far()
        outside = {path.name: _digest_of_code(path) for path in sorted(provenance.outside)}
        return dataclasses.replace(
            run,
            complete=True,
            packages=package_versions(provenance.libraries),
            source=dataclasses.replace(run.source, outside=outside),
        )

    def _so_far(self) -> Run:
        cases: dict[str, CaseResult] = {}
        for task in self._tasks:
            for name, result in self._crew.results(task.name).items():
                if name in cases:
                    clash = f"both {listed_name(cases[name])} and {task.name} report this name"
                    result = CaseResult(name, Status.ERROR, clash)
                cases[name] = result
        return dataclasses.replace(
            self._header,
            cases=cases,
            run_seconds=time.monotonic() - self._began,
            controls={name: tuple(seconds) for name, seconds in self._crew.controls.items()},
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
