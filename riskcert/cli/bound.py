"""``riskcert bound``: certificates from files of losses or predictions."""

from argparse import Namespace

from riskcert._numeric import check_range
from riskcert.cli.outcome import check_gates, check_outputs, conclude
from riskcert.cli.shared import chosen_loss, loss_and_metrics, monitor_options, reading_options
from riskcert.logged.job import Source, summarise
from riskcert.logged.plan import Plan
from riskcert.scorecard import Scorecard
from riskcert.tables import find_files

_AS_GIVEN = (
    *("label", "threshold", "positive", "classes_as", "by", "frozen", "id", "time", "time_format"),
    *("unlabelled", "probability", "min_probability"),
)


def _plan(args: Namespace) -> Plan:
    of_losses = not (args.prediction or args.label or args.score)
    if of_losses and (args.loss or args.eps is not None):
        raise ValueError("--loss and --eps go with --prediction and --label.")
    if args.range and (args.cap is not None or not of_losses):
        raise ValueError("--range is for a column of losses, without --cap.")
    loss, metrics = loss_and_metrics(args)
    if of_losses:
        loss = None if args.cap is None else chosen_loss(args)
    prediction, score = args.prediction, tuple(args.score)
    if loss and loss.needs_probabilities and prediction and not score:
        prediction, score = None, (prediction,)
    return Plan(
        column=args.column or ("loss" if of_losses else None),
        prediction=prediction,
        score=score,
        classes=tuple(args.classes),
        loss=loss,
        loss_range=loss.range if loss else check_range(args.range or (0, 1)),
        metrics=metrics,
        joined=bool(args.labels),
        monitor_options=monitor_options(args),
        **{name: getattr(args, name) for name in _AS_GIVEN},
    )


def main(args: Namespace) -> int:
    check_outputs(args)
    plan = _plan(args)
    blank = None
    if plan.metrics:
        blank = Scorecard(
            plan.metrics,
            classes=plan.known_classes or None,
            positive=plan.flagged if plan.known_classes else None,
            frozen=plan.frozen,
        )
    check_gates(args, plan.loss_range if plan.has_monitor else None, blank)
    options = reading_options(args) | {"by_name": plan.joined}
    labels = Source(find_files(args.labels), options) if plan.joined else None
    return conclude(summarise(plan, Source(find_files(args.files), options), labels), args)
