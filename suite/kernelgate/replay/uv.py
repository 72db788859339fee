"""Runs the uv that is installed with kernelgate."""

import os
from collections.abc import Mapping
from pathlib import Path

from kernelgate.children import ChildFailed, run_child
from kernelgate.errors import KernelgateError

_SHOWN_LINES = 100  # A compiler's first error, which is the one that matters, may be far up.
# These describe today's environment, and would change what is installed in another.
_OVERRULING_VARIABLES = ("PYTHONPATH", "UV_CONSTRAINT", "UV_OVERRIDE", "UV_PYTHON")


class UvFailed(KernelgateError):
    """The message is the end of what uv printed."""


def run_uv(*words: str | Path, folder: Path, defaults: Mapping[str, str] | None = None) -> None:
    """Run in `folder`, whose settings name the package index. `defaults` are variables."""
    from uv import find_uv_bin

    environment = {"UV_NO_WRAP": "1", **(defaults or {}), **os.environ}
    for name in _OVERRULING_VARIABLES:
        environment.pop(name, None)
    command = [find_uv_bin(), "--quiet", "--color=never", *words]
    try:
        run_child(command, folder=folder, environment=environment)
    except ChildFailed as error:
        raise UvFailed("\n".join(str(error).splitlines()[-_SHOWN_LINES:])) from error
