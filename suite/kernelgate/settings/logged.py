"""Declarations of logged benchmarks, checked as TensorFlow's Bazel macros check theirs."""

import shlex
import unicodedata
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.settings.paths import project_path
from kernelgate.settings.project import LoggedBenchmark
from kernelgate.settings.table import Table

PYTHON_BENCHMARK = "python_benchmark"
CPP_MICROBENCHMARK = "cpp_microbenchmark"
STANDARD_TAGS = ("benchmark-test", "local", "manual", "regression-test")

_KEYS = ("name", "target", "type", "filter", "tags", "args", "build", "requires_gpu")
_NOT_IN_NAMES = ("Cc", "Cs", "Zl", "Zp")  # controls, undecodable bytes and line breaks


def read_logged(table: Table, root: Path, *, must_exist: bool) -> tuple[LoggedBenchmark, ...]:
    benchmarks: dict[str, LoggedBenchmark] = {}
    for entry in table.tables("logged"):
        benchmark = read_benchmark(entry, root)
        if benchmark.name in benchmarks:
            raise entry.error("name", f"{benchmark.name!r} is declared twice; rename one")
        if must_exist and not benchmark.build and not (root / benchmark.target).is_file():
            raise entry.error(
                "target",
                f"there is no file {benchmark.target!r} in {root}; "
                "correct it, or give the `build` command that makes it",
            )
        benchmarks[benchmark.name] = benchmark
    return tuple(benchmarks.values())


def resolve_target(root: Path, target: str, kind: str | None, place: str) -> tuple[str, str]:
    """The path and the type of a target given as a path or as a `//path:name` label.

    Without `kind`, a Python file is a Python benchmark and anything else is an executable.
    """
    is_label = target.startswith(("//", ":", "@"))
    package, _, name = target.removeprefix("//").partition(":")
    well_formed = target.startswith("//") and name not in ("", "all", "*") and ":" not in name
    if target.endswith((".", ":all")) or (is_label and not well_formed):
        raise KernelgateError(
            f"{place}: {target!r} is not a single target; "
            "give the path of one file, or a label such as //path/to:name"
        )
    path = Path(package, name).as_posix() if is_label else target
    is_python_rule = kind == PYTHON_BENCHMARK or (kind is None and (root / f"{path}.py").is_file())
    if is_label and is_python_rule and not path.endswith(".py"):
        path += ".py"
    kind = kind or (PYTHON_BENCHMARK if path.endswith(".py") else CPP_MICROBENCHMARK)
    return project_path(root, path, place), kind


def check_name(name: str, place: str) -> str:
    # Not `isprintable`, which refuses the joiners that Persian and emoji are written with.
    if not name.strip() or any(unicodedata.category(each) in _NOT_IN_NAMES for each in name):
        raise KernelgateError(f"{place}: must be one line of text, not {name!r}")
    return name


def check_type(kind: str, place: str) -> str:
    if kind.lower() not in (PYTHON_BENCHMARK, CPP_MICROBENCHMARK):
        raise KernelgateError(
            f"{place}: expected {PYTHON_BENCHMARK} or {CPP_MICROBENCHMARK}, not {kind!r}"
        )
    return kind.lower()


def split_words(text: str, place: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise KernelgateError(f"{place}: cannot split {text!r} into words: {error}") from None


def read_benchmark(table: Table, root: Path) -> LoggedBenchmark:
    table.refuse_unknown_keys(_KEYS)
    name = check_name(table.text("name"), table.place_of("name"))
    typed = "type" in table.values
    declared = check_type(table.text("type"), table.place_of("type")) if typed else None
    target, kind = resolve_target(root, table.text("target"), declared, table.place_of("target"))
    tags = tuple(dict.fromkeys([*table.texts("tags"), *STANDARD_TAGS]))
    return LoggedBenchmark(
        name=name,
        target=target,
        type=kind,
        filter=table.text("filter", LoggedBenchmark.filter),
        tags=tags,
        args=_words(table, "args"),
        build=_words(table, "build"),
        # TensorFlow's BUILD files say so with a tag, such as requires-gpu-nvidia.
        requires_gpu=table.flag("requires_gpu")
        or any(tag.startswith("requires-gpu") for tag in tags),
    )


def _words(table: Table, key: str) -> tuple[str, ...]:
    value = table.values.get(key)
    if not isinstance(value, str):
        return table.texts(key)
    words = split_words(value, table.place_of(key))
    if operator := next((word for word in words if word in ("&&", "||", "|", ";", ">")), None):
        raise table.error(
            key, f'no shell reads this, so {operator} has no effect; write ["sh", "-c", "..."]'
        )
    return words
