"""CSV and JSON Lines logs."""

import csv
import io
import itertools
import mmap
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from riskcert._warnings import LogWarning
from riskcert.monitor.columns import Table
from riskcert.monitor.logs.sink import Sink

SUFFIXES = (".csv", ".jsonl")
_STEP = re.compile(rb'(?:\{"n":)?(\d+),')


def is_taken(path: Path) -> bool:
    return path.exists() and (path.is_dir() or path.stat().st_size > 0)


def _free_name(path: Path, label: str = "") -> Path:
    names = (path.with_stem(f"{path.stem}.{label}{copy}") for copy in itertools.count(1))
    return next(name for name in names if not name.exists())


def spreadsheet_text(cell: str) -> str:
    """``cell`` in a form that a spreadsheet will not run as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _cells(values: np.ndarray[Any, Any]) -> list[bytes]:
    # orjson prints the shortest exact form of a float ten times faster than repr.
    text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
    return text[1:-1].split(b",")


class FileSink(Sink):
    """Appends rows to a file that it made, or that an earlier part of the same run made.

    ``marks`` tell where the files of a saved run ended at its step ``n``.
    """

    def __init__(self, path: Path, n: int = 0, marks: Sequence[Mapping[str, Any]] = ()) -> None:
        self._asked, self._start, self._marks = str(path), n, marks
        self._mark = next((mark for mark in marks if mark["asked"] == self._asked), None)
        self.path = Path(self._mark["path"]) if self._mark else path
        self._is_csv = path.suffix.lower() == ".csv"
        self._size: int | None = None
        self._last_line = b""

    def mark(self) -> Mapping[str, Any]:
        """Enough to know this file again."""
        if self._size is None and self._mark:
            return self._mark
        line = self._last_line.decode()
        return {"asked": self._asked, "path": str(self.path), "size": self._size or 0, "line": line}

    def _is_ours(self, mark: Mapping[str, Any]) -> bool:
        line = mark["line"].encode()
        with self.path.open("rb") as file:
            file.seek(mark["size"] - len(line))
            return bool(line) and file.read(len(line)) == line

    def _claim(self) -> None:
        if self._size is not None:
            if self.path.stat().st_size != self._size:
                raise OSError(f"{self.path} was changed by another writer")
            return
        self._size = 0
        if not is_taken(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch()
        elif any(map(self._is_ours, self._marks)):
            if self._cut(self._start, aside := _free_name(self.path, "superseded-")):
                message = f"Rows of {self.path} after the saved step were moved to {aside}."
                warnings.warn(message, LogWarning, stacklevel=2)
        else:
            taken, self.path = self.path, _free_name(self.path)
            self.path.touch(exist_ok=False)
            message = f"{taken} holds another run, so this one is logged to {self.path}."
            warnings.warn(message, LogWarning, stacklevel=2)

    def _cut(self, n: int, aside: Path | None = None) -> bool:
        """Remove the rows after step ``n``, and a half-written last line. Say if there were any."""
        with self.path.open("r+b") as file:
            with mmap.mmap(file.fileno(), 0) as text:
                end = text.rfind(b"\n") + 1
                while end:
                    start = text.rfind(b"\n", 0, end - 1) + 1
                    self._last_line = text[start:end]
                    if not (step := _STEP.match(self._last_line)) or int(step[1]) <= n:
                        break
                    end, self._last_line = start, b""
                surplus = end < len(text)
                if surplus and aside:
                    aside.write_bytes((text.readline() if self._is_csv else b"") + text[end:])
            self._size = file.truncate(end)
        return surplus

    def write(self, table: Table) -> None:
        self._claim()
        if self._is_csv:
            template = b",".join([b"%b"] * len(table)) + b"\n"
        else:
            keys = (orjson.dumps(name).replace(b"%", b"%%") + b":%b" for name in table)
            template = b"{" + b",".join(keys) + b"}\n"
        cells = _cells(np.column_stack(list(table.values())).ravel())
        cells[:: len(table)] = _cells(table["n"])
        text = (template * len(table["n"])) % tuple(cells)
        with self.path.open("ab") as file:
            if self._is_csv and not self._size:
                header = io.StringIO()
                csv.writer(header, lineterminator="\n").writerow(map(spreadsheet_text, table))
                file.write(header.getvalue().encode())
            file.write(text)
            self._size = file.tell()
        self._last_line = text[text.rfind(b"\n", 0, -1) + 1 :]

    def retract(self, row: dict[str, Any], written: int) -> None:
        self._claim()
        if self._size:
            self._cut(row["n"])

    def __repr__(self) -> str:
        return str(self.path)
