"""Tables of the catalog that the pipeline does not own."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.typedef import Record

from harness.pipelines import medallion, sales
from harness.project import SPEC

MANAGERS = pa.table({"region": ["north", "south"], "manager": ["Ada", "Bo"]})
REPORT = "CREATE MATERIALIZED VIEW report AS SELECT * FROM managers;"


def create(cloud, name):
    table = cloud.aws.catalog.create_table((cloud.database, name), MANAGERS.schema)
    table.append(MANAGERS)
    return table


class DeleteManifestWriter(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES

    @property
    def _meta(self):
        return {**super()._meta, "content": "deletes"}


def delete_first_row(table):
    """Adds a position delete file to the current snapshot, which pyiceberg's own `delete` never does."""
    (task,) = table.scan().plan_files()
    snapshot, path = table.current_snapshot(), f"{table.location()}/data/deletes.parquet"
    columns = [("file_path", pa.string(), "2147483546"), ("pos", pa.int64(), "2147483545")]
    schema = pa.schema(pa.field(name, kind, False, {"PARQUET:field_id": id_}) for name, kind, id_ in columns)
    with table.io.new_output(path).create() as stream:
        pq.write_table(pa.table([[task.file.file_path], [0]], schema=schema), stream)
    deletes = DataFile.from_args(
        content=DataFileContent.POSITION_DELETES,
        file_path=path,
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=1,
        file_size_in_bytes=len(table.io.new_input(path)),
    )
    output = table.io.new_output(f"{table.location()}/metadata/deletes.avro")
    with DeleteManifestWriter(table.spec(), table.schema(), output, snapshot.snapshot_id, "deflate") as manifest:
        added = ManifestEntryStatus.ADDED
        manifest.add_entry(ManifestEntry.from_args(status=added, snapshot_id=snapshot.snapshot_id, data_file=deletes))
    manifests = [*snapshot.manifests(table.io), manifest.to_manifest_file()]
    output = table.io.new_output(snapshot.manifest_list)
    with write_manifest_list(2, output, snapshot.snapshot_id, None, snapshot.sequence_number, "deflate") as listing:
        listing.add_manifests(manifests)


def test_a_view_follows_an_outside_table_through_appends_deletes_and_renames(cloud):
    table = create(cloud, "managers")
    cloud.define(report_sql=REPORT)
    cloud.run()
    assert cloud.rows("report") == [("north", "Ada"), ("south", "Bo")]

    table.append(pa.table({"region": ["west"], "manager": ["Cy"]}))
    table.delete("region = 'north'")
    table.update_schema().rename_column("manager", "lead").commit()
    before = cloud.glue_tables()["managers"]
    cloud.run("--full-refresh-all")
    assert cloud.rows("report", "region", "lead") == [("south", "Bo"), ("west", "Cy")]

    assert cloud.glue_tables()["managers"] == before
    table.delete("region = 'south'")
    cloud.run()
    assert cloud.rows("report") == [("west", "Cy")]


def test_delete_files_are_honoured_or_refused(cloud):
    delete_first_row(create(cloud, "managers"))
    assert cloud.rows("managers") == [("south", "Bo")]
    cloud.define(report_sql=REPORT)
    done = cloud.call("run")
    if done.returncode == 0:
        assert cloud.rows("report") == [("south", "Bo")]
    else:
        assert "managers" in done.stderr and not cloud.rows("report")


def test_a_table_under_lake_formation_is_refused(cloud):
    create(cloud, "managers")
    cloud.aws.register_with_lake_formation(cloud.database, "managers")
    assert cloud.glue_tables()["managers"]["IsRegisteredWithLakeFormation"]
    cloud.define(report_sql=REPORT)
    assert "Lake Formation" in cloud.refused("run")


@pytest.mark.parametrize("maker", ["pyiceberg", "hive", "another pipeline"])
def test_a_table_that_the_pipeline_did_not_create_is_never_touched(cloud, maker):
    if maker == "pyiceberg":
        create(cloud, "gold")
    elif maker == "hive":
        cloud.aws.glue.create_table(DatabaseName=cloud.database, TableInput={"Name": "gold"})
    else:
        cloud.write({"spark-pipeline.yml": SPEC.replace("shop", "other").replace("state/", "other-state/")})
        cloud.define(gold_sql="CREATE MATERIALIZED VIEW gold AS SELECT 1 AS x;")
        cloud.run()
        cloud.write({"spark-pipeline.yml": SPEC})
    before = cloud.glue_tables()["gold"], cloud.stored("warehouse/gold")
    medallion(cloud).drop("input/a.csv", sales("1,north,10"))
    assert "gold" in cloud.refused("run")
    assert "gold" in cloud.refused("run", "--full-refresh-all", "--force")
    assert (cloud.glue_tables()["gold"], cloud.stored("warehouse/gold")) == before
