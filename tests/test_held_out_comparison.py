import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import SGDClassifier

from riskcert import PairedScorecard, adapt, certify, holdout, losses, merge
from riskcert.bounds import any_order
from riskcert.pages import sign_off

RATES = ["recall", "precision", "f1"]
COLUMNS = {name: adapt(lambda X, at=at: np.asarray(X)[:, at]) for at, name in enumerate("ab")}
"""Each model answers with its own column."""


def answers(n, seed=0, errors=(0.1, 0.25)):
    """Two models' answers, a segment and an id; and the labels."""
    random = np.random.default_rng(seed)
    y = random.random(n) < 0.4
    wrong = random.random((n, 2)) < errors
    return np.c_[y[:, None] ^ wrong, random.integers(2, size=n), np.arange(n)] * 1.0, y * 1.0


def test_each_end_of_the_difference_in_risk_is_the_bound_for_any_order_at_half_of_delta():
    X, y = answers(500)
    halved = (1.0 * (X[:, 0] != y) - (X[:, 1] != y) + 1) / 2
    sums = 500, halved.sum(), halved @ halved, 0.05
    expected = 2 * any_order.lower(*sums) - 1, 2 * any_order.upper(*sums) - 1
    assert holdout(COLUMNS, X, y, delta=0.1).interval("a", "b") == pytest.approx(expected)


def test_it_gives_the_card_of_the_predictions_whatever_the_form_or_order_of_the_rows():
    X, y = answers(2000)
    result = holdout(COLUMNS, X, y, metrics=RATES, by=2)
    card = PairedScorecard("ab", RATES)
    card.update_many(y, {"a": X[:, 0], "b": X[:, 1]}, segment=X[:, 2])
    assert result.scorecard.table() == card.table()
    assert result.best == result.verdict("b", "a") == "a"
    assert result.verdict("a", "b", "f1", segment=1, margin=0.02) == "a"
    assert result.monitor.difference("a", "b").empirical == pytest.approx(
        (X[:, 0] != y).mean() - (X[:, 1] != y).mean()
    )

    order = np.argsort(X[:, 1] != y)
    rows = ((dict(enumerate(x)), label) for x, label in zip(X[order], y[order], strict=True))
    with pytest.warns(UserWarning, match="groups=") as caught:
        other = holdout(COLUMNS, rows, metrics=RATES, by=2)
    assert len(caught) == 1
    assert other.interval("a", "b") == pytest.approx(result.interval("a", "b"))
    assert other.interval("a", "b", "f1") == result.interval("a", "b", "f1")
    assert other.best == "a"


def test_it_prints_is_saved_and_signed_off_and_takes_no_more_rows():
    result = holdout(COLUMNS, *answers(500), metrics=["recall"])
    assert str(result).count("these models' own") == 2
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
    assert "recall" in sign_off(result, verdicts=[result.verdict("a", "b", "recall").decision])
    with pytest.raises(ValueError, match="read-only"):
        result.monitor.update([0, 1])
    with pytest.raises(ValueError, match="read-only"):
        result.scorecard.update(1, {"a": 1, "b": 1})
    with pytest.raises(ValueError, match="held-out"):
        merge([result.scorecard])


@pytest.mark.filterwarnings("ignore:These rows' losses come in runs")
def test_with_groups_equal_models_seldom_get_a_winner_and_without_they_often_do():
    groups = np.repeat(np.arange(60), 25)
    winners = np.zeros(2)
    for seed in range(25):
        random = np.random.default_rng(seed)
        X, y = answers(1500, seed, errors=random.beta(0.3, 0.9, (60, 2))[groups])
        for at, given in enumerate([groups, None]):
            result = holdout(COLUMNS, X, y, metrics=RATES, groups=given, delta=0.1, guard=False)
            winners[at] += any([result.best, *map(result.scorecard.best, RATES)])
    assert winners[0] <= 0.1 * 25 < winners[1] / 2


def test_groups_weigh_equally_and_a_better_model_still_wins():
    X, y = answers(4000)
    groups = np.minimum(np.random.default_rng(0).integers(1500, size=4000), 800)
    result = holdout(COLUMNS, X, y, metrics=RATES, groups=groups)
    rows = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "group": groups})

    def mean(values, chosen):
        return values[chosen].groupby(rows.group).mean().mean()

    everywhere = rows.y >= 0
    risks = [mean(rows[name] != rows.y, everywhere) for name in "ab"]
    assert result.monitor.difference("a", "b").empirical == pytest.approx(risks[0] - risks[1])
    jaccard = mean(rows.a * rows.y, rows.a + rows.y > 0)
    expected = {
        "recall": mean(rows.a, rows.y == 1),
        "precision": mean(rows.y, rows.a == 1),
        "f1": 2 * jaccard / (1 + jaccard),
    }
    for metric, value in expected.items():
        line = result.scorecard.difference("a", "b", metric)
        assert (line.first_value, line.verdict) == (pytest.approx(value), "a")
    assert result.best == "a"
    assert str(result).count(f"{len(set(groups))} groups scored") == 2


@pytest.mark.filterwarnings("ignore:These rows' losses come in runs")
def test_rows_that_one_model_has_learned_do_not_make_it_win():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(500, 400)), random.integers(2, size=500)
    learner = certify(SGDClassifier(random_state=0), epochs=20).fit(X[:240], y[:240])
    both = {"coin": adapt(lambda X: (X[:, 0] > 0) * 1), "learner": learner}
    assert holdout(both, X, y, guard=False).best == "learner"
    result = holdout(both, X, y, metrics=["f1"])
    for each in result, pickle.loads(pickle.dumps(result)):
        assert (each.best, each.scorecard.best("f1")) == (None, None)
        assert "260" in str(each)
    with pytest.raises(ValueError, match="not held out"):
        holdout(both, X[:240], y[:240])


@pytest.mark.parametrize("groups", [None, np.arange(2000) // 2])
def test_a_cap_does_not_make_the_worse_model_win(groups):
    X = np.random.default_rng(0).random((2000, 1))
    wild, steady = adapt(lambda X: 1000.0 * (X[:, 0] < 0.1)), adapt(lambda X: X[:, 0] * 0 + 1)
    both = {"wild": wild, "steady": steady}
    result = holdout(both, X, np.zeros(2000), loss=losses.Absolute(2), groups=groups)
    difference = result.monitor.difference("wild", "steady")
    assert (difference.upper < 0, result.best) == (True, None)
    assert difference.empirical + difference.excess == pytest.approx(1000 * (X < 0.1).mean() - 1)


def test_a_wrappers_own_options_serve_every_model():
    first = certify(COLUMNS["a"], delta=0.01, metrics=["recall", "macro_f1"], by=2)
    card = holdout({"a": first, "b": COLUMNS["b"]}, *answers(100)).scorecard
    assert (card.delta, card.metrics, len(card.segments)) == (0.01, ["recall"], 2)


def test_what_it_cannot_do_is_refused_by_name():
    X, y = answers(100)
    with pytest.raises(ValueError, match="two or more"):
        holdout({"a": COLUMNS["a"]}, X, y)
    with pytest.raises(ValueError, match="on macro_f1"):
        holdout(COLUMNS, X, y, metrics=["macro_f1"])
    with pytest.raises(ValueError, match="metrics="):
        holdout(COLUMNS, X, y).verdict("a", "b", "f1")
    with pytest.raises(ValueError, match="by segment"):
        holdout(COLUMNS, X, y).verdict("a", "b", segment=1)
