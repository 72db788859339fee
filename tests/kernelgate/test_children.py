"""A helper program's output comes back exactly, and its failure says why."""

import sys

import pytest

from kernelgate.children import ChildFailed, ProgramMissing, run_child


def test_bytes_pass_through_unchanged():
    copy = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read())"

    assert run_child([sys.executable, "-c", copy], feed=b"\r\n\0\xff") == b"\r\n\0\xff"


@pytest.mark.parametrize(
    ("code", "message"), [("exit('no luck')", "^no luck$"), ("exit(3)", "exited with status 3")]
)
def test_a_failure_says_why(code, message):
    with pytest.raises(ChildFailed, match=message):
        run_child([sys.executable, "-c", code])


def test_a_missing_program_is_told_from_a_missing_folder(tmp_path):
    with pytest.raises(ProgramMissing, match="is not installed"):
        run_child([tmp_path / "absent"])
    with pytest.raises(ChildFailed, match="cannot start"):
        run_child([sys.executable], folder=tmp_path / "absent")
