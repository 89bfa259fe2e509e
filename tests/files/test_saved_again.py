"""The orders example, saved again by other editors, systems and spreadsheets."""

import csv
import io

import pytest

from harness.pipelines import ORDERS_CSV, ORDERS_GOLD

TEXT = ORDERS_CSV.decode()
ROWS = list(csv.reader(io.StringIO(TEXT)))


def written(rows=ROWS, **dialect):
    csv.writer(buffer := io.StringIO(), **dialect).writerows(rows)
    return buffer.getvalue()


READABLE = {
    "excel-utf-8": written().encode("utf-8-sig"),
    "excel-unicode-text": written(delimiter="\t").encode("utf-16"),
    "excel-semicolons": written(delimiter=";"),
    "excel-sep-line": "sep=;\r\n" + written(delimiter=";"),
    "excel-stray-cells": written([row + ["", ""] for row in ROWS] + [[""] * 8] * 3),
    "classic-mac": written(lineterminator="\r"),
    "powershell": written(quoting=csv.QUOTE_ALL).encode("utf-16"),
    "pandas-index": written([[number or "", *row] for number, row in enumerate(ROWS)]),
    "titled": "Orders for March\n\n" + TEXT,
    "pretty-header": written([[name.replace("_", " ").title() for name in ROWS[0]], *ROWS[1:]]),
    "reordered": written([row[::-1] for row in ROWS]),
}

REFUSED = {
    "excel-ansi": written().encode("cp1252"),
    "decimal-commas": written(delimiter=";").replace(".", ","),
    "quotes-lost": TEXT.replace('"', ""),
    "header-lost": written(ROWS[1:]),
    "local-dates": TEXT.replace("2026-03-02", "02/03/2026"),
    "cut-short": TEXT[: TEXT.index(", Ben")],
}


@pytest.mark.parametrize("way", READABLE)
def test_the_input_reads_the_same(local, way):
    local.use_example("orders-sql")
    local.drop("input/orders.csv", READABLE[way])
    local.run()
    assert local.rows("bronze_orders") == [tuple(row) for row in ROWS[1:]]


@pytest.mark.parametrize("way", REFUSED)
def test_an_input_that_would_be_misread_is_refused(local, way):
    local.use_example("orders-sql")
    local.drop("input/orders.csv", REFUSED[way])
    assert "orders.csv" in local.refused("run")
    assert local.rows("bronze_orders") == []


def save_again(local, pattern, encoding):
    for path in local.root.rglob(pattern):
        path.write_bytes(path.read_text(encoding="utf-8").replace("\n", "\r\n").encode(encoding))


def test_a_project_saved_on_windows_and_copied_through_a_mac_runs(local):
    local.use_example("orders")
    save_again(local, "*.*", "utf-8-sig")
    local.write({"transformations/.DS_Store": b"\0\0\0\1Bud1", "transformations/._gold.sql": b"\0\5\x16\7\xff"})
    local.drop("input/orders.csv", ORDERS_CSV)
    local.run()
    assert local.rows("gold_sales") == ORDERS_GOLD


@pytest.mark.parametrize("name", ["spark-pipeline.yml", "gold.sql", "silver.py"])
def test_a_definition_in_utf_16_runs_or_is_refused_by_name(local, name):
    local.use_example("orders")
    save_again(local, name, "utf-16")
    local.drop("input/orders.csv", ORDERS_CSV)
    done = local.call("run")
    if done.returncode == 0:
        assert local.rows("gold_sales") == ORDERS_GOLD
    else:
        assert name in done.stderr
