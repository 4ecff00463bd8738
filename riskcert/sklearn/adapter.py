"""How scikit-learn's estimators are called.

They take batches, so single rows are first put in the form that the estimator was fitted on. If a
batch fails, it is searched by halves, so that only the rows at fault count as failed.
"""

import copy
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from riskcert.losses import Probabilities
from riskcert.sklearn import incremental
from riskcert.sklearn.data import cells_of, read_labels
from riskcert.sklearn.frames import as_frame, features_for, fitted_columns
from riskcert.stream.adapter import Adapter, Needs
from riskcert.stream.fingerprints import matrix_keys, row_key, sparse_keys
from riskcert.stream.rows import as_batch, picked, size_of

_NAN_GAP = 16  # batches between looks for probabilities that are NaN
_PROBES = 16  # rows tried one by one, before a failing batch is searched


class EstimatorAdapter(Adapter):
    """``predict`` and ``partial_fit``."""

    def __init__(self, model: Any, is_classifier: bool, is_frozen: bool = False) -> None:
        super().__init__(is_classifier, is_frozen)
        self.may_edit = incremental.may_edit_input(model)
        self._model = model
        self._scoring = ""
        """The method that gives scores, if any are needed."""
        self._calls = 0
        self._features: list[Any] = []  # for each fitted column, the key that dicts have for it
        self._names: list[Any] = []  # the columns, if rows came as dicts and became a matrix
        self._withheld: dict[Any, list[Any]] = {}

    def _source(self) -> Any:
        return self._model

    @property
    def takes_dicts(self) -> bool:
        return incremental.takes_dicts(self._source())

    @contextmanager
    def batch_of(self, rows: list[Any], timers: Collection[Any] = ()) -> Iterator[Any]:
        """Single rows in the form that the model was fitted on, and by default as a matrix.

        Within the block, `feature` can still read the features that the model does not get.
        """
        first = rows[0]
        columns = fitted_columns(self._source())
        unused: set[Any] = set()
        if not isinstance(first, dict):
            X = as_batch(rows, self._names)
        elif self.takes_dicts:
            X = rows
        elif columns:
            self._features = self._features or features_for(columns, first)
            # A row that lacks a feature goes on as it is, for the model to fail on.
            X = rows
            if first.keys() >= set(self._features):
                X = as_frame(self._source(), rows, self._features)
                unused = first.keys() - set(self._features)
        else:
            X = as_batch(rows, self._names, timers)
            unused = first.keys() & set(timers)
        with self._withholding({name: [x.get(name) for x in rows] for name in unused}):
            yield X

    @contextmanager
    def without(self, X: Any, timers: Collection[Any]) -> Iterator[Any]:
        """The same for a table, less those ``timers`` that the model was not fitted on."""
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        withheld = {}
        if isinstance(frame, nw.DataFrame) and self.takes_dicts:
            X = frame.rows(named=True)
        elif timers and isinstance(frame, nw.DataFrame):
            fitted = fitted_columns(self._source())
            unused = set(timers).intersection(frame.columns).difference(fitted)
            withheld = {name: frame.get_column(name).to_list() for name in unused}
            X = frame.drop(*unused).to_native()
        with self._withholding(withheld):
            yield X

    @contextmanager
    def _withholding(self, columns: dict[Any, list[Any]]) -> Iterator[None]:
        try:
            self._withheld = columns
            yield
        finally:
            self._withheld = {}

    def prepare(self, model: Any, needs: Needs) -> None:
        self.needs = needs
        self._model = model
        self._scoring = ""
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

    def keys(self, X: Any) -> list[int]:
        if issparse(X):
            return sparse_keys(X)
        cells = cells_of(X)
        return list(map(row_key, cells)) if type(cells) is list else matrix_keys(cells)

    def trace(self, X: Any, keys: list[int]) -> Any:
        return self.keys(X) if self.may_edit else keys

    def rows(self, X: Any, positions: Iterable[int]) -> list[Any]:
        if issparse(X):
            some = picked(X, list(positions))
            spans = map(slice, some.indptr, some.indptr[1:])
            return [
                dict(zip(some.indices[s].tolist(), some.data[s].tolist(), strict=True))
                for s in spans
            ]
        cells = cells_of(X)
        if type(cells) is list:
            return [copy.copy(cells[at]) for at in positions]
        some = cells[list(positions)]
        return list(some if some.shape[-1] > 64 else some.tolist())

    def feature(self, X: Any, by: Any) -> list[Any]:
        if not callable(by) and by in self._withheld:
            return self._withheld[by]
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            if callable(by):
                return list(map(by, frame.iter_rows(named=True)))
            if by not in frame.columns:
                raise ValueError(f"There is no column {by!r}; X has {frame.columns[:12]}.")
            return frame.get_column(by).to_list()
        rows = X.toarray() if issparse(X) else X
        if self._names and isinstance(rows, np.ndarray):
            rows = [dict(zip(self._names, x, strict=True)) for x in rows.tolist()]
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
        except Exception as error:
            if not self.is_trained(model):
                return None
            self.note_failure(error)
        size = size_of(X)

        def search(rows: NDArray[Any]) -> list[tuple[Any, Any]]:
            try:
                return [(rows, self._call(model, method, picked(X, rows.tolist())))]
            except Exception:
                halves = np.array_split(rows, 2) if len(rows) > 1 else []
                return [found for half in halves for found in search(half)]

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
        if not self._scoring and self._calls % _NAN_GAP == 2 and hasattr(model, "predict_proba"):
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

    def require_answer(self, model: Any, X: Any) -> None:
        """If the model can predict none of these rows, let it say why."""
        prediction, scores = self.predict(model, X, {}, True)
        if (prediction if self.needs.prediction else scores) is None:
            self._call(model, "predict" if self.needs.prediction else self._scoring, X)

    def labels(self, y: Any, rows: int) -> Any:
        labels = read_labels(y)
        if len(labels) != rows or not rows:
            raise ValueError(f"X has {rows} rows and y has {len(labels)}; both need one or more.")
        return labels.copy()  # the user may fill the same array again

    def learn(self, model: Any, X: Any, y: Any, kwargs: dict[str, Any]) -> None:
        if not kwargs.get("only_score"):
            incremental.partial_fit(model, X, y, kwargs)

    def table(self, data: Any) -> tuple[Adapter, Any, NDArray[Any]]:
        if not isinstance(data, tuple):
            with self.batch_of([pair[0] for pair in data]) as X:
                data = X, [pair[1] for pair in data]
        with self.without(data[0], ()) as X:
            return self, X, self.labels(data[1], size_of(X))

    def is_trained(self, model: Any) -> bool:
        return incremental.is_fitted(model)

    def parts(self, model: Any) -> list[Any]:
        return incremental.supervised_steps(model)

    def to_state(self) -> dict[str, Any]:
        return {"names": list(self._names)}

    def restore(self, saved: dict[str, Any]) -> None:
        self._names = list(saved.get("names", ()))
