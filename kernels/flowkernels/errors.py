"""The errors that the runtime raises, named after TensorFlow's status codes."""

__all__ = [
    "AbortedError",
    "CancelledError",
    "DeadlineExceededError",
    "FailedPreconditionError",
    "InvalidArgumentError",
]


class InvalidArgumentError(ValueError):
    """An argument, proto or graph that the runtime refuses; the message names the cause."""


class FailedPreconditionError(RuntimeError):
    """The object is in no state to serve the call, as a closed session is."""


class CancelledError(RuntimeError):
    """The caller withdrew the operation before it finished."""


class AbortedError(RuntimeError):
    """The operation was abandoned because something that it depends on failed."""


class DeadlineExceededError(TimeoutError):
    """The operation did not finish in the time allowed."""
