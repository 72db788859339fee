"""Words an error for the user."""


def describe_error(error: BaseException) -> str:
    """Python's own text for an OSError leads with its number, and ends with the file."""
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"cannot use {error.filename}: {error.strerror}"
    return str(error)
