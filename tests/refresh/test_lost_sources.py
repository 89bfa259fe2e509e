"""A refresh does not give up rows whose source is gone, unread or failing, unless it is told to."""

import shutil

import pytest

from harness.pipelines import bronze, medallion, read_files, sales

TYPED = bronze().replace("SELECT *", "SELECT id, region, CAST(amount AS INT) AS amount")
DIRECT = f"CREATE MATERIALIZED VIEW direct AS SELECT id FROM {read_files()};"


def merged(**tables):
    flow = "CREATE FLOW {} AS INSERT INTO merged BY NAME SELECT id FROM STREAM {};"
    return "CREATE STREAMING TABLE merged;" + "".join(flow.format(*pair) for pair in tables.items())


def test_an_archived_file_stops_a_full_refresh_before_it_starts(cloud):
    medallion(cloud).drop("input/a.csv", text := sales("1,north,10"))
    cloud.run()
    cloud.archive("input/a.csv", text)
    errors = cloud.refused("run", "--full-refresh-all")
    assert "LOADED_VERSION_LOST" in errors and "archived" in errors
    cloud.drop("input/b.csv", sales("2,south,5"))
    cloud.run()
    assert cloud.column("silver", "id") == [1, 2]


def test_a_file_that_no_flow_reads_any_more_stops_a_full_refresh(local):
    medallion(local).drop("input/a.csv", sales("1,north,10"))
    local.drop("input/b.csv", sales("2,south,5"))
    local.run()
    local.define(bronze_sql=bronze("input/b*.csv"))
    errors = local.refused("run", "--full-refresh-all")
    assert "LOADED_VERSION_LOST" in errors and "a.csv" in errors
    assert local.column("silver", "id") == [1, 2]
    local.run("--full-refresh-all", "--force")
    assert local.column("silver", "id") == [2]


def test_a_removed_flow_stops_a_full_refresh_but_a_renamed_one_does_not(local):
    other = bronze("other/").replace("bronze", "other")
    local.define(bronze_sql=bronze(), other_sql=other, merged_sql=merged(a="bronze", b="other"))
    local.drop("input/a.csv", sales("1,north,10"))
    local.drop("other/b.csv", sales("2,south,5"))
    local.run()
    local.define(merged_sql=merged(a="bronze", renamed="other"))
    local.run("--full-refresh", "merged")
    local.define(merged_sql=merged(a="bronze"))
    assert "REBUILD_MAY_LOSE_ROWS" in local.refused("run", "--full-refresh", "merged")
    assert local.column("merged", "id") == [1, 2]
    local.run("--full-refresh", "merged", "--force")
    assert local.column("merged", "id") == [1]


@pytest.mark.parametrize(
    ("way_out", "wanted"),
    [
        (lambda project: project.define(bronze_sql=bronze()), [(1, "10"), (2, "n/a"), (3, "7")]),
        (lambda project: project.sluice("dismiss", "a.csv"), [(3, 7)]),
        # It may report the file once more.
        (lambda project: project.call("run", "--full-refresh", "bronze", "--force"), [(3, 7)]),
    ],
    ids=["edit taken back", "dismissed", "forced"],
)
def test_a_loaded_file_that_fails_in_a_full_refresh_keeps_the_last_good_rows(local, way_out, wanted):
    local.define(bronze_sql=bronze())
    local.drop("input/a.csv", sales("1,north,10", "2,south,n/a"))
    local.drop("input/b.csv", sales("3,east,7"))
    local.run()
    before = local.rows("bronze")
    local.define(bronze_sql=TYPED)
    for flags in (["--full-refresh", "bronze"], [], []):
        assert "a.csv" in local.refused("run", *flags)
        assert local.rows("bronze") == before
    way_out(local)
    local.run()
    assert local.rows("bronze", "id", "amount") == wanted


def test_a_view_keeps_its_rows_while_its_folder_is_missing_and_is_emptied_by_an_empty_one(local):
    local.define(direct_sql=DIRECT)
    local.drop("input/a.csv", sales("1,north,10"))
    local.run()
    shutil.rmtree(local.root / "input")
    for flags in ([], ["--full-refresh-all"]):
        assert "PATH_NOT_FOUND" in local.refused("run", *flags)
        assert local.rows("direct") == [(1,)]
    (local.root / "input").mkdir()
    local.run()
    assert local.rows("direct") == []


def test_a_view_keeps_its_rows_while_its_prefix_has_no_object(cloud):
    cloud.define(direct_sql=DIRECT)
    cloud.drop("input/a.csv", sales("1,north,10"))
    cloud.run()
    cloud.remove("input/a.csv")
    assert "PATH_NOT_FOUND" in cloud.refused("run")
    assert cloud.rows("direct") == [(1,)]
