"""Makes pytest's command line from a project's configuration, less what spoils a measurement."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from _pytest.config.findpaths import load_config_dict_from_file

# In pytest's order of preference.
_CONFIGURATION_FILES = (
    *("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"),
    *("pyproject.toml", "tox.ini", "setup.cfg"),
)
# Of `addopts`, only what decides how tests are imported and run is kept. Any other option may
# belong to a plugin that traces, repeats, distributes or deselects them.
_KEPT_WITH_VALUE = ("-p", "-o", "--override-ini", "--import-mode", "--asyncio-mode", "--ds", "--dc")
_NEEDED_PLUGINS = ("no:benchmark", "no:codspeed", "no:cacheprovider", "no:terminal")
DISABLE_GC = "--benchmark-disable-gc"


def configuration(root: Path, suite: Path) -> tuple[Path, list[str]]:
    """Return the configuration file that applies to `suite`, and the words of its `addopts`.

    pytest's own search would go on above `root`, and so from an export into today's project.
    """
    for folder in (suite, *suite.parents):
        for file in (folder / name for name in _CONFIGURATION_FILES):
            if file.is_file() and (settings := load_config_dict_from_file(file)) is not None:
                added: Any = settings.get("addopts", ())
                added = getattr(added, "value", added)  # pytest 9 wraps it
                return file, shlex.split(added) if isinstance(added, str) else list(added)
        if folder == root:
            break
    return Path(os.devnull), []


def command_line(
    root: Path, suite: Path, file: Path, added: Sequence[str], cache: Path
) -> list[str]:
    top = root if suite.is_relative_to(root) else suite if suite.is_dir() else suite.parent
    return [
        *kept_options(added),
        *("-c", str(file), f"--rootdir={top}", f"--confcutdir={top}"),
        *("-o", "addopts=", "-o", f"cache_dir={cache}"),
        # Rewritten assertions are cached in the checkout, where stale ones would be trusted.
        "--assert=plain",
        "--capture=no",
        "--quiet",
        str(suite),
    ]


def kept_options(added: Sequence[str]) -> Iterator[str]:
    words = iter(added)
    for word in words:
        if word.startswith("--"):
            option, _, value = word.partition("=")
        else:
            option, value = word[:2], word[2:]
        if option in _KEPT_WITH_VALUE:
            value = value or next(words, "")
            if value not in _NEEDED_PLUGINS:
                yield from (option, value)
