"""Gives each version its own folder for compiled code, since numba misses edits to other files.

The folder is named by all the measured code. numba also compiles in the values of globals, which
may come from anywhere. So the folder records what else was read while it was in use, which files
there were, and the packages and environment variables.
"""

import contextlib
import functools
import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelgate.files import remove
from kernelgate.measure.provenance import READ_FILES
from kernelgate.measure.reads import DOCUMENT_SUFFIXES, Reads, WasRead
from kernelgate.settings.interpreter import interpreter_at, module_places
from kernelgate.settings.project import Project
from kernelgate.sides.hashes import read_record, write_record
from kernelgate.sides.identity import is_inside
from kernelgate.sides.packages import all_package_versions
from kernelgate.sides.store import Kind, Store, key_of
from kernelgate.sides.today import Today
from kernelgate.sides.trees import is_within
from kernelgate.sides.version import Version
from kernelgate.sides.working_tree import code_paths
from kernelgate.worker.facts import Interpreter
from kernelgate.worker.layout import top_level

_BARRIER = Path(__file__).parent.parent / "cases" / "barrier.py"  # Users' loops compile it in.
_INPUTS = "inputs"
_MAX_WATCHED = 1000
_MAX_HASHED_BYTES = 64 << 20  # A case may map a data set from elsewhere, and read little of it.
# These differ from one shell or CI job to the next, and configure no project.
_PASSING_VARIABLE = re.compile(
    r"_|COLUMNS|HOSTNAME|INVOCATION_ID|JOURNAL_STREAM|LINES|OLDPWD|PWD|SHLVL|SYSTEMD_EXEC_PID|"
    r"WINDOWID|(ACTIONS|CI|GITHUB|GITLAB|KERNELGATE|RUNNER|SSH|TERM|VSCODE|XDG_SESSION)_.*|TMUX.*|"
    r"GIT_CONFIG_.*|INPUT_(ACCEPT|AGAINST|ANCHOR|ARGS|COMMENT|JOB_INDEX|MODE|NAME|TOKEN)"
)


def surroundings(interpreter: Interpreter) -> str:
    """Hash the installed packages and the environment variables."""
    variables = (item for item in os.environ.items() if not _PASSING_VARIABLE.fullmatch(item[0]))
    return key_of([ascii(all_package_versions(interpreter)), ascii(sorted(variables))])


def shared_folder(store: Store) -> Path:
    """Return the folder for code that is named by its sources, which leave out the harness."""
    return store.shared_folder(hashlib.sha256(_BARRIER.read_bytes()).hexdigest())


class CompiledCode:
    """Holds the folder for `version`, laid out at `top`. Close it once the side has run."""

    def __init__(
        self, store: Store, today: Today, version: Version, top: Path, packages: Sequence[str]
    ) -> None:
        """`packages` identifies the side's Python and what differs among its packages."""
        self._today, self._version, self._top = today, version, top
        identity = version.identity
        self._measured = {version.from_top(path) for path in (*identity.suites, *identity.sources)}
        self._measured |= {version.from_top(path) for path in identity.trees}
        self.code_key = key_of([*packages, *self._code_ids()])
        self.folder = store.obtain(Kind.COMPILED, f"{self.code_key}-{key_of([str(top)])}")
        if not self._is_valid(self.folder):
            remove(self.folder / "numba")
            remove(self.folder / _INPUTS)
        for key in store.keys(Kind.COMPILED, self.code_key):
            self._take_over(store.obtain(Kind.COMPILED, key))
        # Python reports its own reads, and those of native code show only here.
        others = (path for path in version.files if not path.endswith(".py"))
        self._watched = [path for path in others if not is_within(path, self._measured)]
        self._reads = Reads(top, self._watched, _MAX_WATCHED)

    def close(self) -> None:
        with contextlib.closing(self._reads) as reads, contextlib.suppress(OSError):
            if (self.folder / "numba").is_dir():
                read = {path for path in self._watched if reads.of(path) is not WasRead.NO}
                with contextlib.suppress(FileNotFoundError):
                    read.update(
                        os.fsdecode((self.folder / READ_FILES).read_bytes()).split("\0")[:-1]
                    )
                earlier = (read_record(self.folder / _INPUTS) or {}).get("states", {})
                states = {path: self._state_of(path) for path in read} | earlier
                inputs = {"top": str(self._top), "context": self._context, "states": states}
                write_record(self.folder / _INPUTS, inputs)
            remove(self.folder / READ_FILES)

    @functools.cached_property
    def _context(self) -> str:
        """A failed import, or a test of whether a file exists, shows in no record of reads."""
        paths = self._version.files.keys() | self._today.unversioned.files.keys()
        names = sorted(path for path in paths if not path.endswith(DOCUMENT_SUFFIXES))
        return key_of([surroundings(interpreter_at(self._version.environment.python)), *names])

    def _code_ids(self) -> Iterator[str]:
        files, hashes = self._version.files, self._today.hashes
        yield from sorted(
            f"{path} {entry.object_id}"
            for path, entry in files.items()
            if is_within(path, self._measured)
        )
        places = (self._top / path for path in sorted(self._measured))
        start = len(os.path.join(self._top, ""))
        for place in (*places, *_outside_places(self._today.project), _BARRIER):
            for file in code_paths(str(place)):
                is_listed = file.startswith(str(self._top)) and file[start:] in files
                if not is_listed or os.path.islink(file):  # It is ignored, made or elsewhere.
                    yield hashes.content_id(file, "sha1")

    def _state_of(self, path: str) -> str:
        """Identify a file, or with a final "/" the names in a folder."""
        files = self._version.files
        if path in files:
            return files[path].object_id
        if path.endswith("/"):
            with contextlib.suppress(OSError):
                names = (name for name in os.listdir(self._top / path) if name[0] not in "._")
                return key_of(sorted(names))
        with contextlib.suppress(OSError):
            if (file := self._top / path).is_file():
                status = file.stat()
                if os.path.isabs(path) and status.st_size > _MAX_HASHED_BYTES:
                    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
                return self._today.hashes.content_id(str(file), "sha1", status)
        return ""

    def _is_valid(self, folder: Path) -> bool:
        inputs = read_record(folder / _INPUTS)
        if not inputs or inputs.get("context") != self._context:
            return False
        return all(self._state_of(path) == state for path, state in inputs["states"].items())

    def _take_over(self, other: Path) -> None:
        """Copy what the same code compiled at another path, if that is more than is here."""
        if _count(other) <= _count(self.folder) or not self._is_valid(other):
            return
        inputs = read_record(other / _INPUTS)
        folders = {os.path.dirname(path) for path in self._version.files if path.endswith(".py")}
        renamed = {
            _numbas_name(Path(inputs["top"], folder)): _numbas_name(self._top / folder)
            for folder in folders
        }
        remove(self.folder / "numba")
        for part in (other / "numba").iterdir():
            shutil.copytree(
                part, self.folder / "numba" / renamed.get(part.name, part.name), dirs_exist_ok=True
            )
        write_record(self.folder / _INPUTS, {**inputs, "top": str(self._top)})


def _count(folder: Path) -> int:
    return sum(1 for _ in folder.glob("numba/*/*"))


def _numbas_name(folder: Path) -> str:
    """Return the name under which numba keeps the code of the modules in `folder`."""
    return f"{folder.name}_{hashlib.sha1(os.fsencode(folder), usedforsecurity=False).hexdigest()}"


def _outside_places(project: Project) -> Iterator[Path]:
    for name in (*project.suites, *project.sources):
        if os.path.isabs(name):
            path = top_level(Path(Path(name).anchor), Path(name))
            yield path
            if path.is_file():  # It may import the modules beside it.
                yield from sorted(path.parent.glob("*.py"))
        elif not is_inside(project, name) and (top := name.partition(".")[0]).isidentifier():
            yield from module_places(project.python, top)
