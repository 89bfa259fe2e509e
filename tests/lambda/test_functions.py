"""From an upload to current tables in Glue, exactly once."""

import random
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from harness import events
from harness.cloud import CloudProject
from harness.fleet import start_fleet
from harness.functions import FunctionError, outcomes
from harness.paths import EVENTS, binary
from harness.pipelines import ORDERS_CSV, ORDERS_GOLD, ORDERS_HEADER, ORDERS_TABLES, medallion, sales
from harness.polling import eventually
from harness.readers import duckdb_rows


def test_an_upload_becomes_three_tables_that_pyiceberg_and_duckdb_read(aws, tmp_path):
    with CloudProject(tmp_path / "project", aws, events.SAMPLE_BUCKET) as cloud:
        cloud.use_example("orders")
        functions = cloud.deploy()
        cloud.drop("input/orders.csv", ORDERS_CSV)
        (file,) = functions.invoke_with_file("ingest", EVENTS / "s3-put.json")["files"]
        assert (file["location"], file["outcome"], file["rows"]) == (cloud.location("input/orders.csv"), "loaded", 7)
        eventually(lambda: cloud.rows("gold_sales"), ORDERS_GOLD)
        assert [len(cloud.rows(name)) for name in ORDERS_TABLES] == [7, 6, 3]
        for name in ORDERS_TABLES:
            assert duckdb_rows(cloud.table(name), aws) == cloud.rows(name)

        before = cloud.snapshots(*ORDERS_TABLES)
        assert outcomes(functions.invoke_with_file("ingest", EVENTS / "s3-put.json")) == ["duplicate"]
        assert cloud.snapshots(*ORDERS_TABLES) == before

        functions.notify(cloud.drop("input/more.csv", ORDERS_HEADER + "A-108,Ada,east,5,paid,2026-03-04 08:00:00\n"))
        eventually(lambda: cloud.rows("gold_sales"), [("EAST", 1, Decimal(5)), *ORDERS_GOLD])
        assert [len(cloud.rows(name)) for name in ORDERS_TABLES] == [8, 7, 4]


def test_twenty_files_sent_twice_to_several_processes_land_exactly_once(cloud):
    functions = medallion(cloud).deploy(ingests=4)
    records = [cloud.drop(f"input/{n}.csv", sales(f"{n},north,{n}", f"{n + 20},south,1")) for n in range(20)]
    # Half of the repeats race with their originals; the others come at any time.
    sent = [record for record in records[:10] for _ in range(2)] + random.Random(3).sample(records[10:] * 2, 20)
    with ThreadPoolExecutor(8) as pool:
        answers = [outcome for answer in pool.map(functions.notify, sent) for outcome in answer]
    assert sorted(answers) == ["duplicate"] * 20 + ["loaded"] * 20
    eventually(lambda: cloud.rows("gold"), [("north", 190), ("south", 20)], seconds=90)
    assert cloud.column("bronze", "id") == cloud.column("silver", "id") == list(range(40))


@pytest.mark.parametrize("broken", ["input/a.csv", "warehouse/", "TransactWriteItems"])
def test_an_outage_is_a_function_error_and_never_a_quarantine(cloud, broken):
    functions = medallion(cloud).deploy()
    record = cloud.drop("input/a.csv", sales("1,north,10"))
    with cloud.aws.outage(broken), pytest.raises(FunctionError):
        functions.notify(record)
    assert cloud.files("--quarantined") == []
    assert functions.notify(record) == ["loaded"]
    eventually(lambda: cloud.rows("gold"), [("north", 10)])


def test_an_outage_under_sqs_fails_only_its_own_message(cloud):
    functions = medallion(cloud).deploy()
    batch = events.sqs(*(events.s3(cloud.drop(f"input/{n}.csv", sales(f"{n},north,1"))) for n in range(3)))
    with cloud.aws.outage("input/1.csv"):
        answer = functions.invoke("ingest", batch)
    assert answer["batchItemFailures"] == [{"itemIdentifier": batch["Records"][1]["messageId"]}]
    eventually(lambda: cloud.rows("silver", "id"), [(0,), (2,)])
    assert functions.invoke("ingest", batch)["batchItemFailures"] == []
    eventually(lambda: cloud.rows("silver", "id"), [(0,), (1,), (2,)])


def test_rows_that_could_not_be_published_stay_queued_and_a_repeated_event_wakes_refresh(cloud):
    functions = medallion(cloud).deploy()
    functions.refresh({})
    record = cloud.drop("input/a.csv", sales("1,north,10"))
    with cloud.aws.outage("UpdateTable"):
        cloud.refused("run")
    assert cloud.rows("bronze") == []
    assert functions.notify(record) == ["duplicate"]
    eventually(lambda: cloud.rows("gold"), [("north", 10)])


def test_each_version_in_a_versioned_bucket_loads_whole_in_any_order(cloud):
    medallion(cloud).keep_versions()
    functions = cloud.deploy()
    first, second = (cloud.drop("input/a.csv", text) for text in (sales("1,north,10"), sales("2,south,5", "3,south,1")))
    assert functions.notify(second) + functions.notify(first) == ["loaded", "loaded"]
    eventually(lambda: cloud.rows("gold"), [("north", 10), ("south", 6)])


def test_a_first_deployment_and_a_full_refresh_hand_many_files_to_ingest(cloud):
    for n in range(101):
        medallion(cloud).drop(f"input/{n}.csv", sales(f"{n},north,1"))
    with start_fleet(cloud, binary("sluice").parent, cloud.package(), ingests=2) as fleet:
        assert fleet.invoke("refresh", {})["pending"]
        fleet.await_quiet()
        assert cloud.rows("gold") == [("north", 101)]
        cloud.drop("input/late.csv", sales("101,north,1"))
        assert fleet.invoke("refresh", {"full_refresh": ["bronze"]})["pending"]
        fleet.await_quiet()
        assert cloud.column("silver", "id") == list(range(102))
        assert not fleet.invoke("refresh", {})["pending"]
