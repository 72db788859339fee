import numpy as np
import pytest

from scripts.versus import VersusError
from scripts.versus.answers import require_same, spell
from scripts.versus.figures import Cost
from scripts.versus.timing import alternate
from tfports._inputs import fingerprint, patterned


def loop(name, each_ns, turns):
    def run(iterations, warm_up, turn):
        turns.append(name)
        return Cost(each_ns, 2 * each_ns)

    return run


def test_a_race_alternates_the_sides_and_takes_the_fastest_setting():
    turns = []
    settings = {"slower": loop("slower", 4000, turns), "fast": loop("fast", 3000, turns)}

    trial = alternate(loop("ours", 1000, turns), settings)

    assert (trial.ours, trial.fastest_setting, trial.speedup) == (Cost(1000, 2000), "fast", 3)
    assert "ours slower fast fast slower ours" in " ".join(turns)


def test_a_hopeless_setting_leaves_after_the_heats_and_keeps_its_figure():
    turns = []
    settings = {"hopeless": loop("hopeless", 9000, turns), "fast": loop("fast", 3000, turns)}

    trial = alternate(loop("ours", 1000, turns), settings)

    assert trial.settings["hopeless"].wall_ns == 9000
    assert set(turns[-20:]) == {"ours", "fast"}


def test_a_loop_that_takes_no_time_is_refused():
    with pytest.raises(VersusError, match="optimised away"):
        alternate(loop("ours", 0, []), {"": loop("peer", 1, [])})


def test_short_answers_are_spelled_out():
    answer = [np.float32([[6.28, -0.0]]), (800, True), 37.0, "MatMul", np.int32(3)]

    assert list(spell(answer)) == ["6.28000021", "-0", "800", "1", "37", "MatMul", "3"]


def test_a_long_array_is_spelled_as_the_ports_fingerprint_it():
    words = patterned((100_000,), np.uint32)

    assert list(spell(words.view(np.float32))) == [str(fingerprint(words))]


@pytest.mark.parametrize("theirs", [["1", "3"], ["1"], ["1", "2", "3"]])
def test_answers_must_agree_in_every_item(theirs):
    with pytest.raises(VersusError, match="differ at item"):
        require_same(["1", "2"], theirs)


def test_a_machine_that_changes_speed_does_not_move_the_ratio():
    def drifting(each_ns, slow_from):
        return lambda count, warm_up, turn: Cost(*[each_ns * (2 if turn >= slow_from else 1)] * 2)

    # Slices of 0.1 s give four turns, and the machine slows down in the middle of the third.
    trial = alternate(drifting(1e8, slow_from=3), {"": drifting(1e8, slow_from=2)})

    assert trial.speedup == 1
