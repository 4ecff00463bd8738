"""A martingale followed one increment at a time."""

import math

import numpy as np
from numpy.typing import ArrayLike

from riskcert._numeric import Numeric, check_delta, finite, nonnegative, plain, positive
from riskcert.martingale.theorems import deviation_radius
from riskcert.martingale.weights import check_a, weight


def mixture_radius(variation: Numeric, delta: Numeric, scale: Numeric) -> Numeric:
    """√((v + ρ)·log((v + ρ)/(ρδ²))) for v = a·S_n(a) and ρ = ``scale``, fixed in advance."""
    total = variation + scale
    return plain(np.sqrt(total * (np.log(total) - np.log(scale) - 2 * np.log(delta))))


class Martingale:
    """Tracks M_n, [M]_n, ⟨M⟩_n, S_n(a) and the supermartingale of Lemma A.2.

    Parameters
    ----------
    a
        The paper's a > 1/8.
    scale
        ρ in `radius`, in the units of M_n². The radius is valid for any value, and tightest when
        a·S_n(a) is about 10ρ.
    variation_limit
        The y of Theorem 2.1, for `limit_radius`. It is given here because it must be chosen
        before any increment is seen.

    Attributes
    ----------
    n : int
        The number of increments.
    value : float
        M_n.
    quadratic_variation, predictable_variation : float
        [M]_n and ⟨M⟩_n.

    Examples
    --------
    >>> walk = Martingale()
    >>> walk.update_many([1, 1, -1, 1], variances=1)
    >>> walk
    Martingale(n=4, value=2, anytime radius=6.165 at delta=0.05)
    """

    def __init__(
        self, *, a: float = 1 / 3, scale: float = 1.0, variation_limit: float | None = None
    ) -> None:
        self._a: float = check_a(a)
        self._weight: float = weight(a)
        self._scale: float = positive("scale", scale)
        self._limit = variation_limit
        if variation_limit is not None:
            positive("variation_limit", variation_limit)
        self.n = 0
        self.value = 0.0
        self.quadratic_variation = 0.0
        self.predictable_variation = 0.0

    def update(self, increment: float, variance: float) -> None:
        """Add one increment.

        Parameters
        ----------
        increment
            ΔM_n.
        variance
            Its variance given the past, or an upper bound on that.
        """
        step, variance = float(increment), float(variance)
        self._add(1, step, step * step, variance)

    def update_many(self, increments: ArrayLike, variances: ArrayLike) -> None:
        """Add many increments.

        Parameters
        ----------
        increments
            The ΔM_k, in order.
        variances
            As in `update`: one for each increment, or one for all.
        """
        steps = np.ravel(finite("increments", increments))
        each = np.broadcast_to(nonnegative("variances", variances), steps.shape)
        self._add(len(steps), float(steps.sum()), float(steps @ steps), float(each.sum()))

    def _add(self, count: int, step: float, square: float, variance: float) -> None:
        if not (square < math.inf and 0 <= variance < math.inf):
            raise ValueError(
                f"Step {self.n + 1} needs an increment with a finite square and a finite variance "
                f"of 0 or more; got {step} and {variance}."
            )
        self.n += count
        self.value += step
        self.quadratic_variation += square
        self.predictable_variation += variance

    @property
    def weighted_variation(self) -> float:
        """S_n(a) of (1.5)."""
        return self.quadratic_variation + self._weight * self.predictable_variation

    def log_supermartingale(self, t: Numeric) -> Numeric:
        """log V_n(t) of (A.7), which is t·M_n - a·t²·S_n(a)/2.

        Parameters
        ----------
        t
            Any real number, fixed in advance.

        Returns
        -------
        float or ndarray
        """
        t = finite("t", t)
        return t * (self.value - self._a * t * self.weighted_variation / 2)

    def supermartingale(self, t: Numeric) -> Numeric:
        """V_n(t) of (A.7), whose mean is at most 1.

        Parameters
        ----------
        t
            Any real number, fixed in advance.

        Returns
        -------
        float or ndarray
        """
        with np.errstate(over="ignore"):
            return plain(np.exp(self.log_supermartingale(t)))

    def radius(self, delta: Numeric = 0.05) -> Numeric:
        """With probability 1 - ``delta``, |M_n| is below this at all n at once.

        Parameters
        ----------
        delta
            The chance that the bound is wrong.

        Returns
        -------
        float or ndarray
        """
        return mixture_radius(self._a * self.weighted_variation, check_delta(delta), self._scale)

    def limit_radius(self, delta: Numeric = 0.05) -> Numeric:
        """The radius of Theorem 2.1 for ``variation_limit``; infinite once S_n(a) passes it.

        Parameters
        ----------
        delta
            The chance that the bound is wrong.

        Returns
        -------
        float or ndarray
        """
        if self._limit is None:
            raise ValueError(
                "Theorem 2.1 needs a limit on S_n(a) chosen in advance: create "
                "Martingale(variation_limit=y), or use radius(), which needs none."
            )
        radius = deviation_radius(delta, self._limit, self._a)
        return radius if self.weighted_variation <= self._limit else radius * math.inf

    def __repr__(self) -> str:
        return (
            f"Martingale(n={self.n}, value={self.value:.4g}, "
            f"anytime radius={self.radius():.4g} at delta=0.05)"
        )
