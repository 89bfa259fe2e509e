"""Finding and reading spark-pipeline.yml."""

import pytest

from harness.pipelines import medallion, sales
from harness.project import SPEC


@pytest.mark.parametrize("name", ["spark-pipeline.yml", "spark-pipeline.yaml"])
def test_the_spec_is_found_upward(local, name):
    medallion(local).drop("input/a.csv", sales("1,north,10"))
    (local.root / "spark-pipeline.yml").rename(local.root / name)
    local.sluice("run", cwd=local.root / "transformations")
    assert local.rows("gold") == [("north", 10)]


@pytest.mark.parametrize("way", ["file", "folder", "environment"])
def test_the_spec_may_be_given_from_elsewhere(local, tmp_path, way):
    medallion(local).drop("input/a.csv", sales("1,north,10"))
    flags = {"file": ["--spec", "project/spark-pipeline.yml"], "folder": ["--spec", local.root], "environment": []}
    env = {"SLUICE_PIPELINE": str(local.root)} if way == "environment" else {}
    local.sluice("run", *flags[way], cwd=tmp_path, env=env)
    assert local.rows("gold") == [("north", 10)]


def test_a_missing_spec_is_named(local, tmp_path):
    assert "spark-pipeline.yml" in local.refused("run", cwd=tmp_path)


def test_storage_may_be_a_file_url(local, tmp_path):
    medallion(local).drop("input/a.csv", sales("1,north,10"))
    storage = tmp_path / "elsewhere"
    local.write({"spark-pipeline.yml": SPEC.replace("s3://__BUCKET__/__PREFIX__/state/", storage.as_uri())})
    local.run()
    assert str(storage) in local.tables()["gold"]["metadata_location"]


def test_s3a_means_s3(cloud):
    medallion(cloud).drop("input/a.csv", sales("1,north,10"))
    for path in (cloud.root / "spark-pipeline.yml", cloud.root / "transformations/bronze.sql"):
        path.write_text(path.read_text().replace("s3://", "s3a://"))
    cloud.run()
    assert cloud.rows("gold") == [("north", 10)]


def test_settings_that_only_tune_spark_are_accepted(local):
    tuning = "configuration:\n  spark.sql.shuffle.partitions: '4'\n  spark.executor.memory: 8g\n"
    medallion(local).write({"spark-pipeline.yml": SPEC + "catalog: spark_catalog\n" + tuning})
    local.sluice("dry-run")


@pytest.mark.parametrize(
    ("addition", "named"),
    [
        ("configuration:\n  spark.sql.legacy.timeParserPolicy: LEGACY\n", "spark.sql.legacy.timeParserPolicy"),
        ("librarys: []\n", "librarys"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(local, addition, named):
    medallion(local).write({"spark-pipeline.yml": SPEC + addition})
    assert named in local.refused("dry-run")
