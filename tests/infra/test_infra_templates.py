"""The SAM template and the CDK app: valid, alike, and as strict as the docs say."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import parameters
from harness.cloudformation import Stack, cdk_template, sam_stack, values_for
from harness.events import ACCOUNT
from harness.iam import Role, as_list
from harness.loopback import REGION
from harness.paths import REPOSITORY

NAME = "shop"
BUCKET = f"arn:aws:s3:::shop-{ACCOUNT}-{REGION}"

SIZED = {
    "Prefix": "sales/eu",
    "SourceFolder": "in/orders",
    "SecondSourceFolder": "in/returns",
    "ThirdSourceFolder": "rates",
    "WarehouseFolder": "tables",
    "StorageFolder": "flows",
    "SinkFolder": "out",
    "ExtraReadArns": "arn:aws:s3:::landing,arn:aws:s3:::landing/*",
    "ExtraWriteArns": "arn:aws:s3:::*",
    "Architecture": "arm64",
    "MemoryMb": "4096",
    "ScratchMb": "10240",
    "KmsKeyArn": f"arn:aws:kms:{REGION}:{ACCOUNT}:key/1234abcd-12ab-34cd-56ef-1234567890ab",
    "AlarmTopicArn": f"arn:aws:sns:{REGION}:{ACCOUNT}:pager",
    "SweepMinutes": "5",
    "StaleMinutes": "20",
    "LogRetentionDays": "90",
}
EXISTING = {
    **dict.fromkeys(["ExistingBucket", "ExistingDatabase", "ExistingCheckpointTable"], "true"),
    **{"Bucket": "lake", "Database": "sales", "CheckpointTable": "kept", "ThirdSourceFolder": "rates"},
}


def stack_with(**given):
    return sam_stack(NAME, values_for(NAME, **given))


def lint(path, *options):
    command = [Path(sys.executable).with_name("cfn-lint"), "--region", REGION, "--template", path, *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def comparable(node, key=None):
    """Without what the two tools write differently to the same effect."""
    if key == "DashboardBody":
        return json.loads(node)
    if key in ("Action", "Resource"):
        return sorted(as_list(node))
    if isinstance(node, list):
        return [comparable(part) for part in node]
    if isinstance(node, dict):
        skipped = {"Code", "Content", "Tags", "Metadata", "DependsOn"} | ({"Condition"} if "Type" in node else set())
        return {
            name: comparable(part, name)
            for name, part in node.items()
            if name not in skipped and not (name.endswith("Policy") and part == "Delete")
        }
    return node


def test_the_sam_template_passes_cfn_lint():
    lint(parameters.TEMPLATE)


def test_the_comparison_varies_every_parameter():
    assert SIZED.keys() | EXISTING.keys() == parameters.declared().keys()


@pytest.mark.parametrize("given", [{}, SIZED, EXISTING], ids=["defaults", "sized", "existing"])
def test_the_cdk_app_passes_cfn_lint_and_creates_what_the_sam_template_does(tmp_path, given):
    values = values_for(NAME, **given)
    path = cdk_template(tmp_path, NAME, values)
    # CDK gives every function a redundant DependsOn for its role.
    lint(path, "--ignore-checks", "W3005")
    sam, cdk = sam_stack(NAME, values), Stack(json.loads(path.read_text()), NAME, {})
    assert cdk.resources.keys() == sam.resources.keys()
    for id, resource in sam.resources.items():
        assert comparable(cdk.resources[id]) == comparable(resource), id
    assert json.loads(cdk.outputs.pop("Parameters")) == values
    assert cdk.outputs == sam.outputs
    for stack in (sam, cdk) if "DataBucket" in sam.resources else ():
        assert list(map(stack.plain, as_list(stack.resources["DataBucket"]["DependsOn"]))) == ["BucketInvokesIngest"]


def test_data_outlives_the_stack():
    kept = {id for id, made in stack_with().resources.items() if made.get("DeletionPolicy", "").startswith("Retain")}
    assert kept == {"DataBucket", "TlsOnly", "Checkpoints", "GlueDatabase"}


def test_only_table_and_state_files_lose_their_old_versions():
    rules = stack_with().properties("DataBucket")["LifecycleConfiguration"]["Rules"]
    expiring = [rule.get("Prefix") for rule in rules if any("Expir" in key for key in rule)]
    assert expiring == ["pipeline/warehouse/", "pipeline/state/"]


def test_every_source_folder_announces_creations_and_removals():
    sent = stack_with(**SIZED).properties("DataBucket")["NotificationConfiguration"]["LambdaConfigurations"]
    assert [(each["Filter"]["S3Key"]["Rules"][0]["Value"], each["Event"]) for each in sent] == [
        (f"sales/eu/{folder}/", f"s3:Object{event}:*")
        for folder in ("in/orders", "in/returns", "rates")
        for event in ("Created", "Removed")
    ]


@pytest.mark.parametrize("id", ["IngestRole", "RefreshRole"])
def test_no_function_can_change_a_source_even_with_every_bucket_granted(id):
    role = Role(stack_with(**SIZED).properties(id))
    assert role.allows("s3:PutObject", f"{BUCKET}/elsewhere")
    for folder in ("in/orders", "in/returns", "rates"):
        for action in ("s3:PutObject", "s3:DeleteObject", "s3:DeleteObjectVersion"):
            assert not role.allows(action, f"{BUCKET}/sales/eu/{folder}/a.csv")


def test_ingest_can_neither_change_the_catalog_nor_delete_a_file():
    actions = {action for action, _ in Role(stack_with(**SIZED).properties("IngestRole")).grants["Allow"]}
    assert {action for action in actions if action.startswith("glue:")} == {"glue:GetDatabase", "glue:GetTable"}
    assert not [action for action in actions if action.startswith("s3:Delete") or "*" in action]


def test_the_docs_cover_every_parameter_and_alarm():
    deploying, operating = ((REPOSITORY / f"docs/{page}.md").read_text() for page in ("deploying", "operating"))
    assert [name for name in parameters.declared() if f"`{name}`" not in deploying] == []
    alarms = [made["Properties"] for made in stack_with().resources.values() if made["Type"].endswith("::Alarm")]
    assert [f"{NAME}-{alarm}" for alarm in re.findall(r"^### `(.+)`", operating, re.MULTILINE)] == [
        alarm["AlarmName"] for alarm in alarms
    ]
