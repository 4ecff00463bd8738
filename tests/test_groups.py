"""Many rows for each user: the bounds must hold for a new one."""

import numpy as np
import pandas as pd
import pytest

from riskcert import adapt, certify, holdout

USERS, EACH = 60, 50
RISK = 0.2  # a fifth of the users are always got wrong, and the others never


def says_yes(X):
    return np.ones(len(X), bool)


def table(seed):
    random = np.random.default_rng(seed)
    user = random.permutation(np.repeat(np.arange(USERS), EACH))
    is_easy = random.random(USERS) >= RISK
    return pd.DataFrame({"user": user, "noise": random.random(len(user))}), is_easy[user]


def test_holdout_covers_a_new_group_where_rows_alone_do_not():
    grouped = ungrouped = lines = 0
    for seed in range(60):
        X, y = table(seed)
        result = holdout(adapt(says_yes), X, y, groups=X.user, metrics=["accuracy"], seed=seed)
        grouped += result.upper < RISK
        lines += result["accuracy"].lower > 1 - RISK
        ungrouped += holdout(adapt(says_yes), X, y).upper < RISK
        assert result.upper < 1 - y.mean() + 0.2
    assert max(grouped, lines) <= 3 < 15 < ungrouped
    assert (result.n, "groups weigh equally" in result.covers) == (USERS, True)


def test_groups_weigh_equally():
    y = np.r_[np.zeros(90, bool), np.ones(10, bool)]
    groups = ["large"] * 90 + list(range(10))
    result = holdout(adapt(says_yes), np.arange(100.0)[:, None], y, groups=groups)
    assert result.empirical_risk == pytest.approx(1 / 11)


def test_a_stream_is_bounded_by_each_groups_first_row():
    misses = 0
    for seed in range(40):
        X, y = table(seed)
        model = certify(adapt(says_yes), group="user", metrics=["accuracy"]).partial_fit(X, y)
        misses += model.monitor.history()["anytime"].min() < RISK
        assert model.monitor.row()["new_rows"] == USERS
        assert model.scorecard["accuracy"].lower < 1 - RISK + 0.1
    assert misses <= 2
    assert "group" in model.monitor.report().claim


def test_runs_of_losses_name_groups():
    X, y = table(0)
    order = np.argsort(X.user.to_numpy())
    with pytest.warns(UserWarning, match="groups="):
        holdout(adapt(says_yes), X.iloc[order], y[order])


def test_groups_that_a_learner_has_met_are_not_held_out():
    X, y = table(0)
    model = certify(adapt(says_yes, lambda X, y: None), group="user")
    model.partial_fit(X[:1500], y[:1500])
    for rows, options in ((slice(1500, None), {}), (slice(1500), {"groups": range(1500)})):
        with pytest.raises(ValueError, match="not held out"):
            holdout(model, X[rows], y[rows], **options)
    others = X[1500:].assign(user=X.user[1500:] + USERS)
    assert holdout(model, others, y[1500:]).n == USERS


@pytest.mark.parametrize(("groups", "fault"), [([1, None], "missing"), ([1], "one value for each")])
def test_every_row_needs_a_group(groups, fault):
    with pytest.raises(ValueError, match=fault):
        holdout(adapt(says_yes), np.eye(2), [True, True], groups=groups)
