"""One account of the rows, and one judge of whatever is required of them."""

from riskcert.judging.account import Account, Accounted, LeftOut
from riskcert.judging.caveats import Caveat, Kind
from riskcert.judging.judge import (
    MET,
    REFUTED,
    UNDECIDED,
    Decision,
    Evidence,
    Requirement,
    Ruling,
    judge,
    mean_allowing,
)

__all__ = [
    "MET",
    "REFUTED",
    "UNDECIDED",
    "Account",
    "Accounted",
    "Caveat",
    "Decision",
    "Evidence",
    "Kind",
    "LeftOut",
    "Requirement",
    "Ruling",
    "judge",
    "mean_allowing",
]
