"""Models compared on the same rows, by the differences in their rates."""

from riskcert.paired.card import PairedScorecard
from riskcert.paired.lines import PairedLine
from riskcert.paired.report import PairedScorecardReport

__all__ = ["PairedLine", "PairedScorecard", "PairedScorecardReport"]
