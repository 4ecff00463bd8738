"""JSON: an object on each line, or one document of columns or with an array of objects in it."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TextIO

import orjson

from riskcert.tables.arrays import TOO_DEEP
from riskcert.tables.cells import Chunk
from riskcert.tables.columns import plain_name
from riskcert.tables.fields import Fields, Record
from riskcert.tables.lines import Line, check_encoding, numbered, unchecked
from riskcert.tables.request import MAX_DEPTH, MAX_JSON, Request

_ROWS = 4096  # in a chunk
_CHARACTERS = 8_000_000  # in a chunk, as a row may hold a whole conversation
_START = re.compile(r"\s*(\{|\[\s*([{\[\]]|$))")  # a CSV's header may start with [id]
_SPACE = re.compile(r"\s*")


class _Row(NamedTuple):
    line: int | None
    record: Any
    size: int = 0


def is_json(line: str) -> bool:
    return _START.match(line) is not None


def _values(text: str, first: int) -> Iterator[Any]:
    """The values in ``text``, by Python's own parser, which takes the NaN that Python writes."""
    decoder = json.JSONDecoder()
    end = 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        try:
            value, end = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            at = min(error.pos, len(text.rstrip()))
            line = first + text.count("\n", 0, at)
            near = " ".join(text[max(at - 20, 0) : at + 10].split())
            raise ValueError(
                f"Line {line:,} is not valid JSON near {near!r}: {error.msg.removesuffix(' at')}."
            ) from None
        except RecursionError:
            raise ValueError(TOO_DEEP) from None
        yield value


def _rows_of_lines(lines: Iterable[Line]) -> Iterator[_Row]:
    for number, line in lines:
        try:
            values = [orjson.loads(line)]  # several times as fast, but strict
        except orjson.JSONDecodeError:
            values = list(_values(line, number))
        for value in values:
            yield _Row(number, value, len(line))


def _arrays(document: Record, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, list[Any]]]:
    """The arrays of objects in ``document``, with their dotted names."""
    for key, value in document.items():
        if isinstance(value, dict) and depth < MAX_DEPTH:
            yield from _arrays(value, f"{prefix}{key}.", depth + 1)
        elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
            yield f"{prefix}{key}", value


def _transposed(document: Record, wanted: Sequence[str]) -> list[Record]:
    """The rows, if the wanted names are of columns: lists, or objects by row as pandas writes."""
    columns = {
        name: dict(enumerate(cells)) if isinstance(cells, list) else cells
        for name, cells in document.items()
        if isinstance(cells, list | dict)
    }
    plain = {plain_name(name): cells for name, cells in columns.items()}
    asked = [plain.get(plain_name(name), {}) for name in wanted]
    if not asked or not all(asked):
        return []
    keys = asked[0].keys()
    if not all(str(key).isdigit() for key in keys):  # they are the fields of one row
        return []
    if any(cells.keys() != keys for cells in asked):
        raise ValueError(f"The columns {list(wanted)} do not have the same rows.")
    whole = {name: cells for name, cells in columns.items() if cells.keys() == keys}
    return [{name: cells[key] for name, cells in whole.items()} for key in keys]


def _records_in(document: Record, wanted: Sequence[str]) -> list[Any]:
    """The one array that has the wanted fields, whose names may start with the array's own."""
    arrays = dict(_arrays(document))
    fields = Fields(wanted)
    found = {}
    for path, records in arrays.items():
        if all(name.startswith(f"{path}.") for name in wanted):
            return [{path: record} for record in records]
        if fields.are_in([record for record in records[:_ROWS] if isinstance(record, dict)]):
            found[path] = records
    if len(found) > 1:
        raise ValueError(
            f"The arrays {list(found)} all have these fields. Start each name with that of the "
            f"array to read, as in '{next(iter(found))}.{wanted[0]}'."
        )
    if found:
        return next(iter(found.values()))
    if fields.are_in([document]):
        return _transposed(document, wanted) or [document]
    # The refusal will list the fields of the likeliest array.
    return max(arrays.values(), key=len, default=[document])


def _rows_of_document(text: str, first: int, wanted: Sequence[str]) -> Iterator[_Row]:
    if len(text) > MAX_JSON:
        raise ValueError(
            f"The JSON document is longer than the limit of {MAX_JSON:,} characters. Save it as "
            "JSON Lines, which may have any number of rows."
        )
    check_encoding(text, first)
    values = list(_values(text, first))
    if len(values) == 1 and isinstance(values[0], dict):
        values = [_records_in(values[0], wanted)]
    for value in values:
        for record in value if isinstance(value, list) else [value]:
            yield _Row(None, record)


def _rows(start: Line, text: TextIO, wanted: Sequence[str]) -> Iterator[_Row]:
    number, first = start
    if not first.endswith("\n"):  # it was cut at the limit for other formats
        first += text.readline(MAX_JSON + 1)
    head = [first]
    lines = unchecked(text, MAX_JSON)
    if first.lstrip().startswith("{") and first.rstrip().endswith("}"):
        for line in lines:
            head.append(line)
            if not line.isspace():
                break
        if head[-1].lstrip().startswith("{") and len(head) > 1:
            return _rows_of_lines(numbered(itertools.chain(head, lines), number, MAX_JSON))
    document = "".join(head)
    document += text.read(max(MAX_JSON + 1 - len(document), 0))
    return _rows_of_document(document, number, wanted)


def _batch(rows: Iterator[_Row], done: int) -> list[_Row]:
    batch: list[_Row] = []
    size = 0
    for row in itertools.islice(rows, _ROWS):
        if type(row.record) is not dict:
            place = f"Line {row.line:,}" if row.line else f"Row {done + len(batch) + 1:,}"
            raise ValueError(f"{place} is not a JSON object, with a name for each field.")
        batch.append(row)
        size += row.size
        if size > _CHARACTERS:
            break
    return batch


def read_json(start: Line, text: TextIO, request: Request) -> Iterator[Chunk]:
    """``start`` is the first line, or as much of it as has been taken from ``text``."""
    rows = itertools.islice(_rows(start, text, request.wanted), request.limit)
    fields = Fields(request.wanted, request.others)
    done = 0
    while batch := _batch(rows, done):
        lines, records, _ = zip(*batch, strict=True)
        yield Chunk(fields.columns(records), lines)
        done += len(batch)
