"""What a killed run leaves in the temporary folder and in a sink's."""

import os

import pytest

from harness import outsiders
from harness.pipelines import PYTHON_IMPORTS, bronze, sales
from harness.polling import eventually
from harness.wire import Wire, serving

SLOW_PYTHON = """
import pathlib, time
pathlib.Path("tracing").touch()
while pathlib.Path("hold").exists():
    time.sleep(0.05)

@dp.materialized_view
def numbers():
    return spark.range(2)
"""
SINK = """
dp.create_sink("out", "csv", {"path": "s3://__BUCKET__/__PREFIX__/exports/"})

@dp.append_flow(target="out")
def export():
    return spark.readStream.table("bronze").select("id")
"""


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


def drop_lease(cloud):
    """Spares the test the 30 seconds for which a killed run keeps its lease."""
    for item in outsiders.checkpoints(cloud):
        if item["sk"]["S"] == "lease":
            cloud.aws.dynamodb.delete_item(TableName=cloud.bucket, Key={key: item[key] for key in ("pk", "sk")})


def test_a_killed_run_leaves_no_copy_of_a_large_source(cloud, scratch):
    cloud.define(bronze_sql=bronze())
    cloud.drop("input/large.csv", sales(*(f"{id},{'x' * 60_000},1" for id in range(150))))
    wire = Wire(cloud.aws.endpoint, send_event=None)

    def kill_while_it_stages(call):
        if call.operation == "Put" and b"PAR1" in call.sent:
            run.kill()

    wire.loses_reply = kill_while_it_stages
    with serving(wire.answer) as proxy:
        cloud.settings.update(TMPDIR=str(scratch), AWS_ENDPOINT_URL=proxy)
        run = cloud.start("run")
        messages = run.communicate(timeout=60)[1]
    assert run.returncode < 0, messages
    assert [path for path in scratch.rglob("*") if path.stat().st_size > 1 << 20] == []

    cloud.settings["AWS_ENDPOINT_URL"] = cloud.aws.endpoint
    drop_lease(cloud)
    cloud.run()
    assert os.listdir(scratch) == []
    assert cloud.column("bronze", "id") == list(range(150))


def test_the_next_run_clears_what_a_run_killed_in_python_left(local, scratch):
    local.settings["TMPDIR"] = str(scratch)
    local.write({"transformations/numbers_view.py": PYTHON_IMPORTS + SLOW_PYTHON, "hold": ""})
    run = local.start("run")
    try:
        eventually((local.root / "tracing").exists, True)
    finally:
        run.kill()
        local.write({"hold": None})
    # Python shares the pipes, so this waits for it too.
    run.communicate(timeout=60)
    local.run()
    assert os.listdir(scratch) == []
    assert local.column("numbers", "id") == [0, 1]


def test_no_partial_file_stays_in_a_sinks_folder(local):
    rows, exports = 200_000, local.root / "exports"
    local.define(bronze_sql=bronze(), sink_py=PYTHON_IMPORTS + SINK)
    local.sluice("package")
    local.drop("input/a.csv", sales(*(f"{id},north,1" for id in range(rows))))
    exports.mkdir()
    run = local.start("run", "--spec", "pipeline.zip")
    # No pause: the file is written within milliseconds.
    while run.poll() is None and not os.listdir(exports):
        pass
    run.kill()
    run.communicate()
    local.run("--spec", "pipeline.zip")
    written = local.stored("exports")
    assert [name for name in written if name.startswith((".", "_")) or not name.endswith(".csv")] == []
    assert sorted(int(line) for data in written.values() for line in data.splitlines()) == list(range(rows))
