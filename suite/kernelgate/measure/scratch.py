"""Gives a side a temporary folder of its own, so that the sides cannot meet in a file there."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import replace

from kernelgate.measure.side import Side


@contextlib.contextmanager
def with_scratch(side: Side) -> Iterator[Side]:
    # The name is short, since the path of a socket has room for about 100 bytes.
    with tempfile.TemporaryDirectory(prefix="kg-", ignore_cleanup_errors=True) as folder:
        names = ("TMPDIR", "TEMP", "TMP")
        yield replace(side, variables={**side.variables, **dict.fromkeys(names, folder)})
