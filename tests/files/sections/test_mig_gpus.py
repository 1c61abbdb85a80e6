import json
from dataclasses import replace

import pytest

from rota._errors import InputError
from rota._files.sections.nodes import nodes_to_list, read_nodes
from rota._files.yaml_reader import from_data, parse_yaml
from rota._model.cluster import NodeSpec
from rota._model.geometry import GEOMETRIES
from rota._plain import from_plain, to_plain


def node_with(keys: str) -> NodeSpec:
    return read_nodes(parse_yaml(f"- {{names: n, gpus: 4, {keys}}}", "cluster.yaml"))[0]


@pytest.mark.parametrize(("written", "gpus"), [("all", (0, 1, 2, 3)), ("[3, 0-1]", (0, 1, 3)), ("2", (2,)), ("no", ())])
def test_mig_gpus_are_listed_and_split_as_their_type_does(written, gpus):
    node = node_with(f"gpu_type: a30, mig: {written}")
    assert (node.mig, node.geometry) == (gpus, GEOMETRIES["A30"] if gpus else None)


def test_a_geometry_read_from_a_card_survives_the_cluster_file_and_json():
    node = NodeSpec("n", 2, mig=(1,), geometry=replace(GEOMETRIES["H100"], name="NVIDIA GH200"))
    assert read_nodes(from_data(nodes_to_list([node]), "stored")) == (node,)
    assert from_plain(NodeSpec, json.loads(json.dumps(to_plain(node)))) == node


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("mig: all", "add a `geometry`"),
        ("mig: 4, geometry: A100", "there is no GPU 4"),
        ("mig: all, geometry: A10", "no GPU model 'A10'"),
        ("geometry: A100", "no GPU is in MIG mode"),
        ("mig: all, geometry: {name: X, placements: [[1, 0]]}", "a placement is its size"),
        ("mig: all, geometry: {name: X, placements: [[1, 0, 1]]}", "memory of size 1 must be given"),
    ],
)
def test_a_mistake_names_its_line_and_cause(keys, cause):
    with pytest.raises(InputError, match=f"line 1.*{cause}"):
        node_with(keys)
