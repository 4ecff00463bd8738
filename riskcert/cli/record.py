"""The result as the one object that ``--json`` prints."""

import itertools
import json
from dataclasses import asdict
from typing import Any

import orjson

from riskcert.judging import Kind
from riskcert.logged import Summary


def warnings_of(summary: Summary) -> list[str]:
    """What the reports say beside their figures, each sentence once."""
    said = [caveat.text for caveat in summary.account.caveats]
    for report in summary.report().parts:
        said += report.warnings if hasattr(report, "warnings") else report.caveats
    return list(dict.fromkeys(said))


def _requirement(verdict: Any) -> dict[str, Any]:
    covers = verdict.covers if hasattr(verdict, "covers") else verdict.scope
    return {
        "required": verdict.required,
        "status": verdict.status,
        "covers": covers or "overall",
        "rows_needed": verdict.rows_needed,
    }


def _scorecard(card: Any) -> dict[str, Any]:
    table = card.table()
    lines = zip(*table.values(), strict=True)
    record: dict[str, Any] = {"scorecard": [dict(zip(table, line, strict=True)) for line in lines]}
    if getattr(card, "window", None):
        record["window"] = card.recent.span
    if getattr(card, "watch", None):
        record["scorecard_alarms"] = [alarm._asdict() for alarm in card.alarms]
    return record


def _differences(monitor: Any) -> list[dict[str, Any]]:
    differences = (monitor.difference(*pair) for pair in itertools.combinations(monitor.names, 2))
    return [
        asdict(each) | {"verdict": str(each.verdict), "rows_needed": each.verdict.rows_needed}
        for each in differences
    ]


def _record(summary: Summary, verdicts: list[Any]) -> dict[str, Any]:
    monitor = summary.monitor
    if monitor is None:
        record = {"n": summary.scorecard.n} | dict(+summary.account.counts)
    else:
        record = monitor.row()
        record |= {name: count for name, count in monitor.counts.items() if name not in record}
    if summary.compares and monitor is not None:
        record["differences"] = _differences(monitor)
    if summary.scorecard is not None:
        record |= _scorecard(summary.scorecard)
    if fired := [each.text for each in summary.account.caveats if each.kind is Kind.ALARM]:
        record["fired"] = fired
    if verdicts:
        record["passed"] = all(verdicts)
        record["verdicts"] = list(map(str, verdicts))
        record["requirements"] = list(map(_requirement, verdicts))
    return record


def as_json(summary: Summary, verdicts: list[Any]) -> str:
    # orjson writes NaN as null; json then escapes what a console may have no letters for.
    text = orjson.dumps(_record(summary, verdicts), option=orjson.OPT_SERIALIZE_NUMPY)
    return json.dumps(orjson.loads(text), separators=(",", ":"))
