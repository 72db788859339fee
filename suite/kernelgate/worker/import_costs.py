"""Finds what importing the measured source costs, whatever else the suite imports.

Each module's own cost is recorded, with the modules that it asks for. A library therefore counts
exactly if the source needs it, also when the suite happened to import it first.
"""

import builtins
import contextlib
import importlib._bootstrap
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from kernelgate.worker.protocol import ImportCost

Reading = tuple[int, int, int]  # running totals of time, resident memory and compiling


class ImportCosts:
    def __init__(self, read: Callable[[], Reading]) -> None:
        self._read = read
        self._last = read()
        self._own: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
        self._needs: dict[str, set[str]] = defaultdict(set)
        self._stack = [""]

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        bootstrap: Any = importlib._bootstrap
        find_and_load, by_statement = bootstrap._find_and_load, builtins.__import__

        def load(name: str, *arguments: Any) -> Any:
            if threading.current_thread() is not threading.main_thread():
                return find_and_load(name, *arguments)
            with self.loading(name):
                return find_and_load(name, *arguments)

        # A statement that names a loaded module does not get as far as `_find_and_load`.
        def on_statement(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            module = by_statement(name, globals, locals, fromlist, level)
            if level and (package := (globals or {}).get("__package__")):
                name = bootstrap._resolve_name(name, package, level)
            self._needs[self._stack[-1]].update(
                [name, *(f"{name}.{member}" for member in fromlist or ())]
            )
            return module

        bootstrap._find_and_load, builtins.__import__ = load, on_statement
        try:
            yield
        finally:  # The suite may have put wrappers of its own around these.
            if bootstrap._find_and_load is load:
                bootstrap._find_and_load = find_and_load
            if builtins.__import__ is on_statement:
                builtins.__import__ = by_statement

    @contextlib.contextmanager
    def loading(self, name: str) -> Iterator[None]:
        """Charge the block to a module or a suite file."""
        self._needs[self._stack[-1]].add(name)
        self._charge()
        self._stack.append(name)
        try:
            yield
        finally:
            self._charge()
            self._stack.pop()

    def cost_of(
        self, files: Collection[str], sources: Collection[str], suites: Collection[str]
    ) -> ImportCost:
        """`sources` and `suites` name modules, of which those that `files` reach count."""
        reached = self._reached_from(files)
        counted = self._reached_from(reached.intersection(sources))
        return ImportCost(
            self._total(counted, 0),
            self._total(counted, 1),
            self._total(reached, 2),
            self._total(reached.intersection([*files, *suites]) - counted, 0),
        )

    def _total(self, names: Iterable[str], field: int) -> int:
        return max(0, sum(self._own[name][field] for name in names))

    def _charge(self) -> None:
        before, self._last = self._last, self._read()
        own = self._own[self._stack[-1]]
        for field, (old, new) in enumerate(zip(before, self._last, strict=True)):
            own[field] += new - old

    def _reached_from(self, names: Iterable[str]) -> set[str]:
        reached, latest = {""}, set(names)
        while latest := latest - reached:
            reached |= latest
            needs = [self._needs[name] for name in latest & self._needs.keys()]
            latest = {name.rpartition(".")[0] for name in latest}.union(*needs)
        return (reached - {""}) & self._own.keys()


def modules_in(folders: Iterable[str], others: Iterable[str]) -> set[str]:
    """Name the loaded modules that lie in `folders`, unless in one of `others` within those."""
    kinds = {
        os.path.join(os.path.normpath(path), ""): is_wanted
        for paths, is_wanted in ((others, False), (folders, True))
        for path in paths
    }
    deepest_first = sorted(kinds, key=len, reverse=True)
    names = set()
    for name, module in list(sys.modules.items()):
        with contextlib.suppress(AttributeError, KeyError, TypeError):
            # This goes past `__getattr__`, which would wake a lazy module.
            file = object.__getattribute__(module, "__dict__")["__file__"] + os.sep
            if next((kinds[path] for path in deepest_first if file.startswith(path)), False):
                names.add(name)
    return names
