"""From cells to numbers, labels and features."""

from collections.abc import Callable
from dataclasses import dataclass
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


@dataclass
class Chunk:
    """Some consecutive rows of a table."""

    columns: dict[str, Any]
    """Arrow arrays. The columns that were asked for go by the names that they were asked by."""
    done: int
    """Rows before these."""
    marks: dict[str | None, str]
    """The decimal mark of each column that has shown one; under ``None``, the file's."""
    line_of: Callable[[int], int | None] = lambda _: None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def error(self, name: str, row: int, problem: str) -> ValueError:
        line = self.line_of(row)
        place = f"Row {self.done + row + 1:,}" + (f" (line {line:,})" if line else "")
        cell = self.columns[name][row].as_py()
        shown = "an empty cell" if cell is None or not str(cell).strip() else repr(cell)[:60]
        return ValueError(f"{place}, column {name!r}: {shown} {problem}.")

    def _texts(self, name: str) -> Any:
        try:
            texts = pc.cast(self.columns[name], pa.string())
        except pa.ArrowException:  # lists, structs and bytes
            texts = pa.array([v and str(v) for v in self.columns[name].to_pylist()], pa.string())
        texts = pc.utf8_trim_whitespace(texts)
        return pc.if_else(pc.is_in(pc.utf8_lower(texts), _MISSING), None, texts)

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
        if "," not in (self.marks.get(name), self.marks.get(None)) or not pa.types.is_string(
            column.type
        ):
            try:
                return _floats(column), None
            except pa.ArrowException:
                pass
        texts = self._texts(name)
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
        bad = ~np.isfinite(values)
        if optional:
            bad &= texts is not None and pc.is_valid(texts).to_numpy(zero_copy_only=False)
        if bad.any():
            raise self.error(name, int(bad.argmax()), "is not a finite number; no row is skipped")
        return values

    def values(self, name: str) -> list[Any]:
        """Each cell as a float, as text, or as ``None``. So 1, 1.0 and true are one label."""
        numbers, texts = self.parse(name)
        cells = numbers.astype(object)
        gaps = np.flatnonzero(~np.isfinite(numbers))
        cells[gaps] = None if texts is None else np.array(texts.take(gaps).to_pylist(), object)
        return list(cells.tolist())

    def labels(self, name: str) -> list[Any]:
        cells = self.values(name)
        if None in cells:
            raise self.error(name, cells.index(None), "is a missing label; no row is skipped")
        return cells
