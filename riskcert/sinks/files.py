"""CSV and JSON Lines logs that outlast a restart, a rotation and a full disk.

The writer remembers the size at which it left its file, and checks it before each append. An empty
file is new or rotated. Any other size is another writer's doing, so the log moves to a numbered
file. A resumed run finds its place by the last line that it wrote before it was saved.
"""

import csv
import itertools
import mmap
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import BinaryIO

from riskcert.sinks.backlog import Backlog, Queued
from riskcert.sinks.formats import csv_header, csv_lines, json_lines, original_text
from riskcert.sinks.records import Table, steps_of
from riskcert.sinks.sink import Bookmark, Start, Writer

SUFFIXES = (".csv", ".jsonl")
_STEP = re.compile(rb'(?:\{"\w+":)?(\d+),')
_PAUSE = 1.0  # seconds between tries at a file that cannot be written


def is_taken(path: Path) -> bool:
    return path.exists() and (path.is_dir() or path.stat().st_size > 0)


def _new_file(path: Path, label: str = "") -> Path:
    """A numbered file beside ``path``, which no other process can have made too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for copy in itertools.count(1):
        with suppress(FileExistsError):
            (new := path.with_stem(f"{path.stem}.{label}{copy}")).touch(exist_ok=False)
            break
    return new


def _size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


class FileWriter(Writer):
    """Appends whole lines to a file that it made, or that an earlier part of the same run made."""

    def __init__(self, path: Path, start: Start) -> None:
        super().__init__()
        self._asked = path
        self._start = start
        self._marks = [mark for mark in start.marks if mark["asked"] is not None]
        self._mark = next((mark for mark in self._marks if mark["asked"] == str(path)), None)
        self.path = Path(self._mark["path"]) if self._mark else path
        self._is_csv = path.suffix.lower() == ".csv"
        self._size: int | None = None  # until the file has been claimed
        self._header: list[str] = []
        self._last_line = b""
        self._backlog: Backlog[Table] = Backlog()
        self._retry_at = 0.0

    @property
    def unsent(self) -> int:
        return self._backlog.held + self._backlog.dropped

    def mark(self) -> Bookmark:
        if self._size is None and self._mark:
            return dict(self._mark)
        asked = str(self._asked)
        path = str(self.path)
        line = self._last_line.decode()
        return {"asked": asked, "path": path, "size": self._size or 0, "line": line}

    def write(self, table: Table) -> None:
        records = len(steps_of(table))
        self._backlog.put(Queued(table, records, len(table), records * len(table)))
        if monotonic() >= self._retry_at:
            self.flush()

    def flush(self) -> None:
        while items := self._backlog.take():
            try:
                self._append(items[0].content)
            except Exception as error:
                self._backlog.put_back(items)
                self._retry_at = monotonic() + _PAUSE
                return self.failed(error)

    def _append(self, table: Table) -> None:
        self._claim()
        if not self._is_csv:
            text = json_lines(table)
        elif self._size:
            if added := [name for name in table if name not in self._header]:
                self._widen(added)
            text = csv_lines(table, self._header)
        else:
            self._header = list(table)
            text = csv_header(table) + csv_lines(table, self._header)
        with self.path.open("ab", buffering=0) as file:
            before = file.tell()
            rest = memoryview(text)
            try:
                while rest:
                    rest = rest[file.write(rest) :]
            except BaseException:
                with suppress(OSError):
                    file.truncate(before)  # a full disk leaves half a line
                raise
            if self._size and file.tell() == len(text):  # rotated just now, so it lacks a header
                file.truncate(0)
                return self._append(table)
        self._size = (self._size or 0) + len(text)
        self._last_line = text[text.rfind(b"\n", 0, -1) + 1 :]

    def _claim(self) -> None:
        """Make ``path`` a file that ends where this run last left off, or an empty one."""
        is_first = self._size is None
        size = _size_of(self.path)
        if size and size == self._size:
            return
        if is_first and self._start.is_fork:
            self._move(f"{self.path} belongs to the process that this one was forked from")
        elif not size:  # new, or rotated away
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._size = 0
            self._last_line = b""
        elif not is_first:
            self._move(f"{self.path} was changed by another writer")
        elif end := max(map(self._end_of, self._marks), default=0):
            self._resume(end)
        else:
            self._move(f"{self.path} holds another run")

    def _move(self, reason: str) -> None:
        self.path = _new_file(self._asked)
        self._size = 0
        self._last_line = b""
        self.notices.append(f"{reason}, so this run is logged to {self.path}.")

    def _end_of(self, mark: Bookmark) -> int:
        """Where the marked line ends, or 0 if this file does not have it."""
        if not (line := mark["line"].encode()):
            return 0
        with (
            self.path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
        ):
            if text[mark["size"] - len(line) : mark["size"]] == line:
                return int(mark["size"])
            widened = text.find(b"\n" + line[:-1] + b",") if self._is_csv else -1
            return 0 if widened < 0 else text.find(b"\n", widened + 1) + 1

    def _records(self, file: BinaryIO) -> Iterator[bytes]:
        """The whole records from here on. In CSV, quoted text may have line breaks."""
        record = b""
        for line in file:
            record += line
            if record.endswith(b"\n") and not (self._is_csv and record.count(b'"') % 2):
                yield record
                record = b""

    def _resume(self, end: int) -> None:
        """Go on from the saved step. What a lost part of the run wrote after it is set aside."""
        with self.path.open("r+b") as file:
            header = next(self._records(file)) if self._is_csv else b""
            file.seek(end)
            for record in self._records(file):
                if not (step := _STEP.match(record)) or int(step[1]) > self._start.n:
                    break
                end += len(record)
            if file.seek(end) < _size_of(self.path):
                with (aside := _new_file(self.path, "superseded-")).open("wb") as copy:
                    copy.write(header)
                    shutil.copyfileobj(file, copy)
                file.truncate(end)
                self.notices.append(f"Records of {self.path} past the save were moved to {aside}.")
        self._header = list(map(original_text, next(csv.reader([header.decode()]))))
        self._size = end

    def _widen(self, added: list[str]) -> None:
        """Rewrite the file with more columns, which are empty in the records that it has."""
        target = self.path.resolve()
        padding = b"," * len(added) + b"\n"
        draft = _new_file(target, "widening-")
        try:
            with target.open("rb") as old, draft.open("wb") as new:
                records = self._records(old)
                new.write(next(records)[:-1] + b"," + csv_header(added))
                new.writelines(record[:-1] + padding for record in records)
                new.flush()
                os.fsync(new.fileno())
            shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        self._header = self._header + added
        self._size = _size_of(target)
        self._last_line = self._last_line and self._last_line[:-1] + padding

    def __repr__(self) -> str:
        return str(self.path)
