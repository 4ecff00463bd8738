"""Bounds for one n, on a held-out set."""

import dataclasses
import math
import uuid
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from riskcert._numeric import Floats
from riskcert.bounds.frozen import betting_bound, clopper_pearson
from riskcert.metrics import MeanLoss
from riskcert.scorecard.batches import Batch
from riskcert.scorecard.card import Scorecard
from riskcert.scorecard.gauge import Estimate
from riskcert.scorecard.layout import Entry, Layout
from riskcert.scorecard.means import Mean, Valued
from riskcert.scorecard.names import OTHER, Names
from riskcert.scorecard.rows import ALL, Rows
from riskcert.scorecard.sheet import Sheet
from riskcert.scorecard.sums import groups


def _is_binary(entry: Entry) -> bool:
    """Known from the metric. A sample of only 0s and 1s would not show it."""
    if not isinstance(entry.gauge, Valued):
        return True
    return bool(entry.metric.loss.binary if isinstance(entry.metric, MeanLoss) else False)


def _estimate(values: Floats, delta: float, binary: bool) -> Estimate:
    n, total = len(values), float(values.sum())
    if binary:
        upper, mirrored = (clopper_pearson(round(k), n, delta) for k in (total, n - total))
    else:
        upper, mirrored = betting_bound(values, delta), betting_bound(1 - values, delta)
    return Estimate(total / n, min(1 - mirrored, total / n), max(upper, total / n), n)


def _samples(gauge: Mean, rows: Rows) -> Iterator[tuple[tuple[int, int], Floats]]:
    """Each class and segment that has values, with those."""
    for at, label, values in gauge.chosen(rows):
        for by_segment, (order, cells, starts) in enumerate(groups(label, rows.segment[at])):
            for cell, part in zip(cells, np.split(values[order], starts[1:]), strict=True):
                if not by_segment or cell[1] != ALL:
                    yield cell, part


def _sheet(names: Names, rows: Rows, seed: int | None) -> Sheet:
    """The sheet of a whole held-out set. A mean's cells there are its intervals."""
    # Given which segment each row is in, the segments are known beforehand and can share δ equally.
    listed = tuple(segment for segment in names.segments if segment != OTHER)
    settings = dataclasses.replace(names.settings, segments=listed, held_out=True)
    sheet = Sheet(Layout(settings))
    sheet.names.classes, sheet.names.segments = names.classes, names.segments
    # Bets and blocks follow the order of the rows, and a file may be sorted by class or by loss.
    rows = rows.part(np.random.default_rng(seed).permutation(len(rows.truth)))
    sheet.extend(rows)
    for entry in (*sheet.layout.overall.values(), *sheet.layout.by_class.values()):
        if isinstance(entry.gauge, Mean):
            for cell, values in _samples(entry.gauge, rows):
                delta = math.exp(-sheet.query(*cell).level)
                sheet.state[entry.gauge.slot, 0, *cell] = _estimate(
                    values, delta, _is_binary(entry)
                )
    return sheet


def held_out(
    metrics: Any,
    y_true: Any,
    y_pred: Any = None,
    *,
    score: Any = None,
    segment: Any = None,
    delta: float = 0.05,
    positive: Hashable | None = None,
    classes: Sequence[Hashable] | None = None,
    threshold: float = 0.5,
    max_segments: int = 1000,
    on_failure: Literal["raise", "worst"] = "raise",
    seed: int | None = None,
) -> Scorecard:
    """A read-only card of one finished model, from rows that played no part in making it.

    Its bounds are for this one set, so they are narrower than a `Scorecard`'s: Clopper and
    Pearson's for rates, and order statistics for quantiles and for ``choose_threshold``.

    Parameters
    ----------
    metrics, delta, positive, classes, threshold, max_segments, on_failure
        As for `Scorecard`.
    y_true, y_pred, score, segment
        As for `Scorecard.update_many`. The rows must be i.i.d., in any order.
    seed
        The bounds on ROC AUC and on losses other than 0 or 1 take the rows in a random order.
        This fixes it; choose it before you see the result.

    Returns
    -------
    Scorecard

    Examples
    --------
    >>> card = held_out(["recall"], [1] * 100, [1] * 90 + [0] * 10)
    >>> round(card["recall"].lower, 4), round(card["recall"].upper, 4)
    (0.8238, 0.951)
    """
    settings = Scorecard(
        metrics,
        delta,
        positive=positive,
        classes=classes,
        threshold=threshold,
        frozen=True,
        max_segments=max_segments,
        on_failure=on_failure,
    ).settings
    draft = Sheet(Layout(settings))
    batch = Batch(draft, y_true, y_pred, score, segment)
    if not len(batch.rows.truth):
        raise ValueError("There are no held-out rows.")
    batch.keep()
    return Scorecard._of(_sheet(draft.names, batch.rows, seed), None, [uuid.uuid4().hex])
