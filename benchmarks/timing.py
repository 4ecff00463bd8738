"""Timing things side by side."""

import subprocess
import sys
import time


def seconds(*functions, repeats=7):
    """The best time of each. They take turns, so that a busy moment hits them all alike."""
    best = [float("inf")] * len(functions)
    for _ in range(repeats):
        for index, function in enumerate(functions):
            started = time.perf_counter()
            function()
            best[index] = min(best[index], time.perf_counter() - started)
    return best


def python(*arguments):
    """A function that runs Python in a new process, and returns what it printed."""
    command = [sys.executable, *map(str, arguments)]
    return lambda: subprocess.run(command, check=True, capture_output=True, text=True).stdout


def show(value):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)):
        if value >= size or unit == "ns":
            return f"{float(f'{value / size:.3g}'):g} {unit}"


def met(condition):
    return "yes" if condition else "**no**"
