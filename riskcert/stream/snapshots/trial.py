"""One frozen model on trial."""

import math
from dataclasses import dataclass, field, replace
from itertools import compress
from operator import and_
from typing import Any, Self

import numpy as np

from riskcert._numeric import Floats
from riskcert.bounds.frozen import Wager
from riskcert.monitor import UNKNOWN_LOSS
from riskcert.monitor.alarm import AlarmRule
from riskcert.monitor.views import Marks, Views
from riskcert.results import Observations
from riskcert.results.observations import as_list
from riskcert.results.raw import unknown_losses

_MEMORIES = (64, 256, 1024, 4096)  # rows over which the live model's lead is averaged
_CAUTION = 0.75  # standard errors taken off that lead
_RECENT = 2048  # losses kept for the test of dependence


def _known(raw: Any, low: float, high: float) -> Floats:
    """On the [0, 1] scale, with an unknown loss as 0."""
    unit: Floats = np.maximum((np.fmin(raw, high) - low) / (high - low), 0.0)
    return unit


@dataclass
class _Bet:
    """The wager on one set of rows."""

    wager: Wager
    waiting: list[float] = field(default_factory=list)
    """Raw losses since the last look."""
    excess: float = 0.0

    def look(self, low: float, high: float) -> None:
        raw, self.waiting = np.array(self.waiting), []
        self.excess += float((raw[raw > high] - high).sum())
        losses = np.where(raw == UNKNOWN_LOSS, 1.0, _known(raw, low, high))
        while len(losses):
            # A long batch goes in pieces, so that the bet can adapt within it.
            size = max(self.wager.n, 32)
            self.wager, losses = self.wager.after(losses[:size]), losses[size:]

    def twin(self) -> Self:
        return replace(self, waiting=self.waiting.copy())

    def halve(self) -> None:
        """A frozen model's risk is the same on any sample of the rows, so weights play no part."""

    def to_state(self) -> list[Any]:
        return [self.wager._asdict(), list(self.waiting), self.excess]

    @classmethod
    def from_state(cls, saved: list[Any]) -> Self:
        return cls(Wager(**saved[0]), *saved[1:])


class Trial:
    """The bet on a frozen model's risk, the test of that bound, and how the live model compares."""

    def __init__(self, number: int, model: Any, frozen_at: int, wager: Wager) -> None:
        self.number = number
        self.model = model
        self.frozen_at = frozen_at
        self.left_out_before = 0
        """The rows that had been left out when it was frozen."""
        self._whole = _Bet(wager)
        self._views = Views[_Bet]()
        self.unread: list[tuple[float, float, bool]] = []
        """Its raw losses since the last look, with the live model's and if each is vouched for."""
        self.recent: Floats = np.empty(0)
        self._leads = [(0.0, 0.0, 0.0)] * len(_MEMORIES)
        self._evidence: Any = None
        """Once it is served: the bound at that time, and the alarm's state."""

    @property
    def wager(self) -> Wager:
        """The one with the highest bound, among all rows and the guard's views."""
        bets = self._whole, *self._views.in_play.values()
        return max((bet.wager for bet in bets), key=lambda wager: wager.upper)

    @property
    def excess(self) -> float:
        """What a cap has taken off its mean loss."""
        bets = self._whole, *self._views.in_play.values()
        return max(bet.excess / max(bet.wager.n, 1) for bet in bets)

    def add(self, rows: Observations, marks: Marks | None) -> None:
        """Take those of the rows that were predicted after this model was frozen."""
        answers = rows.snapshot_predictions or [{}] * len(rows)
        is_own = [self.number in (each or ()) for each in answers]
        # A row whose label is unknown has no losses.
        losses = rows.snapshot_losses or [{}] * len(rows)
        unlabelled = unknown_losses([(each or {}).get(self.number) for each in answers])
        raw = [
            (each or {}).get(self.number, loss)
            for each, loss in zip(losses, unlabelled, strict=True)
        ]

        for bet, mask in (*self._views.route(self._whole, marks), (self._whole, None)):
            chosen = is_own if mask is None else map(and_, is_own, mask)
            bet.waiting += compress(raw, chosen)
        is_vouched = [True] * len(rows)
        if marks is not None and marks.first is not None and self._views.in_play:
            is_vouched = as_list(marks.first)
        live = as_list(rows.loss)  # type: ignore[arg-type]
        self.unread += compress(zip(raw, live, is_vouched, strict=True), is_own)

    def watch(self, delta: float) -> None:
        """From now on, test the bound against the losses that follow it."""
        upper = self.wager.upper
        self._evidence = upper, AlarmRule(upper, delta, (0.0, 1.0)).start()

    def look(self, delta: float, low: float, high: float) -> bool:
        """Take in the unread losses, and say if the bound still stands."""
        unread, self.unread = self.unread, []
        *raw, vouched = np.array(unread).T
        known, live = _known(raw, low, high)
        if self._evidence is not None:
            alarm = AlarmRule(self._evidence[0], delta, (0.0, 1.0))
            alarm.level = self.wager.upper
            self._evidence = self._evidence[0], alarm.scan(self._evidence[1], known)[0]
        self._note_lead(known - live)
        self.recent = np.r_[self.recent, known[vouched > 0]][-_RECENT:]
        views = self._views
        for bet in filter(None, (self._whole, views.first, views.outside, views.checkpoint)):
            bet.look(low, high)
        return not (self._evidence and self._evidence[1][0])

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
        wager = self._whole.wager
        if not wager.n:
            return False
        lead = max(
            (total - _CAUTION * math.sqrt(squares + 1)) / n for total, squares, n in self._leads
        )
        if keeps_its_rows:
            return lead > 0
        level = -math.log(wager.delta)
        fresh, own = (
            math.sqrt(2 * wager.variance * level / n) + level / n for n in (rows, rows + wager.n)
        )
        return lead > fresh - own

    def to_state(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "model": self.model,
            "frozen_at": self.frozen_at,
            "left_out_before": self.left_out_before,
            "whole": self._whole.to_state(),
            "views": self._views.to_state(_Bet.to_state),
            "unread": list(self.unread),
            "recent": self.recent.tolist(),
            "leads": self._leads,
            "evidence": self._evidence,
        }

    @classmethod
    def from_state(cls, saved: dict[str, Any]) -> Self:
        whole = _Bet.from_state(saved["whole"])
        trial = cls(saved["number"], saved["model"], saved["frozen_at"], whole.wager)
        trial._whole, trial._views = whole, Views.from_state(saved["views"], _Bet.from_state)
        trial.unread, trial.recent = saved["unread"], np.array(saved["recent"], float)
        trial._leads, trial._evidence = saved["leads"], saved["evidence"]
        trial.left_out_before = saved["left_out_before"]
        return trial
