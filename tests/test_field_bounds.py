"""The catalogue's bounds from the literature: against a peer, against their proofs, and in runs."""

import json

import mpmath
import numpy as np
import pytest

import riskcert
from riskcert import RiskMonitor, trajectory
from riskcert.bounds import Bernoulli, EmpiricalBernstein, Stats

NAMES = ["empirical_bernstein", "bernoulli"]
K = np.arange(1, 5001)
LOSSES = {
    "tenth": 1.0 * (K % 10 == 1),
    "zeros": 0.0 * K,
    "smooth": 0.3 + 0.2 * np.sin(K),
    "drift": 1.0 * np.where(K < 2500, K % 20 == 0, K % 3 == 0),
}
# MAPIE 1.6's conjugate_mixture_empirical_bernstein_bound(losses, v_opt, alpha=2 * delta,
# running_intersection=False), after 30, 300 and 5,000 rows.
MAPIE = [
    ("tenth", 100, 0.05, [0.485694123, 0.159793422, 0.112880162]),
    ("zeros", 100, 0.05, [0.347085466, 0.0347085466, 0.0020825128]),
    ("smooth", 100, 0.05, [0.65411893, 0.341367487, 0.306064414]),
    ("drift", 100, 0.05, [0.392111814, 0.0990202459, 0.208528885]),
    ("tenth", 10, 0.001, [0.558778308, 0.193830003, 0.120235404]),
    ("smooth", 0.5, 0.3, [0.404343463, 0.326194988, 0.306275913]),
]


@pytest.mark.parametrize(("stream", "v_opt", "delta", "expected"), MAPIE)
def test_empirical_bernstein_is_mapies(stream, v_opt, delta, expected):
    bound = "empirical_bernstein" if v_opt == 100 else EmpiricalBernstein(v_opt)
    upper = trajectory(LOSSES[stream], delta, bounds=bound)["empirical_bernstein"]
    assert upper[[29, 299, 4999]] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("variation", [0.0, 3.0, 1e4, 1e8])
@pytest.mark.parametrize("delta", [1e-9, 0.05, 0.4])
def test_the_gamma_mixture_reaches_one_over_delta_at_the_bound(variation, delta):
    level = 2 * np.log(1 / (2 * delta))
    rho = 100 / (level + np.log(1 + level))
    deviation = EmpiricalBernstein().upper(Stats(n=1, mean=0.0, state=(variation,)), delta)

    def integral(a, x):
        edges = [0, *np.geomspace(1e-6, 1, 13)]
        return mpmath.quad(lambda bet: (1 - bet) ** (a - 1) * mpmath.exp(bet * x), edges)

    mixture = integral(variation + rho, deviation + variation + rho) / integral(rho, rho)
    assert float(mixture) == pytest.approx(1 / delta, rel=1e-4)


def exact_miss_rate(upper, risk, steps):
    """The chance that a bound from counts is ever below a constant risk, over every path."""
    alive = np.ones(1)
    for n in range(1, steps + 1):
        alive = np.convolve(alive, [1 - risk, risk])
        totals = np.flatnonzero(alive > 1e-12)
        alive[totals[upper(n, totals / n) < risk]] = 0
    return 1 - alive.sum()


def test_bernoulli_misses_with_probability_under_delta_and_a_narrower_one_does_not():
    def upper(n, mean):
        return Bernoulli().upper(Stats(n, mean), 0.05)

    def narrower(n, mean):
        return mean + (upper(n, mean) - mean) * 2 / 3

    assert exact_miss_rate(upper, 0.3, 300) <= 0.05 < exact_miss_rate(narrower, 0.3, 300)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("drifts", [False, True])
def test_they_cover_at_every_step_and_a_margin_cut_by_a_third_does_not(name, drifts):
    runs, steps, delta = 200, 800, 0.1
    risks = np.linspace(0.6, 0.2, steps) if drifts else np.full(steps, 0.4)
    truth = risks.cumsum() / np.arange(1, steps + 1)
    misses = narrower_misses = 0
    for losses in np.random.default_rng(0).random((runs, steps)) < risks:
        _, empirical, upper = trajectory(losses, delta, bounds=name).values()
        misses += (upper < truth).any()
        narrower_misses += (empirical + (upper - empirical) * 2 / 3 < truth).any()
    assert misses <= delta * runs < narrower_misses


def test_rows_batches_and_a_saved_run_agree():
    losses = LOSSES["smooth"][:300]
    chosen = [EmpiricalBernstein(10), "bernoulli"]
    monitor = RiskMonitor(bounds=chosen)
    monitor.update_many(losses[:100])
    monitor = RiskMonitor.from_dict(json.loads(json.dumps(monitor.to_dict())))
    for loss in losses[100:]:
        monitor.update(loss)
        row = monitor.row()
    whole = trajectory(losses, bounds=chosen)
    assert [row[name] for name in NAMES] == pytest.approx([whole[name][-1] for name in NAMES])
    assert all(monitor.report()[name].anytime for name in NAMES)


def test_a_merge_keeps_the_bound_from_counts_only():
    parts = [RiskMonitor(bounds=NAMES), RiskMonitor(bounds=NAMES)]
    for part, losses in zip(parts, np.split(np.sort(LOSSES["tenth"]), 2), strict=True):
        part.update_many(losses)
    row = riskcert.merge(parts).row()
    whole = trajectory(LOSSES["tenth"], bounds="bernoulli")
    assert row["bernoulli"] == pytest.approx(whole["bernoulli"][-1])
    assert "empirical_bernstein" not in row


def test_they_are_not_among_the_defaults_and_a_bad_tuning_is_refused():
    assert len(RiskMonitor().bounds) == 6
    with pytest.raises(ValueError, match="v_opt must be"):
        EmpiricalBernstein(0)
