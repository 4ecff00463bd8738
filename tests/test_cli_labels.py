"""Labels are compared as written, and a table sorted by them is refused."""

import io
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from command_line import agrees
from scipy import stats

from riskcert.tables.order import LabelOrder, shuffled

BOUND = "bound data --prediction p --label y --json"
LOOKALIKES = [
    ("3.1", "3.10"),
    ("007", "7"),
    (str(2**53), str(2**53 + 1)),
    (str(2**70), str(2**70 + 1)),
    ("0.1", "0.10000000000000001"),
]
WRITERS = {
    "csv": lambda frame: frame.to_csv(index=False),
    "jsonl": lambda frame: frame.to_json(orient="records", lines=True),
    "parquet": lambda frame: frame.to_parquet(),
    "categories": lambda frame: frame.astype("category").to_parquet(),
}


def coins(pair, rows=200):
    return pd.DataFrame(np.random.default_rng(0).choice(pair, (rows, 2)), columns=["y", "p"])


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize("pair", LOOKALIKES)
def test_lookalikes_are_different_classes(cli, pair, write):
    frame = coins(pair)
    assert cli(BOUND, write(frame))["empirical_risk"] == pytest.approx((frame.y != frame.p).mean())
    assert cli("run data --target y --no-guard --json")["empirical_risk"] > 0.35


@pytest.mark.parametrize("pair", [("1", "1.0"), ("1", "true"), ("NA", "null"), ("a", " a")])
def test_typed_text_stays_text(cli, pair):
    frame = coins(pair)
    risk = cli(BOUND, frame.to_parquet())["empirical_risk"]
    assert risk == pytest.approx((frame.y != frame.p).mean())


def test_large_integers_are_exact_and_large_floats_refused(cli):
    frame = coins([2**62, 2**62 + 1])
    for write in WRITERS.values():
        risk = cli(BOUND, write(frame))["empirical_risk"]
        assert risk == pytest.approx((frame.y != frame.p).mean())
    assert "too large a float" in cli(BOUND, frame.astype({"p": float}).to_parquet())[1]


@pytest.mark.parametrize("pair", [("1", "1.0"), ("1000", "1e3"), ("+1", "1"), ("1", "true")])
def test_two_spellings_in_a_csv_column_are_named(cli, pair):
    frame = coins(pair)
    for line in (BOUND, "run data --target y"):
        status, output = cli(line, frame.to_csv(index=False))
        assert status == 2
        assert all(repr(text) in output for text in pair)
    as_text = cli(f"{BOUND} --classes-as text")["empirical_risk"]
    assert as_text == pytest.approx((frame.y != frame.p).mean())
    assert cli(f"{BOUND} --classes-as numbers")["empirical_risk"] == 0


def test_spellings_are_checked_across_chunks_and_files(cli, tmp_path):
    assert "'1' and '1.0'" in cli(BOUND, "p,y\n" + "1,1\n" * 300_000 + "1,1.0\n")[1]
    (tmp_path / "a.csv").write_text("p,y\n1,1\n")
    (tmp_path / "b.csv").write_text("p,y\n1,1.0\n")
    assert "b.csv: Column 'y' has both" in cli(BOUND.replace("data", "a.csv b.csv"))[1]


def test_each_column_may_spell_whole_numbers_its_own_way(cli):
    for text in ("p,y\n1.0,1\n0.0,1\n", "p,y\nTrue,1.00\nFALSE,1.00\n", "p;y\n1,0;1\n0,0;1\n"):
        assert agrees(cli(BOUND, text), [0, 1])
    typed = pd.DataFrame({"p": [True, False], "y": [1.0, 1.0]})
    assert agrees(cli(BOUND, typed.to_parquet()), [0, 1])
    assert agrees(cli(BOUND, '{"p": 1.0, "y": 1}\n{"p": "cat", "y": true}\n'), [0, 1])


def test_na_is_missing_in_a_csv_unless_classes_are_text(cli):
    assert "'NA' is a missing label" in cli(BOUND, "p,y\nNA,NA\nEU,NA\n")[1]
    assert agrees(cli(f"{BOUND} --classes-as text"), [0, 1])


def test_listed_classes_serve_a_pipe(cli, monkeypatch):
    def piped(classes):
        data = io.BufferedReader(io.BytesIO(noise(["a", "b"] * 50).encode()))
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(data))
        return cli(f"run - --target y --learner sgd --metrics recall --json --classes {classes}")

    assert [line["class"] for line in piped("a b c")["scorecard"]] == ["a", "b", "c"]
    assert "'b' is not among --classes" in piped("a c")[1]


def test_a_near_miss_is_wrong_and_warned_of(cli):
    output = cli(BOUND.removesuffix("--json"), "p,y\n7,007\n10,10\n")[1]
    assert "'7' in 'p' and '007' in 'y' count as different classes" in output
    assert "empirical risk 0.5" in output


@pytest.mark.parametrize(
    "cells", [[[], ["a"]], [b"", b"\xff"], [{"a": None}, {"a": 1}], [None, [[], [1]]]]
)
def test_cells_that_hold_collections(cli, cells):
    frame = pd.DataFrame({"y": [0, 1] * 100, "tags": cells * 100, "n": range(200)})
    assert cli("run data --target y --json", frame.to_parquet())["empirical_risk"] < 0.2


def swapped(labels, share):
    random, labels = np.random.default_rng(1), np.array(labels)
    places = np.flatnonzero(random.random(len(labels)) < share)
    labels[places] = random.permutation(labels[places])
    return labels


def sticky(rows, chance):
    return np.cumsum(np.random.default_rng(2).random(rows) < chance) % 2


ORDERS = {
    "halves": (np.repeat([0, 1], 2000), True),
    "iris": (np.repeat([0, 1, 2], 50), True),
    "rare positives last": (np.repeat([0, 1], [99_990, 10]), True),
    "nearly": (swapped(np.repeat([0, 1], 20_000), 0.1), True),
    "nearly, short": (swapped(np.repeat([0, 1], 100), 0.1), True),
    "four sorted files": (np.tile(np.repeat([0, 1], 500), 4), True),
    "grouped": (np.repeat(np.random.default_rng(0).permutation(100), 20), True),
    "sticky": (sticky(20_000, 0.01), False),
    "one class": (np.zeros(500, int), False),
    "one positive": (np.repeat([0, 1], [500, 1]), False),
    "drift": ((np.random.default_rng(3).random(9000) < np.linspace(0.1, 0.9, 9000)) + 0, False),
}


@pytest.mark.parametrize(("labels", "is_sorted"), ORDERS.values(), ids=ORDERS)
def test_sorted_labels_are_told_from_others_in_any_pieces(labels, is_sorted):
    for pieces in (1, 7):
        order = LabelOrder(classify=True)
        for piece in np.array_split(labels, pieces):
            order.watch(piece)
        assert (order.finding() is not None) == is_sorted


def test_shuffled_labels_are_not_taken_for_sorted():
    random = np.random.default_rng(0)
    for _ in range(500):
        shares, rows = random.dirichlet([0.5] * random.integers(2, 9)), random.integers(10, 600)
        order = LabelOrder(classify=True)
        order.watch(random.choice(len(shares), rows, p=shares))
        assert order.finding() is None


def noise(labels):
    values = np.random.default_rng(0).normal(size=len(labels))
    return pd.DataFrame({"noise": values, "y": labels}).to_csv(index=False)


def test_run_refuses_a_sorted_table_and_shuffles_it(cli):
    line = "run data --target y --json"
    for options in ("", "--rows 100", "--stop-at 0.1"):
        status, output = cli(f"{line} {options}", noise(["no"] * 500 + ["yes"] * 500))
        assert (status, "sorted" in output, "--shuffle" in output) == (2, True, True)
    first = cli(f"{line} --shuffle")
    assert (first["n"], first["anytime"] > 0.5) == (999, True)  # the first only trains
    assert cli(f"{line} --shuffle") == first != cli(f"{line} --shuffle --seed 1")
    assert cli(f"{line} --keep-order")["empirical_risk"] < 0.2


def test_a_sorted_regression_is_refused_and_a_trend_is_not(cli):
    steps, line = np.random.default_rng(1).normal(0.3, 1, 300), "run data --target y --cap 5"
    assert "sorted" in cli(line, noise(np.sort(steps)[::-1]))[1]
    assert "sorted" in cli(line, noise(np.repeat([1, 2, 3, 4, 5], 100)))[1]
    assert cli(line, noise(steps.cumsum()))[0] == 0


@pytest.mark.parametrize(
    ("rows", "options", "status"),
    [(200, "", 2), (200, "--shuffle", 0), (60_000, "--stop-at 0.1", 2)],
)
def test_a_sorted_pipe_gets_no_certificate(cli, monkeypatch, rows, options, status):
    data = io.BufferedReader(io.BytesIO(noise(np.repeat([0, 1], rows)).encode()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(data))
    found, output = cli(f"run - --target y {options}")
    assert (found, "sorted" in output, "rows scored" in output) == (status, status > 0, status == 0)


def test_the_shuffle_is_uniform_and_loses_nothing():
    assert sorted(shuffled(range(5000), 0)) == list(range(5000))
    assert abs(stats.spearmanr(list(shuffled(range(5000), 0)), range(5000)).statistic) < 0.05
    orders = Counter(tuple(shuffled("abc", seed)) for seed in range(90))
    assert len(orders) == 6
    assert stats.chisquare(list(orders.values())).pvalue > 0.001
