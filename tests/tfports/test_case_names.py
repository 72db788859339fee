import importlib
import pkgutil

import tfports
from kernelgate.cases.registry import REGISTRY
from scripts.versus.races import PORT_GROUPS, all_races
from scripts.versus.serve import load_cases


def test_every_tensorflow_case_is_ported(shared):
    for module in pkgutil.walk_packages(tfports.__path__, "tfports."):
        importlib.import_module(module.name)

    names = (shared / "tensorflow/cases.txt").read_text().split()

    assert len(names) == 126
    assert [name for name in names if name not in REGISTRY.cases] == []


def test_as_many_ports_are_raced_as_tensorflow_has_cases():
    cases = load_cases(["tfports"])
    ports = [race.name for race in all_races(cases, "HEAD") if race.section in PORT_GROUPS]

    assert len(set(ports)) == 126
