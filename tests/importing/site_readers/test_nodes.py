import pytest

from rota._errors import InputError
from tests.support.reference import SAMPLES, needs
from tests.support.sites import Site, skipped


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_defaults_accumulate_and_apply_only_to_later_lines(site):
    site.add(
        "nodes",
        "ClusterName=lab\nNodeName=a\nNodeName=DEFAULT Sockets=2 CoresPerSocket=4 # Gres=gpu:1\n"
        'nodename=default RealMemory=2048 Reason="a b"\nNodeName=b[1-2] \\\n  ThreadsPerCore=2\nNodeName=c Procs=3\n',
    )
    sizes = {node.name: (node.cpus, node.memory) for node in site.cluster.nodes}
    assert sizes == {"a": (None, None), "b1": (16, 2 << 30), "b2": (16, 2 << 30), "c": (3, 2 << 30)}
    assert site.cluster.name == "lab"


@pytest.mark.parametrize(
    ("gres", "gpus", "gpu_type"),
    [
        ("gpu", 1, ""),
        ("gpu:8", 8, ""),
        ("gpu:A100", 1, "a100"),
        ("gpu:3090:4", 4, "3090"),
        ("gpu:h100:8(S:0,1),shard:64", 8, "h100"),
        ("gpu:t4:1,gpu:v100:no_consume:2", 3, "v100"),
        ("nvme:1T", 0, ""),
    ],
)
def test_each_spelling_of_gres(site, gres, gpus, gpu_type):
    site.add("nodes", f"NodeName=a Gres={gres}\n")
    assert [(node.gpus, node.gpu_type) for node in site.cluster.nodes] == [(gpus, gpu_type)]


def test_an_included_file_is_found_beside_a_copy_of_slurm_conf(site):
    (site.home / "lab-nodes.conf").write_text("NodeName=a\nNodeName=later State=FUTURE\n")
    findings = site.add("nodes", "ClusterName=lab\nNodeName=DEFAULT Gres=gpu:2\nInclude /etc/slurm/%c-nodes.conf\n")
    assert [(node.name, node.gpus) for node in site.cluster.nodes] == [("a", 2)]
    assert skipped(findings) == ["later"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Include nodes.txt\n", "includes itself"),
        ("\nInclude gone.conf\n", "line 2: the included file 'gone.conf' is not there"),
        ("NodeName=a[1-2]\nNodeName=a2\n", "line 2: the node 'a2' is already on line 1"),
        ("NodeName=DEFAULT CPUs=many\nNodeName=a\n", "line 1, CPUs: 'many'"),
        ("NodeName=a[0-99999999999]\n", "limit of 100,000"),
        ("NodeName=a Gres=gpu:a:b\n", "line 1, Gres"),
        ("SlurmUser=slurm\n", "defines no node"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(site, text, cause):
    with pytest.raises(InputError, match=cause):
        site.add("nodes", text)


@needs(SAMPLES)
@pytest.mark.parametrize(
    ("sample", "totals"),
    [("slac.conf", (36, 322, 6 * 32 + 30 * 48)), ("ubccr_default_lines.conf", (217, 20, 89 * 32 + 128 * 40))],
)
def test_real_samples(site, sample, totals):
    site.add("nodes", SAMPLES / "slurm_conf" / sample)
    assert (len(site.cluster.nodes), site.cluster.gpus, sum(node.cpus for node in site.cluster.nodes)) == totals
