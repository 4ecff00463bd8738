"""Opening a table, whose content decides its format."""

import codecs
import gzip
import io
import itertools
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO, TypeVar

import pyarrow as pa

from riskcert._wording import worded
from riskcert.tables.arff import is_arff, read_arff
from riskcert.tables.cells import Chunk
from riskcert.tables.columns import plain_name
from riskcert.tables.delimited import read_delimited
from riskcert.tables.excel import read_excel
from riskcert.tables.files import File
from riskcert.tables.frames import read_parquet
from riskcert.tables.json import is_json, read_json
from riskcert.tables.libsvm import is_libsvm, read_libsvm
from riskcert.tables.lines import numbered, unchecked
from riskcert.tables.request import HEAD, Request

Result = TypeVar("Result")

# By the bytes that they start with.
_GZIP = b"\x1f\x8b"
_BINARY = {b"PAR1": read_parquet, b"PK\x03\x04": read_excel}
_NOT_READ = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook; save it as a plain .xlsx",
    b"\x28\xb5\x2f\xfd": "packed with zstd; unpack it, or use gzip",
    b"\xfd7zXZ": "packed with xz; unpack it, or use gzip",
    b"BZh91AY": "packed with bzip2; unpack it, or use gzip",
    b"ARROW1": "an Arrow or Feather file; save it as Parquet",
    b"SQLite format": "an SQLite database; export the table as CSV or Parquet",
}


def _read_text(text: TextIO, request: Request) -> Iterator[Chunk]:
    lines = unchecked(text)
    above: deque[str] = deque(maxlen=HEAD)  # a comment among these may be the header
    number = 0
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            raise UnicodeError("it has zero bytes, as UTF-16 does")
        if is_json(line):
            return read_json((number, line), text, request)
        if is_arff(line):
            return read_arff(numbered(itertools.chain([line], lines), number), request)
        above.append(line)
        if not line.isspace() and not line.lstrip().startswith(("#", "%")):
            break
        next(numbered([line], number))  # the rest of a comment that was cut must not become a row
    if all(map(str.isspace, above)):
        raise ValueError("The file is empty.")
    below = list(itertools.islice(lines, HEAD - 1))
    if is_libsvm([above[-1], *below]):
        return read_libsvm(numbered(itertools.chain([above[-1]], below, lines), number), request)
    return read_delimited([*above, *below], number - len(above) + 1, text, request)


def _read_bytes(file: Any, request: Request) -> Iterator[Chunk]:
    if file.peek(len(_GZIP)).startswith(_GZIP):
        file = gzip.GzipFile(fileobj=file)
    start = file.peek(16)
    for magic, what in _NOT_READ.items():
        if start.startswith(magic):
            raise ValueError(f"The file is {what}.")
    read = _BINARY.get(start[:4])
    if read is None:
        encoding = request.encoding
        if codecs.lookup(encoding).name == "utf-8":
            encoding = "utf-8-sig"  # which takes a BOM too
        return _read_text(io.TextIOWrapper(file, encoding, "surrogateescape"), request)
    if not file.seekable():
        raise ValueError("Parquet and Excel cannot be read from a pipe; give the file's name.")
    return read(file, request)


def _read_stored(file: File, request: Request) -> Iterator[Chunk]:
    with file.open() as stream:
        try:
            yield from filter(len, _read_bytes(stream, request))
        except UnicodeError as error:
            message = (
                "The file is not {name} text ({error}). Name its encoding, such as "
                "{encoding:utf-16} or cp1252, or save it as UTF-8."
            )
            name = request.encoding.removesuffix("-sig")
            raise ValueError(worded(message, name=name, error=error)) from error
        except (EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowException) as error:
            raise ValueError(f"The file is damaged or cut short: {error}") from error


def _read_file(file: File, request: Request) -> Iterator[Chunk]:
    """The file's chunks, with the columns that its folders stand for."""
    spelt = {plain_name(name): name for name in request.wanted}
    constants = {
        spelt.get(plain_name(name), name): value
        for name, value in file.partition.items()
        if request.others or plain_name(name) in spelt
    }
    stored = [name for name in request.wanted if name not in constants]
    others = request.others or not stored  # some column must show how many rows there are
    marks: dict[str | None, str] = {None: request.decimal} if request.decimal else {}
    done = 0
    for chunk in _read_stored(file, replace(request, wanted=stored, others=others)):
        rows = len(chunk)
        for name, value in constants.items():
            chunk.columns[name] = pa.repeat(pa.scalar(value, pa.string()), rows)
        chunk.untyped = chunk.untyped.union(constants)
        marks = chunk.marks | marks
        chunk.marks = marks
        chunk.done = done
        yield chunk
        done += rows


def read_files(
    files: Sequence[File],
    wanted: Sequence[str],
    use: Callable[[Chunk], Result],
    *,
    by_name: bool = False,
    **options: Any,
) -> Iterator[Result]:
    """``use`` of each chunk of each file. ``options`` are those of `Request`.

    Among several files, or ``by_name``, a fault names its file.
    """
    request = Request(wanted, **options)
    done = 0
    for file in files:
        left = None if request.limit is None else request.limit - done
        if left == 0:
            return
        try:
            for chunk in _read_file(file, replace(request, limit=left)):
                done += len(chunk)
                yield use(chunk)
        except ValueError as error:
            if len(files) == 1 and not by_name:
                raise
            raise ValueError(f"{file.name}: {error}") from error
    if not done:
        name = f"{files[0].name}: " if by_name else ""
        raise ValueError(f"{name}The table has no rows.")


def read_table(source: str | Path, wanted: Sequence[str], **options: Any) -> Iterator[Chunk]:
    """The ``wanted`` columns, and with ``others=True`` the rest. ``"-"`` is the standard input."""
    return read_files([File(str(source))], wanted, lambda chunk: chunk, **options)
