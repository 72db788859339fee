"""Every race: which case of ours meets which peer, and on how many cores."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from kernelgate.cases.registry import LoopCase
from scripts.versus import first_use

Program = Literal["python", "revision", "framework", "runtime", "copy", "first use"]

CPP = "TensorFlow C++"
# For each group of ports: a pattern for its names, and the C++ program that has them.
PORT_GROUPS: dict[str, tuple[str, Program]] = {
    "Sessions": (
        r"FeedFetch(Callable(SingleThread(Executor)?)?)?/\d+"
        "|CreateGraph|RunGraph|CreateAndDestroySession",
        "runtime",
    ),
    "Single kernels": (r"KernelAndDevice(Init|Run)|\w+InputRange|TraceString/\d", "runtime"),
    "Executor": (r"(executor|const_identity)/.*|FeedInputFetchOutput", "runtime"),
    "Loops": (r"(Lowered|Functional)WhileLoop/.*", "runtime"),
    "Rendezvous": (r"SendRecv|RecvSend|PingPong/\d+", "framework"),
    "Split": (r"Split_[12]d_.*", "runtime"),
    "bfloat16": (r"(Round)?FloatToBFloat16|BFloat16ToFloat", "framework"),
    "Shapes": (r"TensorShape_(Init|Assign)/\d", "framework"),
    "Tensors": (
        r"Allocation/\d|Assign|CreateAndDestroy(HostScalar\w+)?|CreateAnd\w+WithBuf",
        "framework",
    ),
    "FromProto": (r"FromProto(Compressed(Zero)?)?/\d+", "framework"),
}
# TensorFlow has thread pools for this work, so both sides get every core, even if ours uses one.
# Where it has none, as for bfloat16, ours is held to one core too.
_POOLED_GROUPS = ("Sessions", "Executor", "Loops", "Split")
_BULK_BYTES = 100 << 20


@dataclass(frozen=True)
class Entrant:
    program: Program
    case: str
    all_cores: bool = False
    onednn: bool = False
    tcmalloc: bool = False

    @property
    def options(self) -> list[str]:
        return ["oneDNN"] * self.onednn + ["tcmalloc"] * self.tcmalloc


@dataclass(frozen=True)
class Race:
    section: str
    name: str
    peer_name: str
    ours: Entrant
    peer: Entrant

    @property
    def compares_answers(self) -> bool:
        """A copy has no answer in common with a kernel; each checks its own."""
        return self.peer.program != "copy"

    @property
    def peers(self) -> list[Entrant]:
        """The allocator and oneDNN are settings of a whole process. Each helps only some cases."""
        peers = [self.peer]
        if self.section == "Graph ops" and self.peer.program == "runtime":
            peers.append(replace(self.peer, onednn=True))
        if self.peer.program in ("framework", "runtime"):
            peers += [replace(peer, tcmalloc=True) for peer in peers]
        return peers


def all_races(cases: Mapping[str, LoopCase], revision: str) -> list[Race]:
    return [*_ports(cases), *_others(cases, revision), *_bulk(), *_first_uses(revision)]


def _ports(cases: Mapping[str, LoopCase]) -> Iterator[Race]:
    for group, (pattern, program) in PORT_GROUPS.items():
        for name in cases:
            if re.fullmatch(f"BM_({pattern})", name):
                all_cores = group in _POOLED_GROUPS or name.startswith("BM_PingPong")
                peer = Entrant(program, re.sub(r"_(\d+)(?=_|$)", r"/\1", name), all_cores)
                yield Race(group, name, CPP, Entrant("python", name, all_cores), peer)


def _others(cases: Mapping[str, LoopCase], revision: str) -> Iterator[Race]:
    # Each line: the section, our family, the peer's name, program and family, and the cores.
    pairs: list[tuple[str, str, str, Program, str, bool]] = [
        ("Decoding", "from_proto/field", CPP, "framework", "ParseField", False),
        ("Decoding", "from_proto/compressed", CPP, "framework", "ParseCompressed", False),
        ("Decoding", "from_proto/content", CPP, "framework", "ParseContent", False),
        ("Messages", "from_proto/message", CPP, "framework", "DecodeInTurn", False),
        ("Release", "from_message", revision, "revision", "from_message", False),
        ("Release", "round_trips", revision, "revision", "round_trips", True),
        ("Graph ops", "MatMul", "NumPy's BLAS", "python", "BLAS", False),
        ("Graph ops", "broadcast", CPP, "runtime", "Broadcast", True),
        ("Graph ops", "chain", CPP, "runtime", "Chain", True),
        ("Graph ops", "MatMuls", CPP, "runtime", "MatMuls", True),
        ("Graph ops", "MatMuls", "NumPy's BLAS on two threads", "python", "threaded_BLAS", True),
        ("Other", "round", "ml_dtypes", "python", "ml_dtypes", True),
        ("Other", "one_large_graph", "ten graphs of a tenth", "python", "ten_graphs", False),
    ]
    for section, family, peer_name, program, peer_family, all_cores in pairs:
        for name in cases:
            if f"{name}/".startswith(f"{family}/"):
                ours = Entrant("python", name, all_cores)
                peer = Entrant(program, peer_family + name.removeprefix(family), all_cores)
                yield Race(section, name, peer_name, ours, peer)
                if peer_family == "threaded_BLAS":
                    yield Race(section, name, "ours on one core", ours, Entrant("python", name))


def _first_uses(revision: str) -> Iterator[Race]:
    for name in first_use.PROGRAMS:
        entrant = Entrant("first use", name, all_cores=True)
        yield Race("Release", name, revision, entrant, entrant)


def _bulk() -> Iterator[Race]:
    from tfports.bfloat16 import ELEMENTS
    from tfports.split import CASES

    def race(name: str, peer_name: str, peer: Entrant) -> Race:
        return Race("Bulk", f"one_thread/{name}", peer_name, Entrant("python", name), peer)

    for name in ("BM_FloatToBFloat16", "BM_RoundFloatToBFloat16", "BM_BFloat16ToFloat"):
        # A conversion reads and writes 6 bytes an element, as does a copy of 3.
        yield race(name, "a copy", Entrant("copy", f"Copy/{3 * ELEMENTS}"))
    for case in CASES:
        if not case.aliases and (size_bytes := 4 * math.prod(case.shape)) > _BULK_BYTES:
            yield race(case.name, "a copy", Entrant("copy", f"Copy/{size_bytes}"))
