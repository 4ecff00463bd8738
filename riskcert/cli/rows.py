"""The user's table as the rows that ``run`` trains on."""

import itertools
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

from riskcert.cli.shared import reading_options
from riskcert.logged.feeding import value_of
from riskcert.scorecard import MISSING
from riskcert.tables import Chunk, Classes, find_files, keys, read_files
from riskcert.tables.classes import is_fraction
from riskcert.tables.columns import UNNAMED
from riskcert.tables.order import LabelOrder

_MAX_CLASSES = 200
_REMEDY = (
    "A learner would score well by repeating the last label, and the bound would say nothing about "
    "new rows. Pass --shuffle, or --keep-order if the rows really arrived in this order."
)


class _Row(dict[str, Any]):
    """Features that carry their segment as it was written, even if its column was dropped."""

    segment: str | None

    @classmethod
    def of(cls, features: dict[str, Any], segment: str | None) -> "_Row":
        row = cls(features)
        row.segment = segment
        return row

    def copy(self) -> "_Row":
        return self.of(self, self.segment)


def segment_of(row: Any) -> Any:
    return MISSING if row.segment is None else value_of(row.segment)


class TableRows:
    """Pairs of features and a label. Classes are text, because learners sort their labels."""

    def __init__(self, args: Namespace, classify: bool) -> None:
        self.files = find_files(args.data)
        self.is_pipe = any(file.is_pipe for file in self.files)
        self._args, self._classify, self._target = args, classify, args.target or UNNAMED
        self._wanted = [self._target, *args.drop]
        self._classes = Classes(
            self._target, args.classes_as, list(filter(None, [args.positive, *args.classes]))
        )
        self._places: dict[str, int] = {}
        self._order, self._finished = LabelOrder(classify), False
        if not self.is_pipe:
            self._survey()
        self._chunks = self._read()
        first = next(self._chunks)
        self.sparse, self._chunks = first[2], itertools.chain([first], self._chunks)

    @property
    def classes(self) -> list[str]:
        return sorted({*self._places, *self._args.classes})

    def _survey(self) -> None:
        """Read the labels alone, which is quick and spares a wasted run."""
        args, rows = self._args, 0
        try:
            for labels in read_files(
                self.files, self._wanted, self._labels, **reading_options(args)
            ):
                rows += len(labels)
        except ValueError:
            if args.shuffle or args.rows is None or rows < args.rows:  # else the run ends before it
                raise
        self._finished = True
        self.check_order()

    def _labels(self, chunk: Chunk) -> Any:
        if not self._classify:
            labels = watched = chunk.numbers(self._target)
        else:
            column = self._classes.labels(chunk)
            names, rows = column.dictionary.to_pylist(), column.indices.to_numpy()
            if listed := self._args.classes:
                known = np.array([name in listed for name in names])
                chunk.require(self._target, known[rows], "is not among --classes")
            places = [self._places.setdefault(name, len(self._places)) for name in names]
            if len(self._places) > _MAX_CLASSES or sum(map(is_fraction, self._places)) > 10:
                raise ValueError(
                    f"{self._target or 'The label'!r} has too many values ({len(self._places):,}) "
                    "to be a class. For a regression, bound the loss in the target's units, such "
                    "as --cap 10 or --eps 1."
                )
            labels, watched = np.array(names, object)[rows], np.array(places)[rows]
        if not self._finished:
            self._order.watch(watched)
        return labels

    def _read(self) -> Iterator[tuple[list[dict[str, Any]], list[Any], bool]]:
        by = self._args.by

        def rows(chunk: Chunk) -> tuple[list[dict[str, Any]], list[Any], bool]:
            features: list[Any] = chunk.features(self._wanted)
            if by:
                features = list(map(_Row.of, features, keys.segments(chunk, by).to_pylist()))
            return features, self._labels(chunk).tolist(), chunk.sparse

        options, wanted = reading_options(self._args), [*self._wanted, *[by] * bool(by)]
        yield from read_files(self.files, wanted, rows, others=True, **options)
        self._finished = True

    def __iter__(self) -> Iterator[tuple[dict[str, Any], Any]]:
        for features, labels, _ in self._chunks:
            yield from zip(features, labels, strict=True)

    def check_order(self) -> None:
        """Refuse a table that is sorted by its label. A pipe's can be checked only once read."""
        if self._args.shuffle or self._args.keep_order:
            return
        label = repr(self._target) if self._target else "its label"
        if finding := self._order.finding():
            raise ValueError(f"The table looks sorted by {label}: {finding}. {_REMEDY}")
        if self._order.is_constant and not self._finished:
            raise ValueError(
                f"The run stopped before the label ever changed, so the table may be sorted by "
                f"{label}. {_REMEDY}"
            )
