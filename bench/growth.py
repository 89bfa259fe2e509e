"""How memory grows with a file, and how the cost of a small change grows with a table."""

from collections.abc import Iterator
from itertools import product
from statistics import median

from bench.rig import Rig, Row, duration, expect, link, megabytes
from bench.workload import CDC, write_changes
from harness.project import Project

DROP_ROWS = 1_000
REPEATS = 5
# One whole round of compaction and merged manifests.
TIMED_DROPS = 16


def memory(rig: Rig) -> Iterator[Row]:
    sizes = (rig.scaled(10_000_000), rig.scaled(100_000_000))
    for rows, place, packed in product(sizes, ("disk", "S3"), (False, True)):
        file = rig.orders(rows, packed)
        with rig.cloud() if place == "S3" else rig.project() as project:
            if place == "S3":
                project.aws.s3.upload_file(str(file), project.bucket, project.key(f"input/{file.name}"))
            else:
                link(project, file)
            peak = rig.run(project).peak_bytes
            rig.expect_orders(project, rows)
        source = f"{megabytes(rig.orders(rows).stat().st_size)} of CSV, {'gzip' if packed else 'plain'}, from {place}"
        yield Row(f"Peak memory: {source}", megabytes(peak), "under 512 MB", peak < 512e6)


def drops(rig: Rig) -> Iterator[Row]:
    def drop(project: Project, number: int) -> float:
        # A link would change the stamps of the earlier drops, which would then be read again.
        project.drop(f"input/drop-{number}.csv", rig.orders(DROP_ROWS).read_bytes())
        return rig.run(project).seconds

    def first_drop() -> float:
        with rig.project() as project:
            # Creating the tables would flatter the later drops.
            rig.run(project)
            return drop(project, 0)

    def later(where: str, rows: int, files: int) -> Row:
        with rig.project() as project:
            if rows:
                link(project, rig.orders(rows))
                rig.run(project)
            for number in range(files - TIMED_DROPS):
                drop(project, number)
            # In turns, so that a slow spell of the machine falls on both alike.
            pairs = [(first_drop(), drop(project, number)) for number in range(files - TIMED_DROPS, files)]
            rig.expect_orders(project, rows + files * DROP_ROWS)
        first, seconds = (median(times) for times in zip(*pairs, strict=True))
        value = f"{seconds / first:.2f}× ({duration(seconds)} and {duration(first)})"
        return Row(f"A 1,000-row drop: {where}", value, "at most 1.5× the first", seconds <= 1.5 * first)

    rows, files = rig.scaled(100_000_000), rig.scaled(2_000, least=TIMED_DROPS)
    yield later(f"onto {rows:,} rows", rows, TIMED_DROPS)
    yield later(f"as file {files:,}", 0, files)


def cdc(rig: Rig) -> Iterator[Row]:
    rows, times = rig.scaled(10_000_000, least=REPEATS * DROP_ROWS), []
    with rig.project(CDC) as project:
        write_changes(project.root / "input/all.csv", range(rows), 0, rig.seed)
        rig.run(project)
        rewrite = rig.run(project, "--full-refresh", "customers").seconds
        for number in range(REPEATS):
            first = rows // REPEATS * number
            write_changes(project.root / f"input/{number}.csv", range(first, first + DROP_ROWS), 1, rig.seed)
            times.append(rig.run(project).seconds)
        query = "SELECT count(*) AS keys, sum(seq) AS changed FROM customers"
        found = rig.ask(project, "query", query, "--format", "json")
        expect("customers", found, [{"keys": rows, "changed": REPEATS * DROP_ROWS}])
    share = median(times) / rewrite
    value = f"{share:.1%} ({duration(median(times))} of {duration(rewrite)})"
    yield Row(f"1,000 CDC changes in {rows:,} rows", value, "at most 10% of a rewrite", share <= 0.1)
