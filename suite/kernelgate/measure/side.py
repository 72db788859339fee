"""One version of the code under test, ready to run."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kernelgate.results.model import SourceIdentity
from kernelgate.settings.project import Commands, LoggedBenchmark


class ForeignFile(NamedTuple):
    advice: str  # for whoever's case reads it
    changed_ns: int  # when it was put in the checkout


@dataclass(frozen=True)
class Side:
    """Workers start in `root`, and import the measured code from there."""

    label: str  # for a reader: "working tree at 1a2b3c4", "commit 1a2b3c4"
    python: Path
    root: Path  # the project's folder: the user's own, or that in a private checkout
    identity: SourceIdentity  # its `suites` and `sources` say what to import
    cache_folder: Path  # for compiled code and bytecode, which are right for this version alone
    shared_folder: Path | None = None  # See `paths.SHARED_CACHE`.
    code_key: str = ""  # a hash of all measured code
    prefix: str = ""  # It leads from the top of the repository to `root`.
    # Holds the project as built and installed, if it is: sources are then imported from here.
    installed: Path | None = None
    logged: tuple[LoggedBenchmark, ...] = ()  # as this version declares them
    commands: Commands = field(default_factory=dict)
    # These are today's, and this version declares them otherwise or not at all, so they may fail.
    borrowed_commands: tuple[str, ...] = ()
    scripts_folder: Path | None = None  # holds the programs of the user's environment
    variables: Mapping[str, str] = field(default_factory=dict)  # of its processes
    pins: Mapping[str, str] = field(default_factory=dict)  # packages that differ from the user's
    builds: tuple[str, ...] = ()  # identifies the repository's packages that were built for it

    # The rest is set for a private checkout. Paths start at the top of the repository.
    original: Path | None = None  # the top of the user's repository
    # This side must not read these files in the user's repository, where they are not its own.
    changed_files: frozenset[str] = frozenset()
    # Nor these in its checkout, which are today's. Ask `is_foreign` before refusing one.
    foreign_files: Mapping[str, ForeignFile] = field(default_factory=dict)
    untracked_files: frozenset[str] = frozenset()  # data that the other side gets too
    # These sources of compiled code differ between the sides, and nothing has built them.
    unbuilt_files: frozenset[str] = frozenset()

    @property
    def top(self) -> Path:
        return self.root.parents[self.prefix.count("/") - 1] if self.prefix else self.root

    def is_foreign(self, path: str) -> bool:
        """Tell whether a file is still today's. A suite may generate it again as it runs."""
        with contextlib.suppress(KeyError, OSError):
            return self.foreign_files[path].changed_ns == (self.top / path).lstat().st_ctime_ns
        return False

    @property
    def folders(self) -> tuple[str, str, str, str]:
        """Return the folders that no result may name, as `without_folders` takes them."""
        environment = self.python.parent.parent
        is_virtual = (environment / "pyvenv.cfg").exists()
        scratch = self.variables.get("TMPDIR", "")
        return str(self.root), str(self.top), scratch, str(environment) if is_virtual else ""
