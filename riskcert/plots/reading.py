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
from riskcert.sinks.names import TEXT, as_text, bounds_a_window
from riskcert.sinks.records import Table, pick
from riskcert.tables import read_table

_JSON_CHUNK = 50_000  # records
_CSV_BLOCK = 1 << 22  # bytes


def _names(values: Any) -> Any:
    # A data frame spells None as NaN.
    return np.array(as_text(value if value == value else None for value in values), object)


def _dates(values: Any) -> Any:
    """In UTC. A history has them as dates already, and a log as text."""
    dates = pa.array(values, from_pandas=True)
    if pa.types.is_string(dates.type) or pa.types.is_large_string(dates.type):
        dates = dates.cast(pa.timestamp("us", "UTC"))
    return dates.cast(pa.timestamp("us"), safe=False).to_numpy(zero_copy_only=False)


def as_table(columns: Mapping[str, Any]) -> Table:
    """Numbers as numbers; and a scorecard's names as text or ``None``, and its times as dates."""
    is_scorecard = "metric" in columns
    table = {}
    for name, values in columns.items():
        if is_scorecard and name in TEXT:
            table[name] = _names(values)
        elif is_scorecard and name == "time":
            table[name] = _dates(values)
        else:
            numbers = np.asarray(values)
            table[name] = numbers if numbers.dtype.kind in "iuf" else numbers.astype(float)
    return table


def _csv_chunks(path: Any) -> Iterator[Table]:
    with io.TextIOWrapper(pa.input_stream(path), "utf-8", newline="") as text:
        names = next(csv.reader(text))
    texts = (*TEXT, "time") if "metric" in names else ()
    batches = pyarrow.csv.open_csv(
        pa.input_stream(path),
        pyarrow.csv.ReadOptions(block_size=_CSV_BLOCK, use_threads=False),
        # A log that is being written, or whose run crashed, may end in half a line.
        pyarrow.csv.ParseOptions(newlines_in_values=True, invalid_row_handler=lambda _: "skip"),
        pyarrow.csv.ConvertOptions(
            column_types={name: pa.string() if name in texts else pa.float64() for name in names},
            null_values=["", "null"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    for batch in batches:
        columns = {}
        for name, column in zip(names, batch.columns, strict=True):
            if name in texts:
                columns[name] = [cell and original_text(cell) for cell in column.to_pylist()]
            else:
                columns[original_text(name)] = column.to_numpy(zero_copy_only=False)
        yield as_table(columns)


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
    ends = _ends(table["n"])
    kept = [ends]
    if "alarm" in table:
        kept.append([np.argmax(table["alarm"] > 0)])
    # A short incident is a narrow peak in the bound on recent risk, and must not be stepped over.
    for values in (table[name] for name in table if bounds_a_window(name)):
        stretches = itertools.pairwise(ends + 1)
        kept.append([start + np.argmax(values[start:end]) for start, end in stretches])
    return pick(table, np.unique(np.concatenate(kept)).astype(int))


def _thinned_scorecard(table: Table, segment: str | None) -> Table:
    """Every line at the last step, and this segment's lines at some steps before."""
    steps = table["step"]
    is_chosen = np.equal(table["segment"], np.array(segment))
    kept = steps[_ends(steps)]
    if "alarm" in table:
        kept = np.append(kept, steps[is_chosen & (table["alarm"] > 0)][:1])
    return pick(table, (is_chosen & np.isin(steps, kept)) | (steps == steps[-1]))


def _joined(first: Table, second: Table) -> Table:
    """A log may gain columns when it is continued, which the other records lack."""

    def column(part: Table, name: str) -> Any:
        blank = np.datetime64("NaT", "us") if name == "time" else np.nan
        return part.get(name, np.full(len(part["n"]), blank))

    return {n: np.concatenate([column(first, n), column(second, n)]) for n in first | second}


def thinned(chunks: Iterable[Table], segment: str | None = None) -> Table:
    """The records to draw, in memory that does not grow with the log."""
    table: Table = {}
    for chunk in chunks:
        if not len(chunk["n"]):
            continue
        table = _joined(table, chunk) if table else chunk
        if "metric" in table:
            table = _thinned_scorecard({"step": np.zeros(len(table["n"]))} | table, segment)
        else:
            table = _thinned_history(table)
    return table
