"""Keeps users' text from acting on the terminal or the file that shows it."""

import re

# Terminals obey control characters, and XML and UTF-8 cannot hold some of these at all.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Return `text` on one line, with control characters spelled as Python would."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> list[str]:
    return [printable(line.expandtabs()) for line in text.splitlines()]
