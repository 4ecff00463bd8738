"""The ``score=`` of a batch, in any of its forms."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from riskcert._numeric import Floats
from riskcert.losses import Probabilities
from riskcert.scorecard.columns import native, numbers, sized
from riskcert.scorecard.settings import Settings


def read_scores(score: Any, settings: Settings) -> Floats | Probabilities:
    """One score for each row, or a probability for each row and class. NaN where missing."""
    if isinstance(score, Probabilities):
        return Probabilities(list(map(native, score.classes)), numbers("score", score.matrix))
    if isinstance(score, Mapping):
        columns = [numbers("score", sized("score", column)) for column in score.values()]
        if len(set(map(len, columns))) != 1:
            raise ValueError("The columns of score have different lengths, or there are none.")
        return Probabilities(list(map(native, score)), np.column_stack(columns))
    if isinstance(score, list | tuple) and len(score):
        kinds = set(map(type, score))
        if any(issubclass(kind, Mapping) for kind in kinds):
            return _from_dicts(score)
        if kinds <= {list, tuple, np.ndarray}:
            score = np.array(score, float)
    shape: Any = getattr(score, "shape", ())
    if len(shape) != 2 or shape[1] == 1:
        return numbers("score", sized("score", score))
    classes = settings.classes
    if hasattr(score, "columns"):
        titles = list(map(native, getattr(score, "column_names", score.columns)))
        classes = tuple(titles) if classes is None or set(titles) == set(classes) else classes
    if classes is None and shape[1] == 2 and settings.positive_label == 1:
        classes = 0, 1
    if classes is None or len(classes) != shape[1]:
        raise ValueError(
            f"score has {shape[1]} columns; list their classes in order as classes=, or pass a "
            "dict from each class to its column."
        )
    return Probabilities(classes, np.asarray(score, float))


def _from_dicts(rows: Any) -> Probabilities:
    rows = [row if isinstance(row, Mapping) else {} for row in rows]
    classes = list(dict.fromkeys(label for row in rows for label in row)) or [1]
    matrix = [[row.get(label, 0.0 if row else None) for label in classes] for row in rows]
    return Probabilities(list(map(native, classes)), np.array(matrix, float))
