"""Sums over the latest rows, so that a long good past cannot hide a broken present.

`Stretches` serve the gate: each runs from some earlier row to the last one, and they thin out with
age. `Clock` serves a window in time. Both take a few kilobytes, however many rows come.
docs/proofs.md has the proofs.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from riskcert._numeric import Floats, sums_before
from riskcert.bounds.recent import HOPS

# A stretch starts after an odd multiple of 2^level rows, and lasts for this many times 2^level.
# So any recent row is close, for its age, to the start of one.
_LIFE = 4
FINEST = 4
_INHERITED = -1.0
_HOPS_KEPT = 2 * HOPS
# Values are rounded down to multiples of this, and squares up, so that no order of adding matters.
_GRAIN = 2.0**-20


def share_at(position: int) -> float:
    """Of δ, for the stretch that starts after a multiple of `FINEST` rows. The shares sum to 1."""
    spacing = position & -position
    level = spacing.bit_length() - 1
    # 1/log falls from 1 to 0, so slowly that even a late stretch gets a useful share.
    before = 1 / math.log(position - spacing + math.e)
    after = 1 / math.log(position + spacing + math.e)
    return (before - after) / (level * (level - 1))


def _starts(done: int, end: int) -> list[int]:
    """The positions of the stretches that begin in these rows and outlast them, in order."""
    found: list[int] = []
    done = max(done, 1)
    spacing = FINEST
    while (last := (end - 1) // spacing) * spacing >= done:
        last_odd = (last - 1) | 1
        found += range(last_odd * spacing, max(done, end - _LIFE * spacing) - 1, -2 * spacing)
        spacing *= 2
    return sorted(found)


class Stretches(NamedTuple):
    """One entry for each stretch. An unknown loss counts as the best one."""

    position: Floats
    """The rows of its own ledger that came before it; -1 if it is inherited from a merged part."""
    step: Floats
    """The rows of the whole stream that came before it."""
    time: Floats
    """Of its first row, or NaN."""
    share: Floats
    """Of the test's δ. Those of all stretches that ever start add up to 1."""
    weight: Floats
    total: Floats
    squares: Floats

    @classmethod
    def of(cls, columns: Any = ((),) * 7) -> Self:
        return cls(*np.array(columns, float).reshape(len(cls._fields), -1))

    @classmethod
    def inherited(cls, share: Any, weight: Any, total: Any, squares: Any) -> Self:
        """Stretches whose first row is not known. They stay for good."""
        place = _INHERITED, _INHERITED, math.nan
        return cls.of(np.broadcast_arrays(*place, share, weight, total, squares))

    def take(self, index: Any) -> Self:
        return self.of([column[index] for column in self])

    def scaled(self, factor: float) -> Self:
        return self._replace(
            weight=factor * self.weight, total=factor * self.total, squares=factor * self.squares
        )

    def extended(self, done: int, values: Floats, stamps: Mapping[str, Floats]) -> Self:
        """After more ``values``, which follow ``done`` rows. Unstamped, a step is a position."""
        if not len(values):
            return self
        end = done + len(values)
        starts = _starts(done, end)
        positions = np.array(starts, int)
        rows = positions - done
        steps = np.fmax(stamps["step"][rows], positions) if "step" in stamps else positions
        times = stamps["time"][rows] if "time" in stamps else positions * math.nan
        shares = list(map(share_at, starts))

        grains = np.floor(values * (1 / _GRAIN))
        terms = grains, np.ceil(grains * grains * _GRAIN)
        pieces = np.array([np.add.reduceat(term, rows) for term in terms])
        sums = _GRAIN * pieces[:, ::-1].cumsum(axis=1)[:, ::-1]
        new = positions, steps, times, shares, end - positions, *sums

        before = self.position.astype(np.int64)
        old = np.array(self)[:, (before < 0) | (end - before <= _LIFE * (before & -before))]
        old[-3:] += [len(values)], *([_GRAIN * term.sum()] for term in terms)
        return type(self)(*np.concatenate([old, new], axis=1))

    def corrected(self, steps: Floats, changes: Floats) -> Self:
        """After the rows at ``steps`` have added ``changes`` to the total and to the squares."""
        inside = changes.sum(axis=1, keepdims=True) - sums_before(self.step, steps, changes)
        return self._replace(total=self.total + inside[0], squares=self.squares + inside[1])

    def bracket(self, steps: Floats, n: int) -> tuple[Floats, Floats]:
        """The first and the last position that a ledger of ``n`` rows can hold these steps at."""
        known = self.take(self.position >= 0)
        places = np.sort(known.step).searchsorted(steps, "right")
        positions = np.r_[0, np.sort(known.position), n]
        return positions[places], positions[places + 1] - 1

    @classmethod
    def pooled(cls, parts: Sequence[Self], rows: Sequence[float]) -> Self:
        """The last half of every part's ``rows`` together, the last third, and so on."""
        fractions = 2.0 ** -np.arange(0.5, math.log2(max(*rows, 1)), 0.5)
        sums = np.zeros((3, len(fractions)))
        shares = np.ones(len(fractions))
        for part, size in zip(parts, rows, strict=True):
            if len(part.weight):
                ratios = np.divide.outer(fractions * size, part.weight)
                nearest = part.take(abs(np.log(ratios)).argmin(axis=1))
                sums += nearest.weight, nearest.total, nearest.squares
                shares = np.minimum(shares, nearest.share)
        weights, distinct = np.unique(sums[0], return_index=True)
        distinct = distinct[weights > 0]
        shares = np.minimum(shares[distinct], 1 / max(len(distinct), 1))
        return cls.inherited(shares, *sums[:, distinct])


class Hop(NamedTuple):
    """A 32nd of a window in time, with the ledger's sums before its first row."""

    number: float
    """Counted from 1970."""
    ordinal: float
    """How many hops were begun before it, which fixes its share of δ."""
    n: float
    weight: float
    total: float
    squares: float


class Clock(NamedTuple):
    """The latest hops, of which the last is the present. It moves when two rows running say so.

    One row with a wrong date thus neither empties the window nor stops it. After a run of them, the
    clock comes back to the hops that it had left.
    """

    hops: tuple[Hop, ...] = (Hop(-math.inf, 0, 0, 0.0, 0.0, 0.0),)
    proposed: Hop | None = None
    """The hop that the last row would begin, if the next one agrees."""
    begun: int = 1

    @property
    def first(self) -> Hop:
        """The hop with which the window starts."""
        now = self.hops[-1].number
        return next((hop for hop in self.hops if now - HOPS < hop.number <= now), self.hops[-1])

    def is_moved_by(self, number: Any) -> Any:
        """Whether a row in this hop is later than the window, or earlier than all of it."""
        now = self.hops[-1].number
        return (number > now) | (number <= now - HOPS)

    def seeing(self, number: float, sums: Sequence[float]) -> "Clock":
        """Before a row in the hop ``number`` is added to the ledger's ``sums``."""
        clock = self._replace(proposed=None)
        if self.proposed is not None and self.is_moved_by(number):
            now = self.hops[-1].number
            if (self.proposed.number > now) == (number > now):
                agreed = self.proposed._replace(number=min(self.proposed.number, number))
                clock = clock._replace(hops=(*self.hops[-_HOPS_KEPT:], agreed))
        if not clock.is_moved_by(number):
            return clock
        return clock._replace(proposed=Hop(number, self.begun, *sums), begun=self.begun + 1)

    def halved(self) -> "Clock":
        table = self._table()
        table[Hop._fields.index("weight") :] /= 2
        return self._with(table)

    def corrected(self, earliest: Floats, positions: Floats, changes: Floats) -> "Clock":
        """After rows taken to be at ``positions`` have added to the total and to the squares.

        A row that rose may be as far back as ``earliest``. Where it may thus be outside a window,
        it adds twice its rise to the squares, which can only widen the bound.
        """
        table = self._table()
        starts = table[Hop._fields.index("n")]
        more = 2 * changes[:1] - changes[1:]
        table[-2:] += sums_before(starts, positions, changes)
        table[-1:] -= sums_before(starts, earliest, more) - sums_before(starts, positions, more)
        return self._with(table)

    def _table(self) -> Floats:
        return np.array([*self.hops, *filter(None, [self.proposed])], float).T

    def _with(self, table: Floats) -> "Clock":
        hops = [Hop(*fields) for fields in table.T.tolist()]
        proposed = None if self.proposed is None else hops.pop()
        return Clock(tuple(hops), proposed, self.begun)
