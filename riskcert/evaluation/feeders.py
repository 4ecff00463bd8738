"""Handing rows and batches to a wrapped learner in the form that its host takes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import compress
from typing import Any

import narwhals as nw
import numpy as np

from riskcert.evaluation.streams import Batch, Rows, count, rows_of
from riskcert.stream.rows import spare


def _column(rows: Rows, key: str, default: Any = None) -> list[Any] | None:
    if isinstance(rows, Batch):
        return rows.ids if key == "row_id" else None
    values = [row[2].get(key, default) if len(row) > 2 else default for row in rows]
    return None if all(value is default for value in values) else values


class _Feeder(ABC):
    """The learner gets copies, so a step that edits its input cannot change the user's data."""

    def __init__(self, model: Any) -> None:
        self._model = model

    @abstractmethod
    def _predict(self, rows: Rows, ids: Any) -> None: ...

    @abstractmethod
    def _learn(self, rows: Rows, ids: Any) -> None: ...

    def predict(self, rows: Rows, ids: Any = None) -> None:
        """A failure is let pass only if the wrapper has noted it, as the worst loss."""
        before = self._model.scorer.held
        try:
            self._predict(rows, ids or _column(rows, "row_id"))
        except Exception:
            if self._model.scorer.held == before:
                raise

    def learn(self, rows: Rows) -> None:
        self._learn(rows, _column(rows, "row_id"))

    def reveal(self, rows: Rows) -> None:
        """Under a label budget: learn those of the predicted rows whose labels are asked for."""
        self._learn_wanted(rows, _column(rows, "row_id"))

    def ask(self, rows: Rows) -> None:
        """The same for rows that are not predicted yet."""
        first = self._model.scorer.held
        ids = [("row", first + row) for row in range(count(rows))]
        self.predict(rows, ids)
        self._learn_wanted(rows, ids)

    def _learn_wanted(self, rows: Rows, ids: Any) -> None:
        if wanted := list(compress(range(len(ids)), self._model.scorer.wants_label(ids))):
            chosen = rows.take(wanted) if isinstance(rows, Batch) else [rows[at] for at in wanted]
            self._learn(chosen, [ids[at] for at in wanted])


class RiverFeeder(_Feeder):
    """Predicts a whole batch before it learns any of it if ``many``, and else goes row by row."""

    def __init__(self, model: Any, many: bool) -> None:
        from riskcert.river import adapter, kinds

        super().__init__(model)
        self._many = many and hasattr(model, "lists")
        self._features = adapter.features
        self._takes_frames = kinds.takes_frames(model.model)
        self._makes_frames = self._takes_frames and not (
            kinds.spells_labels(model.model) or kinds.has_own_code(model.model)
        )

    def _each(self, rows: Rows, ids: Any) -> list[tuple[Any, Any, dict[str, Any]]]:
        each = []
        for at, row in enumerate(rows_of(rows) if isinstance(rows, Batch) else rows):
            kwargs = dict(row[2]) if len(row) > 2 else {}
            kwargs.pop("row_id", None)
            if ids is not None:
                kwargs["row_id"] = ids[at]
            x = row[0] if type(row[0]) is dict else self._features(row[0])
            each.append((spare(x), row[1], kwargs))
        return each

    def _frame(self, rows: Rows) -> Any:
        """The rows as a data frame, if one can hold them with no feature renamed or filled in."""
        if isinstance(rows, Batch):
            is_frame = nw.dependencies.is_into_dataframe(rows.X)
            return spare(rows.X) if is_frame and self._takes_frames else None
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
        if self._many:
            return super().predict(rows, ids)
        for at, row in enumerate(rows_of(rows) if isinstance(rows, Batch) else rows):
            super().predict([row], ids and ids[at : at + 1])

    def _predict(self, rows: Rows, ids: Any) -> None:
        if self._many and (frame := self._frame(rows)) is not None:
            self._model.predict_many(frame, row_ids=ids)
        elif self._many:
            X, _, each = zip(*self._each(rows, None), strict=True)
            self._model.scorer.serve(self._model.lists, "predict_one", X, {"each": each}, ids)
        else:
            for x, _, kwargs in self._each(rows, ids):
                self._model.predict_one(x, **kwargs)

    def _learn(self, rows: Rows, ids: Any) -> None:
        if not self._many:
            for x, y, kwargs in self._each(rows, ids):
                self._model.learn_one(x, y, **kwargs)
        elif (frame := self._frame(rows)) is None:
            X, labels, each = zip(*self._each(rows, None), strict=True)
            self._model.scorer.learn(self._model.lists, X, labels, {"each": each}, ids)
        else:
            columns = {
                "y": rows.y.tolist() if isinstance(rows, Batch) else [row[1] for row in rows]
            }
            columns |= {"w": w} if (w := _column(rows, "w", 1.0)) else {}
            backend = nw.get_native_namespace(frame)
            series = {
                k: nw.new_series(k, v, backend=backend).to_native() for k, v in columns.items()
            }
            if hasattr(frame, "iloc"):  # pandas would align them by index
                series = {name: column.set_axis(frame.index) for name, column in series.items()}
            self._model.learn_many(frame, series.pop("y"), row_ids=ids, **series)


class BatchFeeder(_Feeder):
    """For scikit-learn and adapted models. ``timers`` names features that only time the stream."""

    def __init__(self, model: Any, classes: Any, timers: set[Any]) -> None:
        super().__init__(model)
        self._classes, self._timers = classes, timers
        self._is_tried = not model.scorer.adapter.is_frozen

    @contextmanager
    def _table(self, rows: Rows) -> Iterator[Any]:
        scorer = self._model.scorer
        if isinstance(rows, Batch):
            table = scorer.adapter.without(rows.X, self._timers)
        else:
            table = scorer.adapter.batch_of([row[0] for row in rows], self._timers)
        with scorer.lock, table as X:
            has_dicts = type(X) is list and isinstance(X[0], dict)
            if has_dicts and hasattr(self._model, "estimator") and not scorer.adapter.takes_dicts:
                raise ValueError(
                    "scikit-learn needs the same numeric features in every row. Start the pipeline "
                    "with FeatureHasher, which takes any dict."
                )
            if not self._is_tried:
                # Else a frozen model that cannot read this data would be certified as always wrong.
                self._is_tried = True
                scorer.adapter.require_answer(scorer.model, X)
            yield spare(X) if scorer.adapter.may_edit else X

    def _predict(self, rows: Rows, ids: Any) -> None:
        with self._table(rows) as X:
            self._model.predict(X, row_ids=ids)

    def _learn(self, rows: Rows, ids: Any) -> None:
        from riskcert.sklearn.data import read_labels

        y = rows.y if isinstance(rows, Batch) else read_labels([row[1] for row in rows])
        weights = _column(rows, "w", 1.0)
        given = {"classes": self._classes, "sample_weight": weights and np.array(weights)}
        arguments = {name: value for name, value in given.items() if value is not None}
        with self._table(rows) as X:
            self._model.partial_fit(X, y, row_ids=ids, **arguments)
