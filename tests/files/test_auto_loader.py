"""Auto Loader: Databricks' defaults, new columns, hints and rescued data."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.pipelines import PYTHON_IMPORTS, bronze
from harness.polling import eventually

INPUT = "s3://__BUCKET__/__PREFIX__/input/"


def loading(project, file_format="csv", **options):
    """Defines bronze with cloud_files, and `options` under the prefix `cloudFiles.`."""
    pairs = ", ".join(f"'cloudFiles.{name}', '{value}'" for name, value in options.items())
    source = f"cloud_files('{INPUT}', '{file_format}', map({pairs}))"
    project.define(bronze_sql=f"CREATE STREAMING TABLE bronze AS SELECT * FROM {source};")
    return project


def load(project, name, content):
    project.drop(f"input/{name}", content)
    return project.run()


def types(project):
    return {field.name: str(field.field_type) for field in project.table("bronze").schema().fields}


def rescued(project, column="_rescued_data"):
    """What was rescued for each id, with the file's name in place of its path."""
    found = {key: json.loads(text) for key, text in project.rows("bronze", "id", column) if text}
    return {key: (values.pop("_file_path").rsplit("/", 1)[1], values) for key, values in found.items()}


def as_parquet(**columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


def test_cloud_files_in_python_reads_a_header_and_strings_from_every_folder(local):
    options = {"cloudFiles.format": "csv", "cloudFiles.schemaLocation": "/unused", "cloudFiles.useNotifications": True}
    read = f'spark.readStream.format("cloudFiles").options(**{options}).load("{INPUT}")'
    local.define(bronze_py=f"{PYTHON_IMPORTS}@dp.table\ndef bronze():\n    return {read}\n")
    local.drop("input/a.csv", "id,amount\n1,2.50\n")
    load(local, "old/b.csv", "note,id\nlate,2\n")
    assert list(types(local)) == ["id", "amount", "note", "_rescued_data"]
    assert local.rows("bronze") == [("1", "2.50", None, None), ("2", None, "late", None)]


def test_json_columns_are_strings_with_the_files_own_text(local):
    load(loading(local, "json"), "a.json", '{"id": 1, "price": 2.50, "user": {"name":"zoë"}}\n')
    assert local.rows("bronze") == [("1", "2.50", '{"name":"zoë"}', None)]


def test_read_files_infers_types_and_rescues_only_without_a_schema(local):
    declared = bronze().replace("bronze", "declared")
    local.define(bronze_sql=bronze(header=None, schema=None), declared_sql=declared)
    load(local, "a.csv", "id,region,amount\n1,north,2.5\n")
    assert types(local) == {"id": "int", "region": "string", "amount": "double", "_rescued_data": "string"}
    assert local.rows("declared") == [(1, "north", "2.5")]


def test_a_new_column_is_added_and_older_files_still_read_by_name(project):
    load(loading(project, inferColumnTypes="true", schemaHints="id BIGINT"), "a.csv", "id,region\n1,north\n")
    load(project, "b.csv", "ID,weight\n2,1.5\n")
    load(project, "c.csv", "region,id\nsouth,3\n")
    wanted = [(1, "north", None, None), (2, None, 1.5, None), (3, "south", None, None)]
    assert project.rows("bronze", "id", "region", "weight", "_rescued_data") == wanted
    project.run("--full-refresh-all")
    assert project.rows("bronze", "id", "region", "weight", "_rescued_data") == wanted
    assert types(project)["id"] == "long"


def test_two_files_with_different_new_columns_at_once_both_add_theirs(cloud):
    functions = loading(cloud).deploy(ingests=2)
    assert functions.notify(cloud.drop("input/a.csv", "id\n1\n")) == ["loaded"]
    eventually(lambda: cloud.rows("bronze", "id"), [("1",)])
    records = [cloud.drop("input/b.csv", "id,colour\n2,red\n"), cloud.drop("input/c.csv", "id,size\n3,XL\n")]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(functions.notify, records)) == [["loaded"], ["loaded"]]
    eventually(lambda: cloud.column("bronze", "id"), ["1", "2", "3"])
    wanted = [("1", None, None, None), ("2", "red", None, None), ("3", None, "XL", None)]
    assert cloud.rows("bronze", "id", "colour", "size", "_rescued_data") == wanted


@pytest.mark.parametrize("text", ["2,south\n", "ada,south\n", 'id,note\n2,"open\n', "id,note\n2,x,y\n"])
def test_a_bad_file_adds_no_column(local, text):
    load(loading(local), "a.csv", "id,region\n1,north\n")
    local.drop("input/bad.csv", text)
    assert "bad.csv" in local.refused("run")
    assert local.rows("bronze") == [("1", "north", None)]


@pytest.mark.parametrize(
    ("file_format", "first", "second"),
    [
        ("csv", "id,n\n1,5\n", "id,n,note\n2,five,new\n"),
        ("json", '{"id": 1, "n": 5}', '{"id": 2, "n": "five", "note": "new", "nothing": null}'),
        ("parquet", as_parquet(id=[1], n=[5]), as_parquet(id=[2], n=["five"], note=["new"])),
    ],
    ids=["csv", "json", "parquet"],
)
def test_rescue_keeps_new_columns_and_values_of_another_type(local, file_format, first, second):
    load(loading(local, file_format, inferColumnTypes="true", schemaEvolutionMode="rescue"), "a", first)
    assert "Rescued" in load(local, "b", second)
    assert list(types(local)) == ["id", "n", "_rescued_data"]
    assert local.rows("bronze", "id", "n") == [(1, 5), (2, None)]
    assert rescued(local) == {2: ("b", {"n": "five", "note": "new"})}


def test_json_adds_a_column_and_a_nested_field_and_rescues_another_case(local):
    load(loading(local, "json", inferColumnTypes="true"), "a.json", '{"id": 1, "user": {"name": "ada"}}')
    load(local, "b.json", '{"id": 2, "ID": 7, "tags": ["x"], "user": {"name": "bo", "age": 3}}')
    assert local.rows("bronze", "id", "user", "tags") == [
        (1, {"name": "ada", "age": None}, None),
        (2, {"name": "bo", "age": 3}, ["x"]),
    ]
    assert rescued(local) == {2: ("b.json", {"ID": 7})}


def test_a_declared_schema_rescues_when_asked(local):
    local.define(bronze_sql=bronze(schema="id INT, amount INT", rescuedDataColumn="rest"))
    load(local, "a.csv", "id,amount\n1,10\n2,ten\n")
    assert rescued(local, "rest") == {2: ("a.csv", {"amount": "ten"})}


def test_fail_on_new_columns_quarantines_the_file_until_a_hint_names_the_column(local):
    load(loading(local, schemaEvolutionMode="failOnNewColumns"), "a.csv", "id\n1\n")
    local.drop("input/b.csv", "id,weight\n2,7\n")
    assert "`weight`" in local.refused("run")
    assert local.column("bronze", "id") == ["1"]
    loading(local, schemaEvolutionMode="failOnNewColumns", schemaHints="weight INT").run()
    assert local.rows("bronze", "id", "weight") == [("1", None), ("2", 7)]


def test_none_leaves_a_new_column_out_with_a_notice(local):
    load(loading(local, schemaEvolutionMode="none"), "a.csv", "id\n1\n")
    assert "`note`" in load(local, "b.csv", "id,note\n2,new\n")
    assert local.rows("bronze") == [("1",), ("2",)]


@pytest.mark.parametrize(("allowed", "wanted"), [("false", ["1"]), ("true", ["1", "1", "2"])])
def test_allow_overwrites_ignores_a_new_version_or_appends_it_whole(local, allowed, wanted):
    load(loading(local, allowOverwrites=allowed), "a.csv", "id\n1\n")
    load(local, "a.csv", "id\n1\n2\n")
    assert local.column("bronze", "id") == wanted


def test_existing_files_can_be_passed_over(local):
    load(loading(local, includeExistingFiles="false"), "a.csv", "id\n1\n")
    load(local, "b.csv", "id\n2\n")
    assert local.column("bronze", "id") == ["2"]


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"encoding": "utf-9"}, "utf-9"),
        ({"schema": "id INT, _corrupt_record INT"}, "INVALID_CORRUPT_RECORD_TYPE"),
        ({"schemaEvolutionMode": "addNewColumns"}, "schemaHints"),
        ({"schema": None, "schemaHints": "id INTT"}, "INTT"),
        ({"cleanSource": "DELETE"}, "cleanSource"),
    ],
)
def test_dry_run_refuses_options_that_cannot_work(local, options, word):
    local.define(bronze_sql=bronze(**options))
    assert word in local.refused("dry-run")


def test_a_file_whose_new_column_would_break_a_query_is_quarantined(project):
    tagged = "CREATE MATERIALIZED VIEW tagged AS SELECT *, 'x' AS {} FROM bronze;"
    loading(project).define(tagged_sql=tagged.format("source"))
    load(project, "a.csv", "id\n1\n")
    project.drop("input/b.csv", "id,source\n2,web\n")
    project.drop("input/c.csv", "id\n3\n")
    messages = project.refused("run")
    assert all(part in messages for part in ("NEW_COLUMN_NOT_USABLE", "b.csv", "COLUMN_ALREADY_EXISTS"))
    project.run("--full-refresh-all")
    assert project.column("tagged", "id") == ["1", "3"]
    project.define(tagged_sql=tagged.format("tag"))
    project.sluice("retry")
    assert project.rows("tagged", "id", "source") == [("1", None), ("2", "web"), ("3", None)]


def test_a_first_schema_that_breaks_a_query_is_not_kept(local):
    loading(local).define(tagged_sql="CREATE MATERIALIZED VIEW tagged AS SELECT *, 'x' AS source FROM bronze;")
    local.drop("input/a.csv", "id,source\n1,web\n")
    assert "COLUMN_ALREADY_EXISTS" in local.refused("run")
    load(local, "a.csv", "id\n1\n")
    assert local.rows("tagged", "id", "source") == [("1", "x")]


def test_an_unloaded_file_has_no_say_in_the_schema(local):
    loading(local, inferColumnTypes="true", rescuedDataColumn="_rescued_data")
    load(local, "a.csv", "id,amount\n1,9\n2,100\n")
    load(local, "b.csv", "id,amount,note\nTotal,n/a,x\n")
    local.sluice("unload", "b.csv")
    local.run("--full-refresh-all")
    assert types(local) == {"id": "int", "amount": "int", "_rescued_data": "string"}


def test_the_first_spelling_of_a_name_keeps_its_column_through_a_full_refresh(local):
    load(loading(local, "json"), "b.json", '{"id": 1, "amount": 10}')
    load(local, "a.json", '{"id": 2, "Amount": 1}')
    local.run("--full-refresh-all")
    assert local.rows("bronze", "id", "amount") == [("1", "10"), ("2", None)]


def test_a_schema_that_another_table_shares_outlasts_a_full_refresh(local):
    loading(local, inferColumnTypes="true", rescuedDataColumn="_rescued_data")
    local.define(twin_sql=(local.root / "transformations/bronze.sql").read_text().replace("bronze", "twin"))
    load(local, "a.csv", "id,amount\n1,5\n")
    load(local, "b.csv", "id,amount\n2,five\n")
    assert "twin reads it too" in local.run("--full-refresh", "bronze")
    load(local, "c.csv", "id,amount\n3,7\n")
    assert local.column("twin", "amount") == [5, 7, None]
    local.run("--full-refresh-all")
    assert local.column("twin", "amount") == ["5", "7", "five"]
