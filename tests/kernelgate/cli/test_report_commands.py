"""`show` and `history`, and the report flags of `compare`."""

import itertools
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from kernelgate.cli.main import main
from kernelgate.history.folder import record_run
from kernelgate.results.model import CaseResult, Machine, Metric, Run, SourceIdentity, Status
from kernelgate.results.protos import BenchmarkEntries
from kernelgate.results.store import read_run, write_run

COMPARE = ["compare", "old.pb", "new.pb"]


def run_of(seconds, **fields):
    return Run({"BM_Sort": CaseResult("BM_Sort", wall_seconds=seconds)}, **fields)


def read_json(name):
    return json.loads(Path(name).read_text())


@pytest.fixture(autouse=True)
def two_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_run(run_of(1.0), Path("old.pb"))
    write_run(run_of(2.0), Path("new.pb"))


@pytest.fixture
def nights():
    """Twelve runs that slow at the seventh. Their names sort against their times."""
    for night in range(12):
        source = SourceIdentity(commit=f"{night:x}" * 40)
        run = run_of(1.0 if night < 7 else 1.5, start_time=1e9 + night * 86400, source=source)
        write_run(run, Path("nights", f"{99 - night}.{'json' if night % 2 else 'pb'}"))


def test_show_exits_0_on_failed_cases_and_gives_them_no_time():
    cases = {"a": CaseResult("a", wall_seconds=0.5), "b": CaseResult("b", Status.ERROR, "raised")}
    write_run(Run(cases), Path("run.pb"))

    assert main(["show", "run.pb", "--json", "shown.json"]) == 0
    assert [
        (case["name"], case["status"], case["median_seconds"])
        for case in read_json("shown.json")["cases"]
    ] == [("a", "timed", 0.5), ("b", "error", None)]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["show", "absent.pb"], "absent.pb"),
        (["show", "old.pb", "--benchmarks", "BM_Srot"], "BM_Sort"),
        (["show", "old.pb", "--json", "old.pb"], "would be lost"),
        (["history", "old.pb", "absent.pb"], "absent.pb"),
        (["history", "old.pb", "--json", "old.pb"], "would be lost"),
        (["history", "empty"], "no measurement"),
        ([*COMPARE, "--json", "./old.pb"], "would be lost"),
        ([*COMPARE, "--json", "x", "--junit", "x"], "both name"),
        ([*COMPARE, "--html", "empty"], "folder"),
    ],
)
def test_bad_input_is_named_and_costs_no_file(words, complaint, capsys):
    Path("empty").mkdir()

    assert main(words) == 2
    assert complaint in capsys.readouterr().err
    assert read_run(Path("old.pb")).cases["BM_Sort"].wall_seconds == 1


def test_one_comparison_gives_every_report(nights):
    flags = ["--json=r.json", "--markdown=r.md", "--junit=r.xml", "--html=new/r.html"]

    assert main([*COMPARE, *flags, "--history=nights"]) == 1
    assert read_json("r.json") == read_json(".kernelgate/compare.json")
    assert "BM_Sort" in Path("r.md").read_text()
    assert "<failure" in Path("r.xml").read_text()
    assert "2001-09-16 01:46 UTC 777777777777" in Path("new/r.html").read_text()


def test_the_first_night_needs_no_history(capsys):
    assert main([*COMPARE, "--html=r.html", "--history=nights"]) == 1
    assert "no history" in capsys.readouterr().err
    assert Path("r.html").exists()


def test_two_files_compare_where_no_state_can_be_kept(capsys):
    Path(".kernelgate").touch()

    assert main(COMPARE) == 1
    assert "warning" in capsys.readouterr().err


@pytest.mark.parametrize("no_color", ["", "1"])
def test_no_color_turns_off_every_escape(no_color, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_color)
    main(COMPARE)

    assert ("\x1b" in capsys.readouterr().out) == (not no_color)


@pytest.mark.parametrize(
    ("words", "needed"),
    [
        (["show", "old.pb"], ["rich"]),
        ([*COMPARE, "--markdown=r.md", "--junit=r.xml"], ["rich"]),
        ([*COMPARE, "--html=r.html"], ["jinja2", "plotly", "rich"]),
        (["convert", "old.pb", "-o", "old.csv"], []),
        (["merge", "old.pb"], []),
    ],
)
def test_a_command_imports_only_the_heavy_libraries_that_it_uses(words, needed):
    heavy = {"jinja2", "numba", "numpy", "plotly", "rich", "scipy"}
    program = (
        f"import sys; from kernelgate.cli.main import main; main({words});"
        f"print(sorted({heavy} & set(sys.modules)))"
    )

    output = subprocess.check_output([sys.executable, "-c", program], text=True)

    assert output.splitlines()[-1] == str(needed)


def test_history_orders_runs_by_time_and_names_the_commits(nights, capsys):
    assert main(["history", "nights", "nights/99.pb", "--json", "steps.json"]) == 0

    [change] = read_json("steps.json")["changes"]
    assert (change["name"], change["index"]) == ("BM_Sort", 7)
    assert change["ratio"] == pytest.approx(1.5)
    assert "666666666666..777777777777" in capsys.readouterr().out


def test_history_keeps_an_unconfirmed_jump_apart(nights, capsys):
    record_run(run_of(9.0, start_time=2e9), Path("nights"))
    main(["history", "nights", "--json", "steps.json"])

    document = read_json("steps.json")
    assert [change["index"] for change in document["changes"]] == [7]
    assert [change["index"] for change in document["unconfirmed"]] == [12]
    assert "unconfirmed" in capsys.readouterr().out


def test_history_says_which_files_of_a_folder_it_left_out(nights, capsys):
    Path("nights/README.md").write_text("Nightly results.")

    assert main(["history", "nights"]) == 0
    assert "README.md" in capsys.readouterr().out


def test_history_does_not_wait_for_a_pipe_in_its_folder():
    Path("runs").mkdir()
    os.mkfifo("runs/pipe")

    assert main(["history", "runs", "old.pb"]) == 0


def test_history_does_not_write_over_a_copy_that_it_was_given(nights):
    Path("copy.pb").write_bytes(Path("nights/99.pb").read_bytes())

    assert main(["history", "nights", "copy.pb", "--json", "copy.pb"]) == 2
    assert read_run(Path("copy.pb")) == read_run(Path("nights/99.pb"))


def test_undated_files_of_another_tool_are_taken_in_natural_order():
    Path("go").mkdir()
    for night in range(12):
        Path(f"go/run{night}.txt").write_text(f"BenchmarkA-2 9 {100 if night < 7 else 150} ns/op\n")
    main(["history", "go", "--json", "steps.json"])

    assert [change["index"] for change in read_json("steps.json")["changes"]] == [7]


@pytest.mark.parametrize(("start_time", "files"), [(1e9, 4), (None, 16)])
def test_concurrent_writers_record_each_run_once(start_time, files):
    source = SourceIdentity(commit="../../x")
    runs = [run_of(1.0 + n, start_time=start_time, source=source) for n in range(4)] * 4
    with ThreadPoolExecutor(8) as pool:
        paths = list(pool.map(record_run, runs, [Path("nights")] * 16))

    assert len(list(Path("nights").iterdir())) == files
    assert [read_run(path).cases for path in paths] == [run.cases for run in runs]


def test_copies_of_a_run_do_not_confirm_its_jump(nights, capsys):
    newest = run_of(9.0, start_time=2e9)
    record_run(newest, Path("nights"))
    write_run(newest, Path("nights/copy.pb"))
    write_run(newest, Path("copy.json.gz"))
    main(["history", "nights", "copy.json.gz", "--json", "steps.json"])

    document = read_json("steps.json")
    assert len(document["runs"]) == 13
    assert [change["index"] for change in document["unconfirmed"]] == [12]
    assert "copy.json.gz holds the same run" in capsys.readouterr().out


@pytest.mark.parametrize(
    "other",
    [
        {"start_time": 1e9 + 1},
        {"source": SourceIdentity(commit="a" * 40)},
        {"machine": Machine("another")},
        {"packages": {"numpy": "2"}},
        {"cases": run_of(1.001).cases},
    ],
    ids=lambda other: next(iter(other)),
)
def test_runs_that_are_nearly_alike_both_count(other):
    run = run_of(1.0, start_time=1e9)
    record_run(run, Path("alike"))
    record_run(replace(run, **other), Path("alike"))
    main(["history", "alike", "--json", "steps.json"])

    assert len(read_json("steps.json")["runs"]) == 2


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("report", ["terminal", "markdown", "junit"])
@pytest.mark.parametrize(
    ("better", "words"), [(None, "not judged: score 100 → 33"), ("higher", "regressed: 100 → 33")]
)
def test_a_metric_that_moved_is_shown_once(better, words, report, timed, capsys):
    facts = {"wall_seconds": 1.0} if timed else {"status": Status.NOT_TIME}
    for name, value in [("old.pb", 100), ("new.pb", 33)]:
        case = CaseResult("a", metrics={"score": Metric(value, better=better)}, **facts)
        write_run(Run({"a": case}), Path(name))
    main([*COMPARE, "--markdown=markdown", "--junit=junit"])
    text = capsys.readouterr().out if report == "terminal" else Path(report).read_text()

    assert words in text
    assert text.count("100 → 33") == 1
    assert "went from" not in text


@pytest.mark.parametrize(
    ("level", "context", "changes", "unconfirmed"),
    [
        (lambda night: 1.3 if night >= 10 else 1, lambda night: {}, [10], []),
        (lambda night: 3 if night == 10 else 1, lambda night: {}, [], []),
        (lambda night: 1.3 if night == 19 else 1, lambda night: {}, [], [19]),
        (lambda night: 1 + (night >= 10), lambda night: {"num_cpus": 4 + (night >= 10)}, [], []),
        (
            lambda night: 1 + (night >= 10),
            lambda night: {"mhz_per_cpu": 2400 + night if night >= 10 else 2800},
            [],
            [],
        ),
        (
            lambda night: 1 + (night >= 10),
            lambda night: {"caches": [{"type": "Data", "level": 1, "size": 1 + (night >= 10)}]},
            [],
            [],
        ),
        (
            lambda night: 1 + (night >= 10),
            lambda night: {"mhz_per_cpu": 800 * (1 + night % 5), "host_name": f"runner{night}"},
            [10],
            [],
        ),
    ],
    ids=["step", "outlier", "newest", "cores", "clock", "caches", "scaling"],
)
def test_history_of_google_benchmark_files(level, context, changes, unconfirmed):
    Path("runs").mkdir()
    for night in range(20):
        facts = {"date": f"2025-03-{night + 1:02}T01:00:00+00:00", "num_cpus": 4, **context(night)}
        row = {"name": "BM_A", "real_time": level(night) * (100 + night % 3), "time_unit": "ns"}
        Path(f"runs/{99 - night}").write_text(json.dumps({"context": facts, "benchmarks": [row]}))

    assert main(["history", "runs", "--json", "steps.json"]) == 0
    document = read_json("steps.json")
    assert [change["index"] for change in document["changes"]] == changes
    assert [change["index"] for change in document["unconfirmed"]] == unconfirmed


@pytest.mark.parametrize(
    ("layout", "names"), [("runs/{night}/{name}", "ab"), ("runs/{night}{name}", "a")]
)
def test_a_folder_of_reporter_files_is_one_run_unless_its_names_repeat(layout, names):
    for night, name in itertools.product(range(12), names):
        entries = BenchmarkEntries(entry=[{"name": name, "wall_time": 1 + (night >= 7)}])
        path = Path(layout.format(night=night, name=name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(entries.SerializeToString())
    main(["history", "runs", "--json", "steps.json"])

    assert [change["index"] for change in read_json("steps.json")["changes"]] == [7] * len(names)


def status_of(words):
    try:
        return main(words)
    except SystemExit as refusal:
        return refusal.code


@pytest.mark.parametrize("report", ["json", "markdown", "junit", "html"])
@pytest.mark.parametrize(
    ("words", "settings", "cause"),
    [
        (["compare", "old.pb", "absent.pb"], "", "cannot read absent.pb"),
        (COMPARE, "[tool.kernelgate]\nnonsense = 1", "nonsense"),
        ([*COMPARE, "--shard=3/2"], "", "is not I/N"),
        (["merge", "old.pb"], "", "is not a shard"),
        (["merge", "old.pb", "--frobnicate"], "", "unrecognized arguments"),
    ],
)
def test_an_error_replaces_the_earlier_report(words, settings, cause, report):
    assert main([*COMPARE, f"--{report}=report"]) == 1
    Path("pyproject.toml").write_text(settings)

    assert status_of([*words, f"--{report}", "report"]) == 2
    assert cause in Path("report").read_text()


@pytest.mark.parametrize("mistake", ["--against=x", "--frobnicate"])
@pytest.mark.parametrize("taken", ["old.pb", "damaged.pb", "baselines/baseline.pb"])
def test_an_error_replaces_no_results_even_if_damaged_or_not_in_use(taken, mistake):
    Path("baselines").mkdir()
    Path("baselines/baseline.pb").write_text("damaged")
    Path("damaged.pb").write_text("damaged")
    before = Path(taken).read_bytes()

    assert status_of(["compare", "damaged.pb", "new.pb", "--junit", taken, mistake]) == 2
    assert Path(taken).read_bytes() == before


@pytest.mark.parametrize("report", ["terminal", "markdown", "junit", "html"])
def test_a_line_break_in_a_name_is_spelled_in_the_outcome(report, capsys):
    for file, seconds in [("old.pb", 1), ("new.pb", 2)]:
        write_run(Run({"a\nb": CaseResult("a\nb", wall_seconds=seconds)}), Path(file))
    main([*COMPARE, "--markdown=markdown", "--junit=junit", "--html=html"])
    text = capsys.readouterr().out if report == "terminal" else Path(report).read_text()

    assert r"1 case regressed: a\nb (+100%)" in text.replace("\\\\", "\\")
