"""Certified metrics from labels and predictions, overall and by class and segment."""

from riskcert.scorecard.alarms import Alarm
from riskcert.scorecard.card import Scorecard
from riskcert.scorecard.exact import held_out
from riskcert.scorecard.lines import Line
from riskcert.scorecard.names import MISSING, OTHER
from riskcert.scorecard.report import ScorecardReport
from riskcert.scorecard.verdict import Check, Verdict

__all__ = [
    "MISSING",
    "OTHER",
    "Alarm",
    "Check",
    "Line",
    "Scorecard",
    "ScorecardReport",
    "Verdict",
    "held_out",
]
