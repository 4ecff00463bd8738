"""Do the certificates hold as often as they say? Each check is also shown to have teeth."""

import math

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import binom

from riskcert import RiskMonitor, bounds, trajectory
from riskcert.bounds.frozen import Wager, betting_bound, clopper_pearson
from riskcert.bounds.planes import bets
from riskcert.monitor.views import Findings, Marks

RUNS, STEPS, DELTA = 600, 3000, 0.05
RISKS = {
    "steady": lambda k, surplus, last: 0.3,
    "rare": lambda k, surplus, last: 0.01,
    "improving": lambda k, surplus, last: 0.05 + 0.5 / math.sqrt(1 + k / 30),
    "worsening": lambda k, surplus, last: 0.05 if k < STEPS / 2 else 0.4,
    "sticky": lambda k, surplus, last: 0.1 + 0.7 * last,
    # Takes its chances while behind, and sits on a lead: this is what breaks Clopper-Pearson.
    "adversary": lambda k, surplus, last: np.where(surplus > 1.5 * math.sqrt(k + 9), 0.02, 0.5),
}


def simulate(name, continuous):
    random = np.random.default_rng(0)
    losses, risks = np.zeros((2, STEPS, RUNS))
    surplus = np.zeros(RUNS)
    for k in range(STEPS):
        r = risks[k] = RISKS[name](k, surplus, losses[k - 1]) + np.zeros(RUNS)
        losses[k] = random.beta(4 * r, 4 * (1 - r)) if continuous else random.random(RUNS) < r
        surplus += r - losses[k]
    return losses.T, risks.T.cumsum(axis=1) / np.arange(1, STEPS + 1)


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("name", RISKS)
def test_every_certificate_covers(name, continuous):
    chosen = [
        *RiskMonitor().bounds.values(),
        bounds.BercuTouati31("best"),
        bounds.BercuTouati32("best"),
    ]
    kinds = [bound.anytime for bound in chosen]
    misses, shrunk, below = np.zeros(len(chosen)), 0, 0
    for losses, truth in zip(*simulate(name, continuous), strict=True):
        _, empirical, *uppers = trajectory(losses, DELTA, bounds=chosen).values()
        wrong = np.array(uppers) < truth
        misses += np.where(kinds, wrong.any(axis=1), wrong[:, -1])
        shrunk += (empirical + (uppers[0] - empirical) * 2 / 3 < truth).any()
        below += (1 - trajectory(1 - losses, DELTA, bounds="anytime")["anytime"] > truth).any()
    assert max(*misses, below) <= DELTA * RUNS
    if not continuous:
        assert shrunk > DELTA * RUNS, "a margin cut by a third must fail this test"


def guess_errors(losses):
    """The guess, written out from docs/proofs.md; each entry uses earlier losses only."""
    errors, weighted, weight, last, agreement, ridge = [], 3.0, 6.0, 0.5, 0.0, 0.25
    for k, loss in enumerate(losses, 4):
        slow = weighted / weight
        errors.append(loss - slow - min(max(agreement / ridge, 0), 1) * (last - slow))
        agreement, ridge = agreement + (last - slow) * (loss - slow), ridge + (last - slow) ** 2
        weighted, weight, last = weighted + k * loss, weight + k, loss
    return errors


def mixture_log_wealth(errors, deviation, heaviest=1):
    """The mixture of the proof, with the exact ψ in place of its polynomial bound."""
    kappa, log_prior, _ = bets()
    kappa, log_prior = kappa[kappa * heaviest < 1], log_prior[kappa * heaviest < 1]
    y = np.outer(kappa, errors)
    return logsumexp(log_prior + kappa * deviation + (y + np.log1p(-y)).sum(axis=1))


@given(
    st.integers(0, 10**6), st.integers(1, 3000), st.floats(0.001, 0.999), st.sampled_from([0.2, 50])
)
def test_anytime_margin_is_just_above_the_exact_mixtures(seed, n, mean, spread):
    losses = np.random.default_rng(seed).beta(spread * mean, spread * (1 - mean), n)
    errors = guess_errors(losses)
    bound = bounds.Anytime()
    stats = bounds.Stats(n, 0.0, state=bound.scan(bound.start(), losses)[0])
    for sign, margin in ((1, bound.upper(stats, 0.05)), (-1, -bound.lower(stats, 0.05))):
        assert mixture_log_wealth(sign * np.array(errors), n * margin) >= math.log(20) - 1e-9
        assert mixture_log_wealth(sign * np.array(errors), 0.7 * n * margin) < math.log(20)


def test_the_prior_is_a_distribution_and_h_is_not_understated():
    kappa, log_prior, costs = bets()
    assert logsumexp(log_prior) == pytest.approx(0, abs=1e-12)
    with mpmath.workdps(60):
        exact = [
            float(-mpmath.log(1 - k) - k - k**2 / 2 - k**3 / 3) for k in map(mpmath.mpf, kappa)
        ]
    assert (costs[2] >= np.array(exact) * (1 - 1e-8)).all()


@pytest.mark.parametrize("a", [9 / 55, 0.24, 1 / 4, 1 / 3, "best"])
@pytest.mark.parametrize(("n", "delta"), [(3, 0.05), (10, 1e-4), (40, 0.2), (400, 0.05)])
def test_corollary_3_3_covers_exactly_on_coins(n, delta, a):
    """Includes the cases in which the plain plug-in for V_n fails."""
    mean = np.arange(n + 1) / n
    for kind in (bounds.BercuTouati31, bounds.BercuTouati32):
        upper = kind(a).upper(bounds.Stats(n, mean, mean), delta)
        risks = np.minimum(upper + 1e-12, 1)  # the worst risk is just above some bound
        misses = (binom.pmf(np.arange(n + 1), n, risks[:, None]) * (upper < risks[:, None])).sum(
            axis=1
        )
        assert misses.max() <= delta


def test_v_n_is_replaced_only_where_that_is_proved():
    def used(bound, n):
        margin = bound.upper(bounds.Stats(n, 0.0, 0.04), 0.05)
        known = (bound.upper(bounds.Stats(n, 0.0, 0.5, v), 0.05) for v in (0.04, 0.3, 1.0))
        return dict(zip(known, (0.04, 0.3, 1.0), strict=True))[margin]

    assert used(bounds.BercuTouati31(), 3) == 0.04
    assert [used(bounds.BercuTouati31(a), n) for a in (0.2, "best") for n in (299, 300)] == [
        1,
        0.04,
    ] * 2
    assert used(bounds.BercuTouati31(0.2, second_moment=0.3), 10) == 0.3


@given(st.integers(1, 10**9), st.floats(0, 1), st.floats(0, 1))
def test_best_a_beats_a_fine_grid(n, mean, moment):
    stats = bounds.Stats(n, mean, second_moment=moment)
    for kind in (bounds.BercuTouati31, bounds.BercuTouati32):
        on_grid = min(kind(a).upper(stats, 0.05) for a in 0.125 + np.geomspace(1e-6, 2, 60))
        assert (
            mean + math.sqrt(math.log(20) / 4 / n)
            <= kind("best").upper(stats, 0.05)
            <= on_grid + 1e-12
        )


@pytest.mark.parametrize("name", ["steady", "worsening", "sticky"])
def test_recent_risk_covers_every_window(name):
    window, misses = 200, 0
    for losses, truth in list(zip(*simulate(name, False), strict=True))[:200]:
        totals = np.r_[np.zeros(window), truth * np.arange(1, STEPS + 1)]
        recent = (totals[window:] - totals[:-window]) / np.minimum(np.arange(1, STEPS + 1), window)
        misses += (trajectory(losses, bounds=(), window=window)["recent"] < recent).any()
    assert misses <= DELTA * 200


@pytest.mark.parametrize("n", [1, 99, 100, 101, 103, 5000])
def test_recent_margin_is_just_above_the_exact_mixtures(n):
    window, hop, losses = 100, 3, np.random.default_rng(n).random(n) * 0.5
    j = max(n - window, 0) // hop
    errors = []
    for k in range(j * hop, n):
        past = losses[max(k // hop - 8, 0) * hop : k // hop * hop]
        errors.append(losses[k] - (past.sum() + 0.5) / (len(past) + 1))
    bound = bounds.Recent(window)
    upper = bound.upper(bounds.Stats(n, 0.0, state=bound.scan(bound.start(), losses)[0]), 0.05)
    deviation, level = (
        upper * min(n, window) - losses[j * hop :].sum(),
        math.log(20 * (j + 1) * (j + 2)),
    )
    assert (
        mixture_log_wealth(errors, 0.7 * deviation) < level <= mixture_log_wealth(errors, deviation)
    )


@pytest.mark.parametrize("halvings", [1, 3])
def test_the_margin_past_the_guards_capacity_is_just_above_the_exact_mixtures(halvings):
    stages = np.repeat(np.arange(halvings + 1), 500)
    losses, monitor = (np.random.default_rng(0).random(len(stages)) < 0.2) * 1.0, RiskMonitor()
    for loss, stage in zip(losses.tolist(), stages.tolist(), strict=True):
        findings = Findings(detailed=True, halvings=stage)
        monitor.record(loss, Marks(1, None, None, findings))
        for _ in range(2**stage - 1):  # the rows that are not tracked, made easy so as not to bind
            monitor.record(0.0, Marks(1, [False], None, findings))
    weights = 2.0**stages
    errors, deviation = weights * guess_errors(losses), weights @ (monitor.upper - losses)
    less, whole = (mixture_log_wealth(errors, k * deviation, 2**halvings) for k in (0.7, 1))
    assert less < math.log(20) <= whole


def recent_uppers(losses, window, delta=DELTA):
    bound, n = bounds.Recent(window), np.arange(1, len(losses) + 1)
    return bound.upper(bounds.Stats(n, 0.0, state=bound.scan(bound.start(), losses)[1]), delta)


def sparse_losses(seed, n):
    random = np.random.default_rng(seed)
    return random.random(n) ** (seed % 2) * (random.random(n) < 10 ** random.uniform(-4, -1))


@pytest.mark.parametrize("seed", range(12))
def test_pooled_recent_bound_is_just_above_the_exact_sum_of_mixtures(seed):
    window, hop, n = 100, 3, 100 + 3 * 40 * (seed + 1)
    losses = sparse_losses(seed, n)
    pasts = [losses[max(k // hop - 8, 0) * hop : k // hop * hop] for k in range(n)]
    errors = losses - [(past.sum() + 0.5) / (len(past) + 1) for past in pasts]

    def log_wealth(total):
        return logsumexp(
            [
                mixture_log_wealth(errors[j * hop :], total - losses[j * hop :].sum())
                - math.log((j + 1) * (j + 2))
                for j in range((n - window) // hop + 1)
            ]
        )

    total = recent_uppers(losses, window)[-1] * window
    assert log_wealth(0.4 * total) < math.log(20) <= log_wealth(total)


def test_recent_risk_covers_a_risk_that_hides_between_errors():
    """Each window's risk is as high as a run of luck can conceal; pooling is then at work."""
    window, n, misses, shrunk = 100, 3000, 0, 0
    edge = recent_uppers(np.zeros(n), window)[600:].min()
    for seed in range(300):
        coins = np.random.default_rng(seed).random(n)
        for scale in (1.02, 0.35):
            risks = np.where(np.arange(n) < 500, 0.0, scale * edge)
            truth = np.convolve(risks, np.ones(window))[:n] / window
            uppers = recent_uppers(1.0 * (coins < risks), window)
            misses += (uppers < truth).any()
            shrunk += (uppers / 3 < truth).any()
    assert misses <= DELTA * 300 < shrunk


@pytest.mark.parametrize("errors_first", [0, 5000])
def test_recent_risk_is_narrow_after_a_long_run_with_no_error(errors_first):
    losses = np.r_[np.ones(errors_first), np.zeros(100_000)]
    assert recent_uppers(losses, 1000)[-1] < 0.8 * 0.022


@pytest.mark.parametrize("window", [1, 100, 1000])
@pytest.mark.parametrize("seed", range(6))
def test_pooling_never_widens_the_recent_bound(seed, window, monkeypatch):
    random = np.random.default_rng(seed)
    losses = np.r_[sparse_losses(seed, 10_000), random.beta(0.3, 10**seed, 10_000)]
    pooled = recent_uppers(losses, window)
    monkeypatch.setattr(bounds.recent, "_LEAST_GAIN", math.inf)
    assert (pooled <= recent_uppers(losses, window)).all()


@pytest.mark.parametrize("kept", [42, None], ids=["few marks, as version 1 saved", "all marks"])
@pytest.mark.parametrize("seed", range(4))
def test_recent_steps_and_scans_agree(seed, kept):
    bound, losses = bounds.Recent(64), sparse_losses(seed, 3000)
    *sums, marks = bound.scan(bound.start(), losses[:1001])[0]
    state = start = (*sums, marks[-(kept or len(marks)) :])
    steps = [(state := bound.step(state, loss))[:4] for loss in losses[1001:].tolist()]
    end, fields = bound.scan(start, losses[1001:])
    assert end == state == bound.scan(bound.start(), losses)[0]
    np.testing.assert_array_equal(np.transpose(fields), steps)


@pytest.mark.parametrize(("risk", "continuous"), [(0.3, False), (0.05, False), (0.3, True)])
def test_bounds_for_a_frozen_model_cover(risk, continuous):
    random, margins = np.random.default_rng(1), []
    for _ in range(1000):
        losses = (
            random.beta(risk, 1 - risk, 320) if continuous else 1.0 * (random.random(320) < risk)
        )
        wager = Wager(0.05, 300)
        for piece in losses.reshape(10, 32):
            wager = wager.after(piece)
        margins.append((losses.mean(), wager.upper, betting_bound(losses, 0.05)))
    mean, *uppers = np.transpose(margins)
    for upper in uppers:
        assert (upper < risk).mean() <= 0.05 < (mean + (upper - mean) * 0.6 < risk).mean()


@pytest.mark.parametrize(("errors", "n"), [(0, 1), (3, 50), (100, 10_000)])
def test_clopper_pearson_is_exact(errors, n):
    assert binom.cdf(errors, n, clopper_pearson(errors, n, 0.05)) == pytest.approx(0.05)
