"""The table behind the anytime bounds: planes in (V₂, V₃, V₄) that all lie above M_n.

Every distribution ρ over bets κ gives a valid plane (docs/proofs.md), so the way a plane is
picked affects width and never validity.
"""

import functools
import itertools
import math
from bisect import bisect

import numpy as np

from riskcert._numeric import Floats, Numeric

# The prior's log density, piecewise linear in logit κ. Changing it changes `anytime.VERSION`.
_LOGITS = np.linspace(-16, 6, 111)
_KNOTS = (-16, -9, -6, -4, -2.5, -1, 1, 3, 6), (-12, -8, -5, -2.7, -0.7, 0, -0.6, -1.9, -4.5)

_OCTAVES = np.arange(-4, 40, 0.25)
_EDGES = 2.0 ** _OCTAVES[1:]
_SHAPE_EDGES = np.array([1, 4, 9]) / 16  # of V₄/V₂, which is large when the errors are rare and big
_SHAPES = len(_SHAPE_EDGES) + 1
_V2_WALLS, _SHAPE_WALLS = ([0.0, *e.tolist(), math.inf] for e in (_EDGES, _SHAPE_EDGES))
_TINY = 1e-300


def bets(halvings: int = 0) -> tuple[Floats, Floats, Floats]:
    """The bets κ, their log prior weights, and what each pays per unit of V₂, V₃ and V₄.

    Each time that all past errors are halved, a bet doubles, and is given up if it reaches 1.
    """
    kappa = 2.0**halvings / (1 + np.exp(-_LOGITS))
    density = np.interp(_LOGITS, *_KNOTS)
    log_prior = (density - np.logaddexp.reduce(density))[kappa < 1]
    kappa = kappa[kappa < 1]
    return kappa, log_prior, _costs(kappa)


def _costs(kappa: Floats) -> Floats:
    """What each bet in (0, 1) pays per unit of V₂, V₃ and V₄, if no error is above 1."""
    # h(κ) cancels for small κ; there the series is bounded by a geometric one.
    direct = -np.log1p(-kappa) - kappa - kappa**2 / 2 - kappa**3 / 3
    h = np.where(kappa < 0.01, kappa**4 / (4 * (1 - kappa)), direct)
    return np.stack([kappa**2 / 2, kappa**3 / 3, h])


def one_sided_costs(kappa: Floats, top: float) -> Floats:
    """The costs of bets below 1/``top``, if no error is above ``top``. They are exact at -1.

    ψ(y)/y² lies under the parabola that touches it at y = -κ and crosses it at y = κ·top.
    """

    def ratio(y: Floats) -> Floats:
        psi: Floats = -y - np.log1p(-y)
        return psi / y**2

    # Near 0 the differences cancel. A higher crossing is valid too, and so are the usual costs.
    touch, cross = -np.maximum(kappa, 0.01), np.maximum(kappa * top, 0.01)
    value = ratio(touch)
    slope = (1 / (1 - touch) - 2 * value) / touch
    bend = ((ratio(cross) - value) / (cross - touch) - slope) / (cross - touch)
    parabola = value - slope * touch + bend * touch**2, slope - 2 * bend * touch, bend
    costs = np.stack(parabola) * kappa ** np.array([[2], [3], [4]])
    return np.where(kappa < 0.01, _costs(np.minimum(kappa, 0.01)), costs)


class Planes:
    """One plane for each quarter octave of V₂ and each shape of the losses, at one δ.

    The prior weights of the bets ``kappa`` sum to at most 1. ``skew`` is the sign that V₃ is
    expected to have. Unless they come with their own ``costs``, the bets lie in (0, 1).
    """

    def __init__(
        self,
        delta: float,
        kappa: Floats,
        log_prior: Floats,
        skew: int = 1,
        costs: Floats | None = None,
    ) -> None:
        level, costs = -math.log(delta), _costs(kappa) if costs is None else costs
        v2 = np.repeat(2.0 ** (_OCTAVES + 0.125), _SHAPES)
        shape = np.tile(((np.arange(_SHAPES) + 0.5) / _SHAPES) ** 2, len(_OCTAVES))
        base = log_prior - np.column_stack([v2, skew * v2 * shape, v2 * shape]) @ costs

        # Newton's method from above, for the deviation at which the mixture reaches 1/δ.
        deviation = ((level - base) / kappa).min(axis=1)
        for _ in range(5):
            log_rho = base + np.outer(deviation, kappa)
            top = log_rho.max(axis=1)
            rho = np.exp(np.maximum(log_rho - top[:, None], -60))
            total = rho.sum(axis=1)
            rho /= total[:, None]
            deviation -= (top + np.log(total) - level) / (rho @ kappa)

        divergence = (rho * (np.log(rho) - log_prior)).sum(axis=1)
        terms = np.vstack([level + divergence, costs @ rho.T, np.ones(len(rho))])
        self._columns = terms / (rho @ kappa)
        walls = itertools.product(itertools.pairwise(_V2_WALLS), itertools.pairwise(_SHAPE_WALLS))
        self._cells = [
            (*a, *b, *p) for (a, b), p in zip(walls, self._columns.T.tolist(), strict=True)
        ]
        self._last = self._cells[0]  # the next step nearly always falls in the same cell

    def deviation(self, v2: float, v3: float, v4: float, extra: float = 0.0) -> float:
        """An upper bound on M_n that is wrong with probability at most δ·exp(-extra)."""
        shape = v4 / (v2 + _TINY)
        least, most, flattest, sharpest, c0, c2, c3, c4, price = self._last
        if not (least <= v2 < most and flattest <= shape < sharpest):
            index = (bisect(_V2_WALLS, v2) - 1) * _SHAPES + bisect(_SHAPE_WALLS, shape) - 1
            _, _, _, _, c0, c2, c3, c4, price = self._last = self._cells[index]
        return c0 + c2 * v2 + c3 * v3 + c4 * v4 + price * extra

    def deviations(self, v2: Floats, v3: Floats, v4: Floats, extra: Numeric = 0.0) -> Floats:
        """`deviation` for arrays."""
        shape = _SHAPE_EDGES.searchsorted(v4 / (v2 + _TINY), "right")
        index = _EDGES.searchsorted(v2, "right") * _SHAPES + shape
        c0, c2, c3, c4, price = self._columns.take(index, axis=1)
        result: Floats = c0 + c2 * v2 + c3 * v3 + c4 * v4 + price * extra
        return result


@functools.lru_cache(maxsize=32)
def planes(delta: float, halvings: int = 0) -> Planes:
    """The table of the default anytime bound."""
    return Planes(delta, *bets(halvings)[:2])
