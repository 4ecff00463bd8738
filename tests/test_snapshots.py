import gc
import pickle

import numpy as np
import pytest
from river import datasets, linear_model, tree
from river.datasets import synth
from scipy import sparse
from scipy.stats import beta
from sklearn.linear_model import SGDClassifier
from support import Echo, as_table, coin_flips, learn, logistic, nearest_neighbour

from riskcert import ReplayWarning, certify, evaluate, holdout, losses
from riskcert.experiments import GaussianClasses, LinearGaussian
from riskcert.stream.snapshots import DEPENDENT, serial_dependence


@pytest.mark.parametrize(
    ("stream", "make", "runs"),
    [
        (GaussianClasses(2, 0.8), linear_model.LogisticRegression, 150),
        (LinearGaussian(2, 1.0), linear_model.LinearRegression, 60),
        (GaussianClasses(2, 0.8), lambda: SGDClassifier(random_state=0), 60),
    ],
)
def test_one_delta_covers_every_snapshot_and_every_look(stream, make, runs):
    delta, misses, shrunk = 0.2, 0, 0
    for seed in range(runs):
        model, rows = certify(make(), stream.loss, delta, snapshots=True), stream.rows(2000, seed)
        shortfalls = []
        for start in range(0, 2000, 100):
            evaluate(
                rows[start : start + 100], model, batch_size=1 if hasattr(model, "model") else 50
            )
            if best := model.best_snapshot():
                wager = model._scorer.snapshots._served.wager
                empirical = stream.loss.range[1] * wager.total / wager.n
                shortfalls.append((stream(best.model)[0] - empirical) / (best.upper - empirical))
        misses, shrunk = misses + (max(shortfalls) > 1), shrunk + (max(shortfalls) > 0.5)
    assert misses <= delta * runs
    assert shrunk > delta * runs, "a margin cut by half must fail this test"


def test_each_snapshot_is_scored_on_the_rows_after_it_with_its_share_of_delta():
    model, rows, trials = certify(logistic(), snapshots=True), coin_flips(3000), {}
    for x, y in rows:
        model.learn_one(x, y)
        trials |= {trial.number: trial for trial in model._scorer.snapshots.trials}
    assert sum(trial.wager.delta for trial in trials.values()) == pytest.approx(
        0.05 * len(trials) / (len(trials) + 8)
    )
    for trial in trials.values():
        assert trial.model[-1].weights == learn(logistic(), rows[: trial.frozen_at])[-1].weights
        after = rows[trial.frozen_at :][: trial.wager.n]
        assert trial.wager.total == sum(trial.model.predict_one(x) != y for x, y in after)


def test_it_certifies_an_improving_learner_sooner_and_hands_the_model_back():
    def run(**options):
        return evaluate(
            synth.Agrawal(seed=1), tree.HoeffdingTreeClassifier(), stop_at=0.06, **options
        )

    result = run(snapshots=True)
    assert result.reached
    assert result.rows < run().rows / 2
    fresh = list(synth.Agrawal(seed=2).take(3000))
    assert (
        np.mean([result.snapshot.model.predict_one(x) != y for x, y in fresh])
        <= result.snapshot.upper
        <= 0.06
    )
    assert (
        result.report()["snapshot"].upper
        == result.monitor.history()["snapshot"][-1]
        == result.snapshot.upper
    )
    assert "one distribution" in result.snapshot.assumes


def test_the_model_handed_out_is_a_copy_and_few_are_kept():
    class Counted(Echo):
        predictions = 0

        def predict_one(self, x):
            Counted.predictions += 1
            return self.seen > 5000

    model = certify(Counted(), snapshots=True)
    assert model.best_snapshot() is None
    learn(model, [({"i": i}, True) for i in range(20_000)])
    gc.collect()
    assert sum(type(thing) is Counted for thing in gc.get_objects()) <= 4
    assert Counted.predictions <= 3 * 20_000
    model.best_snapshot().model.seen = 0
    assert model.best_snapshot().model.seen > 5000


def test_a_refuted_bound_is_withdrawn():
    model = learn(certify(logistic(), snapshots=True), synth.SEA(seed=1).take(6000))
    before, flipped = model.best_snapshot(), [(x, not y) for x, y in synth.SEA(seed=2).take(6000)]
    assert before.upper < 0.05
    assert learn(model, flipped[:150]).best_snapshot() is None
    assert model.monitor.row()["snapshot"] == 1
    assert "withdrawn" in str(model.monitor.report())
    assert learn(model, flipped[150:]).best_snapshot().frozen_at > 6000


def test_replayed_and_unscored_rows_do_not_count():
    rows = coin_flips(700)
    model = learn(certify(nearest_neighbour(), snapshots=True), rows)
    before = model.best_snapshot()
    with pytest.warns(ReplayWarning):
        learn(model, rows)
    model.resume_scoring()
    with model.unscored():
        learn(model, rows)
    after = model.best_snapshot()
    assert after.frozen_at == before.frozen_at
    assert after.upper > 0.5
    assert after.n <= 700 - after.frozen_at


def test_with_late_labels_a_snapshot_sees_only_rows_predicted_after_it():
    result = evaluate(coin_flips(1500), nearest_neighbour(), snapshots=True, delay=100)
    assert result.snapshot.upper > 0.5
    assert result.snapshot.n <= 1500 - result.snapshot.frozen_at - 99


def test_snapshots_survive_a_pickle():
    rows = list(synth.SEA(seed=1).take(3000))
    model = learn(certify(logistic(), snapshots=True), rows[:1010])
    twin = pickle.loads(pickle.dumps(model))
    assert learn(twin, rows[1010:]).best_snapshot() == learn(model, rows[1010:]).best_snapshot()


def test_holdout_is_clopper_pearson_for_either_host():
    rows = GaussianClasses().rows(900, 0)
    X, y = as_table(rows[400:])
    river, scikit = (
        learn(logistic(), rows[:400]),
        SGDClassifier(random_state=0).fit(*as_table(rows[:400])),
    )
    errors = sum(river.predict_one(x) != y for x, y in rows[400:]), (scikit.predict(X) != y).sum()
    for certificate, k in zip(
        (holdout(river, rows[400:]), holdout(scikit, X, y)), errors, strict=True
    ):
        assert certificate.upper == pytest.approx(beta.ppf(0.95, k + 1, 500 - k))
        assert (certificate.n, certificate.anytime) == (500, False)


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, sparse.coo_matrix])
def test_holdout_reads_a_table_for_river_as_evaluate_does(form):
    stream = GaussianClasses()
    (X, y), (X_new, y_new) = stream.sample(500, 0), stream.sample(500, 1)
    model = evaluate((form(X), y), logistic()).model
    assert holdout(model, form(X_new), y_new) == holdout(model, stream.rows(500, 1))
    with pytest.raises(ValueError, match="not held out"):
        holdout(model, form(X), y)


def test_holdout_takes_a_wrappers_settings_and_knows_its_rows():
    rows = list(datasets.Phishing())
    model = pickle.loads(pickle.dumps(learn(certify(logistic(), "brier", 0.01), rows[:800])))
    certificate = holdout(model, rows[800:])
    assert (certificate.delta, certificate.name) == (0.01, "betting")
    with pytest.raises(ValueError, match="not held out"):
        holdout(model, rows[300:800])


def test_holdout_for_a_continuous_loss_is_tight_and_ignores_the_order():
    stream = LinearGaussian()
    model = learn(linear_model.LinearRegression(), stream.rows(500, 0))
    rows = sorted(stream.rows(4000, 1), key=lambda row: abs(model.predict_one(row[0]) - row[1]))
    with pytest.warns(UserWarning, match="come in runs"):
        certificate = holdout(model, rows, loss=losses.Squared(4), seed=0)
    assert stream(model)[0] < certificate.upper < stream(model)[0] + 0.015
    # The proof averages over orders, so without a seed each call must draw its own.
    rows = stream.rows(500, 1)
    assert len({holdout(model, rows, loss=losses.Squared(4)).upper for _ in range(3)}) == 3


def sticky(seed, n, leave):
    """The label is True 30% of the time, whatever the row, and comes in runs."""
    random, y = np.random.default_rng(seed), False
    for noise, change, draw in random.random((n, 3)).tolist():
        y = draw < 0.3 if change < leave else y
        yield {"guess": False, "noise": noise}, y


@pytest.mark.parametrize("leave", [0.01, 0.2])
def test_no_snapshot_is_served_while_its_losses_come_in_runs(leave):
    results = [evaluate(sticky(seed, 3000, leave), Echo(), snapshots=True) for seed in range(10)]
    assert sum(result.snapshot is not None for result in results) <= 1
    assert "not i.i.d." in " ".join(str(results[0]).split())
    with pytest.warns(UserWarning, match="serial dependence"):
        assert "come in runs" in str(holdout(Echo(), sticky(0, 3000, leave)))


def test_snapshots_come_back_once_the_losses_are_independent():
    rows = [*sticky(0, 2000, 0.05), *sticky(1, 3000, 1)]
    assert 0.3 < evaluate(rows, Echo(), snapshots=True).snapshot.upper < 0.4


@pytest.mark.parametrize("risk", [0.003, 0.05, 0.5])
def test_independent_losses_are_not_taken_for_runs(risk):
    losses = np.random.default_rng(0).random((500, 2048)) < risk
    assert max(map(serial_dependence, losses * 1.0)) < DEPENDENT
