"""An alarm that fires when the risk passes a tolerance, with a bound on false alarms.

A bet that the loss exceeds the tolerance starts at every row. While the risk is within it, their
wealth is a supermartingale, and so seldom reaches 1/δ. docs/proofs.md has the proof.
"""

import math
from operator import mul
from typing import Any

import numpy as np

from riskcert._numeric import (
    Floats,
    Numeric,
    check_delta,
    check_range,
    checked,
    log,
    shifted,
    whole,
)
from riskcert.bounds.base import Recurrence, State
from riskcert.storage import opened, require, seal

_FIRST_WARM_UP = 100


def _unspent(steps: Numeric) -> Numeric:
    """The weight of all bets that start after this many steps."""
    return 1 / log(steps + math.e)


class AlarmRule(Recurrence):
    """Bets that the loss exceeds the tolerance, mixed over their size and their first step.

    The state is the step at which it fired (0 until then), the number of steps, and the wealth of
    each size of bet. Steps are counted from the end of the warm-up. Losses are on the [0, 1] scale.
    """

    def __init__(
        self, tolerance: float, delta: float, loss_range: tuple[float, float], warm_up: int = 0
    ) -> None:
        self.warm_up: int = whole("warm_up", warm_up, 0)
        low, high = loss_range
        condition = f"inside the loss range, between {low:g} and {high:g}"
        tolerance = checked("tolerance", tolerance, lambda t: (t > low) & (t < high), condition)
        self.level = (tolerance - low) / (high - low)
        self._goal = 1 / delta
        # The best stake on a rise to r is (r - τ)/(1 - τ), so small tolerances need small stakes.
        sizes = min(math.ceil(math.log(10 / self.level, 3)) + 1, 16)
        self._stakes = [0.8 / 3**j for j in range(sizes)]
        weights = [1 / (1 + abs(j - 1.5)) for j in range(sizes)]
        self._prior = [w / sum(weights) for w in weights]

    def start(self) -> State:
        return 0, -self.warm_up, *[0.0] * len(self._stakes)

    def wealth(self, state: State) -> float:
        return float(sum(map(mul, self._prior, state[2:])))

    def step(self, state: State, loss: float) -> State:
        if state[0]:
            return state
        k = state[1] + 1
        if k <= 0:
            return 0, k, *state[2:]
        entry, gain = _unspent(k - 1) - (rest := _unspent(k)), loss / self.level - 1
        wealth = [
            (w + entry) * (1 + s * gain) for w, s in zip(state[2:], self._stakes, strict=True)
        ]
        return k if sum(map(mul, self._prior, wealth)) + rest >= self._goal else 0, k, *wealth

    def scan(self, state: State, losses: Floats) -> tuple[State, State]:
        """As `Recurrence.scan`. NaN is a loss that is still out: it is 0, and starts no bet."""
        if state[0]:
            return state, (np.full(len(losses), state[0]),)
        if (skipped := min(-state[1], len(losses))) > 0:
            state, steps = (0, state[1] + skipped, *state[2:]), np.zeros(len(losses))
            if skipped < len(losses):
                state, (steps[skipped:],) = self.scan(state, losses[skipped:])
            return state, (steps,)
        k = np.arange(state[1] + 1, state[1] + 1 + len(losses))
        rest = _unspent(k)
        log_entry = np.log(shifted(_unspent(state[1]), rest) - rest)
        if (outstanding := np.isnan(losses)).any():
            log_entry[outstanding], losses = -np.inf, np.where(outstanding, 0.0, losses)
        # In logarithms, as the growth over a block can leave the range of a float.
        factors = np.log1p(np.multiply.outer(self._stakes, losses / self.level - 1))
        growth = factors.cumsum(axis=1)
        paid_in = log_entry - (growth - factors)
        with np.errstate(divide="ignore"):
            paid_in[:, 0] = np.log(np.exp(paid_in[:, 0]) + state[2:])
        wealth = np.exp(np.clip(growth + np.logaddexp.accumulate(paid_in, axis=1), -700, 700))
        fired = np.logical_or.accumulate(np.dot(self._prior, wealth) + rest >= self._goal)
        at = int(k[fired.argmax()]) if fired[-1] else 0
        return (at, int(k[-1]), *wealth[:, -1].tolist()), (fired * at,)

    def look_ahead(self, state: State, needed: int, losses: Floats) -> tuple[State, int]:
        """`scan` over rows whose labels may be out, with the labels that the warm-up ``needed``.

        An outstanding row may yet be rejected, so only labelled ones count towards the warm-up.
        """
        labelled = np.cumsum(~np.isnan(losses))
        state = self.scan(state, np.where(labelled <= needed, np.nan, losses))[0]
        return state, max(needed - int(labelled[-1]), 0)

    def suspects(self, state: State) -> bool:
        """Whether a bet that started lately is halfway, in logarithm, to firing."""
        if state[1] <= 0:
            return False
        entry = _unspent(state[1]) - _unspent(state[1] + 1)
        return bool(self.wealth(state) ** 2 >= entry * self._goal)


class RiskAlarm:
    """Fires when the risk is above ``tolerance``.

    While every row's risk stays at or under the tolerance, the chance that it ever fires is at most
    ``delta``. After firing it starts a new run, with its own ``delta``. It also serves as a river
    drift detector.

    Parameters
    ----------
    tolerance
        The risk that is still acceptable, in the loss's units.
    delta
        The chance of a false alarm in one run.
    loss_range
        The least and the greatest loss that can occur.
    warm_up
        Losses to ignore at the start of the first run. Later runs ignore at least 100, and twice
        as many each time the alarm fires soon after a restart, so that a model which is retrained
        from nothing gets the time to learn.

    Attributes
    ----------
    n : int
        The number of losses so far.
    triggered_at : int or None
        The row at which the alarm first fired.

    Examples
    --------
    >>> alarm = RiskAlarm(0.1)
    >>> alarm.update_many([0] * 500 + [1] * 10)
    >>> alarm
    RiskAlarm(tolerance=0.1, delta=0.05, fired at row 507)
    """

    def __init__(
        self,
        tolerance: float,
        delta: float = 0.05,
        loss_range: tuple[float, float] = (0, 1),
        *,
        warm_up: int = 0,
    ) -> None:
        self.tolerance, self.delta = tolerance, check_delta(delta)
        self.loss_range, self.warm_up = check_range(loss_range), warm_up
        self._rule = AlarmRule(tolerance, self.delta, self.loss_range, warm_up)
        self._state = self._rule.start()
        self.n = 0
        self.triggered_at: int | None = None

    @property
    def triggered(self) -> bool:
        """Whether the alarm has ever fired."""
        return self.triggered_at is not None

    @property
    def drift_detected(self) -> bool:
        """Whether it fired at the last loss."""
        return bool(self._state[0])

    @property
    def warning_detected(self) -> bool:
        """Whether evidence is building up. It carries no guarantee."""
        return not self.drift_detected and self._rule.suspects(self._state)

    def update(self, loss: float) -> None:
        value = self._rescaled(loss, self.n)
        if self._state[0]:
            pause = self._rule.warm_up
            soon = self._state[1] < max(pause, _FIRST_WARM_UP)
            self._rule.warm_up = max(2 * pause if soon else pause, _FIRST_WARM_UP)
            self._state = self._rule.start()
        self.n += 1
        self._state = self._rule.step(self._state, value)
        if self._state[0] and self.triggered_at is None:
            self.triggered_at = self.n

    def update_many(self, losses: Floats | list[float]) -> None:
        values = list(losses)
        for row, loss in enumerate(values, self.n):
            self._rescaled(loss, row)
        for loss in values:
            self.update(loss)

    def update_unknown(self) -> None:
        """Count a loss that will never be known as the best one, which cannot fire the alarm."""
        self.update(self.loss_range[0])

    def _rescaled(self, loss: float, done: int) -> float:
        low, high = self.loss_range
        if not (hasattr(loss, "__float__") and low <= loss <= high):
            raise ValueError(
                f"The loss at row {done + 1} is {loss!r}, not a number from {low:g} to {high:g}."
            )
        return (float(loss) - low) / (high - low)

    def clone(self) -> "RiskAlarm":
        """A fresh alarm with the same settings."""
        return RiskAlarm(self.tolerance, self.delta, self.loss_range, warm_up=self.warm_up)

    def __getstate__(self) -> dict[str, Any]:
        settings = [self.tolerance, self.delta, self.loss_range]
        run = {"warm_up": self._rule.warm_up, "state": list(self._state)}
        progress = {"n": self.n, "triggered_at": self.triggered_at, "run": run}
        return seal("alarm", {"settings": settings, "warm_up": self.warm_up} | progress)

    def __setstate__(self, state: dict[str, Any]) -> None:
        with opened("alarm", state, pickled=True) as saved:
            RiskAlarm.__init__(self, *saved["settings"], warm_up=saved["warm_up"])
            require(len(saved["run"]["state"]) == len(self._state), "its bets do not fit it")
            self._rule.warm_up, self._state = saved["run"]["warm_up"], tuple(saved["run"]["state"])
            self.n, self.triggered_at = saved["n"], saved["triggered_at"]

    def __repr__(self) -> str:
        status = f"fired at row {self.triggered_at:,}" if self.triggered_at else "quiet"
        return f"RiskAlarm(tolerance={self.tolerance:g}, delta={self.delta:g}, {status})"
