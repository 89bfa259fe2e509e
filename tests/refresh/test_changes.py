"""Editing a project whose tables already hold rows."""

import re

import pytest

from harness.pipelines import PYTHON_IMPORTS, bronze, medallion, read_files, sales


@pytest.fixture
def loaded(project):
    medallion(project).drop("input/a.csv", sales("1,north,10"))
    project.run()
    return project


def silver(columns):
    return f"CREATE STREAMING TABLE silver AS SELECT {columns} FROM STREAM bronze;"


def field_ids(table):
    return {field.name: field.field_id for field in table.schema().fields}


def test_a_streaming_table_gains_a_column_and_keeps_its_field_ids(loaded):
    before = field_ids(loaded.table("silver"))
    loaded.define(silver_sql=silver("id, upper(region) AS code, region, CAST(amount AS INT) AS amount"))
    loaded.drop("input/b.csv", sales("2,south,5"))
    loaded.run()
    assert loaded.rows("silver", "id", "code", "region", "amount") == [(1, None, "north", 10), (2, "SOUTH", "south", 5)]
    assert before.items() < field_ids(loaded.table("silver")).items()


def test_a_views_schema_is_replaced(loaded):
    loaded.define(gold_sql="CREATE MATERIALIZED VIEW gold AS SELECT 'many' AS total, count(*) AS n FROM silver;")
    loaded.run()
    assert loaded.table("gold").schema().column_names == ["total", "n"]
    assert loaded.rows("gold") == [("many", 1)]


def test_an_incompatible_change_is_refused_with_the_command_that_resolves_it(loaded):
    loaded.define(silver_sql=silver("id > 1 AS id, region, CAST(amount AS INT) AS amount"))
    loaded.drop("input/b.csv", sales("2,south,5"))
    assert "--full-refresh" in loaded.refused("run")
    assert loaded.rows("silver") == [(1, "north", 10)]
    loaded.run("--full-refresh", "silver")
    loaded.run()
    assert loaded.rows("silver") == [(False, "north", 10), (True, "south", 5)]


def test_a_removed_dataset_keeps_its_table(cloud):
    medallion(cloud).drop("input/a.csv", sales("1,north,10"))
    cloud.run()
    cloud.define(gold_sql=None)
    cloud.drop("input/b.csv", sales("2,north,5"))
    cloud.run("--full-refresh-all")
    assert cloud.column("silver", "id") == [1, 2]
    assert cloud.rows("gold") == [("north", 10)]


def test_a_new_checkpoint_table_loads_nothing_twice(cloud):
    medallion(cloud).drop("input/a.csv", sales("1,north,10"))
    cloud.run()
    cloud.settings["SLUICE_CHECKPOINT_TABLE"] += "-new"
    cloud.aws.create_checkpoint_table(cloud.settings["SLUICE_CHECKPOINT_TABLE"])
    assert "--full-refresh" in cloud.refused("run")
    assert "LOADED_VERSION_LOST" in cloud.refused("run", "--full-refresh-all")
    assert cloud.column("bronze", "id") == [1]
    cloud.run("--full-refresh-all", "--force")
    assert cloud.column("bronze", "id") == [1]


def test_a_stream_that_is_pointed_at_another_table_needs_a_full_refresh(local):
    copy = "CREATE STREAMING TABLE copied AS SELECT id FROM STREAM {};"
    medallion(local).define(copy_sql=copy.format("bronze"))
    local.drop("input/a.csv", sales("1,north,10"))
    local.run()
    local.define(copy_sql=copy.format("silver"))
    assert "--full-refresh copied" in local.refused("run")
    assert local.rows("copied") == [(1,)]
    local.run("--full-refresh", "copied")
    assert local.rows("copied") == [(1,)]


def flows(**sources):
    flow = "CREATE FLOW {} AS INSERT INTO merged BY NAME {};"
    queries = {
        name: " UNION ALL ".join(f"SELECT id FROM STREAM {source}" for source in streams)
        for name, streams in sources.items()
    }
    return "CREATE STREAMING TABLE merged;" + "".join(flow.format(*pair) for pair in queries.items())


def once(name, query):
    return f"CREATE STREAMING TABLE merged; CREATE FLOW {name} AS INSERT INTO ONCE merged BY NAME SELECT {query};"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (flows(old=["bronze"]), flows(new=["bronze"])),
        (flows(both=["bronze", "silver"]), flows(a=["bronze"], b=["silver"])),
        (flows(both=["bronze", "silver"]), flows(both=["bronze"], b=["silver"])),
        (flows(a=["bronze"], b=["silver"]), flows(a=["bronze", "silver"])),
        (flows(old=[read_files()]), flows(new=[read_files("input/*.csv")])),
        (flows(same=["bronze"]), flows(same=[read_files()])),
        (flows(a=[read_files("other/")], b=[read_files()]), flows(a=[read_files("other/"), read_files()])),
        (flows(old=[read_files()]), flows(new=["silver"])),
        (flows(same=["bronze"]), once("same", "id FROM bronze")),
        (once("same", "id FROM bronze"), flows(same=["bronze"])),
        (once("old", "1 AS id"), once("new", "1 AS id")),
    ],
    ids=lambda sql: " ".join(re.findall(r"FLOW (\w+)", sql)),
)
def test_an_edit_that_would_load_rows_again_is_refused_and_can_be_taken_back(local, before, after):
    medallion(local).define(merged_sql=before)
    local.drop("input/a.csv", sales("1,north,10"))
    local.run()
    rows = local.rows("merged")
    local.define(merged_sql=after)
    assert "needs full refresh" in local.call("plan").stdout
    assert "--full-refresh merged" in local.refused("run")
    local.define(merged_sql=before)
    local.run()
    assert local.rows("merged") == rows
    assert "queued" not in local.sluice("status").stdout


def test_a_file_staged_under_a_refused_edit_stays_out_when_its_flow_later_reads_other_files(local):
    medallion(local).define(merged_sql=flows(same=["bronze"]))
    local.drop("input/a.csv", sales("1,north,10"))
    local.run()
    local.define(merged_sql=flows(same=[read_files()]))
    local.refused("run")
    assert {file["flow"]: file["status"] for file in local.files("a.csv")} == {"bronze": "loaded", "same": "queued"}
    local.drop("other/b.csv", sales("2,north,10"))
    local.define(merged_sql=flows(same=["bronze", read_files("other/")]))
    local.run()
    assert local.column("merged", "id") == [1, 2]


def test_a_new_flow_may_read_other_files_of_a_removed_flows_folder(local):
    local.define(merged_sql=flows(old=[read_files("input/a*.csv")]))
    local.drop("input/a.csv", sales("1,north,10"))
    local.drop("input/b.csv", sales("2,north,10"))
    local.run()
    local.define(merged_sql=flows(new=[read_files("input/b*.csv")]))
    local.run()
    assert local.column("merged", "id") == [1, 2]


DISTINCT = "CREATE STREAMING TABLE t AS SELECT DISTINCT {} FROM STREAM bronze;"
CDC = "CREATE STREAMING TABLE t; CREATE FLOW f AS AUTO CDC INTO t FROM STREAM bronze KEYS (id) SEQUENCE BY {};"
PYTHON_CDC = """
dp.create_streaming_table("t")
dp.create_auto_cdc_flow("t", "bronze", ["id"], F.col("{}"))
"""


@pytest.mark.parametrize(
    ("file", "definition"),
    [
        ("t_sql", DISTINCT),
        ("t_sql", CDC),
        ("t_sql", CDC.format("id STORED AS SCD TYPE 2 TRACK HISTORY ON {}")),
        ("t_py", PYTHON_IMPORTS + PYTHON_CDC),
    ],
    ids=["keys", "sequence", "tracked columns", "sequence in Python"],
)
def test_what_a_stream_remembers_is_never_taken_for_another_column(local, file, definition):
    local.define(bronze_sql=bronze(), **{file: definition.format("region")})
    local.drop("input/a.csv", sales("1,north,10"))
    local.run()
    local.define(**{file: definition.format("amount")})
    assert "needs full refresh" in local.call("plan").stdout
    assert "STATE_SCHEMA_NOT_COMPATIBLE" in local.refused("run")
    local.run("--full-refresh", "t")


def test_a_stream_is_not_joined_to_a_table_that_has_yet_to_be_computed(local):
    joined = "CREATE STREAMING TABLE joined AS SELECT id, total FROM STREAM silver JOIN gold USING (region);"
    medallion(local).define(joined_sql=joined)
    local.drop("input/a.csv", sales("1,north,10"))
    assert "gold has yet to be computed" in local.refused("run", "--refresh", "bronze,silver,joined")
    local.run()
    assert local.rows("joined") == [(1, 10)]
    local.drop("input/b.csv", sales("2,south,5"))
    local.run("--full-refresh", "bronze")
    assert local.rows("joined") == [(1, 10), (2, 5)]


def test_no_stream_reads_joins_or_copies_rows_that_a_rebuild_is_about_to_replace(local):
    rates = "CREATE STREAMING TABLE rates AS SELECT region, {} AS rate FROM STREAM bronze WHERE id = 1;"
    joined = "CREATE STREAMING TABLE joined AS SELECT id, rate FROM STREAM bronze JOIN rates USING (region);"
    local.define(bronze_sql=bronze(), rates_sql=rates.format("1L"), joined_sql=joined)
    local.drop("input/a.csv", sales("1,north,10"))
    local.run()
    local.define(rates_sql=rates.format("1 DIV (amount - 10)"))
    assert "DIVIDE_BY_ZERO" in local.refused("run", "--full-refresh", "rates")

    copy = "CREATE STREAMING TABLE copy; CREATE FLOW f AS INSERT INTO ONCE copy BY NAME SELECT rate FROM rates;"
    late = "CREATE STREAMING TABLE late AS SELECT rate FROM STREAM rates;"
    local.define(rates_sql=rates.format("2L"), copy_sql=copy, late_sql=late)
    local.drop("input/b.csv", sales("2,north,5"))
    assert local.run("--refresh", "bronze,joined,copy,late").count("waiting") == 3
    local.run()
    assert [local.rows(name) for name in ("joined", "copy", "late")] == [[(1, 1), (2, 2)], [(2,)], [(2,)]]


def test_a_rebuild_does_not_hold_back_a_table_that_has_already_copied_it(local):
    rates = "CREATE STREAMING TABLE rates AS SELECT {} AS id FROM STREAM bronze;"
    both = """CREATE STREAMING TABLE both;
        CREATE FLOW old AS INSERT INTO ONCE both BY NAME SELECT id FROM rates;
        CREATE FLOW new AS INSERT INTO both BY NAME SELECT CAST(id AS BIGINT) AS id FROM STREAM bronze;"""
    local.define(bronze_sql=bronze(), rates_sql=rates.format("7L"), both_sql=both)
    local.drop("input/a.csv", sales("1,north,10"))
    local.run()
    local.define(rates_sql=rates.format("1 DIV (amount - 10)"))
    assert "DIVIDE_BY_ZERO" in local.refused("run", "--full-refresh", "rates")
    local.drop("input/b.csv", sales("2,north,5"))
    local.run("--refresh", "bronze,both")
    assert local.rows("both") == [(1,), (2,), (7,)]
