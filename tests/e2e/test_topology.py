import json
import shutil
from pathlib import Path

import pytest

from tests.support.live import Live
from tests.support.runs import until

EXAMPLES = Path(__file__).parents[2] / "examples" / "topology"
# Each rank says who it is, and stays until told to go.
WORK = 'echo "ready $$ $ROTA_NODE $ROTA_PEERS_FILE"; until [ -e "$ROTA_JOB_ID.done" ]; do sleep 0.05; done'


@pytest.fixture(scope="module")
def nvl72(tmp_path_factory):
    with Live(tmp_path_factory.mktemp("nvl72")) as live:
        shutil.copytree(EXAMPLES, live.folder, dirs_exist_ok=True)
        live("up", "--config", "cluster.yaml", "--emulate", "--detach")
        yield live


def start(live, *flags) -> int:
    return int(live("run", "--detach", *flags, "--", "bash", "-c", WORK).stdout)


def latest(live, job):
    return live.client.job(job).attempts[-1]


def announcements(live, job, rank, count=1):
    """The process id, node and peers file of each start of a rank, once there are this many."""

    def read():
        return [line.split()[1:] for line in live.log(job, rank=rank).splitlines() if line.startswith("ready")]

    until(lambda: len(read()) == count)
    return read()


def finish(live, job):
    live.write(f"{job}.done")
    live("wait", job)


def test_a_failed_node_is_replaced_in_its_rack_and_the_gang_keeps_the_others(nvl72):
    job = start(nvl72, "--gpus", 16, "--pack", "rack", "--group", 2, "--spread", "rack")
    before = latest(nvl72, job).ranks
    announcements(nvl72, job, rank=2)
    nvl72("node", "down", before[2].node)
    [_, (_, restarted_on, _)] = announcements(nvl72, job, rank=2, count=2)
    first, second = nvl72.json("show", job)["attempts"]
    after = [rank["node"] for rank in second["ranks"]]
    assert first["outcome"] == "node_failed"
    assert after == [before[0].node, before[1].node, restarted_on, before[3].node]
    assert restarted_on != before[2].node
    assert [rank["domains"] for rank in second["ranks"]] == [rank.domains for rank in before]
    finish(nvl72, job)


def test_with_member_restart_a_spare_takes_over_and_the_other_processes_live_on(nvl72):
    job = start(nvl72, "--gpus", 8, "--pack", "rack", "--spares", 1, "--restart-member")
    [spare], [survivor] = latest(nvl72, job).spares, announcements(nvl72, job, rank=0)
    [(_, failed, _)] = announcements(nvl72, job, rank=1)
    nvl72("node", "down", failed)
    assert announcements(nvl72, job, rank=1, count=2)[1][1] == spare
    assert [rank["node"] for rank in json.loads(Path(survivor[2]).read_text())["ranks"]] == [survivor[1], spare]
    assert f"Rank 1 lost node {failed}, and restarted on {spare}" in nvl72("show", job).stdout
    assert Path("/proc", survivor[0]).exists()
    finish(nvl72, job)
    assert (latest(nvl72, job).number, announcements(nvl72, job, rank=0)) == (1, [survivor])


def test_a_member_lost_before_the_server_crashed_is_restarted_by_the_next(live):
    live.up("topology: [rack]\nnodes: {names: 'n[1-2]', gpus: 1, labels: {rack: r}}\n")
    job = start(live, "--nodes", 2, "--pack", "rack", "--restart-member")
    survivor, _ = (announcements(live, job, rank) for rank in (0, 1))
    live("node", "down", "n2")
    until(lambda: latest(live, job).losses)
    live.kill_server()
    live("up", "--detach")
    assert "(lost)" in live("show", job).stdout
    live("node", "resume", "n2")
    announcements(live, job, rank=1, count=2)
    finish(live, job)
    assert (latest(live, job).number, announcements(live, job, rank=0)) == (1, survivor)


def test_the_example_of_prefill_and_decode_runs_in_one_rack(nvl72):
    assert nvl72("run", "serve.yaml").stdout.count("Served decode") == 3
    job = next(nvl72.client.jobs()).id
    assert len({rank.domains["rack"] for rank in latest(nvl72, job).ranks}) == 1
    assert "I am decode 2" in nvl72("logs", job, "--role", "decode", "--rank", 2).stdout


def test_the_example_of_a_trainer_and_rollouts_packs_the_trainer(nvl72):
    assert nvl72("run", "rl.yaml").stdout.count("Served rollout") == 3
    ranks = latest(nvl72, next(nvl72.client.jobs()).id).ranks
    assert len({rank.domains["rack"] for rank in ranks if rank.role == "trainer"}) == 1
