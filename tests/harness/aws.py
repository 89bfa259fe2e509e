"""Starts the stand-in for S3, DynamoDB and Glue, and hands out clients for it."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import boto3
import requests
from botocore.config import Config
from pyiceberg.catalog.glue import GlueCatalog

from harness.loopback import DUMMY_KEY, HOST, REGION


class Aws:
    def __init__(self, endpoint):
        self.endpoint = endpoint
        session = boto3.Session(DUMMY_KEY, DUMMY_KEY, region_name=REGION)
        # moto takes minutes to join the parts of the benchmark's largest file.
        config = Config(retries={"total_max_attempts": 1}, read_timeout=600)
        self.s3, self.dynamodb, self.glue = (
            session.client(service, endpoint_url=endpoint, config=config) for service in ("s3", "dynamodb", "glue")
        )
        files = {
            "s3.endpoint": endpoint,
            "s3.region": REGION,
            "s3.access-key-id": DUMMY_KEY,
            "s3.secret-access-key": DUMMY_KEY,
        }
        self.catalog = GlueCatalog("glue", client=self.glue, **files)

    def create_checkpoint_table(self, name):
        self.dynamodb.create_table(
            TableName=name,
            BillingMode="PAY_PER_REQUEST",
            AttributeDefinitions=[{"AttributeName": key, "AttributeType": "S"} for key in ("pk", "sk")],
            KeySchema=[{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
        )

    def register_with_lake_formation(self, database, table):
        requests.post(f"{self.endpoint}/_lake_formation", json=[REGION, database, table], timeout=10).raise_for_status()

    def backdate(self, bucket, key, microseconds):
        requests.post(f"{self.endpoint}/_backdate", json=[bucket, key, microseconds], timeout=10).raise_for_status()

    @contextmanager
    def outage(self, matching):
        """Answers 503 to each request whose operation (`DynamoDB`, `UpdateTable`) or path contains `matching`."""
        requests.post(f"{self.endpoint}/_outage", data=matching, timeout=10).raise_for_status()
        try:
            yield
        finally:
            requests.post(f"{self.endpoint}/_outage", timeout=10).raise_for_status()


@contextmanager
def start_aws():
    command = [sys.executable, Path(__file__).with_name("strict_moto.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield Aws(f"http://{HOST}:{int(server.stdout.readline())}")
