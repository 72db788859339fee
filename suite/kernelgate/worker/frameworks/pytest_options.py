"""Makes pytest's command line from a project's configuration, less what spoils a measurement."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from _pytest.config.findpaths import load_config_dict_from_file

# In pytest's order of preference.
_CONFIGURATION_FILES = (
    *("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"),
    *("pyproject.toml", "tox.ini", "setup.cfg"),
)
# All else in `addopts` is kept. A project's own option may choose what is timed.
_SPOILING = re.compile(
    # These trace the code.
    r"--(cov|no-cov|memray|typeguard|testmon|benchmark-cprofile)(-.*)?|--profile-svg"
    # These distribute, repeat or interrupt tests.
    r"|-[ndf]|--(numprocesses|maxprocesses|dist|tx|max-worker-restart|looponfail|forked)"
    r"|--(no-)?loadscope-reorder|--(count|repeat-scope|only-rerun|pdb|trace)"
    r"|--reruns?(-.*)?|--(session-)?timeout|--timeout[-_](method|disable-debugger-detection)"
    # These keep benchmarks from running, or make that depend on an earlier run.
    r"|--(benchmark-(disable|skip)|co|collect-?only|setup-?(only|plan)|pyargs|doctest-modules)"
    r"|--(lf|last-failed|sw|stepwise)(-.*)?"
    # These write files, which every worker would write again.
    r"|--(basetemp|junit-?xml|html|self-contained-html|json-report.*|report-log)"
    r"|--benchmark-(json|save.*|autosave|storage|histogram|compare.*)"
)
_SPOILING_PLUGINS = re.compile(r"no:(cacheprovider|terminal)|(pytest_cov|xdist)(\..*)?")
_AGAINST_BENCHMARKS = re.compile(r"\bnot[\s(]+\w*(bench|codspeed|perf)", re.IGNORECASE)


def configuration(root: Path, suite: Path) -> tuple[Path, list[str]]:
    """Return the configuration file that applies to `suite`, and the words of its `addopts`.

    pytest's own search would go on above `root`, and so out of a side's own files.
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
    root: Path, suite: Path, file: Path, options: Sequence[str], cache: Path
) -> list[str]:
    top = root if suite.is_relative_to(root) else suite if suite.is_dir() else suite.parent
    return [
        *options,
        *("-c", str(file), f"--rootdir={top}", f"--confcutdir={top}"),
        *("-o", "addopts=", "-o", f"cache_dir={cache}"),
        # Rewritten assertions are cached in the checkout, where stale ones would be trusted.
        "--assert=plain",
        "--capture=no",
        "--quiet",
        str(suite),
    ]


def without(words: Sequence[str], is_unwanted: Callable[[str, str], object]) -> list[str]:
    """Leave out the options that `is_unwanted` picks by their name and first value.

    The words that follow an option are its values, or else paths, which the suite's replaces.
    """
    groups: list[list[str]] = []
    for word in words:
        if word.startswith("-") or not groups:
            groups.append([])
        groups[-1].append(word)
    return [word for group in groups if not is_unwanted(*_name_and_value(group)) for word in group]


def spoils_measuring(option: str, value: str) -> bool:
    is_plugin = option == "-p" and _SPOILING_PLUGINS.fullmatch(value)
    return bool(is_plugin or _SPOILING.fullmatch(option))


def deselects_benchmarks(option: str, value: str) -> bool:
    """`-m "not benchmark"` is how a project keeps them out of its ordinary test runs."""
    return option in ("-m", "-k") and _AGAINST_BENCHMARKS.search(value) is not None


def _name_and_value(group: Sequence[str]) -> tuple[str, str]:
    first, following = [*group, ""][:2]
    name, _, value = first.partition("=") if first.startswith("--") else (first[:2], "", first[2:])
    return name, value or following
