"""Writes the waiver that would accept a regression, as TOML to paste into pyproject.toml."""

import datetime
import math

from kernelgate.judge import why
from kernelgate.judge.comparison import hidden_slowdown
from kernelgate.judge.model import CaseComparison, Verdict
from kernelgate.judge.paired import WARNING_QUANTITIES
from kernelgate.judge.pairs import SLACK, log_ratio
from kernelgate.report import phrases
from kernelgate.results.model import PEAK_MEMORY
from kernelgate.results.quantities import MEMORY, TRACED_MEMORY, quantities_of

INVITATION = "To accept, add to pyproject.toml, and give your reason:"

_DAYS_IN_FORCE = 30
# Another run's interval may reach this much further, and another machine show this much more.
_ROOM_FOR_NOISE = 1.05
_ROOM_FOR_MACHINES = 1.25


def waiver_for(case: CaseComparison) -> str:
    """Return nothing unless the case is a regression that counts."""
    if case.verdict is not Verdict.REGRESSED or case.excuse:
        return ""
    percent = _ceiling_percent(case)
    lines = [
        "[[tool.kernelgate.waivers]]",
        f"pattern = '^{''.join(map(_in_pattern, case.name))}$'",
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


def _ceiling_percent(case: CaseComparison) -> int | None:
    """Return a round ceiling that another run would pass, or None if the loss has no ratio."""
    worst = max(_losses(case))
    reach = max(worst, 1 + hidden_slowdown(case)) * _ROOM_FOR_NOISE
    percent = 100 * max(reach - 1, (worst - 1) * _ROOM_FOR_MACHINES)
    if not percent < 1e8:  # the settings take nine digits at most
        return None
    step = 5 if percent < 100 else 10 ** (int(math.log10(percent)) - 1)
    return math.ceil(round(percent / step, 6)) * int(step)


def _losses(case: CaseComparison) -> list[float]:
    """Return how many times worse each regressed quantity is, since one ceiling covers them all."""
    losses = [case.interval.ratio if case.interval and phrases.new_seconds(case) else 1.0]
    costs = [reason.quantity for reason in case.reasons if isinstance(reason, why.Gated)]
    if any(isinstance(reason, why.Joined) for reason in case.reasons):  # any may be the gated one
        costs = list(WARNING_QUANTITIES)
    for metric in (it for it in case.metrics if it.verdict is Verdict.REGRESSED):
        low, high = sorted((metric.old, metric.new))
        losses.append(high / low if low > 0 else math.inf)
        if metric.name == PEAK_MEMORY:  # it is judged in two ways, and shown in one
            costs += [MEMORY, TRACED_MEMORY]
    old, new = (quantities_of(side) if side else {} for side in (case.old, case.new))
    return losses + [
        math.exp(log_ratio(old[name].value, new[name].value, SLACK[name]))
        for name in costs
        if name in old and name in new
    ]
