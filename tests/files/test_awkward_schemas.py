"""No file's shape stops the pipeline."""

import json
import sqlite3
from contextlib import closing

import pytest

from harness.pipelines import bronze, read_files, sales


def inferred(name):
    source = read_files(f"{name}/", format="json", header=None, schema=None)
    return f"CREATE STREAMING TABLE {name} AS SELECT * FROM STREAM {source};"


def nested(id, depth):
    return f'{{"id": {id}, "reply": ' + '{"reply": ' * depth + '"innermost"' + "}" * depth + "}\n"


@pytest.mark.parametrize("depth", [45, 150])
def test_deeply_nested_json_loads_as_a_first_file_and_as_a_later_one(local, depth):
    local.define(tables_sql=inferred("early") + inferred("late"))
    local.drop("early/a.json", nested(1, depth))
    local.drop("late/a.json", '{"id": 1}\n')
    local.run()
    for id in (2, 3):
        local.drop(f"early/{id}.json", f'{{"id": {id}}}\n')
        local.drop(f"late/{id}.json", nested(id, depth))
        local.run()
    for name, deep in (("early", [1]), ("late", [2, 3])):
        assert local.column(name, "id") == [1, 2, 3]
        assert [id for id, reply in local.rows(name, "id", "reply") if "innermost" in str(reply)] == deep


def test_a_dotted_member_loads_beside_the_nested_one_that_it_spells(local):
    local.define(logs_sql=inferred("logs"))
    for id, more in enumerate([{}, {"host": {"name": "nested"}, "host.name": "dotted"}, {}]):
        local.drop(f"logs/{id}.json", json.dumps({"id": id, **more}))
        local.run()
    assert local.column("logs", "id") == [0, 1, 2]
    row = local.sluice("query", "SELECT * FROM logs WHERE id = 1", "--format", "json").stdout
    assert "nested" in row and "dotted" in row


def test_a_stored_schema_that_is_too_deep_to_read_back_is_mended_by_the_next_run(local):
    local.define(bronze_sql=bronze(), posts_sql=inferred("posts"))
    local.drop("posts/a.json", '{"id": 1}\n')
    local.run()
    reply = "string"
    for _ in range(45):
        reply = {"struct": [{"name": "reply", "type": reply}]}
    columns = [{"name": "id", "type": "long"}, {"name": "reply", "type": reply}]
    stored = json.dumps({"v": 1, "record": {"data": columns, "partitions": []}})
    with closing(sqlite3.connect(local.root / "state/sluice.db")) as store, store:
        keys = store.execute("SELECT pk, sk FROM checkpoints WHERE pk LIKE '%#schemas' AND value LIKE '%\"long\"%'")
        (key,) = keys.fetchall()
        store.execute("UPDATE checkpoints SET value = ? WHERE pk = ? AND sk = ?", (stored, *key))

    local.drop("posts/b.json", nested(2, 45))
    local.drop("input/a.csv", sales("9,north,10"))
    local.run()
    assert (local.column("posts", "id"), local.column("bronze", "id")) == ([1, 2], [9])


def test_a_file_that_breaks_a_views_query_fails_that_view_alone(local):
    tagged = f"CREATE MATERIALIZED VIEW tagged AS SELECT *, 'x' AS tag FROM {read_files('lists/', schema=None)};"
    local.define(bronze_sql=bronze(), tagged_sql=tagged)
    local.drop("lists/a.csv", "id\n1\n")
    local.run()
    local.drop("lists/a.csv", "id,tag\n2,y\n")
    local.drop("input/a.csv", sales("9,north,10"))
    assert "COLUMN_ALREADY_EXISTS" in local.refused("run")
    assert (local.rows("tagged", "id", "tag"), local.column("bronze", "id")) == ([(1, "x")], [9])
    local.drop("lists/a.csv", "id\n2\n")
    local.run()
    assert local.rows("tagged", "id", "tag") == [(2, "x")]
