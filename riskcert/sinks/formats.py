"""Records as lines of CSV or JSON. Floats are exact, and text stays text."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import orjson

from riskcert.sinks.names import as_text
from riskcert.sinks.records import Table, steps_of

_FORMULA = ("=", "+", "-", "@", "\t", "\r")
# For NaN, inf and -inf. JSON has no infinity, and the largest float keeps its place in any order.
_CSV_SPECIALS = b"", b"inf", b"-inf"
_JSON_SPECIALS = b"null", orjson.dumps(sys.float_info.max), orjson.dumps(-sys.float_info.max)


def spreadsheet_text(cell: str) -> str:
    """``cell`` in a form that a spreadsheet will not run as a formula."""
    return f"'{cell}" if cell.lstrip("'").startswith(_FORMULA) else cell


def original_text(cell: str) -> str:
    """The reverse of `spreadsheet_text`."""
    return cell.removeprefix("'") if cell.lstrip("'").startswith(_FORMULA) else cell


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _csv_text(value: str | None) -> bytes:
    if value is None:
        return b""
    return b'"%b"' % _encoded(spreadsheet_text(value).replace('"', '""'))


def _json_text(value: str | None) -> bytes:
    return _encoded(json.dumps(value, ensure_ascii=False))


def _cells(values: np.ndarray[Any, Any], is_csv: bool) -> list[bytes]:
    if values.dtype.kind not in "biuf":
        return list(map(_csv_text if is_csv else _json_text, as_text(values)))
    values = np.ascontiguousarray(values, float if values.dtype.kind == "f" else np.int64)
    # orjson prints the shortest exact form of a float ten times faster than repr.
    text = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)
    cells = text[1:-1].split(b",")
    if b"n" in text:
        nan, high, low = _CSV_SPECIALS if is_csv else _JSON_SPECIALS
        at = np.flatnonzero(~np.isfinite(values))
        for index, value in zip(at.tolist(), values[at].tolist(), strict=True):
            cells[index] = high if value > 0 else low if value < 0 else nan
    return cells


def csv_header(names: Iterable[str]) -> bytes:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(map(spreadsheet_text, names))
    return _encoded(line.getvalue())


def csv_lines(table: Table, header: Sequence[str]) -> bytes:
    """The records, with an empty cell under any name that the table lacks."""
    blank = [b""] * len(steps_of(table))
    columns = [_cells(table[name], True) if name in table else blank for name in header]
    return b"\n".join(map(b",".join, zip(*columns, strict=True))) + b"\n"


def json_lines(table: Table) -> bytes:
    keys = (orjson.dumps(name).replace(b"%", b"%%") + b":%b" for name in table)
    template = b"{" + b",".join(keys) + b"}\n"
    columns = [_cells(values, False) for values in table.values()]
    return b"".join(map(template.__mod__, zip(*columns, strict=True)))
