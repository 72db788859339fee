"""Every tensor and compression that TensorFlow recorded in the reference data."""

import hashlib
import json

import pytest

from flowkernels import InvalidArgumentError, Tensor, TensorProto, compress_proto
from flowkernels._tensors.dtypes import for_dtype
from tests.conftest import SHARED

VECTORS = SHARED / "tensorflow" / "vectors"


def each_vector(section):
    manifest = VECTORS / "manifest.json"
    if not manifest.exists():
        return pytest.mark.skip(reason="needs the reference data in ../shared")
    vectors = json.loads(manifest.read_text())[section]
    return pytest.mark.parametrize("vector", vectors, ids=lambda vector: vector["name"])


def describe_bytes(data, like):
    if "hex" in like:
        return {"hex": data.hex()}
    return {"nbytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}


def describe(tensor, like):
    array = tensor.numpy()
    head = {"dtype": for_dtype(array.dtype).name, "shape": list(array.shape)}
    if array.dtype == object:
        return head | {"strings_hex": [item.hex() for item in array.flat]}
    return head | describe_bytes(array.tobytes(), like)


@each_vector("tensors")
def test_decoding_gives_what_tensorflow_gives(vector):
    tensor = Tensor.from_proto((VECTORS / vector["file"]).read_bytes())

    assert describe(tensor, vector["expect"]) == vector["expect"]


@pytest.mark.parametrize("encoding", ["field", "content"])
@each_vector("tensors")
def test_encoding_writes_tensorflows_bytes(vector, encoding):
    tensor = Tensor.from_proto((VECTORS / vector["file"]).read_bytes())
    expected = vector[f"as_{encoding}"]

    assert describe_bytes(tensor.to_proto(encoding).SerializeToString(), expected) == expected


@each_vector("invalid_tensors")
def test_what_tensorflow_refuses_is_refused(vector):
    with pytest.raises(InvalidArgumentError) as refusal:
        Tensor.from_proto((VECTORS / vector["file"]).read_bytes())

    assert ("not a serialised" in str(refusal.value)) == (vector["stage"] == "parse")


@each_vector("compress")
def test_compression_matches_tensorflow_unless_that_changes_values(vector):
    message = TensorProto.FromString((VECTORS / vector["before"]).read_bytes())

    assert compress_proto(message) == vector["changed"]
    assert describe(Tensor.from_proto(message), vector["before_value"]) == vector["before_value"]
    same_bytes = message.SerializeToString() == (VECTORS / vector["after"]).read_bytes()
    assert same_bytes == vector["lossless"]
