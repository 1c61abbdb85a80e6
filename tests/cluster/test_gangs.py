import json
import random
import shutil
import time
from dataclasses import replace

import pytest

from rota._cluster.executor import ClusterExecutor
from rota._cluster.interfaces import gloo_variables
from rota._errors import RotaError
from rota._executors.base import NodeSeen, Rank, RanksLost
from rota._model.job_settings import JobSettings
from rota._model.jobs import Member
from rota._model.positions import Position
from rota._scheduler.events import Exit
from tests.support.agents import Agents, LocalLinks
from tests.support.runs import bash, until

SLEEPS = bash("echo ready; exec sleep 600")
ENDS_ON_CUE = bash("echo ready; until [ -e go ]; do sleep 0.02; done; echo bye; exit 4")
SIGNS = bash("echo $ROTA_JOB_ID.$ROTA_NODE_RANK >> ran")


@pytest.fixture
def agents(tmp_path):
    with Agents(tmp_path) as agents:
        yield agents


def signed(agents):
    return sorted((agents.folder / "ran").read_text().split()) if (agents.folder / "ran").exists() else []


def ordering(word, on):
    """Picks out the calls to some nodes that prepare, or release."""

    def matches(node, method, arguments):
        orders = arguments[-1] if method == "obey" and node in on else []
        return any(order.get(word) or any(run.get(word) for run in order["runs"]) for order in orders)

    return matches


def at_gate(agents, job, rank):
    return (agents.run_folder(job, rank) / "gate.reached").exists()


def test_nodes_describe_themselves(agents):
    seen = next(each for each in agents.news if isinstance(each, NodeSeen) and each.node.name == "n1")
    assert (seen.node.gpus, seen.emulated, set(seen.versions)) == (2, True, {"rota", "ray"})


def test_each_role_meets_at_the_address_of_its_first_rank(agents):
    tell = bash("echo $MASTER_ADDR:$MASTER_PORT $ROTA_ADDR_B; cat $ROTA_PEERS_FILE")
    ranks = [Rank(Member(f"n{index}", ()), tell, position=Position(role)) for index, role in enumerate("abb")]
    ended = agents.run(*ranks)
    assert ended.exit is Exit.FINISHED
    told, peers = zip(*(agents.log(1, rank).splitlines() for rank in range(3)), strict=True)
    meetings = agents.executor.inspect(1, 1).rendezvous
    assert [each.partition(":")[0] for each in meetings] == ["127.0.0.1", "127.0.0.2", "127.0.0.2"]
    assert list(told) == [f"{meeting} 127.0.0.2" for meeting in meetings]
    assert [peer["addr"] for peer in json.loads(peers[2])["ranks"]] == ["127.0.0.1", "127.0.0.2", "127.0.0.3"]


def test_gloo_is_given_an_interface_when_the_hosts_name_leads_to_loopback(tmp_path, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "box")
    monkeypatch.setattr("rota._cluster.interfaces._interfaces", lambda: {"127.0.0.1": "lo", "10.0.0.5": "eth0"})
    for listed, expected in [("127.0.1.1", {"GLOO_SOCKET_IFNAME": "eth0"}), ("10.0.0.5", {})]:
        (tmp_path / "hosts").write_text(f"# 10.0.0.5 box\n{listed} box.example box\n")
        assert gloo_variables("10.0.0.5", tmp_path / "hosts") == expected


def test_a_failed_rank_stops_the_ranks_on_other_nodes(agents):
    ended = agents.run(SLEEPS, bash("exit 3"), SLEEPS)
    assert (ended.exit, ended.exit_code, ended.failed_rank, ended.failed_node) == (Exit.FAILURE, 3, 1, "n1")
    assert agents.processes() == []


def test_a_stop_reaches_every_rank_once(agents):
    saves = bash("trap 'echo saved; exit 0' TERM; echo ready; while :; do sleep 0.05 & wait; done")
    job = agents.launch_until_ready(saves, saves)
    agents.executor.stop(job, 1)
    assert agents.stop(job).exit is Exit.SUCCESS
    assert [agents.log(job, rank).count("saved") for rank in (0, 1)] == [1, 1]


def test_no_rank_runs_if_one_node_cannot_prepare(agents):
    (agents.root / "n1" / "runs" / "1.1").touch()
    ended = agents.run(SIGNS, SIGNS, SIGNS)
    assert (ended.exit, ended.node_at_fault) == (Exit.NOT_LAUNCHED, "n1")
    assert "Node n1 could not start it" in ended.detail
    assert signed(agents) == []


def test_no_rank_runs_if_the_operators_script_fails_on_one_node(agents):
    settings = JobSettings(before=bash('[ "$ROTA_NODE" != n1 ] || { sleep 0.2; exit 3; }'))
    ended = agents.run(SIGNS, SIGNS, settings=settings)
    assert (ended.exit, ended.node_at_fault, signed(agents)) == (Exit.NOT_LAUNCHED, "n1", [])


def test_a_gang_stopped_half_prepared_never_runs_however_often_it_is_launched(agents):
    agents.network.drop = ordering("prepare", on=["n1"])
    job = agents.launch(SIGNS, SIGNS)
    until(lambda: at_gate(agents, job, 0))
    ended = agents.stop(job)
    assert (ended.exit, ended.node_at_fault) == (Exit.NOT_LAUNCHED, None)
    agents.network.drop = ordering("prepare", on=[])
    agents.executor.launch(agents.launches[job])
    until(lambda: len(agents.reports) == 2)
    assert (agents.reports[1], signed(agents)) == (ended, [])


@pytest.mark.parametrize(("word", "on"), [("prepare", ["n1"]), ("release", ["n0", "n1"]), ("release", ["n1"])])
def test_a_launch_cut_short_is_finished_by_a_new_server_and_new_agents(agents, word, on):
    agents.network.drop = ordering(word, on)
    sign = bash("echo $MASTER_PORT >> ran")
    job = agents.launch(sign, sign)
    until(lambda: signed(agents) if (word, on) == ("release", ["n1"]) else at_gate(agents, job, len(on) - 1))
    agents.kill_server()
    for node in ("n0", "n1"):
        agents.network.restart_agent(node)
    agents.network.drop = ordering(word, on=[])
    agents.start_executor()
    agents.executor.launch(agents.launches[job])
    assert agents.wait(job).exit is Exit.FINISHED
    one, other = signed(agents)
    assert one == other


@pytest.mark.parametrize("seed", range(2))
def test_each_gang_runs_exactly_once_through_lost_and_repeated_calls_and_restarts(agents, seed):
    chooser = random.Random(seed)
    agents.network.chance = 0.1
    agents.network.random.seed(seed)
    for _ in range(12):
        agents.launch(SIGNS, SIGNS, SIGNS)
        time.sleep(chooser.random() / 10)  # so that the restarts fall in different rounds of a launch
        if (choice := chooser.random()) < 0.3:
            agents.network.restart_agent(chooser.choice(agents.network.names))
        elif choice < 0.5:
            agents.kill_server()
            agents.start_executor()
            for job, launch in agents.launches.items():
                if not agents.report(job):
                    agents.executor.launch(launch)
    assert {agents.wait(job).exit for job in agents.launches} == {Exit.FINISHED}
    assert signed(agents) == sorted(f"{job}.{rank}" for job in agents.launches for rank in range(3))
    until(lambda: not list(agents.root.glob("*/open/*")))


def test_an_end_during_an_outage_is_known_with_its_true_time_when_recovery_returns(agents):
    job = agents.launch_until_ready(ENDS_ON_CUE)
    agents.kill_server()
    agents.network.stop_agent("n0")
    left = time.time()
    (agents.folder / "go").touch()
    until((agents.run_folder(job) / "end.json").exists)
    agents.network.start_agent("n0")
    agents.start_executor()
    assert agents.report(job).exit_code == 4
    assert left < agents.report(job).at < time.time()


def test_logs_and_details_of_an_ended_attempt_outlive_the_server(agents):
    job = agents.run(bash("echo zero"), bash("echo one")).job
    info = agents.executor.inspect(job, 1)
    agents.restart()
    assert agents.executor.read_log(job, 1, 1, offset=1, limit=2) == b"ne"
    until(lambda: agents.executor.inspect(job, 1) == info)


def test_a_deposed_server_can_start_and_stop_nothing(agents):
    job = agents.launch_until_ready(ENDS_ON_CUE)
    deposed = agents.executor
    agents.start_executor()
    agents.network.restart_agent("n0")
    deposed.stop(job, 1)
    deposed.launch(agents.describe(SIGNS))
    with pytest.raises(RotaError, match="obeys a later server"):
        deposed.call("n0", "hello", timeout=5).result()
    for name in agents.network.names:
        deposed.on_unlinked(name)
    deposed.close()
    (agents.folder / "go").touch()
    assert (agents.wait(job).exit_code, signed(agents)) == (4, [])


def test_a_new_agent_knows_the_latest_term_before_any_server_has_called(agents):
    agents.restart()
    agents.kill_server()
    agents.network.restart_agent("n0")
    earlier = ClusterExecutor(LocalLinks(agents.network), term=1, locate=lambda job, attempt: [])
    with pytest.raises(RotaError, match="obeys a later server"):
        earlier.call("n0", "hello", timeout=5).result()


def test_a_new_database_gets_neither_the_runs_nor_the_results_of_an_old_one(agents):
    agents.run(bash("echo old; exit 9"))
    agents.launch_until_ready(SLEEPS)
    agents.kill_server()
    agents.launches.clear()
    agents.reports.clear()
    agents.news.clear()
    agents.start_executor()
    until(lambda: "n0" in agents.seen())
    assert agents.processes() == []
    assert agents.run(bash("echo new"), job=1).exit is Exit.FINISHED
    assert agents.log(1) == "new\n"


def test_a_node_that_has_lost_its_disk_loses_the_gang(agents):
    job = agents.launch_until_ready(SLEEPS, SLEEPS)
    agents.network.stop_agent("n1")
    agents.supervisor(job, 1).terminate()
    until((agents.run_folder(job, 1) / "end.json").exists)
    shutil.rmtree(agents.root / "n1")
    agents.network.start_agent("n1")
    assert (agents.wait(job).exit, agents.wait(job).node_at_fault) == (Exit.LOST, "n1")


def test_marking_a_node_down_kills_its_ranks_and_stops_the_rest(agents):
    job = agents.launch_until_ready(SLEEPS, SLEEPS)
    agents.executor.fail_node(job, 1, "n1")
    assert (agents.wait(job).exit, agents.wait(job).node_at_fault, agents.processes()) == (Exit.LOST, "n1", [])


@pytest.mark.parametrize("new_node", ["n2", "n1"])
def test_a_lost_member_is_replaced_once_and_its_peers_are_told(agents, new_node):
    work = bash("echo ready; until [ -e go ]; do sleep 0.02; done; cat $ROTA_PEERS_FILE")
    job = agents.launch_until_ready(work, work, restart_member=True)
    agents.supervisor(job, 1).kill()
    until(lambda: agents.losses)
    assert agents.losses == [RanksLost(job, 1, "n1", 1, 0)]
    launch = agents.launches[job]
    moved = replace(launch.ranks[1], member=Member(new_node, ()), restarts=1)
    agents.launches[job] = launch = replace(launch, ranks=(launch.ranks[0], moved))
    agents.executor.launch(launch)
    agents.wait_for_output(job, f"restarts on {new_node}.\nready", rank=1)
    agents.restart()
    agents.executor.launch(launch)
    (agents.folder / "go").touch()
    assert (agents.wait(job).exit, len(agents.losses)) == (Exit.FINISHED, 1)
    assert json.loads(agents.log(job).splitlines()[1])["ranks"][1]["node"] == new_node


def test_every_node_says_why_it_lacks_an_account(agents):
    lacking = agents.executor.lacking_account("no-such-account")
    assert lacking == dict.fromkeys(["n0", "n1", "n2"], "there is no account 'no-such-account'")
