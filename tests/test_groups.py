"""Many rows for each user: the bounds must hold for a new one."""

import pickle

import numpy as np
import pandas as pd
import pytest

from riskcert import Comparison, adapt, certify, certify_log, holdout, losses, merge
from riskcert.bounds import counts
from riskcert.metrics import Quantile

USERS, EACH = 60, 50
RISK = 0.2  # a fifth of the users are always got wrong, and the others never


def says_yes(X):
    return np.ones(len(X), bool)


def says_no(X):
    return ~says_yes(X)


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


@pytest.mark.parametrize("each", [1, 2])
def test_groups_that_are_in_every_merged_part_count_once(each):
    """The same users come back on five days, so the days together show no more than one does."""
    X = pd.DataFrame({"user": np.repeat(np.arange(-USERS, 0), each)})
    X["noise"] = np.random.default_rng(0).random(len(X))
    y = X.user.to_numpy() % 5 > 0
    options = {"group": "user", "metrics": ["accuracy"], "history": False}
    days = [certify(adapt(says_yes), **options).partial_fit(X, y) for _ in range(5)]
    races = [Comparison({"a": adapt(says_yes), "b": adapt(says_no)}, **options) for _ in days]
    for race in races:
        race.partial_fit(X, y)

    def merged(parts, name):
        halves = [merge(getattr(part, name) for part in half) for half in (parts[:2], parts[2:])]
        return pickle.loads(pickle.dumps(merge(halves)))

    monitor = merged(days, "monitor")
    assert monitor.upper == pytest.approx(counts.upper(USERS, USERS * RISK, 0.05))
    assert f"the {USERS} predictions" in monitor.report().claim
    line, alone = merged(days, "scorecard")["accuracy"], days[0].scorecard["accuracy"]
    assert (line.lower, line.upper) == pytest.approx((alone.lower, alone.upper))
    for name, question in ("monitor", ("a", "b")), ("scorecard", ("a", "b", "accuracy")):
        expected = merge([getattr(races[0], name)])
        assert merged(races, name).interval(*question) == pytest.approx(
            expected.interval(*question)
        )


@pytest.mark.parametrize("frozen", [False, True])
def test_the_monitors_of_grouped_logs_are_not_merged(frozen):
    log = pd.DataFrame({"user": np.arange(200) % 20, "loss": np.arange(200) % 3 == 0})
    days = [certify_log(log, group="user", frozen=frozen) for _ in range(2)]
    with pytest.raises(ValueError, match="group may have rows in several parts"):
        merge(day.monitor for day in days)


@pytest.mark.parametrize("parts", range(2, 8))
def test_a_merge_of_uneven_grouped_parts_is_saved_and_about_as_wide_as_one(parts):
    cards = []
    for seed in range(parts):
        random = np.random.default_rng(seed)
        X = pd.DataFrame({"user": -random.integers(1, 300, 400), "z": random.random(400)})
        X["side"] = X.user % 2
        model = certify(
            adapt(lambda X: X["z"].to_numpy()),
            group="user",
            by="side",
            loss=losses.Absolute(1),
            metrics=["mae", Quantile(0.5)],
        )
        cards.append(model.partial_fit(X, X.z + random.uniform(0, 0.8, 400)).scorecard)
    table = pd.DataFrame(pickle.loads(pickle.dumps(merge(cards))).table())
    alone = pd.DataFrame(merge(cards[:1]).table())
    assert ((table.lower < 0.4) & (table.upper > 0.4)).all()
    assert (table.upper - table.lower).tolist() == pytest.approx(alone.upper - alone.lower, rel=0.3)
