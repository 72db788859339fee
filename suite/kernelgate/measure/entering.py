"""Gives a case a process of its own on each side, and takes the sides through it."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kernelgate.judge.pairs import Observation
from kernelgate.measure import observations
from kernelgate.measure.alternation import Conditions, Turn
from kernelgate.measure.alternation.by_slice import spread
from kernelgate.measure.alternation.choice import take_turns
from kernelgate.measure.client import Worker
from kernelgate.results import quantities
from kernelgate.results.model import Metric
from kernelgate.worker.protocol import Ended, ImportCost, Precompute, Prepare, Prepared


@dataclass(frozen=True)
class Visit:
    """One side's part in one measurement of a case."""

    observations: Sequence[Observation]
    endings: Sequence[Ended] = ()
    entered: bool = True  # or else it ended in the set-up that it shares with other cases

    @property
    def failure(self) -> str | None:
        results = (seen.result for seen in self.observations)
        return next((result.message for result in results if result.ended_early), None)


def visit(
    turns: Mapping[int, Turn], workers: Mapping[int, Worker], conditions: Conditions, claims: str
) -> dict[int, Visit]:
    """Both mappings are by side. The sides go in the order of `turns`."""
    # A logged benchmark starts its own process, and a broken file needs none.
    needed = {
        side: workers[side]
        for side, turn in turns.items()
        if not (turn.listing.program or turn.listing.error)
    }
    spread(list(needed.values()), conditions)
    for side, worker in needed.items():
        listing = turns[side].listing
        request = Prepare(listing.name, listing.control, listing.timeout_seconds, claims, side)
        worker.prepare(request, listing.file)
    _enter(needed)
    shared_ns = {side: sum(ending.own_ns for ending in needed[side].endings) for side in needed}
    visits = {}
    for side, worker in needed.items():
        if _has_failed(worker):
            result = observations.failure(turns[side].listing.name, worker.endings[-1])
            assert result is not None
            visits[side] = Visit([Observation(result)], worker.endings, entered=False)
    seen = take_turns(
        {side: turn for side, turn in turns.items() if side not in visits}, conditions
    )
    _leave(list(needed.values()))
    for side, found in seen.items():
        if side in needed:
            worker = needed[side]
            found = [_with_start_up(visit, worker, shared_ns[side]) for visit in found]
        visits[side] = Visit(found, needed[side].endings if side in needed else ())
    return visits


def _enter(workers: Mapping[int, Worker]) -> None:
    """Either side forks only if both can, since a fork's first steps cost page faults."""
    replies = {worker: worker.receive() for worker in workers.values()}
    ready = {
        worker: reply
        for worker, reply in replies.items()
        if isinstance(reply, Prepared) and not _has_failed(worker)
    }
    fork = all(reply.can_fork for reply in ready.values())
    for worker in ready:
        worker.ask_to_enter(fork=fork)
    entered = [worker for worker in ready if worker.await_entering() is None]
    computing = [worker for worker in entered if ready[worker].has_precomputation]
    for worker in computing:
        worker.send(Precompute())
    for worker in computing:
        worker.receive()
        if not _has_failed(worker):
            worker.renew()


def _leave(workers: Sequence[Worker]) -> None:
    for worker in workers:
        worker.ask_to_leave()
    for worker in workers:
        worker.await_leaving()


def _has_failed(worker: Worker) -> bool:
    last = worker.endings[-1]
    return last.error is not None or last.skip_reason is not None


def _with_start_up(seen: Observation, worker: Worker, shared_ns: int) -> Observation:
    if seen.result.ended_early:
        return seen
    imports = worker.import_costs.get(worker.last_file, ImportCost())
    compiled_ns = imports.compiled_ns + sum(ending.compiled_ns for ending in worker.endings)
    costs = {
        **seen.result.costs,
        quantities.IMPORT: Metric(imports.elapsed_ns / 1e9, "", "lower"),
        quantities.IMPORT_MEMORY: Metric(imports.resident_bytes, "B", "lower"),
        quantities.SUITE_IMPORT: Metric(imports.suite_ns / 1e9, "", "lower"),
        quantities.COMPILE: Metric(compiled_ns / 1e9, "", "lower"),
    }
    if own := costs.get(quantities.SETUP):
        costs[quantities.SETUP] = Metric(own.value + max(0, shared_ns) / 1e9, "", "lower")
    return dataclasses.replace(seen, result=dataclasses.replace(seen.result, costs=costs))
