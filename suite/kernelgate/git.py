"""Runs git, unaffected by hooks, the user's language and the state of a calling hook."""

import os
from collections.abc import Mapping
from pathlib import Path

from kernelgate.children import ChildFailed, ProgramMissing, run_child
from kernelgate.errors import KernelgateError

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.safecrlf=false",
    "core.splitIndex=false",  # Otherwise a scratch index leaves its other half in .git.
)
# A hook inherits these, and they would point every command at the hook's own repository.
_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C"}


class GitFailed(KernelgateError):
    """git is missing, finds no repository, or refuses a command."""


def run_git(
    folder: Path,
    *words: str,
    feed: bytes = b"",
    settings: tuple[str, ...] = (),
    variables: Mapping[str, str] | None = None,
) -> bytes:
    """Run git in `folder`, and return its output. Each of `settings` is a `name=value`."""
    environment = {name: value for name, value in os.environ.items() if name not in _LOCATIONS}
    options = [word for setting in (*_SETTINGS, *settings) for word in ("-c", setting)]
    try:
        return run_child(
            ["git", "-C", folder, *options, *words],
            environment={**environment, **_VARIABLES, **(variables or {})},
            feed=feed,
        )
    except ProgramMissing as error:
        raise GitFailed(f"{error}; install it, and work in a `git clone` of the project") from error
    except ChildFailed as error:
        reason = " ".join(str(error).split())
        if "not a git repository" in reason:
            raise GitFailed(
                f"{folder} is not in a git repository; work in a `git clone` of the project"
            ) from error
        raise GitFailed(f"`git {words[0]}` failed: {reason}") from error


def tags_by_commit(folder: Path) -> dict[str, list[str]]:
    tags: dict[str, list[str]] = {}
    columns = "--format=%(refname:strip=2) %(objectname) %(*objectname)"
    for line in run_git(folder, "for-each-ref", columns, "refs/tags").splitlines():
        name, target, annotated = os.fsdecode(line).split(" ")
        tags.setdefault(annotated or target, []).append(name)
    return tags
