"""Finds the `tf.test.Benchmark` methods of files that are written for TensorFlow itself."""

import dataclasses
import functools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kernelgate.cases.registry import REGISTRY, Case, RegistrationError, Report
from kernelgate.cases.state import Skipped
from kernelgate.worker.frameworks import TF, SuiteFile
from kernelgate.worker.frameworks.native import registered_by
from kernelgate.worker.frameworks.tf_methods import BENCHMARK_MODULE, TAGS, Capture, method_names
from kernelgate.worker.frameworks.tf_names import MethodNames
from kernelgate.worker.frameworks.tf_programs import Program, ProgramLoader
from kernelgate.worker.imports import import_file, name_below, python_files
from kernelgate.worker.protocol import Load
from kernelgate.worker.reporting import Listener, Work, reporting_case

# Like TensorFlow's registry and modes, these belong to the whole process.
_LOADER = ProgramLoader()
_LISTED_CLASSES: set[Any] = set()
_SUCCEEDED: set[str] = set()


def files(request: Load, suite: str) -> Iterator[SuiteFile]:
    """`suite` is a file or a folder below `root`."""
    root = Path(request.root)
    if not (root / suite).exists():
        return
    suites = [root / path for path, framework in request.frameworks.items() if framework == TF]
    suite_files = {file for path in suites for file in python_files(path)}
    names = MethodNames(root, suite_files)

    def register(file: Path) -> None:
        load = functools.partial(import_file, root, root / suite, file)
        classes = functools.partial(_unlisted_classes, suite_files - {file})
        try:
            program = _LOADER.load(file, load, lambda: any(map(method_names, classes())))
        except ModuleNotFoundError as error:
            if error.name != "tensorflow":
                raise
            raise RegistrationError(
                "TensorFlow is not installed where the benchmarks run; "
                "install it, or name an interpreter that has it with --python"
            ) from None
        if program is None:
            return
        found = classes()
        _LISTED_CLASSES.update(found)
        for cls in found:
            for case in _cases_of(cls, program, root, names):
                REGISTRY.add(case)

    for file in python_files(root / suite):
        collect = functools.partial(registered_by, functools.partial(register, file))
        yield SuiteFile(name_below(root, file), collect)


def _unlisted_classes(other_files: set[Path]) -> list[Any]:
    """TensorFlow runs imported classes too. One from another file of the suites is left to it."""
    module = sys.modules.get(BENCHMARK_MODULE)
    registered = module.GLOBAL_BENCHMARK_REGISTRY - _LISTED_CLASSES if module else ()
    # A failed import leaves its classes registered, but takes its module away.
    classes = [cls for cls in registered if cls.__module__ in sys.modules]
    return sorted(
        (cls for cls in classes if _file_of(cls) not in other_files),
        key=lambda cls: (cls.__name__, cls.__module__),
    )


def _file_of(cls: Any) -> Path:
    return Path(getattr(sys.modules[cls.__module__], "__file__", None) or cls.__module__)


def _cases_of(cls: Any, program: Program, root: Path, names: MethodNames) -> Iterator[Case]:
    file = _file_of(cls)
    for method in method_names(cls):
        name = names.of(cls, method, file)
        case = reporting_case(
            functools.partial(_run, program, cls, method, name),
            name=name,
            place=name_below(root, file),
            version="",
            tags=TAGS,
            threads="all",  # TensorFlow's sessions use every core
        )
        case.body.__module__ = cls.__module__  # by which a file that is imported twice is known
        yield case


def _run(program: Program, cls: Any, method: str, name: str, listener: Listener) -> None:
    """Each call gets a new instance, as it would in a program that ran only this method."""

    def under_listed_name(report: Report, work: Work | None) -> None:
        is_unnamed = report.name == f"{cls.__name__}.{method}"
        listener(dataclasses.replace(report, name=name) if is_unnamed else report, work)

    try:
        with program.resumed():
            Capture(under_listed_name).run(cls, method, lambda: getattr(cls(), method)())
    except (Exception, Skipped):
        if name not in _SUCCEEDED:  # TensorFlow calls it once, so it need not work twice
            raise
    _SUCCEEDED.add(name)
