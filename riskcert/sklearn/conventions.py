"""How scikit-learn's data and predictions are read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import column_or_1d

from riskcert._numeric import Floats
from riskcert.losses import Probabilities
from riskcert.scoring.fingerprints import Keys, label_keys, matrix_keys, row_keys
from riskcert.scoring.judge import Judge, is_missing

_LINEAR = "sklearn.linear_model."


def labels(y: Any, owner: str) -> NDArray[Any]:
    """``y`` as one label a row."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    values = np.asarray(y)
    if values.dtype.kind == "U" and isinstance(y, list | tuple) and any(map(is_missing, y)):
        return np.array(y, dtype=object)  # NumPy would spell a NaN among strings as "nan"
    if values.ndim == 2 and values.shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, but has shape {values.shape}. Multi-output targets are not "
            "supported; certify one estimator for each output."
        )
    return values if values.ndim == 1 else np.asarray(column_or_1d(y, warn=True))


def keys(X: Any) -> Keys:
    if issparse(X):
        return matrix_keys(X)
    if isinstance(X, list | tuple) and X and isinstance(X[0], str | dict):
        return row_keys(X)
    values = np.asarray(X)
    if values.ndim == 2 and values.dtype.kind in "biuf" and len(values):
        return matrix_keys(values)
    return row_keys(np.atleast_1d(values).tolist())


def _linear_prediction(estimator: Any, X: Any) -> Any:
    """What a linear model's ``predict`` returns, without checking the input.

    The checks are most of its cost, and ``partial_fit`` makes them again before any loss counts.
    """
    scores = X @ estimator.coef_.T + estimator.intercept_
    if scores.ndim == 1:
        return scores
    chosen = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)
    return estimator.classes_.take(chosen)


def predict(estimator: Any, X: Any, probabilities: bool) -> Any:
    if probabilities:
        return Probabilities(estimator.classes_.tolist(), estimator.predict_proba(X))
    if (
        type(estimator).__module__.startswith(_LINEAR)
        and type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype == np.float64
        and type(getattr(estimator, "coef_", None)) is np.ndarray
        and X.shape[1] == estimator.n_features_in_
        and np.isfinite(X.sum())
    ):
        return _linear_prediction(estimator, X)
    return np.ravel(estimator.predict(X))


def predict_what_you_can(estimator: Any, X: Any, probabilities: bool, rows: int) -> Any:
    """`predict`, with no prediction for just those rows on which it fails."""
    try:
        return predict(estimator, X, probabilities)
    except Exception:
        if rows <= 1:
            return None
    whole, cut = indexable(X)[0], rows // 2
    halves = []
    for part in (np.arange(cut), np.arange(cut, rows)):
        half = predict_what_you_can(
            estimator, _safe_indexing(whole, part), probabilities, len(part)
        )
        if half is None:
            shape = (len(part), len(estimator.classes_)) if probabilities else len(part)
            half = np.full(shape, np.nan if probabilities else None)
        halves.append(half.matrix if isinstance(half, Probabilities) else half)
    joined = np.concatenate(halves)
    return Probabilities(estimator.classes_.tolist(), joined) if probabilities else joined


def _table(data: Any) -> tuple[Any, NDArray[Any]]:
    if not isinstance(data, tuple):
        data = [x for x, _ in data], [y for _, y in data]
    return data[0], labels(data[1], "A sample")


def sample_losses(judge: Judge, estimator: Any, data: Any) -> Floats:
    """The raw losses of ``estimator`` on a tuple ``(X, y)``, or on ``(x, y)`` pairs."""
    X, y = _table(data)
    return judge.many(predict(estimator, X, judge.loss.needs_probabilities), y, 0)


def sample_keys(data: Any) -> list[int]:
    X, y = _table(data)
    return list((keys(X) ^ label_keys(y)).tolist())
