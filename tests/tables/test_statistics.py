"""A table's statistics let readers skip files, and never hide a row."""

import itertools
import json
import operator
from pathlib import Path

from pyiceberg import expressions

from harness.pipelines import bronze
from harness.readers import duckdb_connection

TYPES = {"id": "INT", "word": "STRING", "ratio": "DOUBLE", "price": "DECIMAL(22, 2)", "seen": "TIMESTAMP"}
LONG, LAST = "x" * 100, "\U0010ffff" * 40
# Files of values whose bounds are easy to get wrong.
AWKWARD = [
    [f"1,{LONG}a,NaN,-0.01,2026-01-01 00:00:00.000001", f"2,{LONG}b,1.5,-1.29,2026-01-01 00:00:00.000999"],
    [f"3,{LAST},NaN,-99999999999999999999.99,1969-12-31 23:59:59.999999", "4,,,,"],
    [f"5,x{'é' * 60},-1e300,-1.28,1969-12-31 23:59:59.000001", "6,a,-0.0,1.28,9999-12-31 23:59:59.999999"],
    [f"7,{'y' * 15}{LAST},0.0,0.00,1970-01-01 00:00:00", "8,b,1e300,327.68,1970-01-01 00:00:00.000001"],
]
COMPARISONS = [
    ("=", operator.eq, expressions.EqualTo),
    ("<=", operator.le, expressions.LessThanOrEqual),
    (">=", operator.ge, expressions.GreaterThanOrEqual),
]


def load_awkward(project):
    project.define(bronze_sql=bronze(schema=", ".join(map(" ".join, TYPES.items())), header="false"))
    for number, rows in enumerate(AWKWARD):
        project.drop(f"input/{number}.csv", "\n".join(rows))
    project.run()


def query(project, sql):
    return json.loads(project.sluice("query", sql, "--format", "json").stdout)


def assert_filters_hide_nothing(table):
    rows = table.scan().to_arrow().to_pylist()
    assert len(rows) == 8

    def check(row_filter, wanted):
        found = table.scan(row_filter).to_arrow()["id"].to_pylist()
        assert sorted(found) == sorted(row["id"] for row in wanted), row_filter

    check(expressions.IsNaN("ratio"), [row for row in rows if row["id"] in (1, 3)])
    with duckdb_connection() as duckdb:
        scan = f"iceberg_scan('{table.metadata_location}')"
        duckdb.execute(f"CREATE TABLE whole AS FROM {scan}")
        for column in ("word", "ratio", "price", "seen"):
            known = [row for row in rows if row[column] is not None]
            check(expressions.IsNull(column), [row for row in rows if row[column] is None])
            values = [row[column] for row in known if row[column] == row[column]]
            for value, (sign, holds, expression) in itertools.product(values, COMPARISONS):
                check(expression(column, value), [row for row in known if holds(row[column], value)])
                query = f"SELECT id FROM {{}} WHERE {column} {sign} ? ORDER BY id"
                filtered, full = (duckdb.execute(query.format(of), [value]).fetchall() for of in (scan, "whole"))
                assert filtered == full, (column, sign, value)


def test_filtered_scans_equal_full_scans_before_and_after_compaction(local):
    load_awkward(local)
    assert_filters_hide_nothing(local.table("bronze"))
    local.sluice("maintain")
    assert len(list(local.table("bronze").scan().plan_files())) == 1
    assert_filters_hide_nothing(local.table("bronze"))


def test_a_filtered_scan_finds_the_partition_of_nan(local):
    view = "SELECT id, CAST(ratio AS DOUBLE) AS ratio FROM VALUES (1, 'NaN'), (2, '0.1'), (3, '-1.5') AS t(id, ratio)"
    local.define(view_sql=f"CREATE MATERIALIZED VIEW ratios PARTITIONED BY (ratio) AS {view};")
    local.run()
    table = local.table("ratios")
    assert table.scan(row_filter="ratio < 0").to_arrow()["id"].to_pylist() == [3]
    with duckdb_connection() as connection:
        found = connection.execute("SELECT id FROM iceberg_scan(?) WHERE ratio > 1", [table.metadata_location])
        assert found.fetchall() == [(1,)]
    assert query(local, "SELECT id FROM ratios WHERE ratio > 1") == [{"id": 1}]


def test_sluice_finds_the_same_rows_when_it_skips_files(local):
    load_awkward(local)
    cells = [cell for rows in AWKWARD for row in rows for cell in zip(TYPES, row.split(","), strict=True) if cell[1]]
    conditions = [f"{name} {sign} CAST('{text}' AS {TYPES[name]})" for name, text in cells for sign, *_ in COMPARISONS]

    def found(form):
        parts = (f"SELECT {at} AS at, id FROM bronze WHERE {form.format(test)}" for at, test in enumerate(conditions))
        return query(local, " UNION ALL ".join(parts))

    # No file is skipped for a condition inside a function.
    whole = found("coalesce({}, false)")
    assert {row["at"] for row in whole} == set(range(len(conditions)))
    assert found("{}") == whole


def test_a_view_does_not_open_the_files_that_its_filter_rules_out(local):
    load_awkward(local)
    (task,) = local.table("bronze").scan("id = 1").plan_files()
    Path(task.file.file_path.removeprefix("file://")).unlink()
    local.define(late_sql="CREATE MATERIALIZED VIEW late AS SELECT id FROM bronze WHERE id > 6;")
    local.run("--refresh", "late")
    assert sorted(local.column("late", "id")) == [7, 8]
    assert ".parquet" in local.refused("query", "SELECT id FROM bronze WHERE id > 1")
