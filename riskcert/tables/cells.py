"""`Chunk`, the rows that every format gives; and from its cells to numbers and features."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from riskcert._numeric import Floats
from riskcert._wording import worded
from riskcert.tables.arrays import as_text, is_text, present, unpacked

_MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "?"])
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_WITH_COMMA = r"^[+-]?[\d. ]*\d,\d+([eE][+-]?\d+)?$"
_WITH_POINT = r"^[+-]?[\d,]*\.\d+$"
_SPACES = "[ \u00a0\u202f']"  # that separate thousands


def _grouped(separator: str, mark: str) -> str:
    """The pattern of a number whose thousands are separated."""
    return rf"^[+-]?[1-9]\d{{0,2}}({separator}\d{{3}})+({mark}\d*)?$"


def _matches(texts: Any, pattern: str) -> Any:
    return pc.match_substring_regex(texts, pattern)


def _floats(column: Any) -> Floats:
    if pa.types.is_decimal(column.type):  # Arrow's direct cast may miss the nearest float
        column = pc.cast(column, pa.string())
    values: Floats = pc.cast(column, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return values


def without_gaps(texts: Any) -> Any:
    """Trimmed text, with null for each of the words that stand for a missing value."""
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(pc.utf8_lower(texts), _MISSING), None, texts)


def _as_programs_write(texts: Any, mark: str) -> Any:
    """Numbers with a point and no separators; true and false as 1 and 0."""
    other_mark = "." if mark == "," else ","
    separator = f"({_SPACES}|[{other_mark}])"
    texts = pc.replace_substring(pc.utf8_lower(texts), "\u2212", "-")
    ungrouped = pc.replace_substring_regex(texts, separator, "")
    texts = pc.if_else(_matches(texts, _grouped(separator, f"[{mark}]")), ungrouped, texts)
    texts = pc.replace_substring(texts, mark, ".")
    for word, digit in (("true", "1"), ("false", "0")):
        texts = pc.if_else(pc.equal(texts, word), digit, texts)
    return texts


@dataclass
class Chunk:
    """Some consecutive rows of a table."""

    columns: dict[str, Any]
    """Arrow arrays. The columns that were asked for go by the names that they were asked by."""
    lines: Sequence[int | None] = ()
    """The line on which each row starts, if the file has lines."""
    untyped: frozenset[str] = frozenset()
    """The columns whose file does not say if a cell is text or a number, as CSV does not."""
    marks: dict[str | None, str] = field(default_factory=dict)
    """The decimal mark of each column that has shown one; under ``None``, the file's."""
    rest: list[dict[str, Any]] | None = None
    """Each row's other cells, from a format that gives them row by row."""
    sparse: bool = False
    """Whether a cell that is absent from ``rest`` is 0, and not missing."""
    done: int = 0
    """Rows before these."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def error(self, name: str, row: int, problem: str) -> ValueError:
        place = f"Row {self.done + row + 1:,}"
        if self.lines and self.lines[row]:
            place += f" (line {self.lines[row]:,})"
        cell = self.columns[name][row].as_py()
        is_empty = cell is None or not str(cell).strip()
        shown = "an empty cell" if is_empty else repr(cell)[:60]
        return ValueError(f"{place}, column {name!r}: {shown} {problem}.")

    def require(self, name: str, good: Any, problem: str) -> None:
        """Refuse the first row that is not ``good``."""
        if not good.all():
            raise self.error(name, int(good.argmin()), problem)

    def exact(self, name: str) -> Any:
        """The values, for comparing: NaN is null, and a float that may be rounded is refused."""
        column = unpacked(self.columns[name])
        if pa.types.is_floating(column.type):
            values = column.to_numpy(zero_copy_only=False)
            last_exact = 2.0 ** (np.finfo(values.dtype).nmant + 1)
            problem = "is too large a float to be told from its neighbours; store it as text"
            self.require(name, ~(np.abs(values) >= last_exact), problem)
            return pa.array(values.astype(np.promote_types(values.dtype, "f4")), from_pandas=True)
        if pa.types.is_primitive(column.type) or pa.types.is_decimal128(column.type):
            return column
        return as_text(column)

    def _decimal_mark(self, name: str, texts: Any) -> str:
        known = self.marks.get(name) or self.marks.get(None)
        if known in (".", ","):
            return known
        unclear = _matches(texts, _grouped(",", r"\."))
        if pc.any(pc.and_not(_matches(texts, _WITH_COMMA), unclear)).as_py():
            self.marks[name] = ","
        elif pc.any(unclear).as_py():
            if pc.any(_matches(texts, _WITH_POINT)).as_py():
                self.marks[name] = "."
            elif known == ";":
                self.marks[name] = ","
            else:
                problem = 'has a decimal comma or a thousands separator; pass {decimal} "," or "."'
                raise self.error(name, pc.index(unclear, True).as_py(), worded(problem))
        return self.marks.get(name, ".")

    def parse(self, name: str) -> tuple[Floats, Any]:
        """The column as numbers, NaN where there is none; and as text, if any cell is no number."""
        column = unpacked(self.columns[name])
        has_commas = "," in (self.marks.get(name), self.marks.get(None))
        if not (has_commas and is_text(column)):
            with suppress(pa.ArrowException):
                return _floats(column), None
        texts = without_gaps(as_text(column))
        bare = _as_programs_write(texts, self._decimal_mark(name, texts))
        is_number = _matches(bare, _NUMBER)
        return _floats(pc.if_else(is_number, bare, None)), pc.if_else(is_number, None, texts)

    def numbers(self, name: str, *, optional: bool = False) -> Floats:
        """Finite numbers. A missing cell is refused or, if ``optional``, NaN."""
        values, texts = self.parse(name)
        good = np.isfinite(values)
        if optional:
            good |= texts is None or ~present(texts)
        self.require(name, good, "is not a finite number; no row is skipped")
        return values

    def _feature(self, name: str) -> list[Any]:
        column = self.columns[name]
        if pa.types.is_dictionary(column.type) and is_text(column):  # declared as categories
            return list(column.to_pylist())
        numbers, texts = self.parse(name)
        cells = numbers.astype(object)
        gaps = np.flatnonzero(~np.isfinite(numbers))
        cells[gaps] = None if texts is None else np.array(texts.take(gaps).to_pylist(), object)
        return list(cells.tolist())

    def features(self, leave_out: Collection[str]) -> list[dict[str, Any]]:
        """Each row as a dict of floats and text, without its missing cells."""
        names = [name for name in self.columns if name not in leave_out]
        if not names:
            if self.rest is None:
                raise ValueError("The table has no column left to learn from.")
            return self.rest
        rows = [
            {name: cell for name, cell in zip(names, cells, strict=True) if cell is not None}
            for cells in zip(*map(self._feature, names), strict=True)
        ]
        if self.rest is None:
            return rows
        return [rest | row for rest, row in zip(self.rest, rows, strict=True)]
