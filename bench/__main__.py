"""Prints one Markdown table of targets and measured values. Exits 1 if a run fails or answers disagree."""

import argparse
import os
import platform
import sys
import tempfile
from pathlib import Path

from bench import functions, growth, peers, planning
from bench.rig import Failure, Rig
from harness.loopback import dummy_environment

MEASURES = {
    "small": peers.small,
    "large": peers.large,
    "tracing": peers.tracing,
    "planning": planning.planning,
    "memory": growth.memory,
    "drops": growth.drops,
    "cdc": growth.cdc,
    "cold-start": functions.cold_start,
    "one-file": functions.one_file,
    "burst": functions.burst,
}
VERDICTS = {True: "met", False: "**missed**", None: ""}


def main() -> int:
    needs = "At full scale it needs about 30 GB under TMPDIR, and moto needs 16 GB of memory for the largest file."
    parser = argparse.ArgumentParser(prog="bench", description=__doc__, epilog=needs)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES), help="the measures to take")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows and files; targets are for 1")
    parser.add_argument("--seed", type=int, default=1, help="chooses the data")
    parser.add_argument("--no-spark", action="store_true", help="leaves Spark out")
    args = parser.parse_args()

    sluice = Path(os.environ.get("SLUICE", "target/release/sluice")).resolve()
    spark_venv = None if args.no_spark else Path(os.environ.get("SPARK_VENV", ".venv/spark")).resolve()
    if not sluice.exists():
        parser.error(f"{sluice} is missing: run `make bench`, or set SLUICE")
    if spark_venv and {"small", "large"} & {*args.only} and not (spark_venv / "bin/spark-pipelines").exists():
        parser.error(f"{spark_venv} has no Spark: run `make bench`, or add --no-spark")

    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, scale {args.scale:g}, seed {args.seed}\n")
    print("| Measure | Target | Measured | |\n|---|---|---|---|", flush=True)
    failed = False
    with dummy_environment(), tempfile.TemporaryDirectory(prefix="sluice-bench-") as scratch:
        rig = Rig(sluice, spark_venv, Path(scratch), args.scale, args.seed)
        for name in args.only:
            try:
                for row in MEASURES[name](rig):
                    print(f"| {row.measure} | {row.target} | {row.value} | {VERDICTS[row.met]} |", flush=True)
            except Failure as failure:
                print(f"| {name} | | | **failed** |", flush=True)
                print(failure, file=sys.stderr)
                failed = True
    return int(failed)


sys.exit(main())
