"""Ops without a kernel: the executor itself carries out their kinds."""

from flowkernels.errors import InvalidArgumentError
from flowkernels.graph.dtypes import BOOL, INT32
from flowkernels.graph.layout import Kind
from flowkernels.graph.ops.definition import Arg, Attr, Attrs, Op, define

_ANY = {"T": Attr("type")}
_PARALLEL_ITERATIONS = {"parallel_iterations": Attr("int", 10, minimum=1)}
_DATA, _INPUT, _OUTPUT = (Arg("data"),), (Arg("input"),), (Arg("output"),)

define(Op("NoOp", kind=Kind.NO_OP))
for _name, _attrs in (("Identity", _ANY), ("IdentityN", {"T": Attr("types")})):
    define(Op(_name, _INPUT, _OUTPUT, _attrs, Kind.FORWARD, gradient=lambda _, __, grads: grads))

define(Op("LoopCond", (Arg("input", BOOL),), (Arg("output", BOOL),), kind=Kind.FORWARD))
define(
    Op(
        "Switch",
        (Arg("data"), Arg("pred", BOOL)),
        (Arg("output_false"), Arg("output_true")),
        _ANY,
        Kind.SWITCH,
        failures=("the predicate must be a scalar",),
    )
)
define(
    Op(
        "Merge",
        (Arg("inputs", repeats="N"),),
        (Arg("output"), Arg("value_index", INT32)),
        {**_ANY, "N": Attr("int", minimum=1)},
        Kind.MERGE,
    )
)
_FRAME = {"frame_name": Attr("string"), "is_constant": Attr("bool", False)}
define(Op("Enter", _DATA, _OUTPUT, _ANY | _FRAME | _PARALLEL_ITERATIONS, Kind.ENTER))
define(Op("Exit", _DATA, _OUTPUT, _ANY, Kind.EXIT))
define(Op("NextIteration", _DATA, _OUTPUT, _ANY, Kind.NEXT_ITERATION))


def _check_while(attrs: Attrs) -> None:
    cond, body = attrs["cond"], attrs["body"]
    for function, verb, found in (
        (cond, "takes", cond.argument_dtypes),
        (body, "takes", body.argument_dtypes),
        (body, "returns", body.result_dtypes),
    ):
        if found != attrs["T"]:
            raise InvalidArgumentError(
                f"the function {function.name!r} {verb} ({', '.join(map(str, found))}), "
                f"but the loop's variables are ({', '.join(map(str, attrs['T']))})"
            )
    if len(cond.result_dtypes) != 1:
        raise InvalidArgumentError(f"the condition {cond.name!r} must return exactly one tensor")


_LOOP = {
    "T": Attr("types"),
    "cond": Attr("func"),
    "body": Attr("func"),
    "output_shapes": Attr("shapes", ()),
    **_PARALLEL_ITERATIONS,
}
for _name in ("While", "StatelessWhile"):
    define(Op(_name, _INPUT, _OUTPUT, _LOOP, Kind.WHILE, check=_check_while))

DEFAULT_DEVICE = "/job:localhost/replica:0/task:0/device:CPU:0"
_CHANNEL = {
    "tensor_name": Attr("string"),
    "send_device": Attr("string", DEFAULT_DEVICE),
    "send_device_incarnation": Attr("int", 1),
    "recv_device": Attr("string", DEFAULT_DEVICE),
    "client_terminated": Attr("bool", False),
}
_RECEIVED = {"tensor_type": Attr("type")}
for _prefix in ("", "_"):  # TensorFlow's partitioner writes the underscore
    define(Op(f"{_prefix}Send", (Arg("tensor"),), (), _ANY | _CHANNEL, Kind.TRANSFER))
    define(
        Op(
            f"{_prefix}Recv",
            (),
            (Arg("tensor", "tensor_type"),),
            _RECEIVED | _CHANNEL,
            Kind.TRANSFER,
        )
    )
