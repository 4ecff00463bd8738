"""From a ledger's frame to a row of the table, in the loss's own units."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert._numeric import Floats, Numeric, at_most, check_delta, check_range
from riskcert.bounds.anytime import Anytime
from riskcert.bounds.base import Bound, Recurrence, Stats
from riskcert.bounds.bercu_touati import Choice
from riskcert.martingale.weights import weight
from riskcert.monitor.alarm import AlarmRule
from riskcert.monitor.ledger import UNKNOWN, Frame, Ledger

Table: TypeAlias = dict[str, NDArray[Any]]
Truth: TypeAlias = Literal["exact", "estimate"] | None

_ANYTIME = Anytime()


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

    def __post_init__(self) -> None:
        self.delta = float(check_delta(self.delta))
        if self.delta > 0.5:
            message = f"delta={self.delta:g} is the chance of being wrong, not the confidence."
            warnings.warn(f"{message} Did you mean {1 - self.delta:g}?", stacklevel=4)
        self.low, self.high = self.loss_range = check_range(self.loss_range)
        self.width = self.high - self.low
        self.a = self.a if self.a == "best" else float(self.a)
        if self.truth not in (None, "exact", "estimate"):
            raise ValueError(f'truth must be "exact", "estimate" or None; got {self.truth!r}.')
        self._keys = {
            column: "anytime" if type(bound) is Anytime else f"bound:{column}"
            for column, bound in self.bounds.items()
        }
        self._rules: dict[str, Recurrence] = {
            self._keys[column]: bound for column, bound in self.bounds.items() if len(bound.start())
        }
        if self.tolerance is not None:
            alarm = AlarmRule(self.tolerance, self.delta, self.loss_range, self.warm_up)
            self._rules["alarm"] = alarm
            self.tolerance, self.warm_up = float(self.tolerance), alarm.warm_up
        elif self.warm_up:
            raise ValueError("warm_up delays the alarm, so it needs a tolerance.")
        if any(not type(b).__module__.startswith("riskcert.") for b in self.bounds.values()):
            self._try_out()

    def _try_out(self) -> None:
        # A user's bound first meets arrays thousands of rows in; find its faults now.
        trial = self.ledger(lambda _: None)
        trial.extend(np.array([0.0, 1.0]))
        try:
            for frame in (trial.now(), *trial.frames(0)):
                self._uppers(frame, None)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"A bound failed on trial losses ({error}). Its upper(stats, delta) must take "
                "numbers and arrays alike: use numpy's functions, not math's or an if."
            ) from error

    def ledger(self, settled: Callable[[Frame], None]) -> Ledger:
        """An empty ledger with the states that these columns need."""
        return Ledger(self._rules, settled)

    def rescale(self, losses: ArrayLike | Iterable[float], done: int = 0) -> Floats:
        """``losses`` on the [0, 1] scale; ``done`` rows came before them."""
        values = np.asarray(losses if hasattr(losses, "__len__") else list(losses))  # type: ignore[arg-type]
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise ValueError(f"Give one loss per row; got an array of shape {values.shape}.")
        if values.dtype.kind not in "biuf" or isinstance(losses, np.ma.MaskedArray):
            values = np.array([self.number(v, done + i) for i, v in enumerate(losses)])  # type: ignore[arg-type]
        values = values.astype(float, copy=False)
        if len(values) and not self.low <= values.min() <= values.max() <= self.high:
            row = int(np.argmin((values >= self.low) & (values <= self.high)))
            raise self.refusal(float(values[row]), done + row)
        return values if self.loss_range == (0, 1) else (values - self.low) / self.width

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

    def upper(self, value: Numeric) -> Numeric:
        return at_most(self.low + self.width * value, self.high)

    def lower(self, frame: Frame, delta: float) -> Numeric:
        mean = frame.mean - frame.tallies.get(UNKNOWN, 0.0) / frame.n
        state = frame.states.get("lower", frame.states["anytime"])
        value = _ANYTIME.lower(Stats(frame.n, mean, state=state), delta)
        return self.low - self.width * at_most(-value, 0.0)

    def interval(self, frame: Frame) -> tuple[Numeric, Numeric]:
        """Two-sided, with half of δ on each side."""
        stats = Stats(frame.n, frame.mean, state=frame.states["anytime"])
        return self.lower(frame, self.delta / 2), self.upper(_ANYTIME.upper(stats, self.delta / 2))

    def row(self, frame: Frame) -> dict[str, Numeric]:
        """Every column, as numbers or arrays as the frame has them."""
        row = {"n": frame.n, "empirical_risk": self.upper(frame.mean)}
        exact = frame.tallies["second_moment"] / frame.n if self.truth == "exact" else None
        row |= self._uppers(frame, exact)
        if self.truth:
            row |= self._oracle(frame)
        if self.tolerance is not None:
            row["alarm"] = (frame.states["alarm"][0] > 0) * 1.0
        return row | frame.levels

    def _uppers(self, frame: Frame, second_moment: Numeric) -> dict[str, Numeric]:
        shared = frame.n, frame.mean, frame.states["squares"][0] / frame.n, second_moment
        uppers = {}
        for column, bound in self.bounds.items():
            stats = Stats(*shared, frame.states.get(self._keys[column], ()))
            # Adding zeros gives a constant the shape of the other columns.
            value = self.upper(bound.upper(stats, self.delta))
            uppers[column] = (
                float(value) if type(frame.n) is int else value + np.zeros(len(frame.n))
            )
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
        sums, low, width = frame.tallies, self.low, self.width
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
        if self.truth:
            zero = dict.fromkeys(("risk", "second_moment", "quadratic", "predictable"), 0.0)
            row |= dict.fromkeys(self._oracle(Frame(1, 0.0, {}, zero, {})), np.nan)
        if self.tolerance is not None:
            row["alarm"] = 0.0
        return row | dict(levels)
