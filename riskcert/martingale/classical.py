"""Earlier bounds, for comparison. All are two-sided, and every ``y`` is fixed in advance."""

import numpy as np

from riskcert._numeric import Numeric, check_delta, nonnegative, plain, positive
from riskcert.martingale.gaussian import gaussian_tail
from riskcert.martingale.theorems import (
    deviation_bound,
    deviation_radius,
    moment_bound,
    moment_radius,
)


def bercu_touati_2008_bound(x: Numeric, y: Numeric) -> Numeric:
    """(1.1): P(|M_n| ≥ x and [M]_n + ⟨M⟩_n ≤ y) ≤ 2·exp(-x²/(2y))."""
    return deviation_bound(x, y, 1.0)


def bercu_touati_2008_radius(delta: Numeric, y: Numeric) -> Numeric:
    """The inverse of (1.1)."""
    return deviation_radius(delta, y, 1.0)


def equal_weight_bound(x: Numeric, y: Numeric) -> Numeric:
    """(1.2): P(|M_n| ≥ x and [M]_n + ⟨M⟩_n ≤ y) ≤ 2·exp(-8x²/(9y))."""
    return deviation_bound(x, y, 9 / 16)


def equal_weight_radius(delta: Numeric, y: Numeric) -> Numeric:
    """The inverse of (1.2)."""
    return deviation_radius(delta, y, 9 / 16)


def delyon_bound(x: Numeric, y: Numeric) -> Numeric:
    """(1.3): P(|M_n| ≥ x and [M]_n + 2⟨M⟩_n ≤ y) ≤ 2·exp(-3x²/(2y))."""
    return deviation_bound(x, y, 1 / 3)


def delyon_radius(delta: Numeric, y: Numeric) -> Numeric:
    """The inverse of (1.3)."""
    return deviation_radius(delta, y, 1 / 3)


def de_la_pena_pang_bound(x: Numeric) -> Numeric:
    """(1.4): a bound on P(|M_n| ≥ x·√(3/2)·√([M]_n + ⟨M⟩_n + E[M_n²]))."""
    return moment_bound(x, 2)


def de_la_pena_pang_radius(delta: Numeric) -> Numeric:
    """The ``x`` at which (1.4) equals ``delta``."""
    return moment_radius(delta, 2)


def azuma_hoeffding_bound(x: Numeric, y: Numeric) -> Numeric:
    """P(|M_n| ≥ x) ≤ 2·exp(-2x²/y), where y is the sum of the increments' squared ranges."""
    return deviation_bound(x, y, 1 / 4)


def azuma_hoeffding_radius(delta: Numeric, y: Numeric) -> Numeric:
    """The inverse of `azuma_hoeffding_bound`."""
    return deviation_radius(delta, y, 1 / 4)


def freedman_bound(x: Numeric, y: Numeric, increment_limit: Numeric) -> Numeric:
    """P(|M_n| ≥ x and ⟨M⟩_n ≤ y) ≤ 2·exp(-x²/(2(y + bx/3))), where every |ΔM_k| ≤ b."""
    b, x = positive("increment_limit", increment_limit), nonnegative("x", x)
    with np.errstate(over="ignore"):
        return gaussian_tail(x, np.sqrt(positive("y", y) + b * x / 3))


def freedman_radius(delta: Numeric, y: Numeric, increment_limit: Numeric) -> Numeric:
    """The inverse of `freedman_bound`."""
    level = np.log(2 / check_delta(delta))
    linear = positive("increment_limit", increment_limit) * level / 3
    return plain(linear + np.hypot(linear, np.sqrt(2 * level * positive("y", y))))
