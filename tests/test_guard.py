import pickle
import random
import warnings

import numpy as np
import pandas as pd
import pytest
import replays
from river import base, compose, datasets, dummy, stats
from river.datasets import synth
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_digits
from support import Echo, Sign, as_table, coin_flips, learn, logistic, same_tables

from riskcert import ReplayWarning, adapt, certify, evaluate, holdout, losses, trajectory
from riskcert.stream import fingerprints
from riskcert.stream.guard import memory

pytestmark = pytest.mark.filterwarnings("ignore::riskcert.ReplayWarning")


class Table(base.Classifier):
    """Remembers each row's last label."""

    def __init__(self):
        self.labels = {}

    def learn_one(self, x, y):
        self.labels[frozenset(x.items())] = y

    def predict_one(self, x):
        return self.labels.get(frozenset(x.items()), False)


class Tables(ClassifierMixin, BaseEstimator):
    """The same for scikit-learn, or with ``remembers=False`` a constant."""

    def __init__(self, remembers=True):
        self.remembers = remembers

    def fit(self, X, y):
        return self.partial_fit(X, y)

    def partial_fit(self, X, y, classes=None):
        self.table_ = getattr(self, "table_", None) or Table()
        for x, label in zip(X, y, strict=True) if self.remembers else ():
            self.table_.learn_one(x, label)
        return self

    def predict(self, X):
        return np.array([self.table_.predict_one(x) for x in X])


def run(host, rows, remembers=True, **options):
    if host == "river":
        model = Table() if remembers else dummy.PriorClassifier()
        return learn(certify(model, **options), rows)
    model, rows = certify(Tables(remembers), **options), list(rows)
    for at in range(0, len(rows), 25):
        model.partial_fit(*map(list, zip(*rows[at : at + 25], strict=True)))
    return model


HOSTS = pytest.mark.parametrize("host", ["river", "sklearn"])


@HOSTS
@pytest.mark.parametrize("stream", replays.HONEST)
def test_an_honest_stream_is_scored_to_its_end_and_hardly_widened(host, stream):
    rows = list(stream(random.Random(host), 4000))
    monitor = run(host, rows, remembers=False, bounds="anytime").monitor
    assert monitor.n + monitor.counts["unscored"] == len(rows)
    most = replays.WIDER.get(stream, 1.05)
    assert monitor.unguarded_upper <= monitor.upper <= most * monitor.unguarded_upper


@HOSTS
@pytest.mark.parametrize("way", replays.EPOCHS | replays.RESAMPLING)
def test_replays_of_detailed_rows_are_covered_at_every_step(host, way):
    misses = unguarded = 0
    for seed in range(2):
        for features in replays.DETAILED.values():
            r = random.Random(f"{seed} {way}")
            rows = (replays.EPOCHS | replays.RESAMPLING)[way](replays.sample(features, r), r)
            monitor = run(host, rows, bounds="anytime").monitor
            misses += monitor.history()["anytime"].min() < 0.5
            unguarded += monitor.unguarded_upper < monitor.upper or monitor.row()["new_rows"] <= 800
    assert misses <= 1
    assert unguarded >= 7


@HOSTS
@pytest.mark.parametrize("way", replays.EPOCHS)
@pytest.mark.parametrize("cells", replays.COARSE)
def test_epochs_of_coarse_rows_are_covered(host, way, cells):
    uppers = []
    for seed in range(6):
        r = random.Random(seed)
        rows = replays.EPOCHS[way](replays.sample(replays.COARSE[cells], r), r)
        monitor = run(host, rows, bounds="anytime").monitor
        uppers.append(monitor.upper)
        assert monitor.row()["new_rows"] <= 810
    assert sorted(uppers)[1] > 0.5


def test_each_column_is_the_larger_of_all_rows_and_first_visits_at_every_step():
    r = random.Random(0)
    rows = [
        ({"guess": r.random() < 0.3, "v": r.random(), "w": r.random()}, False) for _ in range(6000)
    ]
    stream = list(replays.with_buffer(rows, r, 0.5))
    seen = []
    model = learn(certify(Echo(), window=200, log=seen.append, history="all"), stream)
    known = set()
    is_new = np.array([not (id(x) in known or known.add(id(x))) for x, _ in stream])
    errors = np.array([x["guess"] for x, _ in stream], float)
    whole, first = trajectory(errors, window=200), trajectory(errors[is_new], window=200)
    history, at = model.monitor.history(), is_new.cumsum() - 1
    for column in model.monitor.bounds:
        assert (history[column] >= np.maximum(whole[column], first[column][at]) - 1e-12).all()
        # A pass that is suspected for a moment may add a third bound.
        assert (
            np.isclose(history[column], np.maximum(whole[column], first[column][at])).mean() > 0.95
        )
        np.testing.assert_allclose([row[column] for row in seen], history[column], rtol=1e-9)
    np.testing.assert_array_equal(history["new_rows"], at + 1)
    np.testing.assert_allclose(history["new_risk"], first["empirical_risk"][at])
    np.testing.assert_array_equal(history["empirical_risk"], whole["empirical_risk"])


def test_a_buffer_mixed_with_new_rows_goes_on_narrowing():
    r = random.Random(0)
    rows = replays.sample(replays.DETAILED["words"], r, 8000)
    in_turn = [
        x for at in range(50, 8000, 50) for x in rows[at : at + 50] + r.sample(rows[:at], 50)
    ]
    for stream in (list(replays.with_buffer(rows, r, 1)), in_turn):
        upper = run("river", stream, history="all").monitor.history()["anytime"]
        assert 0.5 < upper[-1] < 0.53
        assert upper[-1] - 0.5 < (upper[:1000].min() - 0.5) / 1.2


def test_there_is_one_warning_and_the_report_says_the_same():
    with pytest.warns(ReplayWarning, match=r"300 first visits.*unscored\(\)") as caught:
        model = run("river", coin_flips(300) * 4)
    assert len(caught) == 1
    report = " ".join(str(model.monitor.report()).split())
    assert "over the 300 predictions on new rows" in report[:150]
    assert "Over all 1,200 rows" in report
    assert model.monitor.lower < 0.2 < 0.5 < model.monitor.upper


def test_the_alarm_and_the_log_follow_all_rows():
    seen, broken = [], [({"guess": True, "v": 0.5}, False)] * 60
    rows = [({"guess": False, "v": i + 0.1}, False) for i in range(1000)]
    model = learn(certify(Echo(), tolerance=0.05, log=seen.append), rows + broken)
    assert 1000 < model.monitor.alarm_at < 1020
    assert [row["n"] for row in seen] == list(range(1, 1061))
    assert model.monitor.upper > 60 / 1060


@pytest.mark.parametrize("delayed", [False, True])
def test_an_id_settles_it_for_coarse_rows(delayed):
    r = random.Random(0)
    rows = replays.sample(replays.COARSE["1,000 cells"], r, 1000)
    drawn = r.choices(range(1000), k=1500)
    model = certify(Table(), delayed=delayed)
    for at in drawn:
        model.predict_one(rows[at][0], row_id=at)
        model.learn_one(*rows[at], row_id=at)
    assert model.monitor.row()["new_rows"] <= len(set(drawn))
    assert model.monitor.unguarded_upper < 0.5 < model.monitor.upper


def test_with_no_ids_the_report_gives_the_first_visits_figure():
    r = random.Random(0)
    rows = r.choices(replays.sample(replays.COARSE["100 cells"], r, 300), k=600)
    report = " ".join(str(run("river", rows).monitor.report()).split())
    assert f"from the {len({tuple(x.values()) for x, _ in rows})} first visits" in report


def test_floats_are_doubted_before_and_after_coarse_rows():
    r = random.Random(0)
    coarse = [(replays.COARSE["100 cells"](r), r.random() < 0.5) for _ in range(3000)]
    floats = r.choices(replays.sample(replays.DETAILED["floats and flags"], r, 1000), k=6000)
    for rows in (coarse + floats, floats + coarse):
        monitor = run("river", rows).monitor
        assert monitor.unguarded_upper < 0.3 < 0.5 < monitor.upper


def test_a_continuous_label_makes_coarse_rows_detailed():
    r = random.Random(0)
    rows = [({"a": r.randrange(900)}, r.random()) for _ in range(500)]
    model = certify(dummy.NoChangeClassifier())
    assert learn(model, r.choices(rows, k=1000)).monitor.row()["new_rows"] <= 500


def test_epochs_over_rows_that_are_often_blank_rest_on_the_first_epoch():
    r = random.Random(0)
    blank = {"guess": True, "v": 0.0}, False
    rows = [
        blank if r.random() < 0.4 else ({"guess": False, "v": r.random()}, False)
        for _ in range(900)
    ]
    model = learn(certify(Echo()), rows)
    learn(model, [row for row in rows if row is not blank] * 3)
    assert model.monitor.unguarded_upper < 0.2 < 0.4 < model.monitor.upper


@HOSTS
def test_unscored_rows_are_remembered_and_cost_nothing(host):
    rows, later = coin_flips(400), coin_flips(400, 1)
    model, plain = run(host, rows), run(host, rows + later)
    feed = (
        learn
        if host == "river"
        else lambda m, rows: m.partial_fit(*map(list, zip(*rows, strict=True)))
    )
    with model.unscored(), warnings.catch_warnings():
        warnings.simplefilter("error")
        feed(model, rows * 2 + coin_flips(300, 2))
    assert feed(model, later).monitor.upper == plain.monitor.upper
    feed(model, coin_flips(300, 2))
    assert model.monitor.row()["new_rows"] == plain.monitor.n == model.monitor.n - 300


def test_resume_scoring_ends_a_pass_over_rows_that_are_never_new():
    r = random.Random(0)
    rows = list(replays.exact_rule(r, 600))
    model = run("river", rows * 2, remembers=False)
    before = model.monitor.row()["new_rows"]
    assert before < 600
    model.resume_scoring()
    assert learn(model, replays.exact_rule(r, 500)).monitor.row()["new_rows"] == before + 500


def test_without_the_guard_the_report_says_so():
    monitor = run("river", coin_flips(200) * 5, guard=False).monitor
    assert monitor.upper < 0.2
    assert "guard is off" in str(monitor.report())


@pytest.mark.parametrize("features", [replays.DETAILED["words"], replays.COARSE["100 cells"]])
def test_two_wrappers_on_one_learner(features):
    learner = Table()
    first, second = certify(learner), certify(learner)
    for x, y in replays.sample(features, random.Random(0), 1500):
        first.learn_one(x, y)
        second.learn_one(x, y)
    assert second.monitor.empirical_risk == 0
    assert 0.5 < first.monitor.upper < 0.57 < second.monitor.upper


def test_a_learner_that_is_wrapped_again_is_doubted_only_on_its_old_rows():
    learner, rows = Table(), coin_flips(900)
    learn(certify(compose.Discard("id") | learner), rows[:600])
    monitor = learn(certify(compose.Discard("id") | learner), rows).monitor
    assert (monitor.n, monitor.row()["new_rows"]) == (900, 300)
    with pytest.raises(ValueError, match="not held out"):
        holdout(learner, rows)
    mixed = holdout(learner, rows[:200] + coin_flips(400, 1))
    assert mixed.n == 400
    assert mixed.upper > 0.5


def test_past_its_capacity_the_guard_weights_a_sample(monkeypatch):
    """The risk rises after the memory is full, so a sample that favoured early rows would miss."""
    monkeypatch.setattr(memory, "CAPACITY", 500)
    misses = shrunk = 0
    for seed in range(10):
        r = random.Random(seed)
        rows = [
            ({"v": r.random(), "w": r.random()}, i >= 1000 and r.random() < 0.5)
            for i in range(4000)
        ]
        model = run("river", rows + rows[1000:])
        record = model.monitor.row()
        assert record["new_rows"] < 1500
        misses += record["anytime"] < 0.375
        shrunk += abs(record["new_risk"] - 0.375) > 0.07 or record["anytime"] > 0.55
        assert model.monitor.lower < 0.375
    assert misses + shrunk <= 1
    twin = pickle.loads(pickle.dumps(model))
    same_tables(learn(twin, rows).monitor.history(), learn(model, rows).monitor.history())


class Reading:
    def __init__(self, value):
        self.value = value


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


@pytest.mark.parametrize(
    "make",
    [
        *(Reading, Slotted, str, lambda v: [v, v], lambda v: np.array([v]), lambda v: {v}),
        *(
            lambda v: {"deep": Reading([v])},
            lambda v: pd.Timestamp(2020, 1, v),
            lambda v: 2**40 + v,
        ),
        lambda v: __import__("datetime").date(2020, 1, v),
        lambda v: __import__("decimal").Decimal(v) / 7,
    ],
)
def test_a_fingerprint_is_made_from_values(make):
    kept = [{"it": make(value), "kind": "a"} for value in (1, 1, 2)]
    first, again, other = map(fingerprints.row_key, kept)
    assert first == again != other


def test_forms_of_one_row_agree():
    X = np.random.default_rng(0).normal(size=(50, 3)) * [1, 1, 0] + [0, 0, 1]
    keys = fingerprints.matrix_keys(X)
    assert len(set(keys)) == 50
    assert (
        keys
        == fingerprints.matrix_keys(X.astype("f4"))
        == fingerprints.sparse_keys(sparse.coo_array(X))
    )
    for scale in (1, 1e9):
        rows = [{"z": a * scale, "a": b, "m": True} for a, b, _ in X.tolist()]
        assert list(map(fingerprints.row_key, rows)) == fingerprints.named_keys(
            "zam", X * [scale, 1, 1]
        )
    assert fingerprints.row_key({"a": 1, "b": "x"}) == fingerprints.row_key(
        {"b": "x", "a": np.float32(1)}
    )


def coin_rows(features, n, seed=0):
    return replays.sample(features, random.Random(seed), n)


@pytest.mark.parametrize(
    "features",
    [
        lambda r: {f"z{j}": r.random() * (r.random() < 0.25) for j in range(6)},
        lambda r: {f"b{j}": int(r.random() < 0.1) for j in range(40)},
    ],
)
def test_a_few_blank_rows_do_not_make_a_table_coarse(features):
    monitor = run("river", random.Random(0).choices(coin_rows(features, 1500), k=9000)).monitor
    assert monitor.unguarded_upper < 0.3 < 0.5 < monitor.upper


def test_several_steps_on_each_coarse_row_or_batch():
    rows = coin_rows(replays.COARSE["100 cells"], 4000)
    each_row = run("river", [row for row in rows for _ in range(3)]).monitor
    each_batch = run("sklearn", [r for at in range(0, 4000, 25) for r in rows[at : at + 25] * 3])
    for monitor in (each_row, each_batch.monitor):
        assert monitor.unguarded_upper < 0.3 < 0.5 < monitor.upper < 0.56


def test_an_id_finds_a_row_that_was_scaled_anew_but_not_one_that_only_reuses_it():
    rows, scaled, reused = coin_flips(300), certify(Table()), certify(Table())
    for epoch in range(4):
        for at, (x, y) in enumerate(rows):
            scaled.learn_one({"u": x["u"] + epoch / 100}, y, row_id=at)
            reused.learn_one(*coin_flips(1, 1 + at + 300 * epoch)[0], row_id=at % 10)
    assert scaled.monitor.row()["new_rows"] == 300
    assert reused.monitor.row()["new_rows"] > 1190


def test_an_unscored_replay_of_a_row_that_waits_does_not_make_it_a_repeat():
    model, rows = certify(Table(), delayed=True), coin_flips(200)
    for x, _ in rows:
        model.predict_one(x)
    for row in rows[::-1]:
        learn(model, [row])
        with model.unscored():
            learn(model, [row])
    assert model.monitor.row()["new_rows"] == model.monitor.n == 200


def buffered(risks, extra, seed):
    """Each new row, followed by old ones on which the model is right."""
    r, known = random.Random(seed), []
    for risk in risks:
        yield {"guess": r.random() < risk, "v": r.random(), "w": r.random()}, False
        known.append(({"guess": False, "v": r.random(), "w": 2.0}, False))
        yield from r.choices(known[:20], k=extra)


@HOSTS
def test_a_buffer_does_not_drown_the_alarm(host):
    def alarm_at(risks, seed):
        rows = list(buffered(risks, 4, seed))
        if host == "river":
            return learn(certify(Echo(), tolerance=0.15), rows).monitor.alarm_at
        model = certify(Sign().fit(None, None), tolerance=0.15)
        for at in range(0, len(rows), 50):
            model.partial_fit(*as_table(rows[at : at + 50]))
        return model.monitor.alarm_at

    assert 5 * 500 < alarm_at([0.01] * 500 + [0.5] * 200, 0) < 5 * 620
    assert not any(alarm_at([0.15] * 600, seed) for seed in range(10))


def test_replays_neither_cancel_nor_dilute_what_the_gate_leaves_out():
    model, rows = certify(Echo()), [({"guess": True, "v": i / 7}, True) for i in range(500)]
    for x, y in rows:
        model.predict_one({"guess": False, "v": x["v"]})
        model.predict_one(x)
        learn(model, [(x, y)] + rows[:1] * 10)
    assert model.monitor.pending == 500
    assert model.monitor.upper < 0.05 < 0.5 < model.monitor.gate(0.1).upper


def test_no_snapshot_is_served_from_oversampled_rows():
    """The rare class has all its first visits early, so later ones would show no error."""
    r = random.Random(0)
    rows = [
        ({"guess": False, "v": r.random(), "w": r.random()}, r.random() < 0.1) for _ in range(2000)
    ]
    balanced = [row for row in rows for _ in range(9 if row[1] else 1)]
    model = learn(certify(Echo(), snapshots=True), r.sample(balanced, len(balanced)))
    assert model.best_snapshot() is None
    assert "some classes are repeated more" in " ".join(str(model.monitor.report()).split())


def test_epochs_of_coarse_rows_under_a_budget():
    rows = coin_rows(replays.COARSE["1,000 cells"], 1000) * 8
    monitor = evaluate(rows, Table(), label_budget=0.3, seed=0).monitor
    assert monitor.unguarded_upper < 0.5 < monitor.upper


def test_a_full_memory_is_no_cause_for_a_warning(monkeypatch):
    monkeypatch.setattr(memory, "CAPACITY", 500)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        report = run("river", coin_flips(6000)).monitor.report()
    assert "over these 6,000 predictions" in report.claim


def test_a_cycle_under_a_budget_is_no_second_pass():
    monitor = evaluate(
        replays.shifts(random.Random(0), 8000), Table(), label_budget=0.3, seed=0
    ).monitor
    assert monitor.upper <= 1.05 * monitor.unguarded_upper


def altered_epochs(labels, epochs=5):
    """What a scaler outside the wrapper does to a table that is read again and again."""
    values = np.random.default_rng(1).random(len(labels))
    return np.concatenate([values * (1 + e / 1e4) for e in range(epochs)]), np.tile(labels, epochs)


@pytest.mark.parametrize("size", [1, 7, 100])
@pytest.mark.parametrize("share", [0.5, 0.1])
def test_altered_rows_are_found_by_the_order_of_their_labels(size, share):
    labels = np.random.default_rng(0).random(2000) < share
    values, y = altered_epochs(labels)
    second_pass = np.arange(len(y)) >= len(labels)
    X = np.column_stack([values, y & second_pass, values[::-1]])  # by then the labels are known
    model = certify(adapt(lambda X: X[:, 1] > 0, lambda X, y: None))
    with pytest.warns(ReplayWarning):  # noqa: PT031
        for start in range(0, len(y), size):
            model.partial_fit(X[start : start + size], y[start : start + size])
    opening = np.flatnonzero(np.diff(labels))[11] + 2
    assert model.monitor.row()["new_rows"] == len(labels) + opening
    assert model.monitor.empirical_risk < share / 4 < share < model.monitor.upper


def test_an_echo_is_followed_after_saving_and_ends_with_new_rows():
    labels = np.random.default_rng(0).random(1000) < 0.5
    values, y = altered_epochs(labels, 2)
    model = certify(Table())
    for at, (value, label) in enumerate(zip(values.tolist(), y.tolist(), strict=True)):
        model = pickle.loads(pickle.dumps(model)) if at == 1500 else model
        with warnings.catch_warnings(action="ignore", category=ReplayWarning):
            model.learn_one({"u": value}, label)
    before = model.monitor.row()["new_rows"]
    assert before < 1050
    learn(model, [({"u": 2 + x["u"]}, label) for x, label in coin_flips(500)])
    assert model.monitor.row()["new_rows"] > before + 490


@pytest.mark.parametrize("cycle", [[0, 1], list(range(30)), ([0] * 16 + [1] * 8) * 5 + [0] * 48])
def test_a_natural_cycle_of_labels_is_no_echo(cycle):
    values = np.random.default_rng(0).random(3000).tolist()
    model = learn(
        certify(Table()), [({"u": u}, cycle[t % len(cycle)]) for t, u in enumerate(values)]
    )
    assert model.monitor.row()["new_rows"] == 3000


@HOSTS
@pytest.mark.parametrize("way", replays.WITHOUT_A_PASS)
@pytest.mark.parametrize("table", replays.MIDDLING)
def test_past_1024_distinct_rows_no_replay_is_taken_as_natural(host, way, table):
    r = random.Random(f"{host} {way}")
    rows = replays.WITHOUT_A_PASS[way](replays.sample(replays.MIDDLING[table], r, 2500), r)
    monitor = run(host, rows, bounds="anytime").monitor
    assert monitor.unguarded_upper < 0.5 < monitor.upper < 0.6


@pytest.mark.parametrize(("distinct", "is_doubted"), [(1024, False), (1025, True)])
def test_the_guess_ends_with_the_1025th_distinct_row(distinct, is_doubted):
    r = random.Random(0)
    cells = r.choices(range(distinct), k=15_000)
    assert len(set(cells)) == distinct
    rows = [({"a": cell % 32, "b": cell // 32}, r.random() < 0.2) for cell in cells]
    monitor = learn(certify(Table()), rows).monitor
    assert (monitor.row()["new_rows"] == distinct) == is_doubted


def test_first_visits_do_not_favour_a_rows_rarer_label():
    """Known by features and label, nearly half of the first visits would be errors."""
    r = random.Random(0)
    rows = [({"guess": False, "v": r.randrange(2000)}, r.random() < 0.1) for _ in range(30_000)]
    record = learn(certify(Echo()), rows).monitor.row()
    assert record["new_rows"] == len({x["v"] for x, _ in rows})
    assert record["new_risk"] == pytest.approx(0.1, abs=0.02)


def test_a_warm_up_that_was_not_scored_is_not_new_afterwards():
    r = random.Random(0)
    rows = replays.sample(replays.MIDDLING["3,000 cells"], r, 2500)
    model = certify(Table())
    with model.unscored():
        learn(model, rows[:2000])
    monitor = learn(model, r.choices(rows, k=5000)).monitor
    assert monitor.unguarded_upper < 0.4 < 0.5 < monitor.upper


@pytest.mark.parametrize(
    "stream",
    [
        datasets.Phishing(),
        datasets.Bananas(),
        synth.STAGGER(seed=1).take(4000),
        synth.LED(seed=1, noise_percentage=0.1).take(4000),
        synth.LED(seed=1).take(2000),
    ],
)
def test_bundled_streams_keep_their_bounds_with_no_warning(stream):
    model = certify(logistic() if isinstance(stream, datasets.base.Dataset) else Table())
    with warnings.catch_warnings(action="error"):
        monitor = learn(model, stream).monitor
        assert monitor.upper <= 1.02 * monitor.unguarded_upper


@pytest.mark.parametrize("seed", range(8))
def test_there_is_no_warning_while_a_rare_label_shows_data_to_be_coarse(seed):
    with warnings.catch_warnings(action="error"):
        rows = replays.servers_in_turn(random.Random(seed), 800)
        assert run("river", rows, remembers=False).monitor.n == 799


def test_a_panel_with_real_valued_labels_is_fresh_and_its_replay_is_not():
    r = random.Random(0)
    rows = [({"member": t % 1500}, r.random()) for t in range(6000)]
    model = learn(certify(dummy.StatisticRegressor(stats.Mean()), losses.Absolute(1)), rows)
    assert model.monitor.row()["new_rows"] == model.monitor.n
    before = model.monitor.n
    assert learn(model, r.choices(rows, k=3000)).monitor.row()["new_rows"] == before


def idle_traffic(n):
    """Four rows in five are blank and easy, for a risk of 0.02; the others err at 0.1."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(n, 2)) * (generator.random((n, 1)) < 0.2)
    return X, (X[:, 0] > 0) ^ (X.any(axis=1) & (generator.random(n) < 0.1))


@pytest.mark.parametrize("size", [1, 500])
def test_a_frozen_model_has_no_second_alarm_and_believes_new_ids(size):
    X, y = idle_traffic(5000)
    plain, named = (certify(adapt(lambda X: X[:, 0] > 0), tolerance=0.05) for _ in range(2))
    for at in range(0, len(y), size):
        rows = slice(at, at + size)
        plain.partial_fit(X[rows], y[rows])
        named.partial_fit(X[rows], y[rows], row_ids=range(at, at + size))
    assert plain.monitor.alarm_at is None
    assert named.monitor.upper == named.monitor.unguarded_upper < 0.035 < 0.1 < plain.monitor.upper
    named.partial_fit(X[:2000], y[:2000], row_ids=range(2000))
    assert named.monitor.row()["new_rows"] == 5000


def test_an_order_that_recurs_early_still_shows_altered_epochs():
    X, y = load_digits(return_X_y=True)
    model = certify(adapt(lambda X: np.zeros(len(X), int), lambda X, y: None))
    model.partial_fit(X, y)
    assert model.monitor.row()["new_rows"] == len(y)
    for epoch in range(1, 4):
        model.partial_fit(X + epoch / 100, y)
    assert model.monitor.row()["new_rows"] <= 1.15 * len(y)


def test_groups_are_not_sampled_because_their_rows_are_many(monkeypatch):
    monkeypatch.setattr(memory, "CAPACITY", 500)
    rows = [(x | {"user": at % 300}, y) for at, (x, y) in enumerate(coin_flips(3000))]
    assert run("river", rows, group="user").monitor.row()["new_rows"] == 300
