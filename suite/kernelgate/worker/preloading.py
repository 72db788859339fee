"""Has a worker load the cached code that numba loaded in one fork, to spare the next forks that.

Reading one function takes numba 20 to 50 ms, and getting ready to read any takes half a second.
Nothing is compiled here, since compiling freezes globals that a case's set-up may yet change.
"""

import contextlib
import gc
import io
import os
import pickle
import sys
import tempfile
from typing import Any

# numba imports this as it gets ready to compile, or to read its cache.
_SIGN_OF_REFRESH = "numba.cpython.builtins"


class Preloader:
    """A fork leaves word in a nameless file. It names functions by their places in a list."""

    def __init__(self) -> None:
        self._dispatchers: list[Any] | None = None
        self._descriptor = -1

    def before_fork(self) -> None:
        if self._dispatchers is None and (module := sys.modules.get("numba.core.registry")):
            self._dispatchers = [
                value for value in gc.get_objects() if type(value) is module.CPUDispatcher
            ]
            with tempfile.TemporaryFile() as file:
                self._descriptor = os.dup(file.fileno())
        if self._dispatchers is not None:
            for dispatcher in self._dispatchers:
                dispatcher.stats.cache_hits.clear()

    def leave_word(self) -> None:
        """In a fork, tell what has been read from the cache."""
        if self._dispatchers is None:
            return
        from numba.core.serialize import dumps

        entries = []
        for index, dispatcher in enumerate(self._dispatchers):
            for signature in dispatcher.stats.cache_hits:
                code = dispatcher.overloads.get(signature)
                # Loading a parallel function starts threads, after which no fork is safe.
                if code and not code.reload_init and not code.objectmode:
                    with contextlib.suppress(Exception):  # a type that cannot be pickled
                        entries.append((index, dumps(signature), _needed_symbols(code)))
        os.pwrite(self._descriptor, pickle.dumps((_SIGN_OF_REFRESH in sys.modules, entries)), 0)

    def load(self) -> None:
        """In the worker, load what the last fork did."""
        if self._dispatchers is None or not (size := os.fstat(self._descriptor).st_size):
            return
        word = os.pread(self._descriptor, size, 0)
        os.ftruncate(self._descriptor, 0)
        from numba.core.compiler_lock import global_compiler_lock

        # What cannot be loaded here is left to the forks, which report any error as their case's.
        with contextlib.suppress(Exception), global_compiler_lock:
            self._load(self._dispatchers, *pickle.loads(word))

    def _load(self, dispatchers: list[Any], refreshed: bool, entries: list[Any]) -> None:
        from llvmlite.binding import address_of_symbol
        from numba.core.registry import cpu_target
        from numba.core.runtime import rtsys

        if refreshed and _SIGN_OF_REFRESH not in sys.modules:
            cpu_target.target_context.refresh()
        for index, pickled, symbols in entries:
            dispatcher = dispatchers[index]
            rtsys.initialize(context := dispatcher.targetctx)
            # The case may have told LLVM of a symbol, without which loading would end the process.
            if all(map(address_of_symbol, symbols)):
                with contextlib.suppress(pickle.UnpicklingError):
                    signature = _WithoutImports(io.BytesIO(pickled)).load()
                    if code := dispatcher._cache.load_overload(signature, context):
                        context.insert_user_function(code.entry_point, code.fndesc, [code.library])
                        dispatcher.add_overload(code)


def _needed_symbols(code: Any) -> list[str]:
    from llvmlite.binding import address_of_symbol

    module = code.library._get_module_for_linking()
    names = [
        symbol.name
        for symbol in (*module.functions, *module.global_variables)
        if symbol.is_declaration
    ]
    return list(filter(address_of_symbol, names))


class _WithoutImports(pickle.Unpickler):
    """A module that only one case imports must not run in the worker."""

    def find_class(self, module: str, name: str) -> Any:
        if module not in sys.modules and not module.startswith("numba."):
            raise pickle.UnpicklingError(module)
        return super().find_class(module, name)
