"""From a history or a log file of any length to the few records that a picture can show."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv

from riskcert.sinks.formats import original_text
from riskcert.sinks.names import TEXT, as_text
from riskcert.sinks.records import Table, pick
from riskcert.tables import read_table

_JSON_CHUNK = 50_000


def as_table(columns: Mapping[str, Any]) -> Table:
    """Numbers as numbers, and a scorecard's names as text or ``None``."""

    def texts(values: Any) -> Any:
        # A data frame spells None as NaN.
        return np.array(as_text(v if v == v else None for v in values), object)

    def numbers(values: Any) -> Any:
        values = np.asarray(values)
        return values if values.dtype.kind in "iuf" else values.astype(float)

    is_scorecard = "metric" in columns
    return {
        name: texts(values) if is_scorecard and name in TEXT else numbers(values)
        for name, values in columns.items()
    }


def _csv_chunks(path: Any) -> Iterator[Table]:
    with io.TextIOWrapper(pa.input_stream(path), "utf-8", newline="") as text:
        names = next(csv.reader(text))
    is_text = {name: "metric" in names and name in TEXT for name in names}
    batches = pyarrow.csv.open_csv(
        pa.input_stream(path),
        pyarrow.csv.ReadOptions(block_size=1 << 22, use_threads=False),
        # A log that is being written, or whose run crashed, may end in half a line.
        pyarrow.csv.ParseOptions(newlines_in_values=True, invalid_row_handler=lambda _: "skip"),
        pyarrow.csv.ConvertOptions(
            column_types={name: pa.string() if is_text[name] else pa.float64() for name in names},
            null_values=["", "null"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    for batch in batches:
        yield as_table(
            {
                original_text(name): [cell and original_text(cell) for cell in column.to_pylist()]
                if is_text[name]
                else column.to_numpy(zero_copy_only=False)
                for name, column in zip(names, batch.columns, strict=True)
            }
        )


def _json_chunks(path: Any) -> Iterator[Table]:
    with io.BufferedReader(pa.input_stream(path)) as file:
        whole = (line for line in file if line.rstrip().endswith(b"}"))
        while records := list(map(orjson.loads, itertools.islice(whole, _JSON_CHUNK))):
            names = records[0] | records[-1]
            yield as_table({name: [record.get(name) for record in records] for name in names})


def log_chunks(path: Any) -> Iterator[Table]:
    """A log's records, some thousands at a time."""
    with pa.input_stream(path) as file:
        start = file.read(5)
    if start.startswith(b"{"):
        return _json_chunks(path)
    if start.startswith((b"n,", b"step,")):
        return _csv_chunks(path)
    # A history that another program has saved, as Parquet or with semicolons.
    chunks = read_table(path, ["n"], others=True)
    return ({name: chunk.parse(name)[0] for name in chunk.columns} for chunk in chunks)


def _ends(steps: Any) -> Any:
    """The last record in each of up to 1,024 equal stretches, and more finely near the start.

    The stretches are powers of two long, so thinning a log in pieces gives what one pass would.
    """
    last = int(steps[-1])
    stride = 1 << max(last.bit_length() - 10, 0)
    early = [np.arange(33) << power for power in range(stride.bit_length())]
    edges = np.concatenate([*early, np.arange(0, last, stride), [last]])
    ends = np.searchsorted(steps, edges, "right") - 1
    return np.unique(np.append(ends.clip(0), len(steps) - 1))


def _thinned_history(table: Table) -> Table:
    kept = [ends := _ends(table["n"])]
    if "alarm" in table:
        kept.append([np.argmax(table["alarm"] > 0)])
    # A short incident is a narrow peak in the bound on recent risk, and must not be stepped over.
    for values in (table[name] for name in table if name.startswith("recent")):
        stretches = itertools.pairwise(ends + 1)
        kept.append([start + np.argmax(values[start:end]) for start, end in stretches])
    return pick(table, np.unique(np.concatenate(kept)).astype(int))


def _thinned_scorecard(table: Table, segment: str | None) -> Table:
    """Every line at the last step, and this segment's lines at some steps before."""
    steps = table["step"]
    is_drawn = np.isin(steps, steps[_ends(steps)]) & np.equal(table["segment"], np.array(segment))
    return pick(table, is_drawn | (steps == steps[-1]))


def thinned(chunks: Iterable[Table], segment: str | None = None) -> Table:
    """The records to draw, in memory that does not grow with the log."""
    table: Table = {}
    for chunk in (chunk for chunk in chunks if len(chunk["n"])):
        if table:
            # A log may gain columns when it is continued.
            chunk = {
                name: np.concatenate(
                    [part.get(name, np.full(len(part["n"]), np.nan)) for part in (table, chunk)]
                )
                for name in table | chunk
            }
        if "metric" in chunk:
            table = _thinned_scorecard({"step": np.zeros(len(chunk["n"]))} | chunk, segment)
        else:
            table = _thinned_history(chunk)
    return table
