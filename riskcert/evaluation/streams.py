"""The forms that a stream may take, cut into steps."""

import itertools
import numbers
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from riskcert.stream.classes import distinct
from riskcert.stream.rows import is_lazy, partitions, picked, size_of, table_rows

Row = tuple[Any, ...]
"""``(x, y)``, or ``(x, y, keyword arguments)``."""


class Batch(NamedTuple):
    """Rows that came as a table."""

    X: Any
    y: Any
    ids: list[Any] | None = None

    def take(self, rows: list[int], ids: list[Any] | None = None) -> "Batch":
        return Batch(picked(self.X, rows), np.asarray(self.y)[rows], ids)


Rows = list[Row] | Batch
Step = tuple[Rows | None, Rows | None]
"""What to predict, and then what to learn."""


def count(rows: Rows) -> int:
    return len(rows.y if isinstance(rows, Batch) else rows)


def is_table(stream: Any) -> bool:
    """Whether ``stream`` is ``(X, y)``, and not a tuple that happens to hold two rows."""
    return isinstance(stream, tuple) and len(stream) == 2 and not isinstance(stream[0], tuple)


def rows_of(batch: Batch) -> Iterator[Row]:
    rows = table_rows(batch.X, batch.y)
    if batch.ids is None:
        return rows
    return ((*row, {"row_id": row_id}) for row, row_id in zip(rows, batch.ids, strict=True))


def _cut(batch: Batch, size: int | None, limit: int | None) -> Iterator[Batch]:
    X, y = batch.X.tocsr() if hasattr(batch.X, "tocsr") else batch.X, np.asarray(batch.y)
    if (rows := size_of(X)) != len(y):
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
            return (Batch(X, y) for X, y in items), True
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


def _regrouped(rows: list[Row]) -> Iterator[Batch]:
    for _, run in itertools.groupby((row[2] for row in rows), lambda place: id(place["batch"])):
        places = list(run)
        yield places[0]["batch"].take([p["at"] for p in places], [p["row_id"] for p in places])


def batches_with_delay(
    source: Iterable[Batch], size: int, moment: Any, delay: Any, first_id: int
) -> Iterator[Step]:
    """`with_delay` for tables, whose rows go on as tables of the same kind."""
    rows = (
        (x, y, {"batch": batch, "at": at})
        for batch in source
        for at, (x, y) in enumerate(rows_of(batch))
    )
    for questions, answers in with_delay(rows, size, moment, delay, first_id):
        yield from ((batch, None) for batch in _regrouped(questions))
        yield from ((None, batch) for batch in _regrouped(answers))


def length(stream: Any) -> int | None:
    if is_table(stream):
        return None if is_lazy(stream[1]) else len(stream[1])
    return len(stream) if isinstance(stream, list | tuple) else getattr(stream, "n_samples", None)


def classes(stream: Any) -> Any:
    """The labels that can occur, which scikit-learn must know before the first row."""
    if is_table(stream):
        labels = stream[1].drop_duplicates().compute() if is_lazy(stream[1]) else stream[1]
        return distinct(labels)
    if length(stream):
        return distinct(np.concatenate([np.ravel(item[1]) for item in stream]))
    if getattr(stream, "task", "") == "Binary classification":
        return [False, True]
    if getattr(stream, "n_classes", None):
        return list(range(stream.n_classes))
    raise ValueError("A scikit-learn classifier must know its labels in advance: pass classes=.")
