"""Shows how measuring is getting on, and saves what is finished in case it is cut short."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.table import Column

from kernelgate.cli.options import shown
from kernelgate.gate.request import Monitor
from kernelgate.judge.comparison import Comparison
from kernelgate.results.model import Run
from kernelgate.results.store import write_run

_PLAIN_LINE_SECONDS = 10.0
_REDRAW_SECONDS = 0.1
# Saving may take this share of the time; a small run is simply saved after every case.
_SAVING_SHARE = 0.02
_CHEAP_SAVE_SECONDS = 0.02


@contextlib.contextmanager
def monitored(output: Path | None = None) -> Iterator["ConsoleMonitor"]:
    """Results so far are kept beside `output` until the block ends well."""
    partial = output.with_name(f"{output.stem}.incomplete{output.suffix}") if output else None
    monitor = ConsoleMonitor(partial)
    try:
        yield monitor
    except BaseException:
        monitor.end_bar()
        if monitor.save() and partial:
            print(f"The finished cases are in {shown(partial)}.", file=sys.stderr)
        raise
    monitor.end_bar()
    if partial:
        partial.unlink(missing_ok=True)


class ConsoleMonitor(Monitor):
    """A bar on a terminal, plain lines elsewhere. It draws only between cases, from no thread."""

    def __init__(self, partial: Path | None, clock: Callable[[], float] = time.monotonic) -> None:
        self.verdict: tuple[Comparison, Run] | None = None
        # Is given each new verdict that more work follows, in case the command is killed.
        self.write_verdict: Callable[[Comparison], None] = lambda comparison: None
        self._unwritten: Comparison | None = None
        self._partial = partial
        self._clock = clock
        self._console = Console(stderr=True)
        self._bar: Progress | None = None
        self._title = ""
        self._done = self._steps = 0
        self._shown_at = self._next_save = self._quiet_until = 0.0
        self._results_so_far: Callable[[], Run] | None = None
        self._measured: set[str] = set()
        self._has_news = False
        self._save_seconds = 0.0

    def decided(self, comparison: Comparison, run: Run) -> None:
        self.verdict, self._unwritten = (comparison, run), comparison

    def announce(self, activity: str) -> None:
        self._before_more_work()
        print(activity, file=sys.stderr, flush=True)

    def begin(self, title: str, steps: int) -> None:
        self._before_more_work()
        self._title, self._done, self._steps = title, 0, steps
        self._shown_at = self._clock()
        if not sys.stderr.isatty():
            print(f"{title}: 0/{steps}", file=sys.stderr, flush=True)
            return
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(20),
            MofNCompleteColumn(),
            TextColumn("{task.fields[detail]}", markup=False, table_column=Column(no_wrap=True)),
            console=self._console,
            auto_refresh=False,
            transient=True,
        )
        self._bar.add_task(title, total=steps, detail="")
        self._bar.start()

    def step(self, name: str, seconds_left: float | None = None) -> None:
        now = self._clock()
        self._done += 1
        self._has_news = name not in self._measured
        self._measured.add(name)
        if now - self._shown_at < (_REDRAW_SECONDS if self._bar else _PLAIN_LINE_SECONDS):
            return
        self._shown_at = now
        left = (
            "" if seconds_left is None else "{}:{:02} left".format(*divmod(round(seconds_left), 60))
        )
        if self._bar:
            [task] = self._bar.task_ids
            self._bar.update(task, completed=self._done, detail=left, refresh=True)
        else:
            line = f"{self._title}: {self._done}/{self._steps}, {left}"
            print(line.removesuffix(", "), file=sys.stderr, flush=True)

    def compiling(self) -> None:
        if self._bar:
            self._bar.update(self._bar.task_ids[0], detail="compiling", refresh=True)
        elif self._clock() >= self._quiet_until:
            self._quiet_until = self._clock() + _PLAIN_LINE_SECONDS
            count = f"{self._title}: {self._done}/{self._steps}, " if self._title else ""
            print(f"{count}compiling", file=sys.stderr, flush=True)

    def offer(self, results_so_far: Callable[[], Run]) -> None:
        self._results_so_far = results_so_far
        began = self._clock()
        cheap_news = self._has_news and self._save_seconds < _CHEAP_SAVE_SECONDS
        if cheap_news or began >= self._next_save:
            self.save()
            self._save_seconds = self._clock() - began
            self._next_save = began + self._save_seconds / _SAVING_SHARE

    def save(self) -> bool:
        if self._partial is None or self._results_so_far is None:
            return False
        write_run(self._results_so_far(), self._partial)
        return True

    def end_bar(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _before_more_work(self) -> None:
        self.end_bar()
        if self._unwritten:
            self.write_verdict(self._unwritten)
            self._unwritten = None
