"""GraphDefs, with their function libraries, to and from node tables."""

import itertools
import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import DecodeError, Message

from flowkernels._tensors.dtypes import for_code
from flowkernels.errors import InvalidArgumentError
from flowkernels.graph import dtypes, limits
from flowkernels.graph.analysis import check_acyclic
from flowkernels.graph.attrs import read_attrs, write_attrs
from flowkernels.graph.layout import Kind
from flowkernels.graph.ops import find_op
from flowkernels.graph.ops.definition import is_defined, unknown_ops_error
from flowkernels.graph.table import Endpoint, Function, NodeTable, about, check_nesting
from flowkernels.protos import DataType, FunctionDef, GraphDef

_SCALARS_SINCE_VERSION = 22  # before it, a scalar Placeholder meant one of any shape
DEFAULT_VERSIONS = (_SCALARS_SINCE_VERSION, 0)  # producer and least consumer
_CODES_BEYOND_ENUM = {
    name: str(code) for name, code in dtypes.CODE_OF_NAME.items() if code not in DataType.values()
}
# Strings and comments are matched too, so that a dtype's name or a bracket in one is passed over.
_TOKEN = re.compile(r""""(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?|#.*|\bDT_\w+|[{}<>]""")
_DEPTH_CHANGE = {"{": 1, "<": 1, "}": -1, ">": -1}
_ITEM_BYTES = {code: for_code(code).size_bytes for code in dtypes.CODES}


def parse(source: Any, message_class: Any = GraphDef) -> Any:
    """Our message for any message of that name, or for its binary or text form."""
    name = message_class.DESCRIPTOR.name
    if isinstance(source, message_class):
        return source
    if isinstance(source, Message) and source.DESCRIPTOR.name == name:
        return message_class.FromString(source.SerializeToString())
    if isinstance(source, bytes | bytearray | memoryview):
        source = bytes(source)
        text = _as_text(source)
        if text is None:
            if source.startswith(b"\x08"):  # it would parse, as unknown fields and no nodes
                raise InvalidArgumentError(
                    f"the bytes are not a {name}; of a SavedModel, pass `meta_graphs[0].graph_def`"
                )
            try:
                return message_class.FromString(source)
            except DecodeError:
                raise InvalidArgumentError(
                    f"the bytes are not a whole {name}, nor its text in UTF-8 or UTF-16"
                ) from None
        source = text
    if not isinstance(source, str):
        raise InvalidArgumentError(
            f"expected a {name}, its bytes or its text, not {type(source).__name__}"
        )
    return _parse_text(source.removeprefix("\ufeff"), message_class())


def _parse_text(text: str, message: Any) -> Any:
    name = message.DESCRIPTOR.name
    text = _prepare_text(text, name)
    try:
        text_format.Parse(text, message, allow_unknown_field=True)
    except (text_format.ParseError, RecursionError, UnicodeError) as error:
        nodes = getattr(message, "node", ())
        where = f", in or after node {nodes[-1].name!r}" if nodes else ""
        raise InvalidArgumentError(f"the text is not a {name}{where}: {str(error)[:300]}") from None
    if text.strip() and not message.ListFields():
        raise InvalidArgumentError(f"the text has none of the fields of a {name}")
    return message


def _prepare_text(text: str, name: str) -> str:
    """Refuse text that is past a limit, and respell what protobuf's parser is bad at."""

    def refusal(excess: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"the text of a {name} may {excess}; use the binary form")

    if len(text) > limits.MAX_TEXT_CHARACTERS:
        raise refusal(f"have at most {limits.MAX_TEXT_CHARACTERS:,} characters")
    if "\n" not in text:  # lines may end in carriage returns, which would not end a comment
        text = text.replace("\r", "\n")
    if text.count("\n") > limits.MAX_TEXT_LINES:
        raise refusal(f"have at most {limits.MAX_TEXT_LINES:,} lines")
    if sum(map(text.count, "{<[")) > limits.MAX_TEXT_OBJECTS:
        raise refusal(f"have at most {limits.MAX_TEXT_OBJECTS:,} messages and lists")
    if max(map(text.count, ",:")) > limits.MAX_TEXT_VALUES:
        raise refusal(f"have at most {limits.MAX_TEXT_VALUES:,} values")
    depth = 0

    def respell(token: re.Match[str]) -> str:
        nonlocal depth
        depth += _DEPTH_CHANGE.get(token[0], 0)
        if depth > limits.MAX_TEXT_NESTING:
            raise InvalidArgumentError(
                f"the text is not a {name}: it nests more than {limits.MAX_TEXT_NESTING} deep"
            )
        # The parser refuses a name that our enum lacks, but takes any number.
        return _CODES_BEYOND_ENUM.get(token[0], token[0])

    # It takes quadratic time over a run of escaped backslashes, but not over their octal spelling.
    return _TOKEN.sub(respell, text).replace(r"\\", r"\134")


def _as_text(data: bytes) -> str | None:
    """Return None for the binary form, in which every node's op has the tag 0x12."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        return None
    return text if "\x12" not in text and ("{" in text or ":" in text) else None


def read(message: Any) -> NodeTable:
    _check_ops(message)
    _check_expanded_size(message)
    table = NodeTable()
    _read_nodes(message.node, table, _Library(message.library).function, table.endpoint)
    if message.versions.producer < _SCALARS_SINCE_VERSION:
        for operation in table.operations:
            if operation.op.name == "Placeholder" and operation.attrs["shape"] == ():
                operation.attrs["shape"] = None
    return table


def _check_ops(message: Any) -> None:
    """Name every missing op at once, of the graph and of the functions that it calls."""
    uncalled = {function.signature.name: function for function in message.library.function}
    missing: dict[str, str] = {}
    bodies = [("", message.node)]
    for place, nodes in bodies:  # it grows
        for node in nodes:
            if not is_defined(node.op) and node.op not in missing:
                missing[node.op] = f"{node.op!r} (node {node.name!r}{place})"
            for name in _callees(node) if uncalled else ():
                if function := uncalled.pop(name, None):
                    bodies.append((f" in the function {name!r}", function.node_def))
    if missing:
        raise unknown_ops_error([missing[op] for op in sorted(missing)])


def _callees(node: Any) -> Iterator[str]:
    """Of a known op only the attributes that it defines count, since the others are dropped."""
    for name in find_op(node.op).attrs if is_defined(node.op) else node.attr:
        if name in node.attr:
            attr = node.attr[name]
            yield from (each.name for each in (attr.func, *attr.list.func) if each.name)


def _check_expanded_size(message: Any) -> None:
    """A few bytes can stand for any number of elements or outputs, so count before making any."""
    constant_bytes = split_outputs = 0
    bodies = (function.node_def for function in message.library.function)
    for node in itertools.chain(message.node, *bodies):
        op = node.op
        if op == "Const" and "value" in node.attr:
            tensor = node.attr["value"].tensor
            dims = tensor.tensor_shape.dim[: limits.MAX_RANK]
            size = math.prod(max(dim.size, 0) for dim in dims)
            constant_bytes += size * _ITEM_BYTES.get(tensor.dtype, 0)
            if constant_bytes > limits.MAX_CONSTANT_BYTES:
                raise InvalidArgumentError(
                    f"node {node.name!r} (Const): a graph's constants may take at most "
                    f"{limits.MAX_CONSTANT_BYTES >> 30} GiB in all; feed this one instead"
                )
        elif op == "Split" and "num_split" in node.attr:
            # A count that is wrong in itself gets its own error later.
            split_outputs += min(max(node.attr["num_split"].i, 0), limits.MAX_PORTS)
            if split_outputs > limits.MAX_SPLIT_OUTPUTS:
                raise InvalidArgumentError(
                    f"node {node.name!r} (Split): a graph's Splits may have at most "
                    f"{limits.MAX_SPLIT_OUTPUTS:,} outputs in all"
                )


def _read_nodes(
    node_defs: Sequence[Any],
    table: NodeTable,
    function: Callable[[str], Function],
    resolve: Callable[[str], Endpoint],
) -> None:
    if len(node_defs) > limits.MAX_NODES:
        raise InvalidArgumentError(f"a graph may have at most {limits.MAX_NODES:,} nodes")
    first = len(table)
    try:
        for node in node_defs:
            op = find_op(node.op)
            operation = table.intern(op, read_attrs(op, node, function), node.device)
            given = sum(not name.startswith("^") for name in node.input)
            expected = len(table.operations[operation].input_dtypes)
            if given != expected:
                raise InvalidArgumentError(f"it takes {expected} inputs, not {given}")
            table.add(node.name, operation, None)
        for index, node in enumerate(node_defs, first):  # inputs may name later nodes
            position = 0
            for name in node.input:
                if name.startswith("^"):
                    table.add_controls([table.index(name[1:])], index)
                else:
                    table.set_input(index, position, resolve(name))
                    position += 1
    except InvalidArgumentError as error:
        raise about(node.name, node.op, error) from None
    check_acyclic(table)


class _Library:
    """Reads each function when a node first needs it; the rest may use any ops."""

    def __init__(self, message: Any) -> None:
        self._messages = {function.signature.name: function for function in message.function}
        self._functions: dict[str, Function] = {}
        self._reading: list[str] = []

    def function(self, name: str) -> Function:
        if name not in self._functions:
            if name not in self._messages:
                raise InvalidArgumentError(f"the library has no function {name!r}")
            if name in self._reading:
                raise InvalidArgumentError(f"the function {name!r} calls itself")
            self._reading.append(name)
            check_nesting(len(self._reading), f"the function {name!r}")
            try:
                self._functions[name] = self._read(self._messages[name])
            except InvalidArgumentError as error:
                raise InvalidArgumentError(f"in the function {name!r}: {error}") from None
            self._reading.pop()
        return self._functions[name]

    def _read(self, message: Any) -> Function:
        table, signature = NodeTable(), message.signature

        def resolve(reference: str) -> Endpoint:
            parts = reference.split(":")
            if len(parts) not in (2, 3) or parts[1].isdecimal():
                return table.endpoint(reference)
            index = table.index(parts[0])
            operation = table.operation(index)
            ports = range(*operation.ranges(operation.op.outputs).get(parts[1], (0, 0)))
            if len(parts) == 2:  # the whole output, which must then be one tensor
                parts.append("0" if len(ports) == 1 else "")
            if not (parts[2].isdecimal() and len(parts[2]) < 10 and int(parts[2]) < len(ports)):
                raise InvalidArgumentError(f"{table.describe(index)} has no output {reference!r}")
            return index, ports[int(parts[2])]

        for argument in signature.input_arg:
            attrs = {"dtype": dtypes.from_code(argument.type)}
            table.add(argument.name, table.intern(find_op("Placeholder"), attrs), [])
        _read_nodes(message.node_def, table, self.function, resolve)
        results = []
        for result in signature.output_arg:
            if result.name not in message.ret:
                raise InvalidArgumentError(f"nothing is returned as {result.name!r}")
            results.append(resolve(message.ret[result.name]))
            if table.dtype(results[-1]) != dtypes.from_code(result.type):
                raise InvalidArgumentError(f"the result {result.name!r} has the wrong dtype")
        effects = [table.index(name) for name in message.control_ret.values()]
        arguments = range(len(signature.input_arg))
        return Function(signature.name, table, arguments, results, effects)


def write(table: NodeTable, versions: tuple[int, int]) -> Any:
    message = GraphDef()
    message.versions.producer, message.versions.min_consumer = versions
    names: dict[Function, str] = {}
    taken: set[str] = set()

    def name_of(function: Function) -> str:
        if function not in names:
            name = function.name
            while name in taken:
                name = f"{name}_{len(names)}"
            names[function] = name
            taken.add(name)
            message.library.function.append(_write_function(function, name, name_of))
        return names[function]

    def reference(endpoint: Endpoint) -> str:
        index, port = endpoint
        return f"{table.name(index)}:{port}" if port else table.name(index)

    _write_nodes(table, 0, message.node, reference, name_of)
    return message


def _write_nodes(
    table: NodeTable,
    first: int,
    node_defs: Any,
    reference: Callable[[Endpoint], str],
    name_of: Callable[[Function], str],
) -> None:
    controls = table.control_inputs()
    for index in range(first, len(table)):
        operation = table.operation(index)
        node = node_defs.add(name=table.name(index), op=operation.op.name, device=operation.device)
        node.input.extend(map(reference, table.inputs(index)))
        node.input.extend(f"^{table.name(source)}" for source in controls.get(index, ()))
        write_attrs(operation, node, name_of)


def _write_function(function: Function, name: str, name_of: Callable[[Function], str]) -> Any:
    table, message = function.table, FunctionDef()

    def reference(endpoint: Endpoint) -> str:
        index, port = endpoint
        if index in function.arguments:
            return table.name(index)
        operation = table.operation(index)
        ranges = operation.ranges(operation.op.outputs).items()
        output, start = next((output, start) for output, (start, stop) in ranges if port < stop)
        return f"{table.name(index)}:{output}:{port - start}"

    message.signature.name = name
    for index, dtype in zip(function.arguments, function.argument_dtypes, strict=True):
        message.signature.input_arg.add(name=table.name(index), type=dtypes.code_of(dtype))
    for position, endpoint in enumerate(function.results):
        result = table.unused_name(f"result{position}")
        message.signature.output_arg.add(name=result, type=dtypes.code_of(table.dtype(endpoint)))
        message.ret[result] = reference(endpoint)
    for index in function.effects:
        if table.operation(index).op.kind != Kind.TRANSFER:  # those run in any case
            message.control_ret[table.name(index)] = table.name(index)
    _write_nodes(table, len(function.arguments), message.node_def, reference, name_of)
    return message
