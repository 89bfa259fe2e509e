"""Every sample in events/ that is meant for `ingest`."""

import pytest

from harness.events import sample
from harness.functions import FunctionError, outcomes
from harness.pipelines import ORDERS_CSV, ORDERS_GOLD
from harness.polling import eventually

ORDERS = "input/orders.csv"
ODD_NAMES = {
    "s3-key-spaces": "march orders.csv",
    "s3-key-plus": "north+south.csv",
    "s3-key-percent": "50%20off 100%.csv",
    "s3-key-bracket": "orders[1].csv",
    "s3-key-star": "orders*.csv",
    "s3-key-double-slash": "march//orders.csv",
    "s3-key-accents": "commandes-été.csv",
    "s3-key-1024-bytes": ("d" * 199 + "/") * 4 + "f" * 207 + ".csv",
    "eventbridge-key-plain": "march orders+é.csv",
}


@pytest.fixture
def functions(cloud):
    cloud.use_example("orders-sql")
    return cloud.deploy()


@pytest.fixture
def send(cloud, functions):
    return lambda name: functions.invoke("ingest", sample(name, cloud.bucket))


def loaded_rows(cloud):
    return len(cloud.rows("bronze_orders") or [])


@pytest.mark.parametrize(
    "name",
    ["s3-put", "s3-copy", "eventbridge-created", "sns-s3", "sns-eventbridge", "sqs-s3", "sqs-sns", "sqs-eventbridge"],
)
def test_a_new_object_loads_however_it_is_announced(cloud, send, name):
    cloud.drop(ORDERS, ORDERS_CSV)
    answer = send(name)
    assert (outcomes(answer), answer["batchItemFailures"]) == (["loaded"], [])
    eventually(lambda: cloud.rows("gold_sales"), ORDERS_GOLD)


def test_a_multipart_upload_is_the_same_file_as_a_put_of_its_bytes(cloud, send):
    s3, target = cloud.aws.s3, {"Bucket": cloud.bucket, "Key": cloud.key(ORDERS)}
    target["UploadId"] = s3.create_multipart_upload(**target)["UploadId"]
    part = s3.upload_part(**target, PartNumber=1, Body=ORDERS_CSV)
    s3.complete_multipart_upload(**target, MultipartUpload={"Parts": [{"PartNumber": 1, "ETag": part["ETag"]}]})
    assert outcomes(send("s3-multipart")) == ["loaded"]
    cloud.drop(ORDERS, ORDERS_CSV)
    assert outcomes(send("s3-put")) == ["duplicate"]
    eventually(lambda: cloud.rows("gold_sales"), ORDERS_GOLD)


def test_every_record_of_an_event_loads(cloud, send):
    cloud.drop(ORDERS, ORDERS_CSV)
    cloud.drop("input/orders-2.csv", ORDERS_CSV)
    assert outcomes(send("s3-several-records")) == ["loaded", "loaded"]
    eventually(lambda: loaded_rows(cloud), 14)


def test_an_odd_key_has_one_identity_in_events_and_in_listings(cloud, functions, send):
    for event, name in ODD_NAMES.items():
        cloud.drop(f"input/{name}", ORDERS_CSV)
        (file,) = send(event)["files"]
        assert (file["location"], file["outcome"]) == (cloud.location(f"input/{name}"), "loaded")
    assert outcomes(send("eventbridge-key-encoded")) == ["duplicate"]
    assert functions.refresh({})["ok"]
    locations = sorted(cloud.location(f"input/{name}") for name in ODD_NAMES.values())
    assert sorted(file["location"] for file in cloud.files()) == locations
    assert loaded_rows(cloud) == 7 * len(ODD_NAMES)


def test_a_listing_finds_odd_keys_first_and_their_events_are_duplicates(cloud, functions, send):
    for name in ODD_NAMES.values():
        cloud.drop(f"input/{name}", ORDERS_CSV)
    assert functions.refresh({})["ok"]
    assert {event: outcomes(send(event)) for event in ODD_NAMES} == dict.fromkeys(ODD_NAMES, ["duplicate"])


def test_only_the_pipelines_own_sources_are_read(cloud, send):
    cloud.aws.s3.create_bucket(Bucket="someone-elses-bucket")
    cloud.aws.s3.put_object(Bucket="someone-elses-bucket", Key=cloud.key(ORDERS), Body=ORDERS_CSV)
    cloud.drop("input-archive/orders.csv", ORDERS_CSV)
    cloud.drop("input/_temporary/orders.csv", ORDERS_CSV)
    cloud.drop("input/march/", b"")
    # A read of any of them would now be a function error.
    with cloud.aws.outage("orders.csv"):
        for name in ("s3-other-bucket", "s3-unread-key", "s3-hidden-file", "s3-folder-marker"):
            assert outcomes(send(name)) == ["ignored"], name
    cloud.run()
    assert cloud.files() == []


def test_a_test_event_names_no_file(send):
    for name in ("s3-test-event", "sns-test-event", "sqs-test-event"):
        assert send(name) == {"files": [], "batchItemFailures": []}, name


def test_a_removal_takes_no_rows_away(cloud, send):
    cloud.drop(ORDERS, ORDERS_CSV)
    send("s3-put")
    cloud.remove(ORDERS)
    for name in ("s3-removed", "s3-delete-marker", "eventbridge-deleted"):
        assert outcomes(send(name)) == ["noted"], name
    eventually(lambda: cloud.rows("gold_sales"), ORDERS_GOLD)


def test_an_object_deleted_before_it_is_read_is_gone(cloud, send):
    assert outcomes(send("s3-deleted-before-read")) == ["gone"]
    assert cloud.files() == []


def test_an_object_overwritten_before_it_is_read_loads_its_current_bytes_once(cloud, send):
    cloud.drop(ORDERS, ORDERS_CSV)
    both = outcomes(send("s3-overwritten-before-read")) + outcomes(send("s3-put"))
    assert both in (["gone", "loaded"], ["loaded", "duplicate"])
    eventually(lambda: cloud.rows("gold_sales"), ORDERS_GOLD)


def test_a_message_that_is_no_event_fails_alone(cloud, send):
    cloud.drop(ORDERS, ORDERS_CSV)
    answer = send("sqs-partial-failure")
    assert answer["batchItemFailures"] == [{"itemIdentifier": sample("sqs-partial-failure")["Records"][0]["messageId"]}]
    assert outcomes(answer) == ["loaded"]


def test_an_unknown_shape_is_an_error(functions):
    for payload in ({"hello": "world"}, {"Records": [{"eventSource": "aws:kinesis"}]}, [1]):
        with pytest.raises(FunctionError):
            functions.invoke("ingest", payload)
