"""CSV beyond the conformance cases: explicit options, limits, and seeded random files."""

import csv
import gzip
import io
import random

import pytest

from harness.pipelines import bronze, medallion, read_files, sales
from harness.project import Project
from harness.readers import in_order

PIECES = ["a", "Zoë", "山", "😀", " x ", ",", ";", "|", "\t", '"', "'", "\n", "\\n", "0"]


def random_file(rng, number):
    """Some rows, and those rows in a random dialect."""

    def text():
        return f"<{''.join(rng.choices(PIECES, k=rng.randrange(6)))}>" if rng.random() < 0.9 else None

    # A few files are long enough to cross the reader's buffers.
    rows = [(number * 10_000 + row, text(), text()) for row in range(rng.choice([1, 5, 20, 20, 4000]))]
    order = rng.sample(range(3), 3)
    writer = csv.writer(
        buffer := io.StringIO(),
        delimiter=rng.choice(",;|\t"),
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    writer.writerows([row[column] for column in order] for row in [("id", "region", "amount"), *rows])
    return rows, buffer.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


def test_any_table_in_any_dialect_comes_back_the_same_alone_or_in_a_batch(local, tmp_path):
    rng = random.Random(1)
    files = [random_file(rng, number) for number in range(24)]
    local.define(bronze_sql=bronze())
    for number, (_, data) in enumerate(files):
        local.drop(f"input/{number}.csv", data)
    local.run()
    assert local.rows("bronze") == in_order(row for rows, _ in files for row in rows)

    for number, (rows, data) in enumerate(files[:3]):
        alone = Project(tmp_path / f"alone-{number}")
        alone.define(bronze_sql=bronze())
        alone.drop("input/a.csv", data)
        alone.run()
        assert alone.rows("bronze") == rows


@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
def test_arbitrary_bytes_are_loaded_or_quarantined(local, kind):
    rng = random.Random(2)
    starts = [b"", sales("1,north,10").encode(), b'{"id": 1, "region": [', b"PAR1", b"\xff\xfe", b"\x1f\x8b\x08"]
    local.define(bronze_sql=bronze(format=kind, header="true" if kind == "csv" else None))
    for number in range(40):
        noise = rng.randbytes(60) if number % 2 else bytes(rng.choices(b'",\r\n\\{}[]:1a', k=60))
        local.drop(f"input/{number}{rng.choice(['', '', '.gz'])}", rng.choice(starts) + noise + rng.choice(starts))
    local.refused("run")
    files = local.files()
    assert len(files) == 40
    assert sum(file["rows"] for file in files if file["status"] == "loaded") == len(local.rows("bronze"))


@pytest.mark.parametrize("end", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_line_numbers_count_blank_lines_and_breaks_inside_quotes(local, end):
    text = sales('1,"two\nlines",1', "", *["2,north,1"] * 9000, "3,north,abc", "4,north,1")
    medallion(local).drop("input/a.csv", text.replace("\n", end))
    assert "line 9005" in local.refused("run")


@pytest.mark.parametrize(
    ("options", "text", "wanted"),
    [
        ({"mode": "PERMISSIVE"}, sales("x,north,1", "2,south,2"), [(2, "south", "2"), (None, "north", "1")]),
        ({"mode": "DROPMALFORMED"}, sales("x,north,1", "2,south,2"), [(2, "south", "2")]),
        ({"enforceSchema": "true"}, "id,amount,region\n1,10,north\n", [(1, "10", "north")]),
        ({"multiLine": "true"}, sales('1,"a\nb",2'), [(1, "a\nb", "2")]),
        ({"sep": ";"}, "id;region;amount\n1;a,b;2\n", [(1, "a,b", "2")]),
        (
            {"schema": "id INT, region STRING, amount STRING, _corrupt_record STRING"},
            sales("x,north,1", "2,south,2"),
            [(2, "south", "2", None), (None, "north", "1", "x,north,1")],
        ),
    ],
    ids=["permissive", "dropmalformed", "enforce-schema", "multi-line", "separator", "corrupt-record"],
)
def test_an_explicit_option_behaves_as_in_spark(local, options, text, wanted):
    local.define(bronze_sql=bronze(**options))
    local.drop("input/a.csv", text)
    local.run()
    assert local.rows("bronze") == wanted


def test_failfast_refuses_even_a_short_row(local):
    medallion(local, mode="FAILFAST").drop("input/a.csv", sales("1,north,1", "2,south"))
    assert "line 3" in local.refused("run")


def test_limits_are_above_anything_ordinary_and_stop_the_absurd(local):
    local.define(
        sizes_sql=f"CREATE STREAMING TABLE sizes AS SELECT id, length(region) AS n FROM STREAM {read_files()};"
    )
    local.drop("input/long.csv", sales(f"1,{'x' * 500_000},1"))
    local.drop("input/wide.csv", "id,region,amount," + ",".join(f"c{n}" for n in range(1000)) + "\n2,x,1\n")
    local.drop("input/too-wide.csv", "id,region,amount," + ",".join(f"c{n}" for n in range(500_000)) + "\n3,x,1\n")
    local.drop("input/too-long.csv.gz", gzip.compress(b"id,region,amount\n4,") + gzip.compress(b"x" * 2**20) * 4096)
    local.refused("run")
    assert local.rows("sizes") == [(1, 500_000), (2, 1)]
    refused = {file["location"] for file in local.files("--quarantined")}
    assert refused == {local.location("input/too-wide.csv"), local.location("input/too-long.csv.gz")}
