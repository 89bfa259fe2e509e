"""Selective, full and failing refreshes, and what a reader sees meanwhile."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness.pipelines import GOLD, SILVER, medallion, read_files, sales
from harness.project import summary_line

GLUE = "spark.glue.sdp.jobMode=RUN --conf spark.glue.sdp.runMode="
FRAGILE = """
CREATE MATERIALIZED VIEW shares AS SELECT id, 100 DIV amount AS share FROM silver;
CREATE MATERIALIZED VIEW top_share AS SELECT max(share) AS share FROM shares;
"""


@pytest.fixture
def loaded(local):
    medallion(local).drop("input/a.csv", sales("1,north,10"))
    local.run()
    return local


@contextmanager
def polled(project, name):
    """Reads a table over and over, and collects each distinct content that it sees."""
    seen, stop = {tuple(project.rows(name))}, threading.Event()

    def poll():
        while not stop.is_set():
            seen.add(tuple(project.rows(name)))
        seen.add(tuple(project.rows(name)))

    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(poll)
        try:
            yield seen
        finally:
            stop.set()
            reader.result()


def test_a_reader_never_sees_gold_empty_or_partial(project):
    medallion(project)
    for number in range(12):
        project.drop(f"input/{number}.csv", sales(f"{number},north,1", f"{number},south,2"))
    project.run()
    before, after = (("north", 12), ("south", 24)), (("north", 13), ("south", 26))

    project.drop("input/new.csv", sales("12,north,1", "12,south,2"))
    with polled(project, "gold") as seen:
        project.run()
    assert seen == {before, after}

    with polled(project, "gold") as seen, polled(project, "silver") as seen_in_silver:
        project.run("--full-refresh-all")
    assert seen == {after}
    assert {len(rows) for rows in seen_in_silver} == {26}

    project.define(gold_sql=GOLD.replace("sum(amount)", "sum(amount DIV (12 - id))"))
    with polled(project, "gold") as seen:
        project.refused("run")
        project.refused("run", "--full-refresh-all")
    assert seen == {after}


def test_a_failed_flow_skips_only_its_descendants_and_they_catch_up(loaded):
    loaded.define(fragile_sql=FRAGILE)
    loaded.run()
    loaded.drop("input/b.csv", sales("2,south,0", "3,south,1"))
    summary = loaded.refused("run")
    assert "error[DIVIDE_BY_ZERO]" in summary
    assert "failed" in summary_line(summary, "shares")
    assert "skipped" in summary_line(summary, "top_share")
    assert loaded.rows("gold") == [("north", 10), ("south", 1)]
    assert loaded.rows("top_share") == [(10,)]
    assert loaded.files("--quarantined") == []
    loaded.define(fragile_sql=FRAGILE.replace("FROM silver", "FROM silver WHERE amount > 0"))
    loaded.run()
    assert loaded.rows("top_share") == [(100,)]


def test_the_refresh_function_tells_failed_from_skipped(cloud):
    medallion(cloud).define(fragile_sql=FRAGILE)
    cloud.drop("input/a.csv", sales("1,north,0"))
    answer = cloud.deploy().refresh({})
    datasets = {dataset["name"]: dataset for dataset in answer["datasets"]}
    assert answer["ok"] is False
    assert [datasets[name]["outcome"] for name in ("gold", "shares", "top_share")] == ["updated", "failed", "skipped"]
    assert "error[DIVIDE_BY_ZERO]" in datasets["shares"]["error"]


def test_a_bad_file_under_a_view_fails_the_view_and_is_not_quarantined(local):
    local.define(latest_sql=f"CREATE MATERIALIZED VIEW latest AS SELECT * FROM {read_files()};")
    local.drop("input/a.csv", sales("one,north,10"))
    for _ in range(2):
        assert "a.csv" in local.refused("run")
    assert local.files("--quarantined") == []


def test_an_unchanged_view_is_skipped_unless_it_reads_the_clock(loaded):
    loaded.define(stamped_sql="CREATE MATERIALIZED VIEW stamped AS SELECT current_timestamp() AS at FROM gold;")
    loaded.run()
    snapshots, stamps = loaded.snapshots("gold"), loaded.rows("stamped")
    loaded.run()
    assert loaded.snapshots("gold") == snapshots
    assert loaded.rows("stamped") > stamps


@pytest.mark.parametrize("flags", [["--refresh", "bronze,silver"], ["--conf", GLUE + "--refresh bronze,silver"]])
def test_only_the_selected_datasets_are_refreshed(loaded, flags):
    loaded.drop("input/b.csv", sales("2,north,5"))
    loaded.run(*flags)
    assert loaded.column("silver", "id") == [1, 2]
    assert loaded.rows("gold") == [("north", 10)]


def test_glues_validate_mode_is_a_dry_run(local):
    medallion(local).run("--conf", "spark.glue.sdp.jobMode=VALIDATE")
    assert not (local.root / "state").exists()


def test_an_unknown_dataset_is_refused_with_the_nearest_name(loaded):
    errors = loaded.refused("run", "--refresh", "silvr")
    assert "silvr" in errors and "silver" in errors


def test_a_full_refresh_rebuilds_the_streaming_tables_downstream_and_needs_force_for_deleted_files(loaded):
    loaded.remove("input/a.csv")
    loaded.drop("input/b.csv", sales("2,south,5"))
    errors = loaded.refused("run", "--full-refresh", "bronze")
    assert "LOADED_VERSION_LOST" in errors and "a.csv" in errors
    assert loaded.column("bronze", "id") == loaded.column("silver", "id") == [1]
    loaded.run("--full-refresh", "bronze", "--force")
    assert loaded.column("bronze", "id") == loaded.column("silver", "id") == [2]


def test_a_protected_table_downstream_stops_a_full_refresh_first(loaded):
    protected = SILVER.replace("silver AS", "silver TBLPROPERTIES ('pipelines.reset.allowed' = 'false') AS")
    loaded.define(silver_sql=protected)
    loaded.run()
    before = loaded.snapshots("bronze", "silver")
    assert "TABLE_NOT_RESETTABLE" in loaded.refused("run", "--full-refresh", "bronze")
    loaded.run()
    assert loaded.snapshots("bronze", "silver") == before


def test_a_full_refresh_that_would_lose_an_overwritten_version_needs_force(project):
    for text in (sales("1,north,10"), sales("2,north,5")):
        medallion(project).drop("input/a.csv", text)
        project.run()
    assert "--force" in project.refused("run", "--full-refresh-all")
    assert project.column("bronze", "id") == [1, 2]
    project.run("--full-refresh-all", "--force")
    assert project.column("bronze", "id") == [2]


def test_a_full_refresh_reads_earlier_versions_from_a_versioned_bucket(cloud):
    medallion(cloud).keep_versions()
    for text in (sales("1,north,10"), sales("2,north,5")):
        cloud.drop("input/a.csv", text)
        cloud.run()
    cloud.run("--full-refresh-all")
    assert cloud.column("bronze", "id") == [1, 2]
