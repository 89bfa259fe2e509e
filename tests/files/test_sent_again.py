"""New bytes under a loaded key: the file grew, is another day's, or waits for a decision."""

import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import events
from harness.fleet import start_fleet
from harness.paths import binary
from harness.pipelines import PYTHON_IMPORTS, bronze, medallion, read_files, sales

INPUT = "s3://__BUCKET__/__PREFIX__/input/"
SPARK_READER = f"""
@dp.table
def bronze():
    return spark.readStream.schema("id INT, region STRING, amount STRING").csv("{INPUT}", header=True)
"""
CLOUD_FILES = f"CREATE STREAMING TABLE bronze AS SELECT * FROM cloud_files('{INPUT}', 'json');"


def selecting(columns, rest=""):
    return f"CREATE STREAMING TABLE bronze AS SELECT {columns} FROM STREAM {read_files()} {rest};"


def records(*rows):
    fields = (row.split(",") for row in rows)
    return [{"id": int(id), "region": region, "amount": amount} for id, region, amount in fields]


def as_json(*rows):
    return "".join(f"{json.dumps(record)}\n" for record in records(*rows))


def as_gzip(*rows):
    """One member for each line, as a writer that appends leaves it."""
    return b"".join(gzip.compress(line.encode(), mtime=0) for line in sales(*rows).splitlines(keepends=True))


def as_parquet(*rows):
    pq.write_table(pa.Table.from_pylist(records(*rows)), buffer := io.BytesIO())
    return buffer.getvalue()


def send(project, *versions, name="orders.csv"):
    for content in versions:
        project.drop(f"input/{name}", content)
        project.run()


def assert_held(project, content, name="orders.csv"):
    before = project.rows("bronze")
    project.drop(f"input/{name}", content)
    errors = project.refused("run")
    assert "FILE_OVERWRITTEN" in errors and "onOverwrite" in errors
    project.run()
    assert project.rows("bronze") == before
    assert [file["location"] for file in project.files("--quarantined")] == [project.location(f"input/{name}")]


@pytest.mark.parametrize(
    ("definition", "name", "written"),
    [
        ({"bronze_sql": bronze()}, "orders.csv", sales),
        ({"bronze_sql": bronze(schema=None)}, "orders.csv", sales),
        ({"bronze_sql": CLOUD_FILES}, "orders.json", as_json),
        ({"bronze_py": PYTHON_IMPORTS + SPARK_READER}, "orders.csv.gz", as_gzip),
    ],
    ids=["declared csv", "inferred csv", "cloud_files json", "readStream gzip"],
)
def test_every_reader_tells_growth_from_another_day_and_from_an_edit(local, definition, name, written):
    local.define(**definition)
    monday = ["1,north,10", "2,south,5"]
    send(local, written(*monday), written(*monday, "3,east,7"), written("4,north,1", "5,west,2"), name=name)
    assert [int(id) for id in local.column("bronze", "id")] == [1, 2, 3, 4, 5]
    assert_held(local, written("4,north,9", "5,west,2"), name)


def test_a_parquet_file_is_added_only_if_it_shares_no_row(local):
    local.define(bronze_sql=bronze(format="parquet", header=None, schema=None))
    send(local, as_parquet("1,north,10"), as_parquet("2,south,5"), name="orders.parquet")
    assert local.column("bronze", "id") == [1, 2]
    assert_held(local, as_parquet("2,south,5", "3,east,7"), "orders.parquet")


def test_a_grown_file_keeps_its_earlier_stamps_and_takes_back_a_cut_row(project):
    project.define(bronze_sql=selecting("*, current_timestamp() AS at, uuid() AS token"))
    whole = sales("1,north,10", "2,south,5", "3,east,750", "4,west,1")
    send(project, whole[: whole.index("2,south")])
    first = project.rows("bronze")
    send(project, whole[: whole.index("50\n")])
    assert project.rows("bronze")[:1] == first
    # The upload that ended in a cut row is loaded again as a whole.
    send(project, whole)
    assert project.rows("bronze")[:1] == first
    assert project.rows("bronze", "id", "amount") == [(1, "10"), (2, "5"), (3, "750"), (4, "1")]


def test_a_grown_file_reaches_every_table_once_and_a_full_refresh_needs_no_force(local):
    whole = sales("1,north,10", "2,north,250", "3,south,1")
    send(medallion(local), whole[: whole.index("0\n3,")], whole[: whole.index("\n3,")], whole)
    for flags in ([], ["--full-refresh-all"]):
        local.run(*flags)
        assert local.column("silver", "id") == [1, 2, 3]
        assert local.rows("gold") == [("north", 260), ("south", 1)]


def test_stamps_and_filters_neither_hide_nor_fake_another_days_file(local):
    columns = "*, current_timestamp() AS at, _metadata.file_size AS size"
    local.define(bronze_sql=selecting(columns, "WHERE region <> 'test'"))
    send(local, sales("1,north,10", "2,test,0"), sales("3,south,5", "3,east,6", "4,test,0"))
    assert local.column("bronze", "id") == [1, 3, 3]
    assert_held(local, sales("3,east,6", "9,west,100"))


def test_a_first_column_that_repeats_is_no_key(local):
    send(medallion(local), sales("1,north,10", "1,south,5"), sales("1,north,7", "1,south,2"))
    assert local.rows("gold") == [("north", 17), ("south", 7)]


@pytest.mark.parametrize(
    ("columns", "loaded", "last"),
    [
        ("*", [sales("1,north,10", "2,south,5")], sales("2,west,50", "3,east,7")),
        ("*", [sales("1,north,10"), sales("2,south,5")], sales("1,north,10")),
        ("region, amount", [sales("1,north,10")], sales("2,south,5")),
    ],
    ids=["a key again", "earlier bytes", "first column dropped"],
)
def test_a_version_that_may_be_a_correction_is_held(local, columns, loaded, last):
    local.define(bronze_sql=selecting(columns))
    send(local, *loaded)
    assert_held(local, last)


@pytest.mark.parametrize(
    ("decision", "wanted"),
    [("append", [(1, 10), (2, 5), (2, 50), (3, 7), (4, 1)]), ("replace", [(1, 10), (2, 50), (4, 1)])],
)
def test_retry_adds_a_held_version_or_swaps_it_for_the_previous_one_with_its_growth(local, decision, wanted):
    send(medallion(local), sales("1,north,10"), sales("2,north,5"), sales("2,north,5", "3,north,7"))
    assert_held(local, sales("2,north,50", "4,north,1"))
    local.sluice("retry", "orders.csv", "--as", decision)
    local.run()
    assert local.rows("silver", "id", "amount") == wanted
    assert local.rows("gold") == [("north", sum(amount for _, amount in wanted))]
    assert local.files("--quarantined") == []


@pytest.mark.parametrize(
    ("later", "allowed"),
    [(["1,{},10", "2,{},5"], [[(1, 10), (2, 5)]]), (["1,{},99"], [[(1, 10)], [(1, 99)]])],
    ids=["grown", "edited"],
)
def test_events_for_two_versions_double_no_row_in_either_order(cloud, later, allowed):
    medallion(cloud).keep_versions()
    with start_fleet(cloud, binary("ingest").parent, cloud.package(), refreshes=1) as fleet:
        for region, step in (("forward", 1), ("backward", -1)):
            versions = [sales(*(row.format(region) for row in rows)) for rows in (["1,{},10"], later)]
            for record in [cloud.drop(f"input/{region}.csv", text) for text in versions][::step]:
                fleet.invoke("ingest", events.s3(record))
        fleet.await_quiet()
    rows = cloud.rows("silver")
    forward, backward = ([(id, n) for id, region, n in rows if region == name] for name in ("forward", "backward"))
    assert forward in allowed and backward in allowed
    assert len(cloud.files("--quarantined")) == 2 * (len(allowed) - 1)


def test_an_ignored_version_is_listed_and_loads_by_retry_or_once_the_option_is_replace(local):
    medallion(local, onOverwrite="ignore")
    send(local, sales("1,north,10"), sales("1,north,11"), name="a.csv")
    send(local, sales("2,south,20"), sales("2,south,22"), name="b.csv")
    assert sorted(file["status"] for file in local.files("a.csv")) == ["ignored", "loaded"]
    local.sluice("retry", "a.csv", "--as", "append")
    assert local.column("silver", "amount") == [10, 11, 20]
    medallion(local, onOverwrite="replace").run()
    assert local.column("silver", "amount") == [10, 11, 22]
    assert "ignored" not in [file["status"] for file in local.files()]


def test_dry_run_tells_each_sources_rule(local):
    options = {
        "compare": {},
        "ignore": {"allowOverwrites": "false"},
        "append": {"allowOverwrites": "true"},
        "replace": {"onOverwrite": "replace"},
    }
    for rule, given in options.items():
        local.define(**{f"{rule}_sql": bronze(f"{rule}/", **given).replace("bronze", f"to_{rule}")})
    sources = json.loads(local.sluice("dry-run", "--json").stdout)["sources"]
    found = {source["location"].rstrip("/").rpartition("/")[2]: source["on_overwrite"] for source in sources}
    assert found == {rule: rule for rule in options}
