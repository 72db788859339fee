"""A calibration, for the terminal and as JSON."""

import dataclasses
import json

from rich.console import Group
from rich.table import Table
from rich.text import Text

from kernelgate.judge.calibration import Calibration, Rate
from kernelgate.judge.simulation import DETECTION_RATE
from kernelgate.report.text import printable
from kernelgate.report.units import format_percent


def render_calibration(calibration: Calibration) -> Group:
    rates = Table("", "count", "share", "95% interval", box=None, pad_edge=False)
    rates.add_row("Unchanged runs that exit 1", *_cells(calibration.red_runs))
    rates.add_row("Unchanged runs that exit 3", *_cells(calibration.inconclusive_runs))
    rates.add_row("Unchanged runs with a warning", *_cells(calibration.warned_runs))
    for slowdown, rate in calibration.detected.items():
        rates.add_row(f"Cases named when {format_percent(slowdown)} slower", *_cells(rate))

    cases = Table(box=None, pad_edge=False)
    cases.add_column("case", overflow="fold")
    for heading in (*map(format_percent, calibration.detected), "smallest detectable"):
        cases.add_column(heading, justify="right")
    for case in calibration.cases:
        found = [case.detected.get(slowdown) for slowdown in calibration.detected]
        cases.add_row(
            Text(printable(case.name)),
            *(f"{rate.count}/{rate.total}" if rate else "" for rate in found),
            format_percent(case.smallest_detectable) if case.smallest_detectable else "unknown",
        )
    method = (
        f"The smallest detectable slowdown would be named in {DETECTION_RATE:.0%} of runs. It is "
        "estimated by resampling the case's unchanged pairs, with no limit on time."
    )
    return Group(rates, "", cases, "", method)


def calibration_to_json(calibration: Calibration) -> str:
    return json.dumps(dataclasses.asdict(calibration), indent=1) + "\n"


def _cells(rate: Rate) -> tuple[str, str, str]:
    share = f"{rate.count / rate.total:.1%}" if rate.total else ""
    return f"{rate.count}/{rate.total}", share, f"{rate.low:.1%} to {rate.high:.1%}"
