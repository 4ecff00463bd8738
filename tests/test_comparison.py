import contextlib
import functools
import gzip
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from river import dummy, feature_extraction, linear_model, optim, stats
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import GaussianNB
from support import Echo, as_table, coin_flips, learn, logistic

from riskcert import Comparison, PairedScorecard, ReplayWarning, adapt, evaluate, losses
from riskcert.experiments import GaussianClasses

RATES = ["recall", "precision", "f1"]


def test_two_seeds_of_one_learner_get_a_false_verdict_in_at_most_delta_of_the_runs():
    stream, wrong = GaussianClasses(3, 0.7), np.zeros(2)
    for seed in range(100):
        learners = {
            name: linear_model.LogisticRegression(
                initializer=optim.initializers.Normal(0, 0.3, seed + offset)
            )
            for name, offset in (("a", 0), ("b", 1000))
        }
        for model in learners.values():
            model.predict_one(dict.fromkeys(range(3), 0.0))
            model.learn_one(dict.fromkeys(range(3), 0.0), True)  # draws the starting weights
        race = learn(Comparison(learners, delta=0.1, oracle=stream), stream.rows(300, seed))
        a, b = (model.monitor.history()["true_risk"] for model in race.models.values())
        history = race.monitor.history()
        lower, upper = history["a - b lower"], history["a - b upper"]
        wrong += (
            ((upper < 0) & (a >= b) | (lower > 0) & (a <= b)).any(),
            ((a - b < lower) | (a - b > upper)).any(),
        )
    assert wrong.max() <= 10


@pytest.mark.parametrize("options", [{}, {"delay": 40}])
def test_hosts_can_be_mixed_and_the_run_can_stop_on_a_verdict(options, tmp_path):
    learners = {
        "bayes": GaussianNB(),
        "prior": dummy.PriorClassifier(),
        "<flip>": dummy.NoChangeClassifier(),
    }
    rows = GaussianClasses().rows(3000, 0)
    result = evaluate(rows, learners, stop_on="verdict", log=tmp_path / "log.csv", **options)
    assert (result.reached, result.monitor.best) == (True, "bayes")
    assert result.monitor.verdict("prior", "<flip>") == "undecided"
    assert pd.read_csv(tmp_path / "log.csv")["n"].tolist() == list(range(1, result.monitor.n + 1))
    assert "&lt;flip&gt;" in result._repr_html_()


def test_rows_stay_paired_when_one_learner_rejects_a_row():
    class Tolerant(Echo):
        def learn_one(self, x, y):
            pass

    race = Comparison({"a": Echo(), "b": Tolerant()})
    with pytest.raises(RuntimeError):
        race.learn_one({"guess": 0, "bad": True}, 1)
    learn(race, [({"guess": i % 2, "i": i}, 1) for i in range(10)])
    assert race.monitor.n == 10
    assert not race.monitor.history()["a - b"].any()


def test_replays_are_allowed_for_also_after_a_pickle():
    rows = coin_flips(300)
    race = learn(Comparison({"a": logistic(), "b": linear_model.Perceptron()}), rows)
    before, race = race.monitor.row(), pickle.loads(pickle.dumps(race))
    with race.unscored():
        learn(race, coin_flips(50, 1))
    with pytest.warns(ReplayWarning):
        learn(race, rows)
    after = race.monitor.row()
    assert after["n"] == 600
    assert (
        after["a - b lower"]
        <= before["a - b lower"]
        < before["a - b upper"]
        <= after["a - b upper"]
    )
    assert "the 300 first visits" in " ".join(str(race.report()).split())


def test_partial_fit():
    race = Comparison({"sgd": SGDClassifier(random_state=0), "bayes": GaussianNB()})
    for seed in range(3):
        race.partial_fit(*as_table(coin_flips(50, seed)), classes=[False, True])
    sgd, bayes = (model.monitor_.empirical_risk for model in race.models.values())
    assert (race.monitor.n, race.monitor.difference("sgd", "bayes").empirical) == (
        100,
        pytest.approx(sgd - bayes),
    )


def test_learners_that_share_a_step_do_not_leak_labels_to_each_other():
    shared = feature_extraction.TargetAgg(by="user", how=stats.Mean())
    learners = {name: shared | linear_model.LogisticRegression() for name in "ab"}
    rows = [({"user": i}, y) for i, (_, y) in enumerate(coin_flips(1500))]
    race = evaluate(rows, learners).model
    assert race.monitor.verdict("a", "b") == "undecided"
    assert race.models["b"].monitor.upper > 0.5


@pytest.mark.parametrize("batch_size", [1, 100])
def test_a_cap_does_not_make_the_worse_model_win(batch_size):
    X = np.random.default_rng(0).random((2000, 1))
    wild, steady = adapt(lambda X: 1000.0 * (X[:, 0] < 0.1)), adapt(lambda X: X[:, 0] * 0 + 1)
    race = Comparison({"wild": wild, "steady": steady}, losses.Absolute(2))
    for rows in np.split(X, len(X) // batch_size):
        race.partial_fit(rows, np.zeros(batch_size))
    difference = race.monitor.difference("wild", "steady")
    assert difference.upper < 0
    assert difference.verdict == "undecided"
    assert difference.empirical + difference.excess == pytest.approx(1000 * (X < 0.1).mean() - 1)


def above(X, cut):
    return np.asarray(X)[:, 0] > cut


def cut_at(*cuts):
    """Frozen rules on the first feature, named by their cut."""
    return {str(cut): adapt(functools.partial(above, cut=cut)) for cut in cuts}


def frauds(n, seed=0):
    """Rare positives. The second feature is a segment."""
    random = np.random.default_rng(seed)
    y = random.random(n) < 0.1
    return np.c_[random.normal(2.5 * y), random.integers(2, size=n)], y


def card_of(X, y, unknown=False):
    card = PairedScorecard(["1.5", "2.5"], RATES)
    predictions = {name: X[:, 0] > float(name) for name in card.names}
    card.update_many(y, predictions, segment=X[:, 1], unknown=unknown)
    return card


def assert_same(card, expected):
    tables = (pd.DataFrame(each.table()).astype({"segment": str}) for each in (card, expected))
    pd.testing.assert_frame_equal(
        *(table.sort_values(["segment", "metric"], ignore_index=True) for table in tables)
    )


class TestMetrics:
    @pytest.mark.parametrize("options", [{"batch_size": 1}, {"batch_size": 500}, {"delay": 70}])
    def test_rows_batches_and_late_labels_give_the_card_of_their_predictions(self, options):
        X, y = frauds(1500)
        result = evaluate((X, y), cut_at(1.5, 2.5), metrics=RATES, by=1, **options)
        assert_same(result.scorecard, card_of(X, y))
        assert result.scorecard is result.model.scorecard
        assert (result.monitor.best, result.scorecard.best("recall")) == (None, "1.5")
        assert "precision" in repr(result)

    def test_pending_and_lost_labels_also_after_a_save(self):
        X, y = frauds(3000)
        ids = np.arange(3000)
        race = Comparison(cut_at(1.5, 2.5), delayed=True, metrics=RATES, by=1)
        race.predict(X, row_ids=ids)
        race.partial_fit(X[ids != 1000], y[ids != 1000], row_ids=ids[ids != 1000])
        race = pickle.loads(pickle.dumps(race))
        card = race.scorecard
        assert (card.best("recall"), card.best("recall", pending=False)) == (None, "1.5")
        assert card.states == race.monitor.states
        assert (card.n, card.pending) == (1000, 2000)
        race.stop_waiting()
        assert_same(card, card_of(X, y, unknown=ids == 1000))

    @pytest.mark.parametrize("delayed", [True, False])
    def test_corrections_change_the_winner_among_the_latest_rows_too(self, delayed):
        X, y = frauds(3000)
        ids = np.arange(3000)
        early = X[:, 0] > 2.5
        y = np.where(ids < 1000, y, X[:, 0] > 1.5)
        race = Comparison(cut_at(1.5, 2.5), delayed=delayed, metrics=RATES, by=1)
        if delayed:
            race.predict(X, row_ids=ids)
        race.partial_fit(X, early, row_ids=ids)
        assert race.monitor.best == race.scorecard.best("f1") == "2.5"

        race = pickle.loads(pickle.dumps(race))
        changed = early != y
        race.partial_fit(X[changed], y[changed], row_ids=ids[changed])
        assert_same(race.scorecard, card_of(X, y))
        assert race.monitor.best == race.scorecard.best("f1") == "1.5"
        assert race.scorecard.counts["corrected"] == changed.sum()

    def test_a_challenger_that_mostly_raises_wins_on_no_metric(self):
        race = Comparison({"bayes": GaussianNB(), **cut_at(3.5)}, metrics=["recall"])
        for seed in range(40):
            X, y = frauds(200, seed)
            X[0, 1] = np.nan if seed % 4 else 0
            with contextlib.suppress(ValueError):
                race.partial_fit(X, y, classes=[False, True])
        assert race.scorecard.interval("bayes", "3.5", "recall")[0] > 0
        assert (race.monitor.best, race.scorecard.best("recall")) == (None, None)
        assert sum(race.scorecard.states.values()) == 8000

    def test_with_groups_it_is_about_their_first_rows(self):
        X, y = frauds(3000)
        X[:, 1] = np.arange(3000) % 30
        result = evaluate((X, y), cut_at(1.5, 2.5), metrics=RATES, group=1, batch_size=500)
        assert result.scorecard.best("recall") is None
        for part in result.monitor, result.scorecard:
            assert "first row, of which there are 30." in " ".join(part.report().notes)

    def test_metrics_that_cannot_be_compared_are_named(self):
        learners = {"a": logistic(), "b": logistic()}
        card = Comparison(learners, metrics=["brier", "f1"]).scorecard
        assert card.metrics == ["f1"]
        assert "brier" in str(card)
        with pytest.raises(AttributeError, match="only these"):
            Comparison(learners, metrics=["brier"]).scorecard.report()
        with pytest.raises(AttributeError, match="without metrics="):
            Comparison(learners).scorecard.report()

    def test_one_that_version_2_saved_says_why_it_has_no_card(self):
        saved = Path(__file__).parent / "data" / "version_2" / "comparison_metrics.pickle.gz"
        race = pickle.loads(gzip.decompress(saved.read_bytes()))
        with pytest.raises(AttributeError, match="compared only risks"):
            race.scorecard.report()
