"""`-` as a file name, and what a CI service would read in our output."""

import io
import re
from pathlib import Path

import pytest

from kernelgate.cli.main import main
from kernelgate.results.model import CaseResult, Run, Selection, Status
from kernelgate.results.store import read_run, write_run


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(file, seconds, name="BM_Sort", **fields):
    write_run(Run({name: CaseResult(name, wall_seconds=seconds)}, **fields), Path(file))


@pytest.fixture
def piped(monkeypatch):
    write("old.pb", 1.0)
    write("new.pb.gz", 2.0, selection=Selection(shard=(1, 1)))
    write("whole.pb", 2.0)

    def pipe(file):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path(file).read_bytes())))

    return pipe


@pytest.mark.parametrize(
    ("command", "file", "status", "printed"),
    [
        ("show -", "new.pb.gz", 0, "2.00 s"),
        ("merge -", "new.pb.gz", 0, "2.00 s"),
        ("compare old.pb -", "whole.pb", 1, "2.000"),
        ("compare - old.pb", "whole.pb", 0, "0.500"),
        ("history old.pb -", "whole.pb", 0, "in 2 runs"),
        ("compare - -", "whole.pb", 2, "only one file"),
    ],
)
def test_a_dash_is_standard_input(piped, command, file, status, printed, capsys):
    piped(file)

    assert main(command.split()) == status
    assert printed in "".join(capsys.readouterr())


def test_a_file_named_dash_can_still_be_named(piped):
    piped("whole.pb")
    write("-", 3.0)

    assert main(["convert", "./-", "-o", "copy.pb"]) == 0
    assert read_run(Path("copy.pb")).cases["BM_Sort"].wall_seconds == 3


def commands_in(text):
    lines = re.split("[\r\n]", re.sub(r"\x1b\[[0-9;]*m", "", text))
    return [line for line in lines if re.search(r"^\s*::\S.*::|##(vso|teamcity)?\[", line)]


@pytest.mark.parametrize("colour", ["", "1"])
@pytest.mark.parametrize(
    "text",
    [
        "::error::boom",
        " ::add-mask::boom",
        "a\n\t::error file=x::boom",
        "word " * 15 + "::stop-commands::boom",
        "a ##[error]boom",
        "##vso[task.complete]boom",
    ],
)
def test_no_name_or_message_becomes_a_command_of_the_log(text, colour, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", colour)
    monkeypatch.setenv("COLUMNS", "80")
    write("old.pb", 1.0, text)
    write("new.pb", 2.0, text)
    write_run(Run({"a": CaseResult("a", Status.ERROR, text)}, notes=(text,)), Path("failed.pb"))

    for words in (
        ["compare", "old.pb", "new.pb"],
        ["show", "failed.pb"],
        ["show", f"absent\r{text}"],
    ):
        main(words)
        assert commands_in("".join(printed := capsys.readouterr())) == []
        assert "boom" in "".join(printed)


def test_ordinary_colons_and_brackets_are_printed_exactly(capsys):
    name = "::fill<a::b>/test.py::test[#1]"
    write("run.pb", 1.0, name)
    main(["show", "run.pb"])

    assert f"\n{name} " in capsys.readouterr().out


@pytest.mark.parametrize("words", [["convert", "run.pb", "-o"], ["show", "run.pb", "--json"]])
def test_a_state_folder_that_an_output_makes_is_hidden_from_git(words):
    write("run.pb", 1.0)

    assert main([*words, "project/.kernelgate/deep/out.json"]) == 0
    assert Path("project/.kernelgate/.gitignore").read_text() == "*\n"
