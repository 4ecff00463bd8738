"""Excel workbooks, through openpyxl."""

import itertools
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

from riskcert._extras import require_extra
from riskcert.tables.cells import Chunk, column_of
from riskcert.tables.columns import HEAD, choose_columns, header_merit, is_summary, summary_row

_CELLS = 200_000  # in a chunk
# Excel shows these in place of a value that it could not work out.
_NO_VALUE = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", ""}


def _names(row: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in row]


def _cell(row: Sequence[Any], at: int) -> Any:
    value = row[at] if at < len(row) else None
    value = value.strip() if isinstance(value, str) else value
    return None if value in _NO_VALUE else value


def _find_header(book: Any, wanted: Sequence[str], name: str | None) -> tuple[Any, int, list[str]]:
    """The sheet, and the number and the cells of the row, that name the most wanted columns."""
    found = []
    for sheet in book.worksheets:
        if name in (None, sheet.title):
            sheet.reset_dimensions()  # some programs write a wrong size, which would cut rows off
            rows = enumerate(map(_names, itertools.islice(sheet.values, HEAD)), 1)
            at, names = max(rows, key=lambda row: header_merit(row[1], wanted), default=(1, []))
            found.append((header_merit(names, wanted), sheet, at, names))
    if not found:
        raise ValueError(f"There is no sheet {name!r}. The sheets are {book.sheetnames}.")
    whole = [sheet.title for merit, sheet, *_ in found if merit[0] == len(set(wanted))]
    if len(whole) > 1:
        raise ValueError(f"The sheets {whole} all have these columns; choose one with --sheet.")
    return max(found, key=lambda entry: entry[0])[1:]


def _read_sheet(
    sheet: Any, header: int, names: list[str], wanted: Sequence[str], others: bool
) -> Iterator[Chunk]:
    keep = choose_columns(wanted, names, others)
    lone = sum(map(bool, names)) == 1

    def filled() -> Iterator[tuple[int, Sequence[Any]]]:
        last = header
        for number, row in itertools.islice(enumerate(sheet.values, 1), header, None):
            if any(_names(row)):
                if lone and number > last + 1:  # it may be a blank row, or a missing value
                    raise ValueError(f"Line {last + 1:,}, column {wanted[0]!r}: the cell is empty.")
                yield (last := number), row

    rows = filled()
    while batch := list(itertools.islice(rows, 1 + _CELLS // len(names))):
        *above, word = _names([_cell(row, 0) for _, row in batch])
        if is_summary(word) and word not in above:
            raise summary_row(batch[-1][0], word)
        columns = {key: column_of([_cell(row, at) for _, row in batch]) for key, at in keep.items()}
        yield Chunk(columns, [number for number, _ in batch].__getitem__)


def read_excel(
    file: Any, wanted: Sequence[str], others: bool, sheet: str | None
) -> Iterator[Chunk]:
    openpyxl = require_extra("openpyxl", "excel")
    try:
        with warnings.catch_warnings(action="ignore"):  # they are about styles
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        yield from _read_sheet(*_find_header(book, wanted, sheet), wanted, others)
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:  # the last is XML's ParseError
        raise ValueError(
            f"This is a zip file, but not a whole Excel workbook ({error}). Unpack it, or save it "
            "as .xlsx or CSV."
        ) from error
