import subprocess
import sys

import pytest

import flowkernels


@pytest.mark.parametrize("name", flowkernels.__all__)
def test_every_export_is_the_object_of_that_name(name):
    assert getattr(flowkernels, name).__name__ == name


def test_a_missing_name_is_an_attribute_error():
    assert not hasattr(flowkernels, "no_such_name")


def test_the_messages_load_without_the_kernels():
    program = "import sys; from flowkernels import TensorProto; sys.exit('numba' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
