"""``riskcert run``: train a learner on a bundled dataset or on a table, and certify it."""

import glob
import pickle
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from riskcert.cli import datasets, learners
from riskcert.cli.rows import TableRows
from riskcert.cli.shared import check_destination, chosen_loss, conclude, monitor_options
from riskcert.evaluation import evaluate
from riskcert.tables.order import shuffled


def _dataset(args: Namespace) -> datasets.Dataset | None:
    """The bundled dataset that is named, or ``None`` for files."""
    first, *others = args.data
    name = None if others else datasets.find(first)
    if name is not None and not (args.target and Path(first).exists()):
        if args.drop:
            raise ValueError("--drop is for files.")
        return datasets.Dataset(name, args.target)
    if first != "-" and not Path(first).exists() and glob.escape(first) == first:
        known = ", ".join(name.lower() for name in datasets.NAMES)
        raise ValueError(f"{first!r} is neither a file nor a bundled dataset ({known}).")
    return None


def main(args: Namespace) -> int:
    dataset = _dataset(args)
    loss = chosen_loss(args, dataset.cap if dataset else None)
    options = monitor_options(args, loss.range)
    learner = args.learner or (dataset.learner if dataset else "linear")
    classify, names = loss.for_classes, [learner, *args.against]
    if dataset and classify != (dataset.cap is None):
        raise ValueError(f"The {loss.name} does not suit this dataset's kind of target.")
    snapshots = args.snapshots or args.save_snapshot is not None
    check_destination(args.save_snapshot)
    if args.save_snapshot and Path(args.save_snapshot).exists():
        raise FileExistsError(f"{args.save_snapshot} already exists; choose another name.")
    if args.against and (
        snapshots or {args.max_risk, args.stop_at, args.window, args.alarm} != {None}
    ):
        raise ValueError(
            "--against reports differences in risk, so it takes no single-model option."
        )
    if args.delay is not None and args.delay < 1:
        raise ValueError(f"--delay must be 1 or more; got {args.delay}.")
    table = None if dataset else TableRows(args, classify)
    if table and "sgd" in names and classify:
        if table.is_pipe:
            raise ValueError("The sgd learner reads the labels first, which a pipe does not allow.")
        options["classes"] = table.classes
    elif dataset and args.shuffle and "sgd" in names and classify:
        options["classes"] = sorted({y for _, y in dataset})
    rows: Iterable[Any] = dataset or table or ()

    binary, sparse = bool(dataset and dataset.binary), bool(table and table.sparse)
    models = {name: learners.build(name, classify, binary, sparse) for name in names}
    result = evaluate(
        shuffled(rows, args.seed) if args.shuffle else iter(rows) if table else rows,
        models if args.against else models[learner],
        loss=loss,
        guard=not args.no_guard,
        snapshots=snapshots,
        max_rows=args.rows,
        stop_at=args.stop_at,
        delay=args.delay,
        **options,
    )
    if table:
        table.check_order()
    if args.shuffle:
        result.monitor.notes["order"] = (
            f"The rows were shuffled with seed {args.seed}, so the bounds are about rows drawn "
            "from the whole table, and say nothing about drift in its own order."
        )
    # These two notes advise callers of the library; here the learner and the loop are our own.
    for topic in ["training"] if args.delay else ["training", "timing"]:
        result.monitor.notes.pop(topic, None)
    status = conclude(result.monitor, args)
    if args.save_snapshot:
        if result.snapshot is None:
            raise ValueError("No snapshot has a bound, so none was saved.")
        Path(args.save_snapshot).write_bytes(pickle.dumps(result.snapshot.model))
    return status
