"""What a fresh process loads. Each of a comparison's workers pays for it."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

PORTS = """
import importlib, pkgutil, sys
import tfports
for module in pkgutil.iter_modules(tfports.__path__):
    if module.name != "bfloat16":
        importlib.import_module(f"tfports.{module.name}")
"""

BFLOAT16_PORTS = """
import sys
from tests.tfports.running import run
import tfports.tensor_protos
for pattern in ("constant", "random"):
    run(f"BM_ProtoRoundTrip/bfloat16/{pattern}/256")
"""

COMMON_WORK = """
import sys
from flowkernels import Tensor
tensor = Tensor.from_proto(Tensor.scalar(2.5).to_proto().SerializeToString())
assert tensor.numpy() == 2.5
"""


def run(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize(
    "program", [PORTS, BFLOAT16_PORTS, COMMON_WORK], ids=["ports", "bfloat16 ports", "tensors"]
)
def test_once_compiled_neither_ml_dtypes_nor_scipys_blas_is_imported_unused(program):
    run(program)

    loaded = run(f"{program}\nprint(*sys.modules)")

    assert {"ml_dtypes", "scipy.linalg"}.intersection(loaded) == set()


def test_bfloat16_is_known_by_name_and_by_number_before_anything_has_imported_it():
    by_name = "from flowkernels import Tensor; print(Tensor('bfloat16', [2]).dtype)"
    by_number = r"from flowkernels import Tensor; print(Tensor.from_proto(b'\x08\x0e').dtype)"

    assert run(by_name) + run(by_number) == ["bfloat16"] * 2
