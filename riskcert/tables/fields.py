"""Nested fields by dotted name: ``output.answer`` in an object, and ``choices.0`` in a list.

Only what a wanted name leads into is opened. Its fields then take its place, so the parent of a
label is never left among the features.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from riskcert.tables.arrays import column_of
from riskcert.tables.columns import choose_columns, plain_name

Record = dict[str, Any]


def _parents(name: str) -> list[str]:
    """``a.b`` and ``a`` for ``a.b.c``."""
    return [plain_name(name[:at]) for at in reversed(range(len(name))) if name[at] == "."]


def holders(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """For each wanted name, the column that is it or that it leads into."""
    columns = {plain_name(name): name for name in names}
    found = []
    for name in wanted:
        parents = [columns[parent] for parent in _parents(name) if parent in columns]
        is_nested = parents and plain_name(name) not in columns
        found.append(parents[0] if is_nested else name)
    return found


def _items(value: Any) -> Any:
    if isinstance(value, dict):
        return value.items()
    is_map = value and isinstance(value[0], tuple)  # Arrow gives a map as its pairs
    return value if is_map else enumerate(value)


class Fields:
    """Turns the records of one table into columns, some records at a time.

    A wanted field must occur among the first records. After that, it is missing where it is absent.
    """

    def __init__(self, wanted: Sequence[str], others: bool = False) -> None:
        self._wanted = wanted
        self._others = others
        self._plain = set(map(plain_name, wanted))
        self._opened = {parent for name in wanted for parent in _parents(name)}
        self._is_first = True

    def _flat(self, value: Any, prefix: str = "") -> Record:
        own: Record = {}
        inner: Record = {}
        for key, item in _items(value):
            name = f"{prefix}{key}"
            is_opened = plain_name(name) in self._opened
            if is_opened and isinstance(item, dict | list):
                inner |= self._flat(item, f"{name}.")
            if not is_opened or plain_name(name) in self._plain:
                own[name] = item
        return inner | own

    def are_in(self, records: Sequence[Record]) -> bool:
        names = itertools.chain.from_iterable(map(self._flat, records))
        return self._plain <= set(map(plain_name, names))

    def columns(self, records: Sequence[Record]) -> dict[str, Any]:
        if self._opened:
            records = list(map(self._flat, records))
        names = list(dict.fromkeys(itertools.chain.from_iterable(records)))
        if not self._is_first:
            known = set(map(plain_name, names))
            names += [name for name in self._wanted if plain_name(name) not in known]
        self._is_first = False
        return {
            name: column_of([record.get(names[at]) for record in records])
            for name, at in choose_columns(self._wanted, names, self._others).items()
        }


class Selection:
    """Takes the wanted columns and fields from a table whose columns are known in advance."""

    def __init__(self, wanted: Sequence[str], names: Sequence[str], others: bool = False) -> None:
        stored = holders(wanted, names)
        self.places = choose_columns(stored, names, others)
        """The position of each column that must be read."""
        nested = {name: at for name, at in zip(wanted, stored, strict=True) if name != at}
        self._wanted = wanted
        self.holders = list(dict.fromkeys(nested.values()))
        self._fields = Fields(list(nested), others)

    def of(self, columns: dict[str, Any]) -> dict[str, Any]:
        """``columns`` are those of `places`: Arrow arrays or, for the `holders`, lists too."""
        if not self.holders:
            return columns
        cells = [columns[name] for name in self.holders]
        values = [each.to_pylist() if isinstance(each, pa.Array) else each for each in cells]
        records = [dict(zip(self.holders, row, strict=True)) for row in zip(*values, strict=True)]
        kept = {name: column for name, column in columns.items() if name not in self.holders}
        whole = {
            name: column_of(each)
            for name, each in zip(self.holders, values, strict=True)
            if name in self._wanted
        }
        return self._fields.columns(records) | kept | whole
