"""What a judge's values are worth, learned from the labels so far.

Any guess that is fixed before a row's coin keeps the bound valid, and the nearer it is to the loss,
the narrower the bound. So a judge's value is replaced by the loss that has come with such values:
a straight line through all labels, bent towards those in the value's own bin. A useless judge thus
ends up as the mean loss. Everything is on the [0, 1] scale.
"""

from typing import Any, Self

import numpy as np

from riskcert._numeric import Floats, Numeric, at_most
from riskcert.storage import require

_BINS = 10
_TRUST = 0.5  # before any label, the judge counts as right on this many rows at each end
_BEND = 20.0  # labels that a bin needs for half of its own say
_REFIT = 16  # the fit is renewed each time that the labels grow by this part of themselves


class Calibration:
    """Guesses depend on the earlier labels alone, and not on how the rows were cut into batches."""

    def __init__(self) -> None:
        self._sums = np.zeros((_BINS, 5))
        """By bin: the labels, and the sums of value, loss, value² and value·loss."""
        self._due = 1
        """Labels until the next fit."""
        self._slope = 1.0
        self._intercepts = np.zeros(_BINS)

    def guess(self, value: Numeric) -> Numeric:
        """The guess for a row that the judge gave this value, or for a column of such rows."""
        guess = self._intercepts[_bin(value)] + self._slope * value
        if type(value) is float:
            return min(max(float(guess), 0.0), 1.0)
        return guess.clip(0.0, 1.0)

    def learn(self, values: Floats, losses: Floats) -> None:
        """Take labels, up to the number that is due before the next fit."""
        terms = np.ones(len(values)), values, losses, values * values, values * losses
        np.add.at(self._sums, _bin(values), np.column_stack(terms))
        self._due -= len(values)
        if not self._due:
            self._fit()

    def guesses(self, values: Floats, losses: Floats, teaches: Any) -> Floats:
        """`guess` for each row in turn, learning from the rows where ``teaches`` is true."""
        guesses = np.empty(len(values))
        labels = np.flatnonzero(teaches)
        done = 0
        while done < len(values):
            lesson = labels[: self._due]
            end = lesson[-1] + 1 if len(lesson) == self._due else len(values)
            guesses[done:end] = self.guess(values[done:end])
            self.learn(values[lesson], losses[lesson])
            labels = labels[len(lesson) :]
            done = end
        return guesses

    def _fit(self) -> None:
        trusted = _TRUST * np.array([2, 1, 1, 1, 1])
        n, values, losses, squares, products = self._sums.sum(axis=0) + trusted
        self._slope = float((n * products - values * losses) / (n * squares - values**2))
        intercept = (losses - self._slope * values) / n
        n, values, losses = self._sums.T[:3]
        missed = losses - intercept * n - self._slope * values
        self._intercepts = intercept + missed / (n + _BEND)
        self._due = 1 + int(n.sum()) // _REFIT

    def to_state(self) -> dict[str, Any]:
        fit = {"slope": self._slope, "intercepts": self._intercepts.tolist()}
        return {"sums": self._sums.tolist(), "due": self._due} | fit

    @classmethod
    def from_state(cls, saved: dict[str, Any]) -> Self:
        calibration = cls()
        calibration._sums[:] = np.reshape(saved["sums"], (_BINS, -1))
        calibration._due = int(saved["due"])
        calibration._slope = float(saved["slope"])
        calibration._intercepts[:] = saved["intercepts"]
        figures = np.r_[calibration._sums.ravel(), calibration._intercepts, calibration._slope]
        require(calibration._due > 0 and np.isfinite(figures).all(), "its guesses are impossible")
        return calibration


def _bin(value: Numeric) -> Numeric:
    place = at_most(value * _BINS, _BINS - 1)
    return int(place) if type(value) is float else place.astype(int)
