"""Inputs that run against kernelgate.testing here, and against TensorFlow in tests/oracle."""

from collections import namedtuple

import ml_dtypes
import numpy as np

NAN, INF = float("nan"), float("inf")
Point = namedtuple("Point", "x y")


def bfloat16(values):
    return np.array(values, ml_dtypes.bfloat16)


# The method, its arguments, and what it raises.
ASSERTIONS = [
    ("assertAllEqual", ([1, 2], np.array([1.0, 2.0])), None),
    ("assertAllEqual", ([1, 2], [1, 3]), AssertionError),
    ("assertAllEqual", (1, [1, 1]), AssertionError),
    ("assertAllEqual", ([[1]], [1]), AssertionError),
    ("assertAllEqual", ([NAN], [NAN]), None),
    ("assertAllEqual", (bfloat16([NAN, 1]), bfloat16([NAN, 1])), None),
    ("assertAllEqual", (["é"], np.array(["é".encode()], object)), None),
    ("assertAllEqual", (["a"], [b"b"]), AssertionError),
    ("assertAllEqual", ([2**62], [2**62 + 1]), AssertionError),
    ("assertNotAllEqual", ([1, 2], [1, 3]), None),
    ("assertNotAllEqual", ([1, 2], [1, 2]), AssertionError),
    ("assertAllClose", (1.0, 1.0000015), None),
    ("assertAllClose", (1.0, 1.000003), AssertionError),
    ("assertAllClose", (1.0, 2.0, 0.5, 0), None),
    ("assertAllClose", (2.0, 1.0, 0.5, 0), AssertionError),
    ("assertAllClose", ([NAN, INF], [NAN, INF]), None),
    ("assertAllClose", ([NAN], [1.0]), AssertionError),
    ("assertAllClose", (0.0, [0.0, 0.0]), AssertionError),
    ("assertAllClose", ({"x": 1, "y": [2]}, Point(1, [2])), None),
    ("assertAllClose", ({"x": 1}, {"x": 2}), AssertionError),
    ("assertAllClose", ({"x": 1}, {"y": 1}), AssertionError),
    ("assertAllClose", ({"x": 1}, [1]), ValueError),
    ("assertAllClose", ([[1], [2, 3]], [[1], [2, 3]]), None),
    ("assertAllClose", ([[1], [2, 3]], [[1], [2, 4]]), AssertionError),
    ("assertAllClose", ([{"x": 1.0}], [{"x": 1.0000001}]), None),
    ("assertNotAllClose", (1.0, 1.1), None),
    ("assertNotAllClose", (1.0, 1.0), AssertionError),
    ("assertAllCloseAccordingToType", (bfloat16([1]), [1.015]), None),
    ("assertAllCloseAccordingToType", (np.float16([1]), [1.0015]), None),
    ("assertAllCloseAccordingToType", (np.float16([1]), [1.015]), AssertionError),
    ("assertAllCloseAccordingToType", (np.float32([1]), [1.0015]), AssertionError),
    ("assertNear", (1, 1.5, 0.5), None),
    ("assertNear", (INF, INF, 0), None),
    ("assertNear", (NAN, NAN, 1), AssertionError),
    ("assertArrayNear", ([1, 2], [1.1, 2], 0.2), None),
    ("assertArrayNear", ([1, 200], [1, 200.0001], 0), AssertionError),
    ("assertNDArrayNear", (np.zeros(2), np.array([3, 4]), 5.1), None),
    ("assertNDArrayNear", (np.zeros(2), np.array([3, 4]), 5), AssertionError),
    ("assertAllGreater", ([2, 3], 1), None),
    ("assertAllGreater", ([2, 3], 2), AssertionError),
    ("assertAllGreater", ([2, NAN], 1), AssertionError),
    ("assertAllGreaterEqual", ([2, 3], 2), None),
    ("assertAllGreaterEqual", ([2, 3], 3), AssertionError),
    ("assertAllLess", ([2, 3], 4), None),
    ("assertAllLess", ([2, 3], 3), AssertionError),
    ("assertAllLessEqual", ([2, 3], 3), None),
    ("assertAllLessEqual", ([2, 3], 2), AssertionError),
    ("assertAllInRange", ([0, 1], 0, 1), None),
    ("assertAllInRange", ([0, 1], 0, 1, True), AssertionError),
    ("assertAllInRange", ([0, 1], 0, 1, False, True), AssertionError),
    ("assertAllInRange", ([NAN], 0, 1), AssertionError),
    ("assertAllInRange", ([True], 0, 1), AssertionError),
    ("assertAllInSet", ([[1, 2]], {1, 2, 3}), None),
    ("assertAllInSet", ([1, 4], {1, 2}), AssertionError),
    ("assertDTypeEqual", (np.float32([1]), np.float32), None),
    ("assertDTypeEqual", ([1.0], np.float32), AssertionError),
    ("assertShapeEqual", (np.zeros((1, 2)), np.ones((1, 2))), None),
    ("assertShapeEqual", (np.zeros((1, 2)), np.zeros(2)), AssertionError),
    ("assertStartsWith", ("abc", "ab"), None),
    ("assertStartsWith", ("abc", "b"), AssertionError),
    ("assertLen", ([1], 1), None),
    ("assertEmpty", ([1],), AssertionError),
    ("assertNotEmpty", ([],), AssertionError),
    ("assertBetween", (2, 1, 2), None),
    ("assertBetween", (3, 1, 2), AssertionError),
]

# All of a file but its import of `test`.
PROGRAM = """
class Base(test.Benchmark):
    def benchmark_inherited(self):
        self.report_benchmark(iters=1, wall_time=0.25)

class Sample(Base):
    benchmark_sizes = [1, 2]

    def helper(self):
        self.report_benchmark(iters=3, cpu_time=0.5, wall_time=2.0, throughput=7.0)

    def benchmark_plain(self):
        self.helper()

    def benchmarkNamed(self):
        self.report_benchmark(
            name="full/8/2",
            extras={"number": 2, "truth": True, "text": "é", "list": [1]},
            metrics=[{"name": "loss", "value": 0.5, "min_value": 0.0, "max_value": 1.0}],
        )

class Unit(test.TestCase):
    def test_arrays(self):
        self.assertAllEqual([1], [2])

if __name__ == "__main__":
    test.main()
"""
