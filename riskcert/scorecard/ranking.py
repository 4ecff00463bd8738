"""ROC AUC, by betting on every way to pair a block's positives with its negatives.

Pair m rows of one class with distinct rows of the other. The product of 1 + z over the pairs that
are ranked rightly has mean (1 + z·AUC)^m, and so has its average over all pairings, which is as
steady as the AUC of the whole block. docs/proofs-scorecard.md has the proof.

A stream's rows fill blocks as they come. Those of a log, a merge or a held-out set may be in any
order, so they are dealt to blocks at random.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from riskcert._numeric import Floats, where
from riskcert.judging import LeftOut
from riskcert.scorecard.columns import Mask, picked
from riskcert.scorecard.gaps import Gaps, counts
from riskcert.scorecard.histograms import EXACT, Scores
from riskcert.scorecard.recent import start_price
from riskcert.scorecard.rows import ALL, Rows, overall_and_by_segment
from riskcert.scorecard.statistic import (
    NO_ROWS,
    Estimate,
    Query,
    Source,
    State,
    Statistic,
    around,
    hidden_rows,
)
from riskcert.scorecard.sums import Block, Term

_LARGEST = 32  # pairs in a block
_KEPT = 2048  # scores of the commoner class that a block holds; later ones are passed over
_MOST_DEALT = 2**18, 2**21  # rows of the rarer class and of the commoner: enough for about ±0.002

RATES = 2.0 ** np.arange(-9, 2.5, 0.5)
_STAKES = np.expm1(RATES)
_DENSITY = np.interp(np.log2(RATES), (-9, -5, -2.5, 0.5, 2), (-4, -1.5, 0, 0, -1))
_LOG_PRIOR = _DENSITY - np.logaddexp.reduce(_DENSITY)
_POWERS = _STAKES ** np.arange(_LARGEST + 1)[:, None]

# Each holds the pairs; the blocks' AUCs times their pairs; and the log wealth at each stake, of the
# bets on right pairs and then of those on wrong ones.
_OVERALL = Block("pairs/overall", (0,) * (2 + 2 * len(RATES)), counts=2, by_segment=False)
_BY_SEGMENT = _OVERALL._replace(name="pairs/by segment", by_segment=True)

Pairing = tuple[Floats, Floats]
"""The scores of a block's positives, and of its negatives."""


def _ranks(block: Pairing) -> tuple[Any, Any, int]:
    """For each row of the smaller class, how many of the larger it beats, and beats or ties."""
    few, many = block if len(block[0]) <= len(block[1]) else (-block[1], -block[0])
    many = np.sort(many)
    return many.searchsorted(few), many.searchsorted(few, "right"), len(many)


def closed(blocks: list[Pairing]) -> Floats:
    """For each block, what it adds to the table."""
    ranks = [_ranks(block) for block in blocks]
    sizes, others = np.array([(len(beaten), count) for beaten, _, count in ranks]).T
    real = np.arange(sizes.max()) < sizes[:, None]
    # Boards of right pairs with ties out and in, then of wrong pairs. Padding rows match nothing.
    boards = np.zeros((4, *real.shape))
    for board in 0, 1:
        boards[board][real] = np.concatenate([rank[board] for rank in ranks])
    right = (boards[0] + boards[1]).sum(axis=1) / (2 * others)
    boards[2:] = (others[:, None] - boards[:2]) * real
    boards.sort()
    heights = np.ascontiguousarray(boards.transpose(2, 0, 1))

    # The mean number of ways to choose k marked pairs from a random pairing, by rook numbers.
    ways = np.zeros((len(heights) + 1, 4, len(blocks)))
    ways[0] = 1.0
    taken = np.arange(float(len(heights)))[:, None, None]
    for count, height in enumerate(heights, 1):
        more = height - taken[:count]
        more *= ways[:count]
        ways[1 : count + 1] += more
    ways[1:] /= np.maximum(others - taken, 1.0).cumprod(axis=0)
    wealth = np.log(np.tensordot(ways, _POWERS[: len(ways)], (0, 0)))
    return np.column_stack((sizes, right, *(wealth[::2] + wealth[1::2]) / 2))


def dealt(scores: Scores, seed: int | None = 0) -> Floats:
    """The sums of even blocks, to which the rows are dealt at random."""
    histograms = scores.positives, scores.negatives
    rarer = min(histogram.total for histogram in histograms)
    if not rarer:
        return np.zeros(len(_OVERALL.powers))
    pairs = min(rarer, _MOST_DEALT[0])
    blocks = math.ceil(pairs / _LARGEST)
    others = min(max(h.total for h in histograms), _KEPT * blocks, _MOST_DEALT[1])
    sizes = (pairs, others) if scores.positives.total == rarer else (others, pairs)

    generator = np.random.default_rng(seed)
    hands = []
    for histogram, size in zip(histograms, sizes, strict=True):
        drawn = generator.choice(histogram.total, size, replace=False)
        hands.append(np.array_split(histogram.counts.cumsum().searchsorted(drawn, "right"), blocks))

    def played(positives: Floats, negatives: Floats) -> Floats:
        found = closed([(positives[p], negatives[n]) for p, n in zip(*hands, strict=True)])
        return np.asarray(found.sum(axis=0))

    # On a grid, each side's bets take every score at its worst for them.
    positives, negatives = scores.ranges()
    sums = played(positives[0], negatives[1])
    if scores.bits != EXACT:
        sums[-len(RATES) :] = played(positives[1], negatives[0])[-len(RATES) :]
    sums[1] = scores.auc() * pairs
    return sums


def _size(pairs: int) -> int:
    """Blocks grow with the pairs so far, so that the first rows give a bound too."""
    return min(2 + pairs // 8, _LARGEST)


def _filled(scores: Floats, is_positive: Mask, pairs: int) -> Iterator[tuple[int, Pairing]]:
    """Each block, after the number of rows that it ends at. Only the labels decide where."""
    at_p, at_n = np.flatnonzero(is_positive), np.flatnonzero(~is_positive)
    positives, negatives = scores[at_p], scores[at_n]
    p = n = 0
    while p + _size(pairs) <= len(at_p) and n + _size(pairs) <= len(at_n):
        size = _size(pairs)
        # The rows before the one that fills the block tell how many the other class has by then.
        last_p, last_n = at_p.item(p + size - 1), at_n.item(n + size - 1)
        end = max(last_p, last_n) + 1
        next_p = p + size if last_p > last_n else end - n - size
        yield end, (positives[p:next_p][:_KEPT], negatives[n : end - next_p][:_KEPT])
        pairs += size
        p = next_p
        n = end - next_p


def least_share(wealth: Floats, pairs: float, level: float) -> float:
    """The share of marked pairs below which the mixture of bets has reached exp(level)."""
    base = _LOG_PRIOR + wealth - level
    share = float((np.expm1(base / pairs) / _STAKES).max())
    if share <= 0:
        return 0.0
    # The log of the mixture is convex and falling, so Newton's steps never pass its root.
    for _ in range(3):
        terms = np.exp(base - pairs * np.log1p(_STAKES * share))
        slope = pairs * (terms @ (_STAKES / (1 + _STAKES * share))) / terms.sum()
        share += math.log(terms.sum()) / float(slope)
    return share


def _cell(state: State, segment: int) -> int:
    return int(state.table.cell(_OVERALL if segment == ALL else _BY_SEGMENT, 0, segment))


class Ranking(Source, Statistic):
    """The blocks of the whole stream, and of each segment."""

    name = "pairs"
    blocks = _OVERALL, _BY_SEGMENT

    def __init__(self, gaps: Gaps, fills_blocks: bool) -> None:
        self.sources = [self]
        self._gaps = gaps
        self._fills_blocks = fills_blocks

    def terms(self, state: State, rows: Rows) -> Iterator[Term]:
        columns = rows.position, rows.segment, rows.truth == 0, rows.score
        found = picked(self._fills_blocks & (rows.truth >= 0), *columns)
        if found is None:
            return
        position, segments, is_positive, score = found
        score = where(score == score, score, where(is_positive, -math.inf, math.inf))
        position = np.array(position, ndmin=1)
        is_positive = np.full(len(position), is_positive)
        score = np.full(len(position), score)
        for segment, at in overall_and_by_segment(segments):
            ends, blocks = self._extend(state, segment, score[at], is_positive[at])
            if blocks:
                amounts = closed(blocks).T if rows.is_batch else closed(blocks)[0]
                yield Term(position[at][ends], _cell(state, segment), tuple(amounts))

    def _extend(
        self, state: State, segment: int, score: Floats, is_positive: Mask
    ) -> tuple[list[int], list[Pairing]]:
        """Add to the open block. Gives the index of each row that closes one, and those blocks."""
        cell = _cell(state, segment)
        pairs = int(state.table.values[cell])
        positives, negatives = state.open_blocks.setdefault(segment, ([], []))
        held = len(positives) + len(negatives)
        more = np.count_nonzero(is_positive)
        filled = []
        if min(len(positives) + more, len(negatives) + len(score) - more) >= _size(pairs):
            marks = np.concatenate((np.arange(held) < len(positives), is_positive))
            filled = list(_filled(np.concatenate((positives, negatives, score)), marks, pairs))
            used = filled[-1][0] - held
            score, is_positive = score[used:], is_positive[used:]
            positives, negatives = state.open_blocks[segment] = [], []
        positives += score[is_positive][: _KEPT - len(positives)].tolist()
        negatives += score[~is_positive][: _KEPT - len(negatives)].tolist()
        return [end - held - 1 for end, _ in filled], [block for _, block in filled]

    def corrections(self, state: State, old: Rows, new: Rows) -> Iterator[Term]:
        """Other labels would have cut other blocks, so from now on the rows are dealt."""
        return iter(())

    def deal(self, state: State, seed: int | None = 0) -> None:
        """Replace the blocks so far, wherever the scores of all their rows are known."""
        state.open_blocks.clear()
        for segment in state.scores.sorted():
            if scores := _all_scores(state, segment):
                cell = _cell(state, segment)
                state.table.values[cell : cell + len(_OVERALL.powers)] = dealt(scores, seed)

    def estimates(self, queries: Sequence[Query]) -> list[Estimate]:
        return list(map(self._estimate, queries))

    def _estimate(self, query: Query) -> Estimate:
        state, level = query.state, query.level
        rows = counts(state.table, query.segment)
        scores = _all_scores(state, query.segment)
        sums = query.read(_OVERALL if query.segment == ALL else _BY_SEGMENT)
        if state.corrections or (scores and state.deals_pairs):
            sums = dealt(scores) if scores and not state.is_for_history else 0 * sums
        if state.corrections and not state.deals_pairs:
            level += start_price(rows.labelled + state.corrections)
        pairs, right = sums[:2].tolist()
        of_blocks = right / pairs if pairs else math.nan
        value = scores.auc() if scores else of_blocks
        # An unknown label hides where the blocks end.
        if not pairs or rows.unknown:
            return NO_ROWS._replace(value=value, n=rows.labelled)

        # A part of a merge that ended at a pending row may have left out a block that was all bad.
        staked = pairs + _LARGEST * self._gaps.cut(state.table)
        lower, wrong = (least_share(side, staked, level) for side in sums[2:].reshape(2, -1))
        # If the scores drift, all rows rank otherwise than those close in time. Take in both.
        lower = min(lower, value - (of_blocks - lower) / 2)
        upper = max(1 - wrong, value + (1 - wrong - of_blocks) / 2)
        return around(value, lower, upper, rows.labelled)._replace(stands_for=pairs)

    def allowing(self, query: Query, estimate: Estimate, left_out: LeftOut) -> Estimate:
        # Each class has at least ``pairs`` rows, and a hidden row may be of either.
        pairs = max(estimate.stands_for, 1)
        hidden = hidden_rows(estimate.n, left_out) + 2 * left_out.overturned
        covered = (pairs / (pairs + hidden)) ** 2
        lower = estimate.lower * covered
        return estimate._replace(lower=lower, upper=1 - (1 - estimate.upper) * covered)


def _all_scores(state: State, segment: int) -> Scores | None:
    """The segment's scores, if they are of just the rows in the table."""
    scores = state.scores.sorted().get(segment)
    if scores and scores.labelled == counts(state.table, segment).labelled:
        return scores
    return None
