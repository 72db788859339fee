"""Reads the settings that make up a Policy."""

import contextlib
import datetime
import re
from collections.abc import Callable

from kernelgate.errors import KernelgateError
from kernelgate.judge.policy import DEFAULT_THRESHOLD, Policy, Waiver
from kernelgate.settings.table import Table

POLICY_KEYS = (
    "threshold",
    "thresholds",
    "renames",
    "removed",
    "waivers",
    "min_time",
    "gate",
    "exclude",
)
_GATEABLE = ("import", "import_memory", "suite_import", "compile", "setup", "first_call", "leak")


def read_policy(table: Table) -> Policy:
    return Policy(
        threshold=_threshold(table, "threshold"),
        thresholds=_by_pattern(table.table("thresholds"), _threshold),
        renames=_renames(_flat(table.table("renames"))),
        removed=table.texts("removed"),
        waivers=tuple(map(_waiver, table.tables("waivers"))),
        min_times=_min_times(table),
        gated=_gated(table),
        excluded=_excluded(table),
    )


def parse_threshold(value: object, place: str) -> float:
    """The fraction that "5%" or 0.05 stands for. `place` names the key or option in errors."""
    text = f"{value:.12f}" if isinstance(value, float) else str(value)
    match = re.fullmatch(r"\s*(\d{1,9}(?:\.\d*)?|\.\d+)\s*(%?)\s*", text, re.ASCII)
    if not match or float(match[1]) == 0:
        raise KernelgateError(
            f'{place}: expected a threshold above zero, as "2.5%" or 0.025, not {value!r}'
        )
    number = float(match[1])
    if match[2]:
        return number / 100
    if number >= 1:
        raise KernelgateError(
            f'{place}: {value} is ambiguous; write a percentage, as "{number:g}%", '
            "or a fraction below 1"
        )
    return number


def _excluded(table: Table) -> tuple[str, ...]:
    patterns = table.texts("exclude")
    if "" in patterns:
        raise table.error("exclude", "an empty pattern would leave out every case")
    return tuple(table.pattern("exclude", pattern) for pattern in patterns)


def _flat(table: Table) -> Table:
    for key, value in table.values.items():
        if isinstance(value, dict):  # which is how TOML reads Class.method = "..."
            raise table.error(key, "put a name that holds a dot in quotes")
    return table


def _threshold(table: Table, key: str) -> float:
    return parse_threshold(table.values.get(key, DEFAULT_THRESHOLD), table.place_of(key))


def _by_pattern(table: Table, read: Callable[[Table, str], float]) -> dict[str, float]:
    return {table.pattern(key, key): read(table, key) for key in _flat(table).values}


def _min_times(table: Table) -> dict[str, float]:
    if isinstance(table.values.get("min_time", {}), dict):
        return _by_pattern(table.table("min_time"), Table.seconds)
    return {"": table.seconds("min_time")}


def _gated(table: Table) -> tuple[str, ...]:
    for kind in (kinds := table.texts("gate")):
        if kind not in _GATEABLE:
            raise table.error("gate", f"{kind!r} is not a warning; use {', '.join(_GATEABLE)}")
    return tuple(dict.fromkeys(kinds))


def _renames(table: Table) -> dict[str, str]:
    renames = {old: table.text(old) for old in table.values}
    for old, name in renames.items():
        for _ in renames:
            if name == old:
                raise table.error(old, "is renamed back to itself; keep only the latest rename")
            name = renames.get(name, name)
    return renames


def _waiver(table: Table) -> Waiver:
    table.refuse_unknown_keys(("pattern", "reason", "expires", "up_to", "quantity"))
    pattern = table.pattern("pattern", table.text("pattern"))
    quantity = table.text("quantity") if "quantity" in table.values else ""
    return Waiver(pattern, table.text("reason"), _expiry(table), _ceiling(table), quantity)


def _ceiling(table: Table) -> float | None:
    if (value := table.values.get("up_to")) is None:
        return None
    try:
        return parse_threshold(value, "up_to")
    except KernelgateError:
        expected = 'how much worse the case may get, as "20%" (1.9 times is "90%")'
        raise table.error("up_to", f"expected {expected}, not {value!r}") from None


def _expiry(table: Table) -> datetime.date:
    value = table.values.get("expires")
    if isinstance(value, datetime.date):  # a datetime is one too
        return datetime.date(value.year, value.month, value.day)
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return datetime.date.fromisoformat(value)
    found = "is missing" if value is None else f"{value!r} is not a date"
    raise table.error("expires", f"{found}; give the waiver's last day as YYYY-MM-DD")
