"""The line of commits between two revisions."""

from kernelgate.errors import KernelgateError
from kernelgate.project import Project
from kernelgate.replay.git import Repository
from kernelgate.replay.sides import resolve_revision


def line_between(project: Project, good: str, bad: str) -> list[str]:
    """From `good` to `bad`, both included, with each merged branch standing as its merge."""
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


def merged_line(project: Project, commit: str) -> list[str]:
    """The branch that `commit` merges, from where it forked; empty unless it merges just one."""
    repository = Repository.at(project.root)
    parents = repository.run("rev-parse", f"{commit}^@").split()
    if len(parents) != 2:
        return []
    try:
        return line_between(project, repository.run("merge-base", *parents).strip(), parents[1])
    except KernelgateError:  # unrelated histories, or a branch with no commits of its own
        return []


def describe(project: Project, commit: str) -> str:
    """A short id and the subject."""
    return Repository.at(project.root).run("rev-list", "-1", "--oneline", commit, "--").strip()
