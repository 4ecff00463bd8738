"""What a log's columns mean: grades, segments, scores and the positive class."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from command_line import agrees
from river import datasets
from sklearn import metrics

from riskcert import certify_log, losses

LOG = {"label": "y", "prediction": "p"}


def words(result):
    return " ".join(result[1].split())


def values(record):
    lines = record["scorecard"]
    return {tuple(x["segment"]) if x["segment"] else None: x["value"] for x in lines}


def people(rows=2000):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": random.integers(2, size=rows),
            "p": random.integers(2, size=rows),
            "sex": random.choice(["f", "m", None], rows),
            "region": random.choice([1, 2, 3], rows),
            "stars": random.integers(1, 6, size=rows),
            "id": np.arange(rows),
        }
    )


def means(log, column):
    return column.groupby([log.sex.fillna("(missing)"), log.region]).mean().to_dict()


@pytest.mark.parametrize(
    ("predicted", "stray"),
    [(["Yes"], "Yes"), (["LABEL_1", "no"], "LABEL_1"), (["yes", "Yes."], "Yes."), ([0.9], "0.9")],
)
def test_flags_that_are_spelt_otherwise_are_refused(predicted, stray):
    log = pd.DataFrame({"y": ["yes", "no"] * 50, "p": np.resize(predicted, 100)})
    for source in (log, dd.from_pandas(log, 2)):
        with pytest.raises(ValueError, match=stray):
            certify_log(source, **LOG, positive="yes", metrics=["fpr"])


def test_a_model_that_never_flags_is_read():
    def card(labels, predicted, **options):
        log = pd.DataFrame({"y": labels * 50, "p": predicted * 50})
        return certify_log(
            log, **LOG, positive="yes", metrics=["fpr", "recall"], **options
        ).scorecard

    assert card(["yes", "no"], ["no", "no"])["fpr"].value == 0
    assert card(["yes", "no"], ["unsure", "no"], classes=["yes", "no", "unsure"])["fpr"].value == 0


@pytest.mark.parametrize(
    "name",
    [
        "exact_match",
        "acc_norm",
        "isCorrect",
        "pass@1",
        "f1",
        "EM",
        "scores.match.value",
        "top1",
        "val_top_5",
        "r2",
        "R_squared",
        "P@10",
        "mAP",
        "kappa",
    ],
)
def test_a_column_named_like_a_grade_needs_a_choice(cli, name):
    status, output = cli(f"bound data --column {name} --max-risk 0.05", f"{name}\n" + "0\n" * 500)
    assert (status, "--grade" in output, "--lower-is-better" in output) == (2, True, True)
    assert cli(f"bound data --grade {name} --max-risk 0.05")[0] == 1
    assert cli(f"bound data --column {name} --lower-is-better --max-risk 0.05")[0] == 0


@pytest.mark.parametrize(
    "name",
    [
        "incorrect",
        "brier_score",
        "scores.loss",
        "item",
        "not_correct",
        "top1_error",
        "layer2",
        "stop1",
    ],
)
def test_other_names_are_losses(name):
    assert (
        certify_log(pd.DataFrame({name: [0, 0, 0, 1]}), column=name).monitor.empirical_risk == 0.25
    )


def test_a_grade_is_a_metric_and_its_shortfall_the_loss(cli):
    log, line = people(), "bound data --grade stars --range 1 5 --by sex --by region"
    record = cli(f"{line} --json --save a.json --html a.html --plot a.png", log.to_parquet())
    assert values(record) == pytest.approx({None: log.stars.mean()} | means(log, log.stars))
    assert record["empirical_risk"] == pytest.approx(5 - log.stars.mean())
    assert "shortfall of 'stars' from 5" in words(cli(line))
    for command in (line, "merge a.json"):
        assert [cli(f"{command} --require stars>={x}")[0] for x in (2.5, 3.1)] == [0, 1]
        assert cli(f"{command} --require stars>=2.8 --every-segment")[0] == 1
    assert "'stars'" in cli(f"{line} --require recall>0.5")[1]
    assert "outside the range 0 to 1" in cli("bound data --grade stars")[1]


def test_a_grade_that_never_came_is_the_worst():
    log = pd.DataFrame({"right": [1, None] * 500})
    summary = certify_log(log, grade="right", unlabelled="unknown")
    assert summary.monitor.empirical_risk == 0.5
    assert summary.scorecard["right"].lower < 0.5


def test_grades_may_be_joined_or_drawn_by_chance():
    log = people().assign(chance=0.5)
    graded = log[log.p == 1][["id", "y"]]
    options = {"grade": "y", "id": "id", "probability": "chance", "by": "region"}
    line = certify_log(log.drop(columns="y"), labels=graded, **options).scorecard["y"]
    assert 0.35 < line.lower < log.y.mean() < line.upper < 0.65


def test_a_grade_in_words():
    log = pd.DataFrame({"value": ["C", "I", "P", "C"]})
    assert certify_log(log, grade="value", positive="C").scorecard["value"].value == 0.5


def test_losses_by_segment_allow_for_their_cap(cli):
    log = people().assign(loss=lambda it: it.stars * 1.0)
    options = {"by": ["sex", "region"], "loss": losses.Absolute(cap=2)}
    card = certify_log(log, **options).scorecard
    for segment, mean in means(log, log.loss.clip(upper=2)).items():
        assert card["loss", segment].value == pytest.approx(mean)
    assert cli("bound data --cap 2 --require loss<=1.99", log.to_parquet())[0] == 1
    assert cli("bound data --range 0 5 --require loss<=3.5")[0] == 0


def test_segments_are_combinations_in_every_kind_of_log(cli):
    log = people()
    expected = means(log, log.y == log.p)
    options = LOG | {"metrics": ["accuracy"], "by": ["sex", "region"]}
    for source in (log, dd.from_pandas(log, 3)):
        for joining in ({}, {"id": "id", "labels": log[["id", "y"]]}):
            card = certify_log(source, **options, **joining).scorecard
            assert {s: card["accuracy", s].value for s in card.segments} == pytest.approx(expected)
    line = "bound data --label y --prediction p --by sex --by region --log steps.csv --json"
    record = cli(line, log.to_csv(index=False))
    assert values(record) == pytest.approx({None: (log.y == log.p).mean()} | expected)


def test_a_run_by_two_columns(cli):
    log = people(300)
    record = cli(
        "run data --target y --drop sex --drop p --by sex --by region --json", log.to_csv()
    )
    assert values(record).keys() == {None, *means(log, log.y)}
    record = cli("run phishing --by https --by ip_in_url --json")
    pairs = {(x["https"], x["ip_in_url"]) for x, _ in datasets.Phishing()}
    assert values(record).keys() == {None, *pairs}


def test_a_repeated_option_drops_nothing(cli):
    log = people(500).assign(leak=lambda it: it.y)
    record = cli("run data --target y --drop leak --drop id --json", log.to_parquet())
    assert record["empirical_risk"] > 0.4
    with pytest.raises(SystemExit, match="2"):
        cli("bound data --grade y --grade p")


def test_logits_need_a_threshold_where_the_cut_matters(cli):
    log = people().assign(s=lambda it: np.random.default_rng(1).normal(2 * it.y - 1))
    line, ranking = "bound data --label y --score s", "--metrics roc_auc --frozen"
    for options in ("", "--metrics fpr", f"{ranking} --max-risk 0.5", f"{ranking} --alarm 0.5"):
        status, output = cli(f"{line} {options}", log.to_parquet())
        assert (status, "--threshold" in output) == (2, True)
    record = cli(f"{line} --threshold 0 --json")
    assert record["empirical_risk"] == pytest.approx(((log.s > 0) != log.y).mean())
    assert "A score above 0 is taken to predict the class '1'" in words(
        cli(f"{line} --threshold 0")
    )
    area = values(cli(f"{line} {ranking} --json"))[None]
    assert area == pytest.approx(metrics.roc_auc_score(log.y, log.s), abs=0.03)
    assert "the error rate needs a --threshold" in words(cli(f"{line} {ranking}"))
    assert agrees(cli(f"{line} --prediction p --json"), log.y != log.p)


def test_real_numbers_need_a_cap(cli):
    log = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["y", "p"])
    for content in (log.to_csv(), log.to_parquet()):
        status, output = cli("bound data --label y --prediction p", content)
        assert (status, "--cap" in output) == (2, True)
    with pytest.raises(ValueError, match=r"Absolute\(cap=10\).*classes_as=\"text\""):
        certify_log(log, **LOG)
    with pytest.raises(ValueError, match="is not a label"):
        certify_log(log.assign(y=(2 * log.y).round() / 2), **LOG)  # half stars
    answers = pd.DataFrame({"y": ["18", "3"], "p": ["18.00", "2.5"]})
    assert certify_log(answers, **LOG, classes_as="numbers").monitor.empirical_risk == 0.5
    codes = log.assign(p=log.y)
    assert certify_log(codes, **LOG, classes_as="text").monitor.empirical_risk == 0
    assert certify_log(codes.astype(str), **LOG).monitor.empirical_risk == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": "w"}, "certify_log has no option weight=. Each row counts once"),
        ({"metric": "recall"}, "Did you mean metrics="),
        ({"by": "--by", "metrics": "recall"}, "There is no column '--by'"),
        ({"time_format": "%d"}, "time_format= goes with time="),
        ({"grade": "stars"}, "Give column=, or grade=, or both"),
    ],
)
def test_errors_are_in_pythons_words_and_leave_the_users_alone(cli, options, message):
    assert "--time-format goes with --time" in cli("bound data --time-format %d", "")[1]
    with pytest.raises((TypeError, ValueError), match=message):
        certify_log(people(9), **LOG, **options)
