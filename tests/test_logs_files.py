"""File logs through rotation, a full disk, new columns, a fork and a wait for labels."""

import json
import logging
import math
import os
import pickle
import resource
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from riskcert import LogWarning, RiskMonitor
from riskcert.sinks import Destinations, Logged, backlog, schedule
from riskcert.sinks.formats import original_text, spreadsheet_text

FILES = pytest.mark.parametrize("name", ["run.csv", "run.jsonl"])
VERSION_1 = Path(__file__).parent / "data" / "version_1_logs"


def read(path):
    text = path.read_text()
    assert text.endswith("\n")
    if ".csv" in path.name:
        assert len({line.count(",") for line in text.splitlines()}) == 1
        return pd.read_csv(path)
    return pd.DataFrame(map(json.loads, text.splitlines()))


def steps(path):
    return read(path)["n"].tolist()


def feed(monitor, rows):
    monitor.update_many(np.arange(rows) % 2)
    monitor.flush()


class Counter(Logged):
    """The least that can be logged: a step, and columns that the test sets."""

    n = 0

    def __init__(self, log, n=0, marks=(), **columns):
        self.n, self.columns = n, columns
        self._attach(Destinations.of(log), None, marks)

    def row(self):
        return {"n": self.n} | self.columns

    def rows(self, after):
        assert self.n - after <= 8192
        n = np.arange(after + 1, self.n + 1)
        return {"n": n} | {name: np.full(len(n), v) for name, v in self.columns.items()}

    def go(self, rows=1):
        self.n += rows
        self._schedule.tick(self, self.n)

    def serve(self, predictions):
        for _ in range(predictions):
            self.columns["pending"] += 1
            self._schedule.waiting(self)


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(schedule, "monotonic", lambda: now[0])
    return now


@contextmanager
def room_for(size):
    """Files cannot grow past ``size``: as on a full disk, a write stops partway and then fails."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@FILES
@pytest.mark.parametrize("kind", ["rename", "rename and create", "copy and truncate"])
def test_a_rotated_log_goes_on(tmp_path, name, kind):
    path, old = tmp_path / name, tmp_path / f"{name}.1"
    monitor = RiskMonitor(log=path)
    feed(monitor, 5000)
    if kind == "copy and truncate":
        shutil.copy(path, old)
        os.truncate(path, 0)
    else:
        path.rename(old)
        if "create" in kind:
            path.touch()
    feed(monitor, 5000)
    feed(pickle.loads(pickle.dumps(monitor)), 10)
    assert steps(old) == list(range(1, 5001))
    assert steps(path) == list(range(5001, 10_011))


def test_a_log_goes_on_after_its_folder_is_removed(tmp_path):
    monitor = RiskMonitor(log=tmp_path / "logs" / "run.csv")
    feed(monitor, 10)
    shutil.rmtree(tmp_path / "logs")
    feed(monitor, 2)
    assert steps(tmp_path / "logs" / "run.csv") == [11, 12]


def test_a_file_that_another_writer_changed_is_left_to_it(tmp_path):
    monitor = RiskMonitor(log=tmp_path / "run.csv")
    feed(monitor, 10)
    (tmp_path / "run.csv").write_text("mine\n")
    with pytest.warns(LogWarning, match="another writer"):
        feed(monitor, 2)
    assert (tmp_path / "run.csv").read_text() == "mine\n"
    assert steps(tmp_path / "run.1.csv") == [11, 12]


@FILES
@pytest.mark.parametrize("before", [0, 1000])
def test_a_log_goes_on_once_a_full_disk_is_freed(tmp_path, name, before):
    path = tmp_path / name
    monitor = RiskMonitor(log=path)
    feed(monitor, before)
    size = path.stat().st_size if before else 0
    with pytest.warns(LogWarning, match="too large") as caught, room_for(size + 777):
        feed(monitor, 9000)
    assert (len(caught), monitor.unsent, path.stat().st_size) == (1, 9000, size)
    feed(monitor, 5)
    assert steps(path) == list(range(1, before + 9006))
    assert monitor.unsent == 0


def test_records_that_a_long_outage_drops_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(backlog, "CAPACITY", 100_000)
    monitor = RiskMonitor(log=tmp_path / "run.csv")
    with pytest.warns(LogWarning), room_for(10):
        feed(monitor, 50_000)
    monitor.flush()
    assert 30_000 < monitor.unsent < 50_000
    assert steps(tmp_path / "run.csv") == list(range(monitor.unsent + 1, 50_001))


def test_a_failing_function_is_counted_and_cannot_change_another_record():
    def odd_only(record):
        assert record.pop("n") % 2

    records = []
    monitor = RiskMonitor(log=[odd_only, records.append])
    with pytest.warns(LogWarning, match="odd_only"):
        [monitor.update(0) for _ in range(10)]
    monitor.flush()
    assert monitor.unsent == 5
    assert [record["n"] for record in records] == list(range(1, 11))


@FILES
def test_missing_and_infinite_values_can_be_read(tmp_path, name):
    with Counter(tmp_path / name, a=math.nan, b=math.inf, c=-math.inf, d=3) as source:
        source.go(2)
    last = read(tmp_path / name).iloc[-1]
    assert pd.isna(last["a"])
    assert last["b"] >= sys.float_info.max <= -last["c"]
    assert last["d"] == 3


@FILES
def test_a_log_that_gains_columns_stays_one_table(tmp_path, name):
    path = tmp_path / name
    with Counter(path, risk=0.5, alarm=0.0) as first:
        first.go(3)
        marks = first._log_state()["files"]
    path.chmod(0o640)
    with Counter(path, 3, marks, risk=0.25, pending=7, alarm=1.0) as second:
        second.go(2)
    # The same save again, as after a crash: its records have moved within the file.
    with (
        pytest.warns(LogWarning, match="past the save"),
        Counter(path, 3, marks, risk=1.0) as third,
    ):
        third.go(1)
    expected = {"n": [1, 2, 3, 4], "risk": [0.5] * 3 + [1], "alarm": [0, 0, 0, math.nan]}
    pd.testing.assert_frame_equal(read(path)[list(expected)], pd.DataFrame(expected))
    (aside,) = set(tmp_path.iterdir()) - {path}
    assert read(aside)[["n", "pending", "alarm"]].to_numpy().tolist() == [[4, 7, 1], [5, 7, 1]]
    assert path.stat().st_mode & 0o777 == 0o640


@given(st.text("'=+-@\t\ra", max_size=4))
def test_escaped_text_is_no_formula_and_can_be_read_back(text):
    assert not spreadsheet_text(text).startswith(tuple("=+-@\t\r"))
    assert original_text(spreadsheet_text(text)) == text


@given(st.integers(0, 10**7), st.lists(st.sampled_from([1, 7, 4095, 4096]), max_size=8))
def test_every_step_is_written_once_from_any_start(start, batches):
    seen = []
    with Counter(lambda record: seen.append(record["n"]), start) as source:
        for rows in batches:
            source.go(rows)
    assert seen == list(range(start + 1, start + sum(batches) + 1))


def test_logs_keep_moving_while_the_certificate_waits(clock):
    records = []
    source = Counter(records.append, pending=0, alarm=0.0)
    for _ in range(300):  # predictions whose labels come at once add no record
        source.serve(1)
        source.go()
        clock[0] += 5
    assert len(records) == 300
    source.serve(100_000)
    waits = [record["pending"] - 300 for record in records[300:]]
    assert waits == [*range(100, 10_000, 100), *range(10_000, 100_001, 1000)]
    assert {record["n"] for record in records[300:]} == {300}
    clock[0] += 1
    source.serve(2)
    assert records[-1]["pending"] == 100_301
    source.columns["alarm"] = 1.0
    source._schedule.waiting(source, urgent=True)
    assert records[-1] == source.row()
    source.serve(1)
    count = len(records)
    source.flush()
    source.flush()
    assert records[count:] == [source.row()]


def test_a_model_that_never_gets_a_label_is_logged(tmp_path, clock):
    with Counter(tmp_path / "run.csv", risk=math.nan, pending=0) as source:
        source.serve(250)
    assert read(tmp_path / "run.csv")[["n", "pending"]].to_numpy().tolist() == [
        [0, 100],
        [0, 200],
        [0, 250],
    ]


def test_thinning_does_not_hide_the_alarm(caplog, clock):
    source = Counter(logging.getLogger("run"), 10_000_000, alarm=0.0)
    with caplog.at_level(logging.INFO):
        source.go()
        source.columns["alarm"] = 1.0
        for _ in range(3):
            clock[0] += 1
            source.go()
    assert caplog.messages == ["n=10000002 alarm=1"]
    source.flush()


def test_flush_waits_for_the_lock():
    records = []
    source = Counter(records.append, pending=0)
    source.lock = threading.RLock()
    with source.lock:
        (flusher := threading.Thread(target=source.flush)).start()
        flusher.join(0.05)
        source.serve(3)
    flusher.join()
    assert records == [{"n": 0, "pending": 3}]


FORKS = """
import multiprocessing, os, threading, riskcert
monitor = riskcert.RiskMonitor(log="run.csv")
def work(_=None):
    for _ in range(3000):
        monitor.update(1)
def hold():
    with monitor.lock:
        held.set()
        forking.wait()
for _ in range(50):
    monitor.update(0)
held, forking, context = threading.Event(), threading.Event(), multiprocessing.get_context("fork")
os.register_at_fork(before=forking.set)  # runs before riskcert's handler, which finds the lock held
threading.Thread(target=hold).start()
held.wait()
{}
monitor.update(0)
"""
WORKERS = {
    "os.fork": "if not os.fork():\n    work(), monitor.lock.acquire(), os._exit(0)\nos.wait()",
    "Process": "worker = context.Process(target=work); worker.start(); worker.join()",
    "Pool": "with context.Pool(1) as pool: pool.map(work, [0])",
}


def run(code, folder):
    path = {"PYTHONPATH": str(Path(__file__).parent.parent)}
    options = {"cwd": folder, "env": os.environ | path, "timeout": 60, "check": True, "text": True}
    return subprocess.run([sys.executable, "-c", code], capture_output=True, **options).stderr


@pytest.mark.parametrize("kind", WORKERS)
def test_a_forked_worker_logs_every_record_to_a_file_of_its_own(tmp_path, kind):
    assert "run.1.csv" in run(FORKS.format(WORKERS[kind]), tmp_path)
    assert steps(tmp_path / "run.csv") == list(range(1, 52))
    assert steps(tmp_path / "run.1.csv") == list(range(51, 3051))
    assert len(list(tmp_path.iterdir())) == 2


def test_a_worker_that_ends_writes_its_last_record(tmp_path):
    run(FORKS.format(WORKERS["Process"]).replace('.csv"', '.csv", every=2000'), tmp_path)
    assert steps(tmp_path / "run.1.csv") == [2000, 3050]


def test_the_end_of_the_program_says_what_was_lost(tmp_path):
    code = "import riskcert\nm = riskcert.RiskMonitor(log=lambda r: 1 / 0)\nm.update_many([0] * 7)"
    assert "7 record(s) never reached" in run(code, tmp_path)


@FILES
def test_a_log_of_version_1_goes_on(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for saved in VERSION_1.glob("*.saved"):
        shutil.copy(saved, saved.stem)
    before = read(tmp_path / name)
    with pickle.loads((VERSION_1 / "monitor.pickle").read_bytes()) as monitor:
        monitor.update_many([1] * 10)
    after = read(tmp_path / name)
    assert after["n"].tolist() == list(range(1, 41))
    pd.testing.assert_frame_equal(after[list(before)][:30], before)
    assert after["empirical_risk"].iloc[-1] == 0.5
    assert len(list(tmp_path.iterdir())) == 2


def test_pickled_destinations_name_no_class(tmp_path):
    saved = pickle.dumps(Destinations.of([tmp_path / "run.csv", print, logging.getLogger("run")]))
    assert saved.count(b"riskcert.sinks") == 1
    assert b"Sink" not in saved
    assert repr(pickle.loads(saved)) == str(
        [f"{tmp_path}/run.csv", "print", "<Logger run (WARNING)>"]
    )
