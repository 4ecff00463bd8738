"""CSV and its relatives: finding the header, and handing whole records to Arrow's parser."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from riskcert.tables.cells import Chunk
from riskcert.tables.columns import (
    MAX_LINE,
    choose_columns,
    header_merit,
    is_summary,
    summary_row,
    too_long,
)

_ONE_COLUMN = "\x1f"  # a delimiter that no file has, so that a lone "0,25" stays one cell
_BLANK = re.compile(r'[\s,;|"]*')


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _find_header(head: list[str], wanted: Sequence[str]) -> tuple[int, str, list[str]]:
    """The line that names the most wanted columns; of those, the widest, and then the first.

    A line that starts with # is the header only if no other would do, as when NumPy wrote it.
    """
    readings = [
        (at, delimiter, _cells(line.removeprefix("# "), delimiter))
        for at, line in enumerate(head)
        for delimiter in (_ONE_COLUMN, ",", ";", "\t", "|")
        if delimiter == _ONE_COLUMN or delimiter in line
    ]

    def merit(reading: tuple[int, str, list[str]]) -> tuple[int, bool, int, int]:
        at, _, cells = reading
        matches, width = header_merit(cells, wanted)
        comment = head[at].lstrip().startswith("#")
        return matches, not comment, at * comment, width

    return max(readings, key=merit)


def _blocks(head: list[str], text: TextIO, line: int) -> Iterator[tuple[int, str]]:
    """Pieces of the file that end where a record does, each with the number of its first line."""
    block = "".join(head)
    while block := block + text.read(MAX_LINE):
        rest = text.readline(MAX_LINE + 1)
        if len(block) - block.rfind("\n") + len(rest) > MAX_LINE + 2:
            raise too_long(line + block.count("\n"))
        parts, quotes, budget = [block, rest], block.count('"') + rest.count('"'), MAX_LINE
        while quotes % 2 and budget > 0 and (rest := text.readline(MAX_LINE)):
            parts.append(rest)  # a quoted cell with a line break in it
            quotes, budget = quotes + rest.count('"'), budget - len(rest)
        block = "".join(parts)
        yield line, block
        line, block = line + block.count("\n"), ""


def _records(block: str, first: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, with their lines. This is slow, and only locates a fault."""
    csv.field_size_limit(4 * MAX_LINE)
    reader, start = csv.reader(io.StringIO(block), delimiter=delimiter), first
    for cells in reader:
        if delimiter == _ONE_COLUMN or not _BLANK.fullmatch("".join(cells)):
            yield start, cells
        start = first + reader.line_num


def _line_of(block: str, first: int, delimiter: str, row: int) -> int | None:
    return next(itertools.islice(_records(block, first, delimiter), row, None), [None])[0]


def _parse(block: str, delimiter: str, width: int, keep: Sequence[int]) -> list[Any]:
    names = [str(at) for at in range(width)]
    data = block.encode()
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=delimiter != _ONE_COLUMN,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types={names[at]: pa.string() for at in keep},
            include_columns=[names[at] for at in keep],
        ),
    )
    return [column.combine_chunks() for column in table.columns]


def _parse_rows(
    block: str, first: int, delimiter: str, width: int, keep: Sequence[int]
) -> list[Any]:
    try:
        columns = _parse(block, delimiter, width, keep)
        shortest = pc.min(pc.binary_length(pc.ascii_trim_whitespace(columns[0]))).as_py()
        if shortest or delimiter == _ONE_COLUMN:
            return columns
    except pa.ArrowInvalid:
        pass
    # There may be blank rows, which spreadsheets save as a line of delimiters.
    filled = "".join(line for line in io.StringIO(block) if not _BLANK.fullmatch(line))
    try:
        return _parse(filled or "\n", delimiter, width, keep)
    except pa.ArrowInvalid as error:
        for line, cells in _records(block, first, delimiter):
            if len(cells) != width:
                hint = " Quote numbers that have a decimal comma." if delimiter == "," else ""
                raise ValueError(
                    f"Line {line:,} has {len(cells)} cell(s), but the header has {width}."
                    + hint * (len(cells) > width)
                ) from error
        raise


def _check_last_row(block: str, first: int, delimiter: str) -> None:
    above, newline, last = block.rstrip(" \t\r\n" + delimiter).rpartition("\n")
    word = "".join(_cells(last, delimiter)[:1])
    if is_summary(word) and word not in above:
        raise summary_row(first + above.count("\n") + bool(newline), word)


def read_delimited(
    head: list[str], skipped: int, text: TextIO, wanted: Sequence[str], others: bool
) -> Iterator[Chunk]:
    """``head`` has the lines already taken from ``text``, after ``skipped`` that were dropped."""
    at, delimiter, names = _find_header(head, wanted)
    if names and names[0].startswith('{"'):
        raise ValueError("This looks like JSON Lines, but its first line is not a JSON object.")
    keep = choose_columns(wanted, names, others)
    # Semicolons go with decimal commas, which settles a doubtful 1,234.
    marks: dict[str | None, str] = {None: ";"} if delimiter == ";" else {}
    gap = None
    for first, block in _blocks(head[at + 1 :], text, skipped + at + 2):
        if delimiter == _ONE_COLUMN:
            # With one column, a blank line may be a blank row or a missing value. Only those at
            # the very end are let pass.
            if gap and block.strip():
                raise ValueError(f"Line {gap:,}, column {wanted[0]!r}: the cell is empty.")
            rows = block.rstrip()
            if not gap and (not rows or block.count("\n", len(rows)) > 1):
                gap = first + rows.count("\n") + bool(rows)
            block = rows
        if block:
            _check_last_row(block, first, delimiter)
            columns = _parse_rows(block, first, delimiter, len(names), list(keep.values()))
            yield Chunk(
                dict(zip(keep, columns, strict=True)),
                partial(_line_of, block, first, delimiter),
                frozenset(keep),
                marks,
            )
