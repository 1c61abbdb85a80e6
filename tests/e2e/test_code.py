"""The same code on every attempt, through the real command."""

import json
import sys
from pathlib import Path

import pytest

import rota
from tests.support.checkouts import git, needs_git, repository, write
from tests.support.runs import PATIENCE, until

pytestmark = needs_git

RESUMES = """\
import os, pathlib, time
import mine
from settings import WORD

checkpoint = pathlib.Path("checkpoint.txt")
print("resumed" if checkpoint.exists() else "began", WORD, mine.WORD, pathlib.Path("../data/set").read_text())
checkpoint.touch()
if os.environ["ROTA_ATTEMPT"] == "1":
    print("ready")
    time.sleep(100)
"""
WRITES = "echo $RANDOM | tee -a state.json train.log result.txt > out$ROTA_ATTEMPT.yaml; echo ready; sleep 100"


@pytest.fixture
def repo(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(lab, "folder", tmp_path / "repo")
    return lab.folder


def next_attempt(lab, job):
    """Its log, once it is ready."""
    number = lab.client.job(job).attempt_count + 1
    lab.client.requeue(job)
    until(lambda: lab.client.job(job).attempt_count == number and "ready" in lab.log(job, attempt=number))
    return lab.log(job, attempt=number)


def test_a_later_attempt_warns_of_changed_code_and_not_of_the_jobs_own_outputs(lab, repo):
    repository(repo, {"train.py": "1", "model.py": "1", "state.json": "", "train.log": ""})
    write(repo, {"model.py": "edited", "new.py": "1", "result.txt": "of an earlier job"})
    commit = git(repo, "rev-parse", "HEAD")[:10]
    lab.until_ready(job := lab.submit("bash", "-c", WRITES, checkpoint_file="state.json"))
    shown = " ".join(lab("show", job).stdout.split())
    assert f"commit {commit}, with uncommitted changes" in shown
    assert "to model.py, new.py" in shown

    git(repo, "add", "model.py", "new.py")
    git(repo, "commit", "--message", "Commit what the job was submitted with")
    assert (next_attempt(lab, job), lab.client.job(job).warnings) == ("ready\n", ())

    write(repo, {"train.py": "2", "new.py": "2"})
    warning = f"Its code has changed since it was submitted: new.py, train.py. The commit was {commit}"
    assert next_attempt(lab, job).startswith(f"rota: {warning}")
    assert f"Warning: Attempt 3: {warning}" in " ".join(lab("show", job).stdout.split())


def test_a_first_attempt_that_waited_warns_too(lab, repo):
    repository(repo, {"train.py": "1"})
    job = lab.submit("true", hold=True)
    git(write(repo, {"train.py": "2"}), "commit", "--all", "--message", "Move on")
    lab.client.release(job)
    assert "submitted: train.py." in lab.client.wait(job, PATIENCE).warnings[0].text


def test_a_job_needs_neither_git_nor_a_repository(lab, repo):
    write(repo, {"job.yaml": "command: [/bin/cat, word]\nproject: vision\nsnapshot: true", "word": "frozen"})
    assert lab("run", "job.yaml").stdout == "frozen"
    assert "your home folder" in lab.refused("run", "job.yaml", HOME=str(repo))
    repository(repo, {})
    job = json.loads(lab("run", "--project", "vision", "-d", "--json", "--", "/bin/true", PATH="/nowhere").stdout)
    assert job["code"] is None
    assert "git cannot be run" in lab.refused("run", "job.yaml", PATH="/nowhere")


def test_a_snapshot_runs_the_same_code_on_every_attempt_and_keeps_its_checkpoints(lab, repo):
    site = f".venv/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
    editable = json.dumps({"url": repo.as_uri(), "dir_info": {"editable": True}})
    files = {"exp/train.py": RESUMES, "src/mine.py": "WORD = 'old'", "data/set": "data", ".gitignore": "data\n.venv"}
    repository(repo, files | {f"{site}/mine-1.dist-info/direct_url.json": editable})
    write(repo, {"lib/settings.py": "WORD = 'old'"})
    lab.folder = repo / "exp"
    command = ("--project", "vision", "--snapshot", "-d", "--", sys.executable, repo / "exp/train.py")
    submitted = lab("run", *command, PYTHONPATH=str(repo / "lib"))
    lab.until_ready(job := int(submitted.stdout))
    write(repo, {"exp/train.py": "broken", "src/mine.py": "broken", "lib/settings.py": "broken"})
    lab.client.requeue(job)

    ended = lab.client.wait(job, PATIENCE)
    assert (lab.log(job), ended.warnings) == ("began old old data\nready\nresumed old old data\n", ())
    start = Path(ended.code.snapshot.copy, "exp")
    assert (start / "checkpoint.txt").exists()
    assert str(start) in submitted.stderr
    assert str(start) in "".join(lab("show", job).stdout.split())
    assert ".rota-jobs" not in git(repo, "status", "--porcelain")

    again = rota.JobRequest(["cat", "train.py"], project="vision", folder=ended.folder, snapshot=True, code=ended.code)
    assert lab.log(lab.client.wait(lab.client.submit(again).id, PATIENCE).id) == RESUMES


def test_the_ranks_of_a_gang_start_in_one_copy(lab, repo):
    write(repo, {"word": "frozen\n"})
    job = lab.client.wait(lab.submit("bash", "-c", "cat word; touch $ROTA_NODE", nodes=2, snapshot=True), PATIENCE)
    assert [lab.log(job.id, rank=rank) for rank in (0, 1)] == ["frozen\n"] * 2
    assert {path.name for path in Path(job.code.snapshot.copy).iterdir()} == {"word", "n1", "n2"}
