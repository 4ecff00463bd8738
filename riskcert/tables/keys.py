"""From cells to ids, segments and times."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from riskcert._numeric import Floats
from riskcert.tables.cells import Chunk, as_text, is_text
from riskcert.tables.classes import exact, recode

_MOMENTS = {
    "dates without a time zone": pa.timestamp("ns"),
    "dates with a time zone": pa.timestamp("ns", "UTC"),
}


def names(chunk: Chunk, name: str) -> Any:
    """The column as text, with null for an empty cell. 17, "17" and a CSV's 17.0 are one name.

    No word stands for a missing value here: NA is Namibia.
    """
    column = exact(chunk, name)
    if pa.types.is_floating(column.type):  # Arrow would write a large id as 1e+15
        whole = pc.equal(column, pc.floor(column))
        digits = as_text(pc.cast(pc.if_else(whole, column, None), pa.int64()))
        return pc.if_else(whole, digits, as_text(column))
    texts = as_text(column)
    if name in chunk.untyped:
        texts = pc.utf8_trim_whitespace(texts)
        if pc.any(pc.ends_with(texts, ".0")).as_py():  # pandas writes so a column with a gap
            texts = pc.replace_substring_regex(texts, r"^(-?[0-9]+)\.0$", r"\1")
    empty = pc.equal(pc.binary_length(texts), 0)
    return pc.if_else(empty, None, texts) if pc.any(empty).as_py() else texts


def segments(chunk: Chunk, name: str) -> Any:
    """`names` as a dictionary array, for a column with few of them."""
    encoded = exact(chunk, name).dictionary_encode()
    distinct = Chunk({name: encoded.dictionary}, untyped=chunk.untyped)
    return recode(encoded, names(distinct, name).to_pylist())


def ids(chunk: Chunk, name: str) -> Any:
    keys = names(chunk, name)
    chunk.require(name, keys.is_valid().to_numpy(zero_copy_only=False), "is no id")
    return keys


def _parse_moments(chunk: Chunk, name: str, form: str | None) -> Any:
    texts = pc.utf8_trim_whitespace(as_text(chunk.columns[name]))
    if form:
        moments = pc.strptime(texts, form, "us", error_is_null=True)
        fits = moments.is_valid().to_numpy(zero_copy_only=False)
        chunk.require(name, fits, f"does not fit --time-format {form!r}")
        return moments
    kind = next((kind for kind in _MOMENTS.values() if _casts(texts[:1], kind)), None)
    if kind is not None and _casts(texts, kind):
        return pc.cast(texts, kind)
    row = next(at for at in range(len(texts)) if not (kind and _casts(texts[at : at + 1], kind)))
    raise chunk.error(
        name,
        row,
        "is not a time. Give numbers, or dates such as 2025-01-31 14:05:00, all with a time zone "
        'or all without; or pass a --time-format such as "%d/%m/%Y %H:%M"',
    )


def _casts(texts: Any, kind: Any) -> bool:
    try:
        pc.cast(texts, kind)
    except pa.ArrowInvalid:
        return False
    return True


def times(chunk: Chunk, name: str, form: str | None) -> tuple[Floats, str]:
    """Numbers in the order of the column's times, and what kind of time it holds."""
    column = chunk.columns[name]
    if is_text(column):
        first = Chunk({name: column[:1]}, chunk.line_of, marks=chunk.marks, done=chunk.done)
        if form or not np.isfinite(first.parse(name)[0][0]):
            column = _parse_moments(chunk, name, form)
    if pa.types.is_date(column.type):
        column = pc.cast(column, pa.timestamp("us"))
    if not pa.types.is_timestamp(column.type):
        return chunk.numbers(name), "numbers"
    chunk.require(name, column.is_valid().to_numpy(zero_copy_only=False), "is not a time")
    microseconds = column.to_numpy().astype("datetime64[us]").astype(float)
    return microseconds, list(_MOMENTS)[column.type.tz is not None]
