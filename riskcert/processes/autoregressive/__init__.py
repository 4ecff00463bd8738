"""The process X_n = θ·X_{n-1} + ε_n of (3.1), and the least-squares estimator of θ."""

from riskcert.processes.autoregressive.estimator import Interval, LeastSquares, estimate
from riskcert.processes.autoregressive.simulation import simulate, simulate_error
from riskcert.processes.autoregressive.tails import (
    best_a,
    gaussian_bound,
    gaussian_radius,
    gaussian_root,
    simple_gaussian_bound,
    two_point_bound,
    two_point_constant,
    two_point_radius,
)

__all__ = [
    "Interval",
    "LeastSquares",
    "best_a",
    "estimate",
    "gaussian_bound",
    "gaussian_radius",
    "gaussian_root",
    "simple_gaussian_bound",
    "simulate",
    "simulate_error",
    "two_point_bound",
    "two_point_constant",
    "two_point_radius",
]
