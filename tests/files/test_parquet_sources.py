"""Parquet as pandas, Athena, Redshift and older Spark write it."""

import gzip
import io
import uuid
from datetime import date, datetime, time, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.pipelines import read_files

SPARK_2 = {"org.apache.spark.version": "2.4.8"}
SPARK_3 = {"org.apache.spark.version": "3.4.1"}
LEGACY = {**SPARK_3, "org.apache.spark.legacyDateTime": "", "org.apache.spark.legacyINT96": ""}
TICKET = uuid.UUID("f47ac10b-58cc-4372-a567-0e02b2c3d479")
streams_and_views = pytest.mark.parametrize("is_stream", [True, False], ids=["stream", "view"])


def parquet(columns, marks=None, **how):
    pq.write_table(pa.table(columns, metadata=marks), buffer := io.BytesIO(), store_schema=bool(marks), **how)
    return buffer.getvalue()


def define(project, schema=None, is_stream=True):
    source = read_files(format="parquet", header=None, schema=schema)
    kind, keyword = ("STREAMING TABLE", "STREAM") if is_stream else ("MATERIALIZED VIEW", "")
    project.define(trips_sql=f"CREATE {kind} trips AS SELECT * FROM {keyword} {source};")
    return project


def load(project, name, content):
    project.drop(f"input/{name}.parquet", content)
    return project.run()


@pytest.mark.parametrize(
    ("is_stream", "how"),
    [
        (True, {"use_dictionary": False}),
        (True, {"use_dictionary": True}),
        (True, {"use_dictionary": False, "data_page_version": "2.0"}),
        (False, {"use_dictionary": False}),
    ],
    ids=["plain", "dictionary", "version-2", "view"],
)
def test_a_page_that_fails_its_checksum_refuses_the_file(local, is_stream, how):
    checked = {"compression": "none", "write_page_checksum": True, "write_statistics": False}
    sound = parquet({"port": ["Oban", "Uig"]}, **checked, **how)
    load(define(local, is_stream=is_stream), "a", sound)
    local.drop("input/b.parquet", sound.replace(b"Oban", b"Oman"))
    assert "checksum" in local.refused("run")
    assert local.column("trips", "port") == ["Oban", "Uig"]


@pytest.mark.parametrize(("marks", "day"), [(SPARK_2, 1), (LEGACY, 1), (SPARK_3, 8), (None, 8)])
@pytest.mark.parametrize("int96", [False, True], ids=["int64", "int96"])
def test_days_are_read_in_the_calendar_of_their_writer(local, marks, day, int96):
    # 1 June 1200 in the Julian calendar is 8 June in the Gregorian.
    stored = date(1200, 6, 8)
    columns = {
        "day": [stored],
        "days": [[stored]],
        "span": [{"start": stored}],
        "at": [datetime(1200, 6, 8, 9, 30, tzinfo=timezone.utc)],
        "recent": [date(2029, 5, 6)],
    }
    load(define(local), "a", parquet(columns, marks, use_deprecated_int96_timestamps=int96))
    wanted = date(1200, 6, day)
    at = datetime(1200, 6, day, 9, 30, tzinfo=timezone.utc)
    assert local.rows("trips", *columns) == [(wanted, [wanted], {"start": wanted}, at, date(2029, 5, 6))]


@pytest.mark.parametrize(
    "schema", [None, "id STRING, leg STRUCT<id: STRING>, ms STRING, us STRING, stops ARRAY<STRING>"]
)
def test_uuids_and_times_of_day_are_read_as_text(local, schema):
    ids = pa.array([TICKET.bytes], pa.uuid())
    columns = {
        "id": ids,
        "leg": pa.StructArray.from_arrays([ids], ["id"]),
        "ms": pa.array([time(6, 5, 4)], pa.time32("ms")),
        "us": pa.array([time(23, 59, 59, 123456)], pa.time64("us")),
        "stops": pa.array([[time(7, 0), None]], pa.list_(pa.time64("ns"))),
    }
    load(define(local, schema), "a", parquet(columns))
    wanted = (str(TICKET), {"id": str(TICKET)}, "06:05:04", "23:59:59.123456", ["07:00:00", None])
    assert local.rows("trips", *columns) == [wanted]


@pytest.mark.parametrize("statistics", [True, False], ids=["statistics", "no-statistics"])
@pytest.mark.parametrize("stored", [pa.null(), pa.float64(), pa.string()], ids=str)
def test_a_column_of_nulls_fits_any_declared_type(local, stored, statistics):
    nulls = pa.array([None], stored)
    columns = {"id": [1], "day": nulls, "tags": nulls, "leg": pa.StructArray.from_arrays([nulls], ["day"])}
    define(local, "id BIGINT, day DATE, tags ARRAY<INT>, leg STRUCT<day: DATE>")
    load(local, "a", parquet(columns, write_statistics=statistics))
    assert local.rows("trips") == [(1, None, None, {"day": None})]


DRIFTS = {
    "nulls-then-text": (pa.array([None], pa.float64()), ["late"], [None, "late"]),
    "text-then-nulls": (["late"], pa.array([None], pa.float64()), ["late", None]),
    "untyped-then-date": (pa.nulls(1), [date(2029, 5, 6)], [None, date(2029, 5, 6)]),
    "int-then-long": (pa.array([7], pa.int32()), [5_000_000_000], [7, 5_000_000_000]),
    "long-then-double": ([7], [7.25], [7, 7.25]),
    "double-then-long": ([7.25], [7], [7.25, 7]),
    "float-then-double": (pa.array([0.5], pa.float32()), [0.1], [0.5, 0.1]),
    "finer-decimal": ([Decimal("123.5")], [Decimal("0.125")], [Decimal("123.5"), Decimal("0.125")]),
    "date-then-time": ([date(2029, 5, 6)], [datetime(2029, 5, 7, 8)], [datetime(2029, 5, 6), datetime(2029, 5, 7, 8)]),
    "new-field": ([{"a": 1}], [{"a": 2, "b": "x"}], [{"a": 1, "b": None}, {"a": 2, "b": "x"}]),
    "nested-double": ([[7]], [[7.25]], [[7], [7.25]]),
    "nested-nulls-then-number": ([{"a": 1, "b": None}], [{"a": 2, "b": 3}], [{"a": 1, "b": None}, {"a": 2, "b": 3}]),
}


@streams_and_views
@pytest.mark.parametrize("case", DRIFTS)
def test_types_that_drift_between_files_lose_no_value(local, is_stream, case):
    first, later, wanted = DRIFTS[case]
    load(define(local, is_stream=is_stream), "a", parquet({"id": [1], "value": first}))
    load(local, "b", parquet({"id": [2], "value": later}))
    assert local.rows("trips", "id", "value") == list(enumerate(wanted, 1))


@streams_and_views
@pytest.mark.parametrize("values", [(2**53 + 1, 0.5), (0.5, 2**53 + 1)], ids=["id-first", "id-last"])
def test_a_long_id_is_not_rounded_to_a_double(local, is_stream, values):
    load(define(local, is_stream=is_stream), "a", parquet({"value": [values[0]]}))
    local.drop("input/b.parquet", parquet({"value": [values[1]]}))
    assert "`value`" in local.refused("run")
    assert local.column("trips", "value") == [values[0]]


def test_whole_doubles_fit_a_declared_integer_and_fractions_do_not(local):
    load(define(local, "seats BIGINT"), "a", parquet({"seats": [4.0, None]}))
    local.drop("input/b.parquet", parquet({"seats": [4.5]}))
    assert "`seats`" in local.refused("run")
    assert local.column("trips", "seats") == [4, None]


@streams_and_views
def test_missing_and_unknown_columns_are_named_at_any_depth(local, is_stream):
    define(local, "id BIGINT, fare DOUBLE, ship STRUCT<name: STRING>, legs ARRAY<STRUCT<port: STRING>>", is_stream)
    columns = {"id": [1], "price": [9.5], "ship": [{"title": "Isle"}], "legs": [[{"harbour": "Uig"}]]}
    said = load(local, "a", parquet(columns))
    names = ["fare", "price", "ship.name", "ship.title", "legs.port", "legs.harbour"]
    assert [name for name in names if f"`{name}`" not in said] == [], said
    assert local.rows("trips") == [(1, None, {"name": None}, [{"port": None}])]


def in_two_members(data):
    """Splits the one gzip page of a file, and pads a member's name so that no size or offset changes."""
    start = data.index(b"\x1f\x8b\x08")
    chunk = pq.read_metadata(io.BytesIO(data)).row_group(0).column(0)
    end = chunk.data_page_offset + chunk.total_compressed_size
    page = gzip.decompress(data[start:end])
    first, second = gzip.compress(page[:100]), gzip.compress(page[100:])
    name = b"x" * (end - start - len(first) - len(second) - 1) + b"\0"
    members = first[:3] + b"\x08" + first[4:10] + name + first[10:] + second
    assert len(members) == end - start and gzip.decompress(members) == page
    return data[:start] + members + data[end:]


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_every_gzip_member_of_a_page_is_read(local, version):
    numbers = list(range(5000))
    how = {"compression": "gzip", "compression_level": 1, "use_dictionary": False, "data_page_version": version}
    ports = [f"port {number % 97} of call {number % 89}" for number in numbers]
    load(define(local), "a", in_two_members(parquet({"port": ports}, **how)))
    assert local.column("trips", "port") == sorted(ports)
