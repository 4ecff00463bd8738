"""What version 1 stored opens whole and goes on. tests/data/version_1/make.py made the files."""

import json
import pickle
import runpy
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import riskcert
from riskcert import ReplayWarning, RiskMonitor

DATA = Path(__file__).parent / "data" / "version_1"
MAKE = runpy.run_path(str(DATA / "make.py"))
EXPECTED = json.loads((DATA / "expected.json").read_text())


def stored(name):
    return pickle.loads((DATA / f"{name}.pickle").read_bytes())


def assert_shows(thing, expected):
    shown = MAKE["shown"](thing)
    for name, value in expected.items():
        if name == "recent":  # it has become narrower, on the same event
            assert shown[name] <= value + 1e-12
        else:
            assert shown.get(name, 0) == pytest.approx(value, rel=1e-9, nan_ok=True), name


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - {"river_logged"}))
@pytest.mark.parametrize("saved_again", [False, True])
def test_it_shows_and_goes_on_as_version_1_did(name, saved_again):
    thing, (before, after) = stored(name), EXPECTED[name]
    if saved_again:
        thing = pickle.loads(pickle.dumps(thing))
    assert_shows(thing, before)
    thing = MAKE["CASES"][name][1](thing)
    if name == "river_long":  # a row outside its sample is not known to be new
        assert after["anytime"] <= thing.monitor.upper < 1.02 * after["anytime"]
        after = {key: after[key] for key in ("n", "empirical_risk")}
    assert_shows(thing, after)


def test_its_history_is_whole():
    old, new = stored("river"), MAKE["CASES"]["river"][0]()
    for name in ("n", "empirical_risk", "anytime", "hoeffding", "alarm", "new_rows"):
        np.testing.assert_allclose(old.monitor.history()[name], new.monitor.history()[name])
    assert stored("river_long").monitor.history()["n"][[0, -1]].tolist() == [1, 8999]


@pytest.mark.parametrize(
    ("name", "rows"), [("river_memoriser", 400), ("river_stopped", 200), ("river_long", 9000)]
)
def test_the_rows_that_it_had_learned_are_still_known(name, rows):
    model = stored(name)
    before = model.monitor.n
    with warnings.catch_warnings(action="ignore", category=ReplayWarning):
        MAKE["learn"](model, MAKE["flips"](0, rows))
    assert model.monitor.n == before + rows
    assert model.monitor.row()["new_rows"] == before
    assert model.monitor.upper > 0.5


@pytest.mark.filterwarnings("ignore::riskcert.ReplayWarning")
def test_a_row_outside_its_sample_is_not_known_to_be_new_whatever_its_neighbours():
    alone, mixed = stored("river_long"), stored("river_long")
    before = alone.monitor.n
    new = list(MAKE["flips"](9000, 11_000))
    MAKE["learn"](alone, new)
    pairs = zip(new, MAKE["flips"](0, 2000), strict=True)
    MAKE["learn"](mixed, [row for pair in pairs for row in pair])
    assert before < mixed.monitor.row()["new_rows"] == alone.monitor.row()["new_rows"]


def test_a_scikit_learn_wrapper_knows_its_rows_too():
    model = stored("sklearn")
    with pytest.raises(ValueError, match="not held out"):
        riskcert.holdout(model, *MAKE["table"](0, 500))
    with pytest.warns(ReplayWarning):
        MAKE["batches"](model, 0, 500, classes=[False, True])
    assert (model.monitor_.n, model.monitor_.row()["new_rows"]) == (950, 450)


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="the stored path needs /proc")
@pytest.mark.parametrize("form", ["pickle", "json"])
def test_its_log_goes_on(form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DATA / "run.csv.saved", "run.csv")
    if form == "pickle":
        monitor = MAKE["CASES"]["river_logged"][1](stored("river_logged")).monitor
    else:
        monitor = RiskMonitor.from_dict(json.loads((DATA / "logged.json").read_text()))
        monitor.update_many([0] * 40)
    monitor.flush()
    log = pd.read_csv("run.csv")
    assert log["n"].tolist() == list(range(1, 81))
    np.testing.assert_allclose(log["anytime"], monitor.history()["anytime"])


def test_a_snapshot_and_a_report_open():
    snapshot, report = stored("results")
    assert snapshot.upper == report["snapshot"].upper == EXPECTED["river_snapshots"][0]["snapshot"]
    assert snapshot.model.predict_one({"u": 2.0, "v": 0.0})
    assert "over these 500 predictions" in str(report)


def test_json_with_an_unknown_loss_opens_whole():
    old = RiskMonitor.from_dict(json.loads((DATA.parent / "monitor_v1.json").read_text()))
    new = RiskMonitor(window=64, tolerance=0.5, history=200)
    new.update_many(np.arange(4200) % 7 / 8)
    new.update_unknown()
    for monitor in (old, new):
        monitor.update_many(np.random.default_rng(0).random(5000) ** 3)
    assert (old.counts, old.lower) == ({"unknown": 1}, pytest.approx(new.lower))
    for name in ("n", "anytime", "bercu_touati_31", "alarm"):
        np.testing.assert_allclose(old.history()[name], new.history()[name], rtol=1e-9)


def test_two_saves_of_one_run_are_not_merged():
    earlier = stored("river").monitor
    with pytest.raises(ValueError, match="rows in common"):
        riskcert.merge([earlier, stored("river").monitor])
    assert riskcert.merge([earlier, stored("river_memoriser").monitor]).n == 700
