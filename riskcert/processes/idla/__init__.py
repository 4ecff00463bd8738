"""Internal diffusion-limited aggregation on the integers.

X_n is the sum of the cluster's two ends after n explorers. Mind the scales: `moment_bound` is for
X_n/√n, `exact_tail` for X_n itself, and the other bounds for X_n/n.
"""

from riskcert.processes.idla.law import EXACT_LIMIT, exact_law, exact_tail, simulate
from riskcert.processes.idla.tails import (
    azuma_bound,
    azuma_radius,
    best_a,
    deviation_bound,
    deviation_constant,
    deviation_radius,
    moment_bound,
    moment_constant,
    moment_radius,
    range_azuma_bound,
    range_azuma_radius,
)

__all__ = [
    "EXACT_LIMIT",
    "azuma_bound",
    "azuma_radius",
    "best_a",
    "deviation_bound",
    "deviation_constant",
    "deviation_radius",
    "exact_law",
    "exact_tail",
    "moment_bound",
    "moment_constant",
    "moment_radius",
    "range_azuma_bound",
    "range_azuma_radius",
    "simulate",
]
