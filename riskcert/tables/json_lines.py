"""JSON Lines, whose objects need not all have the same keys."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from riskcert.tables.cells import Chunk, column_of
from riskcert.tables.columns import MAX_LINE, find_column, plain_name


def _objects(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, dict[str, Any], int]]:
    for number, line in lines:
        try:
            row = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            if line.isspace():
                continue
            near = line[max(error.pos - 20, 0) : error.pos + 10].strip()
            raise ValueError(
                f"Line {number:,} is not valid JSON near {near!r}: {error.msg}. JSON Lines has one "
                "object on each line, with null for a missing value."
            ) from None
        if type(row) is not dict:
            raise ValueError(f"Line {number:,} is not a JSON object; JSON Lines has one a line.")
        yield number, row, len(line)


def read_json_lines(
    numbered: Iterator[tuple[int, str]], wanted: Sequence[str], others: bool
) -> Iterator[Chunk]:
    objects = _objects(numbered)
    found: set[str] = set()
    while True:
        rows, lines, size = [], [], 0
        for line, row, length in objects:
            rows.append(row)
            lines.append(line)
            if (size := size + length) > MAX_LINE // 4:
                break
        if not rows:
            return
        names = list(dict.fromkeys(itertools.chain.from_iterable(rows)))
        known = set(map(plain_name, names))
        keep = {
            name: names[find_column(name, names)]
            if name not in found or plain_name(name) in known
            else name
            for name in wanted
        }
        found.update(wanted)
        keep |= {name: name for name in names if others and name not in keep.values()}
        columns = {name: column_of([row.get(key) for row in rows]) for name, key in keep.items()}
        yield Chunk(columns, lines.__getitem__)
