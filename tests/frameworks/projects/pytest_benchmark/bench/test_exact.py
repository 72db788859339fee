import itertools

import pytest
from events import Counting, note, work


def test_rounds(benchmark, own):
    result = benchmark.pedantic(
        target=Counting(), args=(1,), teardown=note, rounds=2, iterations=3, warmup_rounds=1
    )
    note(result, benchmark.stats.iterations, benchmark.stats["rounds"])


@pytest.mark.benchmark(disable_gc=True)
def test_setup(benchmark):
    def setup():
        note("setup")
        return (5,), {"key": 6}

    note(benchmark.pedantic(work, setup=setup, teardown=work, rounds=2, warmup_rounds=1))


SHARED = Counting()


def measure(benchmark, function):
    return benchmark.pedantic(function, rounds=3)


def test_in_a_helper(benchmark):
    assert measure(benchmark, SHARED) == 3


def test_refused(benchmark):
    benchmark.pedantic(work, setup=list, iterations=2)


TICKS = itertools.accumulate(itertools.cycle([0, 4, 0, 1, 0, 64, 0, 2, 0, 3, 0, 5, 0, 7]))


@pytest.mark.benchmark(timer=TICKS.__next__)
def test_statistics(benchmark):
    benchmark.extra_info["mode"] = "fast"
    benchmark.pedantic(work, rounds=7)
    stats = benchmark.stats
    for name, value in sorted(stats.stats.as_dict().items()):
        assert value == stats[name] == stats.get(name) == getattr(stats.stats, name)
        note(name, value if isinstance(value, str) else f"{value:.6g}")
    note(sorted(stats.as_dict()), sorted(stats.as_dict()["stats"]), stats.extra_info)
    note(list(map(float, stats.stats.data)), list(map(float, stats.stats.sorted_data)))
