"""From cells to classes, which are compared as they are written.

The exception is a whole number in a file with no types, which programs write as 1, 1.0 or true.
Where that leaves a doubt, the user is asked.
"""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from riskcert._wording import worded
from riskcert.tables.arrays import as_names, holds_several, is_text, present, recode, shortest
from riskcert.tables.cells import Chunk, without_gaps
from riskcert.tables.columns import composed

READINGS = ("text", "numbers")
_WORDS = {"true": 1, "false": 0}
_NUMBER = re.compile(r"[+-]?([0-9]{1,99}\.?[0-9]{0,99}|\.[0-9]{1,99})([eE][+-]?[0-9]{1,3})?")
_PADDED = re.compile(r"[+-]?0[0-9]")
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,([0-9]{1,2}|[0-9]{4,})")  # never a thousands separator
MOST_FRACTIONS = 10  # in a column of classes: room for half stars, or a few version numbers


def number_in(text: str) -> Decimal | None:
    """The exact number that ``text`` spells, if any; true and false spell 1 and 0."""
    text = text.strip().replace("\u2212", "-")
    if text.lower() in _WORDS:
        return Decimal(_WORDS[text.lower()])
    if _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def is_fraction(text: str) -> bool:
    number = number_in(text)
    return number is not None and number != int(number)


def _class_of(text: str, *, typed_as_text: bool, reading: str | None) -> str:
    if reading == "text" or (typed_as_text and reading is None):
        return text
    number = number_in(text)
    if number is None:
        return text
    if reading is None and (number != int(number) or _PADDED.match(text)):
        return text  # 3.10 may be a section, and 007 a code
    return shortest(number)


class _Spelling(NamedTuple):
    """One way in which a number was met."""

    column: str
    text: str | None
    """``None`` if the file stores it as a number."""
    name: str
    """The class that it was read as."""


class Classes:
    """Reads columns of classes, and checks their spellings across all the chunks that it sees.

    ``reading`` is ``"text"`` to take every spelling, even NA, as a class, or ``"numbers"`` to take
    all spellings of a number as one. ``label`` is the column of true classes. A class in ``named``
    goes by that spelling, as the user typed it.
    """

    def __init__(self, label: str, reading: str | None = None, named: Sequence[str] = ()) -> None:
        if reading not in (None, *READINGS):
            raise ValueError(f"Classes are read as {' or '.join(READINGS)}; got {reading!r}.")
        self.label = label
        self.reading = reading
        self._named = list(map(composed, named))
        self._met: dict[Decimal, set[_Spelling]] = {}
        self._fractions: set[str] = set()  # labels that may be a regression's

    def read(self, chunk: Chunk, name: str) -> Any:
        """The column as a dictionary array of class names, with null for a missing cell."""
        if pa.types.is_nested(chunk.columns[name].type):
            problem = f"is not one class; name a part of it, as in '{name}.0' or '{name}.field'"
            chunk.require(name, ~holds_several(chunk.columns[name]), problem)
        encoded = chunk.exact(name).dictionary_encode()
        texts = as_names(encoded.dictionary)
        if name in chunk.untyped:
            trim = pc.utf8_trim_whitespace if self.reading == "text" else without_gaps
            texts = trim(texts)
        is_written = is_text(encoded)
        typed_as_text = is_written and name not in chunk.untyped
        reading = self.reading if is_written else "numbers"
        class_of = partial(_class_of, typed_as_text=typed_as_text, reading=reading)
        aliases = {class_of(text): text for text in self._named}
        names: list[str | None] = []
        for text in texts.to_pylist():
            if not text:
                names.append(None)
                continue
            found = class_of(text)
            found = aliases.get(found, found)
            names.append(found)
            if self.reading is None and (number := number_in(text)) is not None:
                self._meet(number, _Spelling(name, text if is_written else None, found))
                if name == self.label and not typed_as_text and number != int(number):
                    self._meet_fraction(found)
        return recode(encoded, names)

    def labels(self, chunk: Chunk, advice: str = "") -> Any:
        """The true classes, none of which may be missing."""
        labels = self.read(chunk, self.label)
        chunk.require(self.label, present(labels), f"is a missing label; no row is skipped{advice}")
        return labels

    def _meet_fraction(self, name: str) -> None:
        if name not in self._named:
            self._fractions.add(name)
        if len(self._fractions) > MOST_FRACTIONS:
            message = (
                "{column!r} holds real numbers, such as {example}. For a regression, bound the "
                "loss in their units, as with {cap}. If they are classes, pass {classes_as:text}."
            )
            raise ValueError(worded(message, column=self.label or "The label", example=name))

    def _meet(self, number: Decimal, spelling: _Spelling) -> None:
        met = self._met.setdefault(number, set())
        if spelling not in met:
            for earlier in met:
                self._check_pair(number, earlier, spelling)
            met.add(spelling)

    def _check_pair(self, number: Decimal, one: _Spelling, other: _Spelling) -> None:
        """Refuse two spellings of a number if it is unclear whether they are one class."""
        if one.text is None or other.text is None:
            return
        if one.text == other.text and one.name != other.name:
            raise _doubt(f"{one.text!r} is text in one place and may be {number} in another")
        if one.column != other.column or one.name != other.name:
            return
        texts = {one.text.lower(), other.text.lower()}
        # Models of several kinds may answer true or 1; the labels must choose.
        is_excused = one.column != self.label and not texts.isdisjoint(_WORDS)
        if len(texts) > 1 and not is_excused:
            first, second = sorted((one.text, other.text))
            raise _doubt(f"Column {one.column!r} has both {first!r} and {second!r}")

    def absorb(self, other: "Classes") -> None:
        """Take in the spellings that ``other`` met in another part of the table."""
        for number, met in other._met.items():
            for spelling in met:
                self._meet(number, spelling)
        for name in other._fractions:
            self._meet_fraction(name)

    def near_miss(self) -> str | None:
        """A warning, if a predicted class is no label but spells the same number as one."""
        for met in self._met.values():
            labels = sorted({each.name for each in met if each.column == self.label})
            for each in sorted(met, key=str):
                if labels and each.name not in labels:
                    return (
                        f"{each.name!r} in {each.column!r} and {labels[0]!r} in {self.label!r} "
                        "count as different classes. "
                    ) + worded("If they are one, pass {classes_as:numbers}.")
        return None


def _doubt(finding: str) -> ValueError:
    message = (
        "{finding}. Pass {classes_as:text} if each spelling is its own class, or "
        "{classes_as:numbers} if all spellings of a number are one."
    )
    return ValueError(worded(message, finding=finding))
