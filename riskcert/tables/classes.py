"""From cells to classes, which are compared as they are written."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from riskcert.tables.cells import Chunk, as_text, is_text, without_gaps

READINGS = ("text", "numbers")
_WORDS = {"true": 1, "false": 0}
_NUMBER = re.compile(r"[+-]?([0-9]{1,99}\.?[0-9]{0,99}|\.[0-9]{1,99})([eE][+-]?[0-9]{1,3})?")
_PADDED = re.compile(r"[+-]?0[0-9]")
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,([0-9]{1,2}|[0-9]{4,})")  # never a thousands separator


def number_in(text: str) -> Decimal | None:
    """The exact number that ``text`` spells, if any; true and false spell 1 and 0."""
    text = text.strip().replace("\u2212", "-")
    if text.lower() in _WORDS:
        return Decimal(_WORDS[text.lower()])
    text = text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def is_fraction(text: str) -> bool:
    return (number := number_in(text)) is not None and number != int(number)


def _shortest(number: Decimal) -> str:
    return str(int(number)) if number == int(number) else f"{number:f}".rstrip("0")


def class_of(text: str, *, typed_as_text: bool, reading: str | None) -> str:
    """The class that a cell names. In CSV, 1.0 and true are programs' ways to write 1."""
    if reading == "text" or (typed_as_text and reading is None):
        return text
    number = number_in(text)
    if number is None or (reading is None and (number != int(number) or _PADDED.match(text))):
        return text
    return _shortest(number)


def exact(chunk: Chunk, name: str) -> Any:
    """The column, with null for NaN. A float too large to tell from its neighbours is refused."""
    column = chunk.columns[name]
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_floating(column.type):
        values = chunk.parse(name)[0]
        problem = "is too large a float to be told from its neighbours; store it as text"
        chunk.require(name, ~(np.abs(values) >= 2.0**53), problem)
        return pc.if_else(np.isnan(values), None, column)
    return column if pa.types.is_primitive(column.type) else as_text(column)


def codes(encoded: Any) -> Any:
    """Each row's place in its dictionary, or -1 if it is missing."""
    return encoded.indices.fill_null(-1).to_numpy()


def recode(encoded: Any, names: list[str | None]) -> Any:
    """A dictionary array with ``names`` for its entries, which may repeat or be ``None``."""
    merged = pa.array(names, pa.string()).dictionary_encode()
    if merged.null_count == 0 and len(merged.dictionary) == len(names):
        return pa.DictionaryArray.from_arrays(encoded.indices, merged.dictionary, safe=False)
    return merged.take(encoded.indices)


class Classes:
    """Reads columns of classes, and checks their spellings across all the chunks that it sees.

    ``reading`` is ``"text"`` to take every spelling, even NA, as a class, or ``"numbers"`` to take
    all spellings of a number as one. ``label`` is the column of true classes. A class in ``named``
    goes by that spelling, as the user typed it.
    """

    def __init__(self, label: str, reading: str | None = None, named: Sequence[str] = ()) -> None:
        if reading not in (None, *READINGS):
            raise ValueError(f"Classes are read as {' or '.join(READINGS)}; got {reading!r}.")
        self.label, self.reading, self._named = label, reading, named
        # For each number that was met: its column, its spelling if it had one, and its class.
        self._met: dict[Decimal, set[tuple[str, str | None, str]]] = {}

    def read(self, chunk: Chunk, name: str) -> Any:
        """The column as a dictionary array of class names, with null for a missing cell."""
        encoded = exact(chunk, name).dictionary_encode()
        texts, written = as_text(encoded.dictionary), is_text(encoded)
        if name in chunk.untyped:
            texts = (pc.utf8_trim_whitespace if self.reading == "text" else without_gaps)(texts)
        read = partial(
            class_of,
            typed_as_text=name not in chunk.untyped,
            reading=self.reading if written else "numbers",
        )
        aliases = {read(text): text for text in self._named}
        names: list[str | None] = []
        for text in texts.to_pylist():
            found = aliases.get(key := read(text), key) if text else None
            if found and self.reading is None and (number := number_in(text)) is not None:
                self._meet(number, (name, text if written else None, found))
            names.append(found)
        return recode(encoded, names)

    def labels(self, chunk: Chunk, advice: str = "") -> Any:
        """The true classes, none of which may be missing."""
        labels = self.read(chunk, self.label)
        present = labels.is_valid().to_numpy(zero_copy_only=False)
        chunk.require(self.label, present, f"is a missing label; no row is skipped{advice}")
        return labels

    def _meet(self, number: Decimal, entry: tuple[str, str | None, str]) -> None:
        met = self._met.setdefault(number, set())
        if entry in met:
            return
        column, text, name = entry
        for other_column, other, other_name in met if text else ():
            if text == other and name != other_name:
                raise _doubt(f"{text!r} is text in one place and may be {number} in another")
            if text and other and (column, name) == (other_column, other_name):
                # Models of several kinds may answer true or 1; the labels must choose.
                word = column != self.label and _WORDS.keys() & {text.lower(), other.lower()}
                if text.lower() != other.lower() and not word:
                    first, second = sorted((other, text))
                    raise _doubt(f"Column {column!r} has both {first!r} and {second!r}")
        met.add(entry)

    def absorb(self, other: "Classes") -> None:
        """Take in the spellings that ``other`` met in another part of the table."""
        for number, met in other._met.items():
            for entry in met:
                self._meet(number, entry)

    def near_miss(self) -> str | None:
        """A warning, if a predicted class is no label but spells the same number as one."""
        for met in self._met.values():
            labels = sorted({name for column, _, name in met if column == self.label})
            for column, _, name in sorted(met, key=str):
                if labels and name not in labels:
                    return (
                        f"{name!r} in {column!r} and {labels[0]!r} in {self.label!r} count as "
                        "different classes. If they are one, pass --classes-as numbers."
                    )
        return None


def _doubt(finding: str) -> ValueError:
    return ValueError(
        f"{finding}. Pass --classes-as text if each spelling is its own class, or --classes-as "
        "numbers if all spellings of a number are one."
    )
