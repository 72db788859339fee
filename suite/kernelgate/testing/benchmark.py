"""TensorFlow's `tf.test.Benchmark`: reporting, and timing a session."""

import inspect
import statistics
import sys
import time
import traceback
from typing import Any

from kernelgate.testing import methods
from kernelgate.testing.devices import imported_tensorflow
from kernelgate.testing.entries import ReportEntry
from kernelgate.testing.tracing import trace_run
from kernelgate.testing.values import evaluate
from kernelgate.worker.frameworks.tf_methods import check_containers


class Benchmark:
    """Each method of a subclass whose name starts with `benchmark` is a case, `Class.method`.

    The method times itself, and calls `report_benchmark` once for each result.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        methods.register(cls)

    @classmethod
    def is_abstract(cls) -> bool:
        """Return whether to leave this class's own methods unrun."""
        return inspect.isabstract(cls)

    def report_benchmark(
        self,
        iters: int | None = None,
        cpu_time: float | None = None,
        wall_time: float | None = None,
        throughput: float | None = None,
        extras: dict[str, Any] | None = None,
        name: str | None = None,
        metrics: list[dict[str, Any]] | None = None,
    ) -> None:
        """Report one result, named `Class.method`.

        Under the gate it becomes a case. Otherwise it is written to a file if
        `TEST_REPORT_FILE_PREFIX` is set, and printed if not.

        Args:
            iters: How many iterations ran.
            cpu_time: Mean or median CPU seconds for one iteration.
            wall_time: Mean or median seconds for one iteration; this is what the gate judges.
            throughput: Megabytes a second.
            extras: Numbers, and values that are stored as strings.
            name: Replaces `method` in the name.
            metrics: Dicts of `name`, `value`, and optionally `min_value` and `max_value`.
        """
        check_containers(extras, metrics)
        class_name, method_name = methods.running_names() or _outermost_method()
        entry = ReportEntry(
            name=f"{class_name}.{name or method_name}",
            iters=int(iters or 0),
            cpu_time=None if cpu_time is None else float(cpu_time),
            wall_time=None if wall_time is None else float(wall_time),
            throughput=None if throughput is None else float(throughput),
            metrics=[dict(metric) for metric in metrics or ()],
        )
        for key, value in (extras or {}).items():
            entry.set_extra(key, value)
        methods.deliver(entry)

    def run_op_benchmark(
        self,
        sess: Any,
        op_or_tensor: object,
        feed_dict: object = None,
        burn_iters: int = 2,
        min_iters: int = 10,
        store_trace: bool = False,
        store_memory_usage: bool = True,
        name: str | None = None,
        extras: dict[str, Any] | None = None,
        mbs: float = 0,
    ) -> dict[str, Any]:
        """Report the median time of `sess.run(op_or_tensor, feed_dict=feed_dict)`.

        Args:
            burn_iters: Untimed runs before the timed ones.
            min_iters: Timed runs.
            store_trace: Return a Chrome trace of one more run, as `full_trace_chrome_format`.
            store_memory_usage: Report that run's peak, as `allocator_maximum_num_bytes_NAME`.
            mbs: Megabytes that one run moves, for the throughput.

        Returns:
            What was reported. Its `extras` also hold `wall_time_mean` and `wall_time_stdev`.
        """
        if min_iters < 1:
            raise ValueError(f"min_iters must be at least 1, not {min_iters}")
        for _ in range(burn_iters):
            sess.run(op_or_tensor, feed_dict=feed_dict)
        times = []
        for _ in range(min_iters):
            start = time.perf_counter()
            sess.run(op_or_tensor, feed_dict=feed_dict)
            times.append(time.perf_counter() - start)

        reported_extras = dict(extras or {})
        further_extras: dict[str, Any] = {
            "wall_time_mean": statistics.fmean(times),
            "wall_time_stdev": statistics.stdev(times) if min_iters > 1 else -1,
        }
        if store_trace or store_memory_usage:
            trace = trace_run(sess, op_or_tensor, feed_dict)
            if store_trace:
                further_extras["full_trace_chrome_format"] = trace.chrome_format
            if store_memory_usage:
                for allocator, size_bytes in trace.peak_bytes.items():
                    reported_extras[f"allocator_maximum_num_bytes_{allocator}"] = size_bytes

        median = statistics.median(times)
        values: dict[str, Any] = {
            "iters": min_iters,
            "wall_time": median,
            "extras": reported_extras,
            "name": name,
            "throughput": mbs / median if median else 0.0,
        }
        with methods.timing_op(sess, op_or_tensor, feed_dict) as timed:
            self.report_benchmark(**values)
            timed.update(values)
        return values | {"extras": reported_extras | further_extras}

    def evaluate(self, tensors: Any) -> Any:
        """Return the values of a tensor, or of nested lists, tuples and dicts of tensors."""
        return evaluate(tensors)


def benchmark_config() -> Any:
    """Return TensorFlow's session options for benchmarks if it is imported, or else None."""
    tensorflow = imported_tensorflow()
    return None if tensorflow is None else tensorflow.test.benchmark_config()


def _outermost_method() -> tuple[str, str]:
    """Return the names of the class and method, for a method that was called directly."""
    callers = [
        (type(owner).__name__, frame.f_code.co_name)
        for frame, _ in traceback.walk_stack(sys._getframe(1))
        if isinstance(owner := frame.f_locals.get("self"), Benchmark)
    ]
    # A decorator's wrapper has `self` too, under a name that many methods share.
    named = [caller for caller in callers if caller[1].startswith("benchmark")]
    return (named or callers)[-1]
