"""Knowing a file again by its bytes, so that its rows are not counted twice."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from xxhash import xxh3_128_hexdigest

HEAD, TAIL = 1 << 20, 1 << 16


class Identity(NamedTuple):
    """Digests of a file. Only its first megabyte is read, so that one which grew is still known."""

    digest: str
    starts: list[str]
    """Of its path with its first 64, 128, 256, ... bytes, as far as it has that many."""

    @classmethod
    def of(cls, head: bytes, rest: bytes, path: str | None) -> "Identity":
        """``rest`` is whatever else tells two files with the same ``head`` apart."""
        sizes = [] if path is None else [1 << k for k in range(6, len(head).bit_length())]
        starts = [xxh3_128_hexdigest(repr(path).encode() + head[:size]) for size in sizes]
        return cls(xxh3_128_hexdigest(head + rest), starts)

    @classmethod
    def checked(cls, saved: Mapping[str, Any]) -> "Identity":
        return cls(str(saved["digest"]), list(map(str, saved["starts"])))


def overlap(parts: Sequence[Sequence[Identity]]) -> tuple[int, int] | None:
    """Two parts that have the same file, or one file before and after it grew."""
    files = [(number, file) for number, part in enumerate(parts) for file in part]
    owners: dict[str, int] = {}
    for number, file in sorted(files, key=lambda entry: len(entry[1].starts)):
        for digest in (file.digest, *file.starts):
            if (owner := owners.get(digest, number)) != number:
                return min(owner, number), max(owner, number)
        owners |= dict.fromkeys((file.digest, *file.starts[-1:]), number)
    return None


class Recorded(io.RawIOBase):
    """A stream that can be read only once, with its first bytes kept in ``head``."""

    def __init__(self, stream: Any, head: bytearray) -> None:
        self._stream, self._head = stream, head

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._stream.readinto1(buffer)
        self._head += buffer[: min(size, HEAD - len(self._head))]
        return size
