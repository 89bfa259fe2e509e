"""The deploy script: what it refuses, and what it hands to SAM and CDK."""

import json
import shlex
import sys
import uuid
import zipfile

import boto3
import pytest

import checks
import deploy
import parameters
from harness.cloud import PREFIX
from harness.cloudformation import X86_64_ELF, placeholder_functions, values_for
from harness.deployment import create_stack
from harness.events import ACCOUNT
from harness.loopback import REGION
from harness.paths import binary
from harness.pipelines import medallion
from parameters import Refusal

HOME = "s3://lake/pipeline"
GLUE = f"arn:aws:glue:{REGION}:{ACCOUNT}"


def problems(source=f"{HOME}/input/", storage=f"{HOME}/state/", sink=f"{HOME}/exports/a", table="bronze", **given):
    pipeline = {
        "storage": storage,
        "database": "shop",
        "datasets": [{"name": table, "kind": "streaming_table"}],
        "sources": [{"location": source}],
        "sinks": [sink],
    }
    return list(checks.pipeline_problems(pipeline, values_for("shop", Bucket="lake", **given)))


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"source": f"{HOME}/input"},
        {"source": f"{HOME}/input/2026/*.csv"},
        {"source": f"{HOME}/rates/eur.csv", "SecondSourceFolder": "rates"},
        {"source": "s3://landing/in/", "ExtraReadArns": "arn:aws:s3:::landing,arn:aws:s3:::landing/in/*"},
        {"source": "s3://lake/rates.csv", "ExtraReadArns": "arn:aws:s3:::lake/rates.csv"},
        {"sink": "s3://lake/out", "ExtraWriteArns": "arn:aws:s3:::lake/out/*"},
        {"table": "shop.bronze"},
        {"table": "hr.staff", "ExtraWriteArns": f"{GLUE}:catalog,{GLUE}:database/hr,{GLUE}:table/hr/*"},
    ],
)
def test_a_pipeline_within_the_stacks_reach_passes(case):
    assert problems(**case) == []


@pytest.mark.parametrize(
    ("case", "wanted"),
    [
        ({"source": "/home/ada/input"}, "local path"),
        ({"storage": "/tmp/state"}, "local path"),
        ({"source": f"{HOME}/input-old/"}, "outside what the stack watches"),
        ({"source": f"{HOME}/input*"}, "outside what the stack watches"),
        ({"source": f"{HOME}/"}, "outside what the stack watches"),
        ({"source": "s3://landing/in/"}, "add arn:aws:s3:::landing,arn:aws:s3:::landing/in/* to ExtraReadArns"),
        ({"source": "s3://landing/in/", "ExtraReadArns": "arn:aws:s3:::landing/*"}, "ExtraReadArns"),
        ({"storage": f"{HOME}/checkpoints/"}, "set StorageFolder"),
        ({"sink": f"{HOME}/out/"}, "set SinkFolder"),
        ({"sink": f"{HOME}/input/again/", "ExtraWriteArns": "arn:aws:s3:::*"}, "in a source folder"),
        ({"table": "hr.staff"}, "hr.staff is outside the stack's database"),
    ],
)
def test_a_pipeline_beyond_it_is_refused_with_a_remedy(case, wanted):
    (problem,) = problems(**case)
    assert wanted in problem


@pytest.mark.parametrize(
    ("word", "wanted"),
    [
        ("Memory=4096", "Did you mean MemoryMb?"),
        ("MemoryMb", "Write Name=value"),
        ("MemoryMb=4GB", "from 512 to 10240"),
        ("Architecture=amd64", "one of x86_64, arm64"),
        ("Prefix=orders/", "Prefix is `orders/`"),
        ("SourceFolder=warehouse/in", "overlaps WarehouseFolder"),
        ("SecondSourceFolder=input", "overlaps"),
        ("SweepMinutes=45", "twice SweepMinutes"),
    ],
)
def test_a_bad_parameter_is_named(word, wanted):
    with pytest.raises(Refusal) as refused:
        values_for("shop", **parameters.parse([word]))
    (problem,) = refused.value.args
    assert wanted in problem


@pytest.mark.parametrize(
    ("content", "architecture", "wanted"),
    [
        (X86_64_ELF + b"\0GLIBC_2.2.5\0GLIBC_2.34\0", "x86_64", []),
        (X86_64_ELF + b"\0GLIBC_2.9\0GLIBC_2.38\0", "x86_64", ["needs glibc 2.38"]),
        (X86_64_ELF, "arm64", ["not built for Linux on arm64"]),
    ],
    ids=["fits", "glibc", "processor"],
)
def test_a_binary_that_lambda_cannot_start_is_refused(tmp_path, content, architecture, wanted):
    path = placeholder_functions(tmp_path, content) / "ingest/bootstrap.zip"
    for problem, part in zip(checks.function_problems(path, architecture), wanted, strict=True):
        assert part in problem


@pytest.fixture
def session(aws, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", aws.endpoint)
    return boto3.Session()


@pytest.fixture
def stack():
    return f"shop-{uuid.uuid4().hex[:8]}"


def test_kept_data_is_used_only_when_asked_for_and_ready(cloud, session):
    def found(**given):
        values = values_for(cloud.bucket, Bucket=cloud.bucket, CheckpointTable=cloud.bucket, **given)
        return "\n".join(checks.account_problems(session, values, is_new_stack=True))

    existing = dict.fromkeys(["ExistingBucket", "ExistingDatabase", "ExistingCheckpointTable"], "true")
    assert all(f"Set {name}=true" in found() for name in existing)
    assert "does not send its events to EventBridge" in found(**existing)
    # moto stores this setting, and leaves it out of its answer.
    session.events.register(
        "after-call.s3.GetBucketNotificationConfiguration",
        lambda parsed, **_: parsed.update(EventBridgeConfiguration={}),
    )
    assert f"keeps its tables in {cloud.location('warehouse')}" in found(**existing)
    assert "Database absent does not exist" in found(**existing, Database="absent")
    assert found(**existing, Prefix=PREFIX) == ""


@pytest.mark.parametrize(("tool", "other"), [("sam", "cdk"), ("cdk", "sam")])
def test_an_update_starts_from_the_deployed_parameters(aws, session, stack, tool, other):
    assert deploy.deployed_parameters(session, stack, tool) == {}
    values = values_for(stack, MemoryMb="4096", Prefix="sales")
    if tool == "sam":
        create_stack(aws, stack, {"RefreshFunction": "refresh"}, values)
    else:
        create_stack(aws, stack, {"RefreshFunction": "refresh", "Parameters": json.dumps(values)})
    deployed = deploy.deployed_parameters(session, stack, tool)
    assert parameters.resolve(stack, ACCOUNT, REGION, deployed, {"ScratchMb": "512"}) == values | {"ScratchMb": "512"}
    with pytest.raises(Refusal, match="Prefix is sales in the deployed stack"):
        parameters.resolve(stack, ACCOUNT, REGION, deployed, {"Prefix": "other"})
    with pytest.raises(Refusal, match="came from `make deploy"):
        deploy.deployed_parameters(session, stack, other)


def test_an_unrelated_stack_is_never_overwritten(aws, session, stack):
    create_stack(aws, stack, {})
    with pytest.raises(Refusal, match="not a deployed pipeline"):
        deploy.deployed_parameters(session, stack, "sam")


@pytest.fixture
def script(local, session, tmp_path, monkeypatch, capfd):
    """Runs the script with the real CLI, and in the place of SAM a program that prints its arguments."""
    monkeypatch.setenv("SLUICE", str(binary("sluice")))
    monkeypatch.setenv("SAM", shlex.join([sys.executable, "-c", "import sys; print('sam', *sys.argv[1:])"]))
    functions = placeholder_functions(tmp_path / "functions")

    def run(*words):
        return deploy.main(["--pipeline", str(local.root), "--functions", str(functions), *words]), *capfd.readouterr()

    return run


def test_a_deployment_ends_by_saying_where_to_drop_and_what_to_query(local, script):
    local.use_example("orders-sql")
    status, out, err = script("MemoryMb=4096")
    assert status == 0, err
    assert "--stack-name sluice-orders-sql" in out and 'MemoryMb="4096"' in out
    assert f"s3://sluice-orders-sql-{ACCOUNT}-{REGION}/pipeline/input" in out
    assert deploy.ON_OVERWRITE["compare"] in out
    assert 'SELECT * FROM "sluice_orders_sql"."gold_sales"' in out


def test_staging_leaves_the_package_and_deploys_nothing(local, script, tmp_path):
    medallion(local)
    status, out, err = script("--stage", str(tmp_path / "staged"))
    assert status == 0 and "--stack-name" not in out, err
    assert zipfile.is_zipfile(tmp_path / "staged/layer/pipeline.zip")


def test_an_unwatched_source_stops_the_deployment(local, script):
    medallion(local, path="landing/")
    status, out, err = script()
    assert (status, out) == (1, "")
    assert "pipeline/landing" in err and "outside what the stack watches" in err
