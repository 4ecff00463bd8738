"""Finding a second pass: a stretch with no new row, where there should have been some.

Here a row is its features and its label, and only a sample of the rows, chosen by key, is watched.
A pass opens on suspicion, from a checkpoint at the start of its stretch. When a new row ends it, it
is either confirmed or dropped.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from riskcert.stream.guard.keys import FEW_ROWS, LARGEST_KEY, Flags, Keys

_SAMPLE = 4096  # distinct rows
_SUSPICIOUS = 14.0  # log odds against an honest stream, at which a pass opens
_CERTAIN = 100.0  # and at which even a short one is confirmed
_LEAST_AT_STAKE = 36.0  # log odds of a whole epoch; with less, a source may have no new row left
_HIGHEST_RATE = 0.9  # of new rows, so that no one repeat is proof
_STALENESS = 16  # a checkpoint costs a copy of the sums, so it may be a sixteenth of the rows old
_CYCLE_LABELS = 3  # new labels for known features, which show a cycle such as a week
_ALL_DISTINCT = 0.98  # share of the rows, which allows for a stray twin
_EVEN_BY_CHANCE = 12  # bits: d counts are all even once in 2^(d - 1) rows


def _square(pair: int) -> int:
    """A pair is an exclusive or itself, so unsquared, two rows and their relabellings cancel."""
    return pair * pair >> 64


def _squares(pairs: Keys) -> Keys:
    """`_square`, by halves that do not overflow."""
    high = pairs >> 32
    low = pairs & 0xFFFF_FFFF
    middle: Keys = high * low + (low * low >> 33)
    squares: Keys = high * high + (middle >> 31)
    return squares


@dataclass
class Passes:
    """Every count of rows is of those in the sample, and outside an open pass."""

    largest: int = LARGEST_KEY
    """The largest key in the sample."""
    once: set[int] = field(default_factory=set)
    often: set[int] = field(default_factory=set)
    parity: int = 0
    """The exclusive or of the visits since the last pass: 0 after two epochs in any order."""
    rows: int = 0
    last_pass: int = 0
    last_checkpoint: int = 0
    start: int = 0
    """The rows before the present stretch of repeats."""
    stretch: int = 0
    surprise: float = 0.0
    """The log odds that each row of the stretch adds."""
    relabelled: int = 0
    is_open: bool = False
    is_cycle: bool = False
    """Set where labels are too few to refute each pass in turn. None opens from then on."""
    checkpoints: int = 0
    confirmed: int = 0

    def findings(self) -> dict[str, Any]:
        return {"in_pass": self.is_open, "checkpoints": self.checkpoints, "passes": self.confirmed}

    def add(self, pair: int, is_first: bool, labels_vary: bool) -> bool:
        """Take a row in the sample, and say if the `findings` have changed."""
        # A first visit that waited for its label may have been replayed, unscored, meanwhile.
        if not is_first and (pair in self.often or pair in self.once):
            return self._repeat(pair)
        was_open = self.is_open
        if was_open:
            self._interrupt(is_first, labels_vary)
        else:
            self.stretch = 0
        self.rows += 1
        self.parity ^= _square(pair)
        self.once.add(pair)
        self.often.discard(pair)
        if len(self.once) + len(self.often) > _SAMPLE:
            self._thin()
        return was_open != self.is_open

    def add_many(self, pairs: Keys, first: Flags, labels_vary: bool) -> list[tuple[int, Any]]:
        """`add` for a block: each position at which the findings change, with the new ones."""
        positions = (pairs <= self.largest).nonzero()[0]
        pairs = pairs[positions]
        listed = pairs.tolist()
        changes = []

        def add_each(start: int, end: int) -> None:
            rows = zip(positions[start:end].tolist(), listed[start:end], strict=True)
            for position, pair in rows:
                if pair <= self.largest and self.add(pair, first[position], labels_vary):
                    changes.append((position, self.findings()))

        often = self.often
        firsts = pairs[first[positions]].tolist()
        rare = [at for at, pair in enumerate(listed) if pair not in often]
        if FEW_ROWS * len(rare) >= len(listed) or not often.isdisjoint(firsts):
            add_each(0, len(listed))
            return changes
        parities = np.bitwise_xor.accumulate(_squares(pairs))
        largest = self.largest
        start = 0
        for end in [*rare, len(listed)]:
            # The first repeat after a rare row may start a stretch. The rest need only counting.
            middle = min(start + 1, end)
            add_each(start, middle)
            if largest != self.largest or not self._count_repeats(parities[start:end]):
                add_each(middle, end)
            add_each(end, end + 1)
            start = end + 1
        return changes

    def _count_repeats(self, parities: Keys) -> bool:
        """Take all but the first of some common rows at once, unless one may open a pass."""
        size = len(parities) - 1
        if size < 1:
            return True
        if not self.is_open:
            at_even = self.parity ^ int(parities[0])
            if (self.stretch + size) * self.surprise >= _SUSPICIOUS:
                return False
            if self._may_be_paired(size) and (parities == at_even).any():
                return False
            self.parity = at_even ^ int(parities[-1])
            self.rows += size
        self.stretch += size
        return True

    def _may_be_paired(self, ahead: int = 0) -> bool:
        """Whether the stretch is half of the run, and even counts would be no accident."""
        distinct = len(self.once) + len(self.often)
        is_half = 2 * self.stretch + ahead >= self.rows
        return is_half and distinct >= _EVEN_BY_CHANCE + self.rows.bit_length()

    def _repeat(self, pair: int) -> bool:
        has_checkpoint = not self.stretch and self._begin_stretch()
        self.stretch += 1
        if self.is_open:
            return False
        self.rows += 1
        self.parity ^= _square(pair)
        if pair in self.once:
            self.once.remove(pair)
            self.often.add(pair)
        if self.stretch * self.surprise >= _SUSPICIOUS or (
            not self.parity and self._may_be_paired()
        ):
            self.is_open = not self.is_cycle
        return has_checkpoint or self.is_open

    def _begin_stretch(self) -> bool:
        """A pass can only begin here. Say if that calls for a checkpoint."""
        self.start = self.rows
        # Good and Turing: a row is new about as often as rows have been seen just once.
        rate = min(len(self.once) / max(self.rows, 1), _HIGHEST_RATE)
        self.surprise = -math.log1p(-rate)
        if self.surprise * self.rows < _LEAST_AT_STAKE:
            self.surprise = 0.0
        is_stale = _STALENESS * (self.rows - self.last_checkpoint) >= self.rows - self.last_pass
        if not is_stale and self.last_checkpoint >= self.last_pass:
            return False
        self.checkpoints += 1
        self.last_checkpoint = self.rows
        return True

    def _interrupt(self, is_first: bool, labels_vary: bool) -> None:
        """A new row comes in an open pass. If only its label is new, that speaks for a cycle."""
        is_long = 2 * self.stretch >= self.start - self.last_pass
        is_certain = self.stretch * self.surprise >= _CERTAIN
        if is_first:
            self.close(confirmed=is_long or is_certain)
        elif labels_vary and is_long and is_certain:
            self.close(confirmed=True)
        else:
            self.relabelled += 1
            if not is_long or self.relabelled >= _CYCLE_LABELS:
                self.close(confirmed=False)

    def drop_if_cycle(self) -> None:
        """Known features have brought several labels, in a stream where only some rows have one.

        A replay does that too, unless no two rows before the pass were alike.
        """
        if self.is_open and len(self.once) + len(self.often) >= _ALL_DISTINCT * self.start:
            self.is_cycle = True
            self.close(confirmed=False)

    def close(self, confirmed: bool) -> None:
        """End the present stretch."""
        if confirmed:
            self.confirmed += 1
            self.last_pass = self.rows
            self.parity = 0
        self.is_open = False
        self.stretch = 0
        self.relabelled = 0

    def _thin(self) -> None:
        """Go on with half of the sample."""
        self.largest >>= 1
        self.once = {pair for pair in self.once if pair <= self.largest}
        self.often = {pair for pair in self.often if pair <= self.largest}
        self.rows //= 2
        self.last_pass //= 2
        self.last_checkpoint //= 2

    def to_state(self) -> dict[str, Any]:
        saved = {each.name: getattr(self, each.name) for each in fields(self)}
        return saved | {"once": sorted(self.once), "often": sorted(self.often)}

    @classmethod
    def from_state(cls, saved: Mapping[str, Any]) -> Self:
        return replace(cls(**saved), once=set(saved["once"]), often=set(saved["often"]))
