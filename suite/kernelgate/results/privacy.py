"""Result files get committed, so they must not tell where, or by whom, they were made."""

import os
import re

_ABSOLUTE_PATH = re.compile(r"(?<![\w./~)\]>-])/[\w.-]++/[\w./+@-]*+")


def without_absolute_paths(text: str) -> str:
    """Make paths relative to the working or home folder; of others, keep the last part."""
    return _ABSOLUTE_PATH.sub(_shorten, text) if "/" in text else text


def _shorten(found: re.Match[str]) -> str:
    path = found[0]
    if not os.path.isdir(path[: path.index("/", 1)]):
        return path  # not a path at all, but something like the filter "/8/16"
    for folder, short in ((os.getcwd(), "."), (os.path.expanduser("~"), "~")):
        if f"{path}/".startswith(f"{folder}/"):
            return short + path.removeprefix(folder)
    return f".../{os.path.basename(path)}"
