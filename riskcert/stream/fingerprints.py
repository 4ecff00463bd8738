"""64-bit fingerprints of rows, made from their values, and the same in every process.

Numbers count to single precision, so 1, 1.0 and both widths of a float agree; a row with a large
number, such as a timestamp, keeps them all. Saved guards hold fingerprints, so a change here needs
a migration.
"""

import functools
import math
import numbers
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise, repeat, starmap
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest as digest

_LARGE = 2.0**24  # from here on, single precision merges whole numbers
_WIDEST_DENSE = 4096
_DEEPEST = 8
_NUMBERS: Any = (float, int, np.bool_, numbers.Real)


def _bytes(value: Any, depth: int = 0) -> bytes:
    """One cell. Any object counts by its attributes, and never by its address."""
    if isinstance(value, str):
        return b"s" + value.encode(errors="surrogatepass")
    if isinstance(value, _NUMBERS):
        if value != value:
            return b""
        if abs(value) < _LARGE:
            return struct.pack("<cf", b"n", value + 0.0)
        return b"N" + (b"%d" % value if value % 1 == 0 else struct.pack("<d", value))
    if value is None or depth > _DEEPEST:
        return b""
    if isinstance(value, bytes):
        return b"b" + value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return b"a%d" % matrix_keys(value.reshape(1, -1))[0]
    if hasattr(value, "items"):
        cells = (_bytes(name) + b"\0" + _bytes(cell, depth + 1) for name, cell in value.items())
        return b"{%d" % digest(b"\1".join(sorted(cells)))
    if isinstance(value, set | frozenset):
        return b"{%d" % digest(b"\1".join(sorted(_bytes(cell, depth + 1) for cell in value)))
    if isinstance(value, list | tuple):
        if value and type(value[0]) in (float, int):
            with suppress(TypeError, ValueError, OverflowError):
                return _bytes(np.array(value, float))
        return b"[%d" % digest(b"\1".join([_bytes(cell, depth + 1) for cell in value]))
    if hasattr(value, "tolist"):
        return _bytes(value.tolist(), depth + 1)
    try:
        # What pickle would store: the arguments and state that make up the object.
        _, *parts = value.__reduce_ex__(2)
    except (TypeError, AttributeError):
        parts = []
    return _bytes([list(p) if hasattr(p, "__next__") else p for p in parts], depth + 1)


@functools.lru_cache(maxsize=256)
def _layout(names: tuple[Any, ...]) -> tuple[Callable[[Any], Any], list[Any], int]:
    """For rows with these features: how to take their values in a fixed order, and a seed."""
    spelt = {name: _bytes(name) for name in names}
    order = sorted(names, key=spelt.__getitem__)
    values = itemgetter(*order) if len(order) > 1 else lambda x: tuple(x.values())
    packers = [struct.Struct(f"<{len(order)}{width}").pack for width in "fd"]
    return values, packers, digest(b"\0".join(sorted(spelt.values())))


def numeric_key(x: Any) -> int | None:
    """The key of a dict of numbers, and ``None`` for any other row."""
    if not isinstance(x, dict):
        return None
    values, packers, seed = _layout(tuple(x))
    cells = values(x)
    try:
        return digest(packers[math.hypot(*cells) >= _LARGE](*cells), seed)
    except (TypeError, OverflowError):
        return None


def row_key(x: Any) -> int:
    """The key of a row of any kind."""
    if (key := numeric_key(x)) is not None:
        return key
    if not isinstance(x, dict):
        return digest(_bytes(x))
    values, _, seed = _layout(tuple(x))
    cells = values(x)
    if np.ndarray in map(type, cells):
        # Older NumPy reads an array of one number as that number, and keys must outlive an upgrade.
        plain = {k: v.item() if type(v) is np.ndarray and v.size == 1 else v for k, v in x.items()}
        if (key := numeric_key(plain)) is not None:
            return key
    return digest(b"\1".join(map(_bytes, cells)), seed)


@functools.lru_cache(maxsize=1024)
def label_key(y: Any) -> int:
    """Equal labels, such as 1, 1.0 and True, get equal keys. It also serves for a row's id."""
    return digest(_bytes(y))


def _each_row(matrix: NDArray[Any], width: str, seed: int) -> list[int]:
    packed = np.ascontiguousarray(matrix, width)
    rows = packed.view(f"V{packed.itemsize * packed.shape[1]}").ravel().tolist()
    return list(map(digest, rows, repeat(seed)))


def matrix_keys(matrix: NDArray[Any], seed: int = 0) -> list[int]:
    """Keys for the rows of a numeric array."""
    if not matrix.size:
        return [seed] * len(matrix)
    if matrix.dtype.kind == "b" or np.abs(matrix).max() < _LARGE / matrix.shape[1]:
        return _each_row(matrix, "<f4", seed)
    with np.errstate(over="ignore"):
        large = np.hypot.reduce(np.abs(matrix.astype(float)), axis=1) >= _LARGE
        both = zip(_each_row(matrix, "<f4", seed), _each_row(matrix, "<f8", seed), strict=True)
    return [keys[is_large] for keys, is_large in zip(both, large.tolist(), strict=True)]


def sparse_keys(matrix: Any) -> list[int]:
    """Keys for a sparse matrix's rows: those of its dense form, unless that is very wide."""
    sparse = matrix.tocsr()
    if sparse.shape[1] <= _WIDEST_DENSE:
        pieces = (sparse[at : at + 256].toarray() for at in range(0, sparse.shape[0], 256))
        return [key for piece in pieces for key in matrix_keys(piece)]
    if not sparse.has_canonical_format:
        (sparse := sparse.copy()).sum_duplicates()
    cells = np.empty(sparse.nnz, [("column", "<i8"), ("value", "<f4")])
    cells["column"], cells["value"] = sparse.indices, sparse.data
    packed, ends = cells.tobytes(), (sparse.indptr.astype(np.int64) * cells.itemsize).tolist()
    return [digest(packed[start:end]) for start, end in pairwise(ends)]


def named_keys(names: Sequence[Any], matrix: NDArray[Any]) -> list[int]:
    """The keys that the rows of a numeric table would get as dicts."""
    values, _, seed = _layout(tuple(names))
    order = values({name: at for at, name in enumerate(names)})
    return matrix_keys(matrix[:, list(order)], seed)


def cell_keys(x: Any) -> list[int]:
    """A key for each cell that is not zero: its feature's in the top half, its value's below."""
    pairs: Iterable[Any] = [(None, x)]
    if isinstance(x, Mapping):
        pairs = x.items()
    elif isinstance(x, list | tuple):
        pairs = [(at, cell) for at, cell in enumerate(x) if type(cell) is not float or cell]
    try:
        keys = list(starmap(_known_cell_key, pairs))
    except TypeError:  # a cell cannot be hashed
        keys = list(starmap(_cell_key, pairs))
    return list(filter(None, keys))


def _cell_key(name: Any, value: Any) -> int:
    cell = _bytes(value)
    return 0 if cell == b"n\0\0\0\0" else label_key(name) >> 32 << 32 | digest(cell) >> 32


_known_cell_key = functools.lru_cache(maxsize=1024)(_cell_key)
