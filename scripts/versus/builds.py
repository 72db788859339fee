"""Building the peers: TensorFlow's C++ against its wheel, and the kernels of another revision."""

import ctypes.util
import functools
import hashlib
import importlib.metadata
import importlib.util
import io
import os
import shutil
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kernelgate.git import run_git
from scripts.versus import ROOT, VersusError

BUILD_FOLDER = ROOT / "build" / "versus"
_SOURCES = Path(__file__).parent / "cpp"

# -march=native gives TensorFlow's inline code the instructions that numba uses.
_FLAGS = (
    "-std=c++17 -O2 -march=native -DNDEBUG -w -fno-plt "
    "-D_GLIBCXX_USE_CXX11_ABI=1 -DEIGEN_MAX_ALIGN_BYTES=64"
)
# Each program's files, and the libraries that it loads.
_PROGRAMS = {
    "copy": (["copy"], []),
    "framework": (["framework"], ["framework"]),
    "runtime": (["executor", "sessions"], ["cc", "framework"]),
}


@functools.cache
def cpp_program(name: str) -> Path:
    """Return the program, compiling only the files that have changed since the last time."""
    stems, libraries = _PROGRAMS[name]
    with ThreadPoolExecutor() as pool:
        objects = list(pool.map(_object_file, ["serve", *stems]))
    wheel = _wheel_folder()
    # The kernels register themselves when their library loads, so the linker must not drop it.
    linking = [f"-L{wheel}", f"-Wl,-rpath,{wheel}", "-Wl,--no-as-needed", "-pthread"]
    linking += [f"-l:libtensorflow_{library}.so.2" for library in libraries]
    recipe = repr([[path.name for path in objects], linking]).encode()
    return _cached(name, recipe, "", [*map(str, objects), *linking])


@functools.cache
def kernels_of(revision: str) -> Path:
    """Return a folder that holds the `flowkernels` of a git revision."""
    found = run_git(ROOT, "rev-parse", "--verify", "--end-of-options", f"{revision}:kernels")
    tree = found.decode().strip()
    folder = BUILD_FOLDER / "kernels" / tree
    if not folder.exists():
        partial = folder.with_suffix(f".{os.getpid()}.partial")
        with tarfile.open(fileobj=io.BytesIO(run_git(ROOT, "archive", tree))) as archive:
            archive.extractall(partial, filter="data")
        partial.replace(folder)
    return folder


@functools.cache
def tcmalloc() -> str:
    """Return the name of the library to preload."""
    library = ctypes.util.find_library("tcmalloc_minimal")
    if library is None:
        raise VersusError("tcmalloc was not found: install libtcmalloc-minimal4, or gperftools")
    return library


def compilation_cache() -> Path:
    """Return a folder named after the harness's barrier, which ports inline and no stamp covers."""
    barrier = (ROOT / "suite/kernelgate/cases/barrier.py").read_bytes()
    return BUILD_FOLDER / "numba" / hashlib.sha256(barrier).hexdigest()[:16]


def _object_file(stem: str) -> Path:
    source, include = _SOURCES / f"{stem}.cc", _wheel_folder() / "include"
    recipe = f"{_FLAGS} {importlib.metadata.version('tensorflow-cpu')}".encode()
    recipe += b"".join(path.read_bytes() for path in [source, *sorted(_SOURCES.glob("*.h"))])
    folders = [f"-I{include}", f"-I{include}/external/farmhash_archive/src"]
    return _cached(stem, recipe, ".o", [*_FLAGS.split(), *folders, "-c", str(source)])


def _cached(stem: str, recipe: bytes, suffix: str, arguments: list[str]) -> Path:
    product = BUILD_FOLDER / "cpp" / f"{stem}-{hashlib.sha256(recipe).hexdigest()[:16]}{suffix}"
    if product.exists():
        return product
    compiler = shutil.which(os.environ.get("CXX", "c++"))
    if compiler is None:
        raise VersusError("no C++ compiler was found: install g++, or name one in CXX")
    print(f"Building {stem}{suffix}", file=sys.stderr, flush=True)
    product.parent.mkdir(parents=True, exist_ok=True)
    partial = product.with_suffix(f".{os.getpid()}.partial")
    command = [compiler, *arguments, "-o", str(partial)]
    build = subprocess.run(command, capture_output=True, text=True, check=False)
    if build.returncode:
        raise VersusError(f"{stem}{suffix} does not build:\n{build.stderr}")
    return partial.replace(product)


def _wheel_folder() -> Path:
    spec = importlib.util.find_spec("tensorflow")
    if spec is None or spec.origin is None:
        raise VersusError("tensorflow-cpu is not installed: run this as `nox -s versus`")
    return Path(spec.origin).parent
