"""Work that is slow is not taken for work that died."""

import json
import re
import threading
from collections import Counter
from contextlib import suppress

import pytest

from harness import events
from harness.cloud import PREFIX
from harness.deployment import create_stack
from harness.fleet import start_fleet
from harness.functions import FunctionError
from harness.paths import binary
from harness.pipelines import bronze, sales
from harness.polling import eventually
from harness.wire import serving

# More than the refresh function loads by itself.
FILES = 101
READS = ("Get", "Head", "List", "Query", "BatchGet")


def bind_to_stack(cloud, lambda_endpoint):
    outputs = {"Bucket": cloud.bucket, "Prefix": PREFIX, "Database": cloud.database, "CheckpointTable": cloud.bucket}
    create_stack(cloud.aws, cloud.bucket, {**outputs, "RefreshFunction": "refresh"})
    cloud.settings["AWS_ENDPOINT_URL_LAMBDA"] = lambda_endpoint


@pytest.mark.parametrize(("last", "code"), [("100", 0), ("oops", 1)], ids=["healthy", "one bad file"])
def test_a_run_on_a_stack_only_reads_while_it_waits_for_ingest(cloud, last, code):
    cloud.define(bronze_sql=bronze())
    for number, id in enumerate([*range(FILES - 1), last]):
        cloud.drop(f"input/{number}.csv", sales(f"{id},north,1"))
    asked = []

    def invoke(request):
        payload, before = json.loads(request.get_data()), len(fleet.wire.calls)
        answer = fleet.invoke("refresh", payload)
        asked.append((payload, [call.operation for call in fleet.wire.calls[before:]]))
        return 200, [("Content-Type", "application/json")], json.dumps(answer).encode()

    # With no process to take them, ingest's events wait as they would behind a slow one.
    with start_fleet(cloud, binary("ingest").parent, cloud.package(), ingests=0) as fleet, serving(invoke) as endpoint:
        bind_to_stack(cloud, endpoint)
        with cloud.start("run", "--stack", cloud.bucket) as run:
            try:
                eventually(lambda: len(asked) >= 2, True)
                payload, operations = asked[1]
                assert list(payload) == ["poll"]
                assert [operation for operation in operations if not operation.startswith(READS)] == []
                assert run.poll() is None and cloud.files("--quarantined") == []
                fleet.start("ingest")
                messages = run.communicate(timeout=150)[1]
            finally:
                run.kill()
        assert run.returncode == code, messages
        if code:
            assert "100.csv" in messages
            fleet.await_quiet()
        assert cloud.column("bronze", "id") == list(range(FILES - code))
    handed = b"".join(call.sent for call in fleet.wire.calls if call.operation == "Invoke")
    assert set(Counter(re.findall(rb"input/\d+\.csv", handed)).values()) == {1}


def test_many_invocations_at_work_on_one_large_file_do_not_quarantine_it(cloud):
    cloud.define(bronze_sql=bronze())
    event = events.s3(cloud.drop("input/large.csv", sales(*(f"{id},{'x' * 60_000},1" for id in range(20)))))
    downloading, released = threading.Semaphore(0), threading.Event()

    def hold_downloads(call):
        if len(call.received) > 1 << 20:
            downloading.release()
            released.wait(25)

    with start_fleet(cloud, binary("ingest").parent, cloud.package(), ingests=5, refreshes=1) as fleet:
        fleet.await_quiet()
        fleet.wire.loses_reply = hold_downloads
        answers = []
        for _ in range(5):
            answers.append(fleet.send("ingest", event, retries=0))
            downloading.acquire(timeout=2)
        released.set()
        outcomes = []
        for answer in answers:
            # One that finds another at work may ask to be sent again.
            with suppress(FunctionError):
                outcomes += [file["outcome"] for file in answer.result(60)["files"]]
        fleet.await_quiet()
    assert outcomes.count("loaded") == 1 and "quarantined" not in outcomes
    assert cloud.files("--quarantined") == []
    assert cloud.column("bronze", "id") == list(range(20))
