import importlib
import pkgutil

import tfports
from kernelgate.cases.registry import REGISTRY


def test_every_tensorflow_case_is_ported(shared):
    for module in pkgutil.walk_packages(tfports.__path__, "tfports."):
        importlib.import_module(module.name)

    names = (shared / "tensorflow/cases.txt").read_text().split()

    assert len(names) == 126
    assert [name for name in names if name not in REGISTRY.cases] == []
