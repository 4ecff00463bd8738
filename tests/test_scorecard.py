"""Values, reading, input forms and bad input."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import metrics as river_metrics
from scorecard_cases import CASES, assert_same, feed_one_by_one
from sklearn import metrics as skm

from riskcert import Scorecard, losses, metrics
from riskcert.scorecard import MISSING, OTHER


def binary(n=3000, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.3
    score = 1 / (1 + np.exp(-(rng.normal(size=n) + 2 * y - 1)))
    return y.astype(int), (score > 0.5).astype(int), score, rng.choice(["FR", "DE", "US"], n)


def test_binary_values_are_scikit_learns():
    y, pred, score, country = binary()
    wanted = {
        "accuracy": skm.accuracy_score,
        "balanced_accuracy": skm.balanced_accuracy_score,
        "recall": skm.recall_score,
        "precision": skm.precision_score,
        "f1": skm.f1_score,
        "macro_f1": lambda y, p: skm.f1_score(y, p, average="macro"),
        "fpr": lambda y, p: 1 - skm.recall_score(y, p, pos_label=0),
    }
    card = Scorecard([*wanted, "roc_auc", "brier", losses.LogLoss(50)], frozen=True)
    card.update_many(y, score=score, segment=country)
    for segment, at in (None, slice(None)), ("FR", country == "FR"):
        for name, theirs in wanted.items():
            line = card.line(name, segment=segment)
            assert line.value == pytest.approx(theirs(y[at], pred[at]), abs=1e-12)
            assert line.lower < line.value < line.upper
        assert card["brier", segment].value == pytest.approx(skm.brier_score_loss(y[at], score[at]))
        assert card["log_loss", segment].value == pytest.approx(skm.log_loss(y[at], score[at]))
        auc = card["roc_auc", segment]
        assert auc.lower < skm.roc_auc_score(y[at], score[at]) < auc.upper
    assert (card["recall"].n, card["precision"].n) == (y.sum(), pred.sum())
    assert card["macro_f1"].n == card["balanced_accuracy"].n == card.n == len(y)


@pytest.mark.parametrize("listed", [False, True])
def test_multiclass_values_are_scikit_learns(listed):
    rng = np.random.default_rng(1)
    names = np.array(["cat", "dog", "emu", "fox"])
    y = rng.choice(names, 2000, p=[0.5, 0.3, 0.15, 0.05])
    pred = np.where(rng.random(2000) < 0.7, y, rng.choice(names, 2000))
    asked = ["accuracy", "balanced_accuracy", "macro_f1"] + ["precision", "fpr"] * listed
    card = Scorecard(asked, classes=names if listed else None)
    card.update_many(y, pred)
    assert card["balanced_accuracy"].value == pytest.approx(skm.balanced_accuracy_score(y, pred))
    assert card["macro_f1"].value == pytest.approx(skm.f1_score(y, pred, average="macro"))
    assert f"4 classes {'listed' if listed else 'seen'}" in card["macro_f1"].covers
    precision, recall, f1, _ = skm.precision_recall_fscore_support(y, pred, average=None)
    assert [card["recall", name].value for name in names] == pytest.approx(recall)
    assert [card["f1", name].value for name in names] == pytest.approx(f1)
    if listed:
        assert [card["precision", name].value for name in names] == pytest.approx(precision)
        assert card["fpr", "dog"].value == pytest.approx((pred[y != "dog"] == "dog").mean())
        with pytest.raises(KeyError, match="each class"):
            card["precision"]


def test_rivers_objects_give_rivers_values():
    y, pred, *_ = binary(500)
    theirs = river_metrics.Recall() + river_metrics.Precision() + river_metrics.F1()
    theirs = theirs + river_metrics.MacroF1() + river_metrics.BalancedAccuracy()
    card = Scorecard(theirs)
    for label, answer in zip(y.astype(bool).tolist(), pred.astype(bool).tolist(), strict=True):
        card.update(label, answer)
        theirs.update(label, answer)
    assert [card[metric].value for metric in theirs] == pytest.approx(theirs.get())
    assert Scorecard(river_metrics.Recall(pos_val="spam")).settings.positive == "spam"


def test_regression_values():
    rng = np.random.default_rng(2)
    y, pred = rng.standard_t(2, (2, 20_000))
    card = Scorecard(["p50", "p99", "rmse", losses.Squared(1e12), losses.Absolute(1e6)])
    card.update_many(y, pred)
    for name, q in ("p50", 0.5), ("p99", 0.99):
        exact = np.quantile(abs(y - pred), q, method="inverted_cdf")
        assert card[name].lower < exact <= card[name].value <= min(exact * 1.008, card[name].upper)
    assert card["rmse"].value == pytest.approx(skm.root_mean_squared_error(y, pred))
    assert card["rmse"].upper == pytest.approx(math.sqrt(card["mse"].upper))
    assert card[losses.Absolute(1e6)].value == pytest.approx(skm.mean_absolute_error(y, pred))


@pytest.mark.parametrize("error", [0.0, 1.0, 3.0, 1e-30, 1e30])
def test_a_constant_error_is_inside_its_quantiles_interval(error):
    card = Scorecard(["p90"])
    card.update_many(np.full(2000, error), np.zeros(2000))
    assert card["p90"].lower <= error <= card["p90"].upper
    if error in (0, 1, 3):
        assert card["p90"].upper == error


@pytest.mark.parametrize("case", CASES)
def test_rows_and_batches_and_reading_agree(case):
    make, columns = CASES[case]
    whole, pieces, singly, watched = make(), make(), make(), make()
    whole.update_many(**columns)
    for at in np.split(np.arange(len(columns["y_true"])), [1, 2, 40, 300]):
        pieces.update_many(**{name: column[at] for name, column in columns.items()})
    feed_one_by_one(singly, columns)
    feed_one_by_one(watched, columns, then=lambda: watched.counts)
    for other in pieces, singly, watched:
        assert_same(whole, other)


FORMS = {
    "list": lambda c: c.tolist(),
    "generator": lambda c: iter(c.tolist()),
    "objects": lambda c: c.astype(object),
    "one column": lambda c: c[:, None],
    "pandas": lambda c: pd.Series(c, index=np.arange(len(c))[::-1]),
    "pandas objects": lambda c: pd.Series(c, dtype=object),
    "pandas nullable": lambda c: pd.Series(c).convert_dtypes(),
    "pandas category": lambda c: pd.Series(c).astype("category"),
    "pandas Categorical": pd.Categorical,
    "polars": pl.Series,
    "polars category": lambda c: pl.Series(
        c, dtype=pl.Categorical if c.dtype.kind == "U" else None
    ),
    "arrow": pa.array,
    "arrow dictionary": lambda c: pa.array(c).dictionary_encode(),
    "arrow chunks": lambda c: pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (c[:1], c[1:7], c[7:])]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_kind_of_column(form):
    y, pred, score, country = binary(300)
    words = np.array(["no", "yes"])
    for asked, options, columns in [
        (["recall", "brier"], {"positive": "yes"}, (words[y], words[pred])),
        (["f1", "zero_one"], {}, (y, pred.astype(bool))),
        (["p50", losses.Absolute(1)], {}, (y, score)),
    ]:
        card, plain = Scorecard(asked, **options), Scorecard(asked, **options)
        plain.update_many(*columns, score=score, segment=country)
        read = FORMS[form]
        card.update_many(*map(read, columns), score=read(score), segment=read(country))
        assert_same(card, plain)


@pytest.mark.parametrize(
    "column", [list, pd.Series, pl.Series, pa.array, lambda c: pa.array(c).dictionary_encode()]
)
def test_nulls_are_missing_labels_and_segments(column):
    card = Scorecard(["accuracy"])
    with pytest.raises(ValueError, match="Row 1: The label is missing"):
        card.update_many(column(["a", None, "b"]), ["a", "a", "a"])
    places = column([None, "FR", None])
    card.update_many(column(["a", None, "b"]), ["a", "a", "a"], segment=places, unknown=True)
    assert (card.segments, card.counts["unknown"]) == ([MISSING, "FR"], 1)
    assert card["accuracy", MISSING].value == 0.5


def test_any_form_of_class_probabilities():
    rng = np.random.default_rng(3)
    classes, matrix = ["a", "b", "c"], rng.dirichlet(np.ones(3), 200)
    y = rng.choice(classes, 200)
    dicts = [dict(zip(classes, row, strict=True)) for row in matrix.tolist()]
    columns = dict(zip(classes, matrix.T, strict=True))
    frames = pd.DataFrame(columns)[["c", "a", "b"]], pl.DataFrame(columns), pa.table(columns)
    for score in matrix, matrix.tolist(), dicts, columns, *frames:
        card = Scorecard(["accuracy", losses.LogLoss(50)], classes=classes)
        card.update_many(y, score=score)
        assert card["log_loss"].value == pytest.approx(skm.log_loss(y, matrix))
        assert card["accuracy"].value == (np.array(classes)[matrix.argmax(1)] == y).mean()


def test_a_score_above_the_threshold_is_flagged():
    for score in [0.2, 0.3], [{"ok": 0.8, "bad": 0.2}, {"ok": 0.7, "bad": 0.3}]:
        card = Scorecard(["recall", "balanced_accuracy"], positive="bad", threshold=0.2)
        card.update_many(["bad", "bad"], score=score)
        card.update("ok", score=score[0])
        assert (card["recall"].value, card["balanced_accuracy"].value) == (0.5, 0.75)


def test_no_rows_is_nan_within_the_whole_range():
    card = Scorecard(["recall", "macro_f1", "roc_auc", losses.LogLoss(5)], frozen=True)
    card.update_many([], score=[])
    for line in [*card.lines(), card["recall", "nowhere"], Scorecard("p99")["p99"]]:
        top = {"log_loss": 5, "p99": math.inf}.get(line.metric, 1)
        assert math.isnan(line.value)
        assert (line.lower, line.upper, line.n) == (0, top, 0)


@pytest.mark.parametrize("classes", [None, ["a", "b"]])
def test_a_listed_or_second_class_with_no_rows_counts_as_anything(classes):
    card = Scorecard(["balanced_accuracy"], classes=classes)
    card.update_many(["a"] * 5000, ["a"] * 5000)
    assert card["balanced_accuracy"].lower < 0.5


class Overshoot(metrics.Metric):
    range, higher_is_better = (-1.0, 1.0), False

    def value(self, y_true, y_pred, score):
        return y_pred - y_true if y_true else None


@pytest.mark.parametrize(
    ("asked", "options", "row", "message"),
    [
        ("recall", {}, {"y_true": "yes", "y_pred": "no"}, "ambiguous"),
        ("recall", {}, {"y_true": 2, "y_pred": 1}, "ambiguous"),
        ("recall", {}, {"y_true": 1, "y_pred": 0.73}, "score="),
        ("recall", {"positive": "Yes"}, {"y_true": "yes", "y_pred": "no"}, "never occurs"),
        ("recall", {"positive": "1"}, {"y_true": 1, "y_pred": 0}, "never occurs"),
        ("recall", {}, {"y_true": 1, "score": math.nan}, "NaN"),
        ("recall", {}, {"y_true": 1, "y_pred": 1, "score": math.nan}, "NaN"),
        ("recall", {}, {"y_true": 1, "score": "high"}, "must be a number"),
        ("recall", {}, {"y_true": 1, "y_pred": None}, "prediction is missing"),
        ("recall", {}, {"y_true": math.nan, "y_pred": 1}, "label is missing"),
        ("recall", {}, {"y_true": 1, "y_pred": 1, "probability": 0.5}, "min_probability="),
        ("recall", {"classes": ["a", "c"]}, {"y_true": "z", "y_pred": "a"}, "not among"),
        (
            "accuracy",
            {"classes": [1, 2, 3], "positive": 1},
            {"y_true": 1, "score": 0.2},
            "One score",
        ),
        ("brier", {}, {"y_true": 1, "y_pred": 1}, "needs score="),
        ("brier", {}, {"y_true": 1, "score": 1.5}, "from 0 to 1"),
        ("p50", {}, {"y_true": "abc", "y_pred": 1.0}, "must be a number"),
        ("p50", {}, {"y_true": math.inf, "y_pred": 1.0}, "finite"),
        ("p50", {}, {"y_true": 1.0, "y_pred": math.inf}, "not finite"),
        (Overshoot(), {}, {"y_true": 1, "y_pred": 5}, "must lie in"),
        (losses.Custom(lambda y, p: math.nan, (0, 1)), {}, {"y_true": 1, "y_pred": 5}, "must lie"),
        *(
            (
                "recall",
                {"min_probability": 0.1},
                {"y_true": 1, "y_pred": 1, "probability": p},
                "0.1",
            )
            for p in (0, 0.05, 1.01, math.nan, None)
        ),
    ],
)
def test_a_bad_row_is_named_and_leaves_no_trace(asked, options, row, message):
    card = Scorecard(asked, **options)
    before = card.to_dict()
    batch = {name: [value] for name, value in row.items()}
    for call, given in (card.update, row), (card.check, row), (card.update_many, batch):
        with pytest.raises(ValueError, match=message):
            call(**given, segment="FR" if given is row else ["FR"])
    assert card.to_dict() == before


def test_a_bad_batch_names_its_row_and_records_none():
    card = Scorecard(["recall"], min_probability=0.1)
    with pytest.raises(ValueError, match=r"Row 2: The probability.*got 0.01"):
        card.update_many([1, 0, 1], [1, 0, 1], probability=[1, 0.1, 0.01])
    with pytest.raises(ValueError, match="y_true has 3 rows, y_pred has 2 rows"):
        card.update_many([1, 0, 1], [1, 0], probability=[1, 1, 1])
    card.check_many([1], [1], probability=[1], segment=["FR"])
    assert (card.n, card.classes, card.segments) == (0, [], [])


def test_a_positive_class_that_stays_absent_is_an_error():
    card = Scorecard(["recall"], positive="fraud")
    with pytest.raises(ValueError, match="'fraud' never occurs; the labels are 'yes', 'no'"):
        card.update_many(["yes", "no"], ["no", "no"])
    with pytest.raises(ValueError, match="never occurs"):
        feed_one_by_one(card, {"y_true": np.array(["yes"] * 200), "y_pred": np.array(["no"] * 200)})
    rare = Scorecard(["recall"], positive="fraud")
    rare.update_many(["ok"] * 1000, ["ok"] * 1000)
    assert "has not occurred" in repr(rare)


@pytest.mark.parametrize(
    ("asked", "options", "message"),
    [
        (["recal"], {}, "did you mean 'recall'"),
        (["p100"], {}, "Unknown metric"),
        (["mae"], {}, "needs a cap"),
        ([river_metrics.RMSE()], {}, "needs a cap"),
        ([river_metrics.CohenKappa()], {}, "Unknown metric"),
        ([], {}, "at least one"),
        (["f1", "f1"], {}, "Two metrics"),
        (["f1", "p50"], {}, "regressors"),
        (["roc_auc"], {}, "snapshot.*holdout"),
        (["roc_auc"], {"frozen": True, "min_probability": 0.5}, "every row's label"),
        (["p99"], {"min_probability": 0.5}, "every row's label"),
        (["macro_f1"], {"min_probability": 0.5}, "classes="),
        (["f1"], {"min_probability": 0}, "min_probability"),
        (["f1"], {"classes": ["a", "b"], "positive": "c"}, "not among"),
        (["f1"], {"delta": 5}, "delta"),
    ],
)
def test_bad_options(asked, options, message):
    with pytest.raises(ValueError, match=message):
        Scorecard(asked, **options)


def test_a_failed_prediction_is_the_worst_on_every_line():
    asked = ["accuracy", "recall", "precision", "f1", "fpr", "macro_f1", "roc_auc", "brier"]
    card = Scorecard(asked, frozen=True, on_failure="worst")
    card.update_many([0, 1] * 50, [None] * 100, score=[math.nan] * 100)
    card.update(1, None, score={})
    assert [card[name].value for name in asked] == [0, 0, 0, 0, 1, 0, 0, 1]
    assert "no usable prediction, counted as wrong: 101" in repr(card)
    card = Scorecard(["p50", losses.Absolute(7), Overshoot()], on_failure="worst")
    card.update(1.0, math.nan)
    assert [line.value for line in card.lines()] == [math.inf, 7, 1]


def test_segments_past_the_limit_or_not_listed_are_pooled():
    card = Scorecard(["accuracy"], max_segments=3)
    card.update_many([1] * 50, [1] * 50, segment=range(50))
    card.update(1, 1, segment=99)
    assert (card.segments, card["accuracy", OTHER].n) == ([0, 1, 2, OTHER], 48)
    assert "past the first 3 are pooled" in repr(card)
    card = Scorecard(["accuracy"], segments=["FR"])
    card.update_many([1] * 3, [1] * 3, segment=["DE", "FR", None])
    assert [card["accuracy", name].n for name in ("FR", OTHER)] == [1, 2]


def test_accuracy_alone_takes_any_number_of_labels():
    card, answers = Scorecard(["accuracy"]), [f"answer {i}" for i in range(30_000)]
    card.update_many(answers, answers)
    for answer in answers[:100]:
        card.update(answer, answer if answer.endswith("0") else "no idea")
    assert card["accuracy"].value == pytest.approx(30_010 / 30_100)
    assert len(card.classes) <= 16
    with pytest.raises(ValueError, match="more than 10,000 classes"):
        Scorecard(["macro_f1"]).update_many(answers, answers)


def test_table_history_and_report():
    y, pred, _, country = binary()
    card = Scorecard(["recall", "macro_f1"])
    card.update_many(y, pred, segment=np.char.add("<b>", country))
    card.pending, card.notes["topic"] = 1000, "A note."
    table, history = pd.DataFrame(card.table()), pl.DataFrame(card.history())
    assert len(table) == 4 * 4
    assert table.covers[0] == "the share of positive rows that were flagged"
    overall = history.filter(pl.col("segment").is_null(), metric="recall")
    assert len(overall) > 5
    assert overall["step"][-1] == 3000
    for step, value in overall.select("step", "value").rows():
        assert value == pytest.approx(skm.recall_score(y[:step], pred[:step]))
    opening = " ".join(repr(card).partition("\n\n")[0].split())
    assert opening.startswith("After 3,000 rows, recall is from 0.")
    assert "75% of the served predictions; 1,000 are not covered" in opening
    assert "A note." in card.report().caveats
    assert "&lt;b&gt;FR" in card._repr_html_()
    assert "<b>FR" not in card._repr_html_()


def test_history_stays_small():
    card, y = Scorecard(["accuracy"]), np.ones(200_000, bool)
    sizes = [1] * 300 + [100] * 200 + [5000] * 100 + [200_000] * 30
    for size in sizes:
        card.update_many(y[:size], y[:size])
    assert 100 < len(card.history()["step"]) <= 401


def test_importing_loads_no_heavy_library():
    code = (
        "import sys, riskcert; card = riskcert.Scorecard(['f1']); card.update(1, 1); repr(card); "
        "print({'river', 'sklearn', 'scipy', 'pandas', 'matplotlib', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


class Tensor:
    """Like PyTorch's: equal by value, but hashed by identity."""

    shape = ()

    def __init__(self, value):
        self.item = lambda: value


def test_single_entries_of_arrays_and_tensors_are_their_values():
    card = Scorecard(["accuracy", "brier"], classes=[0, 1, 2])
    probabilities = np.array([0.0, 0.0, 1.0])
    card.update(Tensor(2), np.array([2]), score=probabilities, segment=np.array("FR"))
    card.update_many([Tensor(2)], [Tensor(2)], score=[probabilities], segment=[Tensor("FR")])
    assert [(x.value, x.n) for x in card.lines()] == [(1, 2), (0, 2)] * 2


def test_a_masked_label_is_missing():
    with pytest.raises(ValueError, match="Row 1: The label is missing"):
        Scorecard(["accuracy"]).update_many(np.ma.array([1, 0], mask=[False, True]), [1, 0])


def test_a_segment_comes_before_a_class_of_the_same_name():
    card = Scorecard(["f1", "macro_f1"])
    card.update_many([0, 1], [0, 1], segment=[1, 2])
    assert (card["f1", 1].segment, card["f1", 0].label, card["f1", 1, 2].n) == (1, 0, 1)
    assert "f1" in card


def test_resolved_metrics_can_be_pickled():
    resolved = metrics.resolve(["f1", "macro_f1", "accuracy"])
    assert (
        Scorecard(pickle.loads(pickle.dumps(resolved))).to_dict() == Scorecard(resolved).to_dict()
    )


@pytest.mark.parametrize(
    "segment",
    [
        pd.cut(pd.Series([20, 70, 25]), [0, 50, 100]),
        pd.Series(pd.PeriodIndex(["2026-01", "2026-02", "2026-01"], freq="M")),
        pd.Series(pd.to_datetime(["2026-01-01", "2026-01-02", "2026-01-01"], utc=True)),
        np.array(["2026-01-01", "2026-01-02", "2026-01-01"], "datetime64[ns]"),
        pl.Series(["b", "a", "b"], dtype=pl.Enum(["a", "b", "c"])),
        pl.Series(["2026-01-01", "2026-01-02", "2026-01-01"]).str.to_date(),
        [("FR", 1), ("FR", 2), ("FR", 1)],
    ],
)
def test_segments_keep_the_type_that_their_column_gives(segment):
    card = Scorecard(["accuracy"])
    card.update_many([1, 1, 1], [1, 0, 1], segment=segment)
    card.update(1, 1, segment=segment[0])
    card = pickle.loads(pickle.dumps(card))
    assert [card.line("accuracy", segment=segment[i]).n for i in (0, 1)] == [3, 1]


@pytest.mark.parametrize("offset", [0, 1, -3, 1000])
@pytest.mark.parametrize("drift", [0, 3, 10])
def test_auc_is_the_usual_one_and_is_narrow_unless_the_scores_drift(drift, offset):
    generator = np.random.default_rng(0)
    y = generator.random(20_000) < 0.3
    score = 2 * y + generator.normal(size=len(y)) + np.linspace(-drift, drift, len(y))
    score = offset + score * max(offset, 1)
    card = Scorecard(["roc_auc"], frozen=True)
    card.update_many(y, score=score)
    line = card["roc_auc"]
    assert line.lower + 0.002 < line.value == pytest.approx(skm.roc_auc_score(y, score), abs=1e-3)
    assert (line.upper - line.lower > 0.02) == (drift > 0)
