"""Judges two runs that were measured apart, so that the machine may have changed in between."""

import datetime
import math
from collections.abc import Mapping

from kernelgate.judge.cases import Rules, judge_case, match_names
from kernelgate.judge.drift import FOREIGN_DRIFT, of_controls
from kernelgate.judge.intervals import Drift
from kernelgate.judge.model import Comparison, Difference, Evidence, Outcome
from kernelgate.judge.outcome import conclude
from kernelgate.judge.policy import Policy
from kernelgate.results.model import OWN_FORMAT, CaseResult, Run

_RED_RUN_RATE = 0.025
# Clock speeds are read under frequency scaling, so only a wide gap means another processor.
_CLOCK_SPEED_GAP = 1.2


def judge_stored(
    old: Run,
    new: Run,
    policy: Policy,
    today: datetime.date,
    *,
    strict: bool = False,
    ignore_machine: bool = False,
) -> Comparison:
    old_names = match_names(old.cases, new.cases, policy)
    names = list({**new.cases, **old_names})
    old_cases = {name: old.cases[old_name] for name, old_name in old_names.items()}
    decisive = _machine_differences(old, new) + _thread_differences(old_cases, new.cases)
    comparable = ignore_machine or not decisive
    both_ours = old.format == new.format == OWN_FORMAT
    drift, drift_note = _drift(old, new)
    rules = Rules(
        policy,
        today,
        Evidence.STORED if both_ours else Evidence.FOREIGN,
        _RED_RUN_RATE / max(1, len(names)),
        drift,
        comparable,
    )
    cases = [judge_case(name, old_cases.get(name), new.cases.get(name), rules) for name in names]
    sampled = any(case.evidence in (Evidence.STORED, Evidence.FOREIGN) for case in cases)
    subjects = ", ".join(difference.subject for difference in decisive[:3])
    refusal = f"The runs differ in {subjects}; --ignore-machine compares them anyway."
    comparison = Comparison(
        Outcome.ERROR,
        "",
        tuple(cases),
        differences=(*decisive, *package_differences(old.packages, new.packages)),
        notes=(*[drift_note] * sampled, *dict.fromkeys(old.notes + new.notes)),
        machine=new.machine,
        selection=new.selection,
        strict=strict,
        errors=tuple(
            f"The {side} run is incomplete: it was interrupted."
            for side, run in (("baseline", old), ("current", new))
            if not run.complete
        ),
        incomparable=() if comparable else (refusal,),
    )
    return conclude(comparison)


def package_differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[Difference]:
    return [
        Difference(name, version, new[name])
        for name, version in sorted(old.items())
        if new.get(name, version) != version
    ]


def _drift(old: Run, new: Run) -> tuple[Drift, str]:
    """What holds for all cases alike, and a note that says so."""
    measured = of_controls(old.controls, new.controls)
    if measured is None:
        allowance = math.log1p(FOREIGN_DRIFT)
        note = f"Intervals allow {FOREIGN_DRIFT:.0%} for drift of the machine between the runs."
        return Drift(-allowance, allowance), note
    note = "Ratios are corrected for the machine's pace beside each case."
    shift = math.expm1(max(measured.least, measured.most, key=abs))
    if abs(shift) >= 0.01:
        note += f" A control workload's time moved by {shift:+.0%}, which the intervals allow for."
    return measured, note


def _machine_differences(old: Run, new: Run) -> list[Difference]:
    """Only facts that both runs recorded can differ."""
    before, after = old.machine, new.machine
    facts: list[tuple[str, object, object]] = [
        ("processor", before.cpu, after.cpu),
        ("cores", before.cores, after.cores),
        ("allowed cores", before.cores_allowed, after.cores_allowed),
        ("architecture", before.architecture, after.architecture),
        ("system", before.system, after.system),
        ("Python", old.python, new.python),
    ]
    if not (before.cpu and after.cpu):
        facts += [
            (f"{level} cache", size, after.cache_bytes.get(level))
            for level, size in before.cache_bytes.items()
        ]
        if max(before.mhz, after.mhz) > _CLOCK_SPEED_GAP * min(before.mhz, after.mhz):
            facts.append(("MHz", round(before.mhz), round(after.mhz)))
    return [
        Difference(subject, str(one), str(other))
        for subject, one, other in facts
        if one and other and one != other
    ]


def _thread_differences(
    old: Mapping[str, CaseResult], new: Mapping[str, CaseResult]
) -> list[Difference]:
    return [
        Difference(f"threads of {name}", str(before.threads), str(after.threads))
        for name, before in old.items()
        if (after := new.get(name))
        and 0 != before.threads != after.threads != 0
        and before.version == after.version
    ]
