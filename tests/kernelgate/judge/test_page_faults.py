import datetime

import pytest

from kernelgate.judge import why
from kernelgate.judge.cases import Rules, judge_case
from kernelgate.judge.model import Evidence
from kernelgate.judge.paired import Criteria, decide
from kernelgate.judge.pairs import Observation, pair_of
from kernelgate.judge.policy import Policy
from kernelgate.results.model import CaseResult, Metric
from kernelgate.results.quantities import PAGE_FAULTS


def result(seconds, faults):
    costs = {PAGE_FAULTS: Metric(faults, "", "lower")}
    return CaseResult("a", wall_seconds=seconds, samples=((seconds,),), costs=costs)


@pytest.mark.parametrize(
    ("seconds", "faults", "is_named"), [(2e-3, 900, True), (2e-3, 30, False), (1e-3, 900, False)]
)
def test_page_faults_are_named_where_they_help_to_explain_a_slowdown(seconds, faults, is_named):
    old, new = result(1e-3, 10), result(seconds, faults)
    pairs = [pair_of(Observation(old), Observation(new), long=False)] * 4
    rules = Rules(Policy(), datetime.date.today(), Evidence.PAIRED, 0.01)

    case = judge_case("a", old, new, rules, decide(pairs, Criteria(0.05)))

    assert case.reasons == ((why.PageFaults(10, faults),) if is_named else ())
