"""Code and secrets on many machines, through real agents and supervisors."""

import os
import shutil
from dataclasses import replace
from functools import partial

import pytest

from rota._cluster.executor import ClusterExecutor
from rota._executors.base import Rank
from rota._model.jobs import Member
from rota._scheduler.events import Exit
from tests.support import agents as support
from tests.support.checkouts import frozen_at, needs_git, packed, recorded, repository, write
from tests.support.people import needs_accounts, open_folder
from tests.support.runs import bash, until

PIECE = 1 << 14


class Archives:
    """Stands in for the store, and counts the pieces that are read."""

    def __init__(self) -> None:
        self.content, self.reads = b"", 0

    def __call__(self, _job, _digest, offset):
        self.reads += 1
        return self.content[offset : offset + PIECE]


@pytest.fixture
def archives(tmp_path, monkeypatch):
    archives = Archives()
    source = write(tmp_path / "source", {"word": "frozen\n", "bulk": os.urandom(4 * PIECE).hex()})
    archives.content = packed(source)
    shutil.rmtree(source)
    monkeypatch.setattr(support, "ClusterExecutor", partial(ClusterExecutor, archives=archives))
    return archives


@pytest.fixture
def agents(tmp_path, archives):
    with support.Agents(tmp_path, nodes=2) as agents:
        yield agents


def test_a_snapshot_reaches_nodes_that_lack_its_folder_over_links_that_lose_and_repeat_calls(agents, archives):
    agents.network.chance = 0.1
    ended = agents.run(bash("cat word"), bash("cat word"), **frozen_at(agents.folder / "absent", archives.content))
    agents.network.chance = 0
    assert (ended.exit, agents.log(ended.job, 0), agents.log(ended.job, 1)) == (Exit.FINISHED, "frozen\n", "frozen\n")
    assert not list(agents.root.rglob("snapshot.inbox"))


def test_the_next_server_finishes_shipping_what_the_last_one_began(agents, archives):
    agents.network.drop = lambda _node, method, arguments: method == "take_snapshot" and arguments[-2] > PIECE
    job = agents.launch(bash("cat word"), **frozen_at(agents.folder / "absent", archives.content))
    until(lambda: archives.reads > 2)
    agents.kill_server()
    agents.network.drop = lambda *_: False
    agents.start_executor()
    agents.executor.launch(agents.launches[job])
    assert (agents.wait(job).exit, agents.log(job)) == (Exit.FINISHED, "frozen\n")


def test_a_damaged_archive_fails_the_job_and_not_the_node(agents, archives):
    archives.content = archives.content[: 2 * PIECE]
    ended = agents.run(bash("cat word"), **frozen_at(agents.folder, archives.content))
    assert (ended.exit, ended.node_at_fault) == (Exit.FAILURE, None)
    assert "rota: Its snapshot could not be unpacked" in agents.log(ended.job)


@needs_accounts
def test_a_snapshot_is_unpacked_with_the_jobs_rights_and_no_more(agents, archives):
    with open_folder() as root:
        refused = agents.run(bash("true"), account="nobody", **frozen_at(root, archives.content))
        assert "its account cannot write to" in agents.log(refused.job)
        assert list(root.iterdir()) == []
        shutil.chown(root, "nobody")
        ended = agents.run(bash("stat -c %U word ."), account="nobody", **frozen_at(root, archives.content))
        assert agents.log(ended.job) == "nobody\nnobody\n"


@needs_git
def test_a_node_reports_changed_code_while_the_job_runs(agents):
    code = recorded(root := repository(agents.folder / "repo", {"train.py": "1"}))
    write(root, {"train.py": "2"})
    job = agents.launch_until_ready(*[bash("echo ready; sleep 100")] * 2, code=code, waited=True)
    [warning] = agents.executor.inspect(job, 1).code_warnings
    assert "has changed since it was submitted: train.py." in warning
    assert agents.log(job) == f"rota: {warning}\nready\n"


@needs_git
@needs_accounts
def test_git_looks_for_changes_as_the_jobs_account(agents):
    with open_folder() as root:
        code = recorded(repository(root, {"train.py": "1"}))
        write(root, {"bin/git": f'#!/bin/sh\nid -un >> {root}/who\nexec {shutil.which("git")} "$@"', "train.py": "2"})
        (root / "bin/git").chmod(0o755)
        for path in (root, *root.rglob("*")):
            shutil.chown(path, "nobody")
        options = {"folder": str(root), "environment": {"PATH": f"{root}/bin:/usr/bin:/bin"}, "account": "nobody"}
        ended = agents.run(bash("true"), code=code, waited=True, **options)
        assert "has changed" in agents.log(ended.job)
        assert set((root / "who").read_text().split()) == {"nobody"}


def test_no_file_on_a_node_has_a_secret_or_an_inherited_token(agents):
    rank = Rank(Member("n0", ()), bash('echo "$KEY $HF_TOKEN ${#KEY}"'), variables={"KEY": "marked-secret"})
    environment = {"PATH": os.defpath, "HF_TOKEN": "marked-token", "OTHER": "marked-other"}
    ended = agents.run(rank, replace(rank, member=Member("n1", ())), secrets=("KEY",), environment=environment)
    assert agents.log(ended.job, 1) == "[hidden] [hidden] 13\n"
    assert not [path for path in agents.root.rglob("*") if path.is_file() and b"marked-" in path.read_bytes()]
