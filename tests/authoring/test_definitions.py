"""The Python and SQL ways to define datasets and flows."""

import json

import pytest

from harness.pipelines import PYTHON_IMPORTS, medallion, sales
from harness.project import SPEC

PYTHON_FEATURES = """\
from pyspark import pipelines as dp
from rates import RATES

@dp.materialized_view
def rates():
    return spark.createDataFrame(RATES, "region string, rate int")

@dp.temporary_view
def large():
    silver = spark.table("silver")
    return silver.where(silver.amount >= int(spark.conf.get("shop.minimum")))

@dp.materialized_view
def shouted():
    rows = spark.sql("SELECT id, amount * rate AS due FROM large JOIN rates USING (region)")
    return rows.toDF(*[name + "_x" for name in rows.columns])

for size in (2, 3):
    @dp.materialized_view(name=f"first_{size}")
    def numbers(size=size):
        return spark.range(size)

dp.create_streaming_table("everywhere", schema="id int, region string")
for region in ("north", "south"):
    @dp.append_flow(target="everywhere", name=f"from_{region}")
    def part(region=region):
        return spark.readStream.table("silver").where(f"region = '{region}'").select("region", "id")
"""

SQL_FEATURES = """\
SET shop.region = north;
CREATE TEMPORARY VIEW chosen AS SELECT * FROM silver WHERE region = '${shop.region}' AND amount >= ${shop.minimum};
CREATE VIEW doubled AS SELECT id, amount * 2 AS amount FROM spark_catalog.default.silver;
CREATE MATERIALIZED VIEW picked (id INT, amount INT) AS SELECT id, doubled.amount FROM chosen JOIN doubled USING (id);
CREATE STREAMING TABLE both_signs AS SELECT amount FROM STREAM silver UNION ALL SELECT -amount FROM STREAM(silver);
USE SCHEMA reports;
CREATE MATERIALIZED VIEW counted AS SELECT count(*) AS n FROM default.silver;
"""


def shop(local):
    medallion(local).drop("input/a.csv", sales("1,north,10", "2,south,5", "3,north,1", "4,west,7"))
    local.write({"spark-pipeline.yml": SPEC + "configuration:\n  shop.minimum: '5'\n"})
    return local


def test_python_features(local):
    shop(local).define(features_py=PYTHON_FEATURES, rates_py='RATES = [("north", 2), ("south", 3)]\n')
    local.run()
    assert local.rows("shouted", "id_x", "due_x") == [(1, 20), (2, 15)]
    assert local.column("first_2", "id") == [0, 1]
    assert local.column("first_3", "id") == [0, 1, 2]
    assert local.rows("everywhere") == [(1, "north"), (2, "south"), (3, "north")]


def test_sql_features(local):
    shop(local).define(features_sql=SQL_FEATURES)
    local.run()
    assert local.rows("picked") == [(1, 20)]
    assert local.column("both_signs", "amount") == [-10, -7, -5, -1, 1, 5, 7, 10]
    assert not {"chosen", "doubled"} & local.tables().keys()
    assert json.loads(local.sluice("query", "SELECT n FROM reports.counted", "--format", "json").stdout) == [{"n": 4}]


def test_a_users_exception_shows_their_own_traceback(local):
    local.define(broken_py=PYTHON_IMPORTS + "def rate():\n    return {}['euro']\nRATE = rate()\n")
    errors = local.refused("dry-run")
    assert [word for word in ("KeyError", "broken.py", "line 5", "line 6") if word not in errors] == [], errors


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_comment_ends_with_its_line_and_a_notebooks_cell_ends_its_statement(local, end):
    lines = [
        "-- Databricks notebook source",
        "CREATE MATERIALIZED VIEW a AS SELECT * FROM range(5) -- all",
        "WHERE id < 2",
    ]
    lines += ["-- COMMAND ----------", "CREATE MATERIALIZED VIEW b AS SELECT count(*) AS n FROM a"]
    local.define(notebook_sql=end.join(lines))
    local.run()
    assert local.rows("b") == [(2,)]
