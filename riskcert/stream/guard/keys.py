"""Remembering millions of fingerprints, one at a time or a block at once.

A `KeySet` is a hash table in a NumPy array, so that a block is looked up in a few array operations.
It keeps 46 bits of a key: the top 14, which name a bucket, and the low 32. Saved bucket by bucket,
a key takes four bytes.
"""

import functools
import zlib
from array import array
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from riskcert.storage import require

Keys = NDArray[Any]
"""Of type uint64, which NumPy's annotations lose in arithmetic."""
Flags = NDArray[np.bool_]

LARGEST_KEY = 2**64 - 1
FEW_ROWS = 24  # below this, a loop is quicker than NumPy
_BUCKETS = 1 << 14
_BUCKET_SHIFT = 50
_KEPT_BITS = (_BUCKETS - 1) << _BUCKET_SHIFT | 0xFFFF_FFFF
_OCCUPIED = 1 << 32  # so that no entry is 0, which marks an empty slot
_FULLEST = 0.75  # share of the slots in use, past which a search takes too many probes
_FEWEST_SLOTS = 256


def as_keys(keys: Any) -> Keys:
    """A column of keys as an array."""
    if isinstance(keys, np.ndarray):
        return keys
    return np.fromiter(keys, np.uint64, len(keys))


@functools.lru_cache(maxsize=1)
def _shared(tags: bytes) -> bytes:
    """One object for equal tags, so that a pickle holds those of a comparison's learners once."""
    return tags


def _slot_of(slots: "array[int]", entry: int) -> int:
    """Where the entry is, or else where it belongs. An odd stride reaches every slot."""
    wrap = len(slots) - 1
    slot = entry & wrap
    while slots[slot] and slots[slot] != entry:
        slot = (slot + (entry >> _BUCKET_SHIFT | 1)) & wrap
    return slot


def _absent(slots: "array[int]", entries: Keys, insert: bool) -> Flags:
    """Which entries were not in the table. All probe at once, as `_slot_of` does for one."""
    table = np.frombuffer(slots, np.uint64)
    wrap = len(table) - 1
    absent = np.zeros(len(entries), bool)
    rows = np.arange(len(entries))
    at = entries.view(np.int64) & wrap
    while len(rows) > FEW_ROWS:
        held = table[at]
        is_empty = held == 0
        absent[rows] = is_empty
        if insert:
            # Of several entries that want one slot, one gets it and the others probe on.
            free = is_empty.nonzero()[0]
            table[at[free]] = entries[free]
            going_on = (table[at] != entries).nonzero()[0]
        else:
            going_on = (~is_empty & (held != entries)).nonzero()[0]
        rows = rows[going_on]
        entries = entries[going_on]
        at = (at[going_on] + (entries >> _BUCKET_SHIFT | 1).view(np.int64)) & wrap
    for row, entry in zip(rows.tolist(), entries.tolist(), strict=True):
        slot = _slot_of(slots, entry)
        absent[row] = not slots[slot]
        if insert:
            slots[slot] = entry
    return absent


class KeySet:
    """A set of 64-bit keys. Each `halve` forgets half of their range, and leaves a random sample.

    A key outside the sample is not known to be new, so it is never called new.
    """

    def __init__(self) -> None:
        self.halvings = 0
        self.largest = LARGEST_KEY
        """The largest key in the sample."""
        self._fill(np.zeros(0, np.uint64))

    def __len__(self) -> int:
        return int(_FULLEST * len(self._slots)) - self._room

    def _entries(self) -> Keys:
        table = np.frombuffer(self._slots, np.uint64)
        return table.compress(table != 0)

    def _fill(self, entries: Keys, spare: int = 1) -> None:
        """Make a table of these distinct entries, with room for ``spare`` more."""
        size = max(_FEWEST_SLOTS, 1 << int((len(entries) + spare) / _FULLEST).bit_length())
        slots = array("Q", [0]) * size
        _absent(slots, entries, insert=True)
        self._slots = slots
        self._room = int(_FULLEST * size) - len(entries)

    def is_new(self, key: int) -> bool:
        slots = self._slots
        return key <= self.largest and not slots[_slot_of(slots, key & _KEPT_BITS | _OCCUPIED)]

    def are_new(self, keys: Keys) -> Flags:
        absent = _absent(self._slots, keys & _KEPT_BITS | _OCCUPIED, insert=False)
        return absent & (keys <= self.largest)

    def add(self, key: int) -> bool:
        """Remember the key, and say if it was new."""
        if key > self.largest:
            return False
        slots = self._slots
        entry = key & _KEPT_BITS | _OCCUPIED
        slot = _slot_of(slots, entry)
        if slots[slot]:
            return False
        slots[slot] = entry
        self._room -= 1
        if self._room <= 0:
            self._fill(self._entries())
        return True

    def add_many(self, keys: Keys) -> Flags:
        """`add` for each key in turn."""
        if not self.halvings:
            return self._add_entries(keys & _KEPT_BITS | _OCCUPIED)
        new = keys <= self.largest
        new[new.nonzero()] = self._add_entries(keys[new] & _KEPT_BITS | _OCCUPIED)
        return new

    def _add_entries(self, entries: Keys) -> Flags:
        if len(entries) > self._room:
            self._fill(self._entries(), spare=len(entries))
        new = _absent(self._slots, entries, insert=True)
        added = np.sort(entries[new])
        if (added[1:] == added[:-1]).any():
            # Equal entries found their slot empty together, and only the first of them is new.
            rows = new.nonzero()[0]
            added, firsts = np.unique(entries[rows], return_index=True)
            new[rows] = False
            new[rows[firsts]] = True
        self._room -= len(added)
        return new

    def halve(self, halvings: int) -> None:
        """Go on with the sample that is left after so many halvings in all."""
        if halvings > self.halvings:
            self.halvings = halvings
            self.largest = LARGEST_KEY >> halvings
            entries = self._entries()
            self._fill(entries[entries <= self.largest])

    def absorb(self, other: Self) -> None:
        self.halve(other.halvings)
        self.add_many(other._entries())

    def to_state(self) -> dict[str, Any]:
        entries = np.sort(self._entries())
        sizes = np.bincount((entries >> _BUCKET_SHIFT).view(np.int64), minlength=_BUCKETS)
        return {
            "halvings": self.halvings,
            "bucket_sizes": zlib.compress(sizes.astype("<u4").tobytes(), 1),
            "tags": _shared(entries.astype(">u4").tobytes()),
        }

    @classmethod
    def from_state(cls, saved: Mapping[str, Any]) -> Self:
        sizes = np.frombuffer(zlib.decompress(saved["bucket_sizes"]), "<u4")
        require(4 * int(sizes.sum()) == len(saved["tags"]), "its guard has lost fingerprints")
        buckets = np.arange(len(sizes), dtype=np.uint64).repeat(sizes)
        keys = cls()
        keys.halve(saved["halvings"])
        keys.add_many(buckets << _BUCKET_SHIFT | np.frombuffer(saved["tags"], ">u4"))
        return keys
