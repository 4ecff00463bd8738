"""How ``run``, ``bound`` and ``merge`` end: the report, the files asked for, and the gate."""

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from riskcert._numeric import check_target
from riskcert.cli.record import as_json, warnings_of
from riskcert.cli.shared import check_destination
from riskcert.logged import Summary
from riskcert.scorecard import Verdict


def check_outputs(args: Namespace) -> None:
    """Refuse before the work, not after it."""
    check_destination(args.plot, (".png", ".svg", ".pdf"))
    check_destination(args.html, (".html", ".htm"))
    check_destination(args.save, (".json",), new=True)
    if args.every_segment and not args.require:
        raise ValueError("--every-segment goes with --require.")


def check_gates(args: Namespace, loss_range: tuple[float, float] | None, scorecard: Any) -> None:
    if args.max_risk is not None:
        if loss_range is None:
            raise ValueError("--max-risk needs a bounded loss, such as --cap 10; or use --require.")
        check_target("--max-risk", args.max_risk, loss_range)
    if args.require:
        if scorecard is None:
            raise ValueError("--require needs a scorecard, which --metrics makes.")
        scorecard.conditions(args.require)


def check_comparison(args: Namespace) -> None:
    if args.max_risk is not None or args.require:
        raise ValueError(
            "--max-risk and --require are single-model gates, and this compares several. The "
            "report names the better one."
        )


def _verdicts(summary: Summary, args: Namespace) -> list[Any]:
    if summary.compares:
        check_comparison(args)
        return []
    monitor = summary.monitor
    check_gates(args, monitor.loss_range if monitor else None, summary.scorecard)
    verdicts = []
    if args.max_risk is not None:
        verdicts.append(monitor.gate(args.max_risk))
    if args.require:
        verdicts.append(summary.scorecard.meets(args.require, every_segment=args.every_segment))
    return verdicts


def _draw(summary: Summary, path: str) -> None:
    from matplotlib.figure import Figure

    from riskcert.plots import plot

    views = list[tuple[Any, dict[str, Any]]]()
    if summary.monitor is not None:
        views.append((summary.monitor, {}))
    card = summary.scorecard
    if card is not None and not summary.compares:
        kinds = ["scorecard", "segments"] if card.segments else ["scorecard"]
        views += [(card, {"view": kind, "metric": name}) for name in card.metrics for kind in kinds]
    figure = Figure(figsize=(8, 4.5 * len(views)), layout="constrained")
    panels = figure.subplots(len(views), squeeze=False)
    for (source, options), (ax,) in zip(views, panels, strict=True):
        plot(source, ax, **options)
    figure.savefig(path, dpi=130)


def _cautions(summary: Summary, args: Namespace, verdicts: list[Any]) -> list[str]:
    """What a reader of the JSON or of the exit status alone would miss."""
    cautions = warnings_of(summary) if args.json else []
    if args.require:
        from riskcert.pages.verdict import overlooked

        for check in overlooked(summary.scorecard.report(), verdicts)[:1]:
            cautions.append(f"{check} Pass --every-segment to fail on that.")
    return cautions


def conclude(summary: Summary, args: Namespace) -> int:
    """Print, write and draw the result, and return the exit status."""
    summary.flush()
    verdicts = _verdicts(summary, args)
    if args.save:
        text = json.dumps(summary.to_dict(), separators=(",", ":"))
        with Path(args.save).open("x", encoding="utf-8") as file:
            file.write(text)
    if args.json:
        print(as_json(summary, verdicts))
    else:
        encoding = sys.stdout.encoding or "utf-8"
        print(str(summary.report()).encode(encoding, "backslashreplace").decode(encoding))
    if args.plot:
        _draw(summary, args.plot)
    if args.html:
        summary.report().to_html(args.html, verdicts=verdicts)
    for caution in _cautions(summary, args, verdicts):
        print(f"riskcert: warning: {caution}", file=sys.stderr)
    for verdict in sorted(verdicts, key=lambda verdict: not verdict):  # a failure is the last word
        is_unmet = isinstance(verdict, Verdict) and not verdict
        print(f"Not certified: {verdict}" if is_unmet else verdict, file=sys.stderr)
    return 0 if all(verdicts) else 1
