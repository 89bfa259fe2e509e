"""A stream does not join a table that is known to lack a file."""

import json

from harness import events
from harness.fleet import start_fleet
from harness.paths import binary
from harness.pipelines import bronze, read_files, sales
from harness.project import summary_line

MANAGERS = read_files("managers/", schema="region STRING, manager INT")
JOINED = f"""
CREATE STREAMING TABLE managers AS SELECT * FROM STREAM {MANAGERS};
CREATE STREAMING TABLE credited AS SELECT id, manager FROM STREAM bronze JOIN managers USING (region);
"""


def managers(*rows):
    return "".join(f"{row}\n" for row in ("region,manager", *rows))


def started(project):
    project.define(bronze_sql=bronze(), joined_sql=JOINED)
    project.drop("managers/first.csv", managers("north,71"))
    project.drop("input/a.csv", sales("1,north,10"))
    project.run()
    return project


def waiting_for(project):
    status = json.loads(project.sluice("status", "--json").stdout)
    return " ".join(next(dataset["waiting_for"] for dataset in status if dataset["name"] == "credited"))


def test_a_stream_waits_for_the_joined_tables_first_file(local):
    local.define(bronze_sql=bronze(), joined_sql=JOINED)
    local.drop("input/a.csv", sales("1,north,10"))
    assert "waiting" in summary_line(local.run(), "credited")
    assert "managers" in waiting_for(local)
    local.drop("managers/first.csv", managers("north,71"))
    local.run()
    assert local.rows("credited") == [(1, 71)]
    assert waiting_for(local) == ""


def test_a_stream_waits_for_a_quarantined_file_until_it_is_mended_or_dismissed(local):
    started(local).drop("managers/south.csv", managers("south,Bo"))
    local.drop("input/b.csv", sales("2,south,5"))
    local.refused("run")
    assert "waiting" in summary_line(local.run(), "credited")
    why = waiting_for(local)
    assert "south.csv" in why and "sluice dismiss" in why
    local.drop("managers/south.csv", managers("south,72"))
    local.run()
    assert local.rows("credited") == [(1, 71), (2, 72)]

    local.drop("managers/west.csv", managers("west,Cy"))
    local.drop("input/c.csv", sales("3,north,1", "4,west,1"))
    local.refused("run")
    assert local.column("credited", "id") == [1, 2]
    local.sluice("dismiss", "west.csv")
    local.run()
    assert local.column("credited", "id") == [1, 2, 3]


def test_a_stream_waits_for_a_file_that_is_queued(cloud):
    started(cloud).drop("managers/south.csv", managers("south,72"))
    with cloud.aws.outage("UpdateTable"):
        cloud.refused("run")
    assert [file["status"] for file in cloud.files("south.csv")] == ["queued"]
    cloud.drop("input/b.csv", sales("2,south,5"))
    assert "waiting" in summary_line(cloud.run("--refresh", "bronze,credited"), "credited")
    cloud.run()
    assert cloud.rows("credited") == [(1, 71), (2, 72)]


def test_a_fact_whose_event_overtakes_its_dimensions_is_still_joined(cloud):
    with start_fleet(cloud, binary("ingest").parent, started(cloud).package(), refreshes=1) as fleet:
        dimension = cloud.drop("managers/south.csv", managers("south,72"))
        fact = cloud.drop("input/b.csv", sales("2,south,5"))
        for record in (fact, dimension):
            fleet.invoke("ingest", events.s3(record))
            fleet.await_quiet()
    assert cloud.rows("credited") == [(1, 71), (2, 72)]
