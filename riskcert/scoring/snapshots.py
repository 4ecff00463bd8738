"""Frozen copies of the learner, each scored on the rows that come after it."""

import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from riskcert.bounds.frozen import IID_ROWS, Wager
from riskcert.monitor import Certificate, RiskMonitor
from riskcert.scoring.trial import Trial

_FIRST = 120  # rows before the first freeze
_HORIZON = 0.4  # the length of trial that a bet is sized for, as a share of the rows before it
_SOONEST = 0.1  # the least gap between freezes, as a share of the rows so far
_SPREAD = 8  # half of δ goes to this many first snapshots


@dataclass(frozen=True, repr=False)
class Snapshot(Certificate):
    """A frozen model and a bound on its own risk, from the ``n`` rows that it was scored on."""

    frozen_at: int = 0
    """How many rows had been scored when it was frozen."""
    _frozen: Any = field(default=None, compare=False)

    @cached_property
    def model(self) -> Any:
        """The model, without the wrapper. It is your own copy."""
        return copy.deepcopy(self._frozen)


class Snapshots:
    """Scores a candidate and the model being served, and serves the one with the lower bound.

    A new candidate is frozen each time the rows double, and sooner if the live model pulls ahead.
    The j-th snapshot gets δ·s/((j + s - 1)(j + s)); these shares sum to δ.
    """

    def __init__(self, monitor: RiskMonitor) -> None:
        self._monitor = monitor
        self._served: Trial | None = None
        self._candidate: Trial | None = None
        self._previous: Trial | None = None  # kept in case a replay undoes the served one
        self._count = self._origin = self._withdrawn = 0
        self._last_freeze, self._next_freeze, self._look_every = 0, _FIRST, 32
        self.trials: list[Trial] = []
        """The frozen models that must predict each row."""
        self._changed()

    def best(self) -> Snapshot | None:
        if self._served is None:
            return None
        return Snapshot(
            **vars(self._certificate()),
            frozen_at=self._served.frozen_at,
            _frozen=self._served.model,
        )

    def _certificate(self) -> Certificate:
        low, high = self._monitor.loss_range
        upper, n, covers = high, 0, "the risk of the best frozen model; there is none at present"
        if (served := self._served) is not None:
            upper, n = low + (high - low) * served.wager.upper, served.wager.n
            covers = f"the risk of the one model that was frozen after row {served.frozen_at:,}"
        return Certificate("snapshot", upper, n, self._monitor.delta, True, covers, IID_ROWS)

    def _changed(self) -> None:
        self.trials = [trial for trial in (self._served, self._candidate) if trial is not None]
        self._monitor.publish(self._certificate())

    def add(self, losses: dict[int, list[float]], live: list[float], now: int) -> None:
        """Take raw losses up to step ``now``: each trial's by its number, and the live model's."""
        due = False
        for trial in self.trials:
            if trial.number in losses:
                trial.waiting += losses[trial.number]
                trial.live += live
                due = due or len(trial.waiting) >= self._look_every
        if due:
            self._look(now)

    def _look(self, now: int) -> None:
        span = self._monitor.loss_range
        refuted = [trial for trial in self.trials if trial.waiting and not trial.look(now, *span)]
        if refuted:
            # The rows are not i.i.d., so nothing measured before now can be trusted.
            self._served = self._candidate = self._previous = None
            self._origin, self._next_freeze = now, now + _FIRST
            self._withdrawn += 1
            self._monitor.notes["snapshots"] = (
                f"Snapshots withdrawn because later rows refuted their bound: {self._withdrawn:,}, "
                f"the last at row {now:,}. The rows are probably not i.i.d., as snapshots assume."
            )
        elif self._candidate is not None and self._candidate.wager.upper < (
            self._served.wager.upper if self._served else 1
        ):
            self._previous, self._served, self._candidate = self._served, self._candidate, None
            self._served.watch(self._monitor.delta)
        age = now - self._origin
        self._look_every = min(max(age // 48, 32), 256)
        newest = self._candidate or self._served
        if (
            newest is not None
            and now - self._last_freeze >= _SOONEST * age
            and newest.is_outrun(_HORIZON * age, keeps_its_rows=newest is self._served)
        ):
            self._next_freeze = now
        self._changed()

    def consider(self, model: Any, waiting: int) -> None:
        """Freeze ``model`` if it is time. ``waiting`` earlier predictions are not counted yet."""
        now = self._monitor.n
        if now < self._next_freeze:
            return
        self._count += 1
        share = _SPREAD / ((self._count + _SPREAD - 1) * (self._count + _SPREAD))
        age = now - self._origin
        wager = Wager(self._monitor.delta * share, max(round(_HORIZON * age), _FIRST))
        self._candidate = Trial(self._count, copy.deepcopy(model), now, wager)
        self._last_freeze = now + waiting
        self._next_freeze = self._last_freeze + max(age, _FIRST)
        self._changed()

    def rewind(self) -> None:
        """Follow the monitor back to before a replay."""
        n = self._monitor.n
        standing = [t for t in (self._previous, *self.trials) if t is not None and t.rewind(n)]
        self._served = min(standing, key=lambda trial: trial.wager.upper, default=None)
        if self._served is not None:
            self._served.watch(self._monitor.delta)
        self._candidate = self._previous = None
        self._origin, self._next_freeze = min(self._origin, n), n + _FIRST
        self._changed()
