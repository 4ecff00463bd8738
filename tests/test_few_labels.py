"""Few labels through the public interfaces: the wiring must do just what the proof assumes."""

import math
import pickle

import numpy as np
import pytest

import riskcert
from riskcert import RiskMonitor
from riskcert.bounds import Stats, Weighted, any_order, weighted_loss
from riskcert.stream.budget import LabelBudget

DELTA, SHARE, SIZE = 0.05, 0.2, 100


def says_one(X):
    return np.ones(len(X), int)


def first_column(X):
    return np.asarray(X)[:, 0]


def certified(seed, share=SHARE, **options):
    """The model always predicts 1, with the confidence that the row's first feature gives."""
    model = riskcert.adapt(says_one, predict_proba=first_column, classes=[0, 1])
    return riskcert.certify(model, label_budget=share, seed=seed, **options)


def table(n, seed, doubtful_risk=0.4, confident_risk=0.01):
    """Features, losses, and the true R_n at every step. A fifth of the rows are doubtful."""
    kinds, errors, noise = np.random.default_rng(seed).random((3, n))
    losses = 1 * (errors < np.where(kinds < 0.2, doubtful_risk, confident_risk))
    risks = 0.2 * doubtful_risk + 0.8 * confident_risk + np.zeros(n)
    X = np.column_stack([np.where(kinds < 0.2, 0.6, 0.999), noise])
    return X, losses, risks.cumsum() / np.arange(1, n + 1)


def serve(model, X, losses, *, slow=0, lost=False, unasked=False, budget=None, first=0):
    """Predict in batches. Errors' labels come ``slow`` batches late, or if ``lost``, never.

    With ``unasked``, every error is reported. A ``budget`` is driven alongside, as a reference.
    """
    due, answers = {}, []
    for batch in range(first, len(X) // SIZE + slow):
        if len(ids := np.arange(len(X))[batch * SIZE : (batch + 1) * SIZE]):
            model.predict(X[ids], row_ids=ids)
            wanted = model.wants_label(ids)
            answers.append(budget.ask_many(X[ids, 0]) if budget else (wanted,))
            assert (answers[-1][-1] == wanted).all()
            for row, is_wanted in zip(ids.tolist(), wanted, strict=True):
                if (is_wanted or (unasked and losses[row])) and not (lost and losses[row]):
                    due.setdefault(batch + slow * losses[row], []).append((row, is_wanted))
        if labels := due.pop(batch, None):
            rows, were_wanted = map(np.array, zip(*labels, strict=True))
            model.partial_fit(X[rows], 1 - losses[rows], row_ids=rows)
            if budget:
                for row in rows[were_wanted]:
                    budget.observe(X[row, 0], losses[row])
    model.stop_waiting()
    return tuple(map(np.concatenate, zip(*answers, strict=True)))


def by_the_proof(bound, losses, probabilities, guesses, wanted):
    """Both sides at every step, from the values in the order of the predictions."""
    values = np.where(wanted, weighted_loss(losses, probabilities, guesses), guesses)
    n, state = np.arange(1, len(values) + 1), bound.scan(bound.start(), values)[1]
    least = np.minimum.accumulate(probabilities)
    stats = Stats(n, values.cumsum() / n, state=state, least_probability=least)
    return bound.lower(stats, DELTA).clip(0, 1), bound.upper(stats, DELTA).clip(0, 1)


HABITS = {
    "prompt labels": {},
    "errors' labels are slow": {"slow": 7},
    "errors' labels are lost": {"lost": True},
    "errors are reported unasked": {"unasked": True},
}


@pytest.mark.parametrize("habit", HABITS.values(), ids=HABITS)
def test_the_wrapper_gives_the_bound_of_the_proof(habit):
    """Fails if rows enter in the labels' order, with a later guess, or with an unasked label."""
    (X, losses, _), budget = table(9000, 0), LabelBudget(SHARE, 5)
    model = certified(5, history="all", guard=False)
    asked = serve(model, X, losses, budget=budget, **habit)
    known = losses * (not habit.get("lost"))
    upper = by_the_proof(budget.bound, losses, *asked)[1]
    np.testing.assert_allclose(model.monitor.history()["anytime"], upper, rtol=1e-9)
    assert model.monitor.lower == pytest.approx(by_the_proof(budget.bound, known, *asked)[0][-1])
    assert model.monitor.counts["labelled"] == (asked[2] & (known == losses)).sum()
    if not habit.get("lost"):
        assert asked[0].min() < 0.7 * SHARE, "the floor must have fallen"


@pytest.mark.parametrize("one_by_one", [False, True])
def test_the_monitor_gives_the_bound_of_the_proof(one_by_one):
    random = np.random.default_rng(0)
    losses, probabilities = (
        random.random(9000) ** 4,
        random.uniform(np.linspace(0.6, 0.02, 9000), 1),
    )
    wanted = random.random(9000) < probabilities
    monitor = RiskMonitor(loss_range=(-1, 3), min_probability=0.01, history="all")
    if one_by_one:
        for loss, probability, is_wanted in zip(losses, probabilities, wanted, strict=True):
            monitor.update(4 * loss - 1 if is_wanted else None, probability=probability)
    else:
        monitor.update_many(np.where(wanted, 4 * losses - 1, np.nan), probabilities=probabilities)
    bound = Weighted(0.01, nonnegative=True)
    lower, upper = by_the_proof(bound, losses, probabilities, 0.0, wanted)
    shown = (monitor.history()["anytime"] + 1) / 4
    assert (shown >= upper - 1e-12).all()
    assert shown[-1] == pytest.approx(upper[-1])
    assert (monitor.lower + 1) / 4 == pytest.approx(lower[-1])


@pytest.mark.parametrize("chances", [(1, 0.05), (0.05, 0.5)], ids=["hard rows", "easy rows"])
def test_stated_probabilities_cover_where_the_labelled_rows_alone_do_not(chances):
    right = wrong = 0
    for seed in range(200):
        X, losses, truth = table(4000, seed)
        probabilities = np.where(X[:, 0] < 0.9, *chances)
        wanted = np.random.default_rng([seed, 1]).random(4000) < probabilities
        monitor, naive = RiskMonitor(min_probability=0.05), RiskMonitor()
        monitor.update_many(np.where(wanted, losses, np.nan), probabilities=probabilities)
        naive.update_many(losses[wanted])
        right += (monitor.history()["anytime"] < truth).any()
        wrong += not naive.lower <= truth[-1] <= naive.upper
    assert right <= DELTA * 200 < wrong / 10


@pytest.mark.parametrize(
    ("risks", "habit"),
    [
        ((0.01, 0.3), {}),
        ((0.4, np.repeat([0.0, 0.3], 500)), {"slow": 3}),
        ((0.4, 0.1), {"lost": True}),
    ],
    ids=["confidently wrong", "drift among the confident", "labels never come"],
)
def test_a_budget_covers_at_every_step(risks, habit):
    misses = 0
    for seed in range(60):
        (X, losses, truth), model = table(1000, seed, *risks), certified(seed)
        serve(model, X, losses, **habit)
        misses += (model.monitor.history()["anytime"] < truth).any()
        assert model.monitor.upper < truth[-1] + 0.25
    assert misses <= 5  # δ of the runs, and 1.2 standard errors


@pytest.mark.parametrize("risk", [0.05, 0.6])
def test_the_alarm_reads_the_weighted_loss_with_no_guess(risk):
    (X, losses, _), budget = (
        table(3000, 1, 0.9, np.repeat([0.0, risk], 1500)),
        LabelBudget(SHARE, 2),
    )
    model = certified(2, tolerance=0.3)
    probabilities, _, wanted = serve(model, X, losses, budget=budget)
    rule = riskcert.monitor.alarm.AlarmRule(0.3, DELTA, (0, 1))
    state = rule.scan(rule.start(), losses * wanted / probabilities)[0]
    assert model.monitor.alarm_at == (state[0] or None)
    assert (model.monitor.alarm_at is None) == (risk < 0.3)
    if model.monitor.alarm_at is None:
        assert model.monitor.ledger.block.read("alarm")[1] == pytest.approx(state)


def test_a_seeded_run_goes_on_exactly_after_a_save():
    X, losses, _ = table(4000, 0)
    whole, half = certified(3), certified(3)
    serve(whole, X, losses)
    serve(half, X[:1700], losses)
    serve(resumed := pickle.loads(pickle.dumps(half)), X, losses, first=17)
    assert resumed.monitor.interval() == whole.monitor.interval()


def test_evaluate_plays_out_the_same_budget():
    X, losses, _ = table(3000, 0)
    served = certified(4)
    serve(served, X, losses)
    played = riskcert.evaluate(
        (X, 1 - losses), served.model, label_budget=SHARE, seed=4, batch_size=SIZE
    ).monitor
    assert played.interval() == served.monitor.interval()
    assert played.counts["labelled"] == pytest.approx(SHARE * 3000, rel=0.1)


def test_workers_add_their_sums_and_share_the_least_floor():
    squares, total, least, models = 0.0, 0.0, 1.0, []
    for seed, n in enumerate([300, 6000, 2000]):
        (X, losses, _), budget = table(n, seed), LabelBudget(SHARE, seed)
        models.append(certified(seed))
        probabilities, guesses, wanted = serve(models[-1], X, losses, budget=budget)
        values = np.where(wanted, weighted_loss(losses, probabilities, guesses), guesses)
        squares += values @ values
        total, least = total + math.fsum(values), min(least, probabilities.min())
    given = 8300, total, squares, DELTA, 0, budget.bound, least
    merged = riskcert.merge([model.monitor for model in models])
    assert merged.upper == pytest.approx(any_order.upper(*given))
    assert merged.lower == pytest.approx(any_order.lower(*given))


@pytest.mark.parametrize(
    ("other", "fault"), [({"seed": 0}, "same seed"), ({"seed": 1, "share": 0.1}, "differ")]
)
def test_workers_with_one_seed_or_two_priors_are_not_merged(other, fault):
    models = certified(0), certified(**other)
    for seed, model in enumerate(models):
        serve(model, *table(200, seed)[:2])
    with pytest.raises(ValueError, match=fault):
        riskcert.merge([model.monitor for model in models])


def test_scorecards_of_one_seed_are_not_merged():
    models = [certified(0, metrics=["accuracy"]) for _ in range(2)]
    for seed, model in enumerate(models):
        serve(model, *table(200, seed)[:2])
    with pytest.raises(ValueError, match="same seed"):
        riskcert.merge([model.scorecard for model in models])


def test_a_label_that_is_still_out_costs_a_merge_little():
    models = [certified(seed) for seed in range(4)]
    for seed, model in enumerate(models):
        serve(model, *table(4000, seed)[:2])
    settled = riskcert.merge([model.monitor for model in models]).upper
    for seed, model in enumerate(models):
        model.predict(table(SIZE, seed + 9)[0], row_ids=range(4000, 4000 + SIZE))
    assert riskcert.merge([model.monitor for model in models]).upper < settled + 0.004


@pytest.mark.filterwarnings("ignore::riskcert.ReplayWarning")
def test_halved_first_visits_allow_for_the_rows_with_no_label(monkeypatch):
    """The guard keeps at most 2,000 first visits, of which about 100 have a label."""
    monkeypatch.setattr("riskcert.stream.guard.memory.CAPACITY", 2000)
    X, losses, _ = table(10_000, 0, 0.0, 0.0)
    model = certified(0, share=0.05)
    serve(model, np.repeat(X, 3, axis=0), np.repeat(losses, 3))
    assert model.monitor.upper > 3 / 100
