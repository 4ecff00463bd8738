"""Joining labels by id, marking groups and sorting by time, in DuckDB, which can go to disk."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

MEMORY = "1GB"
_ROWS = 1 << 16  # in a batch

# An id's label is known only if all its copies agree. Of its predictions, the first is scored: a
# later one may have been made after the model learned the label.
_JOINED = """
WITH answers AS (
    SELECT id, min(label) AS label, count(*) AS copies, min(label) <> max(label) AS disputed,
        bool_or(corrected) AS corrected
    FROM ({labels}) GROUP BY id
), ranked AS (
    SELECT COLUMNS(lambda name: name NOT LIKE 'label%'),
        row_number() OVER same_id > 1 AS repeated,
        row({said}) IS DISTINCT FROM first_value(row({said})) OVER same_id AS changed
    FROM predictions WINDOW same_id AS (PARTITION BY id ORDER BY {order})
)
SELECT ranked.* EXCLUDE (id), CASE WHEN NOT disputed THEN label END AS label,
    coalesce(copies, 0) AS copies, coalesce(disputed, false) AS disputed,
    coalesce(corrected AND NOT disputed, false) AS corrected
FROM ranked FULL JOIN answers USING (id)
"""
_ALL_LABELS = "SELECT id, label, false AS corrected FROM labels WHERE label IS NOT NULL"
_LATEST_LABELS = """
SELECT id, label, min(label) OVER same_id <> max(label) OVER same_id AS corrected
FROM labels WHERE label IS NOT NULL WINDOW same_id AS (PARTITION BY id)
QUALIFY label_time = max(label_time) OVER same_id
"""
# The hash of a row's number has nothing to do with its outcome, however the log was sorted.
_GROUPED = """
SELECT *, row_number() OVER (PARTITION BY "group" ORDER BY {scored}{order}) = 1 AS is_first,
    row_number() OVER (PARTITION BY "group" ORDER BY {scored}hash("row")) = 1 AS is_sampled
FROM ({rows})
"""
# An export may be sorted by day and then by outcome, so rows of one time are shuffled, by another
# hash than the one that samples a group. The first of an id or a group is still the file's first:
# if that order is true, the model may have learned it before the others.
_SHUFFLED_TIES = '"time", hash(~"row"), "row"'
_NOT_SAID = ("id", "label", "label_time", "time", "dated", "row")


def plain(batch: Any, schema: Any) -> Any:
    """The batch with text in place of dictionaries, and null in place of NaN."""
    columns = {}
    for name in schema.names:
        column = batch[name]
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        columns[name] = column
    return pa.table(columns).cast(schema)


def _write(batches: Iterable[Any], path: Path, schema: Any) -> None:
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for batch in batches:
            writer.write_table(plain(batch, schema))


def _count(flags: Any) -> int:
    return int(pc.sum(flags, min_count=0).as_py())


def _first_of_each_id(batch: Any, counts: Counter[str], apart: bool) -> Any:
    changed = _count(batch["changed"])
    counts["labels_without_prediction"] += _count(batch["row"].is_null())
    counts["changed_predictions"] += changed
    counts["repeated_predictions"] += _count(batch["repeated"]) - changed
    batch = batch.filter(pc.invert(pc.fill_null(batch["repeated"], True)))
    counts["disputed_labels"] += _count(batch["disputed"])
    counts["corrected"] += _count(batch["corrected"])
    if apart:
        agreed = pc.filter(batch["copies"], batch["label"].is_valid())
        counts["repeated_labels"] += _count(agreed) - len(agreed)
    return batch


def _query(names: list[str], has_label_times: bool) -> str:
    order = ", ".join(f'"{name}"' for name in ("time", "row") if name in names)
    rows = "FROM predictions"
    scored = ""
    if "id" in names:
        said = ", ".join(f'"{name}"' for name in names if name not in _NOT_SAID)
        labels = _LATEST_LABELS if has_label_times else _ALL_LABELS
        rows = _JOINED.format(labels=labels, said=said or "0", order=order)
        scored = "repeated, "
    if "group" in names:
        rows = _GROUPED.format(rows=rows, scored=scored, order=order)
    if "time" in names:
        order = _SHUFFLED_TIES
    return f"FROM ({rows}) ORDER BY {order}"


def arranged(
    predictions: Iterable[Any],
    labels: Iterable[Any] | None,
    schema_of: Callable[[bool], Any],
    counts: Counter[str],
) -> Iterator[Any]:
    """Batches with one row for each id, if there are ids, in the order of their times, if any.

    Rows of one time come in a random order, which is the same in every run.
    With groups, ``is_first`` and ``is_sampled`` each mark one row of every group.
    ``schema_of`` is `Decoder.schema`. What is set aside is added to ``counts``.
    """
    import duckdb

    with tempfile.TemporaryDirectory(prefix="riskcert-") as name:
        folder = Path(name)
        schema = schema_of(False)
        if labels is not None:
            _write(labels, folder / "labels", schema_of(True))
        _write(predictions, folder / "predictions", schema)
        query = _query(schema.names, "label_time" in schema_of(True).names)
        settings: dict[str, Any] = {
            "memory_limit": MEMORY,
            "threads": min(pa.cpu_count(), 4),  # each needs its share of the memory
            "temp_directory": str(folder / "spill"),
            "autoinstall_known_extensions": False,
        }
        try:
            with duckdb.connect(config=settings) as database:
                database.execute("SET enable_progress_bar = false")
                for view in ("predictions", "labels"):
                    path = folder / ("predictions" if labels is None else view)
                    database.read_parquet(str(path), hive_partitioning=False).create_view(view)
                result: Any = database.sql(query)
                for batch in result.to_arrow_reader(_ROWS):
                    if "id" in schema.names:
                        batch = _first_of_each_id(batch, counts, labels is not None)
                    yield batch
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise OSError(
                f"There was no room to join or sort the log; TMPDIR sets the disk. {error}"
            ) from error
