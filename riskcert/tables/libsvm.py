"""The sparse format of libsvm and SVMlight, through scikit-learn's reader."""

import io
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from riskcert.tables.cells import Chunk
from riskcert.tables.lines import Line
from riskcert.tables.request import Request

_ROW = re.compile(r"\s*[+-]?[\d.][\d.,eE+-]*(\s+(qid|\d+):[^\s:,;]+)*\s*")
_ROWS = 1024  # in a chunk


def _data(line: str) -> str:
    return line.partition("#")[0].strip()


def is_libsvm(head: Sequence[str]) -> bool:
    rows = list(filter(None, map(_data, head)))[:2]
    return all(map(_ROW.fullmatch, rows)) and any(":" in _data(line) for line in head)


def _parse(lines: Sequence[Line]) -> Any:
    from sklearn.datasets import load_svmlight_file

    data = io.BytesIO("\n".join(line for _, line in lines).encode())
    try:
        return load_svmlight_file(data, zero_based=True)  # so that indices stay as written
    except (ValueError, OverflowError) as error:
        if len(lines) > 1:  # find the line at fault
            for line in lines:
                _parse([line])
        raise ValueError(
            f"Line {lines[0][0]:,} is not one label and then pairs of index:value ({error})."
        ) from error


def read_libsvm(numbered: Iterator[Line], request: Request) -> Iterator[Chunk]:
    """The label has no name, so it answers to the first that is wanted; the rest are indices."""
    label, *indices = request.wanted
    if label.isdecimal() or not all(name.isdecimal() for name in indices):
        raise ValueError("A libsvm file has one label, and features that go by their numbers.")
    filled = ((number, data) for number, line in numbered if (data := _data(line)))
    lines = itertools.islice(filled, request.limit)
    while batch := list(itertools.islice(lines, _ROWS)):
        matrix, labels = _parse(batch)
        pairs = list(zip(map(str, matrix.indices.tolist()), matrix.data.tolist(), strict=True))
        rest = [
            {index: value for index, value in pairs[start:end] if math.isfinite(value)}
            for start, end in itertools.pairwise(matrix.indptr.tolist())
        ]
        columns = {label: pa.array(labels)}
        columns |= {index: pa.array([row.pop(index, 0.0) for row in rest]) for index in indices}
        yield Chunk(columns, [number for number, _ in batch], rest=rest, sparse=True)
