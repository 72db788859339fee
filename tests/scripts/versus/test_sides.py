import os
import sys

import pytest

from scripts.versus import ROOT, VersusError
from scripts.versus.races import PORT_GROUPS, Entrant, all_races
from scripts.versus.serve import load_cases
from scripts.versus.sides import Side

CASES = """
from kernelgate import benchmark

@benchmark(args=[7, 0])
def count(state):
    print("this is no reply")
    passes = sum(1 for _ in state)
    state.check(state.range(0), "zero")
    state.output([passes, state.range(0)])
"""


@pytest.fixture
def side(tmp_path):
    (tmp_path / "counting.py").write_text(CASES)
    path = os.pathsep.join(map(str, [ROOT / "kernels", ROOT / "suite", tmp_path]))
    command = [sys.executable, "-m", "scripts.versus.serve", "counting"]
    started = Side(command, {"PYTHONPATH": path}, os.sched_getaffinity(0))
    yield started
    started.kill()


def test_a_side_runs_the_registered_case_with_its_checks(side):
    assert side.open("count/7") == [""]
    side.run(0, iterations=10, warm_up=2, turn=0)
    side.run(0, iterations=5, warm_up=0, turn=1)
    assert side.finish() == ["17", "7"]

    side.open("count/0")
    with pytest.raises(VersusError, match="count/0 ended"):
        side.finish()


def test_each_of_the_126_ports_meets_cpp_on_the_same_cores():
    races = all_races(load_cases(["tfports"]), "HEAD")
    ports = {race.name: race for race in races if race.section in PORT_GROUPS}

    assert len(ports) == sum(race.section in PORT_GROUPS for race in races) == 126
    assert all(race.ours.all_cores == race.peer.all_cores for race in ports.values())
    assert all([p.tcmalloc for p in race.peers] == [False, True] for race in ports.values())
    assert not ports["BM_FloatToBFloat16"].ours.all_cores  # TensorFlow's uses one
    assert ports["BM_Split_2d_0_1024_1_10"].peer == Entrant(
        "runtime", "BM_Split_2d/0/1024/1/10", True
    )
    for race in ports.values():
        family = f"FAMILY({race.peer.case.partition('/')[0]})"
        assert any(family in path.read_text() for path in ROOT.glob("scripts/versus/cpp/*.cc"))
