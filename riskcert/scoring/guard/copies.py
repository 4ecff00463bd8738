"""Repeats that are copies however coarse the data: by their id, or by the way that they come."""

import math
from collections import Counter, deque
from operator import xor
from typing import Any

from riskcert.scoring.guard.keys import SAMPLE_SIZE, KeySet, Sample

_ID_KEYS = 500_000  # two for each id
_RUNS, _LONGEST_RUN = 32, 16


class Ids:
    """A row that comes again under its id and label is a copy, even if it was scaled anew.

    If ids turn out to be reused for other labels, the features must agree too.
    """

    def __init__(self) -> None:
        self._seen, self._labels = KeySet(_ID_KEYS), Sample()
        self._reused, self._copies = 0, 0.0

    def has_come_before(self, row_id: int, features: int, label: int) -> bool:
        row_id = row_id * row_id >> 32 & (1 << 64) - 1  # or else the id 1 would cancel the label 1
        if row_id < self._labels.limit:
            self._reused += self._labels.setdefault(row_id, label) != label
            if len(self._labels) > SAMPLE_SIZE:
                self._labels.thin()
        loose, strict = self._seen.add(row_id ^ label), self._seen.add(row_id ^ label ^ features)
        is_new = loose if label and self._reused < 3 else strict
        if is_new is None:  # past the capacity, and outside the sample
            return self._copies > 0.02
        self._copies += ((not is_new) - self._copies) / 256
        return not is_new

    def to_state(self) -> dict[str, Any]:
        findings = [self._reused, self._copies]
        return {"seen": self._seen.to_state(), "labels": self._labels.to_state(), "found": findings}

    def restore(self, saved: dict[str, Any]) -> None:
        self._seen.restore(saved["seen"])
        self._labels = Sample.from_state(saved["labels"])
        self._reused, self._copies = saved["found"]


class Steps:
    """Several steps of training on each row, or on each batch, before the next."""

    def __init__(self) -> None:
        self.last = self.run = self.period = self.runs = 0
        """The last key and how often it has come; a divisor of the last ``runs`` runs' lengths."""
        self._batches: deque[int] = deque(maxlen=64)

    def is_copy(self, key: int) -> bool:
        """Natural bursts vary in length, and these are always a multiple of the same number."""
        if key == self.last:
            self.run += 1
            return self.runs >= _RUNS and self.period <= _LONGEST_RUN
        if (common := math.gcd(self.period, self.run)) > 1:
            self.period, self.runs = common, self.runs + 1
        else:
            self.period, self.runs = self.run if self.run > 1 else 0, 0
        self.last, self.run = key, 1
        return False

    def is_copied_batch(self, features: list[int], labels: list[int]) -> bool:
        """Whether a recent batch had the same rows in any order, and too varied ones for chance."""
        if len(features) < 8:
            return False
        whole = sum(map(xor, features, labels))
        is_known = whole in self._batches
        self._batches.append(whole)
        return (
            is_known
            and len(set(features)) >= 8
            and len(labels) - max(Counter(labels).values()) >= 2
        )

    def to_state(self) -> list[Any]:
        return [self.last, self.run, self.period, self.runs, list(self._batches)]

    def restore(self, saved: list[Any]) -> None:
        self.last, self.run, self.period, self.runs = saved[:4]
        self._batches = deque(saved[4], maxlen=64)
