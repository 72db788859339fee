"""Lays a version out in a checkout, with today's data around it."""

from functools import partial
from pathlib import Path

from kernelgate.sides.checkout import Checkout, Layout, files_of, link_target
from kernelgate.sides.contents import OLDEST_SECONDS, Contents
from kernelgate.sides.errors import RECORD_AGAIN, SourceUnavailable
from kernelgate.sides.git_metadata import write_metadata
from kernelgate.sides.today import Today
from kernelgate.sides.trees import LINK, ancestors, folders_of, is_within
from kernelgate.sides.version import Version

FETCH_IT = (
    "This clone lacks the old version. For a Git LFS file, run `git lfs fetch origin REVISION` "
    "with access to the repository; otherwise fetch the history (`git fetch --unshallow`) and its "
    f"submodules. If there is a baseline, you can also {RECORD_AGAIN}"
)


class Placement:
    """One version's place. Paths start at the top of the repository."""

    def __init__(
        self, today: Today, contents: Contents, version: Version, checkout: Checkout
    ) -> None:
        self._today, self._contents, self._version = today, contents, version
        self._checkout, self.top = checkout, checkout.top
        self.stand_ins: set[str] = set()  # today's files, in place of those that cannot be had
        self._own = own = Layout()
        for path, entry in version.files.items():
            if today.absent and is_within(path, today.absent):  # Then both sides lack it.
                continue
            if entry.mode == LINK:
                own.links[path] = self._target(path, entry.link_target)
            else:
                own.files[path] = contents.file(path, entry)
        own.folders.add(version.prefix.removesuffix("/"))  # The project may be newer than it.
        self._data, self._made, self._shared = Layout(), Layout(), Layout()
        self._ignored = Layout()  # data that git ignores, which `prepare` may have made
        self._divide_unversioned()

    @property
    def shared(self) -> list[Path]:
        """List the user's own files and folders that the checkout links to."""
        links = self._shared.links | self._made.links
        return [self._today.top / path for path in links if path in self._today.unversioned.shared]

    @property
    def has_ignored_data(self) -> bool:
        return self._ignored != Layout()

    def lay_out(
        self, *, with_shared: bool = True, with_ignored: bool = True, with_made: bool = False
    ) -> None:
        """Make the checkout hold the version and nothing that an earlier use left."""
        layout = self._data | self._own
        layout |= self._ignored if with_ignored else Layout()
        layout |= self._shared if with_shared else Layout()
        layout |= self._made if with_made else Layout()
        files, today = self._version.files, self._today
        missing = self._checkout.update(layout, partial(self._contents.fetch, files))
        for path in sorted(missing):
            # Python finds a module whether or not it is read, and a build reads before any watch.
            if today.is_whole or (path.endswith(".py") and is_within(path, today.measured)):
                raise SourceUnavailable(f"{self._version.label} lacks {path}. {FETCH_IT}")
        todays = files_of({path: f"{today.top}/{path}" for path in missing})
        self._checkout.fill_gaps(Layout(todays))
        unknown = self._version.unknown
        self.stand_ins = missing | {path for path in files if unknown and is_within(path, unknown)}
        if today.repository:
            write_metadata(self.top, today.repository, self._version.identity.commit, files)

    def borrow_ignored_data(self) -> None:
        self._checkout.fill_gaps(self._ignored)

    def borrow_made(self, *, with_code: bool) -> set[str]:
        """Add today's version of what the side has not made, and return the code among it."""
        code = self._today.unversioned.code
        is_wanted = self._today.unversioned.made.__contains__ if with_code else self._is_constants
        wanted = Layout(
            {path: entry for path, entry in self._made.files.items() if is_wanted(path)},
            {path: target for path, target in self._made.links.items() if is_wanted(path)},
        )
        return code & self._checkout.fill_gaps(wanted)

    @property
    def made_code(self) -> set[str]:
        return self._today.unversioned.code & (self._made.files.keys() | self._made.links.keys())

    def _is_constants(self, path: str) -> bool:
        return path.endswith(".py") and path not in self._today.unversioned.code

    def _divide_unversioned(self) -> None:
        found, own = self._today.unversioned, self._own
        project = self._today.project
        taken = own.files.keys() | own.links.keys()
        folders = folders_of({path.rpartition("/")[0] + "/" for path in taken})

        def is_free(path: str) -> bool:
            return path not in taken and path not in folders and taken.isdisjoint(ancestors(path))

        def place_of(path: str) -> Layout:
            if path in found.made:
                return self._made
            return self._data if path in self._today.untracked else self._ignored

        # `make` must find the side's sources newer than whatever was made from today's.
        makes = project.prepare or any(benchmark.build for benchmark in project.logged)
        for path in filter(is_free, found.files):
            file = found.files[path]
            if makes:
                file = file._replace(token=f"{file.token} old", modified_seconds=OLDEST_SECONDS)
            place_of(path).files[path] = file
        for path in filter(is_free, found.links):
            place_of(path).links[path] = self._target(path, found.links[path])
        for path in filter(is_free, found.shared):
            layout = self._made if path in found.made else self._shared
            layout.links[path] = str(self._today.top / path)
        self._ignored.folders.update(filter(is_free, found.folders))

    def _target(self, path: str, target: str) -> str:
        return link_target(path, target, self._today.top, self.top)
