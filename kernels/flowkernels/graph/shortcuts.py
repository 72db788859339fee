"""The usual calls of a session and of an executor, without the interpreter.

Python's share of a small run is several times the run itself. So once a request repeats,
`Session.run` tries the code here first, and `Executor.__call__` becomes a builtin method. Both
serve a request that has been run before, and leave any other to Python.
"""

import functools
import sys
from typing import Any

from numba import types

from flowkernels._compile import inlined_subroutine, subroutine
from flowkernels._native import cpython as py
from flowkernels._native.memory import WORD_BYTES, load, stack_buffer, store
from flowkernels._native.records import member
from flowkernels.graph.builder import Node
from flowkernels.graph.layout import MACHINE
from flowkernels.graph.machine import load_advance
from flowkernels.graph.structs import at
from flowkernels.graph.transfers import PORT

_THREE_WORDS = 3 * WORD_BYTES
# The items of a session's `Planned`, and of the request in it.
_REQUEST, _EXECUTOR = range(2)
_FETCHES, _FEEDS, _TARGETS, _REVISION = range(4)
_DIGEST_MASK, _DIGEST_FACTOR = (1 << 60) - 1, 0x9E37_79B9_7F4A_7C15 >> 1 | 1

for _name in ("_in_python", "_reusable", "_resume", "address", "abandon"):
    py.export_constant(f".{_name}", sys.intern(_name))
py.export_constant("1", 1)
py.export_constant("Node", Node)
# Python lays a class's slots out in the order of their names.
_GRAPH, _INDEX, _PORT = map(sorted(Node.__slots__).index, ["graph", "index", "port"])
_get_item = py.c_api("PyObject_GetItem", types.int64, types.int64, types.int64)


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


@subroutine
def _abandon(state: int) -> None:
    """Do it here, since Ctrl-C can strike a Python function before it enters a `try`."""
    error = stack_buffer(_THREE_WORDS)
    py.fetch_error(error, error + WORD_BYTES, error + 2 * WORD_BYTES)
    py.decref(_call_method(state, py.constant(".abandon"), 0, 0, 0))
    py.restore_error(load(error, 0), load(error, 1), load(error, 2))


@inlined_subroutine
def _settle(port: int) -> bool:
    index = py.new_int(port)
    result: int = _get_item(at(port, PORT).settle, index) if index else 0
    py.decref(index)
    py.decref(result)
    return result != 0


@subroutine
def _run(executor: int, values: int) -> int:
    """Run once on a tuple of feeds, as `Executor._run` does. Return None if no state is idle."""
    idle = py.get_attribute(executor, py.constant("._reusable"))
    count = py.list_size(idle) if idle else 0
    state = py.new_reference(py.list_item(idle, count - 1)) if count else 0
    machine = py.get_attribute(state, py.constant(".address")) if state else 0
    fields = at(py.int_value(machine) if machine else 0, MACHINE)
    feeds = fields.regions.entry_count if machine else -1
    if feeds != py.tuple_size(values):
        results = 0 if py.error_occurred() else _decline()
    elif py.delete_list_items(idle, count - 1, count, 0):
        results = 0
    else:
        results = _call(py.constant("advance"), machine, values, py.constant("1"))
        if results and not py.has_type(results, py.constant("list")):
            status = results
            results = _call_method(executor, py.constant("._resume"), state, status, values)
            py.decref(status)
        if results and fields.port and not _settle(fields.port):
            py.decref(results)
            results = 0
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
    if results != py.constant("None"):
        return results
    py.decref(results)
    method = py.get_attribute(executor, py.constant("._in_python"))
    results = py.call_with_keywords(method, arguments, count, keywords) if method else 0
    py.decref(method)
    return results


@inlined_subroutine
def _is_sequence(nodes: int) -> bool:
    return py.has_type(nodes, py.constant("list")) or py.has_type(nodes, py.constant("tuple"))


@subroutine
def _count(nodes: int) -> int:
    """Count the nodes in a list, a tuple or a dictionary. Anything else is one, but None none."""
    kind = py.type_of(nodes)
    count: int = int(nodes != py.constant("None"))
    if kind == py.constant("list"):
        count = py.list_size(nodes)
    elif kind == py.constant("tuple"):
        count = py.tuple_size(nodes)
    elif kind == py.constant("dict"):
        count = py.dict_size(nodes)
    return count


@subroutine
def _item(nodes: int, index: int, cursor: int) -> int:
    """Borrow one of those, in order. A dictionary needs three words for a `cursor`."""
    kind, node = py.type_of(nodes), nodes
    if kind == py.constant("list"):
        node = py.list_item(nodes, index)
    elif kind == py.constant("tuple"):
        node = py.tuple_item(nodes, index)
    elif kind == py.constant("dict"):
        store(cursor, 0, load(cursor, 0) if index else 0)
        py.next_dict_item(nodes, cursor, cursor + WORD_BYTES, cursor + 2 * WORD_BYTES)
        node = load(cursor, 1)
    return node


# Neither of the next two runs Python code, which could change the request under it.


@subroutine
def _add_to_digest(digest: int, nodes: int) -> int:
    """Return a digest that takes in these nodes, or 0 if one is not a plain name or `Node`."""
    cursor, count = stack_buffer(_THREE_WORDS), _count(nodes)
    for index in range(count if digest else 0):
        node = _item(nodes, index, cursor)
        if py.has_type(node, py.constant("str")):
            part = py.hash_of(node)
        elif py.has_type(node, py.constant("Node")) and _is_plain(node):
            part = py.hash_of(member(node, _INDEX)) + (py.hash_of(member(node, _PORT)) << 32)
        else:
            return 0
        digest = (digest ^ digest >> 32 ^ part) * _DIGEST_FACTOR
    return (digest + count) * _DIGEST_FACTOR & _DIGEST_MASK | 1 if digest else 0


@inlined_subroutine
def _is_plain(node: int) -> bool:
    index, port, whole = member(node, _INDEX), member(node, _PORT), py.constant("int")
    return index != 0 and port != 0 and py.has_type(index, whole) and py.has_type(port, whole)


@subroutine
def _are_same(nodes: int, known: int) -> bool:
    """Return whether nodes that have a digest equal those in the tuple."""
    cursor, count = stack_buffer(_THREE_WORDS), _count(nodes)
    if count != py.tuple_size(known):
        return False
    for index in range(count):
        node, other = _item(nodes, index, cursor), py.tuple_item(known, index)
        if node == other:
            continue
        if py.type_of(node) != py.type_of(other):
            return False
        if py.has_type(node, py.constant("str")):
            if py.compare_strs(node, other):
                return False
        elif not (
            _is_plain(other)
            and member(node, _GRAPH) == member(other, _GRAPH)
            and py.int_value(member(node, _INDEX)) == py.int_value(member(other, _INDEX))
            and py.int_value(member(node, _PORT)) == py.int_value(member(other, _PORT))
        ):
            return False
    return True


@inlined_subroutine
def _run_planned(planned: int, fetches: int, feed_dict: int) -> int:
    """Return the results, or None if no state is idle."""
    count = py.tuple_size(py.tuple_item(py.tuple_item(planned, _REQUEST), _FEEDS))
    values, cursor = py.new_tuple(count), stack_buffer(_THREE_WORDS)
    if not values:
        return 0
    if count != _count(feed_dict):  # making the tuple can run a finaliser
        py.decref(values)
        return _decline()
    for index in range(count):
        _item(feed_dict, index, cursor)
        py.set_tuple_item(values, index, py.new_reference(load(cursor, 2)))
    results = _run(py.tuple_item(planned, _EXECUTOR), values)
    py.decref(values)
    if results and results != py.constant("None") and not _is_sequence(fetches):
        arrays, results = results, py.new_reference(py.list_item(results, 0))
        py.decref(arrays)
    return results


def _run_session(unused: int, arguments: int) -> int:
    """Take `(plans by digest, revision, fetches, feed_dict, targets)`, and return the results.

    Or else return the request's digest, which is 0 if it is not of a kind that is served here.
    """
    fetches, feed_dict = py.tuple_item(arguments, 2), py.tuple_item(arguments, 3)
    targets, none, mapping = py.tuple_item(arguments, 4), py.constant("None"), py.constant("dict")
    usual = fetches != none and not py.has_type(fetches, mapping)
    usual = usual and (feed_dict == none or py.has_type(feed_dict, mapping))
    digest = _add_to_digest(_add_to_digest(_add_to_digest(int(usual), fetches), feed_dict), targets)
    key: int = py.new_int(digest)
    planned = py.dict_item(py.tuple_item(arguments, 0), key) if key else 0
    if not planned:
        return key
    request = py.tuple_item(planned, _REQUEST)
    if not (
        py.tuple_item(arguments, 1) == py.tuple_item(request, _REVISION)
        and _are_same(fetches, py.tuple_item(request, _FETCHES))
        and _are_same(feed_dict, py.tuple_item(request, _FEEDS))
        and _are_same(targets, py.tuple_item(request, _TARGETS))
    ):
        return key
    py.incref(planned)  # another thread may drop it during the run
    results = _run_planned(planned, fetches, feed_dict)
    py.decref(planned)
    py.decref(results if results == none else key)
    return key if results == none else results


@functools.cache
def load_session_run() -> Any:
    """Return `_run_session` as an object to subscript."""
    py.export_constant("advance", load_advance())
    return py.subscripted(_run_session)


def serve_calls(owner: Any) -> None:
    """Replace `Executor.__call__`, unless somebody else has."""
    if vars(owner)["__call__"] is owner._in_python:
        py.export_constant("advance", load_advance())
        owner.__call__ = py.method(py.c_entry(_call_executor), like=owner._in_python, of=owner)
