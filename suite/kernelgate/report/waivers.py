"""Writes the waiver that would accept a regression, as TOML to paste into pyproject.toml."""

import datetime
import math

from kernelgate.judge.model import CaseComparison, Verdict
from kernelgate.report.figures import uncovered_losses
from kernelgate.results.model import Interval

INVITATION = "To accept, add to pyproject.toml, and give your reason:"

_DAYS_IN_FORCE = 30
# Another run's interval may reach this much further, and another machine show this much more.
_ROOM_FOR_NOISE = 1.05
_ROOM_FOR_MACHINES = 1.25


def waiver_for(case: CaseComparison) -> str:
    """Return a table for each quantity that regressed, or nothing if none counts."""
    if case.verdict is not Verdict.REGRESSED or case.excuse:
        return ""
    losses = uncovered_losses(case).items()
    return "\n\n".join(_table(case.name, quantity, loss.interval) for quantity, loss in losses)


def _table(name: str, quantity: str, loss: Interval) -> str:
    percent = _ceiling_percent(loss)
    lines = [
        "[[tool.kernelgate.waivers]]",
        f"pattern = '^{''.join(map(_in_pattern, name))}$'",
        f'quantity = "{"".join(map(_in_string, quantity))}"',
        f'up_to = "{percent}%"' if percent else "",
        'reason = "say why this is worth it"',
        f"expires = {datetime.date.today() + datetime.timedelta(_DAYS_IN_FORCE)}",
    ]
    return "\n".join(filter(None, lines))


def _in_pattern(character: str) -> str:
    """Escape for a regular expression, using only what a literal TOML string can hold."""
    if character == "'":
        return r"\x27"
    if not character.isprintable():
        return ascii(character)[1:-1]
    return "\\" + character if character in r"\.^$*+?{}[]|()" else character


def _in_string(character: str) -> str:
    is_plain = character.isprintable() and character not in '"\\'
    return character if is_plain else f"\\U{ord(character):08x}"


def _ceiling_percent(loss: Interval) -> int | None:
    """Return a round ceiling that another run would pass, or None if the loss has no ratio."""
    percent = 100 * max(loss.high * _ROOM_FOR_NOISE - 1, (loss.ratio - 1) * _ROOM_FOR_MACHINES)
    if not percent < 1e8:  # the settings take nine digits at most
        return None
    step = 5 if percent < 100 else 10 ** (int(math.log10(percent)) - 1)
    return max(1, math.ceil(round(percent / step, 6))) * int(step)
