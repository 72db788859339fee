"""Builds and runs logged benchmarks: programs that time themselves, one whole process a time."""

import dataclasses
import hashlib
import json
import re
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from kernelgate.cases.paths import without_folders
from kernelgate.errors import KernelgateError
from kernelgate.measure import gpu, processes
from kernelgate.measure.provenance import Provenance
from kernelgate.measure.side import Side
from kernelgate.results.model import CaseResult, Status
from kernelgate.results.store import read_run
from kernelgate.settings.logged import PYTHON_BENCHMARK
from kernelgate.settings.project import LoggedBenchmark

_LOG_TAIL_BYTES = 1200
_FILTER_FLAG = re.compile(r"--?(benchmarks|benchmark_filter)(=|$)")
# What absl and Google Benchmark say of the flag that TensorFlow's older runners took.
_OLD_FLAG_REFUSED = re.compile(r"(unknown|unrecognized) command.line flag\W+benchmarks\b", re.I)


def build_logged(benchmark: LoggedBenchmark, side: Side, timeout_seconds: float) -> None:
    """Run the build command in `side.root`, unless it has succeeded there already.

    `side.root` is a private checkout. Benchmarks with one command share a build.
    """
    if not benchmark.build or _lacks_gpu(benchmark):
        return
    recipe = json.dumps([benchmark.build, str(side.python)]).encode()
    stamp = side.root / f".kernelgate-built-{hashlib.sha256(recipe).hexdigest()[:16]}"
    with FileLock(side.root / ".kernelgate-build.lock"):
        if stamp.exists():
            return
        # A program built by hand and not ignored is checked out too, and would look up to date.
        target = side.root / benchmark.target
        if _is_binary(target):
            target.unlink()
        with tempfile.TemporaryDirectory(prefix="kernelgate-") as scratch:
            try:
                _execute(benchmark.build, side, {}, Path(scratch), timeout_seconds)
            except KernelgateError as error:
                raise KernelgateError(
                    f"cannot build {benchmark.name} for the {side.label} with "
                    f"`{shlex.join(benchmark.build)}`: {error}"
                ) from error
        stamp.touch()


def can_make(benchmark: LoggedBenchmark, side: Side, timeout_seconds: float) -> bool:
    """Whether a side that does not declare the benchmark has its target, or can build it."""
    try:
        build_logged(benchmark, side, timeout_seconds)
    except KernelgateError:
        return False
    return (side.root / benchmark.target).is_file()


def run_logged(
    benchmark: LoggedBenchmark, side: Side, timeout_seconds: float, provenance: Provenance
) -> list[CaseResult]:
    """The results of one process, or one error or skip that is named after the benchmark."""
    if _lacks_gpu(benchmark):
        return [CaseResult(benchmark.name, Status.SKIPPED, "it requires a GPU; none was found")]
    try:
        results = _run_with_either_flag(benchmark, side, timeout_seconds, provenance)
    except KernelgateError as error:
        return [CaseResult(benchmark.name, Status.ERROR, str(error))]
    return list(map(_as_one_observation, results))


def _is_binary(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"\0" in file.read(1024)


def _lacks_gpu(benchmark: LoggedBenchmark) -> bool:
    return benchmark.requires_gpu and not gpu.has_gpu()


def _run_with_either_flag(
    benchmark: LoggedBenchmark, side: Side, timeout_seconds: float, provenance: Provenance
) -> list[CaseResult]:
    words = list(benchmark.args)
    if not any(map(_FILTER_FLAG.match, words)):
        words.insert(0, f"--benchmark_filter={benchmark.filter}")
    try:
        return _run(benchmark, words, side, timeout_seconds, provenance)
    except KernelgateError as error:
        respelled = [_FILTER_FLAG.sub(r"--benchmark_filter\2", word, count=1) for word in words]
        if respelled == words or not _OLD_FLAG_REFUSED.search(str(error)):
            raise
    return _run(benchmark, respelled, side, timeout_seconds, provenance)


def _run(
    benchmark: LoggedBenchmark,
    words: Sequence[str],
    side: Side,
    timeout_seconds: float,
    provenance: Provenance,
) -> list[CaseResult]:
    target = _target(benchmark, side)
    with tempfile.TemporaryDirectory(prefix="kernelgate-") as name:
        scratch = Path(name)
        reports, json_file, imports_file = (scratch / n for n in ("reports", "out.json", "imports"))
        reports.mkdir()
        if benchmark.type == PYTHON_BENCHMARK:
            command = [*_python_command(target, side, imports_file), *words]
        else:
            output_flags = [f"--benchmark_out={json_file}", "--benchmark_out_format=json"]
            command = [str(target), *words, *output_flags]
        variables = {"TEST_REPORT_FILE_PREFIX": str(reports / "entry_")}
        _execute(command, side, variables, scratch, timeout_seconds)
        if imports_file.exists():
            provenance.check(json.loads(imports_file.read_text()))

        if any(reports.iterdir()):
            return list(read_run(reports).cases.values())
        if json_file.exists() and json_file.stat().st_size:
            results = list(read_run(json_file).cases.values())
        else:
            results = _printed_results(scratch / "stdout")
        if not results:
            raise KernelgateError(
                f"{benchmark.target} reported no result; check its filter, and that it writes "
                f"reporter files or takes Google Benchmark's flags{_log_tail(scratch, side)}"
            )
        return results


def _target(benchmark: LoggedBenchmark, side: Side) -> Path:
    target = side.root / benchmark.target
    if target.is_file():
        return target
    if benchmark.build:
        raise KernelgateError(f"the build command did not make {benchmark.target}")
    raise KernelgateError(
        f"the {side.label} has no {benchmark.target}; if git ignores it, "
        "give the `build` command that makes it"
    )


def _python_command(target: Path, side: Side, imports_file: Path) -> list[str]:
    # Python puts a script's folder on the path, and Bazel the workspace's.
    request = processes.loading_request(side, target.parent, side.root)
    words = [json.dumps(vars(request)), str(imports_file), str(target)]
    return [*processes.launch_command(side, "script"), *words]


def _printed_results(stdout_file: Path) -> list[CaseResult]:
    try:
        return list(read_run(stdout_file).cases.values())
    except KernelgateError:
        return []


def _as_one_observation(result: CaseResult) -> CaseResult:
    samples = tuple(sample for group in result.samples for sample in group)
    if result.wall_seconds is not None and not samples:
        samples = (result.wall_seconds,)
    return dataclasses.replace(result, samples=(samples,) if samples else ())


def _execute(
    command: Sequence[str],
    side: Side,
    variables: Mapping[str, str],
    scratch: Path,
    timeout_seconds: float,
) -> None:
    """Run to the end, leaving `stdout` and `stderr` in `scratch`. Raises unless it succeeds."""
    with (
        (scratch / "stdout").open("wb") as stdout,
        (scratch / "stderr").open("wb") as stderr,
        processes.ProcessTree(
            command,
            folder=side.root,
            environment={**processes.environment_for(side), **variables},
            stdout=stdout,
            stderr=stderr,
        ) as tree,
    ):
        try:
            status = tree.process.wait(timeout_seconds)
        except subprocess.TimeoutExpired:
            problem = f"timed out after {timeout_seconds:g} s; --timeout sets the limit"
        else:
            if status == 0:
                return
            problem = processes.describe_exit(status)
    raise KernelgateError(f"it {problem}{_log_tail(scratch, side)}")


def _log_tail(scratch: Path, side: Side) -> str:
    """The last lines that a process wrote, without this machine's paths."""
    for log in (scratch / "stderr", scratch / "stdout"):
        with log.open("rb") as file:
            start = file.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
            text = file.read().decode(errors="replace").strip()
        if text:
            whole_lines = text.split("\n", 1)[-1] if start else text
            return ":\n" + without_folders(whole_lines, *side.folders)
    return ""
