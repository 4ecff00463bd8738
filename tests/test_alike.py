"""Like calls take like options, and an error names the call that the user made."""

import warnings
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from river import datasets
from river.linear_model import LogisticRegression

import riskcert
from riskcert import Comparison, PairedMonitor, PairedScorecard, RiskMonitor, Scorecard, certify
from riskcert.experiments import compare

MODEL = LogisticRegression()
MODELS = {"a": MODEL, "b": MODEL}
ROWS = datasets.Phishing()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: certify(MODEL, detla=1), "certify has no option detla=; did you mean delta="),
        (lambda: Comparison(MODELS, detla=1), "Comparison has no option detla="),
        (lambda: riskcert.evaluate(ROWS, MODEL, stopat=1), "evaluate has no .* mean stop_at="),
        (lambda: riskcert.evaluate(MODEL, ROWS), "Expected a model but got data"),
        (lambda: certify(MODEL, None, 0.1, (0, 1)), "certify takes a model, a loss and delta"),
        (lambda: certify(MODEL, "brier", loss="brier"), "certify was given loss both"),
        (lambda: compare(MODEL, "phishing"), "Give learners by name"),
        (lambda: RiskMonitor(window=0), r"window must be .* got 0\.$"),
    ],
)
def test_an_error_is_in_the_users_own_terms(call, message):
    with pytest.raises((TypeError, ValueError), match=f"^{message}"):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: Scorecard(["f1"], 0.95),
        lambda: PairedScorecard(["a", "b"], ["f1"], 0.95),
        lambda: riskcert.holdout(MODEL, ROWS.take(50), delta=0.95),
        lambda: Comparison(MODELS, delta=0.95, metrics="f1"),
        lambda: compare(streams="steady", seeds=2, n=20, delta=0.95),
    ],
)
def test_a_confidence_given_as_delta_gets_one_warning_at_the_users_line(call):
    with warnings.catch_warnings(record=True, action="default") as caught:
        call()
    assert [each.filename for each in caught if "Did you mean 0.05" in str(each.message)] == [
        __file__
    ]


def test_history_can_be_left_out_everywhere():
    log = pd.DataFrame({"y": [0, 1] * 50, "p": [0, 1, 1, 1] * 25})
    summary = riskcert.certify_log(log, label="y", prediction="p", metrics="f1", history=False)
    race = riskcert.evaluate(ROWS.take(50), MODELS, history=False).monitor
    assert race.interval("a", "b") == riskcert.evaluate(ROWS.take(50), MODELS).monitor.interval(
        "a", "b"
    )
    assert [
        len(each.history()["n"]) <= 1 for each in (summary.monitor, summary.scorecard, race)
    ] == [True] * 3


@pytest.mark.parametrize("name", ["time", "times"])
def test_a_batch_takes_its_times_by_either_name(name):
    days = {name: pd.date_range("2025", periods=100)}
    card = Scorecard(["recall"], window=timedelta(days=200))
    card.update_many([1] * 100, [1] * 100, **days)
    monitor = RiskMonitor(window=timedelta(days=200))
    monitor.update_many([0] * 100, **days)
    assert card.recent.n == monitor.n == 100


def test_a_segment_of_numpy_values_is_named_plainly():
    card = Scorecard(["recall"])
    segments = list(zip(np.array(["FR", "BR"] * 50), np.ones(100, int), strict=True))
    card.update_many([1] * 100, [1] * 100, segment=segments)
    assert list(map(str, card.segments)) == ["('FR', 1)", "('BR', 1)"]
    assert "('BR', 1)" in riskcert.plot(card, Figure().subplots(), segment=("BR", 1)).get_title(
        "left"
    )


def test_paired_results_print_and_have_pages():
    paired = PairedMonitor(["a", "b"])
    paired.update_many([[0, 1]] * 100)
    card = PairedScorecard(["a", "b"], ["recall"])
    card.update_many([1] * 100, {"a": [1] * 100, "b": [0] * 100})
    assert repr(paired) == "PairedMonitor(['a', 'b'], n=100, delta=0.05)"
    assert repr(Comparison(MODELS)) == "Comparison(['a', 'b'], n=0)"
    assert "Passed" in paired.report().to_html(verdicts=[paired.verdict("a", "b").decision])
    assert "Not passed" in card.report().to_html(
        verdicts=[card.verdict("b", "a", "recall").decision]
    )


def test_a_page_draws_the_alarm_at_the_row_that_it_states(monkeypatch):
    labels = []
    monkeypatch.setattr("riskcert.plots.risk.mark_alarm", lambda ax, row, label: labels.append(row))
    monitor = RiskMonitor(tolerance=0.1, history=200)
    monitor.update_many([0] * 5000 + [1] * 5000)
    monitor.report().to_html()
    assert monitor.alarm_at not in monitor.history()["n"]
    assert labels == [monitor.alarm_at]
