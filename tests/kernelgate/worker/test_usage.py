import json
import subprocess
import sys
import textwrap

import pytest

from kernelgate.worker.usage import TRACE_PROBES, Usage


@pytest.fixture
def usages(tmp_path):
    """Run steps in a fresh process, since an audit hook is for life, and return each one's use."""

    def run(*steps, audit=True):
        lines = ["import json, os", "from kernelgate.worker.usage import UsageLog"]
        lines += [f"log = UsageLog({audit})", "log.take()"]
        for step in steps:
            lines += [textwrap.dedent(step), "print(json.dumps(vars(log.take())))"]
        (tmp_path / "main.py").write_text("\n".join(lines))
        output = subprocess.check_output([sys.executable, "-B", "main.py"], cwd=tmp_path)
        return [Usage(**json.loads(line)) for line in output.splitlines()]

    return run


def test_a_read_is_laid_to_its_step_and_an_import_is_no_read(usages, tmp_path):
    (tmp_path / "lib.py").write_text("import pathlib\npathlib.Path('data').read_text()")
    (tmp_path / "data").touch()
    lib, data = (str(tmp_path / name) for name in ("lib.py", "data"))

    first, second, third = usages("import lib", "import lib", "open(b'data')")

    assert ["lib", lib, False] in first.modules
    assert [it.files for it in (first, second, third)] == [[data], [], [data]]
    assert first.folders == []


def test_a_traced_process_tells_which_files_it_asked_about(usages, tmp_path, monkeypatch):
    monkeypatch.setenv(TRACE_PROBES, "1")

    (usage,) = usages("import pathlib; os.path.exists('a'); pathlib.Path('b').is_file()")

    assert usage.probed == [str(tmp_path / "a"), str(tmp_path / "b")]


def test_a_module_that_is_loaded_by_its_path_is_traced(usages, tmp_path, monkeypatch):
    monkeypatch.setenv(TRACE_PROBES, "1")
    (tmp_path / "plugin.py").touch()

    (usage,) = usages("""
        from importlib import util
        spec = util.spec_from_file_location("plugin", "plugin.py")
        spec.loader.exec_module(util.module_from_spec(spec))
    """)

    assert str(tmp_path / "plugin.py") in usage.probed


def test_listings_and_failed_reads_count_but_writes_do_not(usages, tmp_path):
    (usage,) = usages("""
        import contextlib, glob
        open("written", "w").close()
        glob.glob("inputs/*")
        for name in ("absent", "no\\0name"):
            with contextlib.suppress(OSError, ValueError):
                open(name)
    """)

    assert list(usage.files) == [str(tmp_path / "absent")]
    assert list(usage.folders) == [str(tmp_path / "inputs")]


def test_a_relative_path_follows_the_working_folder_and_links(usages, tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "data").touch()
    (tmp_path / "target").touch()
    (tmp_path / "inner/data").symlink_to("../target")

    (usage,) = usages("[open('data') for _ in range(50)]; os.chdir('inner'); open('data')")

    assert set(usage.files) == {str(tmp_path / "data"), str(tmp_path / "target")}


@pytest.mark.parametrize(
    "start", ["os.system('true')", "import ctypes; ctypes.CDLL(None).system(b'true')"]
)
def test_a_child_is_noticed_even_if_native_code_starts_it(usages, start):
    assert [usage.started_child for usage in usages(start, "pass")] == [True, False]


def test_too_many_paths_make_the_record_incomplete(usages):
    (usage,) = usages("""
        import sys
        for number in range(20_001):
            sys.audit("open", f"/{number}", "r", 0)
    """)

    assert not usage.audited


def test_without_auditing_only_modules_are_known(usages):
    (usage,) = usages("import colorsys; open('main.py')", audit=False)

    assert [name for name, _, installed in usage.modules if installed] == ["colorsys"]
    assert (usage.files, usage.audited) == ([], False)
