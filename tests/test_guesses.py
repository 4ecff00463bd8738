"""A judge's guesses, and labels that contradict their probabilities."""

import json

import numpy as np
import pandas as pd
import pytest

from riskcert import RiskMonitor, Scorecard, merge
from riskcert.bounds import Stats, Weighted
from riskcert.monitor.calibration import Calibration

RISK = 0.2
CHANCE = 0.05


def stream(size, right, seed=0):
    """Losses that are NaN where no label was drawn, and a judge that is ``right`` this often."""
    drawn, losses, is_right = np.random.default_rng(seed).random((3, size)) < [
        [CHANCE],
        [RISK],
        [right],
    ]
    return np.where(drawn, losses, np.nan), 1.0 * (losses == is_right)


def fed(losses, guesses=None, **options):
    monitor = RiskMonitor(**{"min_probability": CHANCE, "history": False} | options)
    monitor.update_many(losses, probabilities=CHANCE, guesses=guesses)
    return monitor


def margin(monitor):
    return monitor.upper - monitor.empirical_risk


def through_json(monitor):
    return RiskMonitor.from_dict(json.loads(json.dumps(monitor.to_dict(), allow_nan=False)))


@pytest.mark.parametrize(("right", "saving"), [(0.95, 3), (0.05, 3), (0.5, 0.85)])
def test_a_judge_saves_labels_even_if_it_is_reliably_wrong_and_a_useless_one_costs_little(
    right, saving
):
    losses, judge = stream(100_000, right)
    labels_alone = RiskMonitor(history=False)
    labels_alone.update_many(losses[~np.isnan(losses)])
    assert (margin(labels_alone) / margin(fed(losses, judge))) ** 2 > saving


def test_each_of_a_judges_values_is_learned_on_its_own():
    random = np.random.default_rng(0)
    grades = random.choice([0, 0.5, 1], 3000)
    losses = 1.0 * (random.random(3000) < np.where(grades == 0.5, 0.9, 0.1))
    calibration = Calibration()
    calibration.guesses(grades, losses, np.ones(3000, bool))
    assert calibration.guess(np.array([0, 0.5, 1])) == pytest.approx([0.1, 0.9, 0.1], abs=0.04)


def test_no_guess_depends_on_its_own_row_or_a_later_one():
    random = np.random.default_rng(0)
    values, losses = random.random((2, 300))
    teaches = random.random(300) < 0.5
    guesses = Calibration().guesses(values, losses, teaches)
    for row in range(0, 300, 7):
        is_past = np.arange(300) < row
        other = Calibration().guesses(values, np.where(is_past, losses, 1), teaches == is_past)
        assert other[: row + 1].tolist() == guesses[: row + 1].tolist()


@pytest.mark.parametrize("judge", ["good", "blind to errors", "turns bad"])
def test_it_covers_at_every_step_whatever_the_judge(judge):
    misses = np.zeros(3)
    for seed in range(60):
        losses, values = stream(4000, 0.95, seed)
        if judge == "blind to errors":
            values[:] = 0
        elif judge == "turns bad":
            values[2000:] = 1 - values[2000:]
        monitor = fed(losses, values, delta=0.2, history="all")
        table = monitor.history()
        halved = (table["anytime"] + table["empirical_risk"]) / 2
        misses += (table["anytime"] < RISK).any(), monitor.lower > RISK, (halved < RISK).any()
    assert misses[:2].max() <= 0.2 * 60
    assert misses[2] > misses[0]


def test_the_lower_bound_allows_for_values_below_zero():
    losses, judge = stream(5000, 0.9)
    calibrated = Calibration().guesses(judge, losses, ~np.isnan(losses))
    values = calibrated + np.nan_to_num((losses - calibrated) / CHANCE)
    bound = Weighted(CHANCE)
    stats = Stats(5000, values.mean(), state=bound.scan(bound.start(), values)[0])
    assert values.min() < 0
    assert through_json(fed(losses, judge)).lower == pytest.approx(bound.lower(stats, 0.05))


def test_rows_batches_and_saves_agree_in_the_losses_units():
    losses, judge = stream(3000, 0.9)
    judge[::17] = np.nan
    one, many = (RiskMonitor(loss_range=(1, 5), min_probability=CHANCE) for _ in range(2))
    for loss, guess in zip((1 + 4 * losses).tolist(), (1 + 4 * judge).tolist(), strict=True):
        one.update(None if loss != loss else loss, probability=CHANCE, guess=guess)
    for rows in np.split(np.arange(3000), [1, 1, 50, 999]):
        guesses = pd.Series(1 + 4 * judge[rows])
        many.update_many(1 + 4 * losses[rows], probabilities=CHANCE, guesses=guesses)
        many = through_json(many)
    expected = [1 + 4 * end for end in fed(losses, judge).interval()]
    assert one.interval() == pytest.approx(expected) == many.interval()


def test_a_log_sorted_by_which_rows_have_labels_has_the_same_bound():
    losses, judge = stream(5000, 0.9)
    order = np.argsort(losses)
    expected = fed(losses, judge, any_order=True).interval()
    assert fed(losses[order], judge[order], any_order=True).interval() == pytest.approx(expected)


def test_parts_with_and_without_a_judge_merge():
    parts = [fed(stream(20_000, 0.9, 1)[0]), fed(*stream(20_000, 0.95))]
    merged = through_json(merge(parts))
    assert merged.lower < RISK < merged.upper < parts[0].upper
    assert not merged.bounds["anytime"].nonnegative


@pytest.mark.parametrize("bad", [1.5, -0.1, np.inf, "good"])
def test_a_bad_guess_is_refused_and_changes_nothing(bad):
    monitor = fed(*stream(100, 0.9))
    before = monitor.to_dict()
    with pytest.raises(ValueError, match="guess at row 101"):
        monitor.update(1, probability=CHANCE, guess=bad)
    with pytest.raises(ValueError, match="guess at row 102"):
        monitor.update_many([1, 1], probabilities=CHANCE, guesses=np.array([1, bad], object))
    with pytest.raises(ValueError, match="probability at row 102"):
        monitor.update_many([1, 1], probabilities=[CHANCE, 0], guesses=[1, 1])
    assert monitor.to_dict() == before


def test_a_guess_needs_few_labels():
    monitor = RiskMonitor()
    monitor.update(0.0)
    with pytest.raises(ValueError, match="needs min_probability="):
        monitor.update(0.0, guess=0.5)
    with pytest.raises(ValueError, match="needs min_probability="):
        monitor.update_many([0.0], guesses=[0.5])


class TestAnUnfinishedQueue:
    LOSSES = stream(40_000, 1)[0]
    LOST = (np.random.default_rng(1).random(40_000) < 0.3) & ~np.isnan(LOSSES)

    def test_fails_the_gate_also_after_a_save_or_beside_a_larger_part(self):
        monitor = fed(np.where(self.LOST, np.nan, self.LOSSES))
        assert monitor.upper < 0.18
        assert "fewer than those would give" in monitor.report().opening[1]
        sound = fed(stream(2_000_000, 1, 2)[0])
        assert sound.gate(0.3)
        for each in (monitor, through_json(monitor), merge([sound, monitor])):
            assert "contradict their probabilities" in str(each.gate(0.3))

    def test_is_found_in_a_merge_of_parts_too_small_to_show_it(self):
        parts = [fed(part) for part in np.split(np.where(self.LOST, np.nan, self.LOSSES), 50)]
        assert sum(not part.gate(1) for part in parts) == 0
        assert not merge(parts).gate(1)

    def test_passes_once_the_missing_labels_are_recorded_as_unknown(self):
        monitor = RiskMonitor(min_probability=CHANCE)
        raw = np.where(self.LOST, -np.inf, self.LOSSES)
        monitor.record_many(raw, probabilities=CHANCE, labelled=~np.isnan(raw))
        assert monitor.gate(0.6)
        assert monitor.upper > RISK


@pytest.mark.parametrize("probability", [CHANCE, 0.5, 1.0])
@pytest.mark.parametrize("guess", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("first_guess", [0.0, 0.5])
def test_a_merge_takes_a_row_that_is_pending_by_hand_at_its_worst(probability, guess, first_guess):
    def part(guesses):
        monitor = RiskMonitor(min_probability=CHANCE)
        losses = np.tile([1.0, *[np.nan] * 19], 100)
        monitor.update_many(losses, probabilities=CHANCE, guesses=guesses or None)
        return monitor

    waiting = part(first_guess)
    waiting.pending = 1
    merged = merge([waiting, part(0.5)])
    for loss in 0.0, 1.0:
        answered = part(first_guess)
        answered.update(loss, probability=probability, guess=guess)
        truth = merge([answered, part(0.5)])
        assert merged.lower <= truth.lower + 1e-9
        assert merged.upper >= truth.upper - 1e-9


def test_a_scorecard_takes_a_monitors_names_for_its_columns():
    losses = np.tile([1.0, 0.0, 0.0, 0.0], 100)
    single, plural = (Scorecard(["accuracy"], min_probability=0.5) for _ in range(2))
    columns = losses, np.zeros(400)
    single.update_many(*columns, probability=np.full(400, 0.5), guess=losses)
    plural.update_many(*columns, probabilities=np.full(400, 0.5), guesses=losses)
    assert plural["accuracy"] == single["accuracy"]
    with pytest.raises(ValueError, match="guess= and guesses= mean the same"):
        plural.update_many(*columns, probabilities=np.full(400, 0.5), guess=losses, guesses=losses)
    assert plural.n == 400
