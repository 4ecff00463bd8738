"""From labels and several models' predictions to the places where their rows are counted.

Rows of a batch that are alike are read once. Classes and segments are named by a scorecard's rules.
"""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert._wording import worded
from riskcert.monitor.pairs import by_name
from riskcert.monitor.views import Column
from riskcert.paired import rates
from riskcert.paired.tally import Counts, Entries, Key
from riskcert.scorecard.columns import factor, is_missing, native, sized
from riskcert.scorecard.names import Names
from riskcert.scorecard.rows import ALL
from riskcert.scorecard.settings import Settings

_SEEN = ("labels", "predictions", "segments")


@dataclass
class Batch:
    """Rows that have been checked, as indices into their kinds."""

    rows: list[int]
    kinds: list[Entries]
    names: Names
    """With any new classes and segments, which become known once the rows are recorded."""
    gaps: Counter[str]
    """How many rows have an ``unknown`` label, and how many others ``failed`` under some model."""

    def chosen(self, mask: Column | None) -> Iterable[int]:
        return self.rows if mask is None else itertools.compress(self.rows, mask)

    def count(self, counts: Counts, rows: Iterable[int], sign: int = 1) -> Counts:
        """Add some of the rows to ``counts``; or take them out, if ``sign`` is -1."""
        for kind, number in Counter(rows).items():
            counts.add(self.kinds[kind], sign * number)
        return counts


def as_list(name: str, column: Any) -> list[Any]:
    column = sized(name, column)
    if isinstance(column, list | tuple) or not len(column):
        return list(column)
    codes, values = factor(column)
    return list(map(values.__getitem__, codes.tolist()))


class Reader:
    """Knows the models, and the classes and segments so far."""

    def __init__(self, names: list[str], settings: Settings) -> None:
        for name in settings.metrics.keys() - rates.comparable(settings).keys():
            raise ValueError(
                f"Models are compared on one positive class, and {name} is about others. Name one "
                + worded("for all the metrics, with {positive}.")
            )
        self.names = names
        self.settings = settings
        self.rates = {name: rates.RATES[metric.name] for name, metric in settings.metrics.items()}
        self.known = Names(settings)
        self.checks_classes = True
        """False if each model's own scorecard has, as in a comparison."""
        self.pairs = list(itertools.combinations(range(len(names)), 2))

    def predictions(self, y_pred: Any) -> list[Any]:
        """Each model's prediction, or column of them, in the order of the names."""
        found = by_name(y_pred, self.names)
        if found is None:
            raise ValueError(f"Give the predictions by name, in a dict or a frame: {self.names}.")
        return found

    def read(self, y_true: Any, y_pred: Any, segment: Any, unknown: Any, done: int | None) -> Batch:
        """Check new rows after ``done`` others, or old ones. Nothing changes until `keep`."""
        rows = list(zip(*self._columns(y_true, y_pred, segment, unknown), strict=True))
        try:
            alike = Counter(rows)
        except TypeError as error:
            raise ValueError(f"Classes and segments must be single values ({error}).") from None

        batch = Batch([], [], self.known.copy(), Counter())
        codes: dict[tuple[int, rates.Outcomes], int] = {}
        kind_of = {}
        for row, number in alike.items():
            try:
                kind = self._kind(row, number, batch)
            except ValueError as error:
                where = f"Row {rows.index(row)}: " if len(rows) > 1 else ""
                raise ValueError(f"{where}{error}") from None
            kind_of[row] = codes.setdefault(kind, len(codes))
        if self.settings.needs_positive and self.checks_classes:
            seen = 0 if done is None else done + len(rows)
            batch.names.check_positive(seen)

        batch.rows.extend(map(kind_of.__getitem__, rows))
        batch.kinds.extend(itertools.starmap(self._entries, codes))
        return batch

    def keep(self, batch: Batch) -> None:
        self.known = batch.names

    @property
    def segments(self) -> dict[Hashable, int]:
        return self.known.segments

    def _columns(self, y_true: Any, y_pred: Any, segment: Any, unknown: Any) -> list[list[Any]]:
        labels = as_list("y_true", y_true)
        size = len(labels)
        given = {"segment": [None] * size if segment is None else segment}
        if isinstance(unknown, bool | np.bool_):
            given["unknown"] = list(map(is_missing, labels)) if unknown else [False] * size
        else:
            given["unknown"] = unknown
        for name, column in zip(self.names, self.predictions(y_pred), strict=True):
            given[f"y_pred[{name!r}]"] = column

        columns = [labels]
        for name, column in given.items():
            columns.append(as_list(name, column))
            if len(columns[-1]) != size:
                raise ValueError(f"y_true has {size:,} rows, but {name} has {len(columns[-1]):,}.")
        return columns

    def _kind(self, row: tuple[Any, ...], number: int, batch: Batch) -> tuple[int, rates.Outcomes]:
        label, segment, is_unknown, *answers = row
        names = batch.names
        label = None if is_unknown else self._class(label, names, names.labels)
        if label is None and not is_unknown:
            raise ValueError(
                "The label is missing. If it never came, call update_unknown, or update_many with "
                "unknown=True."
            )
        predictions = [self._class(answer, names, names.predictions) for answer in answers]
        if is_unknown:
            batch.gaps["unknown"] += number
        elif None in predictions:
            batch.gaps["failed"] += number
            if self.settings.on_failure == "raise":
                name = self.names[predictions.index(None)]
                raise ValueError(
                    f'The prediction of {name!r} is missing. on_failure="worst" counts it as wrong.'
                )
        outcomes = rates.outcomes(label, predictions, self.settings.positive_label)
        return names.add_segment(native(segment)), outcomes

    def _class(self, value: Any, names: Names, seen: dict[Hashable, int]) -> Hashable | None:
        """A label or a prediction, which is noted among those ``seen``; None if it is missing."""
        label: Hashable = native(value)
        if is_missing(label):
            return None
        # For accuracy alone any number of labels may come, such as free text.
        if self.settings.names_classes and self.checks_classes:
            seen[label] = names.add_class(label)
        return label

    def _entries(self, segment: int, outcomes: rates.Outcomes) -> Entries:
        return [
            (Key(place, metric, *pair), rates.cell(rate, outcomes, *pair))
            for metric, rate in self.rates.items()
            for pair in self.pairs
            for place in {ALL, segment}
        ]

    def adopt(self, seen: Mapping[str, Iterable[Hashable]]) -> dict[int, int]:
        """Take what a saved or merged card has `seen`, and map its segments' codes to these."""
        names = self.known
        for label in seen["labels"]:
            self._class(label, names, names.labels)
        for label in seen["predictions"]:
            self._class(label, names, names.predictions)
        return {ALL: ALL} | dict(enumerate(map(names.add_segment, seen["segments"])))

    def seen(self) -> dict[str, list[Hashable]]:
        return {side: list(getattr(self.known, side)) for side in _SEEN}
