import contextlib
import os
import platform
import sys
import types
import unittest

import numpy as np
import pytest

from kernelgate import testing
from kernelgate.results.protos import BenchmarkEntry
from tests.kernelgate.testing.tf_test_samples import ASSERTIONS, Point


class Tensor:
    def __init__(self, values):
        self.numpy = lambda: np.array(values)


@pytest.mark.parametrize(("method", "arguments", "error"), ASSERTIONS)
def test_assertions_follow_tensorflows_rules(method, arguments, error):
    with pytest.raises(error) if error else contextlib.nullcontext():
        getattr(testing.TestCase(), method)(*arguments)


def test_anything_with_a_numpy_method_is_evaluated_in_place():
    values = testing.TestCase().evaluate({"a": [Tensor(1)], "b": Point(Tensor(2), None)})

    assert values == {"a": [1], "b": (2, None)}
    assert values["b"].x == 2


def test_a_failure_names_its_place_in_the_structure():
    with pytest.raises(AssertionError, match=r"a\[k\]\[1\] differs.*mine"):
        testing.TestCase().assertAllClose({"k": [Tensor([1]), 2]}, {"k": [[1], 3]}, msg="mine")


def test_a_message_is_compared_with_text():
    testing.TestCase().assertProtoEquals("iters: 2", BenchmarkEntry(iters=2))
    with pytest.raises(AssertionError):
        testing.TestCase().assertProtoEquals("iters: 2", BenchmarkEntry(iters=3))


@pytest.mark.parametrize("wanted", ["b+", lambda error: "b" in str(error)])
def test_an_error_must_match_its_pattern_or_predicate(wanted):
    expect = testing.TestCase().assertRaisesWithPredicateMatch
    with expect(ValueError, wanted):
        raise ValueError("abc")
    with pytest.raises(AssertionError), expect(ValueError, wanted):
        raise ValueError("xyz")


def test_the_predicate_is_asked_when_the_test_runs():
    answers = [False, True]
    method = testing.disable_with_predicate(lambda: answers.pop(0), "no device")(lambda: "ran")

    assert method() == "ran"
    with pytest.raises(unittest.SkipTest, match="no device"):
        method()


def test_each_test_has_its_own_folder_within_the_processs():
    first, second = testing.TestCase(), testing.TestCase()

    assert first.get_temp_dir() == first.get_temp_dir() != second.get_temp_dir()
    assert os.path.dirname(first.get_temp_dir()) == testing.get_temp_dir()


def test_data_is_found_in_bazels_runfiles_or_the_current_folder(monkeypatch):
    monkeypatch.delenv("TEST_SRCDIR", raising=False)
    assert testing.test_src_dir_path("a/b") == os.path.abspath("a/b")

    monkeypatch.setenv("TEST_SRCDIR", "/runfiles")
    monkeypatch.setenv("TEST_WORKSPACE", "space")
    assert testing.test_src_dir_path("a/b") == "/runfiles/space/tensorflow/a/b"


def test_stubs_are_undone_in_reverse_and_leave_descriptors_intact():
    class Parent:
        inherited = 1

        @staticmethod
        def static():
            return "original"

    class Child(Parent):
        pass

    with testing.StubOutForTesting() as stubs:
        stubs.Set(Parent, "static", lambda: "first")
        stubs.Set(Parent, "static", lambda: "second")
        stubs.SmartSet(Child(), "inherited", 2)
        assert (Parent.static(), Child().inherited, Parent.inherited) == ("second", 2, 1)

    assert Parent().static() == "original"
    assert "inherited" not in vars(Child)


def test_only_an_attribute_that_exists_is_stubbed():
    with pytest.raises(AttributeError):
        testing.StubOutForTesting().SmartSet(os, "absent", 1)


def test_mock_is_the_standard_librarys():
    assert testing.mock is sys.modules["unittest.mock"]


QUESTIONS = ["is_built_with_cuda", "is_built_with_rocm", "is_built_with_xla", "is_gpu_available"]


@pytest.mark.parametrize("question", [*QUESTIONS, "is_built_with_gpu_support", "gpu_device_name"])
def test_without_tensorflow_the_runtime_has_only_the_cpu(monkeypatch, question):
    monkeypatch.delitem(sys.modules, "tensorflow", raising=False)

    assert getattr(testing, question)() == ("" if question == "gpu_device_name" else False)


@pytest.mark.parametrize("question", QUESTIONS)
def test_an_imported_tensorflow_answers_for_itself(monkeypatch, question):
    answers = types.SimpleNamespace(**{question: lambda *arguments: True})
    monkeypatch.setitem(sys.modules, "tensorflow", types.SimpleNamespace(test=answers))

    assert getattr(testing, question)() is True


@pytest.mark.parametrize(
    ("machine", "target", "expected"),
    [
        ("x86_64", "x86", True),
        ("AMD64", "x86_64", True),
        ("x86_64", "aarch64", False),
        ("arm64", "aarch64", True),
        ("arm64", "arm", False),
    ],
)
def test_only_the_machines_own_cpu_target_is_available(monkeypatch, machine, target, expected):
    monkeypatch.setattr(platform, "machine", lambda: machine)

    assert testing.is_cpu_target_available(target) is expected
