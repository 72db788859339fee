"""Makes a version of the project ready to run: the working tree, a recorded one, or a commit."""

import os
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.measure.side import Side
from kernelgate.replay import store
from kernelgate.replay.building import built
from kernelgate.replay.caches import cache_folder
from kernelgate.replay.committed_tree import CommittedTree
from kernelgate.replay.errors import SourceUnavailable
from kernelgate.replay.exports import export
from kernelgate.replay.former import FormerSettings
from kernelgate.replay.git import Repository
from kernelgate.replay.identity import covers_whole_project, ids_of, is_inside, read_trees
from kernelgate.replay.trees import REGULAR, Entry, Tree, is_plain_path, is_within
from kernelgate.replay.working_tree import WorkingTree, code_files
from kernelgate.results.model import SourceIdentity
from kernelgate.settings.project import LoggedBenchmark, Project

__all__ = [
    "SourceUnavailable",
    "keep_snapshot",
    "recorded_side",
    "resolve_revision",
    "revision_side",
    "working_side",
]

_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_RECORD_AGAIN = "record it again with `kernelgate baseline`"
_UNSHALLOW = (
    "this clone is shallow; run `git fetch --unshallow` "
    "(in GitHub Actions, check out with `fetch-depth: 0`)"
)


def working_side(project: Project) -> Side:
    """The files on disk now. They run in place, unless the project builds something."""
    trees = _working_trees(project)
    identity = SourceIdentity(ids_of(trees), project.suites, project.sources)
    repository = Repository.find(project.root)
    if repository and (commit := repository.commit("HEAD")):
        try:
            committed = read_trees(project, CommittedTree(repository, commit), _own_paths(project))
        except SourceUnavailable:
            committed = {}
        identity = replace(identity, commit=commit, dirty=ids_of(committed) != identity.trees)
    label = "working tree"
    if identity.commit:
        label += f" at {identity.commit[:7]}" + " with edits" * identity.dirty
    side = _side(project, label, identity, _lay_out(project, label, trees, today=trees))
    return replace(side, logged=tuple(_with_prebuilt(project, side, it) for it in project.logged))


def keep_snapshot(project: Project, side: Side) -> None:
    """Keep the source of a working side, so that it can be replayed here without a commit.

    Call this before measuring: a package that has been edited since is not kept.
    """
    for path, tree in _working_trees(project).items():
        if tree.object_id == side.identity.trees.get(path):
            store.obtain(project, store.Shelf.SNAPSHOTS, tree.object_id, partial(_keep, tree))


def recorded_side(project: Project, identity: SourceIdentity) -> Side:
    """The source that a result file names. Nothing in `identity` is trusted."""
    _require_sound(identity)
    commit = identity.commit if _OBJECT_ID.fullmatch(identity.commit) else ""
    label = f"commit {commit[:7]}" if commit else "recorded source"
    if commit and identity.dirty:
        label += " with edits"
    identity = replace(identity, commit=commit)
    today = _working_trees(project)
    trees = {path: _recorded_tree(project, identity, path, today) for path in identity.trees}
    side = _old_side(project, label, identity, trees, today)
    settings = side.root / "pyproject.toml"
    if not (project.logged and settings.is_file()):
        return side
    return replace(side, logged=FormerSettings(settings.read_bytes()).logged(side.root))


def revision_side(project: Project, revision: str, *, as_declared: bool = False) -> Side:
    """The project at a commit, without the suites and sources that it did not have yet.

    With `as_declared`, the commit's own settings choose its benchmarks, if they name any.
    """
    repository, commit = resolve_revision(project, revision)
    version = CommittedTree(repository, commit)
    former = FormerSettings(version.pyproject())
    sources = [path for path in project.sources if version.exists(path)]
    sources += [p for p in former.paths("sources", version, project.root, ()) if p not in sources]
    todays = [path for path in project.suites if is_inside(project, path)]
    declared = list(former.paths("suites", version, project.root, sources)) if as_declared else []
    suites = list(filter(version.exists, declared or todays))
    installed = [name for name in declared if name not in (*suites, *project.suites)]
    trees = read_trees(project, version, suites + sources)
    identity = SourceIdentity(ids_of(trees), tuple(suites), tuple(sources), commit)
    side = _old_side(project, f"commit {commit[:7]}", identity, trees, _working_trees(project))
    return replace(
        side,
        identity=replace(side.identity, suites=(*side.identity.suites, *installed)),
        logged=former.logged(side.root) if project.logged or as_declared else (),
    )


def resolve_revision(project: Project, revision: str) -> tuple[Repository, str]:
    """The project's repository, and the full id of the commit that a user named."""
    repository = Repository.at(project.root)
    if commit := repository.commit(revision):
        return repository, commit
    problem = f"git knows no commit {revision!r}"
    if repository.shallow:
        raise SourceUnavailable(f"{problem}: {_UNSHALLOW}")
    # With all history at hand this is a mistake, which no fallback should hide.
    raise KernelgateError(f"{problem}; check its spelling, or run `git fetch`")


def _with_prebuilt(project: Project, side: Side, benchmark: LoggedBenchmark) -> LoggedBenchmark:
    """A program that git ignores is not exported. It can stand for today's code, and no other."""
    if benchmark.build or (side.root / benchmark.target).exists():
        return benchmark
    return replace(benchmark, target=str(project.root / benchmark.target))


def _own_paths(project: Project) -> list[str]:
    return [path for path in (*project.suites, *project.sources) if is_inside(project, path)]


def _outside_suites(project: Project) -> list[str]:
    return [suite for suite in project.suites if not is_inside(project, suite)]


def _working_trees(project: Project) -> dict[str, Tree]:
    return read_trees(project, WorkingTree(project.root), _own_paths(project))


def _require_sound(identity: SourceIdentity) -> None:
    if not identity.trees:
        raise SourceUnavailable(
            f"the baseline names no source inside this project; to replay it, {_RECORD_AGAIN}"
        )
    for path, object_id in identity.trees.items():
        if not (is_plain_path(path) and _OBJECT_ID.fullmatch(object_id)):
            raise KernelgateError(
                f"the baseline is damaged: it names the source {path!r} as {object_id!r}; "
                f"{_RECORD_AGAIN}"
            )


def _recorded_tree(
    project: Project, identity: SourceIdentity, path: str, today: Mapping[str, Tree]
) -> Tree:
    object_id = identity.trees[path]
    # Looked up first, since that marks the snapshot as still wanted.
    snapshot = store.find(project, store.Shelf.SNAPSHOTS, object_id)
    if path in today and today[path].object_id == object_id:
        return today[path]
    if snapshot:  # it is copied whole, so one entry that bears its id stands for its files
        algorithm = "sha1" if len(object_id) == 40 else "sha256"
        return Tree({"": Entry(REGULAR, object_id)}, algorithm, partial(_restore, snapshot))
    problem = f"the baseline's version of {path} is not here"
    try:
        repository = Repository.at(project.root)
    except SourceUnavailable as error:
        raise SourceUnavailable(f"{problem}: {error}") from error
    if tree := repository.stored_tree(object_id, path):
        return tree
    for folder in (project.root / path, *(project.root / path).parents):
        if folder != project.root and folder.is_relative_to(project.root):
            submodule = Repository.find(folder) if os.path.exists(folder / ".git") else None
            inner_path = (project.root / path).relative_to(folder).as_posix()
            if submodule and (tree := submodule.stored_tree(object_id, inner_path)):
                return tree
    raise SourceUnavailable(f"{problem}: {_why_missing(repository, identity)}")


def _why_missing(repository: Repository, identity: SourceIdentity) -> str:
    if repository.shallow:
        return _UNSHALLOW
    if identity.dirty or not identity.commit:
        return f"it was recorded from edits that were not committed as they stood; {_RECORD_AGAIN}"
    fetch = f"git fetch origin {identity.commit}"
    if repository.commit(identity.commit):
        fetch = "git submodule update --init --recursive"
    return f"run `{fetch}`, or {_RECORD_AGAIN}"


def _keep(tree: Tree, snapshot: Path) -> None:
    tree.write(snapshot / "source")


def _restore(snapshot: Path, destination: Path) -> None:
    if (snapshot / "source").is_dir():
        shutil.copytree(snapshot / "source", destination, symlinks=True)
    else:
        shutil.copy(snapshot / "source", destination)


def _old_side(
    project: Project,
    label: str,
    identity: SourceIdentity,
    trees: Mapping[str, Tree],
    today: Mapping[str, Tree],
) -> Side:
    if project.build and not {"pyproject.toml", "setup.py"} & trees.keys():
        raise SourceUnavailable(
            f"{label} cannot be built, as its source has no pyproject.toml; "
            f"if the baseline is older than `build = true`, {_RECORD_AGAIN}"
        )
    root = _lay_out(project, label, trees, today)

    def was_replayed(path: str) -> bool:
        if path == ".":  # in place, that would import files that nobody listed
            return root != project.root or path in (*project.suites, *project.sources)
        covered = is_plain_path(path) and any(is_within(path, top) for top in trees)
        return covered and os.path.exists(root / path)

    # What lies outside the replayed trees is today's choice, and never a file's.
    suites = (*filter(was_replayed, identity.suites), *_outside_suites(project))
    sources = tuple(filter(was_replayed, identity.sources))
    return _side(project, label, replace(identity, suites=suites, sources=sources), root)


def _side(project: Project, label: str, identity: SourceIdentity, root: Path) -> Side:
    cache = cache_folder(project, root, identity.trees)
    return built(project, Side(label, Path(sys.executable), root, identity, cache))


def _lay_out(
    project: Project, label: str, trees: Mapping[str, Tree], today: Mapping[str, Tree]
) -> Path:
    """The folder to run `trees` from: the project's own if that holds them, or else an export."""
    builds = covers_whole_project(project)
    if not builds and ids_of(trees) == ids_of(today):
        return project.root
    ignored = _ignored_code(project, today)
    extensions = [path for path in ignored if not path.endswith(".py")]
    if extensions and not builds:
        raise SourceUnavailable(
            f"{extensions[0]} is compiled and not in git, so {label} would run without it; "
            "set `build = true` in [tool.kernelgate]"
        )
    return export(project, trees, [path for path in ignored if path.endswith(".py")])


def _ignored_code(project: Project, today: Mapping[str, Tree]) -> list[str]:
    """Modules among the measured ones that git ignores, such as a generated `_version.py`."""
    known = {Path(top, name) for top, tree in today.items() for name in tree.entries}
    version = WorkingTree(project.root)
    tops = {version.top_level(path) for path in _own_paths(project) if path != "."}
    files = {f.relative_to(project.root) for top in tops for f in code_files(project.root / top)}
    return sorted(file.as_posix() for file in files if known.isdisjoint([file, *file.parents]))
