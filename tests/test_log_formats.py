"""Every row of a file is read rightly, or the file is refused with the cause."""

import csv
import datetime
import io
import json
import re
import unicodedata
import uuid
import zipfile
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import riskcert.tables.excel
import riskcert.tables.json
from riskcert import certify_log
from riskcert.tables import read_table

LOG = {"label": "y", "prediction": "p"}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "log"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def errors(source, **options):
    """The rows, and how many of them are wrong."""
    monitor = certify_log(source, **LOG | options).monitor
    return monitor.n, round(monitor.n * monitor.empirical_risk)


def column(path, name, **options):
    chunks = read_table(path, [name], **options)
    return [cell for chunk in chunks for cell in chunk.columns[name].to_pylist()]


def with_notes(notes, rows=1000, delimiter=",", order=("y", "p", "note")):
    """A log whose second half is wrong, with its notes written as they are."""
    cells = [{"y": "1", "p": "01"[i < rows / 2], "note": notes.get(i, "ok")} for i in range(rows)]
    lines = [order, *([row[name] for name in order] for row in cells)]
    return "".join(delimiter.join(line) + "\n" for line in lines)


@pytest.mark.parametrize("order", [("y", "p", "note"), ("note", "y", "p"), ("y", "note", "p")])
@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize(
    "notes",
    [
        {499: '"fine'},
        {499: '"fine', 900: '"so'},
        {499: '"fine', 900: '12"'},
        {499: '"fine', 500: '12"'},
        {499: '"', 900: '"'},
        {3: '5" wide', 499: '"fine'},
        {499: '"fine', 700: '""'},
    ],
    ids=str,
)
def test_a_stray_quote_swallows_no_row(saved, notes, delimiter, order):
    path = saved(with_notes(notes, delimiter=delimiter, order=order))
    with pytest.raises(ValueError, match=r'ines? 501.*quoting="none"'):
        errors(path)
    assert errors(path, quoting="none") == (1000, 500)


@pytest.mark.parametrize("row", [0, 150_000, 299_999])
def test_a_stray_quote_is_found_anywhere_in_a_long_file(saved, row):
    with pytest.raises(ValueError, match=f"quote on line {row + 2:,} is not closed"):
        column(saved(with_notes({row: '"fine'}, rows=300_000)), "y")


def test_cells_of_several_lines_are_read(saved):
    notes = {1: '5" wide', 2: '"Yes, well, no\nso, I said, no"', 3: '"a\n\n,,\n"', 4: '"a" b'}
    assert errors(saved(with_notes(notes))) == (1000, 500)
    path = saved(with_notes({1: '"a table:\n1,2,3"'}))
    with pytest.raises(ValueError, match=r'Lines 3 to 4.*quoting="standard"'):
        errors(path)
    assert errors(path, quoting="standard") == (1000, 500)


@pytest.mark.parametrize("order", [("y", "p", "note"), ("note", "y", "p"), ("y", "note", "p")])
@pytest.mark.parametrize("notes", [('"so, then', 'a, b 12"'), ('"so', 'a,b,12"')])
def test_stray_quotes_are_found_in_text_that_has_commas(saved, notes, order):
    with pytest.raises(ValueError, match="Lines 2 to 3 are one row"):
        errors(saved(with_notes(dict(enumerate(notes)), order=order)))


def test_indented_json_in_a_cell_is_not_taken_for_rows(saved):
    frame = pd.DataFrame({"answer": json.dumps(dict.fromkeys("abcd", 1), indent=1), "y": [0, 1]})
    assert column(saved(frame.to_csv(index=False)), "y") == ["0", "1"]


def lines_and_cells(path, **options):
    try:
        chunks = list(read_table(path, ["n", "t"], **options))
    except ValueError as error:
        return str(error)
    columns = [(c.lines, c.columns["n"].to_pylist(), c.columns["t"].to_pylist()) for c in chunks]
    return [(at, n.strip(), t.strip()) for each in columns for at, n, t in zip(*each, strict=True)]


CELLS = st.text('a1,"\n ', max_size=6)
QUOTED = CELLS.map(lambda cell: '"' + cell.replace('"', '""') + '"')


@given(st.lists(QUOTED.map("1,{}".format) | QUOTED.map("{},a".format) | CELLS, max_size=6))
def test_blocks_give_what_reading_row_by_row_does(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("csv") / "log"
    path.write_text("\n".join(["n,t", *rows]))
    assert lines_and_cells(path) == lines_and_cells(path, limit=100)


def test_cells_of_several_lines_may_straddle_blocks(saved):
    note = "a long line, of prose\n" * 9 + "end"
    path = saved("n,t\n" + "".join(f'{n},"{note}"\n\n' for n in range(12_000)))
    assert lines_and_cells(path) == [(2 + 11 * n, str(n), note) for n in range(12_000)]


@pytest.mark.parametrize("write", [json.dumps, lambda columns: pd.DataFrame(columns).to_json()])
def test_json_may_hold_columns(saved, write):
    assert errors(saved(write({"y": [1, 0] * 50, "p": [1, 1] * 50}))) == (100, 50)
    with pytest.raises(ValueError, match="do not have the same rows"):
        errors(saved('{"y": [1, 0, 1], "p": [1, 0]}'))


NOTES = st.lists(st.text('a1," \t\n', max_size=6), min_size=1, max_size=8)


@given(NOTES, st.sampled_from(",\t"))
def test_whatever_a_csv_writer_wrote_comes_back(tmp_path_factory, notes, delimiter):
    path = tmp_path_factory.mktemp("csv") / "log"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("n", "note"), *enumerate(notes)])
    found = column(path, "note", quoting="standard")
    assert [cell.strip() for cell in found] == [note.strip() for note in notes]


@given(st.lists(st.text('a" ', max_size=3), min_size=1, max_size=8), st.sampled_from(",\t"))
def test_unescaped_text_loses_no_row(tmp_path_factory, notes, delimiter):
    path = tmp_path_factory.mktemp("csv") / "log"
    path.write_text("".join(f"{n}{delimiter}{t}\n" for n, t in [("n", "t"), *enumerate(notes)]))
    try:
        found = column(path, "n")
    except ValueError:
        found = column(path, "n", quoting="none")
    assert found == list(map(str, range(len(notes))))


def with_formulas(value, *, calculated):
    """100 right rows, then 100 whose formulas make them wrong. ``value`` gives each one's XML."""
    book, plain, file = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in [["y", "p"]] + [[1, 1]] * 100 + [["=1", "=0"]] * 100:
        book.active.append(row)
    book.calculation.fullCalcOnLoad = not calculated
    book.save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            text = source.read(name).decode()
            cell = r"><f>(\d)</f><v ?(/>|></v>)"
            target.writestr(name, re.sub(cell, lambda found: value(found[1]), text))
    return file.getvalue()


def test_a_workbook_is_limited_by_its_unpacked_size(saved, monkeypatch):
    path = saved(with_formulas(lambda n: f"><v>{n}</v>", calculated=True))
    with zipfile.ZipFile(path) as archive:
        size = sum(len(archive.read(name)) for name in archive.namelist())
    monkeypatch.setattr(riskcert.tables.excel, "MAX_WORKBOOK", size)
    assert errors(path) == (200, 100)
    monkeypatch.setattr(riskcert.tables.excel, "MAX_WORKBOOK", size - 1)
    with pytest.raises(ValueError, match=f"more than the limit of {size - 1:,} bytes"):
        errors(path)


def test_formulas_count_only_if_they_were_worked_out(saved):
    for calculated in (True, False):
        right = with_formulas(lambda n: f"><f>{n}</f><v>{n}</v>", calculated=calculated)
        assert errors(saved(right)) == (200, 100)
    with pytest.raises(ValueError, match="formula in cell A102 has no saved value"):
        errors(saved(with_formulas(lambda n: f"><f>{n}</f><v/>", calculated=False)))
    with pytest.raises(ValueError, match="never worked out"):
        errors(saved(with_formulas(lambda n: f"><f>{n}</f><v>0</v>", calculated=False)))
    zeros = with_formulas(lambda n: "><f>0</f><v>0</v>", calculated=True)
    assert errors(saved(zeros)) == (200, 0)
    blanks = with_formulas(lambda n: ' t="str"><f>""</f><v></v>', calculated=True)
    assert errors(saved(blanks)) == (100, 0)


RECORDS = [
    {"doc": {"gold": "AB"[i % 2]}, "out": None if i == 0 else {"choices": [{"text": "A"}]}}
    for i in range(100)
]
NESTED = {"label": "doc.gold", "prediction": "out.choices.0.text"}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        json.dumps([record | {"prompt": "x" * 20_000} for record in RECORDS]),
        json.dumps({"config": [{"model": "m"}], "results": {"samples": RECORDS}}),
        json.dumps({"samples": RECORDS}, indent=1),
        "\n".join(map(json.dumps, RECORDS)),
        "\n".join(json.dumps(record | {"cost": float("nan")}) for record in RECORDS),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
    ids=range(8),
)
def test_json_in_any_layout(saved, text):
    assert errors(saved(text), **NESTED) == (100, 51)


def test_nested_fields_of_typed_tables(tmp_path):
    table = pa.Table.from_pylist(RECORDS)
    pq.write_table(table, path := tmp_path / "log.parquet")
    on_dask = dd.from_pandas(table.to_pandas(types_mapper=pd.ArrowDtype), 2)
    for source in (table, path, pd.DataFrame(RECORDS), pl.from_arrow(table).lazy(), on_dask):
        assert errors(source, **NESTED) == (100, 51)
    tags = pa.array([[("y", "a")], [("y", "b")]], pa.map_(pa.string(), pa.string()))
    assert errors(pa.table({"tags": tags, "p": ["a", "a"]}), label="tags.y") == (2, 1)


def test_of_two_arrays_one_is_named(saved):
    path = saved(
        json.dumps({"dev": [{"y": 1, "p": 1}], "test": [{"y": 1, "p": p} for p in (0, 1)]})
    )
    with pytest.raises(ValueError, match=r"\['dev', 'test'\] all have these fields"):
        errors(path)
    assert errors(path, label="test.y", prediction="test.p") == (2, 1)


def test_a_key_with_a_dot_is_found_as_it_is(saved):
    assert errors(saved('[{"y": 1, "a.p": 1, "a": {"p": 0}}]'), prediction="a.p") == (1, 0)


def test_a_nested_label_is_not_left_among_the_features(saved):
    records = [{"doc": {"y": 1, "size": 2}, "n": 3}] * 2
    pq.write_table(pa.Table.from_pylist(records), parquet := io.BytesIO())
    for content in (json.dumps(records), parquet.getvalue()):
        (chunk,) = read_table(saved(content), ["doc.y"], others=True)
        assert chunk.features(["doc.y"]) == [{"doc.size": 2, "n": 3}] * 2


def test_a_list_of_one_is_its_value_and_a_longer_one_no_class(saved):
    rows = [{"y": "A", "p": ["A"]}, {"y": "B", "p": ["A"]}, {"y": "B", "p": []}]
    mixed = [*rows[1:], {"y": "A", "p": "A"}]
    for records in (rows, mixed):
        assert errors(saved(json.dumps(records))) == errors(pd.DataFrame(records)) == (3, 2)
        with pytest.raises(ValueError, match=r"Row 4, column 'y'.*not one class.*'y\.0'"):
            errors(saved(json.dumps([*records, {"y": ["A", "B"], "p": ["B", "A"]}])))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"y": 1, "p": 1},\n{"y": 1, "p"', "Line 2 is not valid JSON"),
        ('[{"y": 1, "p": 1}, 7]', "Row 2 is not a JSON object"),
        ("[]", "no rows"),
        ("y,p\n1,1\ny,p\n0,0\n", "Line 3 repeats the header"),
        ('{"rows": [{"y": 1, "q": 1}]}', "no column 'p'. The columns are 'y', 'q'"),
        ("[" * 100_000, "limit of 50 levels"),
        ('{"y": 1, "p": 1}\n{"y": 1, "p": ' + "[" * 60 + "]" * 60 + "}", "limit of 50 levels"),
        (b"y,p\n1,1\n\xe9,1\n", 'line 3 has the byte 0xe9.*encoding="utf-16"'),
        (b"\x28\xb5\x2f\xfd\0", "zstd"),
    ],
    ids=range(9),
)
def test_a_refusal_gives_its_cause(saved, content, message):
    with pytest.raises(ValueError, match=message):
        errors(saved(content))


def test_only_a_document_has_a_limit_on_its_size(saved, monkeypatch):
    monkeypatch.setattr(riskcert.tables.json, "MAX_JSON", 1000)
    with pytest.raises(ValueError, match=r"limit of 1,000 characters.*JSON Lines"):
        errors(saved(json.dumps(RECORDS)), **NESTED)
    assert errors(saved("\n".join(map(json.dumps, RECORDS))), **NESTED) == (100, 51)


def decimals(values):
    return pa.array(map(Decimal, values), pa.decimal128(38, 9))


def test_decimals_are_numbers():
    log = pa.table({"y": decimals(["0", "1", "1", "2.5"]), "p": [0, 1, 0, 2.5]})
    assert errors(log) == (4, 1)
    cuts = [f"0.{k:03}" for k in range(1, 1000, 37)]
    for cut in cuts:
        log = pa.table({"y": [0], "s": decimals([cut])})
        assert errors(log, prediction=None, score="s", threshold=float(cut)) == (1, 0)


KEYS = [uuid.UUID(int=k << 120) for k in (1, 65, 255)]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (decimals(["17", "0", "1e25"]), pa.array(["17", "0", str(10**25)])),
        (pa.array([1, 2, 2**24 - 1], pa.float32()), pa.array([1, 2, 2**24 - 1])),
        (pa.array([b"a", b"\0", b"\xff"]), pa.array([b"a", b"\0", b"\xff"])),
        (pa.array([key.bytes for key in KEYS], pa.uuid()), pa.array(map(str, KEYS))),
        (pa.array(["a", "b", "c"], pa.string_view()).dictionary_encode(), pa.array("abc")),
        (pa.array(["e\u0301", "b\u00a0b", "c"]), pa.array(["\u00e9", "b b", "c"])),
    ],
    ids=["decimal", "float32", "binary", "uuid", "views", "accents"],
)
def test_ids_match_across_types_and_chunks(ours, theirs):
    labels = pa.table({"id": theirs, "y": [0, 1, 2]})
    log = pa.table({"id": ours, "p": [0, 1, 2]})
    assert errors(log, labels=labels, id="id") == (3, 0)
    assert errors(log.slice(0, 2), labels=labels, id="id") == (2, 0)


def test_float32_ids_that_may_have_been_rounded_are_refused():
    log = pd.DataFrame({"id": np.float32(2**24 + np.arange(9)), "y": 1, "p": 1})
    with pytest.raises(ValueError, match="too large a float"):
        errors(log, id="id")


def test_categories_of_string_views():
    views = pa.array(["a", "b", None, "a"], pa.string_view()).dictionary_encode()
    log = pa.table({"y": ["a", "a", "a", "a"], "p": views, "g": views})
    summary = certify_log(log, **LOG, metrics=["accuracy"], by="g")
    assert summary.monitor.empirical_risk == 0.5
    assert summary.scorecard.segments == ["a", "b", "(missing)"]


def test_an_accent_in_one_part_or_two(cli):
    one, two = "\u00e9t\u00e9", unicodedata.normalize("NFD", "\u00e9t\u00e9")
    content = f"y,p,{two}\n" + f"{one},{two},{one}\n{two},{one},{two}\nno,no,{one}\n" * 50
    line = f"bound data --label y --prediction p --by {one} --positive {two} --json"
    record = cli(f"{line} --require recall[{two}]>0.8", content)
    assert [(x["segment"], x["value"]) for x in record["scorecard"]] == [(None, 1), (one, 1)]


NOW = 1_760_000_000_000_000_000


@pytest.mark.parametrize(
    ("times", "form"),
    [
        ([NOW + 2, NOW + 1], None),
        (pa.array([2**64 - 1, 2**64 - 2], pa.uint64()), None),
        ([str(NOW + 2), str(NOW + 1)], None),
        (["1760000000.000000002", "1760000000.000000001"], None),
        (decimals(["1760000000.000000002", "1760000000.000000001"]), None),
        (["1e3", "999,5"], None),
        ([0.5, -0.25], None),
        (pa.array([NOW + 2, NOW + 1], pa.timestamp("ns", "UTC")), None),
        ([datetime.date(9999, 1, 2), datetime.date(1500, 1, 1)], None),
        (["2025-01-01T00:00:00.000000002", "2025-01-01T00:00:00.000000001"], None),
        (["1.2.2025 10:00:00.5", "1.2.2025 10:00:00.49"], "%d.%m.%Y %H:%M:%S.%f"),
        (["20250201100001000", "20250201100000999"], "%Y%m%d%H%M%S%f"),
        (["10:00:00,1 +0000", "10:30:00,2 +0100"], "%H:%M:%S,%f %z"),
        (["Feb 1 10:00:01 UTC 2025", "Feb 1 10:00:00 GMT 2025"], "%b %d %H:%M:%S %Z %Y"),
        (["10:00:00.2 EST", "10:00:00.1 EST"], "%H:%M:%S.%f %Z"),
    ],
)
def test_the_earlier_of_two_close_times_is_first(times, form):
    log = pa.table({"id": [1, 1], "y": [1, 1], "p": [0, 1], "t": times})
    assert errors(log, id="id", time="t", time_format=form) == (1, 0)


def test_times_stay_exact_on_dask():
    log = pd.DataFrame({"id": 1, "y": 1, "p": [0, 1], "t": [NOW + 2, NOW + 1]})
    assert errors(dd.from_pandas(log, 2), id="id", time="t") == (1, 0)


def test_a_time_format_is_not_ignored_for_numbers():
    log = pa.table({"y": [1, 1], "p": [0, 1], "t": [1022025, 31012025]})
    with pytest.raises(ValueError, match="time_format= needs text"):
        errors(log, time="t", time_format="%d%m%Y")


def test_names_of_time_zones_are_not_ignored():
    log = pa.table({"y": [1, 1], "p": [0, 1], "t": ["01:10 EST", "01:50 EDT"]})
    with pytest.raises(ValueError, match="both dates in EDT and dates in EST"):
        errors(log, time="t", time_format="%H:%M %Z")


@pytest.fixture
def spark(tmp_path):
    for name in ("day=1/part-0", "day=2/part-0", "_temporary/0/part-1", "_temporary/part-2"):
        (path := tmp_path / "out" / f"{name}.csv").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"y,p,name\n1,1,{name}\n")
    return tmp_path / "out"


def test_uncommitted_files_are_passed_over_however_the_table_is_named(spark):
    for pattern in ("", "*", "**", "*/*.csv", "**/*.csv", "**/part-*"):
        assert errors(spark / pattern) == (2, 0)
    assert errors(spark / "_temp*" / "*.csv") == (1, 0)
    with pytest.raises(ValueError, match="never committed"):
        errors(list(spark.glob("*/*.csv")))  # as a shell expands it


@pytest.mark.parametrize("mark", ["_delta_log/0.json", ".hoodie/a", "metadata/v1.metadata.json"])
def test_a_table_with_versions_is_refused_however_it_is_named(spark, mark):
    (spark / mark).parent.mkdir()
    (spark / mark).touch()
    expanded = list(spark.glob("day*/*.csv"))
    for source in (spark, spark / "**/*.csv", spark / "day=1", spark.parent / "*", expanded):
        with pytest.raises(ValueError, match="replaced and deleted rows"):
            errors(source)
    assert errors(expanded[0]) == (1, 0)


ARFF = "@relation r\n@attribute t date{}\n@attribute y {{a,b}}\n@attribute p {{a,b}}\n@data\n"


def test_arff_dates_and_weights(saved):
    dense = "2025-01-02T00:00:00,a,b,{2}\n2025-01-01T00:00:00,a,a\n"
    sparse = "{0 2025-01-02T00:00:00, 2 b}, {2.5}\n{0 2025-01-01T00:00:00} {1}\n"
    for form in ("", " \"yyyy-MM-dd'T'HH:mm:ssZ\""):
        for body in (dense, sparse):
            path = saved(ARFF.format(form) + body)
            assert errors(path) == (2, 1)
            assert errors(path, id="y", time="t") == (1, 0)


ROWS = [(i / 7, i % 2) for i in range(50)]
TEXT = "".join(f"{x},{y}\n" for x, y in ROWS)
LINES = "".join(json.dumps({"x": x, "y": y}) + "\n" for x, y in ROWS)


@pytest.mark.parametrize(
    "content",
    [
        *("x,y\n" + TEXT + fault for fault in ("1,\n", "1,1,1\n", '"1,1\n', "Total,25\n")),
        f"x,y\n{TEXT}".encode() + b"\xff,1\n",
        f"x,y\n{TEXT}" + "1" * 1_000_001 + ",1\n",
        LINES + '{"x": 1',
        LINES + '{"x": 1}\n',
        "@relation r\n@attribute x real\n@attribute y {0,1}\n@data\n" + TEXT + "1\n",
        "".join(f"{y} 1:{x}\n" for x, y in ROWS) + "1 1:x\n",
        pd.DataFrame([*ROWS, (1, None)], columns=["x", "y"]).to_parquet(),
    ],
    ids=range(11),
)
def test_a_run_is_not_refused_for_a_row_that_it_never_reaches(cli, content):
    line = "run data --target y --json --rows"
    for rows in (20, 50):
        assert cli(f"{line} {rows}", content)["n"] == rows - 1  # the first only trains
    assert cli(f"{line} 51")[0] == cli(f"{line} 20 --shuffle")[0] == 2
