import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support import Either, coin_flips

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
