"""Turns what a paired run measured into a comparison."""

import dataclasses
import datetime
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from kernelgate.gate.case_log import CaseLog
from kernelgate.gate.comparing.paired import PairedRun
from kernelgate.gate.request import Request
from kernelgate.judge import why
from kernelgate.judge.cases import Rules, judge_case, match_names
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.intervals import turned
from kernelgate.judge.model import CaseComparison, Caution, Difference, Evidence, Verdict
from kernelgate.judge.paired import WARNING_QUANTITIES, Decision
from kernelgate.judge.policy import Policy
from kernelgate.judge.why import Reason
from kernelgate.results.model import CaseResult, Run, Status
from kernelgate.results.quantities import FIRST_CALL, IMPORT, TIME, quantities_of

Causes = Mapping[tuple[str, str], Reason]  # by case and quantity

_STORED_FALSE_ALARM_RATE = 0.01


def comparison_of(
    paired: PairedRun,
    policy: Policy,
    request: Request,
    labels: tuple[str, str],
    *,
    causes: Causes | None = None,
    differences: Sequence[Difference] = (),
    notes: Sequence[Reason] = (),
) -> Comparison:
    today, causes = datetime.date.today(), causes or {}
    rate = _STORED_FALSE_ALARM_RATE / max(1, len(paired.logs))
    rules = Rules(policy, today, Evidence.PAIRED, rate, strict=request.strict)
    cases, unchecked = [], []
    slow_imports: dict[str, Caution] = {}
    for log in paired.logs:
        for case in _cases_of(log, paired, rules):
            decision = paired.decisions.get(case.name) if case.pairs else None
            warnings = list(_warnings(case, log, decision, causes))
            file = listing.file if (listing := log.task.listings[-1]) else ""
            for warning in (it for it in warnings if it.kind == IMPORT):
                slow_imports.setdefault(file, warning)  # one for each file
            if log.short_of_cores and case.pairs and case.verdict is not Verdict.REGRESSED:
                unchecked.append(case.name)
            cases.append(
                dataclasses.replace(
                    case,
                    cause=causes.get((case.name, decision.culprit)) if decision else None,
                    reproduce=request.command_for(log.task.name),
                    warnings=tuple(it for it in warnings if it.kind != IMPORT),
                    watched_seconds=max(
                        (pair.watched_seconds for pair in log.pairs.get(case.name, ())), default=0
                    ),
                )
            )
    cases += [
        CaseComparison(name, Verdict.UNAFFECTED, threshold=policy.threshold_for(name))
        for name in paired.unaffected
    ]
    return Comparison(
        tuple(cases),
        *labels,
        differences=tuple(differences),
        notes=(
            *notes,
            *policy.expired(today),
            *policy.unused({*paired.known_names, *(case.name for case in cases)}),
            *([why.ParallelismUnchecked(tuple(sorted(unchecked)))] if unchecked else []),
            *paired.notes,
        ),
        machine=paired.run.machine,
        selection=paired.run.selection,
        strict=request.strict,
        errors=tuple(
            why.NameReportedTwice(name)
            for name, count in Counter(case.name for case in cases if case.new).items()
            if count > 1
        ),
        warnings=tuple(slow_imports.values()),
    )


def run_with_ratios(paired: PairedRun, comparison: Comparison) -> Run:
    """History follows paired ratios, which mean the same on any machine."""
    results = dict(paired.run.cases)
    for case in comparison.cases:
        if case.pairs and case.name in paired.decisions:
            measured = quantities_of(results[case.name])
            ratios = {
                name: turned(finding.interval, measured[name].better)
                for name, finding in paired.decisions[case.name].findings.items()
                if name != TIME and name in measured
            }
            results[case.name] = dataclasses.replace(
                results[case.name], paired=case.interval, paired_quantities=ratios
            )
    return dataclasses.replace(paired.run, cases=results)


def _cases_of(log: CaseLog, paired: PairedRun, rules: Rules) -> Iterator[CaseComparison]:
    old, new = _old_results(log, paired.stored), log.results()
    old_names = match_names(old, new, rules.policy)
    for name in {**new, **old_names}:
        decision = paired.decisions.get(name) if name in log.pairs else None
        case = judge_case(name, old.get(old_names.get(name, "")), new.get(name), rules, decision)
        if name in paired.redefined and case.pairs:
            case = CaseComparison(
                name,
                Verdict.REDEFINED,
                None,
                case.threshold,
                reasons=(why.BenchmarkEdited(),),
                old=case.old,
                new=case.new,
            )
        elif name in paired.rejudged:
            case = dataclasses.replace(case, reasons=(*case.reasons, why.ByTodaysBenchmark()))
        yield case


def _old_results(log: CaseLog, stored: Mapping[str, Sequence[CaseResult]]) -> dict[str, CaseResult]:
    replayed, listing = log.results(0), log.task.listings[0]
    recorded = stored.get(log.task.old_name, ())
    if not replayed and not recorded and listing is not None:
        # It is gone or redefined, so it never ran: only its name and version are known.
        status = Status.ERROR if listing.error else Status.NOT_TIME
        return {
            listing.name: CaseResult(listing.name, status, listing.error, version=listing.version)
        }
    for result in recorded:
        again = replayed.get(result.name)
        # What failed or ran when the baseline was recorded cannot be undone by replaying it.
        if again is None or result.status is Status.ERROR or again.status is Status.SKIPPED:
            replayed[result.name] = result
    return replayed


def _warnings(
    case: CaseComparison, log: CaseLog, decision: Decision | None, causes: Causes
) -> Iterator[Caution]:
    if decision is None or case.old is None or case.new is None:
        return
    listing = log.task.listings[-1]
    for name in WARNING_QUANTITIES:
        # The first call holds an iteration, so it says nothing new of a loop that got slower.
        if name in decision.regressed and not (name == FIRST_CALL and TIME in decision.regressed):
            values = case.old.costs[name].value, case.new.costs[name].value
            subject = listing.file if listing and name == IMPORT else ""
            yield Caution(name, why.Grew(name, subject, *values, causes.get((case.name, name))))
