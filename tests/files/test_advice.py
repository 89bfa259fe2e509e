"""Each refusal of a file names the true cause, and following its advice gives the right rows."""

import gzip
import io
import json
from dataclasses import dataclass, field
from datetime import date, datetime, timezone

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.pipelines import PYTHON_IMPORTS, read_files

HIVES = [(1, "lime"), (2, "heather")]
HIVES_AS_TEXT = [("1", "lime"), ("2", "heather")]
CSV = "hive,honey\n1,lime\n2,heather\n"
JSON = '{"hive":1,"honey":"lime"}\n{"hive":2,"honey":"heather"}\n'
AS_JSON = {"format": "json"}
AS_PARQUET = {"format": "parquet"}
INFERRED = {"schema": None}
DROP = {"mode": "DROPMALFORMED"}
NO_QUOTES = {"quote": ""}
EVENING = datetime(2029, 5, 6, 17, 45, tzinfo=timezone.utc)


def parquet(marks=None, **columns):
    pq.write_table(pa.table(columns, metadata=marks), buffer := io.BytesIO())
    return buffer.getvalue()


PARQUET = parquet(hive=[1, 2], honey=["lime", "heather"])


@dataclass
class Case:
    """Files are given by name, or as the content of the file `a`."""

    files: object
    says: list
    options: dict = field(default_factory=dict)
    # What the advice changes.
    then: dict = field(default_factory=dict)
    mended: object = None
    select: str = "hive, honey"
    # What has been loaded before the files come.
    earlier: object = None
    rows: list = field(default_factory=lambda: HIVES)


def honey_as(ty, **options):
    return {"schema": f"hive INT, honey {ty}", **options}


def one(value):
    return f"hive;honey\n1;{value}\n"


QUOTING = {
    "open-quote-closed": Case('hive,honey\n1,lime\n2,"heather\n', ["never closes", "line 3", "Close"], mended=CSV),
    "open-quote-is-text": Case(
        'hive,honey\n1,"lime\n', ["never closes", "`quote`"], then=NO_QUOTES, rows=[(1, '"lime')]
    ),
    "text-after-quote": Case(
        'hive,honey\n1,"raw" lime\n', ["follows the closing quote", "`quote`"], then=NO_QUOTES, rows=[(1, '"raw" lime')]
    ),
    "other-escape": Case(
        'hive,honey\n1,"a ^"raw^" lime"\n',
        ["closing quote", "`escape`"],
        then={"escape": "^"},
        rows=[(1, 'a "raw" lime')],
    ),
    "quotes-and-other-separator": Case(
        '"hive";"honey"\n"1";"lime"\n"2";"heather"\n', ["another separator", "`sep`"], {"sep": ","}, {"sep": ";"}
    ),
    "quote-runs-on": Case('hive,honey\n1,"lime\n2,"heather"\n', ["later row", "line 2", "Close"], mended=CSV),
    "short-row-with-a-quote": Case(
        'hive,honey,note\n1,"lime,x\n2,heather"\n',
        ["short", "remove the quote"],
        {"schema": "hive INT, honey STRING, note STRING"},
        mended="hive,honey,note\n1,lime,x\n2,heather\n",
    ),
}

WIDTHS = {
    "long-row-quoted": Case(
        "hive,honey\n1,lime, raw\n",
        ["3 fields", "quotes around"],
        mended='hive,honey\n1,"lime, raw"\n',
        rows=[(1, "lime, raw")],
    ),
    "long-row-dropped": Case(CSV + "3,lime,raw\n", ["'raw' has no column", "DROPMALFORMED"], then=DROP),
    "empty-extra-field-dropped": Case(CSV + "3,lime,\n", ["line 4", "DROPMALFORMED"], then=DROP),
    "long-row-dropped-under-inference": Case(CSV + "3,lime,raw\n", ["line 4", "DROPMALFORMED"], INFERRED, DROP),
    "all-short": Case(
        {"a.short": "1,lime\n2,heather\n", "b.full": "I,3,clover\n"},
        ["no header", "`pathGlobFilter`"],
        {"schema": "op STRING, hive STRING, honey STRING", "header": "false"},
        {"schema": "hive STRING, honey STRING", "pathGlobFilter": "*.short"},
        rows=[*HIVES_AS_TEXT, ("3", "clover")],
    ),
    "all-short-by-separator": Case(
        "1^lime\n2^heather\n",
        ["no header", "`sep`"],
        {"schema": "hive STRING, honey STRING", "header": "false"},
        {"sep": "^"},
        rows=HIVES_AS_TEXT,
    ),
    "all-short-by-separator-with-numbers": Case("1^lime\n2^heather\n", ["`sep`"], {"header": "false"}, {"sep": "^"}),
    "too-wide": Case("hive,honey" + ",1,lime" * 11_000, ["more than 20480 columns", "line breaks"], mended=CSV),
}

HEADERS = {
    "header-read-as-data": Case(
        CSV, ["names the columns", "`header` to true"], {"header": "false"}, {"header": "true"}
    ),
    "data-read-as-header": Case(
        "1,lime\n2,heather\n", ["looks like data", "`header` to false"], {"header": "true"}, {"header": "false"}
    ),
    "data-inferred-as-header": Case(
        "1,lime\n2,heather\n",
        ["`header` to false"],
        INFERRED,
        {"header": "false"},
        select="*",
    ),
    "other-order": Case(
        "honey,hive\nlime,1\nheather,2\n",
        ["remove the option `enforceSchema`"],
        {"enforceSchema": "false"},
        {"enforceSchema": None},
    ),
    "name-twice": Case(
        "hive,honey,honey\n1,lime,x\n2,heather,y\n",
        ["`honey` twice", "Rename"],
        mended="hive,honey,note\n1,lime,x\n2,heather,y\n",
    ),
    "unrelated-file": Case(
        {"a.csv": CSV, "b.txt": "queen,colour\nAda,blue\n"},
        ["none of the columns", "`pathGlobFilter`"],
        {"header": "true", "rescuedDataColumn": "rest"},
        {"pathGlobFilter": "*.csv"},
    ),
    "unknown-separator": Case(CSV.replace(",", "^"), ["header lacks", "`sep`"], {"header": "true"}, {"sep": "^"}),
    "unknown-separator-without-header-option": Case(CSV.replace(",", "^"), ["`sep`"], then={"sep": "^"}),
    "names-out-of-place": Case(
        CSV.replace("hive,honey", "nr,hive"),
        ["position does not tell", "`enforceSchema`"],
        {"header": "true"},
        {"enforceSchema": "true"},
    ),
    "second-header-removed": Case(
        "hive,honey,jars\nNr,Sorte,Glas\n1,lime,3\n2,heather,4\n",
        ["second header", "line 2", "Remove"],
        INFERRED,
        mended="hive,honey,jars\n1,lime,3\n2,heather,4\n",
    ),
    "second-header-is-data": Case(
        "hive,honey\nold,mixed\n1,2\n3,4\n",
        ["second header", "FAILFAST"],
        INFERRED,
        {"mode": "FAILFAST"},
        rows=[("1", "2"), ("3", "4"), ("old", "mixed")],
    ),
    "joined-files": Case(
        "hive,honey\n1,lime\nhoney,hive\nheather,2\n",
        ["another order", "line 3", "Split"],
        mended={"a": "hive,honey\n1,lime\n", "b": "honey,hive\nheather,2\n"},
    ),
    "subtotals": Case(
        "honey,hive\nlime,1\nheather,2\nWest total,3\nTotal,3\n", ["subtotals", "line 4", "without totals"], mended=CSV
    ),
    "two-separators": Case(
        "1;lime,raw\n2;heather,set\n",
        ["two separators", "`sep`"],
        {**INFERRED, "header": "false"},
        {"sep": ";"},
        select="_c0, _c1",
        rows=[(1, "lime,raw"), (2, "heather,set")],
    ),
    "narrow-title": Case(
        "Yield,spring\nhive,honey,jars\n1,lime,3\n2,heather,4\n",
        ["fewer fields", "`skipRows`"],
        INFERRED,
        {"skipRows": 1},
    ),
    "padded-title": Case(
        "Yield,\n", ["only its first field", "`skipRows`"], INFERRED, {"skipRows": 1}, "Yield,\n" + CSV
    ),
    "nested-type-in-csv": Case(
        one("[3]"),
        ["cannot hold", "STRING"],
        honey_as("ARRAY<INT>"),
        honey_as("STRING"),
        select="hive, from_json(string(honey), 'ARRAY<INT>')",
        rows=[(1, [3])],
    ),
}

VALUES = {
    "word-as-text": Case(CSV, ["'lime'", "`honey`", "as STRING"], honey_as("INT"), honey_as("STRING")),
    "word-dropped": Case(CSV + "new,clover\n", ["'new'", "DROPMALFORMED"], then=DROP),
    "word-hinted": Case(
        {"b": "hive,honey\n2,heather\n"},
        ["inferred", "'honey STRING'", "full refresh"],
        INFERRED,
        {"schemaHints": "honey STRING"},
        earlier=one(7),
        rows=[(1, "7"), (2, "heather")],
    ),
    "word-dropped-under-inference": Case(
        {"b": "hive,honey\n2,heather\n3,8\n"},
        ["'heather'", "DROPMALFORMED"],
        INFERRED,
        DROP,
        earlier=one(7),
        rows=[(1, 7), (3, 8)],
    ),
    "decimal-comma": Case(
        one("7,25"), ["`locale`", "de-DE"], honey_as("DOUBLE"), {"locale": "de-DE"}, rows=[(1, 7.25)]
    ),
    "spaced-thousands": Case(
        one("1 007,25"), ["`locale`", "fr-FR"], honey_as("DOUBLE"), {"locale": "fr-FR"}, rows=[(1, 1007.25)]
    ),
    "thousands": Case(
        one("7,250,000"), ["`locale`", "en-US"], honey_as("INT"), {"locale": "en-US"}, rows=[(1, 7250000)]
    ),
    "decimal-comma-in-json": Case(
        '{"hive":1,"honey":"7,25"}',
        ["`locale`", "de-DE"],
        honey_as("DOUBLE", **AS_JSON),
        {"locale": "de-DE"},
        rows=[(1, 7.25)],
    ),
    "milliseconds": Case(
        one(1872783900000),
        ["bare number", "timestamp_millis"],
        honey_as("TIMESTAMP"),
        honey_as("BIGINT"),
        select="hive, timestamp_millis(bigint(honey))",
        rows=[(1, EVENING)],
    ),
    "digits-as-date": Case(
        one(20290506),
        ["bare number", "`dateFormat`"],
        honey_as("DATE"),
        {"dateFormat": "yyyyMMdd"},
        rows=[(1, date(2029, 5, 6))],
    ),
    "digits-as-date-in-json": Case(
        '{"hive":1,"honey":20290506}',
        ["bare number", "`dateFormat`"],
        honey_as("DATE", **AS_JSON),
        {"dateFormat": "yyyyMMdd"},
        rows=[(1, date(2029, 5, 6))],
    ),
    "time-in-a-date": Case(
        one("2029-05-06 17:45:00"),
        ["time of day", "TIMESTAMP"],
        honey_as("DATE"),
        honey_as("TIMESTAMP"),
        rows=[(1, EVENING)],
    ),
    "zone-in-a-local-time": Case(
        one("2029-05-06T19:45:00+02:00"),
        ["time zone"],
        honey_as("TIMESTAMP_NTZ"),
        honey_as("TIMESTAMP"),
        rows=[(1, EVENING)],
    ),
    "other-time-notation": Case(
        one("06.05.2029 17:45"),
        ["`timestampFormat`"],
        honey_as("TIMESTAMP"),
        {"timestampFormat": "dd.MM.yyyy HH:mm"},
        rows=[(1, EVENING)],
    ),
    "new-column": Case(
        CSV,
        ["new column `honey`", "`schemaEvolutionMode`"],
        {"schema": "hive INT", "schemaEvolutionMode": "failOnNewColumns"},
        honey_as("STRING"),
        select="*",
    ),
    "new-column-hinted": Case(
        {"b": "hive,honey\n2,heather\n"},
        ["new column `honey`", "`schemaHints`"],
        {**INFERRED, "schemaEvolutionMode": "failOnNewColumns"},
        {"schemaHints": "honey STRING"},
        earlier="hive\n1\n",
        select="* EXCEPT (_rescued_data)",
        rows=[(1, None), (2, "heather")],
    ),
    "declared-folder": Case(
        {"honey=lime/a": "hive\n1\n"},
        ["'lime' in the folder of `honey`", "`honey STRING`"],
        honey_as("INT"),
        honey_as("STRING"),
        rows=[(1, "lime")],
    ),
    "inferred-folder": Case(
        {"honey=heather/b": "hive\n2\n"},
        ["folder of `honey`", "'honey STRING'"],
        INFERRED,
        {"schemaHints": "honey STRING"},
        earlier={"honey=7/a": "hive\n1\n"},
        rows=[(1, "7"), (2, "heather")],
    ),
    "fraction-after-long-id": Case(
        {"b": "hive,honey\n2,0.5\n"},
        ["more digits than a DOUBLE", "full refresh"],
        INFERRED,
        earlier=one(2**53 + 1),
        rows=[(1, str(2**53 + 1)), (2, "0.5")],
    ),
}

MANY_NAMES = json.dumps({f"bee{number}": number for number in range(21_000)})

JSON_FILES = {
    "not-an-object": Case(JSON + "7\n", ["not a JSON object", "braces"], AS_JSON, mended=JSON),
    "several-lines": Case(JSON.replace(",", ",\n"), ["`multiLine`"], AS_JSON, {"multiLine": "true"}),
    "several-lines-inferred": Case(
        JSON.replace(",", ",\n"), ["`multiLine`"], {**AS_JSON, **INFERRED}, {"multiLine": "true"}
    ),
    "bad-record-dropped": Case(JSON + '{"hive":3,,}\n', ["not valid JSON", "line 3", "DROPMALFORMED"], AS_JSON, DROP),
    "bad-record-among-several-lines": Case(
        JSON + '{"hive":3,\n,}\n', ["not valid JSON", "DROPMALFORMED"], {**AS_JSON, "multiLine": "true"}, DROP
    ),
    "open-array": Case(
        '[{"hive":1,"honey":"lime"},', ["never closes", "whole file"], {**AS_JSON, "multiLine": "true"}, mended=JSON
    ),
    "missing-comma": Case(f"[{JSON}]", ["comma", "line 2"], {**AS_JSON, "multiLine": "true"}, mended=JSON),
    "open-record": Case(JSON[:-3], ["never ends", "line 2"], {**AS_JSON, "multiLine": "true"}, mended=JSON),
    "nested-misfit": Case(
        '{"hive":1,"honey":{"jars":"few"}}',
        ["Inside it", "few", "as STRING"],
        honey_as("STRUCT<jars: INT>", **AS_JSON),
        honey_as("STRING"),
        rows=[(1, '{"jars":"few"}')],
    ),
    "names-that-vary": Case(
        f'{{"hive":1,"honey":{MANY_NAMES}}}',
        ["different fields", "MAP"],
        {**AS_JSON, **INFERRED},
        honey_as("MAP<STRING, INT>"),
        select="hive, size(honey)",
        rows=[(1, 21_000)],
    ),
}

BYTES = {
    "windows-1252": Case(
        one("forêt").encode("cp1252"),
        ["not valid UTF-8", "line 2", "`encoding`"],
        then={"encoding": "windows-1252"},
        rows=[(1, "forêt")],
    ),
    "utf-16": Case(CSV.encode("utf-16-le"), ["UTF-16", "`encoding`"], then={"encoding": "UTF-16LE"}),
    "utf-16-json": Case(JSON.encode("utf-16-be"), ["UTF-16", "`encoding`"], AS_JSON, {"encoding": "UTF-16BE"}),
    "other-compression": Case({"a.lz4": b"\x04\x22\x4d\x18"}, [".lz4", "gzip"], mended={"a.lz4": None, "a": CSV}),
    "cut-gzip": Case(gzip.compress(CSV.encode())[:-9], ["gzip", "incomplete"], mended=gzip.compress(CSV.encode())),
    "gzip-twice": Case(gzip.compress(gzip.compress(CSV.encode())), ["compressed once"], mended=CSV),
    "spreadsheet": Case(
        {"a.csv": CSV, "b.xlsx": b"PK\x03\x04\x14\0"},
        ["spreadsheet", "`pathGlobFilter`"],
        then={"pathGlobFilter": "*.csv"},
    ),
    "parquet-as-csv": Case(PARQUET, ["a Parquet file", "`parquet`"], honey_as("STRING"), AS_PARQUET),
    "json-as-csv": Case(JSON, ["JSON"], INFERRED, AS_JSON),
    "two-formats": Case(
        {"a.csv": CSV, "b.json": JSON},
        ["different formats", "`pathGlobFilter`"],
        {**INFERRED, "format": None},
        {**AS_JSON, "pathGlobFilter": "*.json"},
    ),
    "no-file": Case({}, ["no file at", "Check the path"], INFERRED, mended=CSV),
}

OLD_SPARK = {"org.apache.spark.version": "2.4.8", "org.apache.spark.timeZone": "Europe/Lisbon"}

PARQUET_FILES = {
    "cut-parquet": Case(PARQUET[:-20], ["not valid Parquet", "Upload all"], AS_PARQUET, mended=PARQUET),
    "not-parquet": Case(
        {"a.parquet": PARQUET, "b.txt": CSV},
        ["not valid Parquet", "`pathGlobFilter`"],
        {**AS_PARQUET, **INFERRED},
        {"pathGlobFilter": "*.parquet"},
    ),
    "other-type": Case(
        PARQUET, ["`honey` is STRING", "type that the file has"], honey_as("INT", **AS_PARQUET), honey_as("STRING")
    ),
    "other-type-hinted": Case(
        {"b": parquet(hive=[2], honey=["heather"])},
        ["`honey`", "STRING"],
        {**AS_PARQUET, **INFERRED},
        {"schemaHints": "honey STRING"},
        earlier=parquet(hive=[1], honey=[7]),
        rows=[(1, "7"), (2, "heather")],
    ),
    "types-that-clash": Case(
        {"a": parquet(hive=[1], honey=[7]), "b": parquet(hive=[2], honey=["heather"])},
        ["`honey`", "STRING"],
        {**AS_PARQUET, **INFERRED},
        {"schema": "hive BIGINT, honey STRING"},
        rows=[(1, "7"), (2, "heather")],
    ),
    "foreign-type": Case(
        parquet(hive=[1, 2], honey=["lime", "heather"], mass=pa.array([1, 2], pa.decimal256(50, 0))),
        ["`mass`", "without that column"],
        {**AS_PARQUET, **INFERRED},
        honey_as("STRING"),
    ),
    "old-time-in-a-zone": Case(
        parquet(OLD_SPARK, hive=[1, 2], honey=["lime", "heather"], since=[EVENING.replace(year=1850)] * 2),
        ["`since`", "before 1900", "schema without it"],
        {**AS_PARQUET, **INFERRED},
        honey_as("STRING"),
        select="*",
    ),
    "delta-table": Case(
        {"a": PARQUET, "_delta_log/00000000000000000000.json": "{}"},
        ["Delta", "folder of its own"],
        AS_PARQUET,
        {"path": "input/export/hives/"},
        {"export/hives/a": PARQUET},
    ),
}

CASES = {**QUOTING, **WIDTHS, **HEADERS, **VALUES, **JSON_FILES, **BYTES, **PARQUET_FILES}


def define(project, select, options):
    source = read_files(**{"header": None, **honey_as("STRING"), **options}).replace(", )", ")")
    project.define(hives_sql=f"CREATE STREAMING TABLE hives AS SELECT {select} FROM STREAM {source};")


def put(project, files):
    named = files if isinstance(files, dict) else {"a": files}
    project.write({f"input/{name}": content for name, content in named.items()})


@pytest.mark.parametrize("name", CASES)
def test_a_refusal_names_the_cause_and_its_advice_works(local, name):
    case = CASES[name]
    define(local, case.select, case.options)
    if case.earlier:
        put(local, case.earlier)
        local.run()
    put(local, case.files)
    errors = local.refused("run")
    assert [words for words in case.says if words not in errors] == [], errors

    define(local, case.select, {**case.options, **case.then})
    put(local, case.mended or {})
    local.run(*(["--full-refresh-all"] if "full refresh" in errors else []))
    if "`sluice retry`" in errors:
        local.sluice("retry")
    assert [row[:2] for row in local.rows("hives")] == case.rows


def test_auto_loader_asks_whether_words_above_numbers_are_a_header(local):
    def define_loader(options):
        read = f'spark.readStream.format("cloudFiles").schema("hive STRING, honey STRING").options(**{options})'
        load = f'{read}.load("s3://__BUCKET__/__PREFIX__/input/")'
        local.define(hives_py=f"{PYTHON_IMPORTS}@dp.table\ndef hives():\n    return {load}\n")

    define_loader({"cloudFiles.format": "csv"})
    put(local, "nr,sort\n1,lime\n2,heather\n")
    errors = local.refused("run")
    assert "`nr` above numbers" in errors and "`header`" in errors
    define_loader({"cloudFiles.format": "csv", "header": "true"})
    local.run()
    assert local.column("hives", "hive") == ["1", "2"]


def test_a_record_that_is_too_long_loads_once_its_quote_is_closed(local):
    define(local, "hive, honey", {})
    put(local, gzip.compress(b'hive,honey\n1,"lime' + b" " * (33 << 20), compresslevel=1))
    errors = local.refused("run")
    assert "longer than 32 MiB" in errors and "never closes" in errors and "line 2" in errors
    put(local, CSV)
    local.run()
    assert local.rows("hives") == HIVES
