import os
import shutil
import subprocess

import joblib
import numpy as np
import pandas as pd
import pytest
from river import datasets, forest, linear_model, preprocessing
from scipy.stats import binomtest
from sklearn.linear_model import SGDClassifier

from riskcert import bounds, losses, trajectory
from riskcert.experiments import SCENARIOS, Stream, compare

NASTY = "<script>document.title='run'</script>$x^$"


class Reckless(bounds.Bound):
    name = NASTY

    def upper(self, stats, delta):
        return stats.mean


def experiment(**options):
    learners = {
        "forest": preprocessing.StandardScaler() | forest.ARFClassifier(2),
        "sgd": SGDClassifier(),
        NASTY: lambda seed: linear_model.LinearRegression(),
    }
    streams = {
        "drift": "drift",
        "classes": "gaussian_classes",
        "regression": "linear_gaussian",
        NASTY: datasets.Phishing(),
    }
    return compare(learners, streams, ["anytime", Reckless()], seeds=3, n=150, **options)


def repeatable(results):
    return repr((results.margins, results.misses, results.rows_to_target))


@pytest.fixture(scope="module")
def results():
    return experiment()


def test_the_tables_follow_their_definitions():
    results = compare(streams=["steady"], bounds=["hoeffding"], seeds=40, n=2000, delta=0.4)
    runs = [
        trajectory(SCENARIOS["steady"].draw(2000, seed)[0], 0.4)["hoeffding"] for seed in range(40)
    ]
    miss = pd.DataFrame(results.misses).iloc[0]
    ever = sum((upper < 0.1).any() for upper in runs)
    assert (miss.miss_any, miss.miss_final) == (
        ever / 40,
        np.mean([upper[-1] < 0.1 for upper in runs]),
    )
    assert (miss.miss_any_low, miss.miss_any_high) == pytest.approx(
        binomtest(ever, 40).proportion_ci()
    )
    assert results.rows_to_target["rows"] == [
        sorted((upper <= 0.13).argmax() + 1 for upper in runs)[20]
    ]
    margins = pd.DataFrame(results.margins).set_index("n").margin
    assert margins[2000] == pytest.approx(np.sqrt(np.log(2.5) / 4000))
    assert results.cost["microseconds_per_row"][0] > 0


def test_learners_meet_the_streams_that_suit_them(results):
    misses = pd.DataFrame(results.misses)
    known = misses.dropna().groupby(["stream", "learner"]).groups.keys()
    assert set(known) == {("drift", "(simulated)"), ("classes", "sgd"), ("regression", NASTY)}
    assert len(misses) == 12
    assert misses.dropna().groupby("certificate").miss_any.mean().tolist() == [
        pytest.approx(0.8, abs=0.2),
        0,
    ]


def test_a_window_is_judged_against_its_own_rows():
    results = compare(streams=["drift"], bounds=[bounds.Recent(200)], seeds=20, n=2000)
    assert results.misses["miss_any"] == [0]
    assert 0 < results.margins["margin"][-1] < 0.3


def test_any_number_of_workers_gives_the_same_tables(results):
    assert repeatable(experiment(n_jobs=2)) == repeatable(results)


def test_a_dask_cluster_gives_the_same_tables(results):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        assert repeatable(experiment()) == repeatable(results)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0


def test_the_page_stands_alone_and_escapes_names(results):
    page = results.to_html()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert page.count('src="') == page.count('src="data:image/png') == 6


@pytest.mark.skipif(not (shutil.which("chromium") or os.environ.get("CI")), reason="needs Chromium")
def test_the_page_opens_in_a_browser(results, tmp_path):
    results.to_html(tmp_path / "report.html")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}/profile"]
    page = subprocess.run(
        [*command, (tmp_path / "report.html").as_uri()], capture_output=True, text=True
    ).stdout
    assert "<title>riskcert: certificates compared</title>" in page
    assert page.count("<table>") == 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compare(streams=["calm"]), "choose from steady"),
        (lambda: compare(streams=["gaussian_classes"]), "No learner suits"),
        (lambda: compare({"sgd": SGDClassifier()}), "No stream has rows for sgd"),
        (lambda: Stream(iter([]), losses.Brier()), "only once"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
