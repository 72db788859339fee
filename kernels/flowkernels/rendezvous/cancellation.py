"""A switch that withdraws the receives that were started with it."""

import threading
from collections.abc import Callable, Iterable


class Cancellation:
    """Pass it to any number of receives, on any rendezvous; `cancel` fails those that wait."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a finaliser may come back here on the same thread
        self._cancelled = False
        self._actions: dict[int, Callable[[], object]] = {}

    @property
    def cancelled(self) -> bool:
        return self._cancelled

    def cancel(self) -> None:
        """Fail the waiting receives, and later ones that would have to wait."""
        with self._lock:
            self._cancelled = True
            actions, self._actions = self._actions, {}
        call_all(actions.values())

    def _register(self, ticket: int, action: Callable[[], object]) -> None:
        with self._lock:
            if not self._cancelled:
                self._actions[ticket] = action
                return
        action()

    def _forget(self, ticket: int) -> None:
        with self._lock:
            self._actions.pop(ticket, None)


def call_all(actions: Iterable[Callable[[], object]]) -> None:
    """Run every action, so that one that raises strands no receiver, then raise the first error."""
    errors = []
    for action in actions:
        try:
            action()
        except BaseException as error:
            errors.append(error)
    if errors:
        raise errors[0]
