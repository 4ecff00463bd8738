"""64-bit fingerprints of rows that are the same in every process.

Saved guards hold them, so a change here needs a migration.
"""

import functools
import numbers
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np
import orjson
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

Keys: TypeAlias = NDArray[np.uint64]

digest = xxh3_64_intdigest
_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_SERIALIZE_NUMPY
_NUMBERS = (int, float, np.bool_, numbers.Number)
_CHUNK = 1 << 15  # cells mixed at a time, to stay in the processor's cache


def _simplified(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "items"):
        return dict(value.items())
    return sorted(map(repr, value)) if isinstance(value, set | frozenset) else repr(value)


def encode(x: Any) -> bytes:
    """The row's content, whatever the order of its keys."""
    try:
        return orjson.dumps(x, _simplified, _OPTIONS)
    except TypeError:
        pass
    try:
        return orjson.dumps(x, _simplified, _OPTIONS | orjson.OPT_NON_STR_KEYS)
    except TypeError:  # tuples as keys, or huge integers
        return ascii(sorted(x.items(), key=repr) if isinstance(x, dict) else x).encode()


def content_key(content: int | dict[Any, Any]) -> int:
    """The key of a row that is held as its key already, or as a copy."""
    return content if type(content) is int else digest(encode(content))


def content_keys(contents: Sequence[Any]) -> Keys:
    """`content_key` for many rows, with no Python call for each in the common case."""
    keys: Iterable[int] = map(content_key, contents)
    if set(map(type, contents)) == {dict}:
        with suppress(TypeError):
            keys = list(
                map(digest, map(orjson.dumps, contents, repeat(_simplified), repeat(_OPTIONS)))
            )
    return np.fromiter(keys, np.uint64, len(contents))


def label_key(y: Any) -> int:
    """Equal labels, such as 1, 1.0 and True, get equal keys."""
    # Python's hash is stable across processes for numbers, and for nothing else.
    if isinstance(y, _NUMBERS):
        return hash(y) & 0xFFFF_FFFF_FFFF_FFFF
    return digest(str(y).encode(errors="replace"))


def labelled_key(content: int | dict[Any, Any], y: Any) -> int:
    """What the guard knows a row by. ``content`` is as for `content_key`."""
    return content_key(content) ^ label_key(y)


def row_keys(rows: Iterable[Any]) -> Keys:
    return np.fromiter(map(digest, map(encode, rows)), np.uint64)


def label_keys(y: NDArray[Any]) -> Keys:
    """`label_key` for each label."""
    if y.dtype.kind == "b" or (y.dtype.kind in "iu" and 0 <= y.min() <= y.max() < 1 << 60):
        return y.astype(np.uint64)
    return np.array(list(map(label_key, y.tolist())), dtype=np.uint64)


def _mixed(z: Keys) -> Keys:
    """The finishing step of Steele, Lea and Flood's SplitMix64. It maps 0 to 0."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def _column_weights(columns: NDArray[Any]) -> Keys:
    return _mixed(columns.astype(np.uint64) + np.uint64(1)) | np.uint64(1)


@functools.lru_cache(maxsize=4)
def _dense_weights(width: int) -> Keys:
    return _column_weights(np.arange(width))


def _folded(values: NDArray[Any]) -> Keys:
    # Round numbers have all their information in the high bits, which a product would push out.
    bits = values.astype(np.float64, copy=False).view(np.uint64)
    folded = bits >> np.uint64(32)
    folded ^= bits
    return folded


def matrix_keys(matrix: Any) -> Keys:
    """Keys for the rows of a numeric array or a sparse matrix; both forms of a row agree."""
    if hasattr(matrix, "tocsr"):
        sparse = matrix.tocsr()
        sums = np.zeros(len(sparse.data) + 1, np.uint64)
        np.cumsum(_folded(sparse.data) * _column_weights(sparse.indices), out=sums[1:])
        return _mixed(np.diff(sums[sparse.indptr]))
    weights, step = _dense_weights(matrix.shape[1]), max(_CHUNK // max(matrix.shape[1], 1), 1)
    parts = [_folded(matrix[i : i + step]) @ weights for i in range(0, len(matrix), step)]
    return _mixed(parts[0] if len(parts) == 1 else np.concatenate(parts))
