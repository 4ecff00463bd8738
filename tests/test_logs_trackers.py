"""MLflow and TensorBoard, with real stores, writers and a server."""

import copy
import math
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboardX import SummaryWriter
from test_logs_files import VERSION_1, Counter, run

from riskcert import LogWarning, PairedMonitor, RiskMonitor, trajectory
from riskcert.sinks import MlflowSink, TensorBoardSink, backlog, series

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
LOSSES = np.random.default_rng(0).random(20_000) ** 4
os.environ["NO_PROXY"] = "127.0.0.1"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    import mlflow

    folder = tmp_path_factory.mktemp("mlflow")
    client = mlflow.MlflowClient(f"sqlite:///{folder}/runs.db")
    return client, client.create_experiment("tests", str(folder))


class Mlflow:
    def __init__(self, store):
        self.client, experiment = store
        self.id = self.client.create_run(experiment).info.run_id

    def sink(self, **options):
        return MlflowSink(self.id, **{"tracking_uri": self.client.tracking_uri} | options)

    def names(self):
        return set(self.client.get_run(self.id).data.metrics)

    def parameters(self):
        return self.client.get_run(self.id).data.params

    def series(self, name):
        return sorted((m.step, m.value) for m in self.client.get_metric_history(self.id, name))


class Board:
    def __init__(self, writer):
        self.writer = writer

    def sink(self, **options):
        return TensorBoardSink(self.writer, **options)

    def events(self):
        return EventAccumulator(str(self.writer.logdir), {"scalars": 0}).Reload()

    def names(self):
        return set(self.events().Tags()["scalars"])

    def parameters(self):
        events = self.events()
        texts = {tag: events.Tensors(tag)[0].tensor_proto for tag in events.Tags()["tensors"]}
        return {
            tag.removesuffix("/text_summary"): text.string_val[0].decode().strip()
            for tag, text in texts.items()
        }

    def series(self, name):
        return sorted((event.step, event.value) for event in self.events().Scalars(name))


@pytest.fixture
def board(tmp_path):
    with SummaryWriter(tmp_path / "board") as writer:
        yield Board(writer)


@pytest.fixture(params=["mlflow", "tensorboard"])
def tracker(request):
    if request.param == "mlflow":
        return Mlflow(request.getfixturevalue("store"))
    return request.getfixturevalue("board")


def monitor_on(log, **options):
    return RiskMonitor(bounds=["anytime"], log=log, **options)


def test_a_tracker_gets_thinned_records_before_and_after_a_pickle(tracker):
    with monitor_on(tracker.sink()) as monitor:
        monitor.update_many(LOSSES[:5000])
        saved = pickle.dumps(monitor)
    with pickle.loads(saved) as monitor:
        monitor.update_many(LOSSES[5000:12_345])
    steps, values = np.transpose(tracker.series("anytime"))
    assert len(set(steps)) == len(steps) == 283
    assert steps[-1] == 12_345
    np.testing.assert_allclose(values, trajectory(LOSSES)["anytime"][steps.astype(int) - 1], 1e-6)


def test_tensorboard_has_the_last_record_after_each_flush(board):
    monitor = RiskMonitor(log=board.writer)
    for n in range(1, 21):
        monitor.update(0.5)
        monitor.flush()
        assert board.series(list(monitor.row())[-1])[-1][0] == n


def test_monitors_never_share_a_series(tracker):
    first, second = (monitor_on(tracker.sink()) for _ in range(2))
    named = monitor_on(tracker.sink(prefix="tree"))
    with first, named:
        first.update_many([0.0] * 3)
        named.update_many([0.25] * 3)
    with pytest.warns(LogWarning, match="under '1/'"), second:
        second.update_many([1.0] * 3)
    with pytest.warns(LogWarning, match="under '2/'"), copy.deepcopy(first) as twin:
        twin.update(1.0)
    for prefix, risk in {"": 0.0, "tree/": 0.25, "1/": 1.0}.items():
        assert tracker.series(f"{prefix}empirical_risk") == [(n, risk) for n in (1, 2, 3)]
    assert tracker.series("2/empirical_risk") == [(4, 0.25)]


def test_a_run_resumed_from_an_older_save_starts_another_series(tracker):
    with monitor_on(tracker.sink()) as monitor:
        monitor.update(0.0)
        saved = pickle.dumps(monitor)
        monitor.update(0.0)
    with pytest.warns(LogWarning, match="under '1/'"), pickle.loads(saved) as monitor:
        monitor.update(1.0)
    with RiskMonitor.from_dict(monitor.to_dict(), log=tracker.sink()) as monitor:
        monitor.update(0.5)
    assert tracker.series("empirical_risk") == [(1, 0), (2, 0)]
    assert tracker.series("1/empirical_risk") == [(2, 0.5), (3, 0.5)]


def test_mlflow_keeps_processes_apart(store):
    tracker = Mlflow(store)
    with monitor_on(tracker.sink()) as monitor:
        monitor.update(0.0)
    saved = pickle.dumps(monitor)
    series.forget_owners()  # as if in a new process
    with pickle.loads(saved) as monitor:
        monitor.update(0.0)
    for number, other in enumerate([monitor_on(tracker.sink()), pickle.loads(saved)], 1):
        series.forget_owners()
        with pytest.warns(LogWarning, match=f"under '{number}/'"), other:
            other.update(1.0)
    assert [tracker.series(f"{prefix}empirical_risk") for prefix in ("", "1/", "2/")] == [
        [(1, 0), (2, 0)],
        [(1, 1)],
        [(2, 0.5)],
    ]


def test_names_that_differ_only_in_illegal_characters_stay_apart(tracker):
    names = ["../base", "lr=0.1", "lr<0.1", "lr 0.1", "x" * 300]
    with PairedMonitor(names, log=tracker.sink()) as paired:
        paired.update([0, 0.25, 0.5, 0.75, 1])
    assert len(tracker.names()) == len(paired.row())
    values = sorted(tracker.series(name)[0][1] for name in tracker.names())
    assert values == sorted(paired.row().values())


def test_parameters_and_steps_while_waiting(tracker):
    class Described(Counter):
        def log_parameters(self):
            return {"delta": 0.05, "loss": "absolute error capped at 20"}

    with Described(tracker.sink(prefix="a"), pending=0, mean=math.nan) as source:
        source.serve(100)
        source.go(2)
        source.serve(200)
        source.go(4)
    assert tracker.series("a/n") == list(enumerate([0, 1, 2, 2, 2, 3, 4, 5, 6]))
    assert tracker.parameters()["a/riskcert.delta"] == "0.05"
    assert tracker.parameters()["a/riskcert.loss"] == "absolute error capped at 20"


class StuckWriter(SummaryWriter):
    """As on a network drive that has stopped answering."""

    def add_scalar(self, *arguments):
        self.gate.wait()
        super().add_scalar(*arguments)


def test_a_stuck_tracker_holds_nothing_and_its_queue_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(backlog, "CAPACITY", 5000)
    with StuckWriter(tmp_path) as writer:
        writer.gate = threading.Event()
        monitor = monitor_on(TensorBoardSink(writer, timeout=0.01), every=1)
        with pytest.warns(LogWarning, match="failed"), monitor:
            monitor.update_many(LOSSES)
        assert monitor.unsent == 20_000
        writer.gate.set()
        eventually(lambda: monitor.flush() or Board(writer).names() == set(monitor.row()))
        eventually(lambda: monitor.flush() or Board(writer).series("n")[-1][0] == 20_000)
        eventually(lambda: monitor.flush() or monitor.unsent < 20_000)
    assert 17_000 < monitor.unsent == 20_000 - len(Board(writer).series("n"))


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, health, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, start_new_session=True, **quiet, **options) as server:
        try:
            eventually(lambda: server.poll() is not None or answers(health))
            assert server.poll() is None
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
    eventually(lambda: not answers(health))


def test_logging_resumes_when_the_server_comes_back(store, tmp_path):
    tracker, port = Mlflow(store), free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--workers", "1", "--backend-store-uri", tracker.client.tracking_uri]
    no_jobs = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    source = Counter(tracker.sink(tracking_uri=url, timeout=60), high=math.inf, none=math.nan)
    with serving(command, f"{url}/health", cwd=tmp_path, env=no_jobs), source:
        source.go(50)
    assert len(tracker.series("n")) == 50

    def go_until_it_warns():
        source.go(40)
        eventually(lambda: source._write_due() or source.unsent == 40)
        source._write_due()

    with pytest.warns(LogWarning, match="failed"):
        go_until_it_warns()
    with serving(command, f"{url}/health", cwd=tmp_path, env=no_jobs):
        eventually(lambda: len(tracker.series("n")) == 90)  # with no flush, and no new record
        source.flush()
    assert source.unsent == 0
    assert tracker.series("n") == [(n, n) for n in range(1, 91)]
    assert tracker.series("high")[-1][1] > 1e308
    assert math.isnan(tracker.series("none")[-1][1])


def test_the_program_ends_although_the_server_never_answers(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        code = f"""
import riskcert
uri = "http://127.0.0.1:{silent.getsockname()[1]}"
monitor = riskcert.RiskMonitor(log=riskcert.monitor.MlflowSink("0", tracking_uri=uri, timeout=0.2))
for _ in range(20_000):
    monitor.update(0)"""
        assert "290 record(s) never reached" in run(code, tmp_path)


def test_a_forked_worker_gets_its_own_series(tmp_path):
    code = """
import multiprocessing, riskcert, tensorboardX
monitor = riskcert.RiskMonitor(log=tensorboardX.SummaryWriter("."), every=10)
monitor.update_many([0] * 10)
monitor.flush()
worker = multiprocessing.get_context("fork").Process(target=monitor.update_many, args=[[1] * 25])
worker.start(), worker.join()
monitor.update(0)"""
    assert "forked process" in run(code, tmp_path)
    events = EventAccumulator(str(tmp_path)).Reload()
    names = sorted(tag for tag in events.Tags()["scalars"] if tag.split("/")[-1] == "n")
    assert [[e.step for e in events.Scalars(name)] for name in names] == [[10, 11], [20, 30, 35]]


def test_destinations_of_version_1_go_on(store, tmp_path, monkeypatch, capsys, caplog):
    import mlflow

    monkeypatch.chdir(tmp_path)
    tracker = Mlflow(store)
    tracker.client.log_metric(tracker.id, "n", 30, step=30)
    shutil.copy(Path(tracker.client.tracking_uri.removeprefix("sqlite:///")), "runs.db")
    tracker.client = mlflow.MlflowClient("sqlite:///runs.db")
    saved = (VERSION_1 / "destinations.pickle").read_bytes().replace(b"0" * 32, tracker.id.encode())
    destinations = pickle.loads(pickle.dumps(pickle.loads(saved)))
    with caplog.at_level("INFO", "run"), Counter(destinations, 30) as source:
        source.go()
    assert tracker.series("n") == [(30, 30), (31, 31)]
    assert EventAccumulator("board").Reload().Scalars("n")[0].step == 31
    assert capsys.readouterr().out == "{'n': 31}\n"
    assert "n=31" in caplog.messages
    assert Path("run.csv").read_text() == "n\n31\n"


@pytest.mark.parametrize(
    "option", [{"prefix": "a=b"}, {"prefix": "../a"}, {"prefix": 3}, {"timeout": -1}]
)
def test_a_bad_option_is_named(board, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        board.sink(**option)


def test_a_resumed_run_has_its_last_record_when_the_program_ends(board, tmp_path):
    with monitor_on(board.writer, every=10) as monitor:
        (tmp_path / "saved").write_bytes(pickle.dumps(monitor))
    code = """
import os, pickle, time
from riskcert.sinks.outbox import active
monitor = pickle.load(open("saved", "rb"))
monitor.update_many([0] * 15)
while len(os.listdir("board")) < 2:  # until it has opened a writer of its own
    time.sleep(0.05)
while any(box._backlog or box._in_flight for box in active):
    time.sleep(0.05)"""
    run(code, tmp_path)
    assert board.series("n") == [(10, 10), (15, 15)]
