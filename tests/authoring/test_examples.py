"""The projects that a new user runs first."""

import datetime as dt
import shutil
from decimal import Decimal

import pytest
from pyspark.pipelines.init_cli import init

from harness.paths import EXAMPLES
from harness.pipelines import ORDERS_GOLD
from harness.project import summary_line
from harness.readers import duckdb_rows


@pytest.mark.parametrize("example", ["orders", "orders-sql"])
def test_the_example_runs_as_it_is_and_writes_only_under_its_storage(local, example):
    shutil.copytree(EXAMPLES / example, local.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("state"))
    before = local.stored("")
    summary = local.run()
    assert "+7 rows" in summary_line(summary, "bronze_orders")
    assert "+6 rows" in summary_line(summary, "silver_orders")
    assert "3 rows" in summary_line(summary, "gold_sales")
    ordered_at = dt.datetime(2026, 3, 2, 10, 40, tzinfo=dt.timezone.utc)
    assert local.rows("silver_orders")[1] == ("A-102", "Okafor, Ben", "SOUTH", Decimal("120.00"), ordered_at)
    assert local.rows("gold_sales") == duckdb_rows(local.table("gold_sales")) == ORDERS_GOLD
    assert {name: data for name, data in local.stored("").items() if not name.startswith("state/")} == before


def test_a_sql_project_needs_no_python(local):
    local.use_example("orders-sql")
    local.sluice("run", env={"SLUICE_PYTHON": str(local.root / "no-python")})


def test_the_sample_project_of_spark_pipelines_init_runs(local, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    init("sample")
    local.root = tmp_path / "sample"
    local.run()
    assert local.column("example_python_materialized_view", "id") == list(range(10))
    assert local.column("example_sql_materialized_view", "id") == [0, 2, 4, 6, 8]
