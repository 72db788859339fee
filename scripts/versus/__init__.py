"""Our speed beside TensorFlow's and other peers': `python -m scripts.versus [REGEX]`.

Every module in `rows/` is imported, and every generator in it marked `@comparison` is run if REGEX
is found in `module.function`. There is no list to extend. A comparison sets up both sides, checks
that they agree, races them and yields the rows of the table:

    @comparison(threads=1)
    def sorting() -> Iterator[Row]:
        library = load_cpp(Path(__file__).with_suffix(".cc"))
        require_same("sorted values", our_answer, their_answer)
        timings = race(repeat(lambda: our_sort(data)), {"TensorFlow C++": library.loop("sort")})
        yield Row("Sort 4,096 floats", timings["TensorFlow C++"], at_least(1.5))

A side is a *loop*: a function that does the work n times. `repeat` makes one of a Python call, a
numba function that takes n is one, and so is an `extern "C" void f(int64_t n, ...)` in a C++ file
beside the module. Import TensorFlow with `import_tensorflow()` inside the comparison, so that the
others start quickly. Aim for 10 seconds a comparison, so that a whole run takes minutes.
"""

from scripts.versus.comparisons import comparison, require, require_same
from scripts.versus.peers import CppLibrary, import_tensorflow, load_cpp
from scripts.versus.table import Row, Target, at_least, within
from scripts.versus.timing import Loop, Timing, fastest, geometric_mean, race, repeat

__all__ = [
    "CppLibrary",
    "Loop",
    "Row",
    "Target",
    "Timing",
    "at_least",
    "comparison",
    "fastest",
    "geometric_mean",
    "import_tensorflow",
    "load_cpp",
    "race",
    "repeat",
    "require",
    "require_same",
    "within",
]
