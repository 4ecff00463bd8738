"""The command line's options. This file imports nothing heavy, so that --help is quick."""

import argparse
import re
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from riskcert import __version__

LEARNERS = ("linear", "tree", "forest", "knn", "bayes", "sgd")
LOSSES = ("zero_one", "brier", "log", "absolute", "squared", "tolerance")
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _window(text: str) -> int | timedelta:
    found = re.fullmatch(r"(\d{1,18})|(\d{1,6}(?:\.\d+)?) ?(s|m|min|h|d|w)", text)
    if found is None:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number of rows, or a time such as 90s, 30min, 12h, 7d or 4w"
        )
    rows, amount, unit = found.groups()
    return int(rows) if rows else timedelta(seconds=float(amount) * _SECONDS[unit])


def number_or_best(text: str) -> float | str:
    top, _, bottom = text.partition("/")
    return text if text == "best" else float(top) / (float(bottom or 1) or float("nan"))


def _composed(text: str) -> str:
    """Names are read from files in this form."""
    from riskcert.tables.columns import composed

    return composed(text)


class _Once(argparse.Action):
    """For a column: a second one would take the place of the first in silence."""

    def __call__(self, parser: Any, args: Any, value: Any, flag: str | None = None) -> None:
        earlier = getattr(args, self.dest)
        if earlier not in (None, value):
            parser.error(f"{flag} takes one column, but got {earlier!r} and {value!r}")
        setattr(args, self.dest, value)


_COLUMN: dict[str, Any] = {"action": _Once, "metavar": "COLUMN", "type": _composed}
_LIST: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}
_TIME_FORMAT: dict[str, Any] = {
    "metavar": "FORMAT",
    "help": 'as for strptime, such as "%%d/%%m/%%Y %%H:%%M", or %%s for seconds since 1970',
}


def _add_bound_options(command: Any, own: str = "") -> None:
    add = command.add_argument_group("certificates").add_argument
    add("--delta", type=float, default=0.05, help="chance that a bound is wrong (default 0.05)")
    add("--a", type=number_or_best, default=1 / 3, help="the paper's a, or best (default 1/3)")
    add(
        "--bounds",
        nargs="+",
        action="extend",
        metavar="NAME",
        help=f"which to show{own} (default: the usual six)",
    )


def _add_outcome_options(command: Any) -> None:
    add = command.add_argument_group("gate (exit status 1 unless all are certified)").add_argument
    add("--max-risk", type=float, metavar="RISK", help="the most that the risk may be")
    add(
        "--require",
        **_LIST,
        type=_composed,
        metavar="CONDITION",
        help='such as "recall>=0.8", or "recall[FR]>=0.7" for one segment or class',
    )
    add("--every-segment", action="store_true", help="require them in each segment too")
    add = command.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print the result as one JSON object")
    add("--html", metavar="FILE", help="write a self-contained page for sign-off")
    add("--plot", metavar="FILE", help="draw the run to a .png, .svg or .pdf file")
    add("--save", metavar="FILE", help="write a new .json file, for riskcert merge")


def _add_shared_options(command: Any) -> None:
    add = command.add_argument_group("loss").add_argument
    add("--loss", choices=LOSSES, help="default: zero_one, or absolute if --cap is given")
    add(
        "--cap",
        type=float,
        help="largest error or log loss counted; squared with mse or --loss squared",
    )
    add("--eps", type=float, help="largest error let pass, for the tolerance loss")
    add = command.add_argument_group("scorecard").add_argument
    add(
        "--metrics",
        **_LIST,
        metavar="NAME",
        help="accuracy, balanced_accuracy, recall, precision, f1, macro_f1, fpr, roc_auc, brier, "
        "p50, p95 and so on; with --cap also mae, mse, rmse or log_loss",
    )
    add(
        "--by",
        action="append",
        default=[],
        metavar="COLUMN",
        help="also give them for each value of this column; repeat it for combinations",
    )
    add(
        "--positive",
        type=_composed,
        metavar="CLASS",
        help="the positive class (default: 1 or true)",
    )
    add("--group", **_COLUMN, help="a row's user or question; the bounds are then about a new one")
    add("--classes", **_LIST, type=_composed, metavar="CLASS", help="all of them, for a line each")
    _add_bound_options(command)
    _add_outcome_options(command)
    add = command.add_argument_group("over time").add_argument
    add("--window", type=_window, help="also certify the last rows: 5000, or with --time 7d or 12h")
    add(
        "--watch",
        **_LIST,
        type=_composed,
        metavar="CONDITION",
        help='report, and fail a gate, if one such as "recall>=0.8" breaks, in any segment',
    )
    add("--alarm", type=float, metavar="RISK", help="report, and fail a gate, if RISK is passed")
    add("--warm-up", type=int, default=0, metavar="ROWS", help="first rows that alarms ignore")
    add("--log", metavar="FILE", help="write each step to a new .csv or .jsonl file")
    add("--every", type=int, metavar="STEPS", help="log only every STEPS steps")
    add = command.add_argument_group("reading files").add_argument
    add("--encoding", default="utf-8-sig", help="of a text file (default: UTF-8)")
    add("--decimal", choices=(".", ","), metavar="MARK", help='"." or ",", where it is unclear')
    add("--sheet", metavar="NAME", help="of an Excel workbook, where several would do")
    add(
        "--quoting",
        choices=("standard", "none"),
        help="whether quotes in CSV enclose cells or are text, where it is unclear",
    )
    add(
        "--classes-as",
        choices=("text", "numbers"),
        help="whether 1, 1.0 and 01 are different classes or one, where it is unclear",
    )


def _add_run_options(run: Any) -> None:
    add = run.add_argument
    add(
        "data",
        nargs="+",
        help="a river dataset such as phishing; or files, a pattern, a folder or - (CSV, TSV, "
        "JSON, Parquet, Excel, ARFF or libsvm)",
    )
    add("--target", **_COLUMN, help="the column to predict")
    add("--drop", **_LIST, metavar="COLUMN", help="columns to leave out")
    add("--learner", choices=LEARNERS, help="default: linear (knn on bananas)")
    add(
        "--against",
        **_LIST,
        choices=LEARNERS,
        metavar="LEARNER",
        help="compare with these",
    )
    add("--time", **_COLUMN, help="a table's dates, for --window and --metrics; it is not sorted")
    add("--time-format", **_TIME_FORMAT)
    add("--rows", type=int, help="stop after this many rows")
    add("--stop-at", type=float, metavar="RISK", help="stop once RISK is certified")
    add("--snapshots", action="store_true", help="also certify the best frozen model")
    add("--save-snapshot", metavar="FILE", help="pickle that model to a new file")
    add("--delay", type=int, metavar="ROWS", help="reveal each label ROWS rows late")
    order = run.add_mutually_exclusive_group().add_argument
    order("--shuffle", action="store_true", help="take the rows in a random order")
    order("--keep-order", action="store_true", help="accept rows that look sorted by the target")
    add("--label-budget", type=float, metavar="SHARE", help="use only this share of the labels")
    add("--seed", type=int, default=0, help="for --shuffle and --label-budget (default 0)")
    add("--no-guard", action="store_true", help="do not watch for replayed rows")
    _add_shared_options(run)


def _add_log_options(bound: Any) -> None:
    add = bound.add_argument
    add(
        "files",
        nargs="*",
        help="files, a pattern, a folder or - (CSV, TSV, JSON, Parquet or Excel)",
    )
    add("--column", **_COLUMN, help="the column of losses (default: loss)")
    add("--grade", **_COLUMN, help="a column in which higher is better, such as exact_match")
    add("--lower-is-better", action="store_true", help="a --column named like a grade is a loss")
    add(
        "--range",
        nargs=2,
        type=float,
        metavar=("LOW", "HIGH"),
        help="of the losses or grades (default: 0 1)",
    )
    add("--label", **_COLUMN, help="the true value, with --prediction or --score")
    add(
        "--prediction",
        **_LIST,
        type=_composed,
        metavar="COLUMN",
        help="a class or a number; several columns are compared",
    )
    add(
        "--score",
        **_LIST,
        metavar="COLUMN",
        help="the positive class's score, or a column of probabilities for each of --classes",
    )
    add(
        "--threshold",
        type=float,
        help="a score above this is positive (default 0.5, for scores from 0 to 1)",
    )
    add("--frozen", action="store_true", help="one fixed model scored i.i.d. rows, or groups")
    add = bound.add_argument_group("labels and order").add_argument
    add("--labels", **_LIST, metavar="FILE", help="a table of labels, to join on --id")
    add("--id", **_COLUMN, help="each row's id; a repeated id counts once")
    add("--time", **_COLUMN, help="sort by this (default: the order of the files)")
    add("--time-format", **_TIME_FORMAT)
    add(
        "--not-in-time-order",
        action="store_false",
        dest="in_time_order",
        help="the last rows are not the latest, so no gate tests them",
    )
    add("--label-time", **_COLUMN, help="each label's time; of an id's labels, the latest counts")
    add(
        "--unlabelled",
        choices=("unknown", "random"),
        help="a row with no label counts as the worst, or was left out by chance alone",
    )
    add("--probability", **_COLUMN, help="each row's chance of being labelled")
    add("--min-probability", type=float, metavar="P", help="its floor (default: its least value)")
    add("--drawn", **_COLUMN, help="whether a row drew a label; if it then has none, it is unknown")
    add("--guess", **_COLUMN, help="a judge's guess of each row's loss, or of its --grade")
    _add_shared_options(bound)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """The arguments. Files that follow ``--prediction``'s columns are told apart from them."""
    command_line = parser()
    args = command_line.parse_args(argv)
    if args.command == "bound" and not args.files:
        words = args.prediction or []
        while len(words) > 1 and (not args.files or Path(words[-1]).exists()):
            args.files.insert(0, words.pop())
        if not args.files:
            command_line.error("bound needs a file; name it before an option that takes a list")
    return args


def _add_merge_options(merge: Any) -> None:
    merge.add_argument("files", nargs="+", help="JSON files from --save or to_dict(), or a folder")
    _add_outcome_options(merge)


def _add_compare_options(compare: Any) -> None:
    add = compare.add_argument
    add(
        "--streams",
        nargs="+",
        metavar="NAME",
        help="scenarios or river datasets (default: five simulated)",
    )
    add(
        "--learners",
        nargs="+",
        choices=LEARNERS,
        default=["linear"],
        metavar="LEARNER",
        help="for streams of rows",
    )
    add("--seeds", type=int, default=200, help="runs of each (default 200)")
    add("--rows", "--n", type=int, default=10_000, help="rows a run (default 10000)")
    add("--target", type=float, metavar="RISK", help="count the rows needed to certify RISK")
    add("--jobs", type=int, default=1, help="worker processes (default 1)")
    add(
        "--output",
        "-o",
        default="riskcert-report.html",
        metavar="FILE",
        help="default: %(default)s",
    )
    _add_bound_options(compare, ", or module:Class for your own")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="riskcert", description="Certify how good a streaming model provably is."
    )
    top.add_argument("--version", action="version", version=f"riskcert {__version__}")
    commands = top.add_subparsers(dest="command", required=True)

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")

    _add_run_options(command("run", "train a learner on a dataset or a table, and certify it"))
    _add_log_options(
        command("bound", "certify losses or predictions that any framework has logged")
    )
    _add_merge_options(
        command("merge", "make one certificate from the saved files of several workers or runs")
    )
    _add_compare_options(
        command("compare", "compare certificates in an experiment, and write an HTML report")
    )
    return top
