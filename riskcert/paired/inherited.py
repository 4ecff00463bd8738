"""The latest rows of each part of a merge, which pooling would dilute if one part alone broke.

Every part's stretches have their shares of δ, so any of them may be dropped. Of those that are
about as long, only the most favourable to each model is kept, and so many parts take little room.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Self

from riskcert.paired.tally import Key, Stretch, Timeline, dump_cells, load_cells, own_rates
from riskcert.storage import require


def _size_class(stretch: Stretch) -> int:
    """Rises by one when the rows that count towards either model's rate grow by a factor of √2."""
    counted = sum(count for cell, count in stretch.cells.items() if any(cell[0]))
    return (counted**2).bit_length()


def _extremes(stretches: list[Stretch]) -> list[Stretch]:
    """In each class of size, those with the least and the greatest difference in rates."""
    by_size: dict[int, dict[float, Stretch]] = {}
    # Of two with one difference, the later in this order stays: it has more of δ.
    for stretch in sorted(stretches, key=lambda stretch: stretch.share):
        first, second = own_rates(stretch.cells)
        if not math.isnan(first - second):
            by_size.setdefault(_size_class(stretch), {})[first - second] = stretch
    return [alike[end] for alike in by_size.values() for end in sorted({min(alike), max(alike)})]


class Inherited:
    """Stretches of merged parts, and the number of `timelines` that they were chosen from."""

    def __init__(self) -> None:
        self.stretches: dict[Key, list[Stretch]] = {}
        self.timelines = 0

    def absorb(self, other: Self, timeline: Timeline | None, segments: Mapping[int, int]) -> None:
        """Take a part's own stretches, and those that it inherited. Its codes map by `segments`."""
        self.timelines += other.timelines
        found = {key: list(stretches) for key, stretches in other.stretches.items()}
        if timeline is not None:
            self.timelines += 1
            for key in {key for hop in timeline.hops.values() for key in hop.cells}:
                found.setdefault(key, []).extend(timeline.latest(key))
        for key in sorted(found):
            place = key._replace(segment=segments[key.segment])
            self.stretches[place] = _extremes(self.stretches.get(place, []) + found[key])

    def allow_corrections(self, rows: int) -> None:
        """A merge does not know which part a corrected row came from."""
        for stretches in self.stretches.values():
            stretches[:] = [each._replace(unplaced=each.unplaced + rows) for each in stretches]

    def latest(self, key: Key) -> Iterator[Stretch]:
        """Shortest first, with shares that would sum to at most 1 if none had been dropped."""
        for stretch in sorted(self.stretches.get(key, []), key=lambda stretch: stretch.rows):
            yield stretch._replace(share=stretch.share / self.timelines)

    def to_state(self) -> dict[str, Any]:
        listed = [
            [*key, share, rows, dump_cells(cells), unplaced]
            for key, stretches in self.stretches.items()
            for share, rows, cells, unplaced in stretches
        ]
        return {"stretches": listed, "timelines": self.timelines}

    @classmethod
    def from_state(cls, saved: Mapping[str, Any]) -> Self:
        inherited = cls()
        inherited.timelines = saved["timelines"]
        for *key, share, rows, cells, unplaced in saved["stretches"]:
            is_possible = 0 < share <= 1 <= inherited.timelines and unplaced >= 0
            require(is_possible, "a part's latest rows are impossible")
            stretch = Stretch(share, rows, load_cells(cells), unplaced)
            inherited.stretches.setdefault(Key(*key), []).append(stretch)
        return inherited
