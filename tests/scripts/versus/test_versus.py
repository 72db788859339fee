import numpy as np
import pytest

from scripts.versus import Row, Timing, at_least, geometric_mean, race, require_same, within
from scripts.versus.comparisons import VersusError
from scripts.versus.table import markdown


class Machine:
    """A clock that only its loops advance."""

    def __init__(self):
        self.now = 0.0
        self.turns = []

    def loop(self, name, seconds):
        def run(count):
            self.turns.append(name)
            self.now += count * seconds

        return run


def test_a_race_alternates_the_sides_and_reports_time_per_iteration():
    machine = Machine()

    timings = race(
        machine.loop("ours", 1e-6), {"peer": machine.loop("peer", 3e-6)}, clock=lambda: machine.now
    )

    assert timings["peer"].our_seconds == pytest.approx(1e-6)
    assert timings["peer"].speedup == pytest.approx(3)
    assert "ours peer peer ours ours peer peer ours" in " ".join(machine.turns)


def test_a_loop_that_takes_no_time_is_refused():
    with pytest.raises(RuntimeError, match="optimised away"):
        race(lambda count: None, {}, clock=lambda: 0.0)


@pytest.mark.parametrize(
    ("our_seconds", "target", "cells"),
    [
        (1e-3, at_least(3), "| 1 ms | peer | 3.3 ms | 3.30× | at least 3× | yes |"),
        (2e-3, at_least(3), "| 2 ms | peer | 3.3 ms | 1.65× | at least 3× | **no** |"),
        (4e-3, within(1.5), "| 0.82× | at most 1.5× its time | yes |"),
        (6e-3, within(1.5), "| 0.55× | at most 1.5× its time | **no** |"),
        (999.7e-6, None, "| 1 ms | peer | 3.3 ms | 3.30× |  |  |"),
    ],
)
def test_the_table_says_whether_a_target_is_met(our_seconds, target, cells):
    assert markdown([Row("Work", Timing("peer", our_seconds, 3.3e-3), target)]).endswith(cells)


def test_every_member_of_a_family_counts_equally():
    family = [Timing("peer", 1e-6, 8e-6), Timing("peer", 1.0, 2.0)]

    assert geometric_mean(family, "peer").speedup == pytest.approx(4)


@pytest.mark.parametrize("theirs", [np.float32([-0.0]), np.int32([0]), np.float32([[0.0]])])
def test_answers_must_agree_in_bits_dtype_and_shape(theirs):
    with pytest.raises(VersusError, match="zero"):
        require_same("zero", np.float32([0.0]), theirs)
