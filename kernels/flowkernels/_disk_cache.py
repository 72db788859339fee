"""Keeps compiled code on disk, where it is valid only for the sources and constants that made it.

numba checks only a function's own file, and its cache outlives an upgrade. Code inlined from a file
that has changed since would then misread the pool's and the tables' memory.
"""

import contextlib
import contextvars
import hashlib
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from flowkernels._sources import digest_of_constants, digest_of_reachable, files_named_in

# Every copy and version of the kernels may share the folder that this names.
_SHARED_FOLDER = "FLOWKERNELS_CACHE_DIR"
# The process that is compiling may have been stopped.
_MOST_WAIT_SECONDS = 60
_CODE_SETTINGS = ("OPT", "BOUNDSCHECK", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")

_MAY_COMPILE = contextvars.ContextVar("may_compile", default=True)


class _NotCachedError(Exception):
    pass


def preload(action: Callable[[], object]) -> None:
    """Call `action` to load the cached code that it uses. Stop where it would have to compile."""
    context = contextvars.copy_context()
    context.run(_MAY_COMPILE.set, False)
    with contextlib.suppress(_NotCachedError):
        context.run(action)


def keep_on_disk(compiled: Any, function: Any) -> None:
    """Give a dispatcher or a C callback the cache."""
    try:
        compiled._cache = cache = _Cache(function)
    except (RuntimeError, OSError):  # No folder is writable, or the function has no file.
        return
    plain_compile = compiled.compile

    def compile_once(*signature: Any) -> Any:
        with cache.compiling():
            return plain_compile(*signature)

    compiled.compile = compile_once


class _Cache(FunctionCache):  # type: ignore[misc]
    """One file for each signature, written whole, so that processes need no common index."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._shared = os.environ.get(_SHARED_FOLDER, "")
        self._sources = digest_of_reachable([Path(function.__code__.co_filename)])
        self._locks: contextlib.ExitStack | None = None

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """Within this, a miss locks its entry, so that other processes wait for the code."""
        with global_compiler_lock, contextlib.ExitStack() as locks:
            outer, self._locks = self._locks, locks
            try:
                yield
            finally:
                self._locks = outer

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first load all that it can compile, and scipy.linalg with it, for half a
        # second. Finished code needs only the runtime, and imports the modules that it came from.
        rtsys.initialize(context)
        file, stamp, key = self._entry(signature, context.codegen())
        code = _read(file, stamp, key)
        if code is None and not _MAY_COMPILE.get():
            raise _NotCachedError
        if code is None and self._locks is not None:
            from filelock import FileLock  # It imports asyncio.

            with contextlib.suppress(OSError):  # which includes the time-out
                self._locks.enter_context(FileLock(f"{file}.lock", _MOST_WAIT_SECONDS))
            code = _read(file, stamp, key)
        return code and self._impl.rebuild(context, code)

    def save_overload(self, signature: Any, result: Any) -> None:
        if not self._impl.check_cachable(result):
            return
        file, stamp, key = self._entry(signature, result.codegen)
        partial = file.with_suffix(f".{os.urandom(8).hex()}.partial")
        with contextlib.suppress(OSError):  # A full disk costs the next process only time.
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(stamp + dumps((key, self._impl.reduce(result))))
                partial.replace(file)
            finally:
                partial.unlink(missing_ok=True)

    def _entry(self, signature: Any, codegen: Any) -> tuple[Path, bytes, Any]:
        """Return the file, the stamp that it must start with, and numba's key for the code."""
        function, key = self._py_func, self._index_key(signature, codegen)
        # Code also arrives without an import, through a closure or with the type of an argument.
        captured = [cell.cell_contents for cell in function.__closure__ or ()]
        named = files_named_in(dumps((key, captured)), function.__module__.partition(".")[0])
        tools = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
        settings = [getattr(numba.config, name) for name in _CODE_SETTINGS]
        inputs = (self._sources, digest_of_reachable(named), digest_of_constants(function))
        stamp = hashlib.sha256(repr((inputs, tools, settings)).encode()).digest()
        # A folder of its own holds one version, whose files an edit replaces.
        name = repr((function.__module__, key, stamp if self._shared else None))
        digest = hashlib.sha256(name.encode()).hexdigest()[:24]
        folder = Path(self._shared or self._cache_path)
        return folder / f"{self._impl.filename_base}.{digest}.nbc", stamp, key


def _read(file: Path, stamp: bytes, key: Any) -> Any:
    with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError), file.open("rb") as stream:
        if stream.read(len(stamp)) == stamp:
            stored_key, code = pickle.load(stream)
            return code if stored_key == key else None  # Two types may print alike.
    return None
