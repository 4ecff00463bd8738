"""Made the files in this folder, when run here with commit 9defaa0. Never run it again.

It was run as `python make.py`, with that commit and the folder `tests` on PYTHONPATH. Each case is
built by its first function, saved, and then taken on by its second. expected.json.gz has what that
release showed at both points. The tests call the second functions and `shown`, which therefore use
only what the manual documents.
"""

import contextlib
import gzip
import json
import logging
import pickle
import random
import shutil
import warnings
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from data.version_2 import user_code
from river import dummy, linear_model, naive_bayes, optim, preprocessing, time_series
from river import metrics as river_metrics
from sklearn.linear_model import LogisticRegression, SGDClassifier, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskcert
from riskcert import PairedMonitor, RiskAlarm, RiskMonitor, Scorecard, bounds, losses, metrics
from riskcert.evaluation import Evaluation, HeldOut
from riskcert.logged import Summary
from riskcert.monitor import PrometheusSink
from riskcert.scorecard import held_out

HERE = "/proc/self/cwd/"  # a log's path is stored whole, and this one follows the working folder
HISTORY = 200  # records: the fewest allowed, to keep the files small
LAG = 30  # rows from a prediction to its label
BATCH = 50
CLASSES = [False, True]
ANIMALS = ["cat", "dog", "hen"]
RATES = ["accuracy", "recall", "precision", "fpr", "f1"]


# Rows. Each depends on its number alone, so any range of them can be made again.


def row(i):
    r = random.Random(i)
    x = {"u": r.gauss(0, 1), "v": r.gauss(0, 1)}
    return x, x["u"] + r.gauss(0, 0.5) > 0


def rows(start, stop):
    return [row(i) for i in range(start, stop)]


def amounts(start, stop):
    return [(x, 3 * x["u"] + y) for x, y in rows(start, stop)]


def animals(start, stop):
    return [(x, ANIMALS[y + (x["v"] > 0)]) for x, y in rows(start, stop)]


def flips(start, stop):
    """Rows that can only be memorised: the risk on new ones is a half."""
    return [({f"w{i}": 1.0}, random.Random(i).random() < 0.5) for i in range(start, stop)]


def flags(start, stop):
    """Coarse rows, whose repeats are natural."""
    return [({"u": int(x["u"] > 0), "v": int(x["v"] > 0)}, y) for x, y in rows(start, stop)]


def table(start, stop, source=rows):
    pairs = source(start, stop)
    X = np.array([list(x.values()) for x, _ in pairs]).reshape(-1, 2)
    return X, np.array([y for _, y in pairs], dtype=bool if source is rows else float)


def frame(start, stop):
    X, y = table(start, stop)
    return pd.DataFrame(X, columns=["u", "v"]), pd.Series(y)


def log(start, stop):
    """Predictions that were logged, with a column for each use."""
    X, y = table(start, stop)
    score = user_code.rule_probability(X)
    columns = {
        "id": np.arange(start, stop),
        "label": y,
        "score": score,
        "prediction": score > 0.5,
        "loss": (y != (score > 0.5)).astype(float),
        "amount": 3 * X[:, 0] + X[:, 1],
        "forecast": 3 * X[:, 0],
        "country": np.where(X[:, 1] > 0.5, "BR", "FR"),
        "chance": np.where(score > 0.5, 1.0, 0.4),
    }
    columns["drawn"] = np.abs(X[:, 1]) * 1000 % 1 < columns["chance"]
    return pd.DataFrame(columns)


# Monitors, alarms and scorecards


def monitor(**options):
    return RiskMonitor(history=HISTORY, **options)


def fed(thing, start, stop):
    thing.update_many(np.arange(start, stop) % 7 / 8)
    return thing


def weighted(thing, start, stop):
    part = log(start, stop)
    thing.update_many(np.where(part.drawn, part.loss, np.nan), probabilities=part.chance)
    return thing


def unknown(thing, **arguments):
    thing.update_unknown(**arguments)
    return thing


def paired(thing, start, stop):
    thing.update_many(np.arange(start, stop)[:, None] % [2, 4, 9] == 0)
    return thing


def predicted(card, start, stop):
    part = log(start, stop)
    card.update_many(part.label, part.prediction)
    return card


def one_by_one(card, start, stop):
    for x, y in rows(start, stop):
        card.update(y, x["u"] > 0, segment=user_code.side(x))
    return card


def scored(card, start, stop):
    part = log(start, stop)
    card.update_many(part.label, score=part.score)
    return card


def segmented(card, start, stop):
    part = log(start, stop)
    card.update_many(part.label, score=part.score, segment=part.country)
    return card


def typed_segments(card, start, stop):
    kinds = [7, ("FR", 1), date(2025, 1, 1), None, b"raw", 2.5]
    for i, (x, y) in enumerate(rows(start, stop)):
        card.update(y, x["u"] > 0, segment=kinds[i % len(kinds)])
    return card


def classified(card, start, stop):
    for x, y in animals(start, stop):
        card.update(y, ANIMALS[(x["u"] > 0) + (x["v"] > 0)], segment=user_code.side(x))
    return card


def forecast(card, start, stop):
    part = log(start, stop)
    card.update_many(part.amount, part.forecast)
    return card


def sampled(card, start, stop):
    part = log(start, stop)
    labels = np.where(part.drawn, part.label, np.nan)
    card.update_many(labels, score=part.score, probability=part.chance)
    return card


def partly_unknown(card, start, stop):
    part = log(start, stop)
    lost = (part.id % 20 == 0).to_numpy()
    card.update_many(np.where(lost, np.nan, part.label), part.prediction, unknown=lost)
    return card


def partly_failed(card, start, stop):
    for i, (x, y) in enumerate(rows(start, stop)):
        card.update(y, x["u"] > 0 if i % 20 else None)
    return card


def merged(new, feed):
    return riskcert.merge([feed(new(), 0, 150), feed(new(), 150, 300)])


def held_out_card():
    part = log(0, 300)
    chosen = ["recall", "precision", "roc_auc", losses.Brier()]
    return held_out(chosen, part.label, score=part.score, segment=part.country)


# Wrappers


def logistic():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def linear():
    return preprocessing.StandardScaler() | linear_model.LinearRegression()


def memoriser():
    return linear_model.LogisticRegression(optim.SGD(0.5), intercept_lr=0)


def certify(model, loss=None, **options):
    return riskcert.certify(model, loss, history=HISTORY, **options)


def sgd(**options):
    return certify(SGDClassifier(loss="log_loss", random_state=0), **options)


def frozen(**options):
    model = riskcert.adapt(user_code.rule, predict_proba=user_code.rule_probability)
    return certify(model, **options)


def centroids(**options):
    model = user_code.Centroids()
    return certify(riskcert.adapt(model, model.learn), **options)


def race(**options):
    return riskcert.Comparison({"a": logistic(), "b": memoriser()}, history=HISTORY, **options)


def learn(model, pairs):
    for x, y in pairs:
        model.learn_one(x, y)
    return model


def serve(model, pairs):
    for x, y in pairs:
        model.predict_one(x)
        model.learn_one(x, y)
    return model


def learn_by_id(model, pairs, scale=1):
    """Each row's id is its position. With another scale, only the id shows that it is a repeat."""
    for i, (x, y) in enumerate(pairs):
        model.learn_one({name: scale * value for name, value in x.items()}, y, row_id=i)
    return model


def warmed_up(model, pairs):
    with model.unscored():
        return learn(model, pairs)


def predicting(model, pairs):
    for x, _ in pairs:
        model.predict_one(x)
    return model


def predicting_batch(model, start, stop):
    model.predict(table(start, stop)[0])
    return model


def batches(model, start, stop, source=rows):
    for at in range(start, stop, BATCH):
        arguments = {"classes": CLASSES} if source is rows else {}
        model.partial_fit(*table(at, at + BATCH, source), **arguments)
    return model


def frames(model, start, stop):
    for at in range(start, stop, BATCH):
        model.learn_many(*frame(at, at + BATCH))
    return model


def series(model, start, stop):
    for i in range(start, stop):
        model.learn_one(20 + i % 4 + random.Random(i).random())
    return model


def late(model, start, stop, ids=True, lost=()):
    """Predicts these rows, and learns each LAG rows later, unless its label is lost."""
    for i in range(start, stop):
        model.predict_one(row(i)[0], **({"row_id": i} if ids else {}))
        if i >= LAG and i - LAG not in lost:
            label(model, [i - LAG], ids)
    return model


def label(model, numbers, ids=True):
    for i in numbers:
        model.learn_one(*row(i), **({"row_id": i} if ids else {}))
    return model


def late_batches(model, start, stop, ids=False):
    """Predicts these batches, and learns each after the next one is predicted."""

    def named(at):
        return {"row_ids": list(range(at, at + BATCH))} if ids else {}

    for at in range(start, stop, BATCH):
        model.predict(table(at, at + BATCH)[0], **named(at))
        if at > BATCH:
            model.partial_fit(*table(at - BATCH, at), **named(at - BATCH))
    return model


def order(i):
    return {"day": date(2025, 1, 1) + timedelta(days=i // 10), **row(i)[0]}


def chargebacks(model, start, stop):
    """Only positive labels come: most after LAG rows, and every tenth when its time has run out."""
    for i in range(start, stop):
        model.predict_one(order(i), row_id=i)
        for lag, is_slow in ((LAG, False), (4 * LAG, True)):
            if i >= lag and row(i - lag)[1] and is_slow == (i % 10 == 0):
                model.learn_one(order(i - lag), True, row_id=i - lag)
    return model


def budgeted(model, start, stop):
    """Predicts these rows, and learns those that the budget asks for, each LAG rows later."""
    for i in range(start, stop):
        model.predict_one(row(i)[0], row_id=i)
        if i >= LAG and model.wants_label(i - LAG):
            label(model, [i - LAG])
    return model


def inverted(pairs):
    return [(x, not y) for x, y in pairs]


def rejecting(model):
    """The learner cannot take this row, though it can predict it."""
    with contextlib.suppress(TypeError):
        model.learn_one(*row(9000), w="heavy")
    return model


def from_version_1(name):
    return pickle.loads(
        (Path(__file__).parent.parent / "version_1" / f"{name}.pickle").read_bytes()
    )


def gave_up(model):
    model.stop_waiting()
    return model


def summary(source, **options):
    return riskcert.certify_log(source, history=HISTORY, **options)


def joined_summary():
    """Ten labels never came, five rows were logged twice, and two more with another prediction."""
    part = log(0, 300)
    changed = part[20:22].assign(prediction=lambda rows: ~rows.prediction)
    served = pd.concat([part, part[:5], changed])[["id", "prediction"]]
    options = {"label": "label", "prediction": "prediction", "id": "id", "metrics": ["recall"]}
    return summary(served, labels=part[["id", "label"]][10:], **options)


def fed_summary(thing, start, stop):
    if thing.monitor is not None:
        thing.monitor.update_many(log(start, stop).loss)
    return thing


def evaluated(result, feed, *arguments):
    feed(result.model, *arguments)
    return result.model


def same(thing):
    return thing


def case(new, feed, first=300, last=400):
    """Feeds the rows up to `first` before the save, and those up to `last` after it."""
    return lambda: feed(new(), 0, first), lambda thing: feed(thing, first, last)


def learning(source):
    return lambda model, start, stop: learn(model, source(start, stop))


def then(feed, start=300, stop=400):
    return lambda thing: feed(thing, start, stop)


MONITORS = {
    "monitor": case(lambda: monitor(delta=0.1, loss_range=(0, 2), a="best"), fed, last=5000),
    "monitor_empty": case(monitor, fed, first=0),
    "monitor_long": case(monitor, fed, first=9000, last=9500),
    "monitor_window": case(lambda: monitor(window=64), fed),
    "monitor_alarm": case(lambda: monitor(tolerance=0.3, warm_up=9), fed, first=60, last=900),
    "monitor_alarm_fired": case(lambda: monitor(tolerance=0.1), fed),
    "monitor_unknown": (lambda: unknown(fed(monitor(window=64), 0, 300)), then(fed)),
    "monitor_weighted": (
        lambda: unknown(weighted(monitor(min_probability=0.4), 0, 300), probability=0.4),
        then(weighted),
    ),
    "monitor_bounds": case(
        lambda: monitor(
            bounds=[
                "anytime",
                user_code.Catoni(),
                bounds.BercuTouati31(second_moment=0.5),
                bounds.BercuTouati32(0.2),
            ]
        ),
        fed,
    ),
    "monitor_merged": (lambda: merged(monitor, fed), then(fed)),
    "monitor_merged_alarm_fired": (lambda: merged(lambda: monitor(tolerance=0.1), fed), then(fed)),
    "monitor_merged_weighted": (
        lambda: merged(lambda: monitor(min_probability=0.4), weighted),
        then(weighted),
    ),
    "monitor_sorted_log": (lambda: summary(log(0, 2000).sort_values("loss")).monitor, then(fed)),
    "monitor_of_a_replay": (lambda: learn(certify(memoriser()), flips(0, 150) * 2).monitor, same),
    "monitor_of_late_labels": (
        lambda: late(certify(logistic(), delayed=True), 0, 99).monitor,
        same,
    ),
}

CARDS = {
    "card_empty": case(lambda: Scorecard(RATES), predicted, first=0),
    "card_rates": case(lambda: Scorecard(RATES, delta=0.1), predicted),
    "card_row_by_row": case(lambda: Scorecard([river_metrics.Recall()]), one_by_one, first=77),
    "card_by_class": case(
        lambda: Scorecard(["precision", "fpr"], classes=ANIMALS, history=False), classified
    ),
    "card_means_over_classes": case(
        lambda: Scorecard(["balanced_accuracy", "macro_f1"], history=False), classified
    ),
    "card_positive": case(lambda: Scorecard(["f1"], positive="hen", history=False), classified),
    "card_by_segment": case(lambda: Scorecard(["recall", "precision"], threshold=0.6), segmented),
    "card_listed_segments": case(lambda: Scorecard(["recall"], segments=["FR"]), segmented),
    "card_typed_segments": case(
        lambda: Scorecard(["accuracy"], max_segments=5, history=False), typed_segments
    ),
    "card_class_losses": case(
        lambda: Scorecard(
            [losses.ZeroOne(), losses.Brier(), losses.LogLoss(2), losses.Cost([[0, 1], [5, 0]])]
        ),
        scored,
    ),
    "card_errors": case(
        lambda: Scorecard(
            {
                "mae": losses.Absolute(2),
                "mse": losses.Squared(4),
                "rmse": metrics.RMSE(4),
                "near": losses.Tolerance(1),
            }
        ),
        forecast,
    ),
    "card_quantiles": case(lambda: Scorecard(["p50", metrics.Quantile(0.9)]), forecast),
    "card_roc_auc": case(lambda: Scorecard(["roc_auc"], frozen=True), segmented, 700, 1200),
    "card_own_metric": case(lambda: Scorecard([user_code.Shortfall(), "p50"]), forecast),
    "card_few_labels": case(lambda: Scorecard(RATES, min_probability=0.4), sampled),
    "card_unknown_labels": case(lambda: Scorecard(RATES), partly_unknown),
    "card_failures": case(
        lambda: Scorecard(RATES, on_failure="worst", history=False), partly_failed
    ),
    "card_merged": (
        lambda: merged(lambda: Scorecard(["recall", "roc_auc"], frozen=True), segmented),
        then(segmented),
    ),
    "card_held_out": (held_out_card, same),
    "card_of_a_replay": (
        lambda: learn(certify(memoriser(), metrics=["recall"]), flips(0, 150) * 2).scorecard,
        same,
    ),
}

WRAPPERS = {
    "river": (
        lambda: serve(certify(logistic(), window=100, tolerance=0.6), rows(0, 300)),
        then(learning(rows)),
    ),
    "river_new": case(lambda: certify(logistic()), learning(rows), first=0),
    "river_long": case(lambda: certify(dummy.PriorClassifier()), learning(flips), 5000, 5200),
    "river_frames": case(lambda: certify(logistic(), "brier"), frames),
    "river_between": (
        lambda: predicting(serve(certify(logistic()), rows(0, 99)), rows(99, 100)),
        lambda m: serve(learn(m, rows(99, 100)), rows(100, 200)),
    ),
    "river_left_out": (
        lambda: rejecting(predicting(serve(certify(logistic()), rows(0, 99)), rows(900, 940))),
        then(learning(rows)),
    ),
    "river_warmed_up": (
        lambda: learn(warmed_up(certify(logistic()), rows(0, 200)), rows(200, 300)),
        then(learning(rows)),
    ),
    "river_card": case(
        lambda: certify(logistic(), metrics=["recall", losses.Brier()], by=user_code.side),
        learning(rows),
    ),
    "river_classes": case(
        lambda: certify(naive_bayes.GaussianNB(), metrics=["macro_f1"], classes=ANIMALS),
        learning(animals),
        first=100,
    ),
    "river_cost": case(
        lambda: certify(logistic(), losses.Cost([[0, 1], [5, 0]]), guard=False), learning(rows)
    ),
    "river_own_loss": case(
        lambda: certify(logistic(), user_code.missed, loss_range=(0, 1)), learning(rows), first=99
    ),
    "river_option_objects": case(
        lambda: certify(
            linear(),
            losses.Tolerance(1),
            bounds=[bounds.Anytime(), bounds.BercuTouati32("best"), user_code.Catoni()],
            metrics=[metrics.Quantile(0.9), metrics.RMSE(4), user_code.Shortfall()],
        ),
        learning(amounts),
        first=60,
        last=120,
    ),
    "river_from_version_1": (
        lambda: learn(from_version_1("river_memoriser"), flips(400, 450)),
        then(learning(flips), 450, 500),
    ),
    "river_oracle": case(
        lambda: certify(logistic(), oracle=riskcert.ReferenceSample(rows(900, 905))),
        learning(rows),
        first=20,
        last=40,
    ),
    "river_regressor": case(lambda: certify(linear(), losses.Absolute(2)), learning(amounts)),
    "river_only_metrics": case(lambda: certify(linear(), metrics=["p90"]), learning(amounts)),
    "river_snapshots": case(
        lambda: certify(logistic(), "brier", snapshots=True), learning(rows), 500, 1100
    ),
    "river_alarm_fired": (
        lambda: learn(certify(logistic(), tolerance=0.3), rows(0, 200) + inverted(rows(200, 300))),
        then(learning(rows)),
    ),
    "river_late_by_id": (
        lambda: late(
            certify(logistic(), delayed=True, max_delay=100, metrics=["recall"], tolerance=0.6),
            0,
            300,
            lost=(50, 250),
        ),
        lambda m: late(m, 300, 500),
    ),
    "river_late_snapshots": case(
        lambda: certify(logistic(), delayed=True, snapshots=True), late, last=600
    ),
    "river_late_by_content": case(
        lambda: certify(logistic(), delayed=True), lambda *run: late(*run, ids=False)
    ),
    "river_late_in_order": case(
        lambda: certify(logistic(), "brier", delayed="in_order"), lambda *run: late(*run, ids=False)
    ),
    "river_late_by_the_clock": case(
        lambda: certify(logistic(), delayed=True, max_delay=timedelta(days=36_500)), late
    ),
    "river_stopped_waiting": (
        lambda: gave_up(late(certify(logistic(), delayed=True), 0, 300)),
        then(late),
    ),
    "river_budget": case(
        lambda: certify(logistic(), label_budget=0.3, seed=0, tolerance=0.6), budgeted, 600, 900
    ),
    "river_budget_card": case(
        lambda: certify(logistic(), label_budget=0.3, seed=0, metrics=["recall"]), budgeted
    ),
    "river_replay": (
        lambda: learn(certify(memoriser(), tolerance=0.7), flips(0, 200) * 2 + flips(200, 300)),
        then(learning(flips)),
    ),
    "river_replay_buffer": (
        lambda: learn(
            certify(memoriser()),
            [pair for i in range(300) for pair in flips(i, i + 1) + flips(i // 2, i // 2 + 1)],
        ),
        then(learning(flips)),
    ),
    "river_replay_card": (
        lambda: learn(certify(memoriser(), metrics=["recall"]), flips(0, 300) * 2),
        then(learning(flips)),
    ),
    "river_replay_ids": (
        lambda: learn_by_id(learn_by_id(certify(memoriser()), flips(0, 300)), flips(0, 200), 2),
        then(learning(flips)),
    ),
    "river_second_pass": (
        lambda: learn(certify(memoriser()), flips(0, 300) + flips(0, 200)),
        lambda m: learn(m, flips(200, 400)),
    ),
    "river_coarse": case(lambda: certify(logistic()), learning(flags), 600, 900),
    "sklearn": case(lambda: sgd(metrics=["recall", "precision"]), batches),
    "sklearn_unfitted": case(sgd, batches, first=0),
    "sklearn_fitted": (
        lambda: certify(make_pipeline(StandardScaler(), SGDClassifier())).fit(*table(0, 300)),
        then(batches),
    ),
    "sklearn_between": (lambda: predicting_batch(batches(sgd(), 0, 300), 300, 350), then(batches)),
    "sklearn_snapshots": case(lambda: sgd(snapshots=True), batches, 500, 1000),
    "sklearn_regressor": case(
        lambda: certify(SGDRegressor(random_state=0), losses.Squared(4), metrics=["rmse", "p50"]),
        lambda *run: batches(*run, source=amounts),
    ),
    "sklearn_replay": (lambda: batches(batches(sgd(), 0, 300), 0, 300), then(batches)),
    "sklearn_late": (
        lambda: late_batches(batches(sgd(delayed=True), 0, BATCH), BATCH, 300),
        then(late_batches),
    ),
    "sklearn_late_by_id": (
        lambda: late_batches(
            batches(sgd(delayed=True, metrics=["recall"]), 0, BATCH), BATCH, 300, ids=True
        ),
        lambda m: late_batches(m, 300, 400, ids=True),
    ),
    "adapted_frozen": case(lambda: frozen(metrics=["roc_auc", "recall"]), batches),
    "adapted_estimator": case(
        lambda: certify(riskcert.adapt(LogisticRegression().fit(*table(900, 1000)))), batches
    ),
    "adapted_learner": case(centroids, batches),
    "adapted_rows": case(centroids, learning(rows)),
    "adapted_default_label": case(
        lambda: certify(
            riskcert.adapt(user_code.flag_orders),
            delayed=True,
            max_delay=timedelta(days=6),
            moment="day",
            default_label=False,
        ),
        chargebacks,
        last=500,
    ),
    "forecaster": case(
        lambda: certify(time_series.HoltWinters(0.3, 0.1, 0.6, 4), losses.Absolute(1)), series
    ),
}

COMPARISONS = {
    "paired": case(lambda: PairedMonitor("abc"), paired, first=100),
    "comparison": case(race, learning(rows), first=150),
    "comparison_late": case(lambda: race(delayed=True), late, first=100),
    "comparison_metrics": case(lambda: race(metrics=["recall"]), learning(rows), first=100),
    "comparison_replay": (lambda: learn(race(), flips(0, 80) * 2), then(learning(flips))),
}

OTHERS = {
    "alarm": case(lambda: RiskAlarm(0.3, warm_up=9), fed, first=60, last=900),
    "alarm_fired": case(lambda: RiskAlarm(0.1), fed),
    "evaluation": (
        lambda: riskcert.evaluate(
            rows(0, 900), logistic(), snapshots=True, stop_at=0.3, metrics=["f1"], history=HISTORY
        ),
        lambda result: evaluated(result, learn, rows(900, 1000)),
    ),
    "evaluation_of_a_race": (
        lambda: riskcert.evaluate(
            table(0, 200),
            {"a": SGDClassifier(random_state=0), "b": LogisticRegression().fit(*table(900, 1000))},
            batch_size=BATCH,
            history=HISTORY,
        ),
        lambda result: evaluated(result, batches, 200, 300),
    ),
    "held_out": (
        lambda: riskcert.holdout(
            learn(logistic(), rows(0, 99)), rows(99, 400), metrics=["recall"], by=user_code.side
        ),
        same,
    ),
    "held_out_brier": (
        lambda: riskcert.holdout(learn(logistic(), rows(0, 99)), rows(99, 400), loss="brier"),
        same,
    ),
    "summary": (joined_summary, then(fed_summary)),
    "summary_only_metrics": (
        lambda: summary(log(0, 300), label="amount", prediction="forecast", metrics=["p50"]),
        same,
    ),
}

LOGGED = {
    "logged_monitor": case(
        lambda: RiskMonitor(log=[HERE + "run.csv", HERE + "run.jsonl"]), fed, first=30, last=60
    ),
    "logged_card": case(
        lambda: Scorecard(["recall"], log=HERE + "run.csv", every=10), predicted, first=30, last=60
    ),
    "logged_river": case(
        lambda: certify(logistic(), metrics=["recall"], log=HERE + "run.csv", every=10),
        learning(rows),
        first=30,
        last=60,
    ),
    "logged_comparison": case(
        lambda: race(log=HERE + "run.csv"), learning(rows), first=30, last=60
    ),
}

CASES = MONITORS | CARDS | WRAPPERS | COMPARISONS | OTHERS | LOGGED
WITH_JSON = [*MONITORS, *CARDS, "logged_monitor", "logged_card"]

# The options of `riskcert bound` and `riskcert run` for each file that --save wrote.
SCORES = "--label label --score score --metrics recall precision --by country"
COMMANDS = {
    "saved_monday": f"bound monday.csv {SCORES}",
    "saved_tuesday": f"bound tuesday.csv {SCORES}",
    "saved_losses": "bound monday.csv --window 50 --alarm 0.01",
    "saved_quantiles": "bound monday.csv --label amount --prediction forecast --metrics p50",
    "saved_run": "run phishing --rows 100 --metrics recall",
    "saved_merge": "merge saved_monday.json saved_tuesday.json",
}


# Those of `riskcert run` for each file that --save-snapshot wrote.
LEARNERS = {
    "learner": "phishing --rows 500",
    "learner_sgd": "phishing --rows 500 --learner sgd",
    "learner_sparse_linear": "points.libsvm --learner linear",
    "learner_sparse_tree": "points.libsvm --learner tree",
}


def settings():
    """What a user passes as an option, and may have pickled in a wrapper, a search or a file."""
    from riskcert import experiments
    from riskcert.monitor import MlflowSink

    chosen = [*RATES, "balanced_accuracy", "macro_f1", "roc_auc"]
    return [
        losses.ZeroOne(),
        losses.LogLoss(3),
        losses.Custom(user_code.missed, (0, 1)),
        metrics.MeanLoss(losses.Brier()),
        *Scorecard(chosen, frozen=True).metrics.values(),
        bounds.BercuTouati31(second_moment=0.5),
        bounds.CesaBianchi2004(),
        bounds.CesaBianchi2008(),
        bounds.Hoeffding(),
        bounds.Recent(50),
        bounds.Weighted(0.4),
        experiments.GaussianClasses(3),
        experiments.Stream(experiments.LinearGaussian(3), losses.Squared(4)),
        MlflowSink("0" * 32, tracking_uri="sqlite:///runs.db", prefix="tree"),
    ]


def results():
    """What is only read: reports, verdicts and the like."""
    from riskcert.experiments import compare

    model = WRAPPERS["river_snapshots"][0]()
    card = CARDS["card_by_segment"][0]()
    pairs = COMPARISONS["paired"][0]()
    learners = {"logistic": linear_model.LogisticRegression()}
    return {
        "report": model.monitor.report(),
        "report_with_caveats": WRAPPERS["river_late_by_id"][0]().monitor.report(),
        "snapshot": model.best_snapshot(),
        "gate_passed": model.monitor.gate(0.5),
        "gate_failed": model.monitor.gate(0.01),
        "line": card["recall", "FR"],
        "card_report": card.report(),
        "verdict_met": card.meets("recall >= 0.5"),
        "verdict_refuted": card.meets("recall >= 0.99", every_segment=True),
        "verdict_undecided": card.meets("recall >= 0.8"),
        "paired_report": pairs.report(),
        "summary_report": joined_summary().report(),
        "settings": settings(),
        "options": riskcert.Options(losses.Absolute(2), window=50, delayed=True),
        "experiment": compare(learners, ["steady", "gaussian_classes"], seeds=2, n=100),
    }


def fields(*names):
    return lambda result: {name: getattr(result, name) for name in names}


def read_report(report):
    certificates = {name: certificate.upper for name, certificate in report.items()}
    return certificates | report.counts | {"n": report.row["n"], "upper": report.upper}


def read_gate(gate):
    return {"passed": bool(gate), "max_risk": gate.max_risk, "upper": gate.upper}


def read_verdict(verdict):
    failed = {f"{check.condition} {check.line.title}": check.line.n for check in verdict.failed}
    return {"passed": bool(verdict), "status": verdict.status} | failed


def read_differences(report):
    return {
        f"{difference.first} - {difference.second} {end}": getattr(difference, end)
        for difference in report.differences
        for end in ("empirical", "lower", "upper")
    }


def read_experiment(result):
    return {
        "margin": float(np.sum(result.margins["margin"])),
        "runs": int(np.sum(result.misses["runs"])),
        "target": float(np.nansum(result.rows_to_target["target"])),
        "cost": float(np.sum(result.cost["microseconds_per_row"])),
    }


# How each of them is read.
RESULTS = {
    "report": read_report,
    "report_with_caveats": read_report,
    "snapshot": fields("n", "upper", "frozen_at"),
    "gate_passed": read_gate,
    "gate_failed": read_gate,
    "line": fields("n", "value", "lower", "upper"),
    "card_report": lambda report: {"rows": len(report.rows())},
    "verdict_met": read_verdict,
    "verdict_refuted": read_verdict,
    "verdict_undecided": read_verdict,
    "paired_report": read_differences,
    "summary_report": lambda report: {"has_recall": "recall" in str(report)},
    "settings": lambda each: {"count": len(each), "cap": each[1].range[1]},
    "options": fields("window", "delayed"),
    "experiment": read_experiment,
}


# What is compared


def parts(thing):
    """The monitors, scorecards and alarms within anything that is stored, by name."""
    if isinstance(thing, Scorecard):
        return {"scorecard": thing}
    if isinstance(thing, RiskMonitor | PairedMonitor | RiskAlarm):
        return {"monitor": thing}
    if isinstance(thing, riskcert.Comparison):
        found = {"monitor": thing.monitor}
        for name, model in thing.models.items():
            found |= {f"{name}.{key}": part for key, part in parts(model).items()}
        return found
    found = {name: getattr(thing, name, None) for name in ("monitor", "scorecard")}
    return {name: part for name, part in found.items() if part is not None}


def figures(part):
    if isinstance(part, RiskAlarm):
        return {"triggered": part.triggered, "triggered_at": part.triggered_at, "n": part.n}
    if isinstance(part, PairedMonitor):
        return part.row()
    if isinstance(part, Scorecard):
        counted = ("rows", "unlabelled", "unknown", "no_prediction")
        return {"pending": part.pending} | {name: part.counts.get(name, 0) for name in counted}
    own = {"lower": part.lower, "upper": part.upper, "alarm_at": part.alarm_at}
    return part.row() | part.counts | own | {"pending": part.pending}


def lines(card):
    columns = card.table()
    names = zip(columns["metric"], columns["class"], columns["segment"], strict=True)
    return {
        " ".join(map(str, name)): {
            key: float(columns[key][at]) for key in ("n", "value", "lower", "upper", "excess")
        }
        for at, name in enumerate(names)
    }


def past(part):
    """Each column's sum over the history, which a lost or changed record would alter."""
    history = part.history()
    names = ("step", "n", "value") if isinstance(part, Scorecard) else history
    return {name: float(np.nansum(np.asarray(history[name], float))) for name in names}


def shown(thing):
    """Its `figures`, its scorecards' `lines` and its `history`, each by name."""
    seen = {"figures": {}, "lines": {}, "history": {}}
    for owner, part in parts(thing).items():
        seen["figures"] |= {f"{owner}.{name}": value for name, value in figures(part).items()}
        if isinstance(part, Scorecard):
            seen["lines"] |= {f"{owner}.{name}": line for name, line in lines(part).items()}
        if not isinstance(part, RiskAlarm):
            seen["history"] |= {f"{owner}.{name}": value for name, value in past(part).items()}
    if isinstance(thing, HeldOut):
        seen["figures"] |= {"name": thing.name, "n": thing.n, "upper": thing.upper}
    if isinstance(thing, Evaluation):
        seen["figures"] |= {"rows": thing.rows, "reached": thing.reached}
    return seen


def flush(thing):
    for part in parts(thing).values():
        part.flush()


def write(name, content):
    Path(f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))


def save_cases():
    expected = {}
    for name, (build, go_on) in CASES.items():
        thing = build()
        write(f"{name}.pickle", pickle.dumps(thing))
        if name in WITH_JSON:
            write(f"{name}.json", json.dumps(thing.to_dict()).encode())
        if name in LOGGED:
            flush(thing)
            Path(name).mkdir()
            for path in Path().glob("run.*"):
                shutil.copy(path, name)
        before = shown(thing)
        after = shown(go_on(thing))
        del after["history"]
        expected[name] = {"opened": before, "gone_on": after}
        if name in LOGGED:
            flush(thing)
            expected[name]["steps"] = {path.name: steps(path) for path in Path().glob("run.*")}
            for path in Path().glob("run.*"):
                path.unlink()
    return expected


def steps(path):
    records = pd.read_csv(path) if path.suffix == ".csv" else pd.read_json(path, lines=True)
    return records["step" if "step" in records else "n"].tolist()


def save_commands():
    from riskcert.cli import main

    log(0, 100).to_csv("monday.csv", index=False)
    log(100, 200).to_csv("tuesday.csv", index=False)
    expected = {}
    for name, command in COMMANDS.items():
        main([*command.split(), "--save", f"{name}.json"])
        saved = json.loads(Path(f"{name}.json").read_text())
        expected[name] = {"opened": shown(Summary.from_dict(saved))}
    Path("tuesday.csv").unlink()
    points = [f"{int(y)} 1:{x['u']} 2:{x['v']}" for x, y in rows(0, 900)]
    Path("points.libsvm").write_text("\n".join(points))
    for name, options in LEARNERS.items():
        main(["run", *options.split(), "--snapshots", "--save-snapshot", f"{name}.pickle"])
    Path("points.libsvm").unlink()
    for path in [*Path().glob("learner*.pickle"), *Path().glob("saved_*.json")]:
        write(path.name, path.read_bytes())
        path.unlink()
    return expected


def save_trackers():
    from prometheus_client import REGISTRY
    from tensorboardX import SummaryWriter

    with SummaryWriter(HERE + "board") as writer:
        gauges = PrometheusSink(REGISTRY, model="version_2")
        sinks = [logging.getLogger("version_2"), gauges, writer]
        with monitor(log=sinks) as tracked:
            write("tracked.pickle", pickle.dumps(fed(tracked, 0, 30)))
    shutil.rmtree("board")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    expected = save_cases() | save_commands()
    save_trackers()
    for name, result in results().items():
        expected[name] = {"read": RESULTS[name](result)}
        write(f"{name}.pickle", pickle.dumps(result))
    write("expected.json", json.dumps(expected).encode())
