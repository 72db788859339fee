"""asv and pytest suites through the real command. Their own timers read a simulated clock."""

import importlib.util
import subprocess
import sys
import textwrap

import pytest

from kernelgate.results.model import PEAK_MEMORY, Status
from kernelgate.results.store import read_run

pytestmark = pytest.mark.slow

LIBRARY = """
import time
now = 0.0

def clock():
    return now

def work(units=1):
    global now
    time.sleep(0.002)
    now += units * {seconds}
    return units
"""


def write(project, name, text):
    project.write(name, textwrap.dedent(text))


def adopt(project, suite, settings=""):
    project.git("rm", "-rq", "benches")
    text = f'[tool.kernelgate]\nsuites = ["{suite}"]\nsources = ["src/mylib"]\n'
    project.write("pyproject.toml", text + textwrap.dedent(settings))
    set_cost(project, 1e-3)


def set_cost(project, seconds):
    project.write("src/mylib/__init__.py", LIBRARY.format(seconds=seconds))


def results(project, *words, status=0):
    project.gate("run", *words, status=status)
    return read_run(project.root / ".kernelgate/results.pb").cases


def endings(cases):
    ended = (Status.ERROR, Status.SKIPPED)
    return {name: (it.status, it.message) for name, it in cases.items() if it.status in ended}


def test_asv_cases_have_the_names_of_its_result_files(project):
    adopt(project, "asv:benchmarks")
    write(project, "benchmarks/__init__.py", "def time_top(): pass")
    write(project, "benchmarks/no_package/left_out.py", "def time_it(): pass")
    write(project, "benchmarks/inner/__init__.py", "")
    write(
        project,
        "benchmarks/inner/many.py",
        """
        import abc

        class _Base:
            params = ([1, "a"], [None])
            def time_inherited(self, x, y): pass

        class Child(_Base):
            def timed(self): pass

        class Abstract(abc.ABC):
            @abc.abstractmethod
            def time_it(self): pass

        def TimeCamel(x): pass
        TimeCamel.params = [object(), object(), "two\\nlines"]

        def anything(): pass
        anything.benchmark_name = "my.track_name"
        """,
    )

    assert set(project.gate("list").splitlines()) == {
        "time_top",
        "inner.many.Child.time_inherited(1, None)",
        "inner.many.Child.time_inherited('a', None)",
        "inner.many.TimeCamel(<object object> (0))",
        "inner.many.TimeCamel(<object object> (1))",
        r"inner.many.TimeCamel('two\nlines')",
        "my.track_name",
    }


def test_asv_hooks_run_at_every_level_and_before_every_call(project):
    adopt(project, "asv:benchmarks")
    write(project, "asv.conf.json", '{"matrix": {"env": {"ENGINE": ["fast", "plain"]}}}')
    write(
        project,
        "benchmarks/hooks.py",
        """
        import gc, os, pathlib, mylib
        timer = mylib.clock
        log, caches = [], []
        assert os.environ["ASV"] == "true" and os.environ["ENGINE"] == "fast"
        assert pathlib.Path(os.environ["ASV_CONF_DIR"], "asv.conf.json").exists()

        def setup(cache, size): log.append("module")
        def teardown(cache, size):
            assert log[-3:] == ["call", "function ends", "class ends"], log
            log.clear()

        class Suite:
            params = [1, 3]
            number = 1

            def setup_cache(self):
                caches.append(1)
                pathlib.Path("made").write_text("by the cache")
                return {"sizes": set()}

            def setUp(self, cache, size):
                log.append("class")
                mylib.work(100)

            def teardown(self, cache, size): log.append("class ends")

            def time_it(self, cache, size):
                assert log == ["module", "class", "function"], log
                cache["sizes"].add(size)
                assert cache == {"sizes": {size}} and not caches and not gc.isenabled()
                assert pathlib.Path("made").read_text() == "by the cache"
                log.append("call")
                mylib.work(size)

            time_it.setup = lambda cache, size: log.append("function")
            time_it.teardown = lambda cache, size: log.append("function ends")
        """,
    )

    seconds = {name: case.wall_seconds for name, case in results(project).items()}

    expected = {"hooks.Suite.time_it(1)": 1e-3, "hooks.Suite.time_it(3)": 3e-3}
    assert seconds == pytest.approx(expected)
    assert not (project.root / "made").exists()
    assert "also has ENGINE=plain" in project.gate("list")


def test_asv_measures_other_things_than_a_loop(project):
    adopt(project, "asv:benchmarks")
    write(
        project,
        "benchmarks/kinds.py",
        '''
        def track_count(): return 42
        track_count.unit, track_count.version = "nodes", 7

        def track_timed(): return {"samples": [1, 9, 2], "number": 1}

        def peakmem_small(): pass
        def peakmem_large(): b"x" * (64 << 20)
        def mem_list(): return [None] * 1000

        def timeraw_import():
            return """
            assert "mylib" not in sys.modules and os.environ["GIVEN"] == "1"
            import mylib
            """, "import os, sys"
        timeraw_import.env = {"GIVEN": 1}
        ''',
    )

    cases = results(project)

    tracked = cases["kinds.track_count"]
    assert (tracked.metrics["value"].value, tracked.label, tracked.version) == (42, "nodes", "7")
    assert cases["kinds.track_timed"].metrics["value"].value == 2
    small, large = (cases[f"kinds.peakmem_{it}"].metrics[PEAK_MEMORY] for it in ("small", "large"))
    assert (large.value - small.value, large.unit) == (pytest.approx(64 << 20, rel=0.05), "B")
    assert cases["kinds.timeraw_import"].status is Status.TIMED
    assert not list(project.root.glob("src/**/__pycache__"))
    if importlib.util.find_spec("pympler"):
        assert 8000 < cases["kinds.mem_list"].metrics["size_bytes"].value < 8200
    else:
        assert "need the package pympler" in cases["kinds.mem_list"].message


def test_peak_memory_is_measured_where_the_high_water_mark_cannot_be_reset(project):
    """As under gVisor."""
    adopt(project, "asv:benchmarks")
    write(
        project,
        "benchmarks/kinds.py",
        """
        import sys
        sys.modules["kernelgate.worker.memory"].reset_high_water_mark = lambda pid="self": False

        def peakmem_small(): b"x" * (64 << 20)
        def peakmem_large(): b"x" * (320 << 20)
        """,
    )

    small, large = (case.metrics[PEAK_MEMORY].value for case in results(project).values())

    assert abs(large - small) == pytest.approx(256 << 20, rel=0.1)


def test_an_asv_case_that_cannot_run_is_listed_with_the_reason(project):
    adopt(project, "asv:benchmarks")
    write(project, "benchmarks/broken.py", "import absent_module")
    write(
        project,
        "benchmarks/m.py",
        """
        import time
        class SkipNotImplemented(NotImplementedError): pass

        class NoGpu:
            def setup(self): raise NotImplementedError("no GPU")
            def time_it(self): pass

        class NoInstance:
            def __init__(self): raise ValueError("not made")
            def time_it(self): pass

        def time_late(): raise SkipNotImplemented("not yet")
        def time_marked(): pass
        time_marked.skip_benchmark = True
        def time_some(x): pass
        time_some.params, time_some.skip_params = [1], [(1,)]
        def time_none(x): pass
        time_none.params = [[]]
        def track_nan(): return float("nan")
        def timeraw_wrong(): return "1 / 0"
        def timeraw_leaving(): return "print(1); raise SystemExit"
        def time_stuck(): time.sleep(1000)
        time_stuck.timeout = 0.1
        """,
    )

    ended = endings(results(project, status=2))

    expected = {
        "benchmarks/broken.py": (Status.ERROR, "No module named 'absent_module'"),
        "m.NoGpu.time_it": (Status.SKIPPED, "no GPU"),
        "m.NoInstance.time_it": (Status.ERROR, "ValueError: not made"),
        "m.time_late": (Status.SKIPPED, "not yet"),
        "m.time_marked": (Status.SKIPPED, "skip_benchmark"),
        "m.time_some(1)": (Status.SKIPPED, "skip_params"),
        "m.time_none": (Status.SKIPPED, "is empty"),
        "m.track_nan": (Status.SKIPPED, "NaN"),
        "m.timeraw_wrong": (Status.ERROR, "ZeroDivisionError"),
        "m.timeraw_leaving": (Status.ERROR, "before the time was read"),
        "m.time_stuck": (Status.ERROR, "timed out after 0.1 s; its `timeout`"),
    }
    require_endings(ended, expected)


def require_endings(ended, expected):
    assert ended.keys() == expected.keys()
    for name, (status, words) in expected.items():
        assert ended[name][0] is status, (name, ended[name])
        assert words in ended[name][1], (name, ended[name])


def test_pytest_runs_the_tests_whatever_the_projects_options(project):
    options = "--cov=mylib -n 2 --benchmark-disable -m 'not benchmark' --strict-markers -p extra"
    options += " --count 3 --benchmark-size=4 --benchmark-columns min"
    adopt(project, "pytest:tests/bench", f'[tool.pytest.ini_options]\naddopts = "{options}"\n')
    project.environment["PYTEST_ADDOPTS"] = "--collect-only"
    write(project, "tests/bench/extra.py", "import pytest\n@pytest.fixture\ndef two(): return 2")
    write(
        project,
        "conftest.py",
        """
        import asyncio, inspect, os, pytest
        made = []

        @pytest.fixture(scope="session")
        def once():
            made.append(1)
            os.environ["FROM_FIXTURE"] = "1"
            yield made
            open("torn down", "w").close()

        def pytest_addoption(parser):
            parser.addoption("--count")
            parser.addoption("--benchmark-size")

        def pytest_configure(config):
            assert (config.option.count, config.option.benchmark_size) == ("3", "4")

        @pytest.fixture(params=[1, 3])
        def size(request): return request.param

        def pytest_pyfunc_call(pyfuncitem):
            if inspect.iscoroutinefunction(pyfuncitem.obj):
                asyncio.run(pyfuncitem.obj())
                return True
        """,
    )
    write(
        project,
        "tests/bench/test_it.py",
        """
        import os, pytest, mylib
        timed = pytest.mark.benchmark(timer=mylib.clock, group="g")

        def test_no_benchmark(): raise SystemExit

        @timed
        def test_call(benchmark, size, once):
            assert benchmark(mylib.work, units=size) == size
            assert once == [1] and os.environ["FROM_FIXTURE"]
            benchmark.extra_info.update(size=size, mode="fast", ms=benchmark.stats["mean"] * 1e3)

        @timed
        class TestClass:
            def test_decorator(self, benchmark, two):
                @benchmark
                def _(): mylib.work(two)

            async def test_marker_only(self): mylib.work(4)

        @timed
        def test_pedantic(benchmark):
            log = []
            def setup():
                mylib.work(100)
                return (5,), {}
            result = benchmark.pedantic(
                mylib.work, setup=setup, teardown=log.append, rounds=2, warmup_rounds=1
            )
            assert (result, log) == (5, [5, 5, 5])

        def in_a_helper(benchmark):
            items = []
            exactly = getattr(benchmark, "pedantic")
            exactly(lambda: mylib.work(items.pop()), setup=lambda: items.append(6))

        @timed
        def test_helper(benchmark): in_a_helper(benchmark)
        """,
    )

    cases = {
        name.removeprefix("tests/bench/test_it.py::"): it for name, it in results(project).items()
    }

    assert {name: case.wall_seconds * 1e3 for name, case in cases.items()} == pytest.approx(
        {
            "test_call[1]": 1,
            "test_call[3]": 3,
            "TestClass::test_decorator": 2,
            "TestClass::test_marker_only": 4,
            "test_pedantic": 5,
            "test_helper": 6,
        }
    )
    case = cases["test_call[3]"]
    assert (case.tags, case.label) == (("g",), "group=g, mode=fast")
    assert (case.metrics["size"].value, case.metrics["ms"].value) == pytest.approx((3, 3))
    assert (project.root / "torn down").exists()
    assert not [*project.root.glob("tests/**/__pycache__"), *project.root.glob(".pytest_cache")]


def test_a_pytest_case_that_cannot_run_is_listed_with_the_reason(project):
    write(project, "b/test_broken.py", "import absent_module")
    write(project, "b/test_optional.py", "import pytest\npytest.importorskip('absent_module')")
    write(
        project,
        "b/test_m.py",
        """
        import pytest
        def test_wrong(benchmark): assert benchmark(int) == 1, "not one"
        @pytest.mark.skip(reason="no GPU")
        def test_skipped(benchmark): pass
        @pytest.mark.xfail(reason="known")
        def test_expected(benchmark): 1 / 0
        def test_unused(benchmark): pass
        def test_lacking(benchmark, absent): pass
        """,
    )

    ended = endings(results(project, "--suite=pytest:b", status=2))

    expected = {
        "b/test_broken.py": (Status.ERROR, "No module named 'absent_module' (b/test_broken.py:1)"),
        "b/test_optional.py": (Status.SKIPPED, "could not import 'absent_module'"),
        "b/test_m.py::test_wrong": (Status.ERROR, "AssertionError: not one (b/test_m.py:3)"),
        "b/test_m.py::test_skipped": (Status.SKIPPED, "no GPU"),
        "b/test_m.py::test_expected": (Status.SKIPPED, "expected to fail: known"),
        "b/test_m.py::test_unused": (Status.SKIPPED, "did not call the benchmark fixture"),
        "b/test_m.py::test_lacking": (Status.ERROR, "no fixture named 'absent'"),
    }
    require_endings(ended, expected)


def test_bad_and_excluded_files_block_nothing_else(project):
    adopt(project, "pytest:b", 'exclude = ["b/gpu/", "test_hangs", "huge"]\n')
    write(project, "b/test_crashes.py", "import os\nos._exit(3)")
    write(project, "b/test_exits.py", "raise SystemExit(4)")
    write(project, "b/test_hangs.py", "import time\ntime.sleep(1000)")
    write(project, "b/gpu/conftest.py", "import absent_module")
    write(
        project,
        "b/test_m.py",
        """
        def test_huge(benchmark): pass
        def test_lazy(benchmark): benchmark(lambda: (n for n in "ab"))
        def test_once(benchmark):
            calls = []
            benchmark(calls.append, 1)
            assert calls == [1]
        """,
    )

    listed = project.gate("list", status=2)
    ran = " ".join(project.gate("run", "--quick", status=2).split())

    assert listed.startswith("b/test_m.py::test_lazy\nb/test_m.py::test_once\n")
    for output in (listed, ran):
        assert "leaves out 1 case(s) and 2 file(s)" in output
        assert "b/test_crashes.py: it cannot be imported" in output
        assert "b/test_exits.py: it cannot be imported: SystemExit: 4" in output
    assert "4 cases: 2 failed, 2 ran" in ran
    assert "nothing consumes it" in ran
    assert not list(project.root.glob(".kernelgate/*.pb"))


def test_a_pytest_suite_is_replayed_from_a_baseline_with_its_conftest(project):
    adopt(project, "pytest:bench")
    write(project, "conftest.py", "import pytest\n@pytest.fixture\ndef size(): return 1")
    write(
        project,
        "bench/test_it.py",
        """
        import pytest, mylib
        @pytest.mark.benchmark(timer=mylib.clock)
        def test_it(benchmark, size): benchmark(mylib.work, size)
        """,
    )
    project.commit()
    project.gate("run", "--output=old.json")
    set_cost(project, 2e-3)
    project.configure("threshold = '6%'")

    project.gate("compare", "old.json", status=1)

    [case] = project.comparison()["cases"]
    assert (case["verdict"], case["evidence"]) == ("regressed", "paired")
    assert case["ratio"] == pytest.approx(2)
    assert "conftest.py" in read_run(project.root / "old.json").source.trees


def test_pytest_imports_a_built_project_and_not_its_sources(project):
    write(project, "conftest.py", "")
    write(project, "flat.py", "KIND = 'source'")
    write(project, "built/flat.py", "KIND = 'built'")
    write(project, "b/test_it.py", "import flat\nprint('imported', flat.KIND)")
    script = """
        import os
        from kernelgate.worker.protocol import Load
        from kernelgate.worker.serving import suite_files

        built, bytecode = os.path.abspath("built"), os.path.abspath("cache/bytecode")
        load = Load(os.getcwd(), [built], ["b"], bytecode, [], False, {"b": "pytest"}, built)
        for file in suite_files(load):
            file.collect()
    """

    command = [sys.executable, "-P", "-c", textwrap.dedent(script)]
    assert "imported built" in subprocess.check_output(command, cwd=project.root, text=True)


@pytest.mark.parametrize(
    ("suites", "words"),
    [
        (["asv:absent"], "'absent' is neither a path"),
        (["pytest:json"], "give pytest: a file or folder"),
        (["asv:benches", "benches/bench_it.py"], "a suite of another framework"),
    ],
)
def test_a_wrong_entry_is_refused(project, suites, words):
    assert words in project.gate("list", *(f"--suite={it}" for it in suites), status=2)
