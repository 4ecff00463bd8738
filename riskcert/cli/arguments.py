"""The command line's options. This file imports nothing heavy, so that --help is quick."""

import argparse
from typing import Any

from riskcert import __version__

LEARNERS = ("linear", "tree", "forest", "knn", "bayes", "sgd")
LOSSES = ("zero_one", "brier", "log", "absolute", "squared", "tolerance")


def number_or_best(text: str) -> float | str:
    top, _, bottom = text.partition("/")
    return text if text == "best" else float(top) / (float(bottom or 1) or float("nan"))


def _add_bound_options(command: Any) -> None:
    add = command.add_argument_group("certificates").add_argument
    add("--delta", type=float, default=0.05, help="chance that a bound is wrong (default 0.05)")
    add("--a", type=number_or_best, default=1 / 3, help="the paper's a, or best (default 1/3)")
    add("--bounds", nargs="+", metavar="NAME", help="which to show (default: all six)")


def _add_shared_options(command: Any) -> None:
    add = command.add_argument_group("loss").add_argument
    add("--loss", choices=LOSSES, help="default: zero_one, or absolute if --cap is given")
    add("--cap", type=float, help="largest loss counted, for log, absolute and squared")
    add("--eps", type=float, help="largest error let pass, for the tolerance loss")
    _add_bound_options(command)
    add = command.add_argument_group("output").add_argument
    add("--window", type=int, metavar="ROWS", help="also certify the last ROWS rows")
    add("--alarm", type=float, metavar="RISK", help="report when the risk passes RISK")
    add("--warm-up", type=int, default=0, metavar="ROWS", help="first rows that the alarm ignores")
    add(
        "--max-risk",
        type=float,
        metavar="RISK",
        help="exit 1 unless the anytime bound is at most RISK",
    )
    add("--json", action="store_true", help="print the last row as one JSON object")
    add("--log", metavar="FILE", help="write each step to a new .csv or .jsonl file")
    add("--every", type=int, metavar="STEPS", help="log only every STEPS steps")
    add("--plot", metavar="FILE", help="draw the run to a .png, .svg or .pdf file")
    add = command.add_argument_group("reading files").add_argument
    add("--encoding", default="utf-8-sig", help="of a text file (default: UTF-8)")
    add("--decimal", choices=(".", ","), metavar="MARK", help='"." or ",", where it is unclear')
    add("--sheet", metavar="NAME", help="of an Excel workbook, where several would do")
    add(
        "--classes-as",
        choices=("text", "numbers"),
        help="whether 1, 1.0 and 01 are different classes or one, where it is unclear",
    )


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="riskcert", description="Certify how good a streaming model provably is."
    )
    top.add_argument("--version", action="version", version=f"riskcert {__version__}")
    commands = top.add_subparsers(dest="command", required=True)

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")

    run = command("run", "train a learner on a dataset or a table, and certify it")
    add = run.add_argument
    add(
        "data",
        nargs="+",
        help="a river dataset such as phishing; or files, a pattern, a folder or - (CSV, TSV, JSON "
        "Lines, Parquet, Excel, ARFF or libsvm)",
    )
    add("--target", metavar="COLUMN", help="the column to predict")
    add("--drop", nargs="+", default=[], metavar="COLUMN", help="columns to leave out")
    add("--learner", choices=LEARNERS, help="default: linear (knn on bananas)")
    add(
        "--against",
        nargs="+",
        default=[],
        choices=LEARNERS,
        metavar="LEARNER",
        help="compare with these",
    )
    add("--rows", type=int, help="stop after this many rows")
    add("--stop-at", type=float, metavar="RISK", help="stop once RISK is certified")
    add("--snapshots", action="store_true", help="also certify the best frozen model")
    add("--save-snapshot", metavar="FILE", help="pickle that model to a new file")
    add("--delay", type=int, metavar="ROWS", help="reveal each label ROWS rows late")
    order = run.add_mutually_exclusive_group().add_argument
    order("--shuffle", action="store_true", help="take the rows in a random order")
    order("--keep-order", action="store_true", help="accept rows that look sorted by the target")
    add("--seed", type=int, default=0, help="for --shuffle (default 0)")
    add("--no-guard", action="store_true", help="do not watch for replayed rows")
    _add_shared_options(run)

    bound = command("bound", "certify losses or predictions that any framework has logged")
    add = bound.add_argument
    add(
        "files",
        nargs="+",
        help="files, a pattern, a folder or - (CSV, TSV, JSON Lines, Parquet or Excel)",
    )
    add("--column", help="the column of losses (default: loss)")
    add(
        "--range", nargs=2, type=float, metavar=("LOW", "HIGH"), help="of the losses (default: 0 1)"
    )
    add("--prediction", metavar="COLUMN", help="a label, a number, or the probability of label 1")
    add("--label", metavar="COLUMN", help="the true value, with --prediction")
    add = bound.add_argument_group("labels and order").add_argument
    add("--labels", nargs="+", metavar="FILE", help="a table of labels, to join on --id")
    add("--id", metavar="COLUMN", help="each row's id; a repeated id counts once")
    add("--time", metavar="COLUMN", help="sort by this (default: the order of the files)")
    add("--time-format", metavar="FORMAT", help='as for strptime, such as "%%d/%%m/%%Y %%H:%%M"')
    add(
        "--unlabelled",
        choices=("unknown", "random"),
        help="a row with no label counts as the worst, or was left out by chance alone",
    )
    _add_shared_options(bound)

    compare = command("compare", "compare certificates in an experiment, and write an HTML report")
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
    _add_bound_options(compare)
    return top
