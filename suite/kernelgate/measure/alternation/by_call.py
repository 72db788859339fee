"""Measures a case that times itself, for which a whole call stands for a slice."""

import itertools
import time
from collections import defaultdict
from collections.abc import Sequence

from kernelgate.judge.pairs import Observation
from kernelgate.measure import observations
from kernelgate.measure.alternation import Conditions, Turn
from kernelgate.measure.pace import Pace
from kernelgate.results import quantities
from kernelgate.results.model import CaseResult, Metric, Status
from kernelgate.worker.protocol import Ended

_CALLS = 4
_CASE_SECONDS = 0.25  # a slow case gets fewer calls


def measure(turns: Sequence[Turn], conditions: Conditions) -> list[list[Observation]]:
    calls: list[dict[str, list[CaseResult]]] = [defaultdict(list) for _ in turns]
    order = list(zip(turns, calls, strict=True))
    for turn in turns:
        turn.worker.suspend()
    began = time.monotonic()
    for count in itertools.count(1):
        for turn, by_name in order:
            for result in _call(turn, conditions, paired=len(turns) > 1):
                by_name[result.name].append(result)
        seconds = (time.monotonic() - began) / len(turns)
        is_enough = seconds >= conditions.seconds and (count >= _CALLS or seconds > _CASE_SECONDS)
        if is_enough or conditions.probe or not all(it.ended and it.ended.reports for it in turns):
            break
        order.reverse()
    return [
        [Observation(observations.within_process(results), seconds) for results in by_name.values()]
        for by_name in calls
    ]


def _call(turn: Turn, conditions: Conditions, *, paired: bool) -> list[CaseResult]:
    cores, name = conditions.cores[: conditions.threads], turn.listing.name
    turn.worker.pin(cores)
    turn.start(conditions)
    ended = turn.worker.receive()
    assert isinstance(ended, Ended)
    turn.ended = ended
    if unmeasured := observations.failure(name, ended):
        return [unmeasured]
    turn.worker.suspend()
    paces = Pace(cores).conclude(contended=conditions.crowded, paired=paired)
    costs = {quantities.IMPORT: Metric(turn.worker.import_seconds(turn.listing.file), "", "lower")}
    results = [observations.reported(it, paces, costs) for it in ended.reports or ()]
    return results or [CaseResult(name, Status.ERROR, "it reported no result")]
