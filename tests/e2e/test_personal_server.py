import os
from pathlib import Path

import psutil

from tests.support.live import CLUSTER
from tests.support.nvml import Card, StandIn
from tests.support.runs import PATIENCE, until


def test_the_first_run_starts_a_private_server_that_keeps_nothing_of_the_caller(live):
    result = live("run", "--", "echo", "hello", ROTA_PROJECT="from/another/cluster")
    assert result.stdout == "hello\n"
    assert "Started a personal server" in result.stderr
    server = psutil.Process(live.home.address().pid)
    assert (server.cwd(), server.terminal()) == ("/", None)
    assert os.getsid(server.pid) != os.getsid(0)
    assert {each.laddr.ip for each in server.net_connections("inet")} == {"127.0.0.1"}
    assert not any(path.stat().st_mode & 0o077 for path in (live.home.path, *live.home.path.iterdir()))
    live("down")
    until(lambda: not live.processes())


def test_with_no_gpu_a_gpu_job_is_refused_with_the_cause(live, tmp_path):
    live("up", "--detach", **StandIn(tmp_path).environment(init_status=9))
    assert "driver is installed but not loaded" in live.refused("run", "--gpus", 1, "--", "true")


def test_this_machines_gpus_are_found_and_one_is_given_by_default(live, tmp_path):
    del live.env["CUDA_VISIBLE_DEVICES"]
    cards = StandIn(tmp_path).environment(Card("GPU-aaaa"), Card("GPU-bbbb"))
    result = live("run", "--", "printenv", "CUDA_VISIBLE_DEVICES", **cards)
    assert result.stdout == "GPU-aaaa\n"
    assert "with 2 GPUs" in result.stderr
    assert "mulated" not in result.stderr


def test_first_runs_that_race_share_one_server(live):
    runs = [live.spawn("run", "--detach", "--", "true") for _ in range(4)]
    outs, errs = zip(*(run.communicate(timeout=PATIENCE) for run in runs), strict=True)
    assert sorted(outs) == ["1\n", "2\n", "3\n", "4\n"]
    assert sum("Started a personal server" in err for err in errs) == 1


def test_a_stopped_server_stays_down_until_a_job_brings_it_back_as_it_was(live):
    live.up()
    live("down")
    assert "rota up --detach" in live("queue", status=1).stderr
    assert "No server is running" in live("down").stderr
    Path(live.folder, "cluster.yaml").unlink()
    assert "emulated cluster lab" in live("run", "--project", "vision", "--gpus", 8, "--", "true").stderr
    live("down")
    assert "this machine" in live("up", "--this-machine", "--detach").stderr


def test_system_wide_settings_rule_out_a_personal_server(live):
    live.system.mkdir()
    assert "no personal server" in live("run", "--", "true", status=1).stderr
    assert "no personal server" in live.refused("up", "--detach")
    assert not live.home.path.exists()


def test_system_wide_settings_name_the_shared_server(live, lab):
    live.system.mkdir()
    (live.system / "url").write_text(f"{lab.home.address().url}\n")
    assert live("run", "--project", "vision", "--", "echo", "hi", ROTA_TOKEN=lab.home.token()).stdout == "hi\n"
    live("down", ROTA_TOKEN=lab.home.token())
    assert lab.home.address()
    assert not live.home.path.exists()


def test_rota_url_names_another_server_and_none_is_started(live, lab):
    url = lab.home.address().url
    assert "refused the token" in live("run", "--", "true", status=1, ROTA_URL=url, ROTA_TOKEN="wrong").stderr
    live("run", "--", "true", ROTA_URL=url, ROTA_TOKEN=lab.home.token(), ROTA_PROJECT="vision")
    assert not live.home.path.exists()


def test_a_cluster_that_this_machine_cannot_be_is_refused_with_the_way_out(live):
    for cluster in (CLUSTER, CLUSTER.replace("n[1-2]", "n1")):
        assert "--emulate" in live.refused("up", "--config", live.write("cluster.yaml", cluster), "--detach")
    assert not live.home.database.exists()


def test_a_cluster_file_can_give_this_machine_budgets(live):
    live.write("cluster.yaml", "nodes: [{names: here, gpus: 0}]\nbudgets: {a: {share: 1}, b: {share: 1}}")
    live("up", "--config", "cluster.yaml", "--detach")
    assert live("run", "--project", "b", "--", "printenv", "ROTA_NODE").stdout == "here\n"
