"""Drives the Python tracer as the CLI does, with a scripted peer in the analyzer's place."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.paths import REPOSITORY

Json = dict[str, Any]
Peer = Callable[[Json], Json]

TRACER = REPOSITORY / "cli" / "tracer"
# One line, so that a test's own code starts at line 2.
PRELUDE = (
    "import datetime, decimal, functools; from pyspark import pipelines as dp; "
    "from pyspark.sql import SparkSession, Window, functions as F, types as T"
)


@dataclass
class Trace:
    answer: Json
    questions: list[Json]
    stderr: str

    @property
    def flows(self) -> dict[str, Json]:
        assert "done" in self.answer, self.answer
        return {flow["name"]: flow for flow in self.answer["done"]["flows"]}

    def plan(self, flow: str) -> list[Json]:
        assert self.flows[flow]["error"] is None
        plan: list[Json] = self.flows[flow]["plan"]
        return plan


def silent(question: Json) -> Json:
    raise AssertionError(f"the tracer had no need to ask {question}")


def trace(
    root: Path,
    code: str | dict[str, str],
    peer: Peer = silent,
    flags: tuple[str, ...] = (),
    **request: object,
) -> Trace:
    files = {"p.py": code} if isinstance(code, str) else code
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(PRELUDE + "\n" + textwrap.dedent(text).lstrip("\n"))
    first = {"root": str(root), "files": list(files), "configuration": {}, "time_zone": "UTC"}
    questions: list[Json] = []
    with (
        tempfile.TemporaryFile("w+") as stderr,
        subprocess.Popen(
            [sys.executable, *flags, "-m", "sluice_tracer"],
            cwd=root,
            env={**os.environ, "PYTHONPATH": str(TRACER)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        ) as process,
    ):
        assert process.stdin and process.stdout
        print(json.dumps(first | request), file=process.stdin, flush=True)
        try:
            while not {"done", "error"} & (line := json.loads(process.stdout.readline())).keys():
                questions.append(line)
                print(json.dumps(peer(line)), file=process.stdin, flush=True)
        finally:
            process.stdin.close()
        assert process.stdout.read() == ""
        assert process.wait() == 0
        stderr.seek(0)
        return Trace(line, questions, stderr.read())


def views(**sources: str) -> str:
    """One view for each line, from line 2."""
    lines = (f"dp.temporary_view(lambda: {code}, name={name!r})" for name, code in sources.items())
    return "\n".join(lines)


def struct(**columns: object) -> Json:
    fields = [{"name": n, "type": t, "nullable": True, "metadata": {}} for n, t in columns.items()]
    return {"type": "struct", "fields": fields}


def at(line: int, file: str = "p.py") -> Json:
    return {"file": file, "line": line}


def find(json: object, key: str) -> list[Any]:
    def walk(value: object) -> Iterator[Any]:
        if isinstance(value, dict):
            if key in value:
                yield value[key]
            value = list(value.values())
        if isinstance(value, list):
            for item in value:
                yield from walk(item)

    return list(walk(json))


def analyzer(question: Json) -> Json:
    """Gives every defined table the one column `id`, once its flows are traced."""
    if "ddl" in question:
        return {"type": struct(a="integer")}
    table = find(question["analyze"], "named_table")[0]["unparsed_identifier"]
    flows = {i: f for i, f in enumerate(question["definitions"]["flows"]) if f["target"] == table}
    if needs := [i for i, flow in flows.items() if not flow["plan"] and not flow["error"]]:
        return {"needs": needs}
    if not flows or any(flow["error"] for flow in flows.values()):
        return {"error": {"condition": "TABLE_OR_VIEW_NOT_FOUND", "message": f"no {table}"}}
    return {"schema": struct(id="long"), "streaming": False}
