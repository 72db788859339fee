"""The estimate of the time that is left."""

import dataclasses

import pytest

from kernelgate.gate.case_log import CaseLog, Task
from kernelgate.gate.forecast import Forecast
from kernelgate.judge.paired import Criteria
from kernelgate.judge.pairs import Observation
from kernelgate.judge.policy import Policy
from kernelgate.measure.rounds import Measurement
from kernelgate.measure.runner import Listing
from kernelgate.results.model import CaseResult, Status


def start(count, recorded=(), clock=lambda: 0.0):
    logs = [CaseLog(Task(str(n), (Listing(str(n)),) * 2), Policy()) for n in range(count)]
    forecast = Forecast(dict(recorded), sides=2, clock=clock)
    forecast.begin_round(logs, 4)
    return logs, forecast


def run(log, forecast, seconds, watched=0.0, status=Status.TIMED, tracing=0.0, width=1):
    plan = log.plan_pair(Criteria(0.05), first_seconds=watched)
    result = CaseResult(plan.name, status, wall_seconds=1.0, samples=((1.0,),))
    seen = Observation(result, watched, passing_seconds=tracing)
    log = log.after(Measurement(plan, [[seen]] * 2, seconds))
    return forecast.seconds_left_after(log, width)


def test_a_few_cases_of_a_large_suite_give_no_estimate():
    logs, forecast = start(100)

    estimates = [run(log, forecast, 30.0 if log is logs[0] else 0.1) for log in logs]

    assert estimates[:10] == [None] * 10
    assert estimates[-1] == pytest.approx(3 * (30 + 99 * 0.1))


def test_a_baselines_costs_give_an_estimate_from_the_first_case():
    logs, forecast = start(100, {str(n): 0.5 for n in range(100)})

    assert run(logs[0], forecast, 1.0) == pytest.approx(399)


def test_the_long_first_pair_is_not_expected_again():
    [log], forecast = start(1)

    assert run(log, forecast, 0.7, watched=0.3) == pytest.approx(3 * 0.15, rel=0.25)


def test_a_longer_watch_is_expected_again_and_makes_no_case_costly():
    [log], _ = start(1)
    result = CaseResult("0", wall_seconds=1.0, samples=((1.0,),))
    watched = Measurement(log.plan(seconds=0.1), [[Observation(result, 0.1)]] * 2, 0.25)

    log = log.after(watched)

    assert (log.seconds, log.usual_seconds) == pytest.approx((0.25, 0.05 + 2 * 0.012))


def test_a_case_that_failed_takes_no_more_time():
    logs, forecast = start(2)
    run(logs[0], forecast, 60.0, status=Status.ERROR)

    assert run(logs[1], forecast, 1.0) == pytest.approx(3)


def test_one_slow_case_among_few_is_waited_for_and_its_tracing_is_not_expected_again():
    logs, forecast = start(6)

    assert [run(log, forecast, 0.1) for log in logs[:5]] == [None] * 5
    assert run(logs[5], forecast, 24.0, tracing=14.0) == pytest.approx(3 * 10.5)


def test_more_jobs_do_not_shorten_one_case():
    [log], forecast = start(1)

    assert run(log, forecast, 10.0, width=4) == pytest.approx(30)


def test_the_time_between_rounds_counts():
    times = iter([0.0, 3.0])
    [log], forecast = start(1, clock=lambda: next(times))

    assert run(dataclasses.replace(log, rounds=1), forecast, 1.0) == pytest.approx(2 * 3)
