"""Imports a side's suites into a worker."""

import importlib
import importlib.machinery as machinery
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

from kernelgate.cases.registry import REGISTRY, Case
from kernelgate.worker import layout
from kernelgate.worker.protocol import Message
from kernelgate.worker.usage import library_folders


def load_suites(request: Message) -> dict[str, Case]:
    """Import each of its suites (a path below its root, or a module's name); return all cases."""
    root, import_path = Path(request["root"]), request["import_path"]
    _keep_bytecode_out_of(root, Path(request["bytecode"]))
    sys.path[:0] = import_path
    # A Python that a benchmark starts must import this side's code too.
    inherited = filter(None, [os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join([*import_path, *inherited])
    for suite in request["suites"]:
        if (root / suite).exists():
            _import_path(root, root / suite)
        else:
            _import_module(suite)
    return REGISTRY.collect()


def _keep_bytecode_out_of(root: Path, bytecode: Path) -> None:
    """Leave no `__pycache__` in a checkout, and never trust one that is there."""
    libraries = library_folders()

    class Loader(machinery.SourceFileLoader):
        def get_code(self, fullname: str) -> CodeType | None:
            usual, sys.pycache_prefix = sys.pycache_prefix, str(bytecode)
            try:
                return super().get_code(fullname)
            finally:
                sys.pycache_prefix = usual

    def find_in(entry: str) -> machinery.FileFinder:
        folder = Path(entry)
        installed = os.path.join(entry, "").startswith(libraries)
        if installed or not folder.is_relative_to(root) or not folder.is_dir():
            raise ImportError
        return machinery.FileFinder(
            entry,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (Loader, machinery.SOURCE_SUFFIXES),
        )

    sys.path_hooks.insert(0, find_in)
    sys.path_importer_cache.clear()


def _import_module(name: str) -> None:
    module = importlib.import_module(name)
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if child.name != "__main__":
            _import_module(f"{name}.{child.name}")


def _import_path(root: Path, path: Path) -> None:
    base = layout.top_level(root, path).parent
    for file in _python_files(path):
        parts = file.relative_to(base).with_suffix("").parts
        name = ".".join(parts[:-1] if parts[-1] == "__init__" else parts)
        if _leads_to(name, file):
            importlib.import_module(name)
        else:  # the name has a dot in it, or belongs to another module
            alias = "suite_" + "_".join(parts).replace(".", "_")
            spec = importlib.util.spec_from_file_location(alias, file)
            assert spec is not None
            sys.modules[alias] = module = importlib.util.module_from_spec(spec)
            exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), module.__dict__)


def _python_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif not (path / "pyvenv.cfg").exists():
        for child in sorted(path.iterdir()):
            wanted = child.is_dir() or (child.suffix == ".py" and child.stem != "__main__")
            if wanted and not child.name.startswith("."):
                yield from _python_files(child)


def _leads_to(name: str, file: Path) -> bool:
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # a package of the suite failed to import something
        return False
    return spec is not None and spec.origin == str(file)
