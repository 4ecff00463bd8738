"""How long a label is waited for: a number of predictions, or a time.

The time is the clock's or the rows' own. Rows can be misdated, so no single one moves the present
by more than the delay: a longer jump counts once the next row bears it out.
"""

import math
import time
from datetime import timedelta
from typing import Any


class Deadline:
    """Says which waiting rows are overdue."""

    def __init__(self, max_delay: int | timedelta, by_the_clock: bool) -> None:
        self.is_timed = isinstance(max_delay, timedelta)
        self._limit = max_delay.total_seconds() if isinstance(max_delay, timedelta) else max_delay
        self._rows = 0 if self.is_timed else int(self._limit)
        self._by_the_clock = by_the_clock
        self.now = -math.inf
        self.last = math.nan
        """The time of the last row, which may be misdated."""
        self.has_leapt = False
        """Whether that was a long jump ahead. A second one shows that the rows are far apart."""

    def see(self, times: list[float]) -> None:
        """Move the present on to that of these predictions."""
        for moment in times:
            gap = moment - self.last
            is_leap = gap > self._limit and self.last >= self.now
            if not abs(gap) > self._limit or (is_leap and self.has_leapt):
                self.now = moment
            self.has_leapt = is_leap
            self.last = moment

    def overdue(self, times: Any, start: int, end: int) -> int:
        """Where the run of overdue rows that begins at ``start`` stops. ``end`` is the last's."""
        if not self.is_timed:
            return end - 1 - self._rows
        if self._by_the_clock:
            self.now = time.time()
        stop = start
        while stop < end and self.now - times[stop] > self._limit:
            stop += 1
        # A row that is dated far ahead would otherwise hold back all the others for good.
        if stop < end - 1 and times[stop] - self.now > self._limit:
            times[stop] = self.now
        return stop
