"""The gates, scorecards, few labels and merging, from the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from command_line import agrees
from sklearn import metrics

import riskcert

CLASSES = "bound data --label y --prediction p"
JOIN = f"{CLASSES} --labels labels --id id"


def csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def words(result):
    return " ".join(result[1].split())


def values(record):
    return {(x["metric"], x["class"], x["segment"]): x["value"] for x in record["scorecard"]}


def fraud(rows=3000, seed=0):
    """A model that is good, except that it flags nothing in NA."""
    random = np.random.default_rng(seed)
    y, country = (
        random.random(rows) < 0.3,
        random.choice(["FR", "NA", "007"], rows, p=[0.7, 0.1, 0.2]),
    )
    score = np.where(country == "NA", 0.1, (0.3 + 0.4 * y + random.normal(0, 0.1, rows)).clip(0, 1))
    return pd.DataFrame({"y": np.where(y, "yes", "no"), "s": score, "country": country})


def test_a_cap_cannot_pass_a_bad_model(cli):
    errors = np.random.default_rng(0).normal(0, 30, 5000)
    content = csv(y=errors, p=0.0, loss=abs(errors))
    for line in (f"{CLASSES} --cap 20", "bound data --cap 20"):
        record = cli(f"{line} --json", content)
        assert record["anytime"] < 16
        assert record["uncapped_mean"] == pytest.approx(abs(errors).mean())
        assert record["capped"] == (abs(errors) > 20).sum()
        status, output = cli(f"{line} --max-risk 16")
        assert (status, "what the cap took off" in output) == (1, True)


def test_a_fired_alarm_fails_either_gate_and_a_merge(cli):
    content = csv(y=0, p=[0] * 20_000 + [0, 1] * 100)
    assert "the latest rows refute it" in cli(f"{CLASSES} --max-risk 0.02", content)[1]
    for number, gate in enumerate(("--max-risk 0.02", "--require accuracy>=0.9")):
        status, output = cli(f"{CLASSES} --alarm 0.02 {gate} --save {number}.json")
        assert (status, "alarm fired at row" in output.split("Not certified")[-1]) == (1, True)
        assert cli(f"merge {number}.json {gate}")[0] == 1


def test_a_trivial_model_is_named_even_beside_json(cli):
    y = np.random.default_rng(0).random(70_000) < 0.01
    output = words(
        cli(f"{CLASSES} --max-risk 0.02", pd.DataFrame({"y": y, "p": False}).to_parquet())
    )
    assert f"{y.mean():.4g} by the commonest class" in output
    assert f"{(y[1:] != y[:-1]).mean():.4g} by the last label" in output
    assert "not been shown to beat" in words(cli(f"{CLASSES} --max-risk 0.001 --json"))


def test_a_regression_has_its_trivial_models(cli):
    y = np.random.default_rng(0).normal(size=70_000)
    output = words(cli(f"{CLASSES} --cap 9", pd.DataFrame({"y": y, "p": y}).to_parquet()))
    running = abs(y[1:] - y.cumsum()[:-1] / np.arange(1, len(y))).mean()
    assert (
        f"{running:.4g} by the running mean and {abs(np.diff(y)).mean():.4g} by the last" in output
    )


@pytest.mark.filterwarnings("default::riskcert.ReplayWarning")
@pytest.mark.parametrize("options", ["", "--by g --learner sgd", "--by g", "--against tree"])
def test_a_replay_is_explained_in_the_command_lines_terms(cli, options):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"v": random.random(300), "g": "a", "y": random.integers(2, size=300)})
    output = words(cli(f"run data --target y {options}", pd.concat([table] * 4).to_parquet()))
    assert "--no-guard" in output
    assert "guard=False" not in output


def test_a_scorecard_from_scores_equals_scikit_learns(cli):
    log = fraud()
    line = "bound data --label y --score s --positive yes --threshold 0.55 --by country --json"
    record = cli(f"{line} --metrics recall,f1 roc_auc --frozen", log.to_csv(index=False))
    y, flagged, found = log.y == "yes", log.s > 0.55, values(record)
    assert agrees(record, y != flagged)
    assert found["f1", None, None] == pytest.approx(metrics.f1_score(y, flagged))
    assert found["roc_auc", None, None] == pytest.approx(metrics.roc_auc_score(y, log.s), abs=0.03)
    for country, rows in log.groupby("country").groups.items():
        recall = metrics.recall_score(y[rows], flagged[rows])
        assert found["recall", None, country] == pytest.approx(recall)
    brier = cli("bound data --label y --score s --positive yes --loss brier --json")
    assert brier["empirical_risk"] == pytest.approx(metrics.brier_score_loss(y, log.s))


def test_require_is_a_gate(cli):
    line = "bound data --label y --score s --positive yes --by country --require"
    status, output = cli(f"{line} recall>=0.7", fraud().to_csv(index=False))
    assert (status, "refuted: recall in NA" in output, "--every-segment" in output) == (
        0,
        True,
        True,
    )
    assert cli(f"{line} recall>=0.7 --every-segment")[0] == 1
    assert cli(f"{line} recall[FR]>=0.9 precision>=0.8")[0] == 0
    assert "undecided" in cli(f"{line} recall>=0.87")[1]
    assert cli(f"{line} recall>=0.7 --max-risk 0.01")[0] == 1


def test_a_column_for_each_class(cli):
    random, classes = np.random.default_rng(0), np.array(["cat", "dog", "hen"])
    p = random.dirichlet([1, 1, 1], 500)
    y = classes[(random.random((500, 1)) > p.cumsum(axis=1)).sum(axis=1)]
    content, line = (
        csv(y=y, p_cat=p[:, 0], p_dog=p[:, 1], p_hen=p[:, 2]),
        "bound data --label y --json",
    )
    record = cli(f"{line} --score p_hen p_cat p_dog --metrics recall macro_f1", content)
    likeliest, found = classes[p.argmax(axis=1)], values(record)
    assert agrees(record, y != likeliest)
    assert found["macro_f1", None, None] == pytest.approx(
        metrics.f1_score(y, likeliest, average="macro")
    )
    assert found["recall", "dog", None] == pytest.approx((likeliest[y == "dog"] == "dog").mean())
    record = cli(
        f"{line} --score p_dog p_cat p_hen --classes dog cat hen --metrics log_loss --cap 30"
    )
    assert record["empirical_risk"] == pytest.approx(metrics.log_loss(y, p))
    assert values(record)["log_loss", None, None] == pytest.approx(metrics.log_loss(y, p))


def test_quantiles_need_no_cap(cli):
    y = np.random.default_rng(0).lognormal(size=3000)
    record = cli(f"{CLASSES} --require p90<5 --save a.json --json", csv(y=y, p=0.0))
    assert values(record)["p90", None, None] == pytest.approx(np.quantile(y, 0.9), rel=0.01)
    assert (record["passed"], "anytime" in record) == (True, False)
    assert cli("merge a.json --require p90<3")[0] == 1
    rmse = values(cli(f"{CLASSES} --metrics rmse --cap 9999 --json"))["rmse", None, None]
    assert rmse == pytest.approx(np.sqrt(np.mean(y**2)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--score s", "name the class that the score is for, with --positive"),
        ("--score s --positive Yes", "second class besides --positive Yes"),
        ("--prediction country --positive maybe --metrics recall", "'maybe' never occurs"),
        ("--prediction country --metrics recall", "Name it with --positive"),
        ("--prediction s", "use --score"),
        ("--score s --positive yes --metrics recal", "did you mean 'recall'"),
        ("--score s --positive yes --metrics roc_auc", "say --frozen"),
        ("--score s --positive yes --require recall>80", "outside the range"),
        ("--score s --positive yes --metrics p95", "are for a classifier"),
        ("--score s country", "is not among the classes ('s', 'country')"),
        ("--prediction country --metrics mae", "--cap 10"),
        ("--prediction country --threshold 0.2", "--threshold turns a --score"),
        ("--prediction s --metrics p95 --max-risk 1", "needs a bounded loss"),
        ("--prediction s --metrics p95 --alarm 1", "need a bounded loss"),
        ("--score s --positive yes --probability s", "not a probability above 0"),
        ("--score s --positive yes --save data", "already exists"),
        ("--score s --positive yes --html page.txt", "must end in"),
    ],
)
def test_mistakes_get_a_message(cli, options, message):
    status, output = cli(f"bound data --label y {options}", fraud().to_csv(index=False))
    assert status == 2
    assert message in output


def test_empty_labels_need_a_choice(cli):
    content = "p,y\n1,1\n1,\n0,1\n1,1\n"
    assert "--unlabelled random" in cli(CLASSES, content)[1]
    unknown = cli(f"{CLASSES} --unlabelled unknown --json")
    assert (unknown["n"], unknown["empirical_risk"], unknown["unknown"]) == (4, 0.5, 1)
    at_random = cli(f"{CLASSES} --unlabelled random --json")
    assert (agrees(at_random, [0, 1, 0]), at_random["unlabelled"]) == (True, 1)
    assert "on your word" in words(cli(f"{CLASSES} --unlabelled random"))
    assert "not a finite" in cli("bound data --unlabelled random", "loss\n0\ninf\n")[1]


def test_a_review_queue_is_weighted(cli):
    random, rows = np.random.default_rng(0), 40_000
    y = random.random(rows) < 0.1
    flagged = random.random(rows) < np.where(y, 0.6, 0.01)
    chance = np.where(flagged, 1, 0.05)
    drawn = random.random(rows) < chance
    content = csv(y=np.where(drawn, y, np.nan), p=flagged, chance=chance)
    record = cli(f"{CLASSES} --probability chance --metrics recall --json", content)
    monitor = riskcert.RiskMonitor(min_probability=0.05, any_order=True)
    monitor.update_many(np.where(drawn, y != flagged, np.nan), probabilities=chance)
    assert record["anytime"] == pytest.approx(monitor.upper)
    assert 0.049 < record["anytime"] < 0.08
    assert record["scorecard"][0]["lower"] < 0.6 < record["scorecard"][0]["upper"] < 0.8
    assert "below the floor" in cli(f"{CLASSES} --probability chance --min-probability 0.1")[1]
    lost = cli(f"{CLASSES} --probability chance --json", "p,y,chance\n1,,1\n0,,0.5\n0,0,0.5\n")
    assert (lost["n"], lost["unknown"], lost["labelled"]) == (3, 1, 1)


def test_a_join_counts_what_does_not_match(cli, tmp_path):
    # 1 is sent twice; 2 is predicted again once its label is known; 3 has no label; 4 has two.
    log = csv(id=[2, 1, 1, 2, 3, 4, 5], p=[1, 1, 1, 0, 1, 1, 1], t=[9, 1, 2, 3, 4, 5, 6])
    labels = pd.DataFrame({"id": [1.0, 2, 4, 4, 5, 5, 6, 6], "y": [1, 1, 0, 1, 1, 1, 0, 0]})
    (tmp_path / "labels").write_bytes(labels.to_parquet())
    record = cli(f"{JOIN} --time t --json", log)
    assert agrees(record, [0, 1, 1, 1, 0])
    names = "repeated_predictions changed_predictions pending repeated_labels disputed_labels"
    assert {record[name] for name in [*names.split(), "labels_without_prediction"]} == {1}
    assert record["unknown"] == 2
    at_random = cli(f"{JOIN} --time t --unlabelled random --json")
    assert (agrees(at_random, [0, 1, 1, 0]), at_random["unknown"]) == (True, 1)
    assert "Ids whose labels disagree, taken as unknown: 1." in words(cli(JOIN))
    assert "No id in 'id' has both" in cli(JOIN, "id,p\n001,1\n")[1]


def test_repeats_neither_narrow_a_bound_nor_hide_errors(cli):
    assert agrees(cli("bound data --id id --json", csv(id=[*range(50)] * 9, loss=0)), [0] * 50)
    reused = csv(id=[*range(500)] * 2, y=0, p=[0] * 500 + [1] * 500)
    for gate in ("--max-risk 0.1", "--require accuracy>=0.9"):
        status, output = cli(f"{CLASSES} --id id {gate}", reused)
        assert (status, "500 predictions" in output) == (1, True)


def test_a_log_in_the_order_of_its_outcomes_has_the_same_bound(cli, tmp_path):
    losses = [0] * 900 + [1] * 100
    assert agrees(cli("bound data --json", csv(loss=losses)), ([0] * 9 + [1]) * 100)
    pd.DataFrame({"y": [0, 1], "p": 1}).to_parquet(tmp_path / "logs", partition_cols=["y"])
    assert agrees(cli("bound logs --label y --prediction p --json"), [0, 1])


def test_run_with_a_scorecard_by_a_dropped_column(cli):
    log, line = fraud(1000), "run data --target y --metrics recall --by country --json"
    record = cli(f"{line} --positive yes --drop country --shuffle", log.to_csv(index=False))
    found = values(record)
    assert found["recall", None, "NA"] < 0.2 < 0.6 < found["recall", None, "007"]
    assert ("recall", "no", "FR") in values(cli(f"{line} --learner sgd"))
    numbered = cli(f"{line} --delay 5", log.assign(y=log.y == "yes").to_csv(index=False))
    assert ("recall", None, "FR") in values(numbered)
    assert cli("run phishing --by https --positive true --require f1>=0.8")[0] == 0
    assert cli("run data --target s --require p90<0.01")[0] == 1


def test_run_on_a_label_budget(cli):
    line = "run data --target y --label-budget 0.2 --json"
    record = cli(line, fraud().to_csv(index=False))
    assert record["labelled"] == pytest.approx(600, rel=0.15)
    assert cli("run data --target y --json")["empirical_risk"] < record["anytime"] < 0.3
    assert cli(line) == record != cli(f"{line} --seed 1")


def test_merge_gives_the_whole_logs_figures(cli, tmp_path):
    options = "--label y --score s --positive yes --metrics recall --by country"
    for seed in range(3):
        fraud(1000, seed).to_csv(tmp_path / f"day{seed}.csv", index=False)
        cli(f"bound day{seed}.csv {options} --save {seed}.json")
    whole, merged = cli(f"bound day*.csv {options} --json"), cli("merge ?.json --json")
    assert (merged["n"], merged["parts"]) == (3000, 3)
    assert values(merged) == pytest.approx(values(whole))
    assert merged["anytime"] == pytest.approx(whole["anytime"], abs=0.001)
    assert cli("merge 0.json 1.json --save both.json --max-risk 0.5 --require recall>0.5")[0] == 0
    assert cli("merge both.json 2.json --json")["anytime"] == pytest.approx(merged["anytime"])
    assert "both.json and 1.json have rows in common" in cli("merge both.json 1.json")[1]
    saved = [json.loads((tmp_path / f"{seed}.json").read_text()) for seed in range(3)]
    assert riskcert.merge(saved).upper == merged["anytime"]


def test_merge_refuses_a_file_summarised_twice_or_grown(cli, tmp_path):
    text = csv(loss=np.random.default_rng(0).random(200))
    cli("bound data --save first.json", text)
    (tmp_path / "copy").write_text(text)
    cli("bound copy --save copy.json")
    assert "the same content" in words(cli("bound data copy"))
    cli("bound data --save grown.json", text + "0\n" * 3000)
    cli("bound data --save rotated.json", csv(loss=np.random.default_rng(1).random(200)))
    for other in ("copy", "grown"):
        status, output = cli(f"merge {other}.json first.json")
        assert (status, f"{other}.json and first.json have rows in common" in output) == (2, True)
    assert cli("merge first.json rotated.json --json")["n"] == 400
    for name in "ab":
        cli(f"run phishing --rows 50 --save {name}.json")
    assert "rows in common" in cli("merge a.json b.json")[1]


def test_merge_reads_what_workers_saved(cli, tmp_path):
    for name, delta in (("a", 0.05), ("b", 0.05), ("c", 0.01)):
        monitor, card = riskcert.RiskMonitor(delta), riskcert.Scorecard(["accuracy"])
        monitor.update_many([0, 1] * 50)
        card.update_many([0, 1] * 50, [0] * 100)
        for kind, part in (("monitor", monitor), ("card", card)):
            (tmp_path / f"{name}-{kind}.json").write_text(json.dumps(part.to_dict()))
    record = cli("merge a-*.json b-*.json --json --html page.html --plot plot.png")
    assert (record["n"], record["scorecard"][0]["n"]) == (200, 200)
    for line, message in (
        ("merge *-monitor.json", "a-monitor.json and c-monitor.json differ in delta"),
        ("merge a-*.json b-card.json", "1 monitor(s) but 2 scorecard(s)"),
        ("merge a-monitor.json --require recall>0.5", "needs a scorecard"),
        ("merge plot.png", "plot.png is not JSON"),
        ("merge data", "data: This is not a saved monitor"),
    ):
        status, output = cli(line, "[]")
        assert (status, message in output) == (2, True), output


@pytest.mark.parametrize(
    "options",
    [
        "--cap 2 --metrics rmse",
        "--cap 2 --metrics mae rmse",
        "--cap 2 --loss absolute --metrics rmse",
        "--cap 4 --loss squared --metrics rmse",
        "--cap 4 --metrics mse rmse",
    ],
)
def test_rmse_is_capped_in_the_errors_units_unless_a_squared_loss_is_named(cli, options):
    y = np.random.default_rng(0).lognormal(size=500)
    found = values(cli(f"{CLASSES} {options} --json", csv(y=y, p=0.0)))
    assert found["rmse", None, None] == pytest.approx(np.sqrt(np.mean(y.clip(max=2) ** 2)))
    if "mae" in options:
        assert found["mae", None, None] == pytest.approx(y.clip(max=2).mean())
        assert "rmse in place of mse" in words(cli(f"{CLASSES} --cap 2 --metrics mae mse"))


@pytest.mark.parametrize(
    ("command", "has_option"), [("run data --target y", False), (CLASSES, True)]
)
def test_a_verdict_suggests_no_option_that_its_command_lacks(cli, command, has_option):
    random = np.random.default_rng(0)
    y = random.integers(2, size=2200)
    p = np.r_[y[:2000], random.integers(2, size=200)]
    log = csv(y=y, p=p, noise=random.random(2200))
    output = words(cli(f"{command} --require accuracy>=0.85", log))
    assert "refute it" in output
    assert ("--not-in-time-order" in output) == has_option
