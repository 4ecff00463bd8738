"""Finding a second pass: a stretch with no new row, where there should have been some."""

import math
from typing import Any

from riskcert.scoring.guard.keys import SAMPLE_SIZE, Sample

_SUSPICIOUS, _CERTAIN = 14.0, 100.0  # log odds against an honest stream
_SAVED = (
    *("rows", "singles", "parity", "last_pass", "last_checkpoint", "start", "stretch"),
    *("evidence", "surprise", "relabelled", "is_open", "is_cycle", "checkpoints", "confirmed"),
)


def _mixed(key: int) -> int:
    # A key is an exclusive or itself, so two rows and their two relabellings would cancel.
    return key * key >> 64


class Passes:
    """Opens a pass on suspicion. When a new row ends it, it is either confirmed or dropped."""

    def __init__(self) -> None:
        self.visits = Sample()
        """For a sample of the rows, whether each was seen just once; ``singles`` were."""
        self.singles = self.parity = 0
        """The exclusive or of their visits, which is 0 after a second epoch in any order."""
        self.rows = self.last_pass = self.last_checkpoint = self.start = 0
        """Rows outside open passes: now, and at the last pass, checkpoint and new row."""
        self.stretch = self.relabelled = 0
        self.evidence = self.surprise = 0.0
        self.is_open = self.is_cycle = False
        self.checkpoints = self.confirmed = 0

    def new_row(self, key: int) -> None:
        self.rows += 1
        if key < self.visits.limit:
            self.visits[key] = True
            self.singles, self.parity = self.singles + 1, self.parity ^ _mixed(key)
            if len(self.visits) > SAMPLE_SIZE:
                self.visits.thin()
                self.singles = sum(self.visits.values())

    def interrupt(self, has_known_features: bool, labels_are_noisy: bool) -> None:
        """A new row comes in a stretch. Known features speak for a cycle, such as a week."""
        if not self.is_open:
            return self.close(confirmed=False)
        is_long = 2 * self.stretch >= self.start - self.last_pass
        is_certain = self.evidence >= _CERTAIN
        if not has_known_features or (labels_are_noisy and is_long and is_certain):
            return self.close(confirmed=is_long or is_certain)
        self.relabel(is_long)

    def relabel_cycle(self) -> None:
        """`relabel` where rows are known by features alone, and only some are labelled.

        A copy's label can then be new too, unless no two rows before the pass were alike.
        """
        self.is_cycle = self.is_cycle or len(self.visits) >= 0.98 * self.visits.share * self.start
        if self.is_cycle:
            self.relabel(is_long=True)

    def relabel(self, is_long: bool) -> None:
        self.relabelled += 1
        if not is_long or self.relabelled >= 3:
            self.close(confirmed=False)

    def close(self, confirmed: bool) -> None:
        """End the present stretch."""
        if confirmed:
            self.confirmed, self.last_pass = self.confirmed + 1, self.rows
        self.is_open, self.stretch, self.relabelled, self.evidence = False, 0, 0, 0.0

    def repeat(self, key: int) -> None:
        if not self.stretch:
            # A pass can only begin here. A checkpoint may be a little stale, as each costs a copy.
            self.start = rows = self.rows
            is_stale = 16 * (rows - self.last_checkpoint) >= rows - self.last_pass
            if is_stale or self.last_checkpoint < self.last_pass:
                self.checkpoints, self.last_checkpoint = self.checkpoints + 1, rows
        self.stretch += 1
        if self.is_open:
            self.evidence += self.surprise
            return
        # Good and Turing: a row is new about as often as rows have been seen just once.
        rate = self.singles / (self.visits.share * self.rows or 1)
        self.surprise = -math.log1p(-rate if rate < 0.9 else -0.9)
        self.rows, self.evidence = self.rows + 1, self.evidence + self.surprise
        if (was_single := self.visits.get(key)) is not None:
            self.visits[key] = False
            self.singles, self.parity = self.singles - was_single, self.parity ^ _mixed(key)
        self.is_open = self.evidence >= _SUSPICIOUS or (not self.parity and self._is_paired())

    def _is_paired(self) -> bool:
        # By chance, all d counts are even once in 2^(d - 1) steps.
        return 2 * self.stretch >= self.rows and len(self.visits) >= 12 + self.rows.bit_length()

    def to_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SAVED} | {"visits": self.visits.to_state()}

    def restore(self, saved: dict[str, Any]) -> None:
        self.visits = Sample.from_state(saved["visits"])
        for name in _SAVED:
            setattr(self, name, saved[name])
