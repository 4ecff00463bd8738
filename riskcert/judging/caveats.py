"""What a reader must know to judge a bound, as data.

A caveat's kind decides whether it takes a pass away. Its text is only ever printed.
"""

from enum import StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    """What a caveat is about. Saved state holds these values."""

    # Why an interval does not settle a requirement.
    EXCESS = "excess"
    LEFT_OUT = "left out"

    # Those that take a pass away.
    ALARM = "alarm"
    LATEST_ROWS = "latest rows"
    SEGMENTS = "segments"
    PROBABILITIES = "probabilities"

    # Those that only inform.
    FAILURE = "failure"
    NAN = "nan"
    LABELS = "labels"
    REPLAY = "replay"
    DEPENDENCE = "dependence"
    TRIVIAL = "trivial"
    MERGE = "merge"


GROUPS = "groups"
"""The subject of the caveat on a log whose rows are in groups."""
_BLOCKING = frozenset({Kind.ALARM, Kind.LATEST_ROWS, Kind.SEGMENTS, Kind.PROBABILITIES})


class Caveat(NamedTuple):
    """One finding about the rows."""

    kind: Kind
    text: str
    subject: str = ""
    """Tells apart caveats of one kind, such as the alarms of two segments."""

    @property
    def blocks(self) -> bool:
        """Whether no requirement can be met while it stands."""
        return self.kind in _BLOCKING

    def __str__(self) -> str:
        return self.text
