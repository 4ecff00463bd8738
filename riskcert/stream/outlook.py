"""The latest rows that a wrapper knows of and has not scored.

A gate tests the latest scored rows. But an outage can lie wholly among rows that wait behind one
slow label, or that the model could neither predict nor learn. So when a verdict is asked for, those
rows are given to a monitor and a scorecard of their own, with each missing label in the model's
favour. What they refute is not met. That only takes a pass away, so no bound pays for it.
"""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from riskcert.monitor import UNKNOWN_LOSS
from riskcert.results import Observations, Results, State
from riskcert.results.raw import NO_PREDICTION
from riskcert.stream import assembly
from riskcert.stream.adapter import Adapter
from riskcert.stream.budget import LabelBudget
from riskcert.stream.labels import LabelQueue
from riskcert.stream.options import Options

_REACH = 10_000  # rows back, over which failures that were rejected are remembered
_UNUSED_OPTIONS = ("log", "watch", "tolerance", "window", "moment", "seed")


class Outlook:
    def __init__(
        self,
        options: Options,
        adapter: Adapter,
        budget: LabelBudget | None,
        results: Results,
        queue: LabelQueue,
    ) -> None:
        self._options = options
        self._adapter = adapter
        self._budget = budget
        self._results = results
        self._queue = queue
        self.failures: deque[list[int]] = deque(maxlen=_REACH)
        """Failed predictions whose rows were rejected: after how many scored rows, and how many."""

    def note_failures(self, rows: int) -> None:
        if rows:
            self.failures.append([self._results.n, rows])

    def __call__(self, pending: bool) -> list[Results]:
        """Results over each run of such rows. With ``pending=False``, not over those that wait."""
        found = [self._rejected(), self._waiting() if pending else None]
        return [each for each in found if each is not None]

    def _fresh(self, budget: LabelBudget | None, **changes: Any) -> Results:
        # These rows begin elsewhere at each step, so each beginning has a share of δ of its own.
        delta = self._options.delta / 4 ** (self._results.n + 1).bit_length()
        bare: dict[str, Any] = dict.fromkeys(_UNUSED_OPTIONS)
        bare |= {"max_delay": 1, "warm_up": 0, "history": False, "bounds": "anytime"}
        options = replace(self._options, **bare | changes, delta=delta)
        return assembly.results_for(options, self._adapter, budget, None, None)

    def _waiting(self) -> Results | None:
        queue = self._queue
        if queue.waiting == queue.end:
            return None
        rows = queue.between(queue.waiting, queue.end)
        rows.state = [State.UNKNOWN if s is State.PENDING else s for s in rows.state or ()]
        results = self._fresh(self._budget)
        results.add(rows.where([state.is_scored for state in rows.state]))
        return results

    def _rejected(self) -> Results | None:
        end = self._results.n
        failures = [each for each in self.failures if each[0] > end - _REACH]
        if not failures or self._results.loss is None:
            return None
        # The scored rows among them are taken in the model's favour too.
        starts, counts = np.array(failures).T
        between = np.diff(starts, append=end)
        runs = np.column_stack([counts, between]).ravel()
        losses = np.tile([NO_PREDICTION, UNKNOWN_LOSS], len(counts)).repeat(runs)[-_REACH:]
        rows = Observations([0] * len(losses))
        rows.loss = losses
        results = self._fresh(None, metrics=None, by=None, positive=None)
        results.add(rows)
        return results
