"""Finds the version that a commit or a result file stands for."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.results.model import SourceIdentity
from kernelgate.settings.project import Project
from kernelgate.sides import descriptions
from kernelgate.sides.committed_tree import CommittedTree
from kernelgate.sides.contents import Contents
from kernelgate.sides.descriptions import Files
from kernelgate.sides.errors import RECORD_AGAIN, SourceUnavailable
from kernelgate.sides.former import FormerSettings
from kernelgate.sides.git import Repository, repositories_around
from kernelgate.sides.identity import conftests_above, ids_of, is_baseline, is_inside, read_trees
from kernelgate.sides.today import Today, is_recorded_untracked
from kernelgate.sides.trees import (
    SUBMODULE,
    Entry,
    Listing,
    Tree,
    entries_under,
    flatten,
    folders_of,
    is_plain_path,
    is_within,
)
from kernelgate.sides.version import Environment, Version
from kernelgate.worker.frameworks import FRAMEWORKS

_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_UNSHALLOW = (
    "this clone is shallow; run `git fetch --unshallow` "
    "(in GitHub Actions, check out with `fetch-depth: 0`)"
)


def resolve_revision(project: Project, revision: str) -> tuple[Repository, str]:
    """Return the project's repository, and the full id of the commit that a user named."""
    repository = Repository.at(project.root)
    if commit := repository.commit(revision):
        return repository, commit
    problem = f"git knows no commit {revision!r}"
    if repository.shallow:
        raise SourceUnavailable(f"{problem}: {_UNSHALLOW}")
    # With all history at hand this is a mistake, which no fallback should hide.
    raise KernelgateError(f"{problem}; check its spelling, or run `git fetch`")


def revision_version(today: Today, revision: str, *, as_declared: bool = False) -> Version:
    """Return the repository at a commit, without the suites and sources that it did not have yet.

    With `as_declared`, the commit's own settings choose its benchmarks, if they name any.
    """
    project = today.project
    repository, commit = resolve_revision(project, revision)
    whole = today.repository or repository
    whole.prefetch([commit])
    tree = CommittedTree(repository, commit)
    former = FormerSettings(tree.pyproject())
    sources = [path for path in project.sources if tree.exists(path)]
    sources += [
        path for path, _ in former.paths("sources", tree, project, ()) if path not in sources
    ]
    todays = [path for path in project.suites if is_inside(project, path)]
    declared = dict(former.paths("suites", tree, project, sources)) if as_declared else {}
    suites = list(filter(tree.exists, declared or todays))
    installed = [name for name in declared if name not in (*suites, *project.suites)]
    frameworks = {
        suite: framework
        for suite, framework in (declared or project.frameworks).items()
        if framework
    }
    trees = read_trees(
        project, tree, [*suites, *sources, *conftests_above(frameworks, tree.exists)]
    )
    measured = {today.prefix + path for path in trees}
    identity = SourceIdentity(
        ids_of(trees),
        tuple(suites),
        tuple(sources),
        commit,
        data=descriptions.describe_commit(whole, today.prefix, commit, measured),
        frameworks=frameworks,
    )
    listing = whole.listing("-r", commit) if today.prefix else tree.entries
    others = descriptions.with_submodules(whole, listing, measured)
    version = _version(today, f"commit {commit[:7]}", identity, trees, others)
    return replace(
        version,
        identity=replace(version.identity, suites=(*version.identity.suites, *installed)),
        # If today has no logged benchmarks, the old ones are only listed, as missing.
        logged=former.logged(project.root) if project.logged or as_declared else (),
        # Both sides run today's words. Those that only the commit declares are listed, as missing.
        commands={**(former.commands() if as_declared else {}), **project.commands},
        borrowed_commands=_borrowed_commands(project, former),
    )


def recorded_version(today: Today, identity: SourceIdentity, file: Path | None = None) -> Version:
    """Return the source that the result `file` names. Nothing in `identity` is trusted."""
    _require_sound(identity)
    commit = identity.commit if _OBJECT_ID.fullmatch(identity.commit) else ""
    label = f"commit {commit[:7]}" if commit else "recorded source"
    if commit and identity.dirty:
        label += " with edits"
    identity, project, repository = (
        replace(identity, commit=commit),
        today.project,
        today.repository,
    )
    if repository:
        repository.prefetch([*identity.trees.values(), *descriptions.ids_in(identity)])
    untracked = _ThenUntracked(today, identity, file)
    # If a submodule is not checked out, the new side does without it too.
    paths = [path for path in identity.trees if not is_within(today.prefix + path, today.absent)]
    trees = {path: _recorded_tree(today, identity, path, untracked) for path in paths}
    others = Files({})
    if repository:
        kept = today.snapshots.find(descriptions.key_of_edits(identity)) or {}
        others = descriptions.recorded(repository, today.prefix, identity, today.files, kept)
    others.entries.update(
        (p, entry) for p, entry in untracked.files.items() if p not in others.entries
    )
    version = _version(today, label, identity, trees, others)
    if not (project.logged or project.commands):
        return version
    former = FormerSettings(Contents(today).read(version.files, f"{today.prefix}pyproject.toml"))
    return replace(
        version,
        logged=former.logged(project.root) if project.logged else (),
        borrowed_commands=_borrowed_commands(project, former),
    )


class _ThenUntracked:
    """Finds the files that were untracked when a result was recorded, of which it holds no id."""

    def __init__(self, today: Today, identity: SourceIdentity, file: Path | None) -> None:
        self._today, self._identity, self._file = today, identity, file

    @cached_property
    def files(self) -> Listing:
        """List them as a snapshot has them, or else as they were committed with the result."""
        if not (key := self._identity.data.get(descriptions.UNTRACKED)):
            return {}
        today = self._today
        if kept := today.snapshots.find(key):
            # Data that is still untracked stays today's.
            return {
                p: entry
                for p, entry in kept.items()
                if entry.content_id or p not in today.untracked
            }
        trees = {today.prefix + path for path in self._identity.trees}
        return {
            path: entry
            for path, entry in self._added.items()
            if not (is_within(path, trees) and is_recorded_untracked(path, entry))
        }

    def tree(self, path: str) -> Tree | None:
        """Return what was committed at `path` with the result, less the untracked files."""
        entries = {p: entry for p, entry in self._committed.items() if p not in self.files}
        found = entries_under(entries, self._today.prefix + path)
        return Tree(found) if found else None

    @cached_property
    def _commit(self) -> str:
        """Return the commit that last changed the result file, if there is one."""
        today, file = self._today, self._file and self._file.resolve()
        # A shallow clone's first commit seems to change every file.
        if not (today.repository and today.commit and file) or today.repository.shallow:
            return ""
        if not file.is_relative_to(today.top):
            return ""
        return today.repository.run("rev-list", "-1", "HEAD", "--", str(file)).strip()

    @cached_property
    def _committed(self) -> Listing:
        return self._listing(self._commit)

    @cached_property
    def _added(self) -> dict[str, Entry]:
        if not self._commit:
            return {}
        before = self._listing(self._identity.commit) or self._listing(f"{self._commit}^")
        added = (item for item in self._committed.items() if item[0] not in before)
        return {path: entry for path, entry in added if entry.mode != SUBMODULE}

    def _listing(self, revision: str) -> Listing:
        repository = self._today.repository
        commit = repository and revision and repository.commit(revision)
        return repository.listing("-r", commit) if repository and commit else {}


def _borrowed_commands(project: Project, former: FormerSettings) -> tuple[str, ...]:
    declared = former.commands()
    return tuple(name for name, words in project.commands.items() if declared.get(name) != words)


def _require_sound(identity: SourceIdentity) -> None:
    if not identity.trees:
        raise SourceUnavailable(
            f"the baseline names no source inside this project; to replay it, {RECORD_AGAIN}"
        )
    if unknown := sorted(set(identity.frameworks.values()) - FRAMEWORKS.keys()):
        raise SourceUnavailable(f"the baseline's suites are for {unknown[0]!r}; {RECORD_AGAIN}")
    for path, object_id in identity.trees.items():
        if not (is_plain_path(path) and _OBJECT_ID.fullmatch(object_id)):
            raise KernelgateError(
                f"the baseline is damaged: it names the source {path!r} as {object_id!r}; "
                f"{RECORD_AGAIN}"
            )


def _recorded_tree(
    today: Today, identity: SourceIdentity, path: str, untracked: _ThenUntracked
) -> Tree:
    object_id, project = identity.trees[path], today.project
    if path in today.trees and today.trees[path].object_id == object_id:
        return today.trees[path]
    if snapshot := today.snapshots.find(object_id):
        return Tree(snapshot)
    problem = f"the baseline's version of {path} is not here"
    try:
        repository = today.repository or Repository.at(project.root)
    except SourceUnavailable as error:
        raise SourceUnavailable(f"{problem}: {error}") from error
    submodules = map(Repository.find, repositories_around(project.root.resolve(), path)[:-1])
    for holder in (repository, *submodules):
        if holder and (tree := holder.stored_tree(object_id)):
            return tree
    if untracked.files and (tree := untracked.tree(path)) and tree.object_id == object_id:
        return tree
    raise SourceUnavailable(f"{problem}: {_why_missing(repository, identity)}")


def _why_missing(repository: Repository, identity: SourceIdentity) -> str:
    if repository.shallow:
        return _UNSHALLOW
    if identity.dirty or not identity.commit:
        return f"it was recorded from edits that were not committed as they stood; {RECORD_AGAIN}"
    fetch = f"git fetch origin {identity.commit}"
    if repository.commit(identity.commit):
        fetch = "git submodule update --init --recursive"
    return f"run `{fetch}`, or {RECORD_AGAIN}"


def _version(
    today: Today, label: str, identity: SourceIdentity, trees: Mapping[str, Tree], others: Files
) -> Version:
    project, prefix = today.project, today.prefix
    if project.build and not {"pyproject.toml", "setup.py"} & trees.keys():
        raise SourceUnavailable(
            f"{label} cannot be built, as its source has no pyproject.toml; "
            f"if the baseline is older than `build = true`, {RECORD_AGAIN}"
        )
    own = flatten(trees)
    files = {path: entry for path, entry in others.entries.items() if not is_baseline(path, prefix)}
    if others.unknown:  # Today's files stand in, and may not be read.
        files = {
            path: entry for path, entry in files.items() if not is_within(path, others.unknown)
        }
        files |= {
            path: entry for path, entry in today.files.items() if is_within(path, others.unknown)
        }
    # A baseline is committed together with the source that it identifies, so it is no part of it.
    baselines = (path for path in today.files if is_baseline(path, prefix))
    files |= {path: today.files[path] for path in baselines if not is_within(path, today.measured)}
    files |= {prefix + path: entry for path, entry in own.items()}
    present = own.keys() | folders_of(own)

    def was_replayed(path: str) -> bool:
        if path == ".":  # Otherwise that would import files that nobody listed.
            return today.is_whole or path in (*project.suites, *project.sources)
        leads_on = is_within(path, own)  # through a link
        return is_plain_path(path) and is_within(path, trees) and (path in present or leads_on)

    # What lies outside the project is today's choice, and never a file's.
    outside = [suite for suite in project.suites if not is_inside(project, suite)]
    outer = set(today.outer_suites)
    lacking = {str(today.top / suite) for suite in outer if not entries_under(files, suite)}
    suites = (*filter(was_replayed, identity.suites), *(s for s in outside if s not in lacking))
    frameworks = {
        suite: framework
        for suite in suites
        if (framework := (project if suite in outside else identity).frameworks.get(suite))
    }
    sources = tuple(filter(was_replayed, identity.sources))
    return Version(
        label,
        replace(identity, suites=suites, sources=sources, frameworks=frameworks),
        files,
        prefix,
        Environment(project.python),
        frozenset(others.unknown),
        frozenset(others.lost_submodules),
        today.outer_suites,
        commands=project.commands,
    )
