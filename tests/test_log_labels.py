"""Logs with several models, corrected labels, groups, a judge, or an unfinished review queue."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn import metrics

from riskcert import PairedMonitor, PairedScorecard, certify_log, losses, merge
from riskcert.logged import Summary

COLUMNS = {"label": "y", "prediction": "p"}
RACE = {"label": "y", "prediction": ["old", "new"], "metrics": ["recall", "f1"], "by": "country"}


def race(rows=3000, seed=0):
    random = np.random.default_rng(seed)
    y = random.random(rows) < 0.3
    frame = pd.DataFrame({"id": range(rows), "y": y, "country": random.choice(["FR", "BR"], rows)})
    for name, recall in ("old", 0.7), ("new", 0.9):
        frame[name] = random.random(rows) < np.where(y, recall, 0.05)
    return frame


def differences(monitor, card):
    found = [monitor.interval("old", "new")]
    for segment in None, "FR", "BR":
        found += [card.interval("old", "new", name, segment=segment) for name in ("recall", "f1")]
    return np.array(found)


def test_two_columns_are_compared_alike_whole_joined_merged_and_on_dask():
    frame = race()
    monitor = PairedMonitor(["old", "new"], any_order=True)
    monitor.update_many({name: frame[name] != frame.y for name in monitor.names})
    card = PairedScorecard(monitor.names, ["recall", "f1"])
    card.update_many(frame.y, frame, segment=frame.country)
    summaries = [
        certify_log(frame, **RACE),
        certify_log(frame.drop(columns="y"), labels=frame, id="id", **RACE),
        Summary.merged(
            certify_log(part, **RACE, in_time_order=False).to_dict()
            for _, part in frame.groupby("new")
        ),
        certify_log(dd.from_pandas(frame, 3), **RACE),
    ]
    for summary in summaries:
        assert differences(*summary.parts) == pytest.approx(differences(monitor, card))
        assert summary.scorecard.best("recall") == summary.monitor.best == "new"
    line = summaries[0].scorecard.difference("old", "new", "f1")
    assert line.second_value == pytest.approx(metrics.f1_score(frame.y, frame.new))


def test_the_command_line_compares_saves_and_merges(cli):
    line = "bound data --label y --prediction old new --metrics recall --by country"
    for seed in 0, 1:
        assert cli(f"{line} --save {seed}.json", race(1500, seed).to_parquet())[0] == 0
    record = cli("merge 0.json 1.json --json --html page.html")
    assert (record["n"], record["differences"][0]["verdict"]) == (3000, "new")
    assert "new beats old on recall" in Path("page.html").read_text(encoding="utf-8")
    assert cli("merge 0.json --json")["n"] == 1500
    assert "single-model" in cli("merge 0.json --max-risk 0.5")[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--prediction old new --probability id", "--probability is for one model"),
        ("--prediction old new --window 10", "--window is for one model"),
        ("--prediction old new --require recall>0.5", "single-model"),
        ("--prediction old new --loss brier", "needs scores"),
        ("--prediction old new --metrics macro_f1", "macro_f1"),
        ("--prediction old new --cap 2 --by country", "leave out --metrics and --by"),
        ("--prediction old old", "one column twice"),
        ("--prediction old --label-time id", "--label-time needs --id"),
        ("--prediction old --guess new", "--guess goes with --probability"),
        ("--prediction old --drawn new", "--drawn goes with --probability"),
        ("--prediction old --probability one --drawn new", "denies a draw"),
        ("--prediction old --probability one --guess id", "not a guess of the row's loss"),
        ("--prediction old --probability one --guess y", "without sight of the label"),
        ("--prediction old --group id --not-in-time-order", "pass --frozen"),
        ("--prediction old --group none", "is no group"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(cli, options, message):
    data = race(50).assign(one=1, none=None).to_csv(index=False)
    status, output = cli(f"bound data --label y {options}", data)
    assert (status, message in output) == (2, True), output


def test_the_latest_label_counts_either_way(cli):
    log = pd.DataFrame({"id": range(6), "p": 0})
    entries = [(0, 0, 1), (0, 1, 9), (1, 1, 1), (1, 0, 2), (2, 0, 1), (2, 0, 2), (3, 0, 5)]
    entries += [(3, 1, 5), (4, 1, 1), (4, None, None), (5, None, None), (7, 0, 1), (7, 1, 2)]
    labels = pd.DataFrame(entries[::-1], columns=["id", "y", "day"])
    labels["day"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(labels.day, "D")
    options = COLUMNS | {"id": "id", "label_time": "day"}
    summaries = [
        certify_log(log, labels=labels, **options),
        certify_log(dd.from_pandas(log, 2), labels=dd.from_pandas(labels, 3), **options),
        certify_log(log.merge(labels), **options),
    ]
    records = [summary.monitor.row() | summary.monitor.counts for summary in summaries]
    line = "bound data --label y --prediction p --id id --label-time day --json"
    for record in *records, cli(line, log.merge(labels).to_csv(index=False)):
        assert record["empirical_risk"] == pytest.approx(4 / 6)  # 0 and 4, and the unknown 3 and 5
        assert [record[name] for name in ("corrected", "disputed_labels", "unknown")] == [2, 1, 2]
    with pytest.raises(ValueError, match="column 'day'"):
        certify_log(log, labels=labels.assign(y=1), **options)


def users(seed, groups=60, size=20):
    """Most users are always served rightly and the rest mostly wrongly; a new one's risk is 0.2."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"user": np.arange(groups).repeat(size), "y": 1})
    for name in "p", "q":
        risks = 0.8 * (random.random(groups) < 0.25)
        frame[name] = 1 * (random.random(len(frame)) >= risks[frame.user])
    return frame


@pytest.mark.parametrize("frozen", [False, True])
def test_bounds_cover_a_new_group_even_if_each_groups_best_rows_come_first(frozen):
    runs = 25
    misses = np.zeros(3)
    options = COLUMNS | {"metrics": ["recall"], "delta": 0.2}
    for seed in range(runs):
        frame = users(seed).sort_values("p", ascending=False)
        summary = certify_log(frame, group="user", frozen=frozen, **options)
        assert summary.monitor.upper < 0.6
        assert sum(summary.states.values()) == len(frame)
        line = summary.scorecard["recall"]
        ungrouped = certify_log(frame, **options).monitor.interval()
        misses[0] += not summary.monitor.interval()[0] <= 0.2 <= summary.monitor.interval()[1]
        misses[1] += not line.lower <= 0.8 <= line.upper
        misses[2] += not ungrouped[0] <= 0.2 <= ungrouped[1]
    assert max(misses[:2]) <= 0.2 * runs < misses[2]
    assert "new group" in " ".join(summary.monitor.report().opening)


@pytest.mark.parametrize("frozen", [False, True])
def test_equal_prompts_get_no_winner_and_a_better_one_does(frozen):
    options = {"label": "y", "prediction": ["p", "q"], "metrics": ["accuracy"]}
    grouped = options | {"group": "user", "frozen": frozen}
    winners = np.zeros(2)
    for seed in range(20):
        for at, asked in enumerate([grouped, options]):
            summary = certify_log(users(seed), **asked)
            winners[at] += bool(summary.monitor.best or summary.scorecard.best("accuracy"))
    assert winners[0] <= binom.isf(0.01, 20, 0.05) < winners[1]
    better = certify_log(users(0, 300, 5).assign(q=1), **grouped)
    assert better.monitor.best == better.scorecard.best("accuracy") == "q"


def test_a_learner_that_remembers_its_groups_is_bounded_on_first_rows():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"user": random.integers(300, size=6000), "t": range(6000), "y": 1})
    frame["p"] = 1 * (frame.user.duplicated() | (frame.user % 2 == 0))
    frame["id"] = frame.t
    options = COLUMNS | {"metrics": ["recall"], "group": "user"}
    shuffled = pd.concat([frame, frame[:50]]).sample(frac=1, random_state=0)
    joined = {"labels": frame, "id": "id", "time": "t"}
    for summary in certify_log(frame, **options), certify_log(shuffled, **options, **joined):
        assert summary.monitor.report()["anytime"].n == 300
        assert 0.5 < summary.monitor.upper < 0.65
        assert 0.35 < summary.scorecard["recall"].lower < 0.5


def test_groups_of_a_fixed_set_weigh_equally_and_keep_what_a_cap_took_off():
    frame = pd.DataFrame({"user": [*range(100), *[100] * 900], "loss": [0.0] * 100 + [1.0] * 900})
    options = {"group": "user", "frozen": True}
    assert certify_log(frame, **options).monitor.empirical_risk == pytest.approx(1 / 101)
    capped = certify_log(frame.assign(loss=frame.loss * 101), loss=losses.Absolute(1), **options)
    assert capped.monitor.row()["uncapped_mean"] == pytest.approx(1)
    assert not capped.monitor.gate(0.9)


def test_groups_are_not_merged_as_one_may_be_in_several_parts():
    frame = users(0)
    parts = [certify_log(frame[odd::2], group="user", **COLUMNS).to_dict() for odd in (0, 1)]
    for merging in Summary.merged, merge:
        with pytest.raises(ValueError, match="made with group="):
            merging(parts)
    with pytest.raises(ValueError, match="group= needs the rows in one order"):
        certify_log(dd.from_pandas(frame, 2), group="user", **COLUMNS)


def test_a_saved_log_of_groups_is_gated_alone(cli):
    line = "bound data --label y --prediction p --metrics recall --group user --frozen"
    first = cli(f"{line} --save one.json --json", users(0).to_parquet())
    assert cli("merge one.json --require recall>=0.5 --json")["scorecard"] == first["scorecard"]


def test_run_bounds_each_groups_first_row(cli):
    frame = users(0, 100, 10).assign(user=lambda it: "u" + it.user.astype(str))
    line = "run data --target p --drop q y --shuffle --json"
    grouped = cli(f"{line} --group user", frame.to_csv(index=False))
    assert grouped["new_rows"] in (99, 100)  # the first row may only train
    assert grouped["anytime"] > grouped["new_risk"] > grouped["empirical_risk"]


def reviewed(seed, rows=10_000, entered=1.0):
    """A risk of 0.2. A tenth of the rows are drawn, and a judge is right on 95% of all."""
    random = np.random.default_rng(seed)
    wrong = random.random(rows) < 0.2
    drawn = random.random(rows) < 0.1
    is_entered = drawn & (~wrong | (random.random(rows) < entered))
    frame = pd.DataFrame({"y": np.where(is_entered, 1, np.nan), "p": 1 - wrong, "chance": 0.1})
    return frame.assign(drawn=drawn, judge=wrong ^ (random.random(rows) < 0.05))


def margin(monitor):
    return monitor.upper - monitor.empirical_risk


def test_a_judge_narrows_the_bounds_and_a_bad_one_costs_only_width():
    options = COLUMNS | {"probability": "chance", "metrics": ["accuracy"], "delta": 0.2}
    misses = 0
    for seed in range(4):
        frame = reviewed(seed).sort_values("drawn").assign(liar=lambda it: ~it.judge)
        plain, judged, misled = (
            certify_log(frame, guess=guess, **options) for guess in (None, "judge", "liar")
        )
        assert margin(judged.monitor) < 0.75 * margin(plain.monitor)
        for summary in judged, misled:
            misses += summary.monitor.upper < 0.2 or summary.scorecard["accuracy"].lower > 0.8
    assert misses <= 2
    on_dask = certify_log(dd.from_pandas(frame.reset_index(), 3), guess="judge", **options)
    assert on_dask.monitor.upper == pytest.approx(judged.monitor.upper)

    graded = frame.assign(mark=frame.y * frame.p, judge=~frame.judge)
    of_grades = certify_log(graded, grade="mark", probability="chance", guess="judge", delta=0.2)
    assert of_grades.monitor.upper == pytest.approx(judged.monitor.upper)


def test_an_unfinished_queue_fails_the_gates_unless_the_log_says_which_rows_were_drawn(cli):
    frame = reviewed(0, 30_000, entered=0.3)
    line = "bound data --label y --prediction p --probability chance"
    for gate in "--max-risk 0.15", "--require accuracy>=0.85":
        status, output = cli(f"{line} {gate}", frame.to_parquet())
        assert (status, "contradict" in output, "--drawn" in output) == (1, True, True)
    record = cli(f"{line} --drawn drawn --max-risk 0.25 --json")
    assert record["unknown"] == (frame.drawn & frame.y.isna()).sum()
    assert record["anytime"] > 0.2


def test_a_label_that_was_not_drawn_is_left_out():
    frame = reviewed(0, 3000)
    options = COLUMNS | {"probability": "chance", "drawn": "drawn", "metrics": ["accuracy"]}
    extra = frame.assign(y=frame.y.mask(frame.p == 1, 1))
    fair, padded = (certify_log(each, **options) for each in (frame, extra))
    assert padded.monitor.upper == fair.monitor.upper
    assert padded.scorecard["accuracy"] == fair.scorecard["accuracy"]
    assert padded.monitor.counts["undrawn_labels"] == (~frame.drawn & (frame.p == 1)).sum()
