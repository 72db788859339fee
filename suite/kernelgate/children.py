"""Runs a helper program to its end. Measured processes use `measure.processes` instead."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from kernelgate.errors import KernelgateError


class ChildFailed(KernelgateError):
    """A program did not succeed. The message is what it printed, or why it printed nothing."""


class ProgramMissing(ChildFailed):
    """A program is not installed."""


def run_child(
    command: Sequence[str | Path],
    *,
    folder: Path | None = None,
    environment: Mapping[str, str] | None = None,
    feed: bytes = b"",
    timeout_seconds: float | None = None,
) -> bytes:
    """Run `command` with `feed` as its input, and return its standard output."""
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=environment,
            input=feed,
            capture_output=True,
            timeout=timeout_seconds,
        )
    except subprocess.TimeoutExpired as error:
        raise ChildFailed(f"{command[0]} timed out after {timeout_seconds:g} s") from error
    except OSError as error:
        if isinstance(error, FileNotFoundError) and (folder is None or folder.is_dir()):
            raise ProgramMissing(f"{command[0]} is not installed") from error
        raise ChildFailed(f"cannot start {command[0]}: {error.strerror}") from error
    if done.returncode != 0:
        printed = (done.stderr or done.stdout).decode(errors="replace").strip()
        raise ChildFailed(printed or f"{command[0]} exited with status {done.returncode}")
    return done.stdout
