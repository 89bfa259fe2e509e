"""An object that cannot be fetched, for a reason that lasts, is quarantined once."""

import resource
import signal

from harness.pipelines import bronze, sales


def test_an_archived_object_is_quarantined_once(cloud):
    cloud.define(bronze_sql=bronze())
    cloud.archive("input/cold.csv", sales("1,north,10"))
    cloud.drop("input/warm.csv", sales("2,south,5"))
    assert "FILE_ARCHIVED" in cloud.refused("run")
    cloud.run()
    assert cloud.column("bronze", "id") == [2]
    assert [file["location"] for file in cloud.files("--quarantined")] == [cloud.location("input/cold.csv")]


def test_an_object_too_large_for_the_temporary_folder_is_quarantined_once(cloud):
    def with_little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    def run():
        process = cloud.start("run", preexec_fn=with_little_room)
        return process.communicate(timeout=120)[1], process.returncode

    cloud.define(bronze_sql=bronze())
    cloud.drop("input/large.csv", sales(*(f"{id},{'x' * 60_000},1" for id in range(150))))
    cloud.drop("input/small.csv", sales("150,south,5"))
    messages, code = run()
    assert code == 1 and "FILE_TOO_LARGE" in messages, messages
    messages, code = run()
    assert code == 0, messages
    assert cloud.column("bronze", "id") == [150]
    cloud.sluice("retry", "large.csv")
    assert cloud.column("bronze", "id") == list(range(151))
