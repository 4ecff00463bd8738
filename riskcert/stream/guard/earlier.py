"""The rows that a learner met under a release that knew rows by features and label together.

Such fingerprints cannot be turned into today's, so each row is looked up among them too. Where only
a sample was kept, a row outside it is not known to be new, and those inside it count for more.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from riskcert.storage.earlier_rows import EarlierRows
from riskcert.stream.guard.keys import Flags, Keys, KeySet


class Earlier:
    """``saved`` is the result of `to_state`, or of a migration."""

    def __init__(self, saved: Mapping[str, Any]) -> None:
        self._pairs = KeySet.from_state(saved["pairs"])
        self._classes: list[int] = list(saved["classes"])
        """The keys of the labels under which to look for any features."""
        self.sample = saved["sample"] and EarlierRows(**saved["sample"])
        """Rows under fingerprints that take the cells themselves to work out."""
        self._sample_keys: dict[int, int] = dict(saved["sample_keys"])
        """Those fingerprints of the rows that are not marked yet, by today's."""
        self.ahead: set[int] = set(saved.get("ahead", ()))
        """The keys of first visits that are among them, and have yet to be marked."""
        self.halvings: int = self._pairs.halvings
        if self.sample:
            self.halvings += self.sample.mask.bit_length()

    def inspect(self, keys: list[int], X: Any, batched: bool) -> None:
        if self.sample:
            self._sample_keys.update(zip(keys, self.sample.keys(X, batched), strict=False))

    def unchecked(self, keys: Any, ids: Any) -> Any:
        """The ids, less those that are remembered only because their own rows were waiting."""
        if not self.ahead:
            return ids
        return [None if key in self.ahead else each for key, each in zip(keys, ids, strict=True)]

    def is_new(self, key: int, pair: int, label: Any) -> bool:
        """Whether this row is known not to be among the earlier ones."""
        if key in self.ahead:
            self.ahead.remove(key)
            return True
        if self.sample:
            features = self._sample_keys.pop(key, None)
            if features is None or not self.sample.is_new(features, label):
                return False
        is_new = self._pairs.is_new
        return is_new(pair) and all(is_new(key ^ other) for other in self._classes)

    def are_new(self, keys: Keys, pairs: Keys, labels: Any) -> Flags:
        """`is_new` for a block."""
        if self.sample or self.ahead:
            return np.array(list(map(self.is_new, keys.tolist(), pairs.tolist(), labels)))
        new = self._pairs.are_new(pairs)
        for other in self._classes:
            new &= self._pairs.are_new(keys ^ other)
        return new

    def to_state(self) -> dict[str, Any]:
        return {
            "pairs": self._pairs.to_state(),
            "classes": list(self._classes),
            "sample": self.sample and self.sample.to_state(),
            "sample_keys": dict(self._sample_keys),
            "ahead": sorted(self.ahead),
        }
