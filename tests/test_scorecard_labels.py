"""Rows in any order, corrections, groups, budgets, and classes that are spelt otherwise."""

import pickle
import threading

import numpy as np
import pytest
from river import metrics as river_metrics
from scipy import special, stats
from scorecard_cases import CASES, assert_same
from sklearn import metrics as skm

import riskcert
from riskcert import RiskMonitor, Scorecard, losses, metrics
from riskcert.bounds import Weighted
from riskcert.judging import Account
from riskcert.scorecard import held_out

LOOSE = 0.3


def some(columns, at):
    return {name: column[at] for name, column in columns.items()}


def filled(asked, columns, **options):
    card = Scorecard(asked, **{"history": False} | options)
    card.update_many(**columns)
    return card


def width(line):
    return line.upper - line.lower


def by_title(card):
    return {line.title: (line.value, line.lower, line.upper, line.n) for line in card.lines()}


def assert_same_lines(card, other):
    theirs = by_title(other)
    assert by_title(card).keys() == theirs.keys()
    for title, figures in by_title(card).items():
        assert figures == pytest.approx(theirs[title], nan_ok=True), title


class TestAnyOrder:
    @pytest.mark.parametrize("case", CASES)
    def test_no_sorting_or_splitting_changes_a_log(self, case):
        make, columns = CASES[case]
        whole = make(any_order=True)
        whole.update_many(**columns)
        for column in columns.values():
            order = np.argsort(column.astype(str), kind="stable")
            ordered, parts = make(any_order=True), [make(any_order=True) for _ in range(3)]
            ordered.update_many(**some(columns, order))
            for part, at in zip(parts, np.array_split(order, 3), strict=True):
                part.update_many(**some(columns, at))
            assert_same_lines(whole, ordered)
            assert_same_lines(whole, riskcert.merge(parts))

    @pytest.mark.parametrize("case", CASES)
    def test_a_merge_of_streams_is_free_of_their_order_too(self, case):
        make, columns = CASES[case]
        merges = []
        for order in np.arange(600), np.argsort(columns["y_true"].astype(str)):
            parts = [make(), make()]
            for part, at in zip(parts, np.array_split(order, 2), strict=True):
                part.update_many(**some(columns, at))
            merges.append(riskcert.merge(parts))
        assert_same_lines(*merges)

    def test_a_sorted_loss_holds_and_would_not_with_a_third_less_margin(self):
        rng, wrong = np.random.default_rng(0), np.zeros((60, 2), bool)
        for run in wrong:
            card = Scorecard([losses.Absolute(5)], LOOSE, any_order=True, history=False)
            for size in np.geomspace(10, 2000, 25).astype(int):
                card.update_many(np.sort(5 * rng.beta(0.3, 0.6, size)), np.zeros(size))
                line = card["mae"]
                margin = (line.upper if line.value < 5 / 3 else line.lower) - line.value
                run |= abs(5 / 3 - line.value) > abs(margin) * np.array([1, 2 / 3])
        whole, cut = wrong.mean(axis=0)
        assert whole <= LOOSE < cut

    @pytest.mark.parametrize("how", ["log", "merge"])
    def test_auc_holds_when_countries_with_other_scores_come_one_after_another(self, how):
        rng, wrong = np.random.default_rng(1), 0
        truth = stats.norm.cdf(np.array([1.5, 1.5, 3, 0]) / 2**0.5).mean()
        for _ in range(10):
            y, country = rng.random((2, 20_000)) < [[0.3], [0.5]]
            columns = {"y_true": y, "score": rng.normal(1.5 * y + 1.5 * country)}
            if how == "log":
                ordered = some(columns, np.argsort(country))
                card = filled("roc_auc", ordered, frozen=True, any_order=True)
            else:
                parts = (some(columns, country == own) for own in (0, 1))
                card = riskcert.merge([filled("roc_auc", part, frozen=True) for part in parts])
            line = card["roc_auc"]
            assert line.value == pytest.approx(skm.roc_auc_score(*columns.values()), abs=1e-3)
            assert width(line) < 0.03
            wrong += not line.lower <= truth <= line.upper
        assert wrong <= 1

    @pytest.mark.parametrize("scale", [1e-9, 1.0, 1e12])
    def test_the_auc_is_the_usual_one_on_any_scale_and_with_ties(self, scale):
        rng = np.random.default_rng(2)
        y = rng.random(30_000) < 0.3
        score = 0.3 + scale * np.maximum(rng.normal(y), 0)
        for size, tolerance in (150, 1e-12), (30_000, 2e-3):
            card = filled("roc_auc", {"y_true": y[:size], "score": score[:size]}, frozen=True)
            usual = skm.roc_auc_score(y[:size], score[:size])
            assert card["roc_auc"].value == pytest.approx(usual, abs=tolerance)

    def test_rows_with_no_segment_are_the_missing_ones_whenever_they_come(self):
        rng = np.random.default_rng(3)
        y, score = rng.random(400) < 0.5, rng.random(400)
        segment = np.array([None] * 200 + ["FR", None] * 100)
        cards = [Scorecard(["recall", "brier", "roc_auc"], frozen=True) for _ in range(3)]
        cards[0].update_many(y, score=score, segment=segment)
        for row in range(400):
            cards[1].update(y[row], score=score[row], segment=segment[row])
        cards[2].update_many(y[:200], score=score[:200])
        cards[2].update_many(y[200:], score=score[200:], segment=segment[200:])
        for other in cards[1:]:
            assert_same(cards[0], other)
        missing = np.equal(segment, None)
        usual = skm.roc_auc_score(y[missing], score[missing])
        assert cards[0]["roc_auc", "(missing)"].value == pytest.approx(usual)
        assert cards[0]["brier", "(missing)"].n == 300


def test_the_new_rates_are_scikit_learns():
    _, columns = CASES["binary"]
    card = filled(["fnr", "specificity", "npv"], columns)
    y, flagged = columns["y_true"], columns["y_pred"]
    assert card["fnr"].value == pytest.approx(1 - skm.recall_score(y, flagged))
    assert card["specificity"].value == pytest.approx(skm.recall_score(y, flagged, pos_label=0))
    assert card["npv"].value == pytest.approx(skm.precision_score(y, flagged, pos_label=0))
    _, columns = CASES["classes seen"]
    card = filled("npv", columns, classes=["cat", "dog", "emu", "fox"])
    unflagged = columns["y_true"][columns["y_pred"] != "dog"]
    assert card["npv", "dog"].value == pytest.approx((unflagged != "dog").mean())


class TestCorrections:
    @pytest.mark.parametrize("case", CASES)
    @pytest.mark.parametrize("any_order", [False, True])
    def test_they_give_what_the_final_labels_would_have(self, case, any_order):
        make, columns = CASES[case]
        final, card = (make(window=300, any_order=any_order) for _ in range(2))
        final.update_many(**columns)
        right = columns["y_true"]
        labelled = np.flatnonzero([label is not None and label == label for label in right])
        rows = labelled[50::8]
        first = right.astype(object)
        first[rows] = right[np.roll(rows, 1)]
        first[rows[::3]] = None
        lost = columns.get("unknown", False) | np.isin(np.arange(600), rows[::3])
        card.update_many(**columns | {"y_true": first, "unknown": lost})

        given = {k: v[rows] for k, v in columns.items() if k not in ("y_true", "unknown")}
        card.correct_many(first[rows], right[rows], **given, rows=rows)
        card = pickle.loads(pickle.dumps(card))
        assert card.counts == final.counts
        assert f"Labels that were corrected: {len(rows)}" in repr(card)
        for ours, theirs in (card, final), (card.recent, final.recent):
            for exact in theirs.lines():
                line = ours.line(exact.metric, label=exact.label, segment=exact.segment)
                if line.metric == "roc_auc" and ours is not card:
                    continue
                assert (line.n, line.excess) == pytest.approx((exact.n, exact.excess), rel=0.05)
                assert line.value == pytest.approx(exact.value, nan_ok=True)
                if any_order or (case == "binary" and line.metric != "roc_auc"):
                    assert line.interval == exact.interval or line.metric == "roc_auc"
                elif line.metric in ("brier", "mse", "large") and case != "few labels":
                    assert line.lower <= exact.lower + 1e-3
                    assert line.upper >= exact.upper - 1e-3

    def test_a_loss_holds_when_most_large_errors_come_as_corrections(self):
        rng, wrong = np.random.default_rng(4), 0
        for _ in range(100):
            y = 0.1 + 0.9 * (rng.random(1000) < 0.1)
            card = filled(
                [losses.Absolute(1)], {"y_true": [0.1] * 1000, "y_pred": y * 0}, delta=LOOSE
            )
            rows = np.flatnonzero(y > 0.5)
            card.correct_many([0.1] * len(rows), y[rows], 0 * rows, rows=rows)
            wrong += not card["mae"].lower <= 0.19 <= card["mae"].upper
        assert wrong <= LOOSE * 100 / 10

    def test_they_reach_the_latest_rows(self):
        card = filled("recall", {"y_true": [1, 0] * 5000, "y_pred": [1, 0] * 5000})
        rows = np.arange(9601, 10_000, 2)
        card.correct_many([0] * 200, [1] * 200, [0] * 200, rows=rows)
        assert "the latest" in repr(card.meets("recall >= 0.8"))

    @pytest.mark.parametrize(
        ("old", "rows", "message"), [(0, [0], "no such rows"), (1, [5], "positions")]
    )
    def test_one_of_a_row_that_is_not_there_is_refused(self, old, rows, message):
        card = filled("recall", {"y_true": [1, 1], "y_pred": [1, 1]})
        with pytest.raises(ValueError, match=message):
            card.correct_many([old], [1 - old], [1], rows=rows)
        assert (card["recall"].n, card["recall"].value) == (2, 1)


class TestGroups:
    def test_the_bounds_are_about_new_groups(self):
        rng, wrong = np.random.default_rng(5), np.zeros(2)
        for seed in range(30):
            user = np.repeat(np.arange(200), 50)
            right = rng.random(10_000) < rng.beta(0.8, 0.2, 200)[user]
            for at, groups in enumerate([user, None]):
                card = held_out("accuracy", np.ones(10_000), right, groups=groups, seed=seed)
                wrong[at] += not card["accuracy"].lower <= 0.8 <= card["accuracy"].upper
        assert wrong[0] <= 3 < 12 < wrong[1]

    def test_groups_weigh_equally_on_every_line(self):
        columns = {"y_true": [1] * 9 + [1, 0], "score": [0.9] * 9 + [0.1, 0.1]}
        groups = ["ann"] * 9 + ["bo", "cy"]
        asked = ["recall", "balanced_accuracy", losses.LogLoss(1), "roc_auc"]
        card = held_out(asked, **columns, groups=groups, segment=["a"] * 10 + ["b"])
        card = Scorecard.from_dict(card.to_dict())
        assert (card["recall"].value, card["recall", "a"].n, card["recall", "b"].n) == (0.5, 2, 0)
        assert (card["balanced_accuracy"].value, card["roc_auc"].value) == (0.75, 0.75)
        assert card["log_loss"].excess == pytest.approx((np.log(10) - 1) / 3)
        assert "3 held-out groups" in repr(card)
        assert "groups weighing equally" in card["recall"].covers

    @pytest.mark.parametrize(("groups", "message"), [([1], "1 values"), ([1, None], "Row 1")])
    def test_bad_groups(self, groups, message):
        with pytest.raises(ValueError, match=message):
            held_out("accuracy", [1, 1], [1, 1], groups=groups)


def budgeted(rng, n):
    """One row in ten is doubtful. Accuracy is 0.951, and recall is the same."""
    is_doubtful, y = rng.random((2, n)) < [[0.1], [0.3]]
    risk = np.where(is_doubtful, 0.4, 0.01)
    chance = np.where(is_doubtful, 0.2, 0.04)
    labels = np.where(rng.random(n) < chance, y, np.nan)
    flagged = y ^ (rng.random(n) < risk)
    return {"y_true": labels, "y_pred": flagged, "probability": chance, "guess": risk}


BUDGET = Weighted(0.05 * 0.95 / 8, first_floor=0.05 * 0.95)


class TestFewLabels:
    @pytest.mark.parametrize("floor", [BUDGET, 0.04])
    @pytest.mark.parametrize(("guess", "lost"), [("good", 0), ("bad", 0), ("bad", 0.5)])
    def test_lines_hold_with_any_guess_and_lost_labels(self, floor, guess, lost):
        rng, wrong = np.random.default_rng(6), 0
        for _ in range(8):
            asked = ["accuracy", "recall"]
            card, missed = Scorecard(asked, LOOSE, min_probability=floor, history=False), False
            for size in 1000, 4000, 20_000:
                columns = budgeted(rng, size)
                if guess == "bad":
                    columns["guess"] = 0.9 - 2 * columns["guess"]
                is_lost = (columns["y_true"] == 1 - columns["y_pred"]) & (rng.random(size) < lost)
                columns["y_true"][is_lost] = np.nan
                card.update_many(**columns, unknown=is_lost)
                lines = card.lines() + Scorecard.merged([card]).lines()
                missed |= any(not line.lower <= 0.951 <= line.upper for line in lines)
            wrong += missed
        assert wrong <= LOOSE * 8

    def test_under_a_budget_it_is_as_narrow_as_the_monitor(self):
        columns = budgeted(np.random.default_rng(7), 40_000)
        card = filled("zero_one", columns, min_probability=BUDGET, delta=0.1, segments=[])
        loss = np.abs(columns["y_true"] - columns["y_pred"])
        monitor = RiskMonitor(min_probability=BUDGET)
        drawn = ~np.isnan(loss)
        given = {"probabilities": columns["probability"], "guesses": columns["guess"]}
        monitor.record_many(np.nan_to_num(loss), labelled=drawn, **given)
        assert card["zero_one"].value == pytest.approx(monitor.empirical_risk)
        assert card["zero_one"].upper == pytest.approx(monitor.upper, rel=0.01)

    @pytest.mark.parametrize("is_told", [True, False])
    def test_a_part_that_ends_at_a_slow_error_weighs_it_as_it_was_drawn(self, is_told):
        rng, parts = np.random.default_rng(8), []
        for size in rng.geometric(0.05 * 0.1, 64) - 1:
            labels = np.where(rng.random(size) < 0.045, 1.0, np.nan)
            columns = {"y_true": labels, "y_pred": np.ones(size), "probability": [0.05] * size}
            parts.append(filled(["accuracy", "precision"], columns, min_probability=0.05))
            parts[-1].pending = 1
            parts[-1].account.next_pending = (0.05, 0.0) if is_told else None
        assert all(0.7 < line.lower < 0.9 for line in riskcert.merge(parts).lines())

    def test_labels_that_contradict_their_probabilities_take_a_pass_away(self):
        rng = np.random.default_rng(9)
        drawn, entered = rng.random((2, 20_000)) < [[0.2], [0.7]]
        columns = {"y_pred": np.ones(20_000), "probability": np.full(20_000, 0.2)}
        columns["y_true"] = np.where(drawn & entered, 1.0, np.nan)
        card = filled("accuracy", columns, min_probability=0.2)
        assert "contradict their probabilities" in repr(card.meets("accuracy >= 0.5"))
        assert "contradict their probabilities" in card.report().sentence
        told = filled("accuracy", columns | {"unknown": drawn & ~entered}, min_probability=0.2)
        assert told.meets("accuracy >= 0.5")

    @pytest.mark.parametrize(("floor", "message"), [(None, "min_probability="), (1, "0 to 1")])
    def test_a_bad_guess(self, floor, message):
        with pytest.raises(ValueError, match=message):
            Scorecard("accuracy", min_probability=floor).update(1, 1, probability=1, guess=1.5)


class TestSpelling:
    @pytest.mark.parametrize(
        ("positive", "labels", "predictions"),
        [
            ("yes", ["yes", "no"], ["Yes", "Yes"]),
            ("yes", ["yes", "no"], ["Yes", "no"]),
            ("spam", ["spam", "ham"], ["LABEL_1", "LABEL_0"]),
            ("spam", ["spam", "ham"], ["LABEL_1", "ham"]),
            ("spam", ["spam", "ham", "news"], [0, 1, 2]),
            ("spam", ["spam", "ham", "news"], ["LABEL_0", "LABEL_1", "LABEL_2"]),
            (1, [1, 0], ["1", "0"]),
            (1, [1, 0, 1], [0.93, 0.0, 1.0]),
        ],
    )
    def test_predictions_that_are_spelt_otherwise_are_refused(self, positive, labels, predictions):
        batch, singly = (Scorecard("fpr", positive=positive) for _ in range(2))
        with pytest.raises(ValueError, match="do not spell the positive class"):
            batch.update_many(labels * 100, predictions * 100)

        def feed():
            for row in zip(labels * 100, predictions * 100, strict=True):
                singly.update(*row)
                assert not singly.meets("fpr <= 0.5")

        with pytest.raises(ValueError, match="do not spell the positive class"):
            feed()

    @pytest.mark.parametrize("labels", [["spam", "ham"], ["spam", "ham", "news"]])
    def test_a_model_that_truly_never_flags_is_read(self, labels):
        card = filled(
            "fpr", {"y_true": labels * 500, "y_pred": ["ham"] * 500 * len(labels)}, positive="spam"
        )
        assert card.meets("fpr <= 0.05")

    def test_rows_that_a_wrapper_has_checked_are_not_refused_when_it_hands_them_over(self):
        card = Scorecard("recall", positive="emu")
        card.share(threading.RLock(), Account())
        card.check("cat", "dog")
        card.update_many(["cat", "dog"] * 100, ["dog", "cat"] * 100)
        with pytest.raises(ValueError, match="never occurs"):
            card.check("cat", "dog")

    def test_each_river_metric_has_its_own_positive_class(self):
        y, flagged = np.random.default_rng(10).random((2, 200)) < [[0.3], [0.6]]
        theirs = {
            "negative": river_metrics.Recall(pos_val=False),
            "positive": river_metrics.Recall(),
            "precision": river_metrics.Precision(pos_val=False),
        }
        expected = [
            skm.recall_score(y, flagged, pos_label=False),
            skm.recall_score(y, flagged),
            skm.precision_score(y, flagged, pos_label=False),
        ]
        for columns in {"y_pred": flagged}, {"score": 1.0 * flagged}:
            card = filled(metrics.resolve(theirs), {"y_true": y, **columns})
            card = Scorecard.from_dict(card.to_dict())
            assert [line.value for line in card.lines()] == pytest.approx(expected)
            assert card[theirs["negative"]].metric == "negative"


def test_rmse_is_capped_in_the_errors_units_and_a_distorted_line_says_so():
    errors = special.exp10(np.random.default_rng(11).uniform(-1, 1.5, 1000))
    asked = [losses.Absolute(10), metrics.RMSE(10), losses.Tolerance(1)]
    card = filled(asked, {"y_true": errors, "y_pred": np.zeros(1000)})
    assert card["rmse"].value == pytest.approx(np.sqrt(np.mean(np.minimum(errors, 10) ** 2)))
    assert card["rmse"].value > card["mae"].value
    header, mae, rmse, tolerance = card.report().rows()
    assert header[-1] == "cap cut off"
    assert float(mae[-1]) == pytest.approx(np.maximum(errors - 10, 0).mean(), rel=1e-3)
    assert (rmse[-1][0], tolerance[-1]) == ("+", "")
    assert "without its cap" in repr(card["mae"])
    assert pickle.loads(pickle.dumps(metrics.RMSE(10))).cap == 10
