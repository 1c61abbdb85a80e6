"""What `rota size inference` prints."""

from collections.abc import Iterator
from typing import Any

from rota._cli.terminal import Style, print_fields, print_line, print_paragraph, print_table
from rota._model.units import counted
from rota._plain import to_plain
from rota._sizing.inference.plan import ServicePlan, format_requests
from rota._sizing.inference.pools import Phase, Pool
from rota._sizing.inference.replica import Pass
from rota._sizing.inference.service import Service
from rota._sizing.machines import Hardware
from rota._sizing.models import Model
from rota._sizing.placement import replica_flags
from rota._sizing.units import (
    format_amount,
    format_bytes,
    format_card_memory,
    format_network,
    format_rate,
    format_seconds,
)


def plain_plan(model: Model, service: Service, hardware: Hardware, plan: ServicePlan) -> dict[str, Any]:
    totals = ("met", "gpus", "nodes", "first_token_s", "between_tokens_s", "bottleneck")
    return {
        "model": model.name,
        "gpu": hardware.card.name,
        "asked": to_plain(service),
        **{name: getattr(plan, name) for name in totals},
        **to_plain(plan),
        "pools": [to_plain(pool) | {"gpus": pool.gpus, "run_flags": _flags(pool, hardware)} for pool in plan.pools],
        "notes": [*plan.notes, *model.notes],
    }


def print_plan(model: Model, service: Service, hardware: Hardware, plan: ServicePlan) -> None:
    if not plan.met:
        print_paragraph(f"{plan.limit} This is the nearest plan.", Style.BOLD)
        print_line()
    size = f"{counted(plan.gpus, 'card')} in {counted(plan.nodes, 'node')}"
    print_line(f"{model.name} on {hardware.card.name}: {size}", Style.BOLD)
    print_fields(list(_overview(model, service, hardware, plan)))
    for pool in plan.pools:
        print_line()
        replicas = f"{counted(pool.replicas, 'replica')} of {counted(pool.split.gpus, 'card')} ({pool.split})"
        print_line(f"{pool.phase.capitalize()}: {replicas}", Style.BOLD)
        print_fields(list(_pool_fields(pool, hardware)))
    print_line()
    print_table(
        ["ONE PASS", ">MATRICES", ">ATTENTION", ">OTHER", ">BUS", ">NETWORK", ">TOTAL"],
        [_pass_row("a prompt", plan.pools[0].prefill), _pass_row("a token of the batch", plan.pools[-1].decode)],
    )
    print_line()
    print_paragraph(plan.bottleneck)
    doubts = [f"Times and rates are likely to err by {plan.likely_error:.0%}.", *plan.notes, *model.notes]
    print_paragraph(" ".join(doubts), Style.DIM)


def _overview(model: Model, service: Service, hardware: Hardware, plan: ServicePlan) -> Iterator[tuple[str, str]]:
    shape = model.shape
    yield "requests", f"{service.prompt:,} tokens in, {service.output:,} out"
    yield "serves", f"{format_requests(plan.requests_s)}, or {format_amount(plan.tokens_s)} tokens of output"
    yield "headroom", f"{1 - plan.requests_s / min(pool.replicas * pool.full.requests_s for pool in plan.pools):.0%}"
    yield "first token", f"{format_seconds(plan.first_token_s)} on average, with queueing"
    yield "between tokens", format_seconds(plan.between_tokens_s)
    yield "weights", f"{format_amount(shape.parameters)} parameters in {service.weight_bits} bits"
    yield "cache", f"{format_bytes(service.cache_bytes(shape))} a token, in {service.cache_bits} bits"
    if traffic := plan.cache_traffic:
        each = f"{format_bytes(traffic.request_bytes)} a request, in {format_seconds(traffic.transfer_s)}"
        yield "cache traffic", f"{each}; {format_rate(traffic.bytes_s)} in all, from prefill to decode"
        needed = format_network(traffic.node_gbit_s * 1e9 / 8)
        yield "network", f"{needed} for a full node: {traffic.network_share:.1%} of what its adapters can carry"


def _pool_fields(pool: Pool, hardware: Hardware) -> Iterator[tuple[str, str]]:
    weights, cache, usable = map(format_card_memory, (pool.weights_bytes, pool.cache_bytes, pool.usable_bytes))
    yield "each card", f"{weights} of weights and {cache} of cache, in {usable} that can be used"
    batch = "" if pool.phase is Phase.PREFILL else f", in a batch of {pool.full.batch:,}"
    if batch:
        yield "batch", f"{counted(pool.load.batch, 'sequence')} in each replica"
    yield "each at most", f"{format_requests(pool.full.requests_s)}{batch}, limited by {pool.limit}"
    yield "start each with", f"rota run {_flags(pool, hardware)}"


def _pass_row(name: str, work: Pass | None) -> list[str]:
    assert work is not None
    parts = (work.matrices_s, work.attention_s, work.other_s, work.bus_s, work.network_s, work.seconds)
    return [name, *(format_seconds(part) if part else "-" for part in parts)]


def _flags(pool: Pool, hardware: Hardware) -> str:
    return replica_flags(pool.split.gpus, hardware, pool.split.tensor * pool.split.expert)
