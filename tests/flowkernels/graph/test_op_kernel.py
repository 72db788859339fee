import copy
import gc
import pickle

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkernels import InvalidArgumentError
from flowkernels.graph import OpKernel
from flowkernels.protos import NodeDef

NAMES = {"f4": "float", "f8": "double", "i4": "int32", "i8": "int64", "?": "bool"}
NAMES[ml_dtypes.bfloat16] = "bfloat16"
shapes = st.lists(st.integers(0, 1001), max_size=5) | st.lists(st.integers(0, 10**18), max_size=1)


@settings(derandomize=True, deadline=None)
@given(st.text(), st.lists(st.tuples(st.sampled_from(list(NAMES)), shapes), min_size=1))
def test_a_trace_spells_any_name_and_shapes(name, inputs):
    kernel = OpKernel(NodeDef(name=name, op="NoOp"))
    arrays = [np.broadcast_to(np.zeros((), dtype), shape) for dtype, shape in inputs]
    spelled = ";".join(f"{NAMES[dtype]}{shape}".replace(" ", "") for dtype, shape in inputs)

    assert kernel.trace_string(arrays) == f"{name}:NoOp"
    assert kernel.trace_string(arrays, verbose=True) == f"{name}:NoOp#shape=({spelled})#"


ADD = 'name: "sum" op: "AddV2" attr { key: "T" value { type: DT_INT32 } }'
PAIR = (np.int32([1, 2]), np.int32([3]))


def test_every_way_to_ask_for_a_trace_gives_the_same():
    kernel, verbose = OpKernel(ADD), "sum:AddV2#shape=(int32[2];int32[1])#"

    assert kernel.trace_string() == kernel.trace_string([], True) == "sum:AddV2"
    assert kernel.trace_string(PAIR, 0) == kernel.trace_string(verbose=True) == "sum:AddV2"
    assert kernel.trace_string(PAIR, 1) == kernel.trace_string(iter(PAIR), True) == verbose
    assert kernel.trace_string(verbose=True, inputs=PAIR) == verbose
    assert copy.copy(kernel).trace_string(PAIR, True) == verbose


def test_wrong_questions_get_pythons_errors():
    kernel = OpKernel(ADD)

    with pytest.raises(TypeError, match="verbos"):
        kernel.trace_string(PAIR, verbos=True)
    with pytest.raises(InvalidArgumentError, match="needs arrays"):
        kernel.trace_string([[1, 2]], True)
    with pytest.raises(InvalidArgumentError, match="no input 'z'; it has x, y"):
        kernel.input_range("z")
    with pytest.raises(TypeError, match="unhashable"):
        kernel.input_range([])


def test_a_copy_of_a_kernel_outlives_the_original_and_none_is_pickled():
    kernel = OpKernel(ADD)
    kernel(*PAIR)
    twin = copy.deepcopy(kernel)
    del kernel
    gc.collect()

    assert twin(*PAIR)[0].tolist() == [4, 5]
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(twin)
