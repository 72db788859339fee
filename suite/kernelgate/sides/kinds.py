"""Tells code, the sources of compiled code, build output and caches apart, by their names."""

import ast
import contextlib
import os
import re

_EXTENSION = re.compile(r"\.(so(\.[0-9]+)*|pyd|dylib|dll)$")
_OTHER_CODE = (".py", ".pyc", ".jar", ".class", ".wasm")
_PROGRAM_STARTS = (b"\x7fELF", b"#!", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
# Translators such as Cython write these.
C_FAMILY = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp")
_COMPILED_SOURCES = (
    *C_FAMILY,
    *(".cu", ".cuh", ".f", ".f90", ".F90", ".go", ".i", ".m", ".mm", ".rs", ".s", ".S", ".zig"),
    *(".pxd", ".pxi", ".pyx", ".pxi.in", ".pyx.in", ".pxd.tp", ".pyx.tp", ".c.src"),
)
_BUILD_SETTINGS = re.compile(
    r"(^|/)(Cargo\.(toml|lock)|CMakeLists\.txt|meson\.build|rust-toolchain[^/]*|[^/]*\.cmake"
    r"|\.cargo/[^/]*)$"
)
_OBJECT_FILES = (".o", ".a", ".obj", ".rlib", *C_FAMILY)
_BUILD_FOLDERS = re.compile(r"_?build([-_.].*|dir)?|cmake-build-.*|dist|target|_skbuild")
_CACHES = frozenset(
    (".git", ".kernelgate", "__pycache__", ".DS_Store", ".nox", ".tox", ".hypothesis")
) | {".mypy_cache", ".pytest_cache", ".ruff_cache"}

_MAX_CONSTANTS_BYTES = 1 << 20
_BEHAVIOUR = (ast.Call, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_LOOPS = (ast.comprehension, ast.For, ast.While)


def is_extension(path: str) -> bool:
    return bool(_EXTENSION.search(path))


def is_compiled_source(path: str) -> bool:
    return path.endswith(_COMPILED_SOURCES)


def affects_builds(path: str) -> bool:
    return is_compiled_source(path) or bool(_BUILD_SETTINGS.search(path))


def is_source(path: str) -> bool:
    return path.endswith((".py", ".pyi")) or affects_builds(path)


def is_code(file: str, *, executable: bool) -> bool:
    """Tell whether a file on disk can be imported, loaded or run."""
    if file.endswith(_OTHER_CODE) or is_extension(file):
        return True
    with contextlib.suppress(OSError):
        if executable:  # On some mounts every file is.
            with open(file, "rb", buffering=0) as stream:
                return stream.read(4).startswith(_PROGRAM_STARTS)
    return False


def holds_only_constants(file: str) -> bool:
    """Tell whether a file is a module such as `_version.py`, which does no work of its own."""
    try:
        if not file.endswith(".py") or os.path.getsize(file) > _MAX_CONSTANTS_BYTES:
            return False
        with open(file, "rb") as stream:
            nodes = list(ast.walk(ast.parse(stream.read())))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return False
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    does_work = any(isinstance(node, _BEHAVIOUR + _LOOPS) for node in nodes)
    return not does_work and imported <= {"__future__", "typing"}


def is_object_file(path: str) -> bool:
    return path.endswith(_OBJECT_FILES)


def is_build_folder(name: str) -> bool:
    return bool(_BUILD_FOLDERS.fullmatch(name))


def is_cache(name: str) -> bool:
    # An `.egg-info` folder would give every side today's version and entry points.
    return name in _CACHES or name.endswith(".egg-info")


def is_environment(folder: str) -> bool:
    return any(os.path.exists(f"{folder}/{marker}") for marker in ("pyvenv.cfg", "conda-meta"))
