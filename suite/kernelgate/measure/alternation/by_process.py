"""Measures a logged benchmark, for which each side runs one whole process."""

import dataclasses
import time
from collections.abc import Sequence

from kernelgate.judge.pairs import Observation
from kernelgate.measure import logged
from kernelgate.measure.alternation import Conditions, Turn
from kernelgate.measure.pace import Pace


def measure(turns: Sequence[Turn], conditions: Conditions) -> list[list[Observation]]:
    for turn in turns:
        turn.worker.suspend()
    return [_run(turn, conditions, paired=len(turns) > 1) for turn in turns]


def _run(turn: Turn, conditions: Conditions, *, paired: bool) -> list[Observation]:
    program, runner = turn.listing.program, turn.runner
    assert program is not None
    limit_seconds = runner.project.timeout_seconds
    logged.build_logged(program, runner.side, limit_seconds)
    pace = Pace(conditions.cores)
    pace.read()
    began = time.monotonic()
    results = logged.run_logged(program, runner.side, limit_seconds, runner.provenance)
    seconds = (time.monotonic() - began) / len(results)
    paces = pace.conclude(contended=conditions.crowded, paired=paired)
    return [
        Observation(dataclasses.replace(result, paces=paces * len(result.samples)), seconds)
        for result in results
    ]
