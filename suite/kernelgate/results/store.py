"""Reads a result file of any known format, and writes ours."""

import contextlib
import gc
import gzip
from collections.abc import Iterator
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.files import write_atomically
from kernelgate.results.limits import load
from kernelgate.results.model import Run
from kernelgate.results.readers.recognise import read_bytes

_TEXT_SUFFIXES = (".pbtxt", ".pbtext", ".prototxt", ".textproto", ".textpb", ".txtpb", ".txt")


def read_run(path: Path, *, brief: bool = False) -> Run:
    """Read a result file, or a folder of reporter files; or raise KernelgateError.

    With `brief` it may leave out each case's samples, answers and costs, which take most time.
    """
    with reading(path):
        if path.is_dir():
            from kernelgate.results.readers.tensorflow import read_folder

            return read_folder(path)
        return read_bytes(load(path), brief)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in any error, and pause the collector: reading makes objects but no cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    except OSError as error:
        raise KernelgateError(f"cannot read {path}: {error.strerror}") from error
    except KernelgateError as error:
        raise KernelgateError(f"cannot read {path}: {error}") from error
    finally:
        if was_enabled:
            gc.enable()


def write_run(run: Run, path: Path) -> None:
    """Replace `path` atomically. Its extension chooses text, JSON or (any other) binary."""
    # Imported here because reading other tools' files needs no protobuf.
    from google.protobuf import json_format, text_format

    from kernelgate.results import native

    message = native.to_message(run)
    # No final newline in either text form, so that not even the last byte can be cut unnoticed.
    if (suffix := content_suffix(path)) == ".json":
        data = json_format.MessageToJson(message, sort_keys=True).encode()
    elif suffix in _TEXT_SUFFIXES:
        data = text_format.MessageToString(message, as_utf8=False).rstrip().encode()
    else:
        data = message.SerializeToString(deterministic=True)
    save(path, data)


def content_suffix(path: Path) -> str:
    """Return `.json` for both `a.JSON` and `a.json.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def save(path: Path, data: bytes) -> None:
    """Write atomically, and gzipped if the name says so."""
    write_atomically(path, gzip.compress(data, mtime=0) if path.suffix.lower() == ".gz" else data)
