import copy
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import (
    active,
    anomaly,
    checks,
    cluster,
    compose,
    datasets,
    dummy,
    evaluate,
    linear_model,
    metrics,
    multiclass,
    multioutput,
    naive_bayes,
    neighbors,
    preprocessing,
    time_series,
    tree,
)
from support import Echo, coin_flips, learn, logistic, losses_of

import riskcert
from riskcert import certify, losses

PHISHING = list(datasets.Phishing())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        certify(logistic(), "brier"),
        certify(tree.HoeffdingTreeClassifier(), snapshots=True),
        *(
            kind(**next(kind._unit_test_params()))
            for kind in (riskcert.river.CertifiedClassifier, riskcert.river.CertifiedRegressor)
        ),
    ],
    ids=str,
)
def test_rivers_own_checks(model):
    assert checks.check_estimator(model) is None


def test_a_fresh_tree_agrees_with_rivers_accuracy():
    model = certify(tree.HoeffdingTreeClassifier())
    accuracy = evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    assert model.monitor.empirical_risk == pytest.approx(1 - accuracy.get(), abs=1e-14)
    assert (model.monitor.n, model.monitor.counts) == (1249, {"unscored": 1})


@pytest.mark.parametrize("metric", [metrics.Accuracy, metrics.LogLoss])
@pytest.mark.parametrize("make", [logistic, tree.HoeffdingTreeClassifier, naive_bayes.GaussianNB])
def test_any_metric_goes_with_any_loss_and_with_weights(make, metric):
    def rows():
        return [(x, y, {"w": 1 + i % 3}) for i, (x, y) in enumerate(PHISHING[:300])]

    bare = evaluate.progressive_val_score(rows(), make(), metric()).get()
    for loss in ("zero_one", "brier"):
        served, alone = certify(make(), loss), certify(make(), loss)
        assert evaluate.progressive_val_score(rows(), served, metric()).get() == bare
        for x, y, kwargs in rows():
            alone.learn_one(x, y, **kwargs)
        assert served.monitor.row() == alone.monitor.row()
        assert "unmatched" not in served.monitor.counts


def test_weights_reach_the_learner_and_not_the_loss():
    wrapped, bare, errors = certify(logistic()), logistic(), []
    for x, y in PHISHING[:200]:
        errors.append(bare.predict_one(x) != y)
        bare.learn_one(x, y, w=1 + 4 * y)
        wrapped.learn_one(x, y, w=1 + 4 * y)
    assert wrapped.model[-1].weights == bare[-1].weights
    assert wrapped.monitor.empirical_risk == np.mean(errors)


@pytest.mark.parametrize("loss", ["zero_one", "brier"])
@pytest.mark.parametrize("method", ["predict_one", "predict_proba_one"])
def test_a_learner_whose_predictions_draw_random_numbers_is_left_as_unwrapped(method, loss):
    def make():
        engine = neighbors.SWINN(graph_k=3, warm_up=30, maxlen=100, seed=1)
        return neighbors.KNNClassifier(3, engine)

    bare, wrapped = make(), certify(make(), loss)
    for x, y in coin_flips(200):
        assert getattr(wrapped, method)(x) == getattr(bare, method)(x)
        bare.learn_one(x, y)
        wrapped.learn_one(x, y)


@pytest.mark.parametrize("options", [{}, {"loss": "brier"}, {"snapshots": True}])
def test_learn_during_predict_counts_each_row_once(options):
    model = certify(preprocessing.StandardScaler() | tree.HoeffdingTreeClassifier(), **options)
    with compose.learn_during_predict():
        evaluate.progressive_val_score(PHISHING, model, metrics.Accuracy())
    assert set(model.model[0].counts.values()) == {1250}


def test_an_edited_row_is_predicted_again():
    class FirstItem(Echo):
        def predict_one(self, x):
            return int(x["items"][0])

    model, x = certify(FirstItem()), {"items": np.array([0, 5])}
    model.predict_one(x)
    x["items"][0] = 1
    model.learn_one(x, 1)
    assert model.monitor.empirical_risk == 0


@pytest.mark.parametrize(
    "x", ["text", {1: 2.0}, {(1, 2): 3}, {"a": {1, 2}}, {"a": 10**30}, {"a": "\ud800"}]
)
def test_any_kind_of_row_is_accepted(x):
    assert learn(certify(dummy.PriorClassifier()), [(x, "a"), (x, "b")]).monitor.n == 1


@pytest.mark.parametrize("backend", [pd, pl])
@pytest.mark.parametrize("loss", [losses.ZeroOne(), losses.Brier()])
@pytest.mark.parametrize("serve", [None, "predict_many", "predict_proba_many"])
def test_a_batch_is_scored_by_the_model_before_it(backend, loss, serve):
    wrapped, bare, expected = certify(logistic(), loss), logistic(), []
    for start in range(0, 400, 50):
        rows = PHISHING[start : start + 50]
        predict = bare.predict_proba_one if loss.needs_probabilities else bare.predict_one
        expected += [loss(y, predict(x)) for x, y in rows]
        X, y = backend.DataFrame([x for x, _ in rows]), backend.Series([y for _, y in rows])
        if serve:
            getattr(wrapped, serve)(X)
        wrapped.learn_many(X, y)
        bare.learn_many(X, y)
    np.testing.assert_allclose(losses_of(wrapped.monitor), expected, atol=1e-8)
    assert not wrapped.monitor.counts


@pytest.mark.parametrize("backend", [pd, pl])
@pytest.mark.parametrize("loss", ["zero_one", "brier"])
@pytest.mark.parametrize("labels", [[3, 7], ["3", "7"], [False, True]])
def test_an_untrained_batch_is_unscored_and_labels_keep_their_type(backend, loss, labels):
    model = certify(naive_bayes.MultinomialNB(), loss)
    for size in (90, 91):
        model.learn_many(
            backend.DataFrame({"a": [size, 0], "b": [0, size]}), backend.Series(labels)
        )
    assert model.monitor.counts == {"unscored": 2}
    assert model.monitor.empirical_risk == pytest.approx(0, abs=1e-9)


def test_batches_that_river_cannot_take_are_named():
    with pytest.raises(AttributeError, match="has no learn_many"):
        certify(neighbors.KNNClassifier()).learn_many(pd.DataFrame({"a": [1]}), pd.Series([1]))
    with pytest.raises(TypeError, match="pandas or polars"):
        certify(logistic()).learn_many(np.ones((2, 2)), np.ones(2))


def test_clone_copy_and_mutate():
    model = learn(certify(logistic(), delta=0.1), PHISHING[:50])
    fresh = model.clone({"delta": 0.2, "model": {"LogisticRegression": {"l2": 1.0}}})
    assert (fresh.monitor.n, fresh.monitor.delta, fresh.model[-1].l2) == (0, 0.2, 1)
    assert not fresh.model[-1].weights
    for twin in (
        model.clone(include_attributes=True),
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
    ):
        assert twin.model[-1].weights == model.model[-1].weights
        assert learn(twin, PHISHING[50:60]).monitor.n == model.monitor.n + 10
    model.mutate({"model": {"LogisticRegression": {"l2": 0.5}}})
    assert model.model[-1].l2 == 0.5
    with pytest.raises(ValueError, match="delta cannot change"):
        model.mutate({"delta": 0.5})


@pytest.mark.parametrize(
    "lost", [{"guess": None}, {"guess": {}}, {"guess": math.nan}, {"crash": True}]
)
def test_no_prediction_is_unscored_at_first_and_later_the_worst_loss(lost):
    model = learn(certify(Echo()), [(lost, 1), ({"guess": 1}, 1), (lost, 1)])
    assert losses_of(model.monitor).tolist() == [0, 1]
    assert (model.model.seen, model.monitor.counts) == (3, {"unscored": 1, "no_prediction": 1})
    assert "counted as the worst loss: 1" in str(model.monitor.report())


def test_nan_probabilities_are_the_worst_loss():
    model = learn(
        certify(logistic(), "brier"), [({"a": math.nan}, True), *[({"a": 1.0}, True)] * 2]
    )
    assert model.monitor.counts == {"no_prediction": 2}
    assert losses_of(model.monitor).tolist() == [0.25, 1, 1]


def test_a_rejected_row_is_counted_and_not_scored():
    model = certify(Echo())
    with pytest.raises(RuntimeError, match="cannot learn"):
        model.learn_one({"guess": 0, "bad": True}, 1)
    assert (model.monitor.n, model.monitor.counts) == (0, {"rejected": 1})
    assert "cover only the others" in str(model.monitor.report())


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "label at row 2 is None"),
        (math.nan, "row 2 is nan"),
        (pd.NA, "row 2 is <NA>"),
        (9, "loss at row 2 is 9"),
    ],
)
def test_a_missing_label_or_a_bad_loss_changes_nothing(y, message):
    model = learn(certify(Echo(), lambda y, p: y - p, loss_range=(0, 2)), [({"guess": 0}, 2)])
    with pytest.raises(ValueError, match=message):
        model.learn_one({"guess": 0}, y)
    assert (model.model.seen, model.monitor.n, model.monitor.empirical_risk) == (1, 1, 2)


def test_a_capped_loss_is_reported_with_its_uncapped_mean():
    def make():
        return preprocessing.StandardScaler() | linear_model.LinearRegression(intercept_lr=0.1)

    model = certify(make(), losses.Absolute(cap=5))
    mae = evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE()).get()
    report = model.monitor.report()
    assert report.uncapped_mean == pytest.approx(mae)
    assert report.empirical_risk < mae
    assert f"Losses capped at 5: {report.counts['capped']}." in str(report)


def test_labels_that_a_binary_model_can_never_predict_get_one_warning():
    with pytest.warns(UserWarning, match="label -1 is always an error") as caught:
        learn(certify(logistic()), [(x, 1 if y else -1) for x, y in PHISHING])
    assert len(caught) == 1


def test_reading_at_every_step_changes_no_number():
    watched, unwatched = certify(logistic()), learn(certify(logistic()), PHISHING)
    uppers = [learn(watched, [row]).monitor.upper for row in PHISHING]
    np.testing.assert_array_equal(unwatched.monitor.history()["anytime"], uppers)


def test_a_misspelt_option_is_named():
    with pytest.raises(TypeError, match="did you mean snapshots="):
        certify(logistic(), snapshot=True)


def test_a_trained_learner_keeps_its_training():
    trained = learn(logistic(), PHISHING[:600])
    model = learn(certify(copy.deepcopy(trained)), PHISHING[600:])
    assert model.model[-1].weights == learn(trained, PHISHING[600:])[-1].weights
    assert model.monitor.n == 650


@pytest.mark.parametrize(
    ("model", "loss", "message"),
    [
        (time_series.HoltWinters(0.5), None, "bounded loss"),
        (preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(), None, "anomaly detector"),
        (multioutput.ClassifierChain(logistic()), None, "multi-output"),
        (active.EntropySampler(logistic()), None, "active learner"),
        (cluster.KMeans(), None, "neither"),
        (certify(logistic()), None, "already certified"),
        (linear_model.LogisticRegression, None, "not its class"),
        (object(), None, "not a river or scikit-learn"),
        (linear_model.LinearRegression(), None, r"certify\(model, loss=riskcert.losses.Absolute"),
        (multiclass.OneVsOneClassifier(logistic()), "brier", "no probabilities"),
    ],
)
def test_what_cannot_be_certified_is_named(model, loss, message):
    with pytest.raises((TypeError, ValueError), match=message):
        learn(certify(model, loss), PHISHING[:3])
