"""No value is altered, shifted, nulled or invented unless its file is refused."""

import io
from datetime import date, datetime, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.pipelines import PYTHON_IMPORTS, read_files

INPUT = "s3://__BUCKET__/__PREFIX__/input/"
HARVEST = "farm STRING, crates INT, kilos INT"
TWO_FARMS = [("Aldby", 3, 40), ("Brook", 4, 55)]
declared_and_inferred = pytest.mark.parametrize("schema", [HARVEST, None], ids=["declared", "inferred"])


def define(project, path="input/", **options):
    """A stream and a view of the same files."""
    source = read_files(path, **{"header": None, "schema": None, **options})
    project.define(
        streamed_sql=f"CREATE STREAMING TABLE streamed AS SELECT * FROM STREAM {source};",
        viewed_sql=f"CREATE MATERIALIZED VIEW viewed AS SELECT * FROM {source};",
    )
    return project


def loaded(project, content, *columns, **options):
    """The rows of a file, on which the stream and the view agree."""
    define(project, **options).drop("input/a", content)
    project.run()
    rows = project.rows("streamed", *columns)
    assert project.rows("viewed", *columns) == rows
    return rows


def refusal(project, content, **options):
    """The messages for a file that neither the stream nor the view takes a row from."""
    define(project, **options).drop("input/a", content)
    errors = project.refused("run")
    for name, table in project.tables().items():
        assert not table.get("metadata_location") or project.rows(name) == [], errors
    return errors


@pytest.mark.parametrize("schema", ["boat STRING, fee STRING, note STRING", None], ids=["declared", "inferred"])
@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ("Tern,80,paid\nSkua,1,250.00,due\nAuk,75,paid\n", 3),
        ("Tern,80,\nSkua,1,250.00,\nAuk,75,paid\n", 3),
        ("Skua,1,250.00,\nTern,80,\nAuk,75,\n", 2),
        ("Tern,80,paid,\nSkua,1,250.00,,\nAuk,75,paid,\n", 3),
        ("Tern,80,paid\n" * 3000 + "Skua,1,250.00,\n", 3002),
    ],
    ids=["filled", "empty", "first-row", "all-end-in-a-separator", "far-down"],
)
def test_a_stray_separator_refuses_the_file(local, schema, rows, line):
    assert f"line {line}" in refusal(local, "boat,fee,note\n" + rows, schema=schema)


@declared_and_inferred
def test_a_separator_after_every_row_is_harmless(local, schema):
    text = "farm,crates,kilos\nAldby,3,40,\nBrook,4,55,\n"
    assert loaded(local, text, "farm", "crates", "kilos", schema=schema) == TWO_FARMS


def test_a_file_without_a_header_whose_rows_are_all_short_is_refused(local):
    assert "no header" in refusal(local, "3,40\n4,55\n", schema=HARVEST, header="false")


def test_a_later_file_with_fewer_fields_than_were_inferred_is_refused(local):
    assert len(loaded(local, "I,Aldby,north\nU,Brook,south\n", header="false")) == 2
    local.drop("input/b", "Croft,east\nDale,west\n")
    local.refused("run")
    assert local.column("streamed", "_c0") == local.column("viewed", "_c0") == ["I", "U"]


def test_a_short_row_under_a_header_is_padded(local):
    text = "farm,crates,kilos\nAldby,3,40\nBrook,4\n"
    assert loaded(local, text, schema=HARVEST) == [("Aldby", 3, 40), ("Brook", 4, None)]


NOT_DATA = {
    "total": "Aldby,3,40\nBrook,4,55\nTotal,7,95\n",
    "total-of-one-column": "Aldby,3,40\nBrook,4,55\nTOTAL:,,95\n",
    "quoted-total-after-a-gap": 'Aldby,3,40\nBrook,4,55\n\n"Grand Total","7","95"\n',
    "subtotals": "Aldby,3,40\nSubtotal,3,40\nBrook,4,55\nSubtotal,4,55\nTotal,7,95\n",
    "units": ",pcs,kg\nAldby,3,40\nBrook,4,55\n",
    "units-in-brackets": "(name),(boxes),(net)\nAldby,3,40\nBrook,4,55\n",
    "repeated-header": "Aldby,3,40\nfarm,crates,kilos\nBrook,4,55\n",
    "repeated-header-with-a-mark": "Aldby,3,40\n\ufefffarm,crates,kilos\nBrook,4,55\n",
    "header-twice-at-the-top": "FARM,CRATES,KILOS\nAldby,3,40\nBrook,4,55\n",
}


@declared_and_inferred
@pytest.mark.parametrize("case", NOT_DATA)
def test_rows_that_are_not_data_are_left_out(local, schema, case):
    text = "farm,crates,kilos\n" + NOT_DATA[case]
    assert loaded(local, text, "farm", "crates", "kilos", schema=schema) == TWO_FARMS


DOUBTFUL = {
    "named-subtotals": "Aldby,3,40\nBrook,4,55\nNorth Total,7,95\nGrand Total,7,95\n",
    "named-subtotals-alone": "Aldby,3,40\nBrook,4,55\nNorth Total,7,95\n",
    "total-on-top": "Total,7,95\nAldby,3,40\nBrook,4,55\n",
    "joined-files-with-units": ",pcs,kg\nAldby,3,40\nfarm,crates,kilos\n,pcs,kg\nBrook,4,55\n",
    "second-header": "Hof,Kisten,Gewicht\nAldby,3,40\nBrook,4,55\n",
    "header-in-another-order": "Aldby,3,40\nfarm,kilos,crates\nBrook,55,4\n",
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_a_doubtful_row_is_left_out_or_refuses_the_file(local, case):
    define(local).drop("input/a", "farm,crates,kilos\n" + DOUBTFUL[case])
    done = local.call("run")
    if done.returncode:
        assert "line" in done.stderr
    else:
        assert local.rows("streamed", "farm", "crates", "kilos") == TWO_FARMS


def test_a_total_in_a_later_file_does_not_widen_or_refuse_a_column_of_numbers(local):
    assert loaded(local, "lot,kilos\n1,40\n", "lot", "kilos") == [(1, 40)]
    local.drop("input/b", "lot,kilos\n2,5\n3,6\nTotal,11\n")
    local.run()
    assert local.rows("streamed", "lot", "kilos") == local.rows("viewed", "lot", "kilos") == [(1, 40), (2, 5), (3, 6)]


@pytest.mark.parametrize(
    "last",
    [("Total", 9, 12), ("TotalEnergies", 7, 95), ("Sumitomo", 7, 95)],
    ids=["no-sums", "longer-name", "starts-as-sum"],
)
def test_a_company_that_is_called_total_is_kept(local, last):
    text = "farm,crates,kilos\nAldby,3,40\nBrook,4,55\n{},{},{}\n".format(*last)
    assert loaded(local, text, schema=HARVEST) == [*TWO_FARMS, last]


@pytest.mark.parametrize(
    "rows", ["Aldby,3,40\nBrook,4,55\nTotal,7,12\n", "Aldby,3,40\nTotal,3,40\nBrook,4,55\n"], ids=["one-sum", "repeat"]
)
def test_a_row_that_may_be_a_total_or_data_refuses_the_file_until_mode_settles_it(local, rows):
    text = "farm,crates,kilos\n" + rows
    assert "FAILFAST" in refusal(local, text, schema=HARVEST)
    assert len(loaded(local, text, schema=HARVEST, mode="FAILFAST")) == 3


@pytest.mark.parametrize("first", ["Aldby,3,40", "Aldby,2029-05-06,north", "Aldby,true,north"])
def test_inference_does_not_take_a_row_of_data_for_the_header(local, first):
    assert "`header`" in refusal(local, f"{first}\n{first.replace('Aldby', 'Brook')}\n")


def test_a_later_file_without_its_header_is_refused(local):
    loaded(local, "farm,crates,kilos\nAldby,3,40\n")
    local.drop("input/b", "Brook,4,55\nCroft,5,60\n")
    assert "header" in local.refused("run")
    assert local.rows("streamed") == [("Aldby", 3, 40, None)]


def test_a_declared_schema_reads_files_with_and_without_a_header(local):
    local.drop("input/b", "farm,crates,kilos\nBrook,4,55\n")
    assert loaded(local, "Aldby,3,40\n", schema=HARVEST) == TWO_FARMS


@pytest.mark.parametrize(
    ("kind", "content", "ty", "value"),
    [
        ("csv", "lot,at\n1,46120\n", "DATE", "46120"),
        ("csv", "lot,at\n1,2029\n", "DATE", "2029"),
        ("csv", "lot,at\n1,46120\n", "TIMESTAMP", "46120"),
        ("csv", "lot,at\n1,46120\n", "TIMESTAMP_NTZ", "46120"),
        ("csv", "lot,at\n1,2029-05-06 17:45:00\n", "DATE", "17:45"),
        ("csv", "lot,at\n1,2029-05-06T17:45:00+02:00\n", "TIMESTAMP_NTZ", "+02:00"),
        ("csv", "lot,at\n1,2029-05-06 or later\n", "DATE", "or later"),
        ("json", '{"lot":1,"at":"46120"}', "DATE", "46120"),
        ("json", '{"lot":1,"at":46120}', "DATE", "46120"),
        ("json", '{"lot":1,"at":1872783900000}', "TIMESTAMP", "1872783900000"),
        ("json", '{"lot":1,"at":{"t":1872783900000}}', "STRUCT<t: TIMESTAMP>", "1872783900000"),
        ("json", '{"lot":1,"at":["46120"]}', "ARRAY<DATE>", "46120"),
        ("json", '{"lot":1,"at":"2029-05-06T17:45:00"}', "DATE", "17:45"),
        ("json", '{"lot":1,"at":{"d":"2029-05-06 17:45:00"}}', "MAP<STRING, DATE>", "17:45"),
    ],
)
def test_a_value_that_a_date_or_time_would_alter_refuses_the_file(local, kind, content, ty, value):
    assert value in refusal(local, content, format=kind, schema=f"lot INT, at {ty}")


@pytest.mark.parametrize("value", ["46120", "2029-05-06 17%3A45%3A00"])
def test_a_folder_value_that_a_date_would_alter_refuses_the_file(local, value):
    define(local, schema="lot INT, day DATE").drop(f"input/day={value}/a.csv", "lot\n1\n")
    assert "`day`" in local.refused("run")


def test_midnight_is_a_date(local):
    assert loaded(local, "lot,at\n1,2029-05-06 00:00:00\n", schema="lot INT, at DATE") == [(1, date(2029, 5, 6))]


def test_a_time_of_day_in_a_later_file_is_kept(local):
    loaded(local, "lot,at\n1,2029-05-06\n")
    local.drop("input/b", "lot,at\n2,2029-05-07 17:45:00\n")
    local.run()
    wanted = [datetime(2029, 5, 6, tzinfo=timezone.utc), datetime(2029, 5, 7, 17, 45, tzinfo=timezone.utc)]
    assert local.column("streamed", "at") == local.column("viewed", "at") == wanted


@pytest.mark.parametrize(("kind", "ty"), [("csv", "DECIMAL(9,2)"), ("csv", "DOUBLE"), ("json", "DECIMAL(9,2)")])
@pytest.mark.parametrize(
    ("mode", "wanted"),
    [(None, None), ("FAILFAST", None), ("PERMISSIVE", [(1, None), (2, 8)]), ("DROPMALFORMED", [(2, 8)])],
)
def test_a_decimal_comma_never_multiplies_a_price(local, kind, ty, mode, wanted):
    content = {"csv": "lot;price\n1;74,25\n2;8\n", "json": '{"lot":1,"price":"74,25"}\n{"lot":2,"price":8}\n'}[kind]
    options = {"format": kind, "schema": f"lot INT, price {ty}", "mode": mode}
    if wanted is None:
        assert "`locale`" in refusal(local, content, **options)
    else:
        assert loaded(local, content, **options) == wanted


@pytest.mark.parametrize(
    ("ty", "written", "wanted"),
    [
        ("STRING", "48000000.00", "48000000.00"),
        ("STRING", "0.00000012", "0.00000012"),
        ("STRING", '{"net":48000000.00}', '{"net":48000000.00}'),
        ("STRUCT<net: STRING>", '{"net":48000000.00}', {"net": "48000000.00"}),
        ("ARRAY<STRING>", "[1.10,98765432109876543210.5]", ["1.10", "98765432109876543210.5"]),
        ("MAP<STRING, STRING>", '{"net":1.10}', [("net", "1.10")]),
        ("DECIMAL(24,2)", "98765432109876543210.51", Decimal("98765432109876543210.51")),
    ],
)
def test_a_json_number_keeps_its_digits(local, ty, written, wanted):
    assert loaded(local, f'{{"sum":{written}}}\n', format="json", schema=f"sum {ty}") == [(wanted,)]


def drop_delta_table(project, folder, part):
    pq.write_table(pa.table({"lot": [1]}), buffer := io.BytesIO())
    project.drop(f"{folder}/{part}", buffer.getvalue())
    project.drop(f"{folder}/_delta_log/00000000000000000000.json", '{"commitInfo":{}}\n')


@pytest.mark.parametrize("dataset", ["STREAMING TABLE lots AS FROM STREAM", "MATERIALIZED VIEW lots AS FROM"])
@pytest.mark.parametrize(
    ("folder", "part", "path"),
    [
        ("input", "part-0.parquet", "input/"),
        ("input", "year=2029/part-0.parquet", "input/"),
        ("input", "year=2029/part-0.parquet", "input/year=2029/"),
        ("input", "part-0.parquet", "input/*.parquet"),
        ("input/lots", "part-0.parquet", "input/"),
    ],
    ids=["plain", "partitioned", "one-partition", "glob", "below"],
)
def test_a_delta_table_is_not_read_as_parquet(local, dataset, folder, part, path):
    drop_delta_table(local, folder, part)
    source = read_files(path, format="parquet", header=None, schema="lot BIGINT")
    local.define(lots_sql=f"CREATE {dataset.replace('FROM', 'SELECT * FROM')} {source};")
    assert "Delta" in local.refused("run")


def test_sparks_reader_follows_the_same_rules(local):
    read = f'spark.read.schema("{HARVEST}").option("header", True).csv("{INPUT}")'
    local.define(farms_py=f"{PYTHON_IMPORTS}@dp.materialized_view\ndef farms():\n    return {read}\n")
    local.drop("input/a.csv", "farm,crates,kilos\nAldby,3,40\nfarm,crates,kilos\nBrook,4,55\nTotal,7,95\n")
    local.run()
    assert local.rows("farms") == TWO_FARMS
    local.drop("input/b.csv", "farm,crates,kilos\nCroft,5,\nDale,1,200,\n")
    assert "line 3" in local.refused("run")
    assert local.rows("farms") == TWO_FARMS
