"""From a log's cells to checked columns, named for what they mean.

This comes before any join or sort, so that a fault is reported with its own file and line.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from riskcert._numeric import Floats
from riskcert.logged.plan import Plan
from riskcert.tables import Chunk, Classes, keys
from riskcert.tables.classes import codes, is_fraction, number_in

_CHOICE = (
    ". Pass --unlabelled unknown to count such rows as the worst, or --unlabelled random if chance "
    "alone chose which rows were labelled"
)


def _require(
    chunk: Chunk, name: str, classes: Any, good: Callable[[str], bool], problem: str
) -> None:
    if not all(verdicts := list(map(good, classes.dictionary.to_pylist()))):
        chunk.require(name, np.array([*verdicts, True])[codes(classes)], problem)


def probabilities(chunk: Chunk, name: str, floor: float | None = None) -> Floats:
    """Each row's chance of being labelled."""
    values = chunk.numbers(name)
    chunk.require(name, (values > 0) & (values <= 1), "is not a probability above 0 and at most 1")
    if floor is not None:
        chunk.require(name, values >= floor, f"is below the floor of {floor:g} (--min-probability)")
    return values


class Decoder:
    """Turns chunks into Arrow tables of `schema`. Classes may come as dictionaries of text.

    ``first_row`` is the place of its first row in the whole log.
    """

    def __init__(self, plan: Plan, first_row: int = 0) -> None:
        self._plan, self._rows = plan, first_row
        named = [name for name in (plan.positive, *plan.known_classes) if name is not None]
        self._classes = Classes(plan.truth, plan.classes_as, named)
        self._kinds_of_time: set[str] = set()
        self._others: set[str] = set()  # with one score: the labels that are not the positive class
        self._has_positives = False
        self._labels_are_whole: bool | None = None

    @property
    def schema(self) -> Any:
        plan, text, number = self._plan, pa.string(), pa.float64()
        label = text if plan.classify else number
        fields = {
            "row": (True, pa.int64()),
            "id": (plan.id, text),
            "time": (plan.time, number),
            "label": (True, label),
            "prediction": (plan.prediction, label),
            "segment": (plan.by, text),
            "probability": (plan.probability, number),
            **{f"score_{at}": (True, number) for at in range(len(plan.score))},
        }
        return pa.schema({name: kind for name, (present, kind) in fields.items() if present})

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

    def _require_known(self, chunk: Chunk, name: str, classes: Any) -> None:
        if known := self._plan.known_classes:
            shown = ", ".join(map(repr, known[:9])) + ", ..." * (len(known) > 9)
            problem = f"is not among the classes ({shown}); list them all with --classes"
            _require(chunk, name, classes, set(known).__contains__, problem)

    def _is_one_of_two(self, label: str) -> bool:
        if label == self._plan.flagged:
            return True
        if self._plan.positive is None and label not in ("0", "-1"):
            return False
        self._others.add(label)
        return len(self._others) == 1

    def _not_one_of_two(self) -> str:
        if self._plan.positive is None:
            return "is not 0 or 1; name the class that the score is for, with --positive"
        return (
            f"is a second class besides --positive {self._plan.positive}. Check its spelling, or "
            "give a --score column for each class"
        )

    def _truth(self, chunk: Chunk) -> Any:
        plan, classes, name = self._plan, self._classes, self._plan.truth
        if not plan.classify:
            return (self._losses if plan.column else self._numbers)(chunk, name)
        labels = classes.read(chunk, name) if plan.allows_gaps else classes.labels(chunk, _CHOICE)
        self._require_known(chunk, name, labels)
        if len(plan.score) == 1 and (plan.needs_probabilities or not plan.prediction):
            _require(chunk, name, labels, self._is_one_of_two, self._not_one_of_two())
        names = labels.dictionary.to_pylist()
        self._has_positives |= plan.positive in names
        if names and self._labels_are_whole is not False:
            self._labels_are_whole = not any(map(is_fraction, names))
        return labels

    def _scores(self, chunk: Chunk) -> list[Floats]:
        scores = [chunk.numbers(name, optional=True) for name in self._plan.score]
        if self._plan.needs_probabilities:
            for name, values in zip(self._plan.score, scores, strict=True):
                chunk.require(name, ~((values < 0) | (values > 1)), "is not a probability")
            # Each may be rounded, but more than that would flatter the log loss.
            fits = ~(np.sum(scores, axis=0) > 1 + 0.005 * len(scores) + 1e-9)
            chunk.require(name, fits, "takes the row's probabilities above 1 in all")
        return scores

    def _predictions(self, chunk: Chunk, name: str) -> Any:
        if not self._plan.classify:
            return chunk.numbers(name, optional=True)
        predicted = self._classes.read(chunk, name)
        names = predicted.dictionary.to_pylist()
        if self._labels_are_whole and all(number_in(text) is not None for text in names):
            problem = "is not a label; for probabilities use --score, for numbers --cap"
            _require(chunk, name, predicted, lambda text: not is_fraction(text), problem)
        self._require_known(chunk, name, predicted)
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
        if plan.by:
            columns["segment"] = keys.segments(chunk, plan.by)
        if plan.probability:
            columns["probability"] = probabilities(chunk, plan.probability, plan.min_probability)
        columns |= {f"score_{at}": values for at, values in enumerate(self._scores(chunk))}
        self._rows += len(chunk)
        return pa.table(columns)

    def absorb(self, other: "Decoder") -> None:
        """Make the checks that span the whole log, with what ``other`` met in a part of it."""
        self._classes.absorb(other._classes)
        self._note_times(other._kinds_of_time)
        self._has_positives |= other._has_positives
        for label in other._others:
            if not self._is_one_of_two(label):
                raise ValueError(f"The label {label!r} {self._not_one_of_two()}.")

    def finish(self) -> str | None:
        """Refuse what only the whole log shows to be wrong, and return any warning."""
        if self._plan.positive is not None and not self._has_positives:
            raise ValueError(
                f"The positive class {self._plan.positive!r} never occurs in {self._plan.truth!r}; "
                "check --positive."
            )
        return self._classes.near_miss()
