"""``riskcert compare``: an experiment, printed and written as a page."""

import inspect
import os
import pkgutil
import sys
from argparse import Namespace
from typing import Any

from riskcert.bounds import Bound
from riskcert.cli.shared import check_destination
from riskcert.experiments import SCENARIOS, Stream, compare
from riskcert.experiments.naming import BUILT_IN, named_streams


def _bound(name: str) -> Bound | str:
    """A built-in bound's name as it is, or the user's own bound from ``module:Class``."""
    if ":" not in name:
        return name
    # As under `python -m`, a module in the present folder can be imported.
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        found = pkgutil.resolve_name(name)
        bound = found() if inspect.isclass(found) and issubclass(found, Bound) else found
    except Exception as error:  # the user's module may raise anything
        raise ValueError(
            f"Cannot load the bound {name!r} ({type(error).__name__}: {error}). Write it as "
            "module:Class, such as my_bounds:Catoni for a class in my_bounds.py."
        ) from error
    if not isinstance(bound, Bound):
        raise TypeError(f"{name} is not a subclass or an instance of riskcert.bounds.Bound.")
    return bound


def _learners(names: list[str], streams: dict[str, Any]) -> dict[str, Any]:
    from river import linear_model

    from riskcert.cli.learners import build

    learners: dict[str, Any] = {}
    for key, stream in streams.items():
        if isinstance(stream, Stream):
            classify = stream.loss is None or stream.loss.for_classes
            models = {name: build(name, classify) for name in names}
            if key in BUILT_IN and "linear" in models:
                # Bare, so that the scenario's oracle can read its weights.
                kind = (
                    linear_model.LogisticRegression if classify else linear_model.LinearRegression
                )
                models["linear"] = kind()
            learners[key] = models
    return learners


def main(args: Namespace) -> int:
    check_destination(args.output, (".html", ".htm"))
    bounds = args.bounds and [_bound(name) for name in args.bounds]
    streams = named_streams(args.streams)
    learners = {} if streams.keys() <= SCENARIOS.keys() else _learners(args.learners, streams)
    options = {name: getattr(args, name) for name in ("seeds", "delta", "a", "target")}
    first, *rest = (
        compare(
            learners.get(name), {name: stream}, bounds, n=args.rows, n_jobs=args.jobs, **options
        )
        for name, stream in streams.items()
    )
    results = sum(rest, first)
    results.to_html(args.output)
    print(f"{results}\n\nThe report is in {args.output}.")
    return 0
