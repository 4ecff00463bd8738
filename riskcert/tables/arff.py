"""ARFF, as Weka, MOA and OpenML write it, through river's reader."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from riskcert.tables.cells import Chunk, column_of
from riskcert.tables.columns import MAX_LINE, find_column

_ATTRIBUTE = re.compile(
    r"""@attribute\s+(?:'((?:\\.|[^'\\])*)'|"([^"]*)"|([^\s{]+))\s*(.+)""", re.I
)


def is_arff(line: str) -> bool:
    return re.match(r"\s*@(relation|attribute)\s", line, re.I) is not None


def _header(lines: Iterator[tuple[int, str]]) -> tuple[list[str], list[str]]:
    """The attributes' names, and a header that calls them by position, which any reader takes."""
    names, header = list[str](), ["@relation table"]
    for _, line in lines:
        if line.lower().startswith("@data"):
            return names, [*header, "@data"]
        if found := _ATTRIBUTE.match(line):
            header.append(f"@attribute {len(names)} {found[4]}")
            names.append(found[1] or found[2] or found[3] or "")
    raise ValueError("This ARFF file has no @data line.")


def read_arff(numbered: Iterator[tuple[int, str]], wanted: Sequence[str]) -> Iterator[Chunk]:
    from river.stream import iter_arff
    from scipy.io.arff import ParseArffError

    # MOA ends each row with a comma.
    bare = ((number, line.strip().removesuffix(",")) for number, line in numbered)
    lines = ((number, line) for number, line in bare if line and not line.startswith("%"))
    names, header = _header(lines)
    keep = {name: str(find_column(name, names)) for name in wanted}
    if (first := next(lines, None)) is None:
        return
    sparse, (number, line) = first[1].startswith("{"), first

    def text() -> Any:
        nonlocal number, line
        yield from header
        for number, line in itertools.chain([first], lines):  # noqa: B007
            yield line

    def rows() -> Iterator[tuple[int, dict[str, Any], Any]]:
        try:
            for x, y in iter_arff(text(), list(keep.values()), sparse=sparse):
                yield number, {names[int(str(at))]: value for at, value in x.items()}, y
        except ParseArffError as error:
            raise ValueError(f"The ARFF header cannot be read. {error}") from error
        except UnicodeError:
            raise
        except ValueError as error:
            raise ValueError(
                f"Line {number:,}, {line[:60]!r}, does not fit the {len(names):,} attributes of "
                f"the ARFF header. {error}".strip()
            ) from error

    parsed = rows()
    while batch := list(itertools.islice(parsed, 1 + MAX_LINE // 10 // len(names))):
        numbers, rest, cells = zip(*batch, strict=True)
        columns = {name: column_of([row[at] for row in cells]) for name, at in keep.items()}
        yield Chunk(columns, numbers.__getitem__, rest=list(rest), sparse=sparse)
