"""`squeue`, `sacct` and orders about jobs, against a real server. They run in this process, which is quicker."""

import shlex

import pytest

import rota
from rota._slurm.commands.__main__ import main
from tests.support.live import held_until
from tests.support.people import OWNER, add_user
from tests.support.runs import PATIENCE, until


@pytest.fixture
def say(site, monkeypatch, capsys):
    monkeypatch.setenv("ROTA_HOME", str(site.home.path))

    def say(line: str, status: int = 0) -> list[str]:
        name, *words = shlex.split(line)
        returned, (out, err) = main(name, words), capsys.readouterr()
        assert returned == status, err
        return (err if status else out).splitlines()

    yield say
    site.clear_queue()


def test_squeue_shows_what_waits_and_what_runs_in_slurms_columns(site, say):
    running = site.submit(*held_until("never"), name="a-very-long-name", gpus=8, nodes=2)
    waiting = site.submit("true", name="next", after=[running], project="language/evals", time_limit=5400)
    site.until_ready(running)
    heading, first, second = say("squeue --me")
    assert heading == "             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)"
    assert first.split() == [str(waiting), "rota", "next", OWNER[:8], "PD", "0:00", "1", "(Dependency)"]
    assert [second.split()[at] for at in (0, 2, 4, 6, 7)] == [str(running), "a-very-l", "R", "2", "n[1-2]"]
    assert say("squeue -ht R -o '<%i|%T|%b>'") == [f"<{running}|RUNNING|gres/gpu:4>"]
    assert say("squeue -h -A evals -O name:6,timelimit:") == ["next  1:30:00"]
    assert say("squeue -h -n 'n*'") == say("squeue -h -u someone") == []
    assert say("squeue -j 99999", status=1) == ["squeue: error: Invalid job id specified: 99999"]


def test_sacct_gives_slurms_states_and_exit_codes(site, say):
    jobs = [
        site.submit("true"),
        site.submit("sh", "-c", "exit 3"),
        site.submit("sh", "-c", "kill -9 $$"),
        site.submit("sleep", "600", time_limit=1),
        site.submit("true", hold=True),
    ]
    say(f"scancel {jobs[-1]}")
    for job in jobs:
        site.client.wait(job, PATIENCE)
    listed = ",".join(map(str, jobs))
    expected = ["COMPLETED|0:0", "FAILED|3:0", "FAILED|0:9", "TIMEOUT|0:15", "CANCELLED|0:0"]
    assert say(f"sacct -XnP -o state,exit -j {listed}") == expected
    assert say(f"sacct -np -o jobid -s TO,CA -j {listed}") == [f"{jobs[3]}|", f"{jobs[4]}|"]
    assert say(f"sacct -o JobID%-6,State%5 -j {jobs[0]}") == ["JobID  State ", "------ ----- ", f"{jobs[0]:<6} COMP+ "]
    assert str(jobs[0]) in say("sacct -nP -o JobID -S now-1hour")
    assert say("sacct -n -S tomorrow") == say("sacct -n -j 99999") == say(f"squeue -h -j {listed}") == []


def test_every_column_has_a_value_for_a_job_in_any_state(site, say):
    jobs = [site.submit("true"), site.submit(*held_until("never"), cpus=1), site.submit("true", hold=True)]
    site.client.wait(jobs[0], PATIENCE)
    site.until_ready(jobs[1])
    fields, listed = say("sacct -e"), ",".join(map(str, jobs))
    assert [len(line.split("|")) for line in say(f"sacct -nP -o {','.join(fields)} -j {listed}")] == [len(fields)] * 3
    letters = say("squeue -o %W", status=1)[0].partition("It has ")[2].rstrip(".").split()
    lines = say(f"squeue -h -t all -o {'|'.join(letters)} -j {listed}")
    assert [len(line.split("|")) for line in lines] == [len(letters)] * 3


def test_an_arrays_waiting_tasks_share_a_line_and_can_be_named_singly_or_by_ranges(site, say):
    first = site.submit(*held_until("never"), array="0-6%2")
    array = site.client.job(first).array.id
    until(lambda: len(say("squeue -h -t R")) == 2)
    say(f"scancel {array}_[3-4] {array}_6")
    assert say("squeue -h -o '%i %t'") == [f"{array}_[2,5%2] PD", f"{array}_0 R", f"{array}_1 R"]
    assert say(f"squeue -hr -o %i -t PD -j {array}") == [f"{array}_2", f"{array}_5"]
    assert say(f"sacct -nP -o JobID,State -j {array}_3,{array}_1") == [f"{array}_1|RUNNING", f"{array}_3|CANCELLED"]
    say(f"scancel {array}")
    until(lambda: not say("squeue -h"))
    assert set(say(f"sacct -nP -o State -j {array}")) == {"CANCELLED"}


def test_scontrol_requeues_holds_and_releases_other_jobs(site, say):
    job = site.submit(*held_until("never"))
    site.until_ready(job)
    say(f"scontrol requeuehold {job}")
    until(lambda: say("squeue -h -o '%T %r'") == ["PENDING JobHeldUser"])
    assert {f"JobId={job}", "JobState=PENDING", "Reason=JobHeldUser"} < set(
        " ".join(say(f"scontrol show job {job}")).split()
    )
    say(f"scontrol release {job}")
    until(lambda: say(f"sacct -nP -o State,Restarts -j {job}") == ["RUNNING|1"])


def test_scancel_takes_only_an_operators_own_jobs_unless_others_are_named(site, say):
    """Last, as the server then has a second user."""
    token = add_user(site, "alice", member_of=["vision"])
    with rota.Client(token=token, home=site.home.path) as alice:
        requests = (
            rota.JobRequest(["true"], name=name, project="vision", hold=True, folder="/") for name in ("sweep", "other")
        )
        sweep, other = (str(alice.submit(request).id) for request in requests)
    say("scancel -n sweep -t PD")
    assert say("scancel -u ''", status=1) == ["scancel: error: --user is empty."]
    assert (say("squeue -h --me"), say("squeue -h -o %i")) == ([], [sweep, other])
    say("scancel -u alice -n sweep")
    assert say("squeue -h -o %i") == [other]
