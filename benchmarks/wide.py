"""Every other public call, at one size and at ten times that size."""

import functools
import itertools
import logging
import pickle
import tempfile
import tracemalloc
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from matplotlib.figure import Figure
from river import linear_model
from river.datasets import synth
from scipy import sparse
from sklearn.linear_model import SGDClassifier
from speed import logistic
from timing import python, seconds, show

import riskcert
from riskcert import RiskMonitor, certify, martingale
from riskcert.processes import autoregressive

RANDOM = np.random.default_rng(1)
FOUR = ["recall", "precision", "f1", "accuracy"]


def each_step(read=None, **options):
    def prepare(n):
        losses = RANDOM.random(n).tolist()

        def work():
            with RiskMonitor(
                **{k: v() if k == "log" else v for k, v in options.items()}
            ) as monitor:
                for loss in losses:
                    monitor.update(loss)
                    if read:
                        read(monitor)

        return work, None

    return prepare


def calls(make, call):
    def prepare(n):
        def work():
            thing = make()
            for _ in range(n):
                call(thing)

        return work, None

    return prepare


def whole(call):
    return lambda n: (functools.partial(call, RANDOM.random(n)), None)


def river_rows(features=None, **options):
    def prepare(n):
        if features:
            rows = [
                (dict(zip(map(str, range(features)), x, strict=True)), x[0] > 0.5)
                for x in RANDOM.random((n, features)).tolist()
            ]
        else:
            rows = list(synth.SEA(seed=0).take(n))

        def loop(model):
            for x, y in rows:
                model.predict_one(x)
                model.learn_one(x, y)

        return lambda: loop(certify(logistic(), **options)), lambda: loop(logistic())

    return prepare


def budgeted(n):
    rows = list(synth.SEA(seed=0).take(n))

    def loop():
        model = certify(logistic(), label_budget=0.05, seed=0)
        for number, (x, y) in enumerate(rows):
            model.predict_one(x, row_id=number)
            if model.wants_label(number):
                model.learn_one(x, y, row_id=number)

    return loop, None


def table(call):
    """A call on a frame of labels, predictions and segments."""

    def prepare(n):
        y, p = RANDOM.random((2, n)) < 0.3
        return functools.partial(
            call, pl.DataFrame({"y": y, "p": p, "by": RANDOM.integers(20, size=n)})
        ), None

    return prepare


def frozen(call):
    def prepare(n):
        X = RANDOM.normal(size=(n, 10))
        return functools.partial(
            call, riskcert.adapt(lambda X: X[:, 0] > 0), X, X[:, 0] + X[:, 1] > 0
        ), None

    return prepare


def merged(n):
    monitors = [RiskMonitor() for _ in range(n)]
    for monitor in monitors:
        monitor.update_many(RANDOM.random(1000))
    return lambda: riskcert.merge(monitors), None


def peak_memory(work):
    """What Python and NumPy hold at most during ``work``, beyond its input."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def scikit_batches(make, **options):
    def prepare(n):
        batches = [(X := make(), RANDOM.random(X.shape[0]) < 0.5) for _ in range(n + 1)]

        def loop(model, predicts):
            model.partial_fit(*batches[0], classes=[False, True])
            for X, y in batches[1:]:
                if predicts:
                    model.predict(X)
                model.partial_fit(X, y)

        wrapped = options.get("delayed", False)
        return lambda: loop(certify(SGDClassifier(), **options), wrapped), lambda: loop(
            SGDClassifier(), True
        )

    return prepare


def cases(folder):
    import mlflow
    from tensorboardX import SummaryWriter

    names, batch = itertools.count(), RANDOM.random(32)
    mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
    client = mlflow.MlflowClient()
    experiment = client.create_experiment("benchmark", str(folder))

    def fed(losses):
        monitor = RiskMonitor()
        monitor.update_many(losses)
        return monitor

    def draw(source):
        riskcert.plot(source, Figure().subplots()).figure.savefig(folder / "plot.png")

    def draw_log(n):
        with RiskMonitor(log=(path := folder / f"{next(names)}.csv")) as monitor:
            monitor.update_many(RANDOM.random(n))
        return lambda: draw(path), None

    def command(name, suffix, *options):
        def prepare(n):
            frame = pl.DataFrame({"loss": RANDOM.random(n), "kind": RANDOM.choice(["a", "b"], n)})
            path = folder / f"{next(names)}.{suffix}"
            getattr(frame, {"jsonl": "write_ndjson"}.get(suffix, f"write_{suffix}"))(path)
            return python("-m", "riskcert", name, path, *options), None

        return prepare

    def in_one_call(n):
        rows = list(synth.SEA(seed=0).take(n))
        return lambda: riskcert.evaluate(rows, logistic(), stop_at=0), river_rows()(n)[1]

    def race(n):
        rows = list(synth.SEA(seed=0).take(n))
        return lambda: riskcert.evaluate(
            rows, {"a": logistic(), "b": linear_model.Perceptron()}
        ), None

    return [
        ("`update` alone", "step", 20_000, each_step()),
        ("`update` and `interval()`", "step", 5000, each_step(RiskMonitor.interval)),
        ("`update` and `report()`", "step", 5000, each_step(RiskMonitor.report)),
        ('The same with `a="best"`', "step", 5000, each_step(RiskMonitor.report, a="best")),
        (
            "The same with `window=` and `tolerance=`",
            "step",
            5000,
            each_step(RiskMonitor.report, window=1000, tolerance=0.9),
        ),
        ("`update_many`, 1 loss", "call", 5000, calls(RiskMonitor, lambda m: m.update_many([0.5]))),
        (
            "`update_many`, 32 losses",
            "call",
            5000,
            calls(RiskMonitor, lambda m: m.update_many(batch)),
        ),
        ("`update_many`, one array", "row", 10**6, whole(fed)),
        (
            '`trajectory`, `a="best"`',
            "row",
            10**5,
            whole(lambda x: riskcert.trajectory(x, a="best")),
        ),
        (
            "`trajectory`, window and alarm",
            "row",
            10**5,
            whole(lambda x: riskcert.trajectory(x, window=1000, tolerance=0.9)),
        ),
        (
            "`RiskAlarm.update`",
            "step",
            20_000,
            calls(lambda: riskcert.RiskAlarm(0.1), lambda a: a.update(0.05)),
        ),
        (
            "`Martingale.update`",
            "step",
            20_000,
            calls(martingale.Martingale, lambda m: m.update(0.5, 1)),
        ),
        (
            "`LeastSquares.update`",
            "step",
            20_000,
            calls(autoregressive.LeastSquares, lambda f: f.update(0.5)),
        ),
        (
            "Log to JSON Lines",
            "step",
            20_000,
            each_step(log=lambda: folder / f"{next(names)}.jsonl"),
        ),
        ("Log to a callable", "step", 5000, each_step(log=lambda: len)),
        (
            "Log to a `Logger`",
            "step",
            20_000,
            each_step(log=lambda: logging.getLogger("benchmark")),
        ),
        (
            "Log to MLflow on SQLite",
            "step",
            20_000,
            each_step(log=lambda: client.create_run(experiment)),
        ),
        (
            "Log to TensorBoard",
            "step",
            20_000,
            each_step(log=lambda: SummaryWriter(folder / str(next(names)))),
        ),
        (
            "`update_many`, then pickle and load",
            "run",
            10**5,
            whole(lambda x: pickle.loads(pickle.dumps(fed(x)))),
        ),
        ("`update_many`, then plot", "run", 10**6, whole(lambda x: draw(fed(x)))),
        ("Plot a CSV log", "run", 10**5, draw_log),
        ("river, Brier loss", "row", 5000, river_rows(loss="brier")),
        ("river, snapshots", "row", 5000, river_rows(snapshots=True)),
        ("river, late labels", "row", 5000, river_rows(delayed=True)),
        ("river, 10,000 features", "row", 10, river_rows(10_000)),
        ("river, `evaluate` with `stop_at=`", "row", 5000, in_one_call),
        ("river, two learners compared", "row", 5000, race),
        ("river, four metrics", "row", 5000, river_rows(metrics=FOUR)),
        (
            "river, four metrics by segment",
            "row",
            5000,
            river_rows(metrics=FOUR, by=lambda x: int(x[0])),
        ),
        ("river, a label budget of 5%", "row", 5000, budgeted),
        (
            "SGD, 32 rows, four metrics",
            "batch",
            30,
            scikit_batches(lambda: RANDOM.random((32, 10)), metrics=FOUR),
        ),
        (
            "An adapted function, `evaluate` with four metrics",
            "row",
            20_000,
            frozen(
                lambda model, *data: riskcert.evaluate(data, model, batch_size=1000, metrics=FOUR)
            ),
        ),
        (
            "The same through `holdout`",
            "row",
            20_000,
            frozen(functools.partial(riskcert.holdout, metrics=FOUR)),
        ),
        (
            "`certify_log`, a frame, four metrics by segment",
            "row",
            10**5,
            table(
                functools.partial(
                    riskcert.certify_log, label="y", prediction="p", by="by", metrics=FOUR
                )
            ),
        ),
        ("`merge`, monitors of 1,000 rows", "monitor", 100, merged),
        (
            "SGD, pandas frames of 32 rows",
            "batch",
            30,
            scikit_batches(lambda: pd.DataFrame(RANDOM.random((32, 10)))),
        ),
        (
            "SGD, sparse, 1,000 × 100,000",
            "batch",
            10,
            scikit_batches(
                lambda: sparse.random_array((1000, 10**5), density=3e-4, format="csr", rng=RANDOM)
            ),
        ),
        (
            "SGD, dense, 32 × 10,000",
            "batch",
            10,
            scikit_batches(lambda: RANDOM.random((32, 10_000))),
        ),
        (
            "SGD, 32 rows, snapshots",
            "batch",
            30,
            scikit_batches(lambda: RANDOM.random((32, 10)), snapshots=True),
        ),
        (
            "SGD, 32 rows, late labels",
            "batch",
            30,
            scikit_batches(lambda: RANDOM.random((32, 10)), delayed="in_order"),
        ),
        ("`riskcert bound`, Parquet", "run", 10**6, command("bound", "parquet")),
        ("`riskcert bound`, JSON Lines", "run", 10**5, command("bound", "jsonl")),
        ("`riskcert run`, CSV", "run", 10**4, command("run", "csv", "--target", "kind")),
        (
            "`riskcert run`, CSV, two metrics",
            "run",
            10**4,
            command("run", "csv", "--target", "kind", "--metrics", "accuracy", "macro_f1"),
        ),
    ]


def precision():
    """The relative error of the mean of 100 million losses, against exact arithmetic."""
    rows = [["Losses", "Relative error of `empirical_risk`", "Pickled monitor"]]
    for name, block in (("All 0.1", np.full(10**6, 0.1)), ("Uniform", RANDOM.random(10**6))):
        monitor = RiskMonitor()
        for _ in range(100):
            monitor.update_many(block)
        exact = sum(map(Fraction, block.tolist())) / len(block)
        error = float(abs(Fraction(monitor.empirical_risk) - exact) / exact)
        rows.append([name, f"{error:.0e}", f"{len(pickle.dumps(monitor)) / 1e6:.2f} MB"])
    return rows


def tables(images):
    rows = [
        [
            "Call",
            "Size",
            "Time",
            "At ten times the size",
            "Beside the bare learner",
            "Peak MB, both sizes",
        ]
    ]
    with tempfile.TemporaryDirectory() as folder:
        for name, unit, size, prepare in cases(Path(folder)):
            jobs = prepare(size), prepare(10 * size)
            small, large = (seconds(*filter(None, job), repeats=3) for job in jobs)
            # A command runs in a process of its own.
            peaks = (f"{peak_memory(job[0]) / 1e6:.1f}" for job in jobs if "riskcert " not in name)
            counts = (1, 1) if unit == "run" else (size, 10 * size)
            times = (
                f"{show(t[0] / count)} a {unit}"
                for t, count in zip((small, large), counts, strict=True)
            )
            ratio = f"{large[0] / large[1]:.2f}×" if large[1:] else ""
            rows.append([name, f"{size:,}", *times, ratio, ", ".join(peaks)])
    return {"wide": rows, "precision": precision()}
