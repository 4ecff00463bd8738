"""Formats other than plain CSV, tables in many files, and labels kept apart."""

import datetime
import gzip
import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from command_line import agrees, row_of
from sklearn.datasets import dump_svmlight_file

from riskcert.tables import read_table

LOSSES = [0.25, 0.0, 1.0]
ARFF = """% Made by hand
@RELATION 'a table'

@ATTRIBUTE "body size" NUMERIC
@attribute 'the kind' {1, 2, 'a, b'}
@attribute note string
@attribute class{3.1,3.10}
@data
% a comment
1.5,1,'two words',3.1,
?, 'a, b', x, 3.10,

"""


def rows_in(path, target):
    chunks = list(read_table(path, [target], others=True))
    features = [row for chunk in chunks for row in chunk.features([target])]
    return features, [y for chunk in chunks for y in chunk.columns[target].to_pylist()]


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def test_arff_dense_and_sparse(tmp_path):
    (path := tmp_path / "data").write_text(ARFF)
    dense = [
        {"body size": 1.5, "the kind": "1", "note": "two words"},
        {"the kind": "a, b", "note": "x"},
    ]
    assert rows_in(path, "class") == (dense, ["3.1", "3.10"])
    path.write_text(ARFF.split("% a comment")[0] + "{0 2, 3 3.10}\n{1 2}\n")
    assert rows_in(path, "class") == ([{"body size": 2.0}, {"the kind": "2"}], ["3.10", "3.1"])


def test_libsvm_keeps_its_indices(tmp_path):
    (path := tmp_path / "data").write_text("# a comment\n+1 qid:3 1:0.5  9:2 # more\n\n-1\n")
    assert rows_in(path, "label") == ([{"1": 0.5, "9": 2.0}, {}], [1, -1])


@pytest.mark.parametrize("learner", ["linear", "tree", "knn", "bayes", "sgd"])
def test_sparse_indicators_are_learned(cli, learner):
    X, file = np.random.default_rng(0).integers(2, size=(600, 5)), io.BytesIO()
    dump_svmlight_file(X, 2 * X[:, 2] - 1, file)
    row = cli(f"run data --learner {learner} --json", gzip.compress(file.getvalue()))
    assert row["empirical_risk"] < 0.3


def test_arff_and_excel_train_as_csv_does(cli):
    values = np.random.default_rng(0).normal(size=200).round(3).tolist()
    rows = [(v, "up" if v > 0 else "down") for v in values]
    body, line = "".join(f"{v},{y}\n" for v, y in rows), "run data --target y --json"
    clean = cli(line, "v,y\n" + body)
    header = "@relation r\n@attribute v real\n@attribute y {up,down}\n@data\n"
    assert cli(line, header + body) == clean == cli(line, workbook(data=[("v", "y"), *rows]))


@pytest.mark.parametrize(
    "content",
    [
        "# columns: step,loss,more\n" * 80 + "step,loss\n1,0.25\n2,0\n3,1\n",
        "# loss\n#\n\nloss\n0.25\n0\n1\n",
        "# loss\n0.25\n0\n1\n",
        "#,loss\n#1,0.25\n#2,0\n#3,1\n",
        workbook(
            notes=[["Read me"]],
            data=[["Run 7"], [], ["n", " Loss"], [1, 0.25], [], [2, "0"], [3, True]],
        ),
    ],
    ids=range(5),
)
def test_comments_titles_and_other_sheets_are_passed_over(cli, content):
    assert cli("bound data --json", content) == row_of(LOSSES)


@pytest.mark.parametrize(
    ("line", "content", "message"),
    [
        ("bound data", "# a\n" * 99 + "n,loss\n1,x\n", "Row 1 (line 101)"),
        ("bound data", workbook(a=[["loss"], [0]], b=[["loss"], [1]]), "--sheet"),
        ("bound data --sheet c", workbook(a=[["loss"], [0]]), "no sheet 'c'"),
        ("bound data", workbook(a=[["loss"], [0], [], [1]]), "Row 2 (line 3)"),
        ("bound data", workbook(a=[["n", "loss"], [1, "#DIV/0!"]]), "Row 1 (line 2)"),
        ("bound data", workbook(a=[["loss"], [datetime.date(2020, 1, 2)]]), "not a finite"),
        ("bound data", workbook(a=[["loss"], [0]])[:-99], "not a whole Excel workbook"),
        ("bound data", b"\xd0\xcf\x11\xe0", "save it as a plain .xlsx"),
        ("run data", ARFF, "--target COLUMN: one of 'body size'"),
        ("run data --target class", ARFF + "1,2\n", "Line 13, '1,2', does not fit"),
        ("run data --target class", ARFF + "1,2,x,?\n", "Row 3 (line 13)"),
        ("run data --target class", ARFF.replace("NUMERIC", "money"), "header cannot be read"),
        ("run data --target class", ARFF.replace("@data", ""), "no @data"),
        ("run data", "1 1:2\n0 1:3\n1 2:x\n", "Line 3 is not one label"),
        ("bound data data", "loss\n0\n", "count twice"),
        ("bound nothing*.csv", "", "no file in or matching"),
    ],
    ids=range(16),
)
def test_faults_are_named(cli, line, content, message):
    status, output = cli(line, content)
    assert status == 2
    assert message in output


def test_a_missing_extra_gives_its_command(cli, monkeypatch):
    content = workbook(a=[["loss"], [0]], b=[["loss"], [1]])
    assert cli("bound data --sheet b --json", content) == row_of([1])
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    status, output = cli("bound data")
    assert (status, "pip install" in output, "[excel]" in output) == (2, True, True)


def test_many_files_are_one_table_in_natural_order(cli, tmp_path):
    losses = np.random.default_rng(0).random((12, 5))
    (folder := tmp_path / "logs").mkdir()
    for at, piece in enumerate(losses):
        frame = pd.DataFrame({"loss": piece})
        (folder / f"part-{at}").write_bytes(
            frame.to_parquet() if at % 2 else frame.to_csv().encode()
        )
    (folder / "part-12").write_text("n,loss\n")
    (folder / "_SUCCESS").touch()
    names = " ".join(f"logs/part-{at}" for at in range(12))
    for source in ("logs", "logs/part-*", "logs/**", names):
        assert cli(f"bound {source} --json --window 9") == pytest.approx(
            row_of(losses.ravel(), window=9)
        )
    (folder / "part-3").write_text("loss\n0\n7\n")
    assert "logs/part-3: Row 2 (line 3)" in cli("bound logs")[1]
    (folder / "_delta_log").mkdir()
    assert "replaced and deleted rows" in cli("bound logs")[1]


def test_a_partition_is_a_column(cli, tmp_path):
    frame = pd.DataFrame({"p": ["007", "7", "a/b", None], "y": ["007", "007", "a/b", "7"]})
    frame.assign(t=range(4)).to_parquet(tmp_path / "logs", partition_cols=["p"])
    row = cli("bound logs --prediction p --label y --time t --json")
    assert agrees(row, [0, 1, 0, 1])


JOIN = "bound data --prediction p --label y --labels labels --id id"


def test_a_join_equals_pandas(cli, tmp_path):
    random = np.random.default_rng(0)
    log = pd.DataFrame(
        {
            "id": 2**60 + np.arange(500),
            "t": random.permutation(500),
            "p": random.integers(3, size=500),
        }
    )
    labels = log[["id"]].assign(y=random.integers(3, size=500)).sample(frac=1, random_state=0)
    labels.to_csv(tmp_path / "labels", index=False)
    both = log.merge(labels).assign(loss=lambda frame: frame.p != frame.y)
    assert agrees(cli(f"{JOIN} --json --window 50", log.to_parquet()), both.loss, window=50)
    by_time = both.sort_values("t").loss
    assert agrees(cli(f"{JOIN} --json --window 50 --time t"), by_time, window=50)


@pytest.mark.parametrize(
    "times",
    [
        ["10", "9", "9", "100"],
        ["2025-01-02", "2024-12-31 23:59", "2024-12-31T23:59:00", "2025-01-02 00:00:00.001"],
        [
            "2025-01-01T00:30Z",
            "2025-01-01T01:00+01:00",
            "2025-01-01T00:00Z",
            "2025-01-01T00:00-05:00",
        ],
    ],
)
def test_times_sort_as_times(cli, tmp_path, times):
    frame = pd.DataFrame({"t": times, "loss": [0.5, 0.125, 0.125, 1.0]})
    cli("bound data --time t --log steps.csv", frame.to_csv(index=False))
    means = pd.read_csv(tmp_path / "steps.csv")["empirical_risk"]
    assert means.tolist() == [0.125, 0.125, 0.25, 0.4375]


@pytest.mark.parametrize(
    ("options", "content", "message"),
    [
        ("--time t", "t,loss\n01/02/2024,0\n", "'01/02/2024' is not a time"),
        ("--time t", "t,loss\n2024-01-01,0\n2024-01-01T00:00Z,0\n", "Row 2 (line 3)"),
        ("--time t", "t,loss\n1,0\n,0\n", "Row 2 (line 3)"),
        ("--id t", "t,loss\n1,0\n,0\n", "an empty cell is no id"),
        ("--labels data", "t,loss\n1,0\n", "needs --id"),
    ],
)
def test_faulty_times_and_ids(cli, options, content, message):
    status, output = cli(f"bound data {options}", content)
    assert status == 2
    assert message in output


def test_a_time_format_settles_the_order_of_day_and_month(cli):
    line, text = (
        "bound data --json --time t --window 1 --time-format",
        "t,loss\n1/2/24,1\n2/1/24,0\n",
    )
    assert cli(f"{line} %d/%m/%y", text) == row_of([0, 1], window=1)
    assert cli(f"{line} %m/%d/%y") == row_of([1, 0], window=1)
    assert "Row 1 (line 2)" in cli(f"{line} %Y-%m-%d")[1]


def test_a_number_cell_keeps_its_value_beside_text_with_a_decimal_comma(cli):
    content = workbook(data=[["loss"], [1.125], ["0,875"]])
    assert cli("bound data --range 0 2000 --json", content)["empirical_risk"] == 1


def test_a_console_without_a_segments_letters(cli, monkeypatch):
    line, console = (
        "bound data --label y --prediction p --by g",
        io.TextIOWrapper(io.BytesIO(), "ascii"),
    )
    assert cli(f"{line} --json", "y,p,g\n1,1,Zoë\n")["scorecard"][1]["segment"] == "Zoë"
    monkeypatch.setattr(sys, "stdout", console)
    assert cli(line)[0] == 0
    console.flush()
    assert b"Zo\\xeb" in console.buffer.getvalue()


@pytest.mark.parametrize("word", ["Total", "GRAND TOTAL", "average", "Sum:"])
@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_summary_at_the_foot_is_refused_and_a_category_of_that_name_is_not(tmp_path, word, kind):
    def read(*days):
        frame, path = pd.DataFrame({"day": days, "loss": LOSSES}), tmp_path / f"log.{kind}"
        (frame.to_csv if kind == "csv" else frame.to_excel)(path, index=False)
        return rows_in(path, "loss")[0]

    with pytest.raises(ValueError, match=f"Line 4 starts with '{word}'"):
        read("Monday", "Tuesday", word)
    assert read(word, "Tuesday", word) == [{"day": word}, {"day": "Tuesday"}, {"day": word}]
