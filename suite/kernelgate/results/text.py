"""Decodes text files as editors and shells really save them."""

import json

from kernelgate.errors import KernelgateError


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, UTF-16 or UTF-32 to text with `\\n` line ends and no byte-order mark.

    A legacy code page raises KernelgateError, whose message does not name the file.
    """
    try:
        text = data.decode(json.detect_encoding(data), errors).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding)
        raise undecodable(_with_plain_line_ends(before)) from error
    return _with_plain_line_ends(text)


def _with_plain_line_ends(text: str) -> str:
    if "\r" not in text:
        return text
    # CR CR LF is what a CRLF file becomes after a second conversion.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def undecodable(text_before: str) -> KernelgateError:
    line = text_before.count("\n") + 1
    return KernelgateError(f"line {line} is not valid UTF-8; save the file in that encoding")
