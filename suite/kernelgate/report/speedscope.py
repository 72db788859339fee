"""Writes profiles in the file format of speedscope.app."""

import json
from collections.abc import Mapping, Sequence

from kernelgate.judge.profiles import Stack


def to_speedscope(case: str, sides: Sequence[tuple[str, Mapping[Stack, float]]]) -> str:
    """Each side, given as a label and its stacks' seconds, becomes a profile of one iteration."""
    functions = dict.fromkeys(frame for _, stacks in sides for stack in stacks for frame in stack)
    index = {function: number for number, function in enumerate(functions)}
    frames = [
        {"name": frame.name, "file": frame.file, **({"line": frame.line} if frame.line else {})}
        for frame in index
    ]
    profiles = [
        {
            "type": "sampled",
            "name": label,
            "unit": "nanoseconds",
            "startValue": 0,
            "endValue": sum(stacks.values()) * 1e9,
            "samples": [[index[function] for function in stack] for stack in stacks],
            "weights": [seconds * 1e9 for seconds in stacks.values()],
        }
        for label, stacks in sides
    ]
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "name": case,
        "exporter": "kernelgate",
        "activeProfileIndex": len(profiles) - 1,
        "shared": {"frames": frames},
        "profiles": profiles,
    }
    return json.dumps(document) + "\n"
