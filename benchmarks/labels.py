"""How many labels a budget saves, on frozen models and real data."""

import numpy as np
import peers
from river import datasets
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from riskcert.bounds import Anytime, Stats, weighted_loss
from riskcert.stream.budget import LabelBudget

SHARE, DELTA, SEEDS = 0.05, 0.05, range(8)
LABELS = np.array([1_000, 4_000, 20_000])
STEPS = np.geomspace(200, 400_000, 30).astype(int)  # where the bounds on uniform labels are read
HELD_OUT = ("Phishing", "Shuttle", "Digits")


def from_river(dataset):
    rows = list(dataset())
    return np.array([list(x.values()) for x, _ in rows], float), np.array([y for _, y in rows])


DATA = {
    "Bananas": lambda: from_river(datasets.Bananas),
    "Segments": lambda: from_river(datasets.ImageSegments),
    "Breast cancer": lambda: load_breast_cancer(return_X_y=True),
    "Phishing": lambda: from_river(datasets.Phishing),
    "Shuttle": lambda: from_river(datasets.Shuttle),
    "Digits": lambda: load_digits(return_X_y=True),
}
MODELS = {
    "logistic": lambda: make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "forest": lambda: RandomForestClassifier(random_state=0),
    "boosting": lambda: HistGradientBoostingClassifier(max_iter=50, random_state=0),
    "Bayes": GaussianNB,
}


def pool(data, model):
    """The confidences and 0-1 losses, on one half of the data, of a model fitted on the other."""
    X, y = DATA[data]()
    X, held_X, y, held_y = train_test_split(X, y, test_size=0.5, random_state=0)
    fitted = MODELS[model]().fit(X, y)
    return fitted.predict_proba(held_X).max(axis=1), 1.0 * (fitted.predict(held_X) != held_y)


def margins(bound, values, steps, least=None):
    """Every estimate here is unbiased, so equal mean margins are equal mean upper bounds."""
    sums = [field[steps - 1] for field in bound.scan(bound.start(), values)[1]]
    return bound.upper(Stats(steps, 0.0, state=sums, least_probability=least), DELTA)


def with_budget(confidences, losses, seed):
    """The margins, and the labels used, after the rows that `LABELS` pay for."""
    ends = (LABELS / SHARE).astype(int)
    rows = np.random.default_rng(seed).integers(len(losses), size=ends[-1])
    budget, batches = LabelBudget(SHARE, seed), []
    while budget.rows < len(rows):
        batch = rows[budget.rows : budget.rows + max(100, budget.rows // 50)]
        probability, guess, wanted = budget.ask_many(confidences[batch])
        for label in zip(confidences[batch[wanted]], losses[batch[wanted]], strict=True):
            budget.observe(*label)
        values = np.where(wanted, weighted_loss(losses[batch], probability, guess), guess)
        batches.append((values, probability, wanted))
    values, probability, wanted = map(np.concatenate, zip(*batches, strict=True))
    least = np.minimum.accumulate(probability)[ends - 1]
    return margins(budget.bound, values, ends, least), wanted.cumsum()[ends - 1]


def uniform(losses, seed):
    """Our margins and MAPIE's, at the better of two tunings, on labels drawn uniformly."""
    sample = np.random.default_rng(seed).choice(losses, STEPS[-1])
    theirs = np.minimum(*(peers.mapie_at(sample, STEPS, v_opt) for v_opt in (10, 100)))
    return margins(Anytime(), sample, STEPS), theirs - sample.cumsum()[STEPS - 1] / STEPS


def savings(confidences, losses):
    """The labels that uniform sampling needs for the budget's margin, over the budget's."""
    margin, used = np.mean([with_budget(confidences, losses, seed) for seed in SEEDS], axis=0)
    curves = np.mean([uniform(losses, seed) for seed in SEEDS], axis=0)
    needed = [np.interp(-np.log(margin), -np.log(curve), np.log(STEPS)) for curve in curves]
    return (np.exp(needed) / used).ravel()


def tables(images):
    def cells(ratios):
        return [f"{ratio:.2f}×" for ratio in ratios]

    names = [f"{peer}{n:,}" for peer in ("", "MAPIE, ") for n in LABELS]
    pairs, halves = [["Data, model", "Risk", *names]], {"Tuned on": [], "Held out": []}
    for data in DATA:
        for model in MODELS:
            confidences, losses = pool(data, model)
            ratios = savings(confidences, losses)
            halves["Held out" if data in HELD_OUT else "Tuned on"].append(ratios)
            name = f"{data}, {model}" + " (held out)" * (data in HELD_OUT)
            pairs.append([name, f"{losses.mean():.4f}", *cells(ratios)])
    halves["All"] = every = halves["Tuned on"] + halves["Held out"]
    summary = [["Pairs", *names]]
    for name, ratios in halves.items():
        summary.append([f"{name}, geometric mean", *cells(np.exp(np.log(ratios).mean(axis=0)))])
    summary.append(["Worst", *cells(np.min(every, axis=0))])
    return {"labels-summary": summary, "labels-pairs": pairs}
