"""Commands, output formats and exit codes."""

import csv
import io
import json

import pyarrow.parquet as pq
import pytest

from harness.pipelines import medallion, sales
from harness.project import summary_line

QUERY = "SELECT id, region FROM silver ORDER BY id"
ANSWER = [{"id": 1, "region": 'north, "upper"'}, {"id": 2, "region": None}]


@pytest.fixture
def loaded(local):
    medallion(local).drop("input/a.csv", sales('1,"north, ""upper""",10', "2,,5"))
    local.run()
    return local


def test_a_run_prints_its_summary_on_stderr_only(local):
    medallion(local).drop("input/a.csv", sales("1,north,10", "2,north,5"))
    done = local.sluice("run")
    assert done.stdout == ""
    assert "+2 rows" in summary_line(done.stderr, "bronze")
    again = local.run()
    assert all("unchanged" in summary_line(again, name) for name in ("bronze", "silver", "gold"))


def test_tables_lists_nothing_before_the_first_run_and_then_every_table(project):
    assert medallion(project).tables() == {}
    project.drop("input/a.csv", sales("1,north,10", "2,north,5"))
    project.run()
    assert {name: (table["kind"], table["rows"]) for name, table in project.tables().items()} == {
        "bronze": ("streaming_table", 2),
        "silver": ("streaming_table", 2),
        "gold": ("materialized_view", 1),
    }
    assert "silver" in project.sluice("tables").stdout
    assert json.loads(project.sluice("query", "SELECT total FROM gold", "--format", "json").stdout) == [{"total": 15}]


def test_every_table_is_created_even_with_no_input(project):
    medallion(project).run()
    assert [project.rows(name) for name in ("bronze", "silver", "gold")] == [[], [], []]


def test_query_prints_a_table_by_default(loaded):
    printed = loaded.sluice("query", QUERY).stdout
    assert "region" in printed and 'north, "upper"' in printed
    assert loaded.sluice("query", QUERY, "--format", "table").stdout == printed


def test_query_prints_csv(loaded):
    printed = loaded.sluice("query", QUERY, "--format", "csv").stdout
    assert list(csv.reader(io.StringIO(printed))) == [["id", "region"], ["1", 'north, "upper"'], ["2", ""]]
    printed = loaded.sluice("query", "SELECT '' AS empty, CAST(NULL AS STRING) AS absent", "--format", "csv").stdout
    assert printed == 'empty,absent\n"",\n'


def test_query_prints_json(loaded):
    assert json.loads(loaded.sluice("query", QUERY, "--format", "json").stdout) == ANSWER
    assert json.loads(loaded.sluice("query", "SELECT * FROM silver WHERE id > 9", "--format", "json").stdout) == []


def test_query_writes_to_a_file(loaded, tmp_path):
    for kind in ("parquet", "json"):
        assert loaded.sluice("query", QUERY, "--format", kind, "--output", tmp_path / kind).stdout == ""
    assert pq.read_table(tmp_path / "parquet").to_pylist() == json.loads((tmp_path / "json").read_text()) == ANSWER


def test_a_failing_query_names_its_condition_and_prints_no_result(loaded):
    done = loaded.call("query", "SELECT CAST(region AS INT) FROM silver")
    assert (done.returncode, done.stdout) == (1, "")
    assert "error[CAST_INVALID_INPUT]" in done.stderr


@pytest.mark.parametrize("args", ["frobnicate", "run --no-such-flag", "query", "query 1 --format xml", "dismiss"])
def test_wrong_usage_exits_2(local, args):
    done = medallion(local).call(*args.split())
    assert (done.returncode, done.stdout) == (2, "")


def test_flags_bind_the_placeholders_as_the_environment_does(cloud):
    medallion(cloud).drop("input/a.csv", sales("1,north,10"))
    flags = [f"--{name}={cloud.settings.pop(f'SLUICE_{name.upper()}')}" for name in ("bucket", "prefix", "database")]
    cloud.run(*flags)
    assert cloud.rows("gold") == [("north", 10)]


def test_a_missing_glue_database_is_named(cloud):
    assert "no_such_database" in medallion(cloud).refused("run", "--database", "no_such_database")
