"""The stand-in for AWS must be as strict as AWS, or the tests that run on it prove nothing."""

import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from botocore.exceptions import ClientError

from harness.readers import duckdb_rows

KEY = {"pk": {"S": "a"}, "sk": {"S": "b"}}


@pytest.fixture
def checkpoints(aws):
    aws.create_checkpoint_table(name := uuid.uuid4().hex)
    return name


@pytest.fixture
def update(aws, cloud):
    aws.glue.create_table(DatabaseName=cloud.database, TableInput={"Name": "t"})
    return lambda description, **how: aws.glue.update_table(
        DatabaseName=cloud.database, TableInput={"Name": "t", "Description": description}, **how
    )


def test_only_dummy_credentials_are_exported():
    assert os.environ["AWS_ACCESS_KEY_ID"] == os.environ["AWS_SECRET_ACCESS_KEY"] == "testing"
    assert not {"AWS_PROFILE", "AWS_SESSION_TOKEN", "SLUICE_BUCKET"} & os.environ.keys()
    assert os.environ["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:")


def test_glue_refuses_a_stale_version(cloud, update):
    version = cloud.glue_tables()["t"]["VersionId"]
    update("first", VersionId=version)
    with pytest.raises(cloud.aws.glue.exceptions.ConcurrentModificationException):
        update("second", VersionId=version)
    assert cloud.glue_tables()["t"]["Description"] == "first"


@pytest.mark.parametrize(("skip", "versions"), [(True, 1), (False, 3)])
def test_glue_archives_versions_unless_told_not_to(cloud, update, skip, versions):
    update("first", SkipArchive=skip)
    update("second", SkipArchive=skip)
    assert (
        len(cloud.aws.glue.get_table_versions(DatabaseName=cloud.database, TableName="t")["TableVersions"]) == versions
    )


@pytest.mark.parametrize("operation", ["get_item", "query", "scan", "batch_get_item"])
def test_dynamodb_refuses_an_eventually_consistent_read(aws, checkpoints, operation):
    def read(**how):
        condition = {"KeyConditionExpression": "pk = :pk", "ExpressionAttributeValues": {":pk": KEY["pk"]}}
        arguments = {
            "get_item": {"TableName": checkpoints, "Key": KEY, **how},
            "query": {"TableName": checkpoints, **condition, **how},
            "scan": {"TableName": checkpoints, **how},
            "batch_get_item": {"RequestItems": {checkpoints: {"Keys": [KEY], **how}}},
        }
        getattr(aws.dynamodb, operation)(**arguments[operation])

    read(ConsistentRead=True)
    for weak in ({}, {"ConsistentRead": False}):
        with pytest.raises(ClientError, match="ConsistentRead"):
            read(**weak)


def test_cancelled_transactions_erase_no_concurrent_write(aws, checkpoints):
    def claim(number):
        receipt = {"pk": {"S": "receipt"}, "sk": {"S": str(number // 2)}}
        count = {"Key": KEY, "UpdateExpression": "ADD n :one", "ExpressionAttributeValues": {":one": {"N": "1"}}}
        items = [
            {"Update": {"TableName": checkpoints, **count}},
            {"Put": {"TableName": checkpoints, "Item": receipt, "ConditionExpression": "attribute_not_exists(pk)"}},
        ]
        try:
            aws.dynamodb.transact_write_items(TransactItems=items)
        except aws.dynamodb.exceptions.TransactionCanceledException:
            return 0
        return 1

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(claim, range(80))) == 40
    assert aws.dynamodb.get_item(TableName=checkpoints, Key=KEY, ConsistentRead=True)["Item"]["n"] == {"N": "40"}


def test_an_outage_hits_only_what_it_names_and_ends(aws, cloud):
    cloud.drop("up/a.csv", "a")
    cloud.drop("down/b.csv", "b")
    with aws.outage("b.csv"):
        assert cloud.stored("up") == {"a.csv": b"a"}
        with pytest.raises(ClientError, match="ServiceUnavailable"):
            cloud.stored("down")
    assert cloud.stored("down") == {"b.csv": b"b"}


@pytest.mark.parametrize("name", ["a b+c%20é[1]*.csv", "a//b.csv", "x" * 1000])
def test_s3_keeps_odd_keys_and_reports_their_size(aws, cloud, name):
    cloud.drop(f"input/{name}", "abc")
    assert cloud.stored("input") == {name: b"abc"}
    assert aws.s3.head_object(Bucket=cloud.bucket, Key=cloud.key(f"input/{name}"))["ContentLength"] == 3


def test_both_readers_reach_a_table_in_glue(aws, cloud):
    data = pa.table({"id": [2, 1]})
    aws.catalog.create_table((cloud.database, "t"), data.schema).append(data)
    assert cloud.rows("t") == duckdb_rows(cloud.table("t"), aws) == [(1,), (2,)]
