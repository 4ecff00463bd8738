"""What a statistic is: the terms that rows add to the table, and the interval read back from it."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from riskcert._numeric import Floats, Numeric
from riskcert.judging import LeftOut, mean_allowing
from riskcert.scorecard.histograms import Histogram, ScoresBySegment
from riskcert.scorecard.rows import Rows
from riskcert.scorecard.sums import Block, Table, Term


class Estimate(NamedTuple):
    """A value and its bounds, from ``n`` rows."""

    value: float
    lower: float
    upper: float
    n: float
    stands_for: float = 0.0
    """Under few labels, the least number of rows that the ``n`` labelled ones stand for."""


NO_ROWS = Estimate(math.nan, 0.0, 1.0, 0)


@dataclass
class State:
    """The table, and the little that is not a sum."""

    scores: ScoresBySegment
    any_order: bool
    """Whether only bounds that no order of the rows can change may be shown."""
    deals_pairs: bool
    """Whether ROC AUC is to be read from all the scores, whenever it is asked for."""
    is_for_history: bool = False
    """Whether ROC AUC goes without bounds where they would take a pass over all the scores."""
    table: Table = field(default_factory=Table)
    halvings: int = 0
    least_probability: float = 1.0
    corrections: int = 0
    open_blocks: dict[int, tuple[list[float], list[float]]] = field(default_factory=dict)
    """For ROC AUC, by segment: the scores of positives and of negatives that are not yet paired."""
    errors: dict[int, Histogram] = field(default_factory=dict)
    """A held-out set's exact errors, by segment."""
    intervals: dict[str, dict[tuple[int, int], Estimate]] = field(default_factory=dict)
    """A held-out set's intervals that need all its values: by statistic, then class and segment."""

    def copy(self) -> "State":
        return replace(
            self,
            scores=self.scores.copy(),
            table=self.table.copy(),
            open_blocks=copy.deepcopy(self.open_blocks),
        )

    def showing(self, values: Floats) -> "State":
        """To be read, with the sums of only some of the rows."""
        return replace(self, table=self.table.showing(values))


class Query(NamedTuple):
    """One interval to read."""

    state: State
    label: int
    """0 unless the statistic is by class."""
    segment: int
    level: float
    """Each side may be wrong with probability exp(-level)."""

    def read(self, block: Block) -> Floats:
        return self.state.table.read(block, self.label * block.by_class, self.segment)

    def cells(self, block: Block) -> list[Numeric]:
        """Each of the block's sums: a number, or an array if the sums have a leading axis."""
        sums = self.read(block)
        return list(sums.tolist() if sums.ndim == 1 else sums.T)


class Source(ABC):
    """Fills its ``blocks`` of the table."""

    blocks: Sequence[Block]

    @abstractmethod
    def terms(self, state: State, rows: Rows) -> Iterator[Term]:
        """What the rows add, alike for one row and for a batch."""

    def corrections(self, state: State, old: Rows, new: Rows) -> Iterator[Term]:
        """What it takes to replace the labels of rows that were added."""
        yield from map(Term.negated, self.terms(state, old))
        yield from self.terms(state, new)


class Statistic(ABC):
    """Reads intervals from the blocks of its ``sources``, which it may share with others."""

    name: str
    sources: Sequence[Source]

    @abstractmethod
    def estimates(self, queries: Sequence[Query]) -> list[Estimate]: ...

    def may_refute(self, query: Query, target: float, is_floor: bool) -> Numeric:
        """False where the interval cannot refute a target. The sums may have a leading axis."""
        return True

    def allowing(self, query: Query, estimate: Estimate, left_out: LeftOut) -> Estimate:
        """The interval if the rows that were left out could be anything."""
        rows = max(estimate.n, estimate.stands_for)
        lower, upper = mean_allowing(estimate.lower, estimate.upper, rows, (0.0, 1.0), left_out)
        return estimate._replace(lower=max(lower, 0.0), upper=min(upper, 1.0))


def hidden_rows(n: float, left_out: LeftOut) -> float:
    """The rows left out, in the proportion to ``n`` that they have to the served ones among it."""
    return left_out.uncovered * max(n, 1) / max(n - left_out.unserved, 1)


def around(value: float, lower: float, upper: float, n: float) -> Estimate:
    """An estimate within [0, 1] whose interval takes in its value."""
    value = min(max(value, 0.0), 1.0)
    return Estimate(value, max(min(lower, value), 0.0), min(max(upper, value), 1.0), n)
