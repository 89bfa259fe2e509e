"""`sluice test`."""

import json

import pytest

from harness.pipelines import PYTHON_IMPORTS, bronze, medallion, sales
from harness.project import SPEC

FILES = {"input/a.csv": sales("1,north,10", "2,north,5", "3,,7")}
BAD = {"input/bad.csv": sales("4,north,ten")}


def write_test(project, *steps, name="sales"):
    project.write({f"tests/{name}.yml": "\n---\n".join(json.dumps(step) for step in steps)})


def failure(project, *steps):
    """The lines that a failing test prints, with single spaces."""
    write_test(project, *steps)
    done = project.call("test")
    assert done.returncode == 1 and "0 tests passed, 1 failed" in done.stderr, done.stderr
    return [" ".join(line.split()) for line in done.stdout.splitlines()]


def test_rows_match_in_any_order_on_the_named_columns_step_by_step(local):
    first = {"gold": [{"region": None, "total": 7}, {"region": "north", "total": 15}]}
    second = {"files": {"input/b.csv": sales("4,north,1")}, "rows": {"gold": [{"TOTAL": 16}, {"TOTAL": 7}]}}
    write_test(medallion(local), {"rows": {"gold": []}}, {"files": FILES, "rows": first}, second)
    assert local.sluice("test").stdout.split() == ["ok", "sales"]


def test_a_difference_shows_missing_and_unwanted_rows_and_counts_repeats(local):
    rows = {"silver": [{"region": "north"}, {"region": "null"}]}
    assert failure(medallion(local), {"files": FILES, "rows": rows}) == [
        "FAILED sales",
        "silver: wanted 2 rows, found 3",
        "region",
        "+ unwanted null",
        "+ unwanted north",
        '- missing "null"',
    ]


def test_the_quarantine_must_be_the_wanted_one(local):
    for condition in (None, "CAST_INVALID_INPUT"):
        write_test(medallion(local), {"files": BAD, "quarantined": {"input/bad.csv": condition}})
        local.sluice("test")
    lines = failure(local, {"files": BAD | FILES, "quarantined": {"input/bad.csv": "CAST", "input/a.csv": None}})
    assert {"input/bad.csv: quarantined, but not for CAST", "input/a.csv: not quarantined"} < set(lines)
    lines = failure(local, {"files": BAD, "rows": {"gold": []}})
    assert "input/bad.csv: quarantined, which the test does not want" in lines


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "checks nothing"),
        ("rows: [", "INVALID_TEST"),
        ("row: {gold: []}", "unknown field `row`"),
        ("rows: {gold: [{total: 1}], gold: []}", "duplicate"),
        ("rows: {gold: [{total: 1}, {region: a}]}", "row 2 of gold"),
        ("rows: {gold: [{totl: 1}]}", "Did you mean `total`?"),
        ("rows: {glod: []}", "Did you mean `gold`?"),
        ("{files: {inptu/a.csv: x}, rows: {gold: []}}", "inptu/a.csv: no source reads this file"),
    ],
)
def test_a_slip_in_a_test_fails_it(local, text, words):
    medallion(local).write({"tests/sales.yml": text})
    done = local.call("test")
    assert done.returncode == 1 and words in done.stdout, done.stdout


def test_tests_are_chosen_by_name_and_share_nothing(local):
    assert "TEST_NOT_FOUND" in medallion(local).refused("test")
    write_test(local, {"files": FILES, "rows": {"gold": []}}, name="bad")
    write_test(local, {"rows": {"gold": []}}, name="good")
    assert "1 test passed, 1 failed" in local.refused("test")
    assert local.sluice("test", "good").stdout == local.sluice("test", "tests/good.yml").stdout == "ok      good\n"
    assert "Did you mean `good`?" in local.refused("test", "god")


def test_a_test_reads_and_writes_nothing_real(local, tmp_path):
    """The environment's AWS endpoint refuses, so any call to it would fail the test."""
    paths = [
        f"{tmp_path}/real/",
        "s3://shop/in/",
        "../real/",
        "s3://__BUCKET__/__PREFIX__/input/",
        "s3://shop/../../x/",
    ]
    code = f"""
dp.create_streaming_table("lines")
for at, path in enumerate({paths[:2] + paths[3:]}):
    dp.append_flow(target="lines", name=f"f{{at}}")(lambda path=path: spark.readStream.schema("id INT").csv(path))
dp.create_sink("out", "json", {{"path": "{tmp_path}/out"}})
dp.append_flow(target="out", name="export")(lambda: spark.readStream.table("lines"))
"""
    local.define(all_py=PYTHON_IMPORTS + code)
    spec = SPEC.replace("s3://__BUCKET__/__PREFIX__/state/", "s3://shop/state/")
    local.write({"spark-pipeline.yml": spec, "../real/z.csv": "99\n", "input/z.csv": "99\n"})
    files = {f"{path}{at}.csv": f"{at}\n" for at, path in enumerate(paths)}
    write_test(local, {"files": files, "rows": {"lines": [{"id": at} for at in range(len(paths))]}})
    before, scratch = set(tmp_path.rglob("*")), tmp_path / "scratch"
    scratch.mkdir()
    settings = {"SLUICE_BUCKET": "shop", "SLUICE_CHECKPOINT_TABLE": "shop", "TMPDIR": str(scratch)}
    done = local.call("test", "--stack", "shop", env=settings)
    assert done.stdout == "ok      sales\n", done.stderr
    assert set(tmp_path.rglob("*")) == before | {scratch}


def test_an_outside_table_and_a_project_in_s3_are_refused(local):
    local.define(bronze_sql=bronze(), view_sql="CREATE MATERIALIZED VIEW v AS SELECT * FROM crm.people;")
    assert "A test has only the tables that the project defines." in failure(local, {"rows": {"v": []}})
    assert "a project in S3" in local.refused("test", "--spec", "s3://shop/project/")
