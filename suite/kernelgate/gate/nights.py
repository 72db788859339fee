"""The nightly gate: compares with the last night that passed, and then with a fixed anchor."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

from kernelgate.errors import KernelgateError
from kernelgate.gate.backfill import backfill
from kernelgate.gate.comparing.baselines import compare_sides, replayed
from kernelgate.gate.request import Monitor, Request, Unsaved
from kernelgate.history.folder import record_run, recorded_runs
from kernelgate.judge import why
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import Outcome, Verdict
from kernelgate.judge.stored import pairing_key
from kernelgate.report.units import format_date
from kernelgate.results.model import Run
from kernelgate.settings.project import Project
from kernelgate.sides.commits import past_commits
from kernelgate.sides.errors import SourceUnavailable
from kernelgate.sides.sides import Sides
from kernelgate.sides.today import Today
from kernelgate.sides.versions import resolve_revision, revision_version

ACCEPTED = "accepted"


@dataclass(frozen=True)
class Night:
    path: Path
    run: Run  # without its cases


@dataclass(frozen=True)
class MeasuredNight:
    comparison: Comparison  # that decides the night
    judged: Run  # of that comparison
    run: Run  # to record


@dataclass(frozen=True)
class _References:
    passed: Night | None = None  # the last that passed or was accepted; failing that, the first
    anchor: Night | None = None  # the last accepted; failing that, the first that passed
    was_red: bool = False  # The latest night did not pass.
    backfilled: str = ""  # the newest commit that `backfill` measured, if there is no night


def _references(folder: Path, request: Request) -> _References:
    """Only runs of these same cases count."""
    passed = anchor = first = past = None
    outcomes = []
    for path, run in recorded_runs(folder):
        if (run.selection.pattern, run.selection.tags) != (request.pattern, request.tags):
            continue
        night = Night(path, replace(run, cases={}))
        if (run.commit_time or 0) > ((past and past.commit_time) or 0):
            past = night.run
        if run.night and not all(case.ended_early for case in run.cases.values()):
            first = night
            outcomes.append(run.night)
        if run.night in (Outcome.PASS, ACCEPTED):
            passed, anchor = passed or night, night
        if run.night == ACCEPTED:
            break
    if first is None:
        return _References(backfilled=past.source.commit if past else "")
    return _References(passed or first, anchor, outcomes[0] not in (Outcome.PASS, ACCEPTED))


def measure_night(
    project: Project,
    folder: Path,
    request: Request,
    monitor: Monitor,
    *,
    anchor: str = "",
    accept: bool = False,
) -> MeasuredNight:
    """Waivers apply against the anchor too, so a ceiling counts from there."""
    today = Today(project)
    today.keep_snapshot()
    anchor_commit = anchor and resolve_revision(project, anchor)[1]
    known = _references(folder, request)
    measured = None
    if known.passed:
        title = "the last night that passed" if known.anchor else "the first night"
        try:
            measured = _against_night(today, known.passed, title, request, monitor)
        except SourceUnavailable as error:
            if not accept:
                raise KernelgateError(
                    f"cannot replay {title}: {error}. To start again from today's code, run with "
                    "--accept"
                ) from error
    elif known.backfilled:
        _join_backfill(project, known.backfilled, folder, request, monitor)
    comparison, run = measured or _against_itself(today, request, monitor)
    if accept and not _has_failures(comparison):
        return MeasuredNight(comparison, run := replace(run, night=ACCEPTED), run)
    slow = judged = None
    if comparison.outcome is Outcome.PASS:
        # An acceptance covers all that came before it, an older anchor included.
        if anchor_commit and not (known.anchor and _accepts(today, known.anchor, anchor_commit)):
            slow = _against_anchor(today, anchor, request, Unsaved(monitor))
        elif known.anchor and known.anchor != known.passed:
            slow = _against_night(today, known.anchor, "the anchor", request, Unsaved(monitor))
    if slow and slow[0].outcome is not Outcome.PASS:
        comparison, judged = replace(slow[0], notes=(why.AgainstAnchor(), *slow[0].notes)), slow[1]
    if slow and (judged or known.was_red):  # Only these ratios show a drift, or that it is undone.
        record_run(slow[1], folder)
    run = replace(run, night=comparison.outcome.value)
    return MeasuredNight(comparison, judged or run, run)


def _join_backfill(
    project: Project, commit: str, folder: Path, request: Request, monitor: Monitor
) -> None:
    """Pair the newest past commit with HEAD, so that the history has no gap before the nights."""
    with contextlib.suppress(KernelgateError):  # It is HEAD, or no longer runs.
        start, *_, head = past_commits(project, f"{commit}..HEAD", tagged=False, every=1)
        backfill(project, [start, head], folder, request, monitor, lambda filled: None)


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


def _against_anchor(
    today: Today, anchor: str, request: Request, monitor: Monitor
) -> tuple[Comparison, Run]:
    monitor.announce(f"Comparing with the anchor, {anchor}")
    old = revision_version(today, anchor, as_declared=not request.own_suites)
    with Sides(today, old, today.version, announce=monitor.announce) as sides:
        return compare_sides(sides, f"the anchor, {anchor} ({old.label})", request, monitor)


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
