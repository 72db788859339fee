"""A switch that withdraws the receives that were started with it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from flowkernels.rendezvous import entries


class Cancellation:
    """Pass it to any number of receives, on any rendezvous; `cancel` fails those that wait."""

    # Each step here is atomic under the GIL. A forked child could inherit a lock that is held.

    def __init__(self) -> None:
        self._waiting: dict[int, Any] | None = {}  # the threads in `recv`, kept by `entries`
        self._actions: dict[object, Callable[[], object]] = {}

    @property
    def cancelled(self) -> bool:
        return self._waiting is None

    def cancel(self) -> None:
        """Fail the waiting receives, and later ones that would have to wait."""
        waiting, self._waiting = self._waiting, None
        if waiting:
            entries.load_builtins().interrupt(waiting)
        call_all(self._take_actions())

    def __reduce__(self) -> Any:
        raise TypeError("a Cancellation cannot be copied or pickled: share the one object")

    def _take_actions(self) -> Iterator[Callable[[], object]]:
        for token in self._actions.copy():
            if action := self._actions.pop(token, None):
                yield action

    def _register(self, token: object, action: Callable[[], object]) -> None:
        self._actions[token] = action
        if self.cancelled and self._actions.pop(token, None) is not None:
            action()

    def _forget(self, token: object) -> None:
        self._actions.pop(token, None)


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
