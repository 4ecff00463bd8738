"""How scikit-learn's estimators are called, and how their data is read."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import column_or_1d

from riskcert.losses import Probabilities
from riskcert.scoring.adapter import Adapter, Needs
from riskcert.scoring.fingerprints import matrix_keys, row_key, sparse_keys
from riskcert.scoring.raw import is_missing
from riskcert.scoring.rows import as_batch
from riskcert.sklearn import incremental

_PROBES = 16  # rows tried one by one, before a failing batch is searched


def read_labels(y: Any, owner: str = "The wrapper") -> NDArray[Any]:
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


def _cells(X: Any) -> Any:
    """A numeric matrix or else, for text, dicts, tokens and mixed tables, a list of rows."""
    if isinstance(X, list | tuple):
        try:
            values = np.asarray(X) if X and not isinstance(X[0], str | dict) else None
        except ValueError:  # rows of unequal length
            values = None
    else:
        values = np.atleast_1d(np.asarray(X))
    if values is not None and values.dtype.kind in "biuf":
        return values.reshape(len(values), -1) if values.ndim != 2 and values.size else values
    return list(X) if values is None or isinstance(X, list | tuple) else values.tolist()


class Batches(Adapter):
    """``predict`` and ``partial_fit``."""

    def __init__(self, model: Any, is_classifier: bool, is_frozen: bool = False) -> None:
        super().__init__(is_classifier, is_frozen)
        self.may_edit = incremental.may_edit_input(model)
        self.takes_dicts = incremental.takes_dicts(model)
        self._scoring, self._calls = "", 0
        self.names: list[Any] = []
        """The columns, if rows came as dicts and were made into a matrix."""

    def prepare(self, model: Any, needs: Needs) -> None:
        self.needs, self._scoring = needs, ""
        if hasattr(model, "predict_proba"):
            wanted = needs.probabilities or needs.scores or needs.confidence
            self._scoring = "predict_proba" if wanted else ""
        elif needs.scores and not needs.probabilities and hasattr(model, "decision_function"):
            self._scoring = "decision_function"
        elif needs.probabilities or needs.scores:
            raise TypeError(
                f"{model!r} has no predict_proba, which this loss or metric needs. Use another, "
                'or a model with probabilities, such as SGDClassifier(loss="log_loss").'
            )

    def key(self, X: Any) -> Any:
        if issparse(X):
            return sparse_keys(X)
        cells = _cells(X)
        return list(map(row_key, cells)) if type(cells) is list else matrix_keys(cells)

    def trace(self, X: Any, key: Any) -> Any:
        return self.key(X) if self.may_edit else key

    def rows(self, X: Any, positions: Iterable[int]) -> list[Any]:
        if issparse(X):
            picked = X.tocsr()[list(positions)]
            spans = map(slice, picked.indptr, picked.indptr[1:])
            return [
                dict(zip(picked.indices[s].tolist(), picked.data[s].tolist(), strict=True))
                for s in spans
            ]
        cells = _cells(X)
        if type(cells) is list:
            return [copy.copy(cells[at]) for at in positions]
        return list(cells[positions if type(positions) is list else list(positions)].tolist())

    def feature(self, X: Any, by: Any) -> Any:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            if callable(by):
                return list(map(by, frame.iter_rows(named=True)))
            if by not in frame.columns:
                raise ValueError(f"There is no column {by!r}; X has {frame.columns[:12]}.")
            return frame.get_column(by).to_list()
        rows = X.toarray() if issparse(X) else X
        if self.names and isinstance(rows, np.ndarray):
            rows = [dict(zip(self.names, x, strict=True)) for x in rows.tolist()]
        if callable(by):
            return list(map(by, rows))
        try:
            return [x.get(by) if isinstance(x, dict) else np.asarray(x[by]).item() for x in rows]
        except (IndexError, TypeError):
            raise ValueError(
                f"X has no column {by!r}. Pass a data frame, a column's number, or a function."
            ) from None

    def _read(self, model: Any, method: str, answer: Any) -> Any:
        """The answer as a prediction or as scores, in a copy of its own."""
        values = np.array(answer)
        if method == "predict":
            return values.ravel()
        classes = getattr(model, "classes_", None)
        if values.ndim == 1:  # a decision function, whose sign is for the second class
            is_first = classes is not None and self.needs.positive == classes[0]
            return -values if is_first else values
        self.saw_nan = self.saw_nan or bool(np.isnan(values).any())
        return Probabilities(
            list(range(values.shape[1])) if classes is None else np.asarray(classes).tolist(),
            values,
        )

    def _call(self, model: Any, method: str, X: Any) -> Any:
        spare = copy.deepcopy(X) if self.may_edit else X
        return self._read(model, method, getattr(model, method)(spare))

    def _try(self, model: Any, method: str, X: Any) -> Any:
        """`_call`, with no prediction for just those rows on which it fails."""
        try:
            return self._call(model, method, X)
        except Exception:
            if not self.is_trained(model):
                return None
        whole = indexable(X)[0]
        size = whole.shape[0] if hasattr(whole, "shape") else len(whole)

        def search(rows: NDArray[Any]) -> list[tuple[Any, Any]]:
            try:
                return [(rows, self._call(model, method, _safe_indexing(whole, rows)))]
            except Exception:
                return (
                    [] if len(rows) < 2 else [f for h in np.array_split(rows, 2) for f in search(h)]
                )

        probes = np.unique(np.linspace(0, size - 1, _PROBES, dtype=int))
        found = search(np.arange(size)) if size > 1 and search(probes) else []
        if not found:
            return None
        first = found[0][1]
        if not isinstance(first, Probabilities):
            joined = np.full(size, None if method == "predict" else np.nan)
        else:
            joined = np.full((size, len(first.classes)), np.nan)
        for rows, values in found:
            joined[rows] = values.matrix if isinstance(values, Probabilities) else values
        return first._replace(matrix=joined) if isinstance(first, Probabilities) else joined

    def _others(self, model: Any, X: Any, known: str) -> tuple[Any, Any]:
        """The prediction and the scores, but for the one that is ``known`` by its method."""
        wanted = "predict" if self.needs.prediction else "", self._scoring
        prediction, scores = (
            self._try(model, m, X) if m not in ("", known) else None for m in wanted
        )
        self._calls += 1
        if not self._scoring and self._calls % 16 == 2 and hasattr(model, "predict_proba"):
            with suppress(Exception):
                self._call(model, "predict_proba", X)  # only to see if they are NaN
        return prediction, scores

    def answer(self, model: Any, method: str, X: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
        # Before the user's own call, which may edit X.
        prediction, scores = self._others(model, X, method)
        given = getattr(model, method)(X)
        if method == "predict":
            prediction = self._read(model, method, given)
        elif method == self._scoring:
            scores = self._read(model, method, given)
        return given, prediction, scores

    def predict(self, model: Any, X: Any, kwargs: dict[str, Any], aside: bool) -> tuple[Any, Any]:
        return self._others(model, X, "")

    def labels(self, y: Any, rows: int) -> Any:
        labels = read_labels(y)
        if len(labels) != rows or not rows:
            raise ValueError(f"X has {rows} rows and y has {len(labels)}; both need one or more.")
        return labels

    def learn(self, model: Any, X: Any, y: Any, kwargs: dict[str, Any]) -> None:
        if not kwargs.get("only_score"):
            incremental.partial_fit(model, X, y, kwargs)

    def table(self, data: Any) -> tuple[Adapter, Any, NDArray[Any]]:
        if not isinstance(data, tuple):
            rows = [pair[0] for pair in data]
            data = (
                rows if self.takes_dicts else as_batch(rows, self.names),
                [pair[1] for pair in data],
            )
        return self, data[0], self.labels(data[1], len(self.key(data[0])))

    def is_trained(self, model: Any) -> bool:
        return incremental.is_fitted(model)

    def parts(self, model: Any) -> list[Any]:
        return incremental.supervised_steps(model)

    def to_state(self) -> dict[str, Any]:
        return {"names": list(self.names)}

    def restore(self, saved: dict[str, Any]) -> None:
        self.names = list(saved.get("names", ()))
