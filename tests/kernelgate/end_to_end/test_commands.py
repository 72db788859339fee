"""Whole commands are cases. Each writes down which code it ran, since times prove nothing here."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgate.errors import KernelgateError
from kernelgate.measure.rounds import Plan, Rounds
from kernelgate.results.model import Status
from kernelgate.settings.commands import files_run_by, read_command
from kernelgate.settings.pyproject import load_project
from kernelgate.settings.table import parse_settings
from tests.pythons import bare_environment
from tests.sides import both_sides

pytestmark = pytest.mark.slow

SETTINGS = '[tool.kernelgate]\nsources = ["src/mylib"]\n'
TELL = "import mylib, sys; print(mylib.ANSWER, file=open(sys.argv[1], 'a'))"


def declared(**commands):
    return "".join(
        f"[[tool.kernelgate.commands]]\nname = '{name}'\nrun = {json.dumps(words)}\n"
        for name, words in commands.items()
    )


def loaded(project):
    with contextlib.chdir(project.root):
        return load_project()


def beside_head(project):
    """Return the old and the new result of each case, after one short round."""
    settings = loaded(project)
    sides = both_sides(settings)
    with Rounds(settings, sides) as rounds:
        old, new = rounds.discover()
        plans = [Plan(name, (old[name], new[name])) for name in new]
        return {it.plan.name: [s[0].result for s in it.sides] for it in rounds.run(plans)}


def program(project, name, text):
    project.write(name, text)
    (project.root / name).chmod(0o755)


def test_each_side_runs_its_own_code_however_the_command_starts(project, tmp_path):
    packages = bare_environment(project.root / ".venv")
    (packages / "editable.pth").write_text(str(project.root / "src"))
    program(project, ".venv/bin/entry", f"#!{project.root}/.venv/bin/python\n{TELL}")
    project.write("src/mylib/__main__.py", TELL)
    starts = {
        "statement": ["{python}", "-c", TELL],
        "module": ["python", "-m", "mylib"],
        "entry": ["entry"],
        "script": ["{python}", "-W", "error", "tools/tell.py"],
        "shell": ["tools/tell.sh"],
    }
    commands = {name: [*words, str(tmp_path / name)] for name, words in starts.items()}
    project.write("pyproject.toml", f'{SETTINGS}python = ".venv"\n{declared(**commands)}')
    for answer in (1, 2):
        project.commit()
        project.library(answer=answer)
        project.write("tools/tell.py", TELL.replace("mylib.ANSWER", str(answer)))
        program(project, "tools/tell.sh", f'#!/bin/sh\necho {answer} >> "$1"\n')

    results = beside_head(project)

    for name in starts:
        assert [(it.status, it.message) for it in results[name]] == [(Status.TIMED, "")] * 2
        assert set((tmp_path / name).read_text().split()) == {"1", "2"}, name
    assert not list((project.root / "src").rglob("__pycache__"))


def test_a_command_that_fails_says_how(project):
    project.configure(
        declared(
            status=["sh", "-c", "echo first >&2; echo 'no input' >&2; exit 3"],
            signal=["sh", "-c", "kill -s KILL $$"],
            absent=["no-such-program-anywhere"],
            no_shell=["sh", "-c", 'test "$0" = "a;b *"', "a;b *"],
        )
    )

    with project.rounds() as run:
        results = run("status", "signal", "absent", "no_shell")

    assert {name: it.message for name, it in results.items()} == {
        "status": "it exited with status 3: no input",
        "signal": "it was killed by SIGKILL",
        "absent": "there is no program 'no-such-program-anywhere' that may be run",
        "no_shell": "",
    }


def test_only_a_new_command_may_fail_on_the_old_side(project):
    words = ["sh", "-c", "test -f src/mylib/added.py"]
    project.write("pyproject.toml", SETTINGS + declared(known=words))
    project.commit()
    project.configure(declared(added=words))
    project.write("src/mylib/added.py", "")

    statuses = {name: [it.status for it in both] for name, both in beside_head(project).items()}

    assert statuses == {
        "known": [Status.ERROR, Status.TIMED],
        "added": [Status.SKIPPED, Status.TIMED],
    }


def test_code_outside_the_sources_is_replayed_for_a_command(project):
    project.write("helper.py", "")
    project.write("pyproject.toml", SETTINGS + declared(it=["{python}", "-c", "import helper"]))
    project.commit()
    project.write("helper.py", "raise SystemExit(1)")

    assert [side.status for side in beside_head(project)["it"]] == [Status.TIMED, Status.ERROR]


def test_a_command_cannot_take_the_name_of_a_case(project):
    project.configure(declared(BM_Library=["true"]))

    with pytest.raises(KernelgateError, match="both named 'BM_Library'"), project.rounds():
        pass


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (declared(it="python -c pass"), "a list of words"),
        (declared(it=[]), "names no program"),
        (declared(it=["{python} -c pass"]), "give each word its own quotes"),
        (declared(it=["a\0"]), "null character"),
        (declared(it=["{python}", "-BI", "-c", "pass"]), "same installed code on both sides"),
        (declared(it=["true"]) * 2, "declared twice"),
        (declared(it=["true"]) + "shell = true", "shell"),
    ],
)
def test_a_bad_declaration_is_named(project, text, message):
    project.configure(text)

    with pytest.raises(KernelgateError, match=message):
        loaded(project)


@pytest.mark.parametrize(
    ("words", "files"),
    [
        (["{python}", "-BX", "dev", "./it.py"], ["it.py"]),
        (["{python}", "-WIgnore", "it.py", "-I"], ["it.py"]),
        (["{python}", "-Bm", "it.py"], []),
        (["./it.py"], ["it.py"]),
        (["it.py"], []),
    ],
)
def test_the_file_that_a_command_runs_is_a_source(tmp_path, words, files):
    (tmp_path / "it.py").touch()
    [table] = parse_settings(declared(it=words).encode(), "").tables("commands")

    assert list(files_run_by(dict([read_command(table)]), tmp_path)) == files


@given(st.lists(st.text("-cmWXI./\n é", max_size=4) | st.just("{python}"), max_size=4))
def test_any_words_are_kept_or_refused(words):
    [table] = parse_settings(declared(it=words).encode(), "").tables("commands")

    with contextlib.suppress(KernelgateError):
        assert read_command(table) == ("it", tuple(words))
