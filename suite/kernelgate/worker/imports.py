"""Makes a side's code importable in a worker, and imports its files."""

import importlib
import importlib.machinery as machinery
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType

from kernelgate.worker import layout
from kernelgate.worker.launch import HARNESS_PATH
from kernelgate.worker.protocol import Load
from kernelgate.worker.usage import library_folders


def prepare_imports(request: Load) -> None:
    # A suite may lie outside the project, and is then the user's own and no copy.
    folders = [request.root, *filter(os.path.isabs, request.suites)]
    _keep_bytecode_out_of(list(map(Path, folders)), Path(request.bytecode))
    sys.path[:0] = request.import_path
    # A Python that a benchmark starts must import this side's code too, and so the harness.
    inherited = filter(None, [os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join([HARNESS_PATH, *request.import_path, *inherited])


def import_file(root: Path, suite: Path, file: Path) -> ModuleType:
    """Import one file of `suite`, under the name by which its neighbours know it."""
    parts = file.relative_to(layout.top_level(root, suite).parent).with_suffix("").parts
    name = ".".join(parts[:-1] if parts[-1] == "__init__" else parts)
    if _leads_to(name, file):
        return importlib.import_module(name)
    # The name has a dot in it, or belongs to another module.
    alias = "suite_" + "_".join(parts).replace(".", "_")
    spec = importlib.util.spec_from_file_location(alias, file)
    assert spec is not None
    sys.modules[alias] = module = importlib.util.module_from_spec(spec)
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), module.__dict__)
    return module


def always_import_from(folder: str) -> None:
    """Let the modules in `folder` win over whatever is later put first on `sys.path`."""

    class Finder:
        def find_spec(
            self, name: str, path: object = None, target: object = None
        ) -> machinery.ModuleSpec | None:
            spec = machinery.PathFinder.find_spec(name, [folder]) if path is None else None
            return spec if spec and spec.has_location else None

    sys.meta_path.insert(sys.meta_path.index(machinery.PathFinder), Finder())


def name_below(root: Path, file: Path) -> str:
    return (file.relative_to(root) if file.is_relative_to(root) else file).as_posix()


def python_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif not (path / "pyvenv.cfg").exists():
        for child in sorted(path.iterdir()):
            wanted = child.is_dir() or (child.suffix == ".py" and child.stem != "__main__")
            if wanted and not child.name.startswith("."):
                yield from python_files(child)


def _leads_to(name: str, file: Path) -> bool:
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # a package of the suite failed to import something
        return False
    return spec is not None and spec.origin == str(file)


def _keep_bytecode_out_of(roots: list[Path], bytecode: Path) -> None:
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
        if installed or not any(map(folder.is_relative_to, roots)) or not folder.is_dir():
            raise ImportError
        return machinery.FileFinder(
            entry,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (Loader, machinery.SOURCE_SUFFIXES),
        )

    sys.path_hooks.insert(0, find_in)
    sys.path_importer_cache.clear()
