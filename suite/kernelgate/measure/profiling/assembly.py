"""Reduces a listing of machine code to what would be the same in every process."""

import re

from kernelgate.worker.compiled_code import name_parts

_COMMENT = re.compile(r"(^|\s)(#+|//|;)\s.*")
# Labels and constants are numbered in order, so one more of them would renumber all the rest.
_LOCAL_NAME = re.compile(r"(?<![\w.])\.?[Ll](BB|CPI|JTI|tmp)[\d_]+")
_KINDS = {"BB": "<label>", "tmp": "<label>", "CPI": "<constant>", "JTI": "<table>"}
# Only what lies in the range of 64-bit user space is an address; a mask or a double lies above.
_NUMBER = re.compile(r"(?<=\$)\d{13,15}\b")
_PICKLED = re.compile(r"(?<=\.const\.)(pickledata|picklebuf)\.\d+")
_MANGLED = re.compile(r"[\w.]*_ZN(\d\w+)")


def instructions(listing: str) -> list[str]:
    """Return the instructions, without addresses, labels, directives or comments."""
    lines = (" ".join(_COMMENT.sub("", line).split()) for line in listing.splitlines())
    return [
        _without_addresses(line) for line in lines if line and line[0] != "." and line[-1] != ":"
    ]


def _without_addresses(line: str) -> str:
    line = _LOCAL_NAME.sub(lambda match: _KINDS[match[1]], line)
    line = _PICKLED.sub(r"\1", _NUMBER.sub("<address>", line))
    # A mangled name holds a count of what the process has compiled.
    return _MANGLED.sub(lambda match: ".".join(name_parts(match[1])), line)
