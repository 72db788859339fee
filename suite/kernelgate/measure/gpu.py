"""Whether the machine has a GPU that a program could use."""

import functools
import os

from kernelgate.children import ChildFailed, run_child

_QUERY_SECONDS = 30


def has_gpu() -> bool:
    has_nvidia = _is_visible("CUDA_VISIBLE_DEVICES") and _nvidia_lists_one()
    return has_nvidia or (_is_visible("HIP_VISIBLE_DEVICES") and os.path.exists("/dev/kfd"))


def _is_visible(variable: str) -> bool:
    return os.environ.get(variable, "0").strip() not in ("", "-1")


@functools.cache
def _nvidia_lists_one() -> bool:
    try:
        listing = run_child(["nvidia-smi", "--list-gpus"], timeout_seconds=_QUERY_SECONDS)
    except ChildFailed:
        return False
    return listing.startswith(b"GPU ")
