"""The recommended cluster, and the alternatives beside it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from rota._errors import InputError
from rota._sizing.catalogue import Catalogue
from rota._sizing.design.cluster import Candidates, Cluster
from rota._sizing.design.needs import Needs
from rota._sizing.design.networks import Option
from rota._sizing.design.shortfalls import ease
from rota._sizing.design.workload import Eased, Workload
from rota._sizing.machines import NetworkKind, UnknownFigureError
from rota._sizing.pilot.calibration import Calibration

_MOST_EASINGS = 10  # there are fewer kinds of limit than this
_NOTABLY_FASTER = 1.01
_FEWER = 0.75
_MOST_TRADED = 1.35  # times the cards, to do with less network
_CURVE_SCALES = (1 / 8, 1 / 4, 1 / 2, 2, 4)


Role = Literal["cheaper", "trade", "recommended", "faster"]  # a trade has less of one thing and more of another


@dataclass(frozen=True, slots=True)
class Alternative:
    role: Role
    title: str
    cluster: Cluster
    meets_target: bool
    exceeds: tuple[str, ...]  # the site's limits that it breaks


@dataclass(frozen=True, slots=True)
class Curve:
    network: Option
    points: tuple[Cluster, ...]


@dataclass(frozen=True, slots=True)
class Design:
    candidates: Candidates  # for the needs as they were eased
    shortfalls: tuple[Eased, ...]  # none if the needs can be met as they were given
    chosen: Cluster
    alternatives: tuple[Alternative, ...]  # the recommended one among them
    networks: tuple[Cluster, ...]  # the chosen nodes on every network

    @property
    def needs(self) -> Needs:
        return self.candidates.needs

    @property
    def work(self) -> Workload:
        return self.candidates.work

    @property
    def changes(self) -> dict[str, str]:
        """The answers that turn the needs as they were given into the nearest that can be met."""
        return {key: value for shortfall in self.shortfalls for key, value in shortfall.changes.items()}


def design(needs: Needs, catalogue: Catalogue, calibration: Calibration | None = None) -> Design:
    """The fewest nodes that meet the target, on the least network that does not hold them back."""
    calibration = calibration or Calibration()
    needs = replace(needs, card=calibration.card(needs.card, catalogue))
    shortfalls: list[Eased] = []
    try:
        while eased := ease(candidates := Candidates(needs, catalogue, calibration)):
            shortfalls.append(eased)
            needs = eased.needs
            if len(shortfalls) == _MOST_EASINGS:
                raise InputError(f"{eased.limit} Nothing near these needs can be built.")
        fastest = candidates.smallest_meeting(candidates.allowed_rungs())
        assert fastest is not None
        chosen = candidates.leanest(fastest)
        options = [*filter(None, [candidates.existing]), *candidates.options]
        networks = tuple(filter(None, (candidates.cluster(chosen.size, option) for option in options)))
        alternatives = tuple(_alternatives(candidates, chosen, networks))
    except UnknownFigureError as error:
        raise _asking(error, needs) from None
    return Design(candidates, tuple(shortfalls), chosen, alternatives, networks)


def scaling_curves(design: Design) -> list[Curve]:
    """For each class, the chosen network or else the fastest, on fewer and more nodes than were chosen."""
    candidates, chosen = design.candidates, design.chosen
    option_by_class = {(option.kind, option.existing): option for option in candidates.options}
    if candidates.existing:
        option_by_class[candidates.existing.kind, True] = candidates.existing
    option_by_class[chosen.network.kind, chosen.network.existing] = chosen.network
    sizes = [chosen.size]
    for scale in _CURVE_SCALES:
        near = _near(candidates, chosen, scale, candidates.options[-1])
        if near and all(near.size.gpus != size.gpus for size in sizes):
            sizes.append(near.size)
    sizes.sort(key=lambda size: size.gpus)
    curves = (
        Curve(option, tuple(filter(None, (candidates.cluster(size, option) for size in sizes))))
        for option in option_by_class.values()
    )
    return [curve for curve in curves if curve.points]


def _alternatives(candidates: Candidates, chosen: Cluster, networks: tuple[Cluster, ...]) -> Iterator[Alternative]:
    def offer(role: Role, title: str, cluster: Cluster) -> Alternative:
        return Alternative(role, title, cluster, candidates.meets(cluster), tuple(candidates.exceeded(cluster)))

    if (fewer := _near(candidates, chosen, _FEWER)) and fewer.size.gpus < chosen.size.gpus:
        leanest = candidates.leanest(fewer, meeting=False)
        same_network = candidates.cluster(fewer.size, chosen.network)
        dearer = not leanest.network.existing and (
            chosen.network.existing or leanest.network.rate > chosen.network.rate
        )
        yield offer("cheaper", "fewer cards", same_network if dearer and same_network else leanest)
    if not chosen.network.existing:
        for cluster in _leaner_networks(chosen, networks):
            yield offer("cheaper", "existing network" if cluster.network.existing else "less network", cluster)
        for cluster in _trades(candidates, chosen):
            yield offer("trade", f"more cards, {'existing' if cluster.network.existing else 'less'} network", cluster)
    yield offer("recommended", "", chosen)
    quickest = max(networks, key=lambda cluster: cluster.rate)
    if quickest.rate > _NOTABLY_FASTER * chosen.rate:
        yield offer("faster", "more network", quickest)
    if (more := _near(candidates, chosen, 2)) and more.rate > _NOTABLY_FASTER * chosen.rate:
        yield offer("faster", "more cards", candidates.leanest(more, meeting=False, reusing=False))


def _leaner_networks(chosen: Cluster, networks: tuple[Cluster, ...]) -> Iterator[Cluster]:
    yield from (cluster for cluster in networks if cluster.network.existing)
    leaner = [
        cluster
        for cluster in networks
        if not cluster.network.existing
        and cluster.network.adapters <= chosen.network.adapters
        and (cluster.network.rate < chosen.network.rate or _only_ordinary(cluster, chosen))
        and cluster.switches <= chosen.switches
        and (cluster.storage_network is None or chosen.storage_network is not None)
    ]
    if leaner:
        yield max(leaner, key=lambda cluster: cluster.rate)


def _trades(candidates: Candidates, chosen: Cluster) -> Iterator[Cluster]:
    """A few more cards that meet the target on the network which is there, or which the traffic alone would need."""
    if candidates.work.target is None or candidates.needs.nodes:
        return
    above = [rung for rung in candidates.rungs if 1 < rung[0].gpus / chosen.size.gpus <= _MOST_TRADED]
    by_traffic = candidates.leanest(candidates.fastest((chosen.size,)) or chosen, meeting=False, reusing=False).network
    for option in (candidates.existing, by_traffic if by_traffic.rate < chosen.network.rate else None):
        if option and (cluster := candidates.smallest_meeting(above, option, limited=False)):
            yield cluster


def _only_ordinary(one: Cluster, other: Cluster) -> bool:
    return one.network.kind is NetworkKind.ETHERNET and other.network.kind is not NetworkKind.ETHERNET


def _near(candidates: Candidates, chosen: Cluster, scale: float, option: Option | None = None) -> Cluster | None:
    """With about `scale` times the cards. Of the two sizes around that, one may divide much better."""
    wanted, have = scale * chosen.size.gpus, chosen.size.gpus
    side = [rung for rung in candidates.rungs if (rung[0].gpus > have if scale > 1 else rung[0].gpus < have)]
    below = [rung for rung in side if rung[0].gpus <= wanted]
    around = side[max(0, len(below) - 1) : len(below) + 1]
    try:
        found = list(filter(None, (candidates.fastest(rung, option, limited=False) for rung in around)))
    except UnknownFigureError:  # such as the bus, which one card does without
        return None
    return max(found, key=lambda cluster: cluster.rate / cluster.size.gpus * _closeness(cluster, wanted), default=None)


def _closeness(cluster: Cluster, gpus: float) -> float:
    return float(min(cluster.size.gpus / gpus, gpus / cluster.size.gpus) ** 0.25)


def _asking(error: UnknownFigureError, needs: Needs) -> InputError:
    def own(key: str) -> str:
        return f"cards.{needs.card.name}.{key} in a file of your own (--catalogue)"

    answer = {
        "card.tflops": own("bf16"),
        "card.memory_gb": own("memory"),
        "card.memory_gb_s": own("memory_bandwidth"),
        "bus.gb_s": f"{own('bus_bandwidth')}, or measure it and give --pilot",
        "bus.between_islands_gb_s": "hardware.between_islands as 'N GB/s each way', or measure it and give --pilot",
    }.get(error.figure, "it")
    return InputError(f"{error.description} is not known, and Rota does not guess. Give {answer}.")
