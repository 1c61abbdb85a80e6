"""Which runs to stop so that a job fits on a node, and what that costs."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from operator import itemgetter

from rota._model.reasons import Ground, Pledged, Preempted, Route
from rota._model.units import MINUTE, NEVER
from rota._scheduler.fleet import host_left
from rota._scheduler.islands import held_in, loads
from rota._scheduler.ledger import Ledger, parting
from rota._scheduler.state import Job, Need, Node, Run

Price = Callable[[Run], float | None]  # None for a run that may not be stopped

_RESTART = 3 * MINUTE  # roughly what a resumable job loses to one preemption
_FREE_DISCOUNT = 1e-6  # a free job goes before any funded one, however much it loses
_LOWEST_STANDING = 0.05


def lost_work(run: Run, at: float) -> float:
    """What stopping a run costs, in GPU-seconds, marked down as far as its project is over budget."""
    job = run.job
    lost = max(job.form.extent, 0.1) * (_RESTART if job.spec.resumable else _RESTART + at - run.start)
    if not job.min_runtime:
        return lost * _FREE_DISCOUNT
    return lost / min(max(job.project.standing, _LOWEST_STANDING), 1 / _LOWEST_STANDING) ** 2


def cheapest_victims(
    node: Node, need: Need, price: Price, already: Collection[Run] = (), returning: Collection[Need] = ()
) -> tuple[float, list[Run]] | None:
    """The cheapest runs to stop, beyond those `already` chosen, and their price. None if too few may be.

    `returning` is what is claimed now but can be had back by the time in question.
    """
    if need.slot:
        return _clear_slot(node, need, need.slot.mask, price, returning)
    if node.spec.islands:
        if node.claims and any(each.in_islands for each in (need, *node.claims.values())):
            return None  # there is no telling which GPUs a claimant will take
        if need.in_islands:
            ways = loads(need.in_islands, [len(island) for island in node.spec.islands])
            options = [_clear_islands(node, need, way, price, already) for way in ways]
            return min(filter(None, options), key=itemgetter(0), default=None)
    if not (need.cpus or need.memory or already or returning):  # most searches end here
        if (short := need.gpus - node.available) <= 0:
            return 0.0, []
        if len(node.runs) == 1:
            ((run, held),) = node.runs.items()
            cost = None if run.stop_reason or held.gpus < short else price(run)
            return None if cost is None else (cost, [run])
    return _cheapest(node, need, need.gpus - node.available, node.runs, price, already, returning)


def _clear_slot(
    node: Node, need: Need, mask: int, price: Price, returning: Collection[Need]
) -> tuple[float, list[Run]] | None:
    """Just the neighbours in the way, and then whatever its CPUs and memory call for."""
    if any(held.slot and held.slot.mask & mask and held not in returning for held in node.claims.values()):
        return None
    total, victims = 0.0, []
    for run, held in node.runs.items():
        if held.slot and held.slot.mask & mask and not run.leaving:
            if (cost := price(run)) is None:
                return None
            total += cost
            victims.append(run)
    if not (need.cpus or need.memory):
        return total, victims
    more = _cheapest(node, need, 0, node.runs, price, victims, returning)
    return more and (total + more[0], victims + more[1])


def _clear_islands(
    node: Node, need: Need, way: tuple[int, ...], price: Price, already: Collection[Run]
) -> tuple[float, list[Run]] | None:
    """Make room for so many GPUs in each island, and then for the rest of the need."""
    steps = []
    for island, gpus in zip(node.spec.islands, way, strict=True):
        runs = {run: replace(held, gpus=held_in(run, node, island)) for run, held in node.runs.items()}
        staying = sum([held.gpus for run, held in runs.items() if not run.leaving])
        steps.append((Need(gpus), gpus - len(island) + staying, runs))
    total, victims = 0.0, list[Run]()
    for part, short, runs in (*steps, (need, need.gpus - node.available, node.runs)):
        if (found := _cheapest(node, part, short, runs, price, [*already, *victims], ())) is None:
            return None
        total, victims = total + found[0], victims + found[1]
    return total, victims


def _cheapest(
    node: Node,
    need: Need,
    gpus_short: int,
    runs: dict[Run, Need],
    price: Price,
    already: Collection[Run],
    returning: Collection[Need],
) -> tuple[float, list[Run]] | None:
    short: list[float] = [gpus_short, 0, 0]
    if need.cpus or need.memory:
        cpus, memory = host_left(node, once_stopped=True)
        short[1:] = need.cpus - cpus, need.memory - memory
    for held in returning:
        _deduct(short, held, 1)
    offers: list[tuple[float, Run, Need]] = []
    for run, held in runs.items():
        if run in already:
            _deduct(short, held, 1)
        elif not run.stop_reason and (cost := price(run)) is not None:
            offers.append((cost, run, held))
    if sum([held.gpus for _, _, held in offers]) == short[0] > 0 and not (need.cpus or need.memory):
        chosen = [offer for offer in offers if offer[2].gpus]
        return sum([offer[0] for offer in chosen]), [offer[1] for offer in chosen]
    chosen = []
    while max(short) > 0:
        best, best_rate = None, NEVER
        for offer in offers:
            if (help_given := _covered(short, offer[2])) and (rate := offer[0] / help_given) < best_rate:
                best, best_rate = offer, rate
        if best is None:
            return None
        offers.remove(best)
        chosen.append(best)
        _deduct(short, best[2], 1)
    for offer in chosen[-2::-1]:  # a later choice may have made an earlier one needless
        _deduct(short, offer[2], -1)
        if max(short) > 0:
            _deduct(short, offer[2], 1)
        else:
            chosen.remove(offer)
    return sum([offer[0] for offer in chosen]), [offer[1] for offer in chosen]


def _deduct(short: list[float], held: Need, sign: int) -> None:
    short[0] -= sign * held.gpus
    short[1] -= sign * held.cpus
    short[2] -= sign * held.memory


def _covered(short: list[float], held: Need) -> float:
    """How much of what is short a run would give back, each kind counting for 1 at most."""
    gpus, cpus, memory = short
    covered = min(held.gpus / gpus, 1.0) if gpus > 0 else 0.0
    if cpus > 0:
        covered += min(held.cpus / cpus, 1.0)
    if memory > 0:
        covered += min(held.memory / memory, 1.0)
    return covered


def preemption_reason(victim: Job, claimant: Job, ground: Ground, ledger: Ledger, now: float) -> Preempted:
    if ground is Ground.PROMISE:
        return _for_promise(victim, claimant, now)
    numbers: tuple[float, float]
    if ground is Ground.USER_SHARE:
        own, other = victim.user, claimant.user
        numbers = ledger.user_standing(own), ledger.user_standing(other)
    else:
        own, other = parting(victim.project, claimant.project)
        numbers = own.standing, other.standing
    if ground is Ground.PRIORITY:
        numbers = victim.spec.priority, claimant.spec.priority
    own_number, other_number = map(_quotable, numbers)
    return Preempted(claimant.id, claimant.project.path, ground, own.path, own_number, other.path, other_number)


def pledge_for(jobs: Iterable[Job], route: Route, notice: float) -> Pledged:
    projects = dict.fromkeys([job.project for job in jobs])
    standings = {budget.path: budget.standing for project in projects for budget in project.lineage}
    return Pledged(route, notice, tuple(standings), tuple(map(_quotable, standings.values())))


def _for_promise(victim: Job, claimant: Job, now: float) -> Preempted:
    own, other = (budget.path for budget in parting(victim.project, claimant.project))
    # With no reservation behind it, a long wait has just this moment earned the claimant its GPUs.
    made_at, long_wait, numbers = now, True, (0.0, 0.0)
    if claimant.claim and (pledge := claimant.claim.pledge):
        made_at, long_wait = claimant.claim.due - pledge.notice, pledge.route == Route.LONG_WAIT
        then = dict(zip(pledge.budgets, pledge.standings, strict=True))
        if own in then and other in then:
            numbers = then[own], then[other]
    sides = own, numbers[0], other, numbers[1]
    waited = made_at - claimant.queued_at if long_wait else None
    return Preempted(claimant.id, claimant.project.path, Ground.PROMISE, *sides, round(now - made_at, 3), waited)


def _quotable(number: float) -> float:
    return round(min(number, 1e9), 6)  # JSON has no infinity
