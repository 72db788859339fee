"""What the driver and a worker say: one JSON object a line, each request getting one reply.

| Request | Fields | Reply |
|---|---|---|
| load | root, import_path, suites, bytecode | loaded: cases |
| start | name, control, verifying | slice, for the first call; reports, if self-timed |
| time | iterations, busy_ns | slice: wall_ns, cpu_ns, elapsed_ns, queued_ns |
| weigh | | weight: peak_bytes |
| finish | | finished: label, items, size_bytes, output_digest, counters, iterations |

`failed` or `skipped`, with a message, may stand for any reply and ends the case. Each reply
that ends a request for `load` or a case also lists the `modules` imported since the last.
"""

import json
from typing import IO, Any

Message = dict[str, Any]

# Precedes the first reply, since a start-up hook may have printed before the worker could stop it.
GREETING = b"kernelgate worker\n"


class Channel:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming = incoming
        self._outgoing = outgoing

    def send(self, kind: str, **fields: Any) -> None:
        self._outgoing.write(json.dumps({"kind": kind, **fields}).encode() + b"\n")
        self._outgoing.flush()

    def receive(self) -> Message:
        """Raises EOFError once the other end is gone."""
        line = self._incoming.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        message: Message = json.loads(line)
        return message

    def greet(self) -> None:
        self._outgoing.write(GREETING)

    def await_greeting(self) -> None:
        if not any(line.endswith(GREETING) for line in self._incoming):
            raise EOFError
