"""What a learner has learned follows it, and nothing else is doubted."""

import copy
import functools
import gc
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from river import compose, ensemble, multiclass, tree
from river import linear_model as online
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_digits, load_iris
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier, SGDRegressor
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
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


def wrapped():
    return certify(SGDClassifier("log_loss", random_state=0))


HOLDERS = {
    "pipeline": lambda: make_pipeline(StandardScaler(), wrapped()),
    "search": lambda: GridSearchCV(wrapped(), {"estimator__alpha": [1e-4]}, cv=2),
    "search over a pipeline": lambda: GridSearchCV(
        make_pipeline(StandardScaler(), wrapped()), {"standardscaler__with_std": [True]}, cv=2
    ),
    "bagging some columns": lambda: BaggingClassifier(wrapped(), 8, max_features=0.5),
    "voting": lambda: VotingClassifier(
        [("a", wrapped()), ("b", LogisticRegression())], voting="soft"
    ),
    "stacking": lambda: StackingClassifier([("a", wrapped())], cv=2),
    "one against the rest": lambda: OneVsRestClassifier(wrapped()),
    "calibrated": lambda: CalibratedClassifierCV(wrapped(), cv=2),
}


@pytest.mark.filterwarnings("ignore::riskcert.ReplayWarning")
@pytest.mark.parametrize("kind", HOLDERS)
def test_a_wrapper_inside_another_estimator_knows_its_rows(kind):
    model = HOLDERS[kind]().fit(X[:, :20], Y)
    order = np.random.default_rng(0).permutation(len(Y))
    for metrics in (None, ["roc_auc"]):
        with pytest.raises(ValueError, match="not held out"):
            holdout(model, X[order, :20], Y[order], metrics=metrics)
    assert holdout(model, X[order, :20], Y[order], guard=False).n == 300
    assert holdout(model, OTHER[:, :20], Y[order]).n == 300


@pytest.mark.filterwarnings("ignore::riskcert.ReplayWarning")
@pytest.mark.parametrize("kind", ["voting", "one against the rest"])
def test_labels_that_were_encoded_on_the_way_do_not_make_rows_coarse(kind):
    y = np.random.default_rng(0).choice(["a", "b", "c"], len(X))
    with pytest.raises(ValueError, match="not held out"):
        holdout(HOLDERS[kind]().fit(X, y), X, y)


def test_a_search_brings_its_rows_to_a_later_run():
    search = HOLDERS["search"]().fit(X, Y)
    with pytest.warns(ReplayWarning):
        assert evaluate((X[::-1], Y[::-1]), search).monitor.upper > 0.5


def test_holdout_leaves_nothing_pending_in_a_wrapper_inside():
    model = HOLDERS["pipeline"]().fit(X, Y)
    holdout(model, OTHER, Y[::-1])
    assert model[-1].monitor_.pending == 0


def test_a_wrapper_at_the_end_of_a_river_pipeline_knows_its_rows():
    model = learn(compose.Discard("v") | certify(nearest_neighbour()), ROWS)
    with pytest.raises(ValueError, match="not held out"):
        holdout(model, ROWS[::-1])
    assert holdout(model, coin_flips(100, seed=1)).n == 100


def test_a_transformed_target_does_not_make_old_rows_fresh():
    loss = riskcert.losses.Absolute(5)
    y = OTHER[:, 0] + 3
    model = TransformedTargetRegressor(certify(SGDRegressor(), loss), transformer=StandardScaler())
    model.fit(X[:, :5], y)
    with pytest.raises(ValueError, match="not held out"):
        holdout(model, X[:, :5], y, loss=loss)


def lookup(X, y, **options):
    table = {}
    model = adapt(
        lambda X: [table.get(tuple(x), False) for x in X.tolist()],
        lambda X, y: table.update(zip(map(tuple, X.tolist()), y.tolist(), strict=True)),
        task="classification",
    )
    return certify(model, **options).partial_fit(X, y)


def popular_items(generator, n):
    weights = np.arange(1, 20_001) ** -1.1
    return generator.choice(20_000, (n, 1), p=weights / weights.sum())


TABLES = {
    "floats": lambda g, n: g.random((n, 2)),
    "one flag": lambda g, n: g.integers(2, size=(n, 1)),
    "27 cells": lambda g, n: g.integers(3, size=(n, 3)),
    "900 cells": lambda g, n: g.integers(30, size=(n, 2)),
    "3,000 cells": lambda g, n: g.integers([30, 10, 10], size=(n, 3)),
    "popular items": popular_items,
    "mostly blank": lambda g, n: g.random((n, 2)) * (g.random((n, 1)) < 0.1),
    "duplicated": lambda g, n: g.random((n // 2, 2)).repeat(2, axis=0),
}
ORDERS = {
    "as drawn": lambda X, y: np.arange(len(y)),
    "by label": lambda X, y: np.argsort(y, kind="stable"),
    "by features": lambda X, y: np.lexsort(X.T),
    "by features, falling": lambda X, y: np.lexsort(X.T)[::-1],
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("noise", [0, 0.2])
@pytest.mark.parametrize("table", TABLES)
def test_an_honest_split_is_accepted_in_any_order_and_of_any_size(table, noise):
    generator = np.random.default_rng(0)
    X = TABLES[table](generator, 6000).astype(float)
    y = (X[:, 0] * 7 % 2 >= 1) ^ (generator.random(6000) < noise)
    model = lookup(X[:4000], y[:4000])
    for order in ORDERS.values():
        for size in (100, 2000):
            rows = 4000 + order(X[4000:][:size], y[4000:][:size])
            plain = holdout(model, X[rows], y[rows], guard=False)
            assert holdout(model, X[rows], y[rows]).upper >= plain.upper


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("load", [load_iris, load_digits])
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_split_of_a_real_table_is_accepted(load, shuffle):
    X, y = load(return_X_y=True)
    for train, test in StratifiedKFold(3, shuffle=shuffle, random_state=shuffle or None).split(
        X, y
    ):
        assert holdout(lookup(X[train], y[train]), X[test], y[test]).n >= 0.5 * len(test)


@pytest.mark.filterwarnings("ignore")
def test_a_whole_table_rests_on_the_part_that_was_not_learned():
    generator = np.random.default_rng(0)
    X = generator.integers(12, size=(6000, 4)).astype(float)
    y = generator.random(6000) < 0.5
    train = generator.permutation(6000)[:4500]
    model = lookup(X[train], y[train])
    result = holdout(model, X, y)
    assert result.n == len({*map(tuple, X)} - {*map(tuple, X[train])})
    assert holdout(model, X, y, guard=False).upper < 0.3 < 0.5 < result.upper


def test_rows_that_only_wait_for_their_labels_are_still_held_out():
    model = certify(SGDClassifier(), delayed=True).partial_fit(OTHER, Y, classes=[False, True])
    model.predict(X)
    model.partial_fit(X[200:], Y[200:])  # they are learned, and held back by the first 200
    assert holdout(model, X[:200][::-1], Y[:200][::-1]).n == 200
    with pytest.raises(ValueError, match="not held out"):
        holdout(model, X[200:], Y[200:])
    with model.unscored():
        model.partial_fit(X[:200], Y[:200])
    with pytest.raises(ValueError, match="not held out"):
        holdout(model, X[:200], Y[:200])


def test_a_wrapper_that_is_dropped_with_rows_in_its_buffer_has_still_taught_them():
    learner = nearest_neighbour()
    learn(certify(learner), ROWS)
    gc.collect()
    with pytest.raises(ValueError, match="not held out"):
        holdout(learner, ROWS[-3:])


def test_kept_results_on_one_learner_share_its_rows():
    learner = online.LogisticRegression()
    evaluate(coin_flips(20_000), learner)  # their fingerprints take 260 kB
    tracemalloc.start()
    kept = [evaluate(coin_flips(20, seed), learner) for seed in range(1, 41)]
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert used < 40 * 100_000
    assert {result.monitor.row()["new_rows"] for result in kept} == {20}
    learn(kept[0].model, coin_flips(20, 40))
    assert kept[0].monitor.row()["new_rows"] == 20
