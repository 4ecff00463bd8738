"""How many labels a judge saves, on frozen models and real data, and beside ppi-python.

The judges are simulated: each gives a row's true 0-1 loss with a stated chance, and else the other.
"""

import numpy as np
from labels import pool
from ppi_py import ppi_mean_ci
from timing import met

import riskcert

CHANCE = 0.05
DELTA = 0.05
ROWS = 40_000
PAIRS = [
    ("Bananas", "logistic"),
    ("Segments", "Bayes"),
    ("Digits", "Bayes"),
    ("Bananas", "forest"),
    ("Phishing", "Bayes"),
    ("Shuttle", "Bayes"),
]
STEPS = np.geomspace(200, 100_000, 40).astype(int)  # where the bound on labels alone is read
LOOKS = np.geomspace(2000, ROWS, 30).astype(int)


def draw(losses, right, seed):
    """The losses of a stream, its judge's marks, and which rows drew a label."""
    random = np.random.default_rng(seed)
    stream = random.choice(losses, ROWS)
    marks = np.where(random.random(ROWS) < right, stream, 1 - stream)
    return stream, marks, random.random(ROWS) < CHANCE


def judged(stream, marks, drawn, delta=DELTA):
    monitor = riskcert.RiskMonitor(delta, min_probability=CHANCE, history="all")
    monitor.update_many(np.where(drawn, stream, np.nan), probabilities=CHANCE, guesses=marks)
    return monitor


def saving(losses, right):
    """The labels that a monitor with no judge needs for the same margin, over those used."""
    ours = []
    alone = []
    for seed in range(8):
        monitor = judged(*draw(losses, right, seed))
        ours.append(monitor.upper - monitor.empirical_risk)
        table = riskcert.trajectory(np.random.default_rng(seed).choice(losses, STEPS[-1]))
        alone.append((table["anytime"] - table["empirical_risk"])[STEPS - 1])
    needed = np.interp(-np.log(np.mean(ours)), -np.log(np.mean(alone, axis=0)), np.log(STEPS))
    return np.exp(needed) / (CHANCE * ROWS)


def ppi(stream, marks, drawn, n):
    stream, marks, drawn = stream[:n], marks[:n], drawn[:n]
    lower, upper = ppi_mean_ci(stream[drawn], marks[drawn], marks[~drawn], alpha=DELTA)
    return lower.item(), upper.item()


def beside_ppi(losses, runs=60):
    """Our interval's width over theirs, and how often each misses at any of `LOOKS`."""
    risk = losses.mean()
    widths = np.zeros(2)
    misses = np.zeros(2)
    for seed in range(runs):
        rows = stream, marks, drawn = draw(losses, 0.95, seed)
        monitor = riskcert.RiskMonitor(DELTA, min_probability=CHANCE, history=False)
        intervals = []
        for n in LOOKS:
            new = slice(monitor.n, n)
            labels = np.where(drawn[new], stream[new], np.nan)
            monitor.update_many(labels, probabilities=CHANCE, guesses=marks[new])
            intervals.append([monitor.interval(), ppi(*rows, n)])
        lower, upper = np.transpose(intervals)
        widths += (upper - lower)[:, -1]
        misses += ((lower > risk) | (upper < risk)).any(axis=1)
    return widths[0] / widths[1], *misses / runs


def tables(images):
    savings = [["Data, model", "Risk", "Right on 95%", "3×", "85%", "50%", "0.85×"]]
    peers = [["Data, model", "Width over ppi-python's", "2×", "Our misses", "Its misses"]]
    for data, model in PAIRS:
        losses = pool(data, model)[1]
        name = f"{data}, {model}"
        good, fair, useless = (saving(losses, right) for right in (0.95, 0.85, 0.5))
        figures = f"{good:.2f}×", met(good >= 3), f"{fair:.2f}×", f"{useless:.2f}×"
        savings.append([name, f"{losses.mean():.3f}", *figures, met(useless >= 0.85)])
        ratio, ours, theirs = beside_ppi(losses)
        peers.append([name, f"{ratio:.2f}×", met(ratio <= 2), f"{ours:.0%}", f"{theirs:.0%}"])
    return {"judges": savings, "judges-ppi": peers}
