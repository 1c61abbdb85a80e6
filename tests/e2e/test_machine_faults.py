"""A full disk, process ids that come round again, and a power cut."""

import time

import pytest

import rota
from tests.support.live import CLUSTER, held_until
from tests.support.machine import Machine
from tests.support.runs import PATIENCE, until

FIRST_TIME_FOR_EVER = ("bash", "-c", "echo $$ $PPID ready; ((ROTA_ATTEMPT > 1)) || exec sleep 600")


@pytest.fixture
def machine(tmp_path):
    with Machine(tmp_path) as machine:
        yield machine


def outcomes(machine, job):
    return [attempt.outcome for attempt in machine.client.wait(job, PATIENCE).attempts]


def job_and_supervisor(machine, job):
    machine.until_ready(job)
    return [int(pid) for pid in machine.log(job).split()[:2]]


def test_a_full_disk_loses_nothing_and_is_recovered_from_without_a_restart(machine):
    machine.keep_home_on_a_disk_of("8m")
    machine.up()
    server = machine.home.address()
    ending = machine.submit(*held_until("go", "seq 100000; exit 3"), gpus=4)
    lasting = machine.submit(*held_until("later"), gpus=4)
    waiting = machine.submit("true", gpus=4)
    machine.until_ready(ending)
    machine.until_ready(lasting)

    machine.fill_disk()
    with pytest.raises(rota.RotaError, match=r"the disk that holds \S+/home is full"):
        machine.client.cancel(lasting)
    assert f"`kill {server.pid}`" in machine("down", status=1).stderr
    (machine.home.path / "copies").mkdir()
    assert "is full" in machine("backup", f"{machine.env['ROTA_HOME']}/copies/rota.db", status=1).stderr
    assert not list((machine.home.path / "copies").iterdir())
    machine.write("go")
    until((machine.home.runs / f"{ending}.1/0/end.json").exists)
    ended_by = time.time()
    for question in ("queue", "node", "budget"):
        assert machine(question).stdout

    machine.make_room()
    until((machine.home.runs / f"{waiting}.1").exists)  # with no request to prompt it
    [attempt] = machine.client.wait(ending, PATIENCE).attempts
    assert attempt.exit_code == 3
    assert attempt.ended_at <= ended_by
    assert machine.home.address() == server

    machine("down")
    machine.fill_disk()
    refusal = machine("up", "--detach", status=1).stderr
    assert "is full" in refusal and "damaged" not in refusal
    machine.make_room()
    machine("up", "--detach")
    machine.write("later")
    assert outcomes(machine, lasting) == outcomes(machine, waiting) == ["completed"]


def test_strangers_with_the_ids_of_a_dead_server_supervisor_and_job_are_left_alone(machine):
    machine.up()
    job = machine.submit(*FIRST_TIME_FOR_EVER)
    pids = [machine.home.address().pid, *job_and_supervisor(machine, job)]
    machine.kill(*pids)
    machine.give_to_strangers(*pids)

    assert "No server is running" in machine("down").stderr
    machine("up", "--detach")
    assert outcomes(machine, job) == ["node_failed", "completed"]
    assert machine.client.job(job).attempts[0].detail == "Its supervisor on n1 was killed."
    assert all(map(machine.has_process, pids))


def test_after_a_power_cut_jobs_resume_or_end_with_the_cause_and_the_downtime_is_not_charged(machine):
    machine.up(f"{CLUSTER}jobs: {{after: 'false'}}")  # its failure is added to the log, after the downtime
    resumable, once, emptied, cut_short = (
        machine.submit(*FIRST_TIME_FOR_EVER, gpus=2, resumable=number != 1) for number in range(4)
    )
    waiting = machine.submit("true", gpus=8)
    pids = [pid for job in (resumable, once, emptied, cut_short) for pid in job_and_supervisor(machine, job)]
    machine.cut_power()
    (machine.home.runs / f"{emptied}.1/0/start.json").write_text("")
    (machine.home.runs / f"{cut_short}.1/0/end.json").write_text('{"format": 1, "at": 17')
    (machine.home.runs / f"{cut_short}.1/0/output.log").unlink()
    (machine.home.path / "server.json").write_text("")
    cut_at = time.time()

    machine.boot()
    machine.give_to_strangers(*pids[:2])
    machine("up", "--detach")
    for job in (resumable, emptied, cut_short):
        assert outcomes(machine, job) == ["node_failed", "completed"]
    assert (outcomes(machine, once), outcomes(machine, waiting)) == (["node_failed"], ["completed"])
    lost = [machine.client.job(job).attempts[0] for job in (resumable, once, emptied, cut_short)]
    assert lost[1].detail == f"Node {lost[1].ranks[0].node} restarted while it ran."
    for attempt in lost:
        assert attempt.charged_gpu_hours * 3600 <= 2 * (cut_at - attempt.started_at) + 0.01
    assert all(map(machine.has_process, pids[:2]))
