"""What `kernelgate profile` prints, and its JSON."""

import dataclasses
import difflib
import json

from kernelgate.judge.profiles import CaseProfile, Listings, own_seconds
from kernelgate.report.explanations import rise_lines
from kernelgate.report.sentences import sentence
from kernelgate.report.text import printable
from kernelgate.report.units import format_seconds

_TOP_LINES = 10


def profile_lines(profile: CaseProfile) -> list[str]:
    totals = [sum(stacks.values()) for _, stacks in profile.sides]
    times = " → ".join(map(format_seconds, totals))
    change = f" ({totals[1] / totals[0] - 1:+.1%})" if totals[1:] and totals[0] else ""
    labels = " → ".join(label for label, _ in profile.sides)
    heading = printable(f"{profile.case}: {times} for each iteration{change}; {labels}")
    if profile.unexplained:
        return [heading, f"  {sentence(profile.unexplained)}"]
    lines = rise_lines(profile.changes, _TOP_LINES) if totals[1:] else _costliest(profile)
    return [heading, *(f"  {line}" for line in lines)]


def assembly_lines(profile: CaseProfile) -> list[str]:
    if not profile.assembly:
        return [
            "",
            "No function that numba compiled is named, so there is no machine code to show.",
        ]
    return [printable(line) for diff in profile.assembly for line in ("", *_diff(diff, profile))]


def profile_to_json(profile: CaseProfile) -> str:
    document = {
        "case": profile.case,
        "samples": profile.samples,
        "changes": list(map(dataclasses.asdict, profile.changes)),
    }
    return json.dumps(document, indent=2) + "\n"


def _costliest(profile: CaseProfile) -> list[str]:
    own = own_seconds(profile.sides[0][1])
    return [
        printable(
            f"{own[line] / sum(own.values()):4.0%} in {line.label}: {format_seconds(own[line])}"
        )
        for line in sorted(own, key=own.__getitem__, reverse=True)[:_TOP_LINES]
    ]


def _diff(listings: Listings, profile: CaseProfile) -> list[str]:
    subject, old, new = f"The machine code of {listings.function.label}", listings.old, listings.new
    if not new:
        return [f"{subject} could not be listed."]
    if old == new:
        return [f"{subject} is the same: {len(new)} instructions."]
    labels = [label for label, _ in profile.sides]
    return [
        f"{subject} went from {len(old)} to {len(new)} instructions:",
        *difflib.unified_diff(old, new, labels[0], labels[1], lineterm=""),
    ]
