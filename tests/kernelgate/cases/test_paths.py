import pytest

from kernelgate.cases.paths import without_folders


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("test[/c/top/app/data/a.json]", "test[data/a.json]"),
        ("in /c/top/app.", "in .."),
        ("/c/top/core/a.py:3", "../core/a.py:3"),
        ("/c/top/apple", "../apple"),
        ("Is a directory: '/home/Jo Doe'", "Is a directory: '~'"),
        ("sqlite:////home/Jo Doe/x.db", "sqlite:///~/x.db"),
        ("/scratch/a /scratchy /x/scratch", "$TMPDIR/a /scratchy /x/scratch"),
    ],
)
def test_folders_of_this_machine_are_left_out(monkeypatch, text, expected):
    monkeypatch.setenv("HOME", "/home/Jo Doe")

    assert without_folders(text, "/c/top/app", "/c/top", "/scratch") == expected


def test_a_home_at_the_top_changes_nothing(monkeypatch):
    monkeypatch.setenv("HOME", "/")

    assert without_folders("/a/b") == "/a/b"
