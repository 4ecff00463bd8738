"""From a log's cells to checked columns, named for what they mean.

This comes before any join or sort, so that a fault is reported with its own file and line. To read
one more column, give it an option in `Plan` and a line in `Decoder.columns`.
"""

import string
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from riskcert._numeric import Floats
from riskcert._wording import worded
from riskcert.logged.plan import Plan
from riskcert.tables import Chunk, Classes, keys
from riskcert.tables.arrays import codes, unpacked
from riskcert.tables.classes import MOST_FRACTIONS, is_fraction, number_in
from riskcert.tables.times import TIME, are_dates, read_times, require_dates

_TEXT = pa.string()
_NUMBER = pa.float64()
_ROUNDING = 0.005  # of a probability that was logged to two places
_CHOICE = (
    ". Pass {unlabelled:unknown} to count such rows as the worst, or {unlabelled:random} if chance "
    "alone chose which rows were labelled"
)


class Column(NamedTuple):
    """One decoded column."""

    source: str | None
    """Its name in the log; ``None`` if the plan has no such column."""
    type: Any
    read: Callable[[Chunk, str], Any]


def _shown(names: Any) -> str:
    first = [repr(name[:40]) for name in list(names)[:10]]
    return ", ".join(first[:9] + ["..."] * len(first[9:]))


def _require(
    chunk: Chunk, name: str, classes: Any, good: Callable[[str], bool], problem: str
) -> None:
    """Refuse the first row whose class is not ``good``."""
    verdicts = list(map(good, classes.dictionary.to_pylist()))
    if not all(verdicts):
        chunk.require(name, np.array([*verdicts, True])[codes(classes)], problem)


def _loosely(name: str) -> str:
    return name.casefold().strip(string.whitespace + string.punctuation)


def probabilities(chunk: Chunk, name: str, floor: float | None = None) -> Floats:
    """Each row's chance of being labelled."""
    values = chunk.numbers(name)
    chunk.require(name, (values > 0) & (values <= 1), "is not a probability above 0 and at most 1")
    if floor is not None:
        problem = worded("is below the floor of {floor:g} ({min_probability})", floor=floor)
        chunk.require(name, values >= floor, problem)
    return values


class Decoder:
    """Turns chunks into Arrow tables of `schema`. Classes may come as dictionaries of text.

    ``first_row`` is the place of its first row in the whole log.
    """

    def __init__(self, plan: Plan, first_row: int = 0) -> None:
        self.plan = plan
        self._rows = first_row
        named = [name for name in (plan.positive, *plan.known_classes) if name is not None]
        self._classes = Classes(plan.truth, plan.classes_as, named)
        self._fractions: set[str] | None = None  # among the labels, once there are any
        # What only the whole log can show. Classes are kept only if one is the positive class.
        self._kinds_of_time: dict[str, set[str]] = {}  # by column
        self._labels: set[str] = set()
        self._predicted: dict[str, set[str]] = {name: set() for name in plan.prediction}
        self._negatives: set[str] = set()  # beside a single score
        self.has_unbounded_scores = False

    def columns(self, of_labels: bool = False) -> dict[str, Column]:
        """The columns of the log or, ``of_labels``, of the table of labels."""
        plan = self.plan
        answer = _TEXT if plan.classify else _NUMBER
        columns = {"id": Column(plan.id, _TEXT, keys.ids)}
        if of_labels or not plan.joined:
            columns["label"] = Column(plan.truth, answer, self._truth)
            columns["label_time"] = Column(plan.label_time, TIME, self._label_times)
        if not of_labels:
            # Rows are numbered if they will be rearranged.
            columns["row"] = Column(plan.id or plan.time or plan.group, pa.int64(), self._numbers)
            columns["time"] = Column(plan.time, TIME, self._times)
            columns["dated"] = Column(plan.time, pa.bool_(), self._are_dates)
            columns["group"] = Column(plan.group, _TEXT, keys.groups)
            columns["probability"] = Column(plan.probability, _NUMBER, self._probabilities)
            columns["drawn"] = Column(plan.drawn, pa.bool_(), self._drawn)
            columns["guess"] = Column(plan.guess, _NUMBER, self._guesses)
            for at, name in enumerate(plan.prediction):
                columns[f"prediction_{at}"] = Column(name, answer, self._predictions)
            for at, name in enumerate(plan.score):
                columns[f"score_{at}"] = Column(name, _NUMBER, self._scores)
            for at, name in enumerate(plan.by):
                columns[f"segment_{at}"] = Column(name, _TEXT, keys.segments)
        return {key: column for key, column in columns.items() if column.source}

    def wanted(self, of_labels: bool = False) -> list[str]:
        """The names to read."""
        return list(dict.fromkeys(str(each.source) for each in self.columns(of_labels).values()))

    def schema(self, of_labels: bool = False) -> Any:
        return pa.schema({key: column.type for key, column in self.columns(of_labels).items()})

    def decode(self, chunk: Chunk, of_labels: bool = False) -> Any:
        decoded = {
            key: column.read(chunk, str(column.source))
            for key, column in self.columns(of_labels).items()
        }
        if self.plan.needs_probabilities and not of_labels:
            self._check_total(chunk, [decoded[f"score_{n}"] for n in range(len(self.plan.score))])
        return pa.table(decoded)

    def _numbers(self, chunk: Chunk, _: str) -> Any:
        self._rows += len(chunk)
        return np.arange(self._rows - len(chunk), self._rows)

    def _probabilities(self, chunk: Chunk, name: str) -> Floats:
        return probabilities(chunk, name, self.plan.min_probability)

    def _drawn(self, chunk: Chunk, name: str) -> Any:
        flags = chunk.numbers(name)
        chunk.require(name, (flags == 0) | (flags == 1), "is not 0 or 1, or false or true")
        is_certain = chunk.numbers(str(self.plan.probability)) == 1
        chunk.require(name, (flags == 1) | ~is_certain, "denies a draw whose probability is 1")
        return flags == 1

    def _guesses(self, chunk: Chunk, name: str) -> Floats:
        guesses = chunk.numbers(name, optional=True)
        low, high = self.plan.value_range
        if self.plan.loss is not None and self.plan.loss.capped:
            guesses = np.minimum(guesses, high)
        kind = "grade" if self.plan.grade else "loss"
        problem = f"is not a guess of the row's {kind}, from {low:g} to {high:g}"
        chunk.require(name, ~((guesses < low) | (guesses > high)), problem)
        return guesses

    def _times(self, chunk: Chunk, name: str) -> Any:
        times = read_times(chunk, name, self.plan.time_format)
        self._meet_times(name, times.kinds)
        return times.values

    def _are_dates(self, chunk: Chunk, name: str) -> Any:
        found = self._kinds_of_time[name], self.plan.time_format
        if self.plan.has_timed_window:
            require_dates(chunk, name, *found)
        return np.full(len(chunk), are_dates(*found))

    def _label_times(self, chunk: Chunk, name: str) -> Any:
        labels = pa.array(self._truth(chunk, self.plan.truth))
        has_none = labels.is_null(nan_is_null=True)
        first = pc.index(has_none, False).as_py()
        if first < 0:
            return pa.nulls(len(chunk), TIME)
        # A row with no label needs no time, so it borrows one.
        column = unpacked(chunk.columns[name])
        filled = pc.if_else(has_none, column[first], column)
        return self._times(replace(chunk, columns={name: filled}), name)

    def _meet_times(self, name: str, kinds: set[str]) -> None:
        met = self._kinds_of_time.setdefault(name, set())
        met |= kinds
        if len(met) > 1:
            raise ValueError(
                f"Column {name!r} has both {' and '.join(sorted(met))}, which have no order. Write "
                "them all alike: in UTC, or with an offset such as -05:00."
            )

    def _truth(self, chunk: Chunk, name: str) -> Any:
        plan = self.plan
        if plan.classify:
            return self._true_classes(chunk, name)
        if plan.positive is not None:  # a grade in words, such as "pass"
            marks = self._true_classes(chunk, name)
            is_best = [mark == plan.positive for mark in marks.dictionary.to_pylist()]
            return np.array([*is_best, np.nan])[codes(marks)]
        values = chunk.numbers(name, optional=True)
        chunk.require(name, ~np.isinf(values), "is not a finite number; no row is skipped")
        if not plan.allows_gaps:
            problem = worded("is no value; no row is skipped" + _CHOICE)
            chunk.require(name, np.isfinite(values), problem)
        if plan.values:
            self._check_range(chunk, name, values)
        return values

    def _check_range(self, chunk: Chunk, name: str, values: Floats) -> None:
        low, high = self.plan.value_range
        problem = "is outside the range {low:g} to {high:g}; give {loss_range}"
        if self.plan.column:
            problem += ", or a cap such as {cap}"
        outside = values < low
        if self.plan.loss is None:  # or else it is capped
            outside |= values > high
        chunk.require(name, ~outside, worded(problem, low=low, high=high))

    def _true_classes(self, chunk: Chunk, name: str) -> Any:
        plan = self.plan
        if plan.allows_gaps:
            labels = self._classes.read(chunk, name)
        else:
            labels = self._classes.labels(chunk, worded(_CHOICE))
        self._require_known(chunk, name, labels)
        if len(plan.score) == 1 and (plan.needs_probabilities or not plan.prediction):
            fits = {label: self._is_one_of_two(label) for label in labels.dictionary.to_pylist()}
            _require(chunk, name, labels, fits.__getitem__, self._not_one_of_two())
        names = labels.dictionary.to_pylist()
        if plan.positive is not None:
            self._labels.update(names)
        if names and len(self._fractions or ()) <= MOST_FRACTIONS:
            self._fractions = {*(self._fractions or ()), *filter(is_fraction, names)}
        return labels

    def _require_known(self, chunk: Chunk, name: str, classes: Any) -> None:
        if known := self.plan.known_classes:
            problem = "is not among the classes ({known}); list them all with {classes}"
            problem = worded(problem, known=_shown(known))
            _require(chunk, name, classes, set(known).__contains__, problem)

    def _is_one_of_two(self, label: str) -> bool:
        if label == self.plan.flagged:
            return True
        if self.plan.positive is None and label not in ("0", "-1"):
            return False
        self._negatives.add(label)
        return len(self._negatives) == 1

    def _not_one_of_two(self) -> str:
        if self.plan.positive is None:
            return worded("is not 0 or 1; name the class that the score is for, with {positive}")
        problem = (
            "is a second class besides {positive:{name}} (found: {others}). Check their "
            "spelling, or give a {score} column for each class"
        )
        return worded(problem, name=self.plan.positive, others=_shown(sorted(self._negatives)))

    def _scores(self, chunk: Chunk, name: str) -> Floats:
        plan = self.plan
        scores = chunk.numbers(name, optional=True)
        inside = ~((scores < 0) | (scores > 1))
        if plan.needs_probabilities:
            chunk.require(name, inside, "is not a probability")
        if plan.threshold is None and plan.cut_matters:
            problem = (
                "is not a probability, so 0.5 may be the wrong cut. Say with {threshold} above "
                "what a score predicts the positive class, such as 0 for a logit"
            )
            chunk.require(name, inside, worded(problem))
        self.has_unbounded_scores |= not inside.all()
        return scores

    def _check_total(self, chunk: Chunk, scores: list[Floats]) -> None:
        """More than rounding explains would flatter the log loss."""
        too_much = np.sum(scores, axis=0) > 1 + _ROUNDING * len(scores) + 1e-9
        problem = "takes the row's probabilities above 1 in all"
        chunk.require(self.plan.score[-1], ~too_much, problem)

    def _predictions(self, chunk: Chunk, name: str) -> Any:
        if not self.plan.classify:
            return chunk.numbers(name, optional=True)
        predicted = self._classes.read(chunk, name)
        names = predicted.dictionary.to_pylist()
        if self.plan.classes_as is None and all(number_in(text) is not None for text in names):
            self._check_fractions(chunk, name, predicted)
        self._require_known(chunk, name, predicted)
        if self.plan.positive is not None and self.plan.metrics:
            self._predicted[name].update(names)
        return predicted

    def _check_fractions(self, chunk: Chunk, name: str, predicted: Any) -> None:
        """Refuse predictions that are all numbers, if they seem to be scores or a regressor's."""
        if self._fractions is None or len(self._fractions) > MOST_FRACTIONS:  # they are codes
            return
        strays = set(filter(is_fraction, predicted.dictionary.to_pylist())) - self._fractions
        if self._fractions and len(strays) <= MOST_FRACTIONS:
            return
        problem = (
            "is not a label; for probabilities use {score}, for numbers {cap}, or for answers "
            "that must match exactly {classes_as:numbers}"
        )
        _require(chunk, name, predicted, lambda text: text not in strays, worded(problem))

    def absorb(self, other: "Decoder") -> None:
        """Make the checks that span the whole log, with what ``other`` met in a part of it."""
        self._classes.absorb(other._classes)
        for name, kinds in other._kinds_of_time.items():
            self._meet_times(name, kinds)
        self._labels |= other._labels
        for name, predicted in other._predicted.items():
            self._predicted[name] |= predicted
        self.has_unbounded_scores |= other.has_unbounded_scores
        for label in other._negatives:
            if not self._is_one_of_two(label):
                raise ValueError(f"The label {label!r} {self._not_one_of_two()}.")

    def _check_positive(self, positive: str) -> None:
        """A flag that is spelt otherwise would count as no flag, and so as no false positive."""
        if positive not in self._labels:
            message = "The positive class {name!r} never occurs in {truth!r}; check {positive}."
            raise ValueError(worded(message, name=positive, truth=self.plan.truth))
        for name, predicted in self._predicted.items():
            self._check_spelling(positive, name, predicted)

    def _check_spelling(self, positive: str, column: str, predicted: set[str]) -> None:
        strays = predicted - self._labels - set(self.plan.known_classes)
        suspects = {name for name in strays if _loosely(name) == _loosely(positive)}
        # If all the labels are positive, a rightly spelt negative is a stray too.
        if positive not in predicted and len(self._labels) > 1:
            suspects = strays
        if suspects:
            message = (
                "{where!r} predicts {strays}, which no label in {truth!r} spells so, and which "
                "would not count as the positive class {name!r}. Spell the predictions as the "
                "labels are or, if these are classes of their own, list them all with {classes}."
            )
            names = {"where": column, "truth": self.plan.truth, "name": positive}
            raise ValueError(worded(message, strays=_shown(sorted(suspects)), **names))

    def finish(self) -> str | None:
        """Refuse what only the whole log shows to be wrong, and return any warning."""
        if self.plan.positive is not None:
            self._check_positive(self.plan.positive)
        return self._classes.near_miss()
