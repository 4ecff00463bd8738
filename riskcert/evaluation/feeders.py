"""Handing rows and batches to a wrapped learner in the form that its host takes."""

import copy
from abc import ABC, abstractmethod
from contextlib import suppress
from itertools import compress
from typing import Any

import narwhals as nw

from riskcert.evaluation.streams import Batch, Row, rows_of
from riskcert.scoring.rows import as_batch

Rows = list[Row] | Batch


def _column(rows: Rows, key: str, default: Any = None) -> list[Any] | None:
    if isinstance(rows, Batch):
        return None
    values = [row[2].get(key, default) if len(row) > 2 else default for row in rows]
    return None if all(value is default for value in values) else values


class _Feeder(ABC):
    def __init__(self, model: Any) -> None:
        self._model = model

    @abstractmethod
    def _predict(self, rows: Rows, ids: Any) -> None: ...

    @abstractmethod
    def _learn(self, rows: Rows, ids: Any) -> None: ...

    def predict(self, rows: Rows, ids: Any = None) -> None:
        """A failure is let pass only if the wrapper has noted it, as the worst loss."""
        before = self._model.scorer.served
        try:
            self._predict(rows, ids or _column(rows, "row_id"))
        except Exception:
            if self._model.scorer.served == before:
                raise

    def learn(self, rows: Rows) -> None:
        self._learn(rows, _column(rows, "row_id"))

    def reveal(self, rows: Rows) -> None:
        """Under a label budget: learn those of the rows whose labels are asked for."""
        ids = _column(rows, "row_id") if self._model.delayed else None
        if ids is None:
            first = self._model.scorer.served
            size = len(rows.y if isinstance(rows, Batch) else rows)
            self.predict(rows, ids := [("row", first + row) for row in range(size)])
        wanted = self._model.scorer.wants_label(ids)
        if any(wanted):
            chosen = rows.take(wanted) if isinstance(rows, Batch) else list(compress(rows, wanted))
            self._learn(chosen, list(compress(ids, wanted)))


class RiverFeeder(_Feeder):
    """Predicts a whole batch before it learns any of it if ``many``, and else goes row by row."""

    def __init__(self, model: Any, many: bool) -> None:
        from riskcert.river import adapter, kinds

        super().__init__(model)
        self._many = many and hasattr(model, "lists")
        self._features, self._spare = adapter.features, adapter.spare
        self._takes_frames = kinds.takes_frames(model.model)
        self._makes_frames = self._takes_frames and not kinds.spells_labels(model.model)

    def _each(self, rows: Rows, ids: Any) -> list[tuple[Any, Any, dict[str, Any]]]:
        each = []
        for at, row in enumerate(rows_of(rows) if isinstance(rows, Batch) else rows):
            kwargs = dict(row[2]) if len(row) > 2 else {}
            if ids is not None:
                kwargs["row_id"] = ids[at]
            each.append(
                (row[0] if type(row[0]) is dict else self._features(row[0]), row[1], kwargs)
            )
        return each

    def _frame(self, rows: Rows) -> Any:
        """The rows as a data frame, if one can hold them with no feature renamed or filled in."""
        if isinstance(rows, Batch):
            is_frame = nw.dependencies.is_into_dataframe(rows.X)
            return rows.X if is_frame and self._takes_frames else None
        dicts = [row[0] for row in rows]
        if not (self._makes_frames and all(type(x) is dict for x in dicts)):
            return None
        names = dicts[0].keys()
        if any(x.keys() != names or None in x.values() for x in dicts):
            return None
        if not names or not all(type(name) is str for name in names):
            return None
        import pyarrow as pa

        with suppress(pa.ArrowException, OverflowError):
            return pa.table({name: [x[name] for x in dicts] for name in names})
        return None

    def predict(self, rows: Rows, ids: Any = None) -> None:
        if self._many or isinstance(rows, Batch) or len(rows) == 1:
            return super().predict(rows, ids)
        for at, row in enumerate(rows):
            super().predict([row], ids and ids[at : at + 1])

    def _predict(self, rows: Rows, ids: Any) -> None:
        if self._many and (frame := self._frame(rows)) is not None:
            self._model.predict_many(self._spare(frame), row_ids=ids)
        elif self._many:
            X, _, each = zip(*self._each(rows, None), strict=True)
            self._model.scorer.serve(self._model.lists, "predict_one", X, {"each": each}, ids)
        else:
            for x, _, kwargs in self._each(rows, ids):
                self._model.predict_one(self._spare(x), **kwargs)

    def _learn(self, rows: Rows, ids: Any) -> None:
        if not self._many:
            for x, y, kwargs in self._each(rows, ids):
                self._model.learn_one(x, y, **kwargs)
        elif (frame := self._frame(rows)) is None:
            X, labels, each = zip(*self._each(rows, None), strict=True)
            self._model.scorer.learn(self._model.lists, X, labels, {"each": each}, ids)
        else:
            columns = {"y": rows.y if isinstance(rows, Batch) else [row[1] for row in rows]}
            columns |= {"w": w} if (w := _column(rows, "w", 1.0)) else {}
            backend = nw.get_native_namespace(frame)
            series = {
                k: nw.new_series(k, v, backend=backend).to_native() for k, v in columns.items()
            }
            self._model.learn_many(frame, series.pop("y"), row_ids=ids, **series)


class BatchFeeder(_Feeder):
    """For scikit-learn and adapted models. ``ignored`` names features that only time the stream."""

    def __init__(self, model: Any, classes: Any, ignored: set[Any]) -> None:
        super().__init__(model)
        self._arguments, self._ignored = {} if classes is None else {"classes": classes}, ignored

    def _matrix(self, rows: Rows) -> Any:
        if isinstance(rows, Batch):
            return rows.X
        adapter, values = self._model.scorer.adapter, [row[0] for row in rows]
        X = values if adapter.takes_dicts else as_batch(values, adapter.names, self._ignored)
        is_estimator = hasattr(self._model, "estimator")
        if X is values and is_estimator and isinstance(X[0], dict) and not adapter.takes_dicts:
            raise ValueError(
                "scikit-learn needs the same numeric features in every row. Start the pipeline "
                "with FeatureHasher, which takes any dict."
            )
        return X

    def _predict(self, rows: Rows, ids: Any) -> None:
        X = self._matrix(rows)
        self._model.predict(
            copy.deepcopy(X) if self._model.scorer.adapter.may_edit else X, row_ids=ids
        )

    def _learn(self, rows: Rows, ids: Any) -> None:
        y = rows.y if isinstance(rows, Batch) else [row[1] for row in rows]
        weights = _column(rows, "w", 1.0) if hasattr(self._model, "estimator") else None
        weighted = {} if weights is None else {"sample_weight": weights}
        self._model.partial_fit(self._matrix(rows), y, row_ids=ids, **weighted, **self._arguments)
