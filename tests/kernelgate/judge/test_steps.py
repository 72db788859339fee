import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgate.judge.steps import find_steps


def series(*levels, noise=0.01, seed=0):
    """From (level, runs) pairs."""
    values = np.concatenate([np.full(runs, float(level)) for level, runs in levels])
    return list(values * np.exp(np.random.default_rng(seed).normal(0, noise, len(values))))


def found(values):
    return [(step.index, step.confirmed) for step in find_steps(values)]


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(("before", "after"), [(3, 3), (5, 5), (100, 3), (3, 100), (200, 165)])
@pytest.mark.parametrize("ratio", [0.5, 1.3])
def test_a_step_is_reported_once_with_its_size(before, after, ratio, noise):
    [step] = find_steps(series((1, before), (ratio, after), noise=noise))

    assert (step.index, step.confirmed) == (before, True)
    assert step.ratio == pytest.approx(ratio, rel=0.02)


def test_a_big_step_does_not_hide_a_later_small_one():
    assert found(series((1, 30), (50, 30), (53, 30))) == [(30, True), (60, True)]


def test_a_slowdown_and_its_fix_are_two_steps():
    assert found(series((1, 30), (1.2, 5), (1, 30))) == [(30, True), (35, True)]


@pytest.mark.parametrize("at", [0, 1, 20, 38])
@pytest.mark.parametrize("level", [0.1, 1.2, 10])
def test_a_lone_outlier_is_no_step(at, level):
    assert found(series((1, at), (level, 1), (1, 39 - at))) == []


def test_outliers_do_not_hide_a_step():
    assert found(series((1, 10), (1.2, 1), (1, 10), (5, 1), (1, 10), (1.2, 20))) == [(32, True)]


@pytest.mark.parametrize("stay", [1, 2, 5, 10])
def test_flipping_in_turn_is_no_step(stay):
    assert found(series(*[(1, stay), (1.5, stay)] * 8)) == []


@pytest.mark.parametrize("share", [0.1, 0.3, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_flipping_at_random_is_no_step(share, seed):
    slow = np.random.default_rng(seed).random(200) < share

    assert found(series(*[(1.5 if is_slow else 1, 1) for is_slow in slow])) == []


@pytest.mark.parametrize("stays", [(7, 2, 5, 9, 7), (4, 8, 2, 6, 2, 8), (9, 6, 2, 3, 10)])
def test_flips_of_uneven_length_are_no_step(stays):
    assert found(series(*[(1.3 if at % 2 else 1, runs) for at, runs in enumerate(stays)])) == []


def test_an_outlier_at_its_level_does_not_hide_a_slowdown_and_its_fix():
    values = series((1, 15), (1.2, 1), (1, 9), (1.2, 6), (1, 15))

    assert found(values) == [(25, True), (31, True)]


def test_a_level_that_was_only_visited_is_a_step_once_it_lasts():
    assert found(series((1, 9), (1.3, 2), (1, 9), (1.3, 2), (1, 5), (1.3, 40))) == [(27, True)]


@pytest.mark.parametrize("runs", [1, 2])
def test_a_jump_in_the_newest_runs_is_unconfirmed(runs):
    assert found(series((1, 20), (1.3, runs))) == [(20, False)]


def test_an_earlier_outlier_does_not_hide_the_newest_jump():
    assert found(series((1, 5), (1.3, 1), (1, 5), (1.3, 1))) == [(11, False)]


def test_a_change_too_small_to_matter_is_no_step():
    assert found(series((1, 50), (1.01, 50), noise=0.001)) == []


def test_heavy_tailed_noise_rarely_gives_a_step():
    years = np.exp(0.03 * np.random.default_rng(0).standard_t(3, (200, 365)))

    assert sum(any(step.confirmed for step in find_steps(year)) for year in years) <= 2


@given(st.lists(st.floats(1e-12, 1e12) | st.just(1.0), max_size=30))
def test_steps_are_in_order_and_inside_any_series(values):
    indices = [step.index for step in find_steps(values)]

    assert indices == sorted(set(indices) & set(range(1, len(values))))


@pytest.mark.parametrize("name", ["tigerbeetle.csv", "emg3d_solver.csv", "mozilla_runs5.csv"])
def test_published_steps_are_found(shared, name):
    facts = json.loads((shared / "history" / "changepoints.json").read_text())[name]
    _, *rows = csv.reader((shared / "history" / name).read_text().splitlines())
    indices = [step.index for step in find_steps([float(row[-1]) for row in rows])]

    published = facts["published_change_points"]
    assert [sum(abs(index - at) <= 3 for index in indices) for at in published] == [1] * len(
        published
    )
    assert bool(indices) == bool(published)
