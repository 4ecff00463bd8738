"""The user's table as the rows that ``run`` trains on.

A file's labels are read once beforehand, which finds its classes and spares a wasted run on a
sorted table. A pipe can be read only once, so its labels are watched as the run goes.
"""

import itertools
from argparse import Namespace
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

import numpy as np

from riskcert.cli.shared import reading_options
from riskcert.logged.rows import segments_of
from riskcert.tables import Chunk, Classes, find_files, keys, read_files
from riskcert.tables.columns import UNNAMED
from riskcert.tables.order import LabelOrder
from riskcert.tables.times import as_seconds, read_times, require_dates

Result = TypeVar("Result")

_MAX_CLASSES = 200
_REMEDY = (
    "A learner would score well by repeating the last label, and the bound would say nothing about "
    "new rows. Pass --shuffle, or --keep-order if the rows really arrived in this order."
)


class _Row(dict[str, Any]):
    """Features that carry their segment, group and time, even if those columns were dropped."""

    tags: dict[str, Any]

    @classmethod
    def of(cls, features: dict[str, Any], tags: dict[str, Any]) -> "_Row":
        row = cls(features)
        row.tags = tags
        return row

    def copy(self) -> "_Row":
        return self.of(self, self.tags)


def tag_of(name: str, row: Any) -> Any:
    return row.tags[name]


def _tags(args: Namespace, chunk: Chunk) -> dict[str, Any]:
    """A column for each of ``by``, ``group`` and ``moment`` that was asked for."""
    tags = {}
    if args.by:
        columns = [keys.segments(chunk, name) for name in dict.fromkeys(args.by)]
        tags["by"] = segments_of(columns).objects()
    if args.group:
        tags["group"] = keys.groups(chunk, args.group).to_pylist()
    if args.time:
        times = read_times(chunk, args.time, args.time_format)
        require_dates(chunk, args.time, times.kinds, args.time_format)
        tags["moment"] = [datetime.fromtimestamp(each, UTC) for each in as_seconds(times.values)]
    return tags


class _Labels:
    """Reads the target from each chunk of one pass, and keeps what the labels have shown."""

    def __init__(self, args: Namespace, classify: bool) -> None:
        self.target = args.target or UNNAMED
        self._classify = classify
        self._listed = args.classes
        named = [name for name in (args.positive, *args.classes) if name]
        self._classes = Classes(self.target, args.classes_as, named)
        self.places: dict[str, int] = {}
        """A number for each class."""
        self.order = LabelOrder(classify)
        self.count = 0

    def read(self, chunk: Chunk) -> list[Any]:
        if self._classify:
            labels, watched = self._read_classes(chunk)
        else:
            labels = watched = chunk.numbers(self.target)
        self.order.watch(watched)
        self.count += len(chunk)
        return list(labels.tolist())

    def _read_classes(self, chunk: Chunk) -> tuple[Any, Any]:
        """Each row's class, and its number."""
        column = self._classes.labels(chunk)
        names = column.dictionary.to_pylist()
        rows = column.indices.to_numpy()
        if self._listed:
            known = np.array([name in self._listed for name in names])
            chunk.require(self.target, known[rows], "is not among --classes")
        places = [self.places.setdefault(name, len(self.places)) for name in names]
        if len(self.places) > _MAX_CLASSES:
            raise ValueError(
                f"{self.target or 'The label'!r} has too many values ({len(self.places):,}) to be "
                "a class. For a regression, bound the loss in the target's units, such as --cap 10 "
                "or --eps 1."
            )
        return np.array(names, object)[rows], np.array(places)[rows]


class _Batch(NamedTuple):
    features: list[dict[str, Any]]
    labels: list[Any]
    sparse: bool


class TableRows:
    """Pairs of features and a label. Classes are text, because learners sort their labels."""

    def __init__(self, args: Namespace, classify: bool) -> None:
        self.files = find_files(args.data)
        self.is_pipe = any(file.is_pipe for file in self.files)
        self.is_surveyed = False
        """Whether all the labels were read beforehand."""
        self._args = args
        self._limit = None if args.shuffle else args.rows
        self._labels = _Labels(args, classify)
        self._not_features = [self._labels.target, *args.drop, *filter(None, [args.time])]
        self._is_read = False
        self._known = self._labels if self.is_pipe else self._survey(classify)
        if not self.is_pipe:
            self.check_order()
        batches = self._batches()
        first = next(batches)
        self.sparse = first.sparse
        self._unread = itertools.chain([first], batches)

    @property
    def classes(self) -> list[str]:
        return sorted({*self._known.places, *self._args.classes})

    def _read(self, wanted: list[str], use: Callable[[Chunk], Result], **options: Any) -> Any:
        return read_files(self.files, wanted, use, **options, **reading_options(self._args))

    def _survey(self, classify: bool) -> _Labels:
        def labels_up_to(limit: int | None) -> _Labels:
            labels = _Labels(self._args, classify)
            for _ in self._read(self._not_features, labels.read, limit=limit):
                pass
            return labels

        try:
            labels = labels_up_to(None)
        except ValueError:
            if self._limit is None:
                raise
            return labels_up_to(self._limit)  # the run may end before the fault
        self.is_surveyed = True
        return labels

    def _batch(self, chunk: Chunk) -> _Batch:
        features: list[Any] = chunk.features(self._not_features)
        if tags := _tags(self._args, chunk):
            each_row = (
                dict(zip(tags, row, strict=True)) for row in zip(*tags.values(), strict=True)
            )
            features = list(map(_Row.of, features, each_row))
        return _Batch(features, self._labels.read(chunk), chunk.sparse)

    def _batches(self) -> Iterator[_Batch]:
        args = self._args
        wanted = [*self._not_features, *args.by, *filter(None, [args.group])]
        yield from self._read(wanted, self._batch, others=True, limit=self._limit)
        self._is_read = self._labels.count != self._limit

    def __iter__(self) -> Iterator[tuple[dict[str, Any], Any]]:
        for features, labels, _ in self._unread:
            yield from zip(features, labels, strict=True)

    def check_order(self) -> None:
        """Refuse a table that is sorted by its label, as far as its labels have been read."""
        if self._args.shuffle or self._args.keep_order:
            return
        label = repr(self._known.target) if self._known.target else "its label"
        if finding := self._known.order.finding():
            raise ValueError(f"The table looks sorted by {label}: {finding}. {_REMEDY}")
        if self._known.order.is_constant and not (self.is_surveyed or self._is_read):
            raise ValueError(
                f"The run stopped before the label ever changed, so the table may be sorted by "
                f"{label}. {_REMEDY}"
            )
