"""The paired scorecard's intervals against exact calculations and known truths."""

import numpy as np
import pytest
from scipy.special import logsumexp

from riskcert import PairedScorecard
from riskcert.paired import intervals
from riskcert.paired.intervals import Slack

KINDS = np.array([(y, a, b) for y in (1, 0) for a in (1, 0) for b in (1, 0)])
"""A label and two predictions."""


def hits_and_misses(metric, y, p):
    return {
        "accuracy": (y == p, y != p),
        "recall": (y * p, y * (1 - p)),
        "precision": (y * p, (1 - y) * p),
        "f1": (y * p, (y != p) / 2),
        "fpr": ((1 - y) * p, (1 - y) * (1 - p)),
    }[metric]


def scores(metric):
    y, a, b = KINDS.T
    return np.column_stack([*hits_and_misses(metric, y, a), *hits_and_misses(metric, y, b)]) * 1.0


def difference(metric, totals):
    h_a, m_a, h_b, m_b = (totals @ scores(metric)).T
    return h_a / (h_a + m_a) - h_b / (h_b + m_b)


def feed(card, counts, **options):
    y, a, b = np.repeat(KINDS, counts, axis=0).T
    card.update_many(y, {"a": a, "b": b}, **options)


def test_the_exact_chance_that_one_of_two_equal_models_ever_wins_and_with_a_cut_margin():
    """Each of 1,500 disagreements goes either way. The paths are counted, not drawn."""
    delta, steps = 0.1, 1500

    def chance(cut):
        alive, needed = np.ones(1), 0
        for n in range(1, steps + 1):
            alive = np.convolve(alive, [0.5, 0.5])
            while needed <= n:
                cells = {((1, 0, 0, 1),): needed, ((0, 1, 1, 0),): n - needed}
                value = (2 * needed - n) / n
                if value > cut * (value - intervals.on_same_rows(cells, delta, Slack())[0]):
                    break
                needed += 1
            alive[needed:] = 0
        return 1 - alive.sum()

    assert chance(1) <= delta / 2 < chance(2 / 3)


@pytest.mark.parametrize("metric", ["precision", "f1"])
@pytest.mark.parametrize("seed", range(4))
def test_the_interval_holds_every_truth_that_the_bets_leave_and_a_cut_one_would_not(metric, seed):
    random, delta = np.random.default_rng(seed), 0.05
    counts = random.multinomial(3000, random.dirichlet([20, 3, 2, 5, 5, 2, 3, 30]))
    totals = counts + 2.5 * np.sqrt(counts) * random.normal(size=(1500, 8))
    totals = totals[(totals > 0).all(axis=1)]

    t, kappa = intervals._LEVELS[:, None], intervals._BETS
    own_a, own_b = scores(metric)[:, :2], scores(metric)[:, 2:]
    is_left = np.ones(len(totals), bool)
    for pair, share in (own_a, 0.1), (own_b, 0.1), (own_a - own_b, 0.8):
        for side in 1, -1:
            z = side * ((1 - t) * pair[:, 0] - t * pair[:, 1])
            wealth = (np.log(1 - z[:, None] * kappa[:, None]) @ counts) + intervals._LOG_PRIOR
            mixture = logsumexp(wealth + (totals @ z.T)[..., None] * kappa, axis=(1, 2))
            is_left &= mixture - np.log(len(t)) < np.log(2 / (share * delta))
    truths = difference(metric, totals[is_left])

    feed(card := PairedScorecard("ab", [metric], delta, segments=()), counts)
    line = card.difference("a", "b", metric)
    assert line.lower <= truths.min() < line.value - (line.value - line.lower) * 2 / 3
    assert line.upper >= truths.max() > line.value + (line.upper - line.value) * 2 / 3


@pytest.mark.parametrize(
    ("listed", "segment", "share"),
    [((), None, 1), (None, None, 0.9), (None, 0, 0.1 * 4 / (5 * 6)), ((0, 1), 0, 0.1 / 3)],
)
def test_each_interval_has_its_stated_share_of_delta(listed, segment, share):
    """Three pairs and two events, as fnr is recall's complement."""
    card = PairedScorecard("abc", ["recall", "fnr", "accuracy"], 0.06, segments=listed)
    found = [1] * 70 + [0] * 30
    for name in 0, 1:
        where = None if listed == () else [name] * 100
        card.update_many([1] * 100, {"a": [1] * 100, "b": found, "c": found}, segment=where)
    n = 200 if segment is None else 100
    gap = n * card.interval("a", "b", "recall", segment=segment)[0]
    wealth = 0.3 * n * np.log1p(intervals._BETS) - intervals._BETS * gap
    goal = 2 / (0.01 * share)
    assert np.exp(logsumexp(intervals._LOG_PRIOR + wealth)) == pytest.approx(goal, rel=0.05)


def test_the_prior_is_a_distribution():
    assert np.exp(intervals._LOG_PRIOR).sum() == pytest.approx(1)


@pytest.mark.parametrize("metric", ["accuracy", "precision", "f1"])
def test_coverage_at_every_step_when_the_better_model_changes_and_errors_lose_their_labels(metric):
    before = np.array([20, 12, 2, 4, 4, 2, 8, 48]) / 100
    after = np.array([5, 1, 9, 2, 20, 15, 3, 45]) / 100
    misses = 0
    for seed in range(12):
        random = np.random.default_rng(seed)
        card, totals, missed = PairedScorecard("ab", [metric], 0.25), np.zeros(8), False
        for _ in range(100):
            # The drift reacts to the rows so far, against whichever model is ahead.
            chances = after if totals[1] > 1.5 * totals[2] else before
            y, a, b = KINDS[random.choice(8, p=chances)]
            if a != y and random.random() < 0.2:
                card.update_unknown({"a": a, "b": b})
            else:
                card.update(y, {"a": a, "b": b})
            totals += chances
            lower, upper = card.interval("a", "b", metric)
            missed |= not lower <= difference(metric, totals) <= upper
        misses += missed
    assert misses <= 3


def test_coverage_of_a_whole_card_with_segments_under_drift():
    metrics, misses = ["accuracy", "precision", "f1"], 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        card, totals, missed = PairedScorecard("ab", metrics, 0.1), np.zeros((2, 8)), False
        for size in 30, 100, 300, 1000, 3000:
            for segment in 0, 1:
                chances = random.dirichlet(np.ones(8))
                feed(card, random.multinomial(size, chances), segment=[segment] * size)
                totals[segment] += size * chances
            for segment, expected in (None, totals.sum(axis=0)), *enumerate(totals):
                for metric in metrics:
                    lower, upper = card.interval("a", "b", metric, segment=segment)
                    missed |= not lower <= difference(metric, expected) <= upper
        misses += missed
    assert misses <= 2


@pytest.mark.parametrize(
    ("metric", "chances"),
    [
        ("recall", [10, 5, 5, 2, 10, 30, 1, 37]),
        # Equal rates from unequal models: one flags twice as many rows as the other.
        ("precision", [15, 15, 0, 10, 5, 5, 0, 50]),
        ("f1", [20, 10, 0, 0, 0, 15, 0, 55]),
    ],
)
def test_equal_models_seldom_get_a_winner(metric, chances):
    chances = np.array(chances) / 100
    assert difference(metric, chances) == pytest.approx(0)
    winners = 0
    for seed in range(40):
        random = np.random.default_rng(seed)
        card, found = PairedScorecard("ab", [metric], 0.1, in_time_order=False), set()
        for size in 20, 40, 80, 160, 320, 640, 1280, 2560:
            feed(card, random.multinomial(size, chances))
            found.add(card.verdict("a", "b", metric))
        winners += found != {"undecided"}
    assert winners <= 4


@pytest.mark.parametrize("metric", ["recall", "precision", "f1", "fpr"])
def test_the_interval_closes_in_on_the_difference_in_the_metrics_own_units(metric):
    """For F1 that is not the difference in Jaccard's index."""
    counts = np.array([20, 12, 2, 4, 4, 2, 8, 48]) * 2000
    feed(card := PairedScorecard("ab", [metric]), counts)
    lower, upper = card.interval("a", "b", metric)
    assert lower < difference(metric, counts) < upper < lower + 0.03
