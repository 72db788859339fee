"""However a case reaches a changed file, the old side reads the old one or the gate names it."""

import site
import subprocess
import sys
import types
import venv

import pytest

from kernelgate.measure import reads

SUITE = """
import ctypes, os, pathlib, subprocess, sys
from kernelgate import benchmark

def natively(path):
    libc, buffer = ctypes.CDLL(None), ctypes.create_string_buffer(8)
    descriptor = libc.open(os.fsencode(path), os.O_RDONLY)
    libc.read(descriptor, buffer, 7)
    libc.close(descriptor)
    return buffer.value

def by_child(*command):
    return subprocess.check_output(command)

@benchmark(manual_time=True)
def BM_Work(state):
    size = {size}
    for count in state.batches():
        state.set_iteration_time(count * size / 1000)
        sum(range(count * 10_000))
"""

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")]


def test_every_relative_way_reads_the_baselines_file(gated, kernelgate, compare):
    ways = [
        "open('conf/size').read()",
        "(pathlib.Path(__file__).resolve().parents[1] / 'conf/size').read_text()",
        "natively('conf/size')",
        "by_child('cat', 'conf/size')",
    ]
    gated.commit({"benches/bench.py": SUITE.format(size=f"sum(map(int, [{', '.join(ways)}]))")})
    gated.write({"conf/size": "1"})
    assert kernelgate(gated, "baseline")[0] == 0
    gated.commit()
    gated.write({"conf/size": "3"})

    status, report = compare(gated)

    assert (status, round(report["cases"][0]["ratio"], 2)) == (1, 3)


def test_a_new_untracked_input_is_named_until_a_baseline_has_it(gated, kernelgate, compare):
    def about_git(*words):
        return [note for note in compare(gated, *words)[1]["notes"] if "git does not" in note]

    size = "sum(int(natively(path)) for path in pathlib.Path('conf').iterdir())"
    gated.commit({"benches/bench.py": SUITE.format(size=size), "conf/size": "1"})
    gated.write({"conf/more": "3", "notes.txt": ""})

    [note] = about_git("--against=HEAD")
    assert note.startswith("Both sides read today's conf/more, which")
    assert kernelgate(gated, "baseline")[0] == 0
    assert about_git() == []


def test_changed_data_is_not_laid_to_a_suite_that_was_edited_too(gated, compare):
    suite = SUITE.format(size="int(open('conf/size').read())")
    gated.commit({"benches/bench.py": suite, "conf/size": "1"})
    gated.write({"benches/bench.py": suite + "# A comment.\n", "conf/size": "3"})

    status, report = compare(gated, "--against=HEAD")

    assert (status, report["cases"][0]["cause"]) == (1, "source")


@pytest.mark.parametrize("way", ["open({}).read()", "natively({})", "by_child('cat', {})"])
def test_a_changed_file_that_is_read_by_its_absolute_path_is_named(gated, kernelgate, way):
    read = way.format(repr(str(gated.root / "conf/size")))
    gated.commit({"benches/bench.py": SUITE.format(size=f"int({read})"), "conf/size": "1"})
    gated.write({"conf/size": "3"})

    status, printed = kernelgate(gated, "compare", "--against=HEAD")

    assert status == 2
    assert "today's conf/size" in " ".join(printed.split())


@pytest.mark.parametrize(("options", "status"), [("", 1), ("'-I',", 2)])
def test_a_child_runs_old_code_under_an_editable_install_or_is_named(
    gated, kernelgate, tmp_path, options, status
):
    venv.create(tmp_path / "env", symlinks=True)
    python = str(tmp_path / "env/bin/python")
    [packages] = site.getsitepackages([str(tmp_path / "env")])[:1]
    gated.at(packages).write({"editable.pth": str(gated.root / "src")})
    code = "from lib import core; print(core.SPEED)"
    size = f"int(by_child({python!r}, {options} '-c', {code!r}))"
    gated.commit({"benches/bench.py": SUITE.format(size=size)})
    gated.write({"src/lib/core.py": "SPEED = 3\n"})
    assert subprocess.check_output([python, "-I", "-c", code]) == b"3\n"

    found, printed = kernelgate(gated, "compare", "--against=HEAD")

    assert found == status, printed
    assert ("use today's src/lib/core.py" in " ".join(printed.split())) == (status == 2)


@pytest.mark.parametrize(("edited", "status"), [("conf/size", 3), ("README.md", 0)])
def test_without_inotify_a_read_that_could_go_unseen_never_passes(
    gated, kernelgate, monkeypatch, edited, status
):
    read = f"natively({str(gated.root / 'conf/size')!r})"
    gated.commit({"benches/bench.py": SUITE.format(size=f"int({read})"), "conf/size": "1"})
    gated.write({edited: "3"})
    monkeypatch.setattr(reads, "sys", types.SimpleNamespace(platform="darwin"))

    found, printed = kernelgate(gated, "compare", "--against=HEAD")

    assert (found, "inotify" in printed) == (status, status == 3)
