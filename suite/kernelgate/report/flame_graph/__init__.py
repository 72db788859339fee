"""One self-contained SVG file, with a flame graph for each side."""

import importlib.resources
import itertools
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import jinja2

from kernelgate.judge.model import FunctionChange
from kernelgate.judge.profiles import Function, Stack
from kernelgate.report.text import printable
from kernelgate.report.units import format_seconds

__all__ = ["render_flame_graph"]

_ROW_PIXELS = 18
_NARROWEST = 0.0005  # of the whole width; narrower frames are left out
_CHARACTERS_ACROSS = 165  # before the script has measured the window


@dataclass
class _Node:
    number: int  # which pairs its frames on the two sides
    seconds: list[float]  # of each side, with its callees
    children: dict[Function, "_Node"] = field(default_factory=dict)


@dataclass(frozen=True)
class _Box:
    node: int
    parent: int
    left: float
    width: float
    depth: int
    label: str
    tip: str
    colour: str


def render_flame_graph(
    case: str,
    sides: Sequence[tuple[str, Mapping[Stack, float]]],
    changes: Sequence[FunctionChange] = (),
) -> str:
    """Draw each side, given as a label and its stacks' seconds, on one scale of time."""
    numbers = itertools.count()
    root = _Node(next(numbers), [sum(stacks.values()) for _, stacks in sides])
    for side, (_, stacks) in enumerate(sides):
        for stack, seconds in stacks.items():
            node = root
            for function in stack:
                if function not in node.children:
                    node.children[function] = _Node(next(numbers), [0.0] * len(sides))
                node = node.children[function]
                node.seconds[side] += seconds
    rises = {
        (change.function, change.file): change.new_seconds - change.old_seconds
        for change in changes
    }
    panels, top = [], 6 * _ROW_PIXELS
    for side in reversed(range(len(sides))):
        boxes = list(_boxes(root, side, rises))
        title = f"{sides[side][0]}: {format_seconds(root.seconds[side])} for each iteration"
        panels.append({"title": printable(title), "top": top, "boxes": boxes})
        top += (max((box.depth for box in boxes), default=0) + 4) * _ROW_PIXELS
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = (importlib.resources.files(__name__) / "template.svg").read_text("utf-8")
    return environment.from_string(template).render(
        case=printable(case),
        panels=panels,
        height=top,
        row=_ROW_PIXELS,
        across=_CHARACTERS_ACROSS,
    )


def _boxes(root: _Node, side: int, rises: Mapping[tuple[str, str], float]) -> Iterator[_Box]:
    whole = max(root.seconds)
    pending = [(root, 0.0, 0)]  # a stack may be deeper than Python's recursion limit
    while pending:
        parent, left, depth = pending.pop()
        for function in sorted(parent.children, key=lambda f: (f.file, f.name, f.line)):
            node = parent.children[function]
            width = node.seconds[side] / whole
            if width >= _NARROWEST:
                label = printable(function.label)
                times = " → ".join(map(format_seconds, node.seconds))
                tip = f"{label} ({times}, {node.seconds[side] / root.seconds[side]:.1%})"
                colour = _by_change(function, rises) if root.seconds[1:] else _by_name(function)
                yield _Box(node.number, parent.number, left, width, depth, label, tip, colour)
                pending.append((node, left, depth + 1))
            left += width


def _by_change(function: Function, rises: Mapping[tuple[str, str], float]) -> str:
    if not (rise := rises.get((function.name, function.file))):
        return "#ddd"
    strength = abs(rise) / max(map(abs, rises.values()))
    return f"hsl({5 if rise > 0 else 215}, 90%, {85 - 20 * strength:.0f}%)"


def _by_name(function: Function) -> str:
    return f"hsl({15 + zlib.crc32(printable(function.name).encode()) % 40}, 90%, 70%)"
