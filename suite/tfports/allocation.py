"""Allocate and free one block, over six sizes, with statistics off and on."""

from flowkernels._compile import kernel
from flowkernels.allocator import Allocator, allocate_raw, deallocate_raw
from kernelgate import State, benchmark, do_not_optimize

SIZES_BYTES = (256, 4096, 16384, 524288, 512, 1048576)


@kernel
def allocate_and_free(iterations: int, pool: int) -> int:
    """Gives the last address."""
    address = position = 0
    for _ in range(iterations):
        address = do_not_optimize(allocate_raw(pool, SIZES_BYTES[position]))
        deallocate_raw(pool, address)
        position = position + 1 if position + 1 < len(SIZES_BYTES) else 0
    return address


@benchmark(args=[0, 1], tags=["allocator"])
def BM_Allocation(state: State) -> None:
    allocator = Allocator()
    allocator.collects_statistics = bool(state.range(0))
    for iterations in state.batches():
        address = allocate_and_free(iterations, allocator.handle)
    statistics = allocator.statistics()
    state.check(address % 64 == 0, "a block is not aligned")
    state.check(statistics.bytes_in_use == 0, "a block stayed in use")
    counted = state.iterations if state.range(0) else 0
    state.check(statistics.num_allocs == counted, "the count is not the number of iterations")
