import json
import math
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import same_tables

from riskcert import RiskMonitor, bounds, trajectory
from riskcert._printing import rounded_down, rounded_up

COLUMNS = [
    *("n", "empirical_risk", "anytime", "bercu_touati_31", "bercu_touati_32"),
    *("cesa_bianchi_2004", "cesa_bianchi_2008", "hoeffding"),
]
LOSSES = np.random.default_rng(0).beta(0.3, 1.5, 30_000)


class LargestSoFar(bounds.Bound):
    """Not a real bound: it only shows that a bound's own state is carried."""

    def start(self):
        return (0.0,)

    def step(self, state, loss):
        return (max(state[0], loss),)

    def upper(self, stats, delta):
        return stats.state[0]


def fed(losses, **options):
    monitor = RiskMonitor(**options)
    monitor.update_many(losses)
    return monitor


def test_before_any_loss_every_bound_is_trivial():
    monitor = RiskMonitor(loss_range=(-1, 4), window=10, tolerance=2)
    assert (monitor.n, monitor.upper, monitor.lower, monitor.interval()) == (0, 4, -1, (-1, 4))
    assert {certificate.upper for certificate in monitor.report().values()} == {4}
    assert math.isnan(monitor.empirical_risk)
    assert monitor.martingale_interval() == (0, 0)
    assert "0 rows" in str(monitor.report())
    assert len(monitor.history()["n"]) == len(trajectory([])["anytime"]) == 0


@pytest.mark.parametrize("options", [{}, {"a": "best", "window": 70, "loss_range": (-1, 3)}])
def test_update_update_many_and_trajectory_give_the_same_numbers(options):
    losses, options = LOSSES[:9000], options | {"tolerance": 0.1}
    expected = trajectory(losses, **options)
    one, many = RiskMonitor(**options), RiskMonitor(**options)
    for k, loss in enumerate(losses.tolist()):
        one.update(loss)
        assert one.upper == expected["anytime"][k]
        if k % 37 == 0:
            assert one.row() == pytest.approx(
                {name: v[k] for name, v in expected.items()}, rel=1e-14
            )
    for piece in np.split(losses, [1, 1, 40, 500, 4096, 8500]):
        many.update_many(piece)
        assert many.upper == expected["anytime"][many.n - 1]
    same_tables(one.history(), expected)
    same_tables(many.history(), expected)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=120), st.floats(1e-9, 0.5))
def test_bounds_are_ordered_and_within_the_range(losses, delta):
    monitor = fed(losses, delta=delta)
    wide = monitor.interval()
    assert 0 <= wide[0] <= monitor.lower <= monitor.empirical_risk <= monitor.upper <= wide[1] <= 1
    assert all(monitor.empirical_risk <= c.upper <= 1 for c in monitor.report().values())


def test_lower_bound_and_intervals():
    monitor, mirrored, half = fed(LOSSES), fed(1 - LOSSES), fed(LOSSES, delta=0.025)
    assert monitor.lower == pytest.approx(1 - mirrored.upper, abs=1e-12)
    assert monitor.interval() == (half.lower, half.upper)
    expected = [len(LOSSES) * end - LOSSES.sum() for end in monitor.interval()]
    assert monitor.martingale_interval() == pytest.approx(expected)
    assert monitor.martingale is None


def test_results_are_in_the_losses_own_units():
    unit, scaled = trajectory(LOSSES[:500]), trajectory(LOSSES[:500] * 8 - 3, loss_range=(-3, 5))
    for name in COLUMNS[1:]:
        np.testing.assert_allclose(scaled[name], unit[name] * 8 - 3, atol=1e-12)


def test_an_unknown_loss_is_the_worst_above_and_the_best_below():
    monitor, losses = RiskMonitor(tolerance=0.2), LOSSES[:9000]
    unknown = (np.arange(9000) % 9 == 0) & (np.arange(9000) > 4500)
    for loss, lost in zip(losses, unknown, strict=True):
        monitor.update_unknown() if lost else monitor.update(loss)
    assert monitor.upper == fed(np.where(unknown, 1, losses)).upper
    assert monitor.lower == pytest.approx(fed(np.where(unknown, 0, losses)).lower, abs=1e-12)
    assert monitor.alarm_at is None
    assert monitor.counts == {"unknown": unknown.sum()}


@pytest.mark.parametrize("bad", [math.nan, 2.0, -5, math.inf, None, "0.5", pd.NA, 1j])
def test_a_bad_loss_is_refused_and_changes_nothing(bad):
    monitor = fed([0.1, 0.2])
    before = monitor.to_dict()
    with pytest.raises(ValueError, match="row 3 is"):
        monitor.update(bad)
    with pytest.raises(ValueError, match="row 4 is"):
        monitor.update_many([0.5, bad, 0.5])
    assert monitor.to_dict() == before


def test_losses_may_come_in_any_container():
    values = [0, 1, 1, 0]
    forms = (
        np.array(values, bool),
        iter(values),
        pd.Series(values, [3, 1, 2, 0]),
        pl.Series(values),
    )
    assert {fed(form).upper for form in (*forms, np.c_[values])} == {fed(values).upper}
    with pytest.raises(ValueError, match="one loss per row"):
        fed(np.zeros((3, 2)))
    with pytest.raises(ValueError, match="row 2"):
        fed(np.ma.array([0.1, 0.2], mask=[0, 1]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[({"delta": delta}, "delta must be") for delta in (0, 1, 95, math.nan, "0.05")],
        *[({"a": a}, "above 1/8") for a in (0.125, "worst", None)],
        *[({"loss_range": r}, "loss_range") for r in ((1, 0), (0, math.inf), 5, (1, 1))],
        ({"bounds": ["bernstein"]}, "these names: anytime"),
        ({"window": 0}, "window"),
        ({"tolerance": 1}, "inside the loss range"),
        ({"history": 5}, "history"),
        ({"every": 0}, "every"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        RiskMonitor(**options)


def test_a_confidence_level_typed_as_delta_gets_a_warning():
    with pytest.warns(UserWarning, match="Did you mean 0.05"):
        RiskMonitor(0.95)


def test_history_is_whole_then_thinned_and_data_frames_take_it():
    assert list(pd.DataFrame(fed(LOSSES[:10_000]).history())) == COLUMNS
    assert pl.DataFrame(fed(LOSSES[:10_000]).history()).shape == (10_000, 8)
    assert len(fed(LOSSES, history="all").history()["n"]) == len(LOSSES)
    for length in (200, 10_000):
        history = fed(LOSSES, history=length).history()
        assert length / 10 < len(history["n"]) <= length
        assert history["n"][[0, -1]].tolist() == [1, len(LOSSES)]
        same_tables(history, {name: v[history["n"] - 1] for name, v in trajectory(LOSSES).items()})


def test_a_long_run_stays_small_and_precise():
    monitor, block = RiskMonitor(), np.full(1_000_000, 0.1)
    for _ in range(10):
        monitor.update_many(block)
    assert len(pickle.dumps(monitor)) < 1e6
    assert monitor.empirical_risk == pytest.approx(0.1, rel=1e-12)


def test_own_bounds_and_two_settings_of_one():
    chosen = [LargestSoFar(), bounds.BercuTouati32(0.2), bounds.BercuTouati32("best"), "hoeffding"]
    history = fed(LOSSES[:5000], bounds=chosen).history()
    assert list(history)[2:] == [
        "largestsofar",
        "bercu_touati_32_a_0.2",
        "bercu_touati_32_a_best",
        "hoeffding",
    ]
    np.testing.assert_array_equal(history["largestsofar"], np.maximum.accumulate(LOSSES[:5000]))

    class NumbersOnly(bounds.Bound):
        def upper(self, stats, delta):
            return stats.mean + 1 / math.sqrt(stats.n)

    with pytest.raises(TypeError, match="numbers and arrays alike"):
        RiskMonitor(bounds=[NumbersOnly()])


def test_report_says_what_each_certificate_covers():
    monitor = fed(LOSSES[:1000], delta=0.01)
    monitor.count("<b>skipped</b>", 2)
    report = monitor.report()
    assert [name for name, c in report.items() if c.anytime] == ["anytime", "cesa_bianchi_2008"]
    assert (report["anytime"].upper, report["hoeffding"].n, report["hoeffding"].delta) == (
        monitor.upper,
        1000,
        0.01,
    )
    assert "not the risk of the last model" in " ".join(str(report).split())
    assert "one n fixed in advance" in repr(report["hoeffding"])
    assert "&lt;b&gt;skipped" in report._repr_html_()
    json.dumps(monitor.row())


@given(st.floats(-1e6, 1e6))
def test_printed_bounds_are_rounded_outwards(value):
    assert Fraction(rounded_down(value)) <= Fraction(repr(value)) <= Fraction(rounded_up(value))


def test_a_monitor_for_any_order_covers_sorted_losses():
    random, misses = np.random.default_rng(0), np.zeros(3)
    for _ in range(200):
        losses = np.sort(random.random(3000) < 0.1)
        misses[0] += fed(losses, history=False).upper < 0.1
        monitor = RiskMonitor.from_dict(fed(losses, history=False, any_order=True).to_dict())
        assert monitor.row()["anytime"] == monitor.upper < 0.15
        misses[1:] += monitor.upper < 0.1, monitor.lower > 0.1
    assert misses[1:].max() <= 10 < misses[0]


def test_a_monitor_with_no_history_keeps_only_its_last_record():
    monitor, usual = fed(LOSSES, history=False), fed(LOSSES, history=True)
    for each in (monitor, pickle.loads(pickle.dumps(monitor))):
        assert {name: column.tolist() for name, column in each.history().items()} == {
            name: [value] for name, value in usual.row().items()
        }
    assert len(usual.history()["n"]) > 1000
