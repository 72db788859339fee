"""These errors prevent replay. Callers may fall back to weaker evidence, and say so."""

from kernelgate.errors import KernelgateError

RECORD_AGAIN = "record it again with `kernelgate baseline`"


class SourceUnavailable(KernelgateError):
    """The old source cannot be had here. The message says which command would fetch it."""


class EnvironmentUnavailable(KernelgateError):
    """The old Python or packages cannot be installed here."""
