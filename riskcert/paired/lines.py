"""One difference on a paired scorecard: its share of δ, its interval and its verdict."""

import functools
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from riskcert.judging import Account, Caveat, Evidence, Kind, LeftOut, Requirement
from riskcert.judging.winner import Winner, winner
from riskcert.monitor.gate import order_remedy
from riskcert.paired import intervals, rates
from riskcert.paired.intervals import Cell, Slack, Span
from riskcert.paired.state import State
from riskcert.paired.tally import Counts, Key, Stretch, own_rates
from riskcert.scorecard.rows import ALL

# Of a metric's δ. A segment's interval is wide anyway, and a smaller share costs it little.
_OVERALL_SHARE = 0.9
# About how many segments are expected, if they are not listed.
_SEGMENT_SPREAD = 4


class PairedLine(NamedTuple):
    """One model's rate minus another's.

    Attributes
    ----------
    first, second, metric : str
        The two models, and the rate.
    segment : hashable or None
        None for all rows.
    first_value, second_value : float
        Each model's own rate on the rows with a known label; NaN if it has none.
    value, lower, upper : float
        Their difference, and the ends of its interval.
    n : int
        The rows in the segment.
    verdict : str
        The name of the better model, or ``"undecided"``.

    Examples
    --------
    >>> from riskcert import PairedScorecard
    >>> card = PairedScorecard(["a", "b"], ["recall"])
    >>> card.update_many([1, 1] * 100, {"a": [1, 1] * 100, "b": [1, 0] * 100})
    >>> line = card.difference("a", "b", "recall")
    >>> line.value, line.verdict
    (0.5, 'a')
    """

    first: str
    second: str
    metric: str
    segment: Hashable | None
    first_value: float
    second_value: float
    value: float
    lower: float
    upper: float
    n: int
    verdict: str


def _delta(state: State, segment: int) -> float:
    """One interval's share of δ. It does not depend on the order in which segments appeared."""
    reader = state.reader
    # A rate and its complement, such as recall and fnr, rest on the same bound.
    distinct = {frozenset((rate.hits, rate.misses)) for rate in reader.rates.values()}
    delta = reader.settings.delta / (len(distinct) * len(reader.pairs))
    listed = reader.settings.segments
    if segment == ALL:
        return delta if listed == () else delta * _OVERALL_SHARE
    delta *= 1 - _OVERALL_SHARE
    if listed:
        return delta / (len(listed) + 1)
    # All take the share of the last to appear. The shares of the 1st, 2nd, ... sum to 1.
    last = len(reader.segments) + _SEGMENT_SPREAD
    return delta * _SEGMENT_SPREAD / ((last - 1) * last)


class Question:
    """What the counts say of the rate of ``pair[0]`` minus that of ``pair[1]``."""

    def __init__(
        self, state: State, pair: tuple[str, str], metric: str, segment: int, subject: str
    ) -> None:
        positions = [state.reader.names.index(name) for name in pair]
        self._state = state
        self._pair = pair
        self._subject = subject
        self._key = Key(segment, metric, min(positions), max(positions))
        self._is_swapped = positions[0] > positions[1]
        self._rate = state.reader.rates[metric]
        self._delta = _delta(state, segment)

    def _cells(self, counts: Counts) -> Counter[Cell]:
        return counts.cells.get(self._key, Counter())

    def _values(self, cells: Counter[Cell]) -> tuple[float, float]:
        first, second = own_rates(cells)
        return (second, first) if self._is_swapped else (first, second)

    def _bound(self, cells: Counter[Cell], delta: float, slack: Slack, weight: float = 1.0) -> Span:
        if not cells:
            return -1.0, 1.0
        # In a fixed order, so that the rounding does not depend on that of the rows either.
        ordered = {cell: weight * count for cell, count in sorted(cells.items())}
        bound = intervals.on_same_rows if self._rate.on_same_rows else intervals.on_own_rows
        lower, upper = bound(ordered, delta, slack)
        return (-upper, -lower) if self._is_swapped else (lower, upper)

    def allowing(self, left_out: LeftOut) -> Span:
        """The widest interval over all rows and each view, with those left out at their worst."""
        state = self._state
        unread = Counter({rates.any_cell(self._rate): state.cut})
        spans = []
        for view, counts in (None, state.whole), *state.views.in_play.items():
            weight = 1 / state.copies(view)
            # Rows that were predicted afresh must not dilute those that were served.
            scale = max(counts.n, 1) / max(min(counts.n, state.whole.n - left_out.unserved), 1)
            slack = Slack(left_out.uncovered * scale, left_out.overturned * scale)
            spans.append(self._bound(self._cells(counts) + unread, self._delta, slack, weight))
        return min(lower for lower, _ in spans), max(upper for _, upper in spans)

    @functools.cached_property
    def interval(self) -> Span:
        return self.allowing(LeftOut())

    def _stretches(self) -> Iterator[tuple[Stretch, str]]:
        """After a merge, the pooled rows and the single parts each have half of δ."""
        state = self._state
        part = 1 / 2 if state.inherited.timelines else 1.0
        for stretch in state.inherited.latest(self._key):
            yield stretch._replace(share=part * stretch.share), " of a merged part"
        if state.timeline is not None:
            for stretch in state.timeline.latest(self._key):
                yield stretch._replace(share=part * stretch.share), ""

    def _doubts(self, requirement: Requirement) -> Iterator[Caveat]:
        """A caveat if some stretch of the latest rows refutes the requirement."""
        for (share, rows, cells, unplaced), whose in self._stretches():
            first, second = self._values(cells)
            if requirement.holds(first - second):
                continue
            span = self._bound(cells, share * self._delta, Slack(overturned=unplaced))
            if not requirement.holds(requirement.best(*span)):
                text = f"the latest {rows:,} rows{whose} refute it"
                if self._state.may_be_sorted:
                    text += order_remedy(is_merged=self._state.parts > 1)
                yield Caveat(Kind.LATEST_ROWS, text)
                return

    def verdict(self, account: Account, margin: float = 0.0, pending: bool = True) -> Winner:
        cells = self._cells(self._state.whole)
        first, second = self._values(cells)
        evidence = Evidence(cells.total(), first - second, *self.interval, self.allowing)
        return winner(
            self._pair,
            lambda required: evidence._replace(doubts=functools.partial(self._doubts, required)),
            account,
            figure=self._subject,
            higher_is_better=self._rate.higher_is_better,
            margin=margin,
            pending=pending,
        )

    def line(self, account: Account, segment: Hashable | None) -> PairedLine:
        cells = self._cells(self._state.whole)
        first, second = self._values(cells)
        subject = *self._pair, self._key.metric, segment
        values = first, second, first - second
        return PairedLine(*subject, *values, *self.interval, cells.total(), self.verdict(account))
