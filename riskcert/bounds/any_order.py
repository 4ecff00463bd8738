"""Anytime bounds that no order of the rows can change, for logs and merges.

A bound that guesses each loss from the last ones is too narrow on rows that were sorted or split by
their outcome. But Π(1 - β·loss)/(1 - βR)^n lies under a supermartingale with no guess at all, and
the losses' sum and sum of squares bound that product. For a 0-1 loss they give it exactly, and the
result is that of `counts`. docs/proofs.md has the proof.

``n``, ``total``, ``squares`` and ``delta`` are numbers, or arrays that broadcast together. Each
side is wrong, at any step, with probability at most ``delta``; ``squares`` may be overstated.
After ``halvings``, all three are sums of the rows' weights times 1, the value and its square.

The values lie in [0, 1], unless they are those of `weighted_loss`. Then give their ``weighted``
bound and, if it is known, the ``least`` probability that any row had.
"""

import numpy as np

from riskcert._numeric import Floats, Numeric, plain
from riskcert.bounds import counts
from riskcert.bounds.weighted import Weighted

_TINY = 1e-12


def upper(
    n: Numeric,
    total: Numeric,
    squares: Numeric,
    delta: Numeric,
    halvings: int = 0,
    weighted: Weighted | None = None,
    least: Numeric = None,
) -> Numeric:
    """A value that the mean is above with probability at most ``delta``. With no rows, 1.

    Examples
    --------
    A steady loss has a narrower bound than a 0-1 loss with the same mean:

    >>> round(upper(1000, 100.0, 12.0, 0.05), 3), round(upper(1000, 100.0, 100.0, 0.05), 3)
    (0.107, 0.132)
    """
    return _upper(n, total, squares, delta, halvings, weighted, _top(weighted, least))


def lower(
    n: Numeric,
    total: Numeric,
    squares: Numeric,
    delta: Numeric,
    halvings: int = 0,
    weighted: Weighted | None = None,
    least: Numeric = None,
) -> Numeric:
    """A value that the mean is below with probability at most ``delta``. With no rows, 0."""
    top = 1.0 if weighted is not None and weighted.nonnegative else _top(weighted, least)
    mirrored = n - total, n - 2 * total + squares
    return 1.0 - _upper(n, *mirrored, delta, halvings, weighted, top)


def _top(weighted: Weighted | None, least: Numeric) -> Numeric:
    """The greatest value that a row can have had."""
    if weighted is None:
        return 1.0
    return 1 / (weighted.min_probability if least is None else least)


def _upper(
    n: Numeric,
    total: Numeric,
    squares: Numeric,
    delta: Numeric,
    halvings: int,
    weighted: Weighted | None,
    top: Numeric,
) -> Numeric:
    if weighted is None:
        _, log_prior, stakes = counts.prior()
    else:
        stakes, log_prior = weighted.prior()
    n, total, squares, delta, top = (
        np.asarray(value, float)[..., None] for value in (n, total, squares, delta, top)
    )
    rows = np.maximum(n, _TINY)
    scale = 2.0**halvings
    growth = _least_growth(scale * stakes, rows, total, squares, top)
    debts = -growth - log_prior - np.log(delta)
    return plain(np.clip(counts.root(scale * rows, debts, stakes), 0.0, 1.0))


def _least_growth(stakes: Floats, n: Floats, total: Floats, squares: Floats, top: Floats) -> Floats:
    """The least Σ log(1 - stake·value) that values up to ``top`` with these sums can have.

    It is reached when they take two values only: ``top``, and one below their mean.
    """
    gap = np.maximum(top - total / n, _TINY)
    variance = np.maximum(squares / n - (total / n) ** 2, 0.0)
    at_top = variance / (variance + gap**2)
    other = top - gap - variance / gap
    is_ruined = stakes * top >= 1
    stakes = np.where(is_ruined, 0.0, stakes)
    growth = n * (at_top * np.log1p(-stakes * top) + (1 - at_top) * np.log1p(-stakes * other))
    return np.where(is_ruined, -np.inf, growth)
