"""Takes a version from its list of files to a checkout that can run."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from kernelgate.settings.interpreter import interpreter_at
from kernelgate.sides import building, kinds
from kernelgate.sides.building import BuildFailed
from kernelgate.sides.distributions import Build, Builds, Own
from kernelgate.sides.environments import Assembly, pinned_packages
from kernelgate.sides.errors import SourceUnavailable
from kernelgate.sides.layouts import FETCH_IT, Placement
from kernelgate.sides.packages import HARNESS
from kernelgate.sides.store import Store
from kernelgate.sides.today import Today
from kernelgate.sides.trees import is_within
from kernelgate.sides.version import Version
from kernelgate.worker.facts import Interpreter
from kernelgate.worker.layout import import_folders
from kernelgate.worker.startup import write_guard


@dataclass(frozen=True)
class Made:
    python: Path
    installed: Path | None = None  # See `Side`.
    keys: Sequence[str] = ()  # They identify the packages that are not the environment's own.
    variables: Mapping[str, str] = field(default_factory=dict)
    borrowed: frozenset[str] = frozenset()  # ignored code that is today's, as nothing made it
    builds: tuple[str, ...] = ()  # See `Side`.
    is_compiled: bool = False


def make(
    store: Store,
    today: Today,
    version: Version,
    placement: Placement,
    installed: Sequence[Own],
    builds: Builds,
    announce: Callable[[str], None],
) -> Made:
    project, environment, top = today.project, version.environment, placement.top
    base = interpreter_at(environment.python)
    pinned = pinned_packages(store, project, base, environment)
    gone = {
        distribution.name
        for distribution in installed
        if distribution.name != HARNESS and not builds.can_build(version, distribution.folder)
    }
    assembly = Assembly(base, today.top, top, pinned, gone | environment.pins.keys())
    variables = building.own_build_folders(top)
    is_dirty = False

    def run_prepare() -> None:
        python, found = str(assembly.python(store, project)), _variables(today, placement, base)
        # A generator may import the project, of which the environment holds today's copy.
        root, inherited = top / version.prefix, {**os.environ, **found}.get("PYTHONPATH")
        sources = (import_folders(root, root / source) for source in version.identity.sources)
        folders = [*(str(part) for each in sources for part in each), inherited]
        found["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        building.prepare(project, version.label, root, python, found)

    def prepare() -> None:
        """A generator may keep output that it finds, so it gets ignored data only if it must."""
        announce(f"Preparing the {version.label}")
        placement.lay_out(with_ignored=False)
        try:
            run_prepare()
            placement.borrow_ignored_data()
        except BuildFailed:
            if not placement.has_ignored_data:
                raise
            placement.lay_out()
            run_prepare()

    def before_building(build: Build) -> None:
        """A build must find no output of today's, and no link through which it could write."""
        nonlocal is_dirty
        if project.prepare and not is_dirty:
            prepare()
        elif not is_dirty:
            placement.lay_out(with_shared=False)
        if lacking := [
            stand_in for stand_in in placement.stand_ins if is_within(stand_in, [build.own.folder])
        ]:
            raise SourceUnavailable(f"{version.label} lacks {min(lacking)}. {FETCH_IT}")
        announce(f"Building {build.own.name or 'the project'} for the {version.label}")
        is_dirty = True

    folders: dict[str, tuple[Build, Path]] = {}
    for build in builds.for_version(version, installed):
        if build.own.folder not in folders:
            before = partial(before_building, build)
            with (
                contextlib.suppress(BuildFailed) if build.is_optional else contextlib.nullcontext()
            ):
                folder = building.built(
                    store, project, build, version.label, top, base, variables, before
                )
                if not build.only_if_compiled or _has_extension(folder):
                    folders[build.own.folder] = build, folder
    overlays = [folder for _, folder in folders.values()]
    assembly = replace(assembly, overlays=[*overlays, *pinned])
    makes_more = bool(project.prepare or project.logged)
    if project.prepare:
        prepare()
    else:
        placement.lay_out(with_made=not makes_more)
    borrowed = placement.made_code
    if makes_more:  # A logged benchmark's program is built later, or else is today's alone.
        borrowed = placement.borrow_made(with_code=not project.logged)
    code = {path: folder for path, (build, folder) in folders.items() if not build.is_for_metadata}
    return Made(
        assembly.python(store, project),
        code.get(version.from_top(".")),
        [folder.parent.name for folder in (*code.values(), *pinned)],
        _variables(today, placement, base),
        frozenset(borrowed),
        tuple(build.key for build, _ in folders.values() if not build.is_optional),
        is_compiled=makes_more or any(map(_has_extension, code.values())),
    )


def _has_extension(folder: Path) -> bool:
    return any(kinds.is_extension(name) for _, _, names in os.walk(folder) for name in names)


def _variables(today: Today, placement: Placement, base: Interpreter) -> dict[str, str]:
    """Lead the variables that name the user's files, such as PYTHONPATH, to the side's own."""
    environments = [prefix for prefix in base.prefixes if today.top in Path(prefix).parents]

    def moved(text: str) -> str:
        path = Path(text)
        if path.is_absolute() and not path.is_relative_to(today.top):
            path = Path(os.path.realpath(path))  # The shell may have come in through a link.
        if not path.is_relative_to(today.top) or any(map(path.is_relative_to, environments)):
            return text
        own = placement.top / path.relative_to(today.top)
        return str(own) if own.exists() or not path.exists() else text

    variables = {"PWD": str(placement.top / today.prefix)}
    for name, value in os.environ.items():
        own = os.pathsep.join(map(moved, value.split(os.pathsep)))
        if own != value and name != "PWD":
            variables[name] = own
    variables |= building.own_build_folders(placement.top)
    variables[write_guard.PROTECTED] = str(today.top)
    if placement.shared:  # Then every Python of the side is guarded, and not only the first.
        inherited = filter(None, [variables.get("PYTHONPATH") or os.environ.get("PYTHONPATH")])
        variables["PYTHONPATH"] = os.pathsep.join(
            [os.path.dirname(write_guard.__file__), *inherited]
        )
        variables[write_guard.EVERY_PROCESS] = "1"
    return variables
