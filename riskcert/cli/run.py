"""``riskcert run``: train a learner on a bundled dataset or on a table, and certify it."""

import pickle
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from riskcert.cli import datasets, learners
from riskcert.cli.shared import check_destination, chosen_loss, conclude, monitor_options
from riskcert.evaluation import evaluate

_MAX_CLASSES = 200


def _table_rows(args: Namespace, classify: bool) -> Iterator[tuple[dict[str, Any], Any]]:
    from riskcert.tables import read_table

    wanted = [args.target, *args.drop]
    seen: set[Any] = set()
    for chunk in read_table(
        args.data, wanted, others=True, encoding=args.encoding, decimal=args.decimal
    ):
        names = [name for name in chunk.columns if name not in wanted]
        if not names:
            raise ValueError(f"The table has no column but {args.target!r} to learn from.")
        labels = chunk.labels(args.target) if classify else chunk.numbers(args.target).tolist()
        if classify:
            seen.update(labels)
            fractions = sum(isinstance(y, float) and not y.is_integer() for y in seen)
            if len(seen) > _MAX_CLASSES or fractions > 10:
                raise ValueError(
                    f"{args.target!r} has too many values ({len(seen):,}) to be a class. For a "
                    "regression, bound the loss in the target's units, such as --cap 10 or --eps 1."
                )
            # As text, because learners sort their labels and a column may mix words and numbers.
            labels = [y if isinstance(y, str) else f"{y:.15g}" for y in labels]
        for y, *cells in zip(labels, *map(chunk.values, names), strict=True):
            yield {name: v for name, v in zip(names, cells, strict=True) if v is not None}, y


def _dataset(args: Namespace) -> datasets.Dataset | None:
    """The bundled dataset that is named, or ``None`` for a file."""
    name = datasets.find(args.data)
    if name is not None and not (args.target and Path(args.data).is_file()):
        if args.drop:
            raise ValueError("--drop is for files.")
        return datasets.Dataset(name, args.target)
    if args.data != "-" and not Path(args.data).exists():
        known = ", ".join(name.lower() for name in datasets.NAMES)
        raise ValueError(f"{args.data!r} is neither a file nor a bundled dataset ({known}).")
    if args.target is None:
        raise ValueError("Name the column to predict, with --target COLUMN.")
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
    if "sgd" in names and classify and dataset is None:
        if args.data == "-":
            raise ValueError("The sgd learner reads the labels first, which a pipe does not allow.")
        options["classes"] = sorted({y for _, y in _table_rows(args, classify)})

    models = {
        name: learners.build(name, classify, bool(dataset and dataset.binary)) for name in names
    }
    result = evaluate(
        dataset or _table_rows(args, classify),
        models if args.against else models[learner],
        loss=loss,
        guard=not args.no_guard,
        snapshots=snapshots,
        max_rows=args.rows,
        stop_at=args.stop_at,
        delay=args.delay,
        **options,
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
