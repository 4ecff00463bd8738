"""What CSV and Excel share as spreadsheets: blank rows, and totals at the foot."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

Row = tuple[int, Sequence[Any]]
"""A row's line and its cells. A blank row has none."""

_CELLS = 200_000  # in a chunk
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)


def is_lone(header: Sequence[str]) -> bool:
    return sum(map(bool, header)) == 1


def _filled(rows: Iterable[Row], header: Sequence[str]) -> Iterator[Row]:
    """With one column, a blank row may be a missing value, so only those at the end are dropped."""
    first_blank = None
    for line, cells in rows:
        if not cells:
            first_blank = first_blank or line
            continue
        if first_blank and is_lone(header):
            yield from ((blank, [""] * len(header)) for blank in range(first_blank, line))
        first_blank = None
        yield line, cells


def is_summary(first_cells: Sequence[Any]) -> bool:
    """Whether the last row is headed as totals are, and no row above it is."""
    word = first_cells[-1]
    is_heading = isinstance(word, str) and _SUMMARY.fullmatch(word.strip())
    return bool(is_heading) and word not in first_cells[:-1]


def batches(rows: Iterable[Row], header: Sequence[str], limit: int | None) -> Iterator[list[Row]]:
    """The rows of data, in lists the size of a chunk."""
    rows = itertools.islice(_filled(rows, header), limit)
    while batch := list(itertools.islice(rows, 1 + _CELLS // len(header))):
        if is_summary([cells[0] for _, cells in batch]):
            line, cells = batch[-1]
            raise ValueError(
                f"Line {line:,} starts with {cells[0]!r} and looks like a summary of the rows "
                "above. Remove it or, if it is data, put another column first."
            )
        yield batch
