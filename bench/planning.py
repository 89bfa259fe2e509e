"""How the time to plan grows with a chain of calls, and with the width of a table."""

from collections.abc import Callable, Iterator

from bench.rig import Rig, Row, duration, output, timed
from harness.pipelines import PYTHON_IMPORTS

GROWTH = 4
REPEATS = 9


def chain(calls: int) -> dict[str, str]:
    """Each call adds a column, and reads the one before."""
    return {
        "chain_py": f"""{PYTHON_IMPORTS}
@dp.materialized_view
def chain():
    frame = spark.range(1).toDF("c0")
    for n in range({calls}):
        frame = frame.withColumn(f"c{{n + 1}}", frame[f"c{{n}}"] + 1)
    return frame
"""
    }


def wide(columns: int) -> dict[str, str]:
    first = ", ".join(f"id + {n} AS c{n}" for n in range(columns))
    second = ", ".join(f"c{n} * 2 AS d{n}" for n in range(columns))
    return {
        "wide_sql": f"""
            CREATE MATERIALIZED VIEW first AS SELECT {first} FROM range(1);
            CREATE MATERIALIZED VIEW second AS SELECT {second} FROM first;"""
    }


def planning(rig: Rig) -> Iterator[Row]:
    def seconds(sources: dict[str, str]) -> float:
        with rig.project(sources) as project:
            output(project, rig.sluice, "package", "--output", "out.zip")
            return min(timed(project, rig.sluice, "dry-run", "--spec", "out.zip").seconds for _ in range(REPEATS))

    def growth(what: str, project: Callable[[int], dict[str, str]], size: int) -> Row:
        least, small, large = (seconds(project(count)) for count in (1, size, GROWTH * size))
        ratio = (large - least) / (small - least)
        value = f"{ratio:.1f}× ({duration(small)} and {duration(large)}, of which {duration(least)} are fixed)"
        # Halfway, on a logarithmic scale, between linear and quadratic growth.
        return Row(f"Planning {size:,} and {GROWTH * size:,} {what}", value, f"about {GROWTH}×", ratio < GROWTH**1.5)

    yield growth("`withColumn` calls", chain, 500)
    yield growth("columns", wide, 2_000)
