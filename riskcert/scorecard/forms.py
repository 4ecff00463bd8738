"""The two forms that rows come in: one row of plain values, or a batch of columns.

Each has the same few kernels, and `Reader` states every rule once in terms of them.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from riskcert._numeric import Floats, Numeric
from riskcert.losses import Probabilities, one_by_one
from riskcert.metrics import Metric
from riskcert.scorecard import columns
from riskcert.scorecard.columns import Factor, is_missing, native, number, numbers, sized
from riskcert.scorecard.settings import Settings

_FEW = 64  # rows of a list, up to which reading them one by one beats NumPy's fixed cost


class Given(NamedTuple):
    """The arguments of an update."""

    y_true: Any
    y_pred: Any = None
    score: Any = None
    segment: Any = None
    probability: Any = None
    guess: Any = None
    time: Any = None
    unknown: Any = False


class Scores(NamedTuple):
    """What ``score=`` holds."""

    raw: Any
    """As a metric takes it."""
    positive: Numeric
    """The positive class's score; NaN where the row's are unusable."""
    is_outside: Numeric = False
    """Whether some score of the row is no probability."""
    classes: Sequence[Hashable] | None = None
    """If there is a score for each."""


class OneRow:
    size = 1
    position: Numeric = 0

    def fail(self, row: int, why: str) -> NoReturn:
        raise ValueError(why) from None

    def refuse(self, bad: Numeric, why: str | Callable[[Any], str], column: Any = None) -> None:
        """Raise for the first bad row. ``why`` may be a function of its entry in ``column``."""
        if bad:
            self.fail(0, why if isinstance(why, str) else why(column))

    def numbers(self, name: str, column: Any) -> Numeric:
        return column if type(column) is float else number(name, native(column))

    def labels(self, column: Any) -> Factor:
        value = native(column)
        try:
            hash(value)
        except TypeError:
            raise ValueError(f"{columns.NOT_SINGLE}; got {value!r}.") from None
        return Factor(0, [value])

    def anything(self, column: Any) -> tuple[Any, Numeric]:
        """Values of any type, and where they are missing."""
        return native(column), is_missing(native(column))

    def scores(self, score: Any, settings: Settings) -> Scores:
        if getattr(score, "ndim", 0) == 1 or isinstance(score, list | tuple):
            (score,) = one_by_one(_read_scores([np.asarray(score)], settings))
        if type(score) is float or not isinstance(score, Mapping):
            score = self.numbers("score", score)
            return Scores(score, score, score < 0 or score > 1)
        score = {native(label): number("A class's probability", p) for label, p in score.items()}
        if not score or any(map(math.isnan, score.values())):
            return Scores(None, math.nan)
        is_outside = min(score.values()) < 0 or max(score.values()) > 1
        return Scores(score, score.get(settings.positive_label, 0.0), is_outside, list(score))

    def likeliest(self, scores: Scores) -> Factor:
        return Factor(0, [max(scores.raw, key=scores.raw.__getitem__)])

    def probabilities(self, classes: list[Hashable], first: Numeric) -> Any:
        """Those of two classes, as a loss takes them."""
        return dict(zip(classes, (first, 1 - first), strict=True))

    def values(self, metric: Metric, live: Numeric, *arguments: Any) -> Numeric:
        """The metric on the ``live`` rows; NaN on the others, and where it does not apply."""
        if not live:
            return math.nan
        value = metric.value(*(a.values[a.codes] if type(a) is Factor else a for a in arguments))
        if value is None:
            return math.nan
        return float(value) if value == value else -math.inf  # a fault, refused for its range


class Batch(OneRow):
    def __init__(self, size: int) -> None:
        self.size = size
        self.position = np.arange(size)

    def fail(self, row: int, why: str) -> NoReturn:
        raise ValueError(f"Row {row}: {why}") from None

    def refuse(self, bad: Numeric, why: str | Callable[[Any], str], column: Any = None) -> None:
        if bad is not False and np.any(bad):
            row = int(np.argmax(bad))
            entries = column.matrix if isinstance(column, Probabilities) else column
            self.fail(row, why if isinstance(why, str) else why(entries[row].tolist()))

    def numbers(self, name: str, column: Any) -> Numeric:
        return math.nan if column is None else numbers(name, column)

    def labels(self, column: Any) -> Factor:
        return Factor(0, [None]) if column is None else columns.factor(column)

    def anything(self, column: Any) -> tuple[Any, Numeric]:
        if column is None:
            return None, True
        values = columns.entries(column)
        if values.dtype == object:
            return values, np.fromiter(map(is_missing, values), bool, len(values))
        return values, values != values

    def scores(self, score: Any, settings: Settings) -> Scores:
        if not isinstance(score, Probabilities):
            return Scores(score, score, (score < 0) | (score > 1))
        own = [at for at, label in enumerate(score.classes) if label == settings.positive_label]
        positive = score.matrix[:, own].sum(axis=1)
        positive[np.isnan(score.matrix).any(axis=1)] = math.nan
        is_outside = ((score.matrix < 0) | (score.matrix > 1)).any(axis=1)
        return Scores(score, positive, is_outside, score.classes)

    def likeliest(self, scores: Scores) -> Factor:
        best = np.where(np.isnan(scores.positive), -1, scores.raw.matrix.argmax(axis=1))
        codes, used = columns.factor(best)
        labels: dict[Hashable, Hashable] = dict(enumerate(scores.raw.classes))
        return Factor(codes, [labels.get(at) for at in used])

    def probabilities(self, classes: list[Hashable], first: Numeric) -> Any:
        return Probabilities(classes, np.column_stack((first, 1 - first)))

    def values(self, metric: Metric, live: Numeric, *arguments: Any) -> Numeric:
        values = np.full(self.size, math.nan)
        if np.any(live):
            at = slice(None) if np.all(live) else live
            values[at] = metric.values(*(_taken(column, at) for column in arguments))
        return values


ONE_ROW = OneRow()


def single_rows(given: Given) -> list[tuple[Any, ...]]:
    """A batch's rows, if its columns are short lists; else none."""
    if type(given.y_true) is not list or len(given.y_true) > _FEW:
        return []
    size = len(given.y_true)
    lists = [[None] * size if column is None else column for column in given[:-1]]
    unknown = given.unknown
    lists.append([unknown] * size if type(unknown) is bool else unknown)
    if all(type(column) is list and len(column) == size for column in lists):
        return list(zip(*lists, strict=True))
    return []


def aligned(given: Given, settings: Settings) -> tuple[Batch, Given]:
    """A batch's columns, each in a form that has the same length."""
    found = {}
    for name, column in zip(Given._fields, given, strict=True):
        if name == "score" and column is not None:
            found[name] = _read_scores(column, settings)
        elif name == "y_true" or not _is_one_for_all(name, column):
            found[name] = sized(name, column)
    sizes = {n: len(c.matrix if isinstance(c, Probabilities) else c) for n, c in found.items()}
    if len(set(sizes.values())) > 1:
        listed = ", ".join(f"{name} has {size:,} rows" for name, size in sizes.items())
        raise ValueError(f"The columns have different lengths: {listed}.")
    if "unknown" in found:
        found["unknown"] = np.asarray(found["unknown"], bool)
    return Batch(sizes["y_true"]), given._replace(**found)


def _is_one_for_all(name: str, column: Any) -> bool:
    if column is None or column is False:
        return True
    return name in ("time", "unknown") and not np.iterable(column)


def _taken(column: Any, at: Any) -> Any:
    """Some rows of a column, as a metric takes them."""
    if isinstance(column, Probabilities):
        return Probabilities(column.classes, column.matrix[at])
    if not isinstance(column, Factor):
        return column[at] if isinstance(column, np.ndarray) else None
    if type(column.codes) is int:  # the column was not given
        return None
    kinds = {type(value) for value in column.values if not is_missing(value)}
    if kinds in ({bool}, {int}, {float}):
        values = np.array([False if is_missing(v) else v for v in column.values])
    else:
        values = columns.entries(column.values)
    return values.take(column.codes[at])


def _read_scores(score: Any, settings: Settings) -> Floats | Probabilities:
    """One score for each row, or a probability for each row and class. NaN where missing."""
    if isinstance(score, Probabilities):
        return Probabilities(list(map(native, score.classes)), numbers("score", score.matrix))
    if isinstance(score, Mapping):
        by_class = [numbers("score", sized("score", column)) for column in score.values()]
        if len(set(map(len, by_class))) != 1:
            raise ValueError("The columns of score have different lengths, or there are none.")
        return Probabilities(list(map(native, score)), np.column_stack(by_class))
    if isinstance(score, list | tuple) and len(score):
        kinds = set(map(type, score))
        if any(issubclass(kind, Mapping) for kind in kinds):
            return _from_dicts(score)
        if kinds <= {list, tuple, np.ndarray}:
            score = np.array(score, float)
    shape: Any = getattr(score, "shape", ())
    if len(shape) != 2 or shape[1] == 1:
        return numbers("score", sized("score", score))
    return Probabilities(_column_classes(score, settings), np.asarray(score, float))


def _column_classes(matrix: Any, settings: Settings) -> tuple[Hashable, ...]:
    classes = settings.classes
    width = matrix.shape[1]
    if hasattr(matrix, "columns"):
        titles = tuple(map(native, getattr(matrix, "column_names", matrix.columns)))
        if classes is None or set(titles) == set(classes):
            classes = titles
    if classes is None and width == 2 and settings.positive_label == 1:
        classes = 0, 1
    if classes is None or len(classes) != width:
        raise ValueError(
            f"score has {width} columns; list their classes in order as classes=, or pass a "
            "dict from each class to its column."
        )
    return classes


def _from_dicts(rows: Any) -> Probabilities:
    rows = [row if isinstance(row, Mapping) else {} for row in rows]
    classes = list(dict.fromkeys(label for row in rows for label in row)) or [1]
    matrix = [[row.get(label, 0.0 if row else None) for label in classes] for row in rows]
    return Probabilities(list(map(native, classes)), np.array(matrix, float))
