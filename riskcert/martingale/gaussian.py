"""The tail 2·exp(-x²/2s²), which most results share, and its inverse."""

import math

import numpy as np

from riskcert._numeric import Numeric, check_delta, nonnegative, plain


def gaussian_tail(x: Numeric, scale: Numeric) -> Numeric:
    """min(1, 2·exp(-x² / (2·scale²)))."""
    x = nonnegative("x", x)
    with np.errstate(over="ignore"):
        z = np.divide(x, np.maximum(scale, 5e-324))
        return plain(np.minimum(2 * np.exp(-0.5 * z * z), 1.0))


def gaussian_radius(delta: Numeric, scale: Numeric) -> Numeric:
    """The x at which `gaussian_tail` equals ``delta``."""
    return plain(scale * np.sqrt(2 * (math.log(2) - np.log(check_delta(delta)))))
