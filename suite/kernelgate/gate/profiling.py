"""Profiles one case of the working tree."""

import difflib

from kernelgate.errors import KernelgateError
from kernelgate.gate.recording import list_cases
from kernelgate.gate.request import Monitor, Request
from kernelgate.measure.profiling import flame_graph
from kernelgate.replay.sides import working_side
from kernelgate.settings.project import Project


def profile(project: Project, name: str, seconds: int, monitor: Monitor, *, native: bool) -> bytes:
    """Return a flame graph, as an SVG file's content."""
    if any(benchmark.name == name for benchmark in project.logged):
        raise KernelgateError(f"{name} is a program of its own; run it under a profiler directly")
    side = working_side(project)
    names = list_cases(project, side, Request())
    if name not in names:
        near = ", ".join(difflib.get_close_matches(name, names))
        hint = f"near names: {near}" if near else "`kernelgate list` prints the names"
        raise KernelgateError(f"there is no case {name!r}; {hint}")
    monitor.announce(f"Setting up {name}, then sampling its loop for {seconds} s")
    return flame_graph(project, side, name, seconds, native=native)
