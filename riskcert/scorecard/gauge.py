"""What turns rows into cells, and cells into an interval."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from riskcert.scorecard import sums
from riskcert.scorecard.rows import Draft, Rows, State
from riskcert.storage import require


class Query(NamedTuple):
    """One interval to read."""

    state: State
    label: int
    segment: int
    level: float
    """Each side may be wrong with probability exp(-level)."""
    pending: int = 0
    """Further rows to allow for, of which nothing is known."""


class Estimate(NamedTuple):
    """A value and its bounds, from ``n`` rows."""

    value: float
    lower: float
    upper: float
    n: float


NOTHING = Estimate(math.nan, 0.0, 1.0, 0)


class Gauge(ABC):
    """Owns the cells whose keys begin with ``slot``. By default they are those of `sums`."""

    def __init__(self, slot: int) -> None:
        self.slot = slot

    @abstractmethod
    def add(self, draft: Draft, row: Rows) -> None:
        """Take one row."""

    @abstractmethod
    def extend(self, draft: Draft, rows: Rows) -> None:
        """Take many rows, to the same effect as `add` on each."""

    def combined(self, first: Any, second: Any) -> Any:
        """The cell of two parts together."""
        return sums.plus(first, second)

    def halved(self, cell: Any) -> Any:
        """The cell with its rows at half their weight, if this gauge can weigh them."""
        return sums.halved(cell)

    def restored(self, fields: Sequence[Any]) -> Any:
        """A cell from its saved fields, checked."""
        cell = tuple(map(float, fields))
        require(len(cell) == len(sums.EMPTY), "a cell has the wrong number of sums")
        n, weight, total, _, v2, v3, v4 = cell
        require(all(map(math.isfinite, cell)), "a sum is not finite")
        require(min(n, v2, v4) >= 0, "a count or a sum of squares is negative")
        require(0 <= total <= weight * (1 + 1e-9), "a total is outside its range")
        require(
            abs(v3) <= math.sqrt(v2) * math.sqrt(v4) * (1 + 1e-6), "the sums of powers disagree"
        )
        return cell
