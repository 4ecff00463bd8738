"""`certify_log` on frames, and on a real Dask cluster."""

import os
import signal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster
from sklearn import metrics

import riskcert
from riskcert import certify_log, losses

OPTIONS = {"label": "y", "prediction": "p", "metrics": ["recall", "f1"], "by": "country"}


def log(rows=4000, seed=0):
    random = np.random.default_rng(seed)
    y = random.random(rows) < 0.3
    columns = {"id": np.arange(rows), "y": y, "p": y ^ (random.random(rows) < 0.1)}
    return pd.DataFrame(columns | {"country": random.choice(["FR", "NA", None], rows)})


def figures(summary):
    found = {name: getattr(summary.monitor, name) for name in ("n", "upper", "lower")}
    for line in summary.scorecard.lines():
        found |= {
            (line.title, name): getattr(line, name) for name in ("n", "value", "lower", "upper")
        }
    return found


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **settings) as cluster, Client(cluster) as it:
        yield it


def test_every_kind_of_frame_and_a_file_agree_with_feeding_by_hand(tmp_path):
    frame = log(70_000)
    monitor = riskcert.RiskMonitor(any_order=True)
    card = riskcert.Scorecard(["recall", "f1"], any_order=True)
    monitor.update_many(frame.y != frame.p)
    card.update_many(frame.y, frame.p, segment=frame.country)
    expected = figures(riskcert.logged.Summary(monitor, card))
    frame.to_csv(path := tmp_path / "log.csv")
    polars = pl.from_pandas(frame)
    others = (
        frame.astype({"country": "category", "y": "boolean", "p": "Int8"}),
        frame.astype(object),
    )
    for source in (frame, *others, polars, polars.lazy(), pa.table(polars), path, [str(path)]):
        assert figures(certify_log(source, **OPTIONS)) == pytest.approx(expected, rel=1e-12)


def test_any_loss_and_labels_of_any_type():
    frame = pd.DataFrame({"y": ["ham", "spam", "spam", 3], "p": ["spam", "ham", None, 3]})
    costs = {y: {"ham": 5 * (y == "spam"), "spam": y == "ham", 3: 0} for y in ("ham", "spam", 3)}
    summary = certify_log(frame, label="y", prediction="p", loss=losses.Cost(costs))
    assert summary.monitor.empirical_risk == (1 + 5 + 5 + 0) / 4
    own = {"loss": lambda y, p: y != p, "loss_range": (0, 1), "classes_as": "text"}
    assert certify_log(frame, label="y", prediction="p", **own).monitor.empirical_risk == 0.75
    frame = pd.DataFrame({"y": [1.5, 2.0], "p": [1.0, 4.0], "loss": [0.5, 7.0]})
    own = certify_log(frame, label="y", prediction="p", loss=lambda y, p: p - y, loss_range=(-3, 3))
    assert own.monitor.empirical_risk == 0.75
    assert certify_log(frame, loss=losses.Absolute(1)).monitor.row()["uncapped_mean"] == 3.75
    assert certify_log(frame, label="y", prediction="p", metrics="p50").monitor is None


def test_scores_and_a_positive_class_that_is_false():
    frame = log().assign(s=lambda it: np.where(it.p, 0.2, 0.9))
    summary = certify_log(frame, label="y", score="s", positive=False, metrics=["precision"])
    expected = metrics.precision_score(frame.y, frame.p, pos_label=False)
    assert summary.scorecard["precision"].value == pytest.approx(expected)
    assert summary.monitor.empirical_risk == pytest.approx((frame.y != frame.p).mean())


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (log().assign(y=None), {}, 'Row 1, column .y.*unlabelled="unknown"'),
        (log(), {"labels": log()}, "labels= needs id="),
        (log(), {"by": "county"}, "Did you mean 'country'"),
        (log()[:0], {}, "No row"),
        ({"y": [1]}, {}, "A log is a path"),
        (dd.from_pandas(log(), 2), {"tolerance": 0.1}, "tolerance= needs the rows in one order"),
    ],
)
def test_mistakes_are_named_in_pythons_terms(source, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        certify_log(source, **OPTIONS | options)


def test_the_bound_covers_when_errors_lose_their_labels_and_rows_are_sent_twice():
    misses = 0
    for seed in range(20):
        frame = log(1500, seed)
        labels = frame[(frame.y == frame.p) | (frame.id % 2 == 0)]
        twice = pd.concat([frame, frame[frame.y == frame.p]]).drop(columns="y")
        summary = certify_log(twice, labels=labels, id="id", **OPTIONS)
        assert summary.monitor.n == 1500
        misses += summary.monitor.upper < 0.1 or summary.scorecard["recall"].lower > 0.9
    assert misses == 0


def by_hand(pieces):
    parts = [certify_log(piece, **OPTIONS) for piece in pieces]
    monitor = riskcert.merge([part.monitor for part in parts])
    return riskcert.logged.Summary(monitor, riskcert.merge([part.scorecard for part in parts]))


def test_dask_equals_merging_by_hand_though_a_worker_is_killed(client, tmp_path):
    pieces, deed = [log(500 * (1 + seed), seed) for seed in range(8)], tmp_path / "killed"

    def load(piece, number):
        if number == 4 and not deed.exists():
            deed.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return piece

    workers = set(client.run(os.getpid).values())
    loads = [dask.delayed(load)(piece, number) for number, piece in enumerate(pieces)]
    summary = certify_log(dd.from_delayed(loads, meta=pieces[0][:0]), **OPTIONS)
    assert int(deed.read_text()) in workers - set(client.run(os.getpid).values())
    assert figures(summary) == pytest.approx(figures(by_hand(pieces)), rel=1e-12)
    assert summary.monitor.counts["parts"] == 8


def test_dask_joins_and_counts_repeats_across_partitions(client):
    frame = log()
    labels = frame[["id", "y"]].sample(3900, random_state=0)
    labels = pd.concat([labels, pd.DataFrame({"id": [-1, -2], "y": True})]).astype({"id": str})
    sent = pd.concat(
        [frame, frame[:30], frame[30:35].assign(p=lambda it: ~it.p)], ignore_index=True
    )
    alone = certify_log(sent, labels=labels, id="id", **OPTIONS)
    for answers in (labels, dd.from_pandas(labels.reset_index(drop=True), 2)):
        shared = certify_log(dd.from_pandas(sent, 3), labels=answers, id="id", **OPTIONS)
        assert shared.monitor.counts == alone.monitor.counts | {"parts": 3}
        assert shared.monitor.empirical_risk == pytest.approx(alone.monitor.empirical_risk)
        assert shared.scorecard["f1", "NA"].value == pytest.approx(
            alone.scorecard["f1", "NA"].value
        )
    assert (alone.monitor.counts["unknown"], alone.monitor.pending) == (100, 5)


def test_dask_checks_the_whole_log_and_takes_empty_partitions(client):
    frame = dd.from_pandas(log().assign(chance=lambda it: np.where(it.id < 3000, 1, 0.5)), 4)
    summary = certify_log(frame[frame.id >= 2000], probability="chance", time="id", **OPTIONS)
    assert summary.monitor.n == 2000
    assert "0.5, the least in the log" in " ".join(repr(summary).split())
    with pytest.raises(ValueError, match="Partition 3: Row 1, column 'chance'"):
        certify_log(frame, probability="chance", min_probability=0.9, **OPTIONS)
    apart = dd.from_pandas(pd.DataFrame({"y": np.repeat([0, 1], 100), "p": [0, 1] * 100}), 2)
    whole = certify_log(apart.compute().sample(frac=1, random_state=0), label="y", prediction="p")
    assert certify_log(apart, label="y", prediction="p").monitor.upper == whole.monitor.upper
    three = dd.from_pandas(pd.DataFrame({"y": ["a", "b", "a", "c"], "s": 0.5}), 2)
    with pytest.raises(ValueError, match="'c' is a second class"):
        certify_log(three, label="y", score="s", positive="a")


def test_a_log_sorted_by_its_loss_is_still_covered():
    for seed in range(30):
        ordered = np.sort(np.random.default_rng(seed).random(5000) < 0.1) * 1.0
        monitor = certify_log(pd.DataFrame({"loss": ordered}), column="loss").monitor
        assert 0.1 < monitor.upper < 0.15
        assert not monitor.gate(0.1)


def test_a_sorted_log_has_the_same_verdict_once_its_order_is_told():
    frame = pd.DataFrame({"y": [0] * 900 + [1] * 100, "p": 0, "t": np.arange(1000) * 37 % 1000})
    columns = {"label": "y", "prediction": "p", "metrics": ["accuracy"]}
    verdict = certify_log(frame, **columns).scorecard.meets("accuracy >= 0.8")
    assert (verdict.status, "in_time_order=False" in str(verdict)) == ("undecided", True)
    for order in {"in_time_order": False}, {"time": "t"}:
        summary = certify_log(frame, **columns, **order)
        assert summary.scorecard.meets("accuracy >= 0.8")
        assert summary.monitor.gate(0.2)
    assert certify_log(frame.sort_values("t"), **columns).scorecard.meets("accuracy >= 0.8")
