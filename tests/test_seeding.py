import pytest
from river import (
    compat,
    compose,
    datasets,
    drift,
    ensemble,
    facto,
    forest,
    linear_model,
    optim,
    preprocessing,
    tree,
)
from river.feature_extraction import RBFSampler
from sklearn.linear_model import SGDClassifier

from riskcert.experiments import compare
from riskcert.experiments.seeding import seeded_clone

ROWS = list(datasets.Phishing().take(60))


def noisy():
    return linear_model.LogisticRegression(initializer=optim.initializers.Normal())


def sampler():
    return RBFSampler(n_components=3)


MODELS = {
    "default initialiser": facto.FMClassifier,
    "given initialiser": noisy,
    "union": lambda: (sampler() + sampler()) | linear_model.LogisticRegression(),
    "product": lambda: (sampler() * compose.Select("https")) | linear_model.LogisticRegression(),
    "list of members": lambda: ensemble.StackingClassifier([noisy(), noisy()], noisy()),
    "forest": lambda: forest.ARFClassifier(n_models=3, grace_period=10),
    "detector": lambda: drift.DriftRetrainingClassifier(
        noisy(), drift.DummyDriftDetector("random", t_0=10, w=5, dynamic_cloning=True), False
    ),
    "hasher": lambda: preprocessing.FeatureHasher(n_features=4) | linear_model.LogisticRegression(),
    "scikit-learn within": lambda: compat.convert_sklearn_to_river(
        SGDClassifier(loss="log_loss"), classes=[False, True]
    ),
}


def answers(model):
    return [(model.predict_proba_one(x), model.learn_one(x, y))[0] for x, y in ROWS]


@pytest.mark.parametrize("name", MODELS)
def test_a_seed_fixes_every_answer(name):
    model = MODELS[name]()
    first = answers(seeded_clone(model, 3))
    assert first == answers(seeded_clone(model, 3)) == answers(seeded_clone(MODELS[name](), 3))


def test_like_parts_differ_and_a_given_seed_stays():
    union = seeded_clone(sampler() + sampler() + RBFSampler(seed=99), 5)
    first, second, third = (part.seed for part in union.transformers.values())
    assert (first, third) == (5, 99)
    assert second not in (None, 5)
    assert answers(seeded_clone(noisy(), 1)) != answers(seeded_clone(noisy(), 2))


def test_the_copy_is_untrained():
    model = preprocessing.StandardScaler() | tree.HoeffdingTreeClassifier()
    fresh = answers(model)
    assert answers(seeded_clone(model, 0)) == fresh


def test_an_experiment_repeats():
    learners, streams = {"fm": facto.FMClassifier()}, {"p": datasets.Phishing()}
    first, second = (compare(learners, streams, ["anytime"], seeds=2, n=200) for _ in range(2))
    assert list(first.margins["margin"]) == list(second.margins["margin"])
