import pytest

from rota._api.startup import Settings
from rota._hardware import Machine
from rota._model.cluster import NodeSpec
from rota._server.config.setup import Setup, real_setup
from tests.support.nvml import Card
from tests.support.nvml import discover as discover_under

CARDS = [Card(f"GPU-{index}") for index in range(4)]


@pytest.fixture(scope="module")
def discover(nvml):
    environment = nvml.environment(*CARDS)

    def discover(visible="0,1,2,3", **wiring) -> NodeSpec:
        variables = {f"NVML_STAND_IN_{name.upper()}": value for name, value in wiring.items()}
        return discover_under(environment | variables | {"CUDA_VISIBLE_DEVICES": visible}).node

    return discover


@pytest.mark.parametrize(
    ("wiring", "islands"),
    [
        pytest.param({"nvlinks": "abab", "sockets": "aaaa"}, ((0, 2), (1, 3)), id="bridged pairs"),
        pytest.param({"nvlinks": "aaaa", "sockets": "aabb"}, (), id="a switch joins all"),
        pytest.param({"sockets": "aaab"}, ((0, 1, 2), (3,)), id="with no NVLink, sockets"),
        pytest.param({"nvlinks": "aabb", "sockets": "aaaa", "visible": "3,0,2"}, ((0, 2), (1,)), id="renumbered"),
        pytest.param({}, (), id="NVML will not say"),
    ],
)
def test_islands_follow_the_best_links(discover, wiring, islands):
    assert discover(**wiring).islands == islands


@pytest.mark.parametrize(
    ("fabric", "labels"),
    [
        pytest.param("3 171 7", {"nvlink": "00000000-0000-0000-0000-0000000000ab.7"}, id="registered"),
        pytest.param("2 171 7", {}, id="still registering"),
        pytest.param("3 0 0", {}, id="a fabric of one node"),
    ],
)
def test_the_nvlink_domain_becomes_a_label(discover, fabric, labels):
    assert discover(fabric=fabric).labels == labels


def test_the_hardware_fills_in_what_a_cluster_file_leaves_out():
    found = NodeSpec("here", 4, labels={"nvlink": "u.1"}, islands=((0, 1), (2, 3)))
    settings = Settings({"nodes": [{"names": "n", "gpus": 3, "labels": {"rack": "r"}}]}, "/cluster.yaml")
    setup = real_setup(settings, Machine(found, ("a", "b", "c", "d"), ()))
    [node] = setup.cluster.nodes
    assert (node.labels, node.islands) == ({"nvlink": "u.1", "rack": "r"}, ((0, 1), (2,)))
    assert Setup.from_dict(setup.to_dict()).settings == settings
