"""`Session`: runs a graph by names, planning each distinct request once."""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from flowkernels.errors import FailedPreconditionError, InvalidArgumentError
from flowkernels.graph import shortcuts
from flowkernels.graph.builder import Graph, Nodes, listed
from flowkernels.graph.executor import Executor, thread_limit
from flowkernels.rendezvous import Rendezvous

_MAX_CACHED_PLANS = 256
_SEQUENCES = (list, tuple)


class Planned(NamedTuple):
    request: tuple[Any, ...]
    executor: Executor
    gaps: list[int]  # the positions of fetches that have no output


class Session:
    """Any number of threads may run one session at once.

    `fixed_order` and `inter_op_threads` are as for `Executor`. The graph's Send and Recv nodes use
    `rendezvous`.
    """

    _threads: int | None = None
    _shortcut: Any = None  # loaded once a request repeats
    _by_digest: dict[int, Planned]  # the plans that it has asked for

    def __init__(
        self,
        graph: Graph,
        *,
        fixed_order: bool = False,
        rendezvous: Rendezvous | None = None,
        inter_op_threads: int | None = None,
    ) -> None:
        if not isinstance(graph, Graph):
            raise InvalidArgumentError(
                f"a session needs a Graph, not {type(graph).__name__}; see Graph.from_graph_def"
            )
        self.graph = graph
        self._fixed_order, self._rendezvous = fixed_order, rendezvous
        if inter_op_threads is not None:
            self._threads = thread_limit(inter_op_threads)
        self._plans: dict[Any, Planned] = {}
        self._lock = threading.Lock()
        self._closed = False

    def run(
        self,
        fetches: Any,
        feed_dict: Mapping[Any, Any] | None = None,
        targets: Nodes = (),
        *,
        timeout: float | None = None,
    ) -> Any:
        """An array for one fetch, or a list of arrays for a list of them.

        Only the nodes that the fetches and `targets` need are run. Fetching a node that has no
        outputs runs it and gives None. After `timeout` seconds, `DeadlineExceededError` is raised.
        """
        digest = 0
        if timeout is None and self._shortcut is not None:
            revision = self.graph.table.revision
            found = self._shortcut[self._by_digest, revision, fetches, feed_dict, targets]
            if found.__class__ is not int:  # no call, as `cpython.subscripted` explains
                return found
            digest = found
        single = not isinstance(fetches, _SEQUENCES)
        request = (
            (fetches,) if single else tuple(fetches),
            tuple(feed_dict) if feed_dict else (),
            listed(targets) if targets != () else (),
            self.graph.table.revision,
        )
        try:
            planned = self._plans[request]
        except (KeyError, TypeError):
            planned = self._plan(request)
        else:
            if timeout is None and not planned.gaps and (digest or self._shortcut is None):
                self._offer_shortcut(planned, digest)
        values = tuple(feed_dict.values()) if feed_dict else ()
        results: list[Any] = planned.executor._run(values, 1, timeout, None, planned.gaps)
        return results[0] if single else results

    def make_callable(
        self,
        fetches: Nodes,
        feeds: Nodes = (),
        targets: Nodes = (),
    ) -> Executor:
        """Bind a request once. The result takes the feeds' values by position."""
        if self._closed:
            raise FailedPreconditionError("the session is closed")
        return Executor(
            self.graph,
            fetches,
            feeds,
            targets,
            fixed_order=self._fixed_order,
            rendezvous=self._rendezvous,
            inter_op_threads=self._threads,
        )

    def close(self) -> None:
        """Drop the plans and refuse further runs. Runs under way, and callables, are unaffected."""
        with self._lock:
            self._closed = True
            if self._plans:
                self._plans.clear()
                self._by_digest = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _offer_shortcut(self, planned: Planned, digest: int) -> None:
        shortcut = shortcuts.load_session_run()
        with self._lock:
            if self._shortcut is None:
                self._by_digest = {}
                self._shortcut = shortcut
            if digest and self._plans.get(planned.request) is planned:
                self._by_digest[digest] = planned

    def _plan(self, request: Any) -> Planned:
        fetches, feeds, targets, _ = request
        table = self.graph.table
        tensors, effects, gaps = [], list(targets), []
        for position, fetch in enumerate(fetches):
            if table.operation(self.graph.index(fetch)).output_dtypes:
                tensors.append(fetch)
            else:
                effects.append(fetch)
                gaps.append(position)
        executor = self.make_callable(tensors, feeds, effects)
        if not isinstance(executor, Executor) or (
            type(executor) is not Executor and type(executor).__call__ is not Executor.__call__
        ):
            raise TypeError(
                f"{type(self).__name__}.make_callable returned a {type(executor).__name__}, which "
                "`run` would never call; return the Executor itself, and override `run` too"
            )
        planned = Planned(request, executor, gaps)
        with self._lock:
            if len(self._plans) >= _MAX_CACHED_PLANS:
                del self._plans[next(iter(self._plans))]
                self._by_digest = {}
            if not self._closed:
                self._plans[request] = planned
        return planned
