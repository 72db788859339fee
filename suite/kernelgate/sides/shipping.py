"""Carries the sides of a run to a machine that shares no files with this one."""

import contextlib
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.files import remove
from kernelgate.judge.model import Difference
from kernelgate.measure.side import Side
from kernelgate.settings.interpreter import interpreter_at
from kernelgate.settings.project import LoggedBenchmark, Project
from kernelgate.sides import building, packages
from kernelgate.sides.checkout import Checkout, File, Layout, link_target
from kernelgate.sides.compiled_code import shared_folder, surroundings
from kernelgate.sides.contents import modified_seconds
from kernelgate.sides.distributions import Build, Own, own_distributions
from kernelgate.sides.environments import Assembly, pinned_packages, recorded_environment
from kernelgate.sides.errors import EnvironmentUnavailable
from kernelgate.sides.git import Repository
from kernelgate.sides.hashes import Hashes
from kernelgate.sides.snapshots import Blobs
from kernelgate.sides.store import Kind, Store, key_of
from kernelgate.sides.today import Today
from kernelgate.sides.trees import EXECUTABLE, LINK, Entry, Listing
from kernelgate.sides.version import NOT_INSTALLED, PYTHON, Environment
from kernelgate.sides.working_tree import read_folder

MAX_BYTES = 1 << 30
_PARCEL_BYTES = 8 << 20
# git's metadata does not travel, so these build back-ends cannot ask it for a version.
_VERSION_VARIABLES = {"SETUPTOOLS_SCM_PRETEND_VERSION": "0", "PDM_BUILD_SCM_VERSION": "0"}

_stores: dict[Path, list[Store]] = {}  # those that a worker holds open, by its home


@dataclass(frozen=True)
class _Cargo:
    side: Side
    files: Listing  # by their paths in the repository
    sources: Mapping[Entry, Path]  # where their content lies
    own: Sequence[Own]  # the packages to build from them
    python: str
    packages: Mapping[str, str]


@dataclass(frozen=True)
class Shipment:
    """Names every file by its content, so that a machine asks only for those that it lacks."""

    project: Project
    cargoes: Sequence[_Cargo]

    def sources(self) -> dict[Entry, Path]:
        return {entry: file for cargo in self.cargoes for entry, file in cargo.sources.items()}


@dataclass(frozen=True)
class Arrival:
    project: Project
    sides: Sequence[Side]
    differences: Sequence[Difference] = ()  # from the sender's environment to this one
    obstacle: str = ""  # to making the two alike


def ignored_files(today: Today) -> set[str]:
    """List the files that stay here unless a case needs them, since they may hold secrets."""
    unversioned = today.unversioned
    return (unversioned.files.keys() | unversioned.shared) - today.untracked


def pack(today: Today, sides: Sequence[Side], needed: Collection[str]) -> Shipment:
    """List the sides' files, with the untracked ones and those ignored ones that are `needed`."""
    project = today.project
    outside = (suite for suite in project.suites if os.path.isabs(suite))
    if suite := next(outside, None):
        raise KernelgateError(f"{suite} lies outside the project, and cannot be sent")
    loose = (today.unversioned.files.keys() | today.unversioned.shared) & today.untracked
    cargoes = [_cargo(today, side, [*loose, *needed]) for side in sides]
    shipment = Shipment(project, cargoes)
    sizes = {file: file.stat().st_size for file in shipment.sources().values()}
    if (total := sum(sizes.values())) > MAX_BYTES:
        raise KernelgateError(
            f"the project's files come to {total >> 20} MiB, and at most {MAX_BYTES >> 20} MiB can "
            f"be sent; the largest is {max(sizes, key=sizes.__getitem__).name}"
        )
    today.hashes.save()
    return shipment


def lacking(home: Path, shipment: Shipment) -> list[Entry]:
    """Return the files whose content `home` does not hold, and delete those of earlier runs."""
    with _blobs_in(home) as blobs:
        entries = shipment.sources().keys()
        for blob in {blob.path for blob in os.scandir(blobs.folder)} - set(
            map(blobs.path_of, entries)
        ):
            remove(blob)
        return [entry for entry in entries if not blobs.has(entry)]


def parcels(shipment: Shipment, entries: Collection[Entry]) -> Iterator[dict[Entry, bytes]]:
    sources, parcel, size_bytes = shipment.sources(), {}, 0
    for count, entry in enumerate(entries, start=1):
        parcel[entry] = sources[entry].read_bytes()
        size_bytes += len(parcel[entry])
        if size_bytes >= _PARCEL_BYTES or count == len(entries):
            yield parcel
            parcel, size_bytes = {}, 0


def receive(home: Path, parcel: Mapping[Entry, bytes]) -> None:
    with _blobs_in(home) as blobs:
        for entry, content in parcel.items():
            with tempfile.NamedTemporaryFile(dir=home) as file:
                file.write(content)
                file.flush()
                if not blobs.add(file.name, entry):
                    raise KernelgateError("a file changed or was damaged on its way; run again")


def unpack(home: Path, shipment: Shipment) -> Arrival:
    """Lay out the sides below `home`, with their environments and builds, until `release`."""
    store, owner = Store(home, home), replace(shipment.project, root=home, python=None)
    _stores.setdefault(home, []).append(store)
    environments, obstacle = _environments(store, owner, shipment.cargoes)
    with _blobs_in(home) as blobs:
        pairs = zip(shipment.cargoes, environments, strict=True)
        sides = [_arrived(store, owner, blobs, cargo, environment) for cargo, environment in pairs]
    project = replace(shipment.project, root=sides[-1].root, python=sides[-1].python)
    wanted, found = shipment.cargoes[-1], project.interpreter
    differences = packages.changed_packages(found, wanted.packages)
    if found.name != wanted.python:
        differences.insert(0, Difference(PYTHON, wanted.python, found.name))
    return Arrival(project, sides, differences, obstacle)


def release(home: Path) -> None:
    for store in _stores.pop(home, ()):
        store.close()


@contextlib.contextmanager
def _blobs_in(home: Path) -> Iterator[Blobs]:
    (home / "blobs").mkdir(exist_ok=True)
    hashes = Hashes(home / "hashes")
    yield Blobs(home / "blobs", hashes)
    hashes.save()


def _cargo(today: Today, side: Side, loose: Collection[str]) -> _Cargo:
    if repository := Repository.rooted_at(side.top):
        names = repository.records("ls-files")
    else:
        names = list(side.identity.trees)
    # Of these, the large ones are links to the user's own.
    places = {name: (side.top / name).resolve() for name in loose}
    places |= {name: side.top / name for name in names}
    for benchmark in side.logged:
        if os.path.isabs(benchmark.target):
            places[os.path.relpath(benchmark.target, today.top)] = Path(benchmark.target)
    files, sources = {}, {}
    for name, place in places.items():
        for inner, entry in read_folder(place, None, "sha1", today.hashes).items():
            files[f"{name}/{inner}".removesuffix("/")] = entry
            if entry.mode != LINK:
                sources[entry] = place / inner
    project = today.prefix.removesuffix("/")
    installed = own_distributions(today, today.project.interpreter)
    own = [
        distribution
        for distribution in installed
        if distribution.folder != project and distribution.name != packages.HARNESS
    ]
    own = [distribution for distribution in own if (side.top / distribution.folder).is_dir()]
    interpreter = interpreter_at(side.python)
    versions = packages.all_package_versions(interpreter)
    built = [Own("", project)] if side.installed else []
    return _Cargo(side, files, sources, [*built, *own], interpreter.name, versions)


def _arrived(
    store: Store, owner: Project, blobs: Blobs, cargo: _Cargo, environment: Environment
) -> Side:
    side, base = cargo.side, interpreter_at(environment.python)
    checkout, layout = Checkout(store, side.top.name), Layout()
    top, root = checkout.top, checkout.top / side.prefix
    for path, entry in cargo.files.items():
        if entry.mode == LINK:
            layout.links[path] = link_target(path, entry.link_target, side.top, top)
        else:
            seconds, is_executable = (
                modified_seconds(path, entry.content_id),
                entry.mode == EXECUTABLE,
            )
            layout.files[path] = File(repr(entry), blobs.path_of(entry), is_executable, seconds)
    hidden = [name for name, pin in side.pins.items() if pin == NOT_INSTALLED]
    pinned = pinned_packages(store, owner, base, environment)
    assembly = Assembly(base, side.original or side.top, top, pinned, hidden)
    variables = building.own_build_folders(top)

    def lay_out() -> None:
        checkout.update(layout)
        if owner.prepare:
            building.prepare(owner, side.label, root, str(assembly.python(store, owner)), variables)

    key = key_of(map(str, sorted(cargo.files.items())))
    built = [
        building.built(
            *(store, owner, Build(own, key_of([key, own.folder])), side.label, top, base),
            *(_VERSION_VARIABLES | variables, lay_out),
        )
        for own in cargo.own
    ]
    lay_out()
    python = replace(assembly, overlays=[*built, *pinned]).python(store, owner)
    code_key = key_of([key, str(top), str(python), surroundings(base)])
    return replace(
        side,
        python=python,
        root=root,
        cache_folder=store.obtain(Kind.COMPILED, code_key),
        shared_folder=shared_folder(store),
        installed=built[0] if side.installed else None,
        logged=tuple(_with_own_target(side, logged) for logged in side.logged),
        scripts_folder=Path(base.scripts_folder),
        variables=variables,
    )


def _with_own_target(side: Side, benchmark: LoggedBenchmark) -> LoggedBenchmark:
    target, root = Path(benchmark.target), (side.original or side.top) / side.prefix
    return (
        replace(benchmark, target=str(target.relative_to(root)))
        if target.is_absolute()
        else benchmark
    )


def _environments(
    store: Store, owner: Project, cargoes: Sequence[_Cargo]
) -> tuple[list[Environment], str]:
    """Come as near to the sender's environment as will work, and say what stood in the way."""
    obstacle = ""
    # A difference between the sides is what is being measured, so it must not be lost.
    has_one_python = len({cargo.python for cargo in cargoes}) == 1
    for own_python in (False, True) if has_one_python else (False,):
        try:
            found = [
                recorded_environment(
                    store, owner, "" if own_python else cargo.python, cargo.packages
                )
                for cargo in cargoes
            ]
            for environment in found:
                pinned_packages(store, owner, interpreter_at(environment.python), environment)
        except EnvironmentUnavailable as error:
            obstacle = str(error)
        else:
            return found, obstacle
    if not has_one_python or any(cargo.packages != cargoes[0].packages for cargo in cargoes):
        raise KernelgateError(f"cannot give each side its own environment: {obstacle}")
    return [Environment()] * len(cargoes), obstacle
