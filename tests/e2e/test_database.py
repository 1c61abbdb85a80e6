"""A server of one machine on PostgreSQL, and moving between the two databases."""

import pytest

from rota import JobState, UnreachableError
from tests.support.live import CLUSTER, held_until
from tests.support.runs import PATIENCE, until


def test_the_url_is_the_only_change_and_its_password_goes_nowhere(live, postgres):
    live.env["ROTA_DATABASE_URL"] = postgres.new_database()
    said = live.up().stderr
    said += live("run", "--project", "vision", "--", "env").stdout
    del live.env["ROTA_DATABASE_URL"]
    live.kill_server()
    said += live("up", "--detach").stderr

    assert "standing by" not in said
    assert live.client.job(1).state is JobState.COMPLETED
    assert "s3cret" not in said
    files = (path for path in live.home.path.rglob("*") if path.is_file())
    holders = [(path, path.stat().st_mode & 0o777) for path in files if b"s3cret" in path.read_bytes()]
    assert holders == [(live.home.database_url_file, 0o600)]
    assert not live.home.database.exists()
    assert "other settings" in live("up", "--detach", "--database", "sqlite", status=1).stderr


def test_the_server_rides_out_a_restart_of_postgresql(live, postgres):
    live.up(CLUSTER, "--database", postgres.new_database())
    first, second = live.submit(*held_until("go"), gpus=8), live.submit("true", gpus=8)
    live.until_ready(first)
    postgres.stop()
    try:
        live.write("go")
        until(lambda: "Trying again" in live.home.server_log.read_text())
        with pytest.raises(UnreachableError, match="database"):
            live.client.job(first)
    finally:
        postgres.start()
    assert [live.client.wait(job, PATIENCE).state for job in (first, second)] == [JobState.COMPLETED] * 2


def test_no_other_home_can_take_over_the_jobs_of_one_machine(live, postgres):
    live.up(CLUSTER, "--database", url := postgres.new_database())
    live.until_ready(live.submit(*held_until("go")))
    other = {"ROTA_HOME": str(live.root / "other")}
    assert "no server can stand by" in live.refused("up", "--detach", "--database", url, **other)
    live("down")
    assert "job 1 running from another ROTA_HOME" in live.refused("up", "--detach", "--database", url, **other)


def test_a_cluster_moves_into_postgresql_under_a_running_job(live, postgres):
    url = postgres.new_database()
    live.up()
    job = live.submit(*held_until("go"))
    live.until_ready(job)
    assert live.json("backup", "rota.backup")["jobs"] == 1
    assert "--replace" in live.refused("backup", "rota.backup")
    assert "rota down" in live("restore", "rota.backup", "--database", url, status=1).stderr
    live("down")
    assert "rota restore" in live.refused("up", "--detach", "--database", url)

    assert "s3cret" not in live("restore", "rota.backup", "--database", url).stderr
    live("up", "--detach")
    live.write("go")
    ended = live.client.wait(job, PATIENCE)
    assert (ended.state, len(ended.attempts), live.submit("true")) == (JobState.COMPLETED, 1, job + 1)
    assert not live.home.database.exists()
