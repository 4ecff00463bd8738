"""Remembering millions of fingerprints in a few megabytes."""

import functools
import itertools
import zlib
from array import array
from typing import Any, Self

from riskcert.storage import require

_BITS = 14
SAMPLE_SIZE = 4096


@functools.lru_cache(maxsize=1)
def _shared(tags: bytes) -> bytes:
    """One object for equal tags, so that a pickle holds those of a comparison's learners once."""
    return tags


class KeySet:
    """A set of 64-bit keys at four bytes each, where a Python set would take sixty.

    A key's top bits choose a bucket, which is a string of its members' low bytes. Once the set is
    full it forgets half of the buckets, and so goes on with a random sample of the keys.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity, self._buckets, self.size = capacity, [b""] * (1 << _BITS), 0
        self.halvings = 0

    def add(self, key: int) -> bool | None:
        """Whether the key is new; ``None`` if it is outside the sample."""
        buckets, index = self._buckets, key >> (64 - _BITS)
        if index >= len(buckets):
            return None
        tag = (key & 0xFFFF_FFFF).to_bytes(4)
        if buckets[index].find(tag) >= 0:  # twice as quick as `in`
            return False
        buckets[index] += tag
        self.size += 1
        if self.size > self._capacity:
            self._keep(buckets[: len(buckets) // 2 or 1])
        return True

    def _keep(self, buckets: list[bytes]) -> None:
        self._buckets, self.size = buckets, sum(map(len, buckets)) // 4
        self.halvings = _BITS + 1 - len(buckets).bit_length()

    def absorb(self, other: Self) -> None:
        pairs = zip(self._buckets, other._buckets, strict=False)
        self._keep([theirs if mine in theirs else mine + theirs for mine, theirs in pairs])

    def to_state(self) -> dict[str, Any]:
        sizes = array("I", map(len, self._buckets)).tobytes()
        return {"sizes": zlib.compress(sizes, 1), "tags": _shared(b"".join(self._buckets))}

    def restore(self, saved: dict[str, Any]) -> None:
        ends = [0, *itertools.accumulate(array("I", zlib.decompress(saved["sizes"])))]
        require(ends[-1] == len(saved["tags"]), "its guard has lost fingerprints")
        self._keep([saved["tags"][start:end] for start, end in itertools.pairwise(ends)])


class Sample(dict[int, Any]):
    """A dict of the keys under ``limit``, which halves whenever there are too many."""

    __slots__ = ("limit", "share")

    def __init__(self, entries: Any = (), limit: int = 1 << 64) -> None:
        super().__init__(entries)
        self.limit, self.share = limit, limit / 2**64

    def thin(self) -> None:
        self.limit, self.share = self.limit // 2, self.share / 2
        for key in [key for key in self if key >= self.limit]:
            del self[key]

    def to_state(self) -> dict[str, Any]:
        return {"limit": self.limit, "entries": dict(self)}

    @classmethod
    def from_state(cls, saved: dict[str, Any]) -> Self:
        return cls(saved["entries"], saved["limit"])
