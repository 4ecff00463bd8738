import pickle

import numpy as np
import pandas as pd
import pytest
from river import dummy, feature_extraction, linear_model, optim, stats
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import GaussianNB
from support import Echo, as_table, coin_flips, learn, logistic

from riskcert import Comparison, ReplayWarning, adapt, evaluate, losses
from riskcert.experiments import GaussianClasses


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
