"""The messages between the driver and a worker, which travel as one JSON object a line."""

import json
from dataclasses import dataclass, field
from typing import IO, Any, Literal, get_args

from kernelgate.cases.answers import Answer
from kernelgate.cases.registry import Threads
from kernelgate.worker.usage import Usage

# This precedes the first reply, since a start-up hook may print before the worker can stop it.
GREETING = b"kernelgate worker\n"
_MOST_CHARACTERS = 2000

Counters = dict[
    str, tuple[float, Literal["lower", "higher"] | None]
]  # a value and its direction, by name


@dataclass(frozen=True)
class Load:
    """Import the suites. The replies are `Importing` and `Imported` for each file, then `Ready`."""

    root: str
    import_path: list[str]
    suites: list[str]
    bytecode: str
    skip: list[str] = field(default_factory=list)  # files that this round does not need
    audit: bool = False
    frameworks: dict[str, str] = field(default_factory=dict)  # by suite, unless it is our own
    installed: str = ""  # the folder of `import_path` that holds the project as built, if any
    commands: dict[str, list[str]] = field(default_factory=dict)  # each one's words, by name
    borrowed_commands: list[str] = field(default_factory=list)  # See `Side`.
    scripts_folder: str = ""
    pytest_args: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)  # patterns of the files not to import
    sources: list[str] = field(default_factory=list)  # where the measured code lies


@dataclass(frozen=True)
class Prepare:
    """Choose the next case, and run the set-up that it shares. The reply is `Prepared`."""

    name: str
    control: bool = False
    timeout_seconds: float | None = None  # the case's own limit, which the driver enforces
    claims: str = ""  # a folder in which to claim the ports and paths that it uses
    side: int = 0  # in whose name


@dataclass(frozen=True)
class Enter:
    """Give the case its process, which serves all requests up to `Leave`. The reply is `Entered`.

    Without `fork` that is the worker itself, which is then of no use for another case.
    """

    fork: bool


@dataclass(frozen=True)
class Precompute:
    """Run the function that the case's `prepare` returned. The reply is `Ended`."""


@dataclass(frozen=True)
class Leave:
    """End a forked process. The reply is `Exited`."""


@dataclass(frozen=True)
class Start:
    """Set the case up and call it once. The reply is `Started`, or `Ended` if it times itself."""

    threads: int = 1
    verifying: bool = False


@dataclass(frozen=True)
class Time:
    """Run one slice. The reply is `Timed`."""

    iterations: int
    busy_ns: int = 0  # calibration's extra work
    warming: bool = False


@dataclass(frozen=True)
class Trace:
    """Run iterations one at a time, with their memory traced. The reply is `Traced`."""

    iterations: int


@dataclass(frozen=True)
class Inspect:
    """Ask what the process holds between two slices. The reply is `Footprint`."""

    memory: bool = False  # without this, its sizes are 0
    collect: bool = False  # all garbage first, which can take seconds
    settle: bool = False  # wait a moment, then see whether other threads or children still run


@dataclass(frozen=True)
class Finish:
    """Leave the loop. The reply is `Ended`."""


@dataclass(frozen=True)
class Expose:
    """Let a profiler read the process, in a case or between two. The reply is `Exposed`."""

    tracer_pid: int  # it and its descendants may
    assembly: list[str] = field(default_factory=list)  # symbols to list the machine code of


Request = (
    Load | Prepare | Enter | Precompute | Start | Time | Trace | Inspect | Finish | Expose | Leave
)


@dataclass(frozen=True)
class Listed:
    """A case as its suite declares it."""

    name: str
    tags: tuple[str, ...] = ()
    version: str = ""
    threads: Threads = 1
    self_timed: bool = False
    manual_time: bool = False
    timeout_seconds: float | None = None
    fresh: bool = False


@dataclass(frozen=True)
class Importing:
    """Names the file to blame if the process dies next."""

    file: str


@dataclass(frozen=True)
class Imported:
    file: str
    cases: list[Listed]
    usage: Usage
    error: str = ""


@dataclass(frozen=True)
class ImportCost:
    """What it took to import one suite file."""

    elapsed_ns: int = 0  # for the measured source, and the libraries that this needs
    resident_bytes: int = 0  # likewise
    compiled_ns: int = 0  # for anything that numba compiled
    suite_ns: int = 0  # for the suite's own code, without what that imports


@dataclass(frozen=True)
class Ready:
    """Every file has been imported."""

    costs: dict[str, ImportCost]  # by each file that has cases


@dataclass(frozen=True)
class Prepared:
    can_fork: bool
    has_precomputation: bool
    ended: "Ended"  # how the shared set-up went


@dataclass(frozen=True)
class Entered:
    pid: int


@dataclass(frozen=True)
class Exited:
    """A forked process has ended. Unless it was asked to, this stands for any reply."""

    status: int


@dataclass(frozen=True)
class Started:
    """All times but `elapsed_ns` leave out compilation, and waiting for a core."""

    setup_ns: int
    first_call_ns: int
    elapsed_ns: int  # of the first call
    resident_bytes: int
    has_children: bool = False  # or has had
    is_parallel: bool = False  # other threads or children worked during the first call


@dataclass(frozen=True)
class Timed:
    wall_ns: float
    cpu_ns: int
    elapsed_ns: int  # pauses included
    queued_ns: int
    page_faults: int = 0
    is_copying: bool = False  # a fork, in its warm-up, still writes to pages that it inherited


@dataclass(frozen=True)
class Traced:
    """The most memory that one of the iterations took."""

    traced_bytes: int
    resident_bytes: int
    elapsed_ns: int


@dataclass(frozen=True)
class Footprint:
    allocated_bytes: int
    resident_bytes: int
    background_ns: int  # CPU time so far of its children, and of its threads between slices
    has_children: bool
    others_running: bool


@dataclass(frozen=True)
class Finished:
    iterations: int
    label: str
    items: float | None
    size_bytes: float | None
    output_digest: str
    counters: Counters
    answers: tuple[Answer, ...] = ()
    warning: str = ""


@dataclass(frozen=True)
class Reported:
    """One result of a case that times itself."""

    name: str
    wall_seconds: float | None
    cpu_seconds: float | None
    iterations: int
    label: str
    counters: Counters
    unit: str = ""
    peak_bytes: int | None = None
    warning: str = ""


@dataclass(frozen=True)
class Interim:
    """A result of a case that is still running.

    With `has_loop` the case waits: `Start` runs that loop as a case, and `Finish` lets it go on.
    """

    report: Reported
    has_loop: bool = False


@dataclass(frozen=True)
class Ended:
    """Ends a case, and may stand for any reply."""

    finished: Finished | None = None
    reports: list[Reported] | None = None
    error: str | None = None
    skip_reason: str | None = None
    usage: Usage = field(default_factory=Usage)
    own_ns: int = 0  # that it took, without compilation and waiting for a core
    loading_ns: int = 0  # that numba took to compile or to read its cache
    compiled_ns: int = 0  # the first of those two
    is_parallel: bool = False  # other threads or children did some of its work
    collision: str = ""  # the port or path that the other side had claimed


@dataclass(frozen=True)
class Symbol:
    """Machine code that numba made."""

    address: int
    mangled: str
    name: str
    file: str  # of its Python function, if it has one


@dataclass(frozen=True)
class Exposed:
    pid: int
    symbols: list[Symbol] = field(default_factory=list)
    assembly: dict[str, str] = field(default_factory=dict)
    idle_lines: list[tuple[str, int]] = field(default_factory=list)  # where other threads wait


@dataclass(frozen=True)
class Compiling:
    """This may come before any reply."""


Reply = (
    Compiling
    | Importing
    | Imported
    | Ready
    | Prepared
    | Entered
    | Exited
    | Started
    | Timed
    | Traced
    | Footprint
    | Interim
    | Ended
    | Exposed
)

_REQUESTS = {kind.__name__: kind for kind in get_args(Request)}
REPLIES: dict[str, type[Reply]] = {kind.__name__: kind for kind in get_args(Reply)}


def shortened(text: str) -> str:
    """Keep both ends of a case's own words, which go into reports and result files."""
    if len(text) <= _MOST_CHARACTERS:
        return text
    half = _MOST_CHARACTERS // 2
    return f"{text[:half]} [{len(text) - 2 * half:,} characters left out] {text[-half:]}"


def write(stream: IO[bytes], message: Request | Reply) -> None:
    stream.write(json.dumps([type(message).__name__, message], default=vars).encode() + b"\n")
    stream.flush()


def read(stream: IO[bytes]) -> tuple[str, dict[str, Any]]:
    """Return a message's kind and fields. Raise EOFError once the other end is gone."""
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    kind, fields = json.loads(line)
    return kind, fields


class Channel:
    """The worker's end of the pipes."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        outgoing.write(GREETING)

    def send(self, reply: Reply) -> None:
        write(self._outgoing, reply)

    def receive(self) -> Request:
        kind, fields = read(self._incoming)
        request: Request = _REQUESTS[kind](**fields)
        return request
