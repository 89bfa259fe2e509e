"""Edits to a streaming table that cannot apply to new rows only, and so wait for a full refresh."""

import json

import pytest

from harness.pipelines import PYTHON_IMPORTS, bronze, sales

SINK = """
dp.create_sink("{name}", "json", {{"path": "s3://__BUCKET__/__PREFIX__/exports/"}})

@dp.append_flow(target="{name}")
def export():
    return spark.readStream.table("bronze").select("id")
"""


def table(columns, declared=""):
    return f"CREATE STREAMING TABLE t {declared} AS SELECT {columns} FROM STREAM bronze;"


def loaded(project, **definitions):
    project.define(bronze_sql=bronze(), **definitions)
    project.drop("input/a.csv", sales("1,north,10", "2,,5"))
    project.run()
    return project


EDITS = {
    "column": (
        table("id, amount"),
        table("id, amount AS paid"),
        "COLUMN_RENAMED",
        [(1, "10"), (2, "5"), (3, "5")],
    ),
    "struct field": (
        table("id, named_struct('n', id, 'amount', amount) AS sale"),
        table("id, named_struct('n', id, 'paid', amount) AS sale"),
        "COLUMN_RENAMED",
        [(id, {"n": id, "paid": paid}) for id, paid in [(1, "10"), (2, "5"), (3, "5")]],
    ),
    "distinct": (table("amount"), table("DISTINCT amount"), "STATE_SCHEMA_NOT_COMPATIBLE", [("10",), ("5",)]),
    "drop rule": (
        table("id"),
        table("id", "(CONSTRAINT odd EXPECT (id % 2 = 1) ON VIOLATION DROP ROW)"),
        "EXPECTATION_ADDED",
        [(1,), (3,)],
    ),
    "not null": (
        table("id, region", "(id INT, region STRING)"),
        table("id, coalesce(region, 'none') AS region", "(id INT, region STRING NOT NULL)"),
        "NOT_NULL_CONSTRAINT_VIOLATION",
        [(1, "north"), (2, "none"), (3, "east")],
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_that_earlier_rows_would_belie_is_refused_until_a_full_refresh(local, edit):
    before, after, condition, wanted = EDITS[edit]
    rows = loaded(local, t_sql=before).rows("t")
    local.define(t_sql=after)
    local.drop("input/b.csv", sales("3,east,5"))
    effects = {entry["name"]: entry["effect"] for entry in json.loads(local.call("plan", "--json").stdout)}
    assert effects["t"] == "needs_full_refresh"
    for _ in range(2):
        errors = local.refused("run")
        assert condition in errors and "--full-refresh" in errors
    assert local.rows("t") == rows
    assert local.column("bronze", "id") == [1, 2, 3]
    assert "t_rejected" not in local.tables() or local.rows("t_rejected") == []

    local.run("--full-refresh", "t")
    assert local.rows("t") == wanted
    if edit == "drop rule":
        assert local.column("t_rejected", "id") == [2]


def test_a_column_may_be_removed_in_one_edit_and_another_added_in_the_next(local):
    loaded(local, t_sql=table("id, amount"))
    for id, columns in ((3, "id"), (4, "id, amount AS paid")):
        local.define(t_sql=table(columns))
        local.drop(f"input/{id}.csv", sales(f"{id},east,7"))
        local.run()
    assert local.rows("t", "id", "amount", "paid") == [(1, "10", None), (2, "5", None), (3, None, None), (4, None, "7")]


def test_a_renamed_sink_writes_nothing_until_a_full_refresh_takes_its_folder_over(local):
    before = loaded(local, sink_py=PYTHON_IMPORTS + SINK.format(name="outbox")).stored("exports")
    local.define(sink_py=PYTHON_IMPORTS + SINK.format(name="feed"))
    local.drop("input/b.csv", sales("3,east,5"))
    assert "SINK_RENAMED" in local.refused("run")
    assert local.stored("exports") == before
    local.run("--full-refresh", "feed")
    lines = b"".join(local.stored("exports").values()).splitlines()
    assert sorted(json.loads(line)["id"] for line in lines) == [1, 2, 3]
