"""The least-squares estimator (3.2), and confidence intervals for θ."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from riskcert._numeric import check_delta, finite, positive
from riskcert.bounds.bercu_touati import Choice
from riskcert.martingale.tracker import mixture_radius
from riskcert.processes.autoregressive.tails import gaussian_radius, two_point_radius

_ROUNDING = 1e-13  # added to every radius, relative to θ̂: an explosive fit is exact to rounding
_COARSE = 0.1  # the share of δ for the coarse interval that the anytime one starts from


class Interval(NamedTuple):
    """A confidence interval for θ.

    Attributes
    ----------
    lower, upper : float
        Its ends.

    Examples
    --------
    >>> Interval(0.8, 0.9).upper
    0.9
    """

    lower: float
    upper: float


def _terms(x: Any, y: Any) -> tuple[Any, ...]:
    square, cross = x * x, x * y
    return square, cross, square * square, square * cross, cross * cross


class LeastSquares:
    """θ̂_n from X_0, X_1, ..., given one at a time or all at once.

    The sums are kept relative to the largest value so far, so they cannot overflow.

    Parameters
    ----------
    series
        The values so far, from X_0.

    Attributes
    ----------
    n : int
        The number of steps, which is one less than that of values.
    estimate : float
        θ̂_n.

    Examples
    --------
    >>> fit = LeastSquares([1.0, 2.1, 3.9, 8.2])
    >>> round(fit.estimate, 3)
    2.05
    """

    def __init__(self, series: ArrayLike = ()) -> None:
        self.n = 0
        self._last: float | None = None
        self._scale = 0.0
        self._sums = [0.0] * 5  # of X², XY, X⁴, X³Y and X²Y², with X = X_{k-1} and Y = X_k
        self._sharpest = (math.inf, 0.0)  # the least √(k(k+1))/|X_{k-1}|, and X_k/X_{k-1} there
        self.update_many(series)

    def _rescale(self, size: float) -> None:
        if size > self._scale:
            factor = (self._scale / size) ** 2
            self._sums = [s * factor ** (1 if i < 2 else 2) for i, s in enumerate(self._sums)]
            self._scale = size

    def update(self, value: float) -> None:
        """Add one value.

        Parameters
        ----------
        value
            The next X_k.
        """
        value = float(value)
        if not math.isfinite(value):
            finite(f"X_{self.n + (self._last is not None)}", value)
        before, self._last = self._last, value
        if before is None:
            return
        self.n += 1
        if before:
            self._rescale(abs(before))
            terms = _terms(before / self._scale, value / self._scale)
            self._sums = [s + t for s, t in zip(self._sums, terms, strict=True)]
            spread = math.sqrt(self.n * (self.n + 1)) / abs(before)
            self._sharpest = min(self._sharpest, (spread, value / before))

    def update_many(self, values: ArrayLike) -> None:
        """Add many values.

        Parameters
        ----------
        values
            The next X_k, in order.
        """
        series = np.asarray(finite("Every value of the series", values))
        if series.squeeze().ndim > 1:
            raise ValueError(f"Give one series at a time; got shape {series.shape}.")
        series = np.concatenate([[] if self._last is None else [self._last], series.ravel()])
        if len(series):
            self._last = float(series[-1])
        before, after = series[:-1], series[1:]
        k = np.arange(self.n + 1.0, self.n + 1 + len(before))
        self.n += len(before)
        if before.any():
            self._rescale(float(np.abs(before).max()))
            terms = _terms(before / self._scale, after / self._scale)
            self._sums = [s + float(t.sum()) for s, t in zip(self._sums, terms, strict=True)]
            at = int((np.abs(before) / np.sqrt(k * (k + 1))).argmax())
            spread = math.sqrt(k[at] * (k[at] + 1)) / abs(float(before[at]))
            self._sharpest = min(self._sharpest, (spread, float(after[at] / before[at])))

    @property
    def estimate(self) -> float:
        if not self._sums[0]:
            raise ValueError("The estimator needs a value other than 0, and another after it.")
        return self._sums[1] / self._sums[0]

    def _around(self, radius: float) -> Interval:
        radius += _ROUNDING * abs(self.estimate)
        return Interval(self.estimate - radius, self.estimate + radius)

    def gaussian_interval(self, delta: float = 0.05) -> Interval:
        """From (3.3), at one n fixed in advance. Gaussian noise; X_0 ~ N(0, τ²) with τ ≥ σ.

        Parameters
        ----------
        delta
            The chance that the bound is wrong.

        Returns
        -------
        Interval
        """
        return self._around(gaussian_radius(self.n, delta))

    def two_point_interval(self, p: float, delta: float = 0.05, a: Choice = "best") -> Interval:
        """From (3.4), at one n fixed in advance. Noise of exactly 2q or -2p; |X_0| ≥ 2p.

        Parameters
        ----------
        p
            The chance of the noise's upper value, at most 1/2; q is 1 - p.
        delta
            The chance that the bound is wrong.
        a
            The paper's a, above 1/8, or ``"best"``.

        Returns
        -------
        Interval
        """
        return self._around(two_point_radius(self.n, delta, p, a))

    def anytime_interval(self, variance: float, delta: float = 0.05) -> Interval:
        """Holds at all n, for any X_0 and any centred noise of variance at most ``variance``.

        Parameters
        ----------
        variance
            Known in advance, not estimated from the series.
        delta
            The chance that the bound is wrong.

        Returns
        -------
        Interval
        """
        sigma, delta = math.sqrt(positive("variance", variance)), check_delta(delta)
        if not self._sums[0]:
            return Interval(-math.inf, math.inf)
        spread, ratio = self._sharpest
        radius = sigma * spread / math.sqrt(_COARSE * delta) + _ROUNDING * abs(ratio)
        lower, upper = ratio - radius, ratio + radius
        squares, _, fourth, third, second = self._sums
        noise = min(sigma / self._scale, 1e70) ** 2
        # [M]_n depends on θ. Its largest value over the interval so far gives a narrower one.
        for _ in range(8 if 1e-140 < noise < 1e140 and radius < 1e100 else 0):
            quadratic = max(
                second - 2 * t * third + t * t * fourth + 1e-12 * (second + t * t * fourth)
                for t in (lower, upper)
            )
            variation = (quadratic + 2 * noise * squares) / 3
            deviation = mixture_radius(variation, (1 - _COARSE) * delta, 10 * noise * noise)
            refined = self._around(deviation / squares)
            lower, upper = max(lower, refined.lower), min(upper, refined.upper)
            if lower > upper:
                raise ValueError(
                    f"No theta fits this series with a noise variance of {variance:g}."
                )
        return Interval(lower, upper)

    def __repr__(self) -> str:
        return f"LeastSquares(n={self.n}" + (
            f", estimate={self.estimate:.6g})" if self._sums[0] else ")"
        )


def estimate(series: ArrayLike) -> Any:
    """The least-squares estimate θ̂_n of (3.2).

    Parameters
    ----------
    series
        X_0, ..., X_n, or an array with one such series on each line.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> estimate([1.0, 2.0, 4.0])
    2.0
    """
    values = np.asarray(series)
    if values.ndim == 2 and values.shape[1] > 1:
        return np.array([LeastSquares(row).estimate for row in values])
    return LeastSquares(values).estimate
