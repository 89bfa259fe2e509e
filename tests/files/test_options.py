"""The reader options that people reach for, and the formats and compressions that need none."""

import bz2
import gzip
import io
import json
import lzma
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.pipelines import PYTHON_IMPORTS, read_files

INPUT = "s3://__BUCKET__/__PREFIX__/input/"
TEAS = [("assam", 3), ("sencha", 4)]
TEAS_CSV = b"tea,tins\nassam,3\nsencha,4\n"
TEAS_JSON = b'{"tea":"assam","tins":3}\n{"tea":"sencha","tins":4}\n'
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
declared_and_inferred = pytest.mark.parametrize("schema", ["tea STRING, tins INT", None], ids=["declared", "inferred"])


def define(project, **options):
    """A stream and a view of the same files."""
    source = read_files(**{"header": None, "schema": None, **options}).replace(", )", ")")
    project.define(
        streamed_sql=f"CREATE STREAMING TABLE streamed AS SELECT * FROM STREAM {source};",
        viewed_sql=f"CREATE MATERIALIZED VIEW viewed AS SELECT * FROM {source};",
    )
    return project


def loaded(project, files, *columns):
    for name, content in files.items():
        project.drop(f"input/{name}", content)
    project.run()
    rows = project.rows("streamed", *columns)
    assert project.rows("viewed", *columns) == rows
    return rows


def teas_parquet():
    pq.write_table(pa.table({"tea": ["assam", "sencha"], "tins": [3, 4]}), buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("locale", "written"),
    [
        ("de-DE", "4.310,75"),
        ("fr-FR", "4\u202f310,75"),
        ("en-US", "4,310.75"),
        ("de-CH", "4’310.75"),
        ("nl", "4310,75"),
    ],
)
def test_locale_reads_the_senders_numbers(local, locale, written):
    define(local, schema="exact DECIMAL(9,2), rough DOUBLE", locale=locale)
    assert loaded(local, {"a": f"exact;rough\n{written};-{written}\n"}) == [(Decimal("4310.75"), -4310.75)]


def test_locale_applies_to_inference_and_widening(local):
    define(local, locale="de-DE")
    assert loaded(local, {"a": "tea;grams\nassam;1.250\n"}, "grams") == [(1250,)]
    assert loaded(local, {"b": "tea;grams\nsencha;2,5\n"}, "grams") == [(2.5,), (1250,)]


def test_locale_applies_to_json_text_and_not_to_json_numbers(local):
    define(local, format="json", schema="text DECIMAL(9,3), number DECIMAL(9,3)", locale="de-DE")
    assert loaded(local, {"a": '{"text":"1.250,5","number":1.250}'}) == [(Decimal("1250.5"), Decimal("1.25"))]


@pytest.mark.parametrize(("locale", "written"), [("de-DE", "74.25"), ("en-US", "74,25")])
def test_a_number_from_another_locale_is_refused(local, locale, written):
    define(local, schema="tea STRING, price DOUBLE", locale=locale).drop("input/a", f"tea;price\nassam;{written}\n")
    assert written in local.refused("run")
    assert local.files()[0]["status"] == "quarantined"


@declared_and_inferred
@pytest.mark.parametrize("sep", ["||", "<->", "¦", ", "])
def test_a_separator_may_have_several_bytes(local, schema, sep):
    text = f'tea{sep}tins\n"a{sep}b"{sep}3\nc|d-e,f{sep}4\n{sep}5\n'
    rows = loaded(define(local, schema=schema, sep=sep), {"a": text}, "tea", "tins")
    assert rows == [(f"a{sep}b", 3), ("c|d-e,f", 4), (None, 5)]


@declared_and_inferred
@pytest.mark.parametrize("top", [b"Stock,2029\ntea,tins,old\n", b'The "top shelf\r\n\r\n'], ids=["rows", "open-quote"])
def test_skip_rows_passes_over_lines_of_each_file(local, schema, top):
    files = {"a": top + TEAS_CSV, "b.gz": gzip.compress(top + b"tea,tins\nyunnan,5\n"), "c": top}
    assert loaded(define(local, schema=schema, skipRows=2), files, "tea", "tins") == [*TEAS, ("yunnan", 5)]


def test_skipped_rows_count_in_line_numbers(local):
    define(local, schema="tea STRING, tins INT", skipRows=2).drop("input/a", b"x\ny\n" + TEAS_CSV + b"mate,few\n")
    assert "line 6" in local.refused("run")


@pytest.mark.parametrize("extension", PACKERS)
@pytest.mark.parametrize("kind", ["csv", "json"])
def test_compressed_files_load_with_any_name_and_any_number_of_streams(local, kind, extension):
    pack, data = PACKERS[extension], {"csv": TEAS_CSV, "json": TEAS_JSON}[kind]
    files = {
        f"a.{kind}.{extension}": pack(data),
        "bare": pack(data),
        f"joined.{extension}": pack(data[:13]) + pack(b"") + pack(data[13:]),
        f"unpacked-on-the-way.{extension}": data,
    }
    assert loaded(define(local, format=kind), files, "tea", "tins") == sorted(TEAS * 4)


@pytest.mark.parametrize("extension", PACKERS)
def test_a_last_stream_that_is_cut_short_refuses_the_file(local, extension):
    pack = PACKERS[extension]
    define(local, schema="tea STRING, tins INT").drop("input/a", pack(TEAS_CSV) + pack(b"yunnan,5\n" * 50)[:-6])
    assert "damaged or incomplete" in local.refused("run")
    assert local.files()[0]["status"] == "quarantined"


def test_zstd_may_start_with_a_frame_to_skip(local):
    skipped = b"\x50\x2a\x4d\x18\x04\0\0\0" + bytes(4)
    assert loaded(define(local), {"a.csv.zst": skipped + PACKERS["zst"](TEAS_CSV)}, "tea", "tins") == TEAS


def test_the_option_compression_is_accepted(local):
    assert loaded(define(local, compression="bzip2"), {"a": bz2.compress(TEAS_CSV)}, "tea", "tins") == TEAS


def test_text_gives_each_line_as_it_is(local):
    files = {"a.log": '\ufeff a,"b\r\n\nTotal,1\nlast', "b": gzip.compress(b"packed\n")}
    assert loaded(define(local, format="text"), files) == [("",), (' a,"b',), ("Total,1",), ("last",), ("packed",)]


def test_whole_text_gives_each_file_as_it_is(local):
    files = {"a.txt": "one\r\n\ntwo\n", "b": lzma.compress(b"x\n" * 100_000)}
    assert loaded(define(local, format="text", wholeText="true"), files) == [("one\r\n\ntwo\n",), ("x\n" * 100_000,)]


def test_sparks_readers_take_the_same_options(local):
    reads = {
        "prices": f'spark.read.csv("{INPUT}", "tea STRING, price DOUBLE", sep="::", header=True, locale="de-DE")',
        "lines": f'spark.readStream.text("{INPUT}")',
        "whole": f'spark.read.text("{INPUT}", wholetext=True)',
    }
    tables = (f"@dp.table\ndef {name}():\n    return {read}\n" for name, read in reads.items())
    local.define(teas_py=PYTHON_IMPORTS + "".join(tables))
    local.drop("input/a.bz2", bz2.compress(b"tea::price\nassam::7,5\n"))
    local.run()
    assert local.rows("prices") == [("assam", 7.5)]
    assert local.column("lines", "value") == ["assam::7,5", "tea::price"]
    assert local.column("whole", "value") == ["tea::price\nassam::7,5\n"]


def test_type_widening_comes_before_rescue(local):
    define(local, schemaEvolutionMode="addNewColumnsWithTypeWidening", rescuedDataColumn="rest")
    local.write({"transformations/viewed.sql": None})
    for number, text in enumerate(["id,tins\n1,3\n", "id,tins,due\n2,3.5,2029-05-06\n", "id,tins\n3,few\n"]):
        local.drop(f"input/{number}", text)
        local.run()
    assert local.rows("streamed", "id", "tins", "due") == [(1, 3, None), (2, 3.5, date(2029, 5, 6)), (3, None, None)]
    assert [json.loads(text)["tins"] for text in local.column("streamed", "rest") if text] == ["few"]


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": TEAS_CSV, "_SUCCESS": "", "_notes.json": "{}"},
        {"a.CSV.gz": gzip.compress(TEAS_CSV)},
        {"a.tsv": TEAS_CSV.replace(b",", b"\t")},
        {"year=2029/a.jsonl": TEAS_JSON},
        {"a.snappy.parquet": teas_parquet()},
        {"a": TEAS_CSV},
        {"a": b"", "b": bz2.compress(TEAS_JSON)},
        {"a": teas_parquet()},
    ],
    ids=["csv", "csv-gz", "tsv", "jsonl", "parquet", "bare-csv", "bare-json", "bare-parquet"],
)
def test_read_files_finds_the_format(local, files):
    assert loaded(define(local, format=None), files, "tea", "tins") == TEAS


def test_a_stream_keeps_the_format_that_it_found(local):
    loaded(define(local, format=None), {"a.json": TEAS_JSON})
    local.write({"transformations/viewed.sql": None})
    local.drop("input/0-stray.csv", TEAS_CSV)
    local.drop("input/b.json", '{"tea":"yunnan","tins":5}')
    assert "0-stray.csv" in local.refused("run")
    assert local.rows("streamed", "tea", "tins") == [*TEAS, ("yunnan", 5)]
