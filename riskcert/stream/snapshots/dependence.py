"""Signs that the rows on which a frozen model is scored are not i.i.d."""

from collections import Counter
from typing import Any

import numpy as np

from riskcert._numeric import Floats

DEPENDENT, INDEPENDENT = 4.0, 2.0  # standard errors
_MEMORIES = (1, 32)
_LEAST_INFLATION = 0.2  # of the variance; less would hardly move a bound


def serial_dependence(losses: Floats) -> float:
    """How clearly a loss follows the mean of the last few, in standard errors; 0 if it hardly does.

    Each sum is scaled by its own terms, so that a few rare errors side by side prove nothing.
    """
    centred = losses - losses.mean() if len(losses) else losses
    totals, found = np.r_[0.0, centred.cumsum()], 0.0
    for memory in (m for m in _MEMORIES if 2 * m < len(losses)):
        products = centred[memory:] * (totals[memory:-1] - totals[: -memory - 1])
        if 2 * products.sum() > _LEAST_INFLATION * (centred @ centred) > 1e-18:
            found = max(found, float(products.sum() / np.sqrt(products @ products)))
    return found


def label_bias(first: Counter[Any], repeats: Counter[Any]) -> float:
    """How clearly some class has another share among the repeats, in standard errors."""
    sizes, found = (first.total(), repeats.total()), 0.0
    for label, count in (first + repeats).items():
        if min(sizes) and 10 <= count < sum(sizes):
            share = count / sum(sizes)
            error = (share * (1 - share) * (1 / sizes[0] + 1 / sizes[1])) ** 0.5
            found = max(found, abs(first[label] / sizes[0] - repeats[label] / sizes[1]) / error)
    return found
