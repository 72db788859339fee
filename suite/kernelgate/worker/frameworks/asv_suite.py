"""Finds the benchmarks of an airspeed velocity suite, and names them as asv's results do."""

import functools
import importlib.util
import inspect
import itertools
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from kernelgate.cases.registry import Case, RegistrationError
from kernelgate.cases.state import Skipped
from kernelgate.worker import layout
from kernelgate.worker.frameworks import SuiteFile, asv_cases
from kernelgate.worker.frameworks.adapting import one_line, seed_random, unrunnable
from kernelgate.worker.frameworks.asv_benchmark import Benchmark, Declaration, Workspace
from kernelgate.worker.imports import import_file, name_below
from kernelgate.worker.protocol import Load

_KINDS: dict[str | type, re.Pattern[str]] = {
    "time": re.compile(r"time_.|Time[A-Z_]."),
    "timeraw": re.compile(r"timeraw_.|Timeraw[A-Z_]."),
    "mem": re.compile(r"mem_.|Mem[A-Z_]."),
    "peakmem": re.compile(r"peakmem_.|PeakMem[A-Z_]."),
    "track": re.compile(r"track_.|Track[A-Z_]."),
}


def files(request: Load, suite: str) -> Iterator[SuiteFile]:
    """`suite` is asv's `benchmark_dir`, or one file of it."""
    root, workspace = Path(request.root), Workspace(Path(request.bytecode))
    path = root / suite
    if not path.exists():
        return
    top = layout.top_level(root, path)
    folder = path if path.is_dir() else top if top.is_dir() else path.parent

    def collect(file: Path) -> list[Case]:
        parts = file.relative_to(folder).with_suffix("").parts
        prefix = parts[:-1] if parts[-1] == "__init__" else parts
        seed_random()
        module = import_file(root, path, file)
        return list({case.name: case for case in _cases_in(module, prefix, workspace)}.values())

    for file in _module_files(path):
        yield SuiteFile(name_below(root, file), functools.partial(collect, file))


def _module_files(path: Path) -> Iterator[Path]:
    """Like asv, go down only into packages."""
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if child.suffix == ".py" and "." not in child.stem and child.stem != "__main__":
            yield child
        elif layout.is_package(child):
            yield from _module_files(child)


def _cases_in(module: ModuleType, prefix: Sequence[str], workspace: Workspace) -> Iterator[Case]:
    kinds = _KINDS | _plugin_kinds()
    for declaration, function, names in _declarations(module):
        name = getattr(function, "benchmark_name", None)
        subject = declaration.attribute if name is None else name.rpartition(".")[2]
        kind = next((kind for kind, pattern in kinds.items() if pattern.match(subject)), None)
        if kind is None:
            continue
        name = one_line(name or ".".join([*prefix, *names]))
        try:
            if getattr(function, "skip_benchmark", False):
                raise Skipped("it is marked with skip_benchmark")
            benchmark = Benchmark(declaration)
            combinations = _combinations(benchmark.setting("params", ()))
            yield from [
                asv_cases.case_of(kind, name + suffix, benchmark, (index, parameters), workspace)
                for index, (suffix, parameters) in enumerate(combinations)
            ]
        except (Exception, Skipped) as error:
            yield unrunnable(name, module.__name__, error)


@functools.cache
def _plugin_kinds() -> dict[str | type, re.Pattern[str]]:
    """Have asv_runner load the `asv_bench*` packages. It is slow to import, so look first."""
    found = (path.name for folder in sys.path for path in Path(folder).glob("asv_bench*-info"))
    plugins = [name for name, *_ in (text.split("-") for text in found) if _is_plugin(name)]
    if not plugins:
        return {}
    try:
        kinds = importlib.import_module("asv_runner.benchmarks").benchmark_types
    except ModuleNotFoundError:
        raise RegistrationError(
            f"the asv plugin {plugins[0]} needs asv_runner, which is not installed"
        ) from None
    return {kind: kind.name_regex for kind in kinds}


def _is_plugin(package: str) -> bool:
    spec = importlib.util.find_spec(package.partition(".")[0])
    return bool(spec and spec.origin and Path(spec.origin).with_name("benchmarks").is_dir())


def _declarations(module: ModuleType) -> Iterator[tuple[Declaration, Any, tuple[str, ...]]]:
    """Yield every public function and every method, even those that the module only imports."""
    for attribute, value in list(vars(module).items()):
        if attribute.startswith("_"):
            continue
        if inspect.isfunction(value):
            yield Declaration(module, None, attribute), value, (value.__name__,)
        elif inspect.isclass(value) and not inspect.isabstract(value):
            for name, member in inspect.getmembers(value):
                if inspect.isfunction(member) or inspect.ismethod(member):
                    yield Declaration(module, value, name), member, (value.__name__, name)


def _combinations(params: Any) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Yield the ending of each case's name, and its parameters."""
    axes = list(params)
    if axes and not isinstance(axes[0], tuple | list):
        axes = [axes]
    axes = [list(axis) for axis in axes]
    if not all(axes):
        raise Skipped("one list of its params is empty")
    labels = itertools.product(*map(_labels, axes))
    for texts, values in zip(labels, itertools.product(*axes), strict=True):
        yield f"({', '.join(texts)})" if axes else "", values


def _labels(values: Sequence[Any]) -> list[str]:
    """Values that print alike are numbered from 0."""
    texts = [one_line(repr(value)) for value in values]
    numbers = {text: itertools.count() for text, count in Counter(texts).items() if count > 1}
    return [f"{text} ({next(numbers[text])})" if text in numbers else text for text in texts]
