"""Nodes that fall sick, fail and are maintained, through the real command on emulated racks."""

from tests.support.live import held_until
from tests.support.nvml import Card, StandIn
from tests.support.runs import until

RACKS = """\
topology: [rack]
nodes:
  - {names: "a[1-2]", gpus: 4, labels: {rack: r01}}
  - {names: "b[1-2]", gpus: 4, labels: {rack: r02}}
budgets: {vision: 1}
health:
  check_every: 0.2s
  repair_tries: 2
  checks:
    disk: if [ -e sick-$ROTA_NODE ]; then echo "no space left"; exit 1; fi
  repair: [bash, repair.sh]
  notify: echo "$ROTA_MESSAGE" >> told
"""


def standing(live, name: str) -> list[str]:
    [node] = live.client.nodes(name)
    return [node.state, *(cause.kind for cause in node.causes)]


def test_a_node_that_fails_its_check_drains_is_repaired_across_a_crash_and_returns(live):
    live.write("repair.sh", "echo $ROTA_NODE >>repairs; until [ -e go ]; do sleep 0.02; done; rm sick-$ROTA_NODE")
    live.up(RACKS)
    job = live.submit(*held_until("done"), gpus=16, min_runtime=2)
    live.write("sick-a2")
    until(lambda: standing(live, "a2")[0] == "drain")

    until((live.folder / "repairs").exists)
    [attempt] = live.client.job(job).attempts
    assert (attempt.outcome, attempt.stop_reason.kind) == ("preempted", "node_draining")
    assert attempt.signalled_at >= attempt.protected_until
    shown = live("node").stdout
    assert 'a2: repairing. Repair 1 of 2 is running. The check disk exited with status 1: "no space left".' in shown

    live.kill_server()
    live("up", "--detach")
    live.write("done")
    live.write("go")
    live("wait", job)
    assert standing(live, "a2") == ["up"]
    assert (live.folder / "repairs").read_text() == "a2\n"
    assert "Repairs: 1 automatic, 0 needed a person." in live("node").stdout
    assert not (live.folder / "told").exists()


def test_a_person_is_told_once_when_repairs_keep_failing(live):
    live.write("repair.sh", "echo $ROTA_TRY >>tries; echo no spare disk; exit 1")
    live.up(RACKS)
    live.write("sick-b1")
    until((live.folder / "told").exists)
    assert "b1: NEEDS A PERSON. 2 repairs did not mend it." in live("node").stdout
    assert "no spare disk" in live("node", "b1").stdout
    assert "NEEDS A PERSON" in live("node", "resume", "b1").stderr

    (live.folder / "sick-b1").unlink()
    assert "b1: up." in live("node", "resume", "b1").stderr
    [message] = (live.folder / "told").read_text().splitlines()
    assert message.startswith("Node b1 needs a person.") and message in live.home.server_log.read_text()
    assert (live.folder / "tries").read_text() == "1\n2\n"
    assert live.json("node", "--summary")["repairs"]["needed_person"] == 1


def test_an_operator_drains_fails_and_maintains_nodes(live):
    live.up(RACKS)
    job = live.submit("bash", "-c", "trap '' TERM; echo ready; sleep 600", gpus=4, grace=600)
    live.until_ready(job)
    node = live.client.job(job).attempts[0].ranks[0].node
    said = live("node", "drain", "rack", "r01", "r02", "--reason", "new cables").stderr
    assert f"{node}: draining. Drained by" in said and "new cables. Empty by" in said and "Empty now." in said

    live.client.cancel(job)  # a failed node cuts even a grace period short
    live("node", "down", node)
    assert "marked down" in live.client.wait(job, timeout=30).attempts[0].detail
    assert "a[1-2],b[1-2]: up." in live("node", "resume", "all").stderr

    assert "will be empty" in live("node", "maintenance", "plan", "rack=r02", "--in", "0", "--for", "1h").stderr
    assert standing(live, "b2") == ["drain", "maintenance"]
    assert [window["nodes"] for window in live.json("node", "maintenance")] == [["b[1-2]"]]
    live("node", "maintenance", "cancel", 1)
    until(lambda: standing(live, "b2") == ["up"])
    assert "no node or domain 'a3'" in live.refused("node", "drain", "a[1-3]")
    assert standing(live, "a1") == ["up"]


def test_a_personal_server_checks_its_gpus_with_no_set_up(live, tmp_path):
    del live.env["CUDA_VISIBLE_DEVICES"]
    live.env |= StandIn(tmp_path).environment(Card("GPU-a")) | {"NVML_STAND_IN_TROUBLE": str(tmp_path)}
    (tmp_path / "GPU-a.ecc").write_text("2")
    live("up", "--detach")
    until(lambda: standing(live, "all") == ["drain", "unhealthy"])
    assert "GPU 0 has had 2 uncorrected ECC errors" in live("node").stdout
    assert "up. Ignoring ecc until it passes." in live("node", "resume", "all", "--force").stderr
    live("run", "--", "true")
