"""Hypothesis strategies for tensors and their protos, shared with the oracle tests."""

import math

import numpy as np
from hypothesis import strategies as st

from flowkernels import Tensor
from flowkernels._tensors.dtypes import ELEMENT_TYPES, STRING

SHAPES = (
    st.lists(st.integers(0, 3), max_size=3)
    | st.lists(st.integers(1, 2), min_size=6, max_size=8)
    | st.sampled_from([[63], [64], [2, 65], [700]])
)


def _elements(element):
    if element is STRING:
        return st.binary(max_size=5) | st.just(b"\0long" * 30)
    if element.dtype == np.bool_:
        return st.sampled_from([b"\0", b"\1"])
    size = element.size_bytes
    zero, negative_zero, nan = bytes(size), bytes(size - 1) + b"\x80", b"\xff" * size
    return st.sampled_from([zero, negative_zero, nan]) | st.binary(min_size=size, max_size=size)


@st.composite
def arrays(draw, element, shapes=SHAPES):
    """Any bit patterns, cycling up to some point and then repeating the last."""
    shape = draw(shapes)
    count = math.prod(shape)
    palette = draw(st.lists(_elements(element), min_size=1, max_size=4))
    varied = draw(st.integers(0, count))
    items = [palette[min(index, varied) % len(palette)] for index in range(count)]
    if element is STRING:
        return np.array(items, object).reshape(shape)
    return np.frombuffer(b"".join(items), element.dtype).reshape(shape)


@st.composite
def protos(draw, element):
    """Valid messages in either encoding, the field often short and sometimes too long."""
    message = Tensor.from_numpy(draw(arrays(element))).to_proto("field")
    field = getattr(message, element.field)
    form = draw(st.sampled_from(["content", "full", "short", "surplus"]))
    if form == "content":
        return Tensor.from_proto(message).to_proto("content")
    if form == "short":
        del field[draw(st.integers(0, len(field))) :]
    if form == "surplus":
        field.extend(field[:2])
    return message


def bits(array):
    """What makes two arrays the same, NaN payloads and signs of zero included."""
    array = np.asarray(array)
    return array.dtype, array.shape, array.tolist() if array.dtype == object else array.tobytes()


ELEMENTS_BY_NAME = {element.name: element for element in ELEMENT_TYPES}
