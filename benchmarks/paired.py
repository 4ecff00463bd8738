"""Rows to a verdict on a metric: a paired scorecard against two separate scorecards.

The paired bound's constants were chosen on scikit-learn's synthetic data, and on none of these.
"""

import numpy as np
from river import datasets
from scorecard import arrays, boosted, logistic, odd_digits
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from timing import met

from riskcert import PairedScorecard, Scorecard

DELTA = 0.05
TARGETS = {"recall": 4, "precision": 3, "f1": 2}
RUNS = 5
# The cards are read after every 15% more rows.
LOOKS = np.unique(np.geomspace(30, 2_000_000, 80).astype(int))


def tree():
    return DecisionTreeClassifier(max_depth=5, random_state=0)


def forest():
    return RandomForestClassifier(30, random_state=0)


def neighbours():
    return make_pipeline(StandardScaler(), KNeighborsClassifier())


def window_segments():
    features, labels = arrays(datasets.ImageSegments())
    return features, labels == "window"


def first_yeast_class():
    features, labels = arrays(datasets.Yeast())
    return features, np.array([label["Class1"] for label in labels])


PAIRS = {
    "Phishing, logistic and boosted": (lambda: arrays(datasets.Phishing()), logistic, boosted),
    "Phishing, tree and forest": (lambda: arrays(datasets.Phishing()), tree, forest),
    "Bananas, tree and boosted": (lambda: arrays(datasets.Bananas()), tree, boosted),
    "Bananas, neighbours and forest": (lambda: arrays(datasets.Bananas()), neighbours, forest),
    "Odd digits, logistic and boosted": (odd_digits, logistic, boosted),
    "Breast cancer, logistic and tree": (
        lambda: load_breast_cancer(return_X_y=True),
        logistic,
        tree,
    ),
    "Image segments, tree and forest": (window_segments, tree, forest),
    "Yeast, logistic and boosted": (first_yeast_class, logistic, boosted),
}


def predicted(data, *learners):
    """Labels and each frozen model's predictions, on the rows that they were not fitted to."""
    features, labels = data()
    order = np.random.default_rng(0).permutation(len(labels))
    fitting, rest = np.split(order, [len(order) // 3])
    models = [learner().fit(features[fitting], labels[fitting]) for learner in learners]
    return np.array([labels[rest], *(model.predict(features[rest]) for model in models)], int)


def blocks(columns, seed):
    """Rows drawn with replacement, from one look to the next."""
    random = np.random.default_rng(seed)
    for size in np.diff(LOOKS, prepend=0):
        yield columns[:, random.integers(columns.shape[1], size=size)]


def rows_together(columns, metric, seed):
    card = PairedScorecard("ab", [metric], DELTA)
    for y, a, b in blocks(columns, seed):
        card.update_many(y, {"a": a, "b": b})
        if card.best(metric):
            return card.n
    return np.inf


def rows_apart(columns, metric, seed):
    cards = [Scorecard([metric], DELTA / 2, history=False) for _ in "ab"]
    for y, *predictions in blocks(columns, seed):
        for card, prediction in zip(cards, predictions, strict=True):
            card.update_many(y, prediction)
        a, b = (card[metric] for card in cards)
        if a.lower > b.upper or b.lower > a.upper:
            return cards[0].n
    return np.inf


def tables(images):
    table = [["Data and models", "Recall", "Precision", "F1"]]
    gains = {metric: [] for metric in TARGETS}
    for name, pair in PAIRS.items():
        columns = predicted(*pair)
        cells = []
        for metric in TARGETS:
            apart = np.median([rows_apart(columns, metric, seed) for seed in range(RUNS)])
            if np.isinf(apart):
                cells.append(f"separate intervals need over {LOOKS[-1]:,}")
                continue
            together = np.median([rows_together(columns, metric, seed) for seed in range(RUNS)])
            gains[metric].append(apart / together)
            cells.append(f"{together:,.0f} against {apart:,.0f}: {apart / together:.1f}×")
        table.append([name, *cells])
    medians = {metric: np.median(gains[metric]) for metric in TARGETS}
    table.append(["Median", *(f"{gain:.1f}×" for gain in medians.values())])
    table.append(["Target", *(f"{t}×: {met(medians[m] >= t)}" for m, t in TARGETS.items())])
    return {"paired-metrics": table}
