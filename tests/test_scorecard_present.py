"""The latest rows, windows and alarms."""

import json
import math
import pickle
import re
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from scipy import special
from scorecard_cases import CASES, assert_same, feed_one_by_one

import riskcert
from riskcert import RiskAlarm, Scorecard, losses
from riskcert.bounds import Weighted, counts
from riskcert.scorecard.rates import CountedRate

LOOSE = 0.3
FIRST_DAY = np.datetime64("2026-01-01")
COUNTRIES = np.array(["FR", "DE", "BR"])


def outage(n=9000, last=700, seed=0):
    """Positive rows, 100 a day, of which BR's last are mostly missed."""
    rng = np.random.default_rng(seed)
    country = rng.choice(COUNTRIES, n)
    caught = rng.random(n) < np.where((country == "BR") & (np.arange(n) >= n - last), 0.2, 0.92)
    time = FIRST_DAY + np.arange(n) // 100
    return {"y_true": np.ones(n, bool), "y_pred": caught, "segment": country, "time": time}


def some(columns, at):
    return {name: column[at] for name, column in columns.items()}


def filled(columns, metrics="recall", **options):
    card = Scorecard(metrics, **options)
    card.update_many(**columns)
    return card


def through_json(card):
    return Scorecard.from_dict(json.loads(json.dumps(card.to_dict(), allow_nan=False)))


def without_time(columns):
    return {name: column for name, column in columns.items() if name != "time"}


class TestTheLatestRows:
    def test_a_pass_is_taken_away_and_the_verdict_says_since_when(self):
        card = filled(outage())
        assert card["recall", "BR"].lower > 0.8
        for each in card, through_json(card), pickle.loads(pickle.dumps(card)):
            verdict = each.meets("recall >= 0.8", every_segment=True)
            assert [(c.line.segment, c.status) for c in verdict.failed][1:] == [("BR", "undecided")]
            assert re.search(r"since row 8,[2-5].. at 2026-03-2[4-7]", verdict.failed[1].caveat)
            assert "in_time_order=False" in repr(verdict)
            assert verdict.rows_needed is None
        assert card.meets("recall[FR] >= 0.8")
        assert filled(outage(), in_time_order=False).meets("recall >= 0.8", every_segment=True)

    def test_the_pass_returns_once_the_model_has_recovered(self):
        card = filled(outage())
        card.update_many(**outage(3000, last=0, seed=1))
        assert card.meets("recall >= 0.8", every_segment=True)

    @pytest.mark.parametrize("split", ["days", "days backwards", "workers", "one worker", "nested"])
    def test_it_holds_after_a_merge(self, split):
        columns = outage(last=300)
        rows = np.arange(9000)
        groups = np.array_split(rows, 90)
        if split == "workers":  # each has too few of the outage's rows to show it alone
            groups = [rows[worker::20] for worker in range(20)]
        if split == "one worker":
            groups = [rows[7000:], rows[:7000]]
        if "days" not in split:
            columns = without_time(columns)
        parts = [filled(some(columns, at), history=False).to_dict() for at in groups]
        if split == "nested":
            parts = [riskcert.merge(parts[:40]), riskcert.merge(parts[40:])]
        merged = through_json(riskcert.merge(parts[:: -1 if "backwards" in split else 1]))
        assert merged["recall", "BR"].lower > 0.8
        assert "merged parts" in repr(merged.meets("recall[BR] >= 0.8"))
        assert merged.meets("recall[FR] >= 0.8")

    def test_a_merge_knows_from_the_dates_that_an_outage_is_over(self):
        later = outage(6000, last=0, seed=1)
        later["time"] = later["time"] + 90
        workers = [filled(some(outage(), slice(at, None, 2))) for at in range(2)]
        total = riskcert.merge(workers)
        assert not total.meets("recall[BR] >= 0.8")
        assert riskcert.merge([filled(later), total]).meets("recall[BR] >= 0.8")

    def test_merges_of_merges_count_no_row_twice(self):
        total = filled({"y_true": [1] * 1604, "y_pred": [1] * 1600 + [0] * 4})
        for _ in range(6):
            total = riskcert.merge([total, filled({"y_true": [1], "y_pred": [1]})])
        assert total.meets("recall >= 0.8")

    @pytest.mark.parametrize(
        ("metric", "condition"),
        [
            ("f1", "f1 >= 0.8"),
            ("fpr", "fpr <= 0.15"),
            ("macro_f1", "macro_f1 >= 0.8"),
            ("roc_auc", "roc_auc >= 0.9"),
            ("brier", "brier <= 0.12"),
            ("p90", "p90 <= 0.6"),
            (riskcert.metrics.RMSE(1), "rmse <= 0.35"),
        ],
    )
    def test_every_kind_of_metric_has_the_test(self, metric, condition):
        rng = np.random.default_rng(1)
        y = rng.random(41_000) < 0.5
        score = special.expit(2 * rng.normal(1.5 * (2 * y - 1) * (np.arange(41_000) < 40_000)))
        column = "y_pred" if condition[:3] in ("p90", "rms") else "score"
        card = filled({"y_true": y[:40_000], column: score[:40_000]}, metric, frozen="model")
        assert card.meets(condition)
        card.update_many(y[40_000:], **{column: score[40_000:]})
        assert "the latest" in repr(card.meets(condition))

    def test_it_has_the_test_under_few_labels(self):
        rng = np.random.default_rng(2)
        right = rng.random(105_000) < np.repeat([0.97, 0.3], [100_000, 5000])
        labels = np.where(rng.random(105_000) < 0.2, 1.0, np.nan)
        columns = {"y_true": labels, "y_pred": right, "probability": np.full(105_000, 0.2)}
        card = filled(columns, ["recall", "accuracy"], min_probability=0.2)
        assert all("the latest" in c.caveat for c in card.meets("recall>.9, accuracy>.9").checks)

    def test_a_model_that_is_just_good_enough_keeps_its_pass(self):
        rng, lost = np.random.default_rng(3), 0
        for _ in range(20):
            card = filled({"y_true": [1] * 2000, "y_pred": [1] * 2000}, delta=LOOSE, history=False)
            passes = []
            for _ in range(30):
                card.update_many(np.ones(37), rng.random(37) < 0.8)
                passes.append(bool(card.meets("recall >= 0.8")))
            lost += not all(passes)
        assert lost <= LOOSE * 20

    def test_the_pass_goes_at_the_row_that_the_checkpoints_share_of_delta_calls_for(self):
        card = filled({"y_true": [1] * 3200, "y_pred": [1] * 3200})
        share = 1 / math.log(200 + math.e) - 1 / math.log(201 + math.e)  # of the 201st checkpoint
        for misses in range(1, 16):
            card.update(1, 0)
            is_refuted = counts.upper(misses, 0, 0.05 / 2 * 0.9 * share) < 0.8
            assert bool(card.meets("recall >= 0.8")) != is_refuted
        assert is_refuted

    def test_a_twins_latest_rows_count(self):
        card = filled(without_time(outage(last=0)))
        twin = card.twin()
        card.hold_against({"the first visits": twin})
        for each in card, twin:
            each.update_many([1] * 100, [0] * 100)
        card.update_many([1] * 5000, [1] * 5000)
        assert "not repeats" in repr(card.meets("recall >= 0.8"))


class TestWindows:
    def test_a_week_is_the_last_seven_dates(self):
        columns = outage()
        card = filled(columns, window=timedelta(days=7))
        week = some(columns, slice(-700, None))
        line = card.recent["recall", "BR"]
        assert line.value == pytest.approx(week["y_pred"][week["segment"] == "BR"].mean())
        assert line.lower < 0.2 < line.upper < 0.45
        assert (card.recent.n, card.recent.span) == (700, "the 700 rows since 2026-03-25 00:00 UTC")
        assert card.recent.meets("recall >= 0.8", every_segment=True).status == "refuted"
        assert "Over the 700 rows since 2026-03-25" in repr(card)
        assert card.time == datetime(2026, 3, 31, tzinfo=UTC)

    def test_the_order_within_a_batch_and_a_merge_do_not_change_it(self):
        columns, options = outage(), {"window": timedelta(days=7), "segments": COUNTRIES}
        card = filled(columns, **options)
        order = np.r_[0, 1 + np.random.default_rng(0).permutation(8999)]
        parts = [filled(some(columns, slice(at, None, 3)), **options) for at in range(3)]
        for other in filled(some(columns, order), **options), riskcert.merge(parts):
            assert_same(card.recent, through_json(other).recent)

    @pytest.mark.parametrize("at", [0, 4000, 8999])
    def test_one_row_dated_far_ahead_neither_empties_nor_freezes_it(self, at):
        columns = outage()
        columns["time"][at] = np.datetime64("2099-01-01")
        card = Scorecard("recall", window=timedelta(days=7))
        for part in slice(at + 1), slice(at + 1, None):
            card.update_many(**some(columns, part))
            assert card.recent.n >= min(card.n, 600)
        assert card.recent.n in (699, 700)
        assert card.recent["recall", "BR"].upper < 0.5

    def test_the_bound_is_that_of_the_windows_rows_at_its_hops_share(self):
        right = np.random.default_rng(4).random(5020) < 0.8
        line = filled({"y_true": np.ones(5020), "y_pred": right}, window=1000).recent["recall"]
        hop = 4050 // 50
        share = 1 / math.log(hop + math.e) - 1 / math.log(hop + 1 + math.e)
        assert line.n == 970
        assert line.lower == pytest.approx(
            counts.lower(970, right[4050:].sum(), 0.05 / 2 * 0.9 * 0.9 * share)
        )

    def test_all_windows_hold_under_drift_and_would_not_with_a_third_less_margin(self):
        rng, wrong = np.random.default_rng(5), np.zeros((30, 2), bool)
        rate = 0.5 + 0.3 * np.sin(np.arange(12_000) / 700)
        for run in wrong:
            card = Scorecard("accuracy", 0.9, window=1000, segments=[], history=False)
            for end in range(200, 12_001, 200):
                card.update_many(np.ones(200), rng.random(200) < rate[end - 200 : end])
                line = card.recent["accuracy"]
                gap = rate[end - line.n : end].mean() - line.value
                margin = (line.upper if gap > 0 else line.lower) - line.value
                run |= abs(gap) > abs(margin) * np.array([1, 2 / 3])
        whole, cut = wrong.mean(axis=0)
        assert whole <= 0.03 < 0.08 < cut

    @pytest.mark.parametrize("case", CASES)
    def test_rows_batches_and_saves_agree_and_the_values_are_the_last_rows(self, case):
        make, columns = CASES[case]
        whole, singly, last = make(window=200), make(window=200), make()
        whole.update_many(**columns)
        feed_one_by_one(singly, some(columns, slice(333)))
        singly = pickle.loads(pickle.dumps(singly))
        feed_one_by_one(singly, some(columns, slice(333, None)))
        assert_same(whole, singly)
        last.update_many(**some(columns, slice(400, None)))
        for line in last.lines():
            recent = whole.recent.line(line.metric, label=line.label, segment=line.segment)
            assert recent.n == line.n
            if line.metric != "roc_auc":
                assert recent.value == pytest.approx(line.value, nan_ok=True)

    def test_memory_is_flat(self):
        card, sizes = Scorecard("recall", window=500, history=False), []
        for n in 20_000, 400_000:
            card.update_many(**without_time(outage(n)))
            sizes.append(len(pickle.dumps(card)))
        assert sizes[1] < 1.3 * sizes[0]

    @pytest.mark.parametrize(
        ("options", "row", "message"),
        [
            ({"window": 0}, {}, "whole number"),
            ({"window": timedelta(0)}, {}, "above 0"),
            ({"window": 5, "in_time_order": False}, {}, "order of time"),
            ({"window": timedelta(1)}, {}, "needs time="),
            ({"window": np.timedelta64(1, "D")}, {"time": "Monday"}, "date or a datetime"),
            ({"window": pd.Timedelta(days=1)}, {"time": pd.NaT}, "date or a datetime"),
            ({}, {"time": 1e18}, "years"),
            ({}, {"time": [date.today()] * 2}, "one time"),
        ],
    )
    def test_bad_input(self, options, row, message):
        with pytest.raises(ValueError, match=message):
            Scorecard("recall", **options).update(1, 1, **row)

    def test_a_card_without_one_says_so(self):
        with pytest.raises(AttributeError, match="window="):
            Scorecard("recall").recent  # noqa: B018


class TestAlarms:
    def test_it_names_the_line_and_fails_every_gate_for_good(self):
        columns = outage()
        card = filled(columns, ["recall", "precision"], watch="recall >= 0.8")
        alarm = card.alarms[0]
        assert (alarm.metric, alarm.segment, alarm.time.day) == ("recall", "BR", 25)
        assert 0 < (columns["segment"][8300 : alarm.row] == "BR").sum() <= 30
        assert repr(alarm) == f"recall in BR, at row {alarm.row:,}"
        assert repr(card.meets("recall >= 0.8", every_segment=True)).count("has fired") == 1
        card.update_many(**outage(last=0, seed=1))
        for each in card, through_json(card), riskcert.merge([card.to_dict()]):
            assert each.alarms == card.alarms
            assert "has fired: recall in BR" in repr(each.meets("precision >= 0.5"))
            assert "has fired: recall in BR" in each.report().sentence

    def test_the_table_and_the_history_carry_alarms_windows_and_dates(self):
        card = filled(outage(last=2000), watch="recall >= 0.8", window=timedelta(days=7))
        table = pd.DataFrame(card.table())
        assert table.alarm[table.segment == "BR"].tolist() == [1]
        assert table.recent_upper.tolist() == [line.upper for line in card.recent.lines()]
        history = pd.DataFrame(through_json(card).history()).query("segment == 'BR'")
        assert (history.time == FIRST_DAY + (history.step.to_numpy() - 3) // 100).all()
        assert (history.alarm == (history.step >= card.alarms[0].row)).all()
        assert ((history.recent_value < 0.3) >= (history.step > 7700)).all()
        assert (history.step > 7700).sum() >= 2

    def test_it_is_the_monitors_alarm_on_the_chosen_rows_with_a_share_of_delta(self):
        rng = np.random.default_rng(6)
        y, flagged = rng.random((2, 3000)) < [[0.3], [0.72]]
        card = Scorecard(["recall", "f1"], watch=["recall >= 0.8", "f1 >= 0.5"], warm_up=100)
        card.update_many(y, flagged, segment=["FR"] * 3000)
        rows = {(alarm.metric, alarm.segment): alarm.row for alarm in card.alarms}
        for metric, chosen, tolerance in ("recall", y, 0.2), ("f1", y | flagged, 2 / 3):
            at = np.flatnonzero(chosen & (np.arange(3000) >= 100))
            for segment, share in (None, 1 / 4), ("FR", 1 / 44):
                alarm = RiskAlarm(tolerance, 0.05 * share)
                alarm.update_many(1.0 - (y & flagged)[at])
                assert rows[metric, segment] == at[alarm.triggered_at - 1] + 1

    @pytest.mark.parametrize(
        ("case", "watch"),
        [
            ("binary", "recall >= 0.95, fpr <= 0.05, accuracy[DE] > 0.95"),
            ("scores", "brier <= 0.05"),
            ("classes listed, with gaps", "precision >= 0.95, recall[cat] >= 0.95"),
            ("regression, with gaps", "p90 <= 0.3, rmse <= 0.2, large >= 0.95, p50 >= 0.9"),
            ("few labels", "accuracy >= 0.99"),
        ],
    )
    def test_rows_and_batches_agree(self, case, watch):
        make, columns = CASES[case]
        whole, singly = make(watch=watch), make(watch=watch)
        whole.update_many(**columns)
        feed_one_by_one(singly, columns)
        assert set(whole.alarms) == set(singly.alarms)
        assert {alarm.condition for alarm in whole.alarms} == set(whole.watch)

    @pytest.mark.parametrize("labels", ["all", "hits are lost", "a budget"])
    def test_false_alarms_are_rare_at_the_very_target(self, labels):
        rng, fired = np.random.default_rng(7), 0
        for _ in range(40):
            y = rng.random(6000) < 0.2
            flagged = rng.random(6000) < np.where(y, 0.8, 0.05)
            columns = {"y_pred": flagged, "segment": rng.integers(4, size=6000)}
            options, missing = {}, np.zeros(6000, bool)
            if labels == "hits are lost":
                missing = columns["unknown"] = y & flagged & (rng.random(6000) < 0.5)
            if labels == "a budget":
                options["min_probability"] = Weighted(0.2, first_floor=0.4)
                columns["probability"] = np.where(flagged, 0.2, 0.9)
                missing = rng.random(6000) > columns["probability"]
            columns["y_true"] = np.where(missing, np.nan, y)
            card = filled(columns, delta=LOOSE, watch="recall >= 0.8", history=False, **options)
            fired += bool(card.alarms)
        assert fired <= LOOSE * 40

    def test_lost_labels_do_not_silence_it_when_positives_are_rare(self):
        rng = np.random.default_rng(8)
        y = rng.random(40_000) < 0.01
        flagged = rng.random(40_000) < np.where(y, np.repeat([0.9, 0.2], [35_000, 5000]), 0.002)
        labels = np.where(rng.random(40_000) < 0.05, np.nan, y)
        card = filled({"y_true": labels, "y_pred": flagged, "unknown": True}, watch="recall > 0.8")
        assert 0 < y[35_000 : card.alarms[0].row].sum() <= 30

    def test_it_does_not_wait_for_late_labels(self):
        columns = without_time(outage())
        card = filled(some(columns, slice(8000)), watch="recall >= 0.8")
        before = card.table()
        waiting = some(columns, slice(8000, None))
        waiting["y_true"] = np.where(np.arange(1000) % 10, 1.0, np.nan)
        bets = card.look_ahead(None, **some(waiting, slice(300)), unknown=True)
        assert card.alarms == []
        for _ in range(2):
            card.look_ahead(bets, **some(waiting, slice(300, None)), unknown=True)
        final = filled(columns, watch="recall >= 0.8").alarms[0]
        assert card.alarms[0].segment == "BR"
        assert final.row <= card.alarms[0].row < final.row + 40
        assert (card.table()["lower"] == before["lower"]).all()
        assert not card.meets("recall >= 0.5")

    @pytest.mark.parametrize("seed", range(8))
    def test_looking_ahead_never_fires_before_the_final_labels_would(self, seed):
        rng = np.random.default_rng(seed)
        y, flagged, is_out = rng.random((3, 2000)) < [[0.5], [0.6], [0.1]]
        watch = "recall >= 0.8, precision >= 0.75, fpr <= 0.4"
        options = {"metrics": ["recall", "precision", "fpr"], "watch": watch, "warm_up": 30}
        ahead = Scorecard(**options)
        ahead.look_ahead(None, np.where(is_out, np.nan, y), flagged, unknown=True)
        final = {a.key: a.row for a in filled({"y_true": y, "y_pred": flagged}, **options).alarms}
        assert ahead.alarms
        assert all(final[alarm.key] <= alarm.row for alarm in ahead.alarms)

    @pytest.mark.parametrize("alarms", [True, False])
    def test_repeats_do_not_hide_an_outage_of_the_first_visits(self, alarms):
        card = Scorecard("recall", watch="recall >= 0.8")
        twin = card.twin()
        card.hold_against({"the first visits": twin}, alarms=alarms)
        twin.update_many([1] * 50, [0] * 50)
        card.update_many([1] * 1000, ([1] * 19 + [0]) * 50)
        assert bool(through_json(card).alarms) == alarms

    @pytest.mark.parametrize(
        ("metrics", "watch", "message"),
        [
            ("recall", "precision >= 0.8", "no metric"),
            ("recall", "recall >= 1", "inside the range"),
            ("recall", 0.8, "conditions such as"),
            ("macro_f1", "macro_f1 >= 0.8", "cannot be watched"),
            ("macro_f1", "f1 >= 0.8", "classes="),
            ("roc_auc", "roc_auc >= 0.8", "cannot be watched"),
            ([losses.Absolute(2)], "mae <= 3", "outside the range"),
        ],
    )
    def test_what_cannot_be_watched_is_refused_at_once(self, metrics, watch, message):
        with pytest.raises(ValueError, match=message):
            Scorecard(metrics, watch=watch, frozen=True)

    def test_a_watched_segment_that_never_comes_is_reported(self):
        card = filled(outage(), watch="recall[Br] >= 0.8")
        assert "no segment is called Br" in " ".join(card.report().caveats)


class TestVerdicts:
    def test_they_say_what_they_cover(self):
        card = filled(outage(last=0), ["recall", "balanced_accuracy"])
        assert repr(card.meets("recall >= 0.8", every_segment=True)) == (
            "Met: recall >= 0.8, overall and in 3 segments."
        )
        assert card.meets("balanced_accuracy >= 0.1").covers == "for 2 classes seen so far"

    @pytest.mark.parametrize(("target", "outcome"), [(0.85, "met"), (0.95, "refuted")])
    def test_the_rows_needed_are_about_right(self, target, outcome):
        def after(rows):
            labels, answers = [1] * 10 + [0] * 30, [1] * 9 + [0] * 31
            card = filled({"y_true": np.resize(labels, rows), "y_pred": np.resize(answers, rows)})
            return card.meets(f"recall >= {target}")

        needed = after(400).rows_needed
        assert f"About {needed:,} more rows" in repr(after(400))
        assert after(400 + needed // 3).status == "undecided"
        assert (after(400 + 2 * needed).status, after(400 + 2 * needed).rows_needed) == (
            outcome,
            None,
        )

    def test_only_the_users_word_spares_a_pass_the_split_among_segments(self):
        columns = {"y_true": np.ones(4000), "y_pred": np.arange(4000) // 20 % 10 > 0}
        columns["segment"] = np.arange(4000) % 20
        cards = [filled(columns, frozen=frozen) for frozen in (True, "model", False)]
        assert [bool(c.meets("recall >= 0.8", every_segment=True)) for c in cards] == [1, 0, 0]
        assert_same(cards[0], cards[2])

    def test_a_run_does_not_stop_on_classes_that_may_be_incomplete(self):
        columns = {"y_true": [0, 1] * 500, "y_pred": [0, 1] * 500}
        condition = "balanced_accuracy >= 0.8"
        with pytest.raises(ValueError, match="classes="):
            filled(columns, "balanced_accuracy").may_stop(condition)
        assert not filled(columns, "balanced_accuracy", classes=[0, 1, 2]).may_stop(condition)
        assert filled(columns, "balanced_accuracy", classes=[0, 1]).may_stop(condition)
        assert not filled(outage()).may_stop("recall[BR] >= 0.8")

    def test_the_account_decides_and_notes_do_not(self):
        card = filled(outage(last=0), ["recall", "accuracy"])
        card.notes["!order"] = "Prose."
        assert card.meets("recall >= 0.85")
        card.account.counts["rejected"] = 1000
        assert "1,000 predictions" in repr(card.meets("recall >= 0.85", pending=False))
        assert sum(through_json(card).states.values()) == 10_000
        card.account.counts["rejected"] = 0
        card.account.overturn(100, 600.0)
        assert not card.meets("accuracy >= 0.85")
        assert card.meets("accuracy >= 0.8")


def test_the_quick_test_of_the_latest_rows_hides_no_refutation(monkeypatch):
    rng = np.random.default_rng(0)
    asked = []
    for _ in range(60):
        good = rng.choice([0.6, 0.9, 0.995])
        right = np.append(rng.random(4000) < good, rng.random(200) < good * rng.uniform(0.5, 1))
        card = Scorecard(["recall", "fnr"], delta=0.5, segments=[], history=False)
        card.update_many(np.ones(len(right), bool), right)
        target = card["recall"].lower
        asked += [(card, f"recall >= {target}"), (card, f"fnr <= {1 - target}")]
    quick = [repr(card.meets(condition)) for card, condition in asked]
    monkeypatch.setattr(CountedRate, "may_refute", lambda *_: True)
    assert quick == [repr(card.meets(condition)) for card, condition in asked]
    assert 20 < sum("the latest" in verdict for verdict in quick) < 110


@pytest.mark.parametrize("is_broken", [False, True])
def test_a_correction_does_not_hide_the_latest_rows_from_roc_auc(is_broken):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=42_000)
    score = rng.normal(3 * y)
    if is_broken:
        score[-2000:] = rng.normal(1.5, size=2000)
    card = Scorecard(["roc_auc"], frozen="model")
    card.update_many(y, score=score)
    card.correct_many(y[-1:], 1 - y[-1:], score=score[-1:], rows=[41_999])
    assert card["roc_auc"].lower > 0.9
    verdict = card.meets("roc_auc >= 0.9")
    assert bool(verdict) is not is_broken
    assert ("the latest" in repr(verdict)) is is_broken
