"""Python that has looked at a stream's columns does not run on columns that it has not seen."""

from hashlib import sha256

from harness.pipelines import PYTHON_IMPORTS

MEMBERS = """
@dp.table
def members():
    df = spark.readStream.format("cloudFiles").option("cloudFiles.format", "csv").load("{path}")
    {body}
"""
MASKING = 'return df.withColumns({name: F.sha2(name, 256) for name in df.columns if name.endswith("phone")})'


def masked(text):
    return sha256(text.encode()).hexdigest()


def loaded(project, body):
    project.define(members_py=PYTHON_IMPORTS + MEMBERS.format(path="s3://__BUCKET__/__PREFIX__/input/", body=body))
    project.drop("input/a.csv", "id,phone\n1,555-01\n")
    project.run()
    return project


def assert_a_new_column_is_held(project, *flags):
    project.drop("input/b.csv", "id,phone,home_phone\n2,555-02,555-20\n")
    project.drop("input/c.csv", "id,phone\n3,555-03\n")
    assert "SCHEMA_NOT_TRACED" in project.refused("run", *flags)
    assert project.column("members", "id") == ["1", "3"]


def assert_masked(project):
    assert project.rows("members", "id", "phone", "home_phone") == [
        ("1", masked("555-01"), None),
        ("2", masked("555-02"), masked("555-20")),
        ("3", masked("555-03"), None),
    ]


def test_a_file_with_a_new_column_waits_for_the_next_runs_trace(local):
    assert_a_new_column_is_held(loaded(local, MASKING))
    local.run()
    assert_masked(local)


def test_under_a_package_it_waits_until_the_project_is_packaged_again(local):
    package = ("--spec", "pipeline.zip")
    loaded(local, MASKING).sluice("package")
    assert_a_new_column_is_held(local, *package)
    local.run(*package)
    assert [file["status"] for file in local.files("b.csv", *package)] == ["quarantined"]
    local.sluice("package")
    local.run(*package)
    assert_masked(local)


def test_asking_only_whether_it_streams_holds_no_file(local):
    loaded(local, "return df if df.isStreaming else None").drop("input/b.csv", "id,town\n2,Ely\n")
    local.run()
    assert local.rows("members", "id", "town") == [("1", None), ("2", "Ely")]
