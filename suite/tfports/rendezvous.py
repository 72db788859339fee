"""Messages through a `Rendezvous`, from Python: on one thread, and between two."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from flowkernels import Tensor
from flowkernels._compile import preload
from flowkernels.errors import AbortedError
from flowkernels.rendezvous import Cancellation, ParsedKey, Rendezvous, create_key, parse_key
from kernelgate import State, benchmark

DEVICE = "/job:mnist/replica:1/task:2/device:CPU:0"


def key_of(name: str) -> ParsedKey:
    return parse_key(create_key(DEVICE, 1, DEVICE, name))


@benchmark(tags=["rendezvous"], version=3)
def BM_SendRecv(state: State) -> None:
    rendezvous, key, sent = Rendezvous(), key_of("foo"), Tensor.scalar("val")
    for _ in state:
        rendezvous.send(key, sent)
        message = rendezvous.recv(key)
    state.check(message.value is sent and not message.is_dead, "val did not arrive")
    state.output(np.frombuffer(message.value.numpy().item(), np.uint8))


@benchmark(tags=["rendezvous"], version=3)
def BM_RecvSend(state: State) -> None:
    rendezvous, key, sent = Rendezvous(), key_of("foo"), Tensor.scalar("val")
    received = None

    def keep(error: BaseException | None, value: Tensor, is_dead: bool) -> None:
        nonlocal received
        received = value

    for _ in state:
        received = None
        rendezvous.recv_async(key, keep)
        rendezvous.send(key, sent)
        if received is not sent:
            state.check(False, "the callback did not get val before send returned")


@benchmark(args=[100, 200, 300], tags=["rendezvous"], threads=2, version=3)
def BM_PingPong(state: State) -> None:
    rounds, cancellation = state.range(0), Cancellation()
    foo_key, bar_key = key_of("foo"), key_of("bar")
    foo, bar = Tensor.scalar("foo"), Tensor.scalar("bar")

    def answer(rendezvous: Rendezvous) -> int:
        right = 0
        for _ in range(rounds):
            right += rendezvous.recv(foo_key).value is foo
            rendezvous.send(bar_key, bar)
        return right

    foos = bars = 0
    with ThreadPoolExecutor(1) as pool:
        pool.submit(Rendezvous).result()  # starts its thread, and loads the rendezvous's code
        for _ in state:
            rendezvous = Rendezvous()
            worker = pool.submit(answer, rendezvous)
            try:
                for _ in range(rounds):  # as upstream, only the caller's receives can be cancelled
                    rendezvous.send(foo_key, foo)
                    bars += rendezvous.recv(bar_key, None, cancellation).value is bar
            except BaseException:
                rendezvous.abort(AbortedError("the caller left"))  # else the worker waits for ever
                raise
            foos += worker.result()
    state.check(foos == state.iterations * rounds, "the worker did not get every foo")
    state.check(bars == state.iterations * rounds, "the caller did not get every bar")
    state.set_items_processed(state.iterations * rounds)


preload(lambda: Rendezvous().send(key_of("foo"), Tensor.scalar("val")))
