"""Logs of any size: a scorecard over Parquet, Dask workers, a join, and merging saved monitors.

``python benchmarks/logged.py 0.05`` prints the tables for a twentieth of the rows.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from timing import met, python, seconds, show

import riskcert

METRICS = ["recall", "precision", "f1", "accuracy"]
OPTIONS = ["--label", "y", "--prediction", "p", "--by", "country", "--metrics", *METRICS]
FILES = 100
PEAK = """
import re, sys, riskcert.cli
assert riskcert.cli.main(sys.argv[1:]) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def write_log(folder, rows):
    folder.mkdir()
    random, countries = np.random.default_rng(0), pa.array([f"country {k}" for k in range(20)])
    for part in range(FILES):
        y = random.random(rows // FILES, np.float32) < 0.1
        p = y ^ (random.random(len(y), np.float32) < 0.03)
        country = countries.take(random.integers(20, size=len(y)))
        table = pa.table({"y": y.astype(np.int8), "p": p.astype(np.int8), "country": country})
        pq.write_table(table, folder / f"part-{part}.parquet")


def command(*arguments):
    """The seconds and the megabytes that a command takes, start-up included."""
    started = time.perf_counter()
    peak = int(python("-c", PEAK, *arguments)().split()[-1]) / 1024
    return time.perf_counter() - started, peak


def scorecard(folder, rows):
    def read():
        for path in folder.iterdir():
            for _ in pq.ParquetFile(path).iter_batches(use_threads=False):
                pass

    (arrow,) = seconds(read, repeats=1)
    ours, peak = command("bound", folder, *OPTIONS)
    _, small = command("bound", folder / "part-?.parquet", *OPTIONS)
    allowed = 3 * arrow + 150e-9 * rows * len(METRICS)
    return [
        [
            f"`riskcert bound`, {rows:,} rows of Parquet, four metrics by 20 segments",
            f"{show(ours)} ({show(ours / rows)} a row); Arrow reads them in {show(arrow)}",
            f"3× Arrow's time and 150 ns a row for each metric: {show(allowed)}",
            met(ours <= allowed),
        ],
        [
            "Its peak memory",
            f"{peak:.0f} MB; {small:.0f} MB on a tenth of the rows",
            "Flat: within 20%",
            met(peak <= 1.2 * small),
        ],
    ]


def workers(folder, rows):
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    def job(paths):
        frame = dd.read_parquet(list(map(str, paths)))
        riskcert.certify_log(frame, label="y", prediction="p", by="country", metrics=METRICS)

    paths, times = sorted(folder.iterdir())[: FILES * 3 // 10], []
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    for count in (1, 2):
        with LocalCluster(n_workers=count, **settings) as cluster, Client(cluster):
            job(paths[:4])  # so that every worker has done its imports
            times += seconds(lambda: job(paths), repeats=1)
    one, two = times
    return [
        f"Two Dask workers against one, {rows * len(paths) // FILES:,} rows",
        f"{one / two:.2f}× ({show(two)} against {show(one)})",
        "1.7×",
        met(one / two >= 1.7),
    ]


def join(folder, rows):
    random = np.random.default_rng(0)
    ids, p = random.permutation(rows), random.integers(2, size=rows)
    pq.write_table(pa.table({"id": ids, "p": p}), log := folder / "log.parquet")
    order = ids.argsort()
    pq.write_table(pa.table({"id": ids[order], "y": p[order]}), labels := folder / "labels.parquet")
    taken, peak = command("bound", log, *OPTIONS[:4], "--labels", labels, "--id", "id")
    return [f"Joining {rows:,} labels by id", f"{show(taken)}, {peak:.0f} MB", "", ""]


def merging(folder, parts):
    folder.mkdir()
    random = np.random.default_rng(0)
    for part in range(parts):
        monitor = riskcert.RiskMonitor()
        monitor.update_many(random.random(10_000) < 0.1)
        (folder / f"{part}.json").write_bytes(orjson.dumps(monitor.to_dict()))
    size = sum(path.stat().st_size for path in folder.iterdir()) / 1e6
    taken, peak = command("merge", folder)
    return [
        f"`riskcert merge`, {parts:,} saved monitors of 10,000 rows ({size:.0f} MB)",
        f"{show(taken)}, {peak:.0f} MB",
        "A few seconds: 5 s",
        met(taken <= 5),
    ]


def tables(images, size=1.0):
    rows = round(1e8 * size / FILES) * FILES
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_log(folder / "log", rows)
        lines = [
            *scorecard(folder / "log", rows),
            workers(folder / "log", rows),
            join(folder, rows // 20),
            merging(folder / "saved", max(2, round(1000 * size))),
        ]
    return {"logged": [["What", "Measured", "Target", "Met"], *lines]}


if __name__ == "__main__":
    for line in tables(None, *map(float, sys.argv[1:]))["logged"]:
        print(" | ".join(line))
