"""The nightly gate: compares with the last night that passed, and then with a fixed anchor."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.gate.comparing.baselines import compare_sides, replayed
from kernelgate.gate.request import Monitor, Request, Unsaved
from kernelgate.history.folder import recorded_runs
from kernelgate.judge import why
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import Outcome, Verdict
from kernelgate.judge.stored import pairing_key
from kernelgate.report.units import format_date
from kernelgate.results.model import Run
from kernelgate.settings.project import Project
from kernelgate.sides.errors import SourceUnavailable
from kernelgate.sides.sides import Sides
from kernelgate.sides.today import Today
from kernelgate.sides.versions import resolve_revision, revision_version

ACCEPTED = "accepted"
_FIRST = "first"


@dataclass(frozen=True)
class Night:
    path: Path
    run: Run  # without its cases


def reference_nights(folder: Path, request: Request) -> tuple[Night | None, Night | None]:
    """Return the last night that passed and the first or last accepted one, of these same cases."""
    passed = None
    for path, run in recorded_runs(folder):
        is_alike = (run.selection.pattern, run.selection.tags) == (request.pattern, request.tags)
        if is_alike and run.night in (Outcome.PASS, ACCEPTED, _FIRST):
            night = Night(path, replace(run, cases={}))
            passed = passed or night
            if run.night != Outcome.PASS:
                return passed, night
    return passed, None


def measure_night(
    project: Project,
    folder: Path,
    request: Request,
    monitor: Monitor,
    *,
    anchor: str = "",
    accept: bool = False,
) -> tuple[Comparison, Run]:
    """Return the comparison that decides the night, and the run to record.

    A night in which a waiver excused a regression counts as accepted.
    """
    today = Today(project)
    today.keep_snapshot()
    anchor_commit = anchor and resolve_revision(project, anchor)[1]
    passed, accepted = reference_nights(folder, request)
    measured = None
    if passed:
        try:
            measured = _against_night(today, passed, "the last night that passed", request, monitor)
        except SourceUnavailable as error:
            if not accept:
                raise KernelgateError(
                    f"cannot replay the last night that passed: {error}. To start again from "
                    "today's code, run with --accept"
                ) from error
    comparison, run = measured or _against_itself(today, request, monitor)
    is_waived = any(case.excuse and case.verdict is Verdict.REGRESSED for case in comparison.cases)
    is_pass = comparison.outcome is Outcome.PASS
    if (accept and not _has_failures(comparison)) or (is_pass and is_waived):
        return comparison, replace(run, night=ACCEPTED)
    if is_pass:
        # An acceptance covers all that came before it, an older anchor included.
        is_covered = accepted and _accepts(today, accepted, anchor_commit)
        slow = None
        if anchor_commit and not is_covered:
            slow = _against_anchor(today, anchor, request, Unsaved(monitor))
        elif accepted and accepted != passed:
            slow = _against_night(today, accepted, "the anchor", request, Unsaved(monitor))[0]
        if slow and slow.outcome is not Outcome.PASS:
            comparison = replace(slow, notes=(why.AgainstAnchor(), *slow.notes))
    is_start = not passed and comparison.outcome is Outcome.PASS
    return comparison, replace(run, night=_FIRST if is_start else comparison.outcome.value)


def _against_night(
    today: Today, night: Night, title: str, request: Request, monitor: Monitor
) -> tuple[Comparison, Run]:
    """Replay the night's source among its own packages."""
    monitor.announce(f"Comparing with {title}")
    with replayed(today, night.run, night.path, request, monitor) as sides:
        label = f"{title}, {format_date(night.run.start_time)} ({sides.old.label})"
        comparison, run = compare_sides(sides, label, request, monitor)
    # Later nights may measure the same source among other packages, so the key names them.
    key = pairing_key(night.run.source.trees, night.run.packages)
    return comparison, replace(run, paired_with=key)


def _against_anchor(today: Today, anchor: str, request: Request, monitor: Monitor) -> Comparison:
    monitor.announce(f"Comparing with the anchor, {anchor}")
    old = revision_version(today, anchor, as_declared=not request.own_suites)
    with Sides(today, old, today.version, announce=monitor.announce) as sides:
        return compare_sides(sides, f"the anchor, {anchor} ({old.label})", request, monitor)[0]


def _against_itself(today: Today, request: Request, monitor: Monitor) -> tuple[Comparison, Run]:
    """Show that every case runs, and that the machine is quiet enough to judge them."""
    monitor.announce("No earlier night can be replayed, so today's code is compared with itself")
    with Sides(today, replace(today.version, label="copy"), today.version) as sides:
        return compare_sides(sides, "the same code, as this is the first night", request, monitor)


def _has_failures(comparison: Comparison) -> bool:
    """A case that does not run would leave later nights nothing to compare with."""
    return any(case.verdict is Verdict.FAILED for case in comparison.cases)


def _accepts(today: Today, night: Night, commit: str) -> bool:
    if night.run.night != ACCEPTED:
        return False
    with contextlib.suppress(KernelgateError):
        if (
            today.repository
            and commit
            and (own := today.repository.commit(night.run.source.commit))
        ):
            today.repository.run("merge-base", "--is-ancestor", commit, own)
            return True
    return False
