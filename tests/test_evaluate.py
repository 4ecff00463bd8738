import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import datasets, naive_bayes
from river.datasets import synth
from scipy import sparse
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import MultinomialNB
from support import Either, as_table, coin_flips, learn, logistic

from riskcert import certify, evaluate

ROWS = list(datasets.Phishing())[:640]
X, Y = as_table(ROWS)
TABLES = [
    (X, Y),
    (pd.DataFrame(X), pd.Series(Y)),
    (pl.DataFrame(X), pl.Series(Y)),
    (X.tolist(), Y.tolist()),
]


@pytest.mark.parametrize("stream", [ROWS, tuple(ROWS), *TABLES])
@pytest.mark.parametrize("host", ["river", "sklearn"])
def test_it_equals_the_loop_written_by_hand(host, stream):
    expected = Either(host).learn(ROWS, 32).monitor.row()
    result = evaluate(stream, Either(host).model)
    assert (result.monitor.row(), result.rows, result.reached) == (expected, 640, False)


def test_batches_and_sparse_input():
    batches = [(X[i : i + 64], Y[i : i + 64]) for i in range(0, 640, 64)]
    expected = evaluate(batches, MultinomialNB()).monitor.row()
    assert expected["n"] == 576
    assert (
        evaluate((sparse.coo_matrix(X), Y), MultinomialNB(), batch_size=64).monitor.row()
        == expected
    )
    for stream in (ROWS, *TABLES):
        row = evaluate(stream, naive_bayes.MultinomialNB(), batch_size=64).monitor.row()
        assert row == pytest.approx(expected)
    late = [
        evaluate(table, MultinomialNB(), delay=50).monitor.row()
        for table in (ROWS, (sparse.csr_matrix(X), Y))
    ]
    assert late[0] == late[1] != expected


def test_it_stops_at_the_first_step_that_certifies_the_target():
    stream = iter(synth.SEA(seed=1))
    result = evaluate(stream, logistic(), stop_at=0.1)
    upper = result.monitor.history()["anytime"]
    assert result.reached
    assert upper[-1] <= 0.1 < upper[:-1].min()
    assert next(stream) == list(synth.SEA(seed=1).take(result.rows + 1))[-1]


def test_other_stopping_rules():
    recent = evaluate(synth.SEA(seed=1), logistic(), window=500, stop_at=0.06, stop_on="recent")
    assert recent.report()["recent"].upper <= 0.06
    alarm = evaluate(coin_flips(500), logistic(), tolerance=0.2, stop_on="alarm")
    assert alarm.rows == alarm.monitor.alarm_at
    assert evaluate(synth.SEA(seed=1), SGDClassifier(), max_rows=100).rows == 100


def test_weights_and_a_model_that_goes_on():
    weighted = [(x, y, {"w": 1 + 3 * y}) for x, y in ROWS]
    by_hand = SGDClassifier(random_state=0).partial_fit(X, Y, [False, True], 1 + 3 * Y)
    result = evaluate(weighted, SGDClassifier(random_state=0), batch_size=640)
    np.testing.assert_array_equal(result.model.estimator_.coef_, by_hand.coef_)
    assert evaluate(ROWS[300:], learn(certify(logistic()), ROWS[:300])).monitor.n == 640


def test_the_bar_shows_the_live_bound(capsys):
    evaluate(synth.SEA(seed=1), logistic(), max_rows=50, progress=True)
    assert "risk at most" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("stream", "model", "options", "message"),
    [
        (ROWS, logistic(), {"stop_at": 0.1, "stop_on": "hoeffding"}, "holds at all steps"),
        (ROWS, logistic(), {"stop_at": 0.1, "stop_on": "snapshot"}, "snapshots=True"),
        (ROWS, certify(logistic()), {"delta": 0.1}, "already wrapped"),
        (ROWS, certify(logistic()), {"delay": 5}, "delayed=True"),
        (iter(ROWS), SGDClassifier(), {}, "classes="),
        ([({"a": 1}, 0), ({"b": 1}, 1)], SGDClassifier(), {}, "same numeric features"),
        (ROWS, logistic(), {"stop_at": 5}, "at most 1"),
        (logistic(), ROWS, {}, "stream first"),
        (datasets.Phishing, logistic(), {}, "not its class"),
        ([1, 2, 3], logistic(), {}, "first item"),
        ((X, Y[:5]), SGDClassifier(), {}, "640 rows but y has 5"),
    ],
)
def test_mistakes_are_named(stream, model, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        evaluate(stream, model, **options)
