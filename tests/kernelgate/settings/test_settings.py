import argparse
import datetime
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgate.cli.commands import run
from kernelgate.cli.options import project_from
from kernelgate.errors import KernelgateError
from kernelgate.judge.policy import Policy, Waiver
from kernelgate.report.sentences import sentences
from kernelgate.settings.policy import parse_threshold
from kernelgate.settings.project import LoggedBenchmark, Project
from kernelgate.settings.pyproject import load_project

STANDARD_TAGS = ("benchmark-test", "local", "manual", "regression-test")
EVERYTHING = """\
[tool.kernelgate]
suites = ["./benches/"]
sources = ["src/mylib"]
build = true
timeout = 20
threshold = "7.5%"
thresholds = {"^BM_Größe" = 0.25}
renames = {"BM_Old" = "BM_New"}
removed = ["BM_Gone"]
min_time = {"Disk" = 2}
gate = ["leak", "import"]

[[tool.kernelgate.waivers]]
pattern = "BM_Sort"
reason = "stable order"
expires = 2031-02-03

[[tool.kernelgate.logged]]
name = "native"
target = "//native/ops:bench"
build = "make 'a b'"
tags = ["manual", "requires-gpu-nvidia"]
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    folder = tmp_path.resolve() / "my project"
    for name in ("benches/bench_a.py", "src/mylib/__init__.py", "src/mylib/benches.py"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    monkeypatch.chdir(folder)
    return folder


def configure(root, text):
    (root / "pyproject.toml").write_text(f"[tool.kernelgate]\n{text}", encoding="utf-8")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_every_key_is_read_however_the_file_was_saved(root, encoding, line_end):
    (root / "pyproject.toml").write_bytes(EVERYTHING.replace("\n", line_end).encode(encoding))

    assert load_project() == Project(
        root=root,
        suites=("benches",),
        sources=("src/mylib",),
        build=True,
        timeout_seconds=20,
        policy=Policy(
            threshold=0.075,
            thresholds={"^BM_Größe": 0.25},
            renames={"BM_Old": "BM_New"},
            removed=("BM_Gone",),
            waivers=(Waiver("BM_Sort", "stable order", datetime.date(2031, 2, 3)),),
            min_times={"Disk": 2},
            gated=("leak", "import"),
        ),
        logged=(
            LoggedBenchmark(
                name="native",
                target="native/ops/bench",
                type="cpp_microbenchmark",
                filter="..",
                tags=(
                    "manual",
                    "requires-gpu-nvidia",
                    "benchmark-test",
                    "local",
                    "regression-test",
                ),
                build=("make", "a b"),
                requires_gpu=True,
            ),
        ),
    )


def test_a_legacy_code_page_is_named_as_the_cause(root):
    (root / "pyproject.toml").write_bytes(EVERYTHING.encode("cp1252"))

    with pytest.raises(KernelgateError, match=r"pyproject.toml.*line 7.*UTF-8"):
        load_project()


def test_the_search_passes_over_a_pyproject_without_our_table(root, monkeypatch):
    configure(root, 'suites = ["benches"]')
    (root / "src/pyproject.toml").write_text('[project]\ndependencies = ["kernelgate"]')
    monkeypatch.chdir(root / "src/mylib")

    assert load_project().root == root


def test_without_a_table_the_error_says_how_to_start(root):
    with pytest.raises(KernelgateError, match="kernelgate init"):
        load_project()


def test_commands_that_measure_nothing_need_no_table(root):
    assert load_project(required=False) == Project(root)


def test_commands_that_measure_nothing_need_no_paths(root):
    configure(root, 'suites = ["gone"]\nsources = ["lost"]\nthreshold = 0.1')

    assert load_project(required=False).policy.threshold == 0.1


def test_chosen_suites_replace_suites_and_logged_benchmarks_only(root, monkeypatch):
    (root / "pyproject.toml").write_text(EVERYTHING, encoding="utf-8")
    monkeypatch.chdir(root / "benches")

    project = load_project(["bench_a.py"])

    assert (project.suites, project.logged) == (("benches/bench_a.py",), ())
    assert (project.sources, project.policy.threshold) == (("src/mylib",), 0.075)


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ("benches", "benches"),
        ("benches.bench_a", "benches/bench_a.py"),
        ("mylib", "src/mylib"),
        ("mylib.benches", "src/mylib/benches.py"),
        ("installed_suite", "installed_suite"),
        ("json.decoder", "json.decoder"),
    ],
)
def test_a_module_becomes_a_path_only_if_it_is_the_projects_own(
    root, monkeypatch, chosen, expected
):
    installed = root / ".venv/lib/python3/site-packages"
    installed.mkdir(parents=True)
    (installed / "installed_suite.py").touch()
    monkeypatch.syspath_prepend(installed)
    monkeypatch.syspath_prepend(root / "src")

    assert load_project([chosen]).suites == (expected,)
    assert "mylib" not in sys.modules


def test_a_chosen_suite_outside_the_project_stays_absolute(root):
    outside = root.parent / "other.py"
    outside.touch()

    assert load_project(["../other.py"]).suites == (str(outside),)


@pytest.mark.parametrize("chosen", ["nowhere", "no/where.py", "json.nowhere", ""])
def test_a_chosen_suite_must_exist(root, chosen):
    with pytest.raises(KernelgateError, match="--suite"):
        load_project([chosen])


WAIVER = '[[tool.kernelgate.waivers]]\npattern = "a"\n'
LOGGED = '[[tool.kernelgate.logged]]\nname = "a"\nbuild = "make"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("treshold = 0.1", "treshold: unknown key; did you mean 'threshold'"),
        ("threshold = 5", 'threshold: 5 is ambiguous; write a percentage, as "5%"'),
        ("threshold = 1.0", "threshold: 1.0 is ambiguous"),
        ('threshold = "2,5%"', "threshold: expected"),
        ("threshold = true", "threshold: expected"),
        ("threshold = nan", "threshold: expected"),
        ("threshold = -0.1", "threshold: expected"),
        ("threshold = 5%", "not valid TOML.*line 3"),
        ('thresholds = {"(" = 0.1}', r'thresholds."\(".*not a regular expression'),
        ('thresholds = ["a"]', "thresholds: expected a table"),
        ('renames = {A.b = "c"}', "renames.A: put a name that holds a dot in quotes"),
        ('renames = {a = "b", b = "a"}', "renames.a: is renamed back"),
        ('removed = "a"', "removed: expected a list"),
        ('build = "false"', "build: expected true or false"),
        ('timeout = "5m"', "timeout: expected a positive number"),
        ("timeout = inf", "timeout: expected a positive number"),
        ("timeout = true", "timeout: expected a positive number"),
        ("min_time = 0", "min_time: expected a positive number"),
        ('min_time = "2s"', "min_time: expected a positive number"),
        ("min_time = {a = nan}", "min_time.a: expected a positive number"),
        ("min_time = {A.b = 1}", "min_time.A: put a name that holds a dot in quotes"),
        ('min_time = {"(" = 1}', "min_time.*not a regular expression"),
        ('gate = "leak"', "gate: expected a list"),
        ('gate = ["set-up"]', "gate: 'set-up' is not a warning; use import, "),
        ('sources = ["gone"]', "sources: there is no file or folder 'gone'"),
        ('sources = ["json"]', "sources: there is no file or folder 'json'"),
        ('sources = [".."]', "sources: '..' lies outside"),
        ("sources = [1]", "sources: expected a list"),
        ("[tool.kernelgate.waivers]", "waivers: .*double brackets"),
        (WAIVER + "expires = 2031-01-01", r"waivers\[0\].reason: is missing"),
        (WAIVER + 'reason = "b"', r"waivers\[0\].expires: is missing"),
        (WAIVER + 'reason = "b"\nexpires = "01/02/2031"', "not a date.*YYYY-MM-DD"),
        ('[[tool.kernelgate.logged]]\ntarget = "a"', r"logged\[0\].name: is missing"),
        ('[[tool.kernelgate.logged]]\nname = "a"\ntarget = "a"', "target: there is no file"),
        (LOGGED, r"logged\[0\].target: is missing"),
        (LOGGED + 'target = "//a/b"', "not a single target"),
        (LOGGED + 'target = "//a:all"', "not a single target"),
        (LOGGED + 'target = "//a:b."', "not a single target"),
        (LOGGED + 'target = "//a/..."', "not a single target"),
        (LOGGED + 'target = "//../a:b"', "lies outside"),
        (LOGGED + 'target = "a"\ntype = "go"', "type: expected python_benchmark or"),
        (LOGGED + 'target = "a"\nargs = "a && b"', "args: no shell reads this"),
        ((LOGGED + 'target = "a"\n') * 2, r"logged\[1\].name: 'a' is declared twice"),
    ],
)
def test_a_bad_setting_is_refused_by_name(root, text, message):
    configure(root, f'suites = ["benches"]\n{text}')

    with pytest.raises(KernelgateError, match=message):
        load_project()


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("", [], [None, None]),
        ("min_time = 0.5", [], [0.5, 0.5]),
        ("min_time = {Disk = 3, BM_D = 1}", [], [3, None]),
        ("min_time = {Disk = 3}", ["--min-time", "2"], [2, 2]),
    ],
)
def test_the_flag_then_the_first_pattern_gives_the_minimum_time(root, text, flags, expected):
    configure(root, f'suites = ["benches"]\n{text}')
    parser = argparse.ArgumentParser()
    run.add_arguments(parser)

    policy = project_from(parser.parse_args(flags)).policy

    assert [policy.min_time_for(name) for name in ("BM_Disk", "BM_Sort")] == expected


def test_a_minimum_time_that_matches_no_case_is_reported():
    policy = Policy(min_times={"Disk": 1, "Sort": 1})

    assert sentences(policy.unused(["BM_Sort"])) == ["The minimum time for 'Disk' matches no case."]


def test_a_table_that_names_no_benchmarks_is_refused(root):
    configure(root, "")

    with pytest.raises(KernelgateError, match="suites: names no benchmarks"):
        load_project()


@pytest.mark.parametrize("target", ["//benches:bench_a", "benches/bench_a.py"])
def test_a_python_target_is_known_by_its_file(root, target):
    configure(root, f'logged = [{{name = "a", target = "{target}"}}]')

    assert load_project().logged == (
        LoggedBenchmark("a", "benches/bench_a.py", "python_benchmark", tags=STANDARD_TAGS),
    )


@given(st.integers(1, 999))
def test_a_percentage_and_its_fraction_agree(per_mille):
    percentage = parse_threshold(f"{per_mille / 10}%", "threshold")

    assert percentage == pytest.approx(parse_threshold(per_mille / 1000, "threshold"))


def test_a_name_may_be_in_any_script(root):
    name = "می\u200cشود"
    configure(root, f'logged = [{{name = "{name}", target = "benches/bench_a.py"}}]')

    assert load_project().logged[0].name == name


def test_a_pasted_character_that_breaks_the_toml_is_located(root):
    configure(root, 'suites =\xa0["benches"]')

    with pytest.raises(KernelgateError, match="line 2, column 9"):
        load_project()
