"""Finds the cores that measuring may keep busy without being throttled."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from kernelgate.worker import scheduling

_PROCESS = Path("/proc/self")


def usable_cores() -> list[int]:
    """Return the allowed cores, cut to the whole number that a CPU quota pays for."""
    cores = scheduling.allowed_cores()
    count = max(1, int(min([len(cores), *_quotas()])))
    # Containers that share a host would all pick its first cores, so follow the scheduler.
    first = _starting_core()
    return sorted(sorted(cores, key=lambda core: core < first)[:count])


@functools.cache
def _starting_core() -> int:
    try:
        return int((_PROCESS / "stat").read_bytes().rpartition(b") ")[2].split()[36])
    except (OSError, IndexError):
        return 0


def _quotas() -> Iterator[float]:
    """Yield each limit, in cores. Without one, cgroup v2 says "max", and v1 says -1."""
    for folder in _cgroup_folders():
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):
                words = " ".join((folder / name).read_text() for name in names).split()
                quota_us, period_us = map(int, words)
                if quota_us > 0 and period_us > 0:
                    yield quota_us / period_us


def _cgroup_folders() -> Iterator[Path]:
    """Yield the folders of this process's cgroups and of their parents, whose limits bind too."""
    try:
        memberships = (_PROCESS / "cgroup").read_text(errors="surrogateescape").splitlines()
        mounts = (_PROCESS / "mountinfo").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return
    groups = {}
    for _, controllers, path in (line.split(":", 2) for line in memberships):
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for mount, _, filesystem in (line.partition(" - ") for line in mounts):
        if group := groups.get(filesystem.partition(" ")[0]):
            # A container may have only its own part of the hierarchy mounted.
            mounted, mount_point = mount.split()[3:5]
            inner = group.relative_to(mounted) if group.is_relative_to(mounted) else PurePosixPath()
            yield from (Path(mount_point, step) for step in (inner, *inner.parents))
