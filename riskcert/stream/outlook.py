"""The latest rows that a wrapper knows of and has not scored.

A verdict tests the latest scored rows. But an outage can lie wholly among rows that wait behind one
slow label, or among failed predictions whose rows were rejected. So a verdict that would pass also
asks here. An answer can only take a pass away, so no bound pays for it.
"""

from collections import deque
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from riskcert.monitor import RiskMonitor
from riskcert.monitor.gate import refutes
from riskcert.results import Observations, Results, State
from riskcert.stream import assembly
from riskcert.stream.adapter import Adapter
from riskcert.stream.budget import LabelBudget
from riskcert.stream.labels import LabelQueue
from riskcert.stream.options import Options
from riskcert.stream.served import LastServed, have_failed

_REACH = 10_000  # rows back, over which failed predictions are remembered
_UNUSED_OPTIONS = ("log", "watch", "tolerance", "window", "moment", "seed")


class Outlook:
    def __init__(
        self,
        options: Options,
        adapter: Adapter,
        budget: LabelBudget | None,
        results: Results,
        queue: LabelQueue,
        served: LastServed,
    ) -> None:
        self._options = options
        self._adapter = adapter
        self._budget = budget
        self._results = results
        self._queue = queue
        self._served = served
        self.failures: deque[list[int]] = deque(maxlen=_REACH)
        """Runs of rejected rows whose predictions failed: the end of each, and its length."""

    @property
    def _seen(self) -> int:
        account = self._results.account
        return self._results.n + account.pending + account.counts["rejected"]

    @property
    def _delta(self) -> float:
        # The rows looked at begin elsewhere at each step, so each beginning has its own share of δ.
        return float(self._options.delta / 4 ** (self._seen + 1).bit_length())

    def note_failures(self, rows: int) -> None:
        """The last ``rows`` predictions failed. Call it once they are counted, and caught up."""
        if rows:
            self.failures.append([self._seen, rows])

    def refutes(
        self, is_refuted: Callable[[Results], bool], tolerance: float, pending: bool
    ) -> bool:
        """As `Account.with_outlook` asks. With ``pending=False``, waiting rows are passed over."""
        # A card's window has a lock of its own, and may ask while the wrapper trains.
        with self._results.parts[0].lock:
            if self._fails_more_than(tolerance):
                return True
            return pending and any(map(is_refuted, map(self._results_over, self._waiting())))

    def _fails_more_than(self, share: float) -> bool:
        """Whether the latest predictions provably fail more often than this."""
        start = max(self._seen - _REACH, 0)
        runs = [(end - start, rows) for end, rows in self.failures if end > start]
        if not runs or not 0 < share < 1:
            return False
        has_failed = np.zeros(self._seen - start)
        for end, rows in runs:
            has_failed[max(end - rows, 0) : end] = 1
        monitor = RiskMonitor(delta=self._delta, bounds="anytime", history=False)
        monitor.update_many(has_failed)
        with monitor.lock:
            return refutes(monitor, share)

    def _waiting(self) -> Iterator[Observations]:
        """The rows in the queue or, if labels are not late, each thread's last failed batch."""
        queue = self._queue
        if queue.waiting < queue.end:
            rows = queue.between(queue.waiting, queue.end)
            rows.state = [State.UNKNOWN if s is State.PENDING else s for s in rows.state or ()]
            yield rows.where([state.is_scored for state in rows.state])
        for served in () if self._options.is_delayed else self._served.values():
            if any(have_failed(self._results.loss, served.rows)):
                rows = copy(served.rows)
                rows.state = [State.UNKNOWN] * len(rows)
                yield rows

    def _results_over(self, rows: Observations) -> Results:
        bare: dict[str, Any] = dict.fromkeys(_UNUSED_OPTIONS)
        bare |= {"max_delay": 1, "warm_up": 0, "history": False, "bounds": "anytime"}
        options = replace(self._options, **bare, delta=self._delta)
        results = assembly.results_for(options, self._adapter, self._budget, None, None)
        results.add(rows)
        return results
