"""The JSON of pytest-codspeed's wall-time mode, which holds statistics per iteration."""

from kernelgate.errors import KernelgateError
from kernelgate.results import fields
from kernelgate.results.fields import Record
from kernelgate.results.model import Run
from kernelgate.results.readers.rows import Row, note_missing_samples, pool


def read_pytest_codspeed(document: Record) -> Run:
    if "benchmarks" not in document:
        raise KernelgateError("it holds no times; run pytest with --codspeed-mode=walltime")
    notes: list[str] = []
    cases = pool(map(_read_row, fields.children(document, "benchmarks")), notes)
    note_missing_samples(cases, notes, "pytest-codspeed saves none")
    python = fields.child(document, "python")
    return Run(
        cases,
        format="pytest-codspeed",
        python=fields.text(fields.child(python, "sysconfig"), "py_version"),
        packages=fields.text_map(python, "dependencies"),
        notes=tuple(notes),
    )


def _read_row(benchmark: Record) -> Row:
    stats = fields.child(benchmark, "stats")
    nanoseconds = fields.number(stats, "median_ns")
    return Row(
        fields.text(benchmark, "uri") or fields.text(benchmark, "name"),
        seconds=None if nanoseconds is None else nanoseconds / 1e9,
        iterations=fields.count(stats, "rounds") * fields.count(stats, "iter_per_round"),
        is_summary=True,
    )
