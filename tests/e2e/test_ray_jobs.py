"""`rota run --ray` on the emulated nodes of one machine."""

import sys

from tests.support.live import CLUSTER, Live
from tests.support.ray_cluster import OWN_RAY_PATIENCE, RayCluster, needs_ray_hosts
from tests.support.runs import PATIENCE, name_of, until

pytestmark = needs_ray_hosts

CHECKPOINTS_THROUGH_RAY = """
import os, signal, sys, time, ray

@ray.remote(num_gpus=1, num_cpus=0)
class Shard:
    def save(self):
        return os.environ["ROTA_NODE"] + ":" + os.environ["CUDA_VISIBLE_DEVICES"]

ray.init()
shards = [Shard.remote() for _ in range(int(ray.cluster_resources()["GPU"]))]
print("holds", sorted(ray.get([shard.save.remote() for shard in shards])))
stopped = []
signal.signal(signal.SIGTERM, lambda *_: stopped.append(True))
print("ready")
while not stopped:
    time.sleep(0.05)
time.sleep(1)  # in which any of Ray's processes that was signalled too would die
print("saved", sorted(ray.get([shard.save.remote() for shard in shards], timeout=20)))
"""


def test_two_jobs_share_a_node_and_the_stop_signal_reaches_the_command_but_not_its_ray(tmp_path):
    with RayCluster(tmp_path) as machine:
        Live.up(machine, CLUSTER)
        machine.write("driver.py", CHECKPOINTS_THROUGH_RAY)
        run = ("run", "--project", "vision", "--ray", "--detach")
        gang = int(machine(*run, "--nodes", 2, "--gpus", 2, "--", "bash", "-c", "python driver.py; true").stdout)
        failing = "import ray; ray.init(); print('has', ray.cluster_resources()['GPU']); exit(7)"
        other = int(machine(*run, "--gpus", 3, "--", sys.executable, "-c", failing).stdout)

        machine("wait", other, status=7, timeout=OWN_RAY_PATIENCE)
        assert "has 3.0" in machine.log(other)
        machine.until_ready(gang)
        machine.client.cancel(gang)
        machine.client.wait(gang, PATIENCE)  # long before its 5 minutes of grace are over

        assert "saved ['n1:0', 'n2:0']" in machine.log(gang, rank=0)
        assert "holds" not in machine.log(gang, rank=1)
        until(lambda: not [each for each in machine.processes_on("head") if name_of(each).startswith(("ray", "gcs"))])
