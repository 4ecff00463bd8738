"""What version 2 stored opens whole and goes on. tests/data/version_2/make.py made the files.

Only documented names are used, so that these tests outlive any change behind them.
"""

import gzip
import json
import logging
import math
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from data.version_2 import make, user_code
from prometheus_client import REGISTRY
from river.datasets import Phishing

import riskcert
from riskcert import RiskMonitor, Scorecard
from riskcert.logged import Summary
from riskcert.pages import sign_off

DATA = Path(__file__).parent / "data" / "version_2"
EXPECTED = json.loads(gzip.decompress((DATA / "expected.json.gz").read_bytes()))
WIDENING = 1.05  # a line may come to be bounded another way, but at no more cost than this
OWN_CODE = {
    "monitor_bounds": {"bounds": [user_code.Catoni()]},
    "card_class_losses": {"metrics": [riskcert.losses.Cost([[0, 1], [5, 0]])]},
    "card_own_metric": {"metrics": [user_code.Shortfall()]},
}

pytestmark = pytest.mark.filterwarnings("ignore::riskcert.ReplayWarning")
needs_proc = pytest.mark.skipif(not Path(make.HERE).exists(), reason="the stored path needs /proc")


def content(name):
    return gzip.decompress((DATA / f"{name}.gz").read_bytes())


def stored(name):
    return pickle.loads(content(f"{name}.pickle"))


def stored_json(name):
    return json.loads(content(f"{name}.json"))


def from_json(name, saved):
    kind = Scorecard if "card" in name else RiskMonitor
    return kind.from_dict(saved, **OWN_CODE.get(name, {}))


def close_to(value):
    if isinstance(value, float):
        return pytest.approx(value, rel=1e-9, nan_ok=True)
    return value


def assert_has(shown, expected):
    """A later release may show more, and may leave out a count of 0."""
    for name, value in expected.items():
        assert shown.get(name, 0) == close_to(value), name


def assert_line(name, line, expected):
    if "roc_auc" in name:  # its value was that within blocks of rows, and is now the usual one
        assert line["value"] == pytest.approx(expected["value"], abs=0.02)
        expected = expected | {"value": line["value"]}
    assert_has(line, {key: expected[key] for key in ("n", "value", "excess")})
    if not math.isnan(line["value"]):
        assert line["lower"] <= line["value"] <= line["upper"], name
    width = line["upper"] - line["lower"]
    assert width <= WIDENING * (expected["upper"] - expected["lower"]), name


def assert_shows(thing, expected):
    shown = make.shown(thing)
    assert_has(shown["figures"], expected["figures"])
    history = expected.get("history", {})
    if history and any("roc_auc" in name for name in expected["lines"]):
        history = history | {"scorecard.value": pytest.approx(history["scorecard.value"], abs=0.03)}
    assert_has(shown["history"], history)
    for name, line in expected["lines"].items():
        assert_line(name, shown["lines"][name], line)


def assert_goes_on_coarsely(model, expected):
    """Which of its repeats are vouched for is the guard's choice, but they must not cost much."""
    figures = expected["figures"]
    assert model.monitor.n == figures["monitor.n"]
    assert model.monitor.empirical_risk == close_to(figures["monitor.empirical_risk"])
    assert 1 - 1e-9 <= model.monitor.upper / figures["monitor.upper"] <= 1.1


def assert_goes_on_between_batches(model, expected):
    """Version 2 did not save the batch that it had served, which may therefore stay pending."""
    assert model.monitor.pending in (0, make.BATCH)
    figures = expected["figures"] | {"monitor.pending": model.monitor.pending}
    assert_shows(model, expected | {"figures": figures})


def assert_goes_on_under_a_budget(model, expected):
    """A card's estimate for the rows that drew no label may improve, so its value is left free."""
    assert_has(make.shown(model)["figures"], expected["figures"])
    recall = model.scorecard["recall"]
    (recorded,) = expected["lines"].values()
    assert recall.lower <= recorded["value"] <= recall.upper
    assert recall.upper - recall.lower <= WIDENING * (recorded["upper"] - recorded["lower"])


LOOSER = {
    "river_coarse": assert_goes_on_coarsely,
    "sklearn_between": assert_goes_on_between_batches,
    "river_budget_card": assert_goes_on_under_a_budget,
}


def assert_shows_in_any_order(thing, expected):
    """A merge, or a log that looked sorted, has another bound now, which must cost little."""
    shown = make.shown(thing)
    mean = expected["figures"]["monitor.empirical_risk"]
    bounds = {}
    for name in ("monitor.anytime", "monitor.upper", "monitor.lower"):
        bounds[name] = shown["figures"][name]
        assert 0 < (bounds[name] - mean) / (expected["figures"][name] - mean) <= 1.2, name
    history = {k: v for k, v in expected.get("history", {}).items() if "anytime" not in k}
    assert_shows(thing, expected | {"figures": expected["figures"] | bounds, "history": history})


LOOSER["monitor_sorted_log"] = assert_shows_in_any_order


def assert_opens_and_goes_on(name, thing):
    opens = assert_shows_in_any_order if name == "monitor_sorted_log" else assert_shows
    opens(thing, EXPECTED[name]["opened"])
    go_on = make.CASES[name][1]
    check = LOOSER.get(name, assert_shows)
    check(go_on(thing), EXPECTED[name]["gone_on"])


@pytest.mark.parametrize("name", [name for name in make.CASES if name not in make.LOGGED])
class TestAPickle:
    def test_opens_whole_and_goes_on(self, name):
        assert_opens_and_goes_on(name, stored(name))

    def test_can_be_saved_again_first(self, name):
        assert_opens_and_goes_on(name, pickle.loads(pickle.dumps(stored(name))))

    def test_has_a_report(self, name):
        for part in make.parts(stored(name)).values():
            if isinstance(part, riskcert.RiskAlarm):
                assert "RiskAlarm" in repr(part)
            else:
                assert f"{part.n:,}" in str(part.report()) or part.n == 0


@pytest.mark.parametrize("name", [*make.MONITORS, *make.CARDS])
class TestJson:
    def test_opens_whole_and_goes_on(self, name):
        assert_opens_and_goes_on(name, from_json(name, stored_json(name)))

    def test_can_be_saved_again_first(self, name):
        text = json.dumps(from_json(name, stored_json(name)).to_dict())
        assert_opens_and_goes_on(name, from_json(name, json.loads(text)))


class TestResults:
    @pytest.mark.parametrize("name", make.RESULTS)
    def test_read_as_they_did_and_can_be_saved_again(self, name):
        for result in (stored(name), pickle.loads(pickle.dumps(stored(name)))):
            assert_has(make.RESULTS[name](result), EXPECTED[name]["read"])
            assert str(result)

    @pytest.mark.parametrize("name", ["report", "card_report", "summary_report", "experiment"])
    def test_still_make_their_pages(self, name, tmp_path):
        stored(name).to_html(tmp_path / "page.html")
        assert "<table" in (tmp_path / "page.html").read_text(encoding="utf-8")

    def test_a_report_keeps_its_caveats(self):
        report = stored("report_with_caveats")
        assert f"{report.counts['pending']:,}" in " ".join(report.opening)

    def test_a_failed_gate_keeps_its_reason_and_fails_a_page(self):
        gate = stored("gate_failed")
        assert "0.01" in " ".join(gate.reasons)
        assert "Not passed" in sign_off(stored("monitor_empty"), verdicts=[gate])

    def test_a_snapshot_keeps_its_model(self):
        snapshots = [
            stored("snapshot"),
            stored("river_snapshots").best_snapshot(),
            stored("evaluation").snapshot,
        ]
        for snapshot in snapshots:
            assert snapshot.model.predict_one({"u": 2.0, "v": 0.0})
            assert not snapshot.model.predict_one({"u": -2.0, "v": 0.0})
        model = stored("sklearn_snapshots").best_snapshot().model
        assert model.predict([[2.0, 0.0], [-2.0, 0.0]]).tolist() == [True, False]

    def test_the_command_lines_snapshot_predicts(self):
        learner = stored("learner")
        right = [learner.predict_one(x) == y for x, y in Phishing()]
        assert np.mean(right) > 0.8

    def test_the_command_lines_other_snapshots_predict(self):
        features, labels = zip(*Phishing(), strict=True)
        assert np.mean(stored("learner_sgd").predict(list(features)) == labels) > 0.7
        for learner in (stored("learner_sparse_linear"), stored("learner_sparse_tree")):
            assert [learner.predict_one({"1": u}) for u in (2.0, -2.0)] == ["1", "0"]

    def test_a_held_out_result_still_judges(self):
        result = stored("held_out")
        assert result.meets("recall >= 0.5")
        assert result.meets("recall >= 0.99").status == "refuted"

    def test_a_card_still_chooses_a_threshold(self):
        fresh = make.log(2000, 4000)
        for name in ("card_roc_auc", "card_held_out"):
            threshold = stored(name).choose_threshold(max_fpr=0.3)
            assert 0.1 < np.mean(fresh.score[~fresh.label] > threshold) <= 0.3


class TestWaitingRows:
    @pytest.mark.parametrize(
        ("name", "ids"),
        [
            ("river_late_snapshots", True),
            ("river_late_by_the_clock", True),
            ("river_late_by_content", False),
            ("river_late_in_order", False),
        ],
    )
    def test_take_their_labels(self, name, ids):
        model = stored(name)
        assert (model.monitor.n, model.monitor.pending) == (270, 30)
        make.label(model, range(270, 300), ids)
        assert (model.monitor.n, model.monitor.pending) == (300, 0)

    def test_are_released_by_the_one_label_that_held_them_back(self):
        model = stored("river_late_by_id")
        assert (model.monitor.n, model.monitor.pending) == (250, 50)
        make.label(model, [250])
        assert (model.monitor.n, model.monitor.pending) == (270, 30)
        assert model.scorecard.n == 270

    def test_can_be_given_up_on(self):
        model = stored("river_late_by_id")
        model.stop_waiting()
        assert (model.monitor.n, model.monitor.pending) == (300, 0)
        assert model.monitor.counts["unknown"] == 32  # two lost labels, and the last thirty

    def test_a_label_that_was_given_up_on_only_trains(self):
        model = stored("river_late_by_id")
        make.label(model, [50])
        assert (model.monitor.n, model.monitor.counts["unknown"]) == (250, 1)

    def test_a_label_still_overturns_a_default(self):
        model = stored("adapted_default_label")
        overturned = model.monitor.counts["overturned"]
        defaulted = next(i for i in range(200, 300) if not make.row(i)[1])
        model.learn_one(make.order(defaulted), True, row_id=defaulted)
        assert model.monitor.counts["overturned"] == overturned + 1

    def test_a_budget_still_wants_the_labels_that_it_asked_for(self):
        model = stored("river_budget")
        wanted = [i for i in range(570, 600) if model.wants_label(i)]
        assert model.monitor.n == wanted[0]
        make.label(model, wanted)
        assert (model.monitor.n, model.monitor.pending) == (600, 0)

    def test_a_comparison_takes_its_labels(self):
        race = make.label(stored("comparison_late"), range(70, 100))
        assert (race.monitor.n, race.monitor.pending) == (100, 0)


class TestRowsMetBefore:
    @pytest.mark.parametrize(
        ("name", "pairs"),
        [
            ("river", make.rows(0, 300)),
            ("river_card", make.rows(0, 300)),
            ("river_frames", make.rows(0, 300)),
            ("river_warmed_up", make.rows(0, 200)),
            ("river_classes", make.animals(0, 100)),
            ("river_regressor", make.amounts(0, 300)),
            ("river_long", make.flips(0, 5000)[::10]),
            ("river_replay", make.flips(0, 300)),
            ("river_replay_buffer", make.flips(0, 300)),
            ("river_second_pass", make.flips(0, 300)),
            ("river_from_version_1", make.flips(0, 450)),
            ("adapted_rows", make.rows(0, 300)),
        ],
    )
    def test_are_repeats(self, name, pairs):
        model = stored(name)
        before = model.monitor.row()
        after = make.learn(model, pairs[::-1]).monitor.row()
        assert after["n"] == before["n"] + len(pairs)
        assert after["new_rows"] == before["new_rows"]

    @pytest.mark.parametrize("name", ["sklearn", "sklearn_fitted", "adapted_learner"])
    def test_are_repeats_in_other_batches(self, name):
        model = stored(name)
        before = model.monitor.row()
        after = make.batches(model, 25, 275).monitor.row()
        assert after["n"] == before["n"] + 250
        assert after["new_rows"] == before["new_rows"]

    def test_are_repeats_when_their_labels_are_late(self):
        model = make.label(stored("river_late_snapshots"), range(270, 300))
        before = model.monitor.row()
        after = make.serve(model, make.rows(0, 300)[::-1]).monitor.row()
        assert after["n"] == before["n"] + 300
        assert after["new_rows"] == before["new_rows"]

    def test_are_repeats_under_a_budget(self):
        model = stored("river_budget")
        make.label(model, [i for i in range(570, 600) if model.wants_label(i)])
        for i, (x, y) in enumerate(make.rows(0, 600)[::-1], start=1000):
            model.predict_one(x, row_id=i)
            if model.wants_label(i):
                model.learn_one(x, y, row_id=i)
        assert (model.monitor.n, model.monitor.row()["new_rows"]) == (1200, 600)

    def test_are_known_by_their_ids(self):
        model = stored("river_replay_ids")
        assert make.learn_by_id(model, make.flips(0, 300), 3).monitor.row()["new_rows"] == 300

    def test_do_not_flatter_a_memoriser(self):
        model = make.learn(stored("river_replay_card"), make.flips(0, 300) * 3)
        assert model.monitor.empirical_risk < 0.2
        assert model.monitor.upper > 0.5
        assert model.scorecard["recall"].lower < 0.5

    def test_are_repeats_in_a_comparison(self):
        race = make.learn(stored("comparison"), make.rows(0, 150)[::-1])
        for model in race.models.values():
            assert (model.monitor.n, model.monitor.row()["new_rows"]) == (300, 150)

    @pytest.mark.parametrize("name", ["river", "sklearn"])
    def test_are_not_held_out(self, name):
        data = {"river": [make.rows(0, 300)], "sklearn": make.table(0, 300)}[name]
        with pytest.raises(ValueError, match="held out"):
            riskcert.holdout(stored(name), *data)


class TestGates:
    @pytest.mark.parametrize(
        "name", ["monitor_alarm_fired", "monitor_merged_alarm_fired", "river_alarm_fired"]
    )
    def test_an_alarm_that_had_fired_fails(self, name):
        monitor = make.parts(stored(name))["monitor"]
        assert monitor.upper < 0.99
        assert not monitor.gate(0.99)

    @pytest.mark.parametrize(
        "name", ["river_late_by_id", "river_left_out", "monitor_of_late_labels", "summary"]
    )
    def test_rows_that_are_not_covered_count_at_their_worst(self, name):
        monitor = make.parts(stored(name))["monitor"]
        assert not monitor.gate(monitor.upper + 0.001)

    def test_a_sound_model_passes(self):
        model = stored("river_card")
        assert model.monitor.gate(0.4)
        assert model.scorecard.meets("recall >= 0.6")

    def test_a_comparison_keeps_its_verdict(self):
        assert stored("paired").verdict("a", "c") == "c"


class TestMerging:
    @pytest.mark.parametrize(
        "name", ["monitor_long", "monitor_merged", "card_rates", "card_merged"]
    )
    def test_two_saves_of_one_run_are_refused(self, name):
        with pytest.raises(ValueError, match="in common"):
            riskcert.merge([stored(name), from_json(name, stored_json(name))])

    def test_a_monitor_merges_with_a_new_one(self):
        new = make.fed(RiskMonitor(), 300, 400)
        merged = riskcert.merge([stored_json("monitor_merged"), new.to_dict()])
        assert merged.n == 400
        assert merged.empirical_risk == close_to(np.mean(np.arange(400) % 7 / 8))

    def test_a_card_merges_with_a_new_one(self):
        new = make.predicted(Scorecard(make.RATES, delta=0.1), 300, 400)
        recall = riskcert.merge([stored_json("card_rates"), new.to_dict()])["recall"]
        log = make.log(0, 400)
        assert recall.n == log.label.sum()
        assert recall.value == close_to(log.prediction[log.label].mean())


class TestTheCommandLinesFiles:
    @pytest.fixture(autouse=True)
    def _files(self, tmp_path):
        shutil.copy(DATA / "monday.csv", tmp_path)
        for name in make.COMMANDS:
            (tmp_path / f"{name}.json").write_bytes(content(f"{name}.json"))

    @pytest.mark.parametrize("name", make.COMMANDS)
    def test_open_whole(self, name):
        assert_shows(Summary.from_dict(stored_json(name)), EXPECTED[name]["opened"])

    def test_merge_as_they_did(self):
        merged = Summary.merged([stored_json("saved_monday"), stored_json("saved_tuesday")])
        assert_shows_in_any_order(merged, EXPECTED["saved_merge"]["opened"])

    def test_merge_with_a_new_one(self, cli):
        make.log(200, 300).to_csv("wednesday.csv", index=False)
        assert cli(f"bound wednesday.csv {make.SCORES} --save wednesday.json")[0] == 0
        record = cli("merge saved_merge.json wednesday.json --json")
        assert record["n"] == 300
        assert record["empirical_risk"] == close_to(make.log(0, 300).loss.mean())

    def test_know_the_file_that_they_came_from(self, cli):
        assert cli(f"bound monday.csv {make.SCORES} --save again.json")[0] == 0
        status, text = cli("merge saved_merge.json again.json")
        assert status == 2
        assert "in common" in text

    def test_an_alarm_that_had_fired_fails_the_gate(self, cli):
        status, text = cli("merge saved_losses.json --max-risk 0.99")
        assert status == 1
        assert "alarm" in text


def records(path):
    return pd.read_csv(path) if path.suffix == ".csv" else pd.read_json(path, lines=True)


@needs_proc
class TestLogs:
    @pytest.mark.parametrize(
        ("name", "form"),
        [(name, "pickle") for name in make.LOGGED]
        + [("logged_monitor", "json"), ("logged_card", "json")],
    )
    def test_files_go_on_with_no_gap_or_repeat(self, name, form, tmp_path, monkeypatch):
        shutil.copytree(DATA / name, tmp_path, dirs_exist_ok=True)
        monkeypatch.chdir(tmp_path)
        thing = stored(name) if form == "pickle" else from_json(name, stored_json(name))
        assert_opens_and_goes_on(name, thing)
        make.flush(thing)
        assert {path.name: make.steps(path) for path in tmp_path.iterdir()} == EXPECTED[name][
            "steps"
        ]
        for path in (DATA / name).iterdir():
            earlier = records(path)
            kept = records(tmp_path / path.name)[: len(earlier)][earlier.columns]
            pd.testing.assert_frame_equal(kept, earlier, check_dtype=False)

    def test_other_destinations_go_on(self, tmp_path, monkeypatch, caplog):
        monkeypatch.chdir(tmp_path)
        with caplog.at_level(logging.INFO, "version_2"), stored("tracked") as monitor:
            make.fed(monitor, 30, 40)
        assert sum(record.name == "version_2" for record in caplog.records) == 10
        assert REGISTRY.get_sample_value("riskcert_n", {"model": "version_2"}) == 40
        assert list(tmp_path.glob("board/events.*"))
        assert monitor.unsent == 0
