"""ROC AUC, by betting on every way to pair a block's positives with its negatives.

Pair m rows of one class with distinct rows of the other. The product of 1 + z over the pairs that
are ranked rightly has mean (1 + z·AUC)^m, and so has its average over all pairings, which is as
steady as the AUC of the whole block. docs/proofs-scorecard.md has the proof.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from riskcert._numeric import Floats
from riskcert.scorecard.columns import Mask
from riskcert.scorecard.gauge import NOTHING, Estimate, Gauge, Query
from riskcert.scorecard.rows import ALL, Draft, Rows, by_segment
from riskcert.storage import require

LARGEST = 32
"""The most pairs in a block."""
_KEPT = 2048  # scores of the commoner class that an open block holds; later ones are passed over

RATES = 2.0 ** np.arange(-9, 2.5, 0.5)
_STAKES = np.expm1(RATES)
_DENSITY = np.interp(np.log2(RATES), (-9, -5, -2.5, 0.5, 2), (-4, -1.5, 0, 0, -1))
_LOG_PRIOR = _DENSITY - np.logaddexp.reduce(_DENSITY)
_POWERS = _STAKES ** np.arange(LARGEST + 1)[:, None]

Block = tuple[Floats, Floats]


class Pairs(NamedTuple):
    """The sums over closed blocks, and the scores of the open one."""

    rows: float = 0.0
    pairs: float = 0.0
    right: float = 0.0
    """Each block's AUC times its pairs."""
    wealth: Floats = np.zeros((2, len(_STAKES)))
    """Log wealth at each stake, of the bets on right pairs and of those on wrong ones."""
    positives: Floats = np.empty(0)
    negatives: Floats = np.empty(0)


def _ranks(block: Block) -> tuple[Any, Any, int]:
    """For each row of the smaller class, how many of the larger it beats, and beats or ties."""
    few, many = block if len(block[0]) <= len(block[1]) else (-block[1], -block[0])
    many = np.sort(many)
    return many.searchsorted(few), many.searchsorted(few, "right"), len(many)


def auc(block: Block) -> float:
    beaten, reached, others = _ranks(block)
    return float((beaten + reached).mean() / (2 * others))


def closed(cell: Pairs, blocks: list[Block]) -> Pairs:
    """``cell`` with more blocks in its sums."""
    if not blocks:
        return cell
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
    wealth = np.log(np.tensordot(ways, _POWERS[: len(ways)], (0, 0))).sum(axis=1)
    return cell._replace(
        pairs=cell.pairs + float(sizes.sum()),
        right=cell.right + float(right.sum()),
        wealth=cell.wealth + (wealth[::2] + wealth[1::2]) / 2,
    )


def _extended(cell: Pairs, score: Floats, positive: Mask) -> Pairs:
    """Close a block each time that both classes have filled it. Only the labels decide when."""
    scores = np.concatenate((cell.positives, cell.negatives, score))
    held = np.arange(len(cell.positives) + len(cell.negatives)) < len(cell.positives)
    is_positive = np.concatenate((held, positive))
    at_p, at_n = np.flatnonzero(is_positive), np.flatnonzero(~is_positive)
    positives, negatives = scores[at_p], scores[at_n]
    blocks, pairs, p, n = [], int(cell.pairs), 0, 0
    while True:
        size = min(2 + pairs // 8, LARGEST)
        if p + size > len(at_p) or n + size > len(at_n):
            break
        # The rows before the one that fills the block tell how many the other class has by then.
        last_p, last_n = at_p.item(p + size - 1), at_n.item(n + size - 1)
        next_p = p + size if last_p > last_n else last_n + 1 - n - size
        next_n = max(last_p, last_n) + 1 - next_p
        blocks.append((positives[p:next_p][:_KEPT], negatives[n:next_n][:_KEPT]))
        pairs, p, n = pairs + size, next_p, next_n
    return closed(cell, blocks)._replace(
        rows=cell.rows + len(score),
        positives=positives[p : p + _KEPT].copy(),
        negatives=negatives[n : n + _KEPT].copy(),
    )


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


class Ranking(Gauge):
    """The blocks of the whole stream, and of each segment."""

    def __init__(self, slot: int, held_out: bool) -> None:
        super().__init__(slot)
        self._held_out = held_out

    def add(self, draft: Draft, row: Rows) -> None:
        self.extend(draft, Rows.stacked([row[:5]]))

    def extend(self, draft: Draft, rows: Rows) -> None:
        rows = rows.part(rows.truth >= 0)
        positive = rows.truth == 0
        score = np.where(np.isnan(rows.score), np.where(positive, -np.inf, np.inf), rows.score)
        for segment, at in by_segment(rows.segment):
            key = self.slot, 0, ALL, segment
            grow = self._dealt if self._held_out else _extended
            draft[key] = grow(draft[key] or Pairs(), score[at], positive[at])

    def _dealt(self, cell: Pairs, score: Floats, positive: Mask) -> Pairs:
        """A shuffled held-out set in even blocks, with no row left over."""
        classes = score[positive], score[~positive]
        if not (pairs := min(map(len, classes))):
            return cell
        dealt = (np.array_split(scores, math.ceil(pairs / LARGEST)) for scores in classes)
        cell = closed(cell, list(zip(*dealt, strict=True)))
        return cell._replace(rows=float(len(score)), right=auc(classes) * cell.pairs)

    def read(self, query: Query) -> Estimate:
        cell: Pairs = query.state.get((self.slot, 0, ALL, query.segment)) or Pairs()
        right, pairs = cell.right, cell.pairs
        if waiting := min(len(cell.positives), len(cell.negatives)):
            right, pairs = right + waiting * auc((cell.positives, cell.negatives)), pairs + waiting
        value = right / pairs if pairs else math.nan
        if not cell.pairs:
            return NOTHING._replace(value=value, n=cell.rows)
        # A part of a merge that ended at a pending row may have left out a block that was all bad.
        staked = cell.pairs + LARGEST * query.state["counts"].cut
        lower, wrong = (least_share(side, staked, query.level) for side in cell.wealth)
        # Each class has at least ``pairs`` rows, and every pending row may be of either.
        covered = (cell.pairs / (cell.pairs + query.pending)) ** 2
        return Estimate(
            value, min(lower * covered, value), max(1 - wrong * covered, value), cell.rows
        )

    def combined(self, first: Pairs, second: Pairs) -> Pairs:
        """The open blocks are left out, as their parts ended at unrelated times."""
        return Pairs(*map(operator.add, first[:4], second[:4]))

    def halved(self, cell: Pairs) -> Pairs:
        return cell

    def restored(self, fields: Sequence[Any]) -> Pairs:
        rows, pairs, right = map(float, fields[:3])
        wealth, positives, negatives = (np.array(field, float) for field in fields[3:])
        require(0 <= right <= pairs * (1 + 1e-9) <= rows < math.inf, "the AUC's counts disagree")
        require(wealth.shape == (2, len(_STAKES)), "the AUC has the wrong number of bets")
        within = (wealth >= -1e-9) & (wealth <= pairs * RATES * (1 + 1e-9))
        require(positives.ndim == negatives.ndim == 1, "the AUC's open block is not a list")
        require(within.all(), "a bet on the AUC is outside its range")
        return Pairs(rows, pairs, right, wealth, positives, negatives)
