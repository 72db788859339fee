"""Keeps printed names and messages from being read as commands by a CI service.

GitHub obeys a line that starts with `::name::`, and `##[name]` anywhere in one. Azure and TeamCity
use the second form with a word of their own. A backslash defeats each, and leaves a name that is
pasted into `--benchmarks` with the same meaning.
"""

import contextlib
import re
import sys
from collections.abc import Iterator
from typing import Any, TextIO

# Each write counts as the start of a line, which may be styled.
_BEFORE_COMMAND = re.compile(
    r"(?:^|\r)(?:[^\S\r\n]|\x1b\[[0-9;]*m)*+(?=::[\w-]+(?:::| ))|##(?:vso|teamcity)?(?=\[)",
    re.MULTILINE,
)


class _EscapingStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(_BEFORE_COMMAND.sub(r"\g<0>\\", text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def safe_output() -> Iterator[None]:
    """Escape commands, and characters that the streams cannot encode, in all that is printed."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    stdout: Any = _EscapingStream(sys.stdout)
    stderr: Any = _EscapingStream(sys.stderr)
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        yield
