"""Writes files so that a failure never costs what was there."""

import contextlib
import os
import secrets
import shutil
import tempfile
from pathlib import Path

from kernelgate.errors import KernelgateError

STATE_FOLDER = ".kernelgate"
CACHE_VARIABLE = "KERNELGATE_CACHE_DIR"


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` whole or not at all, making its folder if need be."""
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    try:
        if _is_stream(path):
            with path.open("ab") as stream:  # /dev/stdout may stand for a file with earlier output
                stream.write(data)
            return
        target = path.resolve()
        make_folder(target.parent)
        temporary = _temporary_beside(target)
        try:
            with temporary.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise KernelgateError(f"cannot write {path}: {error.strerror}") from error


def make_folder(folder: Path) -> None:
    """Make `folder` and its parents. A state folder among them is hidden from git."""
    folder.mkdir(parents=True, exist_ok=True)
    state = next((part for part in (folder, *folder.parents) if part.name == STATE_FOLDER), None)
    if state and not (state / ".gitignore").exists():
        (state / ".gitignore").write_text("*\n")


def cache_home(repository: Path) -> Path:
    """Return a private folder outside `repository`, for what can be made again."""
    if chosen := os.environ.get(CACHE_VARIABLE):
        # The chosen folder may hold other things, which pruning must never take for its own.
        folders = [Path(chosen, "kernelgate")]
    else:
        caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        folders = [
            Path(caches, "kernelgate"),
            Path(tempfile.gettempdir(), f"kernelgate-{os.getuid()}"),
        ]
    for folder in (folder.resolve() for folder in folders):
        # Tools read their settings from every folder above a checkout.
        with contextlib.suppress(OSError):
            if not folder.is_relative_to(repository):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                if folder.stat().st_uid == os.getuid():
                    folder.chmod(0o700)
                    return folder
    raise KernelgateError(
        f"cannot keep a cache in {folders[0]}; set {CACHE_VARIABLE} to a folder of your own that "
        f"lies outside {repository}"
    )


def remove(path: str | Path) -> None:
    """Delete whatever is at `path`, without following a link."""
    if os.path.islink(path) or not os.path.isdir(path):
        Path(path).unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if os.path.exists(path):  # Some tools leave folders that nobody may write to.
        os.chmod(path, 0o700)
        for name in os.listdir(path):
            remove(os.path.join(path, name))
        os.rmdir(path)


def require_writable(path: Path) -> None:
    """Fail now, and not after minutes of measuring, if `path` cannot be written."""
    try:
        if path.is_dir():
            raise KernelgateError(f"cannot write {path}: it is a folder; name a file")
        if _is_stream(path):
            return
        # Probe the nearest thing that exists, so that nothing is left behind.
        target = path.resolve()
        while not target.parent.exists():
            target = target.parent
        probe = _temporary_beside(target)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise KernelgateError(f"cannot write {path}: {error.strerror}") from error


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout, which a rename would destroy."""
    return path.is_char_device() or path.is_fifo() or str(path) in ("/dev/stdout", "/dev/stderr")


def _temporary_beside(path: Path) -> Path:
    return path.with_name(f".kernelgate-{secrets.token_hex(8)}.tmp")
