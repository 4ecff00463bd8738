"""Rows needed by snapshots, by the alarm and by paired comparison."""

import numpy as np
import peers
from joblib import Parallel, delayed
from river import drift, linear_model, naive_bayes, tree
from river.datasets import synth
from scipy.stats import gmean
from speed import logistic
from timing import met

import riskcert

LIMIT, SEEDS = 100_000, range(20)
Tree = tree.HoeffdingTreeClassifier
# name: (stream, learner, target, whether the schedule was tuned on other seeds of it)
CASES = {
    "SEA, logistic regression": (synth.SEA, logistic, 0.01, True),
    "Agrawal, Hoeffding tree": (synth.Agrawal, Tree, 0.06, True),
    "Sine, Hoeffding tree": (synth.Sine, Tree, 0.05, True),
    "Mixed, Hoeffding tree": (synth.Mixed, Tree, 0.08, True),
    "STAGGER, Hoeffding tree": (synth.STAGGER, Tree, 0.02, False),
    "Agrawal's function 1, Hoeffding tree": (
        lambda seed: synth.Agrawal(1, seed=seed),
        Tree,
        0.12,
        False,
    ),
    "Noisy SEA, naive Bayes, which learns at once": (
        lambda seed: synth.SEA(noise=0.1, seed=seed),
        naive_bayes.GaussianNB,
        0.18,
        False,
    ),
}


def first(reached):
    return int(reached.argmax()) + 1 if reached.any() else LIMIT


def rows_needed(name, seed):
    stream, learner, target, _ = CASES[name]
    frozen = riskcert.evaluate(
        stream(seed=seed), learner(), snapshots=True, stop_at=target, max_rows=LIMIT
    )
    model, losses = learner(), []
    rows = iter(stream(seed=seed))
    while len(losses) < LIMIT:
        for _ in range(max(len(losses), 2000)):
            x, y = next(rows)
            losses.append(float(model.predict_one(x) != y))
            model.learn_one(x, y)
        if reached := peers.mapie_reaches(np.array(losses), target):
            break
    return min(reached or LIMIT, LIMIT), frozen.rows


def snapshots():
    rows = [
        [
            "Stream and learner",
            "Target",
            "MAPIE's running bound",
            "Snapshots",
            "Ratio",
            "At least 2×",
            "Tuned on",
        ]
    ]
    for name, (_, _, target, tuned) in CASES.items():
        peer, ours = np.transpose(Parallel(2)(delayed(rows_needed)(name, seed) for seed in SEEDS))
        ratio = gmean(peer / ours)
        rows.append(
            [
                name,
                f"{target:.0%}",
                f"{np.median(peer):,.0f}",
                f"{np.median(ours):,.0f}",
                f"{ratio:.2f}×",
                met(ratio >= 2),
                "yes" if tuned else "no",
            ]
        )
    return rows


def alarm():
    def ours(losses):
        return first(riskcert.trajectory(losses, bounds=(), tolerance=0.01)["alarm"] > 0)

    def cumulative(losses):
        return first(1 - riskcert.trajectory(1 - losses, bounds="anytime")["anytime"] > 0.01)

    def adwin(losses):
        detector = drift.ADWIN()
        for n, loss in enumerate(losses.tolist(), 1):
            detector.update(loss)
            if detector.drift_detected and (n > 20_000 or len(losses) == 20_000):
                return n
        return LIMIT

    random = np.random.default_rng(0)
    rising = 1.0 * (
        random.random((400, 25_000)) < np.r_[np.full(20_000, 0.004), np.full(5000, 0.104)]
    )
    level = 1.0 * (random.random((400, 20_000)) < 0.01)
    rows = [["Detector", "Median delay, in rows", "Runs with a false alarm"]]
    for name, detect in (
        ("`RiskAlarm`", ours),
        ("The lower bound on R_n", cumulative),
        ("ADWIN", adwin),
    ):
        delay = np.median(list(map(detect, rising))) - 20_000
        rows.append(
            [name, f"{delay:,.0f}", f"{np.mean([detect(run) < LIMIT for run in level]):.1%}"]
        )
    return rows


def paired_rows(seed):
    learners = {"logistic": logistic(), "perceptron": linear_model.Perceptron()}
    race = riskcert.evaluate(
        synth.SEA(noise=0.1, seed=seed), learners, max_rows=10_000, delta=0.05
    ).model
    good, bad = (
        np.diff(m.monitor.history()["empirical_risk"] * np.arange(1, 10_001), prepend=0).round()
        for m in race.models.values()
    )
    upper, mirrored = (riskcert.trajectory(losses, 0.025)["anytime"] for losses in (good, 1 - bad))
    return first(race.monitor.history()["logistic - perceptron upper"] < 0), first(
        upper < 1 - mirrored
    )


def tables(images):
    together, apart = np.median(Parallel(2)(map(delayed(paired_rows), SEEDS)), axis=0)
    paired = [
        ["Paired", "Two separate bounds, δ/2 each"],
        [f"{together:,.0f} rows", f"{apart:,.0f} rows"],
    ]
    return {"snapshots": snapshots(), "alarm": alarm(), "paired": paired}
