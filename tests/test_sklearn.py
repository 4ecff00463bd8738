import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import linear_model, multiclass, naive_bayes
from sklearn.base import clone
from sklearn.cluster import MiniBatchKMeans
from sklearn.datasets import load_digits, make_regression
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.utils import estimator_checks
from support import losses_of

from riskcert import certify, losses

X, Y = load_digits(return_X_y=True)
DIGITS = np.arange(10)
CAPPED = losses.Absolute(50)


def sgd(**options):
    return linear_model.SGDClassifier(random_state=0, **options)


def failures(estimator):
    results = estimator_checks.check_estimator(estimator, on_fail=None)
    return {result["check_name"] for result in results if result["status"] == "failed"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("bare", "loss"),
    [
        (linear_model.SGDClassifier(), None),
        (naive_bayes.GaussianNB(), "brier"),
        (naive_bayes.MultinomialNB(), None),
        (multiclass.OneVsRestClassifier(linear_model.Perceptron()), None),
        (make_pipeline(StandardScaler(), linear_model.SGDClassifier()), None),
        (linear_model.SGDRegressor(), CAPPED),
        (MLPRegressor(hidden_layer_sizes=(3,)), CAPPED),
    ],
    ids=str,
)
def test_scikit_learns_own_checks(bare, loss):
    failed = failures(certify(bare, loss))
    assert not failed or failed <= failures(bare)
    estimator_checks.check_dataframe_column_names_consistency("wrapper", certify(bare, loss))


@pytest.mark.parametrize(
    "bare",
    [
        *(sgd(), sgd(average=True), linear_model.Perceptron(), MLPClassifier((8,), random_state=0)),
        *(naive_bayes.GaussianNB(), naive_bayes.BernoulliNB(), naive_bayes.ComplementNB()),
        *(multiclass.OneVsRestClassifier(sgd()), multiclass.OneVsOneClassifier(sgd())),
    ],
    ids=str,
)
@pytest.mark.parametrize("classes", [2, 10])
def test_each_batch_is_scored_by_the_model_before_it(bare, classes):
    wrapped, twin, expected, y = certify(bare), clone(bare), [], Y % classes
    for rows in np.split(np.arange(500), 5):
        if rows[0]:
            expected += list(twin.predict(X[rows]) != y[rows])
        twin.partial_fit(X[rows], y[rows], classes=DIGITS[:classes])
        wrapped.partial_fit(X[rows], y[rows], classes=DIGITS[:classes])
    np.testing.assert_array_equal(losses_of(wrapped.monitor_), expected)
    assert wrapped.monitor_.counts == {"unscored": 100}
    np.testing.assert_array_equal(wrapped.predict(X), twin.predict(X))
    assert not hasattr(bare, "classes_")


def test_a_regressor_with_weights():
    features, target = make_regression(400, 5, noise=5, random_state=0)
    bare, weights = linear_model.SGDRegressor(random_state=0), np.arange(200) % 3
    wrapped = certify(bare, CAPPED)
    for model in (wrapped, bare):
        model.partial_fit(features[:200], target[:200], sample_weight=weights)
    errors = abs(bare.predict(features[200:]) - target[200:])
    report = wrapped.partial_fit(
        features[200:], target[200:], sample_weight=weights
    ).monitor_.report()
    assert report.empirical_risk == pytest.approx(np.minimum(errors, 50).mean())
    assert (report.counts["capped"], report.uncapped_mean) == (
        (errors > 50).sum(),
        pytest.approx(errors.mean()),
    )


@pytest.mark.parametrize(
    "form",
    [
        pd.DataFrame,
        pl.DataFrame,
        sparse.csr_matrix,
        sparse.coo_array,
        np.ndarray.tolist,
        np.float32,
    ],
)
def test_every_form_of_input_gives_the_same_certificate(form):
    expected = certify(naive_bayes.MultinomialNB()).fit(X, Y).monitor_.row()
    assert (
        certify(naive_bayes.MultinomialNB()).fit(form(X), pd.Series(Y)).monitor_.row() == expected
    )


def test_a_column_shaped_y_is_one_label_a_row():
    with pytest.warns(UserWarning, match="column-vector"):
        model = certify(sgd()).fit(X, Y[:, None])
    assert model.monitor_.row() == certify(sgd()).fit(X, Y).monitor_.row()


def test_pipelines_score_before_any_step_has_seen_the_batch():
    wrapped = certify(make_pipeline(Normalizer(), "passthrough", StandardScaler(), sgd()))
    scaler, model, expected = StandardScaler(), sgd(), []
    for rows in np.split(np.arange(500), 5):
        unit = Normalizer().transform(X[rows])
        if rows[0]:
            expected += list(model.predict(scaler.transform(unit)) != Y[rows])
        model.partial_fit(scaler.partial_fit(unit).transform(unit), Y[rows], classes=DIGITS)
        wrapped.partial_fit(X[rows], Y[rows], classes=DIGITS)
    np.testing.assert_array_equal(losses_of(wrapped.monitor_), expected)


def test_hashing_and_naive_bayes_on_text():
    texts = [f"{'buy pills' if i % 2 else 'lunch today'} {i}" for i in range(300)]
    pipeline = make_pipeline(
        HashingVectorizer(n_features=256, alternate_sign=False), naive_bayes.MultinomialNB()
    )
    model = certify(pipeline, "brier").fit(texts, ["ham", "spam"] * 150)
    assert model.monitor_.n == 268
    assert model.monitor_.upper < 0.05


def test_a_frozen_step_stays_frozen():
    scaler = StandardScaler().fit(X[:50])
    certify(make_pipeline(FrozenEstimator(scaler), sgd())).fit(X[50:], Y[50:])
    assert scaler.n_samples_seen_ == 50


def test_partial_fit_keeps_earlier_training_and_fit_does_not():
    trained = sgd().fit(X[:900], Y[:900])
    model = certify(trained)
    np.testing.assert_array_equal(model.predict(X), trained.predict(X))
    model.partial_fit(X[900:], Y[900:])
    assert model.monitor_.empirical_risk == pytest.approx(1 - trained.score(X[900:], Y[900:]))
    np.testing.assert_array_equal(
        model.estimator_.coef_, copy.deepcopy(trained).partial_fit(X[900:], Y[900:]).coef_
    )
    assert model.fit(X, Y).monitor_.row() == certify(sgd()).fit(X, Y).monitor_.row()


def test_fit_shuffles_and_scores_only_the_first_epoch():
    order = np.argsort(Y)
    once, thrice = (certify(sgd(), epochs=epochs).fit(X[order], Y[order]) for epochs in (1, 3))
    assert once.monitor_.empirical_risk < 0.35
    assert thrice.monitor_.row() | {"unscored": 32} == once.monitor_.row()
    assert thrice.monitor_.counts == {"unscored": 32 + 2 * len(Y)}
    assert thrice.estimator_.t_ == 3 * len(Y) + 1


def test_only_the_rows_that_cannot_be_predicted_get_the_worst_loss():
    model = certify(naive_bayes.CategoricalNB(), guard=False).partial_fit(
        [[0], [1]], [0, 1], classes=[0, 1]
    )
    model.partial_fit([[0], [5], [1], [1]], [0, 0, 1, 1])
    assert losses_of(model.monitor_).tolist() == [0, 1, 0, 0]
    assert model.monitor_.counts["no_prediction"] == 1


def test_a_failed_update_records_nothing_and_a_failed_first_call_can_be_repeated():
    model, broken = certify(sgd()), np.where(np.arange(64) == 0, np.nan, X[:10])
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X[:10], Y[:10])
    model.partial_fit(X[:10], Y[:10], classes=DIGITS)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(broken, Y[:10])
    assert (model.monitor_.n, model.monitor_.counts) == (0, {"rejected": 20, "unscored": 10})


@pytest.mark.parametrize("y", [[1, None], [1, np.nan], ["a", np.nan], pd.array([1, None])])
def test_a_missing_label_changes_nothing(y):
    model = certify(sgd()).partial_fit(X[:10], Y[:10], classes=DIGITS)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="label at row 12"):
        model.partial_fit(X[10:12], y)
    assert pickle.dumps(model) == before


def test_set_params_reaches_the_estimator_in_training():
    model = certify(sgd()).partial_fit(X[:10], Y[:10], classes=DIGITS)
    assert model.set_params(estimator__alpha=0.5).estimator_.alpha == 0.5
    assert model.monitor is model.monitor_


def test_grid_search_and_pickle():
    search = GridSearchCV(certify(sgd()), {"estimator__alpha": [1e-4, 1e3]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"estimator__alpha": 1e-4}
    assert pickle.loads(pickle.dumps(search.best_estimator_)).monitor_.n == len(Y) - 32


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (linear_model.LogisticRegression(), {}, "cannot learn incrementally"),
        (MLPClassifier(solver="lbfgs"), {}, "cannot learn incrementally"),
        (make_pipeline(PCA(), sgd()), {}, "step PCA cannot learn incrementally"),
        (FrozenEstimator(sgd().fit(X[:50], Y[:50])), {}, "frozen"),
        (MiniBatchKMeans(), {}, "not a classifier or a regressor"),
        (linear_model.SGDOneClassSVM(), {}, "anomaly detector"),
        (MultiOutputClassifier(sgd()), {}, "multi-output"),
        (linear_model.SGDRegressor(), {}, r"Absolute\(cap=10\)"),
        (sgd(), {"loss": "brier"}, "no predict_proba"),
        (sgd(), {"delta": 5}, "delta must be"),
    ],
)
def test_what_cannot_be_certified_is_named_at_once(model, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        certify(model, **options)
