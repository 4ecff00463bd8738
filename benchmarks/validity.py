"""How often each bound falls below the true risk, in each kind of ordinary use."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import peers
from river import base
from scipy import stats

import riskcert

RUNS, ROWS = 200, 2000
LOOKS = np.arange(20, ROWS + 1, 20)


class Run(NamedTuple):
    """The losses as they become known (NaN if never), our bound after each, and the true risk."""

    losses: np.ndarray
    ours: np.ndarray
    risk: np.ndarray | float
    chances: np.ndarray = np.ones(ROWS)


class Memoriser(base.Classifier):
    """Recalls the label of a row that it has learned, and says False to any other."""

    def __init__(self):
        self.labels = {}

    def learn_one(self, x, y):
        self.labels[x["value"]] = y

    def predict_proba_one(self, x):
        return {self.labels.get(x["value"], False): 1.0}


def says_no(X):
    return np.zeros(len(X), bool)


def monitored(random, risks):
    losses = (random.random(ROWS) < risks) * 1.0
    running = risks.cumsum() / np.arange(1, ROWS + 1)
    return Run(losses, riskcert.trajectory(losses)["anytime"], running)


def watching(random):
    return monitored(random, np.full(ROWS, 0.1))


def drift(random):
    return monitored(random, np.repeat([0.05, 0.4], ROWS // 2))


def replayed(random, order):
    values, labels = random.random(200).tolist(), (random.random(200) < 0.5).tolist()
    model, steps = riskcert.certify(Memoriser()), []
    for row in order:
        loss = model.predict_one({"value": values[row]}) != labels[row]
        model.learn_one({"value": values[row]}, labels[row])
        steps.append((loss, model.monitor.upper))
    return Run(*np.array(steps).T, 0.5)


def epochs(random):
    return replayed(random, np.concatenate([random.permutation(200) for _ in range(ROWS // 200)]))


def minibatches(random):
    batches = [random.choice(200, 20, replace=False) for _ in range(ROWS // 20)]
    return replayed(random, np.concatenate(batches))


def late_labels(random):
    values, errors = random.random(ROWS).tolist(), random.random(ROWS) < 0.2
    due = np.arange(ROWS) + 500 * errors
    model, served, steps = riskcert.certify(Memoriser(), delayed=True), 0, []
    for row in due.argsort(kind="stable").tolist():
        while served <= min(due[row], ROWS - 1):
            model.predict_one({"value": values[served]}, row_id=served)
            served += 1
        model.learn_one({"value": values[row]}, bool(errors[row]), row_id=row)
        steps.append((errors[row], model.monitor.upper))
    return Run(*np.array(steps).T, 0.2)


def selective_labels(random):
    """The half of the rows that gets few labels has nearly all of the errors."""
    is_hard = random.random(ROWS) < 0.5
    errors, chances = random.random(ROWS) < np.where(is_hard, 0.38, 0.02), 1 - 0.9 * is_hard
    losses = np.where(random.random(ROWS) < chances, errors, np.nan)
    monitor = riskcert.RiskMonitor(min_probability=chances.min())
    monitor.update_many(losses, probabilities=chances)
    return Run(losses, monitor.history()["anytime"], 0.2, chances)


def many_workers(random):
    """Twenty workers of unequal risk. One more is merged at each look."""
    risks = np.repeat(random.permutation(np.linspace(0, 0.4, 20)), ROWS // 20)
    run, monitors, ours = monitored(random, risks), [], np.ones(ROWS)
    for part in np.split(run.losses, 20):
        monitors.append(riskcert.RiskMonitor())
        monitors[-1].update_many(part)
        ours[len(part) * len(monitors) - 1] = riskcert.merge(monitors).upper
    return run._replace(ours=ours)


def corrected_labels(random):
    """Most errors look right at first. Their labels are corrected before the next look."""
    values, errors = random.random((ROWS, 1)), random.random(ROWS) < 0.2
    first = errors & (random.random(ROWS) < 0.3)
    model, ours = riskcert.certify(riskcert.adapt(says_no), delayed=True), np.ones(ROWS)
    for rows in np.split(np.arange(ROWS), len(LOOKS)):
        model.predict(values[rows], row_ids=rows)
        for labels in (first, errors):
            model.partial_fit(values[rows], labels[rows], row_ids=rows)
        ours[rows] = model.monitor.upper
    return Run(first * 1.0, ours, 0.2)


def grouped_rows(random):
    """Each of 100 users has a risk of their own, and the true risk is a new user's."""
    users = random.integers(100, size=ROWS)
    errors = random.random(ROWS) < random.beta(0.2, 0.8, 100)[users]
    model = riskcert.certify(riskcert.adapt(says_no), group=0)
    model.partial_fit(np.c_[users, random.random(ROWS)], errors)
    return Run(errors * 1.0, model.monitor.history()["anytime"], 0.2)


def split_log(random):
    """The positive rows of a log: first the file of those flagged, and then of those passed."""
    missed = np.sort(random.random(ROWS) < 0.2)
    files = [pd.DataFrame({"y": 1, "p": 1 - part}) for part in np.split(missed * 1, [sum(~missed)])]
    with warnings.catch_warnings(action="ignore"):  # that every prediction in one file is wrong
        parts = [riskcert.certify_log(file, label="y", prediction="p").monitor for file in files]
    return Run(missed * 1.0, np.full(ROWS, riskcert.merge(parts).upper), 0.2)


USES = {
    "Watching": watching,
    "Drift": drift,
    "Epochs": epochs,
    "Minibatches": minibatches,
    "Late labels": late_labels,
    "Selective labels": selective_labels,
    "Many workers": many_workers,
    "Corrected labels": corrected_labels,
    "Grouped rows": grouped_rows,
    "A split log": split_log,
}


def uppers(run, looks):
    """Each bound at each look."""
    is_known = ~np.isnan(run.losses)
    known, n = run.losses[is_known], is_known.cumsum()[looks - 1]
    errors = known.cumsum()[n - 1]
    return {
        "riskcert": run.ours[looks - 1],
        "Clopper-Pearson": stats.beta.isf(peers.DELTA, errors + 1, n - errors),
        "MAPIE": peers.mapie_at(known, n, 10),
        "vw-estimators": peers.vw_estimators(run.losses, looks, run.chances),
        "sequential-analysis": peers.sequential_analysis(known)[n - 1],
        "ville": peers.gaussian_mixture(known)[n - 1],
    }


def tables(images):
    rows = []
    for name, use in USES.items():
        looks = {many_workers: LOOKS[4::5], split_log: LOOKS[-1:]}.get(use, LOOKS)
        wrong, ends = [], []
        for seed in range(RUNS):
            with warnings.catch_warnings(action="ignore", category=riskcert.ReplayWarning):
                run = use(np.random.default_rng(seed))
            bounds, risk = uppers(run, looks), np.broadcast_to(run.risk, ROWS)[looks - 1]
            wrong.append([(upper < risk).any() for upper in bounds.values()])
            ends.append((risk[-1], run.ours[-1]))
        shares = (f"**{s:.1%}**" if s > peers.DELTA else f"{s:.1%}" for s in np.mean(wrong, axis=0))
        rows.append([name, *shares, "{:.3f}, {:.3f}".format(*np.median(ends, axis=0))])
    return {"validity": [["Use", *bounds, "At the end: true risk, our bound"], *rows]}
