"""Finding a second pass: a stretch with no new row, where there should have been some."""

import math
from typing import Any

from riskcert.scoring.guard.keys import SAMPLE_SIZE, Sample

_SUSPICIOUS, _CERTAIN = 14.0, 100.0  # log odds against an honest stream
_SAVED = (
    *("rows", "distinct", "singles", "parity", "length", "since_checkpoint"),
    *("stretch", "evidence", "surprise", "relabelled", "is_open", "checkpoints", "confirmed"),
)


def _mixed(key: int) -> int:
    # A key is an exclusive or itself, so two rows and their two relabellings would cancel.
    return key * key >> 64


class Passes:
    """Opens a pass on suspicion. When a new row ends it, it is either confirmed or dropped."""

    def __init__(self) -> None:
        self._visits = Sample()
        """For a sample of the rows, whether each was seen just once."""
        self.rows = self.distinct = self.singles = 0
        self.parity = 0
        """The exclusive or of all keys, which is 0 at the end of a second epoch in any order."""
        self.length = self.since_checkpoint = 0
        """Rows since the last confirmed pass, and since the last checkpoint."""
        self.stretch = self.relabelled = 0
        self.evidence = self.surprise = 0.0
        self.is_open = False
        self.checkpoints = self.confirmed = 0

    def new_row(self, key: int, has_known_features: bool, labels_vary: bool) -> None:
        if self.is_open:
            is_long, is_certain = 2 * self.stretch >= self.length, self.evidence >= _CERTAIN
            # Known features with a new label speak for a cycle, such as the hours of a week.
            if not has_known_features or (labels_vary and is_long and is_certain):
                self.close(confirmed=is_long or is_certain)
            else:
                self.relabel(is_long)
        elif self.stretch:
            self.close(confirmed=False)
        self.rows, self.distinct, self.parity = (
            self.rows + 1,
            self.distinct + 1,
            self.parity ^ _mixed(key),
        )
        self.length, self.since_checkpoint = self.length + 1, self.since_checkpoint + 1
        if key < (visits := self._visits).limit:
            visits[key] = True
            self.singles += 1
            if len(visits) > SAMPLE_SIZE:
                visits.thin()
                self.singles = sum(visits.values())

    def relabel(self, is_long: bool) -> None:
        self.relabelled += 1
        if not is_long or self.relabelled >= 3:
            self.close(confirmed=False)

    def close(self, confirmed: bool) -> None:
        """End the present stretch."""
        added = self.stretch
        self.length, self.since_checkpoint = self.length + added, self.since_checkpoint + added
        if confirmed:
            self.confirmed, self.length = self.confirmed + 1, 0
        self.is_open, self.stretch, self.relabelled, self.evidence = False, 0, 0, 0.0

    def repeat(self, key: int) -> None:
        # A pass can only begin here. A checkpoint may be a little stale, as each costs a copy.
        if not self.stretch and 16 * self.since_checkpoint >= self.length:
            self.checkpoints, self.since_checkpoint = self.checkpoints + 1, 0
        self.stretch += 1
        if not self.is_open:
            # Good and Turing: a row is new about as often as rows have been seen just once.
            singles = self.singles * (1 << 64) / self._visits.limit
            self.surprise = -math.log1p(-min(singles / max(self.rows, 1), 0.9))
            self.rows, self.parity = self.rows + 1, self.parity ^ _mixed(key)
            if self._visits.get(key):
                self._visits[key] = False
                self.singles -= 1
        self.evidence += self.surprise
        self.is_open = self.is_open or self.evidence >= _SUSPICIOUS or self._is_paired()

    def _is_paired(self) -> bool:
        # By chance, all d counts are even once in 2^(d - 1) steps.
        return (
            not self.parity
            and 2 * self.stretch >= self.rows
            and self.distinct >= 12 + self.rows.bit_length()
        )

    def to_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SAVED} | {"visits": self._visits.to_state()}

    def restore(self, saved: dict[str, Any]) -> None:
        self._visits = Sample.from_state(saved["visits"])
        for name in _SAVED:
            setattr(self, name, saved[name])
