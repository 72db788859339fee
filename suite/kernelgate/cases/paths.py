"""Takes this machine's folders out of text, so that it is alike on both sides and names nobody."""

import functools
import os
import re
import sys

TOP = "KERNELGATE_TOP"  # The driver sets these for a side: the top of its repository,
ROOT = "KERNELGATE_ROOT"  # its project's folder, and its temporary folder.
SCRATCH = "KERNELGATE_SCRATCH"
# Both sides and later runs get this folder, for files that are named by all that made them.
SHARED_CACHE = "KERNELGATE_SHARED_CACHE"


def portable(text: str) -> str:
    """Shorten the paths in a name, an answer or a message of this process."""
    return without_folders(text, *_own_folders())


def without_folders(
    text: str, root: str = "", top: str = "", scratch: str = "", environment: str = ""
) -> str:
    if os.sep not in text:
        return text
    pattern, names = _replacements(os.path.expanduser("~"), root, top, scratch, environment)

    def shortened(found: re.Match[str]) -> str:
        name = names[found[1]]
        return "" if name == "." and found[2] else name + found[2]

    return pattern.sub(shortened, text) if names else text


@functools.cache
def _own_folders() -> tuple[str, ...]:
    folders = tuple(os.environ.get(name, "") for name in (ROOT, TOP, SCRATCH))
    return (*folders, sys.prefix if sys.prefix != sys.base_prefix and folders[0] else "")


@functools.cache
def _replacements(
    home: str, root: str, top: str, scratch: str, environment: str
) -> tuple[re.Pattern[str], dict[str, str]]:
    names = {
        home: "~",
        os.path.realpath(home): "~",
        scratch: "$TMPDIR",
        environment: "$VIRTUAL_ENV",
    }
    names |= {top: os.path.relpath(top, root), root: "."} if root else {}
    names = {
        folder.rstrip(os.sep): label
        for folder, label in names.items()
        if folder.strip(os.sep + "~")
    }
    folders = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.compile(rf"(?<![\w.-])({folders})(/|(?![\w-]|\.\w))"), names
