"""The speed and memory targets. Each ratio comes from one run, side by side."""

import itertools
import pickle
import random
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import polars as pl
import pyarrow as pa
import pyarrow.csv
from river import linear_model, metrics, preprocessing, tree
from river.datasets import synth
from sklearn.linear_model import LogisticRegression, SGDClassifier
from timing import met, python, seconds, show

import riskcert
from riskcert import martingale
from riskcert.experiments import Stream, compare
from riskcert.processes import autoregressive, idla

LOSSES = (np.random.default_rng(0).random(1_000_000) < 0.1) * 1.0


def logistic():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def at_most(what, ours, reference, theirs, limit):
    goal = f"at most {limit:g}×" if limit else "none"
    ratio = ours / theirs
    return [
        what,
        show(ours),
        f"{reference}: {show(theirs)}",
        f"{ratio:.2f}× the time",
        goal,
        met(ratio <= limit) if limit else "",
    ]


def at_least(what, ours, reference, theirs, factor):
    ratio = theirs / ours
    cells = [what, show(ours), f"{reference}: {show(theirs)}", f"{ratio:,.1f}× faster"]
    return [*cells, f"at least {factor:g}×", met(ratio >= factor)]


def within(what, ours, limit):
    return [what, show(ours), "", "", f"at most {show(limit)}", met(ours <= limit)]


def monitor(folder):
    values = LOSSES[:50_000].tolist()
    pairs, names = [(v > 0, i % 2 > 0) for i, v in enumerate(values)], itertools.count()

    def accuracy():
        metric = metrics.Accuracy()
        for y, guess in pairs:
            metric.update(y, guess)

    def read_each_step():
        monitor, upper = riskcert.RiskMonitor(), None
        for loss in values:
            monitor.update(loss)
            upper = monitor.upper
        return upper

    def update(log=None):
        with riskcert.RiskMonitor(log=log) as monitor:
            for loss in values:
                monitor.update(loss)

    times = seconds(
        accuracy,
        read_each_step,
        lambda: peers.sequential_analysis(values),
        update,
        lambda: update(folder / f"{next(names)}.csv"),
    )
    unit, read, peer, plain, logged = (t / len(values) for t in times)
    yield at_most("`update` and `upper`, a step", read, "`Accuracy.update`", unit, 5)
    yield at_least("`update` and `upper`, a step", read, "sequential-analysis", peer, 2)
    yield at_most(
        "Added by a CSV log of all columns, a step", logged - plain, "`Accuracy.update`", unit, 10
    )
    (filled := riskcert.RiskMonitor()).update_many(values)
    (ours,) = seconds(lambda: [filled.update(loss) or filled.report().n for loss in values[:5000]])
    yield within("`update` and `report()`, a step", ours / 5000, 7e-6)
    (ours,), (theirs,) = (
        seconds(lambda: riskcert.trajectory(LOSSES)),
        seconds(lambda: peers.mapie(LOSSES), repeats=1),
    )
    yield at_least("`trajectory`, all columns, a million rows", ours, "MAPIE", theirs, 500)


def frames():
    tables = np.random.default_rng(0).random((30, 1000, 10))
    for backend in pd, pl:
        named = [backend.DataFrame(dict(zip("abcdefghij", X.T, strict=True))) for X in tables]
        batches = [(X, X["a"] > 0.5) for X in named]

        def loop(model, predicts, batches=batches):
            for X, y in batches:
                if predicts:
                    model.predict_many(X)
                model.learn_many(X, y)

        bare, ours = seconds(
            lambda: loop(logistic(), True), lambda: loop(riskcert.certify(logistic()), False)
        )
        what = f"`learn_many`, a {backend.__name__} frame of 1,000 rows"
        yield at_most(what, ours / 30, "`predict_many` and `learn_many`", bare / 30, 1.5)


def unlabelled():
    """What a row that draws no label adds to a frozen model's prediction."""
    X = np.random.default_rng(0).normal(size=(100_000, 10))
    frozen = LogisticRegression().fit(X[:1000], X[:1000, 0] > 0)
    rows = [x for x, _ in synth.SEA(seed=0).take(20_000)]

    def singly(model):
        for x in rows:
            model.predict_proba_one(x)

    def batches(model):
        for batch in np.split(X, 100):
            model.predict_proba(batch)

    for what, loop, make, n, limit in (
        ("singly", singly, logistic, len(rows), 3e-6),
        ("in batches of 1,000", batches, lambda: riskcert.adapt(frozen), len(X), 100e-9),
    ):
        bare, ours = seconds(
            lambda loop=loop, make=make: loop(make()),
            lambda loop=loop, make=make: loop(riskcert.certify(make(), label_budget=0.01, seed=0)),
            repeats=3,
        )
        yield within(f"Added by a label budget of 1%, a row {what}", (ours - bare) / n, limit)


def comparison():
    race = riskcert.Comparison({str(seed): SGDClassifier(random_state=seed) for seed in range(30)})
    for X in np.random.default_rng(0).normal(size=(100, 1000, 10)):
        race.partial_fit(X, X[:, 0] > 0, classes=[False, True])
    size = len(pickle.dumps(race)) / 1e6
    what = "A `Comparison` of 30 learners, pickled after 100,000 rows"
    yield [what, f"{size:.1f} MB", "", "", "under 15 MB", met(size < 15)]


def plain_autoregression(noise):
    paths = []
    for _ in range(10_000):
        path = [x := 1.0]
        for _ in range(1000):
            x = 0.9 * x + (
                random.gauss(0, 1)
                if noise == "Gaussian"
                else 1.4
                if random.random() < 0.3
                else -0.6
            )
            path.append(x)
        paths.append(path)


def plain_idla():
    paths = []
    for _ in range(10_000):
        path = [x := 0]
        for k in range(1, 1001):
            x += 1 if random.random() < (k + 1 - x) / (2 * (k + 1)) else -1
            path.append(x)
        paths.append(path)


def paper():
    simulators = {
        "AR(1), Gaussian": (
            lambda: autoregressive.simulate(0.9, 1000, 10_000),
            lambda: plain_autoregression("Gaussian"),
        ),
        "AR(1), two-point": (
            lambda: autoregressive.simulate(0.9, 1000, 10_000, p=0.3),
            lambda: plain_autoregression("two"),
        ),
        "IDLA": (lambda: idla.simulate(1000, 10_000), plain_idla),
    }
    for name, pair in simulators.items():
        # Not in turns: the loop's millions of floats leave the next big array with cold pages.
        ours, plain = (seconds(function, repeats=3)[0] for function in pair)
        yield at_least(f"{name}, 10,000 paths of 1,000 steps", ours, "Python loop", plain, 20)
    yield within(
        "`exact_tail`, n = 10,000, first call",
        seconds(lambda: idla.exact_tail(10_000, 200), repeats=1)[0],
        1,
    )
    x = np.linspace(0, 0.49, 1_000_000)
    bounds = {
        "`deviation_bound`": lambda: martingale.deviation_bound(x, 0.1),
        "`moment_bound`": lambda: martingale.moment_bound(x),
        "`two_point_bound`": lambda: autoregressive.two_point_bound(100, x, 0.3),
        "`idla.deviation_bound`": lambda: idla.deviation_bound(100, x),
        "`gaussian_bound` (solves for y_x)": lambda: autoregressive.gaussian_bound(100, x),
    }
    bare, *times = seconds(lambda: np.minimum(2 * np.exp(-(x**2) / 0.06), 1), *bounds.values())
    for name, ours in zip(bounds, times, strict=True):
        yield at_most(f"{name}, a million points", ours, "(2.1) in bare NumPy", bare, 0)


def experiments():
    yield within(
        "1,000 runs of 10,000 steps, six certificates",
        seconds(lambda: compare(streams=["steady"], seeds=1000), repeats=1)[0],
        10,
    )
    learners = {"logistic": logistic(), "tree": tree.HoeffdingTreeClassifier()}
    streams = {"SEA": Stream(lambda seed: synth.SEA(seed=seed))}
    one, two = seconds(
        *(lambda jobs=jobs: compare(learners, streams, seeds=60, n_jobs=jobs) for jobs in (1, 2)),
        repeats=3,
    )
    yield at_least("120 runs of real learners, two workers", two, "one worker", one, 1.7)


PEAK = """
import sys, riskcert.cli
riskcert.cli.main(sys.argv[1:])
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


def commands(folder):
    numpy, ours, loaded, usage = seconds(
        *(
            python("-c", code)
            for code in ("import numpy", "import riskcert", "from riskcert import certify")
        ),
        python("-m", "riskcert", "--help"),
    )
    yield at_most("`import riskcert`, a process", ours, "`import numpy`", numpy, 1.5)
    yield at_most("`from riskcert import certify`, a process", loaded, "`import numpy`", numpy, 0)
    yield within("`riskcert --help`", usage, 0.3)
    peaks, path = [], folder / "losses.csv"
    for rows in (10**6, 10**7):
        pyarrow.csv.write_csv(
            pa.table({"step": np.arange(rows), "loss": np.random.default_rng(0).random(rows)}), path
        )
        peaks.append(int(python("-c", PEAK, "bound", path)().split()[-1]) / 1024)
    reading = f"import pyarrow.csv\nfor _ in pyarrow.csv.open_csv({str(path)!r}): pass"
    reader, ours = seconds(
        python("-c", reading), python("-m", "riskcert", "bound", path), repeats=3
    )
    yield [
        *(
            "`riskcert bound`, ten million rows of CSV",
            show(ours),
            f"Arrow's reader: {show(reader)}",
            "",
        ),
        "at most twice that and 1 s",
        met(ours <= 2 * reader + 1),
    ]
    yield [
        "Its peak memory",
        f"{peaks[1]:.0f} MB",
        f"a million rows: {peaks[0]:.0f} MB",
        "",
        "flat",
        met(peaks[1] < 1.2 * peaks[0]),
    ]


def state():
    model, sizes, rows = riskcert.certify(logistic()), {}, 0
    for x, y in synth.SEA(seed=0).take(10_000_000):
        model.learn_one(x, y)
        if (rows := rows + 1) % 100_003 == 0:
            sizes[rows] = model._raw_memory_usage / 1e6
    early, late = (
        max(size for n, size in sizes.items() if low < n < high)
        for low, high in ((0, 2e6), (8e6, 1e7))
    )
    yield [
        "A wrapped model in memory, largest near ten million rows",
        f"{late:.1f} MB",
        *(
            f"up to two million: {early:.1f} MB",
            "",
            "under 10 MB, flat",
            met(late < min(10, 1.2 * early)),
        ),
    ]


def tables(images):
    with tempfile.TemporaryDirectory() as name:
        groups = (
            monitor(Path(name)),
            frames(),
            unlabelled(),
            paper(),
            experiments(),
            commands(Path(name)),
            state(),
            comparison(),
        )
        return {
            "speed": [
                ["What", "riskcert", "Beside", "Ratio", "Target", "Met"],
                *itertools.chain(*groups),
            ]
        }
