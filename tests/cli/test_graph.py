"""`sluice graph`."""

import html
import re

from harness.pipelines import GOLD, PYTHON_IMPORTS, SILVER, bronze, medallion, sales

MARKUP = '<b id="x">&amp;</b>'


def sections(page):
    found = re.findall(r"<section.*?</section>", page, re.DOTALL)
    return {re.search(r"<h2>(\S+)", section)[1]: section for section in found}


def definitions(section):
    return [html.unescape(text) for text in re.findall(r"<pre>(.*?)</pre>", section, re.DOTALL)]


def test_text_and_mermaid_show_what_each_dataset_reads(local):
    medallion(local).define(more_sql="CREATE FLOW again AS INSERT INTO bronze BY NAME " + bronze("b/").split(" AS ")[1])
    assert [" ".join(line.split()) for line in local.sluice("graph").stdout.splitlines()] == [
        "bronze streaming table <- input/ (stream)",
        "<- b/ (stream, flow again)",
        "silver streaming table <- bronze (stream)",
        "gold materialized view <- silver",
    ]
    text = local.sluice("graph", "--format", "mermaid").stdout
    names = dict(re.findall(r'(n\d+)\(?\["(.*?)<br>', text))
    edges = {(names[start], arrow, names[end]) for start, arrow, end in re.findall(r"(n\d+) (\S+) (n\d+)", text)}
    assert edges == {
        ("input/", "-->", "bronze"),
        ("b/", '-->|"again"|', "bronze"),
        ("bronze", "-->", "silver"),
        ("silver", "-.->", "gold"),
    }
    assert not (local.root / "state").exists()


def test_the_page_shows_columns_definition_and_state(local):
    python = '@dp.materialized_view(\n    comment="Top",\n)\ndef top():\n    return spark.table("gold")'
    local.define(all_sql=f"{bronze()}\n{SILVER}\n\n{GOLD}\n", top_py=f"{PYTHON_IMPORTS}\n{python}\n\nOTHER = 1\n")
    local.drop("input/a.csv", sales("1,north,10", "2,north,5"))
    local.run()
    assert local.sluice("graph", "--format", "html", "--output", "graph.html").stdout == ""
    page = (local.root / "graph.html").read_text()
    found = sections(page)
    assert (definitions(found["silver"]), definitions(found["top"])) == ([SILVER], [python])
    assert "current · 2 rows" in found["silver"]
    assert re.findall(r"<td>(\w+)</td><td><code>(\w+)", found["gold"]) == [("region", "STRING"), ("total", "BIGINT")]
    assert not re.search(r'<script|src=|href="[^#]|@import', page)


def test_users_text_stays_text(local):
    view = f"CREATE MATERIALIZED VIEW v COMMENT '{MARKUP}' AS SELECT id AS `{MARKUP}` FROM bronze;"
    local.define(bronze_sql=bronze(MARKUP + "`a`%%/"), view_sql=view)
    page = local.sluice("graph", "--format", "html").stdout
    assert "<b " not in page and html.unescape(sections(page)["v"]).count(MARKUP) == 4
    label = re.search(r'n0\(\["(.*)<br>', local.sluice("graph", "--format", "mermaid").stdout)[1]
    assert re.fullmatch(r"([\w/]|#\d+;)+", label)
    assert html.unescape(label.replace("#", "&#")) == MARKUP + "`a`%%/"


def test_a_dataset_that_cannot_be_planned_yet_is_shown_with_the_reason(local):
    done = medallion(local, schema=None).sluice("graph", "--format", "html")
    assert "UNABLE_TO_INFER_SCHEMA" in sections(done.stdout)["bronze"]
    assert "gold is drawn without its flows" in done.stderr
