"""``riskcert compare``: an experiment, printed and written as a page."""

from argparse import Namespace
from typing import Any

from riskcert.cli.shared import check_destination
from riskcert.experiments import SCENARIOS, Stream, compare
from riskcert.experiments.harness import BUILT_IN
from riskcert.losses import Absolute


def _stream(name: str) -> Any:
    if name in BUILT_IN:
        return BUILT_IN[name]
    from riskcert.cli import datasets

    if (known := datasets.find(name)) is None:
        choices = ", ".join([*BUILT_IN, *map(str.lower, datasets.NAMES)])
        raise ValueError(f"There is no stream {name!r}; choose from {choices}.")
    data = datasets.Dataset(known)
    return Stream(list(data), Absolute(data.cap) if data.cap else None)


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
    streams = {name: _stream(name) for name in args.streams or SCENARIOS}
    learners = {} if streams.keys() <= SCENARIOS.keys() else _learners(args.learners, streams)
    options = {name: getattr(args, name) for name in ("bounds", "seeds", "delta", "a", "target")}
    first, *rest = (
        compare(learners.get(name), {name: stream}, n=args.rows, n_jobs=args.jobs, **options)
        for name, stream in streams.items()
    )
    results = sum(rest, first)
    results.to_html(args.output)
    print(f"{results}\n\nThe report is in {args.output}.")
    return 0
