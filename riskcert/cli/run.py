"""``riskcert run``: train a learner on a bundled dataset or on a table, and certify it."""

import glob
import operator
import pickle
from argparse import Namespace
from collections.abc import Iterable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from riskcert.cli import learners
from riskcert.cli.outcome import check_comparison, check_gates, check_outputs, conclude
from riskcert.cli.rows import TableRows, tag_of
from riskcert.cli.shared import check_destination, loss_and_metrics, metric_names, monitor_options
from riskcert.evaluation import Comparison, evaluate
from riskcert.hosts import certify
from riskcert.logged import Summary
from riskcert.scoring import Options
from riskcert.tables import datasets
from riskcert.tables.columns import plain_name
from riskcert.tables.identity import Identity
from riskcert.tables.order import shuffled

_SINGLE_MODEL = (
    "snapshots",
    "save_snapshot",
    "stop_at",
    "window",
    "alarm",
    "watch",
    "label_budget",
)
_ADVICE = {
    "replay": "Remove the repeated rows from the table. If they are natural, pass --no-guard.",
    "pending": "The run ended before their labels came.",
}


def _dataset(args: Namespace) -> datasets.Dataset | None:
    """The bundled dataset that is named, or ``None`` for files."""
    first, *others = args.data
    name = None if others else datasets.find(first)
    if name is not None and not (args.target and Path(first).exists()):
        if args.drop or args.classes or args.time:
            raise ValueError("--drop, --classes and --time are for files.")
        return datasets.Dataset(name, args.target)
    if first != "-" and not Path(first).exists() and glob.escape(first) == first:
        known = ", ".join(name.lower() for name in datasets.NAMES)
        raise ValueError(f"{first!r} is neither a file nor a bundled dataset ({known}).")
    return None


def _positive(typed: str | None, classes: list[Any], complete: bool) -> Any:
    """The class that --positive names, among labels that may be text, numbers or booleans."""
    if typed is None:
        is_usual = set(classes) <= {"0", "1"} or set(classes) <= {"-1", "1"}
        return "1" if is_usual else None
    spelt = {str(label).casefold(): label for label in classes}
    spelt |= {str(label): label for label in classes}
    for spelling in (typed, typed.casefold(), {"1": "true", "0": "false"}.get(typed)):
        if spelling in spelt:
            return spelt[spelling]
    if complete:
        raise ValueError(f"--positive {typed} is not among the classes {classes[:12]}.")
    return typed


def _card_options(args: Namespace, classes: list[Any], table: TableRows | None) -> dict[str, Any]:
    complete = bool(args.classes or table is None or table.is_surveyed)
    is_listed = complete and len(classes) > 1
    return {
        "positive": _positive(args.positive, classes, complete),
        "classes": classes if is_listed else None,
    }


def _readers(args: Namespace, dataset: Any) -> dict[str, Any]:
    """The options that read a row's segment, group and time."""
    if dataset is None:
        asked = {"by": args.by, "group": args.group, "moment": args.time}
        return {name: partial(tag_of, name) for name, column in asked.items() if column}
    readers: dict[str, Any] = {}
    if args.by:
        readers["by"] = operator.itemgetter(*dict.fromkeys(map(dataset.feature, args.by)))
    if args.group:
        readers["group"] = dataset.feature(args.group)
    return readers


def _wrapped(args: Namespace, models: dict[str, Any], options: dict[str, Any]) -> Any:
    if args.delay is not None:
        options |= {"delayed": True, "max_delay": max(2 * args.delay, Options.max_delay)}
    if args.label_budget is not None:
        options |= {"label_budget": args.label_budget, "seed": args.seed}
    if args.against:
        model: Any = Comparison(models, **options)
        monitors = [model.monitor, *(each.monitor for each in model.models.values())]
    else:
        model = certify(*models.values(), **options)
        monitors = [model.scorer.results.monitor]
        check_gates(args, options["loss"] and options["loss"].range, model.scorer.results.card)
    for monitor in filter(None, monitors):
        monitor.advice |= _ADVICE
    return model


def _check_against(args: Namespace) -> None:
    check_comparison(args)
    for name in _SINGLE_MODEL:
        value = getattr(args, name)
        if value is not False and value not in (None, []):
            flag = "--" + name.replace("_", "-")
            raise ValueError(f"--against compares models, and {flag} is a single-model option.")


def _check_time(args: Namespace) -> None:
    is_timed = isinstance(args.window, timedelta)
    if is_timed and not args.time:
        raise ValueError("A --window that is a time needs --time, a column of dates.")
    if args.time and not (is_timed or args.by or metric_names(args)):
        raise ValueError("Here --time is for a --window such as 7d, or to date --metrics.")
    if args.time and args.shuffle:
        raise ValueError("--shuffle takes the rows out of the order of time, so leave out --time.")
    if args.time_format and not args.time:
        raise ValueError("--time-format goes with --time.")


def _check(args: Namespace) -> None:
    check_outputs(args)
    check_destination(args.save_snapshot, new=True)
    if args.against:
        _check_against(args)
    _check_time(args)
    if args.group and args.no_guard:
        raise ValueError("The guard finds each first row of a --group, so leave out --no-guard.")
    for flag, value in (("--delay", args.delay), ("--rows", args.rows)):
        if value is not None and value < 1:
            raise ValueError(f"{flag} must be 1 or more; got {value}.")
    if plain_name(args.target or "") in map(plain_name, args.by):
        raise ValueError("--by is the target. For a line for each class, use --metrics recall.")


def _note_sources(args: Namespace, summary: Summary, table: TableRows | None) -> None:
    """Where the rows came from, so that a merge does not count them twice."""
    if table is None:
        name = f"{datasets.find(args.data[0])} {args.target}"
        summary.sources.append(Identity.of(name.encode(), b"", None))
    else:
        summary.came_from(table.files)


def main(args: Namespace) -> int:
    _check(args)
    dataset = _dataset(args)
    loss, metrics = loss_and_metrics(args, dataset.cap if dataset else None)
    classify = loss is not None and loss.for_classes
    if dataset and classify != (dataset.cap is None):
        raise ValueError("This loss or metric does not suit this dataset's kind of target.")
    if args.positive is not None and not (metrics and classify):
        raise ValueError("--positive goes with a classifier's --metrics.")
    names = [args.learner or (dataset.learner if dataset else "linear"), *args.against]
    table = None if dataset else TableRows(args, classify)
    rows: Iterable[Any] = dataset or iter(table or ())
    classes = None
    if classify and (metrics or "sgd" in names):
        classes = table.classes if table else sorted({y for _, y in rows})
        if "sgd" in names and table and table.is_pipe and not args.classes:
            raise ValueError("The sgd learner needs its classes first; on a pipe, pass --classes.")

    options = monitor_options(args) | {"loss": loss, "guard": not args.no_guard}
    options["snapshots"] = args.snapshots or args.save_snapshot is not None
    options |= _readers(args, dataset)
    if metrics:
        options |= {"metrics": metrics, "watch": args.watch or None}
        if classes:
            options |= _card_options(args, classes, table)
    binary = bool(dataset and dataset.binary)
    sparse = bool(table and table.sparse)
    models = {name: learners.build(name, classify, binary, sparse) for name in names}
    result = evaluate(
        shuffled(rows, args.seed) if args.shuffle else rows,
        _wrapped(args, models, options),
        max_rows=args.rows,
        stop_at=args.stop_at,
        delay=args.delay,
        classes=classes if "sgd" in names else None,
    )
    summary = Summary(result.monitor, result.scorecard)
    if table:
        table.check_order()
    _note_sources(args, summary, table)
    if args.shuffle:
        summary.parts[0].notes["order"] = (
            f"The rows were shuffled with seed {args.seed}, so the bounds are about rows drawn "
            "from the whole table, and say nothing about drift in its own order."
        )
    status = conclude(summary, args)
    if args.save_snapshot:
        if result.snapshot is None:
            raise ValueError("No snapshot has a bound, so none was saved.")
        Path(args.save_snapshot).write_bytes(pickle.dumps(result.snapshot.model))
    return status
