"""A log's bounds hold however it was sorted or split, and its gates see its latest rows."""

import json
import pickle
from datetime import timedelta
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from riskcert import RiskMonitor, Scorecard, certify_log, losses
from riskcert.cli import main
from riskcert.logged import Summary

COLUMNS = {"label": "y", "prediction": "p"}
SHIFT = 1.5  # of a positive's score
CUT = 1.0
RECALL = norm.sf(CUT - SHIFT)
RISK = 0.3 * (1 - RECALL) + 0.7 * norm.sf(CUT)


def scored(rows, seed):
    random = np.random.default_rng(seed)
    y = random.random(rows) < 0.3
    score = random.normal(SHIFT * y)
    country = random.choice(["FR", "DE", "BR"], rows, p=[0.7, 0.25, 0.05])
    return pd.DataFrame({"y": y * 1, "p": (score > CUT) * 1, "s": score, "country": country})


def intervals(summary):
    found = {line.title: (line.lower, line.upper) for line in summary.scorecard.lines()}
    return np.array([summary.monitor.interval(), *(found[title] for title in sorted(found))])


def split_and_merged(frame, key, **options):
    keys = pd.qcut(frame[key], 3, labels=False) if key == "s" else frame[key]
    return Summary.merged(certify_log(part, **options) for _, part in frame.groupby(keys))


@pytest.mark.parametrize("key", ["y", "p", "s", "country"])
def test_sorted_and_split_logs_have_the_whole_logs_intervals_and_cover(key):
    options = COLUMNS | {"metrics": ["recall"], "by": "country", "delta": 0.2}
    misses = 0
    for seed in range(6):
        frame = scored(900, seed)
        whole = intervals(certify_log(frame, **options))
        ordered = certify_log(frame.sort_values(key, ascending=seed % 2 == 0), **options)
        assert intervals(ordered) == pytest.approx(whole)
        assert intervals(split_and_merged(frame, key, **options)) == pytest.approx(whole)
        truth = np.array([RISK] + [RECALL] * 4)
        misses += not ((whole[:, 0] <= truth) & (truth <= whole[:, 1])).all()
    assert misses <= 1


def test_a_graded_loss_covers_in_any_order():
    misses = 0
    for seed in range(30):
        frame = pd.DataFrame({"loss": np.random.default_rng(seed).beta(1, 4, 600)})
        low, high = certify_log(frame.sort_values("loss"), delta=0.2).monitor.interval()
        assert (low, high) == pytest.approx(certify_log(frame, delta=0.2).monitor.interval())
        misses += not low <= 0.2 <= high
    assert misses <= 6


def test_a_class_that_comes_last_in_a_sorted_log_may_be_the_positive_one():
    frame = pd.DataFrame({"y": np.repeat(["ant", "bee", "cat"], [40_000, 40_000, 500])})
    frame["p"] = frame.y
    options = COLUMNS | {"metrics": ["recall"], "positive": "cat"}
    for source in frame, dd.from_pandas(frame, 3):
        assert certify_log(source, **options).scorecard["recall"].n == 500
    with pytest.raises(ValueError, match="'dog' never occurs"):
        certify_log(frame, **options | {"positive": "dog"})


def outage(days=40, daily=300):
    """Recall falls from 0.95 to 0.2 in BR for the last three days. The rows are shuffled."""
    random = np.random.default_rng(0)
    rows = days * daily
    time = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(rows) / daily, "D")
    country = random.choice(["FR", "BR"], rows)
    is_down = (country == "BR") & (np.arange(rows) >= rows - 3 * daily)
    caught = random.random(rows) < np.where(is_down, 0.2, 0.95)
    frame = pd.DataFrame({"t": time.floor("s"), "country": country, "y": 1, "p": caught * 1})
    return frame.sample(frac=1, random_state=0)


def test_a_window_in_time_and_alarms_serve_the_monitor_and_the_scorecard():
    frame = outage()
    options = COLUMNS | {"metrics": ["recall"], "by": "country", "time": "t"}
    summary = certify_log(frame, window=timedelta(days=3), watch="recall >= 0.8", **options)
    card = summary.scorecard
    latest = frame.sort_values("t")[-card.recent.n :]
    assert 850 <= len(latest) <= 900
    assert card.recent["recall", "BR"].value == pytest.approx(
        latest[latest.country == "BR"].p.mean()
    )
    assert summary.monitor.row()["recent"] > 1 - latest.p.mean() > summary.monitor.upper
    assert (card.alarms[0].segment, str(card.alarms[0].time.date())) == ("BR", "2025-02-07")
    for kept in summary, pickle.loads(pickle.dumps(summary)), Summary.merged([summary.to_dict()]):
        assert kept.monitor.account is kept.scorecard.account
        assert "recall in BR" in str(kept.monitor.gate(0.9))


def test_the_command_line_gates_on_the_latest_rows(cli, capsys):
    line = "bound data --label y --prediction p --by country --require recall>=0.85"
    frame = outage()
    assert cli(f"{line} --every-segment", frame.to_csv(index=False))[0] == 0
    status, output = cli(f"{line} --every-segment --time t --html page.html --plot plot.png")
    assert (status, "at 2025-02-0" in output, "--not-in-time-order" in output) == (1, True, False)
    assert "Not passed" in Path("page.html").read_text(encoding="utf-8")

    status, output = cli(f"{line} --every-segment", frame.sort_values("p")[::-1].to_csv())
    assert (status, "pass --not-in-time-order" in output) == (1, True)
    assert cli(f"{line} --every-segment --not-in-time-order")[0] == 0

    watched = f"{line} --every-segment --time t --window 3d --watch recall>=0.8 --json"
    assert main(watched.split()) == 1
    record = json.loads(capsys.readouterr().out)
    assert record["scorecard_alarms"][0]["segment"] == "BR"
    assert "since 2025-02-07" in record["window"]
    assert record["requirements"][0]["covers"] == "overall and in 2 segments"


def test_json_says_how_many_more_rows_would_settle_it(cli, capsys):
    cli("bound data", "loss\n" + "0\n0\n0\n1\n" * 100)
    assert main(["bound", "data", "--max-risk", "0.28", "--json"]) == 1
    (requirement,) = json.loads(capsys.readouterr().out)["requirements"]
    assert requirement["status"] == "undecided"
    cli("bound data", "loss\n" + "0\n0\n0\n1\n" * (100 + requirement["rows_needed"] // 3))
    assert cli("bound data --max-risk 0.28")[0] == 0


def test_run_takes_a_window_in_time_and_watches(cli):
    frame = outage(10, 100).sort_values("t").assign(x=lambda it: np.arange(len(it)))
    line = "run data --target p --time t --window 2d --watch accuracy>=0.9 --by country --json"
    record = cli(f"{line} --drop x y", frame.to_csv(index=False))
    assert 180 <= record["scorecard"][0]["recent_n"] <= 200
    assert "2025-01-0" in record["fired"][0]


def test_a_window_with_no_time_says_whose_word_it_rests_on():
    frame = pd.DataFrame({"loss": [0, 1] * 50, "t": range(100)})
    assert "on your word" in " ".join(certify_log(frame, window=20).monitor.report().opening)
    assert "on your word" not in repr(certify_log(frame, window=20, time="t"))
    timed = certify_log(frame, window=timedelta(seconds=20), time="t", time_format="%s")
    assert 18 <= timed.monitor.row()["recent_rows"] <= 21


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--window 7d", "needs --time"),
        ("--window 7d --time n", "--time-format %s"),
        ("--window 9 --not-in-time-order", "--window needs the order of time"),
        ("--alarm 0.5 --not-in-time-order", "--alarm needs the order of time"),
        ("--watch recall>=0.5 --not-in-time-order", "--watch needs the order of time"),
        ("--metrics roc_auc --score n", "say --frozen"),
    ],
)
def test_mistakes_are_named_in_the_shells_terms(cli, options, message):
    status, output = cli(f"bound data --label y --prediction p {options}", "y,p,n\n1,1,5\n0,1,6\n")
    assert (status, message in output) == (2, True), output


def untidy_log():
    """210 rows: 4 repeats, 6 changed predictions, 20 with no label and 3 with no prediction."""
    frame = scored(200, 0).assign(id=range(200), amount=np.linspace(0, 1, 200), guess=0.5)
    labels = frame[["id", "y", "amount"]][20:]
    changed = frame[50:56].assign(p=lambda it: 1 - it.p, guess=0.1)
    frame.loc[[30, 31, 32], ["p", "guess"]] = np.nan
    return pd.concat([frame, frame[40:44], changed], ignore_index=True), labels


@pytest.mark.parametrize("unlabelled", ["unknown", "random"])
@pytest.mark.parametrize(
    "columns",
    [
        COLUMNS | {"metrics": ["recall"]},
        {"label": "y", "prediction": ["p", "y"], "metrics": ["recall"]},
        {"label": "amount", "prediction": "guess", "metrics": ["p50"]},
        {"label": "amount", "prediction": "guess", "loss": losses.Absolute(1)},
    ],
)
def test_the_states_add_up_to_the_logs_rows(columns, unlabelled):
    frame, labels = untidy_log()
    options = columns | {"labels": labels, "id": "id", "unlabelled": unlabelled}
    expected = {"covered": 177, "pending": 6, "failed": 3, "rejected": 0, "unscored": 4}
    expected |= {"unknown": 0, "unlabelled": 0}
    expected["unknown" if unlabelled == "unknown" else "unlabelled"] = 20

    summary = certify_log(frame, **options)
    halves = [certify_log(frame[frame.id % 2 == odd], **options) for odd in (0, 1)]
    saved = [json.loads(json.dumps(half.to_dict())) for half in halves]
    on_dask = certify_log(dd.from_pandas(frame, 2), **options)
    for each in summary, pickle.loads(pickle.dumps(summary)), Summary.merged(saved), on_dask:
        assert [part.states for part in each.parts] == [expected] * len(each.parts)
        assert "repeat an id and its prediction, counted once: 4" in repr(each)


def test_a_monitor_and_a_scorecard_that_were_kept_apart_allow_for_each_others_rows():
    monitor = RiskMonitor(tolerance=0.05)
    monitor.update_many([0, 1] * 200)
    card = Scorecard(["accuracy"])
    card.update_many([1, 1] * 200, [1, 0] * 200)
    card.pending = 70
    assert card.meets("accuracy >= 0.1")
    summary = Summary(monitor, card)
    assert not card.meets("accuracy >= 0.1")
    assert monitor.pending == summary.states["pending"] == 70


def test_a_pickled_summary_names_its_format_and_no_class_for_its_sources(tmp_path):
    scored(50, 0).to_csv(tmp_path / "log.csv")
    summary = certify_log(tmp_path / "log.csv", **COLUMNS)
    data = pickle.dumps(summary)
    assert (b"riskcert.summary" in data, b"Identity" in data) == (True, False)
    assert pickle.loads(data).sources == summary.sources


def by_day_then_outcome(errors_first, risks=(0.2, 0.2, 0.2, 0.2)):
    day = np.arange(20_000) // 5000
    is_wrong = np.random.default_rng(0).random(20_000) < np.array(risks)[day]
    log = pd.DataFrame({"y": 1, "p": 1 - is_wrong, "t": np.datetime64("2025-01-01") + day})
    log = log.sort_values(["t", "p"], ascending=[True, errors_first])
    return log.assign(id=np.arange(20_000), user=np.arange(20_000) // 2)


@pytest.mark.parametrize("errors_first", [True, False])
@pytest.mark.parametrize("more", [{}, {"id": "id"}, {"group": "user"}])
def test_the_order_among_rows_of_one_time_misleads_no_window_alarm_or_gate(errors_first, more):
    log = by_day_then_outcome(errors_first)
    options = {"time": "t", "window": 1000, "tolerance": 0.3, "watch": "accuracy >= 0.7"}
    summary, again = (
        certify_log(log, **COLUMNS, metrics=["accuracy"], **options, **more) for _ in range(2)
    )
    assert 0.2 < summary.monitor.row()["recent"] < 0.3
    assert summary.scorecard.recent["accuracy"].value == pytest.approx(0.8, abs=0.04)
    assert (summary.monitor.alarm_at, summary.scorecard.alarms) == (None, [])
    assert summary.monitor.gate(0.25)
    assert summary.scorecard.meets("accuracy >= 0.75")
    assert summary.monitor.row() == again.monitor.row()


def test_a_bad_last_day_is_refuted_though_its_right_rows_come_last():
    log = by_day_then_outcome(True, risks=(0.05, 0.05, 0.05, 0.5))
    monitor = certify_log(log, **COLUMNS, time="t", window=1000).monitor
    assert monitor.upper < 0.25 < 0.5 < monitor.row()["recent"]
    assert "latest rows refute it" in str(monitor.gate(0.25))


def test_a_bound_that_reads_the_order_is_refused_or_says_what_it_takes_on_trust():
    log = by_day_then_outcome(True)
    with pytest.raises(ValueError, match="empirical_bernstein is too narrow"):
        certify_log(log, **COLUMNS, bounds=["empirical_bernstein"])
    with pytest.raises(ValueError, match="empirical_bernstein is too narrow"):
        RiskMonitor(bounds=["empirical_bernstein"], any_order=True)
    caveats = certify_log(log, **COLUMNS, bounds=["recent"]).account.caveats
    assert "order" in [caveat.subject for caveat in caveats]
