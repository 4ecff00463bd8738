"""The reading side of a scorecard."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

from riskcert._numeric import checked
from riskcert.metrics import Measure
from riskcert.scorecard import gate, lines
from riskcert.scorecard.gauge import Query
from riskcert.scorecard.history import History
from riskcert.scorecard.lines import Line
from riskcert.scorecard.report import ScorecardReport, report
from riskcert.scorecard.rows import ALL
from riskcert.scorecard.settings import FOR_FROZEN, NEEDS_ALL_LABELS, Settings
from riskcert.scorecard.sheet import Sheet
from riskcert.scorecard.verdict import Condition, Verdict
from riskcert.sinks import LoggedTable

SORTED = "!order"
"""The topic of a note that the rows look sorted, which keeps every condition undecided."""


class View(LoggedTable):
    """Everything that a `Scorecard` can be asked. Reading changes nothing."""

    pending: int
    notes: dict[str, str]
    _sheet: Sheet
    _twins: dict[str, Sheet]
    _history: History | None

    @property
    def settings(self) -> Settings:
        """The options that the card was made with."""
        return self._sheet.settings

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
    def n(self) -> int:
        """The rows so far, labelled or not."""
        with self.lock:
            return self._sheet.n

    @property
    def counts(self) -> dict[str, int]:
        """The rows, and those ``unlabelled``, ``unknown``, with ``no_prediction``, and so on."""
        with self.lock:
            return self._sheet.counts._asdict()

    @property
    def classes(self) -> list[Hashable]:
        """The classes listed, or those seen in order of first appearance."""
        with self.lock:
            return list(self._sheet.names.classes)

    @property
    def segments(self) -> list[Hashable]:
        """The segments, in order of first appearance."""
        with self.lock:
            return list(self._sheet.segments())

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
        layout = self._sheet.layout
        name = gate.metric_name(layout, metric)
        entry = (layout.overall if label is None else layout.by_class).get(name)
        if entry is None and label is None:
            raise KeyError(f"{name} has a line for each class: ask for card[{name!r}, a_class].")
        if entry is None:
            raise KeyError(f"{name} has no line for each class.")
        with self.lock:
            return lines.read(self._sheet, list(self._twins.values()), entry, label, segment)

    def __getitem__(self, key: Any) -> Line:
        metric, *rest = key if isinstance(key, tuple) else (key,)
        if len(rest) > 2:
            raise KeyError("Ask for card[metric], with a class, a segment or both after it.")
        if len(rest) != 1:
            return self.line(metric, **dict(zip(("label", "segment"), rest, strict=False)))
        layout, names = self._sheet.layout, self._sheet.names
        name, (within,) = gate.metric_name(layout, metric), rest
        if name not in layout.overall:
            if within in names.segments and within not in names.classes:
                raise KeyError(f"{name} is by class: ask for card[{name!r}, a_class, {within!r}].")
            return self.line(name, label=within)
        if name in layout.by_class and within in names.classes and within not in names.segments:
            return self.line(name, label=within)
        return self.line(name, segment=within)

    def __contains__(self, metric: object) -> bool:
        return metric in self._sheet.layout.overall or metric in self._sheet.layout.by_class

    __iter__ = None  # indexing by name would otherwise make Python try card[0], card[1], ...

    def lines(self) -> list[Line]:
        """Every line of the card: the overall ones, and then each segment's.

        Returns
        -------
        list of Line
        """
        with self.lock:
            sheet, twins = self._sheet, list(self._twins.values())
            return [lines.read(sheet, twins, *place) for place in lines.places(sheet)]

    def table(self) -> dict[str, Any]:
        """The card in long form, for a data frame.

        Returns
        -------
        dict
            The columns ``metric``, ``class``, ``segment``, ``value``, ``lower``, ``upper``, ``n``,
            ``excess``, ``pending`` and ``covers``. A class or segment of None means all of them.
        """
        with self.lock:
            return lines.as_table(self.lines(), self.pending)

    def history(self) -> dict[str, Any]:
        """The card at a selection of past steps, and now.

        Returns
        -------
        dict
            The columns of `table`, after ``step``: the number of rows at the time.
        """
        with self.lock:
            return (self._history or History()).table(self.n, self.pending, self.lines())

    def report(self) -> ScorecardReport:
        """The card with what it means and what it leaves out.

        Returns
        -------
        ScorecardReport
        """
        with self.lock:
            return report(self._sheet, self._twins, self.lines(), self.pending, self.notes, self)

    def __repr__(self) -> str:
        return repr(self.report())

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def conditions(self, *conditions: Any) -> list[Condition]:
        """Parse conditions now, so that a mistake in one shows before any row is read.

        Parameters
        ----------
        *conditions
            As for `meets`, which also takes the result.

        Returns
        -------
        list
        """
        return gate.conditions(self._sheet.layout, conditions)

    def meets(self, *conditions: Any, every_segment: bool = False, pending: bool = True) -> Verdict:
        """Whether every condition is certified. What a loss's cap cut off is added back first.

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
            sheet, twins, waiting = self._sheet, list(self._twins.values()), self.pending * pending
            doubt = "the rows may be sorted by their outcomes" * (SORTED in self.notes)
            return Verdict(
                tuple(
                    check
                    for condition in gate.conditions(sheet.layout, conditions)
                    for check in gate.checks(sheet, twins, condition, every_segment, waiting, doubt)
                )
            )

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
        positives, scores = min_recall is not None, self._sheet.layout.scores
        if not self.settings.frozen:
            raise ValueError(f"A threshold {FOR_FROZEN}")
        if scores is None:
            why = NEEDS_ALL_LABELS if self.settings.weighted else "needs a classifier's metrics"
            raise ValueError(f"A threshold {why}.")
        with self.lock:
            self._sheet.names.check_positive({}, self.n)
            found = []
            for sheet in (self._sheet, *self._twins.values()):
                query = Query(sheet.state, ALL, ALL, -math.log(self.delta), sheet.counts.cut)
                found.append(scores.threshold(query, 1 - rate if positives else rate, positives))
                if math.isnan(found[-1]):
                    kind = "positive" if positives else "negative"
                    raise ValueError(
                        f"No threshold can be certified for {option}={rate:g} from "
                        f"{scores.rows(query, positives):,} {kind} rows. Add more rows with "
                        "score=, or ask for less."
                    )
            return min(found) if positives else max(found)
