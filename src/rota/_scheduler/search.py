"""Finding room for one job: now on open GPUs, soon by preempting, or later as protections end."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from rota._model.reasons import Ground
from rota._scheduler.fleet import Fleet, host_left
from rota._scheduler.lanes import NodeSet, Tally
from rota._scheduler.placement import may_fit, seat
from rota._scheduler.state import Form, Job, Need, Node, Part, Run, Seats, needs_by_node
from rota._scheduler.victims import Price, cheapest_victims, lost_work

GroundFor = Callable[[Job], Ground | None]
Opening = tuple[float, Job, Tally]  # when a job's protection ends, and what it holds


@dataclass(slots=True)
class Licence:
    """What a policy lets one job take."""

    nodes: NodeSet
    # The GPUs within reach now, as ever larger tallies with the least harm first. Each includes the spare ones.
    tiers: Sequence[Tally]
    ground: GroundFor  # on which another job may be stopped, once it is unprotected


def open_seats(fleet: Fleet, form: Form, nodes: NodeSet) -> Seats | None:
    """Room that nothing holds, on the nodes that it would leave fullest."""
    if not may_fit(form, fleet.open, nodes):
        return None

    def best_fits(part: Part) -> Iterator[NodeSet]:
        roomy, count = nodes & (fleet.open + part.lift), part.need.gpus
        while roomier := fleet.lanes.at_least(fleet.open, count := count + 1) & roomy:
            yield roomy ^ roomier
        yield roomy

    return seat(fleet, form, best_fits, _open_cost)


def _open_cost(node: Node, need: Need) -> float | None:
    if need.cpus or need.memory:
        cpus, memory = host_left(node, once_stopped=False)
        if cpus < need.cpus or memory < need.memory:
            return None
    return node.open - need.gpus if node.open >= need.gpus else None


def preemption(
    fleet: Fleet, form: Form, licence: Licence, nodes: NodeSet, now: float
) -> tuple[Seats, list[Run]] | None:
    """Room that unprotected or stopping runs hold, and the runs to stop for it."""
    if not may_fit(form, licence.tiers[-1], nodes):
        return None
    seats = _seats_at(fleet, form, licence.tiers, nodes, licence.ground, now, later=False)
    if seats is None:
        return None
    victims = victims_for(needs_by_node(seats), _price(licence.ground, now))
    return None if victims is None else (seats, victims)


def victims_for(needs: dict[Node, Need], price: Price) -> list[Run] | None:
    victims: dict[Run, None] = {}
    for node, need in needs.items():
        if (found := cheapest_victims(node, need, price, victims)) is None:
            return None
        victims.update(dict.fromkeys(found[1]))
    return list(victims)


def soonest(
    fleet: Fleet, form: Form, licence: Licence, nodes: NodeSet, openings: Iterable[Opening], now: float
) -> tuple[float, Seats] | None:
    """When and where enough of the runs that a job may stop will be unprotected."""

    def moments() -> Iterator[tuple[float, Tally]]:
        tally, due = licence.tiers[-1], now
        for opens, holder, held in openings:
            if licence.ground(holder):
                if opens > due and may_fit(form, tally, nodes):
                    yield due, tally
                due = max(due, opens)
                tally += held
        if may_fit(form, tally, nodes):
            yield due, tally

    def seats_at(moment: tuple[float, Tally]) -> Seats | None:
        due, tally = moment
        return _seats_at(fleet, form, [*licence.tiers, tally], nodes, licence.ground, due, later=True)

    # Room only grows with time, so stride ahead until it suffices, then halve back.
    skipped: list[tuple[float, Tally]] = []
    stride, seats = 1, None
    for moment in moments():
        skipped.append(moment)
        if len(skipped) == stride:
            if seats := seats_at(moment):
                break
            skipped, stride = [], 2 * stride
    if not skipped or not (seats := seats or seats_at(skipped[-1])):
        return None
    low, high = 0, len(skipped) - 1
    while low < high:
        middle = (low + high) // 2
        if sooner := seats_at(skipped[middle]):
            high, seats = middle, sooner
        else:
            low = middle + 1
    return skipped[high][0], seats


def _price(ground: GroundFor, at: float) -> Price:
    return lambda run: lost_work(run, at) if run.protected_until <= at and ground(run.job) else None


def _seats_at(
    fleet: Fleet,
    form: Form,
    tiers: Sequence[Tally],
    nodes: NodeSet,
    ground: GroundFor,
    at: float,
    *,
    later: bool,
) -> Seats | None:
    price = whole_price = _price(ground, at)
    if (width := form.width) > 1:

        def price(run: Run) -> float | None:
            # A stopped gang frees all its nodes, so a job that can use several of them shares the price out.
            whole = whole_price(run)
            return whole and whole / min(width, len(run.needs))

    def cost(node: Node, need: Need) -> float | None:
        returning = []
        if later and node.claims:
            claims = node.claims.items()
            returning = [held for claim, held in claims if claim.protected_until <= at and ground(claim.job)]
        found = cheapest_victims(node, need, price, returning=returning)
        return found[0] if found else None

    return seat(fleet, form, lambda part: [(tally + part.lift) & nodes for tally in tiers], cost)
