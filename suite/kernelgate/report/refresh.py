"""Says what a new baseline changes, since from then on those changes pass."""

import datetime

from kernelgate.judge import why
from kernelgate.judge.model import Verdict
from kernelgate.judge.policy import Policy
from kernelgate.judge.stored import judge_stored
from kernelgate.report.phrases import deciding_metrics, raw_change
from kernelgate.report.sentences import sentences
from kernelgate.results.model import Run, Status


def describe_refresh(old: Run, new: Run, policy: Policy) -> list[str]:
    comparison = judge_stored(old, new, policy, datetime.date.today())
    lines = [
        f"Source: {path} changed."
        for path in sorted({*old.source.trees, *new.source.trees})
        if old.source.trees.get(path) != new.source.trees.get(path)
    ]
    lines += [f"{fact.subject}: {fact.old} became {fact.new}." for fact in comparison.differences]
    for case in comparison.cases:
        reason = "; ".join(
            sentences(reason for reason in case.reasons if reason != why.RaiseVersion())
        )
        skipped_before = case.old is not None and case.old.status is Status.SKIPPED
        if case.verdict is Verdict.MISSING:
            lines.append(f"{case.name}: dropped.")
        elif case.verdict is Verdict.NEW:
            lines.append(f"{case.name}: added.")
        elif case.verdict is Verdict.SKIPPED and not skipped_before:
            lines.append(f"{case.name}: now skipped ({reason}).")
        elif case.verdict in (Verdict.REDEFINED, Verdict.FAILED):
            lines.append(f"{case.name}: {reason}.")
        elif case.verdict in (Verdict.REGRESSED, Verdict.IMPROVED) and case.interval:
            change = "; ".join(map(raw_change, deciding_metrics(case)))
            change = change or f"{case.interval.ratio:.2f}× the stored time"
            lines.append(f"{case.name}: {change} (unconfirmed).")
    return lines or ["Only its timings changed, within their noise."]
