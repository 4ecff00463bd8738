"""From a tally to lines: each one's share of δ, its units, and its twins."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from riskcert.judging import LeftOut
from riskcert.metrics import RMSE
from riskcert.metrics.standard import Macro, Rate
from riskcert.scorecard import gaps
from riskcert.scorecard.conditions import Place
from riskcert.scorecard.layout import OVERALL_SHARE, Entry
from riskcert.scorecard.lines import Line
from riskcert.scorecard.rates import EACH_CLASS
from riskcert.scorecard.rows import ALL, UNSEEN
from riskcert.scorecard.selections import OfClass
from riskcert.scorecard.statistic import NO_ROWS, Estimate, Query, State, Statistic
from riskcert.scorecard.tally import Tally


class Request(NamedTuple):
    """A line, over the rows of ``state``, with a share of δ that is exp(-price) times its own."""

    place: Place
    state: State
    price: float = 0.0
    unsplit: bool = False
    """Whether it has all of its metric's δ, with no share for other segments."""


def codes(tally: Tally, place: Place) -> tuple[int, int]:
    """Of the line's class and its segment."""
    names = tally.names
    label = 0 if place.label is None else names.classes.get(place.label, UNSEEN)
    segment = ALL if place.segment is None else names.segments.get(place.segment, UNSEEN)
    if label == UNSEEN or segment in names.left_out:
        return 0, UNSEEN
    return label, segment


def _segment_price(tally: Tally, segment: int) -> float:
    """-log of the share of a metric's δ that a segment has, or that `ALL` has."""
    settings, names = tally.settings, tally.names
    if segment == ALL:
        return 0.0 if settings.segments == () else -math.log(OVERALL_SHARE)
    unordered = len(names.segments) if settings.any_order else names.unordered_segments
    return tally.layout.segment_price(segment, unordered) - math.log(1 - OVERALL_SHARE)


def _classes_in(tally: Tally, entry: Entry, segment: int) -> list[int]:
    """The classes that may have rows for ``entry`` in a segment."""
    assert isinstance(entry.selection, OfClass)
    if tally.settings.weighted or tally.settings.held_out or entry.selection.counts_the_rest:
        return list(tally.names.classes.values())
    return tally.state.table.labels(EACH_CLASS, segment)


def queries(tally: Tally, request: Request) -> list[Query]:
    """The intervals that a line is made of: one, or for a mean over classes one for each."""
    place, state, price, unsplit = request
    label, segment = codes(tally, place)
    if segment == UNSEEN:
        return []
    layout, names = tally.layout, tally.names
    level = layout.level + tally.price + price
    if not unsplit:
        level += _segment_price(tally, segment)
    if place.entry.selection is None or not place.entry.selection.by_class:
        return [Query(state, 0, segment, level)]
    labels = [label]
    if isinstance(place.entry.metric, Macro):
        listed = tally.settings.classes is not None
        labels = (
            list(names.classes.values()) if listed else _classes_in(tally, place.entry, segment)
        )
    # A class could have come earlier, unseen, with each label that is unknown. Where the order is
    # not known, every class takes the last rank.
    unseen = 0.0
    if tally.settings.classes is None:
        unseen = gaps.counts(tally.state.table).unknown + layout.gaps.cut(tally.state.table)
    least = len(names.classes) if tally.settings.any_order else names.unordered_classes
    ranks = (max(code, least) + 1 + unseen for code in labels)
    return [
        Query(state, code, segment, level + layout.class_price(rank))
        for code, rank in zip(labels, ranks, strict=True)
    ]


def estimates(
    tally: Tally, requests: Sequence[Request], left_out: LeftOut | None = None
) -> list[tuple[Estimate, int]]:
    """Each line in its metric's units, and how many classes it is the mean of."""
    asked = [queries(tally, request) for request in requests]
    by_statistic: dict[Statistic, list[Query]] = defaultdict(list)
    for request, own in zip(requests, asked, strict=True):
        by_statistic[request.place.entry.statistic] += own
    answers = {s: iter(_answers(tally, s, own, left_out)) for s, own in by_statistic.items()}

    found = []
    for request, own in zip(requests, asked, strict=True):
        entry = request.place.entry
        parts = [next(answers[entry.statistic]) for _ in own]
        if isinstance(entry.metric, Macro):
            found.append(
                _mean_over_classes(entry.metric, parts, tally.settings.classes is not None)
            )
        elif parts:
            value, lower, upper = map(entry.metric.from_mean, parts[0][:3])
            found.append((Estimate(value, lower, upper, parts[0].n), 0))
        else:
            found.append((Estimate(math.nan, *entry.metric.range, 0), 0))
    return found


def _answers(
    tally: Tally, statistic: Statistic, asked: list[Query], left_out: LeftOut | None
) -> list[Estimate]:
    stored = tally.state.intervals.get(statistic.name)
    if stored is not None:
        found = [stored.get((query.label, query.segment), NO_ROWS) for query in asked]
    else:
        found = statistic.estimates(asked) if asked else []
    if left_out is None:
        return found
    return [statistic.allowing(*pair, left_out) for pair in zip(asked, found, strict=True)]


def _mean_over_classes(metric: Macro, parts: list[Estimate], listed: bool) -> tuple[Estimate, int]:
    seen = [part for part in parts if part.n]
    parts = parts if listed else seen
    if not seen:
        return NO_ROWS, len(parts)
    value = sum(metric.from_mean(part.value) for part in seen) / len(seen)
    # There are at least two classes, even if only one has occurred.
    bounded = [*parts, NO_ROWS] if len(parts) == 1 else parts
    lower = sum(metric.from_mean(part.lower) for part in bounded) / len(bounded)
    upper = sum(metric.from_mean(part.upper) for part in bounded) / len(bounded)
    # A row is in the F1 sums of two classes if it is wrong, and of one if it is right.
    n = sum(part.n * ((1 + part.value) / 2 if metric.rate.is_f1 else 1) for part in seen)
    return Estimate(value, lower, upper, n), len(parts)


def _excess(tally: Tally, place: Place, n: float) -> float:
    """The mean amount by which a cap cut the loss."""
    if place.entry.excess is None:
        return 0.0
    count, total = place.entry.excess.read(tally.state, codes(tally, place)[1])
    return total / (n or count) if count else 0.0


def lines(
    tallies: Sequence[Tally],
    places: Sequence[Place],
    left_out: LeftOut | None = None,
    unsplit: bool = False,
) -> list[Line]:
    """Lines of the first tally, each widened to take in the same line of the others."""
    found: list[Line] = []
    for tally in tallies:
        requests = [Request(place, tally.state, unsplit=unsplit) for place in places]
        for at, (estimate, classes) in enumerate(estimates(tally, requests, left_out)):
            place = places[at]
            value, lower, upper, n, _ = estimate
            excess = _excess(tally, place, n)
            if tally is tallies[0]:
                covers = _covers(tally, place, classes)
                found.append(
                    Line(place.entry.name, *place[1:], value, lower, upper, round(n), covers)
                )
            line = found[at]
            line.lower = min(line.lower, lower)
            line.upper = max(line.upper, upper)
            line.excess = max(line.excess, excess)
    for place, line in zip(places, found, strict=True):
        if line.excess and isinstance(place.entry.metric, RMSE):
            line.excess = math.sqrt(line.upper**2 + line.excess) - line.upper
    return found


def _covers(tally: Tally, place: Place, classes: int) -> str:
    metric, settings = place.entry.metric, tally.settings
    words = metric.covers
    if isinstance(metric, Rate):
        for named in place.label, metric.positive, settings.positive:
            if named is not None:
                words = metric.words.format(positive=f"class {named}")
                break
    elif isinstance(metric, Macro):
        which = "the one class" if classes == 1 else f"the {classes:,} classes"
        words += f" over {which} {'listed' if settings.classes else 'seen'}"
        words += ", with bounds that allow for a second" if classes == 1 else ""
    if place.segment is not None:
        words += f", in segment {place.segment}"
    if settings.grouped:
        words += ", with groups weighing equally"
    return words + ", labelled or not" if settings.weighted else words


def all_places(tally: Tally, by_segment: bool = True) -> Iterator[Place]:
    """Every line, overall and then by segment. Within a segment, only the classes that it has."""
    layout, names = tally.layout, tally.names
    order = {code: (rank, label) for rank, (label, code) in enumerate(names.classes.items())}
    for segment in None, *(names.whole_segments() if by_segment else ()):
        for entry in layout.overall.values():
            yield Place(entry, None, segment)
        for entry in layout.by_class.values():
            present = (
                order if segment is None else _classes_in(tally, entry, names.segments[segment])
            )
            for _, label in sorted(order[code] for code in present if code in order):
                yield Place(entry, label, segment)


def all_lines(tallies: Sequence[Tally], by_segment: bool = True) -> tuple[list[Place], list[Line]]:
    places = list(all_places(tallies[0], by_segment))
    found = lines(tallies, places)
    kept = [at for at, line in enumerate(found) if line.n or None in (line.label, line.segment)]
    return [places[at] for at in kept], [found[at] for at in kept]
