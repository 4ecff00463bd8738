"""Repeats that are copies however coarse the data: by their id, or by the way that they come.

A row's *pair* is the key of its features xor that of its label.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from riskcert.stream.guard.keys import LARGEST_KEY, Flags, Keys, KeySet
from riskcert.stream.guard.labels import NO_LABEL

ID_CAPACITY = 250_000
_ALONE = 0x9E37_79B9_7F4A_7C15  # stands for the label in the key of an id by itself
_REUSES = 3  # ids that come again with another label, from which ids no longer name rows
_WAKE = 64  # tracked ids after a copy, during which an id outside the sample counts as one too
_RUNS = 32  # runs in a row whose lengths share a divisor, which chance does not give
_LONGEST_PERIOD = 16  # steps on a row; longer runs are a sensor that rests
_BATCHES = 64  # the latest, with which a batch is compared
_FEWEST_DISTINCT = 8  # rows of a batch, for it not to come again by chance
_FEWEST_OTHER_LABELS = 2  # besides its commonest, for the same reason


def scrambled(row_id: Any) -> Any:
    """The middle bits of the square of a key, or of each. Else the id 1 cancels the label 1."""
    high = row_id >> 32
    low = row_id & 0xFFFF_FFFF
    return ((high * high << 32) + 2 * high * low + (low * low >> 32)) & LARGEST_KEY


@dataclass
class Ids:
    """A row that comes again under its id and label is a copy, even if it was scaled anew.

    If ids turn out to be reused for other labels, the features must agree too. So each id is
    remembered three times: alone, with its label, and with its pair.
    """

    keys: KeySet = field(default_factory=KeySet)
    tracked: int = 0
    reuses: int = 0
    wake: int = 0
    """For how many more rows the last copy casts doubt on the ids that are not tracked."""

    def add(self, row_id: int, label: int, pair: int) -> tuple[bool, bool]:
        """Take a scrambled id: whether it is new, and whether its row is a copy."""
        keys = [row_id ^ _ALONE, row_id ^ label, row_id ^ pair]
        return self._judge(keys, list(map(self.keys.add, keys)), label)

    def add_many(self, ids: Keys, labels: Keys, pairs: Keys) -> tuple[Flags, Flags]:
        """`add` for a block."""
        keys = np.column_stack([ids ^ _ALONE, ids ^ labels, ids ^ pairs])
        new: Any = self.keys.add_many(keys.ravel()).reshape(keys.shape)
        if not self.wake and (new | (keys > self.keys.largest)).all():
            self.tracked += int(np.count_nonzero(new[:, 0]))
            return np.ones(len(ids), bool), np.zeros(len(ids), bool)
        answers = np.array(list(map(self._judge, keys.tolist(), new.tolist(), labels.tolist())))
        return answers[:, 0], answers[:, 1]

    def _judge(self, keys: list[int], new: list[bool], label: int) -> tuple[bool, bool]:
        largest = self.keys.largest
        is_known = not new[0] and keys[0] <= largest
        self.tracked += new[0]
        if label != NO_LABEL and is_known and new[1]:
            self.reuses += 1
        deciding = 1 if label != NO_LABEL and self.reuses < _REUSES else 2
        self.wake = max(self.wake - 1, 0)
        if keys[deciding] > largest:
            is_copy = self.wake > 0
        else:
            is_copy = not new[deciding]
            if is_copy:
                self.wake = _WAKE << self.keys.halvings
        return not (is_known or is_copy), is_copy

    def review(self) -> None:
        if self.tracked > ID_CAPACITY:
            self.keys.halve(self.keys.halvings + 1)
            self.tracked //= 2

    def absorb(self, other: Self) -> None:
        self.keys.absorb(other.keys)
        self.tracked = max(self.tracked, other.tracked)
        self.reuses = max(self.reuses, other.reuses)
        self.wake = max(self.wake, other.wake)

    def to_state(self) -> dict[str, Any]:
        counts = {"tracked": self.tracked, "reuses": self.reuses, "wake": self.wake}
        return counts | {"keys": self.keys.to_state()}

    @classmethod
    def from_state(cls, saved: Mapping[str, Any]) -> Self:
        return replace(cls(**saved), keys=KeySet.from_state(saved["keys"]))


@dataclass
class Steps:
    """Several steps of training on each row, or on each batch, before the next.

    Natural bursts vary in length, and these runs are always a multiple of the same number.
    """

    last: int = 0
    run: int = 0
    """How often the ``last`` pair has come running."""
    period: int = 0
    runs: int = 0
    """How many of the latest runs had lengths that ``period`` divides."""
    batches: list[int] = field(default_factory=list)
    """The sum of the pairs of each of the latest batches."""

    def is_copy(self, pair: int) -> bool:
        if pair == self.last:
            self.run += 1
            return self.runs >= _RUNS and self.period <= _LONGEST_PERIOD
        self.last = pair
        if self.run == 1 and not self.period:
            return False
        common = math.gcd(self.period, self.run)
        if common > 1:
            self.period = common
            self.runs += 1
        else:
            self.period = self.run if self.run > 1 else 0
            self.runs = 0
        self.run = 1
        return False

    def are_copies(self, pairs: Keys) -> Flags:
        """`is_copy` for a block. A run of one row starts the count again, and most rows are one."""
        copies = np.zeros(len(pairs), bool)
        differs = pairs[1:] != pairs[:-1]
        alone = (differs[1:] & differs[:-1]).nonzero()[0] + 1
        start = 0
        is_early = len(alone) > 1 and self.runs + alone[0] < _RUNS
        if is_early and (alone[1:] - alone[:-1]).max() < _RUNS:
            start = int(alone[-1]) + 1
            self.last = int(pairs[start - 1])
            self.run = 1
        copies[start:] = list(map(self.is_copy, pairs[start:].tolist()))
        return copies

    def is_copied_batch(self, keys: Keys, labels: Keys) -> bool:
        """Whether a recent batch had the same rows in any order, and too varied ones for chance."""
        if len(keys) < _FEWEST_DISTINCT:
            return False
        whole = int((keys ^ labels).sum())
        is_known = whole in self.batches
        self.batches.append(whole)
        del self.batches[:-_BATCHES]
        if not is_known or len(set(keys.tolist())) < _FEWEST_DISTINCT:
            return False
        return len(labels) - max(Counter(labels.tolist()).values()) >= _FEWEST_OTHER_LABELS
