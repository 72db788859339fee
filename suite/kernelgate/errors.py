"""The error that reaches users as a message and exit status 2."""


class KernelgateError(Exception):
    """Bad input or an unusable set-up. The message names the cause and what to do next."""
