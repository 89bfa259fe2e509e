"""Checks a pipeline, packages it, and deploys it with SAM or CDK. `make deploy` and `make deploy-cdk` run this."""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import boto3
from botocore.exceptions import BotoCoreError, ClientError

import checks
import parameters
from parameters import Refusal

INFRA = Path(__file__).resolve().parent
FUNCTIONS = ("ingest", "refresh")
NO_TELEMETRY = {"SAM_CLI_TELEMETRY": "0", "CDK_DISABLE_CLI_TELEMETRY": "true"}
BINDINGS = ("SLUICE_BUCKET", "SLUICE_PREFIX", "SLUICE_DATABASE", "SLUICE_CHECKPOINT_TABLE")

ON_OVERWRITE = {
    "compare": "New files are appended, and so is what a loaded file has gained. A doubtful version is quarantined.",
    "append": "New files are appended. So are new bytes under a name that is already loaded.",
    "ignore": "New files are appended. New bytes under a name that is already loaded are ignored.",
    "reject": "New files are appended. New bytes under a name that is already loaded are quarantined.",
    "replace": "New files are appended. New bytes under a name that is already loaded replace that file's rows.",
}
BATCH = "The files that are there now replace what was read before: overwriting or deleting one changes the tables."


def run(command, **how):
    env = {name: value for name, value in os.environ.items() if name not in BINDINGS} | NO_TELEMETRY
    # cargo-lambda finds zig, and CDK its Python, in this script's environment.
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env.get("PATH", "")])
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, env=env, text=True, **how)
    except OSError as error:
        raise Refusal(f"Cannot run {words[0]}: {error.strerror}. docs/deploying.md lists what is needed.") from None
    if done.returncode:
        raise Refusal(f"`{shlex.join(words[:3])} ...` failed, for the reason above.")
    return done.stdout


def describe(sluice, folder, values=None):
    names = ("Bucket", "Prefix", "Database") if values else ()
    bindings = [f"--{name.lower()}={values[name]}" for name in names]
    return json.loads(run([sluice, "dry-run", "--json", "--offline", *bindings], cwd=folder, stdout=subprocess.PIPE))


def find_stack(session, name):
    try:
        return session.client("cloudformation").describe_stacks(StackName=name)["Stacks"][0]
    except ClientError as error:
        if "does not exist" in error.response["Error"]["Message"]:
            return None
        raise


def outputs(stack):
    return {output["OutputKey"]: output["OutputValue"] for output in stack.get("Outputs", [])}


def deployed_parameters(session, name, tool):
    """Empty for a stack that is yet to be created."""
    stack = find_stack(session, name)
    if not stack or stack["StackStatus"] == "REVIEW_IN_PROGRESS":
        return {}
    if stack["StackStatus"] == "ROLLBACK_COMPLETE":
        raise Refusal(f"Creating {name} failed earlier. Run `aws cloudformation delete-stack --stack-name {name}`.")
    made = outputs(stack)
    if "RefreshFunction" not in made:
        raise Refusal(f"The stack {name} ({stack['StackStatus']}) is not a deployed pipeline. Set STACK=name.")
    if ("Parameters" in made) != (tool == "cdk"):
        raise Refusal(f"The stack {name} came from `make {'deploy' if tool == 'cdk' else 'deploy-cdk'}`. Use that.")
    if tool == "cdk":
        return json.loads(made["Parameters"])
    return {parameter["ParameterKey"]: parameter["ParameterValue"] for parameter in stack["Parameters"]}


def build_functions(architecture):
    repository = INFRA.parent
    folder = repository / os.environ.get("CARGO_TARGET_DIR", "target") / "lambda" / architecture
    run(["make", "functions", f"ARCHITECTURE={architecture}"], cwd=repository)
    return folder


def stage(staged, functions, stack, values):
    """Lays out what the template and the CDK app read, except for the layer."""
    for name in FUNCTIONS:
        (staged / "functions" / name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(functions / name / "bootstrap.zip", staged / "functions" / name / "bootstrap.zip")
    shutil.copyfile(parameters.TEMPLATE, staged / "template.yaml")
    (staged / "deployment.json").write_text(json.dumps({"stack": stack, "parameters": values}), encoding="utf-8")


def deploy_command(tool, staged, stack, region, values):
    if tool == "cdk":
        app = shlex.join([sys.executable, str(INFRA / "cdk/app.py")])
        return [
            *shlex.split(os.environ.get("CDK", "cdk")),
            *("deploy", stack, "--app", app, "--context", f"staged={staged}", "--output", staged / "cdk.out"),
            *("--require-approval", "never", "--no-notices", "--no-lookups", "--no-version-reporting"),
        ]
    return [
        *shlex.split(os.environ.get("SAM", "sam")),
        *("deploy", "--template-file", staged / "template.yaml", "--stack-name", stack, "--region", region),
        *("--resolve-s3", "--s3-prefix", stack, "--capabilities", "CAPABILITY_IAM"),
        *("--no-confirm-changeset", "--no-fail-on-empty-changeset"),
        # The quotes let a value be empty.
        *("--parameter-overrides", *(f'{name}="{value}"' for name, value in values.items())),
    ]


def instructions(pipeline, stack, values):
    lines = ["Drop files at:"]
    for source in pipeline["sources"]:
        lines += [f"  {source['location']}"]
        lines += [f"    {ON_OVERWRITE[source['on_overwrite']] if source['streaming'] else BATCH}"]
        if not checks.watched(source["location"], values):
            lines += [f"    The stack gets no events from there, and looks every {values['SweepMinutes']} minutes."]
    lines += ["Query in Athena:"]
    lines += [f'  SELECT * FROM "{database}"."{table}" LIMIT 10;' for database, table in checks.tables(pipeline)]
    lines += ["See what was loaded:", f"  sluice files --stack {stack}"]
    if not values["AlarmTopicArn"]:
        lines += ["The alarms notify nobody until you set AlarmTopicArn."]
    return "\n".join(lines)


def refuse_any(*found):
    if problems := [problem for some in found for problem in some]:
        raise Refusal(*problems)


def deploy(options, staged):
    folder = options.pipeline
    if not folder or not Path(folder).is_dir():
        raise Refusal(f"`{folder}` is not a folder. Set PIPELINE to the folder that holds spark-pipeline.yml.")
    given = parameters.parse(options.parameters)
    sluice = os.environ.get("SLUICE", "sluice")
    stack = parameters.stack_name(options.stack, options.stack or describe(sluice, folder)["name"])

    session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
    if not (region := session.region_name):
        raise Refusal("No AWS region is set. Set AWS_REGION, or a region in the AWS profile.")
    account = session.client("sts").get_caller_identity()["Account"]
    deployed = deployed_parameters(session, stack, options.tool)
    values = parameters.resolve(stack, account, region, deployed, given)
    pipeline = describe(sluice, folder, values)
    refuse_any(checks.pipeline_problems(pipeline, values), checks.account_problems(session, values, not deployed))

    (staged / "layer").mkdir(parents=True, exist_ok=True)
    run([sluice, "package", "--output", staged / "layer/pipeline.zip"], cwd=folder)
    architecture = values["Architecture"]
    functions = Path(options.functions) if options.functions else build_functions(architecture)
    refuse_any(*(checks.function_problems(functions / name / "bootstrap.zip", architecture) for name in FUNCTIONS))
    stage(staged, functions, stack, values)
    if options.stage:
        print(f"The checks passed, and {staged} is ready for `sam build` or `sam deploy`. Nothing was deployed.")
        return

    print(f"Deploying {stack} to account {account} in {region}.", flush=True)
    run(deploy_command(options.tool, staged, stack, region, values), cwd=staged)
    print(f"\n{stack} is deployed.\n{instructions(pipeline, stack, values)}", flush=True)
    # New tables appear, and edits take effect, without waiting for a file or for the schedule.
    sweep = {"FunctionName": f"{stack}-refresh", "InvocationType": "Event", "Payload": '{"sweep": true}'}
    try:
        session.client("lambda").invoke(**sweep)
    except (BotoCoreError, ClientError) as error:
        print(f"warning: no sweep was started, so edits take effect with the next one: {error}", file=sys.stderr)


def reporting(work):
    """Runs `work`, and gives the exit status."""
    try:
        work()
        return 0
    except Refusal as refusal:
        problems = refusal.args
    except (BotoCoreError, ClientError) as error:
        problems = [f"{error}\n  Check AWS_PROFILE and AWS_REGION, the names you gave, and your own permissions."]
    for problem in problems:
        print(f"error: {problem}", file=sys.stderr)
    return 1


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pipeline", required=True, help="the folder that holds spark-pipeline.yml")
    parser.add_argument("--tool", choices=["sam", "cdk"], default="sam")
    parser.add_argument("--stack", help="by default, sluice- and the pipeline's name")
    parser.add_argument("--functions", help="a folder with ingest/bootstrap.zip and refresh/bootstrap.zip, prebuilt")
    parser.add_argument("--stage", help="leave what would be deployed in this folder, and stop")
    parser.add_argument("parameters", nargs="*", metavar="Name=value", help="parameters of infra/template.yaml")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory(prefix="sluice-deploy-") as scratch:
        return reporting(lambda: deploy(options, Path(options.stage or scratch).resolve()))


if __name__ == "__main__":
    sys.exit(main())
