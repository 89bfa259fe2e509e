"""Whole runs of the medallion pipeline by sluice, Spark and two hand-written scripts, whose answers must agree."""

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import duckdb
from pyiceberg.table import StaticTable

from bench.rig import SCRIPTS, Failure, Rig, Row, Usage, duration, expect, link, megabytes, timed
from bench.workload import IN_PYTHON, IN_SQL, TABLES
from harness.loopback import HOST
from harness.project import Project

Files = dict[str, list[str]]
Engine = Callable[[Rig, Project], tuple[Usage, Files]]

REPEATS = 5
CHECKSUMS = {
    "bronze": "order_id, customer_id, region, amount, status, order_ts",
    "silver": "order_id, region, amount, status, epoch_us(order_ts), amount_band",
}


class Result(NamedTuple):
    usage: Usage
    table_bytes: int
    exact: list[object]
    averages: list[float]


def sluice(rig: Rig, project: Project) -> tuple[Usage, Files]:
    usage, files = rig.run(project), {}
    for table in rig.ask(project, "tables", "--json"):
        tasks = StaticTable.from_metadata(table["metadata_location"]).scan().plan_files()
        files[table["name"]] = [task.file.file_path.removeprefix("file://") for task in tasks]
    return usage, files


def spark(rig: Rig, project: Project) -> tuple[Usage, Files]:
    for path in [project.root / "spark-pipeline.yml", *project.root.glob("transformations/*")]:
        text = path.read_text().replace("s3://__BUCKET__/__PREFIX__", project.root.as_uri())
        path.write_text(text.replace("__DATABASE__", "default"))
    programs = Path(f"{rig.spark_venv}/bin")
    project.settings = {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "PYSPARK_PYTHON": str(programs / "python"),
        "SPARK_LOCAL_IP": HOST,
        "TZ": "UTC",
    }
    settings = [f"spark.connect.grpc.binding.address={HOST}", "spark.ui.enabled=false"]
    usage = timed(project, programs / "spark-pipelines", "run", *(word for s in settings for word in ("--conf", s)))
    return usage, {name: [*map(str, project.root.glob(f"spark-warehouse/{name}/*.parquet"))] for name in TABLES}


def script(name: str) -> Engine:
    return lambda _, project: (
        timed(project, sys.executable, SCRIPTS / name),
        {table: [project.location(f"{table}.parquet")] for table in TABLES},
    )


def run_once(rig: Rig, engine: Engine, rows: int) -> Result:
    with rig.project(IN_PYTHON if engine is spark else IN_SQL) as project:
        link(project, rig.orders(rows))
        usage, files = engine(rig, project)
        exact: list[object] = [
            duckdb.read_parquet(files[name]).aggregate(f"count(*), sum(hash({columns}))").fetchall()
            for name, columns in CHECKSUMS.items()
        ]
        gold = sorted(duckdb.read_parquet(files["gold"]).fetchall())
        size = sum(os.path.getsize(file) for name in TABLES for file in files[name])
        return Result(usage, size, exact + [row[:3] for row in gold], [float(row[3]) for row in gold])


def compare(rig: Rig, rows: int) -> dict[str, Result]:
    """Each engine's median run. Spark runs once."""
    engines = {"sluice": sluice, "DuckDB": script("with_duckdb.py"), "Polars": script("with_polars.py")}
    # In turns, so that a slow spell of the machine falls on all alike.
    rounds = [{name: run_once(rig, engine, rows) for name, engine in engines.items()} for _ in range(REPEATS)]
    results = {name: sorted(runs[name] for runs in rounds)[REPEATS // 2] for name in engines}
    if rig.spark_venv:
        results["Spark"] = run_once(rig, spark, rows)
    ours = results["sluice"]
    for name, theirs in results.items():
        expect(f"sluice's answer beside {name}'s", ours.exact, theirs.exact)
        # Engines round an average of half a cent differently.
        if any(abs(a - b) > 0.011 for a, b in zip(ours.averages, theirs.averages, strict=True)):
            raise Failure(f"sluice's averages are {ours.averages}, and {name}'s are {theirs.averages}")
    return results


def speeds(label: str, results: dict[str, Result], targets: dict[str, int]) -> Iterator[Row]:
    ours = results["sluice"].usage
    yield Row(f"{label}: sluice", str(ours))
    for name in ("Spark", "DuckDB", "Polars"):
        measure, least = f"{label}: speed beside {name}", targets.get(name)
        target = f"at least {least}×" if least else ""
        if name in results:
            ratio = results[name].usage.seconds / ours.seconds
            yield Row(measure, f"{ratio:,.2f}× ({results[name].usage})", target, ratio >= least if least else None)
        else:
            yield Row(measure, "not run", target)


def small(rig: Rig) -> Iterator[Row]:
    yield from speeds("6 rows", compare(rig, 6), {"Spark": 250})


def large(rig: Rig) -> Iterator[Row]:
    rows = rig.scaled(10_000_000)
    results = compare(rig, rows)
    yield from speeds(f"{rows:,} rows", results, {"Spark": 11, "Polars": 1})
    size = results["sluice"].table_bytes
    ratio = size / results["Polars"].table_bytes
    yield Row(f"{rows:,} rows: size beside Polars", f"{ratio:.2f}× ({megabytes(size)})", "at most 1.2×", ratio <= 1.2)


def tracing(rig: Rig) -> Iterator[Row]:
    def packaging(sources: dict[str, str]) -> float:
        with rig.project(sources) as project:
            return median(timed(project, rig.sluice, "package", "--output", "out.zip").seconds for _ in range(3))

    yield Row("Tracing Python", duration(packaging(IN_PYTHON) - packaging(IN_SQL)))
