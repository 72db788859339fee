"""The JSON of pytest-benchmark. A file is one process, and its times are per iteration."""

from kernelgate.errors import KernelgateError
from kernelgate.results import fields
from kernelgate.results.fields import Record
from kernelgate.results.model import CaseResult, Machine, Run, SourceIdentity
from kernelgate.results.readers.rows import note_missing_samples, unix_seconds, whole_number
from kernelgate.results.validity import by_name, median

_CACHES = {
    "L1d": "l1_data_cache_size",
    "L1i": "l1_instruction_cache_size",
    "L2": "l2_cache_size",
    "L3": "l3_cache_size",
}


def read_pytest_benchmark(document: Record) -> Run:
    benchmarks = fields.children(document, "benchmarks")
    cases = by_name(map(_read_case, benchmarks))
    notes: list[str] = []
    note_missing_samples(cases, notes, "--benchmark-save-data keeps them")
    if any(benchmark.get("extra_info") for benchmark in benchmarks):
        notes.append("extra_info was dropped.")
    machine, commit = fields.child(document, "machine_info"), fields.child(document, "commit_info")
    python = [fields.text(machine, key) for key in ("python_implementation", "python_version")]
    commit_id = fields.text(commit, "id")
    start_time = unix_seconds(document.get("datetime"), notes)
    return Run(
        cases,
        format="pytest-benchmark",
        start_time=start_time,
        machine=_read_machine(machine),
        python=" ".join(python).strip(),
        source=SourceIdentity(
            commit="" if commit_id in ("unversioned", "unknown") else commit_id,
            dirty=commit.get("dirty") is True,
        ),
        notes=tuple(notes),
    )


def _read_case(benchmark: Record) -> CaseResult:
    name = fields.text(benchmark, "fullname") or fields.text(benchmark, "name")
    try:
        stats = fields.child(benchmark, "stats")
        samples = _read_samples(stats) if "data" in stats else ()
        seconds = fields.number(stats, "median")
        iterations = fields.count(stats, "rounds") * (fields.count(stats, "iterations") or 1)
    except KernelgateError as error:
        raise KernelgateError(f"{name}: {error}") from error
    return CaseResult(
        name,
        wall_seconds=median(samples) if seconds is None and samples else seconds,
        samples=(samples,) if samples else (),
        iterations=iterations if 0 < iterations < 2**63 else 0,
    )


def _read_samples(stats: Record) -> tuple[float, ...]:
    try:
        return fields.numbers(stats, "data")
    except KernelgateError:
        return ()  # people cut this long list down, and leave a remark; the median still holds


def _read_machine(machine: Record) -> Machine:
    cpu = machine.get("cpu")
    if not isinstance(cpu, dict):  # a hook may replace it with anything
        cpu = {"brand": cpu if isinstance(cpu, str) else ""}
    caches = {level: whole_number(cpu.get(key)) for level, key in _CACHES.items()}
    return Machine(
        cpu=fields.text(cpu, "brand_raw") or fields.text(cpu, "brand"),
        cores=whole_number(cpu.get("count")),
        cache_bytes={level: size for level, size in caches.items() if size},
        system=fields.text(machine, "system"),
        release=fields.text(machine, "release"),
        architecture=fields.text(machine, "machine"),
    )
