"""The options that pytest is given, and what is read from a test's code."""

import shlex
from types import SimpleNamespace

import pytest

from kernelgate.worker.frameworks import pytest_inspection, pytest_options


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("--cov mylib --engine fast --cov-report=xml -ra", "--engine fast -ra"),
        (
            "-nauto --dist loadfile -p xdist.plugin -p extra -p no:randomly",
            "-p extra -p no:randomly",
        ),
        (
            "--benchmark-disable --benchmark-disable-gc --benchmark-json out",
            "--benchmark-disable-gc",
        ),
        ("-m 'not (slow or gpu)' -k 'not Benchmarks'", "-m 'not (slow or gpu)'"),
        ("-m 'not slow and not benchmark' --coverage-area=3", "--coverage-area=3"),
        (
            "--color=yes --timeout 5 --native-engine --profile-name x",
            "--color=yes --native-engine --profile-name x",
        ),
    ],
)
def test_only_what_spoils_a_measurement_is_left_out(given, kept):
    words = pytest_options.without(shlex.split(given), pytest_options.deselects_benchmarks)

    assert pytest_options.without(words, pytest_options.spoils_measuring) == shlex.split(kept)


HELPERS = """
import functools, types
def exact(benchmark): benchmark.pedantic(int)
def outer(benchmark): exact(benchmark)
class Runner:
    def exactly(self, benchmark): exact(benchmark)
    def freely(self, benchmark): benchmark(int)
runner, bound, module = Runner(), functools.partial(exact), types.ModuleType("helpers")
module.run = exact
"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("outer(benchmark)", True),
        ("(lambda: module.run(benchmark))()", True),
        ("runner.exactly(benchmark)", True),
        ("bound(benchmark)", True),
        ("Runner().freely(benchmark)", False),
    ],
)
def test_pedantic_is_found_in_helpers(body, expected):
    space = {}
    exec(compile(f"{HELPERS}\ndef test(benchmark): {body}", body, "exec"), space)

    assert pytest_inspection.may_call_pedantic(SimpleNamespace(function=space["test"])) is expected
