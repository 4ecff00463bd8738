"""Opening a table, whatever its format."""

import gzip
import io
import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TextIO, TypeVar

import pyarrow as pa

from riskcert.tables.arff import is_arff, read_arff
from riskcert.tables.cells import Chunk
from riskcert.tables.columns import HEAD, MAX_LINE, choose_columns, plain_name, too_long
from riskcert.tables.delimited import read_delimited
from riskcert.tables.excel import read_excel
from riskcert.tables.files import File
from riskcert.tables.json_lines import read_json_lines
from riskcert.tables.libsvm import is_libsvm, read_libsvm

Result = TypeVar("Result")


def _read_parquet(file: Any, wanted: Sequence[str], others: bool) -> Iterator[Chunk]:
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    names = table.schema_arrow.names
    keep = {name: names[at] for name, at in choose_columns(wanted, names, others).items()}
    for batch in table.iter_batches(columns=list(keep.values()), use_threads=False):
        yield Chunk({name: batch.column(source) for name, source in keep.items()})


def _numbered(text: TextIO) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(partial(text.readline, MAX_LINE + 2), ""), 1):
        if len(line) > MAX_LINE + 1:
            raise too_long(number)
        yield number, line


def _read_text(text: TextIO, wanted: Sequence[str], others: bool) -> Iterator[Chunk]:
    lines, head = _numbered(text), list[tuple[int, str]]()
    for number, line in lines:
        if "\0" in line:
            raise UnicodeError("it has zero bytes, as UTF-16 does")
        head = [*head[-HEAD:], (number, line)]
        if not line.isspace() and not line.lstrip().startswith(("#", "%")):
            break
    if all(line.isspace() for _, line in head):
        raise ValueError("The file is empty.")
    first = head[-1]
    if first[1].lstrip().startswith(("{", "[{", "[\n")):
        return read_json_lines(itertools.chain([first], lines), wanted, others)
    if is_arff(first[1]):
        return read_arff(itertools.chain([first], lines), wanted)
    below = list(itertools.islice(lines, HEAD - 1))
    if is_libsvm([line for _, line in (first, *below)]):
        return read_libsvm(itertools.chain([first], below, lines), wanted)
    return read_delimited([line for _, line in head + below], head[0][0] - 1, text, wanted, others)


def _read(
    file: Any, wanted: Sequence[str], others: bool, encoding: str, sheet: str | None
) -> Iterator[Chunk]:
    magic = file.peek(4)[:4]
    if magic.startswith(b"\x1f\x8b"):
        return _read(gzip.GzipFile(fileobj=file), wanted, others, encoding, sheet)
    if magic == b"\xd0\xcf\x11\xe0":
        raise ValueError("This is an old or encrypted Excel workbook; save it as a plain .xlsx.")
    if magic not in (b"PAR1", b"PK\x03\x04"):
        return _read_text(io.TextIOWrapper(file, encoding), wanted, others)
    if not file.seekable():
        raise ValueError("Parquet and Excel cannot be read from a pipe; give the file's name.")
    if magic == b"PAR1":
        return _read_parquet(file, wanted, others)
    return read_excel(file, wanted, others, sheet)


def _read_file(
    file: File,
    wanted: Sequence[str],
    *,
    others: bool = False,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    sheet: str | None = None,
) -> Iterator[Chunk]:
    spelt = {plain_name(name): name for name in wanted}
    constants = {
        spelt.get(plain_name(name), name): value
        for name, value in file.partition.items()
        if others or plain_name(name) in spelt
    }
    stored = [name for name in wanted if name not in constants]
    done = 0
    marks: dict[str | None, str] = {None: decimal} if decimal else {}
    with file.open() as stream:
        try:
            for chunk in _read(stream, stored, others or not stored, encoding, sheet):
                if rows := len(chunk):
                    for name, value in constants.items():
                        chunk.columns[name] = pa.repeat(pa.scalar(value, pa.string()), rows)
                    marks = chunk.marks | marks
                    chunk.done, chunk.marks = done, marks
                    chunk.untyped = chunk.untyped.union(constants)
                    yield chunk
                    done += rows
        except UnicodeError as error:
            raise ValueError(
                f"The file is not {encoding.removesuffix('-sig')} text ({error}). Name its "
                "encoding, such as --encoding utf-16 or cp1252, or save it as UTF-8."
            ) from error
        except (EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowException) as error:
            raise ValueError(f"The file is damaged or cut short: {error}") from error


def read_files(
    files: Sequence[File],
    wanted: Sequence[str],
    use: Callable[[Chunk], Result],
    *,
    by_name: bool = False,
    **options: Any,
) -> Iterator[Result]:
    """``use`` of each chunk of each file. Among several, or ``by_name``, a fault names its file."""
    empty = True
    for file in files:
        try:
            for chunk in _read_file(file, wanted, **options):
                empty = False
                yield use(chunk)
        except ValueError as error:
            if len(files) == 1 and not by_name:
                raise
            raise ValueError(f"{file.name}: {error}") from error
    if empty:
        raise ValueError(f"{files[0].name}: " * by_name + "The table has a header but no rows.")


def read_table(source: str | Path, wanted: Sequence[str], **options: Any) -> Iterator[Chunk]:
    """The ``wanted`` columns, and with ``others=True`` the rest. ``"-"`` is the standard input."""
    return read_files([File(str(source))], wanted, lambda chunk: chunk, **options)
