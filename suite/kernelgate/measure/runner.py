"""Starts one side's workers, and keeps what they tell of its suites."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from kernelgate.errors import KernelgateError
from kernelgate.judge import why
from kernelgate.measure import logged, processes
from kernelgate.measure.client import Worker
from kernelgate.measure.provenance import Provenance
from kernelgate.measure.side import Side
from kernelgate.settings.project import LoggedBenchmark, Project
from kernelgate.worker.protocol import Listed


@dataclass(frozen=True)
class Listing(Listed):
    """A case, a logged benchmark, or a suite file that failed to import."""

    file: str = ""
    program: LoggedBenchmark | None = None
    error: str = ""
    control: bool = False
    collides: bool = False  # two sides cannot have its file imported at once


class CannotImport(KernelgateError):
    """None of a side's cases can be run, since its suites cannot be imported."""

    def __init__(self, side: Side, cause: str) -> None:
        super().__init__(f"cannot import the suites of the {side.label}: {cause}")
        self.side, self.cause = side, cause


class SideRunner:
    def __init__(
        self, side: Side, project: Project, on_compiling: Callable[[], None] = lambda: None
    ) -> None:
        self.side = side
        self._on_compiling = on_compiling
        self.project = project
        self.provenance = Provenance(side)
        self.excluded: list[Listing] = []  # a file stands for its cases, under its own name
        self._files_with_cases: set[str] = set()
        self._broken: dict[str, str] = {}  # the errors, by file
        self._hanging: set[str] = set()

    @property
    def suite_files(self) -> Mapping[str, str]:
        """The files that hold cases or are broken, with their errors. Setting it saves listing."""
        return dict.fromkeys(self._files_with_cases, "") | self._broken

    @suite_files.setter
    def suite_files(self, errors: Mapping[str, str]) -> None:
        self._broken = {file: error for file, error in errors.items() if error}
        self._files_with_cases = errors.keys() - self._broken.keys()

    def start(
        self, seed: int, threads: int, files: Collection[str] | None = None, *, audit: bool = False
    ) -> Worker:
        """Load `files`, or all of them, and in any event those that only help the others."""
        unneeded = self._files_with_cases - set(files) if files is not None else set()
        load = processes.loading_request(self.side, skip=[*unneeded, *self._broken], audit=audit)
        load = dataclasses.replace(
            load,
            pytest_args=list(self.project.pytest_args),
            exclude=list(self.project.policy.excluded),
        )
        return Worker(
            self.side,
            self.project,
            load,
            self.provenance.take_in,
            self._on_compiling,
            seed=seed,
            threads=threads,
        )

    def has_only(self, files: Collection[str]) -> bool:
        return self._files_with_cases.issubset(files)

    def require_same_files(self, worker: Worker) -> None:
        """Raise if a worker failed to import what the first one did."""
        errors = [worker.await_imports(), *(file.error for file in worker.files.values())]
        if error := next(filter(None, errors), ""):
            raise self._cannot_import(error)

    def import_faults(self, worker: Worker) -> dict[str, str]:
        """Wait for a worker's imports, and return how each file raised or ended the process."""
        error = worker.await_imports()
        broken = {file: loaded.error for file, loaded in worker.files.items() if loaded.error}
        if error and not worker.last_file:
            raise self._cannot_import(error)
        if worker.timed_out:
            self._hanging.add(worker.last_file)
            # They may share the cause, and every further file would wait for the limit again.
            if len(self._hanging) > 1:
                raise self._cannot_import(f"{' and '.join(sorted(self._hanging))} {error}")
        return broken | {worker.last_file: error} if error else broken

    def set_aside_broken(self, worker: Worker) -> bool:
        """Tell whether any file failed to import.

        Such a worker is of no use: a file that fails takes along the cases of those it imported.
        """
        broken = self.import_faults(worker)
        self._broken |= broken
        return bool(broken)

    def listings(self, worker: Worker) -> dict[str, Listing]:
        """Return what a worker that has imported every file can run, and the logged benchmarks."""
        self._files_with_cases = {file for file, loaded in worker.files.items() if loaded.cases}
        if self._broken and not self._files_with_cases:
            raise self._cannot_import(next(iter(self._broken.values())))
        cases = {
            case.name: Listing(**vars(case), file=file)
            for file, imported in worker.files.items()
            for case in imported.cases
        }
        for name in self.side.commands:
            if sum(case.name == name for file in worker.files.values() for case in file.cases) > 1:
                raise KernelgateError(f"a case and a command are both named {name!r}; rename one")
        broken = {
            file: Listing(file, file=file, error=f"it cannot be imported: {error}")
            for file, error in self._broken.items()
        }
        listed, excludes = cases | self._programs(cases) | broken, self.project.policy.excludes
        self.excluded = [listing for listing in listed.values() if excludes(listing.name)]
        return {name: listing for name, listing in listed.items() if not excludes(name)}

    def left_out(self) -> list[why.Reason]:
        """Return notes on what the settings keep from being measured, once the cases are listed."""
        files = sum(excluded.name == excluded.file for excluded in self.excluded)
        notes: list[why.Reason] = []
        if self.excluded:
            notes.append(why.Excluded(len(self.excluded) - files, files))
        if self.project.asv and self.project.asv.unmeasured:
            notes.append(why.MatrixUnmeasured(self.project.asv.unmeasured))
        return notes

    def require_all_imported(self) -> None:
        if self._broken:
            raise self._cannot_import(next(iter(self._broken.values())))

    def _cannot_import(self, error: str) -> KernelgateError:
        return CannotImport(self.side, error)

    def _programs(self, cases: Collection[str]) -> dict[str, Listing]:
        """A side runs its logged benchmarks as it declares them; and today's others, if it can."""
        programs = {program.name: program for program in self.side.logged}
        for program in self.project.logged:
            known = program.name in programs or program.name in cases
            if not known and logged.can_make(program, self.side, self.project.timeout_seconds):
                programs[program.name] = program
        if clash := next((name for name in programs if name in cases), None):
            raise KernelgateError(f"a case and a logged benchmark are both named {clash!r}")
        return {
            name: Listing(name, program.tags, threads="all", self_timed=True, program=program)
            for name, program in programs.items()
        }
