"""A log on Dask: each partition is summarised where it lies, and the summaries are merged.

No task changes anything, so one that is run again after its worker died counts no row twice.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa

from riskcert._extras import require_extra
from riskcert.logged.decoding import Decoder
from riskcert.logged.job import Part, Source, fed, finished, least_probability
from riskcert.logged.joining import plain
from riskcert.logged.plan import Plan
from riskcert.logged.summary import Summary
from riskcert.tables.fields import Selection

_ROWS = 1 << 40  # more than any partition has, so that rows are numbered in the log's order


def is_dask(frame: Any) -> bool:
    return hasattr(frame, "__dask_graph__")


@contextmanager
def _in_partition(number: int, of: str = "") -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Partition {number}{of}: {error}") from error


def _partitions(frame: Any, wanted: Sequence[str]) -> list[Any]:
    """With only the wanted columns, so that Dask reads no others."""
    places = Selection(wanted, list(map(str, frame.columns))).places
    return list(frame[[frame.columns[at] for at in sorted(set(places.values()))]].to_delayed())


def _floor(plan: Plan, frame: Any, number: int) -> float:
    with _in_partition(number):
        return least_probability(plan, Source(frame=frame))


def _summarised(plan: Plan, frame: Any, number: int) -> tuple[Part, Decoder]:
    decoder = Decoder(plan)
    with _in_partition(number):
        return fed(plan, Source(frame=frame).decoded(decoder), None), decoder


def _decoded(plan: Plan, frame: Any, number: int, of_labels: bool) -> tuple[Any, Decoder]:
    decoder = Decoder(plan, number * _ROWS)
    schema = decoder.schema(of_labels)
    with _in_partition(number, " of the labels" if of_labels else ""):
        tables = [plain(each, schema) for each in Source(frame=frame).decoded(decoder, of_labels)]
    return pa.concat_tables([schema.empty_table(), *tables]).to_pandas(), decoder


def _joined(plan: Plan, predictions: Any, labels: Any) -> Part:
    def tables(frame: Any, of_labels: bool) -> list[Any]:
        schema = Decoder(plan).schema(of_labels)
        return [plain(pa.Table.from_pandas(frame, preserve_index=False), schema)]

    return fed(plan, tables(predictions, False), None if labels is None else tables(labels, True))


def _by_id(plan: Plan, frame: Any, of_labels: bool, count: int) -> tuple[list[Any], list[Any]]:
    """``count`` partitions that each hold all the rows of their ids, and the decoders."""
    decode = require_extra("dask", "dask").delayed(_decoded, nout=2)
    frames = require_extra("dask.dataframe", "dask")
    decoder = Decoder(plan)
    pieces = enumerate(_partitions(frame, decoder.wanted(of_labels)))
    tables, decoders = zip(*(decode(plan, p, at, of_labels) for at, p in pieces), strict=True)
    meta = decoder.schema(of_labels).empty_table().to_pandas()
    decoded = frames.from_delayed(list(tables), meta, verify_meta=False)
    return list(decoded.shuffle("id", npartitions=count).to_delayed()), list(decoders)


def _tasks_by_id(plan: Plan, log: Any, labels: Any) -> tuple[list[Any], list[Any]]:
    """A task for each part, and one for each decoder."""
    join = require_extra("dask", "dask").delayed(_joined)
    pieces, decoders = _by_id(plan, log, False, log.npartitions)
    answers: list[Any] = [None] * log.npartitions
    if labels is not None:
        answers, of_labels = _by_id(plan, labels, True, log.npartitions)
        decoders += of_labels
    return [join(plan, *pair) for pair in zip(pieces, answers, strict=True)], decoders


def _tasks_in_place(plan: Plan, log: Any) -> tuple[list[Any], list[Any]]:
    """A task for each part, and one for each decoder."""
    summarise = require_extra("dask", "dask").delayed(_summarised, nout=2)
    pieces = _partitions(log, Decoder(plan).wanted())
    pairs = [summarise(plan, piece, number) for number, piece in enumerate(pieces)]
    return [part for part, _ in pairs], [decoder for _, decoder in pairs]


def summarise_partitions(plan: Plan, log: Any, labels: Any) -> Summary:
    dask = require_extra("dask", "dask")
    asked = plan.over_time + ["group"] * bool(plan.group)
    asked += ["log"] * (plan.monitor_options.get("log") is not None)
    if asked:
        raise ValueError(
            f"{asked[0]}= needs the rows in one order, which Dask's partitions are not. Pass the "
            "files' names in place of the frame."
        )
    plan = replace(plan, keeps_history=False)
    guessed_floor = bool(plan.probability and plan.min_probability is None)
    if guessed_floor:
        pieces = enumerate(_partitions(log, [str(plan.probability)]))
        floors = dask.compute(*(dask.delayed(_floor)(plan, piece, at) for at, piece in pieces))
        plan = replace(plan, min_probability=min(floors))
    tasks = _tasks_by_id(plan, log, labels) if plan.id else _tasks_in_place(plan, log)
    parts, decoders = dask.compute(*tasks)
    decoder = Decoder(plan)
    for other in decoders:
        decoder.absorb(other)
    whole = Part(
        Summary.merged([part.summary for part in parts]),
        sum(part.labelled for part in parts),
    )
    return finished(plan, whole, decoder, guessed_floor)
