"""JSON for programs. A shard's comparison holds every detail, so that it can be merged."""

import math
from typing import Any

import msgspec

from kernelgate.judge import why
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.losses import losses_of
from kernelgate.judge.model import CaseComparison, Evidence, Outcome, Verdict
from kernelgate.judge.why import Reason
from kernelgate.report import phrases
from kernelgate.report.records import dump_document, to_fields
from kernelgate.report.sentences import sentences
from kernelgate.results.model import CaseResult, Run, Status

COMPARISON_FORMAT = "kernelgate comparison"
COMPARISON_VERSION = 1
# Reports act on these, so a shard keeps their tags and fields. Of the others it keeps the words.
_KEPT_WHOLE = why.Gated | why.Unwaived | why.ByCpuTime | why.ByTotalTime | why.Joined


class _Stated(msgspec.Struct):
    """The outcome is worked out again from the cases, but a file without one is damaged."""

    outcome: Outcome


def comparison_to_json(comparison: Comparison) -> str:
    head = {
        "format": COMPARISON_FORMAT,
        "version": COMPARISON_VERSION,
        "outcome": comparison.outcome,
        "reason": phrases.headline(comparison),
        **to_fields(comparison),
    }
    del head["cases"]
    is_shard = comparison.selection is not None and comparison.selection.shard is not None
    cases = [_compared_case(case, with_results=is_shard) for case in comparison.cases]
    return dump_document(head, "cases", cases)


def comparison_from_json(document: dict[str, Any]) -> Comparison:
    """Raises ValueError, saying what is wrong."""
    if document.get("version") != COMPARISON_VERSION:
        raise ValueError(
            f"it is in version {document.get('version')!r} of the format, and this kernelgate "
            f"reads version {COMPARISON_VERSION}; use one kernelgate for every shard and the merge"
        )
    if isinstance(cases := document.get("cases"), list):
        document = {**document, "cases": [_as_fields(case) for case in cases]}
    msgspec.convert(document, _Stated)
    # Lax conversion reads the strings that stand for NaN and the infinities.
    return msgspec.convert(document, Comparison, strict=False, dec_hook=_read_reason)


def run_to_json(run: Run) -> str:
    head = {"format": run.format, "complete": run.complete, "notes": run.notes, **to_fields(run)}
    del head["cases"]
    return dump_document(head, "cases", [_shown_case(case) for case in run.cases.values()])


def _compared_case(case: CaseComparison, *, with_results: bool) -> dict[str, Any]:
    fields = to_fields(case)
    fields.pop("reasons", None)
    metrics = [] if phrases.states_its_metrics(case) else phrases.deciding_metrics(case)
    reason = "; ".join([*map(phrases.raw_change, metrics), *sentences(case.reasons)])
    early = {key: fields.pop(key) for key in ("evidence", "pairs") if key in fields}
    fields = early | ({"reason": reason} if reason else {}) | fields
    if not with_results:  # the result files have them, and they are most of the cost
        fields.pop("old", None)
        fields.pop("new", None)
    elif reason or case.reasons:
        fields["reasons"] = list(map(_shards_reason, case.reasons))
    if disagreement := phrases.why_times_disagree(case):
        fields["note"] = disagreement
    if case.verdict is Verdict.REGRESSED:
        fields["regressed"] = [name for name, loss in losses_of(case).items() if loss.is_proven]
    interval = fields.pop("interval", None)
    return {
        "name": case.name,
        "verdict": case.verdict,
        "ratio": interval and _finite(interval.ratio),
        "low": interval and _finite(interval.low),
        "high": interval and _finite(interval.high),
        "threshold": case.threshold,
        "confirmed": case.evidence is Evidence.PAIRED,
        "old_seconds": phrases.old_seconds(case),
        "new_seconds": phrases.new_seconds(case),
        **fields,
    }


def _shards_reason(reason: Reason) -> object:
    return msgspec.to_builtins(reason) if isinstance(reason, _KEPT_WHOLE) else reason


def _as_fields(case: Any) -> Any:
    if not isinstance(case, dict):
        return case
    joined = [{"type": "joined", "text": case["reason"]}] if case.get("reason") else []
    fields = {"reasons": joined, **case}
    if case.get("ratio") is not None:
        high = math.inf if case.get("high") is None else case["high"]
        fields["interval"] = {"ratio": case["ratio"], "low": case.get("low"), "high": high}
    return fields


def _read_reason(kind: type, stored: object) -> Any:
    if isinstance(stored, str):
        return why.Quoted(stored)
    try:
        return msgspec.convert(stored, _KEPT_WHOLE)
    except msgspec.ValidationError as error:  # msgspec adds the place to a TypeError
        raise TypeError(str(error)) from error


def _shown_case(case: CaseResult) -> dict[str, Any]:
    fields = to_fields(case)
    fields.pop("wall_seconds", None)
    median_seconds = case.wall_seconds if case.status is Status.TIMED else None
    return {"name": case.name, "status": case.status, "median_seconds": median_seconds, **fields}


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
