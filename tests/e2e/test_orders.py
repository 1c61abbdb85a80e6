"""Retries and orders about jobs, through the real command and with real processes."""

import pytest

from tests.support.live import CLUSTER, held_until
from tests.support.runs import PATIENCE, until

RUN = ("run", "--project", "vision")
RESUMES = 'if [ -e saved ]; then echo resumed; else trap "touch saved; exit" TERM; echo ready; sleep 600 & wait; fi'


@pytest.fixture(scope="module")
def site_cluster():
    return CLUSTER + "policy: {retry_backoff: 0.1s}\n"


@pytest.fixture
def rota(site):
    yield site
    site.client.unpause()


def test_run_follows_a_job_across_retries_and_off_the_node_that_it_fails_on(rota):
    script = '[ -e bad ] || echo $ROTA_NODE > bad; echo "try $ROTA_ATTEMPT"; [ $ROTA_NODE != $(cat bad) ]'
    assert rota(*RUN, "--retries", 3, "--", "bash", "-c", script).stdout == "try 1\ntry 2\ntry 3\n"
    assert "2 of 3 used" in rota("show", next(rota.client.jobs()).id).stdout


def test_wait_exits_as_the_last_attempt_did(rota):
    job = rota.submit("bash", "-c", "exit $((10 + ROTA_ATTEMPT))", retries=1)
    assert "over 2 attempts" in rota("wait", job, status=12).stderr


def test_a_held_job_from_a_file_is_edited_and_released(rota):
    rota.write("job.yaml", "command: echo $ROTA_NODE\nhold: true\nretries: 2\nexclude: [n2]\n")
    submitted = rota(*RUN, "job.yaml", "--detach")
    job = int(submitted.stdout)
    assert "until `rota release`" in submitted.stderr
    assert "excludes every node" in rota.refused("edit", job, "--exclude", "n[1-2]")
    edited = rota.json("edit", job, "--exclude", "n1", "--time-limit", "2h")
    assert (edited["state"], edited["retries"], edited["time_limit"]) == ("held", 2, 7200)
    rota("release", job)
    rota.client.wait(job, PATIENCE)
    assert rota.log(job) == "n2\n"


def test_a_requeued_job_checkpoints_and_resumes(rota):
    job = rota.submit("bash", "-c", RESUMES)
    rota.until_ready(job)
    rota("requeue", job, "--hold")
    until(lambda: rota.client.job(job).state == "held")
    rota.client.release(job)
    assert rota.client.wait(job, PATIENCE).state == "completed"
    assert rota.log(job, attempt=2) == "resumed\n"


def test_a_pause_is_shown_and_outlives_the_server(rota):
    rota("pause", "--reason", "storage is down")
    submitted = rota(*RUN, "--detach", "--", "true")
    job = int(submitted.stdout)
    rota("hold", job)
    rota.kill_server()
    rota("up", "--detach")
    rota.client.release(job)
    for text in (submitted.stderr, rota("queue").stderr, rota("why", job).stdout):
        assert "storage is down" in text
    rota("unpause")
    assert rota.client.wait(job, PATIENCE).state == "completed"


def test_granted_protection_is_shown_and_audited(rota):
    job = rota.submit(*held_until("never"))
    rota.until_ready(job)
    attempt = rota.json("protect", job, "--for", "3d")["attempts"][0]
    assert attempt["protected_until"] - attempt["started_at"] >= 3 * 86400
    assert "longer protection by" in rota("show", job).stdout
    assert "1 GPU for 3d, vision pays" in rota("audit", "--json").stdout
