"""Predictions that version 1 held for their labels, under that version's fingerprints."""

from dataclasses import asdict, dataclass
from typing import Any

from riskcert.storage.earlier_rows import EarlierRows


@dataclass
class WaitingRows:
    is_river: bool
    keys: set[int]

    def rekey(self, queue: Any, keys: list[int], X: Any, batched: bool) -> list[int]:
        """Give ``queue`` today's ``keys`` for those of its rows that are in ``X``; return those."""
        if not self.keys:
            return []
        old_keys = EarlierRows(self.is_river, set(), 0, set()).keys(X, batched)
        found = {old: new for old, new in zip(old_keys, keys, strict=False) if old in self.keys}
        if found:
            self.keys -= found.keys()
            queue.rekey(found)
        return list(found.values())

    def to_state(self) -> dict[str, Any] | None:
        return asdict(self) if self.keys else None
