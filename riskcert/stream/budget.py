"""Choosing the rows that are worth a label, within a budget. docs/labels.md describes it."""

import math
import os
import sys
from bisect import bisect
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert._numeric import Floats, checked
from riskcert.bounds import Stats, Weighted
from riskcert.losses import Loss, Probabilities
from riskcert.monitor.views import Column
from riskcert.results.observations import Observations, as_list
from riskcert.storage import opened, require, seal

# Bins of confidence, by the logarithm of the doubt. The last is for rows that have no confidence.
_DOUBTS = 2.0 ** -np.r_[0.5:4:0.5, 4:11, 12:17:2, 20, 26, 34, 44]
_EDGES = np.r_[1 - _DOUBTS, 1.001]
_EDGE_LIST = _EDGES.tolist()
_BINS = len(_EDGES) + 1
_CLAIMED = np.r_[0.8, np.sqrt(_DOUBTS[1:] * _DOUBTS[:-1]), 0.0]  # risk, if the model is calibrated
_DISTANCE = np.abs(np.subtract.outer(*[np.arange(_BINS - 1)] * 2))

_FIRST_FLOOR = 0.95  # as a part of the share
_LAST_FLOOR = _FIRST_FLOOR / 8
_WORTHWHILE = 0.995  # a floor never rises again, so it falls only for a gain of this much
_WAIT = 30  # labels before the floor may fall
_NEIGHBOURS = 0.07**_DISTANCE  # what a label counts in each other bin
_FEAR = 0.2  # errors that a bin is assumed to hide
_MEMORY = 0.985  # of labels, from one plan to the next
_ALLOWANCE = 3.0  # labels that a burst of doubtful rows may borrow within one plan
_GRAIN = 2.0**-36  # probabilities are multiples of this, so that their sums are exact in any order
_SALT = 0x1ABE15  # keeps the coins apart from data that was drawn with the same seed
_LEAST_FOR_NUMPY = 24  # rows, below which asking one by one is quicker
_LEARNED = "floor", "sums", "mix", "seen", "labels"
_PLANNED = "probabilities", "guesses", "rate", "credit", "next_plan"

_unseeded = [np.random.default_rng()]


def _renew_coins() -> None:
    _unseeded[0] = np.random.default_rng()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew_coins)


def least_probability(share: float) -> float:
    """The least chance of a label that any row can have under this budget."""
    return 1.0 if share == 1 else _LAST_FLOOR * share


def _rounded_up(probability: Any) -> Any:
    return np.ceil(probability / _GRAIN) * _GRAIN


def _powers(variances: Floats, probabilities: ArrayLike) -> Floats:
    """Roughly what a row of each bin adds to V₂, V₃ and V₄."""
    powers: Floats = np.asarray(probabilities, float) ** np.array([[1.0], [2.0], [3.0]])
    return variances / powers


def _allocate(mix: Floats, spread: Floats, floor: float, rate: float) -> Floats:
    """Probabilities in [floor, 1] that follow ``spread``, and average to ``rate`` over ``mix``."""
    scales = np.sort(np.concatenate([floor / spread, 1 / spread]))
    spent = np.outer(scales, spread).clip(floor, 1.0) @ mix
    return np.asarray(np.interp(rate, spent, scales) * spread).clip(floor, 1.0)


def _confidences(rows: Observations) -> Column:
    """The probability of each row's predicted class; NaN where there is none."""
    if isinstance(rows.scores, Probabilities):
        return np.asarray(rows.scores.matrix.max(axis=1))
    if isinstance(rows.scores, list):
        return [max(scores.values()) if scores else math.nan for scores in rows.scores]
    return [math.nan] * len(rows)


class LabelBudget:
    """Draws which rows get a label, favouring those whose loss is hardest to guess.

    It learns from earlier labels how the loss varies with the model's confidence. Each row's
    probability and guess are fixed before its coin is drawn, as `Weighted` needs.

    Parameters
    ----------
    share
        The share of rows to label.
    seed
        Makes the coins repeat, also across a save. Workers need different seeds, or none: with
        none, each process and each copy draws coins of its own.

    Attributes
    ----------
    bound : Weighted
        The certificate that is cut for this budget.
    rows, asked : int
        The number of rows so far, and of those whose label was asked for.

    Examples
    --------
    >>> budget = LabelBudget(0.05, seed=0)
    >>> for confidence in ([0.999] * 49 + [0.6]) * 4000:
    ...     probability, guess, wanted = budget.ask(confidence)
    ...     if wanted:
    ...         budget.observe(confidence, loss=confidence < 0.9 and budget.asked % 2)
    >>> round(budget.asked / budget.rows, 2)
    0.05
    >>> [round(budget.ask(confidence)[0], 3) for confidence in (0.6, 0.999)]
    [0.54, 0.04]
    """

    def __init__(self, share: float, seed: int | None = None) -> None:
        condition = "the share of rows to label, from 0.000001 to 1"
        self.share: float = checked(
            "label_budget", share, lambda s: (s >= 1e-6) & (s <= 1), condition
        )
        if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
            raise ValueError(f"seed must be None or a whole number, 0 or more; got {seed!r}.")
        self.seed = None if seed is None else int(seed)
        first = 1.0 if self.share == 1 else _FIRST_FLOOR * self.share
        self.bound = Weighted(_LAST_FLOOR * self.share, first_floor=first)
        self.rows = self.asked = 0
        self._floor = first
        self._sums = [0.0] * 3  # the bound's V₂, V₃ and V₄, as the plans expected them
        self._mix = [0.0] * _BINS  # rows by bin, the older ones counting less
        self._seen = [0.0] * _BINS  # rows by bin under this plan
        self._labels = [[0.0] * 3 for _ in range(_BINS)]  # count, sum and sum of squares of losses
        self._probabilities = [self.share] * _BINS
        self._credit = 0.0  # the most that the coming row may spend beyond its own part
        self._start_coins()
        self._plan()

    @property
    def min_probability(self) -> float:
        """No row's probability is ever below this."""
        return self.bound.min_probability

    def ask(self, confidence: float | None) -> tuple[float, float, bool]:
        """Draw whether a row gets a label. Call it once for each row.

        Parameters
        ----------
        confidence
            The probability of the predicted class. With None or NaN, the row is labelled with
            the probability ``share``.

        Returns
        -------
        probability, guess, wanted
            The row's chance of a label, a guess of its loss on [0, 1], and the coin.
        """
        if self.rows == self._next_plan:
            self._plan()
        index = _BINS - 1 if confidence is None else bisect(_EDGE_LIST, confidence)
        probability = self._probabilities[index]
        if index < _BINS - 1:
            credit = self._credit + self._rate
            if probability > credit:
                probability = credit
            self._credit = credit - probability
        self._seen[index] += 1.0
        self.rows += 1
        wanted = self._coins[0].random() < probability
        self.asked += wanted
        return probability, self._guesses[index], wanted

    def draw(self, rows: Observations) -> list[bool]:
        """Give predictions their confidence, chance and guess, and say which want a label."""
        confidences = _confidences(rows)
        rows.confidence = confidences
        if len(rows) < _LEAST_FOR_NUMPY:
            answers = zip(*map(self.ask, as_list(confidences)), strict=True)
            rows.probability, rows.guess, wanted = map(list, answers)
            return wanted
        rows.probability, rows.guess, coins = self.ask_many(confidences)
        return as_list(coins)

    def ask_many(self, confidences: ArrayLike) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """`ask` for each of several rows, with the same results.

        Parameters
        ----------
        confidences
            One for each row; NaN where there is none.

        Returns
        -------
        probabilities, guesses, wanted : ndarray
        """
        bins = _EDGES.searchsorted(np.asarray(confidences, float), "right")
        probabilities, guesses = np.empty((2, len(bins)))
        coins, done = self._coins[0].random(len(bins)), 0
        while done < len(bins):
            if self.rows == self._next_plan:
                self._plan()
            part = slice(done, done + self._next_plan - self.rows)
            indices = bins[part]
            probabilities[part] = self._paced(indices)
            guesses[part] = np.take(self._guesses, indices)
            self._seen = (self._seen + np.bincount(indices, minlength=_BINS)).tolist()
            self.asked += int(np.count_nonzero(coins[part] < probabilities[part]))
            self.rows += len(indices)
            done += len(indices)
        return probabilities, guesses, coins < probabilities

    def _paced(self, indices: NDArray[np.intp]) -> Floats:
        """The planned probabilities, each cut to the credit that is left at its row."""
        planned: Floats = np.take(self._probabilities, indices)
        credit = self._credit + np.where(indices < _BINS - 1, self._rate - planned, 0.0).cumsum()
        refused = np.maximum.accumulate(np.maximum(-credit, 0.0))
        self._credit = float(credit[-1] + refused[-1])
        return np.maximum(planned - np.diff(refused, prepend=0.0), self._floor)

    def observe(self, confidence: float | None, loss: float) -> None:
        """Learn from a label that was asked for.

        Parameters
        ----------
        confidence
            As it was given to `ask`.
        loss
            The row's loss, on [0, 1].
        """
        if not 0 <= loss <= 1:
            raise ValueError(f"loss must be rescaled to [0, 1]; got {loss}.")
        sums = self._labels[_BINS - 1 if confidence is None else bisect(_EDGE_LIST, confidence)]
        loss = float(loss)
        sums[0] += 1.0
        sums[1] += loss
        sums[2] += loss * loss

    def learn(self, rows: Observations, loss: Loss) -> None:
        """`observe` for rows that have got their labels."""
        low, high = loss.range
        for confidence, raw in zip(rows.confidence or (), rows.loss or (), strict=True):
            # A failed prediction's loss is NaN, which counts as the worst.
            self.observe(confidence, (raw - low) / (high - low) if raw < high else 1.0)

    def _estimates(self) -> tuple[Floats, Floats, Floats]:
        """Each bin's mean loss, the variance that its labels show, and the spread to plan for."""
        labels = np.array(self._labels)
        labels[:-1] = _NEIGHBOURS @ labels[:-1]
        count, total, squares = labels.T
        claimed = np.append(_CLAIMED, 0.5)  # counts as one label
        mean = (total + claimed) / (count + 1)
        shown = np.maximum(squares - total**2 / (count + 1e-9), 0.0)
        # A bin with few labels may hide errors, and its guess is itself uncertain.
        feared = (shown + claimed * (1 - claimed) + _FEAR) / (count + 1)
        return mean.clip(0.0, 1.0), shown / (count + 1), np.sqrt(feared)

    def _plan(self) -> None:
        """Fix the guesses and the probabilities for the next stretch of rows."""
        guesses, variances, spread = self._estimates()
        seen = np.array(self._seen)
        self._sums = (self._sums + _powers(variances, self._probabilities) @ seen).tolist()
        mix = 0.4 * np.array(self._mix) + seen
        self._mix, self._seen = mix.tolist(), [0.0] * _BINS
        self._labels = (_MEMORY * np.array(self._labels)).tolist()

        length = int(min(max(self.rows / 12, 8 / self.share), max(100 / self.share, 4096)))
        self._next_plan = self.rows + length
        weights = mix[:-1] + 1 / _BINS
        weights /= weights.sum()
        self._floor = self._best_floor(weights, variances[:-1], spread[:-1])
        # What luck or a change in the mix left over, or overdrew, is spread over three plans.
        # A burst of doubtful rows may use the other two plans' part at once.
        unspent = self.share * self.rows - self.asked
        rate = min(max(self.share + unspent / (3 * length), self._floor), 2 * self.share, 1.0)
        self._rate = float(_rounded_up(rate))
        allowance = _ALLOWANCE + math.sqrt(self.share * length)
        self._credit = float(_rounded_up(allowance + max(unspent, 0.0) * 2 / 3))
        planned = _allocate(weights, spread[:-1], self._floor, rate)
        self._probabilities = [*_rounded_up(planned).tolist(), self.share]
        self._guesses: list[float] = guesses.tolist()

    def _best_floor(self, mix: Floats, variances: Floats, spread: Floats) -> float:
        """The floor or the next below, whichever promises the narrower bound at twice the rows."""

        def margin(floor: float) -> float:
            planned = _allocate(mix, spread, floor, self.share)
            sums = self._sums + self.rows * _powers(variances, planned) @ mix
            stats = Stats(1, 0.0, state=sums.tolist(), least_probability=floor)
            return float(self.bound.upper(stats, 0.05))

        floors = self.bound.floors
        index = floors.index(self._floor)
        if index == 0 or self.share == 1 or self.rows * self.share < _WAIT:
            return self._floor
        lower = floors[index - 1]
        return lower if margin(lower) < _WORTHWHILE * margin(self._floor) else self._floor

    def _start_coins(self) -> None:
        """Row k's coin is the k-th draw from the seed. With no seed, the process's own are used."""
        if self.seed is None:
            self._coins = _unseeded
        else:
            bits = np.random.PCG64(np.random.SeedSequence(self.seed, spawn_key=(_SALT,)))
            self._coins = [np.random.Generator(bits.advance(self.rows))]

    def to_state(self) -> dict[str, Any]:
        """The budget as plain data, which JSON can hold.

        Returns
        -------
        dict
        """
        kept = {name: np.array(getattr(self, f"_{name}")).tolist() for name in _LEARNED + _PLANNED}
        public = {"share": self.share, "seed": self.seed, "rows": self.rows, "asked": self.asked}
        return seal("budget", public | kept)

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "LabelBudget":
        """The budget that `to_state` described.

        Parameters
        ----------
        state
            The result of `to_state`.

        Returns
        -------
        LabelBudget
        """
        with opened("budget", state) as saved:
            budget = cls(saved["share"], saved["seed"])
            budget.rows, budget.asked = int(saved["rows"]), int(saved["asked"])
            for name in _LEARNED + _PLANNED:
                values, fresh = np.array(saved[name]), np.array(getattr(budget, f"_{name}"))
                require(values.shape == fresh.shape and np.isfinite(values).all(), f"bad {name}")
                setattr(budget, f"_{name}", values.astype(fresh.dtype).tolist())
            chances = [budget._floor, budget._rate, *budget._probabilities]
            require(
                min(chances) >= budget.min_probability
                and max(chances) <= 1
                and budget._credit >= 0,
                "a probability is out of range",
            )
            require(budget._floor in budget.bound.floors, "its floor is not one of its bound's")
            require(all(0 <= guess <= 1 for guess in budget._guesses), "a guess is out of range")
            require(0 <= budget.asked <= budget.rows <= budget._next_plan, "its counts disagree")
            budget._start_coins()
            return budget

    def __reduce__(self) -> tuple[Any, ...]:
        return LabelBudget.from_state, (self.to_state(),)
