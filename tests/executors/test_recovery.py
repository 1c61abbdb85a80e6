import errno
import json
import os
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from rota._executors import local
from rota._executors.base import Rank
from rota._model.jobs import Member
from rota._scheduler.events import Exit
from tests.support.runs import bash, is_running, python, until

ENDS_ON_CUE = bash("echo ready; until [ -e go ]; do sleep 0.01; done; echo bye; exit 4")
SPAWNS_DAEMONS = bash("(setsid sleep 600 &); (env -i sleep 600 &); echo ready; exec env -i sleep 600")


def kill(*processes: psutil.Process) -> None:
    for process in processes:
        process.kill()
    until(lambda: not any(map(is_running, processes)))


def recover(runs, job):
    runs.start_executor()
    runs.executor.recover([(job, 1)])


def test_a_running_job_is_adopted(runs):
    job = runs.launch_until_ready(ENDS_ON_CUE)
    runs.executor.close()
    recover(runs, job)
    (runs.folder / "go").touch()
    assert runs.wait(job).exit_code == 4
    assert runs.log(job) == "ready\nbye\n"


def test_an_end_during_the_outage_is_known_by_the_time_recovery_returns(runs):
    job = runs.run(bash("exit 4")).job
    runs.executor.close()
    runs.reports.clear()
    recover(runs, job)
    assert runs.report(job).exit_code == 4


def test_an_end_during_the_outage_is_reported_with_its_true_time(runs):
    job = runs.launch_until_ready(ENDS_ON_CUE)
    runs.executor.close()
    left = time.time()
    (runs.folder / "go").touch()
    until((runs.run_folder(job) / "end.json").exists)
    returned = time.time()
    recover(runs, job)
    assert runs.wait(job).exit_code == 4
    assert left < runs.wait(job).at < returned


def test_an_attempt_that_never_launched_is_left_for_launch(runs):
    launch = runs.describe(("true",))
    runs.executor.recover([(launch.job, 1)])
    runs.executor.launch(launch)
    assert runs.wait(launch.job).exit is Exit.FINISHED


@pytest.mark.parametrize("server_away", [False, True])
def test_a_killed_supervisor_loses_the_gang_and_leaves_nothing(runs, server_away):
    job = runs.launch_until_ready(bash("echo ready; sleep 600"), SPAWNS_DAEMONS)
    if server_away:
        runs.executor.close()
    kill(runs.supervisor(job, rank=1))
    if server_away:
        recover(runs, job)
    ended = runs.wait(job)
    assert (ended.exit, ended.node_at_fault, ended.exit_code) == (Exit.LOST, "n1", None)
    assert runs.processes() == []


def test_a_daemon_that_hides_from_a_killed_supervisor_is_found_by_its_control_group(runs):
    hides = bash("(setsid env -i sh -c 'echo ready; exec sleep 600' &); exec sleep 600")
    job = runs.launch_until_ready(Rank(Member("n0", ()), hides, cpus=1))
    if why_not := runs.executor.inspect(job, 1).limits[0].why_not:
        pytest.skip(why_not)
    kill(runs.supervisor(job))
    assert runs.wait(job).exit is Exit.LOST
    assert runs.processes() == []


@pytest.mark.parametrize("rebooted", [False, True])
def test_a_stranger_with_the_jobs_old_process_id_is_left_alone(runs, rebooted):
    job = runs.launch_until_ready(bash("echo ready; exec sleep 600"))
    runs.executor.close()
    kill(runs.supervisor(job), *runs.processes())
    died = time.time()
    stranger = subprocess.Popen(["sleep", "600"], start_new_session=True)
    try:
        record = runs.run_folder(job) / "start.json"
        ticks = int(Path(f"/proc/{stranger.pid}/stat").read_text().split()[21])
        same_id = {"start_ticks": ticks, "boot_id": "earlier"} if rebooted else {"start_ticks": ticks - 1}
        record.write_text(json.dumps(json.loads(record.read_text()) | same_id | {"pid": stranger.pid}))
        os.utime(record, (died, died))
        recover(runs, job)
        ended = runs.wait(job)
        assert ended.exit is Exit.LOST
        assert ended.at == pytest.approx(died, abs=0.001)  # the outage is not charged
        assert stranger.poll() is None
    finally:
        stranger.kill()
        stranger.wait()


def test_a_server_killed_in_a_burst_of_launches_runs_each_gang_exactly_once(runs):
    command = bash("echo $ROTA_JOB_ID.$ROTA_NODE_RANK >> ran")
    runs.executor.close()
    server = f"""
        import os, pathlib
        from tests.support.runs import Runs, until

        runs = Runs(pathlib.Path({str(runs.folder)!r}))
        for _ in range(20):
            runs.launch({command}, {command})
        until((runs.folder / "ran").exists)
        os.kill(os.getpid(), 9)
    """
    assert subprocess.run(python(server), cwd=Path(__file__).parents[2]).returncode == -9
    runs.start_executor()
    runs.executor.recover((job, 1) for job in range(1, 21))
    jobs = [runs.launch(command, command) for _ in range(20)]
    assert {runs.wait(job).exit for job in jobs} == {Exit.FINISHED}
    expected = [f"{job}.{rank}" for job in jobs for rank in (0, 1)]
    assert sorted((runs.folder / "ran").read_text().split()) == sorted(expected)


def failing_once(function, number: int):
    failures = [OSError(number, os.strerror(number))]

    def call(*arguments):
        if failures:
            raise failures.pop()
        return function(*arguments)

    return call


def test_a_job_launched_as_descriptors_run_out_is_still_followed_to_its_end(runs, monkeypatch):
    monkeypatch.setattr(local, "starts_of", failing_once(local.starts_of, errno.EMFILE))
    assert runs.run(bash("echo once; exit 4")).exit_code == 4
    assert runs.log(1) == "once\n"


def test_a_supervisor_that_the_kernel_refuses_to_poll_at_first_is_still_heard(runs):
    watcher = runs.executor._watcher
    poll = watcher._poll
    register = failing_once(poll.register, errno.ENOSPC)
    watcher._poll = SimpleNamespace(poll=poll.poll, register=register, unregister=poll.unregister, close=poll.close)
    job = runs.launch_until_ready(ENDS_ON_CUE)
    (runs.folder / "go").touch()
    assert runs.wait(job).exit_code == 4
