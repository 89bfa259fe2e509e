"""`plan`, `status`, `history`, `--stack`, and manners in a terminal."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import boto3
import pytest

from harness.paths import binary
from harness.pipelines import GOLD, SILVER, medallion, sales
from harness.project import summary_line


def report(project, *args):
    return json.loads(project.call(*args, "--json").stdout)


def by_name(entries, field):
    return {entry["name"]: entry[field] for entry in entries}


def loaded(project):
    medallion(project).drop("input/a.csv", sales("1,north,10", "2,north,5"))
    project.run()
    return project


def in_terminal(project, *args, **settings):
    reader, writer = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **settings}
    with subprocess.Popen([binary("sluice"), *args], cwd=project.root, env=env, stdout=writer, stderr=writer):
        os.close(writer)
        shown = b""
        # Linux reports the end of a terminal's output as an error.
        with suppress(OSError):
            while chunk := os.read(reader, 4096):
                shown += chunk
    os.close(reader)
    return shown.decode()


def test_plan_tells_what_an_edit_does_and_writes_nothing(local):
    assert set(by_name(report(medallion(local), "plan"), "effect").values()) == {"new"}
    assert not (local.root / "state").exists()
    before = loaded(local).stored("state")
    local.define(silver_sql=SILVER.replace("SELECT id,", "SELECT id, 1 AS one,"), gold_sql=GOLD.replace("sum", "max"))
    plan = report(local, "plan")
    assert by_name(plan, "effect") == {"bronze": "unchanged", "silver": "new_rows_only", "gold": "recomputed"}
    assert by_name(plan, "columns")["silver"] == [{"name": "one", "from": None, "to": "INT"}]
    local.define(silver_sql=SILVER.replace("AS INT", "AS DOUBLE"))
    done = local.call("plan")
    assert done.returncode == 1 and "needs full refresh" in done.stdout and "~ amount INT -> DOUBLE" in done.stdout
    assert local.stored("state") == before


def test_status_shows_rows_backlog_and_the_last_error_until_it_is_mended(project):
    loaded(project).drop("input/b.csv", sales("3,south,1"))
    project.run("--refresh", "bronze")
    status = report(project, "status")
    assert by_name(status, "rows") == {"bronze": 3, "silver": 2, "gold": 1}
    assert by_name(status, "rows_behind") == {"bronze": 0, "silver": 1, "gold": 0}
    project.define(gold_sql=GOLD.replace("sum(amount)", "sum(CAST(region AS INT))"))
    project.refused("run")
    assert "CAST_INVALID_INPUT" in by_name(report(project, "status"), "last_error")["gold"]["message"]
    assert "gold failed at" in project.sluice("status").stdout
    medallion(project).run()
    assert project.sluice("status").stdout.count("current") == 3


def test_status_counts_broken_expectations(local):
    medallion(local).define(silver_sql=SILVER.replace("silver", "silver (CONSTRAINT big EXPECT (amount > 5))"))
    local.drop("input/a.csv", sales("1,north,10", "2,north,5"))
    local.run()
    assert by_name(report(local, "status"), "violations")["silver"] == {"big": 1}


def test_history_lists_the_runs_that_did_something_newest_first(project):
    loaded(project).run()
    project.drop("input/bad.csv", sales("3,south,ten"))
    project.refused("run")
    runs = report(project, "history")
    assert [(run["ok"], run["quarantined"]) for run in runs] == [(False, 1), (True, 0)]
    assert by_name(runs[1]["datasets"], "added")["bronze"] == 2
    assert report(project, "history", "--limit", "1") == runs[:1]


def create_stack(cloud):
    """Leaves the stack's outputs as the only settings, and returns its name."""
    bucket = cloud.bucket
    outputs = {"Bucket": bucket, "Prefix": "orders", "Database": cloud.database, "CheckpointTable": bucket}
    template = {
        "Resources": {"Queue": {"Type": "AWS::SQS::Queue"}},
        "Outputs": {name: {"Value": value} for name, value in {**outputs, "RefreshFunction": "refresh"}.items()},
    }
    stacks = boto3.client("cloudformation", endpoint_url=cloud.aws.endpoint)
    stacks.create_stack(StackName=bucket, TemplateBody=json.dumps(template))
    cloud.settings = {"AWS_ENDPOINT_URL": cloud.aws.endpoint}
    return bucket


def test_a_run_on_a_stack_works_in_its_function_and_needs_no_project(cloud, tmp_path):
    functions = medallion(cloud).deploy()
    cloud.drop("input/a.csv", sales("1,north,10"))
    run = ["run", "--stack", create_stack(cloud)]
    how = {"cwd": tmp_path, "env": {"AWS_ENDPOINT_URL_LAMBDA": functions.endpoint}}
    assert "+1 row" in summary_line(cloud.sluice(*run, **how).stderr, "bronze")
    assert cloud.rows("gold") == [("north", 10)]
    cloud.drop("input/b.csv", sales("2,north,ten"))
    assert "CAST_INVALID_INPUT" in cloud.refused(*run, **how)
    assert "Did you mean `gold`" in cloud.refused(*run, "--refresh", "gould", **how)


def test_a_stacks_outputs_bind_the_project(cloud):
    bucket = create_stack(loaded(cloud))
    assert by_name(report(cloud, "status", "--stack", bucket), "rows") == {"bronze": 2, "silver": 2, "gold": 1}
    assert "no-such-stack" in cloud.refused("status", "--stack", "no-such-stack")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_need_no_project(local, tmp_path, shell):
    script = local.sluice("completions", shell, cwd=tmp_path).stdout
    assert "watch" in script and "full-refresh-all" in script


@pytest.mark.parametrize("args", [["status"], ["graph"], ["completions", "bash"], ["query", "SELECT 1"]])
def test_a_closed_pipe_ends_quietly(local, args):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([binary("sluice"), *args], cwd=medallion(local).root, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_colour_is_for_a_terminal_without_no_color(local):
    assert "\x1b[1;31merror[" in in_terminal(local, "dry-run")
    assert in_terminal(local, "dry-run", NO_COLOR="1").startswith("error[")
    assert local.refused("dry-run").startswith("error[")


def test_a_long_load_shows_a_bar_in_a_terminal_and_one_line_elsewhere(local):
    for number in range(100):
        medallion(local).drop(f"input/{number}.csv", sales(f"{number},north,1"))
    assert "/100" in in_terminal(local, "run")
    plain = local.run("--full-refresh-all")
    assert plain.count("Loading 100 files\n") == 1 and "\x1b" not in plain


def test_plan_foresees_a_view_that_is_recomputed_for_its_layout_or_the_clock(local):
    medallion(local).define(now_sql="CREATE MATERIALIZED VIEW today AS SELECT current_date() AS day;")
    loaded(local).define(gold_sql=GOLD.replace(" AS SELECT", " PARTITIONED BY (region) AS SELECT"))
    effects = by_name(report(local, "plan"), "effect")
    assert effects == {"bronze": "unchanged", "silver": "unchanged", "gold": "recomputed", "today": "recomputed"}


def test_status_shows_a_view_whose_table_was_rebuilt_as_out_of_date(local):
    loaded(local).run("--full-refresh", "silver")
    assert by_name(report(local, "status"), "stale") == {"bronze": False, "silver": False, "gold": True}
    assert "out of date" in local.sluice("status").stdout
    local.run()
    assert local.sluice("status").stdout.count("current") == 3
