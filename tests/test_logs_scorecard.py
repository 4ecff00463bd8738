"""A scorecard in every kind of log, and in plots."""

import csv
import json
import logging
import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import prometheus_client
import pytest
from matplotlib import pyplot
from sklearn.metrics import recall_score
from test_logs_trackers import board, store, tracker  # noqa: F401
from test_plots import axes
from test_prometheus import scraped

import riskcert
from riskcert import LogWarning, RiskMonitor, Scorecard
from riskcert.sinks import Destinations

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
SEGMENTS = ["FR", "=1+1", "007", "", 'a,"b"\n9,', "NA", "a/b", "a b", "$x$", "../é", 1, "1"]
TEXTS = [*SEGMENTS[:-2], "1", "1 (str)"]
RANDOM = np.random.default_rng(0)
PLACE = np.arange(1234) % len(SEGMENTS)
Y = RANDOM.random(1234) < 0.5
GUESS = Y & (RANDOM.random(1234) < 0.9) & (PLACE != 1)
RECALLS = [recall_score(Y[at == PLACE], GUESS[at == PLACE]) for at in range(len(SEGMENTS))]


def fill(card, part=slice(None)):
    with card:
        card.update_many(Y[part], GUESS[part], segment=[SEGMENTS[at] for at in PLACE[part]])
    return card


def records(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))


def test_a_batch_is_logged_as_its_rows_would_be():
    batched, single = [], []
    card = fill(Scorecard(["recall"], log=batched.append))
    with Scorecard(["recall"], log=single.append) as other:
        for y, guess, at in zip(Y, GUESS, PLACE, strict=True):
            other.update(y, guess, segment=SEGMENTS[at])
    frames = (pd.DataFrame(line for line in lines if line["n"]) for lines in (batched, single))
    pd.testing.assert_frame_equal(*frames)
    steps = [*range(1, 100), *range(100, 1000, 10), 1000, 1100, 1200, 1234]
    assert [line["step"] for line in batched if line["segment"] is None] == steps
    assert list(batched[0]) == list(card.history())
    assert [line["segment"] for line in batched[-12:]] == SEGMENTS


@pytest.mark.parametrize("name", ["card.csv", "card.jsonl"])
def test_a_file_keeps_names_as_text_and_goes_on_after_a_crash(tmp_path, name):
    card = fill(Scorecard(["recall"], log=tmp_path / name, every=500), slice(600))
    saved = pickle.dumps(card)
    fill(card, slice(100))
    with pytest.warns(LogWarning, match="past the save"):
        fill(pickle.loads(saved), slice(600, None))
    lines = records(tmp_path / name)
    assert [int(line["step"]) for line in lines] == np.repeat([500, 600, 1000, 1234], 13).tolist()
    texts = [f"'{text}" if text == "=1+1" and "csv" in name else text for text in TEXTS]
    assert [line["segment"] for line in lines[-12:]] == texts
    assert [float(line["value"]) for line in lines[-12:]] == pytest.approx(RECALLS)


def test_a_logger_gets_one_line_of_text_a_record(caplog):
    with caplog.at_level(logging.INFO):
        fill(Scorecard(["recall"], log=logging.getLogger("run"), every=5000))
    assert caplog.messages[1].startswith("step=1234 metric='recall' segment='FR' value=0.")
    assert len("\n".join(caplog.messages).splitlines()) == 13


def test_a_tracker_keeps_a_scorecard_apart_from_its_monitor(tracker):  # noqa: F811
    log = Destinations.of(tracker.sink(prefix="m"))
    with RiskMonitor(log=log) as monitor:
        monitor.update(0)
    card = fill(Scorecard(["recall"], log=log.for_scorecard(), every=1000))
    values = [name for name in tracker.names() if name.endswith("/value") and "segment" in name]
    assert sorted(tracker.series(name)[-1][1] for name in values) == pytest.approx(sorted(RECALLS))
    last = tracker.series("m/scorecard/recall/segment_FR/lower")[-1]
    assert last == pytest.approx((1234, card["recall", "FR"].lower))
    assert tracker.series("m/scorecard/n") == [(1000, 1000), (1234, 1234)]
    assert tracker.series("m/n") == [(1, 1)]


def test_prometheus_labels_lines_by_segment():
    log = Destinations.of(registry := prometheus_client.CollectorRegistry())
    monitor, card = RiskMonitor(log=log), fill(Scorecard(["recall"], log=log.for_scorecard()))
    expected = {text or '""': value for text, value in zip(TEXTS, RECALLS, strict=True)}
    expected[""] = recall_score(Y, GUESS)
    assert scraped(registry, "scorecard_value", "segment") == pytest.approx(expected)
    lower = scraped(registry, "scorecard_lower", "model", "metric", "segment")
    assert lower["default", "recall", "FR"] == card["recall", "FR"].lower
    assert scraped(registry, "n", "model") == {"default": monitor.n}


def test_what_a_cap_cut_off_is_exported():
    registry = prometheus_client.CollectorRegistry()
    card = Scorecard([riskcert.losses.Absolute(1), "p50"], log=registry)
    card.update_many([0.0, 0.0], [0.0, 5.0])
    assert list(scraped(registry, "scorecard_excess", "metric").values()) == [pytest.approx(2)]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    logs = [tmp_path_factory.mktemp("logs") / name for name in ("card.csv", "card.jsonl")]
    card = fill(Scorecard(["recall", "accuracy"], log=logs))
    frame = pd.DataFrame(card.history())
    return card, {"card": card, "frame": frame, "csv": logs[0], "jsonl": logs[1]}


@pytest.mark.parametrize("kind", ["card", "frame", "csv", "jsonl"])
def test_plots_show_the_cards_intervals(sources, kind):
    card, source = sources[0], sources[1][kind]
    ax = axes(source, view="segments", metric="recall")
    names = [label.get_text().split(" (n=")[0] for label in ax.get_yticklabels()]
    assert names[:2] == ["overall", "=1+1"]
    assert len(set(names)) == 13
    bars = [line for line in ax.lines if len(line.get_xdata()) == 2]
    line = card["recall", "FR"]
    assert bars[names.index("FR")].get_xdata().tolist() == pytest.approx([line.lower, line.upper])
    assert [
        name for name, bar in zip(names, bars, strict=True) if bar.get_color() == "#0072B2"
    ] == ["=1+1"]

    assert [curve.get_label() for curve in axes(source).lines] == ["recall", "accuracy"]
    ax = axes(source, metric="recall", segment="FR")
    assert ax.lines[0].get_xydata()[-1].tolist() == pytest.approx([1234, line.value])
    corners = ax.collections[0].get_paths()[-1].vertices
    assert sorted(set(corners[corners[:, 0] == 1234, 1])) == pytest.approx([line.lower, line.upper])


def outage(**options):
    """Recall in BR falls to 0 for the last 400 of 4,000 rows, of which 100 come each day."""
    card = Scorecard(["recall"], window=timedelta(days=4), watch="recall >= 0.8", **options)
    k = np.arange(4000)
    days = np.datetime64("2026-01-01") + k // 100
    with card:
        flagged = (k % 2 == 0) | (k < 3600)
        card.update_many(np.ones(4000), flagged, segment=["FR", "BR"] * 2000, time=days)
    return card


@pytest.mark.parametrize("kind", ["card", "frame", "csv", "jsonl"])
def test_plots_show_windows_alarms_and_dates(kind, tmp_path):
    logs = {name: tmp_path / f"card.{name}" for name in ("csv", "jsonl")}
    card = outage(log=list(logs.values()))
    source = (logs | {"card": card, "frame": pd.DataFrame(card.history())})[kind]
    recent = card.recent["recall", "BR"]

    whole, window, alarm = axes(source, segment="BR").lines
    assert whole.get_xdata()[-1] == np.datetime64("2026-02-09")
    assert (whole.get_ydata()[-1], window.get_ydata()[-1]) == pytest.approx((0.9, recent.value))
    # A history has the alarm only from its next record on.
    assert alarm.get_xdata()[0] == np.datetime64("2026-02-07" if kind == "frame" else "2026-02-06")

    ax = axes(source, view="segments")
    assert [tick.get_text() for tick in ax.get_yticklabels()][1:] == [
        "BR (n=2,000, alarm)",
        "FR (n=2,000)",
    ]
    bars = [line.get_xdata().tolist() for line in ax.lines]
    assert pytest.approx([recent.lower, recent.upper]) in bars


def test_an_alarm_is_logged_at_once_whatever_the_cadence():
    lines = []
    card = Scorecard(["recall"], watch="recall >= 0.8", log=lines.append, every=1000)
    for _ in range(50):
        card.update(1, 0)
    assert [(line["step"], line["alarm"]) for line in lines] == [(card.alarms[0].row, 1)]


def test_an_alarm_on_waiting_rows_reaches_logs_and_gauges():
    lines = []
    registry = prometheus_client.CollectorRegistry()
    card = Scorecard(["recall"], watch="recall >= 0.8", log=[lines.append, registry])
    card.update_many([1] * 10, [1] * 10, segment=["FR"] * 10)
    card.look_ahead(None, [1] * 50, [0] * 50, segment=["BR"] * 50, unknown=False)
    assert [(line["step"], line["alarm"]) for line in lines if not line["segment"]][-2:] == [
        (10, 0),
        (10, 1),
    ]
    assert scraped(registry, "scorecard_alarm", "segment")["BR"] == 1


def test_a_tracker_gets_windows_and_alarms():
    class Writer(dict):
        __hash__ = object.__hash__

        def add_scalar(self, name, value, step):
            self[name] = value

    latest = Writer()
    card = outage(log=latest)
    assert latest["scorecard/recall/segment_BR/alarm"] == 1
    assert latest["scorecard/recall/segment_FR/alarm"] == 0
    assert latest["scorecard/recall/recent_lower"] == card.recent["recall"].lower


def test_each_metric_gets_a_panel_and_an_endless_interval_is_drawn():
    card = Scorecard(["p50", "p99"])
    card.update_many(RANDOM.normal(size=60), np.zeros(60), segment=np.arange(60) % 2)
    assert card["p99"].upper == np.inf
    for view in (None, "segments"):
        figure = riskcert.plot(card, view=view).figure
        figure.draw_without_rendering()
        assert len(figure.axes) == 2
        pyplot.close(figure)
    bar = figure.axes[1].lines[0]
    assert bar.get_xdata()[1] == figure.axes[1].get_xlim()[1]


def test_the_worst_of_many_segments_is_shown():
    segment = np.arange(60_000) % 300
    card = Scorecard(["accuracy"], history=False)
    card.update_many(
        np.ones(60_000), (RANDOM.random(60_000) < 0.9) & (segment != 217), segment=segment
    )
    ax = axes(card, view="segments")
    assert ax.get_yticklabels()[1].get_text() == "217 (n=200)"
    assert "31 of 301 lines" in ax.get_title("left")


def test_a_wrong_request_is_named(sources):
    card, monitor = sources[0], RiskMonitor()
    monitor.update(0)
    for source, options, message in [
        (card, {"metric": "f1"}, "no metric 'f1'; it has 'recall', 'accuracy'"),
        (card, {"segment": "DE"}, "no segment 'DE'.*'FR'"),
        (card, {"view": "margin"}, "A scorecard has the views"),
        (card, {"view": "forest"}, "view must be one of"),
        (card.table(), {}, "no steps"),
        (Scorecard(["recall"]), {}, "nothing to plot"),
        (monitor, {"view": "segments"}, "metrics="),
    ]:
        with pytest.raises(ValueError, match=message):
            riskcert.plot(source, **options)


def test_the_worst_of_many_classes_is_shown():
    y = np.arange(60_000) % 100
    card = Scorecard(["recall"], classes=range(100))
    card.update_many(y, np.where((RANDOM.random(60_000) < 0.9) & (y != 71), y, (y + 1) % 100))
    assert "class 71" in [line.get_label() for line in axes(card).lines]
    names = [label.get_text() for label in axes(card, view="segments").get_yticklabels()]
    assert "class 71, overall (n=600)" in names
