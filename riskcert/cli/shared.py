"""What ``run`` and ``bound`` both do with their options."""

import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import orjson

from riskcert import losses
from riskcert._numeric import check_target
from riskcert.monitor.report import rounded_up

_CAPPED: dict[str, Callable[[float], losses.Loss]] = {
    "log": losses.LogLoss,
    "absolute": losses.Absolute,
    "squared": losses.Squared,
}


def chosen_loss(args: Namespace, default_cap: float | None = None) -> losses.Loss:
    """``default_cap`` is a dataset's own cap on the absolute error."""
    cap = args.cap
    name = args.loss or (
        "tolerance"
        if args.eps is not None
        else "zero_one"
        if cap is default_cap is None
        else "absolute"
    )
    if (cap is not None and name not in _CAPPED) or (args.eps is None) == (name == "tolerance"):
        raise ValueError("--cap goes with --loss log, absolute or squared; --eps with tolerance.")
    if name not in _CAPPED:
        return (
            losses.Tolerance(args.eps) if name == "tolerance" else losses.resolve(name, None, True)
        )
    if cap is None and (default_cap is None or name == "log"):
        raise ValueError(f"The {name} loss has no natural limit; give one, such as --cap 10.")
    return _CAPPED[name](
        cap if cap is not None else (default_cap or 0) ** (1 + (name == "squared"))
    )


def check_destination(path: str | None, suffixes: tuple[str, ...] = ()) -> None:
    """Refuse before the work, not after it."""
    if path is not None and suffixes and Path(path).suffix.lower() not in suffixes:
        raise ValueError(f"{path} must end in {' or '.join(suffixes)}.")
    if path is not None and not Path(path).absolute().parent.is_dir():
        raise FileNotFoundError(f"The folder for {path} does not exist.")


def monitor_options(args: Namespace, loss_range: tuple[float, float]) -> dict[str, Any]:
    check_destination(args.plot, (".png", ".svg", ".pdf"))
    if args.max_risk is not None:
        check_target("--max-risk", args.max_risk, loss_range)
    names = ("delta", "a", "bounds", "window", "warm_up", "log", "every")
    return {name: getattr(args, name) for name in names} | {"tolerance": args.alarm}


def reading_options(args: Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("encoding", "decimal", "sheet")}


def conclude(monitor: Any, args: Namespace) -> int:
    """Print and draw the result, and return the exit status."""
    monitor.flush()
    if args.json:
        print(orjson.dumps(monitor.row()).decode())
    else:
        print(monitor.report())
    if args.plot:
        from matplotlib.figure import Figure

        from riskcert.plots import plot

        figure = Figure(figsize=(8, 4.5), layout="constrained")
        plot(monitor, figure.subplots())
        figure.savefig(args.plot, dpi=130)
    if args.max_risk is None:
        return 0
    passed = monitor.upper <= args.max_risk
    verdict = "Certified" if passed else "Not certified"
    print(
        f"{verdict}: the anytime bound is {rounded_up(monitor.upper)} and --max-risk is "
        f"{args.max_risk:g}.",
        file=sys.stderr,
    )
    return 0 if passed else 1
