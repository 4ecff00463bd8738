"""Excel workbooks, through openpyxl.

A formula gives the value that was saved with it. Programs that write workbooks work none out: they
save nothing, or 0. Either is refused, since the rows would vanish or all agree.
"""

import itertools
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from riskcert._extras import require_extra
from riskcert._wording import worded
from riskcert.tables import grid
from riskcert.tables.arrays import column_of
from riskcert.tables.cells import Chunk
from riskcert.tables.columns import choose_columns, composed, header_merit
from riskcert.tables.request import HEAD, MAX_WORKBOOK, Request

# Excel shows these in place of a value that it could not work out.
_NO_VALUE = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", ""}
_REMEDY = "Open the workbook in a spreadsheet program, recalculate it and save it."


class _Header(NamedTuple):
    sheet: str
    line: int
    names: list[str]


def _names(row: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in row]


def _value(row: Sequence[Any], at: int) -> Any:
    value = row[at] if at < len(row) else None
    if isinstance(value, str):
        value = value.strip()
    return None if value in _NO_VALUE else value


def _open(file: Any, *, formulas: bool) -> Any:
    openpyxl = require_extra("openpyxl", "excel")
    with warnings.catch_warnings(action="ignore"):  # they are about styles
        book = openpyxl.load_workbook(file, read_only=True, data_only=not formulas)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs write a wrong size, which would cut rows off
    return book


def _find_header(book: Any, request: Request) -> _Header:
    """The row, on any sheet, that names the most wanted columns."""

    def merit(header: _Header) -> tuple[int, int]:
        return header_merit(header.names, request.wanted)

    found = []
    for sheet in book.worksheets:
        if request.sheet is None or composed(request.sheet) == composed(sheet.title):
            rows = enumerate(itertools.islice(sheet.values, HEAD), 1)
            headers = [_Header(sheet.title, line, _names(row)) for line, row in rows]
            found.append(max(headers, key=merit, default=_Header(sheet.title, 1, [])))
    if not found:
        raise ValueError(f"There is no sheet {request.sheet!r}. The sheets are {book.sheetnames}.")
    whole = [header.sheet for header in found if merit(header)[0] == len(set(request.wanted))]
    if len(whole) > 1:
        message = "The sheets {titles} all have these columns; choose one with {sheet}."
        raise ValueError(worded(message, titles=whole))
    return max(found, key=merit)


class _Sheet:
    """The rows below a header. openpyxl shows formulas or their values, so it takes both views."""

    def __init__(self, written: Any, saved: Any, header: int, kept: Collection[int]) -> None:
        self._written = enumerate(written.iter_rows(min_row=header + 1), header + 1)
        self._saved = enumerate(saved.iter_rows(min_row=header + 1), header + 1)
        self._kept = kept
        self.formulas = 0
        self.zeros = 0

    def _saved_row(self, line: int, formulas: list[int]) -> Any:
        cells = next(row for number, row in self._saved if number == line)
        for at in filter(self._kept.__contains__, formulas):
            # A formula whose value is empty text is marked as text.
            if cells[at].value is None and cells[at].data_type == "n":
                place = cells[at].coordinate
                raise ValueError(f"The formula in cell {place} has no saved value. {_REMEDY}")
            self.formulas += 1
            self.zeros += cells[at].value == 0
        return cells

    def __iter__(self) -> Iterator[grid.Row]:
        for line, cells in self._written:
            if formulas := [at for at, cell in enumerate(cells) if cell.data_type == "f"]:
                cells = self._saved_row(line, formulas)
            values = [cell.value for cell in cells]
            yield line, values if any(_names(values)) else []


def _awaits_calculation(archive: zipfile.ZipFile) -> bool:
    """Whether the workbook asks to be worked out when opened. openpyxl says that of them all."""
    parts = [name for name in archive.namelist() if name.endswith("workbook.xml")]
    return any(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read(name)) for name in parts)


def _read(file: Any, request: Request) -> Iterator[Chunk]:
    archive = zipfile.ZipFile(file)
    if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK:
        raise ValueError(f"The workbook unpacks to more than the limit of {MAX_WORKBOOK:,} bytes.")
    saved = _open(file, formulas=False)
    title, line, names = _find_header(saved, request)
    keep = choose_columns(request.wanted, names, request.others)
    sheet = _Sheet(_open(file, formulas=True)[title], saved[title], line, set(keep.values()))
    for batch in grid.batches(sheet, names, request.limit):
        if 0 < sheet.formulas == sheet.zeros and _awaits_calculation(archive):
            raise ValueError(f"The formulas were never worked out: all are saved as 0. {_REMEDY}")
        columns = {
            name: column_of([_value(row, at) for _, row in batch]) for name, at in keep.items()
        }
        yield Chunk(columns, [line for line, _ in batch])


def read_excel(file: Any, request: Request) -> Iterator[Chunk]:
    try:
        yield from _read(file, request)
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:  # the last is XML's ParseError
        raise ValueError(
            f"This is a zip file, but not a whole Excel workbook ({error}). Unpack it, or save it "
            "as .xlsx or CSV."
        ) from error
