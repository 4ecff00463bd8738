"""The sums of the latest rows: since each checkpoint, and over a window.

Both keep what consecutive stretches of rows added to the table, in buckets. Any bound can start
afresh at a bucket, with a share of δ that is fixed beforehand.
"""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import zip_longest
from typing import NamedTuple, Self

import numpy as np

from riskcert._numeric import Floats, Numeric
from riskcert.scorecard.columns import Codes
from riskcert.scorecard.sums import ROWS_CELL, Increment

_LOOSE_AMOUNTS = 1024  # that a bucket holds before it adds them up


def start_price(number: float) -> float:
    """-log of the share of δ of a bound that starts at checkpoint 1, 2, ... The shares sum to 1."""
    before = math.log(number - 1 + math.e)
    step = math.log1p(1 / (number - 1 + math.e))
    return math.log(before * (before + step) / step)


class Bucket:
    """What some rows added to the table. ``start`` rows came before them, the first at ``time``."""

    __slots__ = ("_loose", "_parts", "start", "time")

    def __init__(self, start: int, time: float, parts: Sequence[Increment] = ()) -> None:
        self.start = start
        self.time = time
        self._parts: list[Increment] = []
        self._loose = 0
        for part in parts:
            self.add(part)

    def add(self, part: Increment) -> None:
        if not len(part.cells):
            return
        self._parts.append(part)
        self._loose += len(part.cells)
        if self._loose > _LOOSE_AMOUNTS + 2 * len(self._parts[0].cells):
            self.total()

    def absorb(self, other: "Bucket") -> None:
        for part in other._parts:
            self.add(part)

    def total(self) -> Increment:
        if len(self._parts) != 1:
            self._parts = [Increment.joined(self._parts)]
            self._loose = len(self._parts[0].cells)
        return self._parts[0]

    @property
    def rows(self) -> int:
        cells, amounts = self.total()
        return round(float(amounts[cells == ROWS_CELL].sum()))

    def changed(self, change: Callable[[Increment], Increment] | None = None) -> "Bucket":
        """A copy, with ``change`` applied to its sums."""
        return Bucket(self.start, self.time, [change(self.total())] if change else self._parts)


def _sums(buckets: Sequence[Bucket], width: int) -> Floats:
    """A row of the table's width for each bucket."""
    cells, amounts = zip(*map(Bucket.total, buckets), strict=True)
    starts = np.arange(0, len(buckets) * width, width).repeat(list(map(len, cells)))
    sums = np.bincount(
        starts + np.concatenate(cells), np.concatenate(amounts), len(buckets) * width
    )
    return sums.reshape(-1, width).astype(float, copy=False)


_FINEST = 16  # rows between checkpoints
_LIFE = 5  # a checkpoint at an odd multiple of s rows lasts 5s rows, so each octave of age has 2.5
_MOST_BUCKETS = 96  # before they are thinned
_MOST_CHAINS = 64
_SLAB = 2**22  # sums that are laid out at once


def _lasts(start: Numeric, n: int) -> Numeric:
    return n - start < _LIFE * (start & -start)


class Tails(NamedTuple):
    """The sums since each of some checkpoints, the latest first."""

    sums: Floats
    buckets: Sequence[Bucket]
    price: float
    """-log of their chain's share of δ."""
    is_merged: bool


class Latest:
    """Checkpoints that are fixed by count, and thin out with age.

    Attributes
    ----------
    own
        A bucket from each checkpoint to the next.
    merged
        The same for the parts of a merge, whose rows all count as before those of ``own``.
    """

    def __init__(self, own: Iterable[Bucket] = (), merged: Iterable[list[Bucket]] = ()) -> None:
        self.own = list(own)
        self.merged = list(merged)

    def changed(self, change: Callable[[Increment], Increment] | None = None) -> "Latest":
        chains = [[b.changed(change) for b in chain] for chain in (self.own, *self.merged)]
        return Latest(chains[0], chains[1:])

    def add_row(self, n: int, time: float, increment: Increment) -> None:
        if not n % _FINEST or not self.own:
            if len(self.own) >= _MOST_BUCKETS:
                self.thin(n)
            self.own.append(Bucket(n, time))
        self.own[-1].add(increment)

    def cut(self, n: int, times: Floats, horizon: int) -> tuple[Codes, list[Bucket]]:
        """For a batch after ``n`` rows: each row's bucket, of those that last until ``horizon``."""
        if len(self.own) >= _MOST_BUCKETS:
            self.thin(n)
        end = n + len(times)
        if not self.own:
            self.own.append(Bucket(n, times.item(0)))
        starts = np.arange(-(-n // _FINEST) * _FINEST, end, _FINEST)
        starts = starts[_lasts(starts, max(horizon, end)) & (starts > self.own[-1].start)]
        self.own += map(Bucket, starts.tolist(), times[starts - n].tolist())
        edges = np.concatenate(([n], starts, [end]))
        group = np.arange(len(starts) + 1).repeat(edges[1:] - edges[:-1])
        return group, self.own[-len(starts) - 1 :]

    def find(self, positions: Codes) -> Codes:
        """The index in ``own`` of each earlier row's bucket; -1 if it has none."""
        return np.searchsorted([bucket.start for bucket in self.own], positions, "right") - 1

    def thin(self, n: int) -> None:
        kept = self.own[:1]
        for bucket in self.own[1:]:
            if _lasts(bucket.start, n):
                kept.append(bucket)
            else:
                kept[-1].absorb(bucket)
        self.own = kept

    def tails(self, n: int, width: int) -> Iterator[Tails]:
        self.thin(n)
        # Merged parts are tested one at a time, and all together.
        together = [_side_by_side(self.merged)] if len(self.merged) > 1 else []
        chains = [self.own, *self.merged, *together]
        price = math.log(len(chains))
        since_merge: Numeric = 0.0
        for chain in chains:
            later = since_merge
            size = max(_SLAB // width, 1)
            for at in range(0, len(chain), size):
                buckets = chain[::-1][at : at + size]
                sums = _sums(buckets, width).cumsum(axis=0) + later
                later = sums[-1]
                yield Tails(sums, buckets, price, chain is not self.own)
            if chain is self.own:
                since_merge = later

    @staticmethod
    def price(bucket: Bucket) -> float:
        return start_price(bucket.start // _FINEST + 1)

    @classmethod
    def of_parts(cls, parts: Sequence[tuple["Latest", float]]) -> Self:
        """For a merge, from each part's checkpoints and its latest time.

        Rows that began after all the others had ended go on from those. Without times, each part's
        last rows are among the latest.
        """
        chains = [
            (chain, end) for part, end in parts for chain in (*part.merged, part.own) if chain
        ]
        found = [chain for chain, end in chains if math.isnan(chain[0].time + end)]
        timed = [(chain, end) for chain, end in chains if not math.isnan(chain[0].time + end)]
        present: list[list[Bucket]] = []
        last_end = -math.inf
        for chain, end in sorted(timed, key=lambda pair: (pair[0][0].time, pair[1])):
            if present and chain[0].time >= last_end and end > last_end:
                present = [_thinned(_side_by_side(present) + chain)]
            else:
                present.append(chain)
            last_end = max(last_end, end)
        found += present
        while len(found) > _MOST_CHAINS:
            found = [_side_by_side(found[at : at + 2]) for at in range(0, len(found), 2)]
        return cls((), found)


def _thinned(chain: list[Bucket]) -> list[Bucket]:
    """Join neighbours that together are under a quarter of the rows after them."""
    kept = [chain[-1]]
    after = 0
    for bucket in chain[-2::-1]:
        if 4 * (bucket.rows + kept[-1].rows) <= after:
            bucket.absorb(kept.pop())
        else:
            after += kept[-1].rows
        kept.append(bucket)
    return kept[::-1]


def _side_by_side(chains: Sequence[list[Bucket]]) -> list[Bucket]:
    """The chains' last buckets together, then those before them, and so on."""
    joined = []
    for row in zip_longest(*map(reversed, chains)):
        buckets = [bucket for bucket in row if bucket is not None]
        start = max(bucket.start for bucket in buckets)
        time = float(np.min([bucket.time for bucket in buckets]))
        joined.append(Bucket(start, time, [bucket.total() for bucket in buckets]))
    return joined[::-1]


_HOPS = 20  # starts in a window, at least
_ROUND_TIMES = 86400, 3600, 60
_EARLIER_SHARE = 0.1  # of δ, for hops before that of the first row


class Window:
    """A bucket for each hop of rows or of time. Hops are numbered from row 0, or from 1970."""

    def __init__(self, size: int | timedelta) -> None:
        self.is_timed = isinstance(size, timedelta)
        length = size.total_seconds() if isinstance(size, timedelta) else size
        hop = length / _HOPS if self.is_timed else max(length // _HOPS, 1)
        unit = next((unit for unit in _ROUND_TIMES if self.is_timed and hop >= unit), None)
        self.hop = hop if unit is None else hop // unit * unit
        self.span = int(length / self.hop + 1e-9)
        self.buckets: dict[int, Bucket] = {}
        self.origin: int | None = None

    def changed(self, change: Callable[[Increment], Increment] | None = None) -> Self:
        window = copy.copy(self)
        window.buckets = {hop: bucket.changed(change) for hop, bucket in self.buckets.items()}
        return window

    def hops(self, position: Numeric, time: Numeric) -> Numeric:
        hops = (time if self.is_timed else position) // self.hop
        return hops.astype(np.int64) if isinstance(hops, np.ndarray) else int(hops)

    def open(self, hops: list[int], anchor: int) -> None:
        """Make buckets for ``hops``. If there are too many, keep those nearest to the present."""
        if self.origin is None:
            self.origin = hops[0]
        kept = {*self.buckets, *hops}
        if not self.is_timed:
            kept = {hop for hop in kept if hop > anchor - self.span}
        elif len(kept) > 3 * self.span:  # times may go back, so some earlier hops stay
            now = self._now(kept, anchor)
            kept = set(sorted(kept, key=lambda hop: abs(hop - now))[: 2 * self.span])
        self.buckets = {hop: self.buckets.get(hop) or Bucket(0, math.nan) for hop in sorted(kept)}

    def _now(self, hops: Iterable[int], anchor: int) -> int:
        """The last hop that is reached from the latest rows' without a long leap.

        So a row that is dated far ahead does not move the window, and nor does disorder.
        """
        for hop in sorted(hops):
            if anchor < hop <= anchor + self.span // 2:
                anchor = hop
        return anchor

    def read(self, anchor: int, width: int) -> tuple[Floats, int, float]:
        """The window's sums, its first hop, and -log of that hop's share of δ."""
        now = self._now(self.buckets, anchor)
        first = min((hop for hop in self.buckets if hop > now - self.span), default=now)
        inside = [b for hop, b in self.buckets.items() if first <= hop < first + 2 * self.span]
        sums = np.zeros(width)
        np.add.at(sums, *Increment.joined([bucket.total() for bucket in inside]))
        later = first - (first if self.origin is None else self.origin)
        if later < 0:
            return sums, first, start_price(-later) - math.log(_EARLIER_SHARE)
        return sums, first, start_price(later + 1) - math.log1p(-_EARLIER_SHARE)
