"""The driver's sampling against the real worker loop, on a clock that only the cases advance."""

import threading

import numpy as np
import pytest

from kernelgate import Counter
from kernelgate.measure.alternation.by_slice import SLICES, is_slow
from kernelgate.results.model import Status
from kernelgate.worker import scheduling

MILLISECOND = 1_000_000


def costing(machine, ns):
    def body(state):
        for count in state.batches():
            machine.work(count * ns)

    return body


@pytest.mark.parametrize("ns", [1, 130, 40_000, 3 * MILLISECOND, 2000 * MILLISECOND])
def test_the_time_of_one_iteration_is_reported(measure, machine, ns):
    result = measure(costing(machine, ns))

    assert result.wall_seconds == result.cpu_seconds == pytest.approx(ns / 1e9)
    assert len(result.samples[0]) >= 2


@pytest.mark.parametrize(("seconds", "calls"), [(0.1, 4), (0.5, 3), (1.4, 2)])
def test_a_slow_case_costs_few_calls(measure, machine, seconds, calls):
    ns = round(seconds * 1e9)
    old, new = measure(costing(machine, ns), costing(machine, 2 * ns), slow=True)

    assert (old.wall_seconds, new.wall_seconds) == pytest.approx((seconds, 2 * seconds))
    assert machine.wall_ns == pytest.approx(calls * 3 * ns, rel=0.01)


def test_a_slow_cases_first_round_tells_what_the_next_will_save(observe, machine):
    bodies = [costing(machine, 1400 * MILLISECOND)] * 2
    saved_seconds = max(seen.passing_seconds for seen in observe(*bodies))
    first_ns = machine.wall_ns
    observe(*bodies, slow=True)

    assert machine.wall_ns - first_ns == pytest.approx(first_ns - saved_seconds * 1e9)


def test_two_slow_compilations_are_not_taken_for_a_slow_case(measure, machine):
    def body(state):
        for index, _ in enumerate(state):
            machine.work(1500 * MILLISECOND if index < 2 else MILLISECOND)

    result = measure(body)

    assert result.wall_seconds == pytest.approx(1e-3)
    assert not is_slow(result)


def test_set_up_compilation_and_checking_never_enter_a_sample(measure, machine):
    def body(state):
        machine.work(900 * MILLISECOND)
        for index, _ in enumerate(state):
            # The second iteration takes a new code path, which is compiled too.
            machine.work({0: 5000 * MILLISECOND, 1: 20 * MILLISECOND}.get(index, 10_000))
        machine.work(900 * MILLISECOND)

    result = measure(body)

    assert set(result.samples[0]) == {1e-5}
    assert result.first_call_seconds == 5
    assert result.iterations == SLICES * 100


def test_paused_time_is_left_out(measure, machine):
    def body(state):
        for _ in state:
            state.pause_timing()
            machine.work(MILLISECOND)
            state.resume_timing()
            machine.work(1000)

    assert measure(body).wall_seconds == pytest.approx(1e-6)
    assert machine.wall_ns < 200 * MILLISECOND


def test_sleeping_counts_and_other_programs_do_not(measure, machine):
    def body(state):
        for count in state.batches():
            machine.work(count * 1000)
            machine.sleep(count * 2000)
            machine.preempt(4 * MILLISECOND)

    result = measure(body, crowded=True)

    assert (result.wall_seconds, result.cpu_seconds) == pytest.approx((3e-6, 1e-6))


@pytest.mark.parametrize(("crowded", "has_children"), [(False, False), (True, True)])
def test_waiting_behind_a_server_counts(measure, machine, crowded, has_children):
    machine.children = [7] * has_children

    def body(state):
        for count in state.batches():
            machine.work(count * 1000)
            machine.preempt(count * 2000)

    assert measure(body, crowded=crowded).wall_seconds == pytest.approx(3e-6)


def test_on_crowded_cores_no_side_is_forgiven_its_wait_if_only_one_has_helpers(
    measure, machine, monkeypatch
):
    is_new = lambda self: threading.current_thread() is machine.workers[-1]  # noqa: E731
    monkeypatch.setattr(scheduling.HelperWork, "is_seen", is_new)

    def waiting(wait):
        def body(state):
            for count in state.batches():
                machine.work(count * 1000)
                wait(count * 2000)

        return body

    old, new = measure(waiting(machine.preempt), waiting(machine.sleep), crowded=True)

    assert (old.wall_seconds, new.wall_seconds) == pytest.approx((3e-6, 3e-6))


def test_waiting_behind_its_own_threads_counts(measure, machine):
    def body(state):
        for count in state.batches():
            machine.work(count * 5000)
            machine.queued_ns += count * 4000

    assert measure(body, crowded=True).wall_seconds == pytest.approx(5e-6)


def test_a_manual_time_loses_nothing_to_waiting_but_the_worker_reports_the_wait(measure, machine):
    waits = []

    def body(state):
        for count in state.batches():
            waits.append(getattr(threading.current_thread().reply, "queued_ns", 0))
            machine.work(count * 1000)
            machine.preempt(count * 2000)
            state.set_iteration_time(count * 3e-6)

    assert measure(body, crowded=True, manual_time=True).wall_seconds == pytest.approx(3e-6)
    assert any(waits)


def test_the_pace_is_the_one_that_most_slices_met(measure, machine):
    def body(state):
        for count in state.batches():
            machine.work(count * 1000)
            machine.pace_ns = 20_000 if 6 * MILLISECOND < machine.wall_ns < 16 * MILLISECOND else 9

    assert measure(body).paces == (pytest.approx(20e-6),)


@pytest.mark.parametrize(("threads", "seconds"), [(1, 10e-6), (2, 30e-6)])
def test_the_pace_counts_other_programs_only_where_the_time_does(
    measure, machine, threads, seconds
):
    result = measure(costing(machine, 1000), threads=threads, crowded=True)

    assert result.paces == (pytest.approx(seconds),)


def test_the_sides_alternate_in_equal_slices(measure, machine):
    turns = []

    def side(name, ns):
        def body(state):
            for count in state.batches():
                turns.append((name, count))
                machine.work(count * ns)

        return body

    measure(side("old", 1000), side("new", 1100))

    assert turns[-2 * SLICES :] == [("old", 1000), ("new", 1000)] * SLICES


@pytest.mark.parametrize("ns", [7, 300_000, 5 * MILLISECOND])
def test_an_injected_slowdown_is_real_work_of_the_right_size(measure, machine, ns):
    old, new = measure(costing(machine, ns), costing(machine, ns), slowdown=0.1)

    assert new.cpu_seconds / old.cpu_seconds == pytest.approx(1.1)
    assert new.wall_seconds / old.wall_seconds == pytest.approx(1.1)


def test_what_a_case_says_of_itself_is_kept(measure, machine):
    def body(state):
        costing(machine, 1000)(state)
        state.set_label("label")
        state.set_items_processed(5 * state.iterations)
        state.set_bytes_processed(20 * state.iterations)
        state.counters.update(plain=3, gated=Counter(4, better="lower"))
        state.output([1, 2])

    result = measure(body, verifying=True)

    assert result.label == "label"
    assert result.output_digest
    assert not measure(body).output_digest
    assert {name: (m.value, m.better) for name, m in result.metrics.items()} == {
        "plain": (3, None),
        "gated": (4, "lower"),
        "items_per_second": (pytest.approx(5e6), None),
        "bytes_per_second": (pytest.approx(2e7), None),
    }


def assert_peak(result, size_bytes):
    """Tracing is exact, while resident memory comes in pages that may be huge."""
    assert result.costs["traced_memory"].value == pytest.approx(size_bytes, rel=0.01)
    assert 0.99 * size_bytes < result.metrics["peak_memory_bytes"].value < size_bytes + (3 << 20)


@pytest.mark.parametrize("megabytes", [24, 8])
def test_peak_memory_is_the_bodys_own(measure, machine, megabytes):
    def body(state):
        np.empty(200_000_000, np.uint8)
        held = np.empty(50_000_000, np.uint8)
        for _ in state:
            state.pause_timing()
            per_iteration = np.empty(30_000_000, np.uint8)
            state.resume_timing()
            np.empty(megabytes * 1_000_000, np.uint8)
            machine.work(MILLISECOND)
        del held, per_iteration

    assert_peak(measure(body, tracing=True), megabytes * 1e6)


def test_peak_memory_includes_what_numba_allocates(measure, machine):
    import numba

    allocate = numba.njit(lambda: np.ones(1_000_000)[::2])
    allocate()

    def body(state):
        for _ in state:
            allocate()
            machine.work(MILLISECOND)

    assert_peak(measure(body, tracing=True), 8e6)


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), float("inf")])
def test_an_impossible_time_is_an_error_and_never_a_measurement(measure, machine, seconds):
    def body(state):
        for _ in state:
            machine.work(MILLISECOND)
            state.set_iteration_time(seconds)

    result = measure(body, manual_time=True)

    assert (result.status, result.wall_seconds) == (Status.ERROR, None)
    assert "positive and finite" in result.message


def loops_twice(state):
    list(state.batches())
    list(state.batches())


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda state: None, "never looped"),
        (lambda state: next(iter(state)), "left its loop early"),
        (loops_twice, "only once"),
        (lambda state: list(state.batches()), "does not grow"),
        (lambda state: state.range(0), "has 0 argument"),
        (lambda state: state.pause_timing(), "inside the loop"),
        (lambda state: [state.resume_timing() for _ in state], "after pause_timing"),
        (lambda state: [state.set_iteration_time(1) for _ in state], "manual_time=True"),
        (lambda state: [state.output(1) for _ in state], "after the loop"),
        (lambda state: state.check(False, "not sorted"), "check failed: not sorted"),
        (lambda state: 1 / 0, "ZeroDivisionError: division by zero ("),
    ],
)
def test_a_misused_state_fails_the_case_and_says_why(measure, body, message):
    result = measure(body)

    assert result.status is Status.ERROR
    assert message in result.message


def test_one_side_goes_on_when_the_other_is_skipped(measure, machine):
    old, new = measure(lambda state: state.skip("no GPU"), costing(machine, 1000))

    assert (old.status, old.message) == (Status.SKIPPED, "no GPU")
    assert new.wall_seconds == pytest.approx(1e-6)


def test_a_simulated_manual_time_needs_no_real_one(measure):
    def body(state):
        for count in state.batches():
            state.set_iteration_time(count * 0.5)

    assert measure(body, manual_time=True).wall_seconds == 0.5


@pytest.mark.parametrize(("threads", "waiting_ns", "moves"), [(2, 50, 1), (2, 1, 0), (1, 50, 0)])
def test_a_thread_that_waits_behind_its_partner_moves_to_another_core(
    measure, machine, monkeypatch, threads, waiting_ns, moves
):
    moved = []
    monkeypatch.setattr(scheduling, "move_to_next_core", lambda: moved.append(True))

    def body(state):
        for iterations in state.batches():
            machine.work(100 * iterations)
            machine.preempt(0 if moved else waiting_ns * iterations)

    result = measure(body, threads=threads)

    assert len(moved) == moves
    assert result.wall_seconds == pytest.approx((100 if moves else 100 + waiting_ns) / 1e9)


@pytest.mark.parametrize(("pause_ns", "least"), [(0, 0.3), (50_000, 0.55), (20_000_000, 0.3)])
def test_pauses_at_most_double_a_long_watch(observe, machine, pause_ns, least):
    def body(state):
        for _ in state:
            state.pause_timing()
            machine.work(pause_ns)
            state.resume_timing()
            machine.work(50_000)

    for seen in observe(body, body, seconds=0.3):
        assert least <= seen.watched_seconds <= 0.65
