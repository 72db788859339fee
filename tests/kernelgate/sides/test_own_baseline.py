"""This project's committed baseline can be replayed by anybody who clones it."""

from pathlib import Path

import pytest

from kernelgate.results.store import read_run
from kernelgate.sides.git import Repository
from kernelgate.sides.hashes import Hashes
from kernelgate.sides.working_tree import WorkingTree

ROOT = Path(__file__).parents[3]
BASELINE = ROOT / "baselines" / "baseline.pb"


def test_the_baselines_source_is_in_the_history(tmp_path):
    repository = Repository.find(ROOT)
    if repository is None or repository.shallow or not repository.commit("HEAD"):
        pytest.skip("needs a git clone with full history")
    # Only what a clone would get counts: not snapshots, stashes or other branches.
    reachable = repository.run("rev-list", "--objects", "--no-object-names", "HEAD").split()
    trees = read_run(BASELINE).source.trees
    working = WorkingTree(ROOT, Hashes(tmp_path / "hashes"))
    about_to_be_committed = [tree.object_id for tree in map(working.read, trees) if tree]

    lost = [path for path, tree in trees.items() if tree not in reachable + about_to_be_committed]

    assert trees
    assert not lost, "record the baseline again with `nox -s baseline`, and commit both unchanged"
