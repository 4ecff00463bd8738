"""``metrics=`` and ``by=`` in the wrappers, `evaluate` and `holdout`."""

import csv
import pickle
from operator import itemgetter

import numpy as np
import pandas as pd
import pytest
from river import compose, naive_bayes, time_series
from river import linear_model as online
from sklearn import metrics as reference
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier, SGDRegressor
from sklearn.naive_bayes import GaussianNB

from riskcert import ReplayWarning, adapt, certify, evaluate, holdout
from riskcert.losses import Squared

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"u": RANDOM.normal(size=1200), "v": RANDOM.normal(size=1200)})
X["zone"] = RANDOM.integers(2, size=len(X))
TARGET = (X.u + RANDOM.normal(0, 0.4, len(X))).to_numpy()
Y = TARGET > 0.3
WORDS = np.array(["low", "mid", "high"])[np.digitize(TARGET, [-0.5, 0.5])]
METRICS = {
    "recall": reference.recall_score,
    "precision": reference.precision_score,
    "f1": reference.f1_score,
}
HOSTS = ["river", "river frames", "sklearn", "adapted", "frozen"]
BATCHES = [slice(at, at + 20) for at in range(0, len(X), 20)]


class Counted:
    """A learner that counts the rows that it predicts."""

    def __init__(self):
        self.weights, self.predicted = np.array([1.0, 0.5, 0.0]), 0

    def predict(self, X):
        self.predicted += len(X)
        return np.asarray(X) @ self.weights > 0.3

    def learn(self, X, y):
        self.weights[1] *= 0.9


class Driver:
    """One way to predict and to teach slices of the table, for every host."""

    def __init__(self, host, **options):
        own = Counted()
        bare = {
            "sklearn": SGDClassifier("log_loss", random_state=0).fit(X[:50] + 0.01, Y[:50]),
            "adapted": adapt(own, own.learn),
            "frozen": adapt(own),
        }.get(host, online.LogisticRegression())
        self.host, self.model = (
            host,
            certify(bare, **{"metrics": list(METRICS), "by": "zone"} | options),
        )

    def predict(self, rows):
        ids = list(range(len(X)))[rows]
        if self.host == "river":
            pairs = zip(X[rows].to_dict("records"), ids, strict=True)
            return [self.model.predict_one(x, row_id=at) for x, at in pairs]
        method = self.model.predict_many if self.host == "river frames" else self.model.predict
        return list(method(X[rows], row_ids=ids))

    def learn(self, rows, names=True):
        ids = np.arange(len(X))[rows].tolist()
        if self.host == "river":
            for x, at in zip(X.iloc[ids].to_dict("records"), ids, strict=True):
                self.model.learn_one(x, bool(Y[at]), row_id=at if names else None)
        elif ids:
            method = (
                self.model.learn_many if self.host == "river frames" else self.model.partial_fit
            )
            method(X.iloc[ids], pd.Series(Y).iloc[ids], row_ids=ids if names else None)


def assert_values(card, served):
    served = np.array(served)
    for name, score in METRICS.items():
        assert card[name].value == pytest.approx(score(Y, served))
        for zone in (0, 1):
            line = card[name, zone]
            assert line.value == pytest.approx(score(Y[X.zone == zone], served[X.zone == zone]))
            assert line.lower < line.value < line.upper


@pytest.mark.parametrize("host", HOSTS)
def test_the_card_scores_the_served_predictions_and_is_saved(host):
    driver, served = Driver(host), []
    steps = [slice(at, at + 1) for at in range(len(X))] if host == "river" else BATCHES
    for at, rows in enumerate(steps):
        served += driver.predict(rows)
        driver.learn(rows)
        if at == 30:
            driver.model = pickle.loads(pickle.dumps(driver.model))
    assert_values(driver.model.scorecard, served)
    if host in ("adapted", "frozen"):
        assert driver.model.model.source.predicted == len(X)


@pytest.mark.parametrize("host", HOSTS)
def test_late_labels_and_a_save_while_they_wait(host):
    driver, served = Driver(host, delayed=True), []
    for at, rows in enumerate(BATCHES):
        served += driver.predict(rows)
        if at >= 3:
            driver.learn(BATCHES[at - 3])
        if at == 30:
            driver.model = pickle.loads(pickle.dumps(driver.model))
    assert driver.model.scorecard.pending == 60
    driver.learn(slice(-60, None))
    assert_values(driver.model.scorecard, served)


@pytest.mark.parametrize("host", HOSTS)
def test_labels_that_are_lost_on_errors_do_not_flatter_a_line(host):
    driver, served = Driver(host, delayed=True, max_delay=100), []
    for rows in BATCHES:
        served += driver.predict(rows)
        driver.learn(np.arange(len(X))[rows][Y[rows] == served[rows]])
    driver.model.stop_waiting()
    for name, score in METRICS.items():
        line = driver.model.scorecard[name]
        assert line.lower <= score(Y, served) <= line.upper


@pytest.mark.parametrize("host", HOSTS)
def test_under_a_budget(host):
    driver, served = Driver(host, label_budget=0.4, seed=0), []
    for rows in BATCHES:
        served += driver.predict(rows)
        ids = np.arange(len(X))[rows]
        driver.learn(ids[driver.model.wants_label(ids)])
    card = driver.model.scorecard
    assert (card.n, card.pending) == (len(X), 0)
    for name, score in METRICS.items():
        assert card[name].lower <= score(Y, served) <= card[name].upper
        assert card[name].upper - card[name].lower < 0.6


@pytest.mark.parametrize("host", HOSTS)
def test_epochs_do_not_narrow_a_line(host):
    driver = Driver(host)
    for rows in BATCHES[:20]:
        driver.learn(rows, names=False)
    first = driver.model.scorecard.table()
    with pytest.warns(ReplayWarning):
        driver.learn(np.tile(np.arange(400), 3), names=False)
    for model in (driver.model, pickle.loads(pickle.dumps(driver.model))):
        now = model.scorecard.table()
        assert np.all(np.array(now["lower"]) <= np.array(first["lower"]) + 1e-9)
        assert np.all(np.array(now["upper"]) >= np.array(first["upper"]) - 1e-9)


def learner(host):
    return {"river": naive_bayes.GaussianNB(), "sklearn": GaussianNB(), "frozen": None}[host]


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("host", ["river", "sklearn", "frozen"])
@pytest.mark.parametrize(
    "more", [{}, {"delay": 30}, {"batch_size": 50}, {"label_budget": 0.5}], ids=str
)
def test_evaluate_with_words_for_classes(host, more):
    model = learner(host) or LogisticRegression().fit(X[:100] + 0.01, WORDS[:100])
    result = evaluate(
        (X[:500], WORDS[:500]), model, metrics=["recall", "macro_f1"], by="zone", **more
    )
    card = result.scorecard
    assert card.n == result.monitor.n > 400
    assert card["recall", "high"].lower > 0.2
    assert card["recall", "mid", 1].n < card["recall", "mid"].n
    assert 0.5 < card["macro_f1"].value < 0.9


@pytest.mark.parametrize("host", ["river", "sklearn", "frozen"])
def test_evaluate_stops_once_recall_is_certified(host):
    y = np.where(X.u > 0, "fraud", "fine")
    model = learner(host) or LogisticRegression().fit(X[:100] + 0.01, y[:100])
    result = evaluate((X, y), model, metrics=["recall"], positive="fraud", stop_at="recall >= 0.8")
    assert result.reached
    assert result.rows < 600
    assert result.scorecard["recall"].lower >= 0.8
    assert "was certified" in repr(result)
    assert not evaluate(
        (X[:40], y[:40]),
        result.model.clone() if host == "river" else model,
        **({} if host == "river" else {"metrics": ["recall"], "positive": "fraud"}),
        stop_at="recall >= 0.8",
    ).reached


@pytest.mark.parametrize("host", ["river", "sklearn", "adapted"])
def test_auc_of_a_learner_points_to_snapshots_and_holdout(host):
    own = SGDClassifier("log_loss")
    model = learner(host) if host != "adapted" else adapt(own, own.partial_fit)
    with pytest.raises(ValueError, match=r"(?s)snapshot.*holdout|holdout.*snapshot"):
        certify(model, metrics=["roc_auc"])


@pytest.mark.parametrize("positive", ["a", "b"])
@pytest.mark.parametrize("kind", [LogisticRegression, SGDClassifier])
def test_auc_of_a_frozen_model(kind, positive):
    y = np.where(Y, "b", "a")
    model = kind(random_state=0).fit(X[:200], y[:200])
    auc = reference.roc_auc_score(y[200:], model.decision_function(X[200:]))
    options = {"metrics": ["roc_auc"], "positive": positive}
    for card in (
        holdout(model, X[200:], y[200:], **options),
        evaluate((X[200:], y[200:]), FrozenEstimator(model), **options).scorecard,
    ):
        assert card["roc_auc"].value == pytest.approx(auc, abs=0.01)
        assert auc - 0.1 < card["roc_auc"].lower < auc


def test_auc_and_a_threshold_for_a_river_snapshot():
    best = evaluate((X[:600], Y[:600]), online.LogisticRegression(), snapshots=True).snapshot
    result = holdout(best.model, X[600:], Y[600:], metrics=["roc_auc", "recall"], by="zone")
    scores = np.array([best.model.predict_proba_one(x)[True] for x in X[600:].to_dict("records")])
    assert result["roc_auc"].value == pytest.approx(reference.roc_auc_score(Y[600:], scores))
    assert result["recall", 1].n == (Y[600:] & (X.zone[600:] == 1)).sum()
    assert 0.03 < np.mean(scores[~Y[600:]] > result.choose_threshold(max_fpr=0.1)) < 0.1


def regressor(host):
    return {
        "river": online.LinearRegression(),
        "sklearn": SGDRegressor(random_state=0),
        "frozen": LinearRegression().fit(X[:50] + 0.01, TARGET[:50]),
        "function": adapt(itemgetter("u")),
        "forecaster": time_series.SNARIMAX(1, 0, 0),
    }[host]


@pytest.mark.parametrize("host", ["river", "sklearn", "frozen", "function", "forecaster"])
def test_quantiles_need_no_loss_and_rmse_borrows_the_cap(host, tmp_path):
    log = tmp_path / "run.csv"
    result = evaluate((X, TARGET), regressor(host), metrics=["p50", "p90"], by="zone", log=log)
    card = pickle.loads(pickle.dumps(result.model)).scorecard
    assert result.monitor is None
    assert 0.15 < card["p50"].lower < card["p50"].upper < card["p90", 1].upper < 1.5
    assert pd.read_csv(log).query("metric == 'p90' and segment == 1").upper.iloc[
        -1
    ] == pytest.approx(card["p90", 1].upper)
    assert evaluate((X, TARGET), regressor(host), metrics=["p50"], stop_at="p50 <= 0.8").reached

    result = evaluate((X, TARGET), regressor(host), loss=Squared(cap=9), metrics=["rmse"])
    assert result.scorecard["rmse"].value == pytest.approx(result.monitor.empirical_risk**0.5)


def test_holdout_takes_a_wrappers_own_metrics():
    model = certify(SGDRegressor(), metrics=["p90"], by="zone").fit(X[:600], TARGET[:600])
    result = holdout(model, X[600:], TARGET[600:])
    errors = abs(model.estimator_.predict(X[600:]) - TARGET[600:])
    assert result["p90"].lower < np.quantile(errors, 0.9) < result["p90"].upper
    assert result["p90", 0].n == (X.zone[600:] == 0).sum()


def test_holdout_sees_runs_of_errors_with_no_loss():
    with pytest.warns(UserWarning, match="serial dependence"):
        holdout(adapt(lambda X: X["u"]), X, X.u + np.sin(np.arange(len(X)) / 50), metrics=["p90"])


def test_segments_that_read_alike_stay_apart_in_logs(tmp_path):
    records = []
    model = certify(
        compose.Discard("zone") | online.LogisticRegression(),
        metrics=["accuracy"],
        by="zone",
        log=[tmp_path / "run.csv", records.append],
    )
    for at, (u, y) in enumerate(zip(X.u[:90], Y, strict=False)):
        model.learn_one({"u": u, "zone": 1 if at % 3 else "1"}, y)
    model.flush()
    with open(tmp_path / "run.scorecard.csv") as file:
        last = [line for line in csv.DictReader(file) if line["step"] == "90"]
    assert len({line["segment"] for line in last}) == 3
    assert sorted(int(line["n"]) for line in last) == [30, 60, 90]


def test_each_learner_in_a_race_has_its_card():
    learners = {"river": naive_bayes.GaussianNB(), "sklearn": GaussianNB()}
    race = evaluate((X[:300], WORDS[:300]), learners, metrics=["recall"], by="zone").model
    assert all(model.scorecard["recall", "low"].value > 0.6 for model in race.models.values())


def test_a_frozen_model_may_meet_a_class_that_it_never_learned():
    model = LogisticRegression().fit(X[WORDS != "mid"] + 0.01, WORDS[WORDS != "mid"])
    for card in (
        evaluate((X, WORDS), model, metrics=["recall"]).scorecard,
        holdout(model, X, WORDS, metrics=["recall"]),
    ):
        assert card["recall", "mid"].value == 0
    served = certify(adapt(model), metrics=["accuracy"]).partial_fit(X, WORDS)
    assert served.scorecard["accuracy"].value == pytest.approx(model.score(X, WORDS))
