"""Checks and repairs over real agents."""

from contextlib import closing
from queue import Queue
from time import time

import psutil
import pytest

from rota._care.remote import RemoteCaretaker
from rota._cluster.links import NodeUnreachableError
from rota._files.cluster_file import cluster_from_dict
from rota._health.messages import Check, Checked, LetGo, Repair, Repaired
from rota._health.records import Finding
from tests.support.agents import Agents
from tests.support.runs import PATIENCE, until

HEALTH = {
    "checks": {"disk": 'if [ -e slow ]; then echo $$ > pid; sleep 60; fi; echo "$ROTA_NODE"; test $ROTA_NODE = n0'},
    "repair": "touch repaired",
}


class Site:
    def __init__(self, agents: Agents) -> None:
        self.agents, self.folder, self.answers = agents, agents.folder, Queue()
        self.cluster = cluster_from_dict({"nodes": [{"names": "n[0-1]", "gpus": 2}], "health": HEALTH})
        call = agents.executor.call
        self.care = RemoteCaretaker(self.cluster, self.folder / "repairs", self.folder, call, NodeUnreachableError)
        self.care.start(self.answers.put)

    def ask(self, *commands):
        for command in commands:
            self.care.carry_out(command)
        return self.answers.get(timeout=PATIENCE)


@pytest.fixture
def site(tmp_path):
    with Agents(tmp_path, nodes=2) as agents, closing((site := Site(agents)).care):
        yield site


def test_each_node_runs_its_own_checks_even_without_the_files_folder(site):
    site.care.configure(site.cluster, site.folder / "only-on-the-server", {})
    assert site.ask(Check("n0", 1)) == Checked("n0", 1, ())
    assert site.ask(Check("n1", 1)).findings == (Finding("disk", 'The check disk exited with status 1: "n1".'),)


def test_the_built_in_checks_ask_the_node_about_its_gpus(site):
    site.care.configure(site.cluster, site.folder, {"n0": ["GPU-that-no-machine-has"]})
    assert [finding.check for finding in site.ask(Check("n0", 1)).findings] == ["gpus"]


def test_a_node_out_of_reach_can_be_repaired_and_is_checked_once_it_is_back(site):
    site.agents.network.stop_agent("n1")
    began = time()
    assert site.ask(Check("n1", 1), Repair("n1", began, 1, ())) == Repaired("n1", began, "")
    assert (site.folder / "repaired").exists()
    site.agents.network.start_agent("n1")
    assert [finding.check for finding in site.ask().findings] == ["disk"]


def test_letting_go_ends_a_check_on_the_node(site):
    (site.folder / "slow").touch()
    site.care.carry_out(Check("n0", 1))
    until(lambda: (site.folder / "pid").exists() and (site.folder / "pid").read_text())
    site.care.carry_out(LetGo("n0"))
    until(lambda: not psutil.pid_exists(int((site.folder / "pid").read_text())))
    assert site.answers.empty()
