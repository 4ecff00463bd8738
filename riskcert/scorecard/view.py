"""The reading side of a scorecard."""

import math
import sys
from collections.abc import Hashable, Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import numpy as np

from riskcert._numeric import checked
from riskcert._wording import worded
from riskcert.judging import Account, Accounted, Caveat, Kind
from riskcert.metrics import Measure
from riskcert.scorecard import conditions as parsing
from riskcert.scorecard import gaps, gate, history, quantiles, reading, report
from riskcert.scorecard.alarms import Alarm, moment
from riskcert.scorecard.conditions import Place
from riskcert.scorecard.histograms import Scores
from riskcert.scorecard.history import History
from riskcert.scorecard.lines import Line
from riskcert.scorecard.report import ScorecardReport
from riskcert.scorecard.rows import ALL
from riskcert.scorecard.settings import FOR_FROZEN, NEEDS_ALL_LABELS, Settings
from riskcert.scorecard.tally import Tally
from riskcert.scorecard.verdict import Condition, Verdict
from riskcert.sinks import LoggedTable


def _refutes(conditions: Any, every_segment: bool, ahead: Any) -> bool:
    """Whether the results over a wrapper's unscored rows refute a condition, or their latest do."""
    with ahead.card.lock:
        return any(gate.is_refuted(ahead.card._tallies, each, every_segment) for each in conditions)


class View(Accounted, LoggedTable):
    """Everything that a `Scorecard` can be asked. On its own it is a card's read-only window."""

    span = ""
    """For a window: which rows it has, in words."""
    _history: History | None = None
    _twins_alarm = True
    _is_shared = False

    def __init__(self, tally: Tally, twins: dict[str, Tally], account: Account) -> None:
        self._intake = tally
        self._twin_intakes = twins
        self._account = account
        self.notes: dict[str, str] = {}

    @property
    def _tally(self) -> Tally:
        """The sums of every row so far. It needs the lock; `_intake` leaves rows waiting."""
        return self._intake.settled()

    @property
    def _twins(self) -> dict[str, Tally]:
        return {name: twin.settled() for name, twin in self._twin_intakes.items()}

    @property
    def _tallies(self) -> list[Tally]:
        return [self._tally, *self._twins.values()]

    @property
    def settings(self) -> Settings:
        """The options that the card was made with."""
        return self._intake.settings

    @property
    def metrics(self) -> dict[str, Measure]:
        """The metrics by name."""
        return dict(self.settings.metrics)

    @property
    def delta(self) -> float:
        """The chance that any interval on the card is wrong."""
        return self.settings.delta

    @property
    def needs_scores(self) -> bool:
        """Whether some metric needs ``score=``."""
        return self.settings.needs_scores

    @property
    def for_classes(self) -> bool | None:
        """True if the metrics are for a classifier, False for a regressor, None for either."""
        return self.settings.for_classes

    @property
    def window(self) -> int | timedelta | None:
        """The length of `recent`."""
        return self.settings.window if self._intake.window else None

    @property
    def watch(self) -> list[str]:
        """The conditions that have alarms."""
        watch = self._intake.watch
        return [condition.text for condition in watch.conditions] if watch else []

    @property
    def n(self) -> int:
        """The rows so far, labelled or not."""
        with self.lock:
            return self._intake.n

    @property
    def time(self) -> datetime | None:
        """The time of the latest rows in UTC, if they came with one."""
        with self.lock:
            return moment(self._tally.time)

    @property
    def counts(self) -> dict[str, int]:
        """The rows, and those ``unlabelled``, ``unknown``, with ``no_prediction``, and so on."""
        with self.lock:
            tally = self._tally
            own = gaps.counts(tally.state.table)
            return dict(+self.account.counts) | {
                "rows": tally.n,
                "unlabelled": own.unlabelled,
                "unknown": own.unknown,
                "no_prediction": own.failed + own.failed_unlabelled,
                "no_segment": 0 if tally.names.segments else tally.n,
                "cut": math.ceil(tally.layout.gaps.cut(tally.state.table)),
            }

    @property
    def states(self) -> dict[str, int]:
        """The rows in each state. They add up to all that were served or handed over."""
        with self.lock:
            own = gaps.counts(self._tally.state.table)
            moved = self.account.failed_unknown
            failed = own.failed + moved
            return self.account.states(self._intake.n, failed, own.unknown - moved, own.unlabelled)

    @property
    def classes(self) -> list[Hashable]:
        """The classes listed, or those seen in order of first appearance."""
        with self.lock:
            return list(self._intake.names.classes)

    @property
    def segments(self) -> list[Hashable]:
        """The segments, in order of first appearance."""
        with self.lock:
            return self._intake.names.whole_segments()

    @property
    def recent(self) -> "View":
        """A read-only card of the rows that are in the window now, with a δ of its own."""
        window = self._intake.window
        if window is None:
            raise AttributeError("This card has no window. Make it with window=.")
        with self.lock:
            self.note_alarms()
            tally, hop = self._tally.recent()
            twins = {name: twin.recent()[0].copy() for name, twin in self._twins.items()}
            view = View(tally.copy(), twins, Account.merged([self.account]))
        view._is_shared = self._is_shared
        view.account.outlook = self.account.outlook
        view.span = f"the latest {tally.n:,} rows"
        if window.is_timed:
            view.span = f"the {tally.n:,} rows since {moment(hop * window.hop):%Y-%m-%d %H:%M} UTC"
        return view

    @property
    def alarms(self) -> list[Alarm]:
        """The alarms of ``watch=`` that have fired, the earliest first."""
        with self.lock:
            watch = self._intake.watch and self._tally.watch
            if watch is None:
                return []
            for twin in self._twins.values() if self._twins_alarm else ():
                for alarm in twin.watch.fired.values() if twin.watch else ():
                    watch.note(alarm._replace(row=self._intake.n))
            return sorted(watch.fired.values(), key=lambda alarm: alarm.row)

    def note_alarms(self) -> None:
        """Write each alarm that has fired into the account, where it fails every gate."""
        with self.lock:
            for alarm in self.alarms:
                when = f" ({alarm.time:%Y-%m-%d %H:%M} UTC)" if alarm.time else ""
                text = f"The alarm on {alarm.condition} has fired: {alarm}{when}."
                self.account.note(Caveat(Kind.ALARM, text, repr(alarm.key)))

    def log_parameters(self) -> Mapping[str, Any]:
        """What trackers keep beside the records."""
        return {"scorecard_delta": self.delta, "scorecard_metrics": ", ".join(self.metrics)}

    def line(self, metric: Any, *, label: Hashable = None, segment: Hashable = None) -> Line:
        """One line of the card. ``card[metric]``, ``card[metric, segment]`` and so on are shorter.

        Parameters
        ----------
        metric
            Its name or its object.
        label, segment
            A class and a segment; by default all of them. One that has not occurred has no rows.

        Returns
        -------
        Line
        """
        layout = self._intake.layout
        name = parsing.metric_name(layout, metric)
        entry = (layout.overall if label is None else layout.by_class).get(name)
        if entry is None and label is None:
            raise KeyError(f"{name} has a line for each class: ask for card[{name!r}, a_class].")
        if entry is None:
            raise KeyError(f"{name} has no line for each class.")
        with self.lock:
            return reading.lines(self._tallies, [Place(entry, label, segment)])[0]

    def __getitem__(self, key: Any) -> Line:
        metric, *rest = key if isinstance(key, tuple) else (key,)
        if len(rest) > 2:
            raise KeyError("Ask for card[metric], with a class, a segment or both after it.")
        if len(rest) != 1:
            return self.line(metric, **dict(zip(("label", "segment"), rest, strict=False)))
        (within,) = rest
        layout = self._intake.layout
        name = parsing.metric_name(layout, metric)
        with self.lock:
            names = self._intake.names
        if name not in layout.overall:
            if within in names.segments and within not in names.classes:
                raise KeyError(f"{name} is by class: ask for card[{name!r}, a_class, {within!r}].")
            return self.line(name, label=within)
        if name in layout.by_class and within in names.classes and within not in names.segments:
            return self.line(name, label=within)
        return self.line(name, segment=within)

    def __contains__(self, metric: object) -> bool:
        return metric in self._intake.layout.overall or metric in self._intake.layout.by_class

    __iter__ = None  # indexing by name would otherwise make Python try card[0], card[1], ...

    def lines(self) -> list[Line]:
        """Every line of the card: the overall ones, and then each segment's.

        Returns
        -------
        list of Line
        """
        with self.lock:
            return reading.all_lines(self._tallies)[1]

    def table(self) -> dict[str, Any]:
        """The card in long form, for a data frame.

        Returns
        -------
        dict
            The columns ``metric``, ``class``, ``segment``, ``value``, ``lower``, ``upper``, ``n``,
            ``excess``, ``pending`` and ``covers``. A class or segment of None means all of them.
            A window adds ``recent_value``, ``recent_lower``, ``recent_upper`` and ``recent_n``,
            and ``watch=`` adds ``alarm``.
        """
        with self.lock:
            columns = history.table(self._tallies, self.pending)
            return self._with_alarms(columns, sys.maxsize)

    def _with_alarms(self, columns: dict[str, Any], steps: Any) -> dict[str, Any]:
        if self._intake.watch is not None:
            columns["alarm"] = history.alarm_column(columns, self.alarms, steps)
        return columns

    def history(self) -> dict[str, Any]:
        """The card at a selection of past steps, and now.

        Returns
        -------
        dict
            The columns of `table`, after ``step``: the number of rows at the time. If rows came
            with times, also ``time``.
        """
        with self.lock:
            columns = (self._history or History()).table(self._tallies, self.pending)
            # An alarm that ran ahead of waiting rows has fired by now, though its row is later.
            steps = np.where(columns["step"] == self.n, sys.maxsize, columns["step"])
            return self._with_alarms(columns, steps)

    def report(self) -> ScorecardReport:
        """The card with what it means and what it leaves out.

        Returns
        -------
        ScorecardReport
        """
        with self.lock:
            self.note_alarms()
            tally, lines = self._tally, self.lines()
            caveats = [*self.notes.values(), *report.caveats(tally, self._twins, self.account)]
            meanings = list(report.meanings(tally, lines))
            assumptions = list(report.assumptions(tally))
            if self.span:  # the card's own report says the rest
                caveats = []
                meanings = []
                assumptions = [f"The window has a δ of its own, {self.delta:g}, at all steps."]
            return ScorecardReport(
                report.sentence(tally, lines, self.account, self.span),
                lines,
                caveats,
                meanings,
                assumptions,
                self.n,
                self.delta,
                self.pending,
                self.counts,
                source=self,
                states=self.states,
                alarms=self.alarms,
                recent=self.recent.report() if tally.window else None,
            )

    def __repr__(self) -> str:
        return repr(self.report())

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def conditions(self, *conditions: Any, stopping: bool = False) -> list[Condition]:
        """Parse conditions now, so that a mistake in one shows before any row is read.

        Parameters
        ----------
        *conditions
            As for `meets`, which also takes the result.
        stopping
            Whether they are for `may_stop`. An average over classes then needs ``classes=``.

        Returns
        -------
        list
        """
        found = parsing.conditions(self._intake.layout, conditions)
        for condition in found if stopping and self.settings.classes is None else ():
            selection = parsing.entry_of(self._intake.layout, condition).selection
            if selection is not None and selection.by_class:
                raise ValueError(
                    f"To stop on {condition.text!r}, list every class as classes=: a class that "
                    "has not come yet could undo it."
                )
        return found

    def may_stop(self, *conditions: Any) -> bool:
        """Whether a run may stop here: a quick `meets`, for which later rows are not pending.

        Parameters
        ----------
        *conditions
            As for `meets`.

        Returns
        -------
        bool
        """
        found = self.conditions(*conditions, stopping=True)
        with self.lock:
            is_clear = all(gate.is_clear(self._tallies, condition) for condition in found)
            return is_clear and bool(self.meets(found, pending=False))

    def meets(self, *conditions: Any, every_segment: bool = False, pending: bool = True) -> Verdict:
        """Whether every condition is certified. What a loss's cap cut off is added back first.

        None is met while the latest rows refute it, or once an alarm has fired.

        Parameters
        ----------
        *conditions
            Such as ``"recall >= 0.8"``, or ``"p95[FR] < 3"`` for one segment or class. A metric
            with a line for each class must meet it in each.
        every_segment
            Whether each must also hold in every segment.
        pending
            Whether each must hold whatever the pending predictions turn out to be.

        Returns
        -------
        Verdict
            True only if all are certified. It says which are refuted, and which undecided so far.
        """
        with self.lock:
            self.note_alarms()
            asked = self.conditions(*conditions)
            terms = asked, every_segment, pending, self._is_shared
            rule = partial(gate.verdict, self._tallies, self.account, *terms)
            layout = self._tallies[0].layout
            tolerance = min(parsing.tolerance(layout, each) for each in asked)
            is_refuted = partial(_refutes, asked, every_segment)
            return self.account.with_outlook(rule, is_refuted, tolerance, pending)

    def choose_threshold(
        self, *, max_fpr: float | None = None, min_recall: float | None = None
    ) -> float:
        """A threshold for a frozen model: flag the scores above it.

        The promise is wrong with probability at most δ, however often you ask at the same rate.
        That δ is its own, apart from the intervals'.

        Parameters
        ----------
        max_fpr, min_recall
            One of the two: the false-positive rate not to exceed, or the recall to reach.

        Returns
        -------
        float
            The lowest threshold certified for ``max_fpr``, or the highest for ``min_recall``.
            Too few rows for any is a ``ValueError``.
        """
        if (max_fpr is None) == (min_recall is None):
            raise ValueError("Give one of max_fpr= and min_recall=.")
        option, given = ("max_fpr", max_fpr) if min_recall is None else ("min_recall", min_recall)
        rate = checked(option, given, lambda r: (r > 0) & (r < 1), "between 0 and 1")
        positives = min_recall is not None
        if not self.settings.frozen:
            raise ValueError(f"A threshold {worded(FOR_FROZEN)}")
        if self.span:
            raise ValueError("A threshold is chosen from all of a card's rows, not from a window.")
        if not self.settings.keeps_scores:
            why = NEEDS_ALL_LABELS if self.settings.weighted else "needs a classifier's metrics"
            raise ValueError(f"A threshold {worded(why)}.")
        wrong = 1 - rate if positives else rate
        level, exact = -math.log(self.delta), self.settings.held_out
        found = []
        with self.lock:
            self._intake.names.check_positive(self.n)
            for tally in self._tallies:
                scores = tally.state.scores.sorted().get(ALL, Scores())
                cut = math.ceil(tally.layout.gaps.cut(tally.state.table))
                found.append(quantiles.threshold(scores, positives, wrong, level, cut, exact))
                if math.isnan(found[-1]):
                    rows = scores.positives if positives else scores.negatives
                    raise ValueError(
                        f"No threshold can be certified for {option}={rate:g} from {rows.total:,} "
                        f"{'positive' if positives else 'negative'} rows. Add more rows with "
                        "score=, or ask for less."
                    )
        return min(found) if positives else max(found)
