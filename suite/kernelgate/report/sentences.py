"""Puts reasons into words."""

import string
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from kernelgate.cases.paths import without_folders
from kernelgate.judge import why
from kernelgate.judge.model import Factor
from kernelgate.judge.why import Reason
from kernelgate.report.answers import describe_mismatch
from kernelgate.report.text import printable
from kernelgate.report.units import format_bytes, format_count, format_percent, format_seconds
from kernelgate.results import quantities

_NAMES_SHOWN = 3


def _cause(certain: Sequence[Factor], possible: Sequence[Factor]) -> str:
    ordered = [[factor for factor in Factor if factor in group] for group in (certain, possible)]
    return " and ".join(filter(None, [*ordered[0], " or ".join(ordered[1])]))


def _growth(quantity: str, subject: str, old: float, new: float, cause: Reason | None) -> str:
    if quantity == quantities.LEAK:
        before = f", up from {format_bytes(round(old))}" if old else ""
        text = f"leak: memory grows by {format_bytes(round(new))} with every iteration{before}"
    elif quantity == quantities.IMPORT_MEMORY:
        sizes = f"{format_bytes(round(old))} → {format_bytes(round(new))}"
        text = f"importing the source for {printable(subject)} holds more memory: {sizes}"
    elif quantity == quantities.COMPILE:
        before = f", up from {format_seconds(old)}" if old else ""
        text = f"every process compiles code for {format_seconds(new)}{before}"
    else:
        what = {
            quantities.IMPORT: f"importing the source for {printable(subject)}",
            quantities.SUITE_IMPORT: f"the top level of {printable(subject)}",
            quantities.SETUP: "set-up",
            quantities.FIRST_CALL: "the first call",
        }[quantity]
        times = f"{new / old:.0f} times as long" if old > 0 else "much longer"
        text = f"{what} takes {times}: {format_seconds(old)} → {format_seconds(new)}"
    return f"{text}; cause: {sentence(cause)}" if cause else text


_TEMPLATES: dict[type[Reason], str | Callable[..., str]] = {
    why.Quoted: "{text}",
    why.Joined: "{text}",
    why.OnlyInBaseline: "only the baseline has it; declare it under `removed` or `renames`",
    why.FailedAndGone: "it failed in the baseline, and has no result today: {message}",
    why.FailedInBaseline: "it failed in the baseline: {message}",
    why.SkippedInBaseline: "it was skipped in the baseline: {message}",
    why.VersionChanged: "version {old} became {new}",
    why.ByOldVersion: "today's benchmark does not run on the old source, so both ran the old one",
    why.ByRemovedVersion: (
        "both sides ran it, as a new benchmark that could not be compared may replace it; if none "
        "does, declare it under `removed`"
    ),
    why.ByOwnVersions: "each side ran its own version of the benchmark",
    why.NeedsNewSource: "it does not run on the old source: {message}",
    why.Repaired: "repaired; it failed in the baseline: {message}",
    why.RemovedByEdit: "removed by an edit to the suite",
    why.AnswerChanged: "its answer changed",
    why.AnswerDiffers: describe_mismatch,
    why.AnswerPartlyChecked: "its answer moved, and only a summary of it could be checked",
    why.AnswerDropped: "its answer is no longer recorded",
    why.CounterDropped: (
        "the gated counter {name:name} is gone, not finite or has lost its direction"
    ),
    why.RaiseVersion: "if that is meant, raise its `version`",
    why.UnitsDiffer: "cannot compare {new:list} with the baseline's {old:list}",
    why.NoDirection: "not judged: whether more or less is better is unknown",
    why.Renamed: "was {old_name:name}",
    why.ByTotalTime: "by total time, as some slices take much longer",
    why.ByCpuTime: "by CPU time",
    why.PageFaults: "page faults rose from {old:,.0f} to {new:,.0f} an iteration",
    why.TookTurns: "the sides took turns, as both need {needed:name}",
    why.Gated: "the settings gate `{quantity}`",
    why.Removed: "declared removed",
    why.Waived: "waived until {expires}: {reason}",
    why.WaivedUpTo: "waived up to {ceiling:percent} until {expires}: {reason}",
    why.PastCeiling: (
        "it is worse by more than the {ceiling:percent} that its waiver accepts ({reason})"
    ),
    why.Unwaived: "no waiver accepts this loss of `{quantity:name}`",
    why.NearCeiling: "noise leaves open whether it is within its waiver's {ceiling:percent}",
    why.Cause: _cause,
    why.WithinNoise: (
        "No function's own time rose by more than the sampler's noise ({samples:,} samples from "
        "{pairs} pairs of processes)."
    ),
    why.NotProfiled: "Not profiled: {because:clause}.",
    why.NoTimeToProfile: "the {seconds:g} s for explanations ran out; run kernelgate profile on it",
    why.ProfilingUnfinished: "the command was stopped first",
    why.NoOldSource: "the verdict rests on stored numbers, so there is no old code to sample",
    why.NotSlower: "its time did not regress, and a profile shows only time",
    why.Grew: _growth,
    why.WaiverExpired: "The waiver for {pattern!r} expired on {expires}: {reason}",
    why.IdleRule: "The {kind} for {subject!r} matches no case.",
    why.LeftOut: "The selection leaves out {count} baseline case(s).",
    why.Excluded: lambda cases, files: "`exclude` leaves out {}.".format(
        " and ".join(
            f"{count} {noun}(s)" for count, noun in ((cases, "case"), (files, "file")) if count
        )
    ),
    why.MatrixUnmeasured: (
        "asv's matrix also has {values:list}, which was not measured; "
        "to measure a value, set it in the environment."
    ),
    why.PaceCorrected: (
        "Ratios, and the old times shown, are corrected for the machine's speed beside each case."
    ),
    why.DriftAllowed: "Intervals allow {fraction:.0%} for drift of the machine between the runs.",
    why.DriftAllowedWhereUnpaced: (
        "Intervals allow {fraction:.0%} for drift of the machine between the runs, where its speed "
        "was not recorded."
    ),
    why.ControlMoved: (
        "A control workload's time moved by {fraction:+.0%}, which intervals allow for."
    ),
    why.ParallelismUnchecked: (
        "There were too few free cores for {names:cases} with threads, so parallelism went "
        "unchecked, and its loss could have been missed there: {names:list}."
    ),
    why.OutOfBudget: (
        "The {seconds:g} s for extra pairs ran out with {count} case(s) undecided; --budget "
        "SECONDS allows more."
    ),
    why.AnswerVaries: (
        "The answer of {names:names} varies between processes, as one that depends on hash order "
        "does. It is checked only in pairs, which share a hash seed; sort it to have it stored."
    ),
    why.UnlikeMachines: (
        "The cases were divided among unlike processors, each case with both of its sides: "
        "{processors:list}."
    ),
    why.ClusterDiffers: (
        "On {workers} worker(s) of the cluster the environment differs from the driver's, in "
        "{differences:changes}, because the driver's could not be made there: {error}"
    ),
    why.SuiteEdited: "The suite was edited, so both sides ran today's version wherever it runs.",
    why.SuiteNeedsNewSource: "Today's suite cannot be imported on the old source: {error}",
    why.AgainstAnchor: (
        "The comparison with the last night passed; this one shows what has added up since the "
        "anchor. `kernelgate nightly --accept` makes today's code the anchor."
    ),
    why.PlatformLacks: (
        "This system lacks Linux's accounts of processes. Memory that native code takes was seen "
        "only beyond the process's earlier peak, and that of children was not checked."
    ),
    why.SameSource: "The measured source is the same as the baseline's.",
    why.SameOutsideCode: "Both sides ran today's {names:list}, from outside the project.",
    why.SameUntracked: (
        "Both sides read today's {paths:names}, which git does not track, so its cost was not "
        "compared. Run `git add` if it is part of the change, or have git ignore it."
    ),
    why.SamePython: "Both sides ran today's Python; --replay-python gives the baseline its own.",
    why.OwnEnvironment: "The baseline ran in its recorded environment.",
    why.EnvironmentUnchecked: (
        "Only the source was compared; the change of {subjects:list} was not checked, because a "
        "side could not be given its own: {error}"
    ),
    why.NotReplayed: "Stored numbers were compared, because {because:clause}.",
    why.NoSource: "the baseline records no source inside the project to replay",
    why.OutsideCodeChanged: (
        "{names:list} changed outside the project, where nothing can be replayed"
    ),
    why.AllMeasured: "--changed left out no case, because {because:clause}.",
    why.Edited: "{subject:name} changed",
    why.Built: "a package was built for each side, and a build may read any file",
    why.Reached: "--changed measured {count} case(s) that an edit reaches: {paths:names}.",
    why.NotTraced: "--changed measured {names:names}, which it could not follow to the end.",
    why.ReadsUnknown: (
        "A side may have read another version of {paths:names} from native code or a child. "
        "Checking that needs Linux's inotify, with watches to spare."
    ),
    why.NotBuilt: (
        "{paths:names} changed, and nothing builds that for each side. In [tool.kernelgate], give "
        "the command that does as `prepare`, or set `build = true`."
    ),
    why.Interrupted: lambda unfinished: (
        "The comparison was interrupted"
        + (
            f", with too few pairs to judge {format_count(unfinished, 'case')}."
            if unfinished
            else "."
        )
    ),
    why.IncompleteRun: "The {side} run is incomplete: it was interrupted.",
    why.ShardEndedEarly: "{file} ended early; run that shard again.",
    why.SomeFailed: "{count} of the cases failed, first {first:name}.",
    why.NameReportedTwice: "Two benchmarks report the name {name:name}.",
    why.RunsDiffer: "The runs differ in {subjects:list}; --ignore-machine compares them anyway.",
    why.NothingCompared: "Nothing was compared.",
    why.Failed: "{names:cases} failed: {names:names}.",
    why.WentMissing: "{names:cases} went missing: {names:names}.",
    why.BecameSkipped: "{names:cases} became skipped: {names:names}.",
    why.Regressed: "{names:cases} regressed: {names:names}.",
    why.TooNoisy: "Noise could hide a slowdown of {fraction:.0%} or more in {names:names}.",
    why.NotStrictlyDecided: "--strict accepts no inconclusive case: {names:names}.",
    why.Passed: "No regression in {names:cases}.",
    why.PassedWithWaivers: "No regression in {names:cases}; {waived} waived.",
    why.AllNew: "Nothing was compared yet: {names:cases} ran, and the baseline has none.",
    why.NotReached: "--changed left out {names:cases} that no edit reaches.",
    why.CouldHaveMissed: (
        "The largest slowdown that could have been missed is {fraction:.1%}, in {name:name}."
    ),
    why.Watched: "Each case was watched for at least {seconds:seconds}.",
}


def sentence(reason: Reason, *, brief: bool = False) -> str:
    """With `brief`, a list gives only its first few items."""
    template = _TEMPLATES[type(reason)]
    assert isinstance(reason, msgspec.Struct)
    fields = msgspec.structs.asdict(reason)
    if isinstance(template, str):
        template = template.replace(":list}", ":names}") if brief else template
        return without_folders(_Formatter().format(template, **fields))
    return without_folders(template(**fields))


def sentences(reasons: Iterable[Reason]) -> list[str]:
    return list(map(sentence, reasons))


def _first_names(names: Sequence[str]) -> str:
    shown = ", ".join(map(printable, names[:_NAMES_SHOWN]))
    return shown if len(names) <= _NAMES_SHOWN else f"{shown} and {len(names) - _NAMES_SHOWN} more"


_FORMATS: dict[str, Callable[[Any], str]] = {
    # A message may have several lines, but a line break in a name must not start one.
    "name": printable,
    "names": _first_names,
    "list": lambda names: ", ".join(map(printable, names)) or "nothing",
    "cases": lambda names: format_count(len(names), "case"),
    "changes": lambda differences: ", ".join(
        printable(f"{difference.subject} ({difference.new}, not {difference.old})")
        for difference in differences
    ),
    "seconds": format_seconds,
    "percent": format_percent,
    "clause": lambda reason: sentence(reason).rstrip("."),
}


class _Formatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        special = _FORMATS.get(format_spec)
        return special(value) if special else format(value, format_spec)
