"""Finds the cores and the memory that measuring may use without being throttled or killed."""

import contextlib
import functools
import math
import mmap
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from kernelgate.worker import scheduling

_PROCESS = Path("/proc/self")
_MEMORY_INFO = Path("/proc/meminfo")
CPUS = Path("/sys/devices/system/cpu")
# The limit, what is in use, and the part of that which is only a cache; for cgroup v2, then v1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def usable_cores() -> list[int]:
    """Return the allowed cores, cut to the whole number that a CPU quota pays for."""
    cores = scheduling.allowed_cores()
    count = max(1, int(min([len(cores), *_quotas()])))
    # Containers that share a host would all pick its first cores, so follow the scheduler.
    first = _starting_core()
    return sorted(sorted(cores, key=lambda core: core < first)[:count])


def physical_cores() -> dict[int, list[int]]:
    """Group the usable cores by the physical core, named by its first thread, that they share."""
    groups: dict[int, list[int]] = {}
    for core in usable_cores():
        groups.setdefault(_physical_core(core), []).append(core)
    return groups


def apart_from(core: int, cores: Iterable[int]) -> list[int]:
    """Leave out `core` and its sibling, whose work would slow it."""
    return [other for other in cores if _physical_core(other) != _physical_core(core)]


def _physical_core(core: int) -> int:
    first = _first_number(CPUS / f"cpu{core}/topology/thread_siblings_list")
    return core if first is None else first


def free_memory_bytes() -> tuple[float, float]:
    """Return what the host has free, and what this process's cgroups still allow it."""
    free_kib, allowed = _first_number(_MEMORY_INFO, "MemAvailable:"), math.inf
    for folder in _cgroup_folders("memory"):
        for limit_file, used_file, cache in _MEMORY_FILES:
            if (limit := _first_number(folder / limit_file)) is not None:
                used = _first_number(folder / used_file) or 0
                used -= _first_number(folder / "memory.stat", cache) or 0
                allowed = min(allowed, limit - used)
    return math.inf if free_kib is None else free_kib << 10, allowed


def held_memory_bytes(pid: int) -> int:
    """Add up the resident memory of a process and its descendants, without mapped files."""
    pages = 0
    for member in (pid, *scheduling.descendants(pid)):
        with contextlib.suppress(OSError, ValueError):  # it may just have ended
            resident, shared = Path(f"/proc/{member}/statm").read_bytes().split()[1:3]
            pages += int(resident) - int(shared)
    return pages * mmap.PAGESIZE


def _first_number(file: Path, label: str = "") -> int | None:
    with contextlib.suppress(OSError):
        if found := re.search(rf"^{label} *(\d+)", file.read_text(), re.MULTILINE):
            return int(found[1])
    return None


@functools.cache
def _starting_core() -> int:
    return scheduling.current_core()


def _quotas() -> Iterator[float]:
    """Yield each limit, in cores. Without one, cgroup v2 says "max", and v1 says -1."""
    for folder in _cgroup_folders("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):
                words = " ".join((folder / name).read_text() for name in names).split()
                quota_us, period_us = map(int, words)
                if quota_us > 0 and period_us > 0:
                    yield quota_us / period_us


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroups and of their parents, whose limits bind too."""
    try:
        memberships = (_PROCESS / "cgroup").read_text(errors="surrogateescape").splitlines()
        mounts = (_PROCESS / "mountinfo").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return
    groups = {}
    for _, controllers, path in (line.split(":", 2) for line in memberships):
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for mount, _, filesystem in (line.partition(" - ") for line in mounts):
        if group := groups.get(filesystem.partition(" ")[0]):
            # A container may have only its own part of the hierarchy mounted.
            mounted, mount_point = mount.split()[3:5]
            inner = group.relative_to(mounted) if group.is_relative_to(mounted) else PurePosixPath()
            yield from (Path(mount_point, step) for step in (inner, *inner.parents))
