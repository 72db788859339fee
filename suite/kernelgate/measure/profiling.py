"""Draws a flame graph of one case's timed loop, with py-spy."""

import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.measure import processes
from kernelgate.measure.side import Side
from kernelgate.settings.project import Project


def flame_graph(project: Project, side: Side, name: str, seconds: int, *, native: bool) -> bytes:
    """An SVG file's content. With `native`, frames of C, C++ and Rust are shown as well."""
    with tempfile.TemporaryDirectory(dir=project.state_folder()) as scratch:
        graph, failure, log = (Path(scratch, file) for file in ("graph.svg", "failure", "log"))
        # Waiting is sampled too, since wall time is what the gate judges.
        options = [f"--duration={seconds}", f"--output={graph}", "--idle"]
        request = {
            "load": vars(processes.loading_request(side)),
            "name": name,
            "profiler": [_py_spy(), "record", *options, *(["--native"] if native else [])],
            "failure": str(failure),
        }
        status = _run(project, side, json.dumps(request), log, seconds + project.timeout_seconds)
        if failure.exists():
            raise KernelgateError(f"{name} did not run: {failure.read_text('utf-8')}")
        if status != 0:
            raise KernelgateError(f"{name} {processes.describe_exit(status)}")
        if not graph.exists() or not graph.stat().st_size:
            printed = " | ".join(log.read_text(errors="replace").strip().splitlines()[-5:])
            raise KernelgateError(
                f"py-spy took no samples of {name}: {printed or 'the case has no timed loop'}. "
                "A container may need `--cap-add SYS_PTRACE`, and macOS needs sudo."
            )
        return graph.read_bytes()


def _run(project: Project, side: Side, request: str, log: Path, limit_seconds: float) -> int:
    with (
        log.open("wb") as output,
        processes.ProcessTree(
            [*processes.launch_command(side, "profiled"), request],
            folder=project.root,
            environment=processes.environment_for(side),
            stdout=output,
            stderr=output,
        ) as tree,
    ):
        try:
            return tree.process.wait(limit_seconds)
        except subprocess.TimeoutExpired as error:
            raise KernelgateError(
                f"the case timed out after {limit_seconds:g} s; --timeout SECONDS sets the limit"
            ) from error


def _py_spy() -> str:
    # The environment need not be activated, so its scripts may not be on the path.
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    program = shutil.which("py-spy", path=folders)
    if program is None:
        raise KernelgateError("py-spy is not installed; run `pip install py-spy`")
    return program
