import importlib
import pkgutil
import subprocess
import sys

import pytest

import flowkernels

# Kept for good: add to it, but never take a name away.
PUBLIC = {
    "": "Graph InvalidArgumentError Session Tensor TensorProto TensorShape bfloat16_to_float32 "
    "compress_proto round_to_bfloat16 split truncate_to_bfloat16",
    ".allocator": "Allocator Statistics allocate allocate_in allocate_raw cpu_allocator "
    "deallocate_raw default_pool empty",
    ".compiled": "SHAPE TENSOR Tensor TensorShape from_proto host_scalar move",
    ".errors": "AbortedError CancelledError DeadlineExceededError FailedPreconditionError "
    "InvalidArgumentError",
    ".graph": "Executor Graph Node OpKernel Session lower_while_loops",
    ".protos": "AttrValue DataType FunctionDef FunctionDefLibrary GraphDef NameAttrList NodeDef "
    "OpDef TensorProto TensorShapeProto VersionDef",
    ".rendezvous": "Cancellation Message ParsedKey Rendezvous create_key parse_key",
    ".testing": "assert_equal_graph_def compute_gradient compute_gradient_error",
}


@pytest.mark.parametrize("suffix", PUBLIC)
def test_the_public_names_are_exactly_those_promised(suffix):
    module = importlib.import_module(f"flowkernels{suffix}")

    assert module.__all__ == PUBLIC[suffix].split()
    assert [name for name in module.__all__ if not hasattr(module, name)] == []


def test_every_other_module_of_the_root_is_marked_private():
    found = [f".{module.name}" for module in pkgutil.iter_modules(flowkernels.__path__)]

    assert [name for name in found if name not in PUBLIC and not name.startswith("._")] == []


@pytest.mark.parametrize("name", flowkernels.__all__)
def test_every_export_is_the_object_of_that_name(name):
    assert getattr(flowkernels, name).__name__ == name


def test_a_missing_name_is_an_attribute_error():
    assert not hasattr(flowkernels, "no_such_name")


def test_the_messages_load_without_the_kernels():
    program = "import sys; from flowkernels import TensorProto; sys.exit('numba' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
