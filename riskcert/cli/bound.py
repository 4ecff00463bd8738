"""``riskcert bound``: certificates from files of losses or predictions."""

from argparse import Namespace

from riskcert._numeric import check_range
from riskcert.cli.shared import chosen_loss, conclude, monitor_options, reading_options
from riskcert.logged import certify_log
from riskcert.logged.plan import Plan
from riskcert.tables import find_files


def main(args: Namespace) -> int:
    of_losses = not (args.prediction or args.label)
    if of_losses and (args.loss or args.eps is not None):
        raise ValueError("--loss and --eps go with --prediction and --label.")
    if args.range and (args.cap is not None or not of_losses):
        raise ValueError("--range is for a column of losses, without --cap.")
    loss = None if of_losses and args.cap is None else chosen_loss(args)
    span = loss.range if loss else check_range(args.range or (0, 1))
    plan = Plan(
        loss=loss,
        loss_range=span,
        column=args.column or ("loss" if of_losses else None),
        joined=bool(args.labels),
        monitor_options=monitor_options(args, span),
        **{
            name: getattr(args, name)
            for name in (
                "prediction",
                "label",
                "id",
                "time",
                "time_format",
                "unlabelled",
                "classes_as",
            )
        },
    )
    files, labels = find_files(args.files), find_files(args.labels or ())
    monitor = certify_log(plan, files, labels, reading_options(args))
    monitor.loss_name = (
        loss.name
        if loss and not of_losses
        else f"column {plan.column!r}" + (f" capped at {span[1]:g}" if loss else "")
    )
    monitor.notes["source"] = (
        "A file cannot show how it was made. These bounds hold only if its rows are in the order "
        "of the predictions, none is left out, and none comes from a second epoch."
    )
    return conclude(monitor, args)
