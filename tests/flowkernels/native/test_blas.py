"""MatMul runs BLAS on its own thread, and leaves the user's thread count as it found it."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from flowkernels import Graph, Session
from flowkernels._native import blas

pytestmark = pytest.mark.skipif(not blas.AVAILABLE, reason="NumPy's BLAS is not OpenBLAS")


def threads():
    return blas._FUNCTIONS["openblas_get_num_threads"]()


def set_threads(count):
    blas._FUNCTIONS["openblas_set_num_threads"](ctypes.c_int(count))


@pytest.fixture(autouse=True)
def _three_threads():
    before = threads()
    set_threads(3)
    yield
    set_threads(before)


def square(size):
    graph = Graph()
    x = graph.placeholder(np.float32, (size, size))
    return Session(graph).make_callable([x @ x], [x])


def test_products_on_several_threads_are_right_and_restore_the_count():
    multiply = square(150)

    def corner(fill):
        return multiply(np.full((150, 150), fill, np.float32))[0][-1, -1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(corner, range(200))) == [150 * fill**2 for fill in range(200)]
    assert threads() == 3


def test_the_count_stays_one_until_the_last_caller_leaves():
    multiply, ones = square(16), np.ones((16, 16), np.float32)
    blas._STATE[blas._CALLERS] += 1  # as while another thread multiplies
    try:
        multiply(ones)
        assert threads() == 1
        set_threads(2)
    finally:
        blas._STATE[blas._CALLERS] -= 1
    multiply(ones)

    assert threads() == 2


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_product_gets_the_users_count_back():
    multiply, ones = square(16), np.ones((16, 16), np.float32)
    blas._STATE[blas._CALLERS] += 1
    try:
        multiply(ones)
        if not (child := os.fork()):
            os._exit(threads())
    finally:
        blas._STATE[blas._CALLERS] -= 1
    multiply(ones)

    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_threads_that_a_product_restarts_after_a_fork_keep_numpys_denormals():
    multiply, eye = square(256), np.eye(256, dtype=np.float32)
    multiply(eye)
    if not (child := os.fork()):
        os._exit(0)
    os.waitpid(child, 0)

    multiply(eye)

    assert np.all(np.full((256, 256), 1e-40, np.float32) @ eye)
