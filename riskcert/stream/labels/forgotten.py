"""A trace of the scored rows that are too old to correct, in a fixed amount of memory.

Each row leaves a code for its label in the slot that its name hashes to. A later label that finds
another code there may overturn a scored row, and is counted so. Rows that share a slot can only
raise that count.
"""

import zlib
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest as digest

from riskcert.stream.fingerprints import label_key

_SLOTS = 1 << 20
_EMPTY = 0
_MIXED = 0xFFFF
"""The code of a slot whose rows had different labels."""


def _slots(names: Iterable[Hashable]) -> NDArray[np.intp]:
    hashes = np.fromiter(map(digest, map(str.encode, map(str, names))), np.uint64)
    return (hashes % _SLOTS).astype(np.intp)


def _codes(labels: Iterable[Any]) -> NDArray[np.uint16]:
    keys = np.fromiter(map(label_key, labels), np.uint64)
    return (1 + keys % (_MIXED - 1)).astype(np.uint16)


class ForgottenLabels:
    def __init__(self) -> None:
        self._table: NDArray[np.uint16] | None = None

    def add(self, names: list[Hashable], labels: list[Any]) -> None:
        if not names:
            return
        if self._table is None:
            self._table = np.zeros(_SLOTS, "<u2")
        slots = _slots(names)
        codes = _codes(labels)
        before = self._table[slots]
        self._table[slots] = codes
        is_mixed = (self._table[slots] != codes) | ((before != _EMPTY) & (before != codes))
        self._table[slots[is_mixed]] = _MIXED

    def overturned(self, names: list[Hashable], labels: list[Any]) -> int:
        """How many of these labels may differ from the one that their row was scored by."""
        if self._table is None or not names:
            return 0
        found = self._table[_slots(names)]
        return int(np.count_nonzero((found != _EMPTY) & (found != _codes(labels))))

    def to_state(self) -> dict[str, Any]:
        table = None if self._table is None else zlib.compress(self._table.tobytes(), 1)
        return {"table": table, "everywhere": None}

    def restore(self, saved: dict[str, Any]) -> None:
        """``everywhere`` is a label that any row may have been scored by."""
        if saved["table"] is not None:
            table = np.frombuffer(zlib.decompress(saved["table"]), "<u2")
            self._table = table.reshape(_SLOTS).copy()
        elif saved["everywhere"] is not None:
            self._table = _codes([saved["everywhere"]]).repeat(_SLOTS)
