"""The search itself, on seeded measurements."""

import math
import random

import pytest

from kernelgate.errors import KernelgateError
from kernelgate.gate.bisection import NotSlower, bisect
from kernelgate.gate.commit_pairs import Ratio
from kernelgate.judge.paired import LOOKS, Criteria, decide
from kernelgate.judge.pairs import Pair
from kernelgate.results.model import Interval
from kernelgate.results.quantities import TIME


def search(times, noise=0.01, seed=0, luck=lambda old, new: 0, reverts=None):
    """Commits are named by position; one whose time is None does not run."""
    generator, steps = random.Random(seed), []

    def measure(old, new, is_settled):
        if times[int(new)] is None:
            raise KernelgateError("broken")
        level = math.log(times[int(new)] / times[int(old)]) + luck(old, new)
        pairs = []
        for look in LOOKS:
            while len(pairs) < look:
                value = generator.gauss(level, noise)
                pairs.append(Pair({TIME: value}, value))
            interval = decide(pairs, Criteria(0.05)).findings[TIME].interval
            if is_settled(interval, look):
                return Ratio(interval)
        raise AssertionError("it never stopped looking")

    def possible_reverts(before, commit, later):
        return [it for it in (reverts or {}).get(commit, ()) if it in later]

    commits = [str(index) for index in range(len(times))]
    return bisect(commits, measure, 0.05, steps.append, reverts=possible_reverts), steps


@pytest.mark.parametrize("guilty", [1, 2, 15, 29, 30])
def test_the_guilty_commit_is_found_by_halving(guilty):
    finding, steps = search([1] * guilty + [1.15] * (31 - guilty))

    assert (finding.suspects, finding.last_good) == ((str(guilty),), str(guilty - 1))
    assert finding.confirmed
    assert finding.interval.ratio == pytest.approx(1.15, rel=0.03)
    assert len(steps) <= 10


def test_heavy_noise_seldom_misleads_it():
    times = [1] * 11 + [1.15] * 20

    found = [search(times, noise=0.06, seed=seed)[0].suspects for seed in range(100)]

    assert found.count(("11",)) >= 95


def test_a_wrong_turn_is_noticed_and_the_search_repeated():
    flukes = {"15": 0.15}

    finding, _ = search([1] * 20 + [1.15] * 11, luck=lambda old, new: flukes.pop(new, 0))

    assert finding.suspects == ("20",)


def test_commits_that_do_not_run_are_skipped():
    finding, steps = search([1] * 10 + [None] * 12 + [1] * 3 + [1.15] * 6)

    assert finding.suspects == ("25",)
    assert {step.reason for step in steps if step.verdict == "skipped"} == {"broken"}


def test_broken_commits_just_before_the_slowdown_remain_suspects():
    assert search([1, 1, None, None, 1.15, 1.15])[0].suspects == ("2", "3", "4")


def test_a_small_slowdown_does_not_take_the_blame_for_a_large_one():
    assert search([1] * 5 + [1.08] * 10 + [1.6] * 5)[0].suspects == ("15",)


def test_a_slowdown_that_did_not_last_is_not_blamed():
    assert search([1] * 3 + [3] * 15 + [1] * 8 + [2] * 5)[0].suspects == ("26",)


def test_a_revert_just_before_the_guilty_commit_is_found_by_its_diff():
    times = [1] * 3 + [3] * 90 + [1] + [2] * 6

    assert search(times, reverts={"3": ["93"]})[0].suspects == ("94",)


@pytest.mark.parametrize("both", [4, 6], ids=["added", "multiplied"])
def test_a_commit_that_slowed_it_before_the_revert_of_another_is_blamed(both):
    culprit, _ = search([1, 1, 3, 3, both, both, 2, 2], reverts={"2": ["6"]})

    assert (culprit.suspects, culprit.is_conclusive) == (("4",), True)
    assert culprit.whole.ratio == pytest.approx(2, rel=0.03)


def test_a_reverted_commit_that_drowns_the_guilty_one_gives_no_answer():
    culprit, _ = search([1, 10, 10.2, 1.2], reverts={"1": ["3"]})

    assert (culprit.is_conclusive, culprit.reverted_by) == (False, "3")


def test_a_commit_that_was_only_partly_made_up_for_is_still_blamed():
    culprit, _ = search([1, 3, 3, 2, 2], reverts={"1": ["3"]})

    assert (culprit.suspects, culprit.is_conclusive) == (("1",), True)


def test_a_slow_creep_is_not_blamed_on_one_commit():
    assert not search([1.0002**index for index in range(1000)])[0].confirmed


@pytest.mark.parametrize("last", [0.5, 1, 1.03])
def test_ends_that_do_not_differ_are_refused(last):
    with pytest.raises(NotSlower, match="threshold of 5%"):
        search([1, 2, last])


def test_a_quantity_that_is_no_worse_is_not_spoken_of_as_a_time():
    def measure(old, new, is_settled):
        return Ratio(Interval(1, 1, 1))

    with pytest.raises(NotSlower, match=r"new is 1\.000 times as bad in peak_memory as old"):
        bisect(["old", "new"], measure, 0.05, print, "peak_memory")
