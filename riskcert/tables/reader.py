"""Opening a table, whatever its format."""

import gzip
import io
import itertools
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import orjson
import pyarrow as pa

from riskcert.tables.cells import Chunk
from riskcert.tables.columns import MAX_LINE, find_column, plain_name, too_long
from riskcert.tables.delimited import read_delimited

Pieces = Iterator[tuple[dict[str, Any], Any, str]]


def _read_parquet(file: Any, wanted: Sequence[str], others: bool) -> Pieces:
    import pyarrow.parquet

    if not file.seekable():
        raise ValueError("Parquet cannot be read from a pipe; give the file's name.")
    table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    names = table.schema_arrow.names
    keep = {name: names[find_column(name, names)] for name in wanted}
    keep |= {name: name for name in names if others and name not in keep.values()}
    for batch in table.iter_batches(columns=list(keep.values()), use_threads=False):
        yield {name: batch.column(source) for name, source in keep.items()}, lambda _: None, ""


def _array(values: list[Any]) -> Any:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):  # mixed types are told apart later, cell by cell
        return pa.array([v if v is None else str(v) for v in values], pa.string())


def _objects(head: list[str], text: TextIO) -> Iterator[tuple[int, dict[str, Any], int]]:
    lines = itertools.chain(head, iter(partial(text.readline, MAX_LINE + 2), ""))
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE + 1:
            raise too_long(number)
        try:
            row = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            if line.isspace():
                continue
            near = line[max(error.pos - 20, 0) : error.pos + 10].strip()
            raise ValueError(
                f"Line {number:,} is not valid JSON near {near!r}: {error.msg}. JSON Lines has one "
                "object on each line, with null for a missing value."
            ) from None
        if type(row) is not dict:
            raise ValueError(f"Line {number:,} is not a JSON object; JSON Lines has one a line.")
        yield number, row, len(line)


def _read_json_lines(head: list[str], text: TextIO, wanted: Sequence[str], others: bool) -> Pieces:
    objects = _objects(head, text)
    found: set[str] = set()
    while True:
        rows, lines, size = [], [], 0
        for line, row, length in objects:
            rows.append(row)
            lines.append(line)
            if (size := size + length) > MAX_LINE // 4:
                break
        if not rows:
            return
        names = list(dict.fromkeys(itertools.chain.from_iterable(rows)))
        known = set(map(plain_name, names))
        keep = {
            name: names[find_column(name, names)]
            if name not in found or plain_name(name) in known
            else name
            for name in wanted
        }
        found.update(wanted)
        keep |= {name: name for name in names if others and name not in keep.values()}
        columns = {name: _array([row.get(key) for row in rows]) for name, key in keep.items()}
        yield columns, lines.__getitem__, ""


def _pieces(file: Any, wanted: Sequence[str], others: bool, encoding: str) -> Pieces:
    magic = file.peek(4)[:4]
    if magic == b"PAR1":
        return _read_parquet(file, wanted, others)
    if magic.startswith(b"\x1f\x8b"):
        return _pieces(gzip.GzipFile(fileobj=file), wanted, others, encoding)
    if magic.startswith(b"PK\x03"):
        raise ValueError("This is a zip file or an Excel workbook; unpack it, or save it as CSV.")
    text, head = io.TextIOWrapper(file, encoding), []
    while (line := text.readline(MAX_LINE + 2)).isspace():
        head.append(line)
    if not line:
        raise ValueError("The file is empty.")
    if len(line) > MAX_LINE + 1:
        raise too_long(len(head) + 1)
    if "\0" in line:
        raise UnicodeError("it has zero bytes, as UTF-16 does")
    reader = _read_json_lines if line.lstrip().startswith(("{", "[{", "[\n")) else read_delimited
    return reader([*head, line], text, wanted, others)


def read_table(
    source: str | Path,
    wanted: Sequence[str],
    *,
    others: bool = False,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
) -> Iterator[Chunk]:
    """The ``wanted`` columns, and with ``others`` the rest too. ``"-"`` is the standard input."""
    done = 0
    marks: dict[str | None, str] = {None: decimal} if decimal else {}
    with ExitStack() as stack:
        file = sys.stdin.buffer if source == "-" else stack.enter_context(open(source, "rb"))
        try:
            for columns, line_of, delimiter in _pieces(file, wanted, others, encoding):
                if delimiter == ";":  # it goes with decimal commas, which settles a doubtful 1,234
                    marks.setdefault(None, ";")
                if len(chunk := Chunk(columns, done, marks, line_of)):
                    yield chunk
                    done += len(chunk)
        except UnicodeError as error:
            raise ValueError(
                f"The file is not {encoding.removesuffix('-sig')} text ({error}). Name its "
                "encoding, such as --encoding utf-16 or cp1252, or save it as UTF-8."
            ) from error
        except (EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowException) as error:
            raise ValueError(f"The file is damaged or cut short: {error}") from error
    if not done:
        raise ValueError("The table has a header but no rows.")
