"""The forms that a stream may take, cut into steps."""

import itertools
import numbers
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from riskcert.scoring.rows import is_lazy, partitions, table_rows

Row = tuple[Any, ...]
"""``(x, y)``, or ``(x, y, keyword arguments)``."""


class Batch(NamedTuple):
    """Rows that came as a table."""

    X: Any
    y: Any

    def take(self, chosen: Any) -> "Batch":
        """The rows for which ``chosen`` is true."""
        rows = np.flatnonzero(chosen).tolist()
        X = [self.X[row] for row in rows] if isinstance(self.X, list | tuple) else None
        if X is None:
            frame = nw.from_native(self.X, eager_only=True, pass_through=True)
            X = (
                frame[rows].to_native()
                if isinstance(frame, nw.DataFrame)
                else getattr(self.X, "iloc", self.X)[rows]
            )
        return Batch(X, self.y[rows])


def is_table(stream: Any) -> bool:
    """Whether ``stream`` is ``(X, y)``, and not a tuple that happens to hold two rows."""
    return isinstance(stream, tuple) and len(stream) == 2 and not isinstance(stream[0], tuple)


def rows_of(batch: Batch) -> Iterator[Row]:
    return table_rows(*batch)


def _cut(batch: Batch, size: int | None, limit: int | None) -> Iterator[Batch]:
    X, y = batch.X.tocsr() if hasattr(batch.X, "tocsr") else batch.X, np.asarray(batch.y)
    if (rows := X.shape[0] if hasattr(X, "shape") else len(X)) != len(y):
        raise ValueError(f"X has {rows} rows but y has {len(y)}.")
    X, end = getattr(X, "iloc", X), min(len(y), len(y) if limit is None else limit)
    for start in range(0, end, size or max(end, 1)):
        stop = min(start + (size or end), end)
        yield Batch(X[start:stop], y[start:stop])


def open_stream(stream: Any, is_series: bool = False) -> tuple[Iterator[Any], bool]:
    """The stream's items, and whether they are batches rather than rows."""
    if is_table(stream) and is_lazy(stream[0]):
        return itertools.starmap(Batch, partitions(*stream)), True
    if is_table(stream):
        return iter([Batch(*stream)]), True
    if isinstance(stream, type):
        raise TypeError(f"Pass a stream, not its class: {stream.__name__}().")
    items = iter(stream)
    for first in items:
        if is_series and isinstance(first, numbers.Real):
            return (({}, y) for y in itertools.chain([first], items)), False
        if not isinstance(first, tuple | list) or len(first) not in (2, 3):
            raise TypeError(
                "A stream is (X, y), or yields (x, y) rows or (X, y) batches; its first item is "
                f"a {type(first).__name__}."
            )
        items = itertools.chain([first], items)
        if isinstance(first[1], list) or np.ndim(first[1]):
            if np.isscalar(first[0]):
                raise TypeError("These rows start with a number, not with features; pass (X, y).")
            return (Batch(*item) for item in items), True
        break
    return items, False


def batches(items: Iterable[Batch], size: int | None, limit: int | None) -> Iterator[Batch]:
    for batch in items:
        yield from _cut(batch, size, limit)
        if limit is not None and (limit := limit - len(batch.y)) <= 0:
            return


def chunks(rows: Iterator[Row], size: int) -> Iterator[list[Row]]:
    if size == 1:
        return ([row] for row in rows)
    return iter(lambda: list(itertools.islice(rows, size)), [])


def with_delay(
    rows: Iterator[Row], size: int, moment: Any, delay: Any, first_id: int
) -> Iterator[tuple[list[Row], list[Row]]]:
    """Rows to predict, then rows to learn, as river times them; each has its ``row_id``."""
    from river.stream import simulate_qa

    questions: list[Row] = []
    answers: list[Row] = []
    asked = -1
    for index, x, y, *rest in simulate_qa(rows, moment, delay, copy=False):
        is_question = index > asked
        if max(len(questions), len(answers)) >= size or (is_question and answers and size == 1):
            yield questions, answers
            questions, answers = [], []
        asked = max(asked, index)
        kwargs = (rest[0] if rest and rest[0] else {}) | {"row_id": first_id + index}
        (questions if is_question else answers).append((x, y, kwargs))
    yield questions, answers


def length(stream: Any) -> int | None:
    if is_table(stream):
        return None if is_lazy(stream[1]) else len(stream[1])
    return len(stream) if isinstance(stream, list | tuple) else getattr(stream, "n_samples", None)


def classes(stream: Any) -> Any:
    """The labels that can occur, which scikit-learn must know before the first row."""
    if is_table(stream):
        labels = stream[1].drop_duplicates().compute() if is_lazy(stream[1]) else stream[1]
        return np.unique(np.asarray(labels))
    if length(stream):
        return np.unique(np.concatenate([np.ravel(item[1]) for item in stream]))
    if getattr(stream, "task", "") == "Binary classification":
        return [False, True]
    if getattr(stream, "n_classes", None):
        return list(range(stream.n_classes))
    raise ValueError("A scikit-learn classifier must know its labels in advance: pass classes=.")
