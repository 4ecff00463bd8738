"""The scorecard against intervals that may not be watched, and against peers with none.

No constant of the scorecard was fitted to these data; its prior comes from Bernoulli sums.
"""

import functools
import pickle

import numpy as np
import pandas as pd
import ville
from fairlearn.metrics import MetricFrame
from mapie.risk_control import BinaryClassificationController
from river import datasets
from river import metrics as river_metrics
from river.datasets import synth
from scipy import stats
from sklearn import datasets as sklearn_datasets
from sklearn import metrics as sklearn_metrics
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import met, seconds, show

from riskcert import Scorecard, losses
from riskcert.scorecard import held_out

DELTA = 0.05
FOUR = ["recall", "precision", "f1", "accuracy"]


def arrays(stream, rows=30_000):
    features, labels = zip(*stream.take(rows), strict=True)
    return pd.DataFrame(features).to_numpy(float), np.array(labels)


def odd_digits():
    features, labels = sklearn_datasets.load_digits(return_X_y=True)
    return features, labels % 2


def rare_class():
    return sklearn_datasets.make_classification(100_000, weights=[0.99], random_state=1)


def logistic():
    return make_pipeline(StandardScaler(), LogisticRegression())


def boosted():
    return HistGradientBoostingClassifier(max_iter=30, random_state=0)


CLASSIFIERS = {
    "Phishing, logistic": (lambda: arrays(datasets.Phishing()), logistic),
    "Odd digits, logistic": (odd_digits, logistic),
    "Bananas, boosted": (lambda: arrays(datasets.Bananas()), boosted),
    "Shuttle, logistic": (lambda: arrays(datasets.Shuttle(), 50_000), logistic),
    "Agrawal, logistic": (lambda: arrays(synth.Agrawal(2, seed=1, perturbation=0.1)), logistic),
    "RandomRBF, boosted": (lambda: arrays(synth.RandomRBF(3, 4)), boosted),
    "Hyperplane, logistic": (lambda: arrays(synth.Hyperplane(seed=5)), logistic),
    "1.5% positives, boosted": (rare_class, boosted),
}


@functools.cache
def scored(name):
    """Labels and scores of a frozen model, on the rows that it was not fitted to."""
    data, learner = CLASSIFIERS[name]
    features, labels = data()
    order = np.random.default_rng(0).permutation(len(labels))
    fitting, rest = np.split(order, [len(order) // 5])
    model = learner().fit(features[fitting], labels[fitting])
    return labels[rest].astype(int), model.predict_proba(features[rest])[:, 1]


def width(metric, y, score):
    card = Scorecard([metric], DELTA, frozen=True)
    card.update_many(y, score=score)
    return card[metric].upper - card[metric].lower


def clopper_pearson(y, score):
    low, high = stats.binomtest(int((score[y == 1] > 0.5).sum()), int(y.sum())).proportion_ci()
    return high - low


def bootstrap(y, score):
    shares = np.bincount(2 * y + (score > 0.5), minlength=4) / len(y)
    _, false, missed, hits = np.random.default_rng(0).multinomial(len(y), shares, 20_000).T
    return np.ptp(np.quantile(2 * hits / (2 * hits + false + missed), [DELTA / 2, 1 - DELTA / 2]))


def delong(y, score):
    ranks, variance = stats.rankdata(score), 0.0
    for own in y == 1, y == 0:
        placements = (ranks[own] - stats.rankdata(score[own])) / (~own).sum()
        variance += placements.var(ddof=1) / own.sum()
    return 2 * stats.norm.isf(DELTA / 2) * np.sqrt(variance)


def widths():
    peers = {"recall": clopper_pearson, "f1": bootstrap, "roc_auc": delong}
    table = [["Data", "Rows", "Positives", "AUC", "Recall", "F1", "ROC AUC"]]
    ratios = []
    for name in CLASSIFIERS:
        y, score = scored(name)
        ratios.append([width(metric, y, score) / peer(y, score) for metric, peer in peers.items()])
        auc = f"{sklearn_metrics.roc_auc_score(y, score):.3f}"
        table.append([name, f"{len(y):,}", f"{y.sum():,}", auc, *(f"{r:.2f}×" for r in ratios[-1])])
    means, targets = stats.gmean(ratios), (1.8, 1.8, 2.2)
    verdicts = (f"{t}×: {met(mean <= t)}" for mean, t in zip(means, targets, strict=True))
    table.append(["Geometric mean", "", "", "", *(f"{mean:.2f}×" for mean in means)])
    return [*table, ["Target", "", "", "", *verdicts]]


def error_samples():
    features, labels = sklearn_datasets.make_friedman1(1_100_000, noise=1, random_state=2)
    model = Ridge().fit(features[:2000], labels[:2000])
    yield "Friedman, ridge", abs(labels - model.predict(features))[2000:]
    rng = np.random.default_rng(3)
    yield "Student's t, 2 degrees", abs(rng.standard_t(2, 1_100_000))
    yield "Log-normal", rng.lognormal(5, 2, 1_100_000)


def quantiles():
    """The excess level is the share of errors between the true p99 and the bound on it."""
    table = [["Errors", "Any drift", "`frozen=True`", "ville (i.i.d.)", "At most half ville's"]]
    for name, errors in error_samples():
        seen, fresh = errors[:100_000], errors[100_000:]
        bounds = []
        for frozen in False, True:
            card = Scorecard(["p99"], DELTA, frozen=frozen)
            card.update_many(seen, np.zeros(len(seen)))
            bounds.append(card["p99"].upper)
        bounds.append(np.ravel(ville.QuantileCS(0.99, DELTA).fit(seen).upper_)[-1])
        excess = [(fresh <= bound).mean() - 0.99 for bound in bounds]
        table.append([name, *(f"{e:.4f}" for e in excess), met(excess[0] <= excess[2] / 2)])
    return table


def mapie_recall(y, score, rate):
    controller = BinaryClassificationController(
        lambda x: np.column_stack([1 - x[:, 0], x[:, 0]]), "fpr", rate, 1 - DELTA
    )
    threshold = controller.calibrate(score[:, None], y).best_predict_param
    return 0.0 if threshold is None else (score[y == 1] >= threshold).mean()


def thresholds():
    rates = 0.01, 0.05, 0.2
    table = [["Data", *(f"FPR ≤ {rate}: ours, MAPIE" for rate in rates), "At least MAPIE's"]]
    for name in CLASSIFIERS:
        y, score = (column[:5000] for column in scored(name))
        card = held_out(["recall"], y, score=score, delta=DELTA)
        ours = [(score[y == 1] > card.choose_threshold(max_fpr=rate)).mean() for rate in rates]
        theirs = [mapie_recall(y, score, rate) for rate in rates]
        cells = (f"{a:.3f}, {b:.3f}" for a, b in zip(ours, theirs, strict=True))
        table.append([name, *cells, met(np.greater_equal(ours, theirs).all())])
    return table


def few_labels():
    """Every flagged row is reviewed, and 1% of the rest."""
    y, score = (np.resize(column, 1_000_000) for column in scored("1.5% positives, boosted"))
    rng = np.random.default_rng(4)
    at = rng.integers(len(y), size=len(y))
    y, score = y[at], score[at]
    chance = np.where(score > 0.5, 1.0, 0.01)
    labels = np.where(rng.random(len(y)) < chance, y, np.nan)
    few, every = Scorecard(FOUR, min_probability=0.01), Scorecard(FOUR)
    few.update_many(labels, score=score, probability=chance)
    every.update_many(y, score=score)
    header = ["Metric", f"{np.isfinite(labels).sum():,} labels", f"All {len(y):,}"]
    return [header, *([name, few[name].interval, every[name].interval] for name in FOUR)]


def filled(metrics, *columns, **named):
    card = Scorecard(metrics, frozen="roc_auc" in metrics)
    card.update_many(*columns, **named)
    card.table()
    return card


def speed():
    rng, size = np.random.default_rng(5), 1_000_000
    y = rng.random(size) < 0.3
    score = rng.normal(size=size) + 2 * y - 1
    flagged, segment = score > 0, rng.integers(20, size=size)
    pairs = list(zip(y[:100_000].tolist(), flagged[:100_000].tolist(), strict=True))

    def singly(metric, read=lambda metric: None, rows=pairs):
        for label, answer in rows:
            metric.update(label, answer)
            read(metric)

    def rivers():
        m = river_metrics
        return m.Recall() + m.Precision() + m.F1() + m.Accuracy()

    def fairlearn():
        functions = {name: getattr(sklearn_metrics, f"{name}_score") for name in FOUR}
        at = slice(100_000)
        MetricFrame(
            metrics=functions, y_true=y[at], y_pred=flagged[at], sensitive_features=segment[at]
        )

    def ours():
        filled(FOUR, y[:100_000], flagged[:100_000], segment=segment[:100_000])

    table = [["What", "A row", "Against", "Target", "Met"]]
    for title, peer, target, functions in [
        (
            "`update`, four metrics",
            "river",
            2,
            (lambda: singly(Scorecard(FOUR)), lambda: singly(rivers())),
        ),
        ("`update_many` and `table()`, four by 20 segments", "fairlearn", 20, (ours, fairlearn)),
    ]:
        own, other = (time / 100_000 for time in seconds(*functions, repeats=3))
        against = f"{peer}: {show(other)}, {other / own:.1f}×"
        table.append([title, show(own), against, f"{target}×", met(other >= target * own)])
    (time,) = seconds(
        lambda: singly(Scorecard(FOUR), lambda c: c.meets("recall >= 0.8"), pairs[:5000]), repeats=3
    )
    table.append(["`update` and `meets` at every step", show(time / 5000), "", "", ""])
    for metric, columns, named in [
        *((name, (y, flagged), {}) for name in ("accuracy", "f1", "macro_f1")),
        *((metric, (score, y), {}) for metric in ("p99", losses.Absolute(2))),
        ("roc_auc", (y,), {"score": score}),
    ]:
        run = functools.partial(filled, [metric], *columns, segment=segment, **named)
        (time,) = seconds(run, repeats=3)
        title = f"`update_many`, {metric if isinstance(metric, str) else 'a loss'} by 20 segments"
        table.append([title, show(time / size), "", "150 ns", met(time / size <= 150e-9)])
    return table


def scaling():
    rng, size = np.random.default_rng(6), 2_000_000
    y, right = rng.random((2, size)) < [[0.3], [0.9]]
    table = [
        ["Card", "A row, in a batch", "A row, singly", "State at 200,000 rows", "At 2 million"]
    ]
    for count in 10, 100, 1000:
        group = rng.integers(count, size=size)
        for title, metrics, columns in [
            ("segments, four metrics", FOUR, (y, y == right, group)),
            ("classes, macro F1", ["macro_f1"], (group, np.where(right, group, group[::-1]), None)),
        ]:
            table.append([f"{count:,} {title}", *scaled(metrics, *columns)])
    return table


def scaled(metrics, y, pred, segment):
    def state(rows):
        card = Scorecard(metrics, history=False)
        card.update_many(y[:rows], pred[:rows], segment=None if segment is None else segment[:rows])
        return f"{len(pickle.dumps(card)) / 1000:,.0f} kB"

    def singly():
        card = Scorecard(metrics)
        for label, answer, group in rows:
            card.update(label, answer, segment=group)

    few = 200_000
    groups = [None] * few if segment is None else segment[:few].tolist()
    rows = list(zip(y[:few].tolist(), pred[:few].tolist(), groups, strict=True))
    batch, single = seconds(lambda: filled(metrics, y, pred, segment=segment), singly, repeats=2)
    return show(batch / len(y)), show(single / few), state(few), state(len(y))


def tables(images):
    return {
        "scorecard-widths": widths(),
        "scorecard-quantiles": quantiles(),
        "scorecard-thresholds": thresholds(),
        "scorecard-labels": few_labels(),
        "scorecard-speed": speed(),
        "scorecard-scaling": scaling(),
    }
