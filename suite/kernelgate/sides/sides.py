"""Makes versions ready to run, each in a private checkout with its own packages and builds."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Self

from kernelgate.files import cache_home
from kernelgate.judge.model import Difference
from kernelgate.measure.side import ForeignFile, Side
from kernelgate.results.model import Run
from kernelgate.settings.interpreter import interpreter_at
from kernelgate.settings.project import LoggedBenchmark, Project
from kernelgate.sides import environments, kinds, packages
from kernelgate.sides.checkout import Checkout
from kernelgate.sides.compiled_code import CompiledCode, shared_folder
from kernelgate.sides.contents import Contents
from kernelgate.sides.dependencies import Dependencies, Needs
from kernelgate.sides.descriptions import UNTRACKED
from kernelgate.sides.distributions import Builds, Own, own_distributions
from kernelgate.sides.errors import EnvironmentUnavailable
from kernelgate.sides.layouts import FETCH_IT, Placement
from kernelgate.sides.making import Made, make
from kernelgate.sides.store import Store
from kernelgate.sides.today import Today
from kernelgate.sides.trees import is_within
from kernelgate.sides.uv import UvFailed
from kernelgate.sides.version import NOT_INSTALLED, PYTHON, Environment, Version

_MAKE_IT = (
    "git ignores that code and nothing made it for this side, so a slowdown could pass. In "
    "[tool.kernelgate], give the command that makes it as `prepare`, or set `build = true`"
)
_TRACK_IT = (
    "Without git, only `suites` and `sources` are replayed, so a slowdown could pass. "
    "Add it to `sources` in [tool.kernelgate], and record any baseline again"
)
_VENDORED = (
    "it comes from the archive {}. Install the old one in another environment, and name its Python "
    "with --old-python"
)
_LOST = (
    "this clone lacks that submodule. Run `git submodule update --init` at the old commit, and "
    "come back"
)


@dataclass(frozen=True)
class Unmet:
    """Packages or submodules that a side should have had in another version, and why it has not."""

    subjects: tuple[str, ...]
    error: str


class Sides:
    """Lends checkouts of `old`, `new` and mixtures of the two, until it is closed.

    Args:
        recorded: The result file that `old` comes from. It then gets the packages that this lists.
        replay_python: It also gets the Python that `recorded` names.
        old_python: It runs on this Python instead, and both environments are left as they are.
    """

    def __init__(
        self,
        today: Today,
        old: Version,
        new: Version,
        *,
        recorded: Run | None = None,
        replay_python: bool = False,
        old_python: Path | None = None,
        announce: Callable[[str], None] = lambda activity: None,
    ) -> None:
        self.today, self.old, self.new = today, old, new
        self.unmet: list[Unmet] = []
        self._project, self._announce = today.project, announce
        self._contents = Contents(today)
        self._own = cache(self._own_distributions)
        self._sides: list[tuple[Version, Side]] = []
        with contextlib.ExitStack() as stack:
            stack.callback(today.hashes.save)
            self.store = stack.enter_context(Store(cache_home(today.top), today.project.root))
            if old_python:
                self.old = replace(old, environment=Environment(old_python))
            elif old is not new:
                self._meet_declarations(is_recorded=recorded is not None)
            if recorded and not old_python:
                self._meet_record(recorded, recorded.python if replay_python else "")
            self.unmet += [
                Unmet((path,), _LOST) for path in sorted(old.lost_submodules ^ new.lost_submodules)
            ]
            self._builds = Builds(today, [self.old, self.new])
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._stack.close()

    @property
    def differences(self) -> list[Difference]:
        """List how Python and the packages differ from the old version to the new."""
        if self.old.environment == self.new.environment:
            return []
        old, new = (_versions_in(version.environment) for version in (self.old, self.new))
        # An environment that was made here holds only what the old side needs.
        names = old.keys() if self.old.environment.is_bare else old.keys() | new.keys()
        pairs = (
            (name, old.get(name, NOT_INSTALLED), new.get(name, NOT_INSTALLED))
            for name in sorted(names)
        )
        return [Difference(*pair) for pair in pairs if pair[1] != pair[2]]

    def check_out(self, version: Version) -> Side:
        """Return `version` ready to run. An equal version gives the same side."""
        if side := next((side for known, side in self._sides if known == version), None):
            return side
        today, project = self.today, self._project
        checkout = Checkout(self.store, today.top.name)
        placement = Placement(today, self._contents, version, checkout)
        installed = self._own(
            project.python if version.environment.is_bare else version.environment.python
        )
        made = make(self.store, today, version, placement, installed, self._builds, self._announce)
        changed = version.changed_files(today.version) & today.files.keys()
        in_checkout = dict.fromkeys(made.borrowed, _MAKE_IT if today.repository else _TRACK_IT)
        in_checkout |= dict.fromkeys(placement.stand_ins, FETCH_IT)
        side = replace(
            self._side(version, placement.top, made),
            original=today.top,
            changed_files=frozenset(changed),
            untracked_files=self._lent(),
            unbuilt_files=frozenset(() if made.is_compiled else self._unbuilt(version)),
            foreign_files={
                path: ForeignFile(advice, file.lstat().st_ctime_ns)
                for path, advice in in_checkout.items()
                if (file := placement.top / path).is_file()
            },
        )
        self._sides.append((version, side))
        return side

    def in_place(self) -> Side:
        """Return the working tree as it is, or a checkout of it if something must be made."""
        project, version = self._project, self.today.version
        builds = self._builds.for_version(version, self._own(project.python))
        if project.prepare or project.logged or any(not build.is_for_metadata for build in builds):
            return self.check_out(version)
        return self._side(version, self.today.top, Made(Path(project.interpreter.executable)))

    def _side(self, version: Version, top: Path, made: Made) -> Side:
        today, root = self.today, top / version.prefix
        base = interpreter_at(version.environment.python)
        compiled = CompiledCode(self.store, today, version, top, [base.executable, *made.keys])
        self._stack.callback(compiled.close)
        # A suite of the repository that lies outside the project is named by its absolute path.
        moved = {str(today.top / path): str(top / path) for path in version.outer_suites}
        identity = replace(
            version.identity,
            suites=tuple(moved.get(suite, suite) for suite in version.identity.suites),
            frameworks={
                moved.get(suite, suite): by for suite, by in version.identity.frameworks.items()
            },
        )
        is_todays = version.files is today.files
        return Side(
            version.label,
            made.python,
            root,
            identity,
            compiled.folder,
            shared_folder(self.store),
            code_key=compiled.code_key,
            prefix=version.prefix,
            installed=made.installed,
            logged=tuple(
                self._with_prebuilt(logged) if is_todays else logged for logged in version.logged
            ),
            commands=version.commands,
            borrowed_commands=version.borrowed_commands,
            scripts_folder=Path(base.scripts_folder),
            variables=made.variables,
            pins=version.environment.pins,
            builds=made.builds,
        )

    def _lent(self) -> frozenset[str]:
        """List the untracked data that the old version is not known to have had."""
        keys = {version.identity.data.get(UNTRACKED) for version in (self.old, self.new)}
        loose = self.today.untracked & self.today.unversioned.files.keys()
        return frozenset(loose - self.old.files.keys() if len(keys) > 1 else ())

    def _unbuilt(self, version: Version) -> list[str]:
        """List the edited sources of compiled code that a case may depend on."""
        changed = self.old.changed_files(self.new)
        edited = [path for path in changed & version.files.keys() if kinds.is_compiled_source(path)]
        if not edited or any(map(kinds.is_extension, changed)):  # They were built and committed.
            return []
        sources = [version.from_top(path) for path in version.identity.sources]
        has_binaries = any(map(kinds.is_extension, version.files))
        return [path for path in edited if has_binaries or is_within(path, sources)]

    def _with_prebuilt(self, benchmark: LoggedBenchmark) -> LoggedBenchmark:
        """A program that git ignores can stand for today's code, and no other."""
        if benchmark.build or self.today.prefix + benchmark.target in self.today.files:
            return benchmark
        todays = self._project.root / benchmark.target
        return benchmark if self._project.prepare else replace(benchmark, target=str(todays))

    def _own_distributions(self, python: Path | None) -> list[Own]:
        return own_distributions(self.today, interpreter_at(python))

    def _meet_declarations(self, *, is_recorded: bool) -> None:
        folders = {own.name: own.folder for own in self._own(self._project.python)}
        dependencies = Dependencies(self.today, self.old, self.new, folders)
        self.unmet += [
            Unmet((name,), _VENDORED.format(path)) for name, path in dependencies.vendored()
        ]
        met = [self.old, self.new]
        for index, version in enumerate(met):
            needs = dependencies.needs(index)
            if is_recorded and index == 0:  # The record has the versions, but names no URL.
                needs = Needs({name: line for name, line in needs.wanted.items() if line.url})
            if needs.wanted:
                self._announce(f"Installing {', '.join(needs.wanted)} for the {version.label}")
            met[index] = self._if_installable(
                version, list(needs.wanted), partial(dependencies.met, version, needs)
            )
        self.old, self.new = met

    def _meet_record(self, recorded: Run, python: str) -> None:
        project, old = self._project, self.old
        urls = {name: pin for name, pin in old.environment.pins.items() if ":" in pin}
        settled = {*urls, *(own.name for own in self._own(project.python))}
        versions = {name: pin for name, pin in recorded.packages.items() if name not in settled}
        changed = [
            change.subject for change in packages.changed_packages(project.interpreter, versions)
        ]
        self.old = old = replace(old, environment=replace(old.environment, pins=urls))
        subjects = changed if python in ("", project.interpreter.name) else [PYTHON, *changed]

        def in_environment() -> Version:
            environments.require_not_from_conda(changed, old.identity.conda)
            found = environments.recorded_environment(self.store, project, python, versions)
            return replace(old, environment=replace(found, pins={**found.pins, **urls}))

        if subjects:
            self._announce(
                f"Rebuilding the baseline's environment, which differs in {', '.join(subjects)}"
            )
            self.old = self._if_installable(old, subjects, in_environment)

    def _if_installable(
        self, version: Version, subjects: Sequence[str], in_environment: Callable[[], Version]
    ) -> Version:
        try:
            moved = in_environment()
            interpreter = interpreter_at(moved.environment.python)
            environments.pinned_packages(self.store, self._project, interpreter, moved.environment)
        except (EnvironmentUnavailable, UvFailed) as error:
            self.unmet.append(Unmet(tuple(subjects), str(error)))
            return version
        return moved


@contextlib.contextmanager
def working_side(
    project: Project, *, snapshot: bool = False, private: bool = False
) -> Iterator[Side]:
    """Lend the files on disk now, to be measured alone.

    With `snapshot` they are kept for replay, and with `private` no later edit reaches them.
    """
    today = Today(project)
    if snapshot:
        today.keep_snapshot()
    with Sides(today, today.version, today.version) as sides:
        yield sides.check_out(today.version) if private else sides.in_place()


def _versions_in(environment: Environment) -> Mapping[str, str]:
    interpreter = interpreter_at(environment.python)
    return {
        PYTHON: interpreter.name,
        **packages.all_package_versions(interpreter),
        **environment.pins,
    }
