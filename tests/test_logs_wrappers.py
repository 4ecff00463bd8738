"""What a wrapped model logs and plots: its monitor, its scorecard, and its wait for labels."""

import pickle
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import prometheus_client
import pytest
from river import compose, dummy, linear_model
from sklearn.linear_model import SGDClassifier
from test_logs_trackers import Mlflow, store  # noqa: F401
from test_plots import axes, lines
from test_prometheus import scraped

import riskcert
from riskcert.pages import sign_off

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"v": RANDOM.random(400), "shop": np.arange(400) % 2})
Y = (X["v"] > 0.5).to_numpy()


def train(model, part):
    if hasattr(model, "partial_fit"):
        for at in range(part.start, part.stop, 50):
            model.partial_fit(X[at : at + 50], Y[at : at + 50], classes=[False, True])
        parts = model.monitor_, model.scorecard_
    else:
        for x, y in zip(X[part].to_dict("records"), Y[part].tolist(), strict=True):
            model.learn_one(x, y)
        parts = model.monitor, model.scorecard
    for logged in parts:
        logged.flush()
    return parts


@pytest.mark.parametrize("learner", [dummy.PriorClassifier, SGDClassifier])
def test_a_models_scorecard_is_logged_beside_its_monitor_and_resumed(tmp_path, learner):
    model = riskcert.certify(learner(), metrics=["recall"], by="shop", log=tmp_path / "run.csv")
    train(model, slice(0, 200))
    model = pickle.loads(pickle.dumps(model))
    monitor, card = train(model, slice(200, 400))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run.csv", "run.scorecard.csv"]
    assert pd.read_csv(tmp_path / "run.csv")["n"].unique().tolist() == [*range(1, monitor.n + 1)]
    logged = pd.read_csv(tmp_path / "run.scorecard.csv")
    assert not logged.duplicated(["step", "segment"]).any()
    assert logged["lower"][-3:].tolist() == pytest.approx(card.table()["lower"])

    for source in (model, tmp_path / "run.csv"):
        assert lines(source).keys() == {*monitor.bounds, "empirical risk"}
    for source in (model, tmp_path / "run.scorecard.csv"):
        assert len(axes(source, view="segments").get_yticklabels()) == 3
        assert lines(source, view="scorecard")["recall"].get_ydata()[-1] == card["recall"].value


def test_logs_show_an_outage_while_one_label_is_lost(tmp_path):
    registry = prometheus_client.CollectorRegistry()
    options = {"delayed": True, "tolerance": 0.05, "log": [tmp_path / "run.csv", registry]}
    model = riskcert.certify(dummy.PriorClassifier(), **options)
    for i in range(1300):
        x = {"v": RANDOM.random()}
        model.predict_one(x, row_id=i)
        if i != 999:
            model.learn_one(x, i >= 1000 and i % 2 == 0, row_id=i)
    last = pd.read_csv(tmp_path / "run.csv").iloc[-1]  # with no flush
    assert (last["alarm"], last["pending"] > 200) == (1, True)
    assert scraped(registry, "alarm", "model") == {"default": 1}
    assert scraped(registry, "pending", "model") == {"default": 301}
    assert scraped(registry, "upper_bound", "bound").keys() == model.monitor.bounds.keys()
    assert "alarm" in lines(model).keys() & lines(tmp_path / "run.csv").keys()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_evaluate_leaves_parameters_and_last_records_in_mlflow(store):  # noqa: F811
    tracker, rows = Mlflow(store), zip(X.to_dict("records"), Y.tolist(), strict=True)
    options = {"delta": 0.1, "metrics": ["recall"], "log": tracker.sink()}
    riskcert.evaluate(rows, dummy.PriorClassifier(), **options)
    assert tracker.parameters()["riskcert.delta"] == "0.1"
    assert tracker.parameters()["riskcert.loss"] == "0-1 loss"
    assert tracker.series("n")[-1] == tracker.series("scorecard/n")[-1] == (399, 399)


def test_a_window_in_time_and_an_alarm_reach_a_wrappers_outputs(tmp_path):
    registry = prometheus_client.CollectorRegistry()
    model = riskcert.certify(
        compose.Select("v") | linear_model.LogisticRegression(),
        metrics=["recall"],
        by="country",
        moment="day",
        window=timedelta(days=7),
        watch="recall >= 0.8",
        log=[tmp_path / "run.csv", registry],
    )
    for k, v in enumerate(np.random.default_rng(0).normal(size=2000).tolist()):
        day = datetime(2026, 1, 1) + timedelta(days=k / 50)
        is_down = k % 2 and k > 1800
        model.learn_one(
            {"v": v, "country": "BR" if k % 2 else "FR", "day": day}, (v > 0) != bool(is_down)
        )

    # The scrape itself must bring in the rows that the wrapper has buffered.
    assert scraped(registry, "n", "model") == {"default": 2000}
    assert scraped(registry, "scorecard_alarm", "segment")["BR"] == 1
    assert set(scraped(registry, "upper_bound", "bound")) == set(model.monitor.bounds)
    model.monitor.flush()
    for source in (model, tmp_path / "run.csv"):
        ax = axes(source)
        assert sum(line.get_label().startswith("recent") for line in ax.lines) == 1
        assert ax.get_ylim()[1] < 1.5
    page = sign_off(model)
    assert "<b>Not passed" in page
    assert "recall in BR as rows came in" in page
