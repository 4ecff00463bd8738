import copy
import json
import math
import multiprocessing
import pickle
import sys

import numpy as np
import pytest

from riskcert.bounds import Anytime, Stats, weighted_loss
from riskcert.stream.budget import LabelBudget


def calibrated(n, seed=0, sharpness=20):
    random = np.random.default_rng(seed)
    confidences = 1 - random.random(n) ** sharpness / 2
    return confidences, 1.0 * (random.random(n) > confidences)


def play(budget, confidences, losses, size=500):
    answers = []
    for start in range(0, len(losses), size):
        some, theirs = confidences[start : start + size], losses[start : start + size]
        answers.append(budget.ask_many(some))
        for label in zip(some[answers[-1][2]], theirs[answers[-1][2]], strict=True):
            budget.observe(*label)
    return tuple(map(np.concatenate, zip(*answers, strict=True)))


@pytest.mark.parametrize("share", [0.01, 0.3, 1])
def test_rows_and_batches_get_the_same_answers(share):
    confidences, losses = calibrated(20_000)
    confidences[::7], confidences[9000:9800] = np.nan, 0.5
    batched, single, answers = LabelBudget(share, 1), LabelBudget(share, 1), []
    for start in range(0, 20_000, 500):
        part = range(start, start + 500)
        answers += [
            single.ask(None if k % 14 == 0 and np.isnan(confidences[k]) else confidences[k].item())
            for k in part
        ]
        for k in part:
            if answers[k][2]:
                single.observe(confidences[k], losses[k])
    np.testing.assert_array_equal(np.transpose(answers), play(batched, confidences, losses))
    assert single.to_state() == batched.to_state()


DRIFTS = {
    "none": lambda c: c,
    "all doubtful from halfway": lambda c: np.where(np.arange(len(c)) < len(c) / 2, c, 0.55),
    "all confident from halfway": lambda c: np.where(np.arange(len(c)) < len(c) / 2, c, 1.0),
    "bursts": lambda c: np.where(np.arange(len(c)) % 9000 > 8000, 0.55, 0.9999),
    "sorted": np.sort,
    "no confidence at times": lambda c: np.where(np.arange(len(c)) % 5000 < 2000, np.nan, c),
}


@pytest.mark.parametrize("share", [0.01, 0.05, 0.5])
@pytest.mark.parametrize("drift", DRIFTS)
def test_it_keeps_to_the_budget_at_every_step(drift, share):
    confidences = DRIFTS[drift](calibrated(100_000)[0])
    losses = 1.0 * (np.random.default_rng(1).random(100_000) > confidences)
    budget = LabelBudget(share, 0)
    probabilities, guesses, wanted = play(budget, confidences, losses)
    due = share * np.arange(1, 100_001)
    assert (wanted.cumsum() <= due + 3 * np.sqrt(due) + 3).all()
    assert (wanted.cumsum() >= 0.9 * due - 3 * np.sqrt(due)).all()
    assert budget.asked == wanted.sum() == pytest.approx(due[-1], rel=0.05)
    assert budget.min_probability <= probabilities.min() <= probabilities.max() <= 1
    assert 0 <= guesses.min() <= guesses.max() <= 1


def test_the_coins_have_the_stated_probabilities():
    probabilities, _, wanted = play(LabelBudget(0.1, 0), *calibrated(200_000))
    for rows in np.array_split(np.argsort(probabilities, kind="stable"), 20):
        p = probabilities[rows]
        assert abs(wanted[rows].sum() - p.sum()) < 3.5 * math.sqrt((p * (1 - p)).sum())


def test_without_confidence_sampling_is_uniform():
    losses = calibrated(20_000, sharpness=1)[1]
    probabilities, guesses, _ = play(LabelBudget(0.05, 0), np.full(20_000, np.nan), losses)
    assert (probabilities == 0.05).all()
    assert guesses[-1] == pytest.approx(0.25, abs=0.04)


def test_a_full_budget_labels_every_row():
    assert (play(LabelBudget(1), *calibrated(5000))[0] == 1).all()


@pytest.mark.parametrize(("sharpness", "perfect", "saving"), [(20, False, 2.0), (20, True, 0.85)])
def test_it_needs_fewer_labels_than_uniform_sampling(sharpness, perfect, saving):
    confidences, losses = calibrated(80_000, sharpness=sharpness)
    losses *= not perfect
    budget = LabelBudget(0.05, 0)
    probabilities, guesses, wanted = play(budget, confidences, losses)
    values = np.where(wanted, weighted_loss(losses, probabilities, guesses), guesses)

    def margin(bound, values, least=None):
        state = bound.scan(bound.start(), values)[0]
        return bound.upper(Stats(len(values), 0.0, state=state, least_probability=least), 0.05)

    uniform = margin(Anytime(), losses[: int(saving * budget.asked)])
    assert margin(budget.bound, values, probabilities.min()) < uniform


COPIES = {
    "json": lambda budget: LabelBudget.from_state(json.loads(json.dumps(budget.to_state()))),
    "pickle": lambda budget: pickle.loads(pickle.dumps(budget)),
    "deepcopy": copy.deepcopy,
}


@pytest.mark.parametrize("copied", COPIES.values(), ids=COPIES)
def test_a_seed_repeats_across_a_save_and_no_seed_never_does(copied):
    for seed in (7, None):
        budget = LabelBudget(0.2, seed)
        play(budget, *calibrated(3333))
        runs = [play(b, *calibrated(3000, 1)) for b in (copied(budget), copied(budget), budget)]
        for first, second in ((0, 1), (0, 2)):
            assert np.array_equal(runs[first], runs[second]) == (seed is not None)
            assert runs[first][0][0] == runs[second][0][0]


@pytest.mark.skipif(sys.platform == "win32", reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_draw_their_own_coins():
    budget, context = LabelBudget(0.5), multiprocessing.get_context("fork")
    budget.ask(None)
    results = context.SimpleQueue()

    def work():
        results.put(tuple(budget.ask(None)[2] for _ in range(100)))

    for worker in [context.Process(target=work) for _ in range(2)]:
        worker.start()
        worker.join()
    work()
    assert len({results.get() for _ in range(3)}) == 3


def test_coins_differ_from_data_drawn_with_the_same_seed():
    wanted = LabelBudget(0.5, 0).ask_many(np.full(4000, np.nan))[2]
    assert (wanted == (np.random.default_rng(0).random(4000) < 0.5)).mean() < 0.55


@pytest.mark.parametrize("share", [0, -1, 5, math.nan, "0.1", None])
def test_a_bad_share_is_refused(share):
    with pytest.raises(ValueError, match="label_budget must be the share of rows"):
        LabelBudget(share)


def test_a_bad_seed_or_loss_is_refused_and_nothing_changes():
    with pytest.raises(ValueError, match="seed must be None or a whole number"):
        LabelBudget(0.1, seed=1.5)
    budget = LabelBudget(0.1)
    before = budget.to_state()
    with pytest.raises(ValueError, match=r"\[0, 1\]; got nan"):
        budget.observe(0.9, math.nan)
    with pytest.raises(ValueError, match=r"\[0, 1\]; got 2"):
        budget.observe(0.9, 2)
    assert budget.to_state() == before


@pytest.mark.parametrize(
    "damage",
    [
        {"floor": 0.0731},
        {"rate": 0.0},
        {"credit": -1.0},
        {"guesses": [0.5]},
        {"sums": [0, 0, math.nan]},
        {"rows": 10**9},
        {"labels": None},
    ],
    ids=str,
)
def test_a_damaged_state_is_refused(damage):
    with pytest.raises(ValueError, match="This saved budget is damaged"):
        LabelBudget.from_state(LabelBudget(0.1).to_state() | damage)
