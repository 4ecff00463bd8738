"""What a learner has learned follows it, and nothing else is doubted."""

import copy
import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from river import compose, ensemble, multiclass, tree
from river import linear_model as online
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import as_table, coin_flips, learn, nearest_neighbour

import riskcert
from riskcert import Comparison, ReplayWarning, adapt, certify, evaluate, holdout

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(300, 500)), RANDOM.random(300) < 0.5
OTHER = RANDOM.normal(size=(300, 500))
ROWS = coin_flips(300)


class Memoriser:
    """Has no error on rows that it has learned, and a risk of 1/2 on new ones."""

    def __init__(self):
        self.known = {}

    def predict(self, X):
        return np.array([self.known.get(x[0], False) for x in np.asarray(X).tolist()])

    def learn(self, X, y):
        self.known |= zip(np.asarray(X)[:, 0].tolist(), np.asarray(y).tolist(), strict=True)


class Holder:
    def __init__(self, model):
        self.model = model

    def predict(self, X):
        return self.model.predict(X)


@functools.cache
def trained():
    return evaluate((X, Y), SGDClassifier(random_state=0), snapshots=True).model


def through(model, X):
    return model.predict(X)


DERIVED = {
    "the wrapper": lambda w: w,
    "its estimator": lambda w: w.estimator_,
    "a deep copy": copy.deepcopy,
    "a pickle": lambda w: pickle.loads(pickle.dumps(w)).estimator_,
    "wrapped again": lambda w: certify(w.estimator_),
    "frozen": lambda w: FrozenEstimator(w.estimator_),
    "in a pipeline": lambda w: make_pipeline("passthrough", w.estimator_),
    "calibrated": lambda w: CalibratedClassifierCV(FrozenEstimator(w.estimator_)).fit(OTHER, Y),
    "adapted": lambda w: adapt(w.estimator_),
    "adapted, wrapper and all": lambda w: adapt(copy.deepcopy(w)),
    "its method": lambda w: adapt(w.estimator_.predict),
    "a closure": lambda w: adapt(lambda X: w.estimator_.predict(X)),
    "a partial": lambda w: adapt(functools.partial(through, w.estimator_)),
    "an attribute": lambda w: adapt(Holder(w.estimator_)),
    "a member of a race": lambda w: Comparison({"a": w.estimator_, "b": SGDClassifier()}).models[
        "a"
    ],
    "evaluated frozen": lambda w: evaluate((OTHER, Y[::-1]), FrozenEstimator(w.estimator_)).model,
}


@pytest.mark.parametrize("kind", DERIVED)
def test_learned_rows_are_not_held_out(kind):
    model = DERIVED[kind](trained())
    with pytest.raises(ValueError, match="not held out"):
        holdout(model, X, Y)
    with pytest.raises(ValueError, match="not held out"):
        holdout(model, X * 1.01, Y)
    assert holdout(model, -X, ~Y).n == 300


@pytest.mark.parametrize("kind", ["its estimator", "frozen", "a closure", "an attribute"])
def test_learned_rows_do_not_narrow_a_later_run(kind):
    with pytest.warns(ReplayWarning):
        assert evaluate((X, Y), DERIVED[kind](trained())).monitor.upper > 0.5


def test_a_race_allows_for_what_one_learner_knew():
    with pytest.warns(ReplayWarning):
        race = evaluate(
            (X, Y), {"old": FrozenEstimator(trained().estimator_), "new": SGDClassifier()}
        )
    assert race.monitor.best is None


def test_a_cell_run_again_with_new_functions():
    net = Memoriser()

    def cell():
        return evaluate((X, Y), adapt(lambda X: net.predict(X), lambda X, y: net.learn(X, y)))

    cell()
    with pytest.warns(ReplayWarning):
        again = cell().monitor
    assert (again.empirical_risk, again.upper) == (0, 1)


@pytest.mark.parametrize("host", ["river", "sklearn", "adapted"])
def test_a_snapshot_knows_its_rows(host):
    net = Memoriser()
    learners = {
        "river": nearest_neighbour(),
        "sklearn": SGDClassifier(),
        "adapted": adapt(net, net.learn),
    }
    best = evaluate(ROWS, learners[host], snapshots=True).snapshot
    with pytest.raises(ValueError, match="not held out"):
        holdout(best.model, ROWS[:100])
    assert holdout(best.model, coin_flips(100, seed=1)).n == 100


def test_rivers_copies_know_their_rows():
    model = learn(certify(nearest_neighbour()), ROWS)
    race = Comparison({"a": model.model, "b": nearest_neighbour()})
    closure = adapt(lambda X: [model.model.predict_one({"u": u, "v": v}) for u, v in X])
    for twin in (
        model.clone(include_attributes=True),
        race.models["a"],
        compose.Discard("w") | model.model,
    ):
        with pytest.raises(ValueError, match="not held out"):
            holdout(twin, ROWS)
    assert holdout(race.models["b"], ROWS).n == holdout(model.clone(), ROWS).n == 300
    assert holdout(closure, coin_flips(100, seed=1)).n == 100


def test_a_leaf_model_brings_its_rows_along():
    rows, loss = [(x, float(y)) for x, y in ROWS], riskcert.losses.Absolute(1)
    leaf = evaluate(rows, online.LinearRegression(), loss=loss).model.model
    with pytest.warns(ReplayWarning):
        evaluate(rows, tree.HoeffdingTreeRegressor(leaf_model=leaf), loss=loss)


@pytest.mark.parametrize(
    "ensemble_of",
    [ensemble.BaggingClassifier, ensemble.SRPClassifier, multiclass.OneVsRestClassifier],
)
def test_a_pattern_that_is_only_cloned_teaches_nothing(ensemble_of):
    pattern = online.LogisticRegression()
    for model in (pattern, ensemble_of(pattern), ensemble_of(pattern)):
        monitor = evaluate(ROWS, model).monitor
        assert monitor.row()["new_rows"] == monitor.n >= 299


def test_a_frozen_step_may_be_shared_by_many_fits():
    step = FrozenEstimator(StandardScaler().fit(OTHER))
    models = [certify(make_pipeline(step, SGDClassifier())) for _ in range(2)]
    for model in (*models, models[0]):
        assert model.fit(X, Y).monitor_.row()["new_rows"] == 268


def test_a_step_that_learned_the_labels_brings_its_rows_along():
    first = certify(
        make_pipeline(SelectFromModel(SGDClassifier(), threshold=0), SGDClassifier())
    ).fit(X, Y)
    with pytest.warns(ReplayWarning):
        evaluate((X, Y), make_pipeline(first.estimator_[0], SGDClassifier()))


def test_rows_that_a_frozen_model_only_scored_are_still_held_out():
    fitted = LogisticRegression().fit(OTHER, Y)
    rule = adapt(lambda X: fitted.predict(X))
    for model in (fitted, adapt(fitted), rule):
        race = evaluate((X, Y), {"frozen": model, "learner": SGDClassifier()}).model
        wrapper = evaluate((X, Y), model).model
        assert evaluate((X, Y), model).monitor.row()["new_rows"] == 300
        for each in (model, wrapper, race.models["frozen"]):
            assert holdout(each, X, Y).n == 300


def test_snapshots_of_a_frozen_model_teach_it_nothing():
    model = adapt(LogisticRegression().fit(OTHER, Y))
    assert evaluate((X, Y), model, snapshots=True).snapshot is not None
    assert holdout(model, X, Y).n == 300


def test_a_learner_on_top_of_a_frozen_model_does_not_teach_it():
    base, top = LogisticRegression().fit(OTHER, Y), Memoriser()
    stacked = adapt(
        lambda X: top.predict(base.predict_proba(X)),
        lambda X, y: top.learn(base.predict_proba(X), y),
    )
    evaluate((X, Y), {"base": adapt(base), "stacked": stacked})
    assert holdout(base, X, Y).n == 300


def test_a_champion_that_its_challenger_trains_is_refused():
    net = Memoriser()
    with pytest.raises(ValueError, match="would not stay frozen"):
        Comparison({"new": adapt(net, lambda X, y: net.learn(X, y)), "old": adapt(net)})


def test_a_frozen_view_of_a_model_that_another_wrapper_trains():
    net = Memoriser()
    learner, view = certify(adapt(net, net.learn)), certify(adapt(net))
    learner.partial_fit(X, Y)
    with pytest.warns(ReplayWarning):
        view.partial_fit(X, Y)
    assert view.monitor.upper > 0.5


def test_rows_are_known_in_any_form():
    table, y = as_table(ROWS)
    frame = pd.DataFrame({"u": table[:, 0], "flag": table[:, 1] > 0.5})
    model = evaluate(list(zip(frame.to_dict("records"), y, strict=True)), SGDClassifier()).model
    with pytest.raises(ValueError, match="not held out"), pytest.warns(match="feature names"):
        holdout(model, frame, y)


def test_training_rows_are_known_in_a_table_of_objects():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"amount": generator.random(500), "flag": generator.random(500) < 0.5})
    y = generator.integers(0, 2, 500)
    model = certify(SGDClassifier()).partial_fit(X.to_numpy(float), y, classes=[0, 1])
    with pytest.raises(ValueError, match="not held out"):
        holdout(model, X.to_numpy(), y)
