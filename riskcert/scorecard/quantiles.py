"""Quantiles of the error, and thresholds on the score.

Both ask how many of n rows may lie past an edge for the rate of such rows to be certified.
"""

import functools
import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert._numeric import Floats
from riskcert.bounds.counts import is_below
from riskcert.judging import LeftOut
from riskcert.metrics import Metric
from riskcert.scorecard.columns import Codes, picked
from riskcert.scorecard.gaps import Gaps, counts
from riskcert.scorecard.histograms import Histogram, Scores
from riskcert.scorecard.rows import Rows
from riskcert.scorecard.settings import Settings
from riskcert.scorecard.statistic import Estimate, Query, Source, State, Statistic, hidden_rows
from riskcert.scorecard.sums import Block, Term

_STEPS = 128  # edges in an octave, which are so at most 0.8% apart
_OCTAVES = np.outer(2.0 ** np.arange(-64, 64), 1 + np.arange(_STEPS) / _STEPS).ravel()
GRID = np.concatenate(([0.0], _OCTAVES, [2.0**64, math.inf]))
"""Errors are rounded up to these edges, which are the same on every card."""
_BINS = Block("errors", (0,) * _STEPS, counts=_STEPS)


class AbsoluteError(Metric):
    """What the quantiles are of."""

    higher_is_better = False
    range = 0.0, math.inf

    def value(self, y_true: Any, y_pred: Any, score: Any) -> Any:
        return abs(y_true - y_pred)

    def values(self, y_true: NDArray[Any], y_pred: Any, score: Any) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(self.value(y_true, y_pred, score))


def _edges(errors: Floats) -> Codes:
    """As ``GRID.searchsorted``, but quicker: an edge is a float's exponent and first seven bits."""
    dropped = 52 - 7
    rounded_up = (errors.view(np.int64) + (2**dropped - 1)) >> dropped
    first = GRID[1:2].view(np.int64).item() >> dropped
    return np.asarray((rounded_up - first + 1).clip(1, len(GRID) - 1) * (errors > 0))


class ErrorBins(Source):
    """The errors at each edge. The grid is cut into blocks, which take the place of classes."""

    def __init__(self, column: int) -> None:
        self.column = column
        self.blocks = [_BINS]

    def terms(self, state: State, rows: Rows) -> Iterator[Term]:
        if found := picked(rows.truth >= 0, rows.position, rows.segment, rows.values[self.column]):
            position, segment, error = found
            edge = _edges(error) if rows.is_batch else int(GRID.searchsorted(error))
            stretch, offset = divmod(edge, _STEPS)
            yield Term(position, state.table.cell(_BINS, stretch, segment) + offset, (1.0,))

    def histogram(self, query: Query) -> Histogram:
        table = query.state.table
        stretches = table.labels(_BINS, query.segment)
        found = np.ravel([table.read(_BINS, stretch, query.segment) for stretch in stretches])
        edges = np.add.outer(np.array(stretches, int) * _STEPS, np.arange(_STEPS)).ravel()
        return Histogram(GRID[edges[found > 0]], found[found > 0])


@functools.lru_cache(maxsize=256)
def allowed(n: int, rate: float, level: float, exact: bool) -> int:
    """The most of ``n`` rows that may pass an edge for its rate to be certified; -1 if none."""

    def refused(k: int) -> bool:
        if exact:
            from scipy.special import betaincc

            return k == n or bool(betaincc(k + 1, n - k, rate) > math.exp(-level))
        return not is_below(n, k, rate, math.exp(-level))

    return bisect_left(range(int(n * rate) + 1), True, key=refused) - 1


class ErrorQuantile(Statistic):
    def __init__(self, settings: Settings, q: float, bins: ErrorBins, gaps: Gaps) -> None:
        self.name = f"quantile/{q}"
        self.sources = [bins]
        self.bins = bins
        self._q = q
        self._gaps = gaps
        self._exact = settings.held_out
        # A fixed quantile can be missed only at the edge beside it; a moving one, at any.
        self._price = 0.0 if settings.frozen is True else math.log(len(GRID) - 1)

    def estimates(self, queries: Sequence[Query]) -> list[Estimate]:
        return list(map(self._estimate, queries))

    def allowing(self, query: Query, estimate: Estimate, left_out: LeftOut) -> Estimate:
        hidden = math.ceil(hidden_rows(estimate.n, left_out))
        return self._estimate(query, hidden, math.ceil(left_out.overturned))

    def _estimate(self, query: Query, hidden: int = 0, overturned: int = 0) -> Estimate:
        state = query.state
        errors = state.errors.get(query.segment) if self._exact else self.bins.histogram(query)
        if errors is None or not errors.total:
            return Estimate(math.nan, 0.0, math.inf, 0)
        within = errors.counts.cumsum()
        known = errors.total
        unknown = counts(state.table, query.segment).unknown + hidden
        unknown += math.ceil(self._gaps.cut(state.table))
        n = known + unknown
        level = query.level + self._price

        def ranked(rank: float) -> float:
            if rank <= 0:
                return 0.0
            if rank > within[-1]:
                return math.inf
            return float(errors.values[within.searchsorted(rank)])

        # An unknown error lies above every edge for the upper bound, and below for the lower.
        upper = ranked(n - allowed(n, 1 - self._q, level, self._exact) + overturned)
        lower = ranked(allowed(n, self._q, level, self._exact) + 1 - unknown - overturned)
        if not self._exact:
            lower = float(GRID[max(int(GRID.searchsorted(lower)) - 1, 0)])
        return Estimate(ranked(max(self._q * known - 1e-9, 1)), lower, upper, known)


def threshold(
    scores: Scores, positives: bool, rate: float, level: float, hidden: int, exact: bool
) -> float:
    """The best threshold certified to get at most ``rate`` of a class wrong; NaN if there is none.

    ``hidden`` more rows may be of the class, with any score.
    """
    own = scores.positives if positives else scores.negatives
    unknown = scores.unknown_as_positives if positives else scores.unknown_as_negatives
    edges = own.plus(unknown).values

    def certified(edge: float) -> bool:
        # At worst a row with no label is of this class just where it is past the edge.
        unseen = int(unknown.above(edge)) + hidden
        return own.above(edge) + unseen <= allowed(own.total + unseen, rate, level, exact)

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
