"""Handing rows and batches to a wrapped learner in the form that its host takes."""

from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np

from riskcert.evaluation.streams import Batch, Row, rows_of


def _column(rows: list[Row], key: str, default: Any = None) -> list[Any] | None:
    values = [row[2].get(key, default) if len(row) > 2 else default for row in rows]
    return None if all(value is default for value in values) else values


class RiverFeeder:
    """Uses ``learn_many`` if ``many``, and otherwise ``learn_one``."""

    def __init__(self, model: Any, many: bool) -> None:
        from riskcert.river.conventions import features

        self._model, self._many, self._features = model, many, features

    def _frame(self, rows: list[Row]) -> Any:
        import pyarrow as pa

        dicts = [self._features(row[0]) for row in rows]
        names = dict.fromkeys(name for x in dicts for name in x)
        return pa.table({str(name): [x.get(name) for x in dicts] for name in names})

    def predict(self, rows: list[Row]) -> None:
        # The wrapper has already noted a failed prediction, as the worst loss.
        if self._many:
            with suppress(Exception):
                self._model.predict_many(self._frame(rows), row_ids=_column(rows, "row_id"))
            return
        for x, _, kwargs in rows:
            with suppress(Exception):
                self._model.predict_one(self._features(x), **kwargs)

    def learn(self, rows: list[Row] | Batch) -> None:
        if not self._many:
            for row in rows_of(rows) if isinstance(rows, Batch) else rows:
                x = row[0] if type(row[0]) is dict else self._features(row[0])
                if len(row) == 2:
                    self._model.learn_one(x, row[1])
                else:
                    self._model.learn_one(x, row[1], **row[2])
            return
        if isinstance(rows, Batch) and nw.dependencies.is_into_dataframe(rows.X):
            X, y, extra = rows.X, rows.y, {}
        else:
            rows = list(rows_of(rows)) if isinstance(rows, Batch) else rows
            X, y = self._frame(rows), [row[1] for row in rows]
            extra = {"row_ids": _column(rows, "row_id"), "w": _column(rows, "w", 1.0)}
        backend = nw.get_native_namespace(X)
        kwargs = {
            key: values
            if key == "row_ids"
            else nw.new_series(key, values, backend=backend).to_native()
            for key, values in extra.items()
            if values
        }
        self._model.learn_many(X, nw.new_series("y", y, backend=backend).to_native(), **kwargs)


class SklearnFeeder:
    """``ignored`` names the features that only time the stream."""

    def __init__(self, model: Any, classes: Any, ignored: set[Any]) -> None:
        from sklearn.utils import get_tags

        from riskcert.sklearn.incremental import steps

        self._model, self._ignored = model, ignored
        self._arguments = {} if classes is None else {"classes": classes}
        self._takes_dicts = get_tags(steps(model.estimator)[0]).input_tags.dict
        self._names: list[Any] | None = None

    def _matrix(self, rows: list[Row]) -> Any:
        values = [row[0] for row in rows]
        if hasattr(values[0], "tocsr"):
            from scipy.sparse import vstack

            return vstack([x.reshape(1, -1) for x in values], format="csr")
        if isinstance(values[0], str) or self._takes_dicts:
            return values
        if not isinstance(values[0], dict):
            return np.asarray(values)
        names = self._names = self._names or [n for n in values[0] if n not in self._ignored]
        try:
            if any(len(x.keys() - self._ignored) != len(names) for x in values):
                raise KeyError("a feature that the first row lacks")
            return np.array([[x[name] for name in names] for x in values], dtype=float)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"scikit-learn needs the same numeric features in every row ({error}). Start the "
                "pipeline with FeatureHasher, which takes any dict."
            ) from error

    def predict(self, rows: list[Row]) -> None:
        X = self._matrix(rows)
        with suppress(Exception):  # as for river
            self._model.predict(X, row_ids=_column(rows, "row_id"))

    def learn(self, rows: list[Row] | Batch) -> None:
        if isinstance(rows, Batch):
            self._model.partial_fit(rows.X, rows.y, **self._arguments)
            return
        self._model.partial_fit(
            self._matrix(rows),
            [row[1] for row in rows],
            sample_weight=_column(rows, "w", 1.0),
            row_ids=_column(rows, "row_id"),
            **self._arguments,
        )
