"""Real jobs on nodes that the server cannot reach."""

from dataclasses import replace

import pytest

from rota._cluster.links import NodeUnreachableError
from rota._executors.base import NodeSilent, Rank, RanksLost
from rota._model.jobs import Member
from rota._scheduler.events import Exit
from tests.support.agents import Agents
from tests.support.runs import bash, until

SLEEPS = bash("echo ready; exec sleep 600")
ENDS_ON_CUE = bash("echo ready; until [ -e go ]; do sleep 0.02; done")
SILENCE = 2


@pytest.fixture
def agents(tmp_path):
    with Agents(tmp_path, silence=SILENCE) as agents:
        yield agents


def test_a_gang_is_lost_once_its_other_members_have_stopped_and_the_node_is_cleared_when_it_returns(agents):
    job = agents.launch_until_ready(SLEEPS, SLEEPS)
    agents.cut("n1")
    ended = agents.wait(job)
    assert (ended.exit, ended.node_at_fault, ended.detail) == (Exit.LOST, "n1", "Node n1 stopped answering.")
    assert isinstance(agents.news[-2], NodeSilent)
    assert len(agents.processes()) == 1
    with pytest.raises(NodeUnreachableError, match="is on node n1, which does not answer"):
        agents.log(job, 1)
    agents.mend("n1")
    assert (agents.processes(), agents.log(job, 1)) == ([], "ready\n")


def test_jobs_wholly_on_a_silent_node_wait_for_it_and_get_their_orders_when_it_returns(agents):
    kept, cancelled = agents.launch_until_ready(ENDS_ON_CUE), agents.launch_until_ready(SLEEPS)
    agents.cut("n0")
    agents.executor.stop(cancelled, 1)
    agents.restart()
    agents.executor.stop(cancelled, 1)
    assert agents.run(Rank(Member("n1", ()), ("true",))).exit is Exit.FINISHED
    assert (len(agents.reports), len(agents.processes()) >= 2) == (1, True)
    agents.mend("n0")
    assert agents.wait(cancelled).exit_code == 143
    (agents.folder / "go").touch()
    assert agents.wait(kept).exit is Exit.FINISHED


def test_a_launch_on_a_node_that_has_just_gone_is_given_up_without_running_anywhere(agents):
    agents.network.cut.add("n1")
    ended = agents.run(bash("touch ran"), bash("touch ran"))
    assert (ended.exit, ended.node_at_fault) == (Exit.NOT_LAUNCHED, "n1")
    agents.mend("n1")
    assert not (agents.folder / "ran").exists()


def test_a_node_that_hears_the_server_but_is_not_heard_ends_its_job_before_the_server_gives_it_up(tmp_path):
    with Agents(tmp_path, silence=SILENCE, lease=2 * SILENCE) as agents:
        job = agents.launch_until_ready(SLEEPS)
        agents.network.mute.add("n0")
        until(lambda: not agents.processes())
        assert not agents.reports
        ended = agents.wait(job)
        assert (ended.exit, ended.detail) == (Exit.LOST, "Node n0 stopped answering, and its lease ran out.")


def test_a_fence_command_is_tried_until_it_succeeds(tmp_path):
    fence = bash("echo $ROTA_NODE >> fenced; [ $(wc -l < fenced) = 2 ]")
    with Agents(tmp_path, nodes=7, silence=SILENCE, fence=fence) as agents:
        job = agents.launch_until_ready(SLEEPS)
        agents.cut("n0", "n1")  # the latter is idle
        assert "the fence command turned it off" in agents.wait(job).detail
        assert (tmp_path / "fenced").read_text() == "n0\nn0\n"


def test_in_a_mass_silence_nothing_is_fenced_or_stopped_but_on_an_operators_word(tmp_path):
    with Agents(tmp_path, nodes=4, silence=SILENCE, fence=("touch", "fenced")) as agents:
        gang = agents.launch_until_ready(ENDS_ON_CUE, ENDS_ON_CUE)
        alone = agents.launch_until_ready(Rank(Member("n3", ()), SLEEPS))
        agents.cut("n1", "n2", "n3")
        agents.executor.declare_off("n3")
        assert "an operator declared it off" in agents.wait(alone).detail
        agents.mend("n1", "n2")
        (tmp_path / "go").touch()
        assert agents.wait(gang).exit is Exit.FINISHED
        assert not (tmp_path / "fenced").exists()


def test_a_member_that_is_cut_off_is_replaced_while_the_others_run_on(agents):
    job = agents.launch_until_ready(ENDS_ON_CUE, SLEEPS, restart_member=True)
    agents.cut("n1")
    until(lambda: agents.losses)
    assert agents.losses == [RanksLost(job, 1, "n1", 1, 0)]
    launch = agents.launches[job]
    moved = Rank(Member("n2", ()), ENDS_ON_CUE, restarts=1)
    agents.executor.launch(replace(launch, ranks=(launch.ranks[0], moved)))
    agents.mend("n1")
    (agents.folder / "go").touch()
    assert (agents.wait(job).exit, agents.processes()) == (Exit.FINISHED, [])
