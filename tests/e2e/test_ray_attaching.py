"""A server on a Ray cluster that Rota did not start, with Ray's own settings."""

import importlib.metadata
import os
import subprocess
import sys

import pytest

from rota._ray.processes import NO_OUTSIDE_CONTACT
from tests.support.live import held_until
from tests.support.ray_cluster import CLUSTER, PORT, RayCluster, needs_ray_hosts
from tests.support.runs import is_running, until

pytestmark = needs_ray_hosts

# `ray start` would look up its own address through a public one.
START_RAY = f"""
import pathlib, signal, sys
from rota._ray.processes import start_node

labels = {{"rota/name": "theirs", "rota/emulated-gpus": "2"}}
labels |= {{"ray.io/gpu-domain": "nvl-1", "ray.io/accelerator-type": "B200"}}
folder, address = pathlib.Path(sys.argv[1]), sys.argv[2]
node = start_node(folder, address, head=None, port={PORT}, num_cpus=1, labels=labels, object_store_memory=80 << 20)
print("up", flush=True)
signal.pause()
"""


@pytest.fixture(scope="module")
def _attached(tmp_path_factory):
    """Their one node is on a host of its own, and at first seems to have an older Rota installed."""
    with RayCluster(tmp_path_factory.mktemp("attached")) as cluster:
        (token := cluster.write("token", "an-existing-clusters-token")).chmod(0o600)
        cluster.older = cluster.root / "site" / "rota-0.0.1.dist-info" / "METADATA"
        cluster.older.parent.mkdir(parents=True)
        cluster.older.write_text("Name: rota\nVersion: 0.0.1\n")
        address = cluster.add_host("theirs")
        theirs = {
            "RAY_AUTH_TOKEN_PATH": token,
            "ROTA_HOME": cluster.home_of("theirs"),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(cluster.root / "site"), os.environ.get("PYTHONPATH")])),
        }
        # In a session of its own, as Ray makes its workers nice, and in the tests' they could wait long for a core.
        options = {"env": cluster.env | NO_OUTSIDE_CONTACT | theirs, "start_new_session": True}
        with cluster.on("theirs"):
            command = [sys.executable, "-c", START_RAY, cluster.root / "ray", address]
            head = subprocess.Popen(command, stdout=subprocess.PIPE, **options)
        with head:
            try:
                assert head.stdout.readline() == b"up\n"
                config = cluster.write("cluster.yaml", CLUSTER)
                cluster.attach = ("up", "--config", config, "--detach", "--ray-address", f"{address}:{PORT}")
                cluster.token_file = token
                yield cluster
            finally:
                head.kill()


@pytest.fixture
def attached(_attached):
    yield _attached
    _attached.print_logs()


def test_a_wrong_token_is_refused(attached):
    (wrong := attached.write("wrong", "some-other-clusters-token")).chmod(0o600)
    assert "refuses the token" in attached.refused(*attached.attach, "--ray-token-file", wrong)


def test_its_nodes_become_rotas_and_a_stale_actor_is_replaced_under_a_running_job(attached):
    attached(*attached.attach, "--ray-token-file", attached.token_file)
    attached.until_up("theirs")
    (node,) = attached.client.nodes()
    assert (node.gpus, node.gpu_type, node.labels, node.versions["rota"]) == (2, "B200", {"nvlink": "nvl-1"}, "0.0.1")
    job = attached.submit(*held_until("go", "nice; cat /proc/self/oom_score_adj"))
    attached.until_ready(job)
    (stale,) = attached.ray_processes("theirs", "ray::NodeActor")

    attached("down")
    attached.older.unlink()
    attached.older.parent.rmdir()
    attached.start_server()

    until(lambda: attached.client.nodes()[0].versions["rota"] == importlib.metadata.version("rota"))
    assert not is_running(stale)
    attached.write("go")
    assert attached.outcomes(job) == ["completed"]
    assert attached.log(job).split() == ["ready", str(os.nice(0)), "0"]


def test_a_machine_whose_versions_differ_from_the_heads_is_told_so(attached):
    newer = attached.root / "newer"
    newer.mkdir()
    (newer / "sitecustomize.py").write_text("import platform\nplatform.python_version = lambda: '3.99.0'\n")
    flags = ("--token-file", attached.token_file, "--detach")
    message = attached.refused("join", attached.attach[-1], *flags, PYTHONPATH=str(newer))
    assert "on Python 3.99. They must be the same." in message
