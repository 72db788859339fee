"""Feed damaged result files to every reader. Each must be read soundly, or refused.

    python scripts/fuzz_readers.py --seconds 180 [--only REGEX] [FILE...]

Files given as arguments are mutated too. A failing input is saved under .kernelgate/fuzz, and
the exit status is 1. Unix only: it finds hangs with a timer on CPU time.
"""

import argparse
import copy
import gzip
import json
import math
import re
import signal
import sys
import time
import traceback
from pathlib import Path
from random import Random
from typing import Any

from google.protobuf import json_format, text_format

from kernelgate.errors import KernelgateError
from kernelgate.results import export, native, protos
from kernelgate.results.limits import unpack
from kernelgate.results.model import CaseResult, Interval, Metric, Run, Selection, Status
from kernelgate.results.readers.recognise import read_bytes

HANG_SECONDS = 5.0
VALUES: list[Any] = [
    *(None, True, 0, -1, 2**63, 10**400, 1e308, 5e-324, math.nan, -math.inf),
    *("", "x", "\ud800", "9" * 5000, "0001-01-01T00:00:00+23:00", [], [[]], [None], {}, {"": {}}),
]
TOKENS = [
    *(b"nan", b"-inf", b"1e999", b"0", b"-1", b"9" * 30, b"1,234", b"1.2.3", "²٣µ".encode()),
    *(b"\n", b"\r", b"\0", b'"', b"\\", b"{", b"}", b"[", b",", b";", b" ", b"\xff", b"\x1b["),
]

_GOOGLE_CONSOLE = """\
2025-01-02T03:04:05+00:00
Run on (2 X 2445.41 MHz CPU s)
  L1 Data 32 KiB (x2)
Benchmark             Time             CPU   Iterations UserCounters...
a/8                 858 ns          858 ns         1483 bytes_per_second=4.4Gi/s n=2m label
a/8_mean            858 ns          858 ns            1
a/8_stddev         0.10 ns         0.10 ns            1
a_BigO            25.24 N         25.25 N
b          ERROR OCCURRED: 'bad'
Benchmark             Time             CPU   Iterations       hits
c                  1.50 ms         1.25 ms           10     1.5k/s
"""
_GOOGLE_CSV = """\
name,iterations,real_time,cpu_time,time_unit,bytes_per_second,items_per_second,label,\
error_occurred,error_message,"n"
"a/8",1751,810.5,810.523,ns,5.05e+09,,"a ""label""\",,,2
"a/8_mean",1,803.4,803.3,ns,,,,,,2
"a/8_stddev",1,10.1,10.1,ns,,,,,,0
"a/8_cv",1,0.01,0.01,,,,,,,0
"b",,,,,,,,true,"bad"
"""
_GO = """\
goos: linux
pkg: x/a
cpu: CPU
Unit score better=higher
BenchmarkA-8   \t 3000000\t 44.6 ns/op\t 336.59 MB/s\t 0 B/op 5 score
BenchmarkB-8   \thello
     100\t 5.0 ns/op
--- FAIL: BenchmarkC
ok  \tx/a\t68.427s
"""
_GOOGLE_ROW = {"name": "a", "iterations": 5, "real_time": 1.5, "cpu_time": 1, "time_unit": "ms"}
_DOCUMENTS = {
    "google-json": {
        "context": {
            "date": "2025-01-02 03:04:05",
            "num_cpus": 2,
            "mhz_per_cpu": 100,
            "library_version": "v1.9.0",
            "caches": [{"type": "Data", "level": 1, "size": 8}],
        },
        "benchmarks": [
            _GOOGLE_ROW | {"run_type": "iteration", "items_per_second": 2.0, "label": "x"},
            _GOOGLE_ROW | {"family_index": 1},
            _GOOGLE_ROW | {"name": "b_median", "run_type": "aggregate", "aggregate_name": "median"},
            _GOOGLE_ROW | {"name": "c", "error_occurred": True, "error_message": "bad"},
        ],
    },
    "pytest-benchmark": {
        "machine_info": {"cpu": {"brand_raw": "CPU", "count": 2}, "python_version": "3.12.1"},
        "commit_info": {"id": "abc", "dirty": False},
        "datetime": "2025-01-02T03:04:05",
        "benchmarks": [{"fullname": "a", "stats": {"median": 1.0, "rounds": 1, "data": [1.0]}}],
    },
    "pytest-codspeed": {
        "creator": {"name": "pytest-codspeed"},
        "instrument": {"type": "walltime"},
        "python": {"sysconfig": {"py_version": "3.12.1"}, "dependencies": {"numpy": "2"}},
        "benchmarks": [{"uri": "a", "stats": {"median_ns": 1.0, "rounds": 1, "iter_per_round": 2}}],
    },
    "pyperf": {
        "version": "1.0",
        "metadata": {"loops": 8, "platform": "Linux-6.1-x86_64", "cpu_count": 2},
        "benchmarks": [
            {"metadata": {"name": "a"}, "runs": [{"warmups": [[1, 1.0]]}, {"values": [1.0, 2.0]}]},
            {"metadata": {"name": "b", "unit": "byte"}, "runs": [{"values": [8, 9]}]},
        ],
    },
    "asv-1": {
        "version": 1,
        "commit_hash": "abc",
        "benchmark_version": {"time_a": "1"},
        "results": {"time_a": 1.0, "mem_b": {"params": [["1", "2"]], "result": [8, None]}},
    },
    "asv-2": {
        "version": 2,
        "date": 1_700_000_000_000,
        "params": {"cpu": "CPU", "num_cpu": "2", "os": "Linux 6.1"},
        "requirements": {"numpy": "2"},
        "result_columns": ["result", "params", "version", "samples"],
        "results": {"time_a": [[1.0, None], [["1", "2"]], "v", [[1.0], None]], "track_b": [[1]]},
    },
}


def seeds() -> dict[str, bytes]:
    """A small, valid file of each format."""
    case = CaseResult(
        "a",
        wall_seconds=1.0,
        samples=((1.0, 2.0),),
        metrics={"n": Metric(1.0, "B", "lower", (1.0,))},
        tags=("t",),
        paired=Interval(1.0, 0.5, 2.0),
    )
    own = Run({"a": case}, start_time=5.0, selection=Selection(shard=(1, 2)), controls={"c": (1,)})
    entry = {"name": "a", "iters": 2, "wall_time": 0.5, "metrics": [{"name": "n", "value": 1}]}
    entries = protos.BenchmarkEntries(entry=[entry])
    messages = {
        "own": native.to_message(own),
        "entries": entries,
        "tensorflow": protos.TestResults(target="//a:b", entries=entries, start_time=5),
    }
    texts = {name: json.dumps(document, indent=1) for name, document in _DOCUMENTS.items()}
    texts |= {"google-console": _GOOGLE_CONSOLE, "google-csv": _GOOGLE_CSV, "go": _GO}
    events = [
        {"Action": "output", "Package": "x/a", "Output": line} for line in _GO.splitlines(True)
    ]
    texts["go-json"] = "".join(f"{json.dumps(event)}\n" for event in events)
    files = {"gzip": gzip.compress(_GO.encode(), mtime=0)}
    for name, message in messages.items():
        files[f"{name}-binary"] = message.SerializeToString()
        texts[f"{name}-text"] = text_format.MessageToString(message)
        texts[f"{name}-json"] = json_format.MessageToJson(message)
    return files | {name: text.encode() for name, text in texts.items()}


def mutate(data: bytes, random: Random) -> bytes:
    if data.startswith(b"{\n") and random.random() < 0.7:
        document = json.loads(data)
        for _ in range(random.randint(1, 3)):
            document = _mutate_value(document, random)
        return json.dumps(document).encode()
    for _ in range(random.randint(1, 3)):
        start = random.randint(0, len(data))
        end = min(start + random.choice((0, 1, 1, 4, 30)), len(data))
        if random.random() < 0.5 and (word := re.compile(rb"[\w.]+").search(data, start)):
            start, end = word.span()
        token = random.choice((random.choice(TOKENS), random.randbytes(1), data[start:end], b""))
        # A long run of one token shows up any pattern that backtracks.
        repeats = 20_000 if random.random() < 0.01 and len(token) <= 30 else random.randint(1, 2)
        data = data[:start] + token * repeats + (data[end:] if random.random() < 0.9 else b"")
    return data


def check(data: bytes) -> str | None:
    """What went wrong, if anything did."""
    try:
        try:
            run = read_bytes(unpack(data))
        except KernelgateError:
            return None
        for case in run.cases.values():
            times = [case.wall_seconds, *(time for group in case.samples for time in group)]
            if case.status is Status.TIMED and not all(0 < (t or 0) < math.inf for t in times):
                return f"an impossible time was accepted: {case}"
        native.to_message(run).SerializeToString()
        export.to_google_benchmark_json(run)
        export.to_csv(run)
    except Exception:
        return traceback.format_exc()
    return None


def _mutate_value(value: Any, random: Random) -> Any:
    """Replace or remove one part, descending also into JSON that is held in a string."""
    if isinstance(value, str) and (found := re.fullmatch(r"([a-z=]*)(\{.*\})", value)):
        return found[1] + json.dumps(_mutate_value(json.loads(found[2]), random))
    if not (value and isinstance(value, dict | list)) or random.random() < 0.1:
        return copy.deepcopy(random.choice(VALUES))
    key: Any = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if random.random() < 0.1:
        del value[key]
    else:
        value[key] = _mutate_value(value[key], random)
    return value


class Hang(BaseException):
    """Not an Exception, so that no reader can turn it into a refusal."""


def _raise_hang(*_: object) -> None:
    raise Hang


def fuzz(name: str, seed: bytes, seconds: float, random: Random) -> bool:
    deadline, count = time.process_time() + seconds, 0
    while time.process_time() < deadline:
        data, count = mutate(seed, random), count + 1
        signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
        try:
            fault = check(data)
        except Hang:
            fault = f"it took over {HANG_SECONDS} s\n{traceback.format_exc()}"
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if fault:
            saved = Path(".kernelgate/fuzz", name)
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_bytes(data)
            print(f"{name}: input {count} fails, and is saved as {saved}\n{fault}")
            return False
    print(f"{name}: {count} inputs, no fault", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--seconds", type=float, default=10, help="of CPU time, for each format")
    parser.add_argument("--only", default="", metavar="REGEX", help="formats to fuzz")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    signal.signal(signal.SIGVTALRM, _raise_hang)
    files = seeds() | {path.name: path.read_bytes() for path in arguments.files}
    passed = [
        fuzz(name, data, arguments.seconds, Random(arguments.seed))
        for name, data in files.items()
        if re.search(arguments.only, name)
    ]
    sys.exit(0 if passed and all(passed) else 1)


if __name__ == "__main__":
    main()
