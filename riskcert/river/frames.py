"""How river's models are called on a data frame."""

from collections.abc import Iterable
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from riskcert.losses import Probabilities
from riskcert.river import kinds
from riskcert.river.adapter import BatchAdapter, RowAdapter, read_label, try_call
from riskcert.river.kinds import accepted
from riskcert.stream.fingerprints import named_keys, row_key
from riskcert.stream.rows import spare


def _matrix(X: Any) -> NDArray[Any]:
    return np.asarray(X.to_numpy() if hasattr(X, "iloc") else X)  # which is far quicker for pandas


class FrameAdapter(BatchAdapter):
    """``predict_many`` and ``learn_many``."""

    def __init__(self, rows: RowAdapter, model: Any) -> None:
        super().__init__(rows)
        self._may_edit = kinds.has_own_code(model)

    def _frame(self, X: Any) -> Any:
        frame = nw.from_native(X, allow_series=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame | nw.Series):
            raise TypeError(
                f"river takes batches as pandas or polars frames; got {type(X).__name__}."
            )
        return frame

    def _names(self, X: Any) -> list[Any] | None:
        """A frame's columns; ``None`` for a series, such as one of texts."""
        if hasattr(X, "iloc"):  # pandas, which narwhals is slow to wrap
            return X.columns.tolist() if X.ndim > 1 else None
        return getattr(self._frame(X), "columns", None)

    def keys(self, X: Any) -> list[int]:
        if (names := self._names(X)) is None:
            return list(map(row_key, self._frame(X).to_list()))
        # The same keys that the rows would get one at a time.
        if (matrix := _matrix(X)).dtype.kind in "biuf" and matrix.size:
            return named_keys(names, matrix)
        return list(map(row_key, self._frame(X).iter_rows(named=True)))

    def rows(self, X: Any, positions: Iterable[int]) -> list[Any]:
        names, cells = self._names(X), _matrix(X)[list(positions)].tolist()
        return cells if names is None else [dict(zip(names, x, strict=True)) for x in cells]

    def feature(self, X: Any, by: Any) -> list[Any]:
        frame = self._frame(X)
        if callable(by):
            is_text = isinstance(frame, nw.Series)
            return list(map(by, frame.to_list() if is_text else frame.iter_rows(named=True)))
        return frame.get_column(by).to_list() if by in frame.columns else [None] * len(frame)

    def _read(self, answer: Any, has_scores: bool) -> Any:
        if answer is None or answer is NotImplemented:
            return None
        values = _matrix(answer).copy()
        if not values.size:  # an untrained naive Bayes gives no columns
            return None
        labels: Any = self._names(answer) if has_scores else values.ravel()
        if isinstance(labels[0], str) and not self._rows.text_labels:
            # In batches, polars and river's naive Bayes spell every label as a string.
            labels = np.array([read_label(str(label)) for label in labels], dtype=object)
        if not has_scores:
            return labels
        self.saw_nan = self.saw_nan or bool(np.isnan(values := values.astype(float)).any())
        return Probabilities(list(labels), values)

    def _others(self, model: Any, X: Any, kwargs: dict[str, Any], known: str, aside: bool) -> Any:
        """The prediction and the scores, but for the one that is ``known`` by its method."""
        rows, found = self._rows, []
        rows.calls += 1
        looks_for_nan = rows.has_scores and rows.calls % 16 == 2
        wanted = rows.needs.prediction, rows.wants_scores or looks_for_nan
        for method, is_wanted in zip(("predict_many", "predict_proba_many"), wanted, strict=True):
            answer = None
            if is_wanted and method != known:
                given = spare(X) if self._may_edit else X
                answer, aside = try_call(self, model, method, given, kwargs, aside), True
            found.append(self._read(answer, "proba" in method))
        return found[0], found[1] if rows.wants_scores else None

    def answer(self, model: Any, method: str, X: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
        predictions, scores = self._others(model, X, kwargs, method, True)
        given = getattr(model, method)(X, **accepted(model, method, kwargs))
        if "proba" in method:
            return given, predictions, self._read(given, True) if self._rows.wants_scores else None
        return given, self._read(given, False), scores

    def predict(self, model: Any, X: Any, kwargs: dict[str, Any], aside: bool) -> tuple[Any, Any]:
        predictions, scores = self._others(model, X, kwargs, "", aside)
        return predictions, scores

    def labels(self, y: Any, rows: int) -> Any:
        labels = np.asarray(y)
        if labels.shape not in ((rows,), (rows, 1)):
            raise ValueError(f"There are {rows} rows but labels of shape {labels.shape}.")
        return labels.flatten()  # a copy, as the user may fill the same array again

    def learn(self, model: Any, X: Any, y: Any, kwargs: dict[str, Any]) -> None:
        model.learn_many(X, y, **accepted(model, "learn_many", kwargs))
