"""A project whose placeholders are bound to a bucket, a Glue database and a checkpoint table of its own."""

import uuid
from contextlib import ExitStack

from pyiceberg.exceptions import NoSuchTableError

from harness import events
from harness.functions import start_functions
from harness.project import Project, as_bytes

PREFIX = "orders"


class CloudProject(Project):
    def __init__(self, root, aws, bucket=None):
        super().__init__(root)
        self.aws = aws
        self.bucket = bucket or f"shop-{uuid.uuid4().hex[:12]}"
        self.database = self.bucket.replace("-", "_")
        self.settings = {
            "AWS_ENDPOINT_URL": aws.endpoint,
            "SLUICE_BUCKET": self.bucket,
            "SLUICE_PREFIX": PREFIX,
            "SLUICE_DATABASE": self.database,
            "SLUICE_CHECKPOINT_TABLE": self.bucket,
        }
        self._deployed = ExitStack()
        aws.s3.create_bucket(Bucket=self.bucket)
        aws.glue.create_database(DatabaseInput={"Name": self.database, "LocationUri": self.location("warehouse")})
        aws.create_checkpoint_table(self.bucket)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._deployed.close()

    def keep_versions(self):
        self.aws.s3.put_bucket_versioning(Bucket=self.bucket, VersioningConfiguration={"Status": "Enabled"})

    def key(self, name):
        return f"{PREFIX}/{name}"

    def location(self, name):
        return f"s3://{self.bucket}/{self.key(name)}"

    def drop(self, name, content):
        """Uploads a data file, and returns the record that S3 would send."""
        body = as_bytes(content)
        put = self.aws.s3.put_object(Bucket=self.bucket, Key=self.key(name), Body=body)
        return events.created(self.bucket, self.key(name), len(body), put["ETag"], put.get("VersionId"))

    def archive(self, name, content):
        """Leaves an object as a lifecycle rule does: listed, but not to be read until it is restored."""
        self.aws.s3.put_object(Bucket=self.bucket, Key=self.key(name), Body=as_bytes(content), StorageClass="GLACIER")

    def remove(self, name):
        self.aws.s3.delete_object(Bucket=self.bucket, Key=self.key(name))
        return events.removed(self.bucket, self.key(name))

    def stored(self, folder):
        top = self.key(folder).rstrip("/") + "/"
        pages = self.aws.s3.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=top)
        keys = [entry["Key"] for page in pages for entry in page.get("Contents", [])]
        return {key[len(top) :]: self.aws.s3.get_object(Bucket=self.bucket, Key=key)["Body"].read() for key in keys}

    def glue_tables(self):
        return {table["Name"]: table for table in self.aws.glue.get_tables(DatabaseName=self.database)["TableList"]}

    def table(self, name):
        return self.aws.catalog.load_table((self.database, name))

    def rows(self, name, *columns):
        """None while the table does not exist, so that a test can poll for it."""
        try:
            return super().rows(name, *columns)
        except NoSuchTableError:
            return None

    def package(self):
        path = self.root.with_name("pipeline.zip")
        self.sluice("package", "--output", path)
        return path

    def upload_package(self):
        self.drop("pipeline.zip", self.package().read_bytes())
        return self.location("pipeline.zip")

    def upload_sources(self):
        """Uploads the project as it is, and returns its prefix."""
        for path in [self.root / "spark-pipeline.yml", *self.root.glob("transformations/*.*")]:
            self.drop(f"project/{path.relative_to(self.root)}", path.read_bytes())
        return self.location("project/")

    def deploy(self, pipeline=None, ingests=1):
        """Starts the two functions, in place of any earlier ones. By default they load a fresh package from S3."""
        self._deployed.close()
        settings = {**self.settings, "SLUICE_PIPELINE": str(pipeline or self.upload_package())}
        return self._deployed.enter_context(start_functions(settings, ingests))
