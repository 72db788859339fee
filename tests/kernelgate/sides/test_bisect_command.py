"""`kernelgate bisect` on real repositories, with a case that reports its own time."""

import pytest

pytestmark = pytest.mark.slow

BENCH_OF_TWO_FILES = """
    from kernelgate import benchmark
    from lib import core, other

    @benchmark(manual_time=True)
    def BM_Work(state):
        for count in state.batches():
            state.set_iteration_time(count * core.SPEED * other.FACTOR / 1000)
            sum(range(count * 10_000))
    """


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
        (["BM_Work", "--good=HEAD~1", "--threshold=20%"], "threshold of 20%"),
    ],
)
def test_a_search_that_cannot_start_says_why(gated, kernelgate, words, message):
    speed(gated, 1.1)

    status, printed = kernelgate(gated, "bisect", *words)

    assert status == 2
    assert message in printed


def blamed(printed):
    return printed.partition("This commit slowed BM_Work:\n")[2].partition("\n")[0].split()[-1]


def accept(checkout, kernelgate, value):
    """Records a baseline of an edit, and only then commits both."""
    checkout.write({"src/lib/core.py": f"SPEED = {value}\n"})
    assert kernelgate(checkout, "baseline")[0] == 0
    return checkout.commit(message="Accepted")


@pytest.mark.parametrize("way", ["commit", "squash", "amended edit"])
def test_a_slowdown_that_the_baseline_accepted_is_not_blamed(gated, kernelgate, way):
    gated.git("switch", "--create", "feature")
    speed(gated, 1)
    accept(gated, kernelgate, 1.4)
    if way == "squash":
        gated.git("switch", "main")
        gated.git("merge", "--squash", "feature")
        gated.commit(message="Squashed")
    elif way == "amended edit":
        gated.write({"src/lib/core.py": "SPEED = 1.4  # tidied\n"})
        gated.git("commit", "--all", "--amend", "--no-edit")
    speed(gated, 1.61, "Guilty")

    status, printed = kernelgate(gated, "bisect", "BM_Work")

    assert (status, blamed(printed)) == (0, "Guilty")


def test_a_slowdown_beside_the_branch_that_refreshed_the_baseline_is_found(gated, kernelgate):
    gated.commit({"benches/bench.py": BENCH_OF_TWO_FILES, "src/lib/other.py": "FACTOR = 1\n"})
    gated.git("switch", "--create", "feature")
    accept(gated, kernelgate, 1.4)
    gated.git("switch", "main")
    gated.commit({"src/lib/other.py": "FACTOR = 1.15\n"}, "Guilty")
    gated.git("merge", "--no-ff", "feature")

    status, printed = kernelgate(gated, "bisect", "BM_Work")

    assert (status, blamed(printed)) == (0, "Guilty")


def test_a_baseline_older_than_the_first_commit_starts_the_search_there(gated, kernelgate):
    gated.git("switch", "--orphan", "fresh")
    gated.git("checkout", "main", "--", ".")
    accept(gated, kernelgate, 1)
    assert "no commit to search" in kernelgate(gated, "bisect", "BM_Work")[1]
    speed(gated, 1.15, "Guilty")

    status, printed = kernelgate(gated, "bisect", "BM_Work")

    assert (status, blamed(printed)) == (0, "Guilty")


def test_a_baseline_that_was_never_committed_does_not_stand_for_an_older_one(gated, kernelgate):
    accept(gated, kernelgate, 1.4)
    speed(gated, 2)
    gated.write({"src/lib/core.py": "SPEED = 3\n"})
    kernelgate(gated, "baseline")

    status, printed = kernelgate(gated, "bisect", "BM_Work")

    assert status == 2
    assert "no commit up to HEAD holds" in printed
