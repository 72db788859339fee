"""Judges two runs that were measured apart, so that the machine may have changed in between."""

import dataclasses
import datetime
import hashlib
import json
import math
from collections.abc import Callable, Mapping, Sequence

from kernelgate.judge import drift, why
from kernelgate.judge.cases import Rules, judge_case, match_names
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.intervals import Drift
from kernelgate.judge.model import CaseComparison, Difference, Evidence, Verdict
from kernelgate.judge.policy import Policy
from kernelgate.judge.why import Reason
from kernelgate.results import google_versions
from kernelgate.results.model import OWN_FORMAT, CaseResult, Run, Selection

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
    labels: tuple[str, str] = ("", ""),
    preface: Sequence[Reason] = (),
    notes: Sequence[Reason] = (),
    selection: Selection | None = None,
    command_for: Callable[[str], str] = lambda name: "",
) -> Comparison:
    """`command_for` gives the command that repeats the comparison of one listed case."""
    old_names = match_names(old.cases, new.cases, policy)
    names = list({**new.cases, **old_names})
    old_cases = {name: old.cases[old_name] for name, old_name in old_names.items()}
    decisive = _machine_differences(old, new) + _thread_differences(old_cases, new.cases)
    decisive += _moved_cases(old_cases, new.cases) if old.machine.cpu == new.machine.cpu else []
    if google_versions.times_differ_in_meaning(old, new):
        versions = (run.packages[google_versions.PACKAGE] for run in (old, new))
        decisive.append(Difference("how Google Benchmark times threads", *versions))
    already_paired = _holds_ratios_against(old, new)
    if not already_paired:
        decisive += _method_differences(old, new)
    comparable = ignore_machine or not decisive
    both_ours = old.format == new.format == OWN_FORMAT
    controls = drift.of_controls(old.controls, new.controls)
    rules = Rules(
        policy,
        today,
        Evidence.STORED if both_ours else Evidence.FOREIGN,
        _RED_RUN_RATE / max(1, len(names)),
        controls or drift.unmeasured(),
        comparable,
        already_paired,
        strict,
    )
    cases = [judge_case(name, old_cases.get(name), new.cases.get(name), rules) for name in names]
    refusal = why.RunsDiffer(tuple(difference.subject for difference in decisive[:3]))
    quoted = map(why.Quoted, dict.fromkeys(old.notes + new.notes))
    return Comparison(
        tuple(_with_command(case, command_for) for case in cases),
        *labels,
        differences=(*decisive, *package_differences(old.packages, new.packages)),
        notes=(*preface, *_drift_notes(cases, controls), *quoted, *notes),
        machine=new.machine,
        selection=selection,
        strict=strict,
        errors=tuple(
            why.IncompleteRun(side)
            for side, run in (("baseline", old), ("current", new))
            if not run.complete
        ),
        incomparable=() if comparable else (refusal,),
    )


def _with_command(case: CaseComparison, command_for: Callable[[str], str]) -> CaseComparison:
    if case.verdict not in (Verdict.REGRESSED, Verdict.FAILED, Verdict.MISSING):
        return case
    name = (case.new.selector or case.new.name) if case.new else case.name
    return dataclasses.replace(case, reproduce=command_for(name))


def package_differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[Difference]:
    return [
        Difference(name, version, new[name])
        for name, version in sorted(old.items())
        if new.get(name, version) != version
    ]


def fingerprint(*parts: str | Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def pairing_key(trees: Mapping[str, str], packages: Mapping[str, str]) -> str:
    """Identify what ratios are against: its source, and its packages if they were its own."""
    return fingerprint(trees, packages)


def _holds_ratios_against(old: Run, new: Run) -> bool:
    """Tell whether `compare` saved `new` after replaying all that `old` stands for."""
    own_packages = old.packages if package_differences(old.packages, new.packages) else {}
    same_outside = old.source.outside == new.source.outside
    is_key = new.paired_with == pairing_key(old.source.trees, own_packages)
    return is_key and same_outside and old.python == new.python and not old.paired_with


def _drift_notes(cases: Sequence[CaseComparison], controls: Drift | None) -> list[Reason]:
    paced = {
        drift.are_paced(case.old, case.new)
        for case in cases
        if case.evidence in (Evidence.STORED, Evidence.FOREIGN) and case.old and case.new
    }
    notes: list[Reason] = []
    if True in paced:
        notes.append(why.PaceCorrected())
    if False in paced:
        note = why.DriftAllowedWhereUnpaced if True in paced else why.DriftAllowed
        notes.append(note(drift.FOREIGN_DRIFT))
    shift = math.expm1(max(controls.least, controls.most, key=abs)) if controls else 0.0
    if paced and abs(shift) >= 0.01:
        notes.append(why.ControlMoved(shift))
    return notes


def _method_differences(old: Run, new: Run) -> list[Difference]:
    """The sides of a pair evict each other's caches, which made one case four times slower."""
    before, after = ("in pairs" if run.paired_with else "alone" for run in (old, new))
    return [Difference("how they were timed", before, after)] if before != after else []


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


def _moved_cases(old: Mapping[str, CaseResult], new: Mapping[str, CaseResult]) -> list[Difference]:
    """Two runs on one cluster of unlike machines may have divided the cases differently."""
    return [
        Difference(f"processor of {name}", before.processor, after.processor)
        for name, before in old.items()
        if (after := new.get(name)) and "" != before.processor != after.processor != ""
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
