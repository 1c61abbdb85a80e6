import json
from dataclasses import replace

import pytest

from rota._executors.base import Rank, RanksLost
from rota._model.jobs import Member
from rota._scheduler.events import Exit
from tests.support.runs import bash, is_running, until

WORK = bash("""
    echo "ready $ROTA_NODE $ROTA_RESTARTS $MASTER_PORT"
    until [ -s exit$ROTA_NODE_RANK ]; do sleep 0.02; done
    exit $(cat exit$ROTA_NODE_RANK)
""")


def start(runs, *nodes):
    launch = runs.describe(*(Rank(Member(node, ()), WORK) for node in nodes), restart_member=True)
    runs.executor.launch(launch)
    for rank in range(len(nodes)):
        runs.wait_for_output(launch.job, "ready", rank)
    return launch


def lose(runs, rank, how="kill"):
    getattr(runs.supervisor(1, rank), how)()
    until(lambda: runs.losses)


def moved(launch, rank, node):
    ranks = list(launch.ranks)
    ranks[rank] = replace(ranks[rank], member=Member(node, ()), restarts=ranks[rank].restarts + 1)
    return replace(launch, ranks=tuple(ranks))


def let_exit(runs, *statuses):
    for rank, status in enumerate(statuses):
        (runs.folder / f"exit{rank}").write_text(str(status))
    return runs.wait(1)


@pytest.mark.parametrize("how", ["kill", "terminate"])
def test_a_lost_rank_restarts_once_while_the_others_run_on(runs, how):
    launch = start(runs, "a", "b")
    port = runs.log(1).split()[-1]
    lose(runs, 1, how)
    assert runs.losses == [RanksLost(1, 1, "b", 1, 0)]
    for _ in range(2):
        runs.executor.launch(moved(launch, 1, "c"))
    runs.wait_for_output(1, "ready c", rank=1)
    peers = json.loads(runs.run_folder(1).with_name("peers.json").read_text())["ranks"]
    assert [(peer["node"], peer["restarts"]) for peer in peers] == [("a", 0), ("c", 1)]
    assert let_exit(runs, 0, 0).exit is Exit.FINISHED
    assert runs.log(1, 0) == f"ready a 0 {port}\n"
    assert runs.log(1, 1) == f"ready b 0 {port}\nrota: Rank 1 was lost, and restarts on c.\nready c 1 {port}\n"


def test_a_loss_while_the_server_is_away_is_reported_and_mended_by_the_next(runs):
    launch = start(runs, "a", "b")
    runs.executor.close()
    (supervisor := runs.supervisor(1, 0)).terminate()
    until(lambda: not is_running(supervisor))
    runs.start_executor()
    runs.executor.recover([(1, 1)])
    assert runs.losses == [RanksLost(1, 1, "a", 0, 0)]
    runs.executor.launch(moved(launch, 0, "c"))
    runs.wait_for_output(1, "ready c")
    runs.restart()
    runs.executor.launch(moved(launch, 0, "c"))
    assert let_exit(runs, 0, 0).exit is Exit.FINISHED
    assert (len(runs.losses), runs.log(1).count("ready")) == (1, 2)


@pytest.mark.parametrize("statuses", [(3, ""), ("", 3)], ids=["a survivor", "the replacement"])
def test_a_failing_process_stops_the_gang_even_with_the_server_away(runs, statuses):
    launch = start(runs, "a", "b")
    lose(runs, 1)
    runs.executor.launch(moved(launch, 1, "c"))
    runs.wait_for_output(1, "ready c", rank=1)
    runs.executor.close()
    (runs.folder / f"exit{statuses.index(3)}").write_text("3")
    until(lambda: not runs.processes())
    runs.start_executor()
    runs.executor.recover([(1, 1)])
    assert (runs.wait(1).exit, runs.wait(1).exit_code) == (Exit.FAILURE, 3)


def test_ranks_that_share_a_node_are_lost_together_and_return_one_by_one(runs):
    launch = start(runs, "a", "a", "b")
    neighbour = runs.supervisor(1, 1)
    lose(runs, 0)
    until(lambda: not is_running(neighbour))
    runs.executor.launch(launch := moved(launch, 0, "a"))
    runs.wait_for_output(1, "ready a 1")
    runs.executor.launch(moved(launch, 1, "c"))
    assert let_exit(runs, 0, 0, 0).exit is Exit.FINISHED
    assert len(runs.losses) == 1


def test_a_gang_whose_survivors_have_finished_waits_for_its_lost_rank_until_stopped(runs):
    start(runs, "a", "b")
    lose(runs, 1)
    (runs.folder / "exit0").write_text("0")
    until((runs.run_folder(1) / "end.json").exists)
    runs.restart()
    runs.executor.recover([(1, 1)])
    assert runs.report(1) is None
    assert runs.stop(1).exit is Exit.LOST


def test_losing_every_node_ends_the_attempt(runs):
    start(runs, "a", "b")
    lose(runs, 0)
    runs.supervisor(1, 1).kill()
    assert runs.wait(1).exit is Exit.LOST


def test_a_replacement_that_cannot_start_ends_the_attempt(runs):
    runs.restart(emulated=False)
    launch = start(runs, "a", "b")
    lose(runs, 1)
    runs.executor.launch(replace(launch, ranks=(launch.ranks[0], Rank(Member("c", (7,)), WORK, restarts=1))))
    assert runs.wait(1).exit is Exit.LOST
    assert "Node c could not start it: this machine has no GPU 7." in runs.log(1, 1)
