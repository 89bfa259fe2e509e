"""What ingest counts for CloudWatch."""

import json

from harness import events
from harness.fleet import start_fleet
from harness.paths import binary
from harness.pipelines import medallion, sales

LOADED = [sales("1,north,1", "2,north,2"), "id,region,amount,note\n3,north,4,x\n", "id,amount\n4,8\n"]
WANTED = {"Files": 3, "Rows": 4, "Bytes": len("".join(LOADED)), "QuarantinedFiles": 1, "FilesWithChangedColumns": 2}


def test_each_file_is_counted_once_by_what_became_of_it(cloud):
    files = [*LOADED, sales("5,north,abc")]
    records = [cloud.drop(f"input/{number}.csv", file) for number, file in enumerate(files)]
    with start_fleet(cloud, binary("ingest").parent, medallion(cloud).package()) as fleet:
        for record in [*records, records[1]]:
            fleet.invoke("ingest", events.s3(record))
        fleet.await_quiet()
    lines = [json.loads(line) for line in cloud.root.with_name("functions.log").read_text().splitlines()]
    counts = [line for line in lines if "_aws" in line]
    assert {name: sum(line.get(name, 0) for line in counts) for name in WANTED} == WANTED
