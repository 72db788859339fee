"""One message through a rendezvous, against TensorFlow's C++."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from flowkernels.rendezvous import Rendezvous, create_key, parse_key
from scripts.versus import Row, comparison, load_cpp, race, repeat, require, within
from tfports import rendezvous as ports

_PEER = "TensorFlow C++"


@comparison(threads=1)
def one_thread() -> Iterator[Row]:
    library = load_cpp(Path(__file__).with_suffix(".cc"))
    parsed = parse_key(create_key(ports.DEVICE, 1, ports.DEVICE, "foo"))
    key, value = parsed.fingerprint, ports.string_scalar(b"val")
    first, second = np.zeros(8, np.uint8), np.zeros(8, np.uint8)
    send_first = {_PEER: library.loop("send_then_receive", parsed.text.encode(), first, 8)}
    receive_first = {_PEER: library.loop("receive_then_send", parsed.text.encode(), second, 8)}

    with ports.new_table() as queues:
        timings = race(lambda n: ports.send_then_receive(n, queues, key, value), send_first)
        ours = ports.send_then_receive(1, queues, key, value).tobytes()
        require(ours == first.tobytes().rstrip(b"\0") == b"val", "SendRecv: val did not arrive")
        yield Row("`BM_SendRecv`", timings[_PEER], within(1.5))

        arrival = ports.arrival_callback().address
        timings = race(
            lambda n: ports.receive_then_send(n, queues, key, value, arrival), receive_first
        )
        on_time = ports.receive_then_send(1, queues, key, value, arrival)
        require(on_time and second.tobytes().rstrip(b"\0") == b"val", "RecvSend: no callback")
        yield Row("`BM_RecvSend`", timings[_PEER], within(1.5))

    rendezvous = Rendezvous()

    def from_python() -> object:
        rendezvous.send(parsed, b"val")
        return rendezvous.recv(parsed).value

    require(from_python() == b"val", "Rendezvous: val did not arrive")
    timings = race(repeat(from_python), send_first)
    yield Row("`Rendezvous.send` and `recv` from Python", timings[_PEER])
