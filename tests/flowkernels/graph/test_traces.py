import ml_dtypes
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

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
