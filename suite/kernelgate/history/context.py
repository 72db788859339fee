"""What the repository knows of a history's commits: their tags, and their addresses on the web."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernelgate.git import GitFailed, run_git, tags_by_commit
from kernelgate.history.series import RunInfo

_COMMIT = re.compile(r"[0-9a-f]{7,64}")
# The user and the port are left out, as the first may be a token and the second is git's.
_REMOTE = re.compile(
    r"(?:(?:https?|ssh|git)://(?:[^/]*@)?|[\w.-]+@)([\w.-]+\.[a-z]+)(?::\d+)?[:/]"
    r"([\w.~/-]+?)(?:\.git)?/?"
)


@dataclass(frozen=True)
class Context:
    name: str = ""  # of the repository
    address: str = ""
    tags_by_commit: Mapping[str, Sequence[str]] = field(default_factory=dict)
    tags: Sequence[tuple[str, float]] = ()  # with the time at which to draw each

    def commit_address(self, commit: str) -> str:
        is_known = self.address and _COMMIT.fullmatch(commit)
        return f"{self.address}/commit/{commit}" if is_known else ""

    def range_address(self, old: str, new: str) -> str:
        """GitHub, GitLab and Gitea all answer to this form."""
        is_range = old != new and self.commit_address(old) and self.commit_address(new)
        return f"{self.address}/compare/{old[:12]}...{new[:12]}" if is_range else ""


def context_of(folder: Path, entries: Sequence[RunInfo]) -> Context:
    """Return an empty one unless the repository at `folder` holds commits of the history."""

    def git(*words: str, lines: Sequence[str] = ()) -> str:
        feed = "".join(f"{line}\n" for line in lines).encode()
        return run_git(folder, *words, feed=feed).decode(errors="replace").strip()

    commits = [entry.commit for entry in entries if _COMMIT.fullmatch(entry.commit)]
    with contextlib.suppress(GitFailed):
        if "commit" not in git("cat-file", "--batch-check=%(objecttype)", lines=commits).split():
            return Context()
        tagged = tags_by_commit(folder)
        listing = git("rev-list", "--no-walk", "--timestamp", "--tags").split()
        times = dict(zip(listing[1::2], map(float, listing[::2]), strict=True))
        times |= {entry.commit: entry.start_time for entry in reversed(entries) if entry.start_time}
        first, last = entries[0].start_time or 0, entries[-1].start_time or 0
        tags = [(names[0], times[commit]) for commit, names in tagged.items() if commit in times]
        remote = _REMOTE.fullmatch(git("config", "--default=", "remote.origin.url"))
        return Context(
            remote[2].rpartition("/")[2] if remote else "",
            f"https://{remote[1]}/{remote[2]}" if remote else "",
            tagged,
            sorted((tag for tag in tags if first <= tag[1] <= last), key=lambda tag: tag[1]),
        )
    return Context()
