"""The gate after an outage, and what a window, a correction and any order cost."""

import json
import tracemalloc
from datetime import timedelta

import numpy as np
from timing import met, seconds, show

import riskcert

LIMIT = 0.05
OUTAGE = 4000
WEEK = timedelta(days=7)
ROWS_A_DAY = 1000


def monitor_after(losses, **options):
    monitor = riskcert.RiskMonitor(bounds="anytime", history=False, **options)
    monitor.update_many(losses)
    return monitor


def delays(before, risk, seed):
    """The rows from the start of an outage until the alarm fires, and until the gate fails."""
    losses = np.random.default_rng(seed).random(before + OUTAGE) < np.repeat(
        [0.01, risk], [before, OUTAGE]
    )
    alarm = monitor_after(losses, tolerance=LIMIT).alarm_at - before
    monitor = monitor_after(losses[:before])
    while monitor.gate(LIMIT):
        step = max((monitor.n - before) // 20, 1)
        monitor.update_many(losses[monitor.n : monitor.n + step])
    return alarm, monitor.n - before


def is_ever_doubted(risk, seed):
    """Whether the latest rows ever take a pass away, with a look after every 100 of 20,000 rows."""
    monitor = monitor_after([])
    for batch in np.random.default_rng(seed).random((200, 100)) < risk:
        monitor.update_many(batch)
        if "latest rows" in str(monitor.gate(LIMIT)):
            return True
    return False


def outage():
    rows = [["Rows at 1% first", "Then", "Alarm's delay", "Gate's delay", "Ratio", "Within 3×"]]
    for before in (10_000, 100_000):
        for risk in (0.1, 0.2, 0.5):
            alarm, gate = np.median([delays(before, risk, seed) for seed in range(15)], axis=0)
            figures = f"{alarm:,.0f}", f"{gate:,.0f}", f"{gate / alarm:.2f}×"
            rows.append([f"{before:,}", f"{risk:.0%}", *figures, met(gate <= 3 * alarm)])
    return rows


def sound():
    rows = [["Risk, against a limit of 5%", "Runs in which the latest rows ever refute it"]]
    for risk in (0.04, 0.05):
        rows.append(
            [f"{risk:.0%}", f"{np.mean([is_ever_doubted(risk, s) for s in range(60)]):.1%}"]
        )
    return rows


def windowed(size, window):
    """A monitor that has taken ``size`` rows, and the most bytes that it held."""
    random = np.random.default_rng(0)
    tracemalloc.start()
    monitor = riskcert.RiskMonitor(window=window, history=False)
    for day in range(size // ROWS_A_DAY):
        time = np.datetime64("2025-01-01") + day
        monitor.update_many(random.random(ROWS_A_DAY) < 0.1, time=time)
    held = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return monitor, held


def memory():
    rows = [["Window", "Rows", "Peak memory", "Saved", "One correction"]]
    for name, window in (("7 days", WEEK), ("7,000 rows", 7000)):
        windowed(20_000, window)[0].row()  # fills the bounds' shared tables
        for size in (100_000, 1_000_000):
            monitor, held = windowed(size, window)
            saved = len(json.dumps(monitor.to_dict()))
            (time,) = seconds(lambda m=monitor: m.correct_many([0.0], [1.0], rows=[5]), repeats=50)
            figures = f"{held / 1000:,.0f} kB", f"{saved / 1000:,.0f} kB", show(time)
            rows.append([name, f"{size:,}", *figures])
    return rows


def any_order():
    sizes = (300, 30_000, 1_000_000)
    random = np.random.default_rng(0)
    kinds = {
        "0 or 1, risk 2%": random.random(sizes[-1]) < 0.02,
        "0 or 1, risk 30%": random.random(sizes[-1]) < 0.3,
        "Uniform": random.random(sizes[-1]),
        "Exponential, mean 0.05": random.exponential(0.05, sizes[-1]).clip(0, 1),
        "Exponential, mean 0.01": random.exponential(0.01, sizes[-1]).clip(0, 1),
    }
    rows = [["Losses", *(f"Margin over the usual one, n = {n:,}" for n in sizes)]]
    for name, losses in kinds.items():
        free, usual = (
            np.array([monitor_after(losses[:n], any_order=any_order).upper for n in sizes])
            - [losses[:n].mean() for n in sizes]
            for any_order in (True, False)
        )
        rows.append([name, *(f"{ratio:.2f}×" for ratio in free / usual)])
    return rows


def tables(images):
    return {
        "gate-delay": outage(),
        "gate-sound": sound(),
        "window-memory": memory(),
        "any-order": any_order(),
    }
