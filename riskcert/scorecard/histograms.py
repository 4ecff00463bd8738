"""Quantiles of the error and thresholds on the score, from counts on a fixed grid."""

import functools
import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from riskcert._numeric import Floats, Numeric
from riskcert.scorecard.gauge import Estimate, Gauge, Query
from riskcert.scorecard.margins import margin
from riskcert.scorecard.rows import ALL, UNKNOWN, Draft, Rows, by_segment
from riskcert.storage import require

_BITS, _OCTAVES = 8, 64
_TINY, _HUGE = 2.0**-_OCTAVES, 2.0**_OCTAVES
EDGES = 2 * _OCTAVES * 2 ** (_BITS - 1) + 2
"""How many finite values `rounded` gives for errors: 0, and 128 in each octave."""


def rounded(values: Numeric) -> Floats:
    """Up to the grid of numbers with eight significant bits, which are at most 0.8% apart."""
    fraction, exponent = np.frexp(np.maximum(values, -_HUGE))
    with np.errstate(over="ignore"):
        up: Floats = np.ldexp(np.ceil(fraction * 2**_BITS), exponent - _BITS)
    return np.where(up > _HUGE, np.inf, np.where(np.abs(up) < _TINY, _TINY * (up > 0), up))


def _edge_below(edge: float) -> float:
    return 0.0 if edge <= _TINY else -float(rounded(-edge * (1 - 2.0 ** -(_BITS + 2))))


def _rounded_score(score: Floats, one: float) -> Floats:
    """Up to a grid that is fine near ``one`` (1 or -1) as well as near 0, for probabilities."""
    near_one = np.abs(score - one) < 0.5
    return np.where(near_one, one + rounded(score - one), rounded(score))


class Histogram(NamedTuple):
    """Rising values, and how often each occurred."""

    values: Floats
    counts: Floats

    @classmethod
    def of(cls, values: Floats) -> "Histogram":
        distinct, counts = np.unique(values, return_counts=True)
        return cls(distinct, counts.astype(float))

    def plus(self, other: "Histogram") -> "Histogram":
        at = self.values.searchsorted(other.values)
        if len(self.values) and (self.values.take(at, mode="clip") == other.values).all():
            counts = self.counts.copy()
            counts[at] += other.counts
            return Histogram(self.values, counts)
        values, at = np.unique(np.concatenate((self.values, other.values)), return_inverse=True)
        weights = np.concatenate((self.counts, other.counts))
        return Histogram(values, np.bincount(at, weights).astype(float))

    def above(self, edge: float) -> float:
        return float(self.counts[self.values.searchsorted(edge, "right") :].sum())


NONE = Histogram(np.empty(0), np.empty(0))


@functools.lru_cache(maxsize=256)
def allowed(n: int, rate: float, level: float, exact: bool) -> int:
    """The most of ``n`` rows that may pass an edge for its rate to be certified; -1 if none."""

    def refused(k: int) -> bool:
        if exact:
            from scipy.special import betaincc

            return k == n or bool(betaincc(k + 1, n - k, rate) > math.exp(-level))
        v2, v3, v4 = (k * (1 - rate) ** p + (n - k) * (-rate) ** p for p in (2, 3, 4))
        return k + margin(level, v2, v3, v4) > n * rate

    return bisect_left(range(int(n * rate) + 1), True, key=refused) - 1


class Binned(Gauge):
    """A gauge whose cells are histograms. A held-out set's values are kept as they are."""

    def __init__(self, slot: int, exact: bool) -> None:
        super().__init__(slot)
        self._exact = exact

    def add(self, draft: Draft, row: Rows) -> None:
        self.extend(draft, Rows.stacked([(*row[:5], *row.values)]))

    def _file(self, draft: Draft, part: int, segment: int, values: Floats) -> None:
        if len(values):
            key = self.slot, part, ALL, segment
            draft[key] = (draft[key] or NONE).plus(Histogram.of(values))

    def _cell(self, query: Query, part: int) -> Histogram:
        cell: Histogram = query.state.get((self.slot, part, ALL, query.segment), NONE)
        return cell

    def combined(self, first: Histogram, second: Histogram) -> Histogram:
        return first.plus(second)

    def halved(self, cell: Histogram) -> Histogram:
        return cell

    def restored(self, fields: Sequence[Any]) -> Histogram:
        values, counts = (np.array(field, float) for field in fields)
        require(values.ndim == 1 and values.shape == counts.shape, "a histogram is ragged")
        require((values[1:] > values[:-1]).all(), "a histogram is out of order")
        require((counts >= 1).all() and np.isfinite(counts).all(), "a histogram has a bad count")
        return Histogram(values, counts)


class Errors(Binned):
    """The absolute errors, for any number of quantiles."""

    _KNOWN, _UNKNOWN = 0, 1

    def __init__(self, slot: int, exact: bool, frozen: bool, at: int) -> None:
        super().__init__(slot, exact)
        # A fixed quantile can be missed only at the edge beside it; a moving one, at any.
        self._at, self._price = at, 0.0 if frozen else math.log(EDGES)

    def add(self, draft: Draft, row: Rows) -> None:
        part = self._UNKNOWN if row.truth == UNKNOWN else self._KNOWN
        error = rounded([0.0 if row.truth == UNKNOWN else row.values[self._at]])
        for segment in {ALL, row.segment}:
            key = self.slot, part, ALL, segment
            draft[key] = (draft[key] or NONE).plus(Histogram(error, np.ones(1)))

    def extend(self, draft: Draft, rows: Rows) -> None:
        unknown = rows.truth == UNKNOWN
        errors = np.where(unknown, 0.0, rows.values[self._at])
        errors = errors if self._exact else rounded(errors)
        for part, taken in (self._KNOWN, ~unknown), (self._UNKNOWN, unknown):
            values = errors[taken]
            for segment, at in by_segment(rows.segment[taken]):
                self._file(draft, part, segment, values[at])

    def read(self, query: Query, q: float) -> Estimate:
        values, counts = self._cell(query, self._KNOWN)
        if not len(values):
            return Estimate(math.nan, 0.0, math.inf, 0)
        within = counts.cumsum()
        known = int(within[-1])
        unknown = int(self._cell(query, self._UNKNOWN).counts.sum()) + query.pending
        n, level = known + unknown, query.level + self._price

        def ranked(rank: float) -> float:
            return float(values[within.searchsorted(rank)]) if rank <= known else math.inf

        # An unknown error lies above every edge for the upper bound, and below for the lower.
        upper = ranked(n - allowed(n, 1 - q, level, self._exact))
        rank = allowed(n, q, level, self._exact) + 1 - unknown
        lower = ranked(rank) if rank > 0 else 0.0
        if not self._exact:
            lower = _edge_below(min(lower, _HUGE))
        return Estimate(ranked(max(q * known - 1e-9, 1)), lower, upper, known)


class Scores(Binned):
    """The scores of each class, for choosing a threshold. Positives' scores are negated."""

    def _sides(self, rows: Rows) -> Iterator[tuple[int, Floats]]:
        for side, sign, own in (0, 1.0, rows.truth > 0), (2, -1.0, rows.truth == 0):
            for part, taken in (side, own), (side + 1, rows.truth == UNKNOWN):
                if len(scores := sign * rows.score[taken]):
                    scores[np.isnan(scores)] = math.inf  # on the wrong side of any threshold
                    yield part, scores if self._exact else _rounded_score(scores, sign)

    def extend(self, draft: Draft, rows: Rows) -> None:
        for part, scores in self._sides(rows):
            self._file(draft, part, ALL, scores)

    def rows(self, query: Query, positives: bool) -> int:
        return int(self._cell(query, 2 * positives).counts.sum())

    def pooled_auc(self, query: Query) -> tuple[float, float]:
        """The least and the most that the AUC of all rows so far can be, given their bins."""
        (negatives, counts), (negated, weights) = self._cell(query, 0), self._cell(query, 2)
        scores, below = np.clip(-negated, -_HUGE, _HUGE), np.r_[0, counts.cumsum()]
        slack = np.minimum(abs(scores), abs(scores - 1)) * 2.0 ** (4 - _BITS) + 2 * _TINY
        ranks = negatives.searchsorted(scores), negatives.searchsorted(scores + slack, "right")
        least, most = (weights @ below[rank] / (weights.sum() * below[-1]) for rank in ranks)
        return float(least), float(most)

    def threshold(self, query: Query, rate: float, positives: bool) -> float:
        """The best threshold certified to get at most ``rate`` of a class wrong; NaN if none."""
        own, unknown = self._cell(query, 2 * positives), self._cell(query, 2 * positives + 1)
        edges, n = own.plus(unknown).values, self.rows(query, positives)

        def certified(edge: float) -> bool:
            # At worst a row with no label is of this class just where it is past the edge.
            hidden = int(unknown.above(edge)) + query.pending
            return own.above(edge) + hidden <= allowed(n + hidden, rate, query.level, self._exact)

        at = bisect_left(edges.tolist(), True, key=certified)
        if at == len(edges) or edges[at] == math.inf:
            return math.nan
        if not positives:
            return float(edges[at])
        # Just below the score, so that it is flagged; also when compared in single precision.
        score = -edges[at]
        with np.errstate(over="ignore"):
            score = np.float32(score) if np.float32(score) == score else score
        return float(np.nextafter(score, -np.inf))
