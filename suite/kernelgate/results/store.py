"""Reads a result file of any known format, and writes ours."""

import gzip
from pathlib import Path

from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError

from kernelgate.errors import KernelgateError
from kernelgate.files import write_atomically
from kernelgate.results import native
from kernelgate.results.model import Run
from kernelgate.results.protos import TestResults

__all__ = ["read_run", "write_run"]

_TEXT_SUFFIXES = (".pbtxt", ".pbtext", ".prototxt", ".textproto", ".textpb", ".txtpb", ".txt")


def write_run(run: Run, path: Path) -> None:
    """Replace `path` atomically. Its extension chooses text, JSON or (any other) binary."""
    message = native.to_message(run)
    name = path.name.lower()
    stem = name.removesuffix(".gz")
    if stem.endswith(".json"):
        data = json_format.MessageToJson(message, sort_keys=True).encode()
    elif stem.endswith(_TEXT_SUFFIXES):
        # No final newline, so that not even the last byte can be cut unnoticed.
        data = text_format.MessageToString(message, as_utf8=False).rstrip().encode()
    else:
        data = message.SerializeToString(deterministic=True)
    write_atomically(path, data if stem == name else gzip.compress(data, mtime=0))


def read_run(path: Path) -> Run:
    """Read a result file. Raises KernelgateError, naming it, unless it can be read whole."""
    try:
        data = path.read_bytes()
        if data.startswith(b"{"):
            return native.from_message(json_format.Parse(data, TestResults()))
        if data[:1].isalpha() and data[:4].isalpha():
            return native.from_message(text_format.Parse(data, TestResults()))
        return native.from_message(TestResults.FromString(data))
    except OSError as error:
        raise KernelgateError(f"cannot read {path}: {error.strerror}") from error
    except (KernelgateError, DecodeError, json_format.Error, text_format.Error) as error:
        raise KernelgateError(f"cannot read {path}: {error}") from error
