"""Single rows: the check by look-up, and the buffer that they wait in."""

import csv
import datetime
import math
import signal
import sys

import numpy as np
import pytest
from scorecard_cases import CASES, Large, assert_same, feed_one_by_one

from riskcert import Scorecard, losses

DAY = datetime.date(2026, 1, 1)
ODD = [None, math.nan, math.inf, -1.0, 2, 1.5, "x", True, np.float32(0.5), np.int64(1)]
USUAL = {"y_true": [0, 1], "y_pred": [0, 1], "segment": ["a", "b", "c"], "time": [DAY]}
SCORED = {"score": [0.2, 0.5, 0.9]}
DRAWN = {"probability": [0.25, 1.0], "guess": [None, 0.3]}
CARDS = {
    "rates": ({"metrics": ["recall", "accuracy"], "max_segments": 2}, {}),
    "timed": ({"metrics": ["f1"], "window": datetime.timedelta(days=7), "segments": ["a"]}, {}),
    "scores": ({"metrics": ["recall", "brier"], "segments": []}, SCORED | {"y_pred": [None]}),
    "ranking": ({"metrics": ["roc_auc"], "frozen": True, "on_failure": "worst"}, SCORED),
    "errors": ({"metrics": [losses.Absolute(1), "p50", Large()]}, {"y_true": [0.5, 200.0]}),
    "few labels": ({"metrics": ["recall", "zero_one"], "min_probability": 0.25}, DRAWN),
}


@pytest.mark.parametrize("case", CARDS)
def test_a_row_is_taken_or_refused_as_in_a_batch(case):
    options, columns = CARDS[case]
    columns = USUAL | columns
    rng = np.random.default_rng(0)
    single, batched = Scorecard(**options), Scorecard(**options)
    for step in range(500):
        row = {name: values[rng.integers(len(values))] for name, values in columns.items()}
        if step > 20 and step % 2:
            name = rng.choice(["y_true", "y_pred", "score", "segment", "probability", "guess"])
            row[name] = ODD[rng.integers(len(ODD))]
        # Tuples are never read row by row.
        batch = {name: (v,) for name, v in row.items() if v is not None or name == "y_true"}
        try:
            batched.update_many(**batch)
        except ValueError:
            with pytest.raises(ValueError):  # noqa: PT011
                single.update(**row)
        else:
            single.update(**row)
    assert 250 < single.n < 500
    assert_same(single, batched)


@pytest.mark.parametrize("case", CASES)
def test_reading_a_card_does_not_change_what_it_comes_to(case):
    make, columns = CASES[case]
    read, unread = make(), make()
    feed_one_by_one(unread, columns)
    for start in range(0, unread.n, 3):
        feed_one_by_one(read, {name: own[start : start + 3] for name, own in columns.items()})
        assert read.counts["rows"] == min(start + 3, unread.n)
    assert_same(read, unread)


def test_an_alarm_does_not_wait_for_the_buffer(tmp_path):
    path = tmp_path / "card.csv"
    options = {"watch": "recall >= 0.8", "history": False}
    logged = Scorecard(["recall"], **options, log=path, every=10**6)
    unread = Scorecard(["recall"], **options)
    for row in range(1100):
        for card in logged, unread:
            card.update(1, int(row < 1000))
    logged.flush()
    with path.open() as file:
        first = next(csv.DictReader(file))
    assert (first["step"], first["alarm"]) == ("1012", "1")
    assert unread.alarms[0].row == 1012


def test_ctrl_c_while_the_buffer_is_emptied_loses_no_row_and_repeats_none():
    def interrupt(frame, *_):
        if frame.f_code.co_name == "grouped":
            signal.raise_signal(signal.SIGINT)

    cards = [Scorecard(["roc_auc"], frozen=True, history=False) for _ in range(2)]
    for card in cards:
        for row in range(500):
            card.update(row % 2, score=row % 7 + row % 2 / 2)
    tracer = sys.gettrace()
    sys.settrace(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            cards[0].table()
    finally:
        sys.settrace(tracer)
    assert cards[0].to_dict()["sums"] == cards[1].to_dict()["sums"]
