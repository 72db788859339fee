"""An edit to [tool.kernelgate] is a change like any other: it cannot hide a case or a slowdown."""

import pytest

pytestmark = pytest.mark.slow

# Prints Go's format for each name that the filter selects. `build` says how long they take.
PROGRAM = """\
#!/bin/sh
for name in BenchmarkA BenchmarkB; do
  if echo $name | grep -q -e "${1#*=}"; then echo "$name 1 $(cat nanoseconds) ns/op"; fi
done
"""
SUITES = '[tool.kernelgate]\nsuites = ["benches"]\nsources = ["src/mylib"]\n'
LOGGED = """
[[tool.kernelgate.logged]]
name = "native"
target = "program"
build = ["sh", "-c", "echo 100 >nanoseconds"]
"""
MORE = """
from kernelgate import benchmark

@benchmark(manual_time=True)
def BM_More(state):
    for count in state.batches():
        state.set_iteration_time(count * 1e-3)
"""


@pytest.fixture
def logged(project):
    project.write("program", PROGRAM)
    (project.root / "program").chmod(0o755)
    project.configure(LOGGED)
    project.commit()
    return project


def against_head(project, *words, status):
    project.gate("compare", "--against=HEAD", *words, status=status)
    return project.verdicts()


@pytest.mark.parametrize("setting", ['filter = "A"', 'args = "--benchmark_filter=A"'])
def test_a_case_that_a_narrowed_filter_drops_is_missing(logged, setting):
    logged.configure(setting)

    verdicts = against_head(logged, "--benchmarks=native", status=2)

    assert verdicts == {"BenchmarkA": "unchanged", "BenchmarkB": "missing"}


def test_a_slower_build_command_is_a_regression(logged):
    logged.write("pyproject.toml", SUITES + LOGGED.replace("100", "200"))

    assert against_head(logged, "--benchmarks=native", status=1)["BenchmarkA"] == "regressed"


def test_a_moved_target_with_a_declared_new_name_is_compared(logged):
    logged.git("mv", "program", "moved")
    settings = LOGGED.replace("program", "moved").replace("native", "ops")
    logged.write("pyproject.toml", SUITES + 'renames = {native = "ops"}' + settings)

    assert against_head(logged, "--benchmarks=ops", status=0)["BenchmarkA"] == "unchanged"


def test_the_last_logged_benchmark_is_missing_when_deleted(logged):
    logged.write("pyproject.toml", SUITES)

    assert against_head(logged, status=2) == {"BM_Library": "unchanged", "native": "missing"}


def test_a_logged_benchmarks_name_declares_all_its_cases_removed(logged):
    logged.gate("baseline")
    logged.write("pyproject.toml", SUITES + 'removed = ["native"]')

    output = logged.gate("compare")

    assert logged.verdicts()["BenchmarkB"] == "missing"
    assert "matches no case" not in output


def test_the_suite_option_chooses_for_both_sides(logged):
    assert against_head(logged, "--suite=benches", status=0) == {"BM_Library": "unchanged"}


@pytest.mark.parametrize(
    ("file", "before", "after"),
    [
        ("more/bench_more.py", '"benches", "more"', '"benches"'),
        ("benches/bench_more.py", '"benches"', '"benches/bench_it.py"'),
        ("more/bench_more.py", '"benches", "more.bench_more"', '"benches"'),
        ("../site/installed.py", '"benches", "installed"', '"benches"'),
    ],
)
def test_the_cases_of_a_dropped_suite_are_missing(project, file, before, after):
    project.environment["PYTHONPATH"] = str(project.root.parent / "site")
    project.write(file, MORE)
    project.write("pyproject.toml", SUITES.replace('"benches"', before))
    project.commit()
    project.write("pyproject.toml", SUITES.replace('"benches"', after))

    assert against_head(project, "--benchmarks=More", status=2) == {"BM_More": "missing"}


def test_a_suite_that_moved_is_compared(project):
    project.git("mv", "benches", "speed")
    project.write("pyproject.toml", SUITES.replace("benches", "speed"))

    assert against_head(project, status=0) == {"BM_Library": "unchanged"}


def test_bisect_follows_a_case_of_a_logged_benchmark(logged):
    logged.write("pyproject.toml", SUITES + LOGGED.replace("100", "200"))
    logged.commit()
    slow = logged.git("rev-parse", "--short=7", "HEAD").strip()

    assert slow in logged.gate("bisect", "BenchmarkA", "--good=HEAD~1")


def test_a_program_that_git_ignores_serves_for_run_and_never_for_an_old_side(project):
    project.write(".gitignore", "program")
    project.write("program", "#!/bin/sh\necho BenchmarkA 1 100 ns/op\n")
    (project.root / "program").chmod(0o755)
    project.configure('logged = [{name = "native", target = "program"}]')
    project.commit()

    assert "BenchmarkA" in project.gate("run", "--benchmarks=native")
    output = project.gate("compare", "--against=HEAD", "--benchmarks=native", status=2)
    assert "build" in output


def test_a_python_target_imports_what_its_build_made_and_its_own_sides_code(project):
    project.write("bench.py", "import made, unlisted\nprint(f'BenchmarkA 1 {unlisted.NS} ns/op')")
    project.write("lib/unlisted.py", "NS = 100")
    project.environment["PYTHONPATH"] = str(project.root / "lib")
    project.configure('logged = [{name = "py", target = "bench.py", build = "touch made.py"}]')
    project.commit()
    project.write("lib/unlisted.py", "NS = 200")

    project.gate("compare", "--against=HEAD", "--benchmarks=py", status=1)

    assert project.verdicts() == {"BenchmarkA": "regressed"}


def test_a_suite_that_the_revision_had_but_did_not_list_is_compared_by_todays(project):
    project.write("more/bench_more.py", "raise RuntimeError('not ready')")
    project.commit()
    project.write("more/bench_more.py", MORE)
    project.write("pyproject.toml", SUITES.replace('"benches"', '"benches", "more"'))

    assert against_head(project, status=0) == {"BM_Library": "unchanged", "BM_More": "unchanged"}
