"""A glob never feeds the pipeline its own output."""

import pyarrow as pa
import pyarrow.parquet as pq

from harness.pipelines import PYTHON_IMPORTS, bronze, sales

SINK = """
dp.create_sink("out", "csv", {"path": "s3://__BUCKET__/__PREFIX__/exports/", "header": "true"})

@dp.append_flow(target="out")
def export():
    return spark.readStream.table("bronze")
"""


def assert_refused_or_read_once(project):
    first = project.call("run")
    if first.returncode:
        assert "SOURCE_OVERLAPS_OUTPUT" in first.stderr
        assert not (project.root / "state/tables").exists()
    else:
        project.run()
        assert project.column("bronze", "id") == [1]
        assert len(project.files()) == 1


def test_a_glob_does_not_read_a_sinks_files(local):
    local.define(bronze_sql=bronze("*/*.csv"), sink_py=PYTHON_IMPORTS + SINK)
    local.drop("input/a.csv", sales("1,north,10"))
    assert_refused_or_read_once(local)


def test_a_glob_does_not_read_the_tables_files(local):
    local.define(bronze_sql=bronze("*/*/*/*/data/*.parquet", format="parquet", header=None, schema="id BIGINT"))
    folder = local.root / "input/2026/03/02/data"
    folder.mkdir(parents=True)
    pq.write_table(pa.table({"id": [1]}), folder / "a.parquet")
    assert_refused_or_read_once(local)
