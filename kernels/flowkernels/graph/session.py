"""`Session`: runs a graph by names, planning each distinct request once."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

from flowkernels.errors import FailedPreconditionError, InvalidArgumentError
from flowkernels.graph import shortcuts
from flowkernels.graph.builder import Graph, Nodes, listed
from flowkernels.graph.executor import Executor, thread_limit
from flowkernels.rendezvous import Rendezvous

_MAX_CACHED_PLANS = 256
_SEQUENCES = (list, tuple)


class _Wrapped:
    """Runs whatever a subclass's `make_callable` returned, as if it were an Executor."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call
        self._reusable: list[object] = []  # so that every shortcut declines

    def _run(self, values: tuple[Any, ...], count: int, timeout: float | None, report: None) -> Any:
        return self._call(*values, timeout=timeout)


class Planned(NamedTuple):
    request: tuple[Any, ...]
    executor: "Executor | _Wrapped"
    gaps: list[int]  # the positions of fetches that have no output


class Session:
    """Any number of threads may run one session at once.

    `fixed_order` and `inter_op_threads` are as for `Executor`. The graph's Send and Recv nodes use
    `rendezvous`.
    """

    _threads: int | None = None
    _recent: Planned | None = None  # which `shortcuts` tries first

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
        single = not isinstance(fetches, _SEQUENCES)
        request = (
            (fetches,) if single else tuple(fetches),
            tuple(feed_dict) if feed_dict else (),
            listed(targets) if targets != () else (),
            self.graph.table.revision,
        )
        try:
            _, executor, gaps = self._plans[request]
        except (KeyError, TypeError):
            _, executor, gaps = self._plan(request)
        values = tuple(feed_dict.values()) if feed_dict else ()
        results: list[Any] = executor._run(values, 1, timeout, None)
        for position in gaps:
            results.insert(position, None)
        return results[0] if single else results

    _in_python = run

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
                self._recent = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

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
        call = self.make_callable(tensors, feeds, effects)
        planned = Planned(request, call if type(call) is Executor else _Wrapped(call), gaps)
        shortcuts.install(Session, "run")
        with self._lock:
            if len(self._plans) >= _MAX_CACHED_PLANS:
                del self._plans[next(iter(self._plans))]
            if not self._closed:
                self._plans[request] = planned
        return planned
