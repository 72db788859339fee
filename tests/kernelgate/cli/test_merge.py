import gzip
import json
from dataclasses import replace
from pathlib import Path

import pytest

from kernelgate.cli.main import main
from kernelgate.judge import why
from kernelgate.judge.comparison import Comparison
from kernelgate.judge.model import CaseComparison, Caution, Evidence, Verdict
from kernelgate.report.json_report import comparison_to_json
from kernelgate.results.model import (
    CaseResult,
    Interval,
    Machine,
    Run,
    Selection,
    SourceIdentity,
    Status,
)
from kernelgate.results.store import read_run, write_run


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def results(number, **fields):
    name = f"case{number}"
    run = Run(
        {name: CaseResult(name, wall_seconds=1.0)},
        start_time=1e9 - number,
        source=SourceIdentity({"src": "a" * 40}),
        selection=Selection(shard=(number, 2), shard_plan="plan"),
        controls={"spin": (float(number),)},
        paired_with="baseline",
    )
    write_run(replace(run, **fields), Path(f"{number}.pb"))
    return f"{number}.pb"


def report(number, verdict=Verdict.UNCHANGED, **fields):
    case = CaseComparison(f"case{number}", verdict)
    if verdict is not Verdict.NEW:
        case = replace(case, interval=Interval(1, 0.99, 1.01), evidence=Evidence.PAIRED)
    selection = Selection(shard=(number, 2), shard_plan="plan")
    comparison = Comparison((case,), notes=(why.Quoted("Said twice."),), selection=selection)
    Path(f"{number}.json").write_text(comparison_to_json(replace(comparison, **fields)))
    return f"{number}.json"


def died(message):
    return {"selection": None, "cases": (), "errors": (why.Quoted(message),)}


def latest_outcome():
    return json.loads(Path(".kernelgate/compare.json").read_text())["outcome"]


def test_results_and_comparisons_are_joined_in_one_call():
    files = [results(2), report(2, Verdict.REGRESSED), results(1), report(1)]

    assert main(["merge", *files, "-o", "all.pb", "--json=all.json", "--record=nights"]) == 1
    run, document = read_run(Path("all.pb")), json.loads(Path("all.json").read_text())
    assert list(run.cases) == ["case1", "case2"]
    assert (run.selection, run.start_time) == (Selection(), 1e9 - 2)
    assert run.controls == {"spin": (1.0, 2.0)}
    assert [read_run(path) for path in Path("nights").iterdir()] == [run]
    assert [case["name"] for case in document["cases"]] == ["case2", "case1"]
    assert document["notes"] == ["Said twice."]


@pytest.mark.parametrize(
    ("first", "second", "fields", "status"),
    [
        (Verdict.UNCHANGED, Verdict.NEW, {}, 0),
        (Verdict.NEW, Verdict.NEW, {}, 2),
        (Verdict.REGRESSED, Verdict.FAILED, {}, 2),
        (Verdict.UNCHANGED, Verdict.UNCHANGED, {"errors": (why.Quoted("It broke."),)}, 2),
        (Verdict.UNCHANGED, Verdict.UNCHANGED, {"incomparable": (why.Quoted("Another CPU."),)}, 3),
    ],
)
def test_the_status_is_that_of_the_whole(first, second, fields, status):
    assert main(["merge", report(1, first), report(2, second, **fields)]) == status


def test_shards_of_unlike_machines_do_not_pass_for_either():
    main(["merge", results(1, machine=Machine("Xeon")), results(2, machine=Machine("EPYC"))])

    assert read_run(Path(".kernelgate/results.pb")).machine.cpu == "Xeon + EPYC"


@pytest.mark.parametrize(
    "fields", [{"complete": False}, {"cases": {"x": CaseResult("x", Status.ERROR, "raised")}}]
)
def test_a_shard_that_went_wrong_is_kept_and_fails_the_merge(fields):
    assert main(["merge", results(1), results(2, **fields), "-o", "all.pb"]) == 2
    assert read_run(Path("all.pb")).complete == fields.get("complete", True)


@pytest.mark.parametrize(
    ("shard", "fields", "complaint"),
    [
        (results, {"selection": Selection()}, "not a shard"),
        (results, {"selection": Selection(shard=(1, 2), shard_plan="plan")}, "1/2 is repeated"),
        (results, {"selection": Selection(shard=(2, 3), shard_plan="plan")}, "number of shards"),
        (
            results,
            {"selection": Selection(shard=(2, 2), shard_plan="other")},
            "source, baseline or",
        ),
        (results, {"selection": Selection("x", shard=(2, 2), shard_plan="plan")}, "selection"),
        (results, {"source": SourceIdentity({"src": "b" * 40})}, "source"),
        (results, {"paired_with": "other"}, "baseline"),
        (results, {"cases": {"case1": CaseResult("case1", wall_seconds=1)}}, "case1 is in both"),
        (report, {"baseline": "other.pb"}, "baseline"),
        (report, {"strict": True}, "--strict"),
        (report, {"selection": Selection(shard=(3, 2), shard_plan="plan")}, "3/2"),
        (report, died("Died."), "Died."),
    ],
)
def test_mismatched_shards_are_refused(shard, fields, complaint, capsys):
    assert main(["merge", shard(1), shard(2, **fields)]) == 2
    assert complaint in capsys.readouterr().err
    assert not Path(".kernelgate/results.pb").exists()
    assert latest_outcome() == "error"


def test_no_report_says_pass_when_a_shard_ended_early():
    assert main(["merge", results(1), results(2, complete=False), report(1), report(2)]) == 2
    assert latest_outcome() == "error"


def test_a_refusal_spares_a_shard_that_is_the_latest_comparison():
    Path(".kernelgate").mkdir()
    Path(report(1)).rename(".kernelgate/compare.json")

    assert main(["merge", ".kernelgate/compare.json"]) == 2
    assert latest_outcome() == "pass"


def test_a_missing_shard_is_named_before_anything_is_written(capsys):
    assert main(["merge", results(1), results(2), report(1), "-o", "all.pb"]) == 2
    assert "comparisons are missing shard 2/2" in capsys.readouterr().err
    assert not Path("all.pb").exists()


def test_a_truncated_comparison_is_named(capsys):
    path = Path(report(2))
    path.write_text(path.read_text()[:-20])

    assert main(["merge", report(1), str(path)]) == 2
    assert "2.json: it is not a whole comparison" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("shard", "flag", "complaint"),
    [
        (results, "--html=r.html", "JSON reports too"),
        (report, "--record=nights", "result files too"),
        (results, "--output=1.pb", "would be lost"),
        (report, "--json=1.json", "would be lost"),
    ],
)
def test_an_output_that_cannot_be_made_is_refused(shard, flag, complaint, capsys):
    assert main(["merge", shard(1), shard(2), flag]) == 2
    assert complaint in capsys.readouterr().err


def test_merging_the_same_shards_again_records_no_second_run():
    main(["merge", results(1), results(2), "--record=nights"])
    main(["merge", "2.pb", "1.pb", "--record=nights"])

    assert len(list(Path("nights").iterdir())) == 1


@pytest.mark.parametrize("taken", ["1.pb", "2.json", "all.pb"])
def test_a_report_replaces_no_input_or_output(taken, capsys):
    files = [results(1), results(2), report(1), report(2)]

    assert main(["merge", *files, "-o", "all.pb", "--junit", taken]) == 2
    assert "would be lost" in capsys.readouterr().err


def test_the_reason_of_every_failed_shard_is_passed_on():
    files = [results(1), report(1, **died("No disk.")), report(2, **died("No lib."))]

    assert main(["merge", *files, "--junit=r.xml"]) == 2
    assert "1.json compared nothing: No disk.\n2.json compared nothing: No lib." in (
        Path("r.xml").read_text()
    )


def test_a_pattern_that_matched_no_shard_is_explained():
    assert main(["merge", "shards/*", "--markdown=r.md"]) == 2
    assert "no shard left a result" in Path("r.md").read_text()


def test_a_shard_that_is_taken_for_the_report_is_kept():
    assert main(["merge", "--json", report(1), report(2)]) == 2
    assert main(["merge", "1.json", "2.json"]) == 0


@pytest.mark.parametrize(
    ("python", "status"), [("CPython 3.11.17", 0), ("CPython 3.12.7", 2), ("PyPy 3.11.7", 2)]
)
def test_shards_may_differ_in_pythons_patch_level_only(python, status):
    files = [results(1, python="CPython 3.11.7"), results(2, python=python)]

    assert main(["merge", *files, "--record=nights"]) == status
    notes = [note for path in Path().glob("nights/*") for note in read_run(path).notes]
    said = f"The shards ran on different versions of Python: CPython 3.11.7, {python}."
    assert notes == [said] * (status == 0)


def test_a_comparison_that_was_saved_again_and_gzipped_is_merged():
    text = Path(report(2, Verdict.REGRESSED)).read_text()
    Path("2.json").write_bytes(gzip.compress(text.replace("\n", "\r\n").encode("utf-16")))

    assert main(["merge", report(1), "2.json"]) == 1


def test_the_warnings_of_every_shard_reach_the_whole():
    slow_import, leak = (Caution(kind, why.Quoted(f"the {kind}")) for kind in ("import", "leak"))
    leaky = CaseComparison("b", Verdict.UNCHANGED, evidence=Evidence.PAIRED, warnings=(leak,))
    files = [report(1, warnings=(slow_import,)), report(2, cases=(leaky,), warnings=(slow_import,))]

    assert main(["merge", *files, "--json=all.json"]) == 0
    document = json.loads(Path("all.json").read_text())
    assert document["warnings"] == [{"kind": "import", "message": "the import"}]
    assert [case.get("warnings") for case in document["cases"]] == [
        None,
        [{"kind": "leak", "message": "the leak"}],
    ]
