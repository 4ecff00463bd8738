"""What a log adds to a step, and how training fares while MLflow's server is down."""

import itertools
import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from river import datasets, linear_model
from timing import met, seconds, show

import riskcert
from riskcert.monitor import MlflowSink

OUTAGE = 20  # seconds


def step_costs(folder):
    from prometheus_client import CollectorRegistry

    losses, names = np.random.default_rng(0).random(20_000).tolist(), itertools.count()

    def run(log=lambda: None, read=False, **options):
        def work():
            with riskcert.RiskMonitor(log=log(), **options) as monitor:
                for loss in losses:
                    monitor.update(loss)
                    if read:
                        monitor.row()

        return work

    cases = {
        "A callable": run(lambda: len),
        "Of that, computing the record with `row()`": run(read=True),
        'A callable, with `bounds="anytime"`': run(lambda: len, bounds="anytime"),
        "A CSV file": run(lambda: folder / f"{next(names)}.csv"),
        "A JSON Lines file": run(lambda: folder / f"{next(names)}.jsonl"),
        "A `Logger`": run(lambda: logging.getLogger("benchmark")),
        "A Prometheus registry": run(CollectorRegistry),
    }
    plain, *times = seconds(run(), *cases.values())
    yield ["Log", "Added to a step", "Target", "Met"]
    for name, total in zip(cases, times, strict=True):
        cost = max(total - plain, 0) / len(losses)
        yield [
            name,
            show(cost),
            *(["3 µs", met(cost <= 3e-6)] if name == "A callable" else ["", ""]),
        ]


@contextmanager
def server(store, port):
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--workers", "1", "--backend-store-uri", store, "--no-serve-artifacts"]
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    options["env"] = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def outage(folder):
    import mlflow

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, store = f"http://127.0.0.1:{port}", f"sqlite:///{folder}/runs.db"
    client = mlflow.MlflowClient(store)
    run = client.create_run(client.create_experiment("outage", str(folder)))
    sink = MlflowSink(run, tracking_uri=url)
    model = riskcert.certify(linear_model.LogisticRegression(), log=sink, every=1000)
    rows, slowest = iter(datasets.synth.SEA(seed=0)), 0.0

    def is_up():
        with suppress(OSError), urllib.request.urlopen(f"{url}/health", timeout=1):
            return True

    def train_until(is_done):
        nonlocal slowest
        began = time.monotonic()
        while not is_done(time.monotonic() - began):
            if time.monotonic() - began > 100:
                raise TimeoutError("The server did not come up, or logging did not resume.")
            for x, y in itertools.islice(rows, 500):
                started = time.perf_counter()
                model.learn_one(x, y)
                slowest = max(slowest, time.perf_counter() - started)
        return time.monotonic() - began

    with warnings.catch_warnings(action="ignore", category=riskcert.LogWarning):
        with server(store, port):
            train_until(lambda _: is_up())
            train_until(lambda spent: spent > 3)
        train_until(lambda spent: spent > OUTAGE)
        queued = model.monitor.unsent
        with server(store, port):
            train_until(lambda _: is_up())
            delay = train_until(lambda _: not model.monitor.unsent)
            model.monitor.flush()
    steps = {metric.step for metric in client.get_metric_history(run.info.run_id, "n")}
    missing = len(set(range(1000, model.monitor.n + 1, 1000)) - steps)
    yield [f"MLflow's server killed for {OUTAGE} s", "Measured", "Target", "Met"]
    yield [f"Slowest of {model.monitor.n:,} updates", show(slowest), "100 ms", met(slowest < 0.1)]
    yield ["From the server's return to the first delivery", show(delay), "", ""]
    yield [f"Records lost, of {queued:,} queued", str(missing), "0", met(not missing)]


def tables(images):
    with tempfile.TemporaryDirectory() as folder:
        return {"logs": list(step_costs(Path(folder))), "outage": list(outage(Path(folder)))}
