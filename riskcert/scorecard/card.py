"""The scorecard itself."""

import math
import uuid
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self

from riskcert._numeric import checked
from riskcert.metrics import Measure, resolve
from riskcert.monitor.logs import Destinations, LoggedTable
from riskcert.scorecard import exact, gate, lines, merging, plain, saving
from riskcert.scorecard.batches import Batch
from riskcert.scorecard.gauge import Query
from riskcert.scorecard.history import History
from riskcert.scorecard.layout import Layout
from riskcert.scorecard.lines import Line
from riskcert.scorecard.report import ScorecardReport, report
from riskcert.scorecard.rows import ALL, Rows
from riskcert.scorecard.settings import FOR_FROZEN, NEEDS_ALL_LABELS, Settings
from riskcert.scorecard.sheet import Sheet
from riskcert.scorecard.verdict import Condition, Verdict
from riskcert.storage import opened, require, seal

_BACKLOG = 2048  # single rows that are added to the sums together
_CHUNK = 32768  # rows of a batch that are, so that the arrays stay in the cache
_RECORDS_A_BATCH = 16


class Scorecard(LoggedTable):
    """Labels and predictions in, intervals out: overall, by class and by segment.

    One δ covers every interval on the card, at every step, so you may watch it, stop on it and
    read off the worst segment. It knows no model.

    Parameters
    ----------
    metrics
        A list of ``"accuracy"``, ``"balanced_accuracy"``, ``"recall"``, ``"precision"``, ``"f1"``,
        ``"macro_f1"``, ``"fpr"``, ``"roc_auc"``, quantiles of the absolute error such as ``"p95"``,
        `riskcert.losses`, river's metrics and your own `riskcert.metrics.Metric`; or a dict
        from your names to those.
    delta
        The chance that any interval on the card is ever wrong.
    positive
        The positive class. It is 1 or True if the labels are 0 and 1, or -1 and 1.
    classes
        Every class, in the order of the columns of a matrix of probabilities. With no positive
        class among them, recall and the like have a line for each.
    segments
        The segments, if they are known. They then share δ equally, and any others are pooled.
    threshold
        With no ``y_pred``, a score above this predicts the positive class.
    frozen
        Your word that one fixed model scored i.i.d. rows. ROC AUC and thresholds need it.
    min_probability
        If rows are labelled by chance, the least probability that any row has of it.
    max_segments
        Segments past this many are pooled as ``"(other)"``.
    on_failure
        A prediction or score that is None or NaN is an error, or with ``"worst"`` a wrong answer.
    history
        Whether to keep records for `history`.
    log, every
        Where `table` is written, and every how many rows; as for `RiskMonitor`.

    Attributes
    ----------
    pending : int
        Served predictions that the card does not cover yet. Whoever feeds the card sets it.
    notes : dict
        Sentences for the report, by topic.
    lock : threading.RLock
        Held by every method.

    Examples
    --------
    >>> card = Scorecard(["recall", "precision"])
    >>> for _ in range(100):
    ...     for y_true, y_pred in [(1, 1)] * 9 + [(1, 0), (0, 1), (0, 0)]:
    ...         card.update(y_true, y_pred, segment="FR")
    >>> card["recall"].value, round(card["recall"].lower, 2)
    (0.9, 0.86)
    >>> card.meets("recall >= 0.8", every_segment=True)
    Met: recall >= 0.8.
    """

    def __init__(
        self,
        metrics: Any,
        delta: float = 0.05,
        *,
        positive: Hashable | None = None,
        classes: Iterable[Hashable] | None = None,
        segments: Iterable[Hashable] | None = None,
        threshold: float = 0.5,
        frozen: bool = False,
        min_probability: float | None = None,
        max_segments: int = 1000,
        on_failure: Literal["raise", "worst"] = "raise",
        history: bool = True,
        log: Any = None,
        every: int | None = None,
    ) -> None:
        settings = Settings.of(
            metrics,
            delta=delta,
            positive=positive,
            classes=classes,
            segments=segments,
            threshold=threshold,
            frozen=frozen,
            min_probability=min_probability,
            max_segments=max_segments,
            on_failure=on_failure,
        )
        self._start(Sheet(Layout(settings)), History() if history else None)
        self._attach(Destinations.checked(log), every)

    def _start(self, sheet: Sheet, history: History | None, runs: Iterable[str] = ()) -> None:
        self._sheet, self._history, self._runs = sheet, history, frozenset(runs)
        self._twins: dict[str, Sheet] = {}
        self._due = 0  # the step at which `_catch_up` next has work
        self.notes: dict[str, str] = {}
        self.pending = 0

    @classmethod
    def _of(cls, sheet: Sheet, history: History | None, runs: Iterable[str] = ()) -> Self:
        card = cls.__new__(cls)
        card._start(sheet, history, runs)
        return card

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

    def update(
        self,
        y_true: Any,
        y_pred: Any = None,
        *,
        score: Any = None,
        segment: Hashable | None = None,
        probability: float | None = None,
    ) -> None:
        """Add one row. If it is refused, nothing is recorded.

        Parameters
        ----------
        y_true
            The label. Under ``min_probability=``, None or NaN for a row that drew none.
        y_pred
            The prediction, made before the label was learned. By default it is read off the score.
        score
            The positive class's score, or a dict from each class to its probability.
        segment
            The group that the row is in, such as its country.
        probability
            Under ``min_probability=``, the chance that this row had of being labelled.
        """
        with self.lock:
            sheet = self._sheet
            step = sheet.n
            self._append(sheet.intake.row(y_true, y_pred, score, segment, probability, step), step)

    def update_unknown(
        self,
        y_pred: Any = None,
        *,
        score: Any = None,
        segment: Hashable | None = None,
        probability: float | None = None,
    ) -> None:
        """Add a served prediction whose label never came. Each bound takes the worst label for it.

        Parameters
        ----------
        y_pred, score, segment, probability
            As for `update`. With no prediction, the bounds allow for any.
        """
        with self.lock:
            step, read = self._sheet.n, self._sheet.intake.row
            self._append(read(None, y_pred, score, segment, probability, step, unknown=True), step)

    def update_many(
        self,
        y_true: Any,
        y_pred: Any = None,
        *,
        score: Any = None,
        segment: Any = None,
        probability: Any = None,
        unknown: Any = False,
    ) -> None:
        """Add rows, as `update` would one by one. If any is refused, none is recorded.

        Parameters
        ----------
        y_true, y_pred, segment, probability
            Columns of one length: lists, or NumPy, pandas, polars or Arrow arrays.
        score
            A column; or class probabilities as a dict of columns, a list of dicts, a data frame or
            a matrix whose columns follow ``classes=``.
        unknown
            True if the missing labels are ones that never came, or a mask of those that are.
        """
        with self.lock:
            batch = self._batch(y_true, y_pred, score, segment, probability, unknown)
            if len(batch.rows.truth):
                self._begin()
                batch.keep()
                self._extend(batch.rows)

    def check(
        self,
        y_true: Any,
        y_pred: Any = None,
        *,
        score: Any = None,
        segment: Hashable | None = None,
        probability: float | None = None,
        unknown: bool = False,
    ) -> None:
        """Raise what `update` would raise for a row, and record nothing.

        Parameters
        ----------
        y_true, y_pred, score, segment, probability
            As for `update`.
        unknown
            Check it as for `update_unknown`, without its label.
        """
        with self.lock:
            read = self._sheet.intake.row
            y_true = None if unknown else y_true
            read(y_true, y_pred, score, segment, probability, self._sheet.n, unknown, keep=False)

    def check_many(
        self,
        y_true: Any,
        y_pred: Any = None,
        *,
        score: Any = None,
        segment: Any = None,
        probability: Any = None,
        unknown: Any = False,
    ) -> None:
        """Raise what `update_many` would raise for a batch, and record nothing.

        Parameters
        ----------
        y_true, y_pred, score, segment, probability, unknown
            As for `update_many`.
        """
        with self.lock:
            self._batch(y_true, y_pred, score, segment, probability, unknown)

    def _batch(self, *given: Any) -> Batch:
        columns = dict(
            zip(("y_true", "y_pred", "score", "segment", "probability"), given, strict=False)
        )
        return Batch(self._sheet.intake, self._sheet.n, given[-1], **columns)

    def _begin(self) -> None:
        if self.settings.held_out:
            raise ValueError(
                "A held-out card is read-only, as its bounds are for one set of rows. To go on "
                "adding rows, use a Scorecard with frozen=True."
            )
        # Not before the first row: copies of an empty card, as in forked workers, share no rows.
        self._runs = self._runs or frozenset([uuid.uuid4().hex])

    def _append(self, row: tuple[float, ...], step: int) -> None:
        is_due = step + 1 >= self._due
        if is_due:
            self._begin()
        self._sheet.state["backlog"].append(row)
        if is_due:
            self._catch_up()

    def _next_record(self) -> float:
        if self._history is None:
            return math.inf
        layout, names = self._sheet.layout, self._sheet.names
        each = len(layout.overall) + len(layout.by_class) * len(names.classes)
        return self._history.due(each + min(each, 32) * len(names.segments))

    def _catch_up(self, record: bool = True) -> None:
        self._sheet.settle()
        step = self._sheet.n
        if record and self._history is not None and step >= self._next_record():
            self._history.add(step, self.pending, self.lines())
        if step >= self._log_due:
            self._write_due()
        self._due = int(min(step + _BACKLOG, self._next_record(), self._log_due))

    def _forked(self) -> None:
        super()._forked()
        self._due = 0

    def log_parameters(self) -> Mapping[str, Any]:
        """What trackers keep beside the records."""
        return {"scorecard_delta": self.delta, "scorecard_metrics": ", ".join(self.metrics)}

    def _extend(self, rows: Rows) -> None:
        size, done, recorded = len(rows.truth), 0, -math.inf
        while done < size:
            # Records cost as much as thousands of a batch's rows, so a batch gets only a few.
            due = max(
                done + self._next_record() - self._sheet.n, recorded + size // _RECORDS_A_BATCH
            )
            last = min(due, done + _CHUNK, done + self._log_due - self._sheet.n, size)
            end = max(int(last), done + 1)
            self._sheet.extend(rows.part(slice(done, end)))
            self._catch_up(record=end >= due)
            done, recorded = end, end if end >= due else recorded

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
        is_class = name in layout.by_class and (
            within in names.classes or name not in layout.overall
        )
        if (
            is_class
            and within in names.classes
            and within in names.segments
            and name in layout.overall
        ):
            raise KeyError(
                f"{within!r} is a class and a segment: call line() with label= or segment=."
            )
        if is_class and within not in names.classes and within in names.segments:
            raise KeyError(
                f"{name} has a line for each class: ask for card[{name!r}, a_class, {within!r}]."
            )
        return self.line(name, label=within) if is_class else self.line(name, segment=within)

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
            return report(self._sheet, self._twins, self.lines(), self.pending, self.notes)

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
            return Verdict(
                tuple(
                    check
                    for condition in gate.conditions(sheet.layout, conditions)
                    for check in gate.checks(sheet, twins, condition, every_segment, waiting)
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

    def twin(self) -> Self:
        """An independent copy of the sums, with no log or history, to feed some of the rows.

        Returns
        -------
        Scorecard
        """
        with self.lock:
            return self._of(self._sheet.copy(), None, self._runs)

    def hold_against(self, twins: Mapping[str, "Scorecard"]) -> None:
        """Widen every interval from now on, so that it takes in the same interval of each twin.

        Parameters
        ----------
        twins
            By the words for their rows, such as "the first visits". An empty dict clears them.
            Update them under this card's `lock`.
        """
        for name, twin in twins.items():
            if (
                list(twin.settings.metrics) != list(self.settings.metrics)
                or twin.delta != self.delta
            ):
                raise ValueError(f"The card for {name} has other metrics or another delta.")
        with self.lock:
            self._twins = {name: twin._sheet for name, twin in twins.items()}

    def halve(self) -> None:
        """Halve the weight of all rows so far, for a twin that now gets half as many of them.

        Quantiles, thresholds and ROC AUC keep their rows' full weight.
        """
        with self.lock:
            self._sheet.halve()

    @classmethod
    def merged(cls, parts: Iterable["Scorecard | Mapping[str, Any]"]) -> Self:
        """One card from those of several workers or partitions, which stay as they are.

        Parameters
        ----------
        parts
            Cards or their `to_dict`, with the same options and no row in common. Choose and order
            them by clock, count or name, never by their results.

        Returns
        -------
        Scorecard
        """
        cards = [cls.from_dict(p, log=None) if isinstance(p, Mapping) else p for p in parts]
        if not cards or not all(isinstance(card, Scorecard) for card in cards):
            raise ValueError("Pass one or more scorecards, or their to_dict().")
        cards = [card._still() for card in cards]
        merging.check_alike([card.settings for card in cards])
        merging.check_disjoint(card._runs for card in cards)
        cut = sum(card.pending > card._sheet.counts.cut for card in cards)
        names = dict.fromkeys(name for card in cards for name in card._twins)
        twins = {n: [c._twins.get(n, c._sheet).copy() for c in cards] for n in names}
        sheet = merging.merged([card._sheet for card in cards], cut)
        result = cls._of(sheet, History(), (run for card in cards for run in card._runs))
        result._twins = {name: merging.merged(sheets, cut) for name, sheets in twins.items()}
        result.pending = sum(card.pending for card in cards)
        result.notes = merging.notes([card.notes for card in cards], sheet)
        return result

    def _still(self) -> Self:
        """A copy that no other thread changes."""
        with self.lock:
            card = self.twin()
            card._twins = {name: twin.copy() for name, twin in self._twins.items()}
            card.pending, card.notes = self.pending, dict(self.notes)
            return card

    def to_dict(self) -> dict[str, Any]:
        """The whole state as plain data, for JSON. `from_dict` reads it.

        Returns
        -------
        dict
        """
        return self._dump(None)

    def _dump(self, others: list[Any] | None) -> dict[str, Any]:
        with self.lock:
            data = {
                "method": saving.METHOD,
                "settings": saving.dump_settings(self.settings, others),
                "runs": sorted(self._runs),
                "sums": saving.dump_sheet(self._sheet, others),
                "twins": {name: saving.dump_sheet(t, others) for name, t in self._twins.items()},
                "history": self._history and saving.dump_history(self._history, others),
                "pending": int(self.pending),
                "notes": dict(self.notes),
                "log": self._log_state(),
            }
        return seal("scorecard", data)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], *, metrics: Any = None, log: Any = ...) -> Self:
        """The card that `to_dict` saved, ready to go on.

        Parameters
        ----------
        saved
            The saved data. If it is damaged, the error says where.
        metrics
            Your own metrics and losses, whose code is not saved. Without them the card can be
            read and merged, but not updated.
        log
            By default its log files go on from where they were. None is no log, as for a card that
            is only to be read; anything else replaces them.

        Returns
        -------
        Scorecard
        """
        card = cls.__new__(cls)
        card._load(saved, [], {} if metrics is None else resolve(metrics), log)
        return card

    def _load(self, saved: Any, others: list[Any], own: Mapping[str, Measure], log: Any) -> None:
        with opened("scorecard", saved) as data:
            require(data["method"] == saving.METHOD, "its bounds are of another method")
            layout = Layout(saving.load_settings(data["settings"], others, own))
            sheet, past = saving.load_sheet(data["sums"], layout, others), data["history"]
            runs, pending = data["runs"], data["pending"]
            require(isinstance(runs, list) and (runs or not sheet.n), "its rows have no run id")
            require(type(pending) is int and pending >= 0, "pending is not a count")
            self._start(sheet, past and saving.load_history(past, others, sheet.n), runs)
            self._twins = {
                n: saving.load_sheet(t, layout, others) for n, t in data["twins"].items()
            }
            self.pending, self.notes = pending, {k: str(v) for k, v in data["notes"].items()}
            every, marks = data["log"]["every"], data["log"]["files"]
            log = [mark["asked"] for mark in marks] if log is ... else log
        self._attach(Destinations.of(log), every, marks)

    def __getstate__(self) -> dict[str, Any]:
        others: list[Any] = []
        own = {n: m for n, m in self.metrics.items() if plain.is_own(plain.dump_metric(m))}
        return {
            "saved": self._dump(others),
            "others": others,
            "own": own,
            "log": self._destinations,
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._load(state["saved"], state["others"], state["own"], state["log"])


def held_out(
    metrics: Any,
    y_true: Any,
    y_pred: Any = None,
    *,
    score: Any = None,
    segment: Any = None,
    delta: float = 0.05,
    positive: Hashable | None = None,
    classes: Sequence[Hashable] | None = None,
    threshold: float = 0.5,
    max_segments: int = 1000,
    on_failure: Literal["raise", "worst"] = "raise",
    seed: int | None = None,
) -> Scorecard:
    """A read-only card of one finished model, from rows that played no part in making it.

    Its bounds are for this one set, so they are narrower than a `Scorecard`'s: Clopper and
    Pearson's for rates, and order statistics for quantiles and for ``choose_threshold``.

    Parameters
    ----------
    metrics, delta, positive, classes, threshold, max_segments, on_failure
        As for `Scorecard`.
    y_true, y_pred, score, segment
        As for `Scorecard.update_many`. The rows must be i.i.d., in any order.
    seed
        The bounds on ROC AUC and on losses other than 0 or 1 take the rows in a random order.
        This fixes it; choose it before you see the result.

    Returns
    -------
    Scorecard

    Examples
    --------
    >>> card = held_out(["recall"], [1] * 100, [1] * 90 + [0] * 10)
    >>> round(card["recall"].lower, 4), round(card["recall"].upper, 4)
    (0.8238, 0.951)
    """
    options = {"positive": positive, "classes": classes, "threshold": threshold, "frozen": True}
    options |= {"max_segments": max_segments, "on_failure": on_failure}
    draft = Scorecard(metrics, delta, **options)  # type: ignore[arg-type]
    batch = draft._batch(y_true, y_pred, score, segment, None, False)
    if not len(batch.rows.truth):
        raise ValueError("There are no held-out rows.")
    batch.keep()
    return Scorecard._of(
        exact.sheet(draft._sheet.names, batch.rows, seed), None, [uuid.uuid4().hex]
    )
