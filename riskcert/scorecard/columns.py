"""Columns from NumPy, pandas, polars, Arrow or plain lists, as arrays.

One row's column is a plain value, so that the formulas for a batch serve a single row too.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from riskcert._numeric import Floats, Numeric

Codes: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

NOT_SINGLE = "A class or a segment must be a single value, such as text, a number or a tuple"


def native(value: Any) -> Any:
    """A NumPy scalar, or an array or tensor of one entry, as the Python value that it equals."""
    is_single = getattr(value, "shape", None) in ((), (1,))
    return value.item() if is_single and not isinstance(value, np.datetime64) else value


def is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA has no truth value
        return True
    except ValueError:  # nor has an array, which is a value like any other to a user's metric
        return False


def number(name: str, value: Any) -> float:
    """``value`` as a float, and NaN if it is missing."""
    try:
        return math.nan if is_missing(value) else float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{name} must be a number; got {value!r}.") from None


def sized(name: str, column: Any) -> Any:
    """``column`` in a form that has a length, and one dimension if it is a matrix of one column."""
    if isinstance(column, str | bytes | Mapping) or not np.iterable(column):
        raise ValueError(f"{name} must be a column of values; for one row, call update.")
    if isinstance(column, np.ma.MaskedArray):
        column = np.where(np.ma.getmaskarray(column), np.array(None), column.data)
    if len(shape := getattr(column, "shape", ())) > 1:
        if shape[1:] != (1,):
            raise ValueError(f"{name} must be one column; got the shape {tuple(shape)}.")
        return np.asarray(column)[:, 0]
    return column if hasattr(column, "__len__") else list(column)


def numbers(name: str, column: Any) -> Floats:
    """A column as floats, with NaN where it is missing."""
    try:
        return np.asarray(column, dtype=float)
    except (TypeError, ValueError, OverflowError):
        return np.array([number(f"Row {i}: {name}", v) for i, v in enumerate(entries(column))])


def entries(column: Any) -> NDArray[Any]:
    """A column's values. A list's keep their own types, where NumPy would turn all into text."""
    if isinstance(column, list | tuple):
        return np.fromiter(column, object, len(column))
    return np.asarray(column)


class Factor(NamedTuple):
    """A column as indices into its distinct values, which are in order of first appearance."""

    codes: Numeric
    values: list[Hashable]

    def first_rows(self) -> list[int]:
        highest = np.maximum.accumulate(np.atleast_1d(self.codes))
        return list(highest.searchsorted(np.arange(len(self.values))).tolist())

    def missing(self) -> Numeric:
        marks = [is_missing(value) for value in self.values]
        return self.mapped(marks) if any(marks) else False

    def mapped(self, to: list[Any]) -> Numeric:
        return to[self.codes] if type(self.codes) is int else np.array(to).take(self.codes)


def if_any(mask: Numeric) -> Numeric:
    """False for a mask of no rows, so that what follows from it stays a constant."""
    return mask if not isinstance(mask, np.ndarray) or mask.any() else False


def negated(mask: Numeric) -> Numeric:
    return ~mask if isinstance(mask, np.ndarray) else not mask


def picked(mask: Numeric, *columns: Numeric) -> tuple[Numeric, ...] | None:
    """The columns at the rows of ``mask``, or None if there are none. Constants stay constants."""
    if not isinstance(mask, np.ndarray):
        return columns if mask else None
    count = np.count_nonzero(mask)
    if count in (0, len(mask)):
        return columns if count else None
    (at,) = mask.nonzero()
    return tuple(c.take(at) if isinstance(c, np.ndarray) else c for c in columns)


def runs(codes: Codes) -> tuple[Codes, Codes]:
    """The stable order that brings equal codes together, and where each run of them starts."""
    # NumPy sorts integers of up to 16 bits in linear time.
    small = (codes + 1).astype(np.min_scalar_type(int(codes.max()) + 1))
    order = small.argsort(kind="stable")
    return order, run_starts(small.take(order))


def run_starts(codes: Codes) -> Codes:
    return np.concatenate(([True], codes[1:] != codes[:-1])).nonzero()[0]


def by_code(codes: Numeric) -> Iterator[tuple[int, Any]]:
    """Each code that occurs, with the index of its rows."""
    if not isinstance(codes, np.ndarray):
        yield codes, slice(None)
        return
    order, starts = runs(codes)
    yield from zip(codes[order[starts]].tolist(), np.split(order, starts[1:]), strict=True)


def factor(column: Any) -> Factor:
    """A column of labels or segments, with equal values found at the speed of Arrow."""
    if hasattr(column, "factorize"):  # pandas, whose intervals and periods Arrow would unpack
        codes, distinct = column.factorize(use_na_sentinel=False)
        return Factor(codes, list(map(native, distinct)))
    if isinstance(column, list | tuple):
        return _factor_objects(column)
    if isinstance(column, np.ndarray) and column.dtype.kind in "biu":
        # Two classes are the usual case, and are told apart by comparing.
        is_second = column != column[0]
        both = column[[0, is_second.argmax()]].tolist()
        if not (is_second & (column != both[1])).any():
            return Factor(is_second.astype(np.intp), list(dict.fromkeys(both)))
    import pyarrow as pa

    is_objects = str(getattr(column, "dtype", "")).lower() == "object"
    if hasattr(column, "__arrow_c_stream__") and not is_objects:
        array = pa.chunked_array(column).combine_chunks()
    elif isinstance(column, pa.Array):
        array = column
    elif (values := entries(column)).dtype.kind in "biufU":
        array = pa.array(values.astype(float) if values.dtype.kind == "f" else values)
    else:
        return _factor_objects(values.tolist() if values.dtype == object else list(values))
    if pa.types.is_null(array.type):
        return Factor(np.zeros(len(array), np.intp), [None])
    if array.null_count and not pa.types.is_integer(array.type):
        array = array.dictionary_encode()  # given a code of its own, a null string would be ""
    if pa.types.is_dictionary(array.type):
        codes, used = factor(array.indices)
        known = array.dictionary
        return Factor(codes, [None if at is None else known[at].as_py() for at in used])
    encoded = array.dictionary_encode(null_encoding="encode")
    return Factor(encoded.indices.to_numpy().astype(np.intp), encoded.dictionary.to_pylist())


def _factor_objects(values: Sequence[Any]) -> Factor:
    if hasattr(values[0], "shape"):  # tensors are equal by value, but hashed by identity
        values = list(map(native, values))
    index: dict[Hashable, int] = defaultdict(itertools.count().__next__)
    try:
        codes = np.fromiter(map(index.__getitem__, values), np.intp, len(values))
    except TypeError as error:
        raise ValueError(f"{NOT_SINGLE} ({error}).") from None
    return Factor(codes, list(map(native, index)))
