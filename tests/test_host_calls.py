"""A wrapped model is called as its user would call it."""

import dask.dataframe as dd
import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
from river import compose, linear_model, preprocessing
from sklearn.base import clone
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from riskcert import adapt, certify, evaluate, holdout

RANDOM = np.random.default_rng(0)
LOANS = pd.DataFrame(
    {
        "loan amount": RANDOM.normal(size=900),
        "age": RANDOM.normal(size=900),
        "town": pd.Categorical(RANDOM.choice(["a", "b", "c"], 900)),
        "branch": pd.Categorical(RANDOM.choice([10, 20], 900)),
    }
)
REPAID = (((LOANS["loan amount"] > 0) ^ (LOANS.town == "c")) | (LOANS.branch == 10)).to_numpy()


@pytest.mark.parametrize("columns", [["loan amount", "age"], list(LOANS)])
def test_dicts_reach_a_boosted_model_as_its_own_frame_would(columns):
    model = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1)
    model.fit(LOANS[columns][:600], REPAID[:600])
    expected = (model.predict(LOANS[columns][600:]) != REPAID[600:]).mean()
    rows = list(zip(LOANS[columns[::-1]][600:].to_dict("records"), REPAID[600:], strict=True))
    assert holdout(model, rows).empirical_risk == pytest.approx(expected)
    assert evaluate(rows, model, batch_size=7).monitor.empirical_risk == pytest.approx(expected)
    served = certify(adapt(model)).predict_one(rows[0][0] | {"age": None})
    assert served == model.predict(LOANS[columns][600:601].assign(age=np.nan))[0]
    with pytest.raises(ValueError, match="'age', and the row has no such feature"):
        holdout(model, [({"loan amount": 1.0, "years": 2.0}, True)])


def test_a_dask_join_keeps_each_row_with_its_label_and_group():
    rows = pd.DataFrame({"id": np.arange(600), "x": LOANS.age[:600]})
    labels = rows.assign(y=rows.x > 0, user=rows.x // 0.1).drop(columns="x")
    shuffled = labels.sample(frac=1, random_state=0).reset_index(drop=True)
    joined = dd.from_pandas(rows, npartitions=4).merge(dd.from_pandas(shuffled, npartitions=4))
    model = adapt(lambda X: np.asarray(X)[:, 0] > 0)
    assert holdout(model, joined[["x"]], joined.y).empirical_risk == 0
    grouped = holdout(model, joined[["x"]], joined.y, groups=joined.user)
    assert (grouped.empirical_risk, grouped.n) == (0, labels.user.nunique())


def test_a_weight_by_position():
    bare, wrapped = linear_model.LogisticRegression(), certify(linear_model.LogisticRegression())
    for model in (bare, wrapped):
        model.learn_one({"a": 1.0}, True, 2.0)
        model.learn_many(pd.DataFrame({"a": [1.0, -2.0]}), pd.Series([True, True]), 3.0)
    assert wrapped.model.weights == bare.weights
    with pytest.raises(TypeError, match="too many"):
        wrapped.learn_one({"a": 1.0}, True, 2.0, 3.0)


def test_a_clone_keeps_its_metadata_requests():
    X = RANDOM.normal(size=(200, 2))
    with sklearn.config_context(enable_metadata_routing=True):
        model = certify(SGDClassifier()).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=True)
        assert str(clone(model).get_metadata_routing()) == str(model.get_metadata_routing())
        params = {"sample_weight": np.ones(200)}
        scores = cross_val_score(make_pipeline(model), X, X[:, 0] > 0, params=params, cv=2)
    assert scores.min() > 0.7


def test_a_pipeline_with_its_own_predict_one_is_scored_by_that():
    class Contrary(compose.Pipeline):
        def predict_one(self, x):
            return not super().predict_one(x)

    model = certify(Contrary(preprocessing.StandardScaler(), linear_model.LogisticRegression()))
    for value in LOANS.age:
        assert model.predict_one({"a": value}) == model.model.predict_one({"a": value})
        model.learn_one({"a": value}, value > 0)
    assert model.monitor.empirical_risk > 0.9


def test_segments_by_several_features():
    model = certify(adapt(lambda X: X.age > 0), metrics=["accuracy"], by=["town", "branch"])
    model.partial_fit(LOANS, REPAID)
    right = pd.Series((LOANS.age > 0) == REPAID).groupby([LOANS.town, LOANS.branch]).mean()
    for segment, share in right.items():
        assert model.scorecard["accuracy", segment].value == pytest.approx(share)
