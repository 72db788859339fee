"""Finds the commits that `bisect` searches and that `backfill` measures."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass

from kernelgate.errors import KernelgateError
from kernelgate.git import tags_by_commit
from kernelgate.results.model import SourceIdentity
from kernelgate.settings.project import Project
from kernelgate.sides.git import Repository
from kernelgate.sides.versions import resolve_revision

_COMMITS_PER_QUERY = 1000
_TICK_SECONDS = 0.001  # It keeps in order the commits of one second, or of a wrong clock.


@dataclass(frozen=True)
class PastCommit:
    id: str
    time: float  # Unix seconds, and later than that of the commit before it
    tags: tuple[str, ...]

    @property
    def title(self) -> str:
        return f"{self.id[:7]} ({', '.join(self.tags)})" if self.tags else self.id[:7]


def past_commits(project: Project, span: str, *, tagged: bool, every: int) -> list[PastCommit]:
    """List the lower end of a range, and then its first parents. A lone revision has no end."""
    lower, dots, upper = span.rpartition("..")
    if "..." in span or not span.strip():
        raise KernelgateError(f"{span!r} is not a range of commits, such as v1.0..main")
    repository, last = resolve_revision(project, upper or "HEAD")
    ids = repository.run("rev-list", "--first-parent", "--reverse", last, "--").split()
    if dots:
        first = resolve_revision(project, lower or "HEAD")[1]
        later = repository.run("rev-list", "--first-parent", "--reverse", f"{first}..{last}", "--")
        ids = [first, *later.split()]
    listing = ("rev-list", "--no-walk=unsorted", "--timestamp", "--stdin")
    seconds = repository.run(*listing, feed="\n".join(ids) + "\n").split()[::2]
    tags, commits, time = tags_by_commit(project.root), [], 0.0
    for place, (commit, own_time) in enumerate(zip(ids, seconds, strict=True)):
        time = max(float(own_time), time + _TICK_SECONDS)
        is_start = bool(dots) and place == 0
        is_due = place % every == 0 or commit == last
        if is_start or (commit in tags if tagged else is_due):
            commits.append(PastCommit(commit, time, tuple(tags.get(commit, ()))))
    if len(commits) < 2:
        kind = "tagged commit" if tagged else "commit"
        raise KernelgateError(f"{span} holds no {kind} after its starting point")
    return commits


def recorded_commit(project: Project, source: SourceIdentity, file: str, tip: str) -> str | None:
    """Find the commit in `tip`'s history that best stands for the `source` of the result `file`.

    The file's own label will not do: it names the commit before any edits that were measured, and
    one that a rebase or a squash merge has since replaced.
    """
    repository, last = resolve_revision(project, tip)
    # A side branch can hold the same source long after the main line has moved on.
    for scope in ("--first-parent", "--topo-order"):
        commits = repository.run("rev-list", scope, last).split()
        if found := _first_holding(repository, commits, source.trees):
            return found
    if source.commit in commits and not source.dirty:  # Its ids may lie behind a link.
        return source.commit
    if repository.run("status", "--porcelain", "--", file):
        return None  # The committed file is another baseline.
    return repository.run("rev-list", "-1", last, "--", file).strip() or None


def line_between(project: Project, good: str, bad: str) -> list[str]:
    """List the commits from `good` to `bad` inclusive. A merge stands for its whole branch."""
    repository, first = resolve_revision(project, good)
    _, last = resolve_revision(project, bad)
    descendants = set(repository.run("rev-list", "--ancestry-path", f"{first}..{last}").split())
    if not descendants:
        remedy = (
            "this clone is shallow, so run `git fetch --unshallow`"
            if repository.shallow
            else "pass an ancestor of it as --good; `git merge-base` finds one"
        )
        raise KernelgateError(f"{bad} does not come after {good}; {remedy}")
    line = repository.run("rev-list", "--first-parent", "--reverse", f"{first}..{last}").split()
    return [first, *(commit for commit in line if commit in descendants)]


def merged_lines(project: Project, commit: str, good: str) -> list[list[str]]:
    """List the lines of commits that `commit` adds to `good`, if it merges exactly two."""
    repository = Repository.at(project.root)
    parents = repository.run("rev-parse", f"{commit}^@").split()
    if len(parents) != 2:
        return []
    lines = []
    for parent, other in (parents[::-1], parents):
        # It fails for unrelated histories, and for a side with no commits of its own.
        with contextlib.suppress(KernelgateError):
            start = repository.run("merge-base", parent, other).strip()
            if not repository.run("rev-list", "-1", f"{parent}..{good}"):
                start = good  # It lies on this side, and what came before it is accepted.
            lines.append(line_between(project, start, parent))
    return lines


def describe(project: Project, commit: str) -> str:
    """Return the commit's short id and its subject."""
    return Repository.at(project.root).run("rev-list", "-1", "--oneline", commit, "--").strip()


def _first_holding(
    repository: Repository, commits: list[str], ids: Mapping[str, str]
) -> str | None:
    """Return the first of `commits` in which every path has its id."""
    if not ids or any("\n" in path for path in ids):  # git reads one name a line.
        return None
    wanted = list(ids.values())
    for start in range(0, len(commits), _COMMITS_PER_QUERY):
        batch = commits[start : start + _COMMITS_PER_QUERY]
        names = "".join(f"{commit}:{repository.prefix}{path}\n" for commit in batch for path in ids)
        found = repository.run("cat-file", "--batch-check=%(objectname)", feed=names).split("\n")
        for index, commit in enumerate(batch):
            if found[index * len(ids) : (index + 1) * len(ids)] == wanted:
                return commit
    return None
