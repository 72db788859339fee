"""Turns what was measured of a suite into a comparison."""

import dataclasses
import datetime
from collections import Counter
from collections.abc import Iterator, Sequence

from kernelgate.gate.case_log import NEW, OLD, CaseLog
from kernelgate.gate.comparing.causes import Causes
from kernelgate.gate.comparing.matching import Stored
from kernelgate.gate.comparing.one_suite import Basis, MeasuredCase, MeasuredSuite
from kernelgate.gate.request import Request
from kernelgate.judge import why
from kernelgate.judge.cases import Rules, judge_case, match_names
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.intervals import turned
from kernelgate.judge.model import CaseComparison, Caution, Difference, Evidence, Verdict
from kernelgate.judge.paired import IMPORT_QUANTITIES, WARNING_QUANTITIES, Decision
from kernelgate.judge.policy import Policy
from kernelgate.judge.why import Reason
from kernelgate.results.model import CaseResult, Run, Status
from kernelgate.results.quantities import FIRST_CALL, TIME, quantities_of

_STORED_FALSE_ALARM_RATE = 0.01


def comparison_of(
    measured: MeasuredSuite,
    policy: Policy,
    request: Request,
    labels: tuple[str, str],
    *,
    causes: Causes | None = None,
    differences: Sequence[Difference] = (),
    notes: Sequence[Reason] = (),
) -> Comparison:
    today, causes = datetime.date.today(), causes or Causes()
    rate = _STORED_FALSE_ALARM_RATE / max(1, len(measured.cases))
    rules = Rules(policy, today, Evidence.PAIRED, rate, strict=request.strict)
    cases, unchecked = [], []
    slow_imports: dict[tuple[str, str], Caution] = {}
    for found in measured.cases:
        log = found.log
        file = listing.file if (listing := log.task.listings[NEW]) else ""
        for case in _judge(found, measured.stored, rules):
            is_judged = case.pairs and case.verdict is not Verdict.REDEFINED
            decision = found.decisions.get(case.name) if is_judged else None
            warnings = list(_warnings(case, file, decision, causes))
            for warning in (warning for warning in warnings if warning.kind in IMPORT_QUANTITIES):
                slow_imports.setdefault((warning.kind, file), warning)
            if log.short_of_cores and case.pairs and case.verdict is not Verdict.REGRESSED:
                unchecked.append(case.name)
            cases.append(
                dataclasses.replace(
                    case,
                    reasons=(*case.reasons, *_turns_taken(log)) if case.pairs else case.reasons,
                    cause=causes.factors.get((case.name, decision.culprit)) if decision else None,
                    packages=causes.packages.get(case.name, ()) if decision else (),
                    reproduce=request.command_for(log.task.name),
                    warnings=tuple(
                        warning for warning in warnings if warning.kind not in IMPORT_QUANTITIES
                    ),
                    watched_seconds=max(
                        (pair.watched_seconds for pair in log.pairs.get(case.name, ())), default=0
                    ),
                )
            )
    cases += [
        CaseComparison(name, Verdict.UNAFFECTED, threshold=policy.threshold_for(name))
        for name in measured.unaffected
    ]
    return Comparison(
        tuple(cases),
        *labels,
        differences=tuple(differences),
        notes=(
            *notes,
            *policy.expired(today),
            *policy.unused({*measured.known_names, *(case.name for case in cases)}),
            *([why.ParallelismUnchecked(tuple(sorted(unchecked)))] if unchecked else []),
            *measured.notes,
        ),
        incomparable=measured.unchecked,
        machine=measured.run.machine,
        selection=measured.run.selection,
        strict=request.strict,
        errors=tuple(
            why.NameReportedTwice(name)
            for name, count in Counter(case.name for case in cases if case.new).items()
            if count > 1
        ),
        warnings=tuple(slow_imports.values()),
    )


def run_with_ratios(measured: MeasuredSuite, comparison: Comparison) -> Run:
    """History follows paired ratios, which mean the same on any machine."""
    results = dict(measured.run.cases)
    decisions = {
        name: decision for found in measured.cases for name, decision in found.decisions.items()
    }
    for case in comparison.cases:
        is_judged = case.pairs and case.verdict is not Verdict.REDEFINED
        if is_judged and case.name in decisions and case.name in results:
            known = quantities_of(results[case.name])
            ratios = {
                name: turned(finding.interval, known[name].better)
                for name, finding in decisions[case.name].findings.items()
                if name != TIME and name in known
            }
            results[case.name] = dataclasses.replace(
                results[case.name], paired=case.interval, paired_quantities=ratios
            )
    return dataclasses.replace(measured.run, cases=results)


def _judge(found: MeasuredCase, stored: Stored, rules: Rules) -> Iterator[CaseComparison]:
    """Judge each name that either side reported for one listed case."""
    olds, news = _old_results(found, stored), found.log.results(NEW)
    # A version belongs to the suite that declares it, whichever suite ran.
    if found.todays:
        news = {
            n: dataclasses.replace(result, version=found.todays.version)
            for n, result in news.items()
        }
    old_names = match_names(olds, news, rules.policy)
    for name in {**news, **old_names}:
        old, new = olds.get(old_names.get(name, "")), news.get(name)
        case = judge_case(name, old, new, rules, found.decisions.get(name))
        if new is None:
            if found.basis is Basis.REMOVED and not case.excuse:
                case = dataclasses.replace(case, reasons=(), excuse=why.RemovedByEdit())
        elif new.ended_early:
            pass
        elif old and old.status is Status.ERROR and name not in found.decisions:
            if found.may_be_repaired:
                reasons = (why.Repaired(old.message),)
                case = dataclasses.replace(case, verdict=Verdict.NEW, reasons=reasons)
        elif found.basis is Basis.ADDED:
            failures = (result.message for result in found.log.history(OLD) if result.message)
            case = dataclasses.replace(case, reasons=tuple(map(why.NeedsNewSource, failures))[:1])
        elif found.basis is Basis.OLD_VERSION:
            reason = why.ByOldVersion() if found.todays else why.ByRemovedVersion()
            case = dataclasses.replace(case, reasons=(*case.reasons, reason))
        elif found.basis is Basis.OWN_VERSIONS and case.pairs:
            case = _by_own_versions(case)
        yield case


def _by_own_versions(case: CaseComparison) -> CaseComparison:
    """Two different benchmarks can show a slowdown, and cannot show that there is none."""
    if case.verdict is not Verdict.REGRESSED:
        case = dataclasses.replace(case, verdict=Verdict.REDEFINED, excuse=None)
    return dataclasses.replace(case, reasons=(*case.reasons, why.ByOwnVersions()))


def _old_results(found: MeasuredCase, stored: Stored) -> dict[str, CaseResult]:
    log, former = found.log, found.former
    if found.basis is Basis.ADDED:
        return {}
    replayed, recorded = log.results(OLD), stored.get(log.task.old_name, ())
    if former and not replayed and not recorded and (former.error or not log.rounds):
        status = Status.ERROR if former.error else Status.NOT_TIME  # It was only listed.
        replayed = {former.name: CaseResult(former.name, status, former.error)}
    if len(replayed) == 1 and not log.has_run(OLD) and log.has_run(NEW):
        # A case that times itself fails or skips under its listed name, for all that it reports.
        [ending] = replayed.values()
        replayed = dict.fromkeys(log.results(NEW), ending)
    if log.task.name in replayed:  # Today's suite gave it today's name.
        replayed[log.task.old_name] = replayed.pop(log.task.name)
    declared = recorded[0] if recorded else former
    for name, result in replayed.items():
        if declared:
            replayed[name] = dataclasses.replace(result, name=name, version=declared.version)
        else:  # It is new, so no answer was ever expected of it, and it has no version to raise.
            replayed[name] = dataclasses.replace(result, name=name, output_digest="", answers=())
    for result in recorded:
        # A skip in the replay does not undo that it ran when the baseline was recorded.
        if result.name not in replayed or replayed[result.name].status is Status.SKIPPED:
            replayed[result.name] = result
    return replayed


def _turns_taken(log: CaseLog) -> list[Reason]:
    collides = log.habits.collision or any(
        listing and listing.collides for listing in log.task.listings
    )
    return [why.TookTurns(log.habits.collision or "what its import takes")] if collides else []


def _warnings(
    case: CaseComparison, file: str, decision: Decision | None, causes: Causes
) -> Iterator[Caution]:
    if case.new and case.new.message and not case.new.ended_early:
        yield Caution("benchmark", why.Quoted(case.new.message))
    if decision is None or case.old is None or case.new is None:
        return
    for name in WARNING_QUANTITIES:
        # The first call holds an iteration, so it says nothing new of a loop that got slower.
        if name in decision.regressed and not (name == FIRST_CALL and TIME in decision.regressed):
            values = case.old.costs[name].value, case.new.costs[name].value
            cause = causes.factors.get((case.name, name))
            subject = file if name in IMPORT_QUANTITIES else ""
            yield Caution(name, why.Grew(name, subject, *values, cause))
