"""The tables, checkpoints and package of each format version open whole, and the pipeline goes on from them."""

import json
from pathlib import Path

import pytest

from harness.aws import start_aws
from harness.cloud import CloudProject
from harness.pipelines import sales
from harness.project import summary_line
from record_stored import BUCKET, restore

ARCHIVES = sorted((Path(__file__).parents[1] / "stored").iterdir())


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.stem)
def test_a_stored_pipeline_goes_on(tmp_path, archive):
    with start_aws() as aws, CloudProject(tmp_path / "project", aws, BUCKET) as cloud:
        restore(cloud, archive)
        package = ("--spec", cloud.location("pipeline.zip"))
        assert cloud.rows("gold") == [("north", 10), ("south", 5)]
        assert len(cloud.files("--quarantined", *package)) == 1
        cloud.sluice("dismiss", "input/quarantined.csv", *package)

        cloud.drop("input/new.csv", sales("3,north,40", "6,east,1"))
        cloud.drop("notes/b.json", '{"text": "second"}\n')
        assert "incremental" in summary_line(cloud.run(*package), "gold")
        assert cloud.column("bronze", "id") == cloud.column("silver", "id") == [1, 3, 4, 5, 6]
        assert cloud.rows("gold") == [("east", 1), ("north", 70), ("south", 5)]
        assert cloud.column("regions", "region") == ["east", "north", "south"]
        assert (cloud.column("large", "id"), cloud.column("large_rejected", "id")) == ([1, 3, 5], [4, 6])
        assert cloud.rows("latest", "id", "__END_AT") == [(1, 3), (3, 5), (4, None), (5, None), (6, None)]
        assert cloud.column("notes", "text") == ["first", "second"]
        exported = b"".join(data for name, data in cloud.stored("exports").items() if not name.startswith("_"))
        assert sorted(json.loads(line)["id"] for line in exported.splitlines()) == [1, 3, 4, 5, 6]

        cloud.sluice("unload", "input/loaded.csv", *package)
        assert cloud.rows("gold") == [("east", 1), ("north", 60)]
