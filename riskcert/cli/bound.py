"""``riskcert bound``: certificates from a file of losses or predictions."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np

from riskcert._numeric import Floats, check_range
from riskcert.cli.shared import chosen_loss, conclude, monitor_options
from riskcert.losses import Probabilities
from riskcert.monitor import RiskMonitor
from riskcert.scoring.judge import Judge
from riskcert.tables import Chunk, read_table


def _require(chunk: Chunk, column: str, good: Any, problem: str) -> None:
    if not good.all():
        raise chunk.error(column, int(good.argmin()), problem)


def _raw_losses(chunk: Chunk, judge: Judge, prediction: str, label: str) -> Floats:
    if not judge.loss.for_classes:
        return judge.many(
            chunk.numbers(prediction, optional=True), chunk.numbers(label), chunk.done
        )
    if judge.loss.needs_probabilities:
        p, y = chunk.numbers(prediction, optional=True), chunk.numbers(label)
        _require(chunk, label, (y == 0) | (y == 1), "is not 0 or 1, as this loss needs")
        _require(chunk, prediction, ~((p < 0) | (p > 1)), "is not a probability")
        return judge.many(Probabilities([0, 1], np.column_stack([1 - p, p])), y, chunk.done)
    (p, p_text), (y, y_text) = chunk.parse(prediction), chunk.parse(label)
    if p_text is not None or y_text is not None or not np.isfinite(y).all():
        p, y = np.array(chunk.values(prediction), object), np.array(chunk.labels(label), object)
    elif (y == np.round(y)).all():
        problem = "is not a label; for probabilities use --loss brier, for numbers --cap"
        _require(chunk, prediction, ~(np.abs(p - np.round(p)) > 0), problem)
    return judge.many(p, y, chunk.done)


def _from_predictions(args: Namespace) -> RiskMonitor:
    if not (args.prediction and args.label) or args.column or args.range:
        raise ValueError("Give either --column (and --range), or both --prediction and --label.")
    if args.prediction.casefold() == args.label.casefold():
        raise ValueError("--prediction and --label name the same column.")
    judge = Judge(chosen_loss(args))
    monitor = RiskMonitor(loss_range=judge.loss.range, **monitor_options(args, judge.loss.range))
    monitor.loss_name = judge.loss.name
    wanted = [args.label, args.prediction]
    for chunk in read_table(args.file, wanted, encoding=args.encoding, decimal=args.decimal):
        raw = _raw_losses(chunk, judge, args.prediction, args.label)
        monitor.update_many(judge.bounded(raw), tallies=judge.tallies(raw))
    if judge.loss.for_classes and monitor.empirical_risk == judge.high:
        warnings.warn(
            "Every prediction is wrong; are labels spelt alike in both columns?", stacklevel=1
        )
    return monitor


def _from_losses(args: Namespace) -> RiskMonitor:
    if args.loss or args.eps is not None:
        raise ValueError("--loss and --eps go with --prediction and --label.")
    if args.cap is not None and args.range:
        raise ValueError("Give --cap or --range, not both.")
    column, judge = args.column or "loss", None if args.cap is None else Judge(chosen_loss(args))
    low, high = span = judge.loss.range if judge else check_range(args.range or (0, 1))
    monitor = RiskMonitor(loss_range=span, **monitor_options(args, span))
    monitor.loss_name = f"column {column!r}" + (f" capped at {high:g}" if judge else "")
    problem = f"is outside the range {low:g} to {high:g}; give --range LOW HIGH, or --cap"
    for chunk in read_table(args.file, [column], encoding=args.encoding, decimal=args.decimal):
        raw = chunk.numbers(column)
        _require(chunk, column, (raw >= low) & (raw <= (np.inf if judge else high)), problem)
        monitor.update_many(np.minimum(raw, high), tallies=judge.tallies(raw) if judge else None)
    return monitor


def main(args: Namespace) -> int:
    monitor = (_from_predictions if args.prediction or args.label else _from_losses)(args)
    monitor.notes["source"] = (
        "A file cannot show how it was made. These bounds hold only if its rows are in the order "
        "of the predictions, none is left out, and none comes from a second epoch."
    )
    return conclude(monitor, args)
