"""The errors that the runtime raises, named after TensorFlow's status codes."""


class InvalidArgumentError(ValueError):
    """An argument, proto or graph that the runtime refuses; the message names the cause."""
