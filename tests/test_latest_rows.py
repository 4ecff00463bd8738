"""The gate's test of the latest rows, and windows in time."""

import json
import math
import pickle
from datetime import date, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riskcert import RiskMonitor, losses, merge, trajectory
from riskcert.bounds import any_order
from riskcert.monitor.latest import Stretches, share_at
from riskcert.monitor.views import Findings, Marks

WEEK = timedelta(days=7)
NEW_YEAR = np.datetime64("2025-01-01")


def errors(risks, sizes, seed=0):
    return 1.0 * (np.random.default_rng(seed).random(sum(sizes)) < np.repeat(risks, sizes))


def fed(values, times=None, **options):
    monitor = RiskMonitor(**{"history": False} | options)
    monitor.update_many(values, times=times)
    return monitor


def through_json(monitor):
    return RiskMonitor.from_dict(json.loads(json.dumps(monitor.to_dict(), allow_nan=False)))


class TestTheGate:
    def test_does_not_pass_a_broken_present_and_says_since_when(self):
        monitor = fed(errors([0.01, 0.5], [100_000, 5000]))
        assert monitor.upper < 0.05
        for each in (monitor, through_json(monitor)):
            gate = each.gate(0.05)
            assert (bool(gate), gate.status, gate.rows_needed) == (False, "undecided", None)
            since = int(str(gate).split("since row ")[1].rstrip(".").replace(",", ""))
            assert 100_000 <= since <= 104_000
        assert monitor.gate(0.55)

    def test_gives_the_date_if_rows_have_one(self):
        days = NEW_YEAR + np.arange(20_000) // 1000
        assert "(2025-01-20)" in str(fed(errors([0.01, 0.5], [19_000, 1000]), days).gate(0.05))

    def test_passes_again_once_later_rows_outweigh_the_outage(self):
        assert fed(errors([0.01, 0.5, 0.01], [50_000, 500, 8000])).gate(0.05)

    @pytest.mark.parametrize("before", [3000, 100_001])
    @pytest.mark.parametrize("risk", [0.15, 0.5])
    def test_fails_within_three_times_the_alarms_delay(self, before, risk):
        values = errors([0.01, risk], [before, 3000])
        delay = trajectory(values, bounds=(), tolerance=0.05)["alarm"].argmax() + 1 - before
        assert "latest rows" in str(fed(values[: before + 3 * delay]).gate(0.05))

    def test_a_model_just_within_the_limit_is_seldom_doubted_at_any_step(self):
        doubted = 0
        for seed in range(20):
            monitor, found = RiskMonitor(0.2, history=False), False
            for batch in np.split(errors([0.3], [1500], seed), 60):
                monitor.update_many(batch)
                found |= "latest rows" in str(monitor.gate(0.3))
            doubted += found
        assert doubted <= 0.2 * 20

    def test_the_shares_of_all_stretches_that_ever_start_add_up_to_at_most_one(self):
        stretches, shares = Stretches.of(), {}
        for done in range(0, 6000, 3):
            stretches = stretches.extended(done, np.zeros(3), {})
            shares |= dict(zip(stretches.position, stretches.share, strict=True))
        assert sorted(shares) == list(range(4, 6000, 4))
        assert 0.5 < sum(shares.values()) < 1

    def test_the_figure_is_the_bound_on_those_rows_at_their_share(self):
        values = errors([0.0, 0.6], [4096 + 64, 64 * 3 + 1])
        start = 4096 + 64  # an odd multiple of 2^6
        share = (1 / math.log(start - 64 + math.e) - 1 / math.log(start + 64 + math.e)) / (6 * 5)
        total = values[start:].sum()
        lower = any_order.lower(len(values) - start, total, total, 0.05 * share / 3)
        assert fed(values).gate(lower + 1e-6)
        assert f"since row {start + 1:,}" in str(fed(values).gate(lower - 1e-6))

    @settings(max_examples=25, deadline=None)
    @given(st.lists(st.integers(1, 5000), min_size=1, max_size=4))
    def test_each_stretch_has_the_sums_of_its_rows_however_they_came(self, sizes):
        values = np.random.default_rng(sizes).random(sum(sizes))
        monitor = RiskMonitor(history=False)
        for piece in np.split(values, np.cumsum(sizes)[:-1]):
            monitor.update_many(piece)
            monitor = through_json(monitor)
        stretches = monitor.ledger.block.stretches()
        np.testing.assert_array_equal(stretches, fed(values).ledger.block.stretches())
        for position, *_, weight, total, squares in zip(*stretches, strict=True):
            tail = values[int(position) :]
            expected = len(tail), tail.sum(), tail @ tail
            assert (weight, total, squares) == pytest.approx(expected, abs=3e-6 * len(tail))

    def test_unknown_losses_refute_nothing(self):
        monitor = fed(np.zeros(20_000))
        for _ in range(200):
            monitor.update_unknown()
        assert monitor.gate(0.05)

    def test_sees_new_rows_that_a_replay_buffer_drowns(self):
        first = np.arange(200_000) % 20 == 0
        values = first * errors([0.01, 0.6], [198_000, 2000])
        monitor = RiskMonitor(history=False)
        monitor.record_many(values, Marks(len(values), first, None, Findings()))
        assert monitor.upper < 0.05
        assert fed(values).gate(0.05)
        for each in (monitor, through_json(monitor)):
            assert " new rows, since row 198," in str(each.gate(0.05))
        assert " new rows of one or more" in str(merge([monitor, fed([0] * 999)]).gate(0.05))

    def test_sees_an_outage_through_few_labels(self):
        values = errors([0.01, 0.6], [200_000, 3000])
        drawn = np.random.default_rng(1).random(len(values)) < 0.1
        monitor = RiskMonitor(min_probability=0.1, history=False)
        monitor.update_many(np.where(drawn, values, np.nan), probabilities=0.1)
        assert monitor.upper < 0.05
        assert "latest rows" in str(monitor.gate(0.05))

    def test_sees_one_merged_part_break_or_all_of_them_a_little(self):
        sound = [fed(errors([0.01], [5000], seed)) for seed in range(30)]
        assert merge(sound).gate(0.05)
        merged = merge([*sound, fed(errors([0.01, 0.5], [5000, 300]))])
        for each in (merged, through_json(merged), merge([merged, fed([0] * 9000)])):
            assert "merged parts" in str(each.gate(0.05))
        workers = [fed(errors([0.01, 0.3], [5000, 24], seed)) for seed in range(30)]
        assert all(worker.gate(0.05) for worker in workers)
        assert "latest rows" in str(merge(workers).gate(0.05))

    def test_a_merged_parts_own_rows_have_a_quarter_of_their_share_divided_among_the_parts(self):
        values = errors([0.0, 0.6], [4096 + 64, 64 * 3 + 1])
        merged = merge([fed(values), *(fed(np.zeros(4000)) for _ in range(9))])
        total = values[4096 + 64 :].sum()
        lower = any_order.lower(64 * 3 + 1, total, total, 0.05 * share_at(4096 + 64) / (3 * 4 * 10))
        assert merged.gate(lower + 1e-6)
        assert not merged.gate(lower - 1e-6)

    def test_a_sorted_log_is_told_how_to_say_so(self):
        values = np.sort(errors([0.02], [10_000]))
        assert "in_time_order=False" in str(fed(values, any_order=True).gate(0.05))
        unordered = fed(values, in_time_order=False)
        assert through_json(unordered).gate(0.05)
        assert merge([unordered, fed([0] * 100)]).gate(0.05)
        assert unordered.upper == fed(values, any_order=True).upper

    @pytest.mark.parametrize("option", [{"window": 9}, {"window": WEEK}, {"tolerance": 0.1}])
    def test_rows_in_no_order_have_no_window_or_alarm(self, option):
        with pytest.raises(ValueError, match="not in the order of time"):
            RiskMonitor(in_time_order=False, **option)

    def test_a_monitor_of_version_2_has_its_latest_rows_from_its_history(self):
        saved = fed(errors([0.01, 0.5], [100_000, 5000]), history=10_000).to_dict()
        old = {"version": 2, "counts": {}, "pending": 0, "waiting_for": None, "seeds": []}
        saved["sums"]["stretches"] = None
        monitor = RiskMonitor.from_dict(saved | old)
        assert "latest rows" in str(monitor.gate(0.05))
        assert monitor.gate(0.55)

    def test_says_about_how_many_more_rows_it_needs(self):
        pattern = [1] + [0] * 9
        needed = fed(pattern * 100).gate(0.115).rows_needed
        assert not fed(pattern * (100 + needed // 13)).gate(0.115)
        assert fed(pattern * (100 + needed // 7)).gate(0.115)
        assert fed(pattern * 100).gate(0.03).status == "refuted"


def by_day(days, rows=200):
    return NEW_YEAR + np.arange(days * rows) // rows


class TestAWindowInTime:
    def test_holds_the_last_seven_days_and_bounds_them_at_their_share(self):
        values = errors([0.01, 0.3], [83 * 200, 7 * 200])
        monitor = fed(values, by_day(90), window=WEEK)
        total = values[-1400:].sum()
        expected = any_order.upper(1400, total, total, 0.05 / (85 * 86))  # the 85th start
        assert monitor.row()["recent_rows"] == 1400
        assert monitor.row()["recent"] == pytest.approx(expected)
        text = " ".join(str(monitor.report()).split())
        assert "of the last 7 days" in text
        assert "last 1,400 rows" in text

    def test_rows_batches_and_saves_agree(self):
        random = np.random.default_rng(0)
        values = random.random(4500) ** 3
        minutes = (random.exponential(30, 4500).cumsum() + random.normal(0, 60, 4500)).astype(int)
        times = [datetime(2025, 1, 1) + timedelta(minutes=m) for m in minutes.tolist()]
        options = {"window": WEEK, "history": "all", "bounds": ()}
        one, many = RiskMonitor(**options), RiskMonitor(**options)
        for value, time in zip(values.tolist(), times, strict=True):
            one.update(value, time=time)
        for rows in np.split(np.arange(4500), [1, 700, 4100]):
            many.update_many(values[rows], time=np.array(times, "datetime64[s]")[rows])
            many = through_json(many)
        for name, column in one.history().items():
            np.testing.assert_allclose(many.history()[name], column, rtol=1e-9)

    def test_covers_a_drifting_risk_at_every_step(self):
        risks, misses = 0.25 + 0.2 * np.sin(np.arange(1500) / 200), np.zeros(2)
        totals = np.r_[0, risks.cumsum()]
        for seed in range(25):
            values = np.random.default_rng(seed).random(1500) < risks
            options = {"window": WEEK, "delta": 0.2, "bounds": (), "history": "all"}
            table = fed(values, by_day(30, 50), **options).history()
            rows = table["recent_rows"].astype(int)
            truth = (totals[1:] - totals[table["n"] - rows]) / rows
            misses += (table["recent"] < truth).any(), (table["recent"] < truth + 0.06).any()
        assert misses[0] <= 0.2 * 25 < misses[1]

    @pytest.mark.parametrize("wrong", ["2099-01-01", "2025-01-25", "1970-01-01"])
    @pytest.mark.parametrize("row", [0, 3950, 3999])
    def test_one_wrong_date_neither_empties_nor_stops_it(self, wrong, row):
        days = by_day(40)
        days[row] = wrong
        table = fed(np.zeros(8000), days, window=WEEK, history="all", bounds=()).history()
        assert 1200 <= table["recent_rows"][1400:].min() <= table["recent_rows"].max() <= 1402
        assert table["recent_rows"][-1] == 1400

    @pytest.mark.parametrize("wrong", ["2099-01-01", "1970-01-01"])
    def test_it_is_whole_again_after_a_run_of_wrong_dates(self, wrong):
        days = by_day(40)
        days[7450:7500] = wrong
        assert fed(np.zeros(8000), days, window=WEEK).row()["recent_rows"] == 1400

    def test_memory_is_flat(self):
        def size(days):
            times = NEW_YEAR + np.arange(days * 100) * np.timedelta64(864, "s")
            return len(pickle.dumps(fed(np.zeros(len(times)), times, window=WEEK)))

        assert size(400) < 1.25 * size(40)

    def test_it_is_held_against_the_first_visits(self):
        first = np.arange(6000) % 10 == 0
        monitor = RiskMonitor(window=WEEK, history="all")
        marks = Marks(6000, first, None, Findings())
        monitor.record_many(first * errors([0.0, 0.5], [4600, 1400]), marks, times=by_day(30))
        assert 0.5 < monitor.row()["recent"] < 0.8
        assert monitor.history()["recent"][4599] < 0.2

    def test_the_excess_is_that_of_its_rows(self):
        monitor = RiskMonitor.for_loss(losses.Absolute(1), window=WEEK)
        monitor.record_many(np.repeat([9.0, 1.5], [4600, 1400]), times=by_day(30))
        assert monitor.excess(WEEK) == pytest.approx(0.5)

    def test_a_merge_leaves_it_out(self):
        merged = merge([fed([0, 1], date(2025, 1, day), window=WEEK) for day in (1, 2)])
        assert "recent" not in merged.row()
        assert "do not add: recent" in " ".join(merged.report().opening)

    @pytest.mark.parametrize(
        ("call", "message"),
        [
            (lambda monitor: monitor.update(0.5), "with its time="),
            (lambda monitor: monitor.update_many([0.5]), "with its time="),
            (lambda monitor: monitor.update(0.5, time="Monday"), "date or a datetime"),
            (lambda monitor: monitor.update_many([0, 1], times=by_day(3, 1)), "2 rows but times"),
            (lambda _: RiskMonitor(window=-WEEK), "time above 0"),
            (lambda _: trajectory([0.5], window=WEEK), "no times"),
        ],
    )
    def test_bad_times_are_refused_and_change_nothing(self, call, message):
        monitor = RiskMonitor(window=WEEK)
        with pytest.raises(ValueError, match=message):
            call(monitor)
        assert monitor.to_dict() == RiskMonitor(window=WEEK).to_dict()
