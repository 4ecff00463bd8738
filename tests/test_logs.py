import copy
import json
import logging
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
from sklearn.base import clone
from support import Either, coin_flips, same_tables

from riskcert import LogWarning, RiskMonitor, bounds, trajectory

LOSSES = np.random.default_rng(0).random(20_000) ** 4
FILES = pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])


def read(path):
    if path.suffix == ".csv":
        frame = pyarrow.csv.read_csv(path).to_pandas()
    else:
        frame = pd.DataFrame(map(json.loads, path.read_text().splitlines()))
    return {name: column.to_numpy() for name, column in frame.items()}


@FILES
def test_a_file_gets_every_step_exactly(tmp_path, name):
    with RiskMonitor(log=tmp_path / "new" / name, window=50) as monitor:
        for loss in LOSSES[:5000]:
            monitor.update(loss)
        monitor.update_many(LOSSES[5000:])
    table = read(tmp_path / "new" / name)
    assert table["n"].dtype.kind == "i"
    same_tables(table, trajectory(LOSSES, window=50))


@pytest.mark.parametrize("ending", ["", "raise SystemExit(3)", "1 / 0", "del m"])
def test_a_file_is_whole_when_the_program_ends(tmp_path, ending):
    code = "import riskcert\nm = riskcert.RiskMonitor(log='log.csv', every=10)\n"
    code += f"for _ in range(25): m.update(0.5)\n{ending}"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert read(tmp_path / "log.csv")["n"].tolist() == [10, 20, 25]


def test_a_file_is_whole_once_the_model_is_dropped(tmp_path):
    Either("river", log=tmp_path / "log.csv").learn(coin_flips(300))
    assert len(read(tmp_path / "log.csv")["n"]) == 300


def test_functions_and_loggers_get_rows_at_once(caplog):
    rows = []
    monitor = RiskMonitor(log=[rows.append, logging.getLogger("training")])
    with caplog.at_level(logging.INFO):
        monitor.update(0.5)
        assert rows == [monitor.row()] == [caplog.records[0].riskcert]
        monitor.update_many(LOSSES[:1234])
        monitor.flush()
        monitor.flush()
    assert [row["n"] for row in rows] == list(range(1, 1236))
    assert [r.riskcert["n"] for r in caplog.records] == [
        *range(1, 100),
        *range(100, 1000, 10),
        1000,
        1100,
        1200,
        1235,
    ]
    assert caplog.messages[0].startswith("n=1 empirical_risk=0.5 anytime=1")


def test_a_failing_sink_warns_once_and_stops_nothing(tmp_path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with RiskMonitor(log=[lambda row: 1 / 0, tmp_path / "log.csv"]) as monitor:
            for loss in LOSSES[:300]:
                monitor.update(loss)
    assert [w.category for w in caught] == [LogWarning]
    assert len(read(tmp_path / "log.csv")["n"]) == 300


@FILES
@pytest.mark.parametrize("form", ["json", "pickle"])
@pytest.mark.parametrize("lost", [0, 700])
@pytest.mark.filterwarnings("ignore::riskcert.LogWarning")
def test_a_resumed_run_continues_its_log(tmp_path, name, form, lost):
    path = tmp_path / name
    with RiskMonitor(log=path) as first:
        first.update_many(LOSSES[:5000])
        saved = json.dumps(first.to_dict()) if form == "json" else pickle.dumps(first)
        first.update_many(np.ones(lost))
    if lost:
        with path.open("a") as file:
            file.write("57")  # a line that a crash cut short
    with (
        RiskMonitor.from_dict(json.loads(saved))
        if form == "json"
        else pickle.loads(saved) as second
    ):
        second.update_many(LOSSES[5000:6000])
    same_tables(read(path), trajectory(LOSSES[:6000]))
    aside = list(tmp_path.glob("*superseded*"))
    assert [len(file.read_text().splitlines()) > lost for file in aside] == [True] * bool(lost)


def test_a_deep_copy_gets_its_own_file_and_resumes_there(tmp_path):
    with RiskMonitor(log=tmp_path / "log.csv") as original:
        original.update_many(LOSSES[:10])
        with pytest.warns(LogWarning, match="another run"), copy.deepcopy(original) as twin:
            twin.update(1.0)
        with pickle.loads(pickle.dumps(twin)) as resumed:
            resumed.update(1.0)
        original.update_many(LOSSES[10:20])
    same_tables(read(tmp_path / "log.csv"), trajectory(LOSSES[:20]))
    assert read(tmp_path / "log.1.csv")["n"].tolist() == [11, 12]


def test_an_existing_file_is_never_overwritten(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("n,mine\n1,2\n")
    with pytest.raises(FileExistsError):
        RiskMonitor(log=path)
    with pytest.raises(FileExistsError):
        Either("sklearn", log=path)
    with pytest.warns(LogWarning, match="another run"):
        RiskMonitor.from_dict(RiskMonitor().to_dict(), log=path).update(0.5)
    assert path.read_text() == "n,mine\n1,2\n"
    assert read(tmp_path / "log.1.csv")["n"].tolist() == [1]


@pytest.mark.parametrize("host", ["river", "sklearn"])
def test_a_model_with_sinks_pickles_and_clones(tmp_path, host):
    rows, path = [], tmp_path / "log.csv"
    run = Either(host, log=[path, lambda row: rows.append(row)], every=7).learn(coin_flips(100))
    with pytest.warns(LogWarning, match="left out of the pickle"):
        assert type(pickle.loads(pickle.dumps(run.model))) is type(run.model)
    backup = copy.deepcopy(run.model)
    run.learn(coin_flips(100, 1)).monitor.flush()
    del backup
    written = path.read_text()
    assert read(path)["n"].tolist() == [row["n"] for row in rows]
    run.model = run.model.clone() if host == "river" else clone(run.model)
    with pytest.warns(LogWarning, match="another run"):
        run.learn(coin_flips(100)).monitor.flush()
    assert path.read_text() == written


def test_a_bounds_name_stays_text_in_a_spreadsheet(tmp_path):
    class Formula(bounds.Hoeffding):
        name = '=SUM(1,2) 5% "x"'

    with RiskMonitor(bounds=[Formula()], log=[tmp_path / "a.csv", tmp_path / "a.jsonl"]) as monitor:
        monitor.update(0.0)
    assert list(read(tmp_path / "a.csv"))[2] == "'" + Formula.name
    assert list(read(tmp_path / "a.jsonl"))[2] == Formula.name


@pytest.mark.parametrize(("log", "message"), [("log.txt", ".csv or .jsonl"), (5, "a callable")])
def test_a_bad_destination_is_named(log, message):
    with pytest.raises((TypeError, ValueError), match=message):
        RiskMonitor(log=log)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tensorboard_gets_rows_before_and_after_a_pickle(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboardX import SummaryWriter

    with SummaryWriter(tmp_path) as writer, RiskMonitor(log=writer, every=100) as monitor:
        monitor.update_many(LOSSES[:300])
        saved = pickle.dumps(monitor)
    with pickle.loads(saved) as monitor:
        monitor.update_many(LOSSES[300:450])
    events = EventAccumulator(str(tmp_path)).Reload().Scalars("anytime")
    assert [event.step for event in events] == [100, 200, 300, 400, 450]
    assert events[-1].value == pytest.approx(monitor.upper)
