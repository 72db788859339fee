"""Finds sampled functions in a side's files, and matches them with the other side's."""

import ast
import difflib
import filecmp
import functools
import itertools
import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

from kernelgate.judge.profiles import Function
from kernelgate.measure.side import Side
from kernelgate.worker import layout

_LIBRARY_FILE = re.compile(r".*/(?:(?:site|dist)-packages|lib/python[\d.]+t?|Lib)/(.+)")

_Def = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class _Definition:
    name: str  # qualified
    node: _Def | ast.Assign | ast.AnnAssign  # An assignment stands for the lambdas in it.

    @property
    def lines(self) -> range:
        first = min(node.lineno for node in (self.node, *getattr(self.node, "decorator_list", ())))
        return range(first, (self.node.end_lineno or first) + 1)

    @property
    def code(self) -> str:
        """What it does, whatever its name, place, layout, comments and docstring."""
        if not isinstance(self.node, _Def):
            return ast.dump(self.node.value or self.node)
        body = self.node.body[ast.get_docstring(self.node) is not None :]
        return repr([*map(ast.dump, (*self.node.decorator_list, self.node.args, *body))])

    @functools.cached_property
    def paused_lines(self) -> set[int]:
        """The lines between a call of `pause_timing` and the next of `resume_timing`."""
        calls = sorted(
            (node.lineno, node.col_offset, node.attr)
            for node in ast.walk(self.node)
            if isinstance(node, ast.Attribute) and node.attr in ("pause_timing", "resume_timing")
        )
        return {
            line
            for (start, _, first), (end, _, second) in itertools.pairwise(calls)
            if (first, second) == ("pause_timing", "resume_timing")
            for line in range(start + 1, end)
        }


class Sources:
    """One side's files. A project file is named as in the repository, a library's as imported."""

    def __init__(self, side: Side) -> None:
        self.side = side
        self._library_paths: dict[str, Path] = {}
        self._parsed: dict[str, list[_Definition]] = {}
        self._native_lines: dict[Function, Counter[int]] = defaultdict(Counter)

    def python_function(self, name: str, path: str, line: int) -> Function:
        """A lambda or a comprehension counts as the function that holds it."""
        file = self._file(path)
        holders = [
            definition
            for definition in self._definitions(file)
            if line in definition.lines
            and (name == definition.name.rpartition(".")[2] or name.startswith("<"))
        ]
        return self._function(holders[-1].name if holders else name, file)

    def is_paused(self, path: str, line: int) -> bool:
        return any(
            line in definition.paused_lines for definition in self._definitions(self._file(path))
        )

    def compiled_function(self, name: str, path: str) -> Function:
        name = re.sub(r"(\.<locals>\.<lambda>)+$", "", name)
        return self._function(name, self._file(path), compiled=True)

    def native_function(self, name: str, path: str, line: int) -> Function:
        """`path` is a source file, often in a build folder that is gone, or else a binary."""
        parts = PurePath(path).parts
        endings = ["/".join(parts[first:]) for first in range(1, len(parts))]
        is_library = bool(_LIBRARY_FILE.match(PurePath(path).as_posix()))
        candidates = [self._file(path), *([] if is_library else endings)]
        is_built = self.side.installed and Path(path).is_relative_to(self.side.installed)
        file = next((candidate for candidate in candidates if self.is_own(candidate)), "")
        function = Function(name, file or PurePath(path).name, inner=not (file or is_built))
        self._native_lines[function][line] += 1
        return function

    def is_own(self, file: str) -> bool:
        return file not in self._library_paths and os.path.isfile(self.side.root / file)

    def line_of(self, function: Function) -> int:
        """Native code has no known first line, so one of its sampled lines stands for it."""
        return function.line or min(self._native_lines.get(function, ()), default=0)

    def defines(self, function: Function) -> bool:
        return any(definition.name == function.name for definition in self._named(function))

    def code_of(self, function: Function) -> tuple[str, ...]:
        return tuple(definition.code for definition in self._named(function))

    def names_used_by(self, function: Function) -> set[str]:
        nodes = [node for definition in self._named(function) for node in ast.walk(definition.node)]
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        return names | {node.attr for node in nodes if isinstance(node, ast.Attribute)}

    def functions_in(self, file: str) -> list[Function]:
        return [self._function(definition.name, file) for definition in self._definitions(file)]

    def sampled_lines(self, function: Function) -> range:
        lines = [line for line in self._native_lines.get(function, ()) if line]
        return range(min(lines), max(lines) + 1) if lines else range(0)

    def _function(self, name: str, file: str, *, compiled: bool = False) -> Function:
        named = self._named(Function(name, file, compiled=compiled))
        return Function(name, file, named[-1].node.lineno if named else 0, compiled)

    def _named(self, function: Function) -> list[_Definition]:
        """A compiled closure that is named after its maker, as `f_float32`, stands for `f`."""
        definitions, name = self._definitions(function.file), function.name
        while (
            function.compiled
            and name
            and all(definition.name != name for definition in definitions)
        ):
            name = name.rpartition("_")[0]
        return [definition for definition in definitions if definition.name == name]

    def _definitions(self, file: str) -> list[_Definition]:
        if file not in self._parsed:
            path = self._library_paths.get(file, self.side.root / file)
            self._parsed[file] = list(_definitions_in(_parse(path)))
        return self._parsed[file]

    def _file(self, path: str) -> str:
        if not os.path.isabs(path):  # such as "<string>"
            return path
        side, real = self.side, Path(os.path.realpath(path))
        if side.installed and real.is_relative_to(side.installed.resolve()):
            below = real.relative_to(side.installed.resolve())
            for source in side.identity.sources:
                for folder in layout.import_folders(side.root, side.root / source):
                    if (folder / below).is_file() and folder.is_relative_to(side.root):
                        return (folder / below).relative_to(side.root).as_posix()
            file = below.as_posix()
        elif real.is_relative_to(root := side.root.resolve()) and not _LIBRARY_FILE.match(
            "/" + real.relative_to(root).as_posix()
        ):
            return real.relative_to(root).as_posix()
        else:  # reports hold no path of this machine
            library = _LIBRARY_FILE.match(real.as_posix())
            file = library[1] if library else real.name
        self._library_paths[file] = real
        return file


class Diff:
    """How the functions of two sides correspond."""

    def __init__(self, old: Sources, new: Sources) -> None:
        self._old, self._new = old, new
        self._former: dict[Function, Function] = {}

    def match(
        self, olds: Collection[Function], news: Collection[Function]
    ) -> dict[Function, Function]:
        """Return what each old function is today, though it has moved or has another name."""
        old, new = self._old, self._new
        in_place = {(new.name, new.file, new.compiled): new for new in news}
        matches = {
            old: in_place[key]
            for old in olds
            if (key := (old.name, old.file, old.compiled)) in in_place
        }
        gone = {old for old in olds if old not in matches and not new.defines(old)}
        arrived = {new for new in set(news) - set(matches.values()) if not old.defines(new)}
        likenesses: list[Callable[[Sources, Function], Hashable]] = [
            lambda sources, function: (function.name, sources.code_of(function)),
            lambda sources, function: sources.code_of(function) or None,
            lambda sources, function: function.name,
            lambda sources, function: function.name.rpartition(".")[2],
        ]
        for likeness in likenesses:
            before = _unique(gone, functools.partial(likeness, old))
            after = _unique(arrived, functools.partial(likeness, new))
            for shared in (before.keys() & after.keys()) - {None}:
                matches[before[shared]] = after[shared]
                gone.remove(before[shared])
                arrived.remove(after[shared])
        self._former = {today: former for former, today in matches.items()}
        return matches

    def touches(self, function: Function) -> bool:
        """Tell whether a function of the project was edited or added. Call `match` first."""
        if not self._new.is_own(function.file):
            return False
        if lines := self._new.sampled_lines(function):
            return any(line in lines for line in self._edited_lines(function.file))
        code = self._new.code_of(function)
        return bool(code) and code != self._old.code_of(self._former.get(function, function))

    def inlined_edit(self, function: Function, sampled: Collection[Function]) -> str:
        """Name an edited function that compiled code refers to, but that was never seen to run."""
        seen = {(function.name, function.file) for function in sampled}
        by_name = defaultdict(list)
        for file in dict.fromkeys([function.file, *self._edited_files]):
            for defined in self._new.functions_in(file):
                if (defined.name, defined.file) not in seen:
                    by_name[defined.name.rpartition(".")[2]].append(defined)
        queue = [function]
        for caller in queue:
            for name in sorted(self._new.names_used_by(caller)):
                queue += by_name.pop(name, ())
        return next((waiting.name for waiting in queue[1:] if self.touches(waiting)), "")

    @functools.cached_property
    def _edited_files(self) -> list[str]:
        old, new = self._old.side, self._new.side
        files = []
        for tree, object_id in new.identity.trees.items():
            if object_id != old.identity.trees.get(tree):
                for path in sorted([new.root / tree, *(new.root / tree).rglob("*.py")]):
                    former = old.root / path.relative_to(new.root)
                    if path.is_file() and not (former.is_file() and filecmp.cmp(former, path)):
                        files.append(path.relative_to(new.root).as_posix())
        return files

    def _edited_lines(self, file: str) -> list[int]:
        paths = [sources.side.root / file for sources in (self._old, self._new)]
        before, after = (path.read_bytes().splitlines() if path.is_file() else [] for path in paths)
        edits = difflib.SequenceMatcher(None, before, after).get_opcodes()
        return [
            line + 1
            for kind, _, _, first, end in edits
            if kind != "equal"
            for line in range(first, max(end, first + 1))
        ]


def _unique(
    functions: Collection[Function], key: Callable[[Function], Hashable]
) -> dict[Hashable, Function]:
    counts = Counter(map(key, functions))
    return {key(function): function for function in functions if counts[key(function)] == 1}


def _parse(path: Path) -> ast.AST:
    """A file that is gone, or is not Python that this version reads, defines nothing."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(path.read_bytes() if path.suffix == ".py" else b"")
    except (OSError, SyntaxError, ValueError, RecursionError):
        return ast.parse("")


def _definitions_in(node: ast.AST, prefix: str = "") -> Iterator[_Definition]:
    """Yield each function before those inside it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _Def):
            yield _Definition(prefix + child.name, child)
            yield from _definitions_in(child, f"{prefix}{child.name}.<locals>.")
        elif isinstance(child, ast.ClassDef):
            yield from _definitions_in(child, f"{prefix}{child.name}.")
        elif isinstance(child, ast.Assign | ast.AnnAssign):
            if "<locals>" not in prefix and any(
                type(descendant) is ast.Lambda for descendant in ast.walk(child)
            ):
                target = child.targets[0] if isinstance(child, ast.Assign) else child.target
                yield _Definition(f"{prefix}{ast.unparse(target)}.<lambda>", child)
        elif not isinstance(child, ast.expr):
            yield from _definitions_in(child, prefix)
