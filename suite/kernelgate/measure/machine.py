"""Facts about this machine that bear on speed. Nothing here identifies it or its user."""

import contextlib
import os
import platform
import re
from pathlib import Path

from kernelgate.results.model import Machine
from kernelgate.worker import scheduling

_FIRST_CPU = Path("/sys/devices/system/cpu/cpu0")


def describe_machine() -> Machine:
    processor = _read(Path("/proc/cpuinfo"))
    model = _field(processor, "model name") or platform.processor() or platform.machine()
    # Cloud machines give several generations the same name.
    family, number = _field(processor, "cpu family"), _field(processor, "model")
    return Machine(
        cpu=f"{model} (family {family}, model {number})" if family and number else model,
        cores=os.cpu_count() or 0,
        cores_allowed=len(scheduling.allowed_cores()),
        mhz=float(_field(processor, "cpu MHz") or 0),
        governor=_read(_FIRST_CPU / "cpufreq/scaling_governor"),
        cache_bytes=_cache_bytes(),
        memory_bytes=_memory_bytes(),
        system=platform.system(),
        release=platform.release().partition("-")[0],  # the suffix can name a host or a fleet
        architecture=platform.machine(),
    )


def describe_python() -> str:
    return f"{platform.python_implementation()} {platform.python_version()}"


def _cache_bytes() -> dict[str, int]:
    sizes = {}
    for cache in sorted(_FIRST_CPU.glob("cache/index*")):
        size = re.fullmatch(r"(\d+)K", _read(cache / "size"))
        if size and _read(cache / "type") != "Instruction":
            sizes[f"L{_read(cache / 'level')}"] = int(size[1]) << 10
    return sizes


def _memory_bytes() -> int:
    with contextlib.suppress(AttributeError, ValueError, OSError):
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return 0


def _field(text: str, name: str) -> str:
    found = re.search(rf"^{name}\s*: (.*)$", text, re.MULTILINE)
    return found[1].strip() if found else ""


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
