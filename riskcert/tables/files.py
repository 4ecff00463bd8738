"""From names, patterns and folders to the files of one table, in order."""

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


def _in_folder(folder: Path, root: Path) -> Iterator[File]:
    for path in sorted(folder.iterdir(), key=_natural):
        if path.name in ("_delta_log", ".hoodie"):
            raise ValueError(
                f"{folder} is a Delta or Hudi table, whose files include replaced and deleted "
                "rows. Export it, or read it as a frame and pass that to riskcert.certify_log."
            )
        # Spark, Dask and Excel leave such files beside the data.
        if path.name.startswith((".", "_", "~$")) and "=" not in path.name:
            continue
        if path.is_dir():
            yield from _in_folder(path, root)
        else:
            yield File(str(path), _partition(path.relative_to(root)))


def _matching(name: str) -> list[File]:
    path = Path(name)
    if path.is_dir():
        files = list(_in_folder(path, path))
    elif path.exists() or glob.escape(name) == name:
        return [File(name)]
    else:
        root = next(parent for parent in path.parents if glob.escape(str(parent)) == str(parent))
        files = []
        for match in sorted(map(Path, glob.glob(name, recursive=True)), key=_natural):
            if match.is_dir():
                files += _in_folder(match, root)
            elif not match.name.startswith(("_", "~$")):
                files.append(File(str(match), _partition(match.relative_to(root))))
        files = list({file.name: file for file in files}.values())  # ** finds a file many ways
    if not files:
        raise FileNotFoundError(f"There is no file in or matching {name!r}.")
    return files


def find_files(names: Iterable[str | os.PathLike[str]]) -> list[File]:
    """The files as given; those of a folder or a pattern in the natural order of their names."""
    files = [file for name in names for file in _matching(os.fspath(name))]
    seen: dict[str, File] = {}
    for file in files:
        if (first := seen.setdefault(os.path.realpath(file.name), file)) is not file:
            raise ValueError(
                f"{first.name} and {file.name} are the same file, whose rows would count twice."
            )
    return files
