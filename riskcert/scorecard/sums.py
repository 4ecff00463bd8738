"""The sums behind the mean of a value in [0, 1].

A cell is (n, weight, total, centre, V₂, V₃, V₄). Each row has a weight u, which is 1 unless rows
are labelled by chance. The guess g of its value v is the weighted mean so far, and x = (v - g)·u.
``centre`` adds up g + x, and V_p adds up x^p. docs/proofs-scorecard.md has the proofs.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from riskcert._numeric import Floats, Numeric
from riskcert.scorecard.columns import Codes
from riskcert.scorecard.rows import ALL, Draft, runs

Cell: TypeAlias = tuple[float, ...]

EMPTY: Cell = (0.0,) * 7
_POWERS = 1, 1, 1, 1, 2, 3, 4


def plus(first: Cell, second: Cell) -> Cell:
    return tuple(a + b for a, b in zip(first, second, strict=True))


def halved(cell: Cell) -> Cell:
    return tuple(field / 2**power for field, power in zip(cell, _POWERS, strict=True))


def add(
    draft: Draft,
    place: tuple[int, int, int],
    segment: int,
    value: float,
    weight: float = 1.0,
    guessing: bool = True,
) -> None:
    """Add one row to the overall cell at ``place`` and to its segment's."""
    for code in (ALL,) if segment == ALL else (ALL, segment):
        key = (*place, code)
        n, weights, total, centre, v2, v3, v4 = draft[key] or EMPTY
        guess = (total + 0.5) / (weights + 1.0) if guessing else 0.0
        error = (value - guess) * weight
        square = error * error
        draft[key] = (
            n + 1.0,
            weights + weight,
            total + value * weight,
            centre + (guess + error),
            v2 + square,
            v3 + square * error,
            v4 + square * square,
        )


def groups(label: Numeric, segment: Codes) -> Iterator[tuple[Any, list[tuple[int, int]], Codes]]:
    """Overall and then by segment: the order of rows by cell, the cells, and where each starts."""
    if not len(segment):
        return
    labels = np.broadcast_to(label - ALL, segment.shape)
    width = int(segment.max()) - ALL + 1
    for codes in [labels * width] + [labels * width + (segment - ALL)] * (width > 1):
        order, distinct, starts = runs(codes)
        cells = zip(
            (distinct // width + ALL).tolist(), (distinct % width + ALL).tolist(), strict=True
        )
        yield order, list(cells), starts


def _before(start: Floats, terms: Floats, starts: Codes, sizes: Codes) -> Floats:
    """For each row, its cell's ``start`` plus the terms of the cell's earlier rows."""
    sums = terms.cumsum()
    sums -= terms
    sums += (start - sums[starts]).repeat(sizes)
    return sums


def extend(
    draft: Draft,
    place: tuple[int, int, Numeric],
    segment: Codes,
    value: Floats,
    weight: Floats | None = None,
    guessing: bool = True,
) -> None:
    """`add` for many rows. The class in ``place`` may be an array."""
    slot, part, label = place
    for by_segment, (order, cells, starts) in enumerate(groups(label, segment)):
        keys = [(slot, part, *cell) for cell in cells]
        old = np.array([draft[key] or EMPTY for key in keys])
        sizes = np.concatenate((starts[1:], [len(segment)])) - starts
        values = value[order]
        weights = np.ones(len(values)) if weight is None else weight[order]
        totals = errors = centres = values * weights
        if guessing:
            guess = _before(old[:, 2] + 0.5, totals, starts, sizes)
            guess /= _before(old[:, 1] + 1.0, weights, starts, sizes)
            errors = (values - guess) * weights
            centres = totals if weight is None else guess + errors
        squares = errors * errors
        terms = weights, totals, centres, squares, squares * errors, squares * squares
        new = old + np.array([sizes, *(np.add.reduceat(term, starts) for term in terms)]).T
        for key, cell in zip(keys, new.tolist(), strict=True):
            if not by_segment or key[3] != ALL:
                draft[key] = tuple(cell)
