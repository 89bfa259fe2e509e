"""A bad file goes into no table and holds up nothing."""

import pytest

from harness.pipelines import ORDERS_CSV, ORDERS_GOLD, ORDERS_HEADER, SILVER, medallion, sales
from harness.polling import eventually

BAD_ORDERS = ORDERS_HEADER + "B-1,Ada,east,5,paid,2026-03-04 08:00:00\nB-2,Bo,east,abc,paid,2026-03-04 09:00:00\n"


@pytest.fixture
def quarantined(project):
    medallion(project).drop("input/bad.csv", sales("1,north,10", "2,north,abc"))
    project.drop("input/good.csv", sales("3,south,5"))
    project.refused("run")
    return project


def statuses(project):
    return [file["status"] for file in project.files("bad.csv")]


def test_a_bad_amount_is_reported_with_file_line_and_reason_and_fails_one_run(local):
    local.use_example("orders")
    local.drop("input/bad.csv", BAD_ORDERS)
    local.drop("input/orders.csv", ORDERS_CSV)
    errors = local.refused("run")
    wanted = ["error[CAST_INVALID_INPUT]", "abc", "bad.csv", "line 3", "silver.py"]
    assert [word for word in wanted if word not in errors] == [], errors
    assert len(local.rows("bronze_orders")) == 7
    assert local.rows("gold_sales") == ORDERS_GOLD
    local.run()


def test_ingest_quarantines_without_a_function_error_and_the_next_file_loads(cloud):
    cloud.use_example("orders-sql")
    functions = cloud.deploy()
    bad = cloud.drop("input/bad.csv", BAD_ORDERS)
    (answer,) = functions.invoke("ingest", {"Records": [bad]})["files"]
    (kept,) = cloud.files("--quarantined")
    for file in (answer, kept):
        assert file["location"] == cloud.location("input/bad.csv")
        assert "abc" in file["reason"] and "line 3" in file["reason"]
    assert answer["outcome"] == kept["status"] == "quarantined"
    assert functions.notify(bad, cloud.drop("input/orders.csv", ORDERS_CSV)) == ["quarantined", "loaded"]
    eventually(lambda: cloud.rows("gold_sales"), ORDERS_GOLD)
    assert len(cloud.rows("bronze_orders")) == 7


def test_a_changed_definition_tries_the_file_again(quarantined):
    quarantined.define(silver_sql=SILVER.replace("CAST", "try_cast"))
    quarantined.run()
    assert quarantined.rows("silver", "id", "amount") == [(1, 10), (2, None), (3, 5)]
    assert quarantined.column("bronze", "id") == [1, 2, 3]
    assert statuses(quarantined) == ["loaded"]


def test_a_newer_version_supersedes_the_bad_one(quarantined):
    quarantined.drop("input/bad.csv", sales("1,north,10", "2,north,20"))
    quarantined.run()
    assert quarantined.rows("gold") == [("north", 30), ("south", 5)]
    assert quarantined.files("--quarantined") == []


def test_retry_reads_the_file_again(quarantined):
    assert "abc" in quarantined.refused("retry")
    assert statuses(quarantined) == ["quarantined"]
    quarantined.define(silver_sql=SILVER.replace("CAST", "try_cast"))
    quarantined.sluice("retry", "bad.csv")
    assert statuses(quarantined) == ["loaded"]
    assert quarantined.column("bronze", "id") == [1, 2, 3]


def test_a_dismissed_file_is_given_up(quarantined):
    quarantined.refused("dismiss", "good.csv")
    quarantined.sluice("dismiss", "bad.csv")
    assert quarantined.files("--quarantined") == []
    quarantined.define(silver_sql=SILVER.replace("CAST", "try_cast"))
    quarantined.sluice("retry")
    quarantined.run()
    assert statuses(quarantined) == ["dismissed"]
    assert quarantined.column("bronze", "id") == [3]
