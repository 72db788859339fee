"""Decodes text files as editors and shells really save them."""

import codecs

from kernelgate.errors import KernelgateError

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32 as text, without a byte-order mark, and with `\\n` line ends.

    A legacy code page cannot be told from another, so it raises KernelgateError. The message
    does not name the file.
    """
    encoding = detect_encoding(data)
    try:
        return tidy_text(data.decode(encoding))
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise KernelgateError(
            f"line {line} is not valid {encoding.upper()} (byte 0x{data[error.start]:02x}); "
            "save the file in the UTF-8 encoding"
        ) from error


def detect_encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of each ASCII character.
    even, odd = data[0:16:2], data[1:16:2]
    if odd and all(even) and not any(odd):
        return "utf-16-le"
    if odd and all(odd) and not any(even):
        return "utf-16-be"
    return "utf-8"


def tidy_text(text: str) -> str:
    text = text.lstrip("\ufeff")
    if "\r" in text:
        # CR CR LF is what a CRLF file becomes after a second conversion.
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text
