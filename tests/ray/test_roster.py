"""Which of Ray's nodes become Rota's."""

from types import SimpleNamespace

import pytest

from rota._ray import labels
from rota._ray.roster import roster_of


def record(host, started=0, offers=("CPU",), labels=()):
    return SimpleNamespace(
        node_manager_hostname=host,
        node_manager_address=f"10.0.0.{started}",
        start_time_ms=started,
        resources_total=dict.fromkeys(offers, 8.0),
        labels=dict(labels),
    )


def test_a_node_of_an_existing_cluster_takes_its_hosts_name_and_rays_labels():
    given = {"ray.io/gpu-domain": "nvl-3", "ray.io/availability-zone": "z1", "ray.io/node-id": "ab12", "rack": "r4"}
    (node,) = roster_of({"a": record("gpu-01.lab.example", labels=given)}).nodes.values()
    assert (node.name, node.labels) == ("gpu-01", {"nvlink": "nvl-3", "zone": "z1", "rack": "r4"})


def test_a_head_that_offers_nothing_and_a_node_that_opts_out_run_no_jobs():
    records = {"a": record("head", offers=()), "b": record("login", labels={"rota/role": "none"})}
    assert roster_of(records).nodes == {}


def test_of_two_nodes_with_one_name_the_first_keeps_it():
    roster = roster_of({"late": record("gpu", started=2), "early": record("gpu", started=1)})
    assert list(roster.nodes) == ["early"]
    (complaint,) = roster.complaints
    assert "10.0.0.2 is left out: the one at 10.0.0.1 is also named gpu" in complaint


def test_a_node_that_joins_again_replaces_its_last_raylet():
    same = {"rota/role": "node", "rota/identity": "f00d"}
    roster = roster_of({"old": record("gpu", 1, (), same), "new": record("gpu", 2, (), same)})
    assert (list(roster.nodes), roster.complaints) == (["new"], set())


@pytest.mark.parametrize("given", [{"rota/name": "../up"}, {"rota/emulated-gpus": "many"}])
def test_a_node_with_a_senseless_label_is_left_out_with_the_reason(given):
    roster = roster_of({"a": record("gpu", labels=given)})
    assert not roster.nodes
    assert next(iter(given)) in roster.complaints.pop()


def test_any_domain_becomes_a_distinct_label_that_ray_accepts():
    validate = pytest.importorskip("ray._private.label_utils").validate_label_value
    words = [labels.ray_word(text) for text in ("p1/r1", "hall a", "hall-a", "机架", "机柜", "x" * 99, "x" * 100)]
    for word in words:
        validate(word)
    assert (words[0], len(set(words))) == ("p1.r1", len(words))
