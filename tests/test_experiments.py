import io
import os
import shutil
import subprocess

import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from river import datasets, forest, linear_model, preprocessing
from scipy.stats import binomtest
from sklearn.linear_model import SGDClassifier

from riskcert import bounds, losses, trajectory
from riskcert.bounds.catalogue import BUILT_IN
from riskcert.experiments import SCENARIOS, Stream, compare

NASTY = "<script>document.title='run'</script>$x^$"


def own_bound(name, rate=0):
    """Local, so that workers get it by value."""

    class Own(bounds.Bound):
        def upper(self, stats, delta):
            return stats.mean + rate / stats.n

    Own.name = name
    return Own()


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
    return compare(learners, streams, ["anytime", own_bound(NASTY)], seeds=3, n=150, **options)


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


def test_a_figure_shows_margins_and_their_ratios():
    chosen = ["hoeffding", "cesa_bianchi_2004"]
    results = compare(streams=["rare_errors", "steady"], bounds=chosen, seeds=2, n=1000)
    figure = results.plot()
    margin, ratio, _ = figure.axes[3:]
    assert margin.get_title("left") == "steady"
    assert margin.lines[0].get_xydata()[-1] == pytest.approx([1000, np.sqrt(np.log(20) / 2000)])
    assert [line.get_ydata()[-1] for line in ratio.lines] == pytest.approx([1, 2])
    [ratio] = results.plot("ratio", stream="steady", baseline="cesa_bianchi_2004").axes
    assert [line.get_ydata()[-1] for line in ratio.lines] == pytest.approx([0.5, 1])
    for kind, start in ("pdf", b"%PDF"), ("svg", b"<?xml"):
        file = io.BytesIO()
        ratio.figure.savefig(file, format=kind)
        assert file.getvalue().startswith(start)
    pyplot.close("all")
    for options, message in [
        ({"stream": "drift"}, "has rare_errors; steady"),
        ({"baseline": "anytime"}, "one of hoeffding"),
        ({"view": "risk"}, "view must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            results.plot(**options)
    assert not pyplot.get_fignums()


def test_each_bound_has_its_own_colour_and_dashes_and_the_legend_hides_none():
    chosen = [*BUILT_IN, *(own_bound(f"own {rate}", rate) for rate in range(1, 12))]
    figure = compare(streams="steady", bounds=chosen, seeds=1, n=100).plot("margin")
    figure.draw_without_rendering()
    [ax] = figure.axes
    assert len({line.get_color() for line in ax.lines}) == len(chosen)
    assert len({str(line._unscaled_dash_pattern) for line in ax.lines}) == len(chosen)
    assert not figure.legends[0].get_window_extent().overlaps(ax.get_tightbbox())
    pyplot.close(figure)


def test_the_latex_table_has_the_figures_and_keeps_names_as_text(tmp_path):
    streams = {"[a]_b\n\\input{x} & 5% $é$ λ--数": "steady"}
    chosen = ["cesa_bianchi_2004", "hoeffding", own_bound(NASTY)]
    results = compare(streams=streams, bounds=chosen, seeds=4, n=1000, target=0.01)
    text = results.to_latex(tmp_path / "table.tex")
    assert text == (tmp_path / "table.tex").read_text("ascii")
    assert r"hoeffding$^\dagger$ & $0.0387$ & $0.500$ & 0/4 & 0/4 & $>$1,000 \\" in text
    assert r"{[}a]\_b \textbackslash{}input\{x\} \& 5\% \$\'{e}\$ $\lambda$-{}-(U+6570)" in text
    assert r"\textless{}script\textgreater{}" in text


def test_streams_have_the_shells_names_and_datasets_their_own():
    def noise(seed):
        return [({"x": k}, k % 2 == 0) for k in range(20)]

    streams = ["Phishing", datasets.Phishing(), Stream(datasets.Bananas()), noise, noise(0)]
    streams += ["yeast:Class1", "trump_approval"]
    learners = {"c": linear_model.LogisticRegression(), "r": linear_model.LinearRegression()}
    results = compare(learners, streams, "anytime", seeds=1, n=20)
    assert results.misses["stream"] == [
        *("Phishing", "Phishing 2", "Bananas", "noise", "stream"),
        *("yeast:Class1", "trump_approval"),
    ]
    assert results.margins["margin"][:2] == results.margins["margin"][2:4]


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
        (lambda: compare(streams=["yeast"]), "choose from yeast:Class1"),
        (lambda: compare(seeds=1, n=9) + compare(seeds=1, n=9), "Both experiments have"),
        (lambda: compare(streams=["gaussian_classes"]), "No learner suits"),
        (lambda: compare({"sgd": SGDClassifier()}), "No stream has rows for sgd"),
        (lambda: Stream(iter([]), losses.Brier()), "only once"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
