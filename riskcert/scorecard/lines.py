"""The lines of a card: intervals with their meaning attached."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert.metrics import RMSE
from riskcert.metrics.standard import Macro, Rate
from riskcert.monitor.report import rounded_down, rounded_up
from riskcert.scorecard.layout import Entry
from riskcert.scorecard.rows import ALL
from riskcert.scorecard.sheet import Sheet


@dataclass(repr=False, slots=True)
class Line:
    """One metric on some of the rows, and an interval for it.

    Attributes
    ----------
    metric
        The metric's name.
    label, segment
        The class and the segment; None for all of them.
    value
        The metric as measured; NaN before it has any rows.
    lower, upper
        The interval. Every interval on the card holds at once, except with probability δ.
    n
        The rows that the value is from: for recall, the positive ones.
    covers
        What it is the average of, in words.
    excess
        For a capped loss, how much higher the bounds would be with what the cap cut off added back.

    Examples
    --------
    >>> from riskcert import Scorecard
    >>> card = Scorecard(["recall"])
    >>> card["recall"]
    recall: no rows yet, so from 0 to 1. Covers the share of positive rows that were flagged.
    """

    metric: str
    label: Hashable
    segment: Hashable
    value: float
    lower: float
    upper: float
    n: int
    covers: str
    excess: float = 0.0

    @property
    def title(self) -> str:
        """The metric with its class and segment, such as "recall in FR"."""
        of = "" if self.label is None else f" of {self.label}"
        return self.metric + of + ("" if self.segment is None else f" in {self.segment}")

    @property
    def interval(self) -> str:
        """The bounds in words, rounded outwards."""
        return f"from {rounded_down(self.lower)} to {rounded_up(self.upper)}"

    def __repr__(self) -> str:
        seen = f"{self.value:.4g} on {self.n:,} rows," if self.n else "no rows yet, so"
        return f"{self.title}: {seen} {self.interval}. Covers {self.covers}."


def _covers(sheet: Sheet, entry: Entry, label: Hashable, segment: Hashable, classes: int) -> str:
    metric, settings = entry.metric, sheet.settings
    words = metric.covers
    if (
        isinstance(metric, Rate)
        and (named := settings.positive if label is None else label) is not None
    ):
        words = metric.words.format(positive=f"class {named}")
    elif isinstance(metric, Macro):
        which = "the one class" if classes == 1 else f"the {classes:,} classes"
        words += f" over {which} {'listed' if settings.classes else 'seen'}"
        words += ", with bounds that allow for a second" if classes == 1 else ""
    if segment is not None:
        words += f", in segment {segment}"
    return words + ", labelled or not" if settings.weighted else words


def read(
    sheet: Sheet,
    twins: Sequence[Sheet],
    entry: Entry,
    label: Hashable,
    segment: Hashable,
    pending: int = 0,
) -> Line:
    """A line of ``sheet``, widened to take in the same line of each twin."""
    (value, lower, upper, n), classes = sheet.read(entry, label, segment, pending)
    excess = sheet.excess(entry, segment)[1] if entry.excess else 0.0
    for twin in twins:
        own = (twin.layout.overall if label is None else twin.layout.by_class)[entry.name]
        other = twin.read(own, label, segment, pending)[0]
        lower, upper = min(lower, other.lower), max(upper, other.upper)
        excess = max(excess, twin.excess(own, segment)[1])
    if excess and isinstance(entry.metric, RMSE):
        excess = math.sqrt(upper**2 + excess) - upper
    covers = _covers(sheet, entry, label, segment, classes)
    return Line(entry.name, label, segment, value, lower, upper, round(n), covers, excess)


def places(sheet: Sheet, by_segment: bool = True) -> Iterator[tuple[Entry, Hashable, Hashable]]:
    """Every line, overall and then by segment. Within a segment, only the classes that it has."""
    layout, classes = sheet.layout, sheet.names.classes
    order = {code: (rank, label) for rank, (label, code) in enumerate(classes.items())}
    found: dict[tuple[int, int], set[int]] = {}
    segments = sheet.segments() if by_segment else {}
    if layout.by_class and segments:
        for (slot, _, code, place), _ in sheet.cells():
            if code in order:
                found.setdefault((slot, place), set()).add(code)
    for segment, place in ((None, ALL), *segments.items()):
        for entry in layout.overall.values():
            yield entry, None, segment
        for entry in layout.by_class.values():
            codes = order if place == ALL else found.get((entry.gauge.slot, place), ())
            for _, label in sorted(order[code] for code in codes):
                yield entry, label, segment


def as_table(lines: Sequence[Line], pending: int) -> dict[str, Any]:
    """Text in lists and numbers in arrays, which any data frame takes."""
    numeric: Mapping[str, type] = {"value": float, "lower": float, "upper": float, "n": int}
    return {
        "metric": [line.metric for line in lines],
        "class": [line.label for line in lines],
        "segment": [line.segment for line in lines],
        **{
            name: np.array([getattr(x, name) for x in lines], kind)
            for name, kind in numeric.items()
        },
        "excess": np.array([line.excess for line in lines], float),
        "pending": np.full(len(lines), pending),
        "covers": [line.covers for line in lines],
    }
