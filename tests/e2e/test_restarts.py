import signal
import socket
import time

import psutil
import pytest

from rota._store.databases.opening import open_database
from tests.support.live import CLUSTER, held_until
from tests.support.runs import PATIENCE, bash, is_running, until


def test_a_job_and_its_follower_live_through_kill_9_of_the_server(live):
    live.up()
    run = live.spawn("run", "--project", "vision", "--gpus", 8, "--", *held_until("go", "echo finished"))
    assert run.stdout.readline() == "ready\n"
    waiting = live.submit("true", gpus=8)
    live.kill_server()
    until(lambda: "The server is away" in run.stderr.readline())
    live("up", "--detach")
    assert [job.state for job in live.client.queue()] == ["running", "queued"]
    live.write("go")
    assert run.communicate(timeout=PATIENCE)[0] == "finished\n"
    assert run.returncode == 0
    assert len(live.client.job(1).attempts) == 1
    assert live.client.wait(waiting, PATIENCE).state == "completed"


def test_a_job_that_ends_while_the_server_is_down_is_charged_to_its_true_end(live):
    live.up()
    job = live.submit(*held_until("go", "exit 3"), gpus=4, name="survivor")
    live.until_ready(job)
    farewell = live("down")
    assert "leaves 1 job running" in farewell.stderr
    assert "survivor" in farewell.stdout
    released = time.time()
    live.write("go")
    until(lambda: not live.processes())
    gone = time.time()
    live("up", "--detach")
    live("wait", job, status=3)
    [attempt] = live.client.job(job).attempts
    assert released <= attempt.ended_at <= gone
    gpu_seconds = pytest.approx(4 * (attempt.ended_at - attempt.started_at), abs=0.004)
    assert attempt.charged_gpu_hours * 3600 == gpu_seconds
    assert {each.path: each.used_gpu_hours * 3600 for each in live.client.budgets()}["vision"] == gpu_seconds


def test_a_node_in_use_cannot_be_dropped_from_the_cluster_but_one_that_has_emptied_can(live):
    live.up()
    job = live.submit(*held_until("go"), gpus=8)
    live.until_ready(job)
    live("down")
    smaller = ("up", "--config", live.write("small.yaml", CLUSTER.replace("n[1-2]", "n1")), "--emulate", "--detach")
    assert f"in use: n2. Start it as before with `rota up --detach`, then cancel or wait for job {job}" in (
        live.refused(*smaller)
    )
    live.write("go")
    until(lambda: not live.processes())
    live(*smaller)
    assert live.client.job(job).state == "completed"


def test_a_server_in_the_foreground_uses_its_port_and_stops_on_ctrl_c(live):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "--port 0" in live.refused("up", "--port", port)
    server = live.spawn("up", "--port", port)
    until(lambda: f"up at http://127.0.0.1:{port}" in server.stderr.readline() or server.poll() is not None)
    job = live.submit(*held_until("go"), project=None)
    live.until_ready(job)
    server.send_signal(signal.SIGINT)
    assert "leaves 1 job running" in server.communicate(timeout=PATIENCE)[1]
    assert server.returncode == 0
    assert f":{port}" in live("up", "--detach").stderr
    assert live.client.job(job).state == "running"


def test_a_home_has_one_server(lab):
    address = lab.home.address()
    assert "already up" in lab.up().stderr
    assert "rota down" in lab("up", "--this-machine", "--detach", status=1).stderr
    assert "already running" in lab("up", status=1).stderr
    assert lab.home.address() == address


def test_a_damaged_or_missing_database_is_not_replaced(live):
    live("run", "--", "true")
    live("down")
    live.home.database.write_bytes(b"damaged")
    assert "is damaged" in live("run", "--", "true", status=1).stderr
    assert live.home.database.read_bytes() == b"damaged"
    live.home.database.unlink()
    assert "is missing" in live("up", "--detach", status=1).stderr


def test_a_new_database_beside_old_runs_picks_up_none_of_their_results(live):
    live("run", "--", "echo", "old")
    live("down")
    live.home.database.unlink()
    open_database(live.home.database).dispose()
    assert live("run", "--", "bash", "-c", "echo new; exit 3", status=3).stdout == "new\n"


def test_down_returns_only_once_the_servers_process_has_ended(live):
    live.up()
    server = psutil.Process(live.home.address().pid)
    live("down")
    assert not is_running(server)


def test_a_restore_stops_the_jobs_that_its_backup_does_not_know_to_be_running(live):
    live.up()
    known = live.submit(*held_until("go"), gpus=4)
    waited = live.submit(
        *bash("trap 'touch saved; exit' TERM; echo ready; ((ROTA_ATTEMPT > 1)) || sleep 600"), hold=True
    )
    live.until_ready(known)
    live("backup", "rota.backup")
    live.client.release(waited)
    live.until_ready(waited)
    live.kill_server()
    live.home.database.write_bytes(b"")
    assert f"Stopping job {waited}," in live("restore", "rota.backup", "--replace").stderr
    assert (live.folder / "saved").exists()
    live("up", "--detach")
    live.client.release(waited)
    live.write("go")
    ended = [live.client.wait(job, PATIENCE) for job in (known, waited)]
    assert [(job.state, len(job.attempts)) for job in ended] == [("completed", 1), ("completed", 2)]
