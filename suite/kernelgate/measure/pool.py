"""Keeps one worker a side ready for what is measured next, and ends those that are done."""

import contextlib
import dataclasses
import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from kernelgate.measure.client import Worker
from kernelgate.measure.cores import usable_cores
from kernelgate.measure.runner import Listing, SideRunner


@dataclass(frozen=True)
class WorkerNeeds:
    """What the workers for some cases must be like."""

    threads: int = 1
    files: frozenset[str] | None = None  # None stands for all
    audit: bool = False

    def are_met_by(self, other: "WorkerNeeds") -> bool:
        has_files = other.files is None or (self.files is not None and self.files <= other.files)
        return has_files and self.threads == other.threads and other.audit >= self.audit


@dataclass
class _Team:
    needs: WorkerNeeds
    workers: list[Worker]


class WorkerPool:
    def __init__(self, runners: Sequence[SideRunner], generator: random.Random) -> None:
        self._runners = runners
        self._random = generator
        self._current: _Team | None = None
        self._ahead: _Team | None = None
        self._exiting: list[Worker] = []
        self.loads_all = False  # a file relies on what the import of another does

    @property
    def is_partial(self) -> bool:
        """Tell whether the current workers have left out some of the suite's files."""
        return self._current is not None and self._current.needs.files is not None

    @property
    def threads(self) -> int:
        """Return the size of the current workers' pools, or 0 if there are none."""
        return self._current.needs.threads if self._current else 0

    def discover(self, threads: int = 1) -> list[dict[str, Listing]]:
        while True:
            team = self._current = self._start(WorkerNeeds(threads, audit=True))
            sides = list(zip(self._runners, team.workers, strict=True))
            faults = [runner.import_faults(worker) for runner, worker in sides]
            if not any(faults):
                return [runner.listings(worker) for runner, worker in sides]
            if faults[0].keys() != faults[-1].keys():
                break
            for runner, worker in sides:
                runner.set_aside_broken(worker)
            self.retire()
        # A file may have failed only since the other side's import holds a port or a lock.
        listings = [self._discover_alone(runner, threads) for runner in self._runners]
        contested = {
            file
            for runner, files in zip(self._runners, faults, strict=True)
            for file in files
            if not runner.suite_files.get(file)
        }
        is_shared = contested - {listing.file for side in listings for listing in side.values()}
        return [
            {
                name: dataclasses.replace(
                    listing, collides=bool(is_shared) or listing.file in contested
                )
                for name, listing in side.items()
            }
            for side in listings
        ]

    def _discover_alone(self, runner: SideRunner, threads: int) -> dict[str, Listing]:
        while True:
            with self.alone(runner, WorkerNeeds(threads, audit=True), self.new_seed()) as worker:
                if not runner.set_aside_broken(worker):
                    return runner.listings(worker)

    @contextlib.contextmanager
    def alone(self, runner: SideRunner, needs: WorkerNeeds, seed: int) -> Iterator[Worker]:
        """Start a worker for one side, once every other worker has ended."""
        self.close(graceful=True)
        files = None if self.loads_all else needs.files
        worker = runner.start(seed, needs.threads, files, audit=needs.audit)
        self._exiting.append(worker)
        yield worker
        worker.let_exit()
        self._finish_exits()

    def new_seed(self) -> int:
        return self._random.randrange(1, 1 << 32)

    def workers(self, needs: WorkerNeeds) -> list[Worker]:
        """Return the current workers if they will do, or else new ones. None other is running."""
        team = self._current
        if self.loads_all:
            needs = dataclasses.replace(needs, files=None)
        is_fit = team and all(worker.alive and not worker.is_spent for worker in team.workers)
        if team and is_fit and needs.are_met_by(team.needs):
            return team.workers
        self.retire()
        if self._ahead and needs.are_met_by(self._ahead.needs):
            team, self._ahead = self._ahead, None
            for worker in team.workers:
                worker.pin(usable_cores())
                worker.tree.resume()
        else:
            team = self._start(needs)
        self._current = team
        self._finish_exits()
        if not self._await_imports(team) and team.needs.files is not None:
            self.loads_all = True
            self.retire()
            return self.workers(needs)
        for runner, worker in zip(self._runners, team.workers, strict=True):
            runner.require_same_files(worker)
        if self._ahead:
            self._await_imports(self._ahead)
            for worker in self._ahead.workers:
                worker.suspend()
        return team.workers

    def start_ahead(self, needs: WorkerNeeds, cores: Collection[int]) -> None:
        """Let the next round's workers import their suites meanwhile, on cores that are idle."""
        if self._ahead is None:
            self._ahead = self._start(needs)
            for worker in self._ahead.workers:
                worker.pin(cores)

    def retire(self) -> None:
        """Let the current workers exit, which they do while the next ones start."""
        if self._current:
            self._let_exit(self._current)
        self._current = None

    def close(self, *, graceful: bool) -> None:
        for team in filter(None, (self._current, self._ahead)):
            if graceful:
                self._let_exit(team)
            else:
                self._exiting[:0] = team.workers
        self._current = self._ahead = None
        self._finish_exits()

    def _let_exit(self, team: _Team) -> None:
        for worker in team.workers:
            worker.let_exit()
            self._exiting.append(worker)

    def _start(self, needs: WorkerNeeds) -> _Team:
        files, seed = None if self.loads_all else needs.files, self.new_seed()
        # Which process starts first decides the core and the pages that its imports get.
        order = self._random.sample(self._runners, len(self._runners))
        started = {
            side: side.start(seed, needs.threads, files, audit=needs.audit) for side in order
        }
        workers = [started[runner] for runner in self._runners]
        is_whole = files is None or all(runner.has_only(files) for runner in self._runners)
        return _Team(WorkerNeeds(needs.threads, None if is_whole else files, needs.audit), workers)

    def _await_imports(self, team: _Team) -> bool:
        errors = [worker.await_imports() for worker in team.workers]
        return not any(errors + [file.error for w in team.workers for file in w.files.values()])

    def _finish_exits(self) -> None:
        while self._exiting:
            self._exiting.pop(0).close()
