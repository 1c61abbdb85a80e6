"""Which children should give queued work back, so that others need not idle."""

from collections.abc import Callable, Collection, Iterable

from rota._ensemble.tree.child import CORES, GPUS, SLACK, Child, kind_of
from rota._ensemble.tree.messages import Needs

Steals = dict[Child, dict[Needs, int]]


def for_idle(now: float, children: Collection[Child], allowed: Callable[[Needs], Collection[Child]]) -> Steals:
    """Bring the fullest children down to the mean, but only for tasks that an idle one could start at once."""
    steals: Steals = {}
    for kind in (CORES, GPUS):
        able = [child for child in children if child.attached and child.capacity[kind]]
        idle = [child for child in able if child.held[kind] < child.capacity[kind] - SLACK]
        if not idle:
            continue
        mean = max(1, sum(child.held[kind] for child in able) / sum(child.capacity[kind] for child in able))
        wanted = sum(child.capacity[kind] * mean - child.held[kind] for child in idle)
        victims = [child for child in able if child.held[kind] > child.capacity[kind] * mean + SLACK]
        for victim in sorted(victims, key=lambda child: -child.held[kind] / child.capacity[kind]):
            surplus = min(wanted, victim.held[kind] - victim.capacity[kind] * mean)
            for needs, held in victim.counts.items():
                if surplus <= SLACK or kind_of(needs) != kind or not victim.may_have_queued(now, needs):
                    continue
                if not _has_thief(needs, idle, allowed(needs)):
                    continue
                count = min(held, max(1, int(surplus / victim.weight(needs) + SLACK)))
                wanted -= count * victim.weight(needs)
                if victim.asked is None:
                    steals.setdefault(victim, {})[needs] = count
    return steals


def _has_thief(needs: Needs, idle: list[Child], allowed: Collection[Child]) -> bool:
    kind = kind_of(needs)
    return any(
        child in allowed and child.held[kind] + child.weight(needs) <= child.capacity[kind] + SLACK for child in idle
    )


def for_parent(now: float, children: Iterable[Child], counts: dict[Needs, int]) -> Steals:
    """Share out what the parent asked for among the children, by how much each has beyond its capacity."""
    steals: Steals = {}
    ready = [child for child in children if child.attached and child.asked is None]
    for needs, wanted in counts.items():
        kind = kind_of(needs)
        surplus = {
            child: child.held[kind] - child.capacity[kind] for child in ready if child.may_have_queued(now, needs)
        }
        total = sum(amount for amount in surplus.values() if amount > SLACK)
        left = wanted
        for child in sorted(surplus, key=lambda child: -surplus[child]):
            if left > 0 and surplus[child] > SLACK:
                count = min(left, max(1, round(wanted * surplus[child] / total)))
                steals.setdefault(child, {})[needs] = count
                left -= count
    return steals
