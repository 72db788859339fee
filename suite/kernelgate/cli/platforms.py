"""Keeps Windows to the commands that only read and write files."""

import sys

from kernelgate.errors import KernelgateError

CAN_MEASURE = sys.platform != "win32"
_FILE_COMMANDS = ("init", "compare", "show", "convert", "merge", "history", "sync")


def require_command(name: str) -> None:
    if name not in _FILE_COMMANDS:
        require_measuring()


def require_measuring() -> None:
    if not CAN_MEASURE:
        raise KernelgateError(
            "measuring needs Linux or macOS; on Windows, use WSL. `show`, `convert`, `merge`, "
            "`history`, and `compare` of two files work here"
        )
