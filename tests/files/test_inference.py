"""Inference that can be left alone: it alters no value, and follows the files that come later."""

import json
from datetime import date
from decimal import Decimal

import pytest

from harness.pipelines import PYTHON_IMPORTS, read_files

INPUT = "s3://__BUCKET__/__PREFIX__/input/"
BEYOND_DOUBLES = 2**53 + 1


def stream(project, select="*", **options):
    source = read_files(**{"header": None, "schema": None, **options})
    project.define(bronze_sql=f"CREATE STREAMING TABLE bronze AS SELECT {select} FROM STREAM {source};")
    return project


def load(project, name, content):
    project.drop(f"input/{name}", content)
    return project.run()


def type_of(project, column, table="bronze"):
    return str(project.table(table).schema().find_field(column).field_type)


def reading(kind, key, value):
    """A file with one row, whose `value` is written as it is given."""
    return f"id,value\n{key},{value}\n" if kind == "csv" else f'{{"id":{key},"value":{value}}}\n'


def test_codes_stay_text_and_plain_values_get_types(local):
    codes = ["00731", "+3545550199", "14D", "7F", "31E2", "0x1F", "1" * 40, "0.12345678901234567891", "2029-05", "-007"]
    names = [f"code{number}" for number in range(len(codes))]
    load(stream(local), "a.csv", f"{','.join(names)},n,x,day,ok\n{','.join(codes)},0,0.5,2029-05-06,true\n")
    assert local.rows("bronze") == [(*codes, 0, 0.5, date(2029, 5, 6), True, None)]


def test_one_code_far_down_keeps_the_column_as_text(local):
    load(stream(local), "a.csv", "id,zip\n" + "1,73100\n" * 20_000 + "2,00731\n")
    assert set(local.column("bronze", "zip")) == {"73100", "00731"}


def test_sparks_reader_keeps_codes_and_reads_semicolons(local):
    read = f'spark.read.csv("{INPUT}", header=True, inferSchema=True)'
    local.define(towns_py=f"{PYTHON_IMPORTS}@dp.materialized_view\ndef towns():\n    return {read}\n")
    load(local, "a.csv", "id;zip\n1;00731\n2;73100\n")
    assert local.rows("towns") == [(1, "00731"), (2, "73100")]


@pytest.mark.parametrize(
    ("kind", "empty", "later", "wanted"),
    [
        ("csv", "", "12", 12),
        ("csv", "", "2029-05-06", date(2029, 5, 6)),
        ("csv", "", "00731", "00731"),
        ("json", "null", "1.5", 1.5),
        ("json", "null", '{"depth":3}', {"depth": 3}),
        ("json", "null", "[3]", [3]),
    ],
)
def test_a_column_without_a_value_takes_the_type_of_its_first(local, kind, empty, later, wanted):
    load(stream(local, format=kind), "a", reading(kind, 1, empty))
    load(local, "b", reading(kind, 2, later))
    assert local.rows("bronze", "id", "value") == [(1, None), (2, wanted)]


@pytest.mark.parametrize(
    ("empty", "later", "wanted"), [("[]", "[3]", ["3"]), ('{"a":1,"b":null}', '{"a":1,"b":3}', {"a": 1, "b": "3"})]
)
def test_a_nested_field_without_a_value_keeps_later_values_as_text(local, empty, later, wanted):
    load(stream(local, format="json"), "a", reading("json", 1, empty))
    load(local, "b", reading("json", 2, later))
    assert dict(local.rows("bronze", "id", "value"))[2] == wanted


def test_a_column_that_has_held_words_stays_text(local):
    load(stream(local), "a", reading("csv", 1, ""))
    load(local, "b", reading("csv", 2, "high"))
    load(local, "c", reading("csv", 3, "7"))
    assert local.rows("bronze", "id", "value") == [(1, None), (2, "high"), (3, "7")]


def define_readers(project):
    project.define(
        silver_sql="CREATE STREAMING TABLE silver AS SELECT * FROM STREAM bronze;",
        levels_sql="CREATE STREAMING TABLE levels AS SELECT DISTINCT value FROM STREAM bronze;",
        counts_sql="CREATE MATERIALIZED VIEW counts AS SELECT value, count(*) AS n FROM silver GROUP BY value;",
    )


@pytest.mark.parametrize(
    ("kind", "later", "ty", "old", "new"),
    [
        ("csv", "5000000000", "long", 7, 5_000_000_000),
        ("csv", "7.25", "double", 7.0, 7.25),
        ("csv", "00731", "string", "7", "00731"),
        ("csv", "1" * 22, "decimal(38, 0)", Decimal(7), Decimal("1" * 22)),
        ("json", "7.25", "double", 7.0, 7.25),
    ],
)
def test_widening_keeps_earlier_rows_their_stamps_and_all_that_reads_them(local, kind, later, ty, old, new):
    define_readers(stream(local, "*, current_timestamp() AS seen, _metadata.file_name AS file", format=kind))
    load(local, "a", reading(kind, 1, 7))
    stamps = {name: local.rows(name, "id", "seen") for name in ("bronze", "silver")}
    local.remove("input/a")
    load(local, "b", reading(kind, 2, later))
    load(local, "c", reading(kind, 3, 7))

    assert type_of(local, "value") == type_of(local, "value", "silver") == ty
    assert local.rows("bronze", "id", "value", "file") == [(1, old, "a"), (2, new, "b"), (3, old, "c")]
    assert local.rows("silver", "id", "value") == [(1, old), (2, new), (3, old)]
    assert local.column("levels", "value") == sorted([old, new])
    assert dict(local.rows("counts")) == {old: 2, new: 1}
    assert {name: local.rows(name, "id", "seen")[:1] for name in stamps} == stamps


def test_a_column_is_widened_twice(project):
    define_readers(stream(project))
    for key, value in enumerate([7, 5_000_000_000, 7.25]):
        load(project, f"{key}.csv", reading("csv", key, value))
    assert project.rows("silver", "id", "value") == [(0, 7), (1, 5_000_000_000), (2, 7.25)]
    assert project.rows("counts") == [(7, 1), (7.25, 1), (5_000_000_000, 1)]


def test_a_rewrite_that_would_stamp_rows_anew_downstream_waits_for_consent(local):
    silver = "CREATE STREAMING TABLE silver AS SELECT id, value, current_timestamp() AS seen FROM STREAM bronze;"
    stream(local).define(silver_sql=silver)
    load(local, "a", reading("csv", 1, 7))
    before = local.rows("silver")
    local.drop("input/b", reading("csv", 2, 7.25))
    assert "--force" in local.refused("run")
    assert local.rows("silver") == before
    local.sluice("retry", local.location("input/b"), "--force")
    assert local.rows("silver", "id", "value") == [(1, 7), (2, 7.25)]


def test_one_file_widens_two_columns_and_adds_a_third(local):
    load(stream(local), "a", "id,value\n1,7\n")
    load(local, "b", "id,value,note\n5000000000,7.25,wet\n")
    assert local.rows("bronze", "id", "value", "note") == [(1, 7, None), (5_000_000_000, 7.25, "wet")]


@pytest.mark.parametrize(("kind", "word"), [("csv", "dry"), ("json", '"dry"'), ("csv", "1.5\n4,dry")])
def test_a_word_among_numbers_quarantines_its_file_and_changes_no_type(local, kind, word):
    load(stream(local, format=kind), "a", reading(kind, 1, 7))
    before = type_of(local, "value")
    local.drop("input/b", reading(kind, 2, word))
    local.drop("input/c", reading(kind, 3, 8))
    assert "dry" in local.refused("run")
    assert local.rows("bronze", "id", "value") == [(1, 7), (3, 8)]
    assert type_of(local, "value") == before


@pytest.mark.parametrize(
    ("kind", "shape", "select"),
    [
        ("csv", "{}", "value"),
        ("json", "{}", "value"),
        ("json", '{{"n":{}}}', "value"),
        ("json", "[{}]", "value"),
        ("csv", "{}", "value AS renamed"),
    ],
    ids=["csv", "json", "struct", "array", "renamed"],
)
@pytest.mark.parametrize("values", [(BEYOND_DOUBLES, 0.5), (0.5, BEYOND_DOUBLES)], ids=["id-first", "id-last"])
def test_a_long_id_is_not_rounded_to_share_a_column_with_a_fraction(local, kind, shape, select, values):
    load(stream(local, select, format=kind), "a", reading(kind, 1, shape.format(values[0])))
    before = local.rows("bronze")
    local.drop("input/b", reading(kind, 2, shape.format(values[1])))
    if local.call("run").returncode:
        assert local.rows("bronze") == before
    else:
        assert str(BEYOND_DOUBLES) in str(local.table("bronze").scan().to_arrow().to_pylist())


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_a_new_folder_key_becomes_a_column(local, kind):
    load(stream(local, format=kind), "year=2029/a", reading(kind, 1, 7))
    load(local, "year=2030/gauge=weir/b", reading(kind, 2, 8))
    load(local, "year=2030/c", reading(kind, 3, 9))
    assert local.rows("bronze", "id", "year", "gauge") == [(1, 2029, None), (2, 2030, "weir"), (3, 2030, None)]


@pytest.mark.parametrize(("later", "wanted"), [("5000000000", [7, 5_000_000_000]), ("00731", ["00731", "7"])])
def test_a_folder_value_widens_its_column(local, later, wanted):
    load(stream(local), "gauge=7/a", reading("csv", 1, 7))
    load(local, f"gauge={later}/b", reading("csv", 2, 8))
    assert local.column("bronze", "gauge") == wanted


@pytest.mark.parametrize(
    "text",
    [
        "river;level\nAire;3\nWye;4\n",
        '"river";"level"\n"Aire";"3"\n"Wye";"4"\n',
        "river\tlevel\nAire\t3\nWye\t4\n",
        "sep=|\nriver|level\nAire|3\nWye|4\n",
        "Gauge readings\n\nriver,level\nAire,3\nWye,4\n",
        "Gauge readings;\nSpring;\nriver;level\nAire;3\nWye;4\n",
    ],
    ids=["semicolons", "quoted", "tabs", "sep-line", "title", "padded-titles"],
)
def test_inference_reads_what_a_declared_schema_reads(local, text):
    load(stream(local), "a", text)
    load(local, "b", text.replace("Aire", "Don").replace("Wye", "Exe"))
    assert local.rows("bronze") == [("Aire", 3, None), ("Don", 3, None), ("Exe", 4, None), ("Wye", 4, None)]


@pytest.mark.parametrize(
    ("first", "later", "wanted"),
    [
        ('{"a":1}', '{"a":2,"b":"x"}', [{"a": 1, "b": None}, {"a": 2, "b": "x"}]),
        ('{"a":1}', '{"a":2.5}', [{"a": 1}, {"a": 2.5}]),
        ('{"a":1}', '{"A":2}', [{"a": 1}, {"a": 2}]),
        ('{"a":1}', '{"a":"x"}', [{"a": "1"}, {"a": "x"}]),
        ('{"a":{"b":1}}', '{"a":"x"}', [{"a": '{"b":1}'}, {"a": "x"}]),
        ('[{"a":1}]', '[{"b":true}]', [[{"a": 1, "b": None}], [{"a": None, "b": True}]]),
        ("[1]", "[2.5]", [[1], [2.5]]),
    ],
    ids=["new", "fraction", "case", "word", "object-then-word", "new-in-array", "fraction-in-array"],
)
def test_nested_json_fields_follow_later_files(local, first, later, wanted):
    stream(local, format="json").define(silver_sql="CREATE STREAMING TABLE silver AS SELECT * FROM STREAM bronze;")
    load(local, "a", reading("json", 1, first))
    load(local, "b", reading("json", 2, later))
    assert local.rows("bronze", "id", "value") == local.rows("silver", "id", "value") == list(enumerate(wanted, 1))


def load_misfits(project, kind="json"):
    """Two patients, of whom the second has words where the first has numbers."""
    texts = {
        "csv": ["id,pin,age\n1,4821,30\n", "id,pin,age\n2,pin-9944,forty\n"],
        "json": ['{"id":1,"pin":4821,"age":30}', '{"id":2,"pin":"pin-9944","age":"forty"}'],
    }
    for name, text in zip("ab", texts[kind], strict=True):
        load(project, name, text)


def rescued(project, table):
    values = json.loads(dict(project.rows(table, "id", "_rescued_data"))[2])
    return {name: value for name, value in values.items() if name != "_file_path"}


HIDING = ["* EXCEPT (pin)", "id, age, _rescued_data", "* EXCEPT (pin), sha2(string(pin), 256) AS pin"]


@pytest.mark.parametrize("kind", ["csv", "json"])
@pytest.mark.parametrize("select", HIDING)
def test_the_rescued_column_leaves_out_what_the_query_drops_or_masks(local, kind, select):
    load_misfits(stream(local, select, format=kind, schemaEvolutionMode="rescue"), kind)
    assert rescued(local, "bronze") == {"age": "forty"}


@pytest.mark.parametrize(
    "query",
    [
        "STREAMING TABLE shared AS SELECT * EXCEPT (pin) FROM STREAM bronze",
        "STREAMING TABLE shared AS SELECT id, age, hash(pin) AS pin, _rescued_data FROM STREAM bronze",
        "MATERIALIZED VIEW shared AS SELECT * EXCEPT (pin) FROM bronze",
        "MATERIALIZED VIEW shared AS WITH every AS (SELECT * FROM bronze) SELECT * EXCEPT (pin) FROM every",
        "MATERIALIZED VIEW shared AS SELECT DISTINCT * EXCEPT (pin) FROM bronze",
        "MATERIALIZED VIEW shared AS SELECT * EXCEPT (pin) FROM (SELECT * FROM bronze UNION SELECT * FROM bronze)",
    ],
    ids=["stream", "mask", "view", "cte", "distinct", "union"],
)
def test_the_rescued_column_does_not_undo_a_drop_or_a_mask_downstream(local, query):
    stream(local, format="json", schemaEvolutionMode="rescue").define(shared_sql=f"CREATE {query};")
    load_misfits(local)
    assert rescued(local, "bronze") == {"pin": "pin-9944", "age": "forty"}
    assert rescued(local, "shared") == {"age": "forty"}


@pytest.mark.parametrize(
    ("select", "later"),
    [
        ("* EXCEPT (pin)", '{"id":2,"PIN":"pin-9944"}'),
        ("* EXCEPT (card), card.bank", '{"id":2,"card":{"bank":"Tay","pin":"pin-9944"}}'),
        ("id, to_json(struct(id, _rescued_data)) AS rest", '{"id":2,"pin":"pin-9944"}'),
    ],
    ids=["other-case", "nested", "wrapped"],
)
def test_a_dropped_value_does_not_come_back_in_another_form(local, select, later):
    stream(local, select, format="json", schemaEvolutionMode="rescue")
    load(local, "a", '{"id":1,"pin":4821,"card":{"bank":"Tay","pin":4821}}')
    load(local, "b", later)
    assert local.column("bronze", "id") == [1, 2]
    assert "pin-9944" not in str(local.rows("bronze"))
