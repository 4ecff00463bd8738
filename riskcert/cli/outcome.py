"""How ``run``, ``bound`` and ``merge`` end: the report, the files asked for, and the gate."""

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import orjson

from riskcert._numeric import check_target
from riskcert.cli.shared import check_destination, respelt
from riskcert.judging import REFUTED, Decision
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


def _verdicts(summary: Summary, args: Namespace) -> list[Any]:
    monitor, card, verdicts = summary.monitor, summary.scorecard, list[Any]()
    check_gates(args, monitor.loss_range if monitor else None, card)
    if monitor is not None and args.max_risk is not None:
        verdicts.append(monitor.gate(args.max_risk))
    if card is not None and args.require:
        verdicts.append(card.meets(args.require, every_segment=args.every_segment))
        # The gate on the risk would have failed on an alarm; without it, this must.
        if monitor is not None and args.max_risk is None and _has_fired(monitor):
            verdicts.append(_FiredAlarm())
    return verdicts


def _has_fired(monitor: Any) -> bool:
    return monitor.alarm_at is not None or "alarms" in monitor.counts


class _FiredAlarm(Decision):
    status = REFUTED
    required = "no alarm"

    def __str__(self) -> str:
        return "Not certified: the alarm fired."


def _record(summary: Summary, verdicts: list[Any]) -> dict[str, Any]:
    monitor, card = summary.monitor, summary.scorecard
    record = monitor.row() if monitor is not None else {"n": summary.parts[0].n}
    # A comparison's monitor has no counts.
    record |= {k: v for k, v in getattr(monitor, "counts", {}).items() if k not in record}
    if card is not None:
        table = card.table()
        lines = zip(*table.values(), strict=True)
        record["scorecard"] = [dict(zip(table, line, strict=True)) for line in lines]
    if verdicts:
        record |= {"passed": all(verdicts), "verdicts": list(map(str, verdicts))}
    return record


def _draw(summary: Summary, path: str) -> None:
    from matplotlib.figure import Figure

    from riskcert.plots import plot

    card, views = summary.scorecard, list[tuple[Any, dict[str, Any]]]()
    if summary.monitor is not None:
        views.append((summary.monitor, {}))
    if card is not None:
        view = "segments" if card.segments else "scorecard"
        views += [(card, {"view": view, "metric": name}) for name in card.metrics]
    figure = Figure(figsize=(8, 4.5 * len(views)), layout="constrained")
    for (source, options), ax in zip(
        views, figure.subplots(len(views), squeeze=False), strict=True
    ):
        plot(source, ax[0], **options)
    figure.savefig(path, dpi=130)


def _cautions(summary: Summary, args: Namespace) -> list[str]:
    """What a reader of the JSON or of the exit status alone would miss."""
    cautions, card = list[str](), summary.scorecard
    if args.json:
        for report in summary.report().parts:
            cautions += getattr(report, "warnings", getattr(report, "caveats", ()))
    if card is not None and args.require and not args.every_segment and card.meets(args.require):
        refuted = card.meets(args.require, every_segment=True)
        if refuted.status == "refuted":
            cautions.append(f"{refuted.failed[0]} Pass --every-segment to fail on that.")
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
        # orjson writes NaN as null; json then escapes what a console may have no letters for.
        record = orjson.dumps(_record(summary, verdicts), option=orjson.OPT_SERIALIZE_NUMPY)
        print(json.dumps(orjson.loads(record), separators=(",", ":")))
    else:
        encoding = sys.stdout.encoding or "utf-8"
        print(str(summary.report()).encode(encoding, "backslashreplace").decode(encoding))
    if args.plot:
        _draw(summary, args.plot)
    if args.html:
        summary.report().to_html(args.html, verdicts=verdicts)
    for caution in _cautions(summary, args):
        print(f"riskcert: warning: {respelt(caution)}", file=sys.stderr)
    for verdict in sorted(verdicts, key=lambda verdict: not verdict):  # a failure is the last word
        print(
            "Not certified: " * (isinstance(verdict, Verdict) and not verdict) + str(verdict),
            file=sys.stderr,
        )
    return 0 if all(verdicts) else 1
