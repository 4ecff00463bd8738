import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import leaving_out

from riskcert import PairedMonitor, merge, trajectory
from riskcert.judging import Caveat, Kind
from riskcert.monitor import UNKNOWN_LOSS
from riskcert.monitor.views import Findings, Marks


def losses(n, seed=0):
    """Those of a model with a risk of 0.1, and of one with 0.3."""
    return (np.random.default_rng(seed).random((n, 2)) < [0.1, 0.3]) * 1.0


def fed(table, marks=None, **options):
    paired = PairedMonitor(["good", "bad"], **options)
    paired.record_many(table, marks)
    return paired


def test_one_delta_covers_all_pairs_and_a_cut_margin_would_not():
    random, misses = np.random.default_rng(0), np.zeros(2)
    for _ in range(300):
        paired = PairedMonitor("abc", 0.1)
        paired.update_many(random.random((3000, 3)) < 0.4)
        history = paired.history()
        reach = [
            np.maximum(
                history[p] / (history[p] - history[f"{p} lower"] + 1e-9),
                -history[p] / (history[f"{p} upper"] - history[p] + 1e-9),
            )
            for p in ("a - b", "a - c", "b - c")
        ]
        misses += np.max(reach) > 1, np.max(reach) > 2 / 3
    assert misses[0] <= 30 < misses[1]


def test_pairing_finds_a_gap_sooner_than_separate_intervals():
    draws = np.random.default_rng(0).random(20_000)
    paired = PairedMonitor(["good", "bad"])
    paired.update_many(np.c_[draws < 0.2, draws < 0.23])
    history = paired.history()
    together = history["n"][(history["good - bad upper"] < 0).argmax()]
    apart = (
        trajectory(draws < 0.2, 0.025)["anytime"] < 1 - trajectory(draws >= 0.23, 0.025)["anytime"]
    )
    assert 3 * together < apart.argmax()
    assert paired.best == paired.verdict("bad", "good") == "good"


def test_unknown_losses_widen_both_ends_and_bad_ones_change_nothing():
    paired = PairedMonitor(["a", "b"])
    for _ in range(200):
        paired.update([0.0, None])
    with pytest.raises(ValueError, match="row 201 is 2"):
        paired.update([0, 2])
    assert (paired.n, paired.interval("a", "b"), paired.verdict("a", "b")) == (
        200,
        (-1, 1),
        "undecided",
    )


@pytest.mark.parametrize(
    "form",
    [
        dict,
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda columns: pd.DataFrame(columns).to_records(index=False),
        lambda columns: pd.DataFrame(columns).to_dict("records"),
    ],
)
def test_losses_go_by_their_names(form):
    table = losses(300)
    paired = PairedMonitor(["good", "bad"])
    paired.update_many(form({"bad": table[:, 1], "id": np.arange(300), "good": table[:, 0]}))
    assert paired.row() == fed(table).row()


def test_one_row_goes_by_its_names_and_columns_with_other_names_are_refused():
    paired = PairedMonitor(["good", "bad"])
    paired.update({"bad": 1, "good": 0})
    paired.update(pd.Series({"bad": 1, "good": 0}))
    paired.update_many(pd.DataFrame([[0, 1]]))
    for columns in {"loss_bad": [1], "loss_good": [0]}, {"good": [0], "worse": [1]}:
        with pytest.raises(ValueError, match="own name"):
            paired.update_many(pd.DataFrame(columns))
    with pytest.raises(ValueError, match="length"):
        paired.update_many({"good": [0], "bad": [1, 1]})
    assert (paired.n, paired.difference("good", "bad").empirical) == (3, -1)


@pytest.mark.parametrize("left_out", ["pending", "rejected", "overturned"])
def test_rows_that_are_left_out_are_taken_at_their_worst(left_out):
    def without(rows):
        return leaving_out(fed(losses(2000)), left_out, rows)

    # A row that is not covered moves the total by 1, and one that is overturned by 2.
    room = -2000 * without(0).interval("good", "bad")[1] / (2 if left_out == "overturned" else 1)
    assert without(int(room)).best == "good"
    paired = without(int(room) + 1)
    assert paired.best is None
    assert paired.verdict("bad", "good") == paired.report().differences[0].verdict == "undecided"
    assert "does not cover" in str(paired.report())
    assert (paired.verdict("bad", "good", pending=False) == "good") == (left_out == "pending")


def test_a_blocking_caveat_or_the_latest_rows_keep_it_undecided():
    paired = fed(losses(2000))
    paired.account.note(Caveat(Kind.ALARM, "An alarm fired."))
    assert paired.verdict("good", "bad").reasons == ("An alarm fired.",)

    table = np.r_[losses(10_000), [[1, 0]] * 100]
    for pair in ("good", "bad"), ("bad", "good"):
        (reason,) = fed(table).verdict(*pair).reasons
        assert "the risk of good minus that of bad is at least" in reason
    assert (fed(table).best, fed(table, in_time_order=False).best) == (None, "good")


def test_an_undecided_verdict_says_about_how_many_rows_it_needs():
    def verdict(n):
        return fed(losses(500)[np.arange(n) % 500]).verdict("good", "bad", margin=0.16)

    total = 500 + verdict(500).rows_needed
    assert (verdict(total // 2), verdict(total * 2)) == ("undecided", "good")


def test_rows_and_batches_agree_on_failed_unknown_and_capped_losses():
    table = np.random.default_rng(0).choice([0, 0.5, 1, 3, np.nan, UNKNOWN_LOSS], (300, 2))
    singly = PairedMonitor(["good", "bad"])
    for row in table.tolist():
        singly.record_many([row])
    batch = fed(table)
    assert singly.row() == pytest.approx(batch.row())
    unknown = np.isneginf(table).any(axis=1)
    failed = np.isnan(table).any(axis=1) & ~unknown
    excess = 2 * (table == 3).mean(axis=0)
    for paired in singly, batch:
        assert (paired.states["unknown"], paired.states["failed"]) == (unknown.sum(), failed.sum())
        assert sum(paired.states.values()) == 300
        assert paired.difference("good", "bad").excess == pytest.approx(excess[0] - excess[1])


def test_a_correction_replaces_the_losses_in_every_view():
    final, first = losses(2000), np.arange(2000) % 4 > 0
    early = final.copy()
    early[1200:] = final[1200:, ::-1]
    early[:3] = [np.inf, 0], [UNKNOWN_LOSS, UNKNOWN_LOSS], [7, 0]
    marks = Marks(2000, first, None, Findings())
    paired = fed(early, marks, any_order=True)
    assert paired.best is None

    at = np.flatnonzero((early != final).any(axis=1))
    own = Marks(len(at), first[at], None, Findings())
    assert not paired.correct_many(early[at], final[at], own._replace(findings=Findings(passes=1)))
    assert paired.correct_many(early[at], final[at], own, rows=at)
    assert paired.row() == pytest.approx(fed(final, marks, any_order=True).row())
    assert (paired.best, paired.counts, paired.difference("good", "bad").excess) == ("good", {}, 0)


def test_a_sorted_log_and_a_merge_of_its_parts_give_what_a_shuffled_one_does():
    table = losses(3000)
    expected = pytest.approx(fed(table, any_order=True).interval("good", "bad"))
    ordered = table[np.lexsort(table.T)]
    assert fed(ordered, in_time_order=False).interval("good", "bad") == expected
    parts = [fed(part, in_time_order=False) for part in np.array_split(ordered, 3)]
    whole = merge([json.loads(json.dumps(parts[0].to_dict())), *parts[1:]])
    assert (whole.interval("good", "bad"), whole.best) == (expected, "good")


def test_a_merge_and_a_save_keep_the_account():
    parts = [fed(losses(1000, seed)) for seed in range(2)]
    parts[1].pending = 900
    whole = merge(parts)
    for paired in whole, pickle.loads(pickle.dumps(whole)):
        assert (paired.best, sum(paired.states.values())) == (None, 2900)
    assert str(pickle.loads(pickle.dumps(whole.report()))) == str(whole.report())
    assert (parts[0].n, parts[0].best) == (1000, "good")
    with pytest.raises(ValueError, match="in common"):
        merge([whole, parts[0]])
    with pytest.raises(ValueError, match="differ in names"):
        merge([parts[0], PairedMonitor(["bad", "good"])])
