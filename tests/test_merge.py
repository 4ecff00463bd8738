import copy
import json
import pickle

import numpy as np
import pytest
from support import Echo, coin_flips, learn, nearest_neighbour
from test_coverage import mixture_log_wealth

from riskcert import RiskMonitor, Scorecard, certify, merge


def fed(losses, **options):
    monitor = RiskMonitor(**{"history": 200} | options)
    monitor.update_many(losses)
    return monitor


@pytest.mark.parametrize("workers", [4, 64])
@pytest.mark.parametrize("risk", [0.02, 0.3])
def test_the_margin_is_about_a_single_monitors(workers, risk):
    losses = np.random.default_rng(0).random(256_000) < risk
    merged, single = merge(map(fed, np.split(losses, workers))), fed(losses)
    assert (merged.n, merged.empirical_risk) == (256_000, pytest.approx(losses.mean()))
    assert merged.upper - losses.mean() <= 1.05 * (single.upper - losses.mean())
    for name in ("hoeffding", "bercu_touati_31", "cesa_bianchi_2008"):
        assert merged.row()[name] == pytest.approx(single.row()[name])


def test_the_margin_is_just_above_the_exact_mixtures():
    """A constant loss is guessed alike by all, so the errors can be had from one-loss monitors."""
    losses = np.random.default_rng(0).random(300)
    merged = merge(fed([loss]) for loss in losses)
    margin = 300 * (merged.upper - losses.mean())
    assert mixture_log_wealth(losses - 0.5, 0.7 * margin) < np.log(20)
    assert mixture_log_wealth(losses - 0.5, margin) >= np.log(20)


def test_repeated_merges_of_uneven_workers_cover_all_at_once():
    random, risks, misses = np.random.default_rng(0), np.array([0.5, 0.3, 0.1]), np.zeros(2)
    for _ in range(100):
        workers, worst = [RiskMonitor(0.2, bounds="anytime") for _ in risks], 0.0
        for scale in (1, 1, 2, 4, 8, 16, 32, 64):
            for worker, risk, size in zip(workers, risks, (10, 3, 1), strict=True):
                worker.update_many(random.random(size * scale) < risk)
            merged = merge(workers)
            truth = risks @ [worker.n for worker in workers] / merged.n
            worst = max(
                worst, (truth - merged.empirical_risk) / (merged.upper - merged.empirical_risk)
            )
        misses += worst > 1, worst > 0.5
    assert misses[0] <= 20 < misses[1]


def test_slow_labels_on_errors_cannot_bias_a_merge():
    """Each worker stops just before its first error, so the parts alone show none."""
    random = np.random.default_rng(0)
    for _ in range(5):
        workers = [certify(Echo(), delayed=True, bounds="anytime") for _ in range(64)]
        for model in workers:
            for row, is_wrong in enumerate(random.random(25) < 0.2):
                model.predict_one(x := {"guess": 1, "i": row})
                if not is_wrong:
                    model.learn_one(x, 1)
        assert {model.monitor.empirical_risk for model in workers if model.monitor.n} == {0}
        assert fed(np.zeros(sum(model.monitor.n for model in workers))).upper < 0.05
        merged = merge([model.monitor.to_dict() for model in workers])
        assert merged.lower == 0 < 0.2 < merged.upper
        assert merged.n + merged.pending == 64 * 25
        assert merge([merged]).row() == merged.row()


def test_rows_in_common_are_refused():
    empty = RiskMonitor()
    monitor, sibling = copy.deepcopy(empty), copy.deepcopy(empty)
    monitor.update(0.5)
    sibling.update(0.5)
    saved, fork = json.loads(json.dumps(monitor.to_dict())), pickle.loads(pickle.dumps(monitor))
    monitor.update(1.0)
    fork.update(0.0)
    both = merge([monitor, sibling, empty])
    assert both.n == 3
    for other in (monitor, saved, fork, both):
        with pytest.raises(ValueError, match="Parts 1 and 3 have rows in common"):
            merge([monitor, fed([0.1]), other])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (RiskMonitor(0.1), "differ in delta: 0.05 and 0.1"),
        (RiskMonitor(loss_range=(0, 2)), "differ in loss_range"),
        (RiskMonitor(min_probability=0.1), "differ in min_probability"),
        (certify(Echo()).monitor, "differ in loss: 'loss' and '0-1 loss'"),
        (Scorecard(["recall"]), "RiskMonitor, Scorecard"),
        (certify(Echo()), r"\.monitor"),
    ],
    ids=range(6),
)
def test_unlike_parts_are_refused_by_name(other, message):
    with pytest.raises(ValueError, match=message):
        merge([RiskMonitor(), other])


def test_what_does_not_add_is_left_out_and_a_fired_alarm_still_fails_the_gate():
    options = {"window": 100, "tolerance": 0.1}
    merged = merge([fed([0] * 5000, **options), fed([0] * 2000 + [1] * 30, **options)])
    assert not {"recent", "alarm"} & merged.row().keys()
    assert "do not add: recent, the alarm" in " ".join(str(merged.report()).split())
    assert merged.upper < 0.02
    assert "1 of the merged parts" in str(merged.gate(0.02))
    merged.update_many([0] * 5000)
    assert RiskMonitor.from_dict(merged.to_dict()).row() == merged.row()


@pytest.mark.filterwarnings("ignore::riskcert.ReplayWarning")
def test_a_workers_replay_stays_in_doubt():
    replayed = learn(certify(nearest_neighbour()), coin_flips(200) * 4)
    merged = merge(
        [replayed.monitor, learn(certify(nearest_neighbour()), coin_flips(200, 1)).monitor]
    )
    assert (merged.n, merged.row()["new_rows"]) == (998, 398)
    assert merged.unguarded_upper < 0.3 < 0.5 < merged.upper
    assert "398 first visits" in " ".join(str(merged.report()).split())


def test_weighted_parts_merge():
    random, parts = np.random.default_rng(0), []
    for chance in (0.1, 0.5):
        losses = np.where(random.random(20_000) < chance, random.random(20_000) < 0.2, np.nan)
        parts.append(RiskMonitor(min_probability=0.1))
        parts[-1].update_many(losses, probabilities=chance)
    merged = merge(parts)
    assert 0.17 < merged.lower < 0.2 < merged.upper < 0.23
    assert merged.counts["labelled"] == sum(part.counts["labelled"] for part in parts)
