"""Whether a frozen model's losses come in runs, which i.i.d. rows would not give."""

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
