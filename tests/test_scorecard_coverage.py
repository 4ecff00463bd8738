"""Every kind of interval against a known truth, and against an independent calculation."""

import functools
import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import optimize, special, stats

from riskcert import Scorecard, losses
from riskcert.bounds import counts
from riskcert.scorecard import held_out, margins, quantiles, ranking

LOOSE = 0.3  # a δ at which a few hundred runs can tell a valid margin from a short one
RATES = ["accuracy", "recall", "precision", "f1", "fpr"]


def misses(runs, make, draw, sizes):
    """The shares of runs in which some line is ever wrong; and is with two thirds of its margins.

    ``draw`` gives a run's columns, and the truth of a line at a step.
    """
    rng, wrong = np.random.default_rng(0), np.zeros((runs, 2), bool)
    for run in wrong:
        card, (columns, truth) = make(), draw(rng, sizes[-1])
        for start, end in itertools.pairwise([0, *sizes]):
            card.update_many(**{name: column[start:end] for name, column in columns.items()})
            for line in card.lines():
                if line.n:
                    gap, lower, upper = truth(line, end) - line.value, line.lower, line.upper
                    allowed = (upper if gap > 0 else lower) - line.value
                    run |= abs(gap) > abs(allowed) * np.array([1, 2 / 3]) + 1e-12
    return wrong.mean(axis=0)


def steps(first, last, count):
    return np.unique(np.geomspace(first, last, count).astype(int)).tolist()


def rates(positives, recall, fpr):
    hits, false = positives * recall, (1 - positives) * fpr
    return {
        "accuracy": hits + 1 - positives - false,
        "recall": recall,
        "precision": hits / (hits + false),
        "f1": 2 * hits / (hits + false + positives),
        "fpr": fpr,
    }


def frozen(positives=0.3, recall=0.7, fpr=0.2):
    def draw(rng, n):
        y = rng.random(n) < positives
        columns = {"y_true": y, "y_pred": rng.random(n) < np.where(y, recall, fpr)}
        return columns, lambda line, _: rates(positives, recall, fpr)[line.metric]

    return draw


@pytest.mark.parametrize("metric", RATES)
def test_a_rate_holds_and_would_not_with_a_third_less_margin(metric):
    make = functools.partial(Scorecard, [metric], LOOSE, history=False)
    whole, cut = misses(120, make, frozen(), steps(20, 8000, 30))
    assert whole <= LOOSE < cut


def test_a_loss_holds_and_would_not_with_a_third_less_margin():
    def draw(rng, n):
        return {"y_true": 5 * rng.beta(0.3, 0.6, n), "y_pred": np.zeros(n)}, lambda *_: 5 / 3

    make = functools.partial(Scorecard, [losses.Absolute(5)], LOOSE, history=False)
    whole, cut = misses(120, make, draw, steps(20, 8000, 30))
    assert whole <= LOOSE < cut


def test_a_quantile_holds_and_would_not_with_a_third_less_margin():
    def draw(rng, n):
        return {"y_true": rng.lognormal(0, 9, n), "y_pred": np.zeros(n)}, lambda *_: 1.0

    class InLogs(Scorecard):
        def lines(self):
            line = self["p50"]
            line.value, line.lower, line.upper = 1 + np.log(
                [line.value, line.lower or 1e-99, line.upper]
            )
            return [line]

    make = functools.partial(InLogs, ["p50"], LOOSE, frozen=True, history=False)
    whole, cut = misses(120, make, draw, steps(20, 8000, 30))
    assert whole <= LOOSE < cut


@pytest.mark.parametrize("tied", [False, True])
def test_auc_holds_and_would_not_with_a_third_less_margin(tied):
    chances = np.array([[0.5, 0.3, 0.2], [0.2, 0.3, 0.5]])
    pairs = np.outer(chances[1], chances[0])
    truth = np.tril(pairs).sum() - pairs.trace() / 2 if tied else stats.norm.cdf(1 / math.sqrt(2))

    def draw(rng, n):
        y = (rng.random(n) < 0.3).astype(int)
        coarse = (rng.random((n, 1)) > chances.cumsum(axis=1)[y]).sum(axis=1)
        return {"y_true": y, "score": coarse if tied else rng.normal(y)}, lambda *_: truth

    make = functools.partial(Scorecard, ["roc_auc"], LOOSE, frozen=True, history=False)
    whole, cut = misses(80, make, draw, steps(20, 6000, 25))
    assert whole <= LOOSE
    assert cut > (2 * whole if tied else LOOSE)


def test_auc_with_one_percent_positives_is_narrow_and_right():
    rng = np.random.default_rng(1)
    y = rng.random(200_000) < 0.01
    card = Scorecard(["roc_auc"], frozen=True)
    card.update_many(y, score=rng.normal(2 * y))
    line = card["roc_auc"]
    assert line.lower < stats.norm.cdf(math.sqrt(2)) < line.upper < line.lower + 0.025


def learning(rng, n, lost=0.0):
    """A model that improves with its own hits and then breaks, and is worse in a rare segment."""
    y, segment = rng.random(n) < 0.1, rng.choice(3, n, p=[0.9, 0.08, 0.02])
    coins, skills, skill = rng.random(n), np.empty(n), 0.3
    for k, coin in enumerate(coins.tolist()):
        skills[k] = skill if k < 0.7 * n else 0.3
        skill += 0.01 * (0.95 - skill) * (coin < skill)
    factors = {None: 0.99, 0: 1, 1: 1, 2: 0.5}
    flagged = coins < np.where(y, skills * np.where(segment == 2, 0.5, 1), 0.05)
    chosen = {"recall": y, "precision": flagged, "f1": y | flagged, "fpr": ~y, "accuracy": y | ~y}

    def truth(line, step):
        rows = chosen[line.metric] & (line.segment is None or segment == line.segment)
        recall = skills[:step][rows[:step]] * factors[line.segment]
        if line.metric != "f1":
            return np.mean(rates(0.1, recall, 0.05)[line.metric])
        both = np.mean(0.1 * recall / (0.1 + 0.9 * 0.05))
        return 2 * both / (1 + both)

    unknown = (y != flagged) & (rng.random(n) < lost)
    labels = np.where(unknown, np.nan, y)
    return {"y_true": labels, "y_pred": flagged, "segment": segment, "unknown": unknown}, truth


def test_the_whole_card_holds_at_every_step_of_a_learner():
    rng, wrong = np.random.default_rng(2), 0
    for _ in range(12):
        card, (columns, truth) = Scorecard(["recall", "precision"], LOOSE), learning(rng, 600)
        missed = False
        for step, (y, flagged, segment, _) in enumerate(zip(*columns.values(), strict=True), 1):
            card.update(y, flagged, segment=segment)
            if y or flagged:
                missed |= any(
                    x.n and not x.lower <= truth(x, step) <= x.upper for x in card.lines()
                )
        wrong += missed
    assert wrong <= LOOSE * 12


@pytest.mark.parametrize("lost", [0.0, 0.5])
def test_the_whole_card_holds_under_drift_even_if_errors_lose_their_labels(lost):
    draw = functools.partial(learning, lost=lost)
    make = functools.partial(Scorecard, RATES, LOOSE, history=False)
    assert misses(25, make, draw, steps(50, 8000, 12))[0] <= LOOSE


def test_dropping_those_rows_would_not_hold():
    columns, truth = learning(np.random.default_rng(3), 8000, lost=0.5)
    card, kept = Scorecard(["accuracy"]), ~columns["unknown"]
    card.update_many(columns["y_true"][kept], columns["y_pred"][kept])
    assert card["accuracy"].lower > truth(card["accuracy"], 8000)


def test_recall_holds_with_one_percent_positives():
    make = functools.partial(Scorecard, ["recall"], LOOSE, history=False)
    assert misses(60, make, frozen(0.01, 0.9, 0.01), steps(100, 30_000, 20))[0] <= LOOSE


def test_class_means_hold():
    confusion = np.array([[0.6, 0.05, 0.02], [0.05, 0.2, 0.03], [0.02, 0.01, 0.02]])
    right, rows, flagged = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    by_class = {"recall": right / rows, "f1": 2 * right / (rows + flagged)}
    by_class |= {"balanced_accuracy": by_class["recall"], "macro_f1": by_class["f1"]}

    def truth(line, _):
        return (
            by_class[line.metric].mean()
            if line.label is None
            else by_class[line.metric][line.label]
        )

    def draw(rng, n):
        y, pred = np.divmod(rng.choice(9, n, p=confusion.ravel()), 3)
        return {"y_true": y, "y_pred": pred}, truth

    make = functools.partial(Scorecard, ["balanced_accuracy", "macro_f1"], LOOSE, history=False)
    assert misses(40, make, draw, steps(300, 8000, 12))[0] <= LOOSE


def test_a_quantile_under_drift_is_of_the_average_distribution():
    scale = np.geomspace(1, 100, 20_000)

    @functools.cache
    def truth(q, step):
        return optimize.brentq(lambda t: np.exp(-t / scale[:step]).mean() - (1 - q), 0, 1e4)

    def draw(rng, n):
        columns = {"y_true": rng.exponential(scale), "y_pred": np.zeros(n)}
        return columns, lambda line, step: truth({"p50": 0.5, "p95": 0.95}[line.metric], step)

    make = functools.partial(Scorecard, ["p50", "p95"], LOOSE, history=False)
    assert misses(30, make, draw, steps(50, 20_000, 12))[0] <= LOOSE


@pytest.mark.parametrize(
    ("if_flagged", "otherwise", "lost"), [(1, 0.05, 0), (0.05, 0.6, 0), (0.3, 0.1, 0.5)]
)
def test_rates_hold_over_all_rows_when_few_are_labelled(if_flagged, otherwise, lost):
    def draw(rng, n):
        columns, truth = frozen(0.1, 0.7, 0.05)(rng, n)
        y, flagged = columns.values()
        chance = np.where(flagged, if_flagged, otherwise)
        drawn = rng.random(n) < chance
        unknown = drawn & (y != flagged) & (rng.random(n) < lost)
        labels = np.where(drawn & ~unknown, y, np.nan)
        return columns | {"y_true": labels, "probability": chance, "unknown": unknown}, truth

    make = functools.partial(Scorecard, RATES, LOOSE, min_probability=0.05, history=False)
    assert misses(20, make, draw, steps(200, 40_000, 8))[0] <= LOOSE


def test_a_weighted_mean_would_not_hold_with_a_third_less_margin():
    def draw(rng, n):
        columns, truth = frozen()(rng, n)
        labels = np.where(rng.random(n) < 0.6, columns["y_true"], np.nan)
        return columns | {"y_true": labels, "probability": np.full(n, 0.6)}, truth

    make = functools.partial(Scorecard, ["accuracy"], LOOSE, min_probability=0.6, history=False)
    whole, cut = misses(120, make, draw, steps(20, 8000, 30))
    assert whole <= LOOSE < cut


def test_reviewing_every_flagged_row_gives_precision_nearly_in_full():
    rng = np.random.default_rng(4)
    columns, truth = frozen(0.02, 0.8, 0.005)(rng, 500_000)
    y, flagged = columns.values()
    chance = np.where(flagged, 1, 0.01).astype(np.float32)
    few, every = Scorecard(RATES, min_probability=0.01), Scorecard(RATES)
    few.update_many(np.where(rng.random(len(y)) < chance, y, np.nan), flagged, probability=chance)
    every.update_many(y, flagged)
    assert all(line.lower < truth(line, 0) < line.upper for line in few.lines())
    widths = [card["precision"].upper - card["precision"].lower for card in (few, every)]
    assert widths[0] < 1.2 * widths[1]
    assert few["recall"].lower > 0.55


def mixture_margin(errors, level):
    """The deviation at which the exact mixture of bets on ``errors`` reaches exp(level)."""
    paid = -np.log1p(-np.outer(margins.BETS, errors)).sum(axis=1) - margins.BETS * sum(errors)
    surplus = lambda m: special.logsumexp(margins.LOG_PRIOR + margins.BETS * m - paid) - level  # noqa: E731
    return optimize.brentq(surplus, 0, 1e7)


def test_margins_are_the_mixtures_at_each_lines_share_of_delta():
    rng = np.random.default_rng(5)
    right, segment = rng.random(4000) < 0.8, np.arange(4000) % 2
    card = Scorecard([losses.Absolute(1), losses.Tolerance(0.5)], 0.05)
    card.update_many(np.zeros(4000), right, segment=segment)
    for name, share in (None, 0.9), (0, 0.1 / 11), (1, 0.1 * 10 / (11 * 12)):
        values, line = right if name is None else right[segment == name], card["mae", name]
        errors = values - (np.cumsum(values) - values + 0.5) / np.arange(1, len(values) + 1)
        level = math.log(2 * 2 / 0.05 / share)
        for side, margin in (1, line.upper - line.value), (-1, line.value - line.lower):
            assert 1 <= margin * line.n / mixture_margin(side * errors, level) < 1.02


def test_weighted_recall_is_the_ratio_of_two_mixtures():
    y, flagged = np.ones(3000), np.arange(3000) % 3 > 0
    card = Scorecard(["recall"], min_probability=0.6)
    card.update_many(y, flagged, probability=np.full(3000, 0.6))
    level = math.log(4 / 0.05 / 0.9)
    hits = 2000 - mixture_margin(-np.ones(2000), level)
    missed = 1000 + mixture_margin(np.ones(1000), level)
    assert 0 <= hits / (hits + missed) - card["recall"].lower < 5e-4


def test_a_moving_quantile_pays_for_every_edge():
    errors = np.arange(1.0, 201).repeat(50)
    card = Scorecard(["p90"])
    card.update_many(errors, np.zeros(len(errors)))
    level = math.log(2 * 16_386 / 0.05 / 0.9)
    certified = (
        edge
        for edge in range(180, 201)
        if counts.upper(10_000, (errors > edge).sum(), math.exp(-level)) <= 0.1
    )
    assert card["p90"].upper == next(certified)
    probes = np.r_[quantiles.GRID, np.nextafter(quantiles.GRID, np.inf), 1e-300, 1e300]
    assert (quantiles._edges(probes) == quantiles.GRID.searchsorted(probes)).all()
    assert np.isfinite(quantiles.GRID).sum() == 16_386
    assert (quantiles.GRID[2:-1] / quantiles.GRID[1:-2]).max() < 1.008


@pytest.mark.parametrize(
    "options", [{}, {"any_order": True}, {"classes": range(60), "segments": range(60)}]
)
@pytest.mark.parametrize("merged", [False, True])
def test_the_shares_of_delta_add_up_to_at_most_delta(options, merged):
    """With no miss, a line's share of δ can be read off its bound."""
    card = Scorecard(["balanced_accuracy"], history=False, **options)
    labels, segments = np.divmod(np.arange(3600).repeat(40), 60)
    card.update_many(labels[segments < 30], labels[segments < 30], segment=segments[segments < 30])
    card = Scorecard.merged([card]) if merged else card
    card.update_many(labels[segments > 29], labels[segments > 29], segment=segments[segments > 29])
    lines = [line for line in card.lines() if line.label is not None]
    n, lower = np.array([(line.n, line.lower) for line in lines]).T[..., None]
    _, log_prior, stakes = counts.prior()
    shares = np.exp(-special.logsumexp(log_prior - n * np.log1p(-stakes * (1 - lower)), axis=1))
    assert len(lines) == 60 * 61
    assert (0.002 if merged or options.get("any_order") else 0.035) < 2 * shares.sum() <= 0.05


def test_an_unknown_label_costs_at_least_its_worst_value():
    rng = np.random.default_rng(6)
    columns, _ = frozen()(rng, 3000)
    card = Scorecard(RATES)
    card.update_many(**columns)
    for flagged in [True, False, None] * 20:
        card.update_unknown(flagged)
    for labels in itertools.product([False, True], repeat=4):
        whole = Scorecard(RATES)
        whole.update_many(**columns)
        whole.update_many(labels[:3] * 20, [True, False, labels[3]] * 20)
        for line, other in zip(card.lines(), whole.lines(), strict=True):
            assert line.lower <= other.lower + 2e-4
            assert line.upper >= other.upper - 2e-4


def test_halved_sums_are_those_of_half_weights():
    rng = np.random.default_rng(7)
    right = rng.random(6000) < np.repeat([0.9, 0.6], [4000, 2000])
    card = Scorecard(["accuracy"])
    card.update_many(np.ones(4000), right[:4000])
    card.halve()
    card.update_many(np.ones(2000), right[4000:])
    weights, line = np.repeat([0.5, 1], [4000, 2000]), card["accuracy"]
    assert (line.n, line.value) == (4000, pytest.approx(weights @ right / 4000))
    assert line.lower < 0.75 < line.upper
    spread = math.sqrt(weights**2 @ np.repeat([0.09, 0.24], [4000, 2000])) / 4000
    assert 3 * spread < line.upper - line.value < 4 * spread


@pytest.mark.parametrize("seed", range(6))
def test_the_bet_on_a_block_is_the_mean_over_all_pairings(seed):
    rng = np.random.default_rng(seed)
    sizes = [(3, 5), (4, 2), (1, 1)]
    blocks = [tuple(rng.integers(4, size=n).astype(float) for n in size) for size in sizes]
    stake, wealth = math.expm1(1.0), np.zeros(2)
    for positives, negatives in blocks:
        gaps = np.subtract.outer(positives, negatives)
        gaps = gaps if len(positives) <= len(negatives) else gaps.T
        pairings = np.array(list(itertools.permutations(range(gaps.shape[1]), len(gaps))))
        paired = gaps[np.arange(len(gaps)), pairings]
        for side, marks in enumerate([(paired > 0, paired >= 0), (paired < 0, paired <= 0)]):
            wealth[side] += np.log((1 + stake * np.array(marks)).prod(axis=2).mean(axis=1)).mean()
    at = list(ranking.RATES).index(1.0)
    assert ranking.closed(blocks).sum(axis=0)[2:].reshape(2, -1)[:, at] == pytest.approx(wealth)


def test_auc_has_no_bounds_where_a_label_is_unknown():
    card = Scorecard(["roc_auc"], frozen=True)
    card.update_many([0, 1] * 500, score=[0.1, 0.9] * 500, segment=["FR"] * 1000)
    card.update_unknown(score=0.5, segment="DE")
    assert (card["roc_auc"].lower, card["roc_auc", "FR"].lower > 0.9) == (0, True)
    assert "ROC AUC needs every label" in repr(card)


def test_thresholds_hold_whenever_they_are_asked_for():
    rng, wrong, used = np.random.default_rng(8), np.zeros((100, 2), bool), []
    for run in wrong:
        card = Scorecard(["recall"], LOOSE, frozen=True, history=False)
        for size in 400, 400, 800, 1600, 3200:
            y = rng.random(size) < 0.5
            card.update_many(y, score=special.expit(rng.normal(y + 12)))  # crowded just below 1
            fpr = stats.norm.sf(special.logit(card.choose_threshold(max_fpr=0.1)), 12)
            recall = stats.norm.sf(special.logit(card.choose_threshold(min_recall=0.9)), 13)
            run |= fpr > 0.1, recall < 0.9
        used.append([fpr, 1 - recall])
    assert (wrong.mean(axis=0) <= LOOSE).all()
    assert (np.mean(used, axis=0) > 0.08).all()


@pytest.mark.parametrize("dtype", [np.float32, float])
def test_thresholds_mind_ties(dtype):
    y = np.repeat([0, 0, 1, 1], [900, 100, 500, 500])
    score = np.repeat([0.25, 0.75, 0.75, 1.0], [900, 100, 500, 500]).astype(dtype)
    streamed = Scorecard(["recall"], frozen=True)
    streamed.update_many(y, score=score)
    for card in streamed, held_out(["recall"], y, score=score):
        assert (score > card.choose_threshold(min_recall=0.9)).sum() == 1100
        assert card.choose_threshold(max_fpr=0.05) == 0.75
        assert card.choose_threshold(max_fpr=0.2) == 0.25
        with pytest.raises(ValueError, match="from 1,000 negative rows"):
            card.choose_threshold(max_fpr=0.001)
    for _ in range(300):
        streamed.update_unknown(score=0.5)
    assert streamed.choose_threshold(max_fpr=0.2) == 0.5


def test_a_learner_gets_no_threshold():
    with pytest.raises(ValueError, match=r"snapshot.*holdout"):
        Scorecard(["recall"]).choose_threshold(max_fpr=0.1)
    with pytest.raises(ValueError, match="every row's label"):
        Scorecard(["recall"], frozen=True, min_probability=0.5).choose_threshold(max_fpr=0.1)


def binomial_tail(k, n, rate):
    return sum(math.comb(n, j) * rate**j * (1 - rate) ** (n - j) for j in range(k + 1))


def test_held_out_bounds_are_exact():
    y = np.repeat([0, 1], [200, 100])
    score = np.concatenate([np.arange(200), np.arange(100) + 150.5])
    card = held_out(["recall"], y, score=score, threshold=170)
    assert (card["recall"].lower, card["recall"].upper) == pytest.approx(
        stats.binomtest(80, 100).proportion_ci(0.95)
    )
    most = max(k for k in range(20) if binomial_tail(k, 200, Fraction(1, 10)) <= 0.05)
    assert card.choose_threshold(max_fpr=0.1) == 199 - most
    line = held_out(["p90"], np.arange(200.0), np.zeros(200))["p90"]
    above = max(k for k in range(20) if binomial_tail(k, 200, Fraction(1, 10)) <= 0.025)
    below = max(k for k in range(200) if binomial_tail(k, 200, Fraction(9, 10)) <= 0.025)
    assert (line.lower, line.value, line.upper) == (below, 179, 199 - above)
    with pytest.raises(ValueError, match="read-only"):
        card.update(1, 1)
    with pytest.raises(ValueError, match="read-only"):
        card.update_many([1], [1])


def test_held_out_holds_on_a_sorted_file():
    rng, wrong = np.random.default_rng(9), 0
    for seed in range(60):
        y = rng.random(400) < 0.4
        score = rng.beta(1 + y, 2 - y)
        order = np.lexsort((score, y))
        card = held_out(["roc_auc", "brier"], y[order], score=score[order], delta=LOOSE, seed=seed)
        wrong += any(
            not x.lower <= t <= x.upper for x, t in zip(card.lines(), (5 / 6, 1 / 6), strict=True)
        )
        ranked = stats.mannwhitneyu(score[y], score[~y]).statistic / y.sum() / (~y).sum()
        assert card["roc_auc"].value == pytest.approx(ranked)
        assert card["roc_auc"].upper - card["roc_auc"].lower < 0.15
    assert wrong <= LOOSE * 60
