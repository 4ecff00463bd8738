"""Loss streams from real learners, in two halves: one to tune on and one to report on."""

import itertools
from pathlib import Path

import numpy as np
from river import compose, datasets, forest, linear_model, naive_bayes, neighbors, tree
from river import preprocessing as pre
from river.datasets import synth

CACHE = Path(__file__).parent / ".cache"
ROWS = 100_000


def scaled(learner):
    return compose.SelectType(int, float) | pre.StandardScaler() | learner


def logistic():
    return scaled(linear_model.LogisticRegression())


def linear():
    return scaled(linear_model.LinearRegression(intercept_lr=0.1))


def softmax():
    return scaled(linear_model.SoftmaxRegression())


def switch(first, second):
    return itertools.chain(first.take(5_000), second)


def zero_one(model, x, y):
    return float(model.predict_one(x) != y)


def brier(model, x, y):
    p = model.predict_proba_one(x)
    return (sum(v * v for v in p.values()) - 2 * p.get(y, 0) + 1) / 2 if p else 1.0


def absolute(cap):
    return lambda model, x, y: min(abs(model.predict_one(x) - y) / cap, 1.0)


def squared(cap):
    return lambda model, x, y: min((model.predict_one(x) - y) ** 2 / cap, 1.0)


Tree, Bayes = tree.HoeffdingTreeClassifier, naive_bayes.GaussianNB

# name: (data, learner, loss). No dataset or generator is in both halves.
TUNE = {
    "Bananas, tree, 0-1": (datasets.Bananas, Tree, zero_one),
    "Bananas, k-NN, Brier": (datasets.Bananas, neighbors.KNNClassifier, brier),
    "Segments, softmax, 0-1": (datasets.ImageSegments, softmax, zero_one),
    "Segments, Bayes, Brier": (datasets.ImageSegments, Bayes, brier),
    "SEA, logistic, 0-1": (lambda: synth.SEA(seed=1), logistic, zero_one),
    "noisy SEA, tree, Brier": (lambda: synth.SEA(noise=0.1, seed=2), Tree, brier),
    "STAGGER, tree, 0-1": (lambda: synth.STAGGER(seed=3), Tree, zero_one),
    "Waveform, softmax, 0-1": (lambda: synth.Waveform(seed=4), softmax, zero_one),
    "drifting Sine, tree, 0-1": (
        lambda: switch(synth.Sine(0, seed=5), synth.Sine(2, seed=6)),
        Tree,
        zero_one,
    ),
    "Chicks, linear, absolute": (datasets.ChickWeights, linear, absolute(100)),
    "WaterFlow, linear, absolute": (datasets.WaterFlow, linear, absolute(50)),
    "Planes2D, linear, squared": (lambda: synth.Planes2D(seed=7), linear, squared(50)),
}
REPORT = {
    "Phishing, logistic, 0-1": (datasets.Phishing, logistic, zero_one),
    "Phishing, forest, Brier": (datasets.Phishing, lambda: forest.ARFClassifier(seed=1), brier),
    "Shuttle, logistic, 0-1": (datasets.Shuttle, logistic, zero_one),
    "Shuttle, tree, Brier": (datasets.Shuttle, Tree, brier),
    "Agrawal, tree, 0-1": (lambda: synth.Agrawal(seed=8), Tree, zero_one),
    "LED, softmax, 0-1": (lambda: synth.LED(seed=9, noise_percentage=0.1), softmax, zero_one),
    "RandomRBF, tree, Brier": (lambda: synth.RandomRBF(10, 11), Tree, brier),
    "Mixed, logistic, Brier": (lambda: synth.Mixed(seed=12), logistic, brier),
    "drifting Hyperplane, logistic, 0-1": (
        lambda: synth.Hyperplane(seed=13, mag_change=0.001),
        logistic,
        zero_one,
    ),
    "Trump, linear, absolute": (datasets.TrumpApproval, linear, absolute(5)),
    "SP500, linear, squared": (datasets.SP500Stocks, linear, squared(10)),
    "drifting Friedman, linear, absolute": (
        lambda: synth.FriedmanDrift("gra", (5_000, 50_000), seed=14),
        linear,
        absolute(15),
    ),
}


def losses(name):
    """The predict-then-learn losses of one stream, in [0, 1]; computed without riskcert."""
    path = CACHE / f"{name}.npy"
    if not path.exists():
        data, learner, loss = (TUNE | REPORT)[name]
        model, values = learner(), []
        for x, y in itertools.islice(data(), ROWS):
            values.append(loss(model, x, y))
            model.learn_one(x, y)
        CACHE.mkdir(exist_ok=True)
        np.save(path, np.clip(values, 0, 1))
    return np.load(path)


def checkpoints(length):
    """Where a stream is read: each power of ten from 100, and its last row."""
    powers = [n for n in (100, 1_000, 10_000, 100_000) if 2 * n <= length]
    return [*powers, length]
