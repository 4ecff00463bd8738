"""Counts of rows by kind: over all rows, and over stretches that end at the latest.

Counts add up, so rows, batches and merged parts give the same. The stretches start at steps that
are fixed by the number of rows alone, and thin out with age.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

from riskcert.monitor.latest import FINEST, share_at
from riskcert.paired.intervals import Cell
from riskcert.scorecard.rows import ALL
from riskcert.storage import require

_SHORTEST = 32  # rows in a stretch; fewer could hardly refute anything


class Key(NamedTuple):
    """One interval on the card."""

    segment: int
    metric: str
    first: int
    second: int
    """The models' positions, of which this is the later."""


Entries: TypeAlias = Sequence[tuple[Key, Cell]]
"""Where one kind of row is counted."""


class Counts:
    """A number of rows, and for each interval how many of them lie in each cell."""

    def __init__(self) -> None:
        self.n = 0
        self.cells: dict[Key, Counter[Cell]] = {}
        self.unplaced = 0
        """For a hop: corrections that came during it, of rows whose positions were not given."""

    def add(self, entries: Entries, rows: int) -> None:
        """Count rows of one kind; or take them out, if ``rows`` is negative."""
        self.n += rows
        for key, cell in entries:
            if key not in self.cells:
                self.cells[key] = Counter()
            cells = self.cells[key]
            cells[cell] += rows
            if not cells[cell]:
                del cells[cell]

    def holds(self, removed: "Counts") -> bool:
        """Whether all the rows of ``removed`` can be among these."""
        return all(cells <= self.cells.get(key, Counter()) for key, cells in removed.cells.items())

    def absorb(self, other: "Counts", segments: Mapping[int, int] | None = None) -> None:
        """Add the rows of ``other``, whose codes for segments map to these by ``segments``."""
        self.n += other.n
        self.unplaced += other.unplaced
        for key, cells in other.cells.items():
            place = key if segments is None else key._replace(segment=segments[key.segment])
            self.cells.setdefault(place, Counter()).update(cells)

    def twin(self) -> Self:
        twin = type(self)()
        twin.absorb(self)
        return twin

    def halve(self) -> None:
        """Rows keep their weight: the twin goes on to cover the rows that the guard tracks."""

    def to_state(self) -> dict[str, Any]:
        lines = [[*key, dump_cells(cells)] for key, cells in self.cells.items()]
        return {"n": self.n, "lines": lines, "unplaced": self.unplaced}

    @classmethod
    def from_state(cls, saved: Mapping[str, Any]) -> Self:
        counts = cls()
        counts.n = saved["n"]
        counts.unplaced = saved["unplaced"]
        require(type(counts.n) is int and counts.n >= 0, "its number of rows is impossible")
        for *key, listed in saved["lines"]:
            cells = load_cells(listed)
            is_whole = key[0] != ALL or cells.total() == counts.n
            require(is_whole and cells.total() <= counts.n, "its counts do not add up")
            counts.cells[Key(*key)] = cells
        return counts


def dump_cells(cells: Counter[Cell]) -> list[Any]:
    return [[list(map(list, cell)), count] for cell, count in cells.items()]


def load_cells(listed: Iterable[Any]) -> Counter[Cell]:
    cells = Counter({tuple(map(tuple, cell)): count for cell, count in listed})
    scores = [score for cell in cells for score in cell]
    require(all(map(_is_score, scores)), "a row's score is impossible")
    require(all(type(n) is int and n > 0 for n in cells.values()), "a count is impossible")
    return cells


def own_rates(cells: Counter[Cell]) -> tuple[float, float]:
    """Each model's own rate, on the rows whose scores are known."""
    known = [(cell[0], count) for cell, count in cells.items() if len(cell) == 1]

    def rate(at: int) -> float:
        hits = math.fsum(score[at] * count for score, count in known)
        misses = math.fsum(score[at + 1] * count for score, count in known)
        return hits / (hits + misses) if hits + misses else math.nan

    return rate(0), rate(2)


def _is_score(score: Sequence[float]) -> bool:
    return len(score) == 4 and all(0 <= part <= 1 for part in score)


def starts(n: int) -> set[int]:
    """The steps at which stretches start, after ``n`` rows: the last two multiples of each size."""
    found = {0}
    size = _SHORTEST
    while size < n:
        last = (n - 1) // size * size
        found |= {last, last - size}
        size *= 2
    return found


class Stretch(NamedTuple):
    """One interval's counts from some row to the latest."""

    share: float
    """Of the interval's δ."""
    rows: int
    cells: Counter[Cell]
    unplaced: int
    """Corrections that may be of its rows, and are not in its counts."""


class Timeline:
    """The rows in order, as consecutive hops. Each hop is by the step that it starts after."""

    def __init__(self, hops: Mapping[int, Counts] | None = None) -> None:
        self.hops = dict(hops or {0: Counts()})

    def pieces(self, n: int, size: int) -> Iterator[tuple[Counts, slice]]:
        """The hops that ``size`` rows after step ``n`` go into, each with its part of them."""
        if (n - 1) // _SHORTEST != (n + size - 1) // _SHORTEST:
            self._regroup(n, starts(n + size))
        end = n + size
        for start, hop in reversed(self.hops.items()):
            yield hop, slice(max(start - n, 0), end - n)
            if start <= n:
                return
            end = start

    def _regroup(self, n: int, kept: set[int]) -> None:
        hops: dict[int, Counts] = {}
        before = -1
        for start, hop in self.hops.items():
            # The hops of a merge start anywhere, and stand in for the steps just before them.
            if any(before < step <= start for step in kept):
                hops[start] = hop
            else:
                hops[max(hops)].absorb(hop)
            before = start
        self.hops = hops | {start: Counts() for start in sorted(kept) if start >= n}

    def hop_of(self, row: int) -> Counts:
        return self.hops[max(start for start in self.hops if start <= row)]

    def latest(self, key: Key) -> Iterator[Stretch]:
        """Each stretch short of all rows."""
        rows = 0
        unplaced = 0
        cells: Counter[Cell] = Counter()
        for start, hop in list(self.hops.items())[:0:-1]:
            rows += hop.n
            cells = cells + hop.cells.get(key, Counter())
            unplaced += hop.unplaced
            yield Stretch(share_at(FINEST * math.ceil(start / _SHORTEST)), rows, cells, unplaced)

    @classmethod
    def merged(cls, parts: Iterable[tuple["Timeline", Mapping[int, int]]]) -> Self:
        """The parts side by side, aligned at their latest rows. Each has its codes for segments."""
        by_age: list[Counts] = []
        for timeline, segments in parts:
            for age, hop in enumerate(reversed(timeline.hops.values())):
                if age == len(by_age):
                    by_age.append(Counts())
                by_age[age].absorb(hop, segments)
        return cls.of(reversed(by_age))

    @classmethod
    def of(cls, hops: Iterable[Counts]) -> Self:
        """From the hops, oldest first."""
        by_start = {}
        start = 0
        for hop in hops:
            by_start[start] = hop
            start += hop.n
        return cls(by_start)
