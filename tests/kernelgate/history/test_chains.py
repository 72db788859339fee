import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgate.history.chains import levels_of
from kernelgate.history.changes import find_changes
from kernelgate.history.folder import read_history, record_run
from kernelgate.history.partition import partition
from kernelgate.judge.policy import Policy
from kernelgate.judge.stored import pairing_key
from kernelgate.results.model import CaseResult, Interval, Run, SourceIdentity


def history_of(folder, nights):
    """A night is its version, its old side's version, its ratio, and the time that it stored."""
    for day, (new, old, ratio, seconds) in enumerate(nights):
        paired = Interval(ratio, ratio / 1.02, ratio * 1.02)
        run = Run(
            {"a": CaseResult("a", wall_seconds=seconds, paired=paired)},
            start_time=1e9 + 86400 * day,
            source=SourceIdentity({"lib": f"{new:040}"}, commit=f"{new:040}"),
            paired_with=pairing_key({"lib": f"{old:040}"}, {}),
        )
        record_run(run, folder)
    return read_history([folder], Policy())


def steps(history):
    return [(it.index, round(it.ratio, 2)) for it in find_changes(history, "a", Policy())]


def test_ratios_are_chained_whatever_the_machine_did(tmp_path):
    ratios = [1, 1, 1.26, 1, 1.28, 1]
    history = history_of(tmp_path, [(n + 1, n, it, 9.0 - n) for n, it in enumerate(ratios)])

    levels = levels_of(history, history.series["a"])

    assert steps(history) == [(2, 1.26), (4, 1.28)]
    assert levels[-1].value / levels[0].value == pytest.approx(1.26 * 1.28)
    assert levels[-1].error == pytest.approx(math.log(1.02) * math.sqrt(len(ratios)))


def test_red_nights_are_one_step_and_their_fix_is_another(tmp_path):
    nights = [(1, 1, 1, 1), (2, 1, 1.3, 1), (3, 1, 1.3, 1), (4, 1, 1, 1)]

    assert steps(history_of(tmp_path, nights)) == [(1, 1.3), (3, 0.77)]


def test_nights_without_a_commit_add_no_uncertainty(tmp_path):
    history = history_of(tmp_path, [(1, 1, 1.01, 1)] * 20)

    levels = levels_of(history, history.series["a"])

    assert len({(round(it.value, 9), it.error) for it in levels[1:]}) == 1
    assert steps(history) == []


@given(st.lists(st.integers(-9, 9), min_size=2, max_size=9))
def test_no_division_beats_the_one_found(numbers):
    values = np.array(numbers, float)

    def cost(edges):
        parts = [values[start:end] for start, end in itertools.pairwise(edges)]
        if min(map(len, parts)) < 2:
            return math.inf
        return sum(len(it) * it.var() + 2 * math.log(len(values)) for it in parts)

    inner = range(1, len(values))
    others = (it for count in range(5) for it in itertools.combinations(inner, count))
    best = min(cost([0, *it, len(values)]) for it in others)
    assert cost(partition(values, 2)) == pytest.approx(best)
