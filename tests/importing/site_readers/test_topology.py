from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota._errors import InputError
from rota._import.findings import Findings
from rota._import.site_readers.topology import read_topology
from tests.support.reference import SAMPLES, needs
from tests.support.sites import Site, skipped

LEAVES = "".join(f"SwitchName=s{n} Nodes=n{n}\n" for n in range(1, 5))


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def domains(cluster, level):
    members = defaultdict(list)
    for node in cluster.nodes:
        if domain := cluster.domain(node, level):
            members[domain].append(node.name)
    return [" ".join(names) for names in members.values()]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.lists(st.integers(1, 4), min_size=1, max_size=3), min_size=2, max_size=3), st.randoms())
def test_a_tree_gives_each_node_its_switches_whatever_the_order_of_lines(tmp_path_factory, pods, random):
    lines, expected = [f"SwitchName=top Switches=p[0-{len(pods) - 1}]"], {}
    for pod, leaves in enumerate(pods):
        lines.append(f"SwitchName=p{pod} Switches=l{pod}.[0-{len(leaves) - 1}] LinkSpeed=4")
        for leaf, count in enumerate(leaves):
            lines.append(f"switchname=l{pod}.{leaf} nodes=n{pod}{leaf}[1-{count}]")
            expected |= {f"n{pod}{leaf}{n + 1}": {"spine": f"p{pod}", "leaf": f"l{pod}.{leaf}"} for n in range(count)}
    random.shuffle(lines)
    path = tmp_path_factory.getbasetemp() / "topology.conf"
    path.write_text("\n".join(lines))
    assert read_topology(path, Findings("topology", "")).labels_by_node == expected


def test_spines_over_the_same_leaves_are_one_domain(site):
    spines = "SwitchName=a Switches=s[1-2]\nSwitchName=b Switches=s[1-2]\nSwitchName=c Switches=s3\n"
    site.add("topology", LEAVES + spines, levels="pod,rack")
    assert domains(site.cluster, "pod") == ["n1 n2", "n3", "n4"]


def test_a_node_under_two_leaves_stays_under_the_first(site):
    findings = site.add("topology", "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[2-3]\n")
    assert (domains(site.cluster, "leaf"), skipped(findings)) == (["n1 n2", "n3"], ["n2"])


def test_block_sizes_group_neighbouring_blocks(site):
    site.add("topology", LEAVES.replace("Switch", "Block") + "BlockSizes=1,2,4\n")
    assert site.cluster.topology == ("block2", "block")
    assert domains(site.cluster, "block2") == ["n1 n2", "n3 n4"]


def test_racks_of_one_name_in_two_pods_stay_apart(site):
    site.add("topology", "Host;Pod;Rack\na;1;r1\nb;2;r1\nc;3;r1\nd;3;r1\ne;3;r2\n")
    assert domains(site.cluster, "rack") == ["a", "b", "c d", "e"]


@pytest.mark.parametrize("order", [("nodes", "topology"), ("topology", "nodes")])
def test_nodes_are_labelled_whichever_is_imported_first(site, order):
    for kind in order:
        findings = site.add(kind, LEAVES if kind == "topology" else "NodeName=n[0-3] Gres=gpu:2\n")
    assert (domains(site.cluster, "leaf"), site.cluster.gpus, skipped(findings)) == (["n1", "n2", "n3"], 8, ["n4"])


def test_columns_are_ordered_by_how_they_nest_and_remarks_are_no_level(site):
    site.add("topology", "rack,node,notes,pod\nr1,a,new,p1\nr2,b,,p1\nr3,c,,p2\n")
    assert site.cluster.topology == ("pod", "rack")


def test_a_second_topology_replaces_the_first(site):
    site.add("nodes", "NodeName=n1\n")
    site.add("topology", LEAVES)
    site.add("topology", "node,rack\nn1,r\n")
    assert (site.cluster.topology, site.cluster.nodes[0].labels) == (("rack",), {"rack": "r"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("SwitchName=a Switches=b\nSwitchName=b Switches=a\n", "is below itself"),
        ("SwitchName=a Switches=b\n", "line 1: no line defines the switch 'b'"),
        ("BlockName=a Nodes=n\nBlockName=b Nodes=n\n", "line 2: the node 'n' is already in the block 'a'"),
        ("BlockName=a Nodes=n\nBlockSizes=4,6\n", "line 2, BlockSizes"),
        ("node,rack\na,1\na,2\n", "line 3, column node: 'a' is already in another place"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(site, text, cause):
    with pytest.raises(InputError, match=cause):
        site.add("topology", text)


@needs(SAMPLES)
@pytest.mark.parametrize(
    ("sample", "counts"),
    [
        ("topology_conf/superpod_no_root.conf", [79, 5]),
        ("topology_conf/topograph_block.conf", [96, 3, 6, 12]),
        ("topology_conf/topograph_tree.conf", [96, 6, 12]),
        ("../traces/lingjun_topology.csv", [847, 1, 3, 119]),
    ],
)
def test_real_samples(site, sample, counts):
    assert list(site.add("topology", SAMPLES / sample)["read"].values()) == counts
