"""What the measures share: a scratch folder, timed processes, and the rows of the report."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bench.workload import IN_SQL, write_orders
from harness.aws import start_aws
from harness.cloud import CloudProject
from harness.project import Project

SCRIPTS = Path(__file__).with_name("scripts")


class Failure(Exception):
    """A process failed, or its answer is wrong."""


class Row(NamedTuple):
    measure: str
    value: str
    target: str = ""
    met: bool | None = None


class Usage(NamedTuple):
    seconds: float
    peak_bytes: float

    def __str__(self) -> str:
        return f"{duration(self.seconds)}, {megabytes(self.peak_bytes)}"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Failure(f"{what}: found {found}, wanted {wanted}")


def output(project: Project, *command: str | Path) -> str:
    env = {**os.environ, **project.settings}
    done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"{' '.join(map(str, command))} exited with {done.returncode}\n{done.stderr[-3000:]}")
    return done.stdout


def timed(project: Project, *command: str | Path) -> Usage:
    return Usage(*map(float, output(project, sys.executable, "-IS", SCRIPTS / "timed.py", *command).split()))


def link(project: Project, file: Path) -> None:
    """Drops a file without copying it."""
    os.link(file, project.root / "input" / file.name)


@dataclass
class Rig:
    sluice: Path
    spark_venv: Path | None
    scratch: Path
    scale: float
    seed: int

    def scaled(self, count: int, least: int = 2_000) -> int:
        return max(least, round(count * self.scale))

    def orders(self, rows: int, packed: bool = False) -> Path:
        path = self.scratch / f"orders-{rows}.csv{'.gz' * packed}"
        if path.exists():
            return path
        if packed:
            with self.orders(rows).open("rb") as plain, gzip.open(path, "wb", compresslevel=1) as target:
                shutil.copyfileobj(plain, target)
        else:
            write_orders(path, rows, self.seed)
        return path

    @contextmanager
    def project(self, sources: Mapping[str, str] = IN_SQL) -> Iterator[Project]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            project = Project(Path(folder))
            project.define(**sources)
            (project.root / "input").mkdir()
            yield project

    @contextmanager
    def cloud(self) -> Iterator[CloudProject]:
        """On a moto of its own, which frees its objects at the end."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder, start_aws() as aws:
            cloud = CloudProject(Path(folder, "project"), aws)
            cloud.define(**IN_SQL)
            yield cloud

    def run(self, project: Project, *flags: str) -> Usage:
        return timed(project, self.sluice, "run", *flags)

    def ask(self, project: Project, *command: str) -> Any:
        return json.loads(output(project, self.sluice, *command))

    def expect_orders(self, project: Project, rows: int) -> None:
        """Checks that bronze has every row, and that gold counts all of silver."""
        counts = {table["name"]: table["rows"] for table in self.ask(project, "tables", "--json")}
        expect("rows in bronze", counts["bronze"], rows)
        gold = self.ask(project, "query", "SELECT sum(order_count) AS orders FROM gold", "--format", "json")
        expect("orders in gold", gold, [{"orders": counts["silver"]}])
