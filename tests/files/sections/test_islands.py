import pytest

from rota._errors import InputError
from rota._files.cluster_file import cluster_from_dict, cluster_to_dict, read_cluster
from rota._files.link_matrix import read_link_matrix
from tests.support.reference import SAMPLES, needs

PAIRS, FOURS = ((0, 1), (2, 3)), ((0, 1, 2, 3), (4, 5, 6, 7))
CROSSED = """\
\t\x1b[4mGPU0\tGPU1\tGPU2\tGPU3\tmlx5_0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m
GPU0\t X \tPXB\tNV4\tSYS\tPIX\t0-15\t0\t\tN/A
GPU1\tPXB\t X \tSYS\tNV4\tPXB\t0-15\t0\t\tN/A
GPU2\tNV4\tSYS\t X \tPHB\tSYS\t16-31\t1\t\tN/A
GPU3\tSYS\tNV4\tPHB\t X \tSYS\t16-31\t1\t\tN/A
mlx5_0\tPIX\tPXB\tSYS\tSYS\t X \t\t\t

Legend:

  X    = Self
"""


@pytest.fixture
def read(tmp_path):
    def read(islands, topo=CROSSED, gpus=4, above=""):
        (tmp_path / "topo.txt").write_text(topo)
        (tmp_path / "cluster.yaml").write_text(f"{above}nodes:\n- names: n\n  gpus: {gpus}\n  islands: {islands}\n")
        return read_cluster(tmp_path / "cluster.yaml")

    return read


@pytest.mark.parametrize("written", ["[0-1, 2-3]", "[[3, 2], [0, 1]]", "[[0-1], [2, 3]]"])
def test_islands_may_be_listed_by_hand(read, written):
    assert read(written).nodes[0].islands == PAIRS


@pytest.mark.parametrize(
    "topo",
    [CROSSED, CROSSED.replace("\x1b", ""), CROSSED.expandtabs(), f"$ nvidia-smi topo -m\r\n{CROSSED}$ "],
    ids=["as printed", "pasted without the escape", "with spaces", "with prompts"],
)
def test_islands_are_read_from_saved_output_beside_the_cluster_file(read, topo):
    cluster = read("topo.txt", topo)
    assert cluster.nodes[0].islands == ((0, 2), (1, 3))
    assert cluster_from_dict(cluster_to_dict(cluster)) == cluster


def test_the_matrix_keeps_the_links_to_network_cards(tmp_path):
    (tmp_path / "topo.txt").write_text(CROSSED)
    assert read_link_matrix(tmp_path / "topo.txt").nic_links == {"mlx5_0": ("PIX", "PXB", "SYS", "SYS")}


@pytest.mark.parametrize(
    ("islands", "options", "cause"),
    [
        ("[0-1, 3]", {}, "line 4: nodes.0..islands: GPU 2 is missing"),
        ("[0-2, 2-3]", {}, "GPU 2 is listed 2 times"),
        ("[0-1, 2-4]", {}, "there is no GPU 4"),
        ("0-1, 2-3", {}, r"as a list, like \[0-1, 2-3\]"),
        ("other.txt", {}, "other.txt does not exist"),
        ("topo.txt", {"gpus": 8}, "describes 4 GPUs, but these nodes have 8"),
        ("topo.txt", {"topo": "GPU 0: NVIDIA A100"}, "no table of links"),
        ("topo.txt", {"topo": CROSSED * 2}, "line 11: a second table"),
        ("topo.txt", {"topo": CROSSED.partition("GPU3\tSYS")[0]}, "GPU3 has a column but no row"),
        ("topo.txt", {"topo": CROSSED.replace("NV4", "PHB", 1)}, "line 4: the link from GPU2 to GPU0 is NV4, but"),
        ("topo.txt", {"topo": CROSSED.replace("NV4", "OK")}, "line 2: 'OK', from GPU0 to GPU2, is not a kind of link"),
        ("[0-3]", {"above": "topology: [rack, node]\n"}, "every cluster has the level 'node'"),
    ],
)
def test_a_mistake_is_named_with_its_place(read, islands, options, cause):
    with pytest.raises(InputError, match=cause):
        read(islands, **options)


@needs(SAMPLES)
@pytest.mark.parametrize(
    ("sample", "gpus", "nics", "islands"),
    [
        ("nvidia_smi/topo_2gpu_nvlink.txt", 2, 0, ()),
        ("nvidia_smi/topo_2gpu_phb.txt", 2, 0, ()),
        ("nvidia_smi/topo_4gpu_pcie_nics.txt", 4, 4, PAIRS),
        ("nvidia_smi/topo_4xA100_pcie_bridged_pairs.txt", 4, 0, PAIRS),
        ("nvidia_smi/topo_8xH100.txt", 8, 0, ()),
        ("mx_smi/topo_m_8xC500.txt", 8, 0, FOURS),
        ("mx_smi/topo_n_with_nics.txt", 8, 6, FOURS),
    ],
)
def test_the_output_of_real_machines_is_read(sample, gpus, nics, islands):
    matrix = read_link_matrix(SAMPLES / sample)
    assert (matrix.gpus, len(matrix.nic_links), matrix.islands()) == (gpus, nics, islands)


@needs(SAMPLES)
def test_a_summary_of_the_gpus_is_refused_for_having_no_links():
    with pytest.raises(InputError, match="no table of links"):
        read_link_matrix(SAMPLES / "mx_smi" / "summary_8xC500.txt")
