"""Finding room for one job: now, on open GPUs or by preempting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rota._model.reasons import Ground
from rota._model.units import HOUR
from rota._scheduler.fleet import Fleet, host_left
from rota._scheduler.grids import Mask, Split
from rota._scheduler.islands import idle_by_island, is_choosy, loads
from rota._scheduler.placement import CANDIDATES, Cost, may_fit, seat
from rota._scheduler.slots import cheapest_slot, open_slot
from rota._scheduler.state import Form, Job, Need, Node, Part, Run, Seats, needs_by_node
from rota._scheduler.tallies import NodeSet, Tally
from rota._scheduler.victims import Price, cheapest_victims, lost_work

GroundFor = Callable[[Job], Ground | None]


@dataclass(slots=True)
class Licence:
    """What a policy lets one job take."""

    nodes: NodeSet
    # The GPUs within reach now, as ever larger tallies with the least harm first. Each includes the available ones.
    tiers: Sequence[Tally]
    ground: GroundFor  # on which another job may be stopped, once it is unprotected


def open_seats(fleet: Fleet, form: Form, nodes: NodeSet, now: float = 0.0, min_runtime: float = 0.0) -> Seats | None:
    """Room that nothing holds, where it does least to keep whole nodes from opening."""
    if not may_fit(form, fleet.open, nodes):
        return None
    if form.cuts:
        ordinary = open_seats(fleet, form.whole, nodes, now, min_runtime) if form.whole else None
        return ordinary or open_slot(fleet, form.cuts, nodes)

    def tiers(part: Part) -> list[NodeSet]:
        # A job short enough to run on a reserved node should, and leave the others to longer jobs.
        roomy = nodes & (fleet.open + part.lift)
        if roomy.bit_count() == part.count:
            return [roomy]
        snug = roomy & ~fleet.bits.at_least(fleet.open, 2 * part.need.gpus + 2)
        broken = roomy & ~fleet.bits.covers(fleet.open, fleet.size)
        few = broken.bit_count() <= CANDIDATES
        return [roomy & ~fleet.unreserved, *([] if few else [snug & broken]), broken, roomy]

    def cost(node: Node, need: Need) -> float | None:
        if need.cpus or need.memory:
            cpus, memory = host_left(node, once_stopped=False)
            if cpus < need.cpus or memory < need.memory:
                return None
        if (left := node.open - need.gpus) < 0:
            return None
        if is_choosy(node, need) and (node.claims or not loads(need.in_islands, idle_by_island(node))):
            return None
        # Each hour by which it would outlast the node's other protections counts like one GPU left over.
        opens = max([now, *[run.protected_until for run in node.runs]])
        return left + max(0.0, now + min_runtime - opens) / HOUR

    if form.preferred:  # these tiers harm nobody, so a preference is worth the last of them
        return seat(fleet, form.preferred, tiers, cost) or seat(fleet, replace(form, preferred=None), tiers, cost)
    return seat(fleet, form, tiers, cost)


def preemption(
    fleet: Fleet, form: Form, licence: Licence, nodes: NodeSet, now: float
) -> tuple[Seats, list[Run]] | None:
    """Room that unprotected or stopping runs hold, and the runs to stop for it."""
    if not may_fit(form, licence.tiers[-1], nodes):
        return None
    seats = cheapest_seats(fleet, form, licence.tiers, nodes, licence.ground, now, later=False)
    if seats is None:
        return None
    victims = victims_for(needs_by_node(seats), price_at(licence.ground, now))
    if victims is None:
        return None
    return seats, list(dict.fromkeys(victims + [node.spare_for for node, _, _ in seats if node.spare_for]))


def victims_for(needs: dict[Node, Need], price: Price) -> list[Run] | None:
    victims: dict[Run, None] = {}
    for node, need in needs.items():
        if (found := cheapest_victims(node, need, price, victims)) is None:
            return None
        victims.update(dict.fromkeys(found[1]))
    return list(victims)


def price_at(ground: GroundFor, at: float) -> Price:
    return lambda run: lost_work(run, at) if run.protected_until <= at and ground(run.job) else None


def victim_cost(form: Form, ground: GroundFor, at: float, *, later: bool) -> Cost:
    """What it would cost to clear a node at some moment. By a `later` one, today's claimants may be stoppable."""
    width = form.width

    def price(run: Run) -> float | None:
        if run.protected_until > at or not ground(run.job):
            return None
        # A stopped gang frees all its nodes, so a job that can use several of them shares the price out.
        return lost_work(run, at) / min(width, len(run.needs))

    def cost(node: Node, need: Need) -> float | None:
        if (owner := price(node.spare_for) if node.spare_for else 0.0) is None:  # a spare is had by stopping its gang
            return None
        returning = []
        if later and node.claims:
            claims = node.claims.items()
            returning = [held for claim, held in claims if claim.protected_until <= at and ground(claim.job)]
        found = cheapest_victims(node, need, price, returning=returning)
        return found[0] + owner if found else None

    return cost


def cheapest_seats(
    fleet: Fleet, form: Form, tiers: Sequence[Tally], nodes: NodeSet, ground: GroundFor, at: float, *, later: bool
) -> Seats | None:
    """Where it would cost least to make room at some moment."""
    cost = victim_cost(form, ground, at, later=later)
    if form.cuts is None:
        return seat_within(fleet, form, tiers, nodes, cost)

    def fixed(node: Node, split: Split) -> Mask:
        mask = split.blocked
        for run, need in node.runs.items():
            if need.slot and not run.leaving and (run.protected_until > at or not ground(run.job)):
                mask |= need.slot.mask
        return mask

    slot = cheapest_slot(fleet, form.cuts, nodes & fleet.up, fixed, cost)
    if form.whole and (seats := seat_within(fleet, form.whole, tiers, nodes, cost)):
        node, _, need = seats[0]
        if slot is None or (cost(node, need) or 0.0) <= slot[0]:
            return seats
    return slot[1] if slot else None


def seat_within(
    fleet: Fleet, form: Form, tiers: Sequence[Tally], nodes: NodeSet, cost: Cost, breadth: int = 1
) -> Seats | None:
    def candidates(part: Part) -> list[NodeSet]:
        sets = [(tally + part.lift) & nodes for tally in tiers]
        # A spare looks idle in every tally, but costs a whole gang.
        return [*[each & ~fleet.spares for each in sets[:-1]], sets[-1]] if fleet.spares else sets

    return seat(fleet, form, candidates, cost, breadth)
