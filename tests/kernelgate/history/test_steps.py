import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgate.history.steps import find_steps


def series(*levels, noise=0.01, seed=0):
    """From (level, runs) pairs."""
    values = np.concatenate([np.full(runs, float(level)) for level, runs in levels])
    return list(values * np.exp(np.random.default_rng(seed).normal(0, noise, len(values))))


def flipping(runs, mean_stay, seed, speeds=(1, 1.3)):
    """(level, 1) pairs of a case that may change its speed at any run."""
    moves = np.random.default_rng([seed, runs]).random(runs) < 1 / mean_stay
    return [(speeds[count % 2], 1) for count in seed + np.cumsum(moves)]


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


@pytest.mark.parametrize("stays", [(7, 8, 6, 9), (12, 20, 10, 18), (20,) * 6, (40,) * 4])
def test_a_few_long_flips_are_no_step(stays):
    assert found(series(*[(1.3 if at % 2 else 1, runs) for at, runs in enumerate(stays)])) == []


# Short series sometimes have only two or three moves, which nothing can tell from steps.
@pytest.mark.parametrize(
    ("runs", "mean_stay", "most"), [(30, 2, 0), (30, 5, 7), (60, 5, 1), (60, 10, 8), (200, 10, 1)]
)
def test_flips_that_last_rarely_give_a_step(runs, mean_stay, most):
    cases = [series(*flipping(runs, mean_stay, seed), seed=seed) for seed in range(50)]

    assert sum(any(step.confirmed for step in find_steps(case)) for case in cases) <= most


@pytest.mark.parametrize("seed", range(5))
def test_far_speeds_that_wander_apart_are_no_step(seed):
    flips = flipping(150, 2, seed, speeds=(1, 40))
    wandering = [
        (level * (1 + run / 8000) if level == 1 else level * (1 + (run % 7 == 0) / 50), 1)
        for run, (level, _) in enumerate(flips)
    ]

    assert not any(step.confirmed for step in find_steps(series(*wandering, noise=0.001)))


def test_beginning_to_flip_is_no_step():
    assert found(series((1, 60), *[(1.3, 3), (1, 4), (1.3, 6), (1, 2)] * 4)) == []


@pytest.mark.parametrize(("level", "other"), [(1.3, 1), (1, 1.3)])
@pytest.mark.parametrize(("runs", "steps"), [(1, 0), (9, 0), (40, 1)])
def test_settling_at_one_speed_is_a_step_once_it_outlasts_the_flips(level, other, runs, steps):
    flips = [(level, 4), (other, 7), (level, 2), (other, 3), (level, 8), (other, 6)]
    values = series(*flips, (level, runs))

    assert found(values) == [(30, True)] * steps
    assert [step.ratio for step in find_steps(values)] == pytest.approx(
        [level / other] * steps, rel=0.02
    )


@pytest.mark.parametrize("mean_stay", [2, 5])
@pytest.mark.parametrize("level", [0.7, 1.15, 2])
@pytest.mark.parametrize("runs", [1, 5, 30])
def test_a_third_level_after_flips_is_a_step(mean_stay, level, runs):
    assert found(series(*flipping(60, mean_stay, 0), (level, runs))) == [(60, runs > 2)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("direction", [1, -1])
def test_a_third_level_one_gap_away_is_one_step(direction, seed):
    levels = [(1, 5), (1.3, 3), (1, 7), (1.3, 6), (1, 4), (1.3, 5), (1.69, 30)]

    assert found(series(*levels[::direction], seed=seed)) == [(30, True)]


@pytest.mark.parametrize("mean_stay", [2, 5])
@pytest.mark.parametrize("ratio", [0.5, 1.08, 1.5])
def test_a_step_of_both_speeds_is_found_with_its_size(mean_stay, ratio):
    after = flipping(60, mean_stay, 1, speeds=(ratio, 1.3 * ratio))
    [step] = find_steps(series(*flipping(60, mean_stay, 0), *after))

    assert (step.index, step.ratio) == (60, pytest.approx(ratio, rel=0.02))


@pytest.mark.parametrize("stays", [(30, 5, 30, 30), (50, 10, 80, 10, 100)])
def test_a_slowdown_that_comes_back_months_later_is_no_flip(stays):
    values = series(*[(1.2 if at % 2 else 1, runs) for at, runs in enumerate(stays)])

    assert found(values) == [(index, True) for index in np.cumsum(stays[:-1])]


@pytest.mark.parametrize("runs", [1, 2, 3, 7, 30])
@pytest.mark.parametrize("between", [8, 25])
@pytest.mark.parametrize(
    ("first", "visit", "again"), [(1.2, 2, 1.2), (1.2, 5, 1.2), (1.2, 3, 1.15), (1.3, 5, 1.2)]
)
def test_a_slowdown_that_was_reverted_is_found_when_it_returns(first, visit, again, between, runs):
    last = find_steps(series((1, 20), (first, visit), (1, between), (again, runs)))[-1]

    assert (last.index, last.confirmed) == (20 + visit + between, runs > 2)
    assert last.ratio == pytest.approx(again, rel=0.03)


def test_two_brief_visits_do_not_hide_a_slowdown_for_long():
    assert found(series((1, 20), (1.2, 2), (1, 25), (1.2, 3), (1, 20), (1.2, 12))) == [(70, True)]


def test_a_level_near_one_of_two_speeds_is_not_measured_against_that_speed():
    [step] = find_steps(series(*[(1, 5), (1.2, 5)] * 4, (1, 5), (1.15, 7)))

    assert (step.index, step.ratio) == (45, pytest.approx(1.15, rel=0.02))


@given(
    st.sampled_from([1.1, 1.2, 2]),
    # Too few stays to flip on both sides of a step, where like is compared with like.
    st.lists(
        st.tuples(st.none() | st.floats(0.8, 1.5), st.sampled_from([1, 2, 3, 5, 12, 25])),
        min_size=2,
        max_size=7,
    ),
)
def test_no_step_contradicts_the_runs_next_to_it(slow, stays):
    values = series(*[(own or (1, slow)[at % 2], runs) for at, (own, runs) in enumerate(stays)])

    for step in find_steps(values):
        after, before = values[step.index :][:3], values[: step.index][-3:]
        moves = np.log(np.divide.outer(after, before))
        margin = 0.06 + np.abs(moves).max() / 4
        assert moves.min() - margin < np.log(step.ratio) < moves.max() + margin
        assert (moves * np.log(step.ratio)).max() > 0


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


def test_the_series_without_a_step_never_had_one(shared):
    _, *rows = csv.reader((shared / "history" / "mozilla_runs5.csv").read_text().splitlines())
    values = [float(row[-1]) for row in rows]
    so_far = (find_steps(values[:runs]) for runs in range(1, len(values), 3))

    assert [step for steps in so_far for step in steps if step.confirmed] == []
