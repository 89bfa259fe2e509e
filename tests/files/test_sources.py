"""File formats, globs, file metadata and inferred schemas."""

import gzip
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.pipelines import PYTHON_IMPORTS, bronze, medallion, read_files, sales
from harness.polling import eventually

ONE = '{"id": 1, "region": "zoë", "amount": "10"}'
TWO = '{"amount": "5", "id": 2}'


def as_parquet(**columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    "text",
    [f"\ufeff{ONE}\n{TWO}", f"\n{ONE}\n\n  \n{TWO}\n\n", f"{ONE}\r\n{TWO}\r\n", f"[\n  {ONE},\n  {TWO}\n]\n"],
    ids=["byte-order-mark", "blank-lines", "crlf", "top-level-array"],
)
def test_json_as_it_arrives(local, text):
    medallion(local, format="json", header=None).drop("input/a.json", text)
    local.run()
    assert local.rows("bronze") == [(1, "zoë", "10"), (2, None, "5")]


def test_a_bad_json_line_is_named_by_number(local):
    medallion(local, format="json", header=None).drop("input/a.json", f'{ONE}\n\n{{"id": oops}}\n{TWO}\n')
    errors = local.refused("run")
    assert "a.json" in errors and "line 3" in errors
    assert local.rows("bronze") == []


def test_parquet_is_read_by_name_as_a_stream_and_as_a_batch(project):
    inferred = read_files(format="parquet", header=None, schema=None)
    medallion(project, format="parquet", header=None)
    project.define(everything_sql=f"CREATE MATERIALIZED VIEW everything AS SELECT id, region FROM {inferred};")
    project.drop("input/a.parquet", as_parquet(amount=["10"], id=pa.array([1], pa.int32()), region=["north"]))
    project.drop("input/b.parquet", as_parquet(id=pa.array([2], pa.int32()), region=["south"]))
    project.run()
    assert project.rows("bronze") == [(1, "north", "10"), (2, "south", None)]
    assert project.rows("everything") == [(1, "north"), (2, "south")]


def test_a_glob_selects_files(project):
    project.define(bronze_sql=bronze("input/{east,west}/2026-*.csv"))
    for number, name in enumerate(["east/2026-01.csv", "west/2026-02.csv", "west/2025-12.csv", "north/2026-01.csv"]):
        project.drop(f"input/{name}", sales(f"{number},x,1"))
    project.run()
    assert project.column("bronze", "id") == [0, 1]


def test_rows_know_their_file(project):
    columns = "_metadata.file_name AS name, _metadata.file_size AS size, input_file_name() AS path"
    project.define(origins_sql=f"CREATE STREAMING TABLE origins AS SELECT {columns} FROM STREAM {read_files()};")
    project.drop("input/a.csv", text := sales("1,north,10"))
    project.run()
    ((name, size, path),) = project.rows("origins")
    assert (name, size) == ("a.csv", len(text))
    assert path.endswith(project.location("input/a.csv"))


def test_a_streams_schema_is_inferred_once_and_stored(local):
    read = 'spark.readStream.options(header=True, inferSchema=True).csv("s3://__BUCKET__/__PREFIX__/input/")'
    local.define(bronze_py=f"{PYTHON_IMPORTS}@dp.table\ndef bronze():\n    return {read}\n")
    local.drop("input/a.csv", "id,amount\n1,2.5\n")
    local.run()
    local.remove("input/a.csv")
    local.drop("input/b.csv", "id,amount,note\n2,3,new\n")
    local.run()
    table = local.table("bronze")
    assert [(field.name, str(field.field_type)) for field in table.schema().fields] == [
        ("id", "int"),
        ("amount", "double"),
    ]
    assert local.rows("bronze") == [(1, 2.5), (2, 3.0)]


def test_a_two_member_gzip_file_loads_whole(project):
    members = [sales("1,north,10") + "2,no", "rth,5\n3,south,1\n"]
    medallion(project).drop("input/a.csv.gz", b"".join(gzip.compress(member.encode()) for member in members))
    project.run()
    assert project.rows("gold") == [("north", 15), ("south", 1)]


def test_a_view_follows_its_file_through_events(cloud):
    cloud.define(latest_sql=f"CREATE MATERIALIZED VIEW latest AS SELECT id FROM {read_files()};")
    functions = cloud.deploy()
    records = cloud.drop("input/a.csv", sales("1,x,1")), cloud.drop("input/b.csv", sales("2,x,1"))
    assert functions.notify(*records) == ["noted", "noted"]
    eventually(lambda: cloud.rows("latest"), [(1,), (2,)])
    functions.notify(cloud.drop("input/a.csv", sales("3,x,1")))
    eventually(lambda: cloud.rows("latest"), [(2,), (3,)])
    assert functions.notify(cloud.remove("input/b.csv")) == ["noted"]
    eventually(lambda: cloud.rows("latest"), [(3,)])


def test_each_flow_reads_a_time_in_its_own_zone_wherever_it_runs(local):
    source = f"STREAM {read_files(schema='id INT, seen TIMESTAMP')}"
    table = (
        "CREATE STREAMING TABLE {} AS SELECT {} hour(seen) AS hour, unix_seconds(seen) AS second FROM " + source + ";"
    )
    eastern = "SET spark.sql.session.timeZone = America/New_York;"
    local.define(
        a_sql=table.format("utc", ""), b_sql=eastern + table.format("plain", "") + table.format("once", "DISTINCT")
    )
    local.drop("input/a.csv", "id,seen\n1,1970-01-01 12:00:00\n")
    local.run()
    assert local.rows("utc") == [(12, 12 * 3600)]
    assert local.rows("plain") == local.rows("once") == [(12, 17 * 3600)]


def test_a_flow_may_read_one_folder_under_two_schemas(local):
    halves = [f"SELECT id, {name} AS v FROM STREAM {read_files(schema=f'id INT, {name} STRING')}" for name in "ab"]
    local.define(
        one_sql="CREATE MATERIALIZED VIEW one AS SELECT 1 AS id;",
        both_sql=f"CREATE STREAMING TABLE pairs AS SELECT * FROM ({' UNION ALL '.join(halves)}) JOIN one USING (id);",
    )
    local.drop("input/a.csv", "id,a,b\n1,x,y\n")
    local.run()
    assert local.rows("pairs") == [(1, "x"), (1, "y")]


@pytest.mark.parametrize("bad", ["1,x\n2,y\n", "Sales,\n", "Sales,May\nid,v,w\n1,x,y\n2,x,y\n"])
def test_an_unclear_first_row_does_not_become_a_streams_schema(local, bad):
    local.define(bronze_sql=bronze(schema=None))
    local.drop("input/a.csv", bad)
    assert "UNABLE_TO_INFER_SCHEMA" in local.refused("run")
    local.drop("input/a.csv", "id,v\n1,x\n")
    local.run()
    assert local.rows("bronze", "id", "v") == [(1, "x")]


def test_what_could_be_an_oversight_gets_a_notice(local):
    assert "there are no files at" in medallion(local, onOverwrite="ignore").run()
    local.drop("input/a.csv", "id, region, amount\n1, north, 10\n")
    assert "ignoreLeadingWhiteSpace" in local.run()
    local.drop("input/a.csv", sales("2,south,5"))
    assert "new content is ignored" in local.run()
    assert "notice" not in local.run()


def test_a_view_does_not_open_the_folders_that_its_filter_rules_out(local):
    files = read_files(schema="id INT, region STRING, amount STRING, day INT")
    local.define(late_sql=f"CREATE MATERIALIZED VIEW late AS SELECT id, day FROM {files} WHERE day > 9;")
    local.drop("input/day=9/a.csv", sales("not a number,north,10"))
    local.drop("input/day=__HIVE_DEFAULT_PARTITION__/a.csv", sales("nor this,north,10"))
    local.drop("input/day=10/a.csv", sales("2,south,5"))
    local.run()
    assert local.rows("late") == [(2, 10)]
    assert "not a number" in local.refused("query", f"SELECT id FROM {files} WHERE day > 8")
