"""Runs the real comparison on unchanged and on slowed code, keeping each trial as it ends."""

import contextlib
import dataclasses
import hashlib
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.gate.comparing.paired import compare_sides
from kernelgate.gate.request import Monitor, Request
from kernelgate.judge.calibration import Trial
from kernelgate.judge.model import Outcome
from kernelgate.measure.machine import describe_machine, describe_python
from kernelgate.measure.processes import ProcessTree
from kernelgate.measure.side import Side
from kernelgate.settings.project import Project
from kernelgate.worker import scheduling


class Journal:
    """The trials so far of one code, machine and selection: a JSON object a line."""

    def __init__(self, project: Project, side: Side, request: Request, *, busy: bool) -> None:
        machine = describe_machine()
        subject = (
            side.cache_folder.name,  # a hash of all measured source
            side.identity.suites,
            (machine.cpu, machine.cores_allowed, describe_python(), busy),
            (request.pattern, request.tags, request.budget_seconds, project.policy),
        )
        name = hashlib.sha256(repr(subject).encode()).hexdigest()[:16]
        self._path: Path = project.state_folder() / "calibration" / f"{name}.jsonl"
        self._path.parent.mkdir(exist_ok=True)

    def trials(self) -> list[Trial]:
        trials = []
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with contextlib.suppress(ValueError, TypeError):  # cut short by a kill
                trials.append(Trial(**json.loads(line)))
        return trials

    def add(self, trial: Trial) -> None:
        with self._path.open("a") as file:
            file.write("\n" + json.dumps(dataclasses.asdict(trial)))

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)

    def still_to_do(self, wanted: Mapping[float, int]) -> list[float]:
        """Slowdowns to try, mixed so that every figure fills at the same pace."""
        done = Counter(trial.slowdown for trial in self.trials())
        places = [
            (index / count, slowdown)
            for slowdown, count in wanted.items()
            for index in range(done[slowdown], count)
        ]
        return [slowdown for _, slowdown in sorted(places)]


def run_trial(project: Project, side: Side, request: Request, slowdown: float) -> Trial:
    began = time.monotonic()
    slowed = dataclasses.replace(request, slowdown=slowdown)
    paired = compare_sides(project, side, side, slowed, Monitor())
    if paired.comparison.outcome is Outcome.ERROR:
        raise KernelgateError(f"cannot calibrate: {paired.comparison.reason}")
    # Work cannot be added to a case that times itself.
    names = [
        case.name
        for case in paired.comparison.cases
        if case.pairs and (not slowdown or (case.new and case.new.first_call_seconds))
    ]
    verdicts = {case.name: case.verdict for case in paired.comparison.cases}
    return Trial(
        slowdown,
        paired.comparison.outcome,
        {name: verdicts[name] for name in sorted(names)},
        {name: [round(ratio, 5) for ratio in paired.log_ratios[name]] for name in names},
        time.monotonic() - began,
    )


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    """One process that never rests on every core."""
    with contextlib.ExitStack() as stack:
        for core in scheduling.allowed_cores():
            tree = ProcessTree(
                [sys.executable, "-I", "-c", "while True: pass"],
                folder=Path.cwd(),
                environment=os.environ,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            scheduling.pin(stack.enter_context(tree).process.pid, [core])
        yield
