from events import Counting, note, work


def test_rounds(benchmark):
    note(benchmark.pedantic(Counting(), teardown=work, rounds=2, iterations=3, warmup_rounds=1))


def test_setup(benchmark):
    note(benchmark.pedantic(Counting(), (1,), setup=note, teardown=note, rounds=2))
