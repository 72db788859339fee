"""Hashes each file once, and remembers the result for as long as the file is untouched."""

import contextlib
import hashlib
import itertools
import json
import os
import time
import zlib
from pathlib import Path
from typing import Any

from kernelgate.errors import KernelgateError
from kernelgate.files import write_atomically

# A file that is edited again within one tick of the file system's clock keeps its times.
_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000
_MIN_UNUSED_KEPT = 50_000


def write_record(path: Path, value: object) -> None:
    """Store `value` as JSON behind a checksum."""
    content = json.dumps(value, separators=(",", ":")).encode()
    write_atomically(path, b"%08x%b" % (zlib.crc32(content), content))


def read_record(path: Path) -> Any:
    """Return what `write_record` stored, or None if the file is missing or damaged."""
    with contextlib.suppress(OSError):
        content = path.read_bytes()
        if content[:8] == b"%08x" % zlib.crc32(content[8:]):
            return json.loads(content[8:])
    return None


class Hashes:
    """Remembers ids between runs: those of files by their status, and others by any key."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._earlier: dict[str, str] = read_record(file) or {}
        self._used: dict[str, str] = {}

    def content_id(self, path: str, algorithm: str, status: os.stat_result | None = None) -> str:
        """Return the id that git gives the bytes of a regular file."""
        status = status or os.stat(path)
        key = _key(status, algorithm)
        if found := self.get(key):
            return found
        tick_ns = _TICK_NS if status.st_ctime_ns % 1_000_000_000 else _COARSE_TICK_NS
        is_settled = time.time_ns() - status.st_ctime_ns > tick_ns
        digest = hashlib.new(algorithm, b"blob %d\0" % status.st_size, usedforsecurity=False)
        with open(path, "rb", buffering=0) as file:
            while block := file.read(min(status.st_size + 1, 1 << 20)):
                digest.update(block)
        if is_settled:
            self.put(key, digest.hexdigest())
        return digest.hexdigest()

    def vouch_for(self, path: str, algorithm: str, content_id: str) -> None:
        """Spare the hashing of a file that has just been copied or linked."""
        self.put(_key(os.stat(path), algorithm), content_id)

    def get(self, key: str) -> str:
        if key not in self._used and key in self._earlier:
            self._used[key] = self._earlier[key]
        return self._used.get(key, "")

    def put(self, key: str, value: str) -> None:
        self._used[key] = value

    def save(self) -> None:
        if not self._used.items() <= self._earlier.items():
            unused = (item for item in self._earlier.items() if item[0] not in self._used)
            count = max(_MIN_UNUSED_KEPT, 2 * len(self._used))
            self._earlier = self._used | dict(itertools.islice(unused, count))
            with contextlib.suppress(KernelgateError):  # Losing them costs only time.
                write_record(self._file, self._earlier)


def _key(status: os.stat_result, algorithm: str) -> str:
    # No program can set the change time, so putting back a file's other times hides no edit.
    return f"{algorithm} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
