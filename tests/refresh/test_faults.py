"""No row is lost or doubled, whatever happens to a process, a reply, the disk or the tables."""

import itertools
import json
import random
import re
import resource
import signal
import time
from collections import Counter
from contextlib import suppress

import pytest

from harness import events, outsiders
from harness.fleet import start_fleet
from harness.paths import binary
from harness.pipelines import medallion, sales

ROWS = 5


def drop(project, number, rows=ROWS):
    ids = range(number * rows, (number + 1) * rows)
    return project.drop(f"input/{number}.csv", sales(*(f"{id},north,{id}" for id in ids)))


def load(project, *numbers):
    for number in numbers:
        drop(project, number)
        project.run()


def assert_complete(project, files, rows=ROWS):
    ids = list(range(files * rows))
    assert project.column("bronze", "id") == project.column("silver", "id") == ids
    assert project.rows("gold") == [("north", sum(ids))]
    assert project.files("--quarantined") == []


def assert_whole_files_once(project, rows=ROWS):
    for name in project.tables().keys() & {"bronze", "silver"}:
        ids = project.column(name, "id")
        assert ids == [file * rows + row for file in sorted({id // rows for id in ids}) for row in range(rows)]


def end_lease(cloud, item):
    """Spares the test the 30 seconds for which a killed refresh keeps its lease."""
    dynamodb, ended = cloud.aws.dynamodb, re.sub(r'"until":\d+', '"until":0', item["value"]["S"])
    with suppress(dynamodb.exceptions.ConditionalCheckFailedException):
        dynamodb.put_item(
            TableName=cloud.bucket, Item={**item, "value": {"S": ended}}, ConditionExpression="attribute_exists(pk)"
        )


def test_two_hundred_files_land_once_though_functions_are_killed_and_replies_lost(cloud):
    chance, suffered = random.Random(6), Counter()
    # Commits are too few to leave to chance.
    at_commit = itertools.cycle(["lost", "killed", None, None, None])
    with start_fleet(cloud, binary("ingest").parent, medallion(cloud).package(), ingests=4) as fleet:
        assert fleet.invoke("refresh", {})["ok"]
        puts = [json.loads(call.sent)["Item"] for call in fleet.wire.calls if call.operation == "PutItem"]
        lease = next(item for item in puts if item["sk"]["S"] == "lease")

        def strike(call):
            function, commits = call.caller.partition("-")[0], call.operation == "UpdateTable"
            fault = next(at_commit) if commits else chance.choices(["lost", "killed", None], [2, 1, 97])[0]
            suffered[function, fault] += 1
            if fault == "killed":
                fleet.kill(call.caller)
                if function == "refresh":
                    end_lease(cloud, lease)
            return fault == "lost"

        records = [drop(cloud, number) for number in range(200)]
        # Ten events are lost, and twenty come twice.
        sent = records[10:] + chance.sample(records[10:], 20)
        chance.shuffle(sent)
        fleet.wire.loses_reply = strike
        for record in sent:
            fleet.send("ingest", events.s3(record))
        fleet.await_quiet("ingest", seconds=180)
        fleet.wire.loses_reply = lambda call: False
        assert all(suffered[pair] for pair in itertools.product(("ingest", "refresh"), ("lost", "killed"))), suffered
        assert cloud.rows("bronze")
        assert_whole_files_once(cloud)

        # The holder of the lease may be in a long pause between passes.
        for id in list(fleet.workers):
            fleet.kill(id)
        end_lease(cloud, lease)
        assert fleet.invoke("refresh", {})["ok"]
        fleet.await_quiet()
    assert_complete(cloud, 200)


def test_runs_at_the_same_time_all_succeed_and_load_each_file_once(local):
    medallion(local)
    for files in (10, 20, 30):
        for number in range(files - 10, files):
            drop(local, number)
        runs = [local.start("run") for _ in range(2)]
        messages = [run.communicate()[1] for run in runs]
        assert [run.returncode for run in runs] == [0, 0], messages
        assert_complete(local, files)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill -9", "Ctrl-C"])
def test_a_run_that_is_stopped_at_any_moment_loses_nothing(local, stop):
    chance, stopped = random.Random(stop.value), 0
    drop(medallion(local), 0)
    started = time.monotonic()
    local.run()
    seconds = time.monotonic() - started
    for number in range(1, 25):
        drop(local, number)
        flags = ["--full-refresh-all"] if number % 8 == 0 else []
        # A shell starts its background jobs with SIGINT ignored, and they pass that on.
        run = local.start("run", *flags, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        time.sleep(chance.uniform(0, seconds))
        run.send_signal(stop)
        messages = run.communicate(timeout=20)[1]
        assert run.returncode in (0, -stop, 128 + stop), messages
        stopped += run.returncode != 0
        assert_whole_files_once(local)
    assert stopped >= 3
    local.run()
    assert_complete(local, 25)


def test_a_full_disk_fails_the_run_but_loses_and_quarantines_nothing(local):
    def with_room_for(size):
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    # From the first byte of a new project, through SQLite's files, to the Parquet of a large drop.
    sizes, rows, failed = [0, 5_000, 40_000, None, 0, 1_000, 20_000, 33_000, 50_000, 80_000, 150_000], 20_000, 0
    medallion(local)
    for number, size in enumerate(sizes):
        drop(local, number, rows)
        run = local.start("run", preexec_fn=None if size is None else lambda size=size: with_room_for(size))
        messages = run.communicate(timeout=60)[1]
        assert run.returncode == 0 or (size is not None and run.returncode == 1 and "error" in messages), messages
        assert "panicked at" not in messages
        failed += run.returncode
        assert_whole_files_once(local, rows)
    assert failed >= 4
    local.run()
    assert_complete(local, len(sizes), rows)


@pytest.mark.parametrize(("upkeep", "unread"), [("compact", True), ("expire", True), ("compact expire", False)])
def test_an_outside_compaction_and_expiry_are_survived(cloud, upkeep, unread):
    load(medallion(cloud), 0, 1)
    for number in (2, 3):
        drop(cloud, number)
        cloud.run(*["--refresh", "bronze"] * unread)
    for name, step in itertools.product(("bronze", "silver"), upkeep.split()):
        getattr(outsiders, step)(cloud.table(name))
    table = cloud.table("bronze")
    assert len(list(table.scan().plan_files())) == (1 if "compact" in upkeep else 4)
    assert (len(table.snapshots()) == 1) == ("expire" in upkeep)
    load(cloud, 4)
    assert_complete(cloud, 5)


def test_an_outside_delete_stops_the_streams_that_read_the_table_until_they_are_rebuilt(cloud):
    load(medallion(cloud), 0)
    cloud.table("bronze").delete("id = 1")
    drop(cloud, 1)
    for _ in range(2):
        messages = cloud.refused("run")
        assert "STREAM_SOURCE_CHANGED" in messages and "--full-refresh" in messages
        assert cloud.column("silver", "id") == list(range(ROWS))
    cloud.run("--full-refresh", "silver")
    assert cloud.column("bronze", "id") == cloud.column("silver", "id") == [0, *range(2, 2 * ROWS)]


def test_a_dropped_table_that_files_feed_is_named_with_its_remedy(cloud):
    load(medallion(cloud), 0)
    cloud.aws.glue.delete_table(DatabaseName=cloud.database, Name="bronze")
    drop(cloud, 1)
    for _ in range(2):
        messages = cloud.refused("run")
        assert "TABLE_LOST" in messages and "--full-refresh bronze" in messages
        assert (cloud.rows("bronze"), cloud.column("silver", "id")) == (None, list(range(ROWS)))
    cloud.run("--full-refresh", "bronze")
    cloud.run()
    assert_complete(cloud, 2)


@pytest.mark.parametrize("name", ["silver", "gold"])
def test_a_dropped_table_that_tables_feed_is_made_again(cloud, name):
    load(medallion(cloud), 0)
    cloud.aws.glue.delete_table(DatabaseName=cloud.database, Name=name)
    load(cloud, 1)
    assert_complete(cloud, 2)


@pytest.mark.parametrize("forgotten", [1, 2])
def test_checkpoints_restored_from_a_backup_are_named_with_their_remedy(cloud, forgotten):
    load(medallion(cloud), 0)
    backup = outsiders.checkpoints(cloud)
    load(cloud, *range(1, forgotten + 1))
    outsiders.restore_checkpoints(cloud, backup)
    drop(cloud, forgotten + 1)
    for _ in range(2):
        messages = cloud.refused("run")
        assert "CHECKPOINTS_LOST" in messages and "--full-refresh bronze" in messages
        assert_complete(cloud, forgotten + 1)
    assert "LOADED_VERSION_LOST" in cloud.refused("run", "--full-refresh", "bronze")
    cloud.run("--full-refresh", "bronze", "--force")
    cloud.run()
    assert_complete(cloud, forgotten + 2)


def test_a_queued_file_that_an_outside_clean_up_deleted_is_staged_again(cloud):
    load(medallion(cloud), 0)
    before = cloud.stored("warehouse")
    drop(cloud, 1)
    with cloud.aws.outage("UpdateTable"):
        cloud.refused("run")
    orphans = [name for name in cloud.stored("warehouse") if name not in before and name.endswith(".parquet")]
    assert len(orphans) == 2
    for name in orphans:
        cloud.remove(f"warehouse/{name}")
    cloud.run()
    assert_complete(cloud, 2)
