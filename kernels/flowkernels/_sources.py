"""Finds and hashes the source files and constants that a piece of compiled code can depend on."""

import enum
import functools
import hashlib
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numpy as np

# Parsing would add a tenth of a second to each process. A match inside a string is harmless.
_IMPORT = re.compile(
    r"(?:^|[:;])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import\b[ \t]*(\([^)]*\)|(?:\\\n|[^\n;])*)",
    re.MULTILINE,
)
_COMMENT = re.compile(r"#.*")
_DOTTED_NAME = re.compile(r"\w[\w.]*")
_PACKAGE = "flowkernels"
_IMPORTED_AT = time.time()


def digest_of_reachable(files: Iterable[Path]) -> bytes:
    """Hash these files and all that they import, at any depth, from this package or their own."""
    reached = set(files)
    pending = list(reached)
    while pending:
        found = _scan(pending.pop())[1] - reached
        reached |= found
        pending += found
    return hashlib.sha256(b"".join(sorted(_scan(file)[0] for file in reached))).digest()


def files_named_in(pickled: bytes, own_package: str) -> set[Path]:
    """Return the files of the loaded modules, of either package, that a pickle refers to."""
    names = _DOTTED_NAME.findall(pickled.decode("ascii", "replace"))
    ours = {name for name in names if name.startswith((f"{_PACKAGE}.", f"{own_package}."))}
    return {Path(file) for name in ours if (file := getattr(sys.modules.get(name), "__file__", ""))}


def digest_of_constants(function: FunctionType) -> bytes:
    """Hash the globals that numba would freeze, which may come from data or the environment."""
    packages = (_PACKAGE, function.__module__.partition(".")[0])
    digest, seen = hashlib.sha256(), set[int]()

    def add(value: object, names: list[str]) -> None:
        value = getattr(value, "py_func", value) if callable(value) else value
        if isinstance(value, enum.EnumMeta | tuple):
            for item in value:
                add(item.value if isinstance(item, enum.Enum) else item, names)
        elif isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype):
            digest.update(repr(value).encode())
        elif isinstance(value, np.ndarray):
            digest.update(repr((value.shape, value.dtype)).encode() + value.tobytes())
        elif isinstance(value, ModuleType) and value.__name__.partition(".")[0] in packages:
            for name in filter(vars(value).__contains__, names):
                add(vars(value)[name], [other for other in names if other != name])
        elif isinstance(value, FunctionType) and id(value) not in seen:
            seen.add(id(value))
            if value.__module__.partition(".")[0] in packages:
                names = sorted(_names_in(value.__code__))
                for name in filter(value.__globals__.__contains__, names):
                    add(value.__globals__[name], names)
                for cell in value.__closure__ or ():
                    add(cell.cell_contents, names)
                add(value.__defaults__, names)

    add(function, [])
    return digest.digest()


def _names_in(code: CodeType) -> set[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_names_in, inner))


@functools.cache
def _scan(file: Path) -> tuple[bytes, frozenset[Path]]:
    """Return the file's hash and the files that it imports. A process reads each file once."""
    source = file.read_text("utf-8", "replace")
    digest = hashlib.sha256(f"{file.name}\0{source}".encode()).digest()
    if _IMPORTED_AT < file.stat().st_ctime <= time.time():
        digest = os.urandom(32)  # This process may hold the file as it was before the edit.
    return digest, frozenset(filter(None, _imported_files(file, source)))


def _imported_files(file: Path, source: str) -> Iterator[Path | None]:
    for origin, listed in _IMPORT.findall(_COMMENT.sub("", source)):
        for name in _DOTTED_NAME.findall(listed) or ["*"]:
            if origin:
                # A package's `__init__` counts only if the name is not one of its modules.
                submodule = origin + name if origin.endswith(".") else f"{origin}.{name}"
                yield _find(submodule, file.parent) or _find(origin, file.parent)
            else:
                parts = name.split(".")  # `import a.b` binds `a`
                for end in range(1, len(parts) + 1):
                    yield _find(".".join(parts[:end]), file.parent)


@functools.cache
def _find(module: str, folder: Path) -> Path | None:
    """Return the file of a module that is imported from `folder`, unless it is a library's."""
    parts = module.lstrip(".").split(".")
    if level := len(module) - len(module.lstrip(".")):
        root = folder.joinpath(*[".."] * (level - 1)).resolve()
    elif parts[0] == _PACKAGE:
        root = Path(__file__).parents[1]
    elif parts[0] in folder.parts:
        root = next(path for path in (folder, *folder.parents) if path.name == parts[0]).parent
    else:
        return None
    path = root.joinpath(*parts)
    return next((f for f in (path / "__init__.py", Path(f"{path}.py")) if f.is_file()), None)
