"""Makes the other files here. Run it in this folder, with riskcert 0.1.0 installed."""

import logging
import pickle
from pathlib import Path

import numpy as np

import riskcert
from riskcert.monitor import MlflowSink

if __name__ == "__main__":
    from tensorboardX import SummaryWriter

    # Relative paths, so that a test can go on with these logs in a folder of its own.
    with SummaryWriter("board") as writer:
        run = MlflowSink("0" * 32, tracking_uri="sqlite:///runs.db")
        sinks = [Path("run.csv"), Path("run.jsonl"), print, logging.getLogger("run"), run, writer]
        destinations = riskcert.monitor.logs.Destinations.of(sinks)
        destinations.targets[:2] = sinks[:2]
        Path("destinations.pickle").write_bytes(pickle.dumps(destinations))
    files = riskcert.monitor.logs.Destinations(sinks[:2])
    with riskcert.RiskMonitor(log=files, bounds=["anytime"]) as monitor:
        monitor.update_many(np.arange(30) % 3 == 0)
        Path("monitor.pickle").write_bytes(pickle.dumps(monitor))
