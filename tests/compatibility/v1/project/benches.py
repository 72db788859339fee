"""Frozen: one case for each verdict, on manual times. `lib.EDITED` turns every one of them."""

import lib

from kernelgate import Counter, benchmark


def loop(state, seconds=0.001):
    for count in state.batches():
        sum(range(count * 10_000))
        state.set_iteration_time(count * seconds)


def case(name, before=0.001, after=0.001, **options):
    @benchmark(name=name, manual_time=True, **options)
    def run(state):
        loop(state, after if lib.EDITED else before)


case("BM_Same")
case("BM_Slower", after=0.002, tags=["core"])
case("BM_Faster", after=0.0005)
case("BM_Lenient", after=0.0012)
case("BM_Waived", after=0.0015)
case("BM_Redefined", after=0.004, version=2 if lib.EDITED else 1)
case("BM_Renamed" if lib.EDITED else "BM_OldName")
case('=BM_<b>"é"</b> | *[x]*/中', after=0.0013)
if lib.EDITED:
    case("BM_New")
else:
    case("BM_Gone")
    case("BM_Removed")


@benchmark(manual_time=True)
def BM_Library(state):
    loop(state, lib.SECONDS)
    state.set_bytes_processed(4096 * state.iterations)
    state.set_label("4 KiB")
    state.counters["rows"] = 7


@benchmark(manual_time=True)
def BM_Counter(state):
    loop(state)
    state.counters["misses"] = Counter(30 if lib.EDITED else 10, better="lower")
    state.counters["hits"] = Counter(200 if lib.EDITED else 100, better="higher")


@benchmark(manual_time=True)
def BM_Answer(state):
    loop(state)
    state.output(lib.EDITED)


@benchmark(manual_time=True)
def BM_Checked(state):
    loop(state)
    state.check(not lib.EDITED, "not sorted")


@benchmark(manual_time=True)
def BM_Skips(state):
    if lib.EDITED:
        state.skip("no accelerator")
    loop(state)
