"""The extra, untimed run of `run_op_benchmark`, which yields a trace and peak memory."""

import importlib
import json
import time
import tracemalloc
from dataclasses import dataclass
from typing import Any

from kernelgate.testing.devices import imported_tensorflow


@dataclass(frozen=True)
class SessionTrace:
    chrome_format: str
    peak_bytes: dict[str, int]  # by allocator


def trace_run(session: Any, fetches: object, feed_dict: object) -> SessionTrace:
    tensorflow = imported_tensorflow()
    if tensorflow is not None and isinstance(session, tensorflow.compat.v1.Session):
        return _trace_in_tensorflow(tensorflow.compat.v1, session, fetches, feed_dict)
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before_bytes, _ = tracemalloc.get_traced_memory()
        start = time.perf_counter()
        session.run(fetches, feed_dict=feed_dict)
        elapsed_us = (time.perf_counter() - start) * 1e6
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        if not was_tracing:
            tracemalloc.stop()
    # Any other session is opaque: the trace has one event, for the whole run.
    event = {"name": "run", "ph": "X", "pid": 0, "tid": 0, "ts": 0, "dur": elapsed_us}
    return SessionTrace(json.dumps({"traceEvents": [event]}), {"cpu": peak_bytes - before_bytes})


def _trace_in_tensorflow(v1: Any, session: Any, fetches: object, feed_dict: object) -> SessionTrace:
    """TensorFlow's allocators are hidden from tracemalloc, but it can trace itself."""
    metadata = v1.RunMetadata()
    options = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE)
    session.run(fetches, feed_dict=feed_dict, options=options, run_metadata=metadata)
    timelines = importlib.import_module("tensorflow.python.client.timeline")
    analysis = timelines.Timeline(metadata.step_stats).analyze_step_stats(show_memory=True)
    peaks = {name: peak.num_bytes for name, peak in analysis.allocator_maximums.items()}
    return SessionTrace(analysis.chrome_trace.format_to_string(pretty=True), peaks)
