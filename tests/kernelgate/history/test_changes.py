import random
from dataclasses import replace

import pytest

from kernelgate.history.assembly import assemble
from kernelgate.history.changes import find_changes
from kernelgate.history.series import RunInfo, points_of
from kernelgate.judge.policy import Policy
from kernelgate.results.model import CaseResult, Interval, Machine, Run, Status


def runs(count, seconds, ratio=None, baseline="", cpu="", name="a", **fields):
    noise = random.Random(f"{count} {seconds} {ratio} {baseline} {cpu}")
    made = []
    for _ in range(count):
        measured = ratio and ratio * noise.gauss(1, 0.004)
        paired = measured and Interval(measured, measured * 0.98, measured * 1.02)
        time = seconds * noise.gauss(1, 0.004)
        case = CaseResult(name, wall_seconds=time, paired=paired, **fields)
        made.append(Run({name: case}, machine=Machine(cpu), paired_with=baseline))
    return made


def changes(sequence, policy=None):
    policy = policy or Policy()
    entries = [(RunInfo("", run.start_time, ""), points_of(run)) for run in sequence]
    history = assemble(entries, policy)
    return [change for name in history.series for change in find_changes(history, name, policy)]


def steps(sequence, policy=None):
    return [(c.index, round(c.ratio, 1), c.confirmed) for c in changes(sequence, policy)]


@pytest.mark.parametrize(("now", "found"), [("A", 1), ("B", 0)])
def test_a_case_that_moves_within_a_mixed_cluster_starts_a_series(now, found):
    before = runs(10, 1, cpu="A + B", processor="A")

    assert len(steps(before + runs(10, 2, cpu="A + B", processor=now))) == found


def test_a_new_machine_is_no_step():
    assert steps(runs(10, 1, cpu="old") + runs(10, 2, cpu="new")) == []


@pytest.mark.parametrize(("python", "found"), [("CPython 3.11.9", 1), ("CPython 3.12.1", 0)])
def test_a_new_python_starts_a_series_and_a_patch_release_does_not(python, found):
    before = [replace(run, python="CPython 3.11.7") for run in runs(10, 1)]

    assert len(steps(before + [replace(run, python=python) for run in runs(10, 2)])) == found


def test_a_new_machine_is_no_step_in_paired_ratios():
    assert steps(runs(10, 1, 1.1, cpu="old") + runs(10, 2, 1.3, cpu="new")) == []


def test_a_step_on_machines_that_take_turns_is_reported_once():
    fast = runs(10, 1, cpu="fast") + runs(10, 1.5, cpu="fast")
    slow = runs(10, 2, cpu="slow") + runs(10, 3, cpu="slow")

    assert steps([run for pair in zip(fast, slow, strict=True) for run in pair]) == [
        (20, 1.5, True)
    ]


def on_a_pool(count, seconds, ratio, seed, cpus="AAAABBC"):
    """Merged runs of four shards, each on any machine of a pool."""
    draw = random.Random(f"{seed} {ratio} {cpus}")
    return [
        replace(run, machine=Machine(" + ".join(draw.choices(cpus, k=4))))
        for run in runs(count, seconds, ratio)
    ]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("before", [14, 60])
def test_shards_on_a_pool_of_machines_share_one_series_of_ratios(before, seed):
    sequence = on_a_pool(before, 1, 1, seed) + on_a_pool(3, 1.2, 1.2, seed)

    assert steps(sequence) == [(before, 1.2, True)]


def test_a_move_to_another_pool_is_no_step():
    assert steps(on_a_pool(14, 1, 1.1, 0) + on_a_pool(14, 2, 1.3, 0, cpus="DE")) == []


@pytest.mark.parametrize("ratio", [None, 1])
@pytest.mark.parametrize("count", [1, 10])
@pytest.mark.parametrize("moved", ["A + C", "B + A", "A"])
def test_a_lasting_move_of_one_shard_is_no_step(moved, count, ratio):
    after = runs(count, 2, ratio and 1.3, cpu=moved)

    assert steps(runs(10, 1, ratio, cpu="A + B") + after) == []


@pytest.mark.parametrize("after", [1, 3, 10])
@pytest.mark.parametrize("before", [1, 2])
def test_a_step_in_the_first_runs_is_measured_against_the_baseline(before, after):
    assert steps(runs(before, 1, 1) + runs(after, 1.3, 1.3)) == [(before, 1.3, after > 2)]


@pytest.mark.parametrize("ratios", [[1.3], [1.04], [1.5, 1.3], [1.3, 1], [1, 1.3, 1]])
def test_neither_a_first_baselines_offset_nor_an_early_outlier_is_a_step(ratios):
    *first, usual = ratios
    sequence = [run for ratio in first for run in runs(1, 1, ratio)] + runs(10, 1, usual)

    assert steps(sequence) == []


def test_a_raised_version_is_no_step():
    assert steps(runs(10, 1, version="1") + runs(10, 2, version="2")) == []


def test_a_declared_rename_keeps_its_history():
    sequence = runs(10, 1, name="old/8") + runs(10, 2, name="new/8")

    [change] = changes(sequence, Policy(renames={"old": "new"}))
    assert (change.name, change.index) == ("new/8", 10)


def test_failed_runs_widen_the_range_and_keep_their_index():
    [change] = changes(runs(10, 1) + runs(2, 1, status=Status.ERROR) + runs(10, 2))

    assert (change.previous_index, change.index) == (9, 12)


def test_paired_ratios_overrule_a_machine_that_slowed():
    assert steps(runs(10, 1, 1) + runs(10, 2, 1)) == []


def test_a_refreshed_baseline_is_no_step_and_hides_none():
    first = runs(10, 1, 1, "first") + runs(10, 1.3, 1.3, "first")
    second = runs(10, 1.3, 1, "second") + runs(10, 1.56, 1.2, "second")

    assert steps(first + second) == [(10, 1.3, True), (30, 1.2, True)]


def test_a_baseline_of_other_code_is_no_step():
    assert steps(runs(10, 1, 1, "first") + runs(10, 1, 1.4, "older")) == []


@pytest.mark.parametrize("seconds_after", [1, 1.3])
def test_a_jump_just_before_a_refresh_is_a_step_only_if_it_lasts(seconds_after):
    sequence = runs(10, 1, 1, "first") + runs(1, 1.3, 1.3, "first")
    sequence += runs(10, seconds_after, 1, "second")

    assert steps(sequence) == [(10, 1.3, True)] * (seconds_after > 1)


@pytest.mark.parametrize("delay", [0, 1, 2])
def test_a_step_just_after_a_refresh_is_found(delay):
    sequence = runs(10, 1, 1, "first") + runs(delay, 1, 1, "second") + runs(9, 1.3, 1.3, "second")

    assert steps(sequence) == [(10 + delay, 1.3, True)]


def test_runs_that_each_have_their_own_baseline_show_a_step():
    sequence = [
        run
        for night in range(20)
        for run in runs(1, 1.3 if night >= 10 else 1, 1.3 if night == 10 else 1, str(night))
    ]

    assert steps(sequence) == [(10, 1.3, True)]


def test_steps_are_found_before_and_after_pairing_began():
    sequence = runs(8, 1) + runs(8, 2) + runs(8, 2, 1) + runs(8, 3, 1.5)

    assert [(change.index, change.paired) for change in changes(sequence)] == [
        (8, False),
        (24, True),
    ]


def test_only_the_newest_run_can_be_an_unconfirmed_jump():
    jumped = runs(10, 1, cpu="old") + runs(1, 2, cpu="old")

    assert steps(jumped) == [(10, 2, False)]
    assert steps(jumped + runs(5, 1, cpu="new")) == []
