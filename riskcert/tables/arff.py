"""ARFF, as Weka, MOA and OpenML write it, through river's reader.

Dates are read as text. A row's weight is for a learner, so each row counts once.
"""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from riskcert.tables.arrays import column_of
from riskcert.tables.cells import Chunk
from riskcert.tables.columns import find_column
from riskcert.tables.lines import Line
from riskcert.tables.request import Request

_CELLS = 100_000  # in a chunk
_ATTRIBUTE = re.compile(
    r"""@attribute\s+(?:'((?:\\.|[^'\\])*)'|"([^"]*)"|([^\s{]+))\s*(.+)""", re.I
)
_SPARSE_WEIGHT = re.compile(r"(?<=\})\s*,?\s*\{\s*[\d.eE+-]+\s*\}$")


def is_arff(line: str) -> bool:
    return re.match(r"\s*@(relation|attribute)\s", line, re.I) is not None


def _header(lines: Iterator[Line]) -> tuple[list[str], list[str]]:
    """The attributes' names, and a header that calls them by position, which any reader takes."""
    names: list[str] = []
    header = ["@relation table"]
    for _, line in lines:
        if line.lower().startswith("@data"):
            return names, [*header, "@data"]
        if found := _ATTRIBUTE.match(line):
            # SciPy, which reads the header for river, refuses most formats of dates.
            kind = "string" if found[4].lower().startswith("date") else found[4]
            header.append(f"@attribute {len(names)} {kind}")
            names.append(found[1] or found[2] or found[3] or "")
    raise ValueError("This ARFF file has no @data line.")


def _rows(
    header: list[str], lines: Iterator[Line], targets: list[str], sparse: bool
) -> Iterator[tuple[int, Any, Any]]:
    """Each row's line, its other cells and its ``targets``, both by position."""
    from river.stream import iter_arff
    from scipy.io.arff import ParseArffError

    in_hand: list[Line] = []  # the line that river has taken, and not yet made a row of

    def text() -> Any:
        yield from header
        for number, line in lines:
            in_hand.append((number, line))
            yield _SPARSE_WEIGHT.sub("", line) if sparse else line

    try:
        for rest, cells in iter_arff(text(), targets, sparse=sparse):
            yield in_hand.pop()[0], rest, cells
    except ParseArffError as error:
        raise ValueError(f"The ARFF header cannot be read. {error}") from error
    except ValueError as error:
        if not in_hand:
            raise
        number, line = in_hand.pop()
        raise ValueError(
            f"Line {number:,}, {line[:60]!r}, does not fit the attributes of the ARFF header. "
            f"{error}".strip()
        ) from error


def read_arff(numbered: Iterator[Line], request: Request) -> Iterator[Chunk]:
    # MOA ends each row with a comma.
    bare = ((number, line.strip().removesuffix(",")) for number, line in numbered)
    lines = ((number, line) for number, line in bare if line and not line.startswith("%"))
    names, header = _header(lines)
    keep = {name: str(find_column(name, names)) for name in request.wanted}
    first = next(lines, None)
    if first is None:
        return
    sparse = first[1].startswith("{")
    data = itertools.islice(itertools.chain([first], lines), request.limit)
    rows = _rows(header, data, list(keep.values()), sparse)
    while batch := list(itertools.islice(rows, 1 + _CELLS // len(names))):
        numbers, others, cells = zip(*batch, strict=True)
        columns = {name: column_of([row[at] for row in cells]) for name, at in keep.items()}
        rest = [{names[int(at)]: value for at, value in row.items()} for row in others]
        yield Chunk(columns, numbers, rest=rest, sparse=sparse)
