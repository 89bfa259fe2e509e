"""The forms in which a project reaches the CLI and the functions."""

import json
import shutil
import zipfile

import pytest

from harness.functions import FunctionError
from harness.pipelines import ORDERS_CSV, ORDERS_GOLD, PYTHON_IMPORTS, medallion, sales
from harness.polling import eventually

MANIFEST = "sluice-package.json"

FORMS = {
    "package": lambda cloud: cloud.package(),
    "package-in-s3": lambda cloud: cloud.upload_package(),
    "prefix-in-s3": lambda cloud: cloud.upload_sources(),
    "plain-zip": lambda cloud: shutil.make_archive(cloud.root, "zip", cloud.root),
}


def from_the_future(package):
    newer = package.with_name("newer.zip")
    with zipfile.ZipFile(package) as source, zipfile.ZipFile(newer, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            target.writestr(name, json.dumps({**json.loads(data), "format_version": 99}) if name == MANIFEST else data)
    return newer


def test_a_package_holds_the_spec_the_sql_and_a_format_version_but_no_data(local):
    medallion(local).drop("input/a.csv", sales("1,north,10"))
    local.run()
    local.sluice("package")
    with zipfile.ZipFile(local.root / "pipeline.zip") as package:
        assert {"spark-pipeline.yml", "transformations/gold.sql"} <= set(package.namelist())
        assert not [name for name in package.namelist() if name.startswith(("input/", "state/"))]
        assert json.loads(package.read(MANIFEST))["format_version"] == 1


def test_one_package_serves_any_stage_and_needs_no_python(cloud, tmp_path):
    cloud.use_example("orders")
    settings, cloud.settings = cloud.settings, {}
    package = cloud.package()
    cloud.settings = settings
    cloud.drop("input/orders.csv", ORDERS_CSV)
    cloud.sluice("run", "--spec", package, cwd=tmp_path, env={"SLUICE_PYTHON": str(tmp_path / "no-python")})
    assert cloud.rows("gold_sales") == ORDERS_GOLD


@pytest.mark.parametrize("form", FORMS)
def test_the_cli_and_the_functions_share_a_pipeline_in_any_form(cloud, tmp_path, form):
    pipeline = FORMS[form](medallion(cloud))
    cloud.drop("input/a.csv", sales("1,north,10"))
    cloud.sluice("run", "--spec", pipeline, cwd=tmp_path)
    assert cloud.deploy(pipeline).notify(cloud.drop("input/b.csv", sales("2,north,5"))) == ["loaded"]
    eventually(lambda: cloud.rows("gold"), [("north", 15)])


def test_the_functions_load_an_unpacked_package_as_a_layer_holds_it(cloud, tmp_path):
    cloud.use_example("orders")
    shutil.unpack_archive(cloud.package(), tmp_path / "layer")
    assert cloud.deploy(tmp_path / "layer").notify(cloud.drop("input/orders.csv", ORDERS_CSV)) == ["loaded"]
    eventually(lambda: cloud.rows("gold_sales"), ORDERS_GOLD)


def test_untraced_python_runs_in_the_cli_but_the_functions_point_to_sluice_package(cloud, tmp_path):
    cloud.use_example("orders")
    sources = cloud.upload_sources()
    functions = cloud.deploy(sources)
    record = cloud.drop("input/orders.csv", ORDERS_CSV)
    for _ in range(2):
        with pytest.raises(FunctionError, match="sluice package"):
            functions.notify(record)
        with pytest.raises(FunctionError, match="sluice package"):
            functions.refresh({})
    cloud.sluice("run", "--spec", sources, cwd=tmp_path)
    assert cloud.rows("gold_sales") == ORDERS_GOLD


def test_a_newer_format_version_is_refused_by_its_number(cloud):
    newer = from_the_future(medallion(cloud).package())
    assert "99" in cloud.refused("run", "--spec", newer)
    with pytest.raises(FunctionError, match="99"):
        cloud.deploy(newer).refresh({})
    assert cloud.glue_tables() == {}


def define_constant(project, expression):
    view = (
        f"@dp.materialized_view\ndef marked():\n    return spark.range(1).select(F.lit({expression}).alias('mark'))\n"
    )
    project.define(marked_py=f"import datetime, os\n{PYTHON_IMPORTS}{view}")


def test_the_time_of_packaging_is_not_packaged(local):
    define_constant(local, "datetime.datetime.now()")
    errors = local.refused("package")
    assert "CLOCK_IN_PACKAGE" in errors and "marked.py" in errors
    assert not (local.root / "pipeline.zip").exists()


def test_a_secret_from_the_environment_is_neither_packaged_nor_shown(local):
    define_constant(local, "os.environ['SHOP_API_TOKEN']")
    errors = local.refused("package", env={"SHOP_API_TOKEN": "dummy-walnut-4821"})
    assert "SECRET_IN_PACKAGE" in errors and "SHOP_API_TOKEN" in errors and "dummy-walnut-4821" not in errors
    assert not (local.root / "pipeline.zip").exists()
