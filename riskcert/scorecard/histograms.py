"""Scores by class, as sorted counts: for thresholds, and for ROC AUC in any order of the rows.

Scores are kept exactly until there are too many, and then on ever coarser grids. The grids are
nested, so the result depends on the set of scores alone, and histograms add.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from riskcert._numeric import Floats, Numeric
from riskcert.scorecard.columns import Codes
from riskcert.scorecard.rows import ALL, UNKNOWN, Rows, overall_and_by_segment

EXACT = 56
"""More significant bits than a float has."""
_MOST_VALUES = 4096  # of one class; ROC AUC is then within about 0.001 of the exact one
_TINY, _HUGE = 2.0**-64, 2.0**64
_SIGNS = 1.0, -1.0, 1.0, -1.0  # of the four histograms of `Scores`
_WAITING = 512  # single rows that are sorted in together


class Histogram(NamedTuple):
    """Rising values, and how often each occurred."""

    values: Floats = np.empty(0)
    counts: Floats = np.empty(0)

    @classmethod
    def of(cls, values: Floats, counts: Floats | None = None) -> "Histogram":
        if counts is None:
            distinct, sums = np.unique(values, return_counts=True)
        else:
            distinct, at = np.unique(values, return_inverse=True)
            sums = np.bincount(at, counts)
        return cls(distinct[sums > 0], sums[sums > 0].astype(float))

    def plus(self, other: "Histogram") -> "Histogram":
        if not len(other.values):
            return self
        return self.of(*map(np.concatenate, zip(self, other, strict=True)))

    def above(self, edge: float) -> float:
        return float(self.counts[self.values.searchsorted(edge, "right") :].sum())

    @property
    def total(self) -> int:
        return round(float(self.counts.sum()))


def _rounded_up(values: Floats, bits: int) -> Floats:
    fraction, exponent = np.frexp(np.maximum(values, -_HUGE))
    with np.errstate(over="ignore"):
        up = np.ldexp(np.ceil(fraction * 2.0**bits), exponent - bits)
    return np.where(up > _HUGE, np.inf, np.where(np.abs(up) < _TINY, _TINY * (up > 0), up))


def on_grid(scores: Floats, one: float, bits: int) -> Floats:
    """Up to a grid that is fine near ``one`` (1 or -1) as well as near 0, for probabilities."""
    if bits == EXACT:
        return scores
    origin = one * (np.abs(scores - one) < 0.5)
    return np.asarray(origin + _rounded_up(scores - origin, bits))


class Scores(NamedTuple):
    """Each class's scores, so signed and rounded that higher is nearer to being wrong."""

    negatives: Histogram = Histogram()
    positives: Histogram = Histogram()
    """Negated."""
    unknown_as_negatives: Histogram = Histogram()
    unknown_as_positives: Histogram = Histogram()
    bits: int = EXACT

    @classmethod
    def of(cls, truth: Codes, score: Floats, bits: int) -> "Scores":
        lost = truth == UNKNOWN
        found = []
        for taken, sign in zip((truth > 0, truth == 0, lost, lost), _SIGNS, strict=True):
            signed = sign * score[taken]
            signed[np.isnan(signed)] = math.inf  # on the wrong side of any threshold
            found.append(Histogram.of(on_grid(signed, sign, bits)) if len(signed) else Histogram())
        return cls._make([*found, bits])

    def coarsened(self, bits: int) -> "Scores":
        if bits >= self.bits:
            return self
        signed = zip(self[:4], _SIGNS, strict=True)
        found = [Histogram.of(on_grid(h.values, sign, bits), h.counts) for h, sign in signed]
        return Scores._make([*found, bits])

    def plus(self, other: "Scores", sign: float = 1.0) -> "Scores":
        bits = min(self.bits, other.bits)
        pairs = zip(self.coarsened(bits)[:4], other.coarsened(bits)[:4], strict=True)
        sums = Scores._make([*(a.plus(Histogram(b[0], sign * b[1])) for a, b in pairs), bits])
        while max(len(histogram.values) for histogram in sums[:4]) > _MOST_VALUES:
            sums = sums.coarsened(sums.bits - (4 if sums.bits > 16 else 1))
        return sums

    @property
    def labelled(self) -> int:
        return self.negatives.total + self.positives.total

    def ranges(self) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
        """The least and the most that each value of the positives, and of the negatives, can be."""
        least = -self.positives.values
        most = self.negatives.values
        if self.bits == EXACT:
            return (least, least), (most, most)
        above = on_grid(np.nextafter(least, math.inf), 1.0, self.bits)
        below = -on_grid(np.nextafter(-most, math.inf), -1.0, self.bits)
        return (least, above), (below, most)

    def auc(self) -> float:
        """Of all the rows. Pairs that the grid cannot tell apart count as ties."""
        pairs = self.positives.total * self.negatives.total
        if not pairs:
            return math.nan
        below = np.concatenate(([0.0], self.negatives.counts.cumsum()))
        (least, most), _ = self.ranges()
        beaten = below[self.negatives.values.searchsorted(least)]
        reached = below[self.negatives.values.searchsorted(most, "right")]
        return float(self.positives.counts @ (beaten + reached) / (2 * pairs))


class ScoresBySegment:
    """The scores of all rows and, if ``by_segment``, of each segment's."""

    def __init__(self, by_segment: bool) -> None:
        self._by_segment = by_segment
        self._scores: dict[int, Scores] = {}
        self._waiting: list[tuple[int, int, float]] = []

    def copy(self) -> Self:
        twin = type(self)(self._by_segment)
        twin._scores = dict(self.sorted())
        return twin

    def sorted(self) -> dict[int, Scores]:
        """By segment, with `ALL`."""
        if self._waiting:
            segment, truth, score = map(np.array, zip(*self._waiting, strict=True))
            self._waiting = []
            self._file(segment, truth, score)
        return self._scores

    def add(self, rows: Rows, sign: float = 1.0) -> None:
        if rows.is_batch or sign < 0:
            self.sorted()
            self._file(rows.segment, rows.spread(rows.truth), rows.spread(rows.score), sign)
            return
        self._waiting.append((rows.segment, rows.truth, rows.score))
        if len(self._waiting) >= _WAITING:
            self.sorted()

    def _file(self, segment: Numeric, truth: Codes, score: Floats, sign: float = 1.0) -> None:
        if not self._by_segment or np.max(segment) == ALL:
            segment = ALL
        else:
            segment = np.maximum(segment, 0) if np.ndim(segment) else segment
            if list(self._scores) == [ALL]:  # the rows before the first segment are under code 0
                self._scores[0] = self._scores[ALL]
        for code, at in overall_and_by_segment(segment):
            old = self._scores.get(code, Scores())
            self._scores[code] = old.plus(Scores.of(truth[at], score[at], old.bits), sign)
