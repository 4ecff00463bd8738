"""From names, patterns and folders to the files of one table, in order.

Engines leave files beside a table's own: work in progress, and rows since replaced. However the
files are named, the first are passed over or refused, and a table with the second is refused.
"""

import fnmatch
import glob
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from riskcert.tables.identity import HEAD, TAIL, Identity, Recorded

_NULL = "__HIVE_DEFAULT_PARTITION__"
_UNCOMMITTED = "_temporary"
# What marks the folder of a table that keeps its earlier versions.
_VERSIONED = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*[0-9]*.metadata.json"}


@dataclass
class File:
    """One file of a table, or ``"-"`` for the standard input."""

    name: str
    partition: dict[str, str | None] = field(default_factory=dict)
    """The columns that its folders stand for, as in ``country=FR/part-0.parquet``."""
    _piped: bytearray = field(default_factory=bytearray, repr=False)

    @property
    def is_pipe(self) -> bool:
        """Whether it can be read only once."""
        return self.name == "-" or (os.path.exists(self.name) and not os.path.isfile(self.name))

    @contextmanager
    def open(self) -> Iterator[Any]:
        with nullcontext(sys.stdin.buffer) if self.name == "-" else open(self.name, "rb") as stream:
            yield io.BufferedReader(Recorded(stream, self._piped)) if self.is_pipe else stream

    def identity(self) -> Identity:
        """A pipe has one only after it has been read."""
        if self.is_pipe:
            return Identity.of(bytes(self._piped), b"", None)
        rest = repr(self.partition).encode() if self.partition else b""
        with open(self.name, "rb") as stream:
            head = stream.read(HEAD)
            if not head.startswith((b"PAR1", b"PK\x03\x04")):
                return Identity.of(head, rest, os.path.realpath(self.name))
            # These never grow, and their first megabyte may be a column of row numbers.
            stream.seek(max(len(head), stream.seek(0, os.SEEK_END) - TAIL))
            return Identity.of(head, rest + stream.read(), None)


def _natural(path: Path) -> list[list[int | str]]:
    """A key that puts part-2 before part-10."""
    pieces = (enumerate(re.split(r"([0-9]+)", part)) for part in path.parts)
    return [[int(piece) if at % 2 else piece for at, piece in part] for part in pieces]


def _partition(path: Path) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in path.parent.parts if "=" in part)
    return {unquote(name): None if value == _NULL else unquote(value) for name, value in pairs}


def _is_hidden(name: str) -> bool:
    """Whether Spark, Dask or Excel may have left it beside the data."""
    return name.startswith((".", "_", "~$")) and "=" not in name


def _in_folder(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir(), key=_natural):
        if _is_hidden(path.name):
            continue
        if path.is_dir():
            yield from _in_folder(path)
        else:
            yield path


def _in_pattern(pattern: Path, root: Path) -> Iterator[Path]:
    """As in a shell with dot files, a hidden name matches only a part that starts as it does."""
    asked = list(filter(_is_hidden, pattern.relative_to(root).parts))
    for match in sorted(map(Path, glob.glob(str(pattern), recursive=True)), key=_natural):
        hidden = filter(_is_hidden, match.relative_to(root).parts)
        if not all(any(fnmatch.fnmatch(name, part) for part in asked) for name in hidden):
            continue
        if match.is_dir():
            yield from _in_folder(match)
        else:
            yield match


def _matching(name: str) -> list[File]:
    """The files of a folder or a pattern."""
    root = path = Path(name)
    if path.is_dir():
        paths = _in_folder(path)
    else:
        root = next(parent for parent in path.parents if glob.escape(str(parent)) == str(parent))
        paths = _in_pattern(path, root)
    distinct = dict.fromkeys(paths)  # ** finds a file in many ways
    if not distinct:
        raise FileNotFoundError(f"There is no file in or matching {name!r}.")
    return [File(str(path), _partition(path.relative_to(root))) for path in distinct]


def _is_one_file(name: str) -> bool:
    if os.path.exists(name):
        return not os.path.isdir(name)
    return glob.escape(name) == name


def _check_folders(files: list[File]) -> None:
    paths = (Path(os.path.abspath(file.name)) for file in files if not file.is_pipe)
    for folder in sorted({folder for path in paths for folder in path.parents}):
        for engine, pattern in _VERSIONED.items():
            if glob.glob(pattern, root_dir=folder):
                raise ValueError(
                    f"{folder} is a table of {engine}, whose files include replaced and deleted "
                    "rows. Export it, or read it as a frame and pass that to riskcert.certify_log."
                )


def _check_committed(files: list[File]) -> None:
    """A shell expands a pattern before it gets here, and passes nothing over."""
    uncommitted = [file for file in files if _UNCOMMITTED in Path(file.name).parts]
    if 0 < len(uncommitted) < len(files):
        raise ValueError(
            f"{uncommitted[0].name} is in a {_UNCOMMITTED} folder, whose rows were never committed "
            "and may repeat others. Name the table's folder, or put the pattern in quotes."
        )


def _check_distinct(files: list[File]) -> None:
    seen: dict[str, File] = {}
    for file in files:
        first = seen.setdefault(os.path.realpath(file.name), file)
        if first is not file:
            raise ValueError(
                f"{first.name} and {file.name} are the same file, whose rows would count twice."
            )


def find_files(names: Iterable[str | os.PathLike[str]]) -> list[File]:
    """The files as given; those of a folder or a pattern in the natural order of their names."""
    given = [os.fspath(name) for name in names]
    if len(given) == 1 and _is_one_file(given[0]):
        return [File(given[0])]
    files = []
    for name in given:
        files += [File(name)] if _is_one_file(name) else _matching(name)
    _check_folders(files)
    _check_committed(files)
    _check_distinct(files)
    return files
