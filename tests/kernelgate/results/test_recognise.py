import gzip
import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowkernels import Graph, TensorProto
from kernelgate.errors import KernelgateError
from kernelgate.results import limits
from kernelgate.results.store import read_run, write_run
from kernelgate.results.text import decode_text
from scripts.fuzz_readers import check, mutate, seeds

SEEDS = seeds()
TEXT_SEEDS = [name for name in SEEDS if "binary" not in name and "gzip" not in name]
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "colour": lambda text: "".join(f"\x1b[32m{line}\x1b[m\n" for line in text.splitlines()),
    "log": lambda text: f'$ make bench\n{{"level": "info"}}\n{{oops\n{text}\nDone, at last\n',
    "ci": lambda text: "".join(f"2025-01-02T03:04:05.6789012Z {x}\n" for x in text.splitlines()),
}
ROW = {"name": "a", "real_time": 1, "time_unit": "s"}


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_text_is_decoded_whatever_its_encoding(encoding):
    assert decode_text("a = 'µ'\r\nb\rc\n".encode(encoding)) == "a = 'µ'\nb\nc\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_legacy_code_page_is_not_guessed(line_end):
    with pytest.raises(KernelgateError, match="line 2 is not valid UTF-8"):
        decode_text(f"a{line_end}µ".encode("cp1252"))


@pytest.mark.parametrize("name", TEXT_SEEDS)
@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, name, way):
    assert read(SAVED_AS[way](SEEDS[name].decode())) == read(SEEDS[name])


def test_a_stray_byte_is_tolerated_except_in_a_name(read):
    assert list(read(b"caf\xe9\nBenchmarkA 1 5 ns/op\n").cases) == ["BenchmarkA"]
    with pytest.raises(KernelgateError, match="line 1 is not valid UTF-8"):
        read(b"BenchmarkCaf\xe9 1 5 ns/op\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"\xef\xbb\xbf\r\n", "it is empty"),
        ("hello\n", "not a result file of a known format"),
        ({"a": 1}, "JSON of no known format"),
        ({"context": {}, "benchmarks": []}, "holds no results"),
        (json.dumps({"benchmarks": [ROW]}) * 2, "2 JSON results in a row"),
        (json.dumps({"benchmarks": [ROW]}) + '\n{"benchmarks": [', "truncated"),
        ('{"benchmarks": [\nhello\n]}', "not valid JSON at line 2"),
        ("<<<<<<< HEAD\nBenchmarkA 1 5 ns/op\n=======\n", "merge conflict"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PK\x03\x04", "ZIP"),
        (gzip.compress(b"BenchmarkA 1 5 ns/op\n", mtime=0)[:-3], "gzip data is truncated"),
        ('{"benchmarks": ' + "[" * 100 + "]" * 100 + "}", "limit of 100 levels"),
        ('{"benchmarks": ' + "[" * 200_000, "limit of 100 levels"),
        ("BenchmarkA 1 5 ns/op" + "\n" * 2_000_001, "limit of 2,000,000 lines"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_refusal_names_the_file_and_the_cause(read, content, cause):
    with pytest.raises(KernelgateError, match=f"cannot read .*results: .*{cause}"):
        read(content)


def test_brackets_in_names_are_not_nesting(read):
    name = '\\"' + "[" * 200

    assert list(read({"benchmarks": [ROW | {"name": name}]}).cases) == [name]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_past_the_size_limit_is_refused(read, monkeypatch, pack):
    monkeypatch.setattr(limits, "MAX_BYTES", 1 << 20)

    with pytest.raises(KernelgateError, match="larger than the limit of 1 MiB"):
        read(pack(b" " * (2 << 20)))


@pytest.mark.parametrize(
    ("start", "unit", "count", "limit"),
    [
        (b'{"benchmarks": [', b"{},", 4_000_001, "4,000,000 objects"),
        (b'a log line\n{"results": [', b"[],", 4_000_001, "4,000,000 objects"),
        (b'{"benchmarks": [', b"0,", 16_000_001, "16,000,000 values"),
        (b'entry { name: "a" }', b"entry{}", 4_000_001, "4,000,000 objects"),
        (b"", b"\n\0", 4_000_001, "4,000,000 records"),
    ],
)
def test_a_file_that_would_swell_when_parsed_is_refused_unparsed(read, start, unit, count, limit):
    with pytest.raises(KernelgateError, match=f"limit of {limit}"):
        read(gzip.compress(start + unit * count, compresslevel=1))


@pytest.mark.parametrize("name", SEEDS)
@given(random=st.randoms(use_true_random=True))
def test_a_damaged_file_is_read_soundly_or_refused(name, random):
    assert check(mutate(SEEDS[name], random)) is None


def test_reading_imports_nothing_heavy(tmp_path):
    for name, data in SEEDS.items():
        (tmp_path / name).write_bytes(data)
    program = (
        "import pathlib, sys; from kernelgate.results.store import read_run; "
        "[read_run(path) for path in pathlib.Path(sys.argv[1]).iterdir()]; "
        "print({'numba', 'numpy', 'scipy'} & set(sys.modules))"
    )

    assert subprocess.check_output([sys.executable, "-c", program, tmp_path]).strip() == b"set()"


@pytest.mark.parametrize("name", ["google-console", "go"])
@pytest.mark.parametrize(("clean", "pasted"), [("\n", "  \n"), ("\n", "\n    "), (" ", "\xa0")])
def test_a_pasted_table_reads_like_the_clean_one(read, name, clean, pasted):
    text = seeds()[name].decode()

    assert read(text.replace(clean, pasted)) == read(text)


@pytest.mark.parametrize("name", ["google-console", "google-json", "pytest-benchmark"])
@pytest.mark.parametrize(("day", "is_read"), [("2025/01/02", True), ("01/02/25", False)])
def test_a_date_is_read_if_it_is_unambiguous_and_noted_if_not(read, name, day, is_read):
    text = seeds()[name].decode()

    run = read(text.replace("2025-01-02", day))

    assert run.start_time == (read(text).start_time if is_read else None)
    assert any(day in note for note in run.notes) != is_read


@pytest.mark.parametrize("name", SEEDS)
def test_our_format_keeps_all_that_any_reader_read(read, tmp_path, name):
    run = read(SEEDS[name])

    write_run(run, tmp_path / "run.pb")

    assert read_run(tmp_path / "run.pb") == run


def test_no_tensor_or_graph_is_mistaken_for_results(read):
    graph = Graph()
    graph.add("Relu", graph.placeholder("float32", [2]) + 1)
    tensor = TensorProto(dtype="DT_FLOAT", tensor_shape={"dim": [{"size": 1}]}, float_val=[1])

    for message in (graph.to_graph_def(), tensor):
        for content in (message.SerializeToString(), str(message)):
            with pytest.raises(KernelgateError):
                read(content)
