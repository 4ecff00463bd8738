"""A monitor as a wrapper feeds it: marks, a shared account, looking ahead, and corrections."""

import json
import math
import threading
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_coverage import guess_errors, mixture_log_wealth
from test_monitor import LargestSoFar

from riskcert import RiskMonitor, losses, merge
from riskcert.bounds import any_order
from riskcert.judging import Account, Caveat, Kind
from riskcert.monitor import UNKNOWN_LOSS
from riskcert.monitor.views import Findings, Marks

DETAILED = Findings()
DAY = 86_400.0


def errors(risk, size, seed=0):
    return 1.0 * (np.random.default_rng(seed).random(size) < risk)


def capped(**options):
    return RiskMonitor.for_loss(losses.Absolute(1), extras=("new_rows", "new_risk"), **options)


def fed(raw, first=None, findings=DETAILED, times=None, **options):
    monitor = capped(**{"history": False} | options)
    monitor.record_many(raw, Marks(len(raw), first, None, findings), times=times)
    return monitor


def through_json(monitor):
    return RiskMonitor.from_dict(json.loads(json.dumps(monitor.to_dict(), allow_nan=False)))


def words(monitor):
    return " ".join(str(monitor.report()).split())


@settings(max_examples=12, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from(["rows", "time", "few labels"]))
def test_rows_and_any_batches_give_the_same_records(seed, kind):
    random, size = np.random.default_rng(seed), 400
    raw = random.choice([0, 0.3, 1, 2.5, math.nan, UNKNOWN_LOSS], size, p=[0.5, *[0.1] * 5])
    first = (random.random(size) < 0.6) | (np.arange(size) < random.integers(100))
    marks = Marks(size, first, ~first & (random.random(size) < 0.1), DETAILED)
    options, columns = {"window": 50}, {}
    if kind == "time":
        options, columns = {"window": timedelta(days=9)}, {"times": DAY * (np.arange(size) // 7)}
    elif kind == "few labels":
        options, chances = {"min_probability": 0.2}, random.uniform(0.2, 0.9, size)
        columns = {"probabilities": chances, "labelled": random.random(size) < chances}
        columns["guesses"] = random.random(size)

    def run(cuts, kind):
        monitor = capped(tolerance=0.2, warm_up=20, bounds="anytime", **options)
        for rows in map(slice, [0, *cuts], [*cuts, size]):
            own = {name: kind(column[rows]) for name, column in columns.items()}
            monitor.record_many(kind(raw[rows]), marks.take(rows), **own)
        return monitor

    one = run(range(1, size), np.ndarray.tolist)
    assert sum(one.states.values()) == size
    for many in (run([], np.array), run(sorted(random.choice(size, 30)), np.ndarray.tolist)):
        for name, column in one.history().items():
            np.testing.assert_allclose(many.history()[name], column, rtol=1e-9, err_msg=name)
        assert (many.states, many.alarm_at) == (one.states, one.alarm_at)
        assert str(many.gate(0.45)) == str(one.gate(0.45))


def test_twins_keep_up_with_a_batch_of_many_blocks():
    first = np.random.default_rng(1).random(30_000) < 0.4
    raw = first * errors(0.3, 30_000)
    table, alone = fed(raw, first, history="all").history(), fed(raw[first], history="all")
    later = first & (table["n"] > 100)
    assert table["new_rows"].tolist() == first.cumsum().tolist()
    assert table["anytime"][later].tolist() == alone.history()["anytime"][-later.sum() :].tolist()


class TestTheAccount:
    def test_the_states_add_up(self):
        monitor = capped(min_probability=0.5)
        raw, labelled = [0.0, math.nan, UNKNOWN_LOSS, 0.0, 0.0], [True] * 3 + [False] * 2
        monitor.record_many(raw, probabilities=[0.5] * 5, labelled=labelled)
        monitor.pending = 7
        monitor.count("rejected", 3)
        expected = {"covered": 1, "failed": 1, "unknown": 1, "unlabelled": 2, "unscored": 0}
        assert through_json(monitor).states == expected | {"pending": 7, "rejected": 3}

    def test_pending_rows_fail_the_gate_unless_they_are_not_asked_about(self):
        monitor = fed(np.zeros(1000))
        monitor.pending = 1000
        assert not monitor.gate(0.1)
        assert monitor.gate(0.1).upper == pytest.approx((monitor.upper + 1) / 2)
        assert monitor.gate(0.1, pending=False).upper == monitor.upper < 0.1
        assert monitor.gate(0.1, pending=False)

    def test_a_caveats_kind_decides_and_prose_never_does(self):
        monitor = fed(np.zeros(1000))
        monitor.notes["!alarm"] = "The alarm fired."
        monitor.account.note(Caveat(Kind.FAILURE, "The model raised ZeroDivisionError."))
        assert monitor.gate(0.1)
        assert monitor.report().opening[1:] == ["The model raised ZeroDivisionError."]
        monitor.account.note(Caveat(Kind.ALARM, "Recall fell in BR.", "recall in BR"))
        monitor.notes.clear()
        for each in (monitor, through_json(monitor), merge([monitor, capped()])):
            assert each.gate(0.1).reasons == ["recall fell in BR"]

    def test_no_rows_pass_no_gate(self):
        assert str(RiskMonitor().gate(1)) == "Not certified: no row has been scored."

    @pytest.mark.parametrize(
        "read",
        [
            *("n", "upper", "lower", "unguarded_upper", "empirical_risk", "pending", "counts"),
            *("states", "alarm_at", "account", "interval", "row", "history", "report", "to_dict"),
            *("excess", "martingale_interval", "unreported_replay", "baselines"),
        ],
    )
    def test_every_read_enters_a_shared_lock(self, read):
        class Counting(threading._PyRLock):
            entries = 0

            def __enter__(self):
                self.entries += 1
                return self.acquire()

        monitor, lock = RiskMonitor(), Counting()
        monitor.update(0.5)
        monitor.share(lock, Account())
        monitor.update(0.5)
        before = lock.entries
        if callable(found := getattr(monitor, read)):
            found()
        assert lock.entries > before


class TestNewRows:
    FIRST = np.arange(20_000) % 10 == 0
    RAW = FIRST * errors(np.repeat([0.02, 0.5], [18_000, 2000]), 20_000)

    def test_their_alarm_is_not_drowned_and_says_what_it_is_about(self):
        assert fed(self.RAW, tolerance=0.1).alarm_at is None
        monitor = through_json(fed(self.RAW[:18_100], self.FIRST[:18_100], tolerance=0.1))
        monitor.record_many(self.RAW[18_100:], Marks(1900, self.FIRST[18_100:], None, DETAILED))
        assert 18_100 < monitor.alarm_at == fed(self.RAW, self.FIRST, tolerance=0.1).alarm_at
        assert "the risk on new rows rose above 0.1" in str(monitor.gate(0.9))
        assert not merge([monitor]).gate(0.9)

    def test_a_frozen_model_has_no_such_alarm(self):
        monitor = fed(self.RAW, self.FIRST, Findings(frozen=True), tolerance=0.1)
        assert monitor.alarm_at is None
        assert "row_id" in monitor.unreported_replay()

    def test_the_claims_name_them_and_the_warning_gives_both_bounds(self):
        monitor = fed(self.RAW, self.FIRST)
        report, warning = monitor.report(), monitor.unreported_replay()
        assert "the 2,000 predictions on new rows" in report.claim
        assert (report["anytime"].n, report["anytime"].covers[-11:]) == (2000, "on new rows")
        assert "risk on new rows" in str(monitor.gate(0.9))
        assert "guard=False" in warning
        figures = [float(part.split()[0].rstrip(".")) for part in warning.split(" be ")[1:]]
        figures.append(float(warning.split("It is ")[1].split()[0].rstrip(".")))
        assert figures == pytest.approx([monitor.unguarded_upper, monitor.upper], rel=1e-3)

    def test_a_slight_difference_gets_no_warning(self):
        monitor = fed(errors(0.3, 200_000), np.arange(200_000) % 2 == 0)
        assert 0 < monitor.upper - monitor.unguarded_upper < 0.005
        assert monitor.unreported_replay() is None
        assert "on new rows" in monitor.report().claim

    @pytest.mark.parametrize("rows", [1, 20_000])
    def test_with_groups_every_claim_is_about_first_rows(self, rows):
        monitor = fed(self.RAW[:rows], self.FIRST[:rows], Findings(detailed=False, grouped=True))
        assert monitor.upper == fed(self.RAW[:rows:10]).upper
        assert monitor.unreported_replay() is None
        for each in (through_json(monitor), merge([monitor])):
            assert "each group's first row" in each.report().claim
            assert "each group's first row" in str(each.gate(1))


class TestLookingAhead:
    def test_it_fires_no_sooner_than_the_final_losses_would(self):
        raw = errors(np.repeat([0.02, 0.5], 500), 1000)
        final = fed(raw, tolerance=0.1, warm_up=50).alarm_at
        monitor = fed(raw[:10], tolerance=0.1, warm_up=50)
        waiting = np.where(np.arange(1000) % 10 == 0, UNKNOWN_LOSS, raw)
        bets = monitor.look_ahead(None, waiting[10:400])
        assert monitor.look_ahead(bets, [0.0] * 5) == monitor.look_ahead(bets, [0.0] * 5)
        assert monitor.alarm_at is None
        monitor.look_ahead(bets, waiting[400:])
        assert monitor.n < final <= monitor.alarm_at < final + 30
        assert monitor.row()["alarm"] == 1

    def test_few_labels_are_weighted(self):
        labelled = np.arange(2000) % 10 == 0
        given = {"probabilities": np.full(2000, 0.1), "labelled": labelled}
        raw = errors(0.5, 2000)
        early, final = (capped(tolerance=0.1, min_probability=0.1) for _ in range(2))
        early.look_ahead(None, raw, **given)
        final.record_many(raw, **given)
        assert early.alarm_at == final.alarm_at > 0


def corrected(old, new, first=None, **options):
    monitor, rows = (
        fed(old, first, **options),
        np.flatnonzero(~np.isclose(old, new, equal_nan=True)),
    )
    for part in np.array_split(rows, 3):
        marks = Marks(len(part), None if first is None else first[part], None, DETAILED)
        assert monitor.correct_many(old[part], new[part], marks, rows=part)
    return monitor


class TestCorrections:
    @pytest.mark.parametrize("seed", range(4))
    @pytest.mark.parametrize("window", [700, timedelta(days=7)])
    def test_the_figures_are_those_of_the_final_labels(self, seed, window):
        random, size = np.random.default_rng(seed), 4200 + 1500 * seed
        kinds = [0, 0.4, 1, 3, math.inf if seed == 1 else 2, math.nan, UNKNOWN_LOSS]
        old, other = random.choice(kinds, (2, size), p=[0.76, *[0.04] * 6])
        new = np.where(random.random(size) < 0.05, other, old)
        first = random.random(size) < 0.7 if seed % 2 else None
        options = {"first": first, "window": window, "times": DAY * (np.arange(size) // 100)}
        monitor, final = through_json(corrected(old, new, **options)), fed(new, **options)
        assert (monitor.counts, monitor.states) == (final.counts, final.states)
        assert monitor.excess() == pytest.approx(final.excess())
        for name in ("empirical_risk", "new_risk", "hoeffding", "bercu_touati_31", "uncapped_mean"):
            assert monitor.row()[name] == pytest.approx(final.row()[name])
        assert merge([monitor]).interval() == pytest.approx(merge([final]).interval())
        assert monitor.interval() == pytest.approx(final.interval(), abs=0.004)
        assert -0.002 < monitor.row()["recent"] - final.row()["recent"] < 0.02
        for mine, theirs in zip(monitor.ledgers(), final.ledgers(), strict=True):
            expected = np.array(theirs.block.stretches())
            np.testing.assert_allclose(np.array(mine.block.stretches()), expected, atol=1e-3)

    @pytest.mark.parametrize("kind", ["rises", "falls", "fractions"])
    def test_each_side_is_just_above_the_exact_mixture_with_the_rows_own_guesses(self, kind):
        random = np.random.default_rng(0)
        old = random.random(3000) if kind == "fractions" else errors(0.2, 3000, 1)
        other = {"rises": 1.0, "falls": 0.0, "fractions": random.random(3000)}[kind]
        new = np.where(random.random(3000) < 0.03, other, old)
        monitor, missed = corrected(old, new), guess_errors(old) + new - old
        for side, bound in ((1, monitor.upper), (-1, monitor.lower)):
            margin = side * 3000 * (bound - new.mean())
            less, whole = (mixture_log_wealth(side * missed, k * margin) for k in (0.7, 1))
            assert less < math.log(20) <= whole

    def test_a_correction_that_the_guess_had_foreseen_is_paid_for_in_full(self):
        """Every guess was near 1, and most labels then fall to 0."""
        old, new = np.ones(2000), errors(0.3, 2000)
        margin = 2000 * (corrected(old, new).upper - new.mean())
        assert mixture_log_wealth(guess_errors(old) + new - old, margin) >= math.log(20)

    @pytest.mark.parametrize("guess", [0.0, 0.2])
    def test_weighted_corrections_cover_the_final_risk(self, guess):
        misses = np.zeros(3)
        for seed in range(60):
            random = np.random.default_rng(seed)
            drawn, old, new = random.random((3, 2000)) < [[0.2], [0.1], [0.2]]
            monitor = capped(min_probability=0.2, delta=0.2, history=False)
            given = {"probabilities": 0.2, "labelled": drawn, "guesses": guess}
            monitor.record_many(1.0 * old, **given)
            rows = np.flatnonzero(drawn & (old != new))
            monitor.correct_many(old[rows], new[rows], rows=rows, probabilities=0.2)
            assert monitor.empirical_risk == pytest.approx(
                guess + np.mean(drawn * (new - guess) * 5)
            )
            merged = merge([through_json(monitor)])
            misses += monitor.upper < 0.2, monitor.lower > 0.2, merged.upper < 0.2
            assert monitor.upper - monitor.lower < 0.2
        assert misses.max() <= 0.2 * 60

    @pytest.mark.parametrize(("old", "new"), [(1.0, 0.0), (0.0, 1.0)])
    @pytest.mark.parametrize("guess", [0.05, 0.95])
    def test_a_weighted_correction_pays_for_the_rows_own_guess(self, old, new, guess):
        drawn = np.random.default_rng(0).random(2000) < 0.2
        options = {"probabilities": 0.2, "labelled": drawn, "guesses": guess}
        monitor, final = (capped(min_probability=0.2, any_order=True) for _ in range(2))
        rows = np.flatnonzero(drawn)[::2]
        monitor.record_many(np.full(2000, old), **options)
        monitor.correct_many([old] * len(rows), [new] * len(rows), probabilities=0.2)
        final.record_many(np.where(np.isin(np.arange(2000), rows), new, old), **options)
        assert monitor.lower <= final.lower < final.upper <= monitor.upper

    def test_the_past_stays_and_later_rows_go_on_from_the_correction(self):
        monitor = capped(window=100, history="all")
        monitor.record_many(np.zeros(300))
        before = monitor.history()
        monitor.correct_many([0.0] * 30, [1.0] * 30, rows=range(100, 130))
        assert monitor.history()["anytime"][-1] == monitor.upper > 0.1
        assert monitor.row()["recent"] < 0.2
        seen = []
        for _ in range(4000):
            monitor.record_many([0.0])
            seen.append(monitor.upper)
        table = monitor.history()
        assert table["anytime"].tolist() == [*before["anytime"], *seen]
        assert table["empirical_risk"][300:] == pytest.approx(30 / table["n"][300:])

    def test_only_corrections_of_recent_rows_are_an_outage(self):
        for rows, passes in ((range(1000, 1200), True), (range(19_800, 20_000), False)):
            monitor = fed(np.zeros(20_000), tolerance=0.05)
            monitor.correct_many([0.0] * 200, [1.0] * 200, rows=rows)
            assert (bool(monitor.gate(0.05)), monitor.alarm_at) == (passes, None)

    def test_a_window_and_its_excess_allow_for_rows_whose_place_is_not_known(self):
        monitor = fed(np.repeat([5.0, 0.0, 3.0], [100, 850, 50]), window=100)
        before = monitor.row()["recent"]
        monitor.correct_many([5.0] * 100, [0.0] * 100)
        assert (monitor.excess(100), monitor.excess()) == pytest.approx((1, 0.1))
        assert monitor.row()["recent"] == pytest.approx(before)
        monitor.correct_many([0.0] * 20, [2.0] * 20)
        assert monitor.excess(100) == pytest.approx(1.2)
        assert monitor.row()["recent"] > 0.7

    def test_a_rise_that_may_be_outside_a_window_in_time_never_narrows_it(self):
        raw = np.r_[np.zeros(1000), np.tile([0.3, 0.7], 20)]
        monitor = fed(raw, window=timedelta(days=1), times=DAY * (np.arange(1040) >= 1000))
        before = monitor.row()
        monitor.correct_many([0.0] * 20, [0.05] * 20)
        squares = raw @ raw + 2
        expected = any_order.upper(40, raw.sum() + 1, squares, 0.05 / (3 * 4))
        assert before["recent_rows"] == 40
        assert before["recent"] < monitor.row()["recent"] == pytest.approx(expected)

    def test_it_reaches_the_rows_before_an_open_pass(self):
        monitor = fed(np.zeros(1000))
        monitor.record_many(np.zeros(1000), Marks(1000, None, None, Findings(True, True, 1)))
        assert monitor.correct_many([0.0] * 100, [1.0] * 100, Marks(100, None, None, DETAILED))
        assert (monitor.empirical_risk, monitor.row()["new_risk"]) == pytest.approx((0.05, 0.1))

    def test_what_cannot_be_corrected_changes_nothing(self):
        halved = fed(np.zeros(9))
        halved.record_many([0.0], Marks(1, None, None, Findings(halvings=1)))
        for monitor in (halved, fed(np.zeros(9), bounds=[LargestSoFar()])):
            before, marks = monitor.to_dict(), Marks(1, None, None, DETAILED)
            assert not monitor.can_correct(marks)
            assert not monitor.correct_many([0.0], [1.0], marks, rows=[0])
            assert monitor.to_dict() == before
        with pytest.raises(ValueError, match="Only the 9 rows"):
            fed(np.zeros(9)).correct_many([0.0], [1.0], rows=[9])
