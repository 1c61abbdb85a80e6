"""A real Ray cluster of a head and two nodes, each on a host of its own, all under a trace of system calls."""

import contextlib
import json
import shutil
import sys

import psutil
import pytest

from tests.support.live import held_until
from tests.support.pytorch import QUICK_START, needs_torch
from tests.support.ray_cluster import HEAD, OWN_RAY_PATIENCE, PORT, RayCluster, needs_ray_hosts
from tests.support.runs import PATIENCE, until

pytestmark = needs_ray_hosts

TRAIN = """
import pathlib, time, torch, torch.distributed as dist
from rota import job

dist.init_process_group("gloo")
rank, checkpoint = dist.get_rank(), pathlib.Path("checkpoint")
resumed = checkpoint.exists()
step = first = int(checkpoint.read_text()) if resumed else 0
while not (resumed and step == first + 3):
    shared = torch.tensor([rank + 1, job.should_stop()])
    dist.all_reduce(shared)
    step += 1
    if step == first + 1:
        print(f"rank {rank} goes on from step {first} with sum {shared[0]}")
    if shared[1]:
        if rank == 0:
            checkpoint.write_text(str(step))
        break
    time.sleep(0.05)
dist.barrier()
dist.destroy_process_group()
"""

ON_OWN_RAY = """
import json, os, pathlib, ray, ray.util.state
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

ray.init()

@ray.remote(num_gpus=1, num_cpus=0)
def where():
    return os.environ["ROTA_NODE"]

def placed(bundles):
    strategy = {"ray.io/node-id": "PACK", "ray.io/gpu-domain": "STRICT_PACK"}
    group = ray.util.placement_group([{"GPU": 1}] * bundles, topology_strategy=strategy)
    found = None
    if group.wait(30 if bundles <= 2 else 1):
        inside = [PlacementGroupSchedulingStrategy(group, index) for index in range(bundles)]
        found = ray.get([where.options(scheduling_strategy=each).remote() for each in inside])
    ray.util.remove_placement_group(group)
    return found

pathlib.Path("seen.json").write_text(json.dumps({
    "gpus": ray.cluster_resources()["GPU"],
    "domains": sorted((node["Labels"]["ray.io/gpu-domain"], node["Labels"]["rack"]) for node in ray.nodes()),
    "listed": len(ray.util.state.list_nodes()),
    "two": placed(2),
    "three": placed(3),
    "token": os.environ["RAY_AUTH_TOKEN"],
}))
"""


@pytest.fixture(scope="module")
def _cluster(tmp_path_factory):
    with RayCluster(tmp_path_factory.mktemp("ray")) as cluster:
        with cluster.traced():
            cluster.said = cluster.up().stderr
            cluster.join("n1", labels={"rack": "r1"})
            cluster.join("n2", labels={"rack": "r2", "nvlink": "clique-7"})
        cluster.until_up("n1", "n2")
        yield cluster


@pytest.fixture
def cluster(_cluster):
    yield _cluster
    _cluster.print_logs()
    _cluster.clear_queue()


def test_up_prints_the_line_with_which_nodes_join_and_they_report_themselves(cluster):
    assert f"rota join {HEAD}:{PORT} --token-file {cluster.token_file}" in cluster.said
    nodes = {node.name: (node.gpus, node.gpu_type, dict(node.labels)) for node in cluster.client.nodes()}
    assert nodes == {"n1": (2, "H100", {"rack": "r1"}), "n2": (2, "H100", {"rack": "r2", "nvlink": "clique-7"})}


def test_no_host_runs_rays_python_agents_for_which_rota_has_no_use(cluster):
    for host in ("head", "n1", "n2"):
        assert cluster.ray_processes(host, "raylet")
        assert not cluster.ray_processes(host, "ray::DashboardAgent") + cluster.ray_processes(host, "ray::RuntimeEnv")


@needs_torch
def test_a_gang_runs_an_all_reduce_over_two_nodes_and_resumes_from_its_checkpoint_after_preemption(cluster):
    cluster.write("train.py", TRAIN)
    flags = ("--project", "vision", "--nodes", 2, "--gpus", 2, "--min-runtime", 0, "--detach")
    gang = int(cluster("run", *flags, "--", "torchrun", "train.py", **QUICK_START).stdout)
    until(lambda: all(f"rank {r} goes on from step 0 with sum 3" in cluster.log(gang, rank=r) for r in (0, 1)))

    assert cluster.outcomes(cluster.submit("true", project="language", gpus=4)) == ["completed"]

    assert cluster.outcomes(gang) == ["preempted", "completed"]
    saved = int((cluster.folder / "checkpoint").read_text())
    assert saved > 0
    for rank in (0, 1):
        assert f"rank {rank} goes on from step {saved} with sum 3" in cluster.log(gang, rank=rank)


def test_the_log_of_each_rank_can_be_followed_while_it_runs_and_read_afterwards(cluster):
    job = cluster.submit(*held_until("logs-go", 'echo "bye from $ROTA_NODE"'), nodes=2, gpus=4)
    followers = [cluster.spawn("logs", job, "--rank", rank, "--follow") for rank in (0, 1)]
    assert [follower.stdout.readline() for follower in followers] == ["ready\n"] * 2
    cluster.write("logs-go")
    endings = [follower.communicate(timeout=PATIENCE)[0] for follower in followers]
    assert sorted(endings) == ["bye from n1\n", "bye from n2\n"]
    assert [cluster("logs", job, "--rank", rank).stdout for rank in (0, 1)] == [f"ready\n{end}" for end in endings]


def test_a_job_inherits_nothing_of_rays_and_no_process_shows_its_token(cluster):
    job = cluster.submit(*held_until("never"), nodes=2, gpus=4)
    until(lambda: all("ready" in cluster.log(job, rank=rank) for rank in (0, 1)))
    token = cluster.token_file.read_text().strip()
    everything = [process for host in cluster.addresses for process in cluster.processes_on(host)]
    supervisors = cluster.supervisors_on("n1") + cluster.supervisors_on("n2")
    assert supervisors
    for supervisor in supervisors:
        assert not [name for name in supervisor.environ() if name.startswith("RAY_")]
        assert not supervisor.net_connections("inet")
        assert supervisor.nice() == psutil.Process().nice()
        with open(f"/proc/{supervisor.pid}/oom_score_adj") as adjustment:  # noqa: PTH123
            assert int(adjustment.read()) <= 0
    for process in everything:
        with contextlib.suppress(psutil.NoSuchProcess):
            assert token not in repr((process.cmdline(), process.environ()))


def test_a_job_gets_a_ray_cluster_of_its_own_in_which_topology_strategy_works(cluster):
    cluster.write("driver.py", ON_OWN_RAY)
    run = ("run", "--project", "vision", "--ray", "--nodes", 2, "--gpus", 4)
    cluster(*run, "--", sys.executable, "driver.py", timeout=OWN_RAY_PATIENCE)
    seen = json.loads((cluster.folder / "seen.json").read_text())
    assert seen.pop("token") != cluster.token_file.read_text().strip()
    assert seen.pop("two") in (["n1", "n1"], ["n2", "n2"])
    assert seen == {"gpus": 4, "listed": 2, "domains": [["clique-7", "r2"], ["r1", "r1"]], "three": None}


def test_a_node_is_refused_for_a_name_that_is_taken_or_a_wrong_token(cluster):
    wrong = cluster.write("wrong-token", "0123456789abcdef0123")
    wrong.chmod(0o600)
    twin, stranger = cluster.spawn_join("twin", "--name", "n1"), cluster.spawn_join("other", "--token-file", wrong)
    assert f"A node named n1 has already joined, from {cluster.addresses['n1']}" in twin.communicate()[1]
    assert "refuses the token" in stranger.communicate()[1]
    assert (twin.returncode, stranger.returncode) == (2, 2)
    until(lambda: not cluster.processes_on("twin") + cluster.processes_on("other"))


def test_jobs_run_on_while_everything_above_them_is_stopped_and_started_as_for_an_upgrade(cluster):
    job = cluster.submit(*held_until("upgraded"), nodes=2, gpus=4)
    cluster.until_ready(job)
    assert "rota head --stop" in cluster("down").stderr
    cluster("head", "--stop")
    assert "n1 has left" in cluster.leave("n1").stderr
    assert not cluster.ray_processes("head", "") + cluster.ray_processes("n1", "ray")

    with cluster.traced():
        cluster.start_server()
        cluster.join("n1", labels={"rack": "r1"})  # n2 comes back by itself
    cluster.write("upgraded")
    assert cluster.outcomes(job) == ["completed"]


def test_a_server_that_is_given_its_cluster_file_again_stays_one_of_many_machines(cluster):
    assert "2 nodes" in cluster("up", "--config", cluster.folder / "cluster.yaml", "--detach").stderr


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_nothing_above_has_contacted_any_address_but_those_of_the_hosts(cluster):
    assert cluster.outcomes(cluster.submit("true", nodes=2, gpus=4)) == ["completed"]
    contacted = cluster.contacted()
    assert {(HEAD, PORT)} <= contacted
    assert {address for address, _ in contacted} >= {cluster.addresses["n1"], cluster.addresses["n2"]}
    allowed = {*cluster.addresses.values(), "127.0.0.1", "::1"}
    assert not [(address, port) for address, port in contacted if address not in allowed or port == 53]


def test_srun_starts_a_batch_scripts_tasks_on_both_machines(cluster):
    script = "#SBATCH -A vision -N2 --gres=gpu:2\nscontrol show hostnames\nsrun -l sh -c 'echo $SLURMD_NODENAME' | sort"
    first, second, *tasks = cluster("run", cluster.write("two.sbatch", script)).stdout.splitlines()
    assert {first, second} == {cluster.addresses["n1"], cluster.addresses["n2"]}
    assert tasks == [f"0: {first}", f"1: {second}"]
