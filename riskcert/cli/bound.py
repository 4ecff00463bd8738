"""``riskcert bound``: certificates from files of losses or predictions."""

from argparse import Namespace
from typing import Any

from riskcert.cli.outcome import check_comparison, check_gates, check_outputs, conclude
from riskcert.cli.shared import (
    chosen_loss,
    loss_and_metrics,
    metric_names,
    monitor_options,
    reading_options,
)
from riskcert.logged.job import Source, summarise
from riskcert.logged.plan import Plan
from riskcert.scorecard import Scorecard
from riskcert.tables import find_files

# The options that `Plan` takes under the same names.
_AS_GIVEN = (
    "column",
    "grade",
    "lower_is_better",
    "label",
    "prediction",
    "score",
    "threshold",
    "positive",
    "classes",
    "classes_as",
    "by",
    "watch",
    "frozen",
    "group",
    "id",
    "time",
    "time_format",
    "in_time_order",
    "label_time",
    "unlabelled",
    "probability",
    "min_probability",
    "drawn",
    "guess",
)


def _plan(args: Namespace) -> Plan:
    has_labels = args.prediction or args.label or args.score
    if args.range and (args.cap is not None or has_labels):
        raise ValueError("--range is for a column of losses or grades, without --cap.")
    if args.grade and args.cap is not None:
        raise ValueError("--cap is for losses. Give the range of a --grade with --range.")
    metrics: Any
    if has_labels:
        loss, metrics = loss_and_metrics(args)
    elif args.loss or args.eps is not None:
        raise ValueError("--loss and --eps go with --prediction and --label.")
    else:
        loss = None if args.cap is None else chosen_loss(args)
        metrics = metric_names(args)
    return Plan.of(
        loss=loss,
        loss_is_asked=args.loss is not None or args.max_risk is not None,
        loss_range=args.range,
        metrics=metrics or None,
        joined=bool(args.labels),
        monitor_options=monitor_options(args),
        **{name: getattr(args, name) for name in _AS_GIVEN},
    )


def main(args: Namespace) -> int:
    check_outputs(args)
    plan = _plan(args)
    if plan.compares:
        check_comparison(args)
    blank = None
    if plan.metrics:
        blank = Scorecard(
            plan.metrics,
            classes=plan.known_classes or None,
            positive=plan.flagged if plan.known_classes else None,
            frozen=plan.frozen,
        )
    check_gates(args, plan.loss_range if plan.has_monitor else None, blank)
    options = reading_options(args)
    labels = Source(find_files(args.labels), options) if plan.joined else None
    return conclude(summarise(plan, Source(find_files(args.files), options), labels), args)
