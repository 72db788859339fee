"""Chooses where a request's batches run."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kernelgate.errors import KernelgateError
from kernelgate.gate.batches.batch import Batch
from kernelgate.gate.batches.dispatch import Backend, Dispatcher
from kernelgate.gate.batches.local_jobs import LocalJobs
from kernelgate.gate.case_log import CaseLog
from kernelgate.gate.request import Monitor, Request
from kernelgate.judge import why
from kernelgate.judge.model import Difference
from kernelgate.judge.why import Reason
from kernelgate.measure.cores import physical_cores
from kernelgate.measure.rounds import Rounds
from kernelgate.measure.runner import Listing
from kernelgate.results.model import Machine
from kernelgate.sides import shipping
from kernelgate.sides.packages import package_versions
from kernelgate.sides.today import Today
from kernelgate.sides.trees import is_within
from kernelgate.worker import memory

if TYPE_CHECKING:
    from kernelgate.gate.batches.cluster import Cluster

# With fewer cases, starting a job's own workers costs about what it saves.
_LEAST_CASES_A_JOB = 12
# More jobs compete for the memory's bandwidth, and only --jobs asks for them.
_MOST_JOBS = 4


class Place:
    """Lists the cases in this process, and runs their batches here or through a backend."""

    def __init__(self, rounds: Rounds, request: Request, backend: Backend | None = None) -> None:
        self.rounds = rounds
        self._request = request
        self._backend = backend
        self._dispatcher: Dispatcher | None = None
        self._start_seconds = 0.0

    @property
    def width(self) -> int:
        """Return the number of batches that are running side by side."""
        return self._dispatcher.width if self._dispatcher else 1

    def discover(self) -> list[dict[str, Listing]]:
        began = time.monotonic()
        listings = self.rounds.discover()
        self._start_seconds = time.monotonic() - began
        if self._backend:
            self._dispatch_to(self._backend)
        return listings

    def _dispatch_to(self, backend: Backend) -> None:
        self.rounds.end_workers()  # Its workers will run no round.
        costs = self._request.cost_seconds
        self._dispatcher = Dispatcher(backend, self.rounds, self._start_seconds, costs)

    def run(self, batch: Batch) -> Iterator[CaseLog]:
        """Yield a case's log whenever it has more rounds in it."""
        return self._dispatcher.run(batch) if self._dispatcher else batch.run(self.rounds)

    def processor_of(self, log: CaseLog) -> str:
        """Name the processor that measured a case, unless that is this machine's."""
        return self._dispatcher.machines.get(log.task.name, "") if self._dispatcher else ""

    def machine(self) -> Machine | None:
        """Describe where the cases ran, unless that was here."""
        return None

    def notes(self) -> list[Reason]:
        return [] if memory.can_reset_peak() else [why.PlatformLacks()]


class _InJobsIfSafe(Place):
    """Uses several jobs for a suite of many cases, unless two of them could collide.

    The first round shows whether they could. It is then measured again, one case at a time.
    """

    def __init__(self, rounds: Rounds, request: Request, closing: contextlib.ExitStack) -> None:
        super().__init__(rounds, request)
        self._closing = closing
        self._has_chosen = False

    def run(self, batch: Batch) -> Iterator[CaseLog]:
        if not self._has_chosen and (jobs := self._jobs_for(batch)) > 1:
            self._dispatch_to(self._closing.enter_context(contextlib.closing(LocalJobs(jobs))))
            logs = []
            for log in super().run(dataclasses.replace(batch, round_count=1)):
                logs.append(log)
                yield log
            if not self._has_effects():
                batch = batch.updated(logs)
            # Jobs share the memory's bandwidth. That cancels in a ratio, and not in a time.
            if self._has_effects() or len(self.rounds.runners) == 1:
                self._dispatcher = None
        self._has_chosen = True
        # Here both sides' workers start at once, which is most of a round of few cases.
        is_small = len(batch.logs) < 2 * _LEAST_CASES_A_JOB
        yield from batch.run(self.rounds) if is_small else super().run(batch)

    def _jobs_for(self, batch: Batch) -> int:
        # Suites for other tools are written for one process, and share costly set-up.
        is_native = not any(runner.side.identity.frameworks for runner in self.rounds.runners)
        listings = [listing for log in batch.logs for listing in log.task.listings if listing]
        if not is_native or self._has_effects() or any(listing.program for listing in listings):
            return 1
        return min(len(physical_cores()), len(batch.logs) // _LEAST_CASES_A_JOB, _MOST_JOBS)

    def _has_effects(self) -> bool:
        return any(runner.provenance.has_effects for runner in self.rounds.runners)


class _OnCluster(Place):
    def __init__(self, rounds: Rounds, request: Request, cluster: "Cluster") -> None:
        super().__init__(rounds, request, cluster)
        self._members = cluster.members

    def machine(self) -> Machine | None:
        machines = self._machines()
        processors = " + ".join(machine.cpu for machine in machines)
        return dataclasses.replace(machines[0], cpu=processors) if machines else None

    def notes(self) -> list[Reason]:
        machines, runner = self._machines(), self.rounds.runners[-1]
        notes = (
            [why.UnlikeMachines(tuple(machine.cpu for machine in machines))] if machines[1:] else []
        )
        used = package_versions(runner.project.interpreter, runner.provenance.libraries)
        obstacles: dict[tuple[Difference, ...], list[str]] = {}
        for arrival in (member.arrival for member in self._members):
            found = tuple(
                difference
                for difference in arrival.differences
                if difference.subject in ("Python", *used)
            )
            if found:
                obstacles.setdefault(found, []).append(arrival.obstacle)
        # One worker's cause stands for the rest, whose wording differs in details such as times.
        return notes + [
            why.ClusterDiffers(len(causes), found, causes[0]) for found, causes in obstacles.items()
        ]

    def _machines(self) -> list[Machine]:
        """Return one machine for each processor that measured a case."""
        known = {
            member.description.machine.cpu: member.description.machine for member in self._members
        }
        used = set(self._dispatcher.machines.values()) if self._dispatcher else set()
        return [known[processor] for processor in sorted(used)]


def _shipment(rounds: Rounds, monitor: Monitor) -> shipping.Shipment:
    """Find which ignored files the cases need, and pack the sides with those alone."""
    project, sides = rounds.runners[0].project, [runner.side for runner in rounds.runners]
    today = Today(project)
    ignored, needed = shipping.ignored_files(today), set[str]()
    for side in sides if ignored else ():
        with Rounds(project, [side]) as alone:
            [listings] = alone.discover()
            provenance = alone.runners[0].provenance
            if any(is_within(path, today.measured) for path in ignored - provenance.read):
                monitor.announce(f"Finding which ignored files the {side.label} needs")
                cases = [
                    listing
                    for listing in listings.values()
                    if not (listing.error or listing.program)
                ]
                list(alone.trace(0, cases))
            needed |= ignored & provenance.read
    return shipping.pack(today, sides, needed)


@contextlib.contextmanager
def place_for(rounds: Rounds, request: Request, monitor: Monitor) -> Iterator[Place]:
    """Leaving the `with` block stops whatever still runs."""
    rounds.on_compiling = monitor.compiling
    if request.cluster:
        try:
            from kernelgate.gate.batches.cluster import connect
        except ImportError as error:
            raise KernelgateError(
                f"--cluster needs Dask ({error}); install kernelgate[cluster]"
            ) from error
        with connect(request.cluster, lambda: _shipment(rounds, monitor), monitor) as cluster:
            yield _OnCluster(rounds, request, cluster)
    elif request.jobs is None:
        with contextlib.ExitStack() as closing:
            yield _InJobsIfSafe(rounds, request, closing)
    elif request.jobs > 1:
        with contextlib.closing(LocalJobs(request.jobs)) as backend:
            yield Place(rounds, request, backend)
    else:
        yield Place(rounds, request)
