"""TensorFlow's core microbenchmarks, one module per family. NOTICE credits their authors.

Each case runs in a fork of the process that imported its module. So what many cases would load
afresh is loaded on import: these two modules, and through `preload` the kernels' cached code.
"""

import os

import numpy.ma  # which numba imports when it first sees an array
import numpy.random  # noqa: F401

# The kernels name their compiled code by its sources, so both sides can use the same files.
if _shared := os.environ.get("KERNELGATE_SHARED_CACHE"):
    os.environ.setdefault("FLOWKERNELS_CACHE_DIR", _shared)
