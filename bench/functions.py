"""The two functions against moto: their start, their calls to AWS, and what those would cost."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from statistics import median

from bench.rig import Rig, Row, duration, output
from bench.workload import TABLES
from harness import events
from harness.cloud import CloudProject
from harness.fleet import MEMORY_MB, Fleet, start_fleet
from harness.wire import Call

# Dollars in us-east-1, on x86_64.
GB_SECOND, INVOCATION = 0.0000166667, 0.2e-6
S3_WRITE, S3_READ = 5e-6, 0.4e-6
WRITE_UNIT, READ_UNIT = 0.625e-6, 0.125e-6
GLUE_REQUEST, GLUE_JOB = 1e-6, 0.02

# Seconds added to each call: about what AWS takes, and so much that calls made together surely overlap.
AWS_LATENCY, LONG_LATENCY = 0.02, 0.25


@contextmanager
def deployed(rig: Rig, ingests: int = 1) -> Iterator[tuple[CloudProject, Fleet]]:
    """With one refresh, which is therefore warm, and with the tables created."""
    with rig.cloud() as cloud:
        package = cloud.root.with_name("pipeline.zip")
        output(cloud, rig.sluice, "package", "--output", package)
        with start_fleet(cloud, rig.sluice.parent, package, ingests, refreshes=1) as fleet:
            fleet.invoke("refresh", {})
            fleet.await_quiet()
            yield cloud, fleet


def price(call: Call) -> float:
    """DynamoDB's units are taken from the size of the JSON, which is a little more than that of the items."""
    match call.service, call.operation:
        case "s3", "Delete":
            return 0
        case "s3", operation:
            return S3_READ if operation in ("Get", "Head") else S3_WRITE
        case "dynamodb", "GetItem" | "Query":
            return READ_UNIT * ceil(len(call.received) / 4096)
        case "dynamodb", "TransactWriteItems":
            items = json.loads(call.sent)["TransactItems"]
            return 2 * WRITE_UNIT * sum(ceil(len(json.dumps(item)) / 1024) for item in items)
        case "dynamodb", _:
            return WRITE_UNIT * ceil(len(call.sent) / 1024)
    return GLUE_REQUEST if call.service == "glue" else INVOCATION


def commits(calls: list[Call], table: str) -> list[Call]:
    updates = [call for call in calls if call.operation == "UpdateTable"]
    return [call for call in updates if json.loads(call.sent)["TableInput"]["Name"] == table]


def longest_sequence(calls: list[Call], last: Call) -> int:
    """The most calls, up to `last`, of which each starts after the one before has ended."""
    length, start = 1, last.start
    for call in sorted(calls, key=lambda call: call.start, reverse=True):
        if call.end <= start:
            length, start = length + 1, call.start
    return length


def cold_start(rig: Rig) -> Iterator[Row]:
    with deployed(rig) as (_, fleet):
        for function in ("ingest", "refresh"):
            fleet.cold_starts.clear()
            for _ in range(9):
                id = fleet.start(function)
                fleet.await_quiet()
                fleet.kill(id, replace=False)
            seconds = median(seconds for _, seconds in fleet.cold_starts)
            yield Row(f"Cold start of {function}", duration(seconds), "under 100 ms", seconds < 0.1)


def one_file(rig: Rig) -> Iterator[Row]:
    with deployed(rig) as (cloud, fleet):

        def drop(number: int, latency: float) -> list[Call]:
            record = cloud.drop(f"input/{number}.csv", rig.orders(6).read_bytes())
            calls: list[Call] = []
            fleet.wire.calls, fleet.wire.latency, fleet.billed_seconds = calls, latency, 0.0
            fleet.invoke("ingest", events.s3(record))
            fleet.await_quiet()
            return calls

        drop(0, 0)
        slow, calls = drop(1, LONG_LATENCY), drop(2, AWS_LATENCY)
        billed = fleet.billed_seconds
        rig.expect_orders(cloud, 18)
    kinds = Counter(f"{call.service} {call.operation}" for call in calls)
    yield Row("One small file: AWS calls", str(len(calls)), "at most 45", len(calls) <= 45)
    yield Row("One small file: calls by kind", ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items())))
    sequence = longest_sequence(slow, commits(slow, "gold")[0])
    yield Row("One small file: calls in sequence to gold", str(sequence), "at most 18", sequence <= 18)
    dollars = sum(map(price, calls)) + INVOCATION + billed * MEMORY_MB / 1024 * GB_SECOND
    value = f"{GLUE_JOB / dollars:.0f}× cheaper (${dollars:.6f}, with {duration(billed)} of Lambda)"
    yield Row("One small file: cost beside Glue's $0.02", value, "at least 150×", GLUE_JOB / dollars >= 150)


def burst(rig: Rig) -> Iterator[Row]:
    """moto takes one call at a time, so the burst lasts longer than on AWS, and makes more commits."""
    files = rig.scaled(1_000, least=20)
    with deployed(rig, ingests=8) as (cloud, fleet):
        records = [cloud.drop(f"input/{number}.csv", rig.orders(6).read_bytes()) for number in range(files)]
        # A second refresh finds the lease taken and leaves word, as most would on Lambda.
        fleet.start("refresh")
        fleet.wire.calls.clear()
        for record in records:
            fleet.send("ingest", events.s3(record))
        fleet.await_quiet(seconds=3_600)
        calls, fleet.wire.calls = fleet.wire.calls, []
        fleet.invoke("ingest", events.s3(cloud.drop("input/last.csv", rig.orders(6).read_bytes())))
        fleet.await_quiet()
        later = len(fleet.wire.calls)
        rig.expect_orders(cloud, 6 * (files + 1))
    most = max(len(commits(calls, table)) for table in TABLES)
    value = f"{most} in {duration(calls[-1].end - calls[0].start)}"
    yield Row(f"{files:,} small files at once: commits per table", value, "at most 30", most <= 30)
    yield Row("One small file after those: AWS calls", str(later))
