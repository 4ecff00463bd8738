import gzip
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from command_line import agrees, row_of
from river import datasets
from support import learn, logistic

from riskcert import certify
from riskcert.cli import main

VALUES = [0.25, 0.0, 1.0, 0.125]
CLEAN = "step,loss\n1,0.25\n2,0\n3,1\n4,0.125\n"
LINES = "".join(json.dumps({"step": 1, "loss": v}) + "\n" for v in (0.25, 0, "1", 0.125))


def test_run_phishing_is_the_readmes_example(cli):
    assert (
        cli("run phishing --json") == learn(certify(logistic()), datasets.Phishing()).monitor.row()
    )
    assert "not the risk of the last model" in " ".join(cli("run Phishing")[1].split())


@pytest.mark.parametrize(
    ("data", "at_most"),
    [
        *[
            ("airline-passengers", 50),
            ("bananas", 0.2),
            ("chickweights", 25),
            ("imagesegments", 0.4),
        ],
        *[("shuttle", 0.05), ("sp500stocks", 0.8), ("trump_approval", 0.6), ("waterflow", 6)],
        *[("solarflare --target c-class-flares", 0.6), ("yeast --target Class1", 0.35)],
        *[
            (f"phishing --learner {name}", 0.3)
            for name in ("tree", "forest", "knn", "bayes", "sgd")
        ],
        *[(f"trumpapproval --learner {name}", 3) for name in ("tree", "forest", "knn", "sgd")],
    ],
)
def test_every_bundled_dataset_and_learner_learns(cli, data, at_most):
    assert cli(f"run {data} --rows 600 --json")["empirical_risk"] < at_most


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace(",", "\t").replace("loss", " Loss "),
        CLEAN.replace(",", ";").replace(".", ","),
        "Losses, run 7\nloss\n\n" + CLEAN.replace("\n2", "\n\n,\n  \n2") + ",\n\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        'note,"loss"\n"two\nlines, ""quoted""","0,25"\nb,0\nc,1\nd,"0,125"\n',
        "loss\n0,25\n0\n1\n0,125\n\n\n",
        "loss\n2.5E-1\nfalse\nTRUE\n .125\n",
        LINES,
        "\n" + LINES.replace("\n", "\r\n\r\n").replace("loss", "LOSS"),
        gzip.compress(CLEAN.encode()),
        gzip.compress(LINES.encode()),
        pd.DataFrame({"Loss": VALUES}).to_parquet(),
    ],
    ids=range(15),
)
def test_a_file_as_people_save_it_gives_the_clean_result(cli, content):
    assert cli("bound data --column loss --json", content) == row_of(VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("2,0", "\n2,"), "Row 2 (line 4), column 'loss': an empty cell"),
        (CLEAN.replace("2,0", "2,low"), "Row 2 (line 3), column 'loss': 'low' is not a finite"),
        (CLEAN.replace("2,0", "2,NaN"), "Row 2 (line 3)"),
        (CLEAN.replace("2,0", "2,7"), "'7' is outside the range 0 to 1"),
        (CLEAN.replace("0.25", "0,25"), "Line 2 has 3 cell(s)"),
        ("loss\n0.25\n\n1\n", "Row 2 (line 3), column 'loss': an empty cell"),
        ('step,loss\n1,"1,250"\n', "--decimal"),
        (CLEAN.replace("loss", "losses"), "Did you mean 'losses'?"),
        ("loss,loss\n0,1\n", "Columns 1 and 2"),
        (LINES + '{"step": 5}\n', "Row 5 (line 5), column 'loss': an empty cell"),
        (LINES + '{"loss": 0,}\n', "Line 5 is not valid JSON"),
        (pd.DataFrame({"loss": [0.5, None]}).to_parquet(), "Row 2, column 'loss': an empty cell"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (b"PK\x03\x04", "Excel"),
        ("", "empty"),
        ("step,loss\n", "no rows"),
        ("a,loss\n" + "1,0\n" * 99 + "x" * 1_000_001 + ",0\n", "Line 101 is longer than the limit"),
        ("loss" + ",c" * 20_000 + "\n", "the limit is 20,000"),
    ],
    ids=range(19),
)
def test_a_faulty_or_ambiguous_file_is_refused_with_its_cause(cli, content, message):
    status, output = cli("bound data", content)
    assert status == 2
    assert message in output


def test_a_file_of_many_pieces(cli):
    losses = np.random.default_rng(0).random(120_000)
    text = pd.DataFrame({"note": "a\nb", "loss": losses}).to_csv(index=False)
    assert cli("bound data --json --window 99", text) == pytest.approx(
        row_of(losses, window=99), rel=1e-14
    )
    assert "Row 120,001 (line 240,002)" in cli("bound data", text + "c,\n")[1]


def test_options_settle_what_a_file_leaves_open(cli):
    assert cli("bound data --json --encoding utf-16", CLEAN.encode("utf-16")) == row_of(VALUES)
    for mark, value in ((",", 1.25), (".", 1250)):
        row = cli(f"bound data --json --range 0 2000 --decimal {mark}", 'a,loss\n1,"1,250"\n')
        assert row["empirical_risk"] == value
    assert "uncapped mean is 0.3438" in " ".join(cli("bound data --cap 0.5", CLEAN)[1].split())


@pytest.mark.parametrize(
    ("content", "options", "losses"),
    [
        ("p,y\ncat,cat\ndog,cat\n,cat\n1.0,1\nTrue,1\n", "", [0, 1, 1, 0, 0]),
        ("p,y\n1,1\n,0\n2,1\n", "", [0, 1, 1]),
        ("p,y\n0.5,1\n0.25,false\n", "--loss brier", [0.25, 0.0625]),
        ("p,y\n1,1.5\n9,1\n", "--cap 1", [0.5, 1]),
        ("p,y\n1,1.5\n9,1\n", "--eps 1", [0, 1]),
    ],
)
def test_prediction_and_label_columns(cli, content, options, losses):
    assert agrees(cli(f"bound data --prediction p --label y --json {options}", content), losses)


def test_a_pipe_and_the_release_gate():
    def gate(limit):
        command = [sys.executable, "-m", "riskcert", "bound", "-", "--max-risk", limit]
        return subprocess.run(command, input="loss\n" + "0\n" * 100, text=True, capture_output=True)

    assert [gate(limit).returncode for limit in ("0.1", "0.01", "nan")] == [0, 1, 2]


def table(rows=1500):
    random = np.random.default_rng(0)
    size, kind = random.normal(50, 10, rows).round(2), random.choice(["red wine", "beer"], rows)
    score = (size - 50) / 10 + 2 * (kind == "beer") - 1
    frame = pd.DataFrame(
        {"size": size, "kind": kind, "label": np.where(score > 0, "yes", "no"), "score": score}
    )
    return frame.assign(size=frame["size"].mask(random.random(rows) < 0.05))


@pytest.mark.parametrize("learner", ["linear", "tree", "sgd"])
def test_run_on_a_table_with_text_and_gaps(cli, learner):
    line = f"run data --target Label --drop score --learner {learner} --json"
    clean = cli(line, table().to_csv(index=False))
    assert clean["empirical_risk"] < 0.3
    assert cli(line, table().to_csv(index=False, sep=";", decimal=",", na_rep="NA")) == clean
    assert cli(line, table().to_json(orient="records", lines=True)) == clean
    assert cli(line, table().to_parquet()) == clean


def test_run_with_everything_on(cli, tmp_path):
    options = "--window 200 --alarm 0.9 --delay 20 --save-snapshot m.pkl --log l.csv --plot p.png"
    row = cli(
        f"run data --target score --drop label --cap 2 {options} --json",
        table().to_csv(index=False),
    )
    assert row["snapshot"] < 0.4
    assert pd.read_csv(tmp_path / "l.csv").iloc[-1].to_dict() == pytest.approx(row)
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    model = pickle.loads((tmp_path / "m.pkl").read_bytes())
    assert model.predict_one({"size": 60.0, "kind": "beer"}) == pytest.approx(2, abs=0.3)
    assert cli("run bananas --rows 900 --against linear --json")["knn - linear upper"] < 0


def test_compare_writes_a_report(cli, tmp_path):
    status, output = cli(
        "compare --streams steady linear_gaussian phishing --seeds 2 --rows 99 -o r.html"
    )
    assert (status, output.count("anytime")) == (0, 3)
    assert (tmp_path / "r.html").read_text().count("<img") == 3


def test_compare_loads_a_users_bound(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [path for path in sys.path if path])
    (tmp_path / "my_bounds.py").write_text(
        "from riskcert.bounds import Bound\n"
        "class Wide(Bound):\n"
        "    def upper(self, stats, delta):\n"
        "        return stats.mean + 0.321\n"
    )
    status, output = cli("compare --streams steady --bounds my_bounds:Wide --seeds 2 --rows 99")
    assert status == 0
    assert "wide one n 0.321" in " ".join(output.split())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare --bounds absent:Wide", "No module named 'absent'"),
        ("compare --bounds math:pi", "not a subclass"),
        ("run nothing", "neither a file nor a bundled dataset"),
        ("run yeast", "--target: Class1"),
        ("run data", "--target COLUMN"),
        ("run data --target score", "--cap 10"),
        ("run data --target size --cap 9", "column 'size': an empty cell"),
        ("run phishing --delta 2", "delta must be"),
        ("run phishing --a 1/9", "above 1/8"),
        ("run phishing --max-risk 5", "at most 1"),
        ("run phishing --loss log", "--cap 10"),
        ("run phishing --plot p.txt", "must end in"),
        ("run phishing --against tree --max-risk 0.1", "single-model"),
        ("bound missing.csv", "No such file"),
        ("bound data --prediction score", "both --prediction and --label"),
        ("compare --streams calm", "choose from"),
    ],
)
def test_mistakes_get_a_message(cli, line, message):
    status, output = cli(line, table().to_csv(index=False))
    assert status == 2
    assert message in output


@pytest.mark.parametrize("columns", [["p"], ["p", "q"]])
@pytest.mark.parametrize("count", [1, 2])
def test_files_may_follow_the_prediction_columns(tmp_path, capsys, columns, count):
    files = [str(tmp_path / f"{number}.csv") for number in range(count)]
    for number, file in enumerate(files):
        pd.DataFrame({"y": [0, 1] * (50 + number), "p": 1, "q": 0}).to_csv(file, index=False)
    assert main(["bound", *files, "--label", "y", "--prediction", *columns]) == 0
    expected = capsys.readouterr().out
    assert main(["bound", "--label", "y", "--prediction", *columns, *files]) == 0
    assert capsys.readouterr().out == expected
