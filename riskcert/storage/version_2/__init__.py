"""From what version 2 stored to version 3. A kind that is not listed has not changed."""

from collections.abc import Callable, Mapping
from typing import Any

from riskcert.storage.version_2 import cards, monitors, pairs, summaries, wrappers

MIGRATIONS: dict[str, Callable[[Mapping[str, Any]], dict[str, Any]]] = {
    "monitor": monitors.monitor,
    "gate": monitors.gate,
    "paired monitor": pairs.paired_monitor,
    "paired report": pairs.paired_report,
    "difference": pairs.difference,
    "rmse": cards.rmse,
    "scorecard": cards.scorecard,
    "summary": summaries.summary,
    "wrapper": wrappers.wrapper,
    "comparison": wrappers.comparison,
    "snapshot": wrappers.snapshot,
    "held-out result": wrappers.held_out,
}
