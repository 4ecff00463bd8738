"""From a raw loss to what the ledger takes: a value, and amounts for its tallies."""

import math
from typing import Any, Protocol

import numpy as np

from riskcert._numeric import Floats, Numeric, at_most, where
from riskcert.bounds.weighted import weighted_loss
from riskcert.monitor.columns import Columns

UNKNOWN_LOSS = -math.inf
"""The raw loss of a row whose label will never come. That of a row with no prediction is NaN."""
COUNTS = ("no_prediction", "capped", "unknown", "labelled")


class BoundedLoss(Protocol):
    """What a monitor needs to know of a loss."""

    capped: bool

    @property
    def name(self) -> str: ...

    @property
    def range(self) -> tuple[float, float]: ...


def _entry(columns: Columns, raw: Numeric) -> tuple[Numeric, dict[str, Numeric]]:
    unknown, capped = raw == UNKNOWN_LOSS, raw > columns.high
    infinite = raw > 1e290  # the limit keeps the sum finite, for JSON
    return where(unknown, 1.0, columns.rescaled(at_most(raw, columns.high))), {
        "no_prediction": raw != raw,
        "capped": capped,
        "infinite": infinite,
        "excess": where(capped ^ infinite, raw - columns.high, 0.0),
        "unknown": unknown,
        "lower_gap": unknown,
        "alarm_gap": unknown,
    }


def _weighted(
    loss: Numeric, amounts: dict[str, Numeric], probability: Numeric, guess: Numeric
) -> tuple[Numeric, dict[str, Numeric]]:
    """The entry of a row that was to be labelled. The alarm reads loss/probability."""
    value, gap = (
        weighted_loss(loss, probability, guess),
        amounts.get("unknown", False) / probability,
    )
    return value, amounts | {
        "labelled": 1 - amounts.get("unknown", False) + 0 * value,
        "excess": amounts.get("excess", 0.0) / probability,
        "lower_gap": gap,
        "alarm_gap": guess - guess / probability + gap,
    }


def _check(columns: Columns, has_probability: bool, has_moments: bool) -> None:
    if has_probability != (columns.weighted is not None):
        raise ValueError(
            "A monitor made with min_probability= takes every row with its probability of being "
            "labelled, and no other monitor takes one. Nothing was recorded."
        )
    if has_moments != (columns.truth is not None):
        raise ValueError(
            "A monitor made with truth= tracks M_n, which needs every loss. It takes them through "
            "update_many(losses, risks=, second_moments=), and no other monitor takes those two."
        )


def _bad_probability(probability: Any, floor: float, done: int) -> ValueError:
    return ValueError(
        f"The probability at row {done + 1} is {probability!r}, not a number from min_probability="
        f"{floor:g} to 1. Nothing was recorded."
    )


def _always_labelled(done: int) -> ValueError:
    return ValueError(
        f"Row {done + 1} has a probability of 1 and no label. Nothing was recorded. A label that "
        "was asked for and never came is an unknown loss: call update_unknown(probability=1)."
    )


def one(
    columns: Columns, raw: float | None, probability: Any, guess: float, done: int
) -> tuple[float, dict[str, Any]]:
    """The entry of one row, after ``done`` others. ``raw`` is ``None`` if it drew no label."""
    if columns.weighted is None or probability is None:
        _check(columns, probability is not None, False)
        return _entry(columns, raw)
    floor = columns.weighted.min_probability
    if not (isinstance(probability, int | float | np.number) and floor <= probability <= 1):
        raise _bad_probability(probability, floor, done)
    if raw is not None:
        return _weighted(*_entry(columns, raw), float(probability), guess)
    if probability == 1:
        raise _always_labelled(done)
    return guess, {"alarm_gap": guess} if columns.alarm else {}


def many(
    columns: Columns,
    raw: Floats,
    probabilities: Any,
    labelled: Any,
    guesses: Any,
    moments: tuple[Any, Any] | None,
    done: int,
) -> tuple[Floats, dict[str, Any], Floats | None]:
    """`one` for a batch, with its checked probabilities. ``moments`` are an oracle's."""
    _check(columns, probabilities is not None, moments is not None)
    if labelled is not None:
        raw = np.where(labelled, raw, columns.low)
    values, amounts = columns.rescaled(raw), dict[str, Any]()
    if len(raw) and not columns.low <= raw.min() <= raw.max() <= columns.high:
        values, amounts = _entry(columns, raw)
    if moments is not None:
        amounts |= columns.oracle_tallies(values, *moments)
    if columns.weighted is None:
        return values, amounts, None

    given, floor = np.asarray(probabilities), columns.weighted.min_probability
    if given.shape not in ((), raw.shape):
        raise ValueError(f"There are {len(raw)} rows but probabilities of shape {given.shape}.")
    given = np.broadcast_to(given, raw.shape)
    chances = given
    if given.dtype.kind not in "biuf":
        chances = np.array([p if isinstance(p, int | float) else np.nan for p in given.tolist()])
    chances, labelled = chances.astype(float), True if labelled is None else labelled
    if not (good := (chances >= floor) & (chances <= 1)).all():
        row = int(good.argmin())
        raise _bad_probability(given[row : row + 1].tolist()[0], floor, done + row)
    if (promised := (chances == 1) & np.logical_not(labelled)).any():
        raise _always_labelled(done + int(promised.argmax()))
    values, amounts = _weighted(values, amounts, chances, guesses)
    amounts["labelled"] = amounts["labelled"] * labelled
    amounts["alarm_gap"] = np.where(labelled, amounts["alarm_gap"], guesses)
    return np.where(labelled, values, guesses), amounts, chances
