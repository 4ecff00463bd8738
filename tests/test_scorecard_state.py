"""Verdicts, twins, merging, saving, logs, threads and interrupts."""

import copy
import csv
import datetime
import decimal
import enum
import itertools
import json
import pickle
import sys
import threading
import uuid

import numpy as np
import pandas as pd
import pytest
from scorecard_cases import CASES, Large, assert_same, feed_one_by_one

from riskcert import Scorecard, losses, merge, metrics
from riskcert.scorecard import held_out


def scored(right, n, segment=None, card=None):
    card = card or Scorecard(["accuracy"])
    hits = np.diff(np.floor(np.arange(n + 1) * right + 1e-9)) > 0
    card.update_many(np.ones(n, bool), hits, segment=segment and [segment] * n)
    return card


def through_json(card, **options):
    return Scorecard.from_dict(json.loads(json.dumps(card.to_dict(), allow_nan=False)), **options)


def some(columns, at):
    return {name: column[at] for name, column in columns.items()}


def test_a_verdict_says_what_failed_and_how():
    card = scored(0.95, 5000, "FR", Scorecard(["accuracy"], in_time_order=False))
    scored(0.5, 20, "US", scored(0.5, 400, "DE", card))
    assert card.meets("accuracy >= 0.8", "accuracy[FR] > 90%, accuracy<1")
    assert card.meets(card.conditions(["accuracy >= .8 and accuracy <= 0.99"]))
    assert card.meets("accuracy >= 0.915").status == "undecided"
    assert card.meets("accuracy[Mars] >= 0").status == "undecided"
    verdict = card.meets("accuracy >= 0.8", every_segment=True)
    assert not verdict
    assert [(c.line.segment, c.status) for c in verdict.failed] == [
        ("DE", "refuted"),
        ("US", "undecided"),
    ]
    assert repr(verdict).startswith("accuracy >= 0.8 is refuted: accuracy in DE is from 0.")


def test_rows_with_no_segment_keep_every_segment_undecided():
    verdict = scored(1, 1000).meets("accuracy > 0.9", every_segment=True)
    assert "1,000 rows have no segment" in repr(verdict)
    assert not verdict
    verdict = scored(1, 1000, "FR", scored(0, 5)).meets("accuracy > 0.9", every_segment=True)
    assert [check.line.segment for check in verdict.failed] == ["(missing)"]


def test_a_metric_by_class_must_be_met_in_each():
    card = Scorecard(["recall"], classes=["a", "b", "c"])
    card.update_many(["a", "b"] * 500, ["a"] * 1000, segment=[7] * 1000)
    assert card.meets("recall[a] >= 0.9", "recall[a, 7] >= 0.9")
    for condition in "recall >= 0.9", "recall[7] >= 0.9":
        assert [c.status for c in card.meets(condition).checks] == ["met", "refuted", "undecided"]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("accuracy = 0.8", "Cannot read"),
        ("accuracy >= nan", "Cannot read"),
        ("accuracy >= 0,8", "Cannot read"),
        ("", "Cannot read"),
        ("acuracy >= 0.8", "Did you mean 'accuracy'"),
        ("accuracy <= 5", "outside the range"),
        ([], "at least one"),
    ],
)
def test_a_bad_condition_is_refused_up_front(condition, message):
    with pytest.raises(ValueError, match=message):
        Scorecard(["accuracy"]).conditions(condition)


def test_a_cap_cannot_pass_a_bad_model():
    card = Scorecard([losses.Absolute(20), metrics.RMSE(20)])
    card.update_many([4.0, 44.0] * 5000, np.zeros(10_000), segment=["FR"] * 10_000)
    assert max(card["mae"].upper, card["rmse"].upper) < 16
    assert card["mae", "FR"].excess == pytest.approx(12)
    assert card["rmse"].upper + card["rmse"].excess == pytest.approx(31.24, rel=0.01)
    for condition in "mae <= 16", "rmse <= 16":
        assert "what the cap cut off" in repr(card.meets(condition))
        assert not card.meets(condition)


def test_pending_rows_fail_the_gate_only_if_they_could_change_it():
    card = scored(0.95, 5000)
    card.pending = 20
    assert card.meets("accuracy >= 0.9")
    card.pending = 500
    assert "500 predictions that are not yet covered" in repr(card.meets("accuracy >= 0.9"))
    assert card.meets("accuracy >= 0.9", pending=False)
    errors = Scorecard(["p90"])
    errors.update_many(np.ones(5000), np.zeros(5000))
    errors.pending = 1000
    assert (bool(errors.meets("p90 < 2")), bool(errors.meets("p90 < 2", pending=False))) == (
        False,
        True,
    )


def test_a_card_is_as_wide_as_its_twins():
    card = scored(0.5, 200, "FR")
    twin = card.twin()
    card.hold_against({"the first visits": twin})
    scored(1, 5000, "FR", card)
    scored(1, 100, "DE", card)
    line = card["accuracy"]
    assert (twin.n, line.n, line.value) == (200, 5300, pytest.approx(5200 / 5300))
    assert (line.lower, card["accuracy", "DE"].lower) == (twin["accuracy"].lower, 0)
    assert not card.meets("accuracy >= 0.9")
    assert "the first visits (200 rows)" in repr(card)
    assert_same(card, through_json(card))
    assert Scorecard.merged([card, scored(0.5, 10, "FR")])["accuracy"].upper > 0.98
    assert Scorecard.merged([card, scored(0.5, 10, "FR")])["accuracy"].lower < 0.5
    card.hold_against({})
    assert card.meets("accuracy >= 0.9")


def test_a_threshold_holds_for_the_twins_too():
    card = Scorecard(["recall"], frozen=True)
    card.update_many([0] * 500, score=np.linspace(0, 1, 500))
    twin = card.twin()
    card.update_many([0] * 50_000, score=np.zeros(50_000))
    card.hold_against({"the first visits": twin})
    assert card.choose_threshold(max_fpr=0.1) == twin.choose_threshold(max_fpr=0.1) > 0.9


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("how", ["json", "pickle", "deepcopy"])
def test_a_saved_card_goes_on_as_if_never_stopped(case, how):
    make, columns = CASES[case]
    card = make()
    feed_one_by_one(card, some(columns, slice(250)))
    card.pending, card.notes["topic"] = 3, "A note."
    own = [metric for metric in card.metrics.values() if isinstance(metric, Large)]
    loaded = {
        "json": lambda: through_json(card, metrics=own or None),
        "pickle": lambda: pickle.loads(pickle.dumps(card)),
        "deepcopy": lambda: copy.deepcopy(card),
    }[how]()
    for each in card, loaded:
        each.update_many(**some(columns, slice(250, None)))
    assert loaded.to_dict() == card.to_dict()
    assert repr(loaded) == repr(card)


def test_a_card_saved_with_a_users_code_is_read_and_merged_without_it():
    asked = [Large(), losses.Cost([[0, 1], [5, 0]]), losses.Custom(max, (0, 1))]
    cards = [Scorecard(asked), Scorecard(asked)]
    for card in cards:
        card.update_many([1, 0, 1], [1, 1, 0])
    loaded = through_json(cards[0])
    assert_same(loaded, cards[0])
    assert Scorecard.merged([loaded, cards[1]])["cost"].value == pytest.approx(2)
    with pytest.raises(ValueError, match=r"from_dict\(saved, metrics="):
        loaded.update(1, 1)
    with pytest.raises(ValueError, match="not one that"):
        through_json(cards[0], metrics=[losses.Cost([[0, 2], [5, 0]])])


def test_a_held_out_card_is_saved_and_stays_read_only():
    card = held_out(["f1", "roc_auc", "brier"], **CASES["scores"][1], positive="yes")
    loaded = through_json(card)
    assert_same(loaded, card)
    assert loaded.choose_threshold(min_recall=0.8) == card.choose_threshold(min_recall=0.8)
    with pytest.raises(ValueError, match="read-only"):
        loaded.update("yes", score=0.5)


class Colour(enum.Enum):
    RED = 1


def test_names_of_any_usual_type_survive():
    names = [
        *("1", 1, 2.5, False, 2**70, float("inf"), b"\xff", ("FR", 7), frozenset([1]), np.int8(9)),
        *(datetime.date(2026, 1, 2), datetime.datetime(2026, 1, 2, 3), pd.Timestamp("2026-05-06")),
        *(decimal.Decimal("3.10"), uuid.UUID(int=5), np.datetime64("2020-01-01")),
    ]
    card = Scorecard(["macro_f1"])
    for name in names:
        card.update(name, name, segment=name)
    loaded = through_json(card)
    loaded.update_many(names, names, segment=names)
    assert loaded.classes == loaded.segments == names
    card.update(Colour.RED, Colour.RED)
    assert pickle.loads(pickle.dumps(card)).classes[-1] is Colour.RED
    with pytest.raises(TypeError, match="Pickle the card"):
        card.to_dict()


def damaged(saved):
    """Copies of ``saved`` with one part removed or replaced, at any depth."""
    keys = saved.keys() if isinstance(saved, dict) else range(min(len(saved), 7))
    for key in keys:
        inner = damaged(saved[key]) if isinstance(saved[key], dict | list) else ()
        for value in itertools.chain([..., "nonsense", -1, None], inner):
            broken = copy.copy(saved)
            broken[key] = value
            if value is ...:
                del broken[key]
            yield broken


def test_damage_is_refused_by_name_or_leaves_a_working_card():
    card = Scorecard(["f1", "roc_auc", losses.LogLoss(1)], frozen=True)
    card.update_many([0, 1, 0, 1, 1], score=[0.1, 0.9, 0.8, 0.7, 0.6])
    card.update(1, score=0.3, segment="FR")
    refusals = []
    for saved in damaged(card.to_dict()):
        try:
            loaded = Scorecard.from_dict(saved)
        except ValueError as error:
            refusals.append(str(error))
        else:
            repr(loaded), loaded.history(), loaded.to_dict()
    assert len(refusals) > 400
    assert [text for text in refusals if "scorecard" not in text] == []


@pytest.mark.parametrize("case", CASES)
def test_a_merge_has_the_values_of_one_card_and_nearly_its_widths(case):
    make, columns = CASES[case]
    whole, parts = make(), [make() for _ in range(4)]
    whole.update_many(**columns)
    for part, at in zip(parts, np.split(np.arange(600), [0, 1, 250]), strict=True):
        part.update_many(**some(columns, at))
    before = [part.to_dict() for part in parts]
    merged = Scorecard.merged([*parts[:2], Scorecard.merged(before[2:])])
    assert [part.to_dict() for part in parts] == before
    assert_same(merged, through_json(merged))
    assert (merged.counts, merged.segments) == (whole.counts, whole.segments)
    for ours, theirs in zip(merged.lines(), whole.lines(), strict=True):
        assert (ours.title, ours.n) == (theirs.title, theirs.n)
        if ours.metric != "roc_auc":
            assert ours.value == pytest.approx(theirs.value, nan_ok=True)
        if ours.segment is None:
            assert ours.upper - ours.lower <= 1.2 * (theirs.upper - theirs.lower)


def test_64_uneven_workers_are_as_narrow_as_one_and_hold():
    rng, wrong = np.random.default_rng(0), 0
    make = lambda: Scorecard(["accuracy"], 0.3, history=False)  # noqa: E731
    for _ in range(20):
        sizes, rates = rng.integers(1, 600, 64), rng.uniform(0.6, 0.9, 64)
        whole, parts = make(), [make() for _ in sizes]
        for part, size, rate in zip(parts, sizes, rates, strict=True):
            right = rng.random(size) < rate
            part.update_many(np.ones(size, bool), right)
            whole.update_many(np.ones(size, bool), right)
        merged, single = Scorecard.merged(parts)["accuracy"], whole["accuracy"]
        assert merged.upper - merged.lower < 1.05 * (single.upper - single.lower)
        wrong += not merged.lower <= sizes @ rates / sizes.sum() <= merged.upper
    assert wrong <= 0.3 * 20


def test_parts_that_stop_at_their_first_slow_error_do_not_look_perfect():
    rng, parts = np.random.default_rng(1), []
    for size in rng.geometric(0.1, 64) - 1:
        parts.append(scored(1, size))
        parts[-1].pending = 30
    merged = Scorecard.merged(parts)
    assert merged["accuracy"].lower < 0.9
    assert (merged.pending, merged.counts["cut"]) == (64 * 30, 64)
    assert Scorecard.merged([merged, scored(1, 1)])["accuracy"].lower < 0.9


def test_parts_with_rows_in_common_or_other_settings_are_refused():
    empty = Scorecard(["accuracy"])
    first, second = (scored(1, 5, card=copy.deepcopy(empty)) for _ in range(2))
    merged, earlier = Scorecard.merged([first, second, empty]), first.to_dict()
    first.update(1, 1)
    for other in first, earlier, copy.deepcopy(first), first.twin(), merged:
        with pytest.raises(ValueError, match="Parts 1 and 2 have rows in common"):
            Scorecard.merged([first, other])
    for name, other in {"delta": Scorecard("accuracy", 0.1), "metrics": Scorecard("f1")}.items():
        with pytest.raises(ValueError, match=f"different settings: {name} is"):
            Scorecard.merged([first, other])
    with pytest.raises(ValueError, match="held-out"):
        Scorecard.merged([held_out("accuracy", [1], [1])])


def test_a_merge_leaves_out_segments_that_a_part_pooled():
    parts = [Scorecard(["accuracy"], max_segments=2) for _ in range(2)]
    for part, names in zip(parts, ["ab", "acb"], strict=True):
        for name in names:
            scored(1, 500, name, part)
    merged = through_json(Scorecard.merged(parts))
    assert (merged.segments, merged["accuracy"].n, merged["accuracy", "a"].n) == (["a"], 2500, 1000)
    assert "the segments that were pooled" in " ".join(merged.report().caveats)
    assert not merged.meets("accuracy > 0.5", every_segment=True)


def test_a_log_has_the_table_at_each_step_due_and_goes_on_after_a_save(tmp_path):
    path = tmp_path / "card.csv"
    with Scorecard(["accuracy"], log=path, every=100) as card:
        scored(0.5, 250, card=card)
        for _ in range(50):
            card.update(1, 1)
        saved = card.to_dict()
    del card
    with Scorecard.from_dict(saved) as card:
        scored(1, 150, card=card)
    with path.open(newline="") as file:
        records = [(int(row["step"]), float(row["value"])) for row in csv.DictReader(file)]
    hits = {100: 50, 200: 100, 300: 175, 400: 275, 450: 325}
    assert records == [(step, pytest.approx(right / step)) for step, right in hits.items()]


def test_readers_see_whole_rows_while_threads_update():
    card, seen, has_read = Scorecard(["accuracy"]), [], threading.Event()

    def write():
        for k in range(600):
            if k == 300:
                has_read.wait()  # or the writers could finish before the first read
            card.update(1, k % 2, segment=k % 3)

    writers = [threading.Thread(target=write) for _ in range(3)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for writer in writers:
            writer.start()
        while any(writer.is_alive() for writer in writers):
            seen.append(card.table()["n"])
            has_read.set()
    finally:
        has_read.set()
        sys.setswitchinterval(interval)
    assert all(n[0] == n[1:].sum() for n in seen)
    assert (card.n, card["accuracy"].value) == (1800, 0.5)


@pytest.mark.parametrize("action", ["read", "row", "batch"])
def test_an_interrupt_at_any_line_loses_at_most_the_rows_in_hand(action):
    def interrupt(frame, event, _):
        if (
            event == "line"
            and "scorecard" in frame.f_globals["__package__"]
            and next(lines) == stop
        ):
            raise KeyboardInterrupt
        return interrupt if frame.f_globals.get("__package__") else None

    for stop in itertools.count(0, 3):  # noqa: B007
        card, lines = Scorecard(["recall", "accuracy"], history=action != "read"), itertools.count()
        for _ in range(3):
            card.update(1, 1, segment="FR")
        tracer = sys.gettrace()
        sys.settrace(interrupt)
        try:
            {
                "read": card.table,
                "row": lambda card=card: card.update(1, 0, segment="DE"),
                "batch": lambda card=card: card.update_many([1], [0], segment=["DE"]),
            }[action]()
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(tracer)
        card.update(1, 1, segment="US")
        for line in card["recall"], card["accuracy"]:
            assert line.n == card.n == 4 + card[line.metric, "DE"].n
            assert line.value * line.n == pytest.approx(4)
        assert_same(card, through_json(card))
    assert stop > 50


def random_case(rng):
    """Any mix of metrics and options, with rows that are often extreme, missing or failed."""
    n, is_weighted, kind = rng.choice([1, 3, 30, 150]), rng.random() < 0.3, rng.integers(3)
    options = {"on_failure": "worst", "max_segments": 2, "frozen": True}
    if kind == 0:
        asked = [losses.Absolute(1), metrics.RMSE(2), Large()] + ["p1", "p99"] * (not is_weighted)
        y, pred = rng.choice([0.0, 1e-300, 0.7, -3.0, 1e308, -1e308], (2, n))
        columns = {"y_pred": np.where(rng.random(n) < 0.1, np.nan, pred)}
    else:
        asked = ["accuracy", "recall", "precision", "f1", "fpr", "balanced_accuracy", "macro_f1"]
        y, pred = rng.integers(kind + 1, size=(2, n)).astype(float)
        columns = {"y_pred": np.where(rng.random(n) < 0.1, np.nan, pred)}
        if kind == 1:
            asked += ["brier", losses.LogLoss(2), "zero_one"] + ["roc_auc"] * (not is_weighted)
            columns = {"score": rng.choice([0, 1e-30, 0.5, 0.9, 1, np.nan], n)}
        if kind == 2 or is_weighted:
            options["classes"] = range(kind + 1)
    missing = unknown = rng.random(n) < rng.choice([0, 0.2, 1], p=[0.5, 0.4, 0.1])
    if is_weighted:
        options["min_probability"] = 0.02
        columns["probability"] = rng.choice([0.02, 0.1, 0.5, 1], n)
        missing = unknown | (rng.random(n) > columns["probability"])
    columns |= {"y_true": np.where(missing, np.nan, y), "unknown": unknown}
    asked = [asked[i] for i in rng.permutation(len(asked))[: rng.integers(1, 5)]]
    return asked, options, columns | {"segment": rng.integers(3, size=n)}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(60))
def test_any_card_is_consistent(seed):
    asked, options, columns = random_case(np.random.default_rng(seed))
    card, singly = Scorecard(asked, **options), Scorecard(asked, **options)
    card.update_many(**columns)
    feed_one_by_one(singly, columns, then=lambda: singly.counts)
    assert_same(card, singly)
    assert_same(card, through_json(card))
    halved = card.twin()
    halved.halve()
    for each in card, halved, Scorecard.merged([card, singly]):
        assert str(each.n) in repr(each)
        for line in each.lines():
            assert 0 <= line.lower <= line.upper
            assert not line.value < line.lower
            assert not line.value > line.upper


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(32))
def test_any_card_with_a_window_and_alarms_is_consistent(seed):
    rng = np.random.default_rng(seed)
    asked, options, columns = random_case(rng)
    n, names = len(columns["y_true"]), Scorecard(asked, **options).metrics
    conditions = [f"{name} {rng.choice(['>=', '<='])} 0.5" for name in names]
    options |= {
        "watch": [text for text in conditions if not text.startswith(("roc", "macro", "bal"))],
        "window": [7, datetime.timedelta(hours=5)][seed % 2],
        "any_order": seed % 3 == 0,
        "history": False,
    }
    columns["time"] = np.datetime64("2026-01-01T00") + np.sort(rng.integers(24, size=n)).astype(
        "m8[h]"
    )
    columns["segment"] = np.where(np.arange(n) < n * (seed % 3) // 2, None, columns["segment"])
    if "probability" in columns:
        columns["guess"] = rng.random(n)
    whole, pieces = Scorecard(asked, **options), Scorecard(asked, **options)
    whole.update_many(**columns)
    for at in np.array_split(np.arange(n), max(2 * n // 3, 1)):
        pieces.update_many(**{name: list(column[at]) for name, column in columns.items()})
    assert_same(whole, pieces)
    assert set(whole.alarms) == set(pieces.alarms)
    assert repr(whole.meets(conditions)) == repr(pieces.meets(conditions))

    rows = np.flatnonzero(~np.isnan(columns["y_true"]))
    given = some(columns, rows)
    labels, _ = given.pop("y_true"), given.pop("unknown")
    pieces.correct_many(labels, labels[::-1], **given, rows=rows)
    whole.pending = 2
    merged = merge([whole, pieces])
    merged.update_many(**columns)
    for card in pieces, merged:
        loaded = pickle.loads(pickle.dumps(card))
        assert_same(card, loaded)
        assert repr(card.meets(conditions)) == repr(loaded.meets(conditions))
        assert sum(card.states.values()) == card.n + card.pending
        assert all(0 <= line.lower <= line.upper for line in card.lines() + card.recent.lines())
