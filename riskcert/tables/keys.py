"""From cells to ids and segments, which are text: 17, "17" and a CSV's 17.0 are one name.

No word stands for a missing value here, as NA is Namibia.
"""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from riskcert.tables.arrays import as_names, as_text, present, recode
from riskcert.tables.cells import Chunk


def _names(column: Any, is_untyped: bool) -> Any:
    """The column as text, with null for an empty cell."""
    if pa.types.is_floating(column.type):  # Arrow would write a large id as 1e+15
        whole = pc.equal(column, pc.floor(column))
        digits = as_text(pc.cast(pc.if_else(whole, column, None), pa.int64()))
        return pc.if_else(whole, digits, as_text(column))
    texts = as_names(column)
    if is_untyped:
        texts = pc.utf8_trim_whitespace(texts)
        if pc.any(pc.ends_with(texts, ".0")).as_py():  # pandas writes so a column with a gap
            texts = pc.replace_substring_regex(texts, r"^(-?[0-9]+)\.0$", r"\1")
    empty = pc.equal(pc.binary_length(texts), 0)
    return pc.if_else(empty, None, texts) if pc.any(empty).as_py() else texts


def segments(chunk: Chunk, name: str) -> Any:
    """A dictionary array of names, with null for an empty cell."""
    encoded = chunk.exact(name).dictionary_encode()
    return recode(encoded, _names(encoded.dictionary, name in chunk.untyped).to_pylist())


def ids(chunk: Chunk, name: str, problem: str = "is no id") -> Any:
    """An array of names, none of which may be empty."""
    keys = _names(chunk.exact(name), name in chunk.untyped)
    chunk.require(name, present(keys), problem)
    return keys


def groups(chunk: Chunk, name: str) -> Any:
    return ids(chunk, name, "is no group; every row needs one")
