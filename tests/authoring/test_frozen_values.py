"""A package holds no clock value and no secret."""

import base64
import json
from pathlib import Path

import pytest

from harness.tracer import Json, analyzer, at, find, trace, views

SECRET = "quince-harbour-7731"
# Reads that reach nothing, on line 2, which must not take the blame.
HARMLESS = "import base64, json, os, time, pandas; time.time(); os.getenv('OTHER_TOKEN')\n"


@pytest.fixture(autouse=True)
def variables(monkeypatch: pytest.MonkeyPatch) -> None:
    for name in ("HASH_SECRET", "PGPASSWORD"):
        monkeypatch.setenv(name, SECRET)
    monkeypatch.setenv("OTHER_TOKEN", "medlar-quay-2204")
    monkeypatch.setenv("DB_CREDENTIALS", json.dumps({"key": SECRET}))
    for name in ("STAGE", "PRIMARY_KEY", "TOKENIZER"):
        monkeypatch.setenv(name, name.lower())


def refusal(root: Path, code: str) -> Json:
    result = trace(root, HARMLESS + code, analyzer, packaging=True)
    assert SECRET not in json.dumps(result.answer) + result.stderr
    error: Json = result.answer["error"]
    return error


def literal(value: str) -> str:
    return views(v=f"spark.range(1).select(F.lit({value}))")


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("datetime.now()", literal("pandas.Timestamp.now('UTC').year")),
        ("date.today()", views(v="spark.sql(f\"SELECT '{datetime.date.today() - datetime.timedelta(7)}'\")")),
        ("time.strftime()", "dp.create_sink('s', 'json', {'path': time.strftime('out/%A')})"),
        ("time.time()", literal("time.time() > 1.7e9")),
        ("time.gmtime()", "dp.create_streaming_table(f't{time.gmtime().tm_year}', comment=os.urandom(16).hex())"),
    ],
)
def test_the_time_is_refused_in_any_form(tmp_path: Path, call: str, code: str) -> None:
    error = refusal(tmp_path, code)
    assert (error["condition"], error["at"]) == ("CLOCK_IN_PACKAGE", at(3))
    assert call in error["message"] and "F.current_timestamp()" in error["message"]


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("HASH_SECRET", views(v="spark.createDataFrame([(base64.b64encode(os.environb[b'HASH_SECRET']),)])")),
        ("PGPASSWORD", "dp.create_streaming_table('t', comment=os.environ.copy()['PGPASSWORD'][:3].upper())"),
        ("HASH_SECRET", literal("int(os.getenv('HASH_SECRET'))")),
        ("DB_CREDENTIALS", literal("json.loads(os.environ['DB_CREDENTIALS'])['key']")),
        ("HASH_SECRET", literal("os.urandom(16).hex() + os.environ['HASH_SECRET']")),
    ],
)
def test_a_secret_is_refused_in_any_form(tmp_path: Path, name: str, code: str) -> None:
    error = refusal(tmp_path, code)
    assert (error["condition"], error["at"]) == ("SECRET_IN_PACKAGE", at(3))
    assert name in error["message"] and "rename the variable" in error["message"]


def test_a_read_in_an_imported_file_is_found_also_when_it_names_a_table(tmp_path: Path) -> None:
    sources = {
        "names.py": "def yearly(): return f't{datetime.datetime.utcnow().year}'",
        "p.py": "import names\n" + views(v="spark.range(1).toDF(*spark.table(names.yearly()).columns)"),
    }
    asked: list[str] = []

    def only_the_first_table(question: Json) -> Json:
        asked.extend(find(question["analyze"], "unparsed_identifier"))
        if asked[-1] != asked[0]:
            return {"error": {"condition": "TABLE_OR_VIEW_NOT_FOUND", "message": asked[-1]}}
        return {"schema": {"type": "struct", "fields": []}, "streaming": False}

    error = trace(tmp_path, sources, only_the_first_table, files=["p.py"], packaging=True).answer["error"]
    assert (error["condition"], error["at"]) == ("CLOCK_IN_PACKAGE", at(2, "names.py"))


def test_reads_that_reach_no_definition_are_packaged(tmp_path: Path) -> None:
    code = """
        import logging, os, random, tempfile, time, uuid
        logging.Formatter.converter = time.gmtime
        logging.basicConfig(format="%(asctime).2s %(message)s")
        began, environment = datetime.datetime.now(), dict(os.environ)
        dp.create_sink("s", "json", {"path": tempfile.mktemp(), str(uuid.uuid4()): str(random.randrange(2))})
        @dp.temporary_view
        def v():
            values = [environment[name] for name in ("STAGE", "PRIMARY_KEY", "TOKENIZER")]
            return spark.range(1).select(F.rand(), *map(F.lit, values), F.lit(datetime.date(1970, 1, 3)))
        logging.warning("slow: %s", datetime.datetime.now() - began > datetime.timedelta(hours=1))
        """
    result = trace(tmp_path, code, packaging=True)
    assert find(result.plan("v"), "literal") == [
        *({"string": text} for text in ("stage", "primary_key", "tokenizer")),
        {"date": 2},
    ]
    assert result.stderr == "20 slow: False\n"


def test_a_secret_that_only_signs_in_is_packaged_with_a_warning(tmp_path: Path) -> None:
    code = "import os\nassert os.environ['OTHER_TOKEN'] == 'medlar-quay-2204'\n" + literal("7")
    result = trace(tmp_path, code, packaging=True)
    assert find(result.plan("v"), "literal") == [{"integer": 7}]
    assert "warning: Python fails when OTHER_TOKEN (p.py:3) has another value" in result.stderr


def test_only_packaging_refuses(tmp_path: Path) -> None:
    result = trace(tmp_path, HARMLESS + literal("os.environb[b'HASH_SECRET']"))
    assert find(result.plan("v"), "binary") == [base64.b64encode(SECRET.encode()).decode()]
