"""`create_sink`: folders of files that a streaming flow appends to."""

import io

import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from harness.pipelines import PYTHON_IMPORTS, medallion, sales
from harness.polling import eventually

READERS = {"parquet": pyarrow.parquet.read_table, "json": pyarrow.json.read_json, "csv": pyarrow.csv.read_csv}

SINKS = """
for kind, options in {"parquet": {}, "json": {}, "csv": {"header": "true"}}.items():
    dp.create_sink(f"as_{kind}", kind, {"path": f"s3://__BUCKET__/__PREFIX__/exports/{kind}/", **options})

    @dp.append_flow(target=f"as_{kind}", name=f"to_{kind}")
    def export():
        return spark.readStream.table("silver").select("id", "region")
"""


def exported(project):
    def rows(kind):
        for name, data in project.stored(f"exports/{kind}").items():
            if not any(part.startswith(("_", ".")) for part in name.split("/")):
                yield from ((row["id"], row["region"]) for row in READERS[kind](io.BytesIO(data)).to_pylist())

    return {kind: sorted(rows(kind)) for kind in READERS}


def test_a_sink_gets_each_row_once(local):
    medallion(local).define(sinks_py=PYTHON_IMPORTS + SINKS)
    local.drop("input/a.csv", sales("1,north,10"))
    local.run()
    local.drop("input/b.csv", sales('2,"south, far",5'))
    local.run()
    local.run()
    assert exported(local) == dict.fromkeys(READERS, [(1, "north"), (2, "south, far")])
    assert local.tables().keys() == {"bronze", "silver", "gold"}


def test_a_sink_gets_each_row_once_across_an_outage(cloud):
    medallion(cloud).define(sinks_py=PYTHON_IMPORTS + SINKS)
    functions = cloud.deploy()
    first = cloud.drop("input/a.csv", sales("1,north,10"))
    functions.notify(first)
    cloud.drop("input/b.csv", sales("2,south,5"))
    with cloud.aws.outage("exports/json"):
        cloud.refused("run", "--spec", cloud.location("pipeline.zip"))
    functions.notify(first)
    eventually(lambda: exported(cloud), dict.fromkeys(READERS, [(1, "north"), (2, "south")]))


def test_other_sinks_are_refused(local):
    flow = '@dp.append_flow(target="out")\ndef export():\n    return spark.readStream.table("silver")\n'
    medallion(local).define(sink_py=PYTHON_IMPORTS + 'dp.create_sink("out", "kafka", {"topic": "orders"})\n' + flow)
    errors = local.refused("dry-run")
    assert "kafka" in errors.lower() and "sink.py" in errors
