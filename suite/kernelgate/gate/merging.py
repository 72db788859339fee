"""Joins the results, or the comparisons, of shards into the whole."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from kernelgate.errors import KernelgateError
from kernelgate.judge.comparison import Comparison
from kernelgate.report.json_report import COMPARISON_FORMAT, comparison_from_json
from kernelgate.report.phrases import headline
from kernelgate.report.text import printable
from kernelgate.results.limits import load, require_few_values
from kernelgate.results.model import Machine, Run, Selection
from kernelgate.results.readers.recognise import read_bytes
from kernelgate.results.store import reading
from kernelgate.results.text import decode_text
from kernelgate.results.validity import minor_version

_Shard = TypeVar("_Shard", Run, Comparison)
_Subject = TypeVar("_Subject")
_Item = TypeVar("_Item", bound=Hashable)


def read_shard(path: Path) -> Run | Comparison:
    """Read a result file, or the JSON report of a comparison."""
    if "*" in str(path) and not path.exists():  # as the shell leaves it
        raise KernelgateError(
            f"no file matches {path}, so no shard left a result; their logs say why"
        )
    with reading(path):
        data = load(path)
        text = decode_text(data, errors="replace")
        if not (text.lstrip().startswith("{") and f'"{COMPARISON_FORMAT}"' in text):
            return read_bytes(data)
        require_few_values(text)
        try:
            document = json.loads(text)
            if document.get("format") == COMPARISON_FORMAT:
                return comparison_from_json(document)
        except (msgspec.ValidationError, ValueError, RecursionError) as error:
            raise KernelgateError(f"it is not a whole comparison: {error}") from error
        return read_bytes(data)


def merge_runs(shards: Sequence[tuple[Path, Run]]) -> Run:
    shards = _whole_set(shards, "results")
    _require_same(shards, "source", lambda run: dict(run.source.trees) or run.source.commit)
    _require_same(shards, "Python", lambda run: minor_version(run.python))
    # A shard that paired nothing names no baseline.
    paired = [(path, run) for path, run in shards if run.paired_with]
    _require_same(paired, "baseline", lambda run: run.paired_with)
    _require_disjoint((path, name) for path, run in shards for name in run.cases)
    runs = [run for _, run in shards]
    controls: dict[str, tuple[float, ...]] = defaultdict(tuple)
    versions = defaultdict(list)
    for run in runs:
        for name, times in run.controls.items():
            controls[name] += times
        for name, version in run.packages.items():
            versions[name].append(version)
    notes = [note for run in runs for note in run.notes]
    notes += [
        f"The shards ran with different versions of {name}: {', '.join(_unique(used))}."
        for name, used in versions.items()
        if len(set(used)) > 1
    ]
    if len(pythons := _unique(run.python for run in runs)) > 1:
        notes.append(f"The shards ran on different versions of Python: {', '.join(pythons)}.")
    return dataclasses.replace(
        runs[0],
        cases={name: case for run in runs for name, case in run.cases.items()},
        complete=all(run.complete for run in runs),
        start_time=min((run.start_time for run in runs if run.start_time), default=None),
        run_seconds=sum(run.run_seconds or 0.0 for run in runs) or None,
        machine=_joint_machine([run.machine for run in runs]),
        packages={name: used[0] for name, used in versions.items()},
        selection=_unsharded(runs[0].selection),
        controls=dict(controls),
        paired_with=paired[0][1].paired_with if paired else "",
        paired_commit=paired[0][1].paired_commit if paired else "",
        notes=_unique(notes),
    )


def merge_comparisons(shards: Sequence[tuple[Path, Comparison]]) -> Comparison:
    """Each shard allowed for the whole suite's case count, so its verdicts stand as they are."""
    shards = _whole_set(shards, "comparisons")
    _require_same(shards, "baseline", lambda part: part.baseline)
    _require_same(shards, "source", lambda part: part.current)
    _require_same(shards, "--strict setting", lambda part: part.strict)
    parts = [part for _, part in shards]
    _require_disjoint((path, case.name) for path, part in shards for case in part.cases)
    machines = [part.machine for part in parts if part.machine]
    return dataclasses.replace(
        parts[0],
        cases=tuple(case for part in parts for case in part.cases),
        differences=_unique(item for part in parts for item in part.differences),
        notes=_unique(note for part in parts for note in part.notes),
        machine=_joint_machine(machines) if machines else None,
        selection=_unsharded(parts[0].selection or Selection()),
        errors=_unique(error for part in parts for error in part.errors),
        incomparable=_unique(reason for part in parts for reason in part.incomparable),
        warnings=_unique(warning for part in parts for warning in part.warnings),
    )


def require_one_division(shards: Sequence[tuple[Path, Run | Comparison]]) -> None:
    """Results and comparisons that are merged together must come from the same shards."""
    _require_none_failed(shards)
    for path, shard in shards:
        if shard.selection is None or shard.selection.shard is None:
            raise KernelgateError(f"{path} is not a shard; merge takes what `--shard I/N` wrote")
    selections = [(path, shard.selection) for path, shard in shards if shard.selection]
    _require_same(selections, "number of shards", lambda chosen: chosen.shard and chosen.shard[1])
    _require_same(selections, "selection", lambda chosen: (chosen.pattern, sorted(chosen.tags)))
    for path, chosen in selections:
        if chosen.shard_plan != selections[0][1].shard_plan:  # a hash, which tells a reader nothing
            raise KernelgateError(
                f"mismatched shards: {selections[0][0]} and {path} differ in their source, "
                "baseline or selection of cases; run every shard at the same commit"
            )


def _require_none_failed(shards: Sequence[tuple[Path, Run | Comparison]]) -> None:
    """Pass on the reason of each shard that ended in an error before it compared anything."""
    failed = defaultdict(list)
    for path, shard in shards:
        if isinstance(shard, Comparison) and shard.errors and not (shard.cases or shard.selection):
            failed[headline(shard)].append(str(path))
    if failed:
        raise KernelgateError(
            "\n".join(
                f"{', '.join(files)} compared nothing: {why}" for why, files in failed.items()
            )
        )


def _whole_set(shards: Sequence[tuple[Path, _Shard]], kind: str) -> list[tuple[Path, _Shard]]:
    """Return each of the N shards exactly once, in order."""
    require_one_division(shards)
    by_number: dict[int, tuple[Path, _Shard]] = {}
    for path, shard in shards:
        assert shard.selection is not None
        assert shard.selection.shard is not None
        number, count = shard.selection.shard
        if not 1 <= number <= count:
            raise KernelgateError(f"{path} calls itself shard {number}/{count}, which cannot be")
        if number in by_number:
            raise KernelgateError(
                f"shard {number}/{count} is repeated, in {by_number[number][0]} and {path}; "
                "give each once"
            )
        by_number[number] = path, shard
    if len(by_number) < count:
        candidates = range(1, min(count, len(by_number) + 10) + 1)
        missing = ", ".join(f"{number}/{count}" for number in candidates if number not in by_number)
        raise KernelgateError(f"the {kind} are missing shard {missing}; run it, and merge again")
    return [by_number[number] for number in sorted(by_number)]


def _require_same(
    shards: Sequence[tuple[Path, _Subject]], what: str, fact: Callable[[_Subject], object]
) -> None:
    for path, shard in shards[1:]:
        if (own := fact(shard)) != (first := fact(shards[0][1])):
            raise KernelgateError(
                f"mismatched shards: {shards[0][0]} and {path} differ in their {what} "
                f"({first!r} and {own!r}); merge the shards of one run"
            )


def _require_disjoint(cases: Iterable[tuple[Path, str]]) -> None:
    homes: dict[str, Path] = {}
    for path, name in cases:
        if homes.setdefault(name, path) != path:
            raise KernelgateError(
                f"mismatched shards: {printable(name)} is in both {homes[name]} and {path}; "
                "merge the shards of one run"
            )


def _joint_machine(machines: Sequence[Machine]) -> Machine:
    """Shards on unlike machines make a whole that compares only with the same arrangement."""
    if len({machine.cpu for machine in machines}) == 1:
        return machines[0]
    return dataclasses.replace(machines[0], cpu=" + ".join(machine.cpu for machine in machines))


def _unsharded(selection: Selection) -> Selection:
    return dataclasses.replace(selection, shard=None, shard_plan="")


def _unique(items: Iterable[_Item]) -> tuple[_Item, ...]:
    return tuple(dict.fromkeys(items))
