"""From labels and several models' predictions to the places where their rows are counted.

Rows of a batch that are alike are read once. Classes are checked by the scorecard's own rules.
"""

import itertools
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from riskcert.monitor.pairs import by_name
from riskcert.paired import rates
from riskcert.paired.tally import ALL, Entries, Key
from riskcert.scorecard import MISSING, OTHER
from riskcert.scorecard.columns import factor, is_missing, native, sized
from riskcert.scorecard.names import Names
from riskcert.scorecard.settings import Settings


class Batch(NamedTuple):
    """Rows that have been checked, as indices into their kinds."""

    rows: list[int]
    kinds: list[Entries]
    classes: Names
    segments: dict[Hashable, int]
    """These two hold the names that are new, and become known once the rows are recorded."""
    gaps: Counter[str]
    """How many rows have an ``unknown`` label, and how many others ``failed`` under some model."""


def as_list(name: str, column: Any) -> list[Any]:
    column = sized(name, column)
    if isinstance(column, list | tuple) or not len(column):
        return list(column)
    codes, values = factor(column)
    return list(map(values.__getitem__, codes.tolist()))


class Reader:
    """Knows the models, and the classes and segments so far."""

    def __init__(self, names: list[str], settings: Settings) -> None:
        if settings.by_class and any(m.name != "accuracy" for m in settings.metrics.values()):
            raise ValueError("Models are compared on one class at a time: name it with positive=.")
        self.names = names
        self.settings = settings
        self.rates = {name: rates.RATES[metric.name] for name, metric in settings.metrics.items()}
        self.labels = Names(settings)
        self.segments = {name: code for code, name in enumerate(settings.segments or ())}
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

        batch = Batch([], [], self.labels.copy(), {}, Counter())
        codes: dict[tuple[int, rates.Outcomes], int] = {}
        kind_of = {}
        for row, number in alike.items():
            try:
                kind = self._kind(row, number, batch)
            except ValueError as error:
                where = f"Row {rows.index(row)}: " if len(rows) > 1 else ""
                raise ValueError(f"{where}{error}") from None
            kind_of[row] = codes.setdefault(kind, len(codes))
        if self.settings.needs_positive:
            seen = 0 if done is None else done + len(rows)
            batch.classes.check_positive(seen)

        batch.rows.extend(map(kind_of.__getitem__, rows))
        batch.kinds.extend(itertools.starmap(self._entries, codes))
        return batch

    def keep(self, batch: Batch) -> None:
        if self.settings.names_classes:
            self.labels = batch.classes
        self.segments.update(batch.segments)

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
        label = None if is_unknown else self._class(label, batch)
        if label is None and not is_unknown:
            raise ValueError(
                "The label is missing. If it never came, call update_unknown, or update_many with "
                "unknown=True."
            )
        predictions = [self._class(answer, batch, is_label=False) for answer in answers]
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
        return self.segment_code(native(segment), batch.segments), outcomes

    def _class(self, value: Any, batch: Batch, is_label: bool = True) -> Hashable | None:
        label: Hashable = native(value)
        if is_missing(label):
            return None
        seen = batch.classes.labels if is_label else batch.classes.predictions
        seen[label] = batch.classes.add_class(label)
        return label

    def segment_code(self, segment: Hashable, new: dict[Hashable, int]) -> int:
        """The code of a segment. One that is not known yet goes into ``new``."""
        listed = self.settings.segments
        if listed == ():
            return ALL
        name = MISSING if is_missing(segment) else segment
        count = len(self.segments) + len(new)
        is_full = listed is not None or count >= self.settings.max_segments
        if is_full and name not in self.segments and name not in new:
            name = OTHER
        if name in self.segments:
            return self.segments[name]
        return new.setdefault(name, count)

    def _entries(self, segment: int, outcomes: rates.Outcomes) -> Entries:
        return [
            (Key(place, metric, *pair), rates.cell(rate, outcomes, *pair))
            for metric, rate in self.rates.items()
            for pair in self.pairs
            for place in {ALL, segment}
        ]

    def adopt(self, classes: list[Hashable], segments: list[Hashable]) -> Mapping[int, int]:
        """Take the names of a saved or merged card, and map its segments' codes to these."""
        batch = Batch([], [], self.labels.copy(), {}, Counter())
        for label in classes:
            self._class(label, batch)
        codes = {ALL: ALL}
        for code, segment in enumerate(segments):
            codes[code] = self.segment_code(segment, batch.segments)
        self.keep(batch)
        return codes
