"""The bound for rows labelled by chance: its arithmetic, its coverage, and the traps around it."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from riskcert.bounds import Anytime, Stats, Weighted, weighted_loss
from riskcert.bounds.planes import one_sided_costs
from riskcert.stream.budget import LabelBudget

DELTA, RUNS, ROWS = 0.05, 200, 8000
STEPS = np.arange(1, ROWS + 1)
BOUNDS = [
    Weighted(0.02),
    Weighted(0.02, nonnegative=True),
    Weighted(0.02, first_floor=0.2),
]


def stats_of(bound, values, probabilities):
    n = np.arange(1, len(values) + 1)
    state = bound.scan(bound.start(), values)[1]
    least = np.minimum.accumulate(probabilities)
    return Stats(n, values.cumsum() / n, state=state, least_probability=least)


def values_of(losses, probabilities, guesses, wanted):
    return np.where(wanted, weighted_loss(losses, probabilities, guesses), guesses)


def drawn(bound, seed, n):
    random = np.random.default_rng(seed)
    losses = 1.0 * (random.random(n) < random.random() ** 3)
    probabilities = random.uniform(random.choice([0.02, 0.05, 0.3]), 1, n) ** (seed % 2 + 1)
    probabilities = probabilities.clip(0.02)
    guesses = random.random(n) * (not bound.nonnegative)
    wanted = random.random(n) < probabilities
    return values_of(losses, probabilities, guesses, wanted), probabilities


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from(BOUNDS),
    st.integers(0, 10**6),
    st.integers(1, 3000),
    st.sampled_from([0.05, 1e-4]),
)
def test_the_margin_is_just_above_the_exact_mixtures(bound, seed, n, delta):
    values, probabilities = drawn(bound, seed, n)
    errors = values - [np.clip((values[:k].sum() + 0.5) / (k + 1), 0, 1) for k in range(n)]
    bets, log_prior = bound.prior()
    assert logsumexp(log_prior) == pytest.approx(0, abs=1e-12)

    def log_wealth(side, deviation):
        alive = bets < (1 if side < 0 and bound.nonnegative else probabilities.min())
        y = np.outer(bets[alive], side * errors)
        gains = bets[alive] * deviation + (y + np.log1p(-y)).sum(axis=1)
        return logsumexp(log_prior[alive] + gains)

    stats = stats_of(bound, values, probabilities)
    for side, read in ((1, bound.upper), (-1, bound.lower)):
        deviation = side * n * (read(stats, delta) - stats.mean)[-1]
        assert log_wealth(side, deviation) >= -math.log(delta)
        assert log_wealth(side, 0.6 * deviation) < -math.log(delta)


@pytest.mark.parametrize("bound", BOUNDS)
def test_steps_and_scans_agree(bound):
    values, probabilities = drawn(bound, 3, 500)
    states = list(itertools.accumulate(values.tolist(), bound.step, initial=bound.start()))[1:]
    middle = bound.scan(bound.start(), values[:123])[0]
    assert bound.scan(middle, values[123:])[0] == states[-1]
    many = stats_of(bound, values, probabilities)
    singles = [
        Stats(k + 1, many.mean[k], state=state, least_probability=many.least_probability[k])
        for k, state in enumerate(states)
    ]
    for read in (bound.upper, bound.lower):
        assert [read(stats, DELTA) for stats in singles] == read(many, DELTA).tolist()


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize("halvings", [1, 4])
def test_halved_rows_keep_only_the_bets_that_the_new_rows_cannot_ruin(bound, halvings):
    """With no error seen, the margin is all range: it is what the surviving bets must win."""
    stats = Stats(1000.0, 0.0, state=(0.0, 0.0, 0.0), least_probability=0.02)
    bets, log_prior = bound.prior()
    bets, deviation = bets * 2**halvings, 1000 * bound.upper(stats, DELTA, halvings)
    wealth = [logsumexp((log_prior + bets * d)[bets < 0.02]) for d in (0.9 * deviation, deviation)]
    assert wealth[0] < -math.log(DELTA) <= wealth[1]
    assert bound.upper(stats, DELTA, 40) == -bound.lower(stats, DELTA, 40) == math.inf


def test_the_floor_is_min_probability_unless_it_is_known_to_be_higher():
    bound, stats = Weighted(0.01), Stats(1000, 0.0, state=(1.0, 1.0, 1.0))
    uppers = [bound.upper(stats._replace(least_probability=p), DELTA) for p in (None, 0.01, 1.0)]
    assert uppers[0] == uppers[1] > 20 * uppers[2]
    with pytest.raises(ValueError, match=r"0\.009, is below min_probability=0\.01"):
        bound.upper(stats._replace(least_probability=0.009), DELTA)


@pytest.mark.parametrize("floor", [0, -0.1, 1.5, math.nan, "0.1", None])
def test_a_bad_floor_is_refused(floor):
    with pytest.raises(ValueError, match="min_probability must be above 0 and at most 1"):
        Weighted(floor)


def test_reviewed_errors_give_a_lower_bound_as_with_all_labels():
    losses = 1.0 * (np.random.default_rng(0).random(20_000) < 0.01)
    probabilities = np.where(losses, 1.0, 0.01)
    margins = [
        losses.mean() - bound.lower(stats_of(bound, losses, probabilities), DELTA)[-1]
        for bound in (Anytime(), Weighted(0.01, nonnegative=True))
    ]
    assert margins[1] < 1.2 * margins[0]


@pytest.mark.parametrize("top", [1e-6, 0.01, 0.8])
def test_one_sided_costs_are_never_understated_and_exact_at_minus_one(top):
    kappa = np.geomspace(1e-6, 0.997 / top, 40)
    errors = [*-np.geomspace(1e-4, 1e3, 22), -1.0, top / 2, top]
    bounds = one_sided_costs(kappa, top).T @ np.power(errors, [[2], [3], [4]])
    with mpmath.workdps(50):
        exact = np.array(
            [
                [float(-mpmath.mpf(y) - mpmath.log1p(-y)) for y in row]
                for row in np.outer(kappa, errors)
            ]
        )
    assert (bounds >= exact * (1 - 1e-8)).all()
    np.testing.assert_allclose(bounds[:, -3], exact[:, -3], rtol=1e-5)


def test_a_few_heavy_errors_do_not_drag_the_lower_bound_down():
    light = 1.0 * (np.random.default_rng(0).random(200_000) < 0.006)
    heavy = light + 100.0 * (np.arange(200_000) % 50_000 == 7)
    bound, probabilities = Weighted(0.01, nonnegative=True), np.full(200_000, 0.01)
    lowers = [bound.lower(stats_of(bound, v, probabilities), DELTA)[-1] for v in (light, heavy)]
    assert lowers[1] > 0.95 * lowers[0]


# Each world gives the chance that a row is doubtful, and the risks of doubtful and confident rows.
WORLDS = {
    "calibrated": (0.1, 0.4, 0.005),
    "confidently wrong": (0.3, 0.01, 0.3),
    "drift among the confident": (0.1, 0.4, np.where(STEPS < ROWS / 2, 0.0, 0.3)),
    "more doubt later": (np.where(STEPS < ROWS / 2, 0.02, 0.6), 0.4, 0.01),
    "confidence tells the loss": (0.5, 1.0, 0.0),
}


def world(name, seed):
    """Which rows are doubtful, their losses, and the true R_n at every step."""
    share, doubtful_risk, confident_risk = WORLDS[name]
    kinds, errors = np.random.default_rng(seed).random((2, ROWS))
    doubtful = kinds < share
    risks = share * doubtful_risk + (1 - share) * confident_risk + np.zeros(ROWS)
    losses = 1.0 * (errors < np.where(doubtful, doubtful_risk, confident_risk))
    return doubtful, losses, risks.cumsum() / STEPS


def by_rule(doubtful_chance, confident_chance):
    def select(doubtful, losses, seed):
        probabilities = np.where(doubtful, doubtful_chance, confident_chance)
        wanted = np.random.default_rng([seed, 1]).random(ROWS) < probabilities
        bound = Weighted(min(doubtful_chance, confident_chance), nonnegative=True)
        return bound, probabilities, np.zeros(ROWS), wanted

    return select


def by_budget(doubtful, losses, seed, share=0.2):
    budget, confidences, asked = LabelBudget(share, seed), np.where(doubtful, 0.6, 0.999), []
    for part in np.split(STEPS - 1, [100, 400, 1500, 4000]):
        asked.append(budget.ask_many(confidences[part]))
        chosen = part[asked[-1][2]]
        for label in zip(confidences[chosen], losses[chosen], strict=True):
            budget.observe(*label)
    return budget.bound, *map(np.concatenate, zip(*asked, strict=True))


SELECTIONS = {"hard rows": by_rule(1, 0.05), "easy rows": by_rule(0.05, 0.5), "budget": by_budget}


@pytest.mark.parametrize(
    ("name", "selection"),
    [(name, "budget") for name in WORLDS]
    + [(name, rule) for name in list(WORLDS)[:3] for rule in ("hard rows", "easy rows")],
)
def test_both_sides_cover_at_every_step(name, selection):
    misses = np.zeros(2)
    for seed in range(RUNS // 2):
        doubtful, losses, truth = world(name, seed)
        bound, probabilities, guesses, wanted = SELECTIONS[selection](doubtful, losses, seed)
        stats = stats_of(bound, values_of(losses, probabilities, guesses, wanted), probabilities)
        upper, lower = bound.upper(stats, DELTA), bound.lower(stats, DELTA)
        misses += (upper < truth).any(), (lower > truth).any()
        assert upper[-1] - lower[-1] < 0.25
    assert misses.max() <= 1.6 * DELTA * RUNS / 2  # δ, and 1.4 standard errors of these few runs


@pytest.mark.parametrize("select", [by_rule(1, 0.1), by_budget], ids=["rule", "budget"])
def test_a_margin_cut_by_a_third_does_not_cover(select):
    misses, shrunk = np.zeros((2, 2))
    for seed in range(2 * RUNS):
        doubtful, losses, truth = world("confidently wrong", seed)
        bound, probabilities, guesses, wanted = select(doubtful, losses, seed)
        stats = stats_of(bound, values_of(losses, probabilities, guesses, wanted), probabilities)
        margins = np.array([bound.upper(stats, DELTA), bound.lower(stats, DELTA)]) - stats.mean
        needed = ((truth - stats.mean) / margins).max(axis=1)
        misses, shrunk = misses + (needed > 1), shrunk + (needed > 2 / 3)
    assert misses.max() <= DELTA * 2 * RUNS < shrunk.min()


def test_trap_centring_on_the_guess():
    right = wrong = 0
    for seed in range(2 * RUNS):
        _, losses, truth = world("confidence tells the loss", seed)
        bound, stats = Weighted(0.5), stats_of(Weighted(0.5), losses, np.full(ROWS, 0.5))
        right += (bound.upper(stats, DELTA) < truth).any()  # every guess is right, so Z = loss
        wrong += (bound.upper(stats._replace(state=np.zeros((3, ROWS))), DELTA) < truth).any()
    assert right <= DELTA * 2 * RUNS < wrong / 5


def test_trap_a_floor_from_the_labelled_rows_alone():
    """All the errors are among rows that seldom get a label."""
    bound, right, wrong = Weighted(0.001, nonnegative=True), 0, 0
    for seed in range(RUNS):
        doubtful, losses, truth = world("confidence tells the loss", seed)
        _, probabilities, guesses, wanted = by_rule(0.001, 1)(doubtful, losses, seed)
        values = values_of(losses, probabilities, guesses, wanted)
        right += (bound.upper(stats_of(bound, values, probabilities), DELTA) < truth).any()
        seen = np.where(wanted, probabilities, 1.0)
        wrong += (bound.upper(stats_of(bound, values, seen), DELTA) < truth).any()
    assert right <= DELTA * RUNS < wrong / 5


def test_trap_a_lost_label_as_a_value_of_one():
    right = wrong = 0
    for seed in range(RUNS // 4):
        doubtful, losses, truth = world("confidently wrong", seed)
        bound, probabilities, guesses, wanted = by_budget(doubtful, losses, seed)
        lost = wanted & (losses == 1) & (STEPS % 2 == 0)
        values = values_of(np.where(lost, 1.0, losses), probabilities, guesses, wanted)
        right += (bound.upper(stats_of(bound, values, probabilities), DELTA) < truth).any()
        values[lost] = 1.0
        wrong += (bound.upper(stats_of(bound, values, probabilities), DELTA) < truth).any()
    assert right <= 1.6 * DELTA * RUNS / 4 < wrong / 5


@pytest.mark.parametrize(("seeding", "covers"), [("own", True), ("shared", False)])
def test_trap_one_seed_for_all_workers(seeding, covers):
    """Sixteen workers meet the same bursts of errors, and their sums are added."""
    risks, misses = np.where(np.arange(400) % 20 < 2, 0.98, 0.0), 0
    for run in range(60):
        sums, total, least = np.zeros(3), 0.0, 1.0
        for worker in range(16):
            budget = LabelBudget(0.1, 100 * run + worker * (seeding == "own"))
            losses = 1.0 * (np.random.default_rng([run, worker]).random(400) < risks)
            probabilities, guesses, wanted = budget.ask_many(np.full(400, np.nan))
            values = values_of(losses, probabilities, guesses, wanted)
            sums += budget.bound.scan(budget.bound.start(), values)[0][:3]
            total, least = total + values.sum(), min(least, probabilities.min())
        stats = Stats(6400, total / 6400, state=sums.tolist(), least_probability=least)
        misses += budget.bound.upper(stats, DELTA) < risks.mean()
    assert (misses <= DELTA * 60) == covers
