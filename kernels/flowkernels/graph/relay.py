"""Takes a run's messages through a subclass of `Rendezvous` that has its own send or receive.

Compiled code reaches the queues directly, and would bypass those methods. So the run talks to a
rendezvous of its own, in which each node has a key to itself, and this passes the messages on.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from flowkernels.rendezvous import Cancellation, ParsedKey, Rendezvous


def is_overridden(rendezvous: Rendezvous) -> bool:
    return any(
        getattr(getattr(rendezvous, name), "__func__", None) is not getattr(Rendezvous, name)
        for name in ("send", "recv_async")
    )


class Relay:
    """It serves one run. Nodes are known by their positions in `keys`."""

    def __init__(self, outer: Rendezvous, keys: Sequence[ParsedKey], sends: Iterable[int]) -> None:
        self.inner = Rendezvous()
        self.inner_keys = [
            key._replace(fingerprint=(key.fingerprint[0], key.fingerprint[1] ^ position))
            for position, key in enumerate(keys)
        ]
        self._outer, self._keys = outer, keys
        self._cancellation = Cancellation()
        self._requested: set[int] = set()
        for position in sends:
            self._await_send(position)

    def request(self, positions: Iterable[int]) -> None:
        """Ask for the messages that these Recv nodes wait for, unless that has been done.

        `positions` is read last, so that a message which arrives meanwhile is not asked for twice.
        """
        requested = self._requested.copy()
        for position in set(positions) - requested:
            self._requested.add(position)
            arrive = functools.partial(self._arrive, position)
            self._outer.recv_async(self._keys[position], arrive, self._cancellation)

    def close(self) -> None:
        """Withdraw the receives that still wait, so that they take no later run's values."""
        self._cancellation.cancel()

    def _await_send(self, position: int) -> None:
        forward = functools.partial(self._forward, position)
        self.inner.recv_async(self.inner_keys[position], forward, self._cancellation)

    def _forward(self, position: int, error: BaseException | None, value: Any, dead: bool) -> None:
        if error is None:
            self._await_send(position)
            self._outer.send(self._keys[position], value, dead)

    def _arrive(self, position: int, error: BaseException | None, value: Any, dead: bool) -> None:
        if error is not None:
            self.inner.abort(error)
            return
        self.inner.send(self.inner_keys[position], value, dead)
        self._requested.discard(position)
