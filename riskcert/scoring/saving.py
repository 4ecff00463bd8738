"""A scorer's state as plain data. docs/saving.md describes it."""

from typing import Any

from riskcert.monitor.views import Views
from riskcert.scoring.observation import Observation
from riskcert.scoring.options import DEFAULTS
from riskcert.scoring.path import Scorer
from riskcert.scoring.served import Served
from riskcert.storage.earlier_rows import EarlierRows


def dump(scorer: Scorer) -> dict[str, Any]:
    recorder, desk, served = scorer.recorder, scorer.desk, scorer.last.get()
    parts: dict[str, Any] = {
        "host": scorer.adapter,
        "guard": scorer.guard,
        "snapshots": scorer.snapshots,
        "baselines": recorder.baselines,
        "late": desk and desk.late,
        "budget": desk and desk.budget,
        "earlier": scorer.earlier,
    }
    # A batch is simply predicted again, and a row that waits is in the queue.
    is_kept = served is not None and desk is None and not served.row.is_batch
    return {name: None if part is None else part.to_state() for name, part in parts.items()} | {
        "options": {name: getattr(scorer.options, name) for name in DEFAULTS},
        "monitor": scorer.monitor,
        "card": scorer.card,
        "card_views": recorder.card_views.to_state(lambda card: card),
        "served": [served.row.to_state(), *served[1:]] if served and is_kept else None,
        "warning": [recorder.has_warned, recorder.repeats, recorder.next_check],
        "alarm": recorder.alarm and recorder.alarm.state,
        "rows": [scorer.rows, scorer.served],
        "is_cold": scorer.is_cold,
    }


def restore(scorer: Scorer, saved: dict[str, Any]) -> None:
    """Fill in a scorer that was made with the saved monitor, scorecard, budget and snapshots."""
    recorder = scorer.recorder
    (scorer.rows, scorer.served), scorer.is_cold = saved["rows"], saved["is_cold"]
    recorder.has_warned, recorder.repeats, recorder.next_check = saved["warning"]
    recorder.card_views = Views.from_state(saved["card_views"], lambda card: card)
    recorder.hold_card()
    scorer.adapter.restore(saved["host"])
    if scorer.guard is not None:
        scorer.guard.restore(saved["guard"])
    if recorder.baselines is not None and saved["baselines"] is not None:
        recorder.baselines.restored(saved["baselines"])
    if recorder.alarm is not None and saved["alarm"] is not None:
        recorder.alarm.state = saved["alarm"]
    if scorer.desk is not None:
        scorer.desk.restore(saved["late"])
    if saved["served"] is not None:
        row, *rest = saved["served"]
        scorer.last.served = Served(Observation.from_state(row), *rest)
    if saved["earlier"] is not None:
        scorer.inherit(EarlierRows(**saved["earlier"]))
