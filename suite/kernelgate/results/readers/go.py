"""The text that `go test -bench` prints, bare or wrapped in events by `-json`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from kernelgate.errors import KernelgateError
from kernelgate.results import fields, go_names
from kernelgate.results.fields import Record
from kernelgate.results.limits import split_lines
from kernelgate.results.model import BYTES_PER_SECOND, Machine, Run, SourceIdentity, Status
from kernelgate.results.readers.rows import BYTES, RATES, MetricKind, Row, listing, pool

_NAME = r"Benchmark(?![a-z])\S*+"
SIGNATURE = re.compile(
    rf"(?m)^[ \t]*+(?:{_NAME}[ \t]++[0-9]++[ \t]++[0-9][^ \t\n]*+[ \t]++[^\W\d]"
    rf"|--- (?:FAIL|SKIP): {_NAME}|goarch: )"
)

_BENCHMARK = re.compile(_NAME)
_OUTCOME = re.compile(rf"--- (FAIL|SKIP): ({_NAME})")
_SETTING = re.compile(r"(goos|goarch|pkg|cpu|commit):\s++(.{1,500})$")
_END = re.compile(r"(ok|FAIL)\s++(\S{1,500})\s++(?:[0-9.]++s|\(cached\)|\[)")
_TIMING = re.compile(r"[0-9]\s++[0-9][0-9.,]*+\s++ns/op")
_CRASHES = ("panic: ", "fatal error: ", "signal: ", "*** Test killed")
_SECONDS_PER_UNIT = {"ns/op": 1e-9, "sec/op": 1.0}
_BYTES_PER_UNIT = {"MB/s": 1e6, "B/s": 1.0}
_STANDARD_UNITS = ("ns/op", "MB/s", "B/op", "allocs/op")
# A rate is taken for work done, unless it counts faults or costs, as errors/s does.
_RATE_SUFFIXES = ("/s", "/sec", "/second")
_NOT_WORK = re.compile(
    r"(?i)(?<![a-z])(?:[nuµm]?s|sec|gc|err|miss|drop|loss|lost)(?:e?s)?(?![a-z])|error|fail|fault"
    r"|timeout|retry|retries|alloc|reject|dropped|missed|conflict|abort|evict|stall"
)


@dataclass(slots=True)
class _Process:
    """One run of one package's test binary. `-count` repeats within it."""

    package: str = ""
    settings: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)


def read_go(text: str) -> Run:
    reader = _Reader()
    lines = split_lines(text)
    for number, line in enumerate(lines, 1):
        try:
            reader.read_line(line.strip(), is_unfinished=number == len(lines))
        except KernelgateError as error:
            raise KernelgateError(f"line {number} {error}") from error
    return reader.finish()


def read_events(events: Iterable[Record]) -> Run:
    """Join each package's output: packages interleave, and a line may span several events."""
    outputs: dict[str, list[str]] = {}
    running: dict[str, None] = {}
    for event in events:
        package = fields.text(event, "Package")
        outputs.setdefault(package, []).append(fields.text(event, "Output"))
        if event["Action"] == "start":
            running[package] = None
        elif event["Action"] in ("pass", "fail", "skip") and "Test" not in event:
            running.pop(package, None)
    try:
        run = read_go("\n".join(map("".join, outputs.values())))
    except KernelgateError as error:
        raise KernelgateError(f"in the output that it wraps, {error}") from error
    if not running:
        return run
    note = f"The run did not finish: {listing(running)} started and never ended."
    return replace(run, complete=False, notes=(*run.notes, note))


class _Reader:
    def __init__(self) -> None:
        self._processes = [_Process()]
        self._settings: dict[str, str] = {}
        self._kinds: dict[str, MetricKind] = {
            **RATES,
            "B/op": BYTES,
            "allocs/op": ("", "lower"),
        }
        self._failures: dict[str, None] = {}
        self._running = ""  # a name whose numbers have not come yet

    def read_line(self, line: str, is_unfinished: bool) -> None:
        words = line.split()
        if not words or line.startswith(("#", "//")):
            return
        if outcome := _OUTCOME.search(line):
            status = Status.ERROR if outcome[1] == "FAIL" else Status.SKIPPED
            message = "it failed" if status is Status.ERROR else "it was skipped"
            self._add(Row(outcome[2], status=status, message=message))
        elif _BENCHMARK.fullmatch(words[0]):
            # What a benchmark prints comes between its name and its numbers.
            self._running = words[0]
            self._read_numbers(words[1:], line, is_unfinished)
        elif self._running and words[0].isdecimal() and "/op" in line:
            self._read_numbers(words, line, is_unfinished)
        elif setting := _SETTING.match(line):
            self._read_setting(setting[1], setting[2])
        elif end := _END.match(line):
            self._processes[-1].package = self._processes[-1].package or end[2]
            self._processes.append(_Process())
            self._running = ""
            if end[1] == "FAIL":
                self._failures[f"package {end[2]} failed"] = None
        elif line.startswith(_CRASHES):
            self._failures[line[:100]] = None
        elif words[0] == "Unit" and len(words) > 2:
            self._read_unit(words[1], words[2:])
        elif _TIMING.search(line):
            raise _damaged(line)

    def finish(self) -> Run:
        processes = [process for process in self._processes if process.rows]
        packages = {process.package for process in processes} - {""}
        rows = []
        settings_by_name: dict[str, dict[str, str]] = {}
        for index, process in enumerate(processes):
            for row in process.rows:
                row.process = index
                if len(packages) > 1 and process.package:
                    row.name = f"{process.package}:{row.name}"
                if settings_by_name.setdefault(row.name, process.settings) != process.settings:
                    raise KernelgateError(
                        f"{row.name} was measured on two machines or at two commits; "
                        "keep each one's results in a file of their own"
                    )
                rows.append(row)
        notes = [f"The run did not finish: {listing(self._failures)}."] if self._failures else []
        cases = pool(rows, notes, self._kinds)
        return Run(
            cases,
            format=go_names.GO_FORMAT,
            complete=not self._failures,
            machine=Machine(
                cpu=self._every("cpu"),
                cores_allowed=go_names.cores_allowed(cases.values()),
                system=self._every("goos"),
                architecture=self._every("goarch"),
            ),
            source=SourceIdentity(commit=self._every("commit")),
            target=packages.pop() if len(packages) == 1 else "",
            benchmark_type="UNKNOWN",
            notes=tuple(notes),
        )

    def _every(self, key: str) -> str:
        """Join the values of a setting, as packages may have run on different machines."""
        return " + ".join(sorted({p.settings[key] for p in self._processes if key in p.settings}))

    def _add(self, row: Row) -> None:
        if not self._processes[-1].rows:
            self._processes[-1].settings = dict(self._settings)
        self._processes[-1].rows.append(row)
        self._running = ""

    def _read_numbers(self, words: list[str], line: str, is_unfinished: bool) -> None:
        values = _measurements(words)
        if is_unfinished and words and (_stops_early(words[-1]) or words[-1][0].isdecimal()):
            raise KernelgateError("stops within a result: the file is truncated")
        if values is None:
            if "ns/op" in words:
                raise _damaged(line)
            return
        row = Row(self._running, status=Status.NOT_TIME, iterations=int(words[0]))
        for unit, value in values.items():
            if unit in _SECONDS_PER_UNIT:
                row.status, row.seconds = Status.TIMED, value * _SECONDS_PER_UNIT[unit]
            elif unit in _BYTES_PER_UNIT:
                row.metrics[BYTES_PER_SECOND] = value * _BYTES_PER_UNIT[unit]
            else:
                row.metrics[unit] = value
                if unit not in self._kinds:
                    self._kinds[unit] = (unit, "higher" if _is_rate_of_work(unit) else None)
        self._add(row)

    def _read_setting(self, key: str, value: str) -> None:
        previous = self._processes[-1]
        if previous.rows:
            self._processes.append(_Process("" if key in ("goos", "pkg") else previous.package))
        if key == "pkg":
            self._processes[-1].package = value
        else:
            self._settings[key] = value

    def _read_unit(self, unit: str, properties: list[str]) -> None:
        shown_as, _ = self._kinds.get(unit, (unit, None))
        if "better=higher" in properties:
            self._kinds[unit] = (shown_as, "higher")
        elif "better=lower" in properties:
            self._kinds[unit] = (shown_as, "lower")


def _measurements(words: list[str]) -> dict[str, float] | None:
    """Read the pairs of value and unit after an iteration count, or return None."""
    if len(words) < 3 or len(words) % 2 == 0 or not re.fullmatch("[0-9]{1,18}", words[0]):
        return None
    if any(unit[0] in "+-~" or unit.replace(".", "").isdecimal() for unit in words[2::2]):
        return None
    try:
        return dict(zip(words[2::2], map(float, words[1::2]), strict=True))
    except ValueError:
        return None


def _is_rate_of_work(unit: str) -> bool:
    return unit.lower().endswith(_RATE_SUFFIXES) and not _NOT_WORK.search(unit.rpartition("/")[0])


def _stops_early(word: str) -> bool:
    return any(unit.startswith(word) and unit != word for unit in _STANDARD_UNITS)


def _damaged(line: str) -> KernelgateError:
    return KernelgateError(
        f"is not a name, an iteration count, and values with decimal points and units "
        f"({line!r:.100}); correct or remove it"
    )
