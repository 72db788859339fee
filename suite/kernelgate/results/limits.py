"""The limits on a result file, and reading its bytes within them, gzipped or not."""

import gzip
import io
import sys
import zlib
from pathlib import Path

from kernelgate.errors import KernelgateError

MAX_BYTES = 256 << 20  # as stored, and unpacked
MAX_NESTING = 100
MAX_LINES = 2_000_000  # of the formats that are read line by line
# Parsed, `{},` takes 25 times its size, so the limit in bytes does not bound the memory.
MAX_OBJECTS = 4_000_000
MAX_VALUES = 16_000_000

STANDARD_INPUT = Path("/dev/stdin")

_CHUNK_BYTES = 1 << 20


def load(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise too_large("it")
    if path == STANDARD_INPUT and sys.stdin.closed:
        raise KernelgateError("standard input can stand for only one file")
    # Opening /dev/stdin fails where it is a socket.
    with sys.stdin.buffer if path == STANDARD_INPUT else path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)  # a pipe has no size
    if len(data) > MAX_BYTES:
        raise too_large("it")
    return unpack(data)


def split_lines(text: str) -> list[str]:
    """Split at line ends. The last item is empty unless the last line is unfinished."""
    require_few_lines(text)
    return text.split("\n")


def require_few_lines(text: str) -> None:
    if text.count("\n") > MAX_LINES:
        raise KernelgateError(f"it has more than the limit of {MAX_LINES:,} lines; split it")


def require_few_values(text: str) -> None:
    """Refuse JSON or proto text by its punctuation, before parsing it takes gigabytes."""
    if len(text) <= MAX_OBJECTS:
        return
    if text.count("{") + text.count("[") > MAX_OBJECTS:
        raise too_many(MAX_OBJECTS, "objects and lists")
    if text.count(",") > MAX_VALUES:
        raise too_many(MAX_VALUES, "values")


def too_many(limit: int, things: str) -> KernelgateError:
    return KernelgateError(
        f"it holds more than the limit of {limit:,} {things}; save fewer cases or samples in a file"
    )


def too_large(subject: str) -> KernelgateError:
    return KernelgateError(
        f"{subject} is larger than the limit of {MAX_BYTES >> 20} MiB; "
        "save fewer cases or samples in one file"
    )


def too_deep() -> KernelgateError:
    return KernelgateError(
        f"it is nested deeper than the limit of {MAX_NESTING} levels, which no result file is"
    )


def unpack(data: bytes) -> bytes:
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            # Measure first, so that a decompression bomb takes no memory.
            while file.read(_CHUNK_BYTES):
                if file.tell() > MAX_BYTES:
                    raise too_large("unpacked, it")
            file.seek(0)
            return file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise KernelgateError(f"its gzip data is truncated or damaged ({error})") from error
