"""What the replay guard costs on honest streams with many natural repeats.

The model is a fixed rule behind a learner's interface, so its loss is the labels' noise.
"""

import warnings

import numpy as np

from riskcert import ReplayWarning, adapt, certify

ROWS = 60_000
SEEDS = 5
NOISES = (0.15, 0.02, 0.0)
BATCH = 1000


def categories(*sizes):
    return lambda g: np.column_stack([g.integers(size, size=ROWS) for size in sizes])


def census(g):
    columns = [(9, 2), (16, 1.2), (7, 1.3), (15, 0.6), (6, 1), (5, 2.7), (2, 1), (42, 3.5)]
    return np.column_stack([popular(size, skew)(g)[:, 0] for size, skew in columns])


def popular(items, skew):
    weights = np.arange(1, items + 1) ** -float(skew)
    return lambda g: g.choice(items, (ROWS, 1), p=weights / weights.sum())


def panel(members):
    return lambda g: g.normal(size=(members, 5))[np.arange(ROWS) % members]


def dated_panel(g):
    return np.column_stack([panel(2000)(g), np.arange(ROWS) // 2000])


STREAMS = {
    "900 combinations of categories": categories(30, 30),
    "3,000 combinations": categories(30, 10, 10),
    "30,000 combinations": categories(30, 10, 10, 10),
    "Census-like categories": census,
    "500 items, some popular": popular(500, 1.1),
    "20,000 items, some popular": popular(20_000, 1.1),
    "A panel of 200, polled in turn": panel(200),
    "A panel of 2,000": panel(2000),
    "A panel of 2,000, with the date": dated_panel,
}


def rule(X):
    return X[:, 0] % 2 >= 1


def widening(features, noise, seed):
    """The bound, and the bound with no guard."""
    g = np.random.default_rng(seed)
    X = features(g).astype(float)
    y = rule(X) ^ (g.random(ROWS) < noise)
    # A function of its own, or every run would count as training one and the same learner.
    model = certify(adapt(lambda X: rule(X), lambda X, y: None, task="classification"))
    with warnings.catch_warnings(action="ignore", category=ReplayWarning):
        for start in range(0, ROWS, BATCH):
            model.partial_fit(X[start : start + BATCH], y[start : start + BATCH])
        return model.monitor.upper, model.monitor.unguarded_upper


def tables(_):
    rows = [["60,000 honest rows", "Distinct", *(f"Noise of {noise:.0%}" for noise in NOISES)]]
    for name, features in STREAMS.items():
        distinct = len(np.unique(features(np.random.default_rng(0)), axis=0))
        cells = []
        for noise in NOISES:
            runs = [widening(features, noise, seed) for seed in range(SEEDS)]
            upper, unguarded = max(runs, key=lambda run: run[0] / run[1])
            cells.append(f"{upper / unguarded:.2f}× ({upper:.2g})")
        rows.append([name, f"{distinct:,}", *cells])
    return {"replay": rows}
