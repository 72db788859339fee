from kernelgate.gate.comparing.stored import compare_runs
from kernelgate.gate.request import Request
from kernelgate.judge.model import Outcome
from kernelgate.judge.policy import Policy
from kernelgate.report.sentences import sentences
from kernelgate.results.model import CaseResult, Run


def test_removing_a_logged_benchmark_by_its_name_is_no_idle_rule():
    kept = {"kept": CaseResult("kept", wall_seconds=1.0)}
    old = Run({**kept, "BM_A": CaseResult("BM_A", wall_seconds=1.0, selector="program")})

    comparison = compare_runs(old, Run(kept), Policy(removed=("program", "typo")), Request())

    assert comparison.outcome is Outcome.PASS
    assert sentences(comparison.notes) == ["The removal for 'typo' matches no case."]
