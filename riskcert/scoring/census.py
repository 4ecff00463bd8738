"""Evidence, from how often rows recur, that a stream has come round again.

Honest discrete data repeats itself all the time, so one repeat means nothing. But if the rows are
exchangeable, the newest is a random one of those seen, which fixes the odds of two things.
docs/replay.md has the reasoning.

* That it is a row's second visit: 2·N₂/t, with N_c rows seen c times in t. A replay turns rows
  seen once into rows seen twice much faster.
* When the first visit was: at any earlier time alike. A buffer of recent rows favours late times,
  and a fixed set of old rows favours early ones.

Each is bet on. A bet that is behind starts afresh, so its last start marks where a replay began.
"""

from collections.abc import Iterable
from typing import NamedTuple

_FAMILIAR = 8  # visits after which a row speaks for data with few distinct rows
_BETS = 5


class Find(NamedTuple):
    row: int
    """The row of the batch at which a replay became clear."""
    start: int
    """A step from before it began."""


def threshold(rows: int) -> float:
    """The evidence needed. It grows so that false alarms stay rare over a long stream."""
    return float(1e5 * (rows + 10) ** 1.5)


class Census:
    """Counts visits of the keys that have no bit of ``mask`` set.

    ``now`` is the number of rows scored before the present one, and ``clock`` that of rows seen.
    """

    def __init__(self, limit: int, mask: int = 0, now: int = 0, clock: int = 0) -> None:
        self.limit, self.mask, self._origin = limit, mask, clock
        self.table: dict[int, int] = {}
        """For a key seen once, the clock at the time; for any other, minus its number of visits."""
        self.revisits = self._repeated = self._twice = self._calm = 0
        self.honest_until = now
        """The step after the last new row."""
        self.forget_evidence()

    def forget_evidence(self) -> None:
        self._wealth, self._since = [0.0] * _BETS, [(0, 0)] * _BETS
        self._size = len(self.table)

    def visit(self, visits: Iterable[tuple[int, int]], now: int, clock: int) -> Find | None:
        """Count keys, each with its row in the batch, up to one that shows a replay."""
        table = self.table
        for key, row in visits:
            if key not in table:
                table[key], self.honest_until = clock + row, now + row + 1
                continue
            self.revisits += 1
            if (seen := table[key]) >= 0:
                table[key] = -2
                lateness = (seen - self._origin + 0.5) / (clock + row - self._origin)
                if self._second_visit(lateness):
                    return Find(row, self._start(now + row))
                continue
            table[key] = seen - 1
            if seen == -2:
                self._twice -= 1
            elif seen <= -_FAMILIAR:
                self._familiar_visit()
        return None

    def _familiar_visit(self) -> None:
        # Once the data has proved coarse, a drift also brings late first visits. Discount them.
        if self._calm > 1000:
            self._wealth[-1] *= 0.85
        elif self._wealth[-1] < 20:
            self._calm += 1

    def _second_visit(self, lateness: float) -> bool:
        """Settle the bets, and say if one has won enough."""
        size, since = len(self.table), self._since
        pure, mixed, thin, early, late = self._wealth
        if new := size - self._size:
            # Three bets expect all, 35% and 3% of the rows to be replayed, and lose on new ones.
            pure, mixed, thin = 0.0, mixed * 0.65**new, thin * 0.97**new
            early, late, self._size = early * 0.998**new, late * 0.98**new, size
        start = self.honest_until, size
        # Written out, as on discrete data this runs for one row in five.
        if pure <= 1.0:
            pure, since[0] = 1.0, start
        if mixed <= 1.0:
            mixed, since[1] = 1.0, start
        if thin <= 1.0:
            thin, since[2] = 1.0, start
        if early <= 1.0:
            early, since[3] = 1.0, start
        if late <= 1.0:
            late, since[4] = 1.0, start
        self._repeated += 1
        self._twice += 1
        odds = (size - self._repeated) / (2 * self._twice)
        pure, mixed, thin = (
            pure * (1.0 + odds),
            mixed * (1.0 + 0.35 * odds),
            thin * (1.0 + 0.03 * odds),
        )
        early *= 0.25 + 2.25 * (1.0 - lateness) * (1.0 - lateness)
        late *= 0.2 + 1.6 * lateness
        self._wealth = [pure, mixed, thin, early, late]
        return pure + mixed + thin + early + late > 1e6 and max(self._wealth) > threshold(size)

    def _start(self, now: int) -> int:
        start, size = min(s for s, w in zip(self._since, self._wealth, strict=True) if w > 1e4)
        if len(self.table) > size:
            # With new rows mixed in the start is less sharp, so go back as far again.
            start -= now - start
        return max(min(start, now), 0)

    def thin(self, mask: int) -> None:
        """Keep only the keys that ``mask`` lets through, and the evidence so far."""
        self.mask, before = mask, len(self.table)
        self.table = {key: seen for key, seen in self.table.items() if not key & mask}
        counts = [seen for seen in self.table.values() if seen < 0]
        self._repeated, self._twice = len(counts), counts.count(-2)
        self.revisits = -sum(counts) - len(counts)
        removed = before - len(self.table)
        self._size -= removed
        self._since = [(start, size - removed) for start, size in self._since]
