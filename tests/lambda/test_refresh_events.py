"""Every sample in events/ that is meant for `refresh`."""

import pytest

from harness.events import sample
from harness.pipelines import ORDERS_CSV, ORDERS_GOLD, ORDERS_HEADER, ORDERS_TABLES, medallion

ONE_ORDER = ORDERS_HEADER + "A-108,Ada,east,5,paid,2026-03-04 08:00:00\n"


@pytest.fixture
def orders(cloud):
    cloud.use_example("orders-sql")
    cloud.drop("input/orders.csv", ORDERS_CSV)
    return cloud


def send(cloud, name):
    answer = cloud.deploy().refresh(sample(name))
    assert (answer["ok"], answer["errors"]) == (True, []), answer
    return answer


def sizes(cloud):
    return [len(cloud.rows(name)) for name in ORDERS_TABLES]


@pytest.mark.parametrize("name", ["refresh-run", "glue-run"])
def test_a_plain_run_lists_the_sources(orders, name):
    datasets = send(orders, name)["datasets"]
    assert sorted((d["name"], d["kind"], d["outcome"], d["rows"], d["error"]) for d in datasets) == [
        ("bronze_orders", "streaming_table", "updated", 7, None),
        ("gold_sales", "materialized_view", "updated", 3, None),
        ("silver_orders", "streaming_table", "updated", 6, None),
    ]
    assert orders.rows("gold_sales") == ORDERS_GOLD
    assert {dataset["outcome"] for dataset in send(orders, name)["datasets"]} == {"unchanged"}


def test_a_wake_up_lists_nothing(orders):
    send(orders, "refresh-wake")
    assert not orders.rows("bronze_orders")


@pytest.mark.parametrize("name", ["refresh-selected", "glue-refresh"])
def test_a_selective_refresh_leaves_the_other_tables(orders, name):
    orders.run("--refresh", "bronze_orders")
    orders.drop("input/more.csv", ONE_ORDER)
    send(orders, name)
    assert sizes(orders) == [7, 6, 3]


@pytest.mark.parametrize("name", ["refresh-full", "glue-full-refresh"])
def test_a_full_refresh_applies_an_edit_to_old_rows(orders, name):
    orders.run()
    silver = orders.root / "transformations/silver.sql"
    silver.write_text(silver.read_text().replace("'paid'", "'cancelled'"))
    send(orders, name)
    assert orders.column("silver_orders", "order_id") == ["A-104"]


@pytest.mark.parametrize("name", ["refresh-full-all", "glue-full-refresh-all"])
def test_a_full_refresh_of_everything_needs_force_to_start_from_the_current_files(orders, name):
    orders.run()
    orders.remove("input/orders.csv")
    orders.drop("input/more.csv", ONE_ORDER)
    functions = orders.deploy()
    answer = functions.refresh(sample(name))
    assert answer["ok"] is False and "LOADED_VERSION_LOST" in answer["errors"][0]
    assert sizes(orders) == [7, 6, 3]
    answer = functions.refresh({**sample(name), "force": True})
    assert (answer["ok"], answer["errors"]) == (True, []), answer
    assert sizes(orders) == [1, 1, 1]


def test_force_gives_up_a_version_that_can_no_longer_be_read(orders):
    orders.run()
    orders.drop("input/orders.csv", ONE_ORDER)
    orders.run()
    assert orders.deploy().refresh({"full_refresh": ["bronze_orders"]})["ok"] is False
    assert sizes(orders) == [8, 7, 4]
    send(orders, "refresh-full-forced")
    assert sizes(orders)[:2] == [1, 1]


def test_validate_writes_nothing(orders):
    send(orders, "glue-validate")
    assert orders.glue_tables() == {}


def test_validate_reports_an_invalid_pipeline(cloud):
    medallion(cloud).define(report_sql="CREATE MATERIALIZED VIEW report AS SELECT amuont FROM silver;")
    answer = cloud.deploy(cloud.upload_sources()).refresh(sample("glue-validate"))
    assert answer["ok"] is False
    assert "error[UNRESOLVED_COLUMN" in answer["errors"][0]


def test_a_refused_request_does_not_haunt_the_next(orders):
    functions = orders.deploy()
    answer = functions.refresh({"refresh": ["gold_sails"]})
    assert answer["ok"] is False and "gold_sales" in answer["errors"][0]
    assert functions.refresh({})["ok"]
