"""A file is its key and its content: repeats, overwrites, and what `sluice files` tells."""

import datetime as dt

from harness.pipelines import medallion, sales

MONDAY, TUESDAY = sales("1,north,10"), sales("2,north,5", "3,south,1")


def overwritten(project, **options):
    medallion(project, **options).drop("input/a.csv", MONDAY)
    project.run()
    project.drop("input/a.csv", TUESDAY)
    return project


def test_the_same_bytes_again_change_nothing_but_another_key_loads(project):
    medallion(project).drop("input/a.csv", MONDAY)
    project.run()
    before = project.snapshots("bronze", "silver", "gold")
    project.drop("input/a.csv", MONDAY)
    project.run()
    assert project.snapshots("bronze", "silver", "gold") == before
    project.drop("input/b.csv", MONDAY)
    project.run()
    assert project.column("bronze", "id") == [1, 1]


def test_on_overwrite_append_adds_new_bytes_with_a_notice(project):
    summary = overwritten(project, onOverwrite="append").run()
    assert project.column("bronze", "id") == [1, 2, 3]
    notices = {file["rows"]: file["notices"] for file in project.files("a.csv")}
    assert notices[1] == [] and notices[2][0] in summary
    project.drop("input/a.csv", MONDAY)
    project.run()
    assert project.column("bronze", "id") == [1, 2, 3]


def test_on_overwrite_ignore_keeps_the_first_version(project):
    overwritten(project, onOverwrite="ignore").run()
    assert project.column("bronze", "id") == [1]


def test_on_overwrite_reject_quarantines_the_second_version(project):
    assert "a.csv" in overwritten(project, onOverwrite="reject").refused("run")
    assert project.column("bronze", "id") == [1]
    assert [file["location"] for file in project.files("--quarantined")] == [project.location("input/a.csv")]


def test_files_tells_whether_a_file_landed_when_and_with_how_many_rows(project):
    medallion(project).drop("input/a.csv", MONDAY)
    project.drop("input/data.csv", TUESDAY)
    project.run()
    assert len(project.files()) == 2
    location = project.location("input/a.csv")
    (file,) = project.files("a.csv")
    assert project.files("input/a.csv") == project.files(location) == [file]
    landed = dt.datetime.fromisoformat(file.pop("time"))
    assert abs(dt.datetime.now(dt.timezone.utc) - landed) < dt.timedelta(minutes=5)
    wanted = {"location": location, "flow": "bronze", "status": "loaded", "rows": 1, "notices": [], "reason": None}
    assert wanted.items() <= file.items()
    assert project.files("never.csv") == project.files("--quarantined") == []
    assert location in project.sluice("files").stdout


def test_notices_are_shown_and_kept(local):
    medallion(local).drop("input/extra.csv", "id,region,amount,courier\n1,north,10,dhl\n")
    local.drop("input/missing.csv", "id,amount\n2,5\n")
    local.drop("input/short.csv", sales("3,south"))
    summary = local.run()
    notices = {name: local.files(f"{name}.csv")[0]["notices"] for name in ("extra", "missing", "short")}
    assert all(len(kept) == 1 and kept[0] in summary for kept in notices.values()), (notices, summary)
    assert "courier" in notices["extra"][0] and "region" in notices["missing"][0]
