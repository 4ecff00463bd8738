"""Where every entry point's rows end up: one account, a monitor, a scorecard, and their views.

`score` is the one place in which a prediction becomes a loss, and `Results.add` the one in
which a row becomes part of a bound.
"""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

from riskcert.judging import Account
from riskcert.losses import Loss, ZeroOne
from riskcert.monitor import RiskMonitor
from riskcert.monitor.views import Column, Marks, Views, rows_of
from riskcert.results.baselines import Baselines
from riskcert.results.coded import for_card
from riskcert.results.observations import UNLABELLED, Observations, State, as_list
from riskcert.results.raw import check_labels, failed, raw_loss, raw_losses
from riskcert.scorecard import Scorecard


def by_marks(rows: Observations, marks: list[Marks]) -> Iterator[tuple[Observations, Marks]]:
    """The rows in runs that share the guard's findings."""
    start = 0
    for findings, run in groupby(marks, attrgetter("findings")):
        pieces = list(run)
        size = sum(piece.size for piece in pieces)
        first = _joined([(piece.first, piece.size) for piece in pieces], default=True)
        copy = _joined([(piece.copy, piece.size) for piece in pieces], default=False)
        yield rows.take(slice(start, start + size)), Marks(size, first, copy, findings)
        start += size


def _joined(masks: list[tuple[Column | None, int]], default: bool) -> Column | None:
    if all(mask is None for mask, _ in masks):
        return None
    return np.concatenate([np.full(n, default) if mask is None else mask for mask, n in masks])


def answers_for(loss: Loss | None, rows: Observations) -> Any:
    """The column that the loss is of: the predictions, or their probabilities."""
    return rows.scores if loss is not None and loss.needs_probabilities else rows.prediction


def score(loss: Loss | None, rows: Observations, done: int) -> None:
    """Give labelled rows their losses, or refuse them. ``done`` rows came before them."""
    labels: Any = rows.label
    if loss is None:
        return check_labels(labels, done)
    answers: Any = rows.scores if loss.needs_probabilities else rows.prediction
    if len(labels) == 1 and type(labels) is type(answers) is list:
        rows.loss = [raw_loss(loss, answers[0], labels[0], done)]
    else:
        rows.loss = raw_losses(loss, answers, labels, done)
    if rows.snapshot_predictions is not None:
        rows.snapshot_losses = [
            {number: raw_loss(loss, answer, label, done) for number, answer in each.items()}
            for each, label in zip(rows.snapshot_predictions, as_list(labels), strict=True)
        ]


def card_columns(rows: Observations) -> dict[str, Any]:
    """The rows as a scorecard takes them, after their labels."""
    segment = for_card(rows.segment)
    return {"y_pred": for_card(rows.prediction), "score": rows.scores, "segment": segment}


class Results:
    """The statistics of one model's rows.

    Parameters
    ----------
    loss, monitor
        Both ``None`` for a model that has only metrics.
    card
        ``None`` for a model that has none.
    baselines
        What trivial models score on the same rows, if that can be known.
    """

    def __init__(
        self,
        loss: Loss | None,
        monitor: RiskMonitor | None,
        card: Scorecard | None,
        baselines: Baselines | None = None,
    ) -> None:
        self.loss = loss
        self.monitor = monitor
        self.card = card
        self.baselines = baselines
        self.card_views: Views[Scorecard] = Views()
        self.parts: list[Any] = [part for part in (monitor, card) if part is not None]
        self.account: Account = self.parts[0].account
        self.watched: list[Any] = []
        """The parts that have alarms."""
        if monitor is not None and monitor.tolerance is not None:
            self.watched.append(monitor)
        if card is not None and card.watch:
            self.watched.append(card)
        if monitor is not None and baselines is not None:
            monitor.baselines = baselines

    @property
    def n(self) -> int:
        """The number of rows scored."""
        return int(self.parts[0].n)

    def share(self, lock: Any) -> None:
        """Have the monitor and the scorecard use one lock and one account."""
        for part in self.parts:
            part.share(lock, self.account)

    def _for_card(self, rows: Observations) -> dict[str, Any]:
        # A scorecard can use only a guess of whether the prediction is wrong.
        guess = None
        if type(self.loss) is ZeroOne:
            guess = rows.judged if rows.guess is None else rows.guess
        drawn = {"probability": rows.probability, "guess": guess}
        return card_columns(rows) | drawn | {"time": rows.time}

    def add(self, rows: Observations, marks: Marks | None = None) -> None:
        """Add scored rows, with a replay guard's word on them."""
        if self.monitor is not None and rows.loss is not None:
            self.monitor.record_many(
                rows.loss,
                marks,
                probabilities=rows.probability,
                labelled=None if rows.probability is None else drew_a_label(rows),
                guesses=rows.guess,
                judged=rows.judged,
                times=rows.time,
                moments=None if rows.moments is None else tuple(np.array(rows.moments).T),
            )
        if self.card is not None:
            self._add_to_card(self.card, rows, marks)
        if self.baselines is not None and rows.label is not None:
            self.baselines.add_many(_known_labels(rows))
        for part in self.watched:
            part.note_alarms()

    def _add_to_card(self, card: Scorecard, rows: Observations, marks: Marks | None) -> None:
        has_unknown = rows.state is not None and State.UNKNOWN in rows.state
        if has_unknown:
            given_up = rows.where(rows.are(State.UNKNOWN))
            self.account.failed_unknown += int(np.sum(failed(answers_of(given_up))))
        in_play = self.card_views.in_play
        twins = self.card_views.route(card, marks)
        if self.card_views.in_play is not in_play:
            self.hold_card()
        for each, mask in (*twins, (card, None)):
            chosen = rows.where(mask)
            unknown = has_unknown and chosen.are(State.UNKNOWN)
            labels = [None] * len(chosen) if chosen.label is None else for_card(chosen.label)
            each.update_many(labels, **self._for_card(chosen), unknown=unknown)

    def hold_card(self) -> None:
        """Widen the scorecard's intervals to take in those of the views in play."""
        if self.card is None:
            return
        views = self.card_views
        twins = {rows_of(name, views.findings): twin for name, twin in views.in_play.items()}
        self.card.hold_against(twins, alarms=not views.findings.frozen)

    def correct(
        self, old: Observations, new: Observations, marks: Marks | None, numbers: list[int]
    ) -> bool:
        """Replace the labels of rows that were added, and say if that could still be done.

        ``marks`` are those that they were added with, and ``numbers`` their places among all rows.
        """
        twins = self.card_views.holders(marks) if self.card is not None else []
        if twins is None:
            return False
        if self.monitor is not None and old.loss is not None and new.loss is not None:
            options = {"rows": numbers, "probabilities": old.probability}
            if not self.monitor.correct_many(old.loss, new.loss, marks, **options):
                return False
        if self.card is not None:
            self._correct_card(self.card, old, new, numbers)
            for twin, mask in twins:
                self._correct_card(twin, old.where(mask), new.where(mask), None)
        return True

    def _correct_card(
        self, card: Scorecard, old: Observations, new: Observations, numbers: list[int] | None
    ) -> None:
        columns = self._for_card(old)
        card.correct_many(old.label, new.label, **columns, rows=numbers)

    def look_ahead(self, bets: list[Any], rows: Observations) -> list[Any]:
        """Run each watched part's alarms on from its ``bets``, over rows that are not added yet."""
        states = rows.state or []
        rows = rows.where([state.is_scored or state is State.PENDING for state in states])
        if not len(rows):
            return bets
        later = [self._look(*each, rows) for each in zip(self.watched, bets, strict=True)]
        for part in self.watched:
            part.note_alarms()
        return later

    def _look(self, part: Any, bets: Any, rows: Observations) -> Any:
        if isinstance(part, RiskMonitor) and rows.loss is not None:
            coins = {"probabilities": rows.probability, "labelled": drew_a_label(rows)}
            return part.look_ahead(bets, rows.loss, **coins)
        is_out = [state in (State.PENDING, State.UNKNOWN) for state in rows.state or ()]
        labels = [None] * len(rows) if rows.label is None else rows.label
        return part.look_ahead(bets, labels, **self._for_card(rows), unknown=is_out)


def answers_of(rows: Observations) -> Any:
    """The predictions or, in a log that has none, the scores that stand for them."""
    return rows.scores if rows.prediction is None else rows.prediction


def _known_labels(rows: Observations) -> Any:
    labels: Any = rows.label
    if rows.state is None:
        return labels
    if not isinstance(rows.state, list):
        return labels[rows.are(State.LABELLED)]
    return [label for label in as_list(labels) if label is not None] if None in labels else labels


def drew_a_label(rows: Observations) -> Column | None:
    """Under few labels, which rows were to have one."""
    if rows.probability is None or rows.state is None:
        return None
    if not isinstance(rows.state, list):
        return np.logical_not(rows.are(State.UNLABELLED))
    return [state is not UNLABELLED for state in rows.state]
