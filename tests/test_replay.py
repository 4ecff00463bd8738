import pickle
import random
import warnings

import numpy as np
import pandas as pd
import pytest
from river import datasets, dummy
from river.datasets import synth
from scipy import sparse
from sklearn.naive_bayes import BernoulliNB
from support import Either, as_table, coin_flips, learn, logistic, nearest_neighbour

from riskcert import ReplayWarning, certify, evaluate, holdout
from riskcert.hosts import learner_of
from riskcert.scoring.fingerprints import matrix_keys
from riskcert.scoring.replay import ReplayGuard

PHISHING = list(datasets.Phishing())
HOSTS = pytest.mark.parametrize("host", ["river", "sklearn"])


def shuffled(rows, seed=0):
    return random.Random(seed).sample(rows, len(rows))


def mixed(old, new, share):
    chooser = random.Random(0)
    return [chooser.choice(old) if chooser.random() < share else row for row in new]


def test_five_passes_of_one_nearest_neighbour():
    rows = coin_flips(200)
    unguarded = learn(certify(nearest_neighbour(), guard=False), rows * 5)
    assert unguarded.monitor.upper < 0.15
    assert "guard is off" in str(unguarded.monitor.report())
    for later in (rows * 4, [row for seed in range(4) for row in shuffled(rows, seed)]):
        model = learn(certify(nearest_neighbour()), rows)
        first, lowest = model.monitor.row(), 1
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for x, y in later:
                model.learn_one(x, y)
                lowest = min(lowest, model.monitor.upper)
        assert [w.category for w in caught] == [ReplayWarning]
        assert lowest > first["anytime"] - 0.02
        assert model.monitor.row() == first
        assert model.monitor.counts == {"unscored": 801}
        assert "replay" in str(model.monitor.report())


@pytest.mark.parametrize(
    "stream",
    [
        PHISHING,
        [(x, y["c-class-flares"]) for x, y in datasets.SolarFlare()],
        datasets.ImageSegments(),
        synth.STAGGER(seed=1).take(100_000),
        synth.LED(seed=1, noise_percentage=0.1).take(100_000),
        [row for concept in range(3) for row in synth.STAGGER(concept, seed=concept).take(3000)],
        [({"a": 1}, True)] * 2000,
    ],
)
def test_an_honest_pass_loses_no_row(stream):
    assert learn(certify(dummy.NoChangeClassifier()), stream).monitor.counts == {"unscored": 1}


@HOSTS
@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        (PHISHING, PHISHING, 1.0),
        (PHISHING, shuffled(PHISHING), 0.8),
        (list(synth.STAGGER(seed=1).take(1000)), None, 1.0),
        (coin_flips(40), shuffled(coin_flips(40)), 1.0),
        (coin_flips(1000), coin_flips(1000)[500:], 1.0),
        (coin_flips(1000), mixed(coin_flips(1000), coin_flips(500, 1), 0.5), 0.9),
        (coin_flips(200), mixed(coin_flips(200), coin_flips(3000, 1), 0.1), 0.0),
    ],
)
def test_a_second_pass_is_undone(host, first, second, kept):
    run = Either(host).learn(first)
    n, history = run.monitor.n, run.monitor.history()
    with pytest.warns(ReplayWarning):
        run.learn(second or first)
    assert kept * n <= run.monitor.n <= n
    np.testing.assert_array_equal(
        run.monitor.history()["anytime"], history["anytime"][: run.monitor.n]
    )
    assert run.monitor.n + run.monitor.counts["unscored"] == len(first) + len(second or first)


def first_find(keys, size):
    guard, keys = ReplayGuard(), np.array(keys, np.uint64)
    finds = (guard.see_many(keys[at : at + size], at) for at in range(0, len(keys), size))
    return next((found for found in finds if found is not None), None), guard


@pytest.mark.parametrize("size", [7, 1000])
def test_long_streams_are_watched_in_bounded_memory(size):
    chooser = random.Random(0)
    keys = [chooser.getrandbits(64) for _ in range(300_000)]
    found, guard = first_find(keys, size)
    assert found is None
    assert len(pickle.dumps(guard)) < 400_000
    assert 299_000 < first_find(keys + shuffled(keys)[:5000], size)[0] <= 300_000
    assert 299_000 < first_find(keys + keys[-64:] * 20, size)[0] <= 300_000


@pytest.mark.parametrize("replays", [1, 4, 32])
def test_a_replay_buffer_from_the_first_row_is_found(replays):
    chooser, seen, keys = random.Random(0), [], []
    for _ in range(600):
        seen.append(chooser.getrandbits(64))
        keys += [seen[-1], *chooser.choices(seen, k=replays)]
    assert first_find(keys, 1)[0] == 0


def test_exchangeable_streams_with_many_repeats_raise_no_alarm():
    for seed in range(30):
        draws = np.random.default_rng(seed).zipf(1.1 + seed / 20, 5000)
        assert first_find(matrix_keys(np.c_[draws]), 100)[0] is None


@HOSTS
def test_unscored_epochs_do_not_stop_scoring_but_are_remembered(host):
    warm_up, rows, more = coin_flips(200, 1), coin_flips(200, 2), coin_flips(200, 3)
    run = Either(host)
    with run.model.unscored():
        for seed in range(3):
            run.learn(shuffled(warm_up, seed))
    run.learn(rows)
    with run.model.unscored():
        run.learn(rows * 2)
    assert run.learn(more).monitor.n == 400
    with pytest.warns(ReplayWarning):
        run.learn(shuffled(warm_up, 9))
    assert run.monitor.n == 400


def test_unscored_pretraining_on_data_with_repeats_raises_no_alarm():
    model = certify(logistic())
    with model.unscored():
        learn(model, PHISHING[:600] * 3)
    assert learn(model, PHISHING[600:]).monitor.n == 650


@HOSTS
def test_scoring_resumes_only_on_request_and_is_still_guarded(host):
    rows, run = coin_flips(300), Either(host)
    with pytest.warns(ReplayWarning):
        run.learn(rows * 2 + coin_flips(100, 1))
    n = run.monitor.n
    run.model.resume_scoring()
    assert run.learn(coin_flips(100, 2)).monitor.n == n + 100
    with pytest.warns(ReplayWarning):
        run.learn(shuffled(rows))
    assert run.monitor.n == n + 100


def test_resampling_cannot_be_told_from_coarse_data_so_the_report_says_what_is_covered():
    rows = random.Random(0).choices(coin_flips(200), k=2000)
    text = " ".join(str(learn(certify(logistic()), rows).monitor.report()).split())
    assert "About 90% of the rows repeat" in text
    assert "repeat" not in str(learn(certify(logistic()), coin_flips(200)).monitor.report())


@HOSTS
def test_wrapping_a_learner_again_does_not_forget_its_rows(host):
    rows = coin_flips(300)
    learner = learner_of(Either(host).learn(rows).model)
    with pytest.raises(ValueError, match="not held out"):
        holdout(learner, *as_table(rows)) if host == "sklearn" else holdout(learner, rows)
    assert evaluate(coin_flips(96, 1), learner).monitor.n == 96
    for model in ({"trained": learner, "fresh": logistic()}, learner):
        with pytest.warns(ReplayWarning):
            assert evaluate(shuffled(rows), model).monitor.n == 0


def test_a_row_is_known_again_in_another_form():
    model = learn(certify(logistic()), PHISHING)
    frame = pd.DataFrame([x for x, _ in PHISHING])
    with pytest.warns(ReplayWarning):
        model.learn_many(frame[frame.columns[::-1]], pd.Series([int(y) for _, y in PHISHING]))
    X, y = as_table(PHISHING)
    for form in (sparse.coo_matrix, pd.DataFrame, np.asfortranarray):
        model = certify(BernoulliNB()).partial_fit(X, y, classes=[False, True])
        with pytest.warns(ReplayWarning):
            model.partial_fit(form(X), y)
        assert model.monitor_.n == 0


def test_keys_tell_binary_rows_apart():
    rows = np.arange(2**16)[:, None] >> np.arange(16) & 1
    assert len(set(matrix_keys(rows).tolist())) == 2**16
