"""The barrier is judged by the code that LLVM generates, never by time."""

import re

import numba
import numpy as np

from kernelgate import do_not_optimize


def optimised_body(function, *arguments):
    compiled = numba.njit(function)
    compiled(*arguments)
    module = compiled.inspect_llvm(compiled.signatures[0])
    return re.search(r"^define .*?^}", module, re.DOTALL | re.MULTILINE)[0]


def loop_around(marker, body):
    """The basic block that holds `marker` and branches back to itself."""
    blocks = re.findall(r"^([\w.]+):.*?\n((?:  .*\n)+)", body, re.MULTILINE)
    return next(code for label, code in blocks if marker in code and f"label %{label}" in code)


def test_without_the_barrier_unused_work_is_deleted():
    def bare(count, x):
        for index in range(count):
            x * index

    assert "fmul" not in optimised_body(bare, 3, 1.5)


def test_a_result_keeps_the_work_that_made_it():
    def kept(count, x):
        for index in range(count):
            do_not_optimize(x * index)

    assert "fmul" in loop_around("asm sideeffect", optimised_body(kept, 3, 1.5))


def test_an_input_keeps_work_from_being_hoisted_out_of_the_loop():
    def hoisted(count, x):
        for _ in range(count):
            do_not_optimize(x * x)

    def repeated(count, x):
        for _ in range(count):
            do_not_optimize(do_not_optimize(x) * x)

    assert "fmul" not in loop_around("asm sideeffect", optimised_body(hoisted, 3, 1.5))
    assert "fmul" in loop_around("asm sideeffect", optimised_body(repeated, 3, 1.5))


def test_an_array_input_keeps_its_reference_counting():
    def counted(count, array):
        for _ in range(count):
            do_not_optimize(array)

    loop = loop_around("asm sideeffect", optimised_body(counted, 3, np.zeros(2)))

    assert loop.index("NRT_incref") < loop.index("asm sideeffect") < loop.index("NRT_decref")


def test_values_pass_through_unchanged():
    compiled = numba.njit(lambda pair: do_not_optimize(pair))

    assert compiled((1, 2.5)) == do_not_optimize((1, 2.5)) == (1, 2.5)
