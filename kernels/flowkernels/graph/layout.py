"""The structs and codes that the planner writes and the compiled executor reads."""

from enum import IntEnum

from flowkernels.graph.structs import INT32, INT64, pointer_to, struct
from flowkernels.graph.values import CALL, VALUES


class Kind(IntEnum):
    """How the executor treats a node. From ENTER on, its outputs are published later."""

    NO_OP = 0
    FORWARD = 1  # its outputs are its inputs
    KERNEL = 2
    CONSTANT = 3  # a kernel whose one output is kept for later firings
    SWITCH = 4
    MERGE = 5
    WHILE = 6
    ENTER = 7
    EXIT = 8
    NEXT_ITERATION = 9
    RESULT = 10  # holds a fetched or returned value
    TRANSFER = 11  # Send and Recv


class Edge(IntEnum):
    ORDINARY = 0
    TO_MERGE = 1
    ENTER_TO_MERGE = 2  # if it is dead, so is the Merge
    SCHEDULED = 3  # the order is fixed, so nothing is counted


class Task(IntEnum):
    """From END_RUN on, a task closes the current region."""

    START_RUN = 0
    START_FRAME = 1
    START_WHILE = 2
    END_RUN = 3
    END_ITERATION = 4
    END_CONDITION = 5
    END_BODY = 6


class Status(IntEnum):
    DONE = 0
    RUNNING = 1
    UNCONVERTED_FEEDS = 2  # nothing has begun
    PAUSED = 3
    WAITING = 4  # for a message
    BATCH = 5  # of costly nodes
    KERNEL_FAILED = 6
    DEAD_RESULT = 7
    EXITED_TWICE = 8
    STALLED = 9
    ABORTED = 10  # the rendezvous
    RAISED = 11  # Python code left an exception set


# A node's pending word holds the number of edges that it waits for, and whether one was dead. For
# a Merge, all data edges count as one, and the top half counts those that might still be live.
COUNT_MASK = (1 << 31) - 1
DEAD = 1 << 31
CANDIDATE = 1 << 32

UNKNOWN_COST = 1 << 62  # of a node that has not run yet

# Each range ends where the next node's begins.
NODE = struct(
    "Node",
    kind=INT32,
    # A step; an Enter's frame; a transfer's receipt; whether a Merge's index is read.
    argument=INT32,
    first_slot=INT32,
    first_data_edge=INT32,
    first_control_edge=INT32,
)
DATA_EDGE = struct("DataEdge", port=INT32, target=INT32, slot=INT32, mode=INT32)

# A kernel, or a While, whose parameters are the regions of its condition and body.
STEP = struct("Step", function=INT64, parameters=pointer_to(INT64), output_count=INT64)

_INDICES = pointer_to(INT32)
REGION = struct(
    "Region",
    # Shared by all regions of one graph or function, and indexed alike.
    nodes=NODE,
    data_edges=DATA_EDGE,
    control_edges=_INDICES,
    pending=pointer_to(INT64),
    slots=VALUES,
    parked=VALUES,
    costs=pointer_to(INT64),  # each kernel's work when it last ran; null without a pool
    # Its own nodes, which are consecutive.
    first=INT64,
    size=INT64,
    armed=pointer_to(INT64),  # their first pending words
    parent=INT64,
    roots=_INDICES,
    root_count=INT64,
    entries=_INDICES,  # feeds or arguments; for a frame its Enters, the invariant ones first
    entry_count=INT64,
    invariant_count=INT64,
    carries=_INDICES,  # NextIterations
    carry_count=INT64,
    exits=_INDICES,  # results, or Exits
    exit_count=INT64,
    # Progress.
    entered=INT64,
    fired=INT64,
    receiving=INT64,
    arrivals=INT64,
)

TASK = struct("Task", action=INT64, region=REGION, node=INT64)

MACHINE = struct(
    "Machine",
    call=CALL,
    steps=STEP,
    regions=REGION,  # the first is the top level
    region=REGION,  # the current one
    ready=_INDICES,  # a queue from head to tail, which each node joins at most once
    head=INT64,
    tail=INT64,
    tasks=TASK,
    task_count=INT64,
    transfers=_INDICES,
    transfer_count=INT64,
    deferred=_INDICES,  # costly nodes that wait for a batch, somewhere within `room_to_defer`
    deferred_count=INT64,
    room_to_defer=_INDICES,
    threads=INT64,
    # Code that is loaded only for the graphs that need it, and what that code needs.
    take_loop_task=INT64,
    serve_transfers=INT64,
    port=INT64,
    float_mode=INT64,  # the caller's
    run_batch=INT64,
    work=INT64,
    feeds=VALUES,
    feed_specs=INT64,
    brief=INT64,  # whether the last call ended within a few microseconds
    runs_left=INT64,
    fired=INT64,
    failed_node=INT64,
    failure=INT64,
)
