"""Runs first in each Python of a whole command, or of a side that shares data with the user.

It may be timed, so it imports nothing that Python has not loaded by now.
"""

import os
import sys

# `worker/commands.py` sets these.
_BUILT = os.environ.get("KERNELGATE_BUILT", "")
_MODULE_LISTS = os.environ.get("KERNELGATE_MODULE_LISTS", "")


class _BuiltFirst:
    """Python puts the working folder or the script's first, where the unbuilt source may lie."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if _BUILT in sys.path[1:] and sys.path[0] != _BUILT:
            sys.path.insert(0, _BUILT)


def _list_modules() -> None:
    from kernelgate.worker.usage import write_modules

    write_modules(_MODULE_LISTS)


def _run_the_usual_one() -> None:
    sys.path.remove(os.path.dirname(__file__))
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    if os.environ.get("KERNELGATE_GUARD_EVERY_PROCESS"):
        __import__("write_guard").install()
    if _BUILT:
        sys.meta_path.insert(0, _BuiltFirst())
    if _MODULE_LISTS:
        import atexit

        atexit.register(_list_modules)
    _run_the_usual_one()
