"""A snapshot lists the files that it removes, and none of them is ever live again."""

import pytest

from harness.manifests import net_rows, revived_paths
from harness.pipelines import medallion, sales
from harness.readers import duckdb_rows


def assert_sound(project, ids):
    assert project.column("bronze", "id") == project.column("silver", "id") == ids
    for name in ("bronze", "silver", "gold"):
        table = project.table(name)
        assert revived_paths(table) == set(), name
        assert net_rows(table) == len(duckdb_rows(table)), name


@pytest.mark.parametrize(("files", "compacted"), [(3, False), (9, True)], ids=["as loaded", "compacted"])
def test_no_rebuild_revives_a_path_or_removes_one_unlisted(local, files, compacted):
    medallion(local, onOverwrite="replace")
    for id in range(files):
        local.drop(f"input/{id}.csv", sales(f"{id},north,1"))
    local.run()
    assert len(list(local.table("bronze").scan().plan_files())) == (1 if compacted else files)
    untouched = list(range(2, files))

    local.sluice("unload", "0.csv")
    assert_sound(local, [1, *untouched])
    local.drop("input/1.csv", sales("100,south,1"))
    local.run()
    assert_sound(local, [*untouched, 100])
    local.run("--full-refresh-all")
    assert_sound(local, [*untouched, 100])
    local.sluice("unload", "1.csv")
    assert_sound(local, untouched)
