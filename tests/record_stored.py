"""Records what this build stores, for test_stored_formats.py: `python tests/record_stored.py tests/stored/NAME.zip`.

Add an archive with each new format version. A NAME that ends in `-unloaded` records `compact_and_unload`.
Never record an existing one again.
"""

import json
import re
import sys
import tempfile
import zipfile
from pathlib import Path

from harness.aws import start_aws
from harness.cloud import PREFIX, CloudProject
from harness.loopback import dummy_environment
from harness.pipelines import PYTHON_IMPORTS, bronze, medallion, sales

BUCKET = "stored-shop"
GLUE_FIELDS = ("Name", "Description", "TableType", "Parameters", "StorageDescriptor")
SOURCE_TIME = re.compile(rf'"location":"s3://{BUCKET}/{PREFIX}/([^"]+)","size":\d+,"modified":(\d+)')

MORE_SQL = """
CREATE STREAMING TABLE large (CONSTRAINT big EXPECT (amount >= 10) ON VIOLATION DROP ROW) PARTITIONED BY (region)
AS SELECT * FROM STREAM silver;
CREATE STREAMING TABLE latest;
CREATE FLOW changes AS AUTO CDC INTO latest FROM STREAM silver KEYS (region) SEQUENCE BY id STORED AS SCD TYPE 2;
CREATE STREAMING TABLE notes AS
SELECT text FROM STREAM read_files('s3://__BUCKET__/__PREFIX__/notes/', format => 'json');
"""
MORE_PYTHON = """
@dp.table
def regions():
    return spark.readStream.table("silver").select("region").dropDuplicates(["region"])

dp.create_sink("out", "json", {"path": "s3://__BUCKET__/__PREFIX__/exports/"})

@dp.append_flow(target="out")
def export():
    return spark.readStream.table("silver").select("id")
"""


def live(cloud):
    """Leaves one file loaded, one unloaded, one quarantined, and one queued."""
    medallion(cloud).define(more_sql=MORE_SQL, more_py=PYTHON_IMPORTS + MORE_PYTHON)
    cloud.upload_package()
    cloud.drop("notes/a.json", '{"text": "first"}\n')
    cloud.drop("input/loaded.csv", sales("1,north,10", "4,south,5"))
    cloud.drop("input/unloaded.csv", sales("2,west,100"))
    cloud.run()
    cloud.sluice("unload", "input/unloaded.csv")
    cloud.drop("input/quarantined.csv", sales("3,north,abc"))
    cloud.refused("run")
    cloud.drop("input/queued.csv", sales("5,north,20"))
    with cloud.aws.outage("UpdateTable"):
        cloud.refused("run")
    # Only the queue can bring its rows now.
    cloud.remove("input/queued.csv")


def compact_and_unload(cloud):
    """Unloads one of eight files, which are enough to have been compacted."""
    cloud.define(bronze_sql=bronze())
    cloud.upload_package()
    for id in range(8):
        cloud.drop(f"input/{id}.csv", sales(f"{id},north,1"))
    cloud.run()
    cloud.sluice("unload", "input/7.csv")
    cloud.remove("input/7.csv")


def save(cloud, path):
    tables = [{key: table[key] for key in GLUE_FIELDS if key in table} for table in cloud.glue_tables().values()]
    items = cloud.aws.dynamodb.scan(TableName=cloud.bucket, ConsistentRead=True)["Items"]
    with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("glue.json", json.dumps(tables))
        archive.writestr("dynamodb.json", json.dumps(items))
        for name, data in cloud.stored("").items():
            archive.writestr(f"s3/{name}", data)


def restore(cloud, path):
    with zipfile.ZipFile(path) as archive:
        for table in json.loads(archive.read("glue.json")):
            cloud.aws.glue.create_table(DatabaseName=cloud.database, TableInput=table)
        items = json.loads(archive.read("dynamodb.json"))
        for item in items:
            cloud.aws.dynamodb.put_item(TableName=cloud.bucket, Item=item)
        for name in archive.namelist():
            if name.startswith("s3/"):
                cloud.drop(name.removeprefix("s3/"), archive.read(name))
        # With a later time than the checkpoints know, a source file would count as delivered again.
        for name, modified in SOURCE_TIME.findall("".join(item["value"]["S"] for item in items)):
            if f"s3/{name}" in archive.namelist():
                cloud.aws.backdate(cloud.bucket, cloud.key(name), int(modified))


if __name__ == "__main__":
    with dummy_environment(), start_aws() as aws, tempfile.TemporaryDirectory() as scratch:
        project = CloudProject(Path(scratch, "project"), aws, BUCKET)
        scenario = compact_and_unload if Path(sys.argv[1]).stem.endswith("-unloaded") else live
        scenario(project)
        save(project, sys.argv[1])
