"""The SQL of docs/recipes.md, on invented files in each sender's layout."""

import gzip
import io
import json
import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.paths import REPOSITORY

PAGE = (REPOSITORY / "docs/recipes.md").read_text(encoding="utf-8")
RECIPES = {
    section.partition("\n")[0]: re.findall(r"^```sql\n(.*?)^```$", section, re.MULTILINE | re.DOTALL)
    for section in PAGE.split("\n## ")[1:]
}
PARQUET = "Parquet from Athena, Redshift, pandas and older Spark"


def load(project, files):
    for name, content in files.items():
        project.drop(f"input/{name}", content)
    project.run()


def zipped(text):
    return gzip.compress(text.encode())


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def as_parquet(columns, metadata=None, **how):
    pq.write_table(pa.table(columns, metadata=metadata), buffer := io.BytesIO(), **how)
    return buffer.getvalue()


def at(hour, minute=0, second=0, microsecond=0):
    return datetime(2031, 3, 1, hour, minute, second, microsecond, UTC)


def column_type(project, table, column):
    return str(project.table(table).schema().find_field(column).field_type)


def test_the_page_has_only_the_recipes_that_are_run_here():
    counts = {"Firehose": 1, "CloudTrail": 2, "DMS": 3, "Load balancer logs": 1, "CloudFront logs": 1, PARQUET: 1}
    assert {name: len(snippets) for name, snippets in RECIPES.items()} == counts


def test_firehose_objects_end_to_end_load_and_widen(local):
    local.define(recipe_sql=RECIPES["Firehose"][0])
    first = zipped('{"id":1,"page":"/a}{b","spent":3}{"id":2,"page":"/c","spent":4}') + zipped('{"id":3,"spent":5}')
    load(local, {"firehose/2031/03/01/09/clicks-1-2031-03-01-09-00-00-aa11": first})
    assert local.rows("clicks", "id", "page", "spent") == [(1, "/a}{b", 3), (2, "/c", 4), (3, None, 5)]
    assert column_type(local, "clicks", "spent") == "long"

    second = '{"id":4,"page":"/d","spent":10.5,"zip":"02134"}{"id":5,"page":"/e","spent":6}'
    load(local, {"firehose/2031/03/01/10/clicks-1-2031-03-01-10-00-00-bb22": second})
    assert local.rows("clicks", "id", "page", "spent", "zip", "_rescued_data") == [
        (1, "/a}{b", 3.0, None, None),
        (2, "/c", 4.0, None, None),
        (3, None, 5.0, None, None),
        (4, "/d", 10.5, "02134", None),
        (5, "/e", 6.0, None, None),
    ]


CALLER = "arn:aws:iam::111122223333:user/ines"
TRAIL = [
    ("ListObjects", {"bucketName": "maps", "maxItems": 10}, None),
    ("GetBucketAcl", {"BucketName": "plans", "filter": {"state": "on"}}, None),
    ("ListRoles", {"maxItems": "all", "filter": "none"}, {"count": 2}),
]


def load_trail(project):
    events = [
        {
            "eventVersion": "1.09",
            "eventID": f"e{number}",
            "eventTime": f"2031-03-01T09:0{number}:00Z",
            "eventName": name,
            "userIdentity": {"type": "IAMUser", "arn": CALLER},
            "requestParameters": request,
            "responseElements": response,
        }
        for number, (name, request, response) in enumerate(TRAIL)
    ]
    name = "AWSLogs/111122223333/{}/eu-west-1/2031/03/01/111122223333_{}.json.gz".format
    digest = {name("CloudTrail-Digest", "digest"): zipped('{"logFiles":[]}')}
    load(project, {name("CloudTrail", "0905Z"): zipped(compact({"Records": events[:2]})), **digest})
    load(project, {name("CloudTrail", "0910Z"): zipped(compact({"Records": events[2:]}))})


def test_cloudtrail_keeps_the_parts_that_vary_as_json(local):
    local.define(recipe_sql=RECIPES["CloudTrail"][0])
    load_trail(local)
    assert local.rows("trail", "id", "time", "action", "caller", "bucket", "request", "response") == [
        ("e0", at(9, 0), "ListObjects", CALLER, "maps", compact(TRAIL[0][1]), None),
        ("e1", at(9, 1), "GetBucketAcl", CALLER, None, compact(TRAIL[1][1]), None),
        ("e2", at(9, 2), "ListRoles", CALLER, None, compact(TRAIL[2][1]), '{"count":2}'),
    ]
    assert len(local.files()) == 2


def test_cloudtrail_with_no_schema_joins_spellings_and_turns_varying_types_into_text(local):
    local.define(recipe_sql=RECIPES["CloudTrail"][1])
    load_trail(local)
    assert local.rows("trail_sample", "eventID", "requestParameters", "responseElements") == [
        ("e0", {"bucketName": "maps", "filter": None, "maxItems": "10"}, None),
        ("e1", {"bucketName": "plans", "filter": '{"state":"on"}', "maxItems": None}, None),
        ("e2", {"bucketName": None, "filter": "none", "maxItems": "all"}, '{"count":2}'),
    ]


DMS_COLUMNS = ["Op", "changed_at", "id", "city"]
FULL_LOAD = [("2031-03-01 09:00:00.000000", 1, "Oslo"), ("2031-03-01 09:00:00.000000", 2, "Lyon")]
CHANGES = [
    ("U", "2031-03-01 10:00:00.250000", 1, "Bergen"),
    ("D", "2031-03-01 10:01:00.000000", 2, "Lyon"),
    ("I", "2031-03-01 10:02:00.000000", 3, "Porto"),
]


def dms_file(layout, rows):
    names = DMS_COLUMNS[-len(rows[0]) :]
    if layout == "parquet":
        return as_parquet(dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)))
    return "".join(",".join(map(str, row)) + "\n" for row in ([names, *rows] if layout == "header" else rows))


@pytest.mark.parametrize("layout", ["no header", "header", "parquet"])
def test_dms_changes_apply_to_a_full_load_that_has_no_op(local, layout):
    two_flows, one_flow, current = RECIPES["DMS"]
    extension = "parquet" if layout == "parquet" else "csv"
    changes = two_flows if layout == "no header" else one_flow.replace("'csv'", f"'{extension}'")
    local.define(changes_sql=changes, current_sql=current)
    load(local, {f"dms/shop/customers/LOAD00000001.{extension}": dms_file(layout, FULL_LOAD)})
    assert local.rows("customer_changes", "id", "Op", "city") == [(1, "I", "Oslo"), (2, "I", "Lyon")]

    load(local, {f"dms/shop/customers/20310301-100300123.{extension}": dms_file(layout, CHANGES)})
    wanted = [(1, "Bergen", at(10, 0, 0, 250_000)), (3, "Porto", at(10, 2))]
    assert local.rows("customers", "id", "city", "changed_at") == wanted


def test_load_balancer_lines_give_their_fields(local):
    local.define(recipe_sql=RECIPES["Load balancer logs"][0])
    lines = (
        "https 2031-03-01T09:00:01.500000Z app/shop/1a2b 192.0.2.7:4431 10.0.0.5:80 0.001 0.020 0.000 200 200 90 512 "
        '"GET https://shop.example:443/cart?id=1 HTTP/1.1" "Kiosk/2.0 (hall, left)" - - - "Root=1-aa" "-"\n'
        "http 2031-03-01T09:00:02.000000Z app/shop/1a2b 2001:db8::9:5120 - -1 -1 -1 503 - 40 160 "
        '"POST http://shop.example:80/pay HTTP/1.1" "-" - - - "Root=1-bb" "-" "a later field"\n'
    )
    folder = "alb/AWSLogs/111122223333"
    log = f"{folder}/elasticloadbalancing/eu-west-1/2031/03/01/app.shop_20310301T0905Z_10.0.0.1_x1.log.gz"
    load(local, {log: zipped(lines), f"{folder}/ELBAccessLogTestFile": "Logging is on"})
    columns = "time", "client", "status", "target_status", "sent_bytes"
    assert local.rows("balancer_requests", *columns) == [
        (at(9, 0, 1, 500_000), "192.0.2.7", 200, 200, 512),
        (at(9, 0, 2), "2001:db8::9", 503, None, 160),
    ]
    assert local.rows("balancer_requests", "status", "request", "user_agent") == [
        (200, "GET https://shop.example:443/cart?id=1 HTTP/1.1", "Kiosk/2.0 (hall, left)"),
        (503, "POST http://shop.example:80/pay HTTP/1.1", "-"),
    ]


def test_cloudfront_lines_give_their_fields_without_the_comments(local):
    local.define(recipe_sql=RECIPES["CloudFront logs"][0])
    comments = "#Version: 1.0\n#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem\n"
    lines = (
        "2031-03-01 09:00:01 OSL50 2048 192.0.2.7 GET cdn.example /logo.png 200 https://shop.example/ Kiosk%202.0 -\n"
        "2031-03-01 09:00:02 OSL50 310 192.0.2.8 GET cdn.example /gone 404 - Probe/1 a=1\n"
    )
    load(local, {"cloudfront/E1SHOP.2031-03-01-09.ab12cd34.gz": zipped(comments + lines.replace(" ", "\t"))})
    assert local.rows("edge_requests", "time", "sent_bytes", "client", "path", "status", "referrer", "user_agent") == [
        (at(9, 0, 1), 2048, "192.0.2.7", "/logo.png", 200, "https://shop.example/", "Kiosk 2.0"),
        (at(9, 0, 2), 310, "192.0.2.8", "/gone", 404, None, "Probe/1"),
    ]


@pytest.fixture
def exports(local):
    local.define(recipe_sql=RECIPES[PARQUET][0])
    return local


def test_athena_parquet_has_no_extension_and_int96_timestamps(exports):
    content = as_parquet({"id": [1], "seen": [at(9, 30)]}, compression="gzip", use_deprecated_int96_timestamps=True)
    load(exports, {"exports/20310301_093000_00007_abcde_0f1e2d3c": content})
    assert exports.rows("exported", "id", "seen") == [(1, at(9, 30))]


def test_redshift_parquet_takes_columns_from_its_folders(exports):
    def part(key, price, ty):
        return as_parquet({"id": pa.array([key], ty), "price": pa.array([Decimal(price)], pa.decimal128(9, 2))})

    load(exports, {"exports/region=north/0000_part_00.parquet": part(1, "2.50", pa.int32())})
    load(exports, {"exports/region=south/0000_part_00.parquet": part(2**40, "7.25", pa.int64())})
    wanted = [(1, Decimal("2.50"), "north"), (2**40, Decimal("7.25"), "south")]
    assert exports.rows("exported", "id", "price", "region") == wanted


def test_pandas_parquet_drifts_between_files(exports):
    nanos = pa.array([int(at(9).timestamp()) * 10**9 + 1_999], pa.timestamp("ns", "UTC"))
    load(exports, {"exports/a.parquet": as_parquet({"id": [1], "count": [4], "score": [None], "seen": nanos})})
    load(exports, {"exports/b.parquet": as_parquet({"id": [2, 3], "count": [5.0, None], "score": [7, 8]})})
    assert [column_type(exports, "exported", name) for name in ("count", "score")] == ["long", "long"]

    load(exports, {"exports/c.parquet": as_parquet({"id": [4], "count": [0.5], "score": [None]})})
    assert exports.rows("exported", "id", "count", "score", "seen") == [
        (1, 4.0, None, at(9, 0, 0, 1)),
        (2, 5.0, 7, None),
        (3, None, 8, None),
        (4, 0.5, None, None),
    ]


def test_spark_2_parquet_keeps_the_day_of_an_ancient_date(exports):
    julian_first_of_january_1000 = date(1000, 1, 6)
    columns = {"id": [1, 2], "day": [julian_first_of_january_1000, date(2031, 3, 1)]}
    content = as_parquet(columns, {"org.apache.spark.version": "2.4.8"})
    load(exports, {"exports/part-00000-c000.snappy.parquet": content, "exports/_SUCCESS": ""})
    assert exports.rows("exported", "id", "day") == [(1, date(1000, 1, 1)), (2, date(2031, 3, 1))]


def test_parquet_uuids_and_times_become_text(exports):
    key = UUID("0f1e2d3c-4b5a-4978-8796-a5b4c3d2e1f0")
    columns = {"key": pa.array([key.bytes], pa.uuid()), "opens": [time(8, 30, 0, 250_000)]}
    load(exports, {"exports/a.parquet": as_parquet(columns)})
    assert exports.rows("exported", "key", "opens") == [(str(key), "08:30:00.25")]
