"""The usual calls of a session and of an executor, without the interpreter.

Python's share of a small run is several times the run itself. So once a run has loaded the machine,
`Session.run` and `Executor.__call__` are replaced by builtin methods. Those serve a request that
has been run before, and hand any other to the method that they replaced.
"""

import functools
import sys
from typing import Any

from flowkernels._compile import inlined_subroutine, subroutine
from flowkernels._native import cpython as py
from flowkernels._native.memory import WORD_BYTES, load, stack_buffer, store
from flowkernels.graph.boundary import as_array
from flowkernels.graph.layout import MACHINE
from flowkernels.graph.machine import load_advance
from flowkernels.graph.structs import at

_THREE_WORDS = 3 * WORD_BYTES
# The items of a session's `Planned`, and of the request in it.
_REQUEST, _EXECUTOR, _GAPS = range(3)
_FETCHES, _FEEDS, _TARGETS, _REVISION = range(4)

for _name in (
    *("_in_python", "_plans", "_recent", "graph", "table", "revision", "feed_dict"),
    *("_reusable", "_resume", "address", "abandon"),
):
    py.export_constant(f".{_name}", sys.intern(_name))
py.export_constant("1", 1)
py.export_constant("()", ())
py.export_constant("TypeError", TypeError)


@inlined_subroutine
def _decline() -> int:
    return py.new_reference(py.constant("None"))


@inlined_subroutine
def _call(function: int, first: int, second: int, third: int) -> int:
    """Call with three arguments, or with none if they are 0."""
    arguments = stack_buffer(_THREE_WORDS)
    store(arguments, 0, first)
    store(arguments, 1, second)
    store(arguments, 2, third)
    result: int = py.call_with_keywords(function, arguments, 3 if first else 0, 0)
    return result


@subroutine
def _call_method(owner: int, name: int, first: int, second: int, third: int) -> int:
    method = py.get_attribute(owner, name)
    result = _call(method, first, second, third) if method else 0
    py.decref(method)
    return result


@inlined_subroutine
def _read(owner: int, name: int) -> int:
    """Return an attribute, and release its owner. 0 gives 0."""
    value: int = py.get_attribute(owner, name) if owner else 0
    py.decref(owner)
    return value


@inlined_subroutine
def _unless_declined(results: int, owner: int, arguments: int, count: int, keywords: int) -> int:
    if results != py.constant("None"):
        return results
    py.decref(results)
    method = py.get_attribute(owner, py.constant("._in_python"))
    results = py.call_with_keywords(method, arguments, count, keywords) if method else 0
    py.decref(method)
    return results


@subroutine
def _abandon(state: int) -> None:
    """Do it here, since Ctrl-C can strike a Python function before it enters a `try`."""
    error = stack_buffer(_THREE_WORDS)
    py.fetch_error(error, error + WORD_BYTES, error + 2 * WORD_BYTES)
    py.decref(_call_method(state, py.constant(".abandon"), 0, 0, 0))
    py.restore_error(load(error, 0), load(error, 1), load(error, 2))


@subroutine
def _run(executor: int, values: int) -> int:
    """Run once on a tuple of feeds, as `Executor._run` does. Return None if no state is idle."""
    idle = py.get_attribute(executor, py.constant("._reusable"))
    count = py.list_size(idle) if idle else 0
    state = py.new_reference(py.list_item(idle, count - 1)) if count else 0
    machine = py.get_attribute(state, py.constant(".address")) if state else 0
    feeds = at(py.int_value(machine), MACHINE).regions.entry_count if machine else -1
    if feeds != py.tuple_size(values):
        results = 0 if py.error_occurred() else _decline()
    elif py.delete_list_items(idle, count - 1, count, 0):
        results = 0
    else:
        results = _call(py.constant("advance"), machine, values, py.constant("1"))
        if results and as_array(results).type != py.constant("list"):
            status = results
            results = _call_method(executor, py.constant("._resume"), state, status, values)
            py.decref(status)
        if not results:
            _abandon(state)
        elif py.append_to_list(idle, state):
            py.clear_error()  # the next run makes another
    py.decref(machine)
    py.decref(state)
    py.decref(idle)
    return results


def _call_executor(executor: int, arguments: int, count: int, keywords: int) -> int:
    values = py.new_tuple(count)
    if not values:
        return 0
    for index in range(count):
        py.set_tuple_item(values, index, py.new_reference(load(arguments, index)))
    results = _decline() if keywords else _run(executor, values)
    py.decref(values)
    return _unless_declined(results, executor, arguments, count, keywords)


@subroutine
def _column(feed_dict: int, column: int) -> int:
    """Return a tuple of a dictionary's keys (1) or values (2). None counts as empty."""
    size = 0 if feed_dict == py.constant("None") else py.dict_size(feed_dict)
    items: int = py.new_tuple(size)
    cursor = stack_buffer(_THREE_WORDS)
    store(cursor, 0, 0)
    for index in range(size if items else 0):
        # Making the tuple can run a finaliser, and so shorten the dictionary.
        found = py.next_dict_item(feed_dict, cursor, cursor + WORD_BYTES, cursor + 2 * WORD_BYTES)
        item = load(cursor, column) if found else py.constant("None")
        py.set_tuple_item(items, index, py.new_reference(item))
    return items


@subroutine
def _listed(nodes: int) -> int:
    """Return a list's or a tuple's items as a tuple, and any other object as a tuple of one."""
    items: int = py.as_tuple(nodes) if _is_sequence(nodes) else py.new_tuple(1)
    if items and not _is_sequence(nodes):
        py.set_tuple_item(items, 0, py.new_reference(nodes))
    return items


@inlined_subroutine
def _is_sequence(nodes: int) -> bool:
    kind: int = as_array(nodes).type
    return kind in (py.constant("list"), py.constant("tuple"))


@inlined_subroutine
def _is_same(node: int, known: int) -> bool:
    names = as_array(node).type == as_array(known).type == py.constant("str")
    return node == known or (names and py.compare_strs(node, known) == 0)


@subroutine
def _are_same(nodes: int, known: int) -> bool:
    """Return whether `_listed(nodes)` would hold the very nodes or names that the tuple does."""
    size: int = py.tuple_size(known)
    if not _is_sequence(nodes):
        return size == 1 and _is_same(nodes, py.tuple_item(known, 0))
    is_list = as_array(nodes).type == py.constant("list")
    same: bool = size == (py.list_size(nodes) if is_list else py.tuple_size(nodes))
    for index in range(size if same else 0):
        node = py.list_item(nodes, index) if is_list else py.tuple_item(nodes, index)
        same = same and _is_same(node, py.tuple_item(known, index))
    return same


@inlined_subroutine
def _is_repeated(request: int, fetches: int, feed_dict: int, targets: int, revision: int) -> bool:
    """Compare item by item, since hashing a request takes longer than a small run."""
    feeds, cursor = py.tuple_item(request, _FEEDS), stack_buffer(_THREE_WORDS)
    size = 0 if feed_dict == py.constant("None") else py.dict_size(feed_dict)
    same: bool = size == py.tuple_size(feeds) and revision == py.tuple_item(request, _REVISION)
    store(cursor, 0, 0)
    for index in range(size if same else 0):
        py.next_dict_item(feed_dict, cursor, cursor + WORD_BYTES, cursor + 2 * WORD_BYTES)
        same = same and _is_same(load(cursor, 1), py.tuple_item(feeds, index))
    return (
        same
        and _are_same(fetches, py.tuple_item(request, _FETCHES))
        and _are_same(targets, py.tuple_item(request, _TARGETS))
    )


@inlined_subroutine
def _find_plan(session: int, fetches: int, feed_dict: int, targets: int, revision: int) -> int:
    """Return the request's `Planned`. 0 means that there is none, or that an exception is set."""
    planned: int = py.get_attribute(session, py.constant("._recent"))
    if not planned or (
        planned != py.constant("None")
        and _is_repeated(py.tuple_item(planned, _REQUEST), fetches, feed_dict, targets, revision)
    ):
        return planned
    py.decref(planned)
    plans = py.get_attribute(session, py.constant("._plans"))
    request = py.new_tuple(4) if plans else 0
    if request:
        py.set_tuple_item(request, _FETCHES, _listed(fetches))
        py.set_tuple_item(request, _FEEDS, _column(feed_dict, 1))
        py.set_tuple_item(request, _TARGETS, _listed(targets))
        py.set_tuple_item(request, _REVISION, py.new_reference(revision))
    planned = 0 if py.error_occurred() else py.new_reference(py.dict_item(plans, request))
    if planned and py.set_attribute(session, py.constant("._recent"), planned):
        py.clear_error()
    py.decref(request)
    py.decref(plans)
    return planned


@inlined_subroutine
def _run_planned(session: int, fetches: int, feed_dict: int, targets: int, revision: int) -> int:
    if feed_dict != py.constant("None") and as_array(feed_dict).type != py.constant("dict"):
        return _decline()
    planned, results = _find_plan(session, fetches, feed_dict, targets, revision), 0
    if planned and not py.list_size(py.tuple_item(planned, _GAPS)):
        values = _column(feed_dict, 2)
        results = _run(py.tuple_item(planned, _EXECUTOR), values) if values else 0
        py.decref(values)
        if results and results != py.constant("None") and not _is_sequence(fetches):
            arrays, results = results, py.new_reference(py.list_item(results, 0))
            py.decref(arrays)
    elif not py.error_occurred() or py.error_matches(py.constant("TypeError")):
        py.clear_error()  # what cannot be hashed is not a node, and Python will say so
        results = _decline()
    py.decref(planned)
    return results


def _run_session(session: int, arguments: int, count: int, keywords: int) -> int:
    given = count + (py.tuple_size(keywords) if keywords else 0)
    named = count == 1 and given == 2 and py.tuple_item(keywords, 0) == py.constant(".feed_dict")
    if not named and (keywords or not 1 <= count <= 3):
        return _unless_declined(_decline(), session, arguments, count, keywords)
    feed_dict = load(arguments, 1) if given > 1 else py.constant("None")
    targets = load(arguments, 2) if given > 2 else py.constant("()")
    table = _read(py.get_attribute(session, py.constant(".graph")), py.constant(".table"))
    revision, results = _read(table, py.constant(".revision")), 0
    if revision:
        results = _run_planned(session, load(arguments, 0), feed_dict, targets, revision)
    py.decref(revision)
    return _unless_declined(results, session, arguments, count, keywords)


@functools.cache
def _method(owner: Any, entry: Any) -> Any:
    py.export_constant("advance", load_advance())
    return py.method(py.c_entry(entry), like=owner._in_python, of=owner)


def install(owner: Any, name: str) -> None:
    """Replace `Session.run` or `Executor.__call__`, unless somebody else has."""
    if vars(owner)[name] is owner._in_python:
        setattr(owner, name, _method(owner, _run_session if name == "run" else _call_executor))
