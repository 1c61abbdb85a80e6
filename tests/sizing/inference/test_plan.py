"""Replicas for a throughput and a latency."""

from dataclasses import replace

import pytest

from rota._errors import InputError
from rota._sizing.inference.plan import plan_service
from rota._sizing.inference.service import Service, Split
from rota._sizing.machines import Bus, BusKind, Card, Hardware, Network, UnknownFigureError
from rota._sizing.models import find_model

NODE = Hardware(Card("H100", 989, 80, 3350, 794.5), 8, Bus(BusKind.SWITCHED, 8, 450), Network(3200))
SMALL, LARGE, MIXTURE = (find_model(name).shape for name in ("llama3-8b", "llama3-70b", "deepseek-v3"))
CHAT = Service(2000, 500, requests_s=100, first_token_s=1, between_tokens_s=0.04)


@pytest.mark.parametrize(("shape", "bits", "size"), [(LARGE, 16, 327_680), (LARGE, 8, 163_840), (MIXTURE, 16, 70_272)])
def test_the_cache_follows_grouped_or_latent_attention_and_the_precision(shape, bits, size):
    assert replace(CHAT, cache_bits=bits).cache_bytes(shape) == size


def test_more_cards_than_key_value_heads_repeat_the_cache():
    rack = replace(NODE, bus=replace(NODE.bus, cards=72), gpus_per_node=4)
    lone = Service(2000, 500, requests_s=0.001)
    four, eight, sixteen = (plan_service(LARGE, lone, rack, Split(tp)).pools[0].cache_bytes for tp in (4, 8, 16))
    assert four == 2 * eight == 2 * sixteen


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("shape", [SMALL, LARGE, MIXTURE], ids=["small", "large", "mixture"])
def test_a_plan_meets_its_targets_with_headroom_and_no_replica_to_spare(shape, apart):
    plan = plan_service(shape, replace(CHAT, apart=apart, weight_bits=8), NODE)
    assert plan.met
    assert (plan.first_token_s <= 1, plan.between_tokens_s <= 0.04) == (True, True)
    for pool in plan.pools:
        assert (pool.replicas - 1) * pool.full.requests_s < 100 / 0.8 <= pool.replicas * pool.full.requests_s
        assert pool.weights_bytes + pool.cache_bytes <= pool.usable_bytes
        assert pool.split.tensor <= 8
    assert "not validated" in plan.notes[0]


def test_a_lone_sequence_waits_for_the_weights_and_for_the_latency_of_each_collective():
    lone = Service(10, 100, requests_s=0.001)
    slow = replace(NODE, bus=replace(NODE.bus, latency_s=10e-6))
    quick, late = (plan_service(LARGE, lone, each, Split(8)).pools[0].decode for each in (NODE, slow))
    assert quick.reads_weights
    assert quick.matrices_s > 2 * 69e9 / 8 / 3350e9
    assert late.bus_s > 2 * quick.bus_s


def test_a_tighter_target_costs_cards():
    cards = [plan_service(LARGE, replace(CHAT, between_tokens_s=time), NODE).gpus for time in (0.1, 0.04, 0.025)]
    assert cards[0] < cards[1] < cards[2]


def test_a_slow_network_limits_prefill_and_decode_that_are_apart():
    service = replace(CHAT, apart=True, first_token_s=None)
    fast, slow = (plan_service(LARGE, service, replace(NODE, network=Network(rate))) for rate in (3200, 10))
    assert fast.cache_traffic.bytes_s == 100 * 2000 * 327_680
    assert fast.cache_traffic.network_share < 0.1 < slow.cache_traffic.network_share <= 0.8
    assert slow.gpus > fast.gpus
    assert "the network" in slow.bottleneck


@pytest.mark.parametrize(("field", "cause"), [("between_tokens_s", "on the bus"), ("first_token_s", "multiplying")])
def test_a_time_that_cannot_be_met_says_why_and_gives_the_nearest(field, cause):
    plan = plan_service(LARGE, replace(CHAT, **{field: 0.002}), NODE)
    assert not plan.met
    assert cause in plan.limit
    assert plan_service(LARGE, replace(CHAT, **{field: getattr(plan, field) * 1.2}), NODE).met
    assert not plan_service(LARGE, replace(CHAT, **{field: getattr(plan, field) / 1.4}), NODE).met


def test_too_few_cards_give_the_rate_that_they_can_serve():
    plan = plan_service(LARGE, replace(CHAT, most_gpus=24), NODE)
    assert (plan.met, plan.gpus) == (False, 24)
    assert plan_service(LARGE, replace(CHAT, most_gpus=24, requests_s=plan.requests_s), NODE).met
    assert not plan_service(LARGE, replace(CHAT, most_gpus=24, requests_s=plan.requests_s * 1.02), NODE).met


def test_a_split_that_does_not_fit_is_refused():
    with pytest.raises(InputError, match="Memory is the limit: with tp 1, each card needs 131 GiB"):
        plan_service(LARGE, CHAT, NODE, Split())


def test_an_unknown_bus_is_asked_for_only_if_one_card_will_not_do():
    unknown = replace(NODE, bus=replace(NODE.bus, gb_s=None), network=Network(None))
    assert "were not tried" in plan_service(SMALL, CHAT, unknown).notes[-1]
    with pytest.raises(UnknownFigureError):
        plan_service(LARGE, CHAT, unknown)
