"""Data frames in memory and Parquet files, whose columns have types."""

from collections.abc import Iterator, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import pyarrow as pa

from riskcert.tables.arrays import column_of
from riskcert.tables.cells import Chunk
from riskcert.tables.fields import Selection
from riskcert.tables.request import Request

_ROWS = 1 << 16  # in a chunk


def _objects(series: Any) -> list[Any]:
    cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return [None if missing else value for value, missing in cells]


def _arrow(series: Any) -> Any:
    try:
        column = series.to_arrow()
    except (pa.ArrowException, OverflowError):  # objects of mixed types
        return column_of(_objects(series))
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
    selection = Selection(wanted, list(map(str, names)))
    sources = {name: names[at] for name, at in selection.places.items()}
    if isinstance(frame, nw.LazyFrame):
        frame = frame.select(list(dict.fromkeys(sources.values()))).collect()
    for done in range(0, len(frame), _ROWS):
        columns = {}
        for name, source in sources.items():
            # Objects go as they are, since Arrow takes them only if all have one shape.
            convert = _objects if name in selection.holders else _arrow
            columns[name] = convert(frame.get_column(source)[done : done + _ROWS])
        yield Chunk(selection.of(columns), done=done)


def read_parquet(file: Any, request: Request) -> Iterator[Chunk]:
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    names = table.schema_arrow.names
    selection = Selection(request.wanted, names, request.others)
    sources = {name: names[at] for name, at in selection.places.items()}
    left = table.metadata.num_rows if request.limit is None else request.limit
    for batch in table.iter_batches(_ROWS, columns=list(sources.values()), use_threads=False):
        yield Chunk(selection.of({name: batch[source][:left] for name, source in sources.items()}))
        left -= len(batch)
        if left <= 0:
            return
