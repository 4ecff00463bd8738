"""Data frames in memory, as the chunks that files give."""

from collections.abc import Iterator, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import pyarrow as pa

from riskcert.tables.cells import Chunk, column_of
from riskcert.tables.columns import choose_columns

_ROWS = 1 << 16  # in a chunk


def _arrow(series: Any) -> Any:
    try:
        column = series.to_arrow()
    except (pa.ArrowException, OverflowError):  # objects of mixed types
        cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
        return column_of([None if missing else value for value, missing in cells])
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def read_frame(native: Any, wanted: Sequence[str]) -> Iterator[Chunk]:
    """The ``wanted`` columns of a pandas, polars or Arrow table."""
    frame = nw.from_native(native, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise TypeError(
            "A log is a path, a list of paths, or a pandas, polars, Arrow or Dask frame; got "
            f"{type(native).__name__}."
        )
    names = frame.collect_schema().names() if isinstance(frame, nw.LazyFrame) else frame.columns
    places = choose_columns(wanted, list(map(str, names)), others=False)
    keep = {name: names[at] for name, at in places.items()}
    if isinstance(frame, nw.LazyFrame):
        frame = frame.select(list(dict.fromkeys(keep.values()))).collect()
    columns = {name: frame.get_column(source) for name, source in keep.items()}
    for done in range(0, len(frame), _ROWS):
        piece = {name: _arrow(column[done : done + _ROWS]) for name, column in columns.items()}
        yield Chunk(piece, done=done)
