"""A large object comes down in ranges and goes up in parts."""

import random

import pytest

from harness import events
from harness.fleet import start_fleet
from harness.functions import FunctionError
from harness.paths import binary
from harness.pipelines import bronze, sales


def noise(seed):
    """Rows of 36 MB in all, which compress to about half."""
    chance = random.Random(seed)
    return [(id, chance.randbytes(60_000).hex()) for id in range(300)]


def drop(cloud, rows):
    return events.s3(cloud.drop("input/large.csv", sales(*(f"{id},{text},1" for id, text in rows))))


@pytest.fixture
def fleet(cloud):
    cloud.define(bronze_sql=bronze())
    with start_fleet(cloud, binary("ingest").parent, cloud.package(), refreshes=1) as started:
        yield started


def test_a_large_file_arrives_whole(cloud, fleet):
    rows = noise(1)
    event = drop(cloud, rows)
    fleet.invoke("ingest", event)
    fleet.await_quiet()
    assert cloud.rows("bronze", "id", "region") == rows
    size = event["Records"][0]["s3"]["object"]["size"]
    assert size // 2 in [len(call.received) for call in fleet.wire.calls if call.operation == "Get"]
    assert max(len(call.sent) for call in fleet.wire.calls) < 9 << 20
    assert sum(len(call.sent) for call in fleet.wire.calls) > 16 << 20


def test_a_file_that_is_overwritten_between_its_ranges_is_never_mixed(cloud, fleet):
    event, newer = drop(cloud, noise(1)), noise(2)

    def overwrite(call):
        if len(call.received) > 32 << 20:
            fleet.wire.loses_reply = lambda call: False
            drop(cloud, newer)

    fleet.wire.loses_reply = overwrite
    with pytest.raises(FunctionError, match="changed while it was read"):
        fleet.invoke("ingest", event)
    fleet.invoke("ingest", event)
    fleet.await_quiet()
    assert cloud.rows("bronze", "id", "region") == newer
