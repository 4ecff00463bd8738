"""The rows that a version 1 wrapper knew, by that version's fingerprints."""

import numbers
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest as digest


def _simplified(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "items"):
        return dict(value.items())
    return sorted(map(repr, value)) if isinstance(value, set | frozenset) else repr(value)


def _row_key(x: Any) -> int:
    import orjson

    options = orjson.OPT_SORT_KEYS | orjson.OPT_SERIALIZE_NUMPY
    for more in (0, orjson.OPT_NON_STR_KEYS):
        try:
            return digest(orjson.dumps(x, _simplified, options | more))
        except TypeError:
            pass
    return digest(ascii(sorted(x.items(), key=repr) if isinstance(x, dict) else x).encode())


def _label_key(y: Any) -> int:
    if isinstance(y, np.bool_ | numbers.Number):
        return hash(y) & 0xFFFF_FFFF_FFFF_FFFF
    return digest(str(y).encode(errors="replace"))


def _mixed(z: Any) -> Any:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def _matrix_keys(matrix: Any) -> list[int]:
    from scipy.sparse import csr_array

    sparse = csr_array(matrix)
    bits = sparse.data.astype(np.float64).view(np.uint64)
    weights = _mixed(sparse.indices.astype(np.uint64) + np.uint64(1)) | np.uint64(1)
    sums = np.zeros(len(bits) + 1, np.uint64)
    np.cumsum((bits ^ (bits >> np.uint64(32))) * weights, out=sums[1:])
    return list(_mixed(np.diff(sums[sparse.indptr])).tolist())


@dataclass
class EarlierRows:
    """``learned`` has the keys, with labels, that have no bit of ``mask`` set."""

    is_river: bool
    learned: set[int]
    mask: int
    waiting: set[int]
    """The keys of the predictions that had no label yet."""

    def keys(self, X: Any, batched: bool) -> list[int]:
        """The fingerprints that a row or a batch would have had."""
        if not batched:
            return [_row_key(X)]
        if hasattr(X, "tocsr"):
            return _matrix_keys(X)
        if self.is_river and hasattr(X, "columns"):
            import narwhals as nw

            X = list(nw.from_native(X, eager_only=True).iter_rows(named=True))
        if not (isinstance(X, list | tuple) and X and isinstance(X[0], str | dict)):
            values = np.asarray(X)
            if values.ndim == 2 and values.dtype.kind in "biuf":
                return _matrix_keys(values.astype(float))
            X = values.tolist()
        return list(map(_row_key, X))

    def is_new(self, features: int, label: Any) -> bool:
        """Whether it is known not to have learned this row, as one outside its sample is not."""
        key = features ^ _label_key(label)
        return not key & self.mask and key not in self.learned

    def to_state(self) -> dict[str, Any]:
        return asdict(self)
