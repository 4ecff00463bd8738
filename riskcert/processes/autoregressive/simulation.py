"""Many AR(1) paths at once."""

from collections.abc import Iterator

import numpy as np

from riskcert._numeric import Floats, finite, positive, whole
from riskcert.processes.autoregressive.tails import check_p
from riskcert.processes.randomness import generator, uniform_integers


def _steps(
    n: int, paths: int, sigma: float, p: float | None, start: float | None, seed: int | None
) -> Iterator[Floats]:
    """X_0, then the noise of each step. Each array is reused for the next."""
    random, sigma = generator(seed), positive("sigma", sigma)
    p, values = p if p is None else check_p(p), np.empty(paths)
    for step in range(n + 1):
        if step == 0 and (start is not None or p is not None):
            values[:] = 2 * (p or 0) if start is None else finite("start", start)
        elif p is None:
            random.standard_normal(out=values)
            if sigma != 1:
                values *= sigma
        else:
            up = uniform_integers(random, paths) < round(p * 2**32)
            np.subtract(up.view(np.uint8) * np.uint8(2), 2 * p, out=values)
        yield values


def simulate(
    theta: float,
    n: int,
    paths: int = 1,
    *,
    sigma: float = 1.0,
    p: float | None = None,
    start: float | None = None,
    seed: int | None = None,
) -> Floats:
    """X_0, ..., X_n of (3.1) for each path.

    Parameters
    ----------
    theta
        The coefficient θ.
    n
        The number of steps.
    paths
        The number of independent paths.
    sigma
        The standard deviation of Gaussian noise.
    p
        If given, the noise is 2(1 - p) with this probability, and otherwise -2p.
    start
        X_0; by default N(0, σ²) or 2p, as (3.3) and (3.4) assume.
    seed
        Makes the paths repeat.

    Returns
    -------
    ndarray
        Of shape (paths, n + 1).

    Examples
    --------
    >>> simulate(0.9, n=100, paths=3, seed=0).shape
    (3, 101)
    """
    theta, n, paths = finite("theta", theta), whole("n", n), whole("paths", paths)
    series = np.empty((n + 1, paths))
    steps = _steps(n, paths, sigma, p, start, seed)
    series[0] = next(steps)
    with np.errstate(over="ignore"):
        for before, now, noise in zip(series, series[1:], steps, strict=False):
            np.multiply(before, theta, out=now)
            now += noise
    if not np.isfinite(series[-1]).all():
        raise OverflowError(
            f"With theta={theta:g}, X_n passes the largest float before n={n}. "
            "simulate_error gives the estimator's error at any n."
        )
    return series.T


def simulate_error(
    theta: float,
    n: int,
    paths: int = 1,
    *,
    sigma: float = 1.0,
    p: float | None = None,
    start: float | None = None,
    seed: int | None = None,
) -> Floats:
    """θ̂_n - θ for each path that `simulate` would give, in memory that does not grow with n.

    It is worked out as ΣXε/ΣX², with X divided by its growth, so explosive paths neither overflow
    nor lose their noise to rounding.

    Parameters
    ----------
    theta
        The coefficient θ.
    n
        The number of steps.
    paths
        The number of independent paths.
    sigma
        The standard deviation of Gaussian noise.
    p
        If given, the noise is 2(1 - p) with this probability, and otherwise -2p.
    start
        X_0; by default N(0, σ²) or 2p, as (3.3) and (3.4) assume.
    seed
        Makes the paths repeat.

    Returns
    -------
    ndarray
        One error for each path.

    Examples
    --------
    >>> errors = simulate_error(0.5, n=1000, paths=200, seed=0)
    >>> print(errors.std().round(2))
    0.03
    """
    theta, n, paths = finite("theta", theta), whole("n", n), whole("paths", paths)
    shrink, scale = 1 / max(abs(theta), 1), 1.0
    steps = _steps(n, paths, sigma, p, start, seed)
    x, cross, squares = next(steps).copy(), np.zeros(paths), np.zeros(paths)
    for step, noise in enumerate(steps):
        if shrink < 1 and step:
            x, cross, squares, scale = (
                x * shrink,
                cross * shrink,
                squares * shrink**2,
                scale * shrink,
            )
        cross += x * noise
        squares += x * x
        x *= theta
        x += noise if scale == 1 else noise * scale
    if not squares.all():
        raise ValueError(
            "The estimator is undefined while every X_k is 0; use start != 0 or n > 1."
        )
    return scale * cross / squares
