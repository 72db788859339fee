"""JSON for programs. A shard's comparison holds every detail, so that it can be merged."""

import math
from typing import Any

import msgspec

from kernelgate.judge.model import CaseComparison, Comparison, Evidence
from kernelgate.report.phrases import new_seconds, old_seconds
from kernelgate.report.records import dump_document, to_fields
from kernelgate.results.model import CaseResult, Run, Status

COMPARISON_FORMAT = "kernelgate comparison"
COMPARISON_VERSION = 1


def comparison_to_json(comparison: Comparison) -> str:
    head = {"format": COMPARISON_FORMAT, "version": COMPARISON_VERSION, **to_fields(comparison)}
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
        document = {**document, "cases": [_with_interval(case) for case in cases]}
    # Lax conversion reads the strings that stand for NaN and the infinities.
    return msgspec.convert(document, Comparison, strict=False)


def run_to_json(run: Run) -> str:
    head = {"format": run.format, "complete": run.complete, "notes": run.notes, **to_fields(run)}
    del head["cases"]
    return dump_document(head, "cases", [_shown_case(case) for case in run.cases.values()])


def _compared_case(case: CaseComparison, *, with_results: bool) -> dict[str, Any]:
    fields = to_fields(case)
    if not with_results:  # the result files have them, and they are most of the cost
        fields.pop("old", None)
        fields.pop("new", None)
    interval = fields.pop("interval", None)
    return {
        "name": case.name,
        "verdict": case.verdict,
        "ratio": interval and _finite(interval.ratio),
        "low": interval and _finite(interval.low),
        "high": interval and _finite(interval.high),
        "threshold": case.threshold,
        "confirmed": case.evidence is Evidence.PAIRED,
        "old_seconds": old_seconds(case),
        "new_seconds": new_seconds(case),
        **fields,
    }


def _with_interval(case: Any) -> Any:
    if not isinstance(case, dict) or case.get("ratio") is None:
        return case
    high = math.inf if case.get("high") is None else case["high"]
    return {**case, "interval": {"ratio": case["ratio"], "low": case.get("low"), "high": high}}


def _shown_case(case: CaseResult) -> dict[str, Any]:
    fields = to_fields(case)
    fields.pop("wall_seconds", None)
    median_seconds = case.wall_seconds if case.status is Status.TIMED else None
    return {"name": case.name, "status": case.status, "median_seconds": median_seconds, **fields}


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
