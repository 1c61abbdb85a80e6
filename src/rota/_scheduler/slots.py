"""Choosing a MIG instance for a job: its size, its GPU and its placement."""

from collections.abc import Callable
from dataclasses import replace

from rota._model.units import counted
from rota._scheduler.fleet import Fleet, host_left
from rota._scheduler.grids import Grid, Harm, Mask, Split
from rota._scheduler.placement import Cost
from rota._scheduler.state import Cuts, Form, Job, Need, Node, Seats
from rota._scheduler.tallies import NodeSet

Fixed = Callable[[Node, Split], Mask]  # the slices that are out of the question

_NODES_WEIGHED = 24  # of those with a slot to offer
_ROUNDING = 1e-6


def cheapest_slot(fleet: Fleet, cuts: Cuts, nodes: NodeSet, fixed: Fixed, cost: Cost) -> tuple[float, Seats] | None:
    """By price, then by the job's order of sizes, then by the harm to later requests."""
    best: tuple[float, int, Harm] | None = None
    seats: Seats = []
    weighed, sizes = 0, {grid: _sizes_to_try(cuts, grid) for grid in cuts.sizes}
    for node in fleet.members(nodes & cuts.nodes):
        split = node.split
        assert split
        offered = False
        for rank, harm, slot in split.grid.open_slots(
            fixed(node, split) | cuts.promised.get(node, 0), sizes[split.grid]
        ):
            if best and best <= (0.0, rank, harm):
                offered = True
                break
            need = Need(0, cuts.host.cpus, cuts.host.memory, slot=slot)
            if (price := cost(node, need)) is not None:
                offered = True
                if best is None or (price, rank, harm) < best:
                    best, seats = (price, rank, harm), [(node, 0, need)]
        if (weighed := weighed + offered) == _NODES_WEIGHED:
            break
    return (best[0], seats) if best else None


def _sizes_to_try(cuts: Cuts, grid: Grid) -> tuple[int, ...]:
    sizes, most = cuts.sizes[grid], cuts.may_grow_to * grid.geometry.slices + _ROUNDING
    return (*(size for size in reversed(sizes.faster) if size <= most), *sizes.thrifty)


def open_slot(fleet: Fleet, cuts: Cuts, nodes: NodeSet) -> Seats | None:
    def cost(node: Node, need: Need) -> float | None:
        if need.cpus or need.memory:
            cpus, memory = host_left(node, once_stopped=False)
            if cpus < need.cpus or memory < need.memory:
                return None
        return 0.0

    found = cheapest_slot(fleet, cuts, nodes & fleet.up, lambda _, split: split.taken, cost)
    return found[1] if found else None


def slot_when_empty(fleet: Fleet, cuts: Cuts, nodes: NodeSet) -> Seats:
    found = cheapest_slot(fleet, cuts, nodes, lambda _, split: split.blocked, lambda _, __: 0.0)
    return found[1] if found else []


def beside_promises(fleet: Fleet, job: Job, begins: float) -> Form:
    """A job's form, less the slots that it would not leave in time for the jobs that they are promised to."""
    if (cuts := job.form.cuts) is None:
        return job.form
    promised = {
        node: need.slot.mask
        for claim in fleet.reservations
        if claim.job is not job
        and (claim.due < begins + job.min_runtime or claim.due + job.spec.grace > claim.start_by)
        for node, need in claim.needs.items()
        if need.slot
    }
    return replace(job.form, cuts=replace(cuts, promised=promised)) if promised else job.form


def delays_a_promise(fleet: Fleet, job: Job, seats: Seats, begins: float) -> bool:
    node, _, need = seats[0]
    cuts = beside_promises(fleet, job, begins).cuts
    return bool(need.slot and cuts and need.slot.mask & cuts.promised.get(node, 0))


def form_to_start(fleet: Fleet, job: Job, now: float) -> Form:
    """A job may grow into an even share of the slices that would be left if all who wait had their least."""
    form = beside_promises(fleet, job, now)
    if not (form.cuts and any(sizes.faster for sizes in form.cuts.sizes.values())):
        return form
    splits = [node.split for node in fleet.members(form.cuts.nodes & fleet.up) if node.split]
    idle = sum([split.grid.open_slices(split.taken) / split.grid.geometry.slices for split in splits])
    wanted, rivals = 0.0, 0
    for other, jobs in fleet.wanting_slots.items():
        if other.cuts and other.cuts.nodes & form.cuts.nodes:
            wanted, rivals = wanted + other.cuts.part * len(jobs), rivals + len(jobs)
    if not rivals or wanted >= idle:
        return form
    return replace(form, cuts=replace(form.cuts, may_grow_to=form.cuts.part + (idle - wanted) / rivals))


def describe_slots(fleet: Fleet, form: Form, cuts: Cuts) -> str:
    """What is idle, against what a job that could use a MIG GPU needs."""
    splits = [node.split for node in fleet.members(cuts.nodes & fleet.up) if node.split]
    whole_idle = form.whole and fleet.bits.at_least(fleet.open, 1) & form.whole.parts[0].eligible
    if whole_idle or open_slot(fleet, replace(cuts, host=Need(0)), fleet.up):
        return "There is room for it on a GPU, but not on a node with enough CPUs and memory left."
    least = min(min(sizes.thrifty) for sizes in cuts.sizes.values())
    needs = "It needs a whole GPU" if form.whole else f"It needs an instance of {counted(least, 'slice')}"
    if not (idle := sum(split.grid.open_slices(split.taken) for split in splits)):
        return f"{needs}, and {'none' if form.whole else 'no slice'} is idle."
    largest = max(
        (size for split in splits for size in split.grid.geometry.sizes if split.grid.open_slots(split.taken, (size,))),
        default=0,
    )
    there = f"{counted(idle, 'slice')} {'is' if idle == 1 else 'are'} idle"
    return f"{needs}. {there}, but the largest instance that can be made there has {largest}."
