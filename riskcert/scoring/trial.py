"""One frozen model on trial."""

import math
from collections import deque
from typing import Any

import numpy as np

from riskcert.bounds.frozen import Wager
from riskcert.monitor.alarm import AlarmRule

UNKNOWN_LOSS = -math.inf
"""The worst loss for a bound, and the best as evidence against one."""

_MEMORIES = (64, 256, 1024, 4096)  # rows over which the live model's lead is averaged
_CAUTION = 0.75  # standard errors taken off that lead


class Trial:
    """The bet on a frozen model's risk, the test of that bound, and how the live model compares."""

    def __init__(self, number: int, model: Any, frozen_at: int, wager: Wager) -> None:
        self.number, self.model, self.frozen_at, self.wager = number, model, frozen_at, wager
        self.waiting: list[float] = []
        """Raw losses since the last look."""
        self.live: list[float] = []
        """The live model's on the same rows."""
        self._trail: deque[tuple[int, Wager]] = deque(maxlen=512)
        self._leads = [(0.0, 0.0, 0.0)] * len(_MEMORIES)
        self._alarm: AlarmRule | None = None
        self._evidence: Any = ()

    def watch(self, delta: float) -> None:
        """From now on, test the bound against the losses that follow it."""
        self._alarm = AlarmRule(self.wager.upper, delta, (0.0, 1.0))
        self._evidence = self._alarm.start()

    def look(self, now: int, low: float, high: float) -> bool:
        """Take in the waiting losses, the last from step ``now``. Say if the bound still stands."""
        raw = np.array([self.waiting, self.live])
        self.waiting, self.live = [], []
        known, live = np.maximum((np.fmin(raw, high) - low) / (high - low), 0.0)
        if self._alarm is not None:
            self._alarm.level = self.wager.upper
            self._evidence = self._alarm.scan(self._evidence, known)[0]
        self._note_lead(known - live)
        losses = np.where(raw[0] == UNKNOWN_LOSS, 1.0, known)
        while len(losses):
            # A long batch goes in pieces, so that the bet can adapt within it.
            size = max(self.wager.n, 32)
            self.wager, losses = self.wager.after(losses[:size]), losses[size:]
        self._trail.append((now, self.wager))
        return not (self._evidence and self._evidence[0])

    def _note_lead(self, lead: Any) -> None:
        total, squares, rows = float(lead.sum()), float(lead @ lead), len(lead)
        fades = (math.exp(-rows / memory) for memory in _MEMORIES)
        self._leads = [
            (f * t + total, f * f * s + squares, f * r + rows)
            for f, (t, s, r) in zip(fades, self._leads, strict=True)
        ]

    def is_outrun(self, rows: float, keeps_its_rows: bool) -> bool:
        """Whether a copy of the live model would probably have the lower bound in ``rows`` rows.

        This only times the next freeze, so a wrong guess costs rows and never validity.
        """
        if not self.wager.n:
            return False
        lead = max(
            (total - _CAUTION * math.sqrt(squares + 1)) / n for total, squares, n in self._leads
        )
        if keeps_its_rows:
            return lead > 0
        level, variance = -math.log(self.wager.delta), self.wager.variance
        fresh, own = (
            math.sqrt(2 * variance * level / n) + level / n for n in (rows, rows + self.wager.n)
        )
        return lead > fresh - own

    def rewind(self, n: int) -> bool:
        """Go back to the last look at or before step ``n``. Say if it had a bound by then."""
        self.waiting, self.live = [], []
        while self._trail and self._trail[-1][0] > n:
            self._trail.pop()
        if self._trail:
            self.wager = self._trail[-1][1]
        return bool(self._trail) and self.wager.upper < 1
