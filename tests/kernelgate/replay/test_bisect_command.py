"""`kernelgate bisect` on real repositories, with a case that reports its own time."""

import pytest


def speed(checkout, value, message="Harmless"):
    checkout.commit({"src/lib/core.py": f"SPEED = {value}  # {message}\n"}, message)


def test_it_names_the_commit_and_leaves_the_checkout_alone(gated, kernelgate):
    assert kernelgate(gated, "baseline")[0] == 0
    speed(gated, 1)
    speed(gated, "(", "Does not import")
    speed(gated, 1, "Mended")
    speed(gated, 1.15, "Guilty [bold]")
    gated.write({"src/lib/core.py": "SPEED = 0.5\n"})
    before = gated.git("status", "--porcelain=2", "--branch"), gated.git("reflog")

    status, printed = kernelgate(gated, "bisect", "BM_Work")

    assert status == 0
    guilty = gated.git("log", "-1", "--oneline")
    assert f"This commit slowed BM_Work:\n  {guilty}\n" in printed
    assert "1.150×" in printed
    assert f"skipped {gated.git('rev-parse', '--short=7', 'HEAD~2')}" in printed
    assert (gated.git("status", "--porcelain=2", "--branch"), gated.git("reflog")) == before


def test_it_follows_a_merge_into_its_branch(gated, kernelgate):
    gated.git("switch", "--create", "feature")
    speed(gated, 2, "Guilty")
    speed(gated, 2)
    gated.git("switch", "main")
    gated.git("merge", "--no-ff", "feature")

    status, printed = kernelgate(gated, "bisect", "BM_Work", "--good=HEAD~1")

    assert status == 0
    assert f"slowed BM_Work:\n  {gated.git('log', '-1', '--oneline', 'feature~1')}\n" in printed


def test_it_is_inconclusive_where_a_suspect_does_not_run(gated, kernelgate):
    speed(gated, -1, "Fails")
    speed(gated, 2, "Slow")

    status, printed = kernelgate(gated, "bisect", "BM_Work", "--good=HEAD~2")

    assert status == 3
    assert f"  {gated.git('log', '-1', '--oneline', 'HEAD~1')}\n" in printed


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["BM_Work"], "--good REV"),
        (["BM_Work", "--good=HEAD"], "does not come after"),
        (["BM_Work", "--good=nothing"], "knows no commit"),
        (["BM_Wrok", "--good=HEAD~1"], "has no case 'BM_Wrok'"),
        (["BM_Work", "--good=HEAD~2"], "has no case 'BM_Work'"),
        (["BM_Work", "--good=HEAD~1", "--threshold=20%"], "threshold of 20%"),
    ],
)
def test_a_search_that_cannot_start_says_why(gated, kernelgate, words, message):
    speed(gated, 1.1)

    status, printed = kernelgate(gated, "bisect", *words)

    assert status == 2
    assert message in printed
