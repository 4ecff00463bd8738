"""From cells to numbers and features."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from riskcert._numeric import Floats

_MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "?"])
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_SPACES = "[ \u00a0\u202f']"


def _grouped(separator: str, mark: str) -> str:
    return rf"^[+-]?[1-9]\d{{0,2}}({separator}\d{{3}})+({mark}\d*)?$"


def _matches(texts: Any, pattern: str) -> Any:
    return pc.match_substring_regex(texts, pattern)


def _floats(column: Any) -> Floats:
    values: Floats = pc.cast(column, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return values


def is_text(column: Any) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def as_text(column: Any) -> Any:
    try:
        return pc.cast(column, pa.string())
    except pa.ArrowException:  # lists, structs and bytes
        return pa.array([str(v) if v else None for v in column.to_pylist()], pa.string())


def without_gaps(texts: Any) -> Any:
    """Trimmed text, with null for each of the words that stand for a missing value."""
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(pc.utf8_lower(texts), _MISSING), None, texts)


def _cell_text(value: Any) -> str | None:
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    if isinstance(value, float) and str(value)[-4:-3] == "." and abs(value) > 1:
        return f"{value}0"  # beside text with decimal commas, 1.234 would read as a thousand
    return None if value is None else str(value)


def column_of(values: list[Any]) -> Any:
    """An Arrow array of Python values; text, if they are of mixed types."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(list(map(_cell_text, values)), pa.string())


@dataclass
class Chunk:
    """Some consecutive rows of a table."""

    columns: dict[str, Any]
    """Arrow arrays. The columns that were asked for go by the names that they were asked by."""
    line_of: Callable[[int], int | None] = lambda _: None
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
        line = self.line_of(row)
        place = f"Row {self.done + row + 1:,}" + (f" (line {line:,})" if line else "")
        cell = self.columns[name][row].as_py()
        shown = "an empty cell" if cell is None or not str(cell).strip() else repr(cell)[:60]
        return ValueError(f"{place}, column {name!r}: {shown} {problem}.")

    def require(self, name: str, good: Any, problem: str) -> None:
        """Refuse the first row that is not ``good``."""
        if not good.all():
            raise self.error(name, int(good.argmin()), problem)

    def _decimal_mark(self, name: str, texts: Any) -> str:
        known = self.marks.get(name) or self.marks.get(None)
        if known in (".", ","):
            return known
        commas = _matches(texts, r"^[+-]?[\d. ]*\d,\d+([eE][+-]?\d+)?$")
        unclear = _matches(texts, _grouped(",", r"\."))
        if pc.any(pc.and_not(commas, unclear)).as_py():
            self.marks[name] = ","
        elif pc.any(unclear).as_py():
            if pc.any(_matches(texts, r"^[+-]?[\d,]*\.\d+$")).as_py():
                self.marks[name] = "."
            elif known == ";":
                self.marks[name] = ","
            else:
                problem = 'has a decimal comma or a thousands separator; pass --decimal "," or "."'
                raise self.error(name, pc.index(unclear, True).as_py(), problem)
        return self.marks.get(name, ".")

    def parse(self, name: str) -> tuple[Floats, Any]:
        """The column as numbers, NaN where there is none; and as text, if any cell is no number."""
        column = self.columns[name]
        if "," not in (self.marks.get(name), self.marks.get(None)) or not is_text(column):
            try:
                return _floats(column), None
            except pa.ArrowException:
                pass
        texts = without_gaps(as_text(column))
        mark = self._decimal_mark(name, texts)
        group = f"({_SPACES}|[{'.' if mark == ',' else ','}])"
        bare = pc.replace_substring(pc.utf8_lower(texts), "\u2212", "-")
        ungrouped = pc.replace_substring_regex(bare, group, "")
        bare = pc.if_else(_matches(bare, _grouped(group, f"[{mark}]")), ungrouped, bare)
        if mark == ",":
            bare = pc.replace_substring(bare, ",", ".")
        for word, digit in (("true", "1"), ("false", "0")):
            bare = pc.if_else(pc.equal(bare, word), digit, bare)
        is_number = _matches(bare, _NUMBER)
        return _floats(pc.if_else(is_number, bare, None)), pc.if_else(is_number, None, texts)

    def numbers(self, name: str, *, optional: bool = False) -> Floats:
        """Finite numbers. A missing cell is refused or, if ``optional``, NaN."""
        values, texts = self.parse(name)
        good = np.isfinite(values)
        if optional:
            good |= texts is None or pc.is_null(texts).to_numpy(zero_copy_only=False)
        self.require(name, good, "is not a finite number; no row is skipped")
        return values

    def _values(self, name: str) -> list[Any]:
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
        if not names and self.rest is None:
            raise ValueError("The table has no column left to learn from.")
        if not names:
            return self.rest or []
        rows = [
            {name: v for name, v in zip(names, cells, strict=True) if v is not None}
            for cells in zip(*map(self._values, names), strict=True)
        ]
        return rows if self.rest is None else list(map(dict.__or__, self.rest, rows))
