"""A table and its rejected rows come from one evaluation, so each row is in exactly one of them."""

from pathlib import PurePosixPath

from harness.pipelines import bronze, read_files, sales

HALF = "(CONSTRAINT half EXPECT (draw < 0.5) ON VIOLATION DROP ROW)"
DRAWN = "SELECT id, rand() AS draw, current_timestamp() AS at FROM"
SAMPLES = {
    "of_files": ("STREAMING TABLE", f"STREAM {read_files()}"),
    "of_stream": ("STREAMING TABLE", "STREAM bronze"),
    "of_join": ("STREAMING TABLE", "STREAM bronze JOIN regions USING (region)"),
    "of_table": ("MATERIALIZED VIEW", "bronze"),
}
CAPPED = f"""
CREATE MATERIALIZED VIEW caps AS SELECT * FROM {read_files("caps/", schema="region STRING, cap INT")};
CREATE STREAMING TABLE capped (CONSTRAINT within EXPECT (amount <= cap) ON VIOLATION DROP ROW)
AS SELECT id, CAST(amount AS INT) AS amount, cap FROM STREAM bronze JOIN caps USING (region);
"""


def test_random_columns_and_the_clock_are_read_once_for_both_tables(local):
    samples = "".join(f"CREATE {kind} {name} {HALF} AS {DRAWN} {source};" for name, (kind, source) in SAMPLES.items())
    regions = "CREATE MATERIALIZED VIEW regions AS SELECT 'north' AS region;"
    local.define(bronze_sql=bronze(), regions_sql=regions, samples_sql=samples)
    local.drop("input/a.csv", sales(*(f"{id},north,1" for id in range(200))))
    local.run()
    for name in SAMPLES:
        kept, rejected = (local.rows(table, "id", "draw", "at") for table in (name, f"{name}_rejected"))
        assert sorted(id for id, _, _ in kept + rejected) == list(range(200)), name
        assert max(draw for _, draw, _ in kept) < 0.5 <= min(draw for _, draw, _ in rejected), name
        assert len({at for _, _, at in kept + rejected}) == 1, name


def test_rejected_rows_that_could_not_be_committed_are_not_judged_again(cloud):
    cloud.define(bronze_sql=bronze(), capped_sql=CAPPED)
    cloud.drop("caps/all.csv", "region,cap\nnorth,10\n")
    cloud.drop("input/a.csv", sales("1,north,5", "2,north,50"))
    cloud.run()
    cloud.drop("input/b.csv", sales("3,north,5", "4,north,50"))
    version = int(PurePosixPath(cloud.table("capped_rejected").metadata_location).name.partition("-")[0])
    with cloud.aws.outage(f"capped_rejected/metadata/{version + 1:05}-"):
        cloud.refused("run")
    cloud.drop("caps/all.csv", "region,cap\nnorth,100\n")
    cloud.run()
    assert sorted(cloud.column("capped", "id") + cloud.column("capped_rejected", "id")) == [1, 2, 3, 4]


def test_a_temporary_view_may_not_drop_rows_by_a_random_column(local):
    local.define(
        bronze_sql=bronze(),
        sample_sql=f"CREATE TEMPORARY VIEW drawn {HALF} AS {DRAWN} STREAM bronze;",
        kept_sql="CREATE STREAMING TABLE kept AS SELECT id FROM STREAM drawn;",
    )
    errors = local.refused("dry-run")
    assert "random" in errors and "sample.sql" in errors
