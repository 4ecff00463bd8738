"""What ``run`` and ``bound`` both do with their options."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from riskcert import losses
from riskcert.metrics import Measure, resolve
from riskcert.scorecard.verdict import parse

_CAPPED: dict[str, Callable[[float], losses.Loss]] = {
    "log": losses.LogLoss,
    "absolute": losses.Absolute,
    "squared": losses.Squared,
}
_LOSS_OF = {"mae": "absolute", "mse": "squared", "log_loss": "log"}


def _implied_loss(args: Namespace, default_cap: float | None) -> str:
    if args.eps is not None:
        return "tolerance"
    if args.cap is None and default_cap is None:
        return "zero_one"
    return "absolute"


def chosen_loss(
    args: Namespace, default_cap: float | None = None, name: str | None = None
) -> losses.Loss:
    """``default_cap`` is a dataset's own cap on the absolute error."""
    name = args.loss or name or _implied_loss(args, default_cap)
    has_stray_cap = args.cap is not None and name not in _CAPPED
    if has_stray_cap or (args.eps is None) == (name == "tolerance"):
        raise ValueError("--cap goes with --loss log, absolute or squared; --eps with tolerance.")
    if name == "tolerance":
        return losses.Tolerance(args.eps)
    if name not in _CAPPED:
        return losses.resolve(name, None, True)
    if args.cap is not None:
        return _CAPPED[name](args.cap)
    if default_cap is None or name == "log":
        raise ValueError(f"The {name} loss has no natural limit; give one, such as --cap 10.")
    return _CAPPED[name](default_cap**2 if name == "squared" else default_cap)


def metric_names(args: Namespace) -> list[str]:
    """What --require and --watch name is on the scorecard too."""
    names = [name for text in args.metrics for name in text.replace(",", " ").split()]
    conditions = (condition for text in args.require + args.watch for condition in parse(text))
    names += [condition.metric for condition in conditions]
    return list(dict.fromkeys(names))


def _lender(args: Namespace, names: list[str], default_cap: float | None) -> losses.Loss:
    """The loss, which lends its cap to the metrics. ``rmse`` can borrow that of mae or of mse."""
    needed = {_LOSS_OF[name] for name in names if name in _LOSS_OF}
    named = needed | ({args.loss} - {None})
    if "rmse" in names and not named:
        errors = chosen_loss(args, default_cap, "absolute")
        return losses.Squared(errors.range[1] ** 2)
    if "rmse" in names and named.isdisjoint({"absolute", "squared"}):
        named.add("squared")
    if len(named) > 1:
        raise ValueError(
            f"--cap is of one loss, and these options need it for {' and '.join(sorted(named))}."
            + " Beside mae, ask for rmse in place of mse." * ({"mae", "mse"} <= set(names))
        )
    return chosen_loss(args, default_cap, next(iter(named), None))


def loss_and_metrics(
    args: Namespace, default_cap: float | None = None
) -> tuple[losses.Loss | None, dict[str, Measure]]:
    """Quantiles of the error need no loss."""
    names = metric_names(args)
    loss = _lender(args, names, default_cap)
    if args.by and not names:
        return loss, resolve("accuracy" if isinstance(loss, losses.ZeroOne) else loss)
    metrics = resolve(names, loss=loss) if names else {}
    for_numbers = any(metric.for_classes is False for metric in metrics.values())
    if for_numbers and loss.for_classes and not args.loss:
        return None, metrics
    return loss, metrics


def check_destination(path: str | None, suffixes: tuple[str, ...] = (), new: bool = False) -> None:
    """Refuse before the work, not after it."""
    if path is None:
        return
    if new and Path(path).exists():
        raise FileExistsError(f"{path} already exists; choose another name.")
    if suffixes and Path(path).suffix.lower() not in suffixes:
        raise ValueError(f"{path} must end in {' or '.join(suffixes)}.")
    if not Path(path).absolute().parent.is_dir():
        raise FileNotFoundError(f"The folder for {path} does not exist.")


def monitor_options(args: Namespace) -> dict[str, Any]:
    names = ("delta", "a", "bounds", "window", "warm_up", "log", "every")
    return {name: getattr(args, name) for name in names} | {"tolerance": args.alarm}


def reading_options(args: Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("encoding", "decimal", "sheet", "quoting")}
