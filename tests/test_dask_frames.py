"""Wrapped ``fit`` and `evaluate` on Dask frames."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from river import linear_model
from sklearn.linear_model import LogisticRegression, SGDClassifier, SGDRegressor
from sklearn.naive_bayes import GaussianNB
from support import losses_of

from riskcert import certify, evaluate, holdout
from riskcert.losses import Absolute

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.normal(size=(960, 6)), columns=list("abcdef"))
FRAME["y"] = np.where(FRAME.a + RANDOM.normal(0, 0.2, len(FRAME)) > 0, "yes", "no")
FEATURES = list("abcde")


@pytest.fixture(params=["in memory", "parquet"])
def lazy(request, tmp_path):
    frame = dd.from_pandas(FRAME, npartitions=6)
    if request.param == "parquet":  # where Dask reads a narrow selection in fewer partitions
        frame.to_parquet(tmp_path)
        frame = dd.read_parquet(tmp_path)
    return frame


@pytest.mark.parametrize("more", [{}, {"delay": 50}, {"max_rows": 500}], ids=str)
@pytest.mark.parametrize("kind", ["river", "sklearn", "frozen"])
def test_evaluate_gives_the_losses_of_the_same_frame_in_memory(lazy, kind, more):
    def run(frame):
        model = {
            "river": linear_model.LogisticRegression(),
            "sklearn": GaussianNB(),
            "frozen": LogisticRegression().fit(FRAME[FEATURES] + 0.1, FRAME.y),
        }[kind]
        y = frame["y"] == "yes" if kind == "river" else frame["y"]
        return evaluate((frame[FEATURES], y), model, history="all", **more).monitor

    ours, expected = run(lazy), run(FRAME)
    assert ours.n == expected.n > 400
    if kind == "sklearn" and "delay" in more:  # a batch is cut where a partition ends
        assert ours.empirical_risk == pytest.approx(expected.empirical_risk, abs=0.01)
    else:
        np.testing.assert_array_equal(losses_of(ours), losses_of(expected))


def test_fit_scores_each_row_once(lazy):
    model = certify(GaussianNB(), epochs=2, metrics=["recall"], positive="yes")
    model.fit(lazy[FEATURES], lazy["y"])
    assert model.monitor_.n == model.scorecard_.n == len(FRAME) - 32
    assert model.monitor_.upper < 0.15
    assert list(model.feature_names_in_) == FEATURES
    whole = GaussianNB().fit(FRAME[FEATURES], FRAME.y)
    np.testing.assert_allclose(model.estimator_.theta_, whole.theta_)
    with pytest.raises(ValueError, match="not held out"):
        holdout(model, lazy[FEATURES], lazy["y"])


def test_a_regressor_after_a_filter_that_empties_partitions(lazy):
    kept = lazy.map_partitions(lambda part: part[part.index >= 400])
    model = certify(SGDRegressor(), loss=Absolute(cap=3)).fit(kept[["b", "c"]], kept[["b"]])
    assert model.monitor_.n == 560 - 32
    assert model.estimator_.coef_[0] > 0.7


def test_labels_that_are_not_partitioned_alike_are_refused(lazy):
    for y in (FRAME.y, lazy["y"].repartition(npartitions=2)):
        with pytest.raises(ValueError, match="same partitions"):
            certify(SGDClassifier()).fit(lazy[FEATURES], y)
        with pytest.raises(ValueError, match="same partitions"):
            evaluate((lazy[FEATURES], y), SGDClassifier())
