from kernelgate.gate.reverts import possible_reverts
from tests.checkouts import Checkout


def test_only_commits_that_take_back_its_lines_are_possible_reverts(tmp_path):
    checkout = Checkout(tmp_path).init()
    before = checkout.commit({"lib/é b.py": "a\nb\nc\n", "project/other.py": "x\n"})
    mistake = checkout.commit({"lib/é b.py": "a\n++ slow\nc\n"})
    later = [
        checkout.commit({"project/other.py": "b\n"}),
        checkout.commit({"lib/é b.py": "a\n++ slow\nc\nd\n"}),
        restored := checkout.commit({"lib/é b.py": "a\nb\nc\nd\n"}),
        checkout.commit({"lib/é b.py": "a\nc\nd\n"}),
    ]

    assert possible_reverts(tmp_path / "project", before, mistake, later) == [restored]
    assert possible_reverts(tmp_path, before, mistake, []) == []
