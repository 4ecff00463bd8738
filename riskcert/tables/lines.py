"""The lines of a text file, each checked only when its turn comes.

Files are decoded with ``surrogateescape``, so a wrong byte is reported with its line, and not at
all if reading stops before it.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TextIO

from riskcert.tables.request import MAX_LINE

Line = tuple[int, str]
"""A line's number, from 1, and its text."""


def unchecked(text: TextIO, longest: int = MAX_LINE) -> Iterator[str]:
    """The lines. One that is too long is cut just past the limit, so that it costs little."""
    return iter(partial(text.readline, longest + 2), "")


def check_encoding(text: str, first: int) -> None:
    """Refuse bytes that could not be decoded. ``text`` starts at the line ``first``."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        line = first + text.count("\n", 0, error.start)
        byte = ord(text[error.start]) & 0xFF
        raise UnicodeError(f"line {line:,} has the byte {byte:#x}") from None


def numbered(lines: Iterable[str], first: int, longest: int = MAX_LINE) -> Iterator[Line]:
    for number, line in enumerate(lines, first):
        if len(line) > longest + 1:
            raise ValueError(f"Line {number:,} is longer than the limit of {longest:,} characters.")
        if not line.isascii():
            check_encoding(line, number)
        yield number, line
