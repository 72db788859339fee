"""Reads a git repository. Nothing here writes to its checkout, index or refs."""

import contextlib
import json
import os
import tempfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from kernelgate.git import GitFailed, run_git
from kernelgate.sides.errors import SourceUnavailable
from kernelgate.sides.trees import EXECUTABLE, LINK, REGULAR, Entry, Listing, Tree

# These are the options with which git itself fetches what a partial clone lacks.
_FETCH_OPTIONS = ("--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--stdin")
_MAX_WORDS = 200  # on one command line
_MAX_SCRIPT_BYTES = 1 << 24
_CONVERTING_ATTRIBUTES = ("crlf", "eol", "filter", "ident", "text", "working-tree-encoding")
_CONVERTING_SETTINGS = ("core.autocrlf", "core.eol", "filter.")


@dataclass
class Index:
    """Holds what `git add` would consider in a folder."""

    tracked: dict[str, Entry] = field(default_factory=dict)
    untracked: list[str] = field(default_factory=list)
    sparse: set[str] = field(default_factory=set)  # These need not be on disk.
    unwatched: set[str] = field(default_factory=set)  # git does not look for edits to these.


@dataclass(frozen=True)
class Repository:
    folder: Path  # Commands run here, and paths are relative to it.
    prefix: str  # It leads from the top of the checkout to `folder`, and is empty or ends in "/".
    algorithm: str
    shallow: bool

    @classmethod
    def at(cls, folder: Path) -> "Repository":
        """Return the repository around `folder`, or raise `SourceUnavailable`."""
        questions = ("--show-object-format", "--is-shallow-repository", "--show-prefix")
        algorithm, shallow, prefix = _git(folder, "rev-parse", *questions).split("\n", 2)
        return cls(folder, prefix.removesuffix("\n"), algorithm, shallow == "true")

    @classmethod
    def find(cls, folder: Path) -> "Repository | None":
        try:
            return cls.at(folder)
        except SourceUnavailable:
            return None

    @classmethod
    def rooted_at(cls, folder: Path) -> "Repository | None":
        """Return the repository whose top is `folder`, such as a submodule that is checked out."""
        return cls.find(folder) if os.path.exists(folder / ".git") else None

    def run(self, *words: str, feed: str = "") -> str:
        return _git(self.folder, *words, feed=feed, variables=self._submodules_objects)

    def records(self, *words: str, feed: str = "") -> list[str]:
        """Run a command with `-z`, and split its output."""
        return self.run(words[0], "-z", *words[1:], feed=feed).split("\0")[:-1]

    def commit(self, revision: str) -> str | None:
        """Return the full id of the commit that `revision` names, if there is one."""
        # This takes two steps, as a suffix would become part of a search such as ":/text".
        found = self._resolve(revision)
        return found and self._resolve(f"{found}^{{commit}}")

    def listing(self, *words: str) -> dict[str, Entry]:
        """Return what `git ls-tree` lists when it is given `words`."""
        entries = {}
        for record in self.records("ls-tree", *words):
            details, _, path = record.partition("\t")
            mode, _, object_id = details.split()
            entries[path] = Entry(mode.lstrip("0"), object_id)
        return self.with_link_targets(entries)

    def entries_at(self, commit: str, paths: Collection[str]) -> dict[str, Entry]:
        """List at least those of `paths` that the commit holds."""
        if not paths:
            return {}
        return self.listing("-r", commit, "--", *(paths if len(paths) < _MAX_WORDS else ()))

    def with_link_targets(self, entries: Listing) -> dict[str, Entry]:
        links = {path: entry for path, entry in entries.items() if entry.mode == LINK}
        if links:
            ids = [entry.object_id for entry in links.values()]
            self.fetch(ids)
            # A target cannot hold its own id, so the ids mark where the targets start.
            output = self.run("cat-file", "--batch=%(objectname)", feed=_lines(ids))
            for path, entry in reversed(links.items()):
                output, _, target = output.rpartition(f"{entry.object_id}\n")
                links[path] = entry._replace(link_target=target.removesuffix("\n"))
        return {**entries, **links}

    def text(self, object_id: str) -> str:
        return self.run("cat-file", "blob", object_id)

    def stored_tree(self, object_id: str) -> Tree | None:
        """Return the file or folder that has this id, if the repository holds it."""
        question = "--batch-check=%(objecttype) %(objectsize)"
        kind, size_bytes = self.run("cat-file", question, feed=f"{object_id}\n").split()
        if kind == "blob":
            # A lone file's id does not say whether it may be run, as a build script must be.
            is_script = int(size_bytes) < _MAX_SCRIPT_BYTES and self.text(object_id).startswith(
                "#!"
            )
            return Tree({"": Entry(EXECUTABLE if is_script else REGULAR, object_id)})
        entries = self.listing("-r", "--full-tree", object_id) if kind == "tree" else {}
        return Tree(entries) if entries else None

    def present(self, ids: Collection[str]) -> set[str]:
        """Return those of `ids` that the repository holds or can fetch."""
        self.fetch(ids)
        lines = self.run("cat-file", "--batch-check=%(objectname)", feed=_lines(ids))
        return set(ids).intersection(lines.splitlines())

    def index(self, path: str = ".") -> Index:
        index = Index()
        options = ("-v", "--stage", "--others", "--exclude-standard")
        for record in self.records("ls-files", *options, "--", path):
            tag, rest = record[0], record[2:]
            if tag == "?":
                index.untracked.append(rest)
                continue
            details, _, name = rest.partition("\t")
            mode, object_id, _ = details.split()
            index.tracked[name] = Entry(mode, object_id)
            if tag != "H":
                index.unwatched.add(name)
            if tag in "Ss":
                index.sparse.add(name)
        return index

    def conversions(self, paths: Collection[str]) -> dict[str, str]:
        """Describe how git converts each of `paths`, leaving out those that it does not."""
        fields = self.records("check-attr", "--stdin", "--all", feed=_records(paths))
        always = self.settings.get("core.autocrlf", "false") != "false"
        settings = [
            setting
            for setting in self.settings.items()
            if setting[0].startswith(_CONVERTING_SETTINGS)
        ]
        common = repr(settings)
        found = dict.fromkeys(paths if always else (), common)
        for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            if name in _CONVERTING_ATTRIBUTES and value != "unset":
                found[path] = f"{found.get(path, common)} {name}={value}"
        return found

    def ids_once_added(self, paths: Collection[str], tracked: Listing) -> dict[str, str]:
        """Return the ids that `git add` would give files, after line ends and filters."""
        # `git hash-object` would not do: a file keeps its CRLF if the index has it with CRLF.
        with tempfile.TemporaryDirectory() as scratch:
            variables = self._scratch_index(
                Path(scratch), {p: tracked[p] for p in paths if p in tracked}
            )
            words = ("update-index", "--add", "--info-only", "-z", "--stdin")
            _git(self.folder, *words, feed=_records(paths), variables=variables)
            records = _git(self.folder, "ls-files", "-z", "--stage", variables=variables)
        return {record.partition("\t")[2]: record.split()[1] for record in records.split("\0")[:-1]}

    def check_out(self, entries: Listing, scratch: Path, *, lfs_pointers: bool) -> Path:
        """Write `entries` below `scratch` as a checkout would, and return their folder."""
        # `git archive` would obey export-ignore and export-subst.
        variables = self._scratch_index(scratch, entries) | self._submodules_objects
        variables["GIT_LFS_SKIP_SMUDGE"] = str(int(lfs_pointers))
        words = ("checkout-index", "--all", "--force", f"--prefix={scratch}/files/")
        _git(self.top, *words, variables=variables)
        return scratch / "files" / self.prefix

    def lfs_files(self) -> list[str]:
        variables = {"GIT_LITERAL_PATHSPECS": "0"}
        listed = _git(self.folder, "ls-files", "-z", ":(attr:filter=lfs)", variables=variables)
        return listed.split("\0")[:-1]

    def prefetch(self, ids: Collection[str]) -> None:
        """In a partial clone, fetch at once whatever these commits, folders and files need."""
        if self._promisor and ids:
            options = ("--objects", "--no-walk", "--no-object-names", "--missing=print")
            reached = self.run(
                "rev-list", "--ignore-missing", *options, "--stdin", feed=_lines(ids)
            ).split()
            missing = {line[1:] for line in reached if line.startswith("?")}
            # What the index names is either on disk or left out by a sparse checkout.
            indexed = {entry.object_id for entry in self.index().tracked.values()}
            self.fetch((missing | set(ids).difference(reached)) - indexed)

    def fetch(self, ids: Collection[str]) -> None:
        """In a partial clone, fetch these objects at once. git would fetch them one at a time."""
        if self._promisor and ids:
            words = ("fetch", self._promisor, "--filter=blob:none", "--no-auto-gc", *_FETCH_OPTIONS)
            with contextlib.suppress(SourceUnavailable):  # Whatever needs one of them will say so.
                self.run(*words, feed=_lines(ids))

    @cached_property
    def settings(self) -> dict[str, str]:
        return dict(record.partition("\n")[::2] for record in self.records("config", "--list"))

    @cached_property
    def common_folder(self) -> Path:
        """Return the `.git` folder that holds the objects, which worktrees share."""
        name = _git(self.folder, "rev-parse", "--git-common-dir").removesuffix("\n")
        return (self.folder / name).resolve()

    @cached_property
    def _submodules_objects(self) -> dict[str, str]:
        """Lets git find the files of a submodule that has since been moved or removed."""
        found = []
        for folder, inner, files in os.walk(self.common_folder / "modules"):
            if "HEAD" in files and "objects" in inner:
                found.append(json.dumps(f"{folder}/objects", ensure_ascii=False))  # as git quotes
                inner[:] = {"modules"}.intersection(inner)
        return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": os.pathsep.join(found)} if found else {}

    @cached_property
    def refs(self) -> str:
        """List the branches and tags, in the form of git's `packed-refs` file."""
        kinds = ("refs/heads", "refs/remotes", "refs/tags")
        return self.run("for-each-ref", "--format=%(objectname) %(refname)", *kinds)

    @cached_property
    def trusts_file_modes(self) -> bool:
        return self.settings.get("core.filemode", "").lower() not in ("false", "no", "off", "0")

    @cached_property
    def _promisor(self) -> str:
        names = (
            name
            for name, value in self.settings.items()
            if name.endswith(".promisor") and value == "true"
        )
        return next(names, "").removeprefix("remote.").removesuffix(".promisor")

    @property
    def top(self) -> Path:
        return self.folder.joinpath(*[".."] * self.prefix.count("/")).resolve()

    def _resolve(self, name: str) -> str | None:
        if name.startswith(("-", "^")) or "\0" in name:
            return None
        try:
            return self.run("rev-parse", "--verify", "--quiet", name).strip()
        except SourceUnavailable:
            return None

    def _scratch_index(self, folder: Path, entries: Listing) -> dict[str, str]:
        """Write an index of `entries` in `folder`, and return the variables that select it."""
        variables = {"GIT_INDEX_FILE": str(folder / "index")}
        (folder / "index").unlink(missing_ok=True)
        feed = _records(
            f"{entry.mode} {entry.object_id}\t{self.prefix}{path}"
            for path, entry in entries.items()
        )
        _git(self.top, "update-index", "-z", "--index-info", feed=feed, variables=variables)
        return variables


def repositories_around(root: Path, path: str) -> list[Path]:
    """Return the folders whose repositories may hold `path`: any submodules, and then `root`."""
    place = Path(os.path.realpath(root / path))
    inner = (
        folder
        for folder in (place, *place.parents)
        if folder != root and folder.is_relative_to(root)
    )
    return [*(folder for folder in inner if os.path.exists(folder / ".git")), root]


def _lines(texts: Iterable[str]) -> str:
    return "".join(f"{text}\n" for text in texts)


def _records(texts: Iterable[str]) -> str:
    return "".join(f"{text}\0" for text in texts)


def _git(
    folder: Path, *words: str, feed: str = "", variables: Mapping[str, str] | None = None
) -> str:
    settings: tuple[str, ...] = ("fetch.negotiationAlgorithm=noop",)
    if variables and "GIT_INDEX_FILE" in variables:
        settings += ("core.sparseCheckout=false",)
    try:
        output = run_git(
            folder, *words, feed=os.fsencode(feed), settings=settings, variables=variables
        )
    except GitFailed as error:
        raise SourceUnavailable(str(error)) from error
    return os.fsdecode(output)
