"""Pipelines as they are written for Databricks."""

from harness.pipelines import bronze, read_files, sales
from harness.project import SPEC, summary_line

ROWS = sales("1,north,10", "2,north,20", "3,south,5")

DLT = """
import dlt

@dlt.view
def northern():
    return dlt.read_stream("bronze").where("region = 'north'")

@dlt.table(temporary=True)
def silver():
    return spark.readStream.table("LIVE.northern")

@dlt.table(name="gold")
def totals():
    return dlt.read("silver").groupBy("region").count()
"""

LIVE = f"""
CREATE OR REFRESH STREAMING LIVE TABLE bronze
TBLPROPERTIES (delta.enableChangeDataFeed = true, 'pipelines.autoOptimize.managed' = 'false')
AS SELECT * FROM STREAM {read_files()};
CREATE TEMPORARY STREAMING LIVE VIEW feed AS SELECT * FROM STREAM(LIVE.bronze);
CREATE OR REFRESH PRIVATE STREAMING TABLE latest;
APPLY CHANGES INTO LIVE.latest FROM STREAM(LIVE.feed) KEYS (region) SEQUENCE BY id;
CREATE OR REPLACE VIEW amounts AS SELECT region, amount FROM live.latest;
CREATE OR REFRESH LIVE TABLE gold CLUSTER BY AUTO AS SELECT * FROM LIVE.amounts;
"""


def test_dlt_tables_stream_or_not_as_their_queries_do(local):
    local.define(bronze_sql=bronze(), tables_py=DLT)
    local.drop("input/a.csv", ROWS)
    summary = local.run()
    assert "streaming table" in summary_line(summary, "silver")
    assert "materialized view" in summary_line(summary, "gold")
    assert local.rows("gold") == [("north", 2)]


def test_live_private_and_refresh_are_understood_and_deltas_properties_kept(project):
    project.define(all_sql=LIVE)
    project.drop("input/a.csv", ROWS)
    project.run()
    assert project.column("latest", "id") == [2, 3]
    assert project.rows("gold") == [("north", "20"), ("south", "5")]
    assert project.table("bronze").properties["delta.enableChangeDataFeed"] == "true"


def test_a_once_flow_runs_one_time_and_again_in_a_full_refresh(project):
    backfill = f"CREATE FLOW backfill AS INSERT INTO ONCE bronze BY NAME SELECT * FROM {read_files('archive/')};"
    project.define(bronze_sql=bronze() + backfill)
    project.drop("archive/a.csv", sales("8,west,1"))
    project.run()
    project.drop("archive/b.csv", sales("9,west,1"))
    project.drop("input/a.csv", ROWS)
    project.run()
    assert project.column("bronze", "id") == [1, 2, 3, 8]
    project.run("--full-refresh-all")
    assert project.column("bronze", "id") == [1, 2, 3, 8, 9]


def test_a_once_flow_over_a_stream_is_refused(local):
    flow = f"CREATE FLOW f AS INSERT ONCE INTO bronze BY NAME SELECT * FROM STREAM {read_files('archive/')};"
    local.define(bronze_sql=bronze() + flow)
    assert "STREAMING_RELATION_FOR_ONCE_FLOW" in local.refused("dry-run")


def test_three_part_names_reach_several_databases_of_the_specs_catalog(local):
    local.define(
        raw_sql=bronze().replace("TABLE bronze", "TABLE main.raw.sales"),
        marts_sql="CREATE MATERIALIZED VIEW main.marts.sales AS SELECT count(*) AS n FROM main.raw.sales;",
        gold_sql="CREATE MATERIALIZED VIEW gold AS SELECT n FROM marts.sales;",
    )
    local.drop("input/a.csv", ROWS)
    assert "`catalog`" in local.refused("dry-run")
    local.write({"spark-pipeline.yml": SPEC + "catalog: main\n"})
    local.run()
    assert local.rows("gold") == [(3,)]
