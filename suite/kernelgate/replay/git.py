"""Reads a git repository. Nothing here writes to its checkout, index, refs or objects."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kernelgate.git import GitFailed, run_git
from kernelgate.replay.errors import SourceUnavailable
from kernelgate.replay.trees import LINK, REGULAR, SUBMODULE, Entry, Tree


@dataclass(frozen=True)
class Repository:
    folder: Path  # where commands run; paths are relative to it
    prefix: str  # from the top of the checkout to `folder`: empty, or ending in a slash
    algorithm: str
    shallow: bool

    @classmethod
    def at(cls, folder: Path) -> "Repository":
        """The repository around `folder`; raises `SourceUnavailable` if git finds none."""
        questions = ("--show-object-format", "--is-shallow-repository", "--show-prefix")
        algorithm, shallow, prefix = _git(folder, "rev-parse", *questions).split("\n", 2)
        return cls(folder, prefix.removesuffix("\n"), algorithm, shallow == "true")

    @classmethod
    def find(cls, folder: Path) -> "Repository | None":
        try:
            return cls.at(folder)
        except SourceUnavailable:
            return None

    def run(self, *words: str, feed: str = "") -> str:
        return _git(self.folder, *words, feed=feed)

    def commit(self, revision: str) -> str | None:
        """The full id of the commit that `revision` names, if there is one."""
        # In two steps, as a suffix would become part of a search such as ":/text".
        found = self._resolve(revision)
        return found and self._resolve(f"{found}^{{commit}}")

    def listing(self, tree: str, *, whole: bool = False) -> dict[str, Entry]:
        """The files of a commit that lie in `folder`, or with `whole` all those of a tree."""
        entries = {}
        scope = ["--full-tree"] if whole else []
        for record in self.run("ls-tree", "-r", "-z", *scope, tree).split("\0")[:-1]:
            details, _, path = record.partition("\t")
            mode, _, object_id = details.split()
            entries[path] = Entry(mode, object_id, self.text(object_id) if mode == LINK else "")
        return entries

    def text(self, object_id: str) -> str:
        return self.run("cat-file", "blob", object_id)

    def stored_tree(self, object_id: str, path: str) -> Tree | None:
        """The file or folder with this id, to be checked out as though it were at `path`."""
        if self._resolve(f"{object_id}^{{blob}}") == object_id:
            return self.tree({"": Entry(REGULAR, object_id)}, path)
        if self._resolve(f"{object_id}^{{tree}}") == object_id:
            return self.tree(self.listing(object_id, whole=True), path)
        return None

    def tree(self, entries: Mapping[str, Entry], path: str) -> Tree:
        return Tree(entries, self.algorithm, partial(self._check_out, entries, path))

    def visible_files(self, path: str) -> dict[str, Entry | None]:
        """What `git add` would consider under `path`, with its entry in the index if it has one."""
        others = self.run("ls-files", "-z", "--others", "--exclude-standard", "--", path)
        files: dict[str, Entry | None] = {
            name.rstrip("/"): Entry(SUBMODULE, "") if name.endswith("/") else None
            for name in others.split("\0")[:-1]
        }
        for record in self.run("ls-files", "-z", "--stage", "--", path).split("\0")[:-1]:
            details, _, name = record.partition("\t")
            mode, object_id, _ = details.split()
            files[name] = Entry(mode, object_id)
        return files

    def filtered_ids(self, paths: Sequence[str]) -> list[str]:
        """The ids that files get once git has converted line ends and run its filters."""
        ids = []
        per_command = 200  # keeps within every system's limit on a command's length
        for start in range(0, len(paths), per_command):
            ids += self.run("hash-object", "--", *paths[start : start + per_command]).split()
        return ids

    def trusts_file_modes(self) -> bool:
        return self.run("config", "--type=bool", "--default=true", "core.fileMode") == "true\n"

    def _resolve(self, name: str) -> str | None:
        if name.startswith(("-", "^")) or "\0" in name:
            return None
        try:
            return self.run("rev-parse", "--verify", "--quiet", name).strip()
        except SourceUnavailable:
            return None

    def _check_out(self, entries: Mapping[str, Entry], path: str, destination: Path) -> None:
        # Through a scratch index, since `git archive` would obey export-ignore and export-subst.
        destination.parent.mkdir(parents=True, exist_ok=True)
        place = Path("tree" if path == "." else self.prefix + path)
        records = "".join(
            f"{entry.mode} {entry.object_id}\t{(place / name).as_posix()}\0"
            for name, entry in entries.items()
        )
        top = self.folder.resolve().joinpath(*[".."] * self.prefix.count("/"))
        with tempfile.TemporaryDirectory(dir=destination.parent) as scratch:
            index, files = Path(scratch, "index"), Path(scratch, "files")
            (files / place).parent.mkdir(parents=True)
            _git(top, "update-index", "-z", "--index-info", index=index, feed=records)
            _git(top, "checkout-index", "--all", f"--prefix={files}/", index=index)
            if not os.path.lexists(files / place):
                raise SourceUnavailable(f"git cannot check out {path}; record the baseline again")
            (files / place).rename(destination)


def _git(folder: Path, *words: str, index: Path | None = None, feed: str = "") -> str:
    variables = {"GIT_INDEX_FILE": str(index)} if index else {}
    sparse = ("core.sparseCheckout=false",)
    try:
        return os.fsdecode(
            run_git(folder, *words, feed=os.fsencode(feed), settings=sparse, variables=variables)
        )
    except GitFailed as error:
        raise SourceUnavailable(str(error)) from error
