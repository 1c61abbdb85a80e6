"""Choosing the split and the number of replicas, or the nearest that can be had."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import sqrt

from rota._errors import InputError
from rota._model.units import counted
from rota._sizing.collectives import Interconnect
from rota._sizing.constants import DEFAULT_CONSTANTS, Constants
from rota._sizing.inference.pools import Loads, Phase, Pool
from rota._sizing.inference.replica import Pass, Replica
from rota._sizing.inference.service import Service, Split
from rota._sizing.machines import Hardware, UnknownFigureError
from rota._sizing.training import Shape
from rota._sizing.units import format_card_memory, format_seconds

LIKELY_ERROR = 0.3  # a judgement: above the worst miss on published throughputs, which cover only dense models
_NOT_VALIDATED = (
    "Predictions for inference are not validated, beyond the peak throughput of dense models on one engine. "
    "Measure one replica before you buy."
)
_NEAR_ENOUGH = 1.1  # a smaller replica is preferred if it costs no more than this, as it is easier to place and lose
_PIPELINES = (1, 2, 3, 4, 6, 8, 12, 16)
_LARGEST_REPLICA = 256
_ROOM_TO_BATCH = 1.2  # at the very least time, each replica would serve one request at a time
_CLOSE = 1.005
_HALVINGS = 30


@dataclass(frozen=True, slots=True)
class CacheTraffic:
    """From prefill to decode, over the network. Rates are one way."""

    request_bytes: float
    transfer_s: float  # for one request; part of the time to its first token
    bytes_s: float  # of the whole service
    node_gbit_s: float  # of a full node in the smaller pool
    network_share: float  # of what such a node's adapters can carry


@dataclass(frozen=True, slots=True)
class ServicePlan:
    pools: tuple[Pool, ...]  # one, or prefill and then decode
    requests_s: float
    tokens_s: float  # of output
    cache_traffic: CacheTraffic | None  # if prefill and decode are apart
    notes: tuple[str, ...]
    limit: str = ""  # if a target cannot be met, what limits it. The plan is then the nearest
    likely_error: float = LIKELY_ERROR
    validated: bool = False

    @property
    def met(self) -> bool:
        return not self.limit

    @property
    def gpus(self) -> int:
        return sum(pool.gpus for pool in self.pools)

    @property
    def nodes(self) -> int:
        return sum(pool.nodes for pool in self.pools)

    @property
    def first_token_s(self) -> float:
        return self.pools[0].load.first_token_s

    @property
    def between_tokens_s(self) -> float:
        return self.pools[-1].load.between_tokens_s

    @property
    def bottleneck(self) -> str:
        pool = max(self.pools, key=lambda pool: pool.gpus)
        work = pool.decode or pool.prefill
        assert work is not None
        name = "A replica" if pool.phase is Phase.BOTH else f"A {pool.phase} replica"
        return f"{name} is limited by {pool.limit}, and the largest part of its time is {work.largest_part}."


def plan_service(
    shape: Shape,
    service: Service,
    hardware: Hardware,
    split: Split | None = None,
    constants: Constants = DEFAULT_CONSTANTS,
) -> ServicePlan:
    """The fewest cards that meet the targets. Raises InputError if no replica can hold one request."""
    planner = _Planner(shape, hardware, split, constants, service)
    limits = []
    if (plan := planner.plan(service)) is None:
        service, limit = planner.ease_times(service)
        limits.append(limit)
        plan = planner.plan(service)
        assert plan is not None
    if service.most_gpus is not None and plan.gpus > service.most_gpus:
        needed, plan = plan.gpus, planner.ease_rate(service, plan, service.most_gpus)
        limits.append(
            f"The cards are the limit: it needs {needed:,}, and has {service.most_gpus:,}. "
            f"With {counted(plan.gpus, 'card')} it can serve {format_requests(plan.requests_s)}."
        )
    return replace(plan, limit=" ".join(limits))


class _Planner:
    def __init__(
        self, shape: Shape, hardware: Hardware, split: Split | None, constants: Constants, service: Service
    ) -> None:
        self._shape = shape
        self._hardware = hardware
        self._interconnect = Interconnect(hardware, constants, 2 * hardware.gpus_per_node)
        if split:
            split.check(shape)
        splits = [split] if split else list(_splits(shape, hardware))
        replicas = [Replica(shape, service, each, hardware, constants) for each in splits]
        tokens = service.prompt + service.output
        roomy = [each for each in replicas if each.sequences_held(tokens) >= each.split.expert * each.split.pipeline]
        if not roomy:
            raise self._no_room(replicas, tokens)
        allowed = (service.most_gpus or 0) // (2 if service.apart else 1)
        self._unknown: UnknownFigureError | None = None
        self._replicas = list(self._timeable([each for each in roomy if each.split.gpus <= allowed] or roomy))
        if not self._replicas:
            assert self._unknown is not None
            raise self._unknown

    def plan(self, service: Service) -> ServicePlan | None:
        """None if no replica meets the times."""
        if not service.apart:
            pool = self._cheapest(Phase.BOTH, service)
            return self._finish(service, (pool,)) if pool else None
        if (decode := self._cheapest(Phase.DECODE, service)) is None:
            return None
        service = replace(service, requests_s=service.requests_s or decode.full.requests_s * (1 - service.headroom))
        prefill = self._cheapest(Phase.PREFILL, service, decode.split)
        return self._finish(service, (prefill, decode)) if prefill else None

    def ease_times(self, service: Service) -> tuple[Service, str]:
        """Targets near to those asked for that can be met, and a sentence on what limits each that cannot."""
        causes = []
        asked, service = service.first_token_s, replace(service, first_token_s=None)
        if service.between_tokens_s and not self.plan(service):
            base = service
            least, plan = self._least(service.between_tokens_s, lambda time: replace(base, between_tokens_s=time))
            pool = plan.pools[-1]
            causes.append(_out_of_reach(service.between_tokens_s, "between tokens", least, pool.split, pool.decode))
            service = replace(service, between_tokens_s=least * _ROOM_TO_BATCH)
        if asked and not self.plan(replace(service, first_token_s=asked)):
            least, plan = self._least(asked, lambda time: replace(service, first_token_s=time))
            causes.append(_out_of_reach(asked, "to the first token", least, plan.pools[0].split, plan.pools[0].prefill))
            asked = least * _ROOM_TO_BATCH
        return replace(service, first_token_s=asked), " ".join(causes)

    def _least(self, missed: float, with_time: Callable[[float], Service]) -> tuple[float, ServicePlan]:
        """The shortest target that can be met, given one that cannot."""
        low, high = missed, 2 * missed
        while (best := self.plan(with_time(high))) is None:
            low, high = high, 2 * high
        while high > low * _CLOSE:
            middle = sqrt(low * high)
            if tried := self.plan(with_time(middle)):
                high, best = middle, tried
            else:
                low = middle
        return high, best

    def ease_rate(self, service: Service, plan: ServicePlan, gpus: int) -> ServicePlan:
        """The most that so many cards can serve or, if they hold no replica, that the fewest which do can."""
        low, high = plan.requests_s / 2**_HALVINGS, plan.requests_s
        best = self.plan(replace(service, requests_s=low)) or plan
        gpus = max(gpus, best.gpus)
        while high > low * _CLOSE:
            middle = sqrt(low * high)
            if (tried := self.plan(replace(service, requests_s=middle, most_gpus=gpus))) and tried.gpus <= gpus:
                low, best = middle, tried
            else:
                high = middle
        return best

    def _timeable(self, replicas: Sequence[Replica]) -> Iterator[Replica]:
        """A split that needs a figure which nobody knows is left out, and the plan says so."""
        for replica in replicas:
            try:
                replica.run(1, 0)
            except UnknownFigureError as error:
                self._unknown = self._unknown or error
            else:
                yield replica

    def _cheapest(self, phase: Phase, service: Service, receiver: Split | None = None) -> Pool | None:
        pools = []
        for replica in self._replicas:
            cards = min(replica.split.tensor, (receiver or replica.split).tensor)
            transfer_s = 0.0 if phase is Phase.BOTH else self._transfer_s(service, cards)
            if pool := Loads(replica, phase, service, transfer_s).pool(self._hardware.gpus_per_node):
                pools.append(pool)
        pools = [pool for pool in pools if pool.gpus <= (service.most_gpus or 0)] or pools

        def cost(pool: Pool) -> float:
            return pool.gpus if service.requests_s else pool.gpus / pool.full.requests_s

        least = min(map(cost, pools), default=0.0)
        near = (pool for pool in pools if cost(pool) <= least * _NEAR_ENOUGH)
        return min(near, key=lambda pool: (pool.split.gpus, cost(pool), pool.load.between_tokens_s), default=None)

    def _transfer_s(self, service: Service, cards: int) -> float:
        """Each card sends its part through its own share of the node's adapters."""
        size = service.prompt * service.cache_bytes(self._shape) / cards
        return self._interconnect.send(size, max(self._hardware.bus.cards, self._hardware.gpus_per_node)).seconds

    def _finish(self, service: Service, pools: tuple[Pool, ...]) -> ServicePlan:
        rate = service.requests_s or pools[-1].full.requests_s * (1 - service.headroom)
        traffic = None
        if service.apart:
            size, cards = service.prompt * service.cache_bytes(self._shape), min(pool.gpus for pool in pools)
            traffic = CacheTraffic(
                request_bytes=size,
                transfer_s=self._transfer_s(service, min(pool.split.tensor for pool in pools)),
                bytes_s=rate * size,
                node_gbit_s=rate * size * 8 / 1e9 / cards * self._hardware.gpus_per_node,
                network_share=rate * self._transfer_s(service, 1) / cards,
            )
        return ServicePlan(pools, rate, rate * service.output, traffic, tuple(self._notes(service)))

    def _notes(self, service: Service) -> Iterator[str]:
        yield _NOT_VALIDATED
        if self._shape.experts:
            yield "Tokens are taken to be routed evenly among the experts."
        if service.weight_bits < 16 and service.matrix_speedup == 1:
            yield f"{service.weight_bits}-bit weights are counted as saving memory and reading, but not arithmetic."
        if self._unknown:
            yield f"{self._unknown.description} is not known, so splits that depend on it were not tried."

    def _no_room(self, replicas: Sequence[Replica], tokens: int) -> InputError:
        def needed(replica: Replica) -> float:
            return replica.weights + tokens * replica.cache_per_token * replica.split.pipeline

        best = min(replicas, key=needed)
        cause = (
            f"Memory is the limit: with {best.split}, each card needs {format_card_memory(best.weights)} for weights "
            f"and {format_card_memory(needed(best) - best.weights)} for the cache of {tokens:,} tokens, and "
            f"{self._hardware.card.name} has {format_card_memory(best.usable)} to use."
        )
        advice = "Try fewer bits, shorter requests or cards with more memory."
        return InputError(f"{cause} {'Leave the split out to find one that fits.' if len(replicas) == 1 else advice}")


def format_requests(requests_s: float) -> str:
    return f"{requests_s:{',.0f' if requests_s >= 100 else '.3g'}} requests a second"


def _out_of_reach(asked: float, name: str, least: float, split: Split, work: Pass | None) -> str:
    assert work is not None
    return (
        f"{format_seconds(asked)} {name} cannot be met. The least is {format_seconds(least)}, with {split}, where the "
        f"largest part is {work.largest_part}; {format_seconds(least * _ROOM_TO_BATCH)} leaves room for a batch."
    )


def _splits(shape: Shape, hardware: Hardware) -> Iterator[Split]:
    """Tensor parallelism talks twice in every layer, so it is kept off the network."""
    nearby = max(hardware.domain_gpus, hardware.gpus_per_node)
    tensors = [count for count in range(1, nearby + 1) if not shape.heads % count and _tiles(count, hardware)]
    experts = [count for count in range(1, shape.experts + 1) if not shape.experts % count] or [1]
    for tensor, pipeline, expert in product(tensors, _PIPELINES, experts):
        split = Split(tensor, pipeline, expert)
        if pipeline <= shape.layers and split.gpus <= _LARGEST_REPLICA and _tiles(split.gpus, hardware):
            yield split


def _tiles(cards: int, hardware: Hardware) -> bool:
    """Whether groups of so many cards fill nodes with none left over."""
    return not hardware.gpus_per_node % cards or not cards % hardware.gpus_per_node
