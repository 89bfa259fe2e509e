"""`sluice init`."""

import json

import pytest

from harness.pipelines import ORDERS_GOLD


@pytest.mark.parametrize("flags", [[], ["--sql"]])
def test_a_new_project_runs_and_passes_its_own_test(local, tmp_path, flags):
    local.sluice("init", "--name", "my-shop", *flags, cwd=tmp_path)
    local.root = tmp_path / "my-shop"
    assert bool(list(local.root.rglob("*.py"))) == (not flags)
    assert json.loads(local.sluice("dry-run", "--json").stdout)["name"] == "my-shop"
    local.run()
    assert local.rows("gold_sales") == ORDERS_GOLD
    assert local.sluice("test").stdout.split() == ["ok", "sales"]


def test_init_overwrites_nothing(local):
    local.write({"shop/spark-pipeline.yml": "mine"})
    assert "PATH_ALREADY_EXISTS" in local.refused("init", "--name", "shop")
    assert local.stored("shop") == {"spark-pipeline.yml": b"mine"}


@pytest.mark.parametrize("name", ["", "../shop", "a b", "a: b"])
def test_a_name_must_be_plain(local, tmp_path, name):
    assert "INVALID_PROJECT_NAME" in local.refused("init", "--name", name)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["project", "spark-pipeline.yml"]


def test_a_name_that_yaml_reserves_stays_a_name(local):
    local.sluice("init", "--name", "null", "--sql")
    assert json.loads(local.sluice("dry-run", "--json", "--spec", "null").stdout)["name"] == "null"
