"""From a log's cells to checked columns, named for what they mean.

This comes before any join or sort, so that a fault is reported with its own file and line.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from riskcert._numeric import Floats
from riskcert.logged.plan import Plan
from riskcert.tables import Chunk, Classes, keys
from riskcert.tables.classes import is_fraction, number_in

_CHOICE = (
    ". Pass --unlabelled unknown to count such rows as the worst, or --unlabelled random if chance "
    "alone chose which rows were labelled"
)


class Decoder:
    """Turns chunks into Arrow tables of `schema`. Classes may come as dictionaries of text."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._rows = plan, 0
        self._classes = Classes(plan.truth, plan.classes_as)
        self._kinds_of_time: set[str] = set()
        self._labels_are_whole: bool | None = None

    @property
    def schema(self) -> Any:
        plan = self._plan
        label = pa.string() if plan.classify else pa.float64()
        fields = {
            "row": pa.int64(),
            "id": plan.id and pa.string(),
            "time": plan.time and pa.float64(),
            "label": label,
            "prediction": plan.prediction and (pa.float64() if self._is_chance else label),
        }
        return pa.schema({name: kind for name, kind in fields.items() if kind is not None})

    @property
    def _is_chance(self) -> bool:
        return self._plan.loss is not None and self._plan.loss.needs_probabilities

    def _numbers(self, chunk: Chunk, name: str) -> Floats:
        values = chunk.numbers(name, optional=True)
        chunk.require(name, ~np.isinf(values), "is not a finite number; no row is skipped")
        if not self._plan.allows_gaps:
            chunk.require(name, np.isfinite(values), f"is no value; no row is skipped{_CHOICE}")
        return values

    def _losses(self, chunk: Chunk, name: str) -> Floats:
        values, (low, high) = self._numbers(chunk, name), self._plan.loss_range
        problem = f"is outside the range {low:g} to {high:g}; give --range LOW HIGH, or --cap"
        top = high if self._plan.loss is None else np.inf
        chunk.require(name, ~((values < low) | (values > top)), problem)
        return values

    def _truth(self, chunk: Chunk) -> Any:
        plan, classes = self._plan, self._classes
        if not plan.classify:
            return (self._losses if plan.column else self._numbers)(chunk, plan.truth)
        labels = (
            classes.read(chunk, plan.truth) if plan.allows_gaps else classes.labels(chunk, _CHOICE)
        )
        names = labels.dictionary.to_pylist()
        if self._is_chance:
            good = np.array([*(name in ("0", "1") for name in names), True])
            chunk.require(plan.truth, good[codes(labels)], "is not 0 or 1, as this loss needs")
        if names and self._labels_are_whole is not False:
            self._labels_are_whole = not any(map(is_fraction, names))
        return labels

    def _chances(self, chunk: Chunk, name: str) -> Floats:
        values = chunk.numbers(name, optional=True)
        chunk.require(name, ~((values < 0) | (values > 1)), "is not a probability")
        return values

    def _predictions(self, chunk: Chunk, name: str) -> Any:
        if not self._plan.classify:
            return chunk.numbers(name, optional=True)
        if self._is_chance:
            return self._chances(chunk, name)
        predicted = self._classes.read(chunk, name)
        names = predicted.dictionary.to_pylist()
        if self._labels_are_whole and all(number_in(text) is not None for text in names):
            good = np.array([*(not is_fraction(text) for text in names), True])
            problem = "is not a label; for probabilities use --loss brier, for numbers --cap"
            chunk.require(name, good[codes(predicted)], problem)
        return predicted

    def _note_times(self, kinds: set[str]) -> None:
        self._kinds_of_time |= kinds
        if len(self._kinds_of_time) > 1:
            found = " and ".join(sorted(self._kinds_of_time))
            raise ValueError(f"Column {self._plan.time!r} has both {found}, which have no order.")

    def labels(self, chunk: Chunk) -> Any:
        """A chunk of the table of labels."""
        return pa.table({"id": keys.ids(chunk, str(self._plan.id)), "label": self._truth(chunk)})

    def predictions(self, chunk: Chunk) -> Any:
        """A chunk of the log."""
        plan, columns = self._plan, dict[str, Any]()
        if plan.id or plan.time:
            columns["row"] = np.arange(self._rows, self._rows + len(chunk))
        if plan.id:
            columns["id"] = keys.ids(chunk, plan.id)
        if plan.time:
            columns["time"], kind = keys.times(chunk, plan.time, plan.time_format)
            self._note_times({kind})
        if not plan.joined:
            columns["label"] = self._truth(chunk)
        if plan.prediction:
            columns["prediction"] = self._predictions(chunk, plan.prediction)
        self._rows += len(chunk)
        return pa.table(columns)

    def warning(self) -> str | None:
        return self._classes.near_miss()


def codes(classes: Any) -> Any:
    """Each row's place in the dictionary, or -1 if it is missing."""
    return classes.indices.fill_null(-1).to_numpy()
