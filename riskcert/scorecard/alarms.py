"""``watch=``: an alarm on each line that a condition is about, all under one δ.

Each is the monitor's alarm, on the rows that the line chooses. A row's loss is how far it goes
against the condition. docs/proofs-scorecard.md has the proof.
"""

import copy
import functools
import math
from collections.abc import Hashable, Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

import numpy as np

from riskcert._numeric import Floats, Numeric, where
from riskcert._wording import worded
from riskcert.bounds.base import State as Bets
from riskcert.monitor.alarm import AlarmRule
from riskcert.scorecard import conditions
from riskcert.scorecard.columns import picked
from riskcert.scorecard.conditions import Place
from riskcert.scorecard.layout import Layout
from riskcert.scorecard.lines import title
from riskcert.scorecard.names import Names
from riskcert.scorecard.quantiles import ErrorQuantile
from riskcert.scorecard.rows import ALL, FAILED, UNKNOWN, Rows, overall_and_by_segment
from riskcert.scorecard.selections import Correct
from riskcert.scorecard.verdict import Condition

_SEGMENTS_SHARE = 0.5  # of δ: an outage in one segment is what an overall alarm is slow to see
TWIN_PRICE = math.log(400)
"""An alarm leaves over a hundredth of its δ unspent, which up to four twins share."""
_FEW_ROWS = 12  # up to which a Python loop beats NumPy's fixed cost


class Alarm(NamedTuple):
    """An alarm that has fired: some rows of a line refute a condition of ``watch=``.

    Attributes
    ----------
    metric, segment, label
        The line. A segment or class of None means all of them.
    row
        The card's row at which it fired, counted from 1.
    condition
        As it was written.
    time
        That row's time in UTC, if it had one.

    Examples
    --------
    >>> from riskcert import Scorecard
    >>> card = Scorecard(["recall"], watch="recall >= 0.8")
    >>> card.update_many([1] * 1020, [1] * 1000 + [0] * 20)
    >>> card.alarms
    [recall, at row 1,012]
    """

    metric: str
    segment: Hashable
    row: int
    label: Hashable
    condition: str
    time: datetime | None

    @property
    def key(self) -> tuple[str, Hashable, Hashable]:
        """Equal for the same condition on the same line."""
        return self.condition, self.label, self.segment

    def __repr__(self) -> str:
        return f"{title(self.metric, self.label, self.segment)}, at row {self.row:,}"


def moment(seconds: float) -> datetime | None:
    return None if math.isnan(seconds) else datetime.fromtimestamp(seconds, UTC)


def _watched(layout: Layout) -> list[Condition]:
    found = conditions.conditions(layout, layout.settings.watch)
    for condition in found:
        entry = conditions.entry_of(layout, condition)
        is_by_class = entry.selection is not None and entry.selection.by_class
        if entry.name in layout.overall and (is_by_class or entry.statistic is layout.ranking):
            raise ValueError(
                f"{entry.name} is not an average over rows, so it cannot be watched. Watch a rate "
                "such as recall, or use meets(), which tests the latest rows."
            )
        if is_by_class and layout.settings.classes is None:
            message = "To watch {name} in each class, list them as {classes}."
            raise ValueError(worded(message, name=entry.name))
        if not 0 < conditions.tolerance(layout, condition) < 1:
            raise ValueError(f"To watch {condition.text!r}, its target must be inside the range.")
    return found


@functools.lru_cache(maxsize=4096)
def _rule(tolerance: float, level: float) -> AlarmRule:
    return AlarmRule(tolerance, math.exp(-level), (0.0, 1.0))


class Watch:
    """The bets of each line, and the alarms that have fired.

    Attributes
    ----------
    bets
        By the numbers of the condition, the class and the segment.
    price
        -log of the part of δ that these alarms have.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.conditions = _watched(layout)
        self.bets: dict[tuple[int, int, int], Bets] = {}
        self.fired: dict[Hashable, Alarm] = {}
        self.price = 0.0

    def copy(self) -> Self:
        watch = copy.copy(self)
        watch.bets = dict(self.bets)
        watch.fired = dict(self.fired)
        return watch

    def add(self, rows: Rows, names: Names, done: int, waiting: int | None = None) -> None:
        """Take rows that follow ``done`` others.

        If they still wait for earlier labels, ``waiting`` of those others are sure to count.
        """
        counted = done + rows.position
        if waiting is not None:
            counted = waiting + np.cumsum(rows.spread(rows.truth != UNKNOWN)) - 1
        is_warm = counted >= self._layout.settings.warm_up
        for number, condition in enumerate(self.conditions):
            for place in conditions.places(self._layout, names, condition):
                chosen, loss, is_out = self._losses(rows, names, place, condition)
                is_out = is_out & (waiting is not None)
                columns = rows.segment, rows.position, rows.time, loss, chosen, is_out
                if found := picked(is_warm & (chosen | is_out), *columns):
                    taken = np.column_stack(np.broadcast_arrays(*found[1:]))
                    for segment, at in _lines(found[0], names, place):
                        self._bet(number, place, names, segment, taken[at], done)

    def _bet(
        self, number: int, place: Place, names: Names, segment: int, taken: Floats, done: int
    ) -> None:
        """Run one line's alarm over rows of: position, time, loss, whether chosen, whether out."""
        condition = self.conditions[number]
        key = number, names.classes.get(place.label, ALL), segment
        tolerance = conditions.tolerance(self._layout, condition)
        rule = _rule(tolerance, self._level(place, segment))
        bets = self.bets.get(key) or rule.start()
        if bets[0]:
            return
        # A row that is still out may yet take a place in the line. It is given one at once, so
        # that no later bet is larger than it will be, and it starts no bet itself.
        steps = bets[1] + int(taken[:, 4].sum() - taken[:, 4] @ taken[:, 3])
        positions, times, losses, _, _ = taken[taken[:, 3] > 0].T
        bets = 0, steps, *bets[2:]
        if len(losses) > _FEW_ROWS or math.isnan(losses.sum()):
            bets, _ = rule.scan(bets, losses)
        else:
            bets = functools.reduce(rule.step, losses.tolist(), bets)
        self.bets[key] = bets
        if bets[0]:
            at = int(bets[0] - steps - 1)
            name = None if segment == ALL else list(names.segments)[segment]
            row = done + int(positions[at]) + 1
            self.note(
                Alarm(place.entry.name, name, row, place.label, condition.text, moment(times[at]))
            )

    def _level(self, place: Place, segment: int) -> float:
        layout = self._layout
        level = self.price + math.log(len(self.conditions) / layout.settings.delta)
        if segment != ALL:
            level += layout.segment_price(segment) - math.log(_SEGMENTS_SHARE)
        elif layout.settings.segments != ():
            level -= math.log1p(-_SEGMENTS_SHARE)
        return level if place.label is None else level + layout.class_price(0)

    def note(self, alarm: Alarm) -> None:
        self.fired.setdefault(alarm.key, alarm)

    def _losses(
        self, rows: Rows, names: Names, place: Place, condition: Condition
    ) -> tuple[Numeric, Numeric, Numeric]:
        """The rows that move the line's bets, their losses, and those that may yet be chosen.

        A row with no label that may be in the condition's favour is taken to be. One that can only
        go against it, or not be chosen, moves no bet.
        """
        entry = place.entry
        is_floor = condition.requirement.is_floor
        is_unknown = rows.truth == UNKNOWN
        is_known = rows.truth >= 0
        may_help: Numeric = True
        may_count: Numeric = True
        if isinstance(entry.statistic, ErrorQuantile):
            error = rows.values[entry.statistic.bins.column]
            chosen, value = (
                True,
                error >= condition.target if is_floor else error > condition.target,
            )
        else:
            assert entry.selection is not None
            label = names.classes.get(place.label, 0)
            chosen, value = entry.selection.choose(rows, label)
            unflagged, flagged = entry.selection.outcomes
            is_flagged = rows.predicted == entry.selection.flagged_as(label)
            is_blank = rows.predicted == FAILED
            if isinstance(entry.selection, Correct) and not self._layout.settings.weighted:
                # A failed prediction is wrong whatever its label.
                is_known = is_known | is_blank
                is_unknown = is_unknown & (rows.predicted != FAILED)
            may_help = is_blank | where(is_flagged, is_floor in flagged, is_floor in unflagged)
            may_count = where(is_flagged, bool(flagged), bool(unflagged))

        loss = 1.0 - value if is_floor else 1.0 * value
        if self._layout.settings.weighted:
            # The bet is scaled to the floor, so that no weight can ruin it.
            tolerance = conditions.tolerance(self._layout, condition)
            scale = self._layout.settings.floors[-1] / rows.probability
            loss = tolerance + scale * (loss - tolerance)
        loss = where(is_unknown, math.nan, loss)  # which the rule reads as 0, with no new bet
        taken = (chosen & is_known) | (is_unknown & may_help)
        return taken, loss, is_unknown & may_count


def _lines(segment: Numeric, names: Names, place: Place) -> Iterator[tuple[int, Any]]:
    """The segments in which ``place`` is watched, each with the index of its rows."""
    for code, at in overall_and_by_segment(segment):
        if place.segment is None or code == names.segments.get(place.segment):
            yield code, at
