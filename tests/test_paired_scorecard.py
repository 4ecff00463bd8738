import datetime
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import metrics as river_metrics
from sklearn import metrics as sk
from support import leaving_out

from riskcert import PairedScorecard, certify_log, merge
from riskcert.judging import Caveat, Kind
from riskcert.metrics import Metric
from riskcert.monitor.views import Findings, Marks

THREE = ["recall", "precision", "f1"]


def rows(n, seed=0):
    """Labels, the predictions of a model that is right on 90% and one on 75%, and segments."""
    random = np.random.default_rng(seed)
    y = random.random(n) < 0.3
    draws = random.random(n)
    return y, {"good": y ^ (draws < 0.1), "bad": y ^ (draws < 0.25)}, random.choice(list("xyz"), n)


def part(data, at):
    y, predictions, segments = data
    return y[at], {name: column[at] for name, column in predictions.items()}, segments[at]


def card_of(data, metrics=THREE, marks=None, **options):
    card = PairedScorecard(["good", "bad"], metrics, **options)
    card.update_many(*data[:2], segment=data[2], marks=marks)
    return card


def figures(card):
    return pd.DataFrame(card.table()).astype({"segment": str}).set_index(["segment", "metric"])


def assert_same(card, other):
    pd.testing.assert_frame_equal(figures(card).sort_index(), figures(other).sort_index())


def test_values_are_scikit_learns_among_several_classes():
    y, a, b = np.random.default_rng(0).choice(["cat", "dog", "owl"], (3, 500))

    def expected(p):
        cat = y == "cat", p == "cat"
        recall, specificity = sk.recall_score(*cat), sk.recall_score(*cat, pos_label=False)
        return {
            "accuracy": sk.accuracy_score(y, p),
            "recall": recall,
            "precision": sk.precision_score(*cat),
            "f1": sk.f1_score(*cat),
            "fpr": 1 - specificity,
            "fnr": 1 - recall,
            "specificity": specificity,
            "npv": sk.precision_score(*cat, pos_label=False),
        }

    card = PairedScorecard("ab", list(expected(a)), positive="cat")
    card.update_many(y, {"b": b, "a": a})
    for metric in card.metrics:
        line = card.difference("b", "a", metric)
        assert line.first_value == pytest.approx(expected(b)[metric])
        assert line.value == pytest.approx(expected(b)[metric] - expected(a)[metric])
        assert card.interval("a", "b", metric) == (-line.upper, -line.lower)


def test_verdicts_follow_the_metrics_direction_and_the_margin():
    card = card_of(rows(4000), ["recall", "fpr"])
    for metric in card.metrics:
        assert card.best(metric) == card.verdict("bad", "good", metric, segment="x") == "good"
        assert card.verdict("good", "bad", metric, margin=0.05) == "good"
        assert card.verdict("good", "bad", metric, margin=0.15) == "undecided"
        assert card.verdict("bad", "good", metric, margin=-0.05) == "good"
        assert card.verdict("bad", "good", metric, margin=-0.3) == "bad"


def test_an_undecided_verdict_says_about_how_many_rows_it_needs():
    def verdict(n, margin=0.15):
        card = card_of(part(rows(1000), np.arange(n) % 1000))
        return card.verdict("good", "bad", "f1", margin=margin)

    total = 1000 + verdict(1000).rows_needed
    assert (verdict(total * 2 // 3), verdict(total * 3 // 2)) == ("undecided", "good")
    assert verdict(1000, margin=0.5).rows_needed is None


def test_rows_batches_frames_orders_and_merges_give_the_same():
    y, predictions, segments = data = rows(600)
    whole = card_of(data)
    singly = PairedScorecard(["good", "bad"], THREE)
    for label, good, bad, segment in zip(y, *predictions.values(), segments, strict=True):
        singly.update(label, {"bad": bad, "good": good}, segment=segment)
    for card in singly, whole:
        assert [hop["n"] for hop in card.to_dict()["hops"]] == [256, 128, 128, 32, 32, 24]
    assert_same(singly, whole)
    for frame in pd.DataFrame, pl.DataFrame, pa.table:
        assert_same(card_of((y, frame(dict(sorted(predictions.items()))), segments)), whole)
    order = np.lexsort((predictions["good"], y, segments))[::-1]
    assert_same(card_of(part(data, order), in_time_order=False), whole)
    parts = [card_of(part(data, at), in_time_order=False) for at in (y, ~y)]
    assert_same(merge([parts[0].to_dict(), parts[1]]), whole)


def test_rows_with_no_segment_are_one_whenever_they_come():
    y, predictions, _ = rows(200)
    card = card_of((y, predictions, None))
    assert card.segments == []
    card.update(True, {"good": True, "bad": True}, segment="FR")
    assert card.difference("good", "bad", "f1", segment="(missing)").n == 200


def test_segments_past_the_limit_or_not_listed_are_pooled():
    data = rows(300)
    listed = card_of(data, segments=["x", "none"])
    assert listed.segments == ["x", "none", "(other)"]
    assert listed.interval("good", "bad", "f1", segment="none") == (-1, 1)
    assert card_of(data, max_segments=1).segments == [data[2][0], "(other)"]
    with pytest.raises(ValueError, match="max_segments"):
        merge([card_of(data, max_segments=1), card_of(rows(9, 1), max_segments=1)])


@pytest.mark.parametrize("metric", ["accuracy", "fpr", *THREE])
def test_unknown_labels_allow_for_whatever_they_are(metric):
    y, predictions, segments = data = rows(2000)
    lost = np.arange(2000) % 10 == 0
    card = PairedScorecard(["good", "bad"], [metric])
    card.update_many(y, predictions, segment=segments, unknown=lost)
    lower, upper = card.interval("good", "bad", metric)
    for labels in y, ~y, y | True, y & False, *predictions.values():
        filled = card_of((np.where(lost, labels, y), *data[1:]), [metric])
        least, most = filled.interval("good", "bad", metric)
        assert lower <= least + 1e-3
        assert upper >= most - 1e-3
    assert (card.states["unknown"], card.states["covered"]) == (200, 1800)


def test_a_failed_prediction_counts_against_its_model_on_every_metric():
    y = np.arange(400) % 2
    card = PairedScorecard("ab", ["accuracy", "fpr", *THREE], on_failure="worst")
    card.update_many(y, {"a": np.where(np.arange(400) % 4 < 2, np.nan, y), "b": y})
    assert {card.best(metric) for metric in card.metrics} == {"b"}
    assert card.states["failed"] == 200


@pytest.mark.parametrize("metric", THREE)
@pytest.mark.parametrize("left_out", ["pending", "rejected", "overturned"])
def test_rows_that_are_left_out_are_taken_at_their_worst(metric, left_out):
    def card_without(count):
        return leaving_out(card_of(rows(2000), [metric]), left_out, count)

    assert card_without(5).best(metric) == "good"
    card = card_without(400)
    assert card.best(metric) is None
    assert card.verdict("good", "bad", metric).reasons == ("it does not cover 400 predictions",)
    assert card.report().lines[0].verdict == card.table()["verdict"][0] == "undecided"
    assert "400" in card.report().warnings[0]
    assert (card.best(metric, pending=False) == "good") == (left_out == "pending")


@pytest.mark.parametrize("metric", THREE)
def test_no_verdict_is_given_that_the_pending_rows_could_reverse(metric):
    card = card_of(rows(2000), [metric], in_time_order=False)
    while card.best(metric):
        card.pending += 5
    card.pending, count = 0, card.pending - 5
    saved = card.to_dict()
    for label in True, False:
        card = PairedScorecard.from_dict(saved)
        card.update_many([label] * count, {"good": [not label] * count, "bad": [label] * count})
        assert card.difference("good", "bad", metric).value > 0


def test_a_blocking_caveat_keeps_it_undecided_and_a_note_does_not():
    card = card_of(rows(2000))
    card.notes["!alarm"] = "Only words."
    assert card.best("f1") == "good"
    card.account.note(Caveat(Kind.ALARM, "An alarm fired."))
    assert card.best("f1") is None
    assert "An alarm fired." in str(card).splitlines()[1]


def test_the_latest_rows_take_a_verdict_away_also_in_a_merge():
    y, predictions, segments = rows(8000)
    predictions["good"][-250:] = ~y[-250:]
    card = card_of((y, predictions, segments))
    assert card.interval("good", "bad", "recall")[0] > 0
    assert "latest" in card.verdict("good", "bad", "recall").reasons[0]
    assert merge([card, card_of(rows(100, 1))]).best("recall") is None
    assert card_of((y, predictions, segments), in_time_order=False).best("recall") == "good"


def test_the_latest_rows_of_a_merge_outlast_the_next_few():
    y, predictions, segments = rows(7777)
    predictions["good"][-400:] = ~y[-400:]
    card = merge([card_of((y, predictions, segments)), card_of(rows(1234, 1))])
    card.update_many([0] * 40, {"good": [0] * 40, "bad": [0] * 40})
    assert "latest" in card.verdict("good", "bad", "recall").reasons[0]


def test_the_shares_of_all_stretches_that_ever_start_add_up_to_at_most_one():
    card, shares = PairedScorecard("ab", ["accuracy"]), {}
    for _ in range(300):
        card.update_many([1] * 32, {"a": [1] * 32, "b": [1] * 32})
        shares |= {card.n - n: share for share, n, *_ in card.state.timeline.latest(None)}
    assert sorted(shares) == list(range(32, card.n, 32))
    assert 0.5 < sum(shares.values()) < 1


@pytest.mark.parametrize("has_positions", [True, False])
def test_corrections_give_what_the_final_labels_would_have(has_positions):
    y, predictions, segments = data = rows(1500)
    first_visits = np.arange(1500) % 3 > 0
    early = np.where(np.arange(1500) > 900, predictions["bad"], y).astype(object)
    early[::50] = None
    card = PairedScorecard(["good", "bad"], THREE)
    marks = Marks(1500, first_visits, None, Findings())
    card.update_many(early, predictions, segment=segments, unknown=True, marks=marks)
    assert card.best("recall") is None

    at = np.flatnonzero(early != y)
    final, served, where = part(data, at)
    options = {"segment": where, "marks": Marks(len(at), first_visits[at], None, Findings())}
    assert card.correct_many(
        early[at], final, served, **options, rows=at if has_positions else None
    )
    assert_same(card, card_of(data, marks=marks))
    assert (card.best("recall"), card.states["unknown"]) == ("good", 0)

    with pytest.raises(ValueError, match="no such rows"):
        card.correct_many([True], [False], {"good": [False], "bad": [True]}, segment=["x"])
    halved = Marks(1, None, None, Findings(halvings=1))
    assert not card.correct_many([1], [0], {"good": [1], "bad": [1]}, segment=["x"], marks=halved)
    assert_same(card, card_of(data, marks=marks))


@pytest.mark.parametrize("findings", [Findings(), Findings(detailed=False, grouped=True)])
def test_a_memoriser_does_not_win_on_repeats(findings):
    y, blind = np.random.default_rng(0).random((2, 3000)) < 0.5
    first = np.arange(3000) < 300
    data = y, {"good": np.where(first, blind, y), "bad": blind}, None
    assert card_of(data).best("f1") == "good"
    card = card_of(data, marks=Marks(3000, first, None, findings))
    for each in card, pickle.loads(pickle.dumps(card)), merge([card]):
        assert each.best("f1") is None
        assert "300" in " ".join(each.report().notes)


def test_workers_that_each_stop_before_a_slow_error_do_not_make_a_winner():
    """Equal models, but a row that only "a" gets wrong is still waiting in every worker."""
    random, parts = np.random.default_rng(0), []
    for wins in random.geometric(0.5, 60) - 1:
        card = PairedScorecard("ab", ["recall"])
        card.update_many([1] * wins, {"a": [1] * wins, "b": [0] * wins})
        card.pending = 1
        parts.append(card)
    whole = merge(parts)
    assert whole.interval("a", "b", "recall")[0] < 0
    assert merge([whole]).interval("a", "b", "recall") == whole.interval("a", "b", "recall")
    assert whole.pending == 60


def test_saves_go_on_as_the_card_would_have():
    y, predictions, segments = rows(900)
    days = np.array([datetime.date(2025, 1, ord(s) - 100) for s in segments])
    data = y, predictions, days
    card = card_of(part(data, slice(500)))
    card.pending = 3
    text = json.dumps(card.to_dict(), allow_nan=False)
    for copy in PairedScorecard.from_dict(json.loads(text)), pickle.loads(pickle.dumps(card)):
        assert copy.to_dict() == card.to_dict()
        y, predictions, segments = part(data, slice(500, None))
        copy.update_many(y, predictions, segment=segments)
        copy.pending = 0
        assert_same(copy, card_of(data))
    assert str(pickle.loads(pickle.dumps(card.report()))) == str(card)


def test_damaged_saves_and_parts_that_do_not_add_are_refused():
    card = card_of(rows(100))
    saved = card.to_dict()
    saved["counts"]["lines"].pop()
    saved["counts"]["n"] += 1
    with pytest.raises(ValueError, match="damaged"):
        PairedScorecard.from_dict(saved)
    with pytest.raises(ValueError, match="in common"):
        merge([card, card.to_dict()])
    with pytest.raises(ValueError, match="differ in delta"):
        merge([card, card_of(rows(100, 1), delta=0.1)])


class Recall(Metric):
    def value(self, y_true, y_pred, score):
        return 1.0


@pytest.mark.parametrize(
    ("metrics", "options", "words"),
    [
        (["brier"], {}, "on brier"),
        (["macro_f1"], {}, "on macro_f1"),
        (["roc_auc"], {}, "on roc_auc"),
        ([Recall()], {}, "on recall"),
        ({"a": river_metrics.Recall(), "b": river_metrics.Recall(pos_val=False)}, {}, "b is about"),
        (["recall"], {"classes": list("xyz")}, "positive="),
    ],
)
def test_what_it_cannot_compare_is_refused_by_name(metrics, options, words):
    with pytest.raises(ValueError, match=words):
        PairedScorecard("ab", metrics, **options)


@pytest.mark.parametrize(
    ("y_true", "y_pred", "words"),
    [
        ([1, 0], {"a": [1, 0]}, "own name"),
        ([1, 0], [[1, 0], [1, 0]], "by name"),
        ([1, 0], {"a": [1, 0], "b": [1]}, "2 rows"),
        ([1, None], {"a": [1, 0], "b": [1, 0]}, "Row 1: The label is missing"),
        ([1, 0], {"a": [1, 0], "b": [1, None]}, "of 'b' is missing"),
        ([1, 0], {"a": [1, 0], "b": [0.9, 0.2]}, "scores"),
        (["y", "n"], {"a": ["y", "n"], "b": ["y", "y"]}, "positive="),
    ],
)
def test_bad_rows_are_refused_and_leave_no_trace(y_true, y_pred, words):
    card = PairedScorecard("ab", ["recall"])
    before = card.to_dict()
    with pytest.raises(ValueError, match=words):
        card.update_many(y_true, y_pred, segment=["x", "y"])
    assert card.to_dict() == before


def test_names_stay_text_in_a_notebook():
    card = PairedScorecard(["<a>", "b"], ["recall"])
    card.update(1, {"<a>": 1, "b": 0}, segment="<i>")
    assert "<a>" not in card._repr_html_()
    assert "&lt;i&gt;" in card._repr_html_()


def ending_badly(bad, seed=0):
    """A log in which a is always right, until it is wrong on the ``bad`` last rows."""
    other = np.random.default_rng(seed).random(5000) < 0.8
    columns = {"y": 1, "a": [1] * 5000 + [0] * bad, "b": np.r_[other, [1] * bad]}
    return pd.DataFrame(columns)


def part_ending_badly(bad, seed=0, segment="FR", **options):
    log = ending_badly(bad, seed)
    card = PairedScorecard("ab", ["accuracy"], **options)
    card.update_many(log.y, log[["a", "b"]], segment=[segment] * len(log))
    return card


def test_one_broken_part_among_many_takes_a_merged_verdict_away():
    sound = [part_ending_badly(0, seed, ["DE", "FR"][seed % 2]) for seed in range(30)]
    broken = part_ending_badly(200)
    assert merge(sound).verdict("a", "b", "accuracy") == "a"
    whole = merge([*sound, broken])
    nested = merge([merge([broken, *sound[:10]]), merge(sound[10:])])
    saved = PairedScorecard.from_dict(json.loads(json.dumps(whole.to_dict())))
    beside_unordered = merge([*sound, broken, part_ending_badly(0, in_time_order=False)])
    for card in whole, nested, saved, beside_unordered:
        for pair in "ab", "ba":
            verdict = card.verdict(*pair, "accuracy")
            assert verdict == "undecided"
            assert "of a merged part refute it" in str(verdict.reasons)
        assert card.verdict("a", "b", "accuracy", segment="FR") == "undecided"
        assert card.verdict("a", "b", "accuracy", segment="DE") == "a"


def test_only_a_log_with_no_time_is_told_to_disown_its_order():
    log = ending_badly(200).assign(t=np.arange(5200))
    options = {"label": "y", "prediction": ["a", "b"], "metrics": ["accuracy"]}
    cards = [certify_log(log, time=time, **options).scorecard for time in (None, "t")]
    reasons = [
        str(c.verdict("a", "b", "accuracy").reasons) for c in (*cards, part_ending_badly(200))
    ]
    assert all("refute it" in text for text in reasons)
    assert ["in_time_order" in text for text in reasons] == [True, False, False]
