"""A monitor's settings, and the records that they make of a ledger's frames.

A record is in the loss's own units. The same code makes one record from numbers and a table of
them from arrays, so that a history shows just what was read at each step.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert._numeric import Floats, Numeric, at_most, check_range, chosen_delta, where
from riskcert.bounds import any_order
from riskcert.bounds.anytime import Anytime, deviation
from riskcert.bounds.base import Bound, Recurrence, Stats
from riskcert.bounds.bercu_touati import Choice
from riskcert.bounds.empirical_bernstein import EmpiricalBernstein
from riskcert.bounds.recent import HOPS, Recent, RecentInTime
from riskcert.bounds.weighted import Weighted
from riskcert.martingale.weights import weight
from riskcert.monitor.alarm import AlarmRule
from riskcert.monitor.ledger import GAPS, WINDOW_START, Checkpoint, Frame, Ledger
from riskcert.monitor.views import FIRST

Table: TypeAlias = dict[str, NDArray[Any]]
Truth: TypeAlias = Literal["exact", "estimate"] | None

LEAST = "least_probability"
EARLY_ALARM = "alarm_at"
NEW_ROW_ALARM = "new_row_alarm_at"
_HIDDEN = (LEAST, EARLY_ALARM, NEW_ROW_ALARM, "pending", *WINDOW_START)
"""Levels that are no column, unless they are among the extras. Any other is a published bound."""
ORACLE_SUMS = ("risk", "second_moment", "quadratic", "predictable")


def join(tables: Iterable[Table], names: Iterable[str]) -> Table:
    """The tables' rows, one after another."""
    pieces = list(tables)
    return {
        name: np.concatenate(
            [np.empty(0, int if name == "n" else float), *(t[name] for t in pieces)]
        )
        for name in names
    }


def one_row(row: Mapping[str, Any]) -> Table:
    return {name: np.array([value]) for name, value in row.items()}


def pick(table: Table, index: Any) -> Table:
    return {name: values[index] for name, values in table.items()}


def unit_moments(risk: Any, second_moment: Any, low: float, high: float) -> tuple[Floats, Floats]:
    """E[loss] and E[loss²] on the [0, 1] scale, if some loss in the range can have them."""
    mean, width = np.asarray(risk, float), high - low
    first = (mean - low) / width
    second = (np.asarray(second_moment, float) - low * (2 * mean - low)) / width**2
    slack = 1e-9 * (1 + (low / width) ** 2)
    if not np.all((first * first <= second + slack) & (second <= first + slack)):
        raise ValueError(
            f"No loss from {low:g} to {high:g} has risk {risk} and second moment {second_moment}. "
            "An oracle returns (E[loss], E[loss²]), after any cap."
        )
    return first, second


def excess(tallies: Mapping[str, Numeric], rows: Numeric) -> Numeric:
    """What a cap has taken off the mean loss."""
    return where(tallies.get("infinite", 0.0) > 0, math.inf, tallies.get("excess", 0.0) / rows)


def _as_guess(value: Any) -> float:
    """NaN if there is none, and infinity, which is refused, if it is no number."""
    if value is None:
        return math.nan
    return float(value) if isinstance(value, Real | np.bool_) else math.inf


def _in_window(frame: Frame) -> tuple[Numeric, ...]:
    """The state that `RecentInTime` reads."""
    ordinal, _, weight, total, squares = (frame.levels.get(name, 0.0) for name in WINDOW_START)
    return (
        ordinal,
        frame.weight - weight,
        frame.mean * frame.weight - total,
        frame.states["squares"][0] - squares,
        frame.halvings,
    )


@dataclass
class Columns:
    """The settings that decide what a row holds."""

    bounds: dict[str, Bound]
    delta: float
    loss_range: tuple[float, float]
    a: Choice = 1 / 3
    tolerance: float | None = None
    warm_up: int = 0
    truth: Truth = None
    extras: tuple[str, ...] = ()
    """Counts to show, and ``new_rows``, ``new_risk`` or ``uncapped_mean``."""
    any_order: bool = False
    """Whether the default bound must hold in any order of the rows."""
    in_time_order: bool = True

    def __post_init__(self) -> None:
        self.delta = chosen_delta(self.delta)
        self.low, self.high = self.loss_range = check_range(self.loss_range)
        self.width = self.high - self.low
        self.extras = tuple(self.extras)
        self.any_order = bool(self.any_order or not self.in_time_order)
        self.a = self.a if self.a == "best" else float(self.a)
        if self.truth not in (None, "exact", "estimate"):
            raise ValueError(f'truth must be "exact", "estimate" or None; got {self.truth!r}.')
        self.weighted = next((b for b in self.bounds.values() if isinstance(b, Weighted)), None)
        self.default: Anytime | Weighted = self.weighted or Anytime()
        self._keys = {
            column: "anytime" if type(bound) is type(self.default) else f"bound:{column}"
            for column, bound in self.bounds.items()
        }
        self.rules: dict[str, Recurrence] = {"anytime": self.default} | {
            self._keys[column]: bound for column, bound in self.bounds.items() if len(bound.start())
        }
        self.alarm = None
        if self.tolerance is not None:
            self.alarm = AlarmRule(self.tolerance, self.delta, self.loss_range, self.warm_up)
            self.rules["alarm"] = self.alarm
            self.tolerance = float(self.tolerance)
            self.warm_up = self.alarm.warm_up
        elif self.warm_up:
            raise ValueError("warm_up delays the alarm, so it needs a tolerance.")
        spans = [b.seconds for b in self.bounds.values() if isinstance(b, RecentInTime)]
        self.hop = spans[0] / HOPS if spans else None
        needing_order = [name for name in self.bounds if self.needs_order(name)]
        needing_order += ["the alarm"] * (self.alarm is not None)
        if needing_order and not self.in_time_order:
            raise ValueError(
                f"The rows are not in the order of time, which these need: "
                f"{', '.join(needing_order)}."
            )
        if self.any_order and any(isinstance(b, EmpiricalBernstein) for b in self.bounds.values()):
            raise ValueError(
                "empirical_bernstein is too narrow on rows that were sorted by their outcome, as a "
                "log's may be. The bounds anytime and bernoulli hold in any order."
            )
        if any(not type(b).__module__.startswith("riskcert.") for b in self.bounds.values()):
            self._try_out()

    def needs_order(self, column: str) -> bool:
        """Whether a bound means nothing without the order of the rows, so that it cannot merge."""
        bound = self.bounds[column]
        has_state = self._keys[column] != "anytime" and len(bound.start()) > 0
        return has_state or isinstance(bound, RecentInTime)

    @property
    def takes_corrections(self) -> bool:
        """Whether every column can replace a loss, which a user's own state cannot."""
        others = [rule for key, rule in self.rules.items() if key.startswith("bound:")]
        return self.truth is None and all(type(rule) is Recent for rule in others)

    @property
    def has_guesses(self) -> bool:
        return self.weighted is not None and not self.weighted.nonnegative

    def allow_guesses(self) -> None:
        """From now on a weighted value may be negative. The bets that it could ruin are lost."""
        if self.weighted is not None and self.weighted.nonnegative:
            self.default = self.weighted = replace(self.weighted, nonnegative=False)
            self.bounds = dict.fromkeys(self.bounds, self.weighted)

    def ledger(
        self, start: Checkpoint | None = None, settled: Callable[[Frame], None] | None = None
    ) -> Ledger:
        """A ledger with the states that these columns read."""
        return Ledger(self.rules, settled, start, self.hop)

    def _try_out(self) -> None:
        # A user's bound first meets arrays thousands of rows in; find its faults now.
        trial = Ledger(self.rules)
        trial.extend(np.array([0.0, 1.0]))
        try:
            for frame in (trial.now(), *trial.frames(0)):
                self._uppers(frame, None, None)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"A bound failed on trial losses ({error}). Its upper(stats, delta) must take "
                "numbers and arrays alike: use numpy's functions, not math's or an if."
            ) from error

    def numbers(
        self, losses: ArrayLike | Iterable[float], done: int = 0, *, gaps: bool = False
    ) -> Floats:
        """``losses`` if they are all in range or, with ``gaps``, NaN; ``done`` came before them."""
        values = np.asarray(losses if hasattr(losses, "__len__") else list(losses))  # type: ignore[arg-type]
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise ValueError(f"Give one loss per row; got an array of shape {values.shape}.")
        if values.dtype.kind not in "biuf" or isinstance(losses, np.ma.MaskedArray):
            cells = enumerate(losses if hasattr(losses, "__len__") else values, done)  # type: ignore[arg-type]
            values = np.array(
                [np.nan if gaps and v is None else self.number(v, i) for i, v in cells]
            )
        values = values.astype(float, copy=False)
        if len(values) and not self.low <= values.min() <= values.max() <= self.high:
            good = (values >= self.low) & (values <= self.high) | (gaps & np.isnan(values))
            if not good[row := int(good.argmin())]:
                raise self.refusal(float(values[row]), done + row)
        return values

    def judged(self, values: Any, done: int) -> Floats:
        """A judge's values on the [0, 1] scale, and NaN for a row that it did not mark."""
        if self.weighted is None:
            raise ValueError(
                "A guess stands in for a row that drew no label, so it needs min_probability=. "
                "Nothing was recorded."
            )
        numbers = values
        if values.dtype.kind not in "biuf":
            numbers = np.array([_as_guess(value) for value in values.tolist()])
        is_bad = (numbers < self.low) | (numbers > self.high)
        if is_bad.any():
            row = int(is_bad.argmax())
            raise ValueError(
                f"The guess at row {done + row + 1} is {values[row : row + 1].tolist()[0]!r}, not "
                f"a loss from {self.low:g} to {self.high:g}. Nothing was recorded."
            )
        scaled: Floats = self.rescaled(numbers.astype(float))
        return scaled

    def rescaled(self, losses: Numeric) -> Numeric:
        return losses if self.loss_range == (0, 1) else (losses - self.low) / self.width

    def number(self, loss: Any, done: int) -> float:
        if loss is not np.ma.masked and hasattr(loss, "__float__") and not isinstance(loss, str):
            try:
                return float(loss)
            except (TypeError, OverflowError):
                pass
        raise self.refusal(loss, done)

    def refusal(self, loss: Any, done: int) -> ValueError:
        return ValueError(
            f"The loss at row {done + 1} is {loss!r}, not a number from {self.low:g} to "
            f"{self.high:g}. Nothing was recorded. Cap the loss or set loss_range; for a loss that "
            "will never be known, call update_unknown()."
        )

    def in_units(self, value: Numeric) -> Numeric:
        """From the [0, 1] scale, and within the range. NaN becomes its top."""
        value = at_most(self.low + self.width * value, self.high)
        # Only a weighted mean can be negative.
        return -at_most(-value, -self.low) if self.weighted else value

    def _margin(self, frame: Frame, sums: Any, delta: float, least: Numeric, side: int) -> Numeric:
        v2, v3, v4 = sums[:3]
        if not self.weighted:
            return deviation(delta, v2, side * v3, v4, halvings=frame.halvings) / frame.weight
        stats = Stats(frame.weight, frame.mean, state=sums, least_probability=least)
        bound = self.weighted.upper if side > 0 else self.weighted.lower
        return side * (bound(stats, delta, frame.halvings) - frame.mean)

    def upper(self, frame: Frame, delta: float, least: Numeric) -> Numeric:
        """The default bound. ``least`` is the least chance that a row had of being labelled."""
        if self.any_order:
            sums = frame.weight, frame.mean * frame.weight, frame.states["squares"][0]
            bound = any_order.upper(*sums, delta, frame.halvings, self.weighted, least)
        else:
            bound = frame.mean + self._margin(frame, frame.states["anytime"], delta, least, 1)
        return self.in_units(bound)

    def lower(self, frame: Frame, delta: float, least: Numeric) -> Numeric:
        mean = frame.mean - frame.tallies.get(GAPS["lower"], 0.0) / frame.weight
        if self.any_order:
            squares = frame.states["squares"][0] - frame.tallies.get("square_gap", 0.0)
            sums = frame.weight, mean * frame.weight, squares
            bound = any_order.lower(*sums, delta, frame.halvings, self.weighted, least)
        else:
            state = frame.states.get("lower", frame.states["anytime"])
            bound = max(mean - self._margin(frame, state, delta, least, -1), 0.0)
        return self.in_units(bound)

    def row(self, frame: Frame) -> dict[str, Numeric]:
        """Every column, as numbers or arrays as the frame has them."""
        levels = frame.levels
        mean = self.in_units(frame.mean)
        exact = frame.tallies.get("second_moment", 0.0) / frame.n if self.truth == "exact" else None
        row = {"n": frame.n, "empirical_risk": mean} | self._uppers(frame, exact, levels.get(LEAST))
        if self.hop:
            row["recent_rows"] = frame.n - levels.get("window_n", 0.0)
        if not (self.extras or levels or frame.vouched or self.truth or self.alarm):
            return row
        figures = {"new_rows": frame.n, "new_risk": mean}
        # The first visits come last, as they are the rows to name if both views are in play.
        for name, view in sorted(frame.vouched, key=lambda key: key[0] == FIRST):
            counts = frame.vouched[name, view]
            uppers = self._of_view(view, counts, levels.get(LEAST))
            figures["new_rows"] = where(counts < 0, figures["new_rows"], counts)
            figures["new_risk"] = where(counts < 0, figures["new_risk"], uppers.pop("new_risk"))
            for column, upper in uppers.items():
                row[column] = where((counts >= 0) & (upper > row[column]), upper, row[column])
        if self.truth:
            row |= self._oracle(frame)
        if self.alarm is not None:
            others = levels.get(EARLY_ALARM, 0.0) + levels.get(NEW_ROW_ALARM, 0.0)
            row["alarm"] = (frame.states["alarm"][0] + others > 0) * 1.0
        row |= {name: v for name, v in levels.items() if name not in (*self.extras, *_HIDDEN)}
        if "uncapped_mean" in self.extras:
            figures["uncapped_mean"] = mean + excess(frame.tallies, frame.weight)
        figures |= frame.tallies | levels
        zero = 0 if type(frame.n) is int else np.zeros(len(frame.n))
        return row | {name: figures.get(name, zero) for name in self.extras}

    def _of_view(self, view: Ledger, counts: Numeric, least: Numeric) -> dict[str, Numeric]:
        def figures(frame: Frame, least: Numeric) -> dict[str, Numeric]:
            return self._uppers(frame, None, least) | {"new_risk": self.in_units(frame.mean)}

        nothing = dict.fromkeys(self.bounds, self.high) | {"new_risk": math.nan}
        if type(counts) is int:
            return figures(view.now(), least) if counts else nothing
        table = {column: np.full(len(counts), value) for column, value in nothing.items()}
        for places, frame in view.frames_at(counts):
            floor = None if least is None else least[places]
            floor = float(floor.min()) if floor is not None and type(frame.n) is int else floor
            for column, values in figures(frame, floor).items():
                table[column][places] = values
        return table

    def _uppers(self, frame: Frame, second_moment: Numeric, least: Numeric) -> dict[str, Numeric]:
        if self.weighted:
            return dict.fromkeys(self.bounds, self.upper(frame, self.delta, least))
        n = frame.n
        high = self.high
        shared = n, frame.mean, frame.states["squares"][0] / n, second_moment
        stateless = Stats(*shared)
        uppers = {}
        for column, bound in self.bounds.items():
            state = frame.states.get(self._keys[column])
            if type(bound) is RecentInTime:
                state = _in_window(frame)
            # Rows of unequal weight have only the default bound, which then stands for the others.
            is_replaced = frame.halvings and not isinstance(bound, Recent | RecentInTime)
            if is_replaced or (self.any_order and self._keys[column] == "anytime"):
                value = self.upper(frame, self.delta, least)
            else:
                stats = Stats(*shared, state) if state else stateless
                value = self.low + self.width * bound.upper(stats, self.delta)
            if type(n) is int:
                uppers[column] = float(value) if value < high else high
            else:  # adding zeros gives a constant the shape of the other columns
                uppers[column] = at_most(value, high) + np.zeros(len(n))
        return uppers

    def oracle_tallies(self, losses: Floats, risks: Any, second_moments: Any) -> dict[str, Floats]:
        """What each row adds to the sums behind the oracle's columns."""
        risk, moment = unit_moments(risks, second_moments, self.low, self.high)
        zeros = np.zeros_like(losses)
        return {
            "risk": risk + zeros,
            "second_moment": moment.clip(0, 1) + zeros,
            "quadratic": (risk - losses) ** 2,
            "predictable": np.maximum(moment - risk * risk, 0) + zeros,
        }

    def _oracle(self, frame: Frame) -> dict[str, Numeric]:
        sums = dict.fromkeys(ORACLE_SUMS, 0.0 * frame.n) | frame.tallies
        low, width = self.low, self.width
        risk, moment = sums["risk"] / frame.n, sums["second_moment"] / frame.n
        quadratic, predictable = width**2 * sums["quadratic"], width**2 * sums["predictable"]
        c = weight(1 / 3 if self.a == "best" else self.a)
        columns = {
            "second_moment": width * (width * moment + 2 * low * risk) + low * low,
            "martingale": width * frame.n * (risk - frame.mean),
            "quadratic_variation": quadratic,
            "predictable_variation": predictable,
            "weighted_variation": quadratic + c * predictable,
        }
        if self.truth == "exact":
            return {"true_risk": low + width * risk} | columns
        return {"estimated_risk": low + width * risk} | {
            f"estimated_{name}": value for name, value in columns.items()
        }

    def empty_row(self, levels: Mapping[str, float]) -> dict[str, Any]:
        """The row before any loss: every bound is the top of the range."""
        row: dict[str, Any] = {"n": 0, "empirical_risk": np.nan}
        row |= dict.fromkeys(self.bounds, self.high)
        if self.hop:
            row["recent_rows"] = 0.0
        if self.truth:
            row |= dict.fromkeys(self._oracle(Frame(1, 1.0, 0.0, {}, {}, {}, {}, 0)), np.nan)
        if self.alarm is not None:
            row["alarm"] = float(EARLY_ALARM in levels)
        row |= {name: v for name, v in levels.items() if name not in (*self.extras, *_HIDDEN)}
        figures = {"new_risk": np.nan, "uncapped_mean": np.nan, **levels}
        return row | {name: figures.get(name, 0) for name in self.extras}
