"""TensorFlow's core microbenchmarks, one module per family. NOTICE credits their authors.

Each case runs in a fork of the process that imported its module. So what many cases would load
afresh is loaded on import: these two modules, and through `preload` the kernels' cached code.
"""

import numpy.ma  # which numba imports when it first sees an array
import numpy.random  # noqa: F401
