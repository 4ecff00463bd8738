"""Bounds for one n, on a held-out set."""

import dataclasses
import math
import uuid
from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np

from riskcert._numeric import Floats
from riskcert.bounds.frozen import betting_bound
from riskcert.scorecard import reading
from riskcert.scorecard.card import Scorecard
from riskcert.scorecard.columns import Codes, factor, sized
from riskcert.scorecard.conditions import Place
from riskcert.scorecard.forms import Given, aligned
from riskcert.scorecard.histograms import EXACT, Histogram, Scores
from riskcert.scorecard.layout import Entry, Layout
from riskcert.scorecard.means import Excess
from riskcert.scorecard.names import OTHER, Names
from riskcert.scorecard.quantiles import ErrorQuantile
from riskcert.scorecard.reader import Reader
from riskcert.scorecard.rows import ALL, Rows, overall_and_by_segment
from riskcert.scorecard.settings import Settings
from riskcert.scorecard.statistic import around
from riskcert.scorecard.sums import total
from riskcert.scorecard.tally import Tally


def held_out(
    metrics: Any,
    y_true: Any,
    y_pred: Any = None,
    *,
    score: Any = None,
    segment: Any = None,
    groups: Any = None,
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
    groups
        One value for each row, such as its user, if rows come in groups. It is then the groups
        that must be i.i.d. and new to the model. They weigh equally, and ``n`` counts them.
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
    settings = Settings.of(
        metrics,
        delta=delta,
        positive=positive,
        classes=classes,
        threshold=threshold,
        frozen=True,
        max_segments=max_segments,
        on_failure=on_failure,
        any_order=True,
        in_time_order=False,
        held_out=True,
        grouped=groups is not None,
    )
    batch, given = aligned(Given(y_true, y_pred, score, segment), settings)
    if not batch.size:
        raise ValueError("There are no held-out rows.")
    reader = Reader(Layout(settings), Names(settings), batch, 0)
    rows = reader.read(given)
    generator = np.random.default_rng(seed)
    group = _groups(groups, rows.size, generator)

    # Given which segment each row is in, the segments are known beforehand and can share δ equally.
    listed = tuple(name for name in reader.names.segments if name != OTHER)
    tally = Tally(Layout(dataclasses.replace(settings, segments=listed)))
    reader.names.settings = tally.settings
    tally.learn(reader.names)
    if listed:
        rows = rows._replace(segment=np.maximum(rows.spread(rows.segment), 0))

    # What is not a mean is read from one row of each group, drawn at random.
    order = generator.permutation(rows.size)
    sample = rows.part(order[np.unique(group[order], return_index=True)[1]])
    caps = [each.metric.range[1] for each in tally.layout.computed]
    _add_sample(tally, sample._replace(values=list(map(np.minimum, sample.values, caps))), seed)
    _add_excess(tally, rows, group)
    for entry in tally.layout.entries:
        is_counted = entry.selection is None or (entry.selection.is_binary and groups is None)
        if not is_counted and entry.statistic.name not in tally.state.intervals:
            _add_means(tally, entry, rows, group)
    return Scorecard._of(tally, None, [uuid.uuid4().hex])


def _groups(groups: Any, size: int, generator: np.random.Generator) -> Codes:
    """Each row's group, numbered at random: bets follow that order, and a file may be sorted."""
    if groups is None:
        return generator.permutation(size)
    column = sized("groups", groups)
    if len(column) != size:
        raise ValueError(f"groups has {len(column):,} values for {size:,} rows.")
    found = factor(column)
    if np.any(found.missing()):
        raise ValueError(f"Row {np.argmax(found.missing())}: The group is missing.")
    return np.asarray(generator.permutation(len(found.values))[found.codes])


def _add_sample(tally: Tally, rows: Rows, seed: int | None) -> None:
    """Add i.i.d. rows, with their errors and scores as they are and not on a grid."""
    tally.add_batch(rows)
    state, layout = tally.state, tally.layout
    quantiles = [e.statistic for e in layout.entries if isinstance(e.statistic, ErrorQuantile)]
    scores = state.scores.sorted()
    for segment, at in overall_and_by_segment(rows.segment):
        if quantiles:
            state.errors[segment] = Histogram.of(rows.values[quantiles[0].bins.column][at])
        if segment in scores:
            own = rows.spread(rows.truth)[at], rows.spread(rows.score)[at]
            scores[segment] = Scores.of(*own, EXACT)
    if layout.ranking is not None:
        layout.ranking.deal(state, seed)
    # Thresholds need only the overall scores.
    for segment in scores.keys() - {ALL}:
        del scores[segment]


def _add_means(tally: Tally, entry: Entry, rows: Rows, group: Codes) -> None:
    """Bet on the groups' means over the rows that each line chooses."""
    selection, state = entry.selection, tally.state
    assert selection is not None
    intervals = state.intervals[entry.statistic.name] = {}
    line = entry._replace(metric=getattr(entry.metric, "rate", entry.metric))
    segments = [*tally.names.segments, None]  # by code, where ALL is the last
    for label in tally.names.classes if selection.by_class else [None]:
        chosen, value = map(rows.spread, selection.choose(rows, tally.names.classes.get(label, 0)))
        for segment, at in overall_and_by_segment(rows.segment):
            own = group[at][chosen[at]]
            if not len(own):
                continue
            request = reading.Request(Place(line, label, segments[segment]), state)
            (query,) = reading.queries(tally, request)
            means = _means(value[at][chosen[at]], own)
            delta = math.exp(-query.level)
            lower, upper = 1 - betting_bound(1 - means, delta), betting_bound(means, delta)
            intervals[query.label, segment] = around(float(means.mean()), lower, upper, len(means))


def _add_excess(tally: Tally, rows: Rows, group: Codes) -> None:
    """What a cap cut off. A group weighs 1 in each of its segments, and so no less overall."""
    pairs = group + rows.size * rows.segment
    _, at, sizes = np.unique(pairs, return_inverse=True, return_counts=True)
    weighed = rows._replace(probability=sizes[at])
    excesses = [source for source in tally.layout.sources if isinstance(source, Excess)]
    terms = [term for excess in excesses for term in excess.terms(tally.state, weighed)]
    tally.state.table.add(total(terms, rows.size, tally.state.table.width))


def _means(values: Floats, group: Codes) -> Floats:
    _, at, sizes = np.unique(group, return_inverse=True, return_counts=True)
    return np.asarray(np.bincount(at, values) / sizes)
