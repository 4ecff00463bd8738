"""Frozen copies of the learner, each scored on the rows that come after it."""

import copy
from collections import deque
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from riskcert.bounds.frozen import IID_ROWS, Wager
from riskcert.monitor import Certificate, RiskMonitor
from riskcert.monitor.alarm import AlarmRule

_FIRST = 100  # rows before the first freeze, and the shortest trial
_GROWTH = 0.75  # a trial's length, as a share of the rows before it
_SPREAD = 6  # about half of δ goes to this many first snapshots
_LOOK = 32  # rows between looks at a bound

UNKNOWN_LOSS = -np.inf
"""The worst loss for a bound, and the best as evidence against one."""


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


class Trial:
    """One frozen model and the bet on its risk."""

    def __init__(self, number: int, model: Any, frozen_at: int, wager: Wager) -> None:
        self.number, self.model, self.frozen_at, self.wager = number, model, frozen_at, wager
        self.waiting: list[float] = []
        """Raw losses since the last look."""
        self._trail: deque[tuple[int, Wager]] = deque(maxlen=1024)
        self._alarm: AlarmRule | None = None
        self._evidence: Any = ()

    def watch(self, delta: float) -> None:
        """From now on, test the bound against the losses that follow it."""
        self._alarm = AlarmRule(self.wager.upper, delta, (0.0, 1.0))
        self._evidence = self._alarm.start()

    def look(self, now: int, low: float, high: float) -> bool:
        """Take in the waiting losses, the last from step ``now``. Say if the bound still stands."""
        raw, self.waiting = np.array(self.waiting), []
        losses = (np.fmin(raw, high) - low) / (high - low)
        if self._alarm is not None:
            self._alarm.level = self.wager.upper
            self._evidence = self._alarm.scan(self._evidence, np.maximum(losses, 0.0))[0]
        losses[raw == UNKNOWN_LOSS] = 1.0
        while len(losses):
            # A long batch goes in pieces, so that the bet can adapt within it.
            size = max(self.wager.n, _LOOK)
            self.wager, losses = self.wager.after(losses[:size]), losses[size:]
        self._trail.append((now, self.wager))
        return not (self._evidence and self._evidence[0])

    def rewind(self, n: int) -> bool:
        """Go back to the last look at or before step ``n``. Say if it had a bound by then."""
        self.waiting = []
        while self._trail and self._trail[-1][0] > n:
            self._trail.pop()
        if self._trail:
            self.wager = self._trail[-1][1]
        return bool(self._trail) and self.wager.upper < 1


class Snapshots:
    """Scores a candidate and the model being served, and serves the one with the lower bound.

    The j-th snapshot gets δ·s/((j + s - 1)(j + s)); these shares sum to δ.
    """

    def __init__(self, monitor: RiskMonitor) -> None:
        self._monitor = monitor
        self._served: Trial | None = None
        self._candidate: Trial | None = None
        self._previous: Trial | None = None  # kept in case a replay undoes the served one
        self._count = self._origin = self._withdrawn = 0
        self._next_freeze = _FIRST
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

    def add(self, losses: dict[int, list[float]], now: int) -> None:
        """Take raw losses up to step ``now``, by the number of the trial that they belong to."""
        due = False
        for trial in self.trials:
            trial.waiting += losses.get(trial.number, ())
            due = due or len(trial.waiting) >= _LOOK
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
        self._changed()

    def consider(self, model: Any, waiting: int) -> None:
        """Freeze ``model`` if it is time. ``waiting`` earlier predictions are not counted yet."""
        now = self._monitor.n
        if now < self._next_freeze:
            return
        self._count += 1
        share = _SPREAD / ((self._count + _SPREAD - 1) * (self._count + _SPREAD))
        horizon = max(round(_GROWTH * (now - self._origin)), _FIRST)
        wager = Wager(self._monitor.delta * share, horizon)
        self._candidate = Trial(self._count, copy.deepcopy(model), now, wager)
        self._next_freeze = now + waiting + horizon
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
