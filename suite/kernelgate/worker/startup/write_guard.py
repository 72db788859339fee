"""Keeps a side's Python from changing the user's files, through a link or by an absolute path.

`sitecustomize.py` imports it too, where nothing else of the harness can be.
"""

import os
import site
import sys

PROTECTED = "KERNELGATE_PROTECTED"  # the top of the user's repository
EVERY_PROCESS = "KERNELGATE_GUARD_EVERY_PROCESS"
REFUSED = ".kernelgate-refused"  # This file in the side's temporary folder tells the driver.

_SIDE = "KERNELGATE_TOP"
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
# For each event, the positions of the paths that it changes, and of a folder that they start at.
_FOLLOWS_LINKS = {"os.chmod": ((0,), 2), "os.truncate": ((0,), None), "os.utime": ((0,), 3)}
_CHANGES_NAMES = {
    "os.link": ((0, 1), 2),
    "os.mkdir": ((0,), 2),
    "os.remove": ((0,), 1),
    "os.rename": ((0, 1), 2),
    "os.rmdir": ((0,), 1),
    "os.symlink": ((1,), 2),
    "shutil.rmtree": ((0,), None),
}
_EVENTS = {"open": ((0,), None), **_FOLLOWS_LINKS, **_CHANGES_NAMES}


def explain(name: str) -> str:
    return (
        f"change your own {name}. Write to a relative path or the temporary folder, and not to an "
        "absolute path or to ignored data that is too large for each side to get its own copy. "
        "Open a SQLite database there with the URI `file:PATH?mode=ro`"
    )


def install() -> None:
    if not (top := os.environ.get(PROTECTED)) or hasattr(sys, PROTECTED):
        return
    setattr(sys, PROTECTED, top)
    top, scratch = os.path.join(top, ""), os.environ.get("TMPDIR", "/tmp")
    # Libraries keep caches beside their code.
    inner = (os.path.join(os.path.realpath(folder), "") for folder in (scratch, *site.PREFIXES))
    allowed = tuple(folder for folder in inner if folder.startswith(top) and folder != top)
    parts = ("/__pycache__", "/site-packages/")

    def is_users(path: str) -> bool:
        is_cache = path.startswith(allowed) or any(part in path for part in parts)
        return path.startswith(top) and not is_cache

    def refuse(path: str) -> None:
        with open(os.path.join(scratch, REFUSED), "w", errors="replace") as file:
            file.write(path[len(top) :])
        raise PermissionError(f"kernelgate does not let a side {explain(path[len(top) :])}")

    def hook(event: str, arguments: tuple[object, ...]) -> None:
        if event == "sqlite3.connect":
            name = _writable_database(arguments[0])
            if name and is_users(real := os.path.realpath(name)) and not _copy_linked(name, real):
                refuse(real)
        if event not in _EVENTS or (event == "open" and not arguments[2] & _WRITING):  # type: ignore[operator]
            return
        positions, start = _EVENTS[event]
        if start is not None and arguments[start] not in (-1, None):
            return
        for given in (arguments[position] for position in positions):
            if not isinstance(given, (str, bytes, os.PathLike)):
                continue
            folder, name = os.path.split(os.fsdecode(given).rstrip("/"))
            path = os.path.join(os.path.realpath(folder), name)
            if event not in _CHANGES_NAMES or os.fsdecode(given).endswith("/"):
                path = os.path.realpath(path)
            if is_users(path) and (event != "os.mkdir" or not os.path.exists(path)):
                refuse(path)

    sys.addaudithook(hook)


def _writable_database(given: object) -> str:
    """SQLite writes from native code, so its file counts as written unless a URI rules that out."""
    name = os.fsdecode(given) if isinstance(given, (str, bytes, os.PathLike)) else ""
    if not name.startswith("file:"):
        return "" if name == ":memory:" else name
    from urllib.parse import unquote, urlsplit

    uri = urlsplit(name)
    is_safe = {"mode=ro", "mode=memory", "immutable=1"}.intersection(uri.query.split("&"))
    return "" if is_safe else unquote(uri.path)


def _copy_linked(name: str, real: str) -> bool:
    """Give the side its own copy in place of its link to the file, if that is what `name` is."""
    import shutil

    folder, own = os.path.realpath(os.path.dirname(name)), os.environ.get(_SIDE)
    if not (own and os.path.join(folder, "").startswith(os.path.join(own, ""))):
        return False
    for suffix in ("-wal", ""):  # The log holds what was committed last.
        if os.path.exists(real + suffix):
            os.replace(shutil.copyfile(real + suffix, f"{name}.{os.getpid()}"), name + suffix)
    if os.path.islink(f"{name}-shm"):
        os.remove(f"{name}-shm")
    return os.path.realpath(name) != real
