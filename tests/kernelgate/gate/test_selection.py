import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgate.errors import KernelgateError
from kernelgate.gate.request import Request
from kernelgate.gate.selection import select, take_shard

TAGS = {"BM_Sort/8": ("fast",), "BM_Sort/4096": ("slow",), "BM_Hash": ()}


@pytest.mark.parametrize(
    ("request_", "names"),
    [
        (Request("Sort"), ["BM_Sort/8", "BM_Sort/4096"]),
        (Request(tags=("fast", "slow")), ["BM_Sort/8", "BM_Sort/4096"]),
        (Request("9", ("fast", "slow")), ["BM_Sort/4096"]),
    ],
)
def test_a_pattern_is_searched_for_among_the_tagged(request_, names):
    assert select(TAGS, request_) == names


@pytest.mark.parametrize(
    ("request_", "hint"),
    [(Request("BM_Srot"), "near names: BM_Sort"), (Request(tags=("quick",)), "tags: fast, slow")],
)
def test_matching_nothing_suggests_what_was_meant(request_, hint):
    with pytest.raises(KernelgateError, match=hint):
        select(TAGS, request_)


@given(st.lists(st.floats(0.001, 100), min_size=4, max_size=40), st.integers(1, 4))
def test_shards_hold_every_case_once_and_are_balanced(seconds, count):
    costs = {f"case{index}": cost for index, cost in enumerate(seconds)}

    parts = [
        take_shard(list(costs), Request(shard=(index + 1, count), cost_seconds=costs))
        for index in range(count)
    ]

    loads = [sum(costs[name] for name in names) for names, _ in parts]
    assert sorted(name for names, _ in parts for name in names) == sorted(costs)
    assert max(loads) - min(loads) <= max(seconds) + 1e-9
    assert len({selection.shard_plan for _, selection in parts}) == 1


@given(st.text(min_size=1).filter(lambda name: name.splitlines() == [name]))
def test_the_reproducing_command_selects_exactly_its_case(name):
    *command, pattern = shlex.split(Request(command=("kernelgate", "compare")).command_for(name))

    assert command == ["kernelgate", "compare", "--benchmarks"]
    assert [other for other in (name, name + "1", "x" + name) if re.search(pattern, other)] == [
        name
    ]
