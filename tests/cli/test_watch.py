"""`sluice watch`."""

import shutil
import signal
import subprocess
import time
from contextlib import contextmanager

from harness.paths import binary
from harness.pipelines import GOLD, bronze, medallion, sales
from harness.polling import eventually

# Less than the pause after which watch looks without an event.
SECONDS = 8


@contextmanager
def watching(project):
    """Gives a function that waits until so many runs have ended, and returns the messages so far."""
    log = project.root / "watch.log"

    def ended(runs):
        eventually(lambda: log.read_text().count("Watching "), runs, SECONDS)
        return log.read_text()

    with (
        log.open("w") as stderr,
        subprocess.Popen([binary("sluice"), "watch"], cwd=project.root, stderr=stderr) as process,
    ):
        try:
            yield ended
            assert process.poll() is None
        finally:
            process.send_signal(signal.SIGTERM)


def test_a_drop_or_an_edit_starts_one_run_and_nothing_else_does(local):
    with watching(medallion(local)) as ended:
        ended(1)
        local.drop("input/a.csv", sales("1,north,10", "2,north,5"))
        assert "Changed: input/a.csv" in ended(2)
        assert local.rows("gold") == [("north", 15)]
        local.define(gold_sql=GOLD.replace("sum(", "max("))
        ended(3)
        assert local.rows("gold") == [("north", 10)]
        local.write({"notes.txt": "x", "input/_partial.csv": "x", "transformations/.gold.sql": "x"})
        time.sleep(1.5)
        ended(3)


def test_watch_goes_on_after_a_bad_spec_a_bad_definition_and_a_bad_file(local):
    spec = (local.root / "spark-pipeline.yml").read_text()
    medallion(local).write({"spark-pipeline.yml": "name: [", "transformations/gold.sql": GOLD.replace("sum", "smu")})
    with watching(local) as ended:
        assert "PIPELINE_SPEC_INVALID" in ended(1)
        local.write({"spark-pipeline.yml": spec})
        assert "transformations/gold.sql:1" in ended(2)
        local.define(gold_sql=GOLD)
        ended(3)
        local.drop("input/a.csv", sales("1,north,ten"))
        assert "CAST_INVALID_INPUT" in ended(4)
        local.drop("input/a.csv", sales("1,north,10"))
        ended(5)
    assert local.rows("gold") == [("north", 10)]


def test_a_file_is_read_only_when_its_writer_is_done(local):
    medallion(local).drop("input/a.csv", sales("1,north,1"))
    with watching(local) as ended:
        ended(1)
        with (local.root / "input/slow.csv").open("w") as file:
            print(sales("2,north,10"), end="", file=file, flush=True)
            time.sleep(3)
            file.write("3,north,100\n")
        assert "slow.csv to be complete" in ended(2)
    assert local.column("bronze", "id") == [1, 2, 3]


def test_a_folder_outside_the_project_is_watched_before_it_exists_and_after_it_is_replaced(local, tmp_path):
    local.define(bronze_sql=bronze("far/in/", schema=None).replace("s3://__BUCKET__/__PREFIX__", str(tmp_path)))
    with watching(local) as ended:
        assert "UNABLE_TO_INFER_SCHEMA" in ended(1)
        local.drop("../far/in/a.csv", sales("1,north,10"))
        ended(2)
        shutil.rmtree(tmp_path / "far")
        ended(3)
        local.drop("../far/in/b.csv", sales("2,south,5"))
        ended(4)
    assert local.column("bronze", "region") == ["north", "south"]


def test_s3_is_refused(local):
    local.define(bronze_sql=bronze().replace("__BUCKET__/__PREFIX__", "shop"))
    refusal = local.refused("watch")
    assert "CANNOT_WATCH_S3" in refusal and "s3://shop/input" in refusal
    assert "CANNOT_WATCH_S3" in medallion(local).refused("watch", "--bucket", "shop")
    assert not (local.root / "state").exists()
