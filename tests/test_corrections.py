"""A second label under a row's id, through the wrappers."""

import pickle

import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score
from support import Echo

from riskcert import Comparison, adapt, certify

RANDOM = np.random.default_rng(0)
FINAL = RANDOM.random(2000) < 0.2
X = RANDOM.normal(2.0 * FINAL)[:, None]
FLAGGED = X[:, 0] > 1.5
# Most missed frauds look honest at first, and some false alarms look like fraud.
FIRST = np.where(RANDOM.random(2000) < 0.7, FLAGGED, FINAL)
CHANGED = np.flatnonzero(FIRST != FINAL)
IDS = np.arange(2000)


def flags(X):
    return np.asarray(X)[:, 0] > 1.5


def flags_nothing(X):
    return np.zeros(len(X), bool)


def feed(model, rows, labels, one_by_one):
    if not one_by_one:
        return model.partial_fit(X[rows], labels[rows], row_ids=rows)
    for row in rows.tolist():
        model.learn_one(X[row], bool(labels[row]), row_id=row)


@pytest.mark.parametrize("delayed", [False, True])
@pytest.mark.parametrize("one_by_one", [False, True])
def test_the_figures_are_those_of_the_final_labels(delayed, one_by_one):
    model = certify(adapt(flags), delayed=delayed, metrics=["recall", "precision"])
    if delayed:
        model.predict(X, row_ids=IDS)
    feed(model, IDS, FIRST, one_by_one)
    assert model.monitor.gate(0.1)
    model = pickle.loads(pickle.dumps(model))
    feed(model, CHANGED, FINAL, one_by_one)

    assert model.monitor.empirical_risk == pytest.approx((FLAGGED != FINAL).mean())
    assert model.scorecard["recall"].value == pytest.approx(recall_score(FINAL, FLAGGED))
    assert model.scorecard["precision"].value == pytest.approx(precision_score(FINAL, FLAGGED))
    assert model.monitor.counts["corrected"] == len(CHANGED)
    assert sum(model.monitor.states.values()) == model.monitor.n == 2000
    assert not model.monitor.gate(0.1)


def test_a_correction_that_comes_before_an_earlier_label():
    model = certify(Echo(), delayed=True)
    for i in range(3):
        model.predict_one({"guess": 1, "i": i}, row_id=i)
    for i, label in [(1, 1), (1, 0), (2, 0), (2, 1), (2, 0), (0, 1)]:
        model.learn_one({"guess": 1, "i": i}, label, row_id=i)
    assert model.monitor.empirical_risk == pytest.approx(2 / 3)
    assert model.monitor.counts["corrected"] == 1  # the other ended as it began


def test_a_label_that_is_delivered_twice_changes_nothing():
    model = certify(adapt(flags), delayed=True)
    model.predict(X, row_ids=IDS)
    upper = model.partial_fit(X, FINAL, row_ids=IDS).monitor.upper
    assert model.partial_fit(X, FINAL, row_ids=IDS).monitor.gate(1).upper == upper


def test_past_the_memory_a_changed_label_is_overturned_and_the_state_is_bounded():
    model, sizes = certify(adapt(flags), delayed=True, memory=100, guard=False, history=200), []
    for rows in np.split(IDS, 20):
        model.predict(X[rows], row_ids=rows)
        model.partial_fit(X[rows], FIRST[rows], row_ids=rows)
        sizes.append(len(model.scorer.recorder.queue.to_state()["rows"]["key"]))
    assert max(sizes) <= 100 + 512
    model.partial_fit(X, FINAL, row_ids=IDS)
    counts = model.monitor.counts
    assert counts["overturned"] > 3 * counts["corrected"] > 0
    assert counts["overturned"] + counts["corrected"] == pytest.approx(len(CHANGED), abs=3)
    assert model.monitor.gate(1).upper > (FLAGGED != FINAL).mean()


def test_under_a_budget_a_correction_weighs_as_its_row_does():
    def run(first):
        model = certify(adapt(flags), label_budget=0.3, seed=0, metrics=["accuracy"])
        model.predict(X, row_ids=IDS)
        asked = IDS[model.wants_label(IDS)]
        model.partial_fit(X[asked], first[asked], row_ids=asked)
        return model.partial_fit(X[asked], FINAL[asked], row_ids=asked)

    corrected, direct = run(FIRST), run(FINAL)
    assert corrected.monitor.empirical_risk == pytest.approx(direct.monitor.empirical_risk)
    assert corrected.monitor.upper >= direct.monitor.upper - 1e-9
    assert corrected.scorecard["accuracy"].value == pytest.approx(
        direct.scorecard["accuracy"].value
    )


@pytest.mark.filterwarnings("ignore::riskcert.ReplayWarning")
def test_ids_that_each_batch_uses_again_are_not_corrections():
    model = certify(adapt(flags))
    coarse = X.round()
    for rows in np.split(IDS, 40):
        model.partial_fit(coarse[rows], FINAL[rows], row_ids=range(50))
    assert model.monitor.n == 2000
    assert model.monitor.empirical_risk == pytest.approx((flags(coarse) != FINAL).mean())


@pytest.mark.parametrize("delayed", [False, True])
def test_a_comparison_is_corrected_too(delayed):
    race = Comparison({"rule": adapt(flags), "none": adapt(flags_nothing)}, delayed=delayed)
    if delayed:
        race.predict(X, row_ids=IDS)
    race.partial_fit(X, FIRST, row_ids=IDS)
    race = pickle.loads(pickle.dumps(race))
    race.partial_fit(X[CHANGED], FINAL[CHANGED], row_ids=CHANGED)
    expected = (FLAGGED != FINAL).mean() - FINAL.mean()
    assert race.monitor.difference("rule", "none").empirical == pytest.approx(expected)
    assert race.monitor.counts["corrected"] == len(CHANGED)


def test_no_snapshot_rests_on_a_label_that_has_changed():
    model = certify(Echo(), snapshots=True)
    for i in range(1000):
        model.learn_one({"guess": 1, "i": i}, 1, row_id=i)
    assert model.best_snapshot() is not None
    model.learn_one({"guess": 1, "i": 900}, 0, row_id=900)
    assert model.best_snapshot() is None
