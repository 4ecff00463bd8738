import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from river.linear_model import LinearRegression
from support import Either, coin_flips
from test_logs_files import Counter

import riskcert
from riskcert import PairedMonitor, RiskMonitor, trajectory

LOSSES = np.random.default_rng(0).random(3000) < 0.2


def lines(source, **options):
    ax = Figure().subplots()
    assert riskcert.plot(source, ax, **options) is ax
    ax.figure.draw_without_rendering()
    return {line.get_label().split(" (")[0]: line for line in ax.lines}


def test_every_source_gives_the_same_curves(tmp_path):
    logs = [tmp_path / "log.csv", tmp_path / "log.jsonl"]
    with RiskMonitor(log=logs) as monitor:
        monitor.update_many(LOSSES)
    for source in (monitor, monitor.history(), pd.DataFrame(monitor.history()), *logs):
        drawn = lines(source)
        n, upper = drawn["anytime"].get_data()
        np.testing.assert_array_equal(upper, trajectory(LOSSES)["anytime"][n.astype(int) - 1])
        assert n[-1] == 3000
        solid = {name for name, line in drawn.items() if line.get_linestyle() == "-"}
        assert solid == {"anytime", "cesa_bianchi_2008", "empirical risk"}


def test_margins_are_on_log_axes():
    line = lines(trajectory(LOSSES), view="margin")["hoeffding"]
    assert (line.axes.get_xscale(), line.axes.get_yscale()) == ("log", "log")
    assert line.get_ydata()[-1] == pytest.approx(np.sqrt(np.log(20) / 6000))


def test_a_long_run_draws_few_points():
    n = np.arange(1, 10_000_001)
    history = {"n": n, "empirical_risk": np.broadcast_to(0.1, n.shape), "anytime": 0.1 + n**-0.5}
    assert len(lines(history)["anytime"].get_xdata()) < 2000


@pytest.mark.parametrize("host", ["river", "sklearn"])
def test_later_features_are_drawn(host):
    options = {
        "snapshots": True,
        "window": 50,
        "tolerance": 0.2,
        "oracle": lambda model: (0.5, 0.5),
    }
    drawn = lines(Either(host, **options).learn(coin_flips(300)).model)
    assert {"snapshot", "recent", "alarm", "true risk"} <= drawn.keys()
    assert not {"martingale", "second_moment"} & drawn.keys()


def test_pairs_and_a_single_row():
    paired = PairedMonitor(["$a", r"\b$"])
    paired.update_many(np.c_[LOSSES, LOSSES[::-1]])
    assert len(lines(paired)) == 2
    assert len(lines(trajectory([0.5]))) == 7
    with pytest.raises(ValueError, match="nothing to plot"):
        riskcert.plot(RiskMonitor())


def axes(source, **options):
    ax = riskcert.plot(source, Figure().subplots(), **options)
    ax.figure.draw_without_rendering()
    return ax


def on_screen(ax, x, y):
    """A point's place within the axes, from 0 to 1 each way."""
    return ax.transAxes.inverted().transform(ax.transData.transform((x, y)))


@pytest.mark.parametrize("from_file", [False, True])
def test_a_late_incident_stands_out(tmp_path, from_file):
    risks = np.full(300_000, 0.01)
    risks[285_000:288_000] = 0.5
    log = tmp_path / "run.csv" if from_file else None
    with RiskMonitor(bounds=["anytime"], log=log) as monitor:
        monitor.update_many(np.random.default_rng(0).random(len(risks)) < risks)
    ax = axes(log or monitor)
    means, edges, _ = ax.patches[0].get_data()
    assert 283_000 < edges[means.argmax()] < 288_000
    assert np.average(means, weights=np.diff(edges)) == pytest.approx(monitor.empirical_risk)
    x, y = on_screen(ax, 286_500, means.max())
    assert x < 0.95
    assert 0.5 < y < 1
    assert on_screen(ax, 0, np.median(means))[1] < 0.05


def test_thinning_keeps_a_narrow_peak_and_the_alarm():
    n = np.arange(1, 2_000_001)
    history = {"n": n, "empirical_risk": 0.1 + 0 * n, "recent": 0.2 + 0.7 * (n == 1_234_567)}
    drawn = lines(history | {"alarm": n >= 1_500_001})
    assert drawn["recent"].get_ydata().max() == pytest.approx(0.9)
    assert drawn["alarm"].get_xdata()[0] == 1_500_001


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_no_legend_hides_a_line_or_leaves_the_figure(layout):
    monitor = RiskMonitor(window=100, tolerance=0.1)
    monitor.update_many(LOSSES)
    paired = PairedMonitor(list("abc"))
    paired.update_many(LOSSES.reshape(-1, 3))
    card = riskcert.Scorecard(["recall", "precision"])
    card.update_many(LOSSES, LOSSES[::-1])
    figure = Figure(figsize=(24, 4), layout=layout)
    views = (monitor, "risk"), (monitor, "margin"), (paired, None), (card, None)
    for ax, (source, view) in zip(figure.subplots(1, 4), views, strict=True):
        riskcert.plot(source, ax, view=view)
    figure.draw_without_rendering()
    for ax in figure.axes:
        legend = ax.get_legend().get_window_extent()
        assert 0 <= legend.y0 < legend.y1 <= ax.xaxis.label.get_window_extent().y0


def test_the_axis_names_the_loss_and_its_cap():
    model = riskcert.certify(LinearRegression(), riskcert.losses.Absolute(20))
    for i in range(20):
        model.learn_one({"v": i / 20}, i)
    for view in ("risk", "margin"):
        assert "absolute error capped at 20" in axes(model, view=view).get_ylabel().replace(
            "\n", " "
        )


@pytest.mark.parametrize("name", ["run.csv", "run.jsonl"])
def test_counts_in_a_log_are_not_drawn_as_bounds(tmp_path, name):
    counts = "new_rows pending capped no_prediction unknown unscored rejected unmatched labelled"
    columns = dict.fromkeys(counts.split(), 5000) | {"new_risk": np.nan, "uncapped_mean": np.inf}
    with Counter(tmp_path / name, empirical_risk=0.1, anytime=0.2) as first:
        first.go(100)
        marks = first._log_state()["files"]
    with Counter(tmp_path / name, 100, marks, **first.columns, **columns) as second:
        second.go(100)
        second.serve(300)
    with (tmp_path / name).open("a") as file:
        file.write('{"n":20' if "json" in name else "201,0.")  # being written
    for view in ("risk", "margin"):
        drawn = lines(tmp_path / name, view=view)
        assert drawn.keys() - {"empirical risk"} == {"anytime"}
        assert drawn["anytime"].get_xdata()[-1] == 200


@pytest.mark.parametrize("name", ["run.csv", "run.jsonl"])
@pytest.mark.parametrize(
    "names",
    [("=a", "-b", "+c"), ("a;b;c;d", "x|y", 'q",\n'), (" n ", "N", "$_é$"), ("0.1", "", "n")],
)
def test_a_comparisons_log_plots_whatever_its_learners_are_called(tmp_path, name, names):
    with PairedMonitor(names, log=tmp_path / name) as paired:
        paired.update_many(np.c_[LOSSES, LOSSES[::-1], ~LOSSES][:200])
    live, logged = (axes(source).lines[:3] for source in (paired, tmp_path / name))
    assert len({line.get_label() for line in logged}) == 3
    for first, second in zip(live, logged, strict=True):
        assert first.get_label() == second.get_label()
        np.testing.assert_allclose(first.get_xydata(), second.get_xydata())


def test_many_learners_keep_a_short_legend():
    paired = PairedMonitor(list("abcdef"))
    paired.update_many(np.random.default_rng(0).random((100, 6)))
    labels = [text.get_text() for text in axes(paired).get_legend().get_texts()]
    assert (len(labels), labels[-1]) == (9, "7 smaller differences")


@pytest.mark.parametrize("name", ["history.parquet", "history.csv.gz", "semicolons.csv"])
def test_a_history_that_pandas_saved_plots(tmp_path, name):
    frame = pd.DataFrame(trajectory(LOSSES[:100]))
    if "parquet" in name:
        frame.to_parquet(tmp_path / name)
    else:
        frame.to_csv(tmp_path / name, index=False, sep=";" if "semi" in name else ",")
    np.testing.assert_allclose(lines(tmp_path / name)["anytime"].get_ydata(), frame["anytime"])
