import pytest

from tests.support.runs import PATIENCE


@pytest.fixture
def jobs(lab):
    """One job that holds the cluster, and one that waits for it."""
    running = lab.submit("bash", "-c", "sleep 60 # \x1b[31m", gpus=8, name="[bold]big", memory=1 << 30)
    return running, lab.submit("true", project="language/pretrain", gpus=2)


def test_the_queue_says_why_each_job_waits(lab, jobs):
    _, running, waiting, notice = lab("queue").stdout.splitlines()
    assert running.split()[:3] == [str(jobs[0]), "[bold]big", "vision"]
    assert "queued" in waiting
    assert "It needs 2 GPUs" in waiting
    assert "Emulated" in notice
    assert [(job["id"], job["emulated"]) for job in lab.json("queue")] == [(jobs[0], True), (jobs[1], True)]


def test_ended_jobs_are_listed_only_when_asked_for(lab):
    job = lab.client.wait(lab.submit("true")).id
    assert lab.json("queue") == []
    assert lab.json("queue", "--all")[0]["id"] == job


def test_show_gives_the_terms_the_placement_and_the_limits(lab, jobs):
    shown = lab("show", jobs[0]).stdout
    assert "[bold]big (emulated)" in shown
    assert "RANK  NODE  GPUS\n     0  n1    0-3\n     1  n2    0-3" in shown
    assert "Held to 1G of memory" in shown or "Not enforced: " in shown
    assert "\x1b" not in shown
    data = lab.json("show", jobs[0])
    assert (data["state"], len(data["attempts"])) == ("running", 1)


def test_an_attempt_that_was_requeued_is_not_called_preempted(lab):
    job = lab.submit("sleep", "60")
    lab.client.requeue(job, hold=True)
    next(each for each in lab.client.watch(job, PATIENCE) if each.state == "held")
    assert "Attempt 1: requeued after" in lab("show", job).stdout


def test_why_gives_the_reason_the_place_and_the_projects_standing(lab, jobs):
    said = lab("why", jobs[1]).stdout
    assert "(emulated) is queued, number 1 of 1 waiting" in said
    assert "Its budget, language, stands at" in said
    assert "promised a start within" in said
    assert lab.json("why", jobs[1])["reason"]["kind"]


def test_budget_shows_the_tree(lab, jobs):
    shown = lab("budget").stdout
    assert ["language/pretrain", "37.5%"] in [line.split()[:2] for line in shown.splitlines()]
    assert "Emulated" in shown
    assert {each["path"]: each["funded_gpus"] for each in lab.json("budget")}["vision"] == 8


def test_node_lists_what_runs_where(lab, jobs):
    shown = lab("node").stdout
    assert ["n1", "up", "H100", "4", "0"] in [line.split()[:5] for line in shown.splitlines()]
    assert "Emulated" in shown
    assert [node["jobs"] for node in lab.json("node")] == [[jobs[0]], [jobs[0]]]
