from dataclasses import replace

import pytest

from rota._sizing.collectives import Interconnect
from rota._sizing.constants import DEFAULT_CONSTANTS
from rota._sizing.machines import Bus, BusKind, Network, NetworkKind, UnknownFigureError
from rota._sizing.prediction import Link
from tests.support.training import hardware

IDEAL = replace(DEFAULT_CONSTANTS, bus_efficiency=1, network_efficiency=1, bus_latency_s=0, network_latency_s=0)
GB = 1e9


def interconnect(gpus=64, constants=IDEAL, **changes):
    return Interconnect(hardware(**changes), constants, gpus)


def test_an_all_reduce_moves_twice_what_a_gather_does():
    assert interconnect().all_reduce(GB, 8) == (pytest.approx(2 * 7 / 8 / 500), Link.BUS, 500)
    assert interconnect().gather(GB, 8).seconds == pytest.approx(7 / 8 / 500)


def test_a_group_has_only_its_own_cards_share_of_the_adapters():
    assert interconnect().all_reduce(GB, 64)[1:] == (Link.NETWORK, 400)
    assert interconnect().all_reduce(GB, 8, stride=8)[1:] == (Link.NETWORK, 50)


def test_a_group_in_a_mesh_uses_one_link_for_each_other_member():
    mesh = interconnect(bus=Bus(BusKind.MESH, 8, 448))
    assert [mesh.all_reduce(GB, cards).gb_s for cards in (2, 4, 8)] == [64, 192, 448]


def test_a_group_larger_than_an_island_goes_through_the_host():
    islands = interconnect(bus=Bus(BusKind.SWITCHED, 4, 200, between_islands_gb_s=30))
    assert islands.all_reduce(GB, 4)[1:] == (Link.BUS, 200)
    assert islands.all_reduce(GB, 8)[1:] == (Link.HOST, 30)


def test_a_rack_wide_bus_helps_only_nodes_that_are_packed_into_it():
    rack = {"gpus_per_node": 4, "bus": Bus(BusKind.SWITCHED, 72, 900)}
    assert interconnect(512, **rack).all_to_all(GB, 64).link is Link.BUS
    assert interconnect(512, **rack, nodes_per_domain=1).all_to_all(GB, 64).link is Link.NETWORK


def test_groups_that_straddle_nodes_cross_the_network():
    assert interconnect(24).all_reduce(GB, 3).link is Link.NETWORK
    assert interconnect(6).all_reduce(GB, 3).link is Link.BUS


def test_oversubscription_and_other_jobs_both_take_bandwidth():
    assert interconnect(network=Network(3200, oversubscription=2, share=0.5)).all_reduce(GB, 64).gb_s == 100


def test_a_measured_bandwidth_replaces_the_nominal_one():
    assert interconnect(network=Network(3200, measured_gb_s=3)).all_reduce(GB, 16).gb_s == 3


def test_sharp_sends_each_byte_once_and_only_on_infiniband():
    def seconds(kind):
        return interconnect(network=Network(3200, kind, sharp=True)).all_reduce(GB, 8, stride=8).seconds

    assert seconds(NetworkKind.INFINIBAND) == pytest.approx(1 / 50)
    assert seconds(NetworkKind.ROCE) == pytest.approx(2 * 7 / 8 / 50)


def test_a_small_message_costs_its_latency():
    slow = interconnect(network=Network(3200, latency_s=1e-3))
    assert slow.all_reduce(1, 8, stride=8).seconds == pytest.approx(6e-3)  # three levels, up and down


def test_an_unknown_bandwidth_is_asked_for_only_when_it_is_needed():
    unknown = interconnect(network=Network(None))
    assert unknown.all_reduce(GB, 8).link is Link.BUS
    with pytest.raises(UnknownFigureError, match="network bandwidth"):
        unknown.all_reduce(GB, 16)
