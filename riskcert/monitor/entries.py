"""From a raw loss to what the ledger takes: a value, and amounts for its tallies.

A raw loss is above the range if it was capped, NaN if there was no prediction, and `UNKNOWN_LOSS`
if its label will never come. The formulas take one row or columns alike.
"""

import math
from typing import Any, Protocol

import numpy as np

from riskcert._numeric import Floats, Numeric, at_most, where
from riskcert.bounds.weighted import weighted_loss
from riskcert.monitor.columns import Columns
from riskcert.monitor.ledger import Correction

UNKNOWN_LOSS = -math.inf
"""The raw loss of a row whose label will never come. That of a row with no prediction is NaN."""
COUNTS = ("no_prediction", "capped", "unknown", "labelled")
_INFINITE = 1e290  # a larger excess is counted apart, which keeps the sum finite for JSON


class BoundedLoss(Protocol):
    """What a monitor needs to know of a loss."""

    capped: bool

    @property
    def name(self) -> str: ...

    @property
    def range(self) -> tuple[float, float]: ...


def unit_loss(columns: Columns, raw: Numeric) -> Numeric:
    """On the [0, 1] scale, and the worst if it is not known."""
    return where(raw == UNKNOWN_LOSS, 1.0, columns.rescaled(at_most(raw, columns.high)))


def _entry(columns: Columns, raw: Numeric) -> tuple[Numeric, dict[str, Numeric]]:
    unknown = raw == UNKNOWN_LOSS
    capped = raw > columns.high
    infinite = raw > _INFINITE
    return unit_loss(columns, raw), {
        "no_prediction": raw != raw,
        "capped": capped,
        "infinite": infinite,
        "excess": where(capped & (raw <= _INFINITE), raw - columns.high, 0.0),
        "unknown": unknown,
        "lower_gap": unknown,
        "square_gap": unknown,
        "alarm_gap": unknown,
    }


def _weighted(
    loss: Numeric, amounts: dict[str, Numeric], probability: Numeric, guess: Numeric, drawn: Numeric
) -> tuple[Numeric, dict[str, Numeric]]:
    """The entry of a row that may have ``drawn`` a label. The alarm reads loss/probability."""
    value = where(drawn, weighted_loss(loss, probability, guess), guess)
    unknown = amounts.get("unknown", False)
    gap = unknown / probability
    return value, amounts | {
        "labelled": 1.0 * drawn - unknown,
        "excess": amounts.get("excess", 0.0) / probability,
        "lower_gap": gap,
        "square_gap": gap * (2 * value - gap),
        "alarm_gap": where(drawn, guess - guess / probability + gap, guess),
        "surplus": drawn - probability,
        "surplus_variance": probability * (1 - probability),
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
        return _weighted(*_entry(columns, raw), float(probability), guess, True)
    if probability == 1:
        raise _always_labelled(done)
    return _weighted(0.0, {}, float(probability), guess, False)


def unknown(
    columns: Columns, probability: float | None, guess: float
) -> tuple[float, dict[str, Any]]:
    """The entry of a row whose loss is not known."""
    entry = _entry(columns, UNKNOWN_LOSS)
    return entry if probability is None else _weighted(*entry, probability, guess, True)


def unseen(columns: Columns, floor: float, has_guesses: bool) -> tuple[float, dict[str, Any]]:
    """`unknown`, if its probability and guess are not known either. Each side takes its worst."""
    value, amounts = unknown(columns, floor, 0.0)
    least = weighted_loss(0.0, floor, float(has_guesses))
    return value, amounts | {"lower_gap": value - least, "square_gap": value**2 - least**2}


def per_row(name: str, values: Any, size: int) -> Any:
    """A column of ``size`` values, from such a column or from one value for all rows."""
    given = np.asarray(values)
    if given.shape not in ((), (size,)):
        raise ValueError(f"There are {size} rows but {name} of shape {given.shape}.")
    return np.broadcast_to(given, size)


def chances(columns: Columns, probabilities: Any, drawn: Any, done: int) -> Floats | None:
    """Each row's probability of a label, checked; ``drawn`` says which rows drew one."""
    _check(columns, probabilities is not None, columns.truth is not None)
    if columns.weighted is None:
        return None
    floor = columns.weighted.min_probability
    given = numbers = per_row("probabilities", probabilities, len(drawn))
    if given.dtype.kind not in "biuf":
        numbers = np.array([p if isinstance(p, int | float) else np.nan for p in given.tolist()])
    checked: Floats = numbers.astype(float)
    good = (checked >= floor) & (checked <= 1)
    if not good.all():
        row = int(good.argmin())
        raise _bad_probability(given[row : row + 1].tolist()[0], floor, done + row)
    promised = (checked == 1) & ~drawn
    if promised.any():
        raise _always_labelled(done + int(promised.argmax()))
    return checked


def many(
    columns: Columns,
    raw: Floats,
    probabilities: Floats | None = None,
    drawn: Any = True,
    guesses: Any = 0.0,
    moments: tuple[Any, Any] | None = None,
) -> tuple[Floats, dict[str, Any]]:
    """`one` for columns, with the probabilities that `chances` gave. ``moments``: an oracle's."""
    _check(columns, probabilities is not None, moments is not None)
    if probabilities is not None:
        raw = np.where(drawn, raw, columns.low)
    values = columns.rescaled(raw)
    amounts: dict[str, Any] = {}
    if len(raw) and not columns.low <= raw.min() <= raw.max() <= columns.high:
        values, amounts = _entry(columns, raw)
    if moments is not None:
        amounts |= columns.oracle_tallies(values, *moments)
    if probabilities is None:
        return values, amounts
    return _weighted(values, amounts, probabilities, guesses, np.broadcast_to(drawn, len(raw)))


def correction(
    columns: Columns, old: Floats, new: Floats, probabilities: Floats | None, steps: Floats | None
) -> Correction:
    """What changes when rows that drew a label have the raw losses ``new`` in place of ``old``."""
    chance = 1.0 if probabilities is None else probabilities
    old_loss, before = _entry(columns, old)
    new_loss, after = _entry(columns, new)
    upper = _changes(columns, old_loss, new_loss, chance)
    lower = _changes(columns, old_loss - before["unknown"], new_loss - after["unknown"], chance)

    names = "no_prediction", "capped", "infinite", "excess", "unknown"
    tallies = {name: 1.0 * after[name] - before[name] for name in names}
    tallies["excess"] /= chance
    tallies["lower_gap"] = upper[0] - lower[0]
    tallies["square_gap"] = upper[1] - lower[1]
    if columns.weighted:
        tallies["labelled"] = -tallies["unknown"]
    return Correction(upper, lower, {name: v for name, v in tallies.items() if v.any()}, steps)


def _changes(columns: Columns, old: Floats, new: Floats, probability: Numeric) -> Floats:
    """What each row adds to the total, and at most to the squares, V₂, V₃ and V₄.

    The guesses that the row had are not kept, so the least favourable stand in: 0 if its loss
    rises, and 1 if it falls. docs/proofs.md shows that these are the worst for both bounds.
    """
    change = (new - old) / probability
    falls = change < 0
    value = weighted_loss(old, probability, 1.0 * (falls & columns.has_guesses))
    error = value - falls
    powers = np.array([[2], [3], [4]])
    added = (error + change) ** powers * (change != 0)
    if columns.weighted is None:
        added -= error**powers * (change != 0)
    return np.vstack([change, change * (2 * value + change), added])
