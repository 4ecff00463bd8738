"""Arrow has many types for text and for numbers. These functions reduce them to a few.

A cell's result never depends on the cells beside it, so a table reads the same in any chunks.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from riskcert.tables.columns import composed
from riskcert.tables.request import MAX_DEPTH

TOO_DEEP = f"Lists and objects are nested deeper than the limit of {MAX_DEPTH} levels."


def is_text(column: Any) -> bool:
    """Whether it holds text, perhaps as a dictionary."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def present(column: Any) -> NDArray[np.bool_]:
    mask: NDArray[np.bool_] = column.is_valid().to_numpy(zero_copy_only=False)
    return mask


def shortest(number: Decimal) -> str:
    """The number with no exponent and no needless zeros."""
    if number == int(number):
        return str(int(number))
    return f"{number:f}".rstrip("0")


def _unwrapped(value: Any) -> Any:
    """A list of one value stands for that value, as in a batch of one; an empty list for none."""
    while isinstance(value, list) and len(value) <= 1:
        value = next(iter(value), None)
    return value


def _text(value: Any) -> str | None:
    value = _unwrapped(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Decimal) and value.is_finite():
        return shortest(value)
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    if isinstance(value, float) and str(value)[-4:-3] == "." and abs(value) > 1:
        return f"{value}0"  # beside text with decimal commas, 1.234 would read as a thousand
    return str(value)


def as_text(column: Any) -> Any:
    with suppress(pa.ArrowException):  # Arrow is quick, but has no text for every value
        if pa.types.is_decimal(column.type):  # it would write 17.000, and 0E-9
            return pc.cast(pc.cast(column, pa.int64()), pa.string())
        if not isinstance(column.type, pa.BaseExtensionType):
            return pc.cast(column, pa.string())
    return pa.array(map(_text, column.to_pylist()), pa.string())


def as_names(column: Any) -> Any:
    """The column as text in which equal letters are equal bytes."""
    texts = as_text(column)
    if pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        return texts
    return pa.array([text and composed(text) for text in texts.to_pylist()], pa.string())


def _check_depth(values: Sequence[Any]) -> None:
    for _ in range(MAX_DEPTH + 1):
        if {list, dict}.isdisjoint(map(type, values)):
            return
        lists = [value for value in values if isinstance(value, list)]
        objects = [value.values() for value in values if isinstance(value, dict)]
        values = [item for items in (*lists, *objects) for item in items]
    raise ValueError(TOO_DEEP)


def column_of(values: Sequence[Any]) -> Any:
    """An Arrow array of Python values. If their types are mixed, they become text."""
    _check_depth(values)
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(values, from_pandas=True)
    values = list(map(_unwrapped, values))
    if not any(isinstance(value, list) for value in values):
        return pa.array(map(_text, values), pa.string())
    lists = (value if isinstance(value, list) else [value] for value in values)
    return pa.array([list(map(_text, items)) for items in lists], pa.list_(pa.string()))


def unpacked(column: Any) -> Any:
    """The column's values, out of any dictionary and any lists of one."""
    if pa.types.is_dictionary(column.type):
        return unpacked(column.dictionary).take(column.indices)
    if is_text(column):
        return pc.cast(column, pa.string())
    if pa.types.is_nested(column.type):
        return column_of(list(map(_unwrapped, column.to_pylist())))
    return column


def holds_several(column: Any) -> NDArray[np.bool_]:
    """Which cells are objects, or lists of several values."""
    values = map(_unwrapped, column.to_pylist())
    return np.array([isinstance(value, list | dict) for value in values], bool)


def codes(encoded: Any) -> Any:
    """Each row's place in its dictionary, or -1 if it is missing."""
    return encoded.indices.fill_null(-1).to_numpy()


def recode(encoded: Any, names: list[str | None]) -> Any:
    """A dictionary array with ``names`` for its entries, which may repeat or be ``None``."""
    merged = pa.array(names, pa.string()).dictionary_encode()
    if merged.null_count == 0 and len(merged.dictionary) == len(names):
        return pa.DictionaryArray.from_arrays(encoded.indices, merged.dictionary, safe=False)
    return merged.take(encoded.indices)
