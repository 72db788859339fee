"""TensorFlow, from Python and through C++ of ours that is linked to its wheel."""

import ctypes
import functools
import hashlib
import importlib
import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from scripts.versus.comparisons import VersusError, all_cores
from scripts.versus.timing import Loop

BUILD_FOLDER = Path(__file__).parents[2] / "build" / "versus"

# -march=native gives TensorFlow's inline code the instructions that numba uses.
_FLAGS = (
    "-std=c++17 -O2 -march=native -DNDEBUG -w -shared -fPIC -fno-semantic-interposition -fno-plt "
    "-D_GLIBCXX_USE_CXX11_ABI=1 -DEIGEN_MAX_ALIGN_BYTES=64"
)


@functools.cache
def import_tensorflow() -> Any:
    """The module, quiet, with its thread pools sized for the whole machine."""
    _tensorflow_folder()
    with all_cores():
        tensorflow = importlib.import_module("tensorflow")
        tensorflow.add(1, 1)  # creates the pools
    return tensorflow


class CppLibrary:
    """The `extern "C"` functions of one file.

    Integers arrive as `int64_t`, floats as `double`, bytes as `const char*`, and contiguous arrays
    as pointers to their first element.
    """

    def __init__(self, path: Path) -> None:
        self._library = ctypes.CDLL(str(path))

    def call(self, name: str, *arguments: Any) -> int:
        """Call `int64_t name(arguments...)`; ignore the result if it is `void`."""
        function = self._library[name]
        function.restype = ctypes.c_int64
        return int(function(*map(_to_c, arguments)))

    def loop(self, name: str, *arguments: Any) -> Loop:
        """The loop `name(int64_t iterations, arguments...)`."""
        function = self._library[name]
        converted = [_to_c(argument) for argument in arguments]
        return lambda count: function(ctypes.c_int64(count), *converted)


@functools.cache
def load_cpp(source: Path) -> CppLibrary:
    """Build `source` against the TensorFlow wheel, unless that was done before, and load it."""
    wheel = _tensorflow_folder()
    version = importlib.metadata.version("tensorflow-cpu")
    recipe = source.read_bytes() + f"{_FLAGS} {wheel} {version}".encode()
    library = BUILD_FOLDER / f"{source.stem}-{hashlib.sha256(recipe).hexdigest()[:16]}.so"
    if not library.exists():
        _build(source, wheel, library)
    return CppLibrary(library)


def _build(source: Path, wheel: Path, library: Path) -> None:
    compiler = shutil.which(os.environ.get("CXX", "c++"))
    if compiler is None:
        raise VersusError("no C++ compiler was found: install g++, or name one in CXX")
    library.parent.mkdir(parents=True, exist_ok=True)
    partial = library.with_suffix(f".{os.getpid()}.partial")
    command = [compiler, *_FLAGS.split(), f"-I{wheel / 'include'}", str(source), "-o", str(partial)]
    command += [f"-L{wheel}", "-l:libtensorflow_framework.so.2", f"-Wl,-rpath,{wheel}"]
    build = subprocess.run(command, capture_output=True, text=True, check=False)
    if build.returncode:
        raise VersusError(f"{source.name} does not build:\n{build.stderr}")
    for outdated in library.parent.glob(f"{source.stem}-*.so"):
        outdated.unlink()
    partial.replace(library)


def _tensorflow_folder() -> Path:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # read when its library is loaded
    spec = importlib.util.find_spec("tensorflow")
    if spec is None or spec.origin is None:
        raise VersusError("tensorflow-cpu is not installed: run this as `nox -s versus`")
    return Path(spec.origin).parent


def _to_c(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        if not argument.flags.c_contiguous:
            raise ValueError("C++ needs a contiguous array")
        return argument.ctypes.data_as(ctypes.c_void_p)  # keeps the array alive
    if isinstance(argument, int):
        return ctypes.c_int64(argument)
    if isinstance(argument, float):
        return ctypes.c_double(argument)
    return argument
