"""Declarations of whole commands, and the files of the project that they run."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelgate.settings.logged import check_name
from kernelgate.settings.project import Commands
from kernelgate.settings.table import Table
from kernelgate.worker.commands import PYTHON

_EXAMPLE = '["{python}", "-c", "import mylib"]'
_PYTHON_PROGRAM = re.compile(rf"{re.escape(PYTHON)}|(.*/)?python[0-9.]*")
# One word can hold several switches, and then an option that takes a value, as in `-BWerror`.
_PYTHON_OPTION = re.compile(r"-(?P<switches>[^WXcm-]*)(?P<last>[WXcm]?)(?P<value>.*)", re.DOTALL)


def read_commands(table: Table) -> Commands:
    commands: dict[str, tuple[str, ...]] = {}
    for entry in table.tables("commands"):
        name, words = read_command(entry)
        if name in commands:
            raise entry.error("name", f"{name!r} is declared twice; rename one")
        commands[name] = words
    return commands


def read_command(table: Table) -> tuple[str, tuple[str, ...]]:
    table.refuse_unknown_keys(("name", "run"))
    name = check_name(table.text("name"), table.place_of("name"))
    words = read_words(table, "run", _EXAMPLE)
    if _PYTHON_PROGRAM.fullmatch(words[0]) and {"I", "E"} & set(_read_python(words[1:])[0]):
        problem = "with -I or -E, Python would import the same installed code on both sides"
        raise table.error("run", f"{problem}; leave the option out")
    return name, words


def read_words(table: Table, key: str, example: str) -> tuple[str, ...]:
    table.get(key, list, [], f"a list of words, which no shell reads, as {example}")
    words = table.texts(key)
    if not words or not words[0].strip():
        raise table.error(key, f"names no program; write it as {example}")
    if any("\0" in word for word in words):
        raise table.error(key, "a word cannot hold a null character")
    if words[0].startswith(f"{PYTHON} "):
        raise table.error(key, f"give each word its own quotes, as {example}")
    return words


def files_run_by(commands: Commands, root: Path) -> Iterator[str]:
    """Yield the project's own programs and scripts, which must be replayed like any source."""
    for words in commands.values():
        file = _read_python(words[1:])[1] if _PYTHON_PROGRAM.fullmatch(words[0]) else words[0]
        is_on_path = file == words[0] and os.path.basename(file) == file
        path = Path(os.path.normpath(root / file))
        if not is_on_path and path.is_relative_to(root) and os.path.isfile(path):
            folders = (root / folder for folder in path.relative_to(root).parents[:-1])
            if not any(map(_is_environment, folders)):
                yield path.relative_to(root).as_posix()


def _read_python(arguments: Sequence[str]) -> tuple[str, str]:
    """Return the letters of Python's options, and its script, or "" for a module or a statement."""
    remaining, letters = iter(arguments), ""
    for word in remaining:
        if not (option := _PYTHON_OPTION.fullmatch(word)):
            return letters, word
        letters += option["switches"]
        if option["last"] in ("c", "m"):
            break
        if option["last"] and not option["value"]:
            next(remaining, "")
    return letters, ""


def _is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
