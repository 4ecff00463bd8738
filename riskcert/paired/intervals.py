"""An interval for the difference between two models' rates, from counts of rows.

A rate is H/(H + M), for totals of hits and misses. It is above t exactly when its *lead* over t,
(1 - t)·H - t·M, is positive. The gap between two models' leads is a sum over the rows on which they
disagree, and so has a narrow bound. One mixture of bets bounds it at every t at once.
docs/proofs.md has the proof.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from riskcert._numeric import Floats

Score: TypeAlias = tuple[float, float, float, float]
"""What one row adds to the first model's hits and misses, and then to the second's."""
Cell: TypeAlias = tuple[Score, ...]
"""A kind of row, as every score that it may have: one, unless its label is unknown."""
Span: TypeAlias = tuple[float, float]

METHOD = 1
"""Names the priors and the shares below. A saved run must go on with the same ones."""

# The prior over logit κ is flat where dozens to thousands of disagreements bet, and thins out
# towards the tiny bets of billions.
_LOGITS = np.linspace(-12, 4, 41)
_DENSITY = np.interp(_LOGITS, (-12, -9, -6, -4, -3, 1, 4), (-8.5, -6.5, -3.2, -0.9, 0, 0, -2))
_LOG_PRIOR = _DENSITY - np.logaddexp.reduce(_DENSITY)
_BETS = 1 / (1 + np.exp(-_LOGITS))

# The values of t that are bet on. They lie closer near 0 and 1, where rates are known more closely.
_LEVELS = np.sin(np.linspace(0, math.pi / 2, 13)) ** 2
# Of δ, for each model's own rate. That only says where to read the bound on the gap.
_OWN_SHARE = 0.1
# Every step gives a valid bound, and a third would hardly change it.
_NEWTON_STEPS = 2


class Slack(NamedTuple):
    """Rows that an interval must take at their worst."""

    uncovered: float = 0.0
    """They are not among the counts."""
    overturned: float = 0.0
    """They are, and may belong in any other cell."""


def _arrays(cells: Mapping[Cell, float]) -> tuple[Floats, Floats]:
    """The counts, and the scores by cell, possibility, model, and hit or miss."""
    most = max(map(len, cells))
    padded = [cell + cell[:1] * (most - len(cell)) for cell in cells]
    scores = np.array(padded, float).reshape(len(cells), most, 2, 2)
    return np.array(list(cells.values()), float), scores


def _log_wealth(counts: Floats, values: Floats, delta: float) -> Floats:
    """By column of ``values`` and by bet: log(δ·prior·wealth) if the expected total were 0."""
    worst = values.max(axis=1)
    earned = np.tensordot(counts, np.log1p(-worst[..., None] * _BETS), 1)
    log_wealth: Floats = earned + _LOG_PRIOR + math.log(delta / values.shape[-1])
    return log_wealth


def _upper_totals(log_wealth: Floats) -> Floats:
    """For each column, the expected total at which its own bets take the mixture to 1/δ."""
    totals: Floats = (-log_wealth / _BETS).min(axis=-1)
    # The mixture's log is convex and rises with the total, so Newton's steps stay above its root.
    for _ in range(_NEWTON_STEPS):
        wealth = np.exp(log_wealth + totals[:, None] * _BETS)
        mixture = wealth.sum(axis=-1)
        totals = totals - mixture * np.log(mixture) / (wealth @ _BETS)
    return totals


class _Ceiling(NamedTuple):
    """A broken line that an expected lead, which is linear in t, stays under."""

    levels: Floats
    heights: Floats

    @classmethod
    def of(cls, counts: Floats, scores: Floats, delta: float, slack: float) -> Self:
        leads = (1 - _LEVELS) * scores[..., :1] - _LEVELS * scores[..., 1:]
        log_wealth = _log_wealth(counts, leads, delta)
        heights = _upper_totals(log_wealth)

        # Bets at nearby levels win together. So take each tangent to that first line, and one of
        # Newton's steps down from it with the whole mixture.
        slopes = np.gradient(heights, _LEVELS)
        tangents = heights[:, None] + slopes[:, None] * (_LEVELS - _LEVELS[:, None])
        log_terms = log_wealth + tangents[..., None] * _BETS
        top = log_terms.max(axis=(1, 2))
        terms = np.exp(log_terms - top[:, None, None])
        mixture = terms.sum(axis=(1, 2))
        stakes = terms @ _BETS
        staked = stakes.sum(axis=1)
        levels = stakes @ _LEVELS / staked
        lowered = heights + slopes * (levels - _LEVELS) - mixture * (top + np.log(mixture)) / staked

        order = levels.argsort()
        levels = np.concatenate(([0.0], levels[order], [1.0]))
        heights = np.concatenate((heights[:1], lowered[order], heights[-1:]))
        return cls(levels, heights + slack)

    def highest(self, levels: Span) -> float:
        corners = self.levels.clip(*levels)
        return float(np.interp(corners, self.levels, self.heights).max())

    def crossings(self) -> Floats:
        """The values of t at which the line is 0."""
        before = self.heights[:-1]
        after = self.heights[1:]
        crosses = (before < 0) != (after < 0)
        parts = before[crosses] / (before - after)[crosses]
        levels: Floats = self.levels[:-1][crosses] + parts * np.diff(self.levels)[crosses]
        return levels


class _Lead(NamedTuple):
    """Bounds on an expected lead, or on a gap between two, at every t."""

    over: _Ceiling
    under: _Ceiling
    """The ceiling of its negative."""

    @classmethod
    def of(cls, counts: Floats, scores: Floats, delta: float, slack: float) -> Self:
        over = _Ceiling.of(counts, scores, delta / 2, slack)
        return cls(over, _Ceiling.of(counts, -scores, delta / 2, slack))

    def within(self, levels: Span) -> Span:
        return -self.under.highest(levels), self.over.highest(levels)

    def rate(self) -> Span:
        """One model's rate: its lead falls as t rises, and is 0 there."""
        lower = self.under.crossings().max(initial=0.0)
        upper = self.over.crossings().min(initial=1.0)
        return float(lower), float(upper)

    def size(self) -> Span:
        """One model's H + M: its lead is H at t = 0, and -M at t = 1."""
        fewest = max(-self.under.heights[0], 0.0) + max(-self.over.heights[-1], 0.0)
        return float(fewest), float(self.over.heights[0] + self.under.heights[-1])


def _quotient(gap: Span, size: Span) -> Span:
    """Bounds on a gap divided by a positive size, if that lies from -1 to 1."""

    def upper(total: float) -> float:
        divisor = size[0] if total >= 0 else size[1]
        if abs(total) >= divisor:
            return math.copysign(1.0, total)
        return total / divisor

    return -upper(-gap[0]), upper(gap[1])


def on_same_rows(cells: Mapping[Cell, float], delta: float, slack: Slack) -> Span:
    """The interval for a rate whose rows are chosen by their label alone, such as recall.

    Both models then have the same H + M, which is counted, and only the hits need a bound.
    """
    counts, scores = _arrays(cells)
    gains = scores[:, :, 0, 0] - scores[:, :, 1, 0]
    both_ways = np.stack([gains, -gains], axis=-1)
    over, under = _upper_totals(_log_wealth(counts, both_ways, delta)).tolist()
    room = slack.uncovered + 2 * slack.overturned

    chosen = scores[:, :, 0].sum(axis=-1)
    fewest = max(float(counts @ chosen.min(axis=1)) - slack.overturned, 0.0)
    most = float(counts @ chosen.max(axis=1)) + slack.uncovered + slack.overturned
    return _quotient((-under - room, over + room), (fewest, most))


def on_own_rows(cells: Mapping[Cell, float], delta: float, slack: Slack) -> Span:
    """The interval for a rate whose rows depend on the predictions, such as precision."""
    counts, scores = _arrays(cells)
    room = slack.uncovered + slack.overturned
    first = _Lead.of(counts, scores[:, :, 0], delta * _OWN_SHARE, room)
    second = _Lead.of(counts, scores[:, :, 1], delta * _OWN_SHARE, room)
    gains = scores[:, :, 0] - scores[:, :, 1]
    gap = _Lead.of(counts, gains, delta * (1 - 2 * _OWN_SHARE), room + slack.overturned)

    first_low, first_high = first.rate()
    second_low, second_high = second.rate()
    apart = first_low - second_high, first_high - second_low
    # At either model's rate, the gap is the difference in rates times the other model's size.
    at_first = _quotient(gap.within((first_low, first_high)), second.size())
    at_second = _quotient(gap.within((second_low, second_high)), first.size())
    # Between the rates, that factor is between the sizes. Some t between the rates lies where the
    # two intervals overlap or, if they do not, in the space between them.
    inner = max(first_low, second_low), min(first_high, second_high)
    sizes = *first.size(), *second.size()
    between = _quotient(gap.within((min(inner), max(inner))), (min(sizes), max(sizes)))

    lowers, uppers = zip(apart, at_first, at_second, between, strict=True)
    return max(lowers), min(uppers)
