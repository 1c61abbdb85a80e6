"""The search, from busy GPUs and with times that may be wrong. It improves on its last answer.

An instance that exists is a load on its placement, so a GPU still takes as long as its heaviest path. But a plan that
levels the paths exactly is fragile: the last of seven slices ends well after their mean. So two things hedge it.

- A task is charged for its variance, the more so the narrower it is and the larger its share of what is left.
- Narrow instances run first, and on each the longest task. That leaves short and wide tasks to even out the end.
"""

import random
from collections import defaultdict
from collections.abc import Iterator

from rota._mig.batch import Batch, Outset
from rota._mig.layout import Layout, Seat
from rota._mig.running.situation import Situation, Turn
from rota._mig.subsets import rearrange

_HANDFUL = 8
_ROUNDS, _ROUNDS_PER_NEW_TASK, _MOST_ROUNDS = 4, 3, 400
_HEDGE = 5.0  # times the variance
_SOFTNESS, _LEAST_SOFTNESS = 0.4, 0.01  # as shares of the time left; the first is multiplied by the spread


def search_again(situation: Situation) -> list[Turn]:
    tasks, horizon = list(situation.waiting), _horizon(situation)
    layout = _hedged_layout(situation, horizon)
    index_of = {task: index for index, task in enumerate(tasks)}
    for task, gpu, place_id in situation.turns:
        layout.put(index_of[task], (gpu, place_id))
    new = [index for index in range(len(tasks)) if index not in layout.seats]
    for index in new:
        layout.insert(index)
    softness = horizon * max(_SOFTNESS * situation.spread, _LEAST_SOFTNESS)
    _improve(layout, min(_ROUNDS * layout.batch.gpus + _ROUNDS_PER_NEW_TASK * len(new), _MOST_ROUNDS), softness)
    turns = [Turn(tasks[index], *layout.seats[index]) for index in _in_order(layout)]
    # A stream of narrow tasks would otherwise keep a wide one waiting for ever.
    overdue = sorted(turn for turn in turns if turn.task in situation.overdue)
    return overdue + [turn for turn in turns if turn.task not in situation.overdue]


def _horizon(situation: Situation) -> float:
    """A lower bound on the time that is left."""
    geometry, waiting = situation.geometry, situation.waiting.values()
    places = geometry.placements
    running = [(places[place_id].size, left) for outset in situation.outsets for place_id, left in outset.live.items()]
    work = sum(size * left for size, left in running)
    work += sum(min(size * seconds for size, seconds in times.items()) for times in waiting)
    leaves = [place_id for place_id, children in enumerate(geometry.children) if not children]
    slices = sum(places[leaf].size for outset in situation.outsets for leaf in leaves if leaf not in outset.barred)
    longest = max([left for _, left in running] + [min(times.values()) for times in waiting])
    return max(work / max(slices, 1), longest, 1e-9)


def _hedged_layout(situation: Situation, horizon: float) -> Layout:
    geometry, gpus = situation.geometry, len(situation.outsets)

    def hedged(size: int, seconds: float) -> float:
        # A delay on the only GPU's whole width leaves no slice idle.
        narrowness = 1 - size / (geometry.slices * gpus)
        return seconds * (1 + _HEDGE * situation.spread**2 * narrowness * seconds / horizon)

    times = tuple({size: hedged(size, s) for size, s in row.items()} for row in situation.waiting.values())
    outsets = [
        Outset(
            {place_id: hedged(geometry.placements[place_id].size, left) for place_id, left in each.live.items()},
            each.barred,
        )
        for each in situation.outsets
    ]
    return Layout(Batch(geometry, times, gpus), outsets=outsets)


def _improve(layout: Layout, rounds: int, softness: float) -> None:
    count, gpus = len(layout.seats), layout.batch.gpus
    chance = random.Random(count)
    for _ in range(1 if count <= _HANDFUL and gpus <= 2 else rounds):
        first = layout.seats[chance.randrange(count)][0]
        pair = [first] if gpus == 1 else [first, (first + chance.randrange(1, gpus)) % gpus]
        tasks = [task for gpu in pair for task in layout.tasks(gpu)]
        rearrange(layout, chance.sample(tasks, min(_HANDFUL, len(tasks))), pair, softness)


def _in_order(layout: Layout) -> Iterator[int]:
    places, times = layout.batch.geometry.placements, layout.batch.times
    tasks_by_seat: dict[Seat, list[int]] = defaultdict(list)
    for task, seat in layout.seats.items():
        tasks_by_seat[seat].append(task)
    for seat in sorted(tasks_by_seat, reverse=True):  # placements are listed parents first
        size = places[seat[1]].size
        yield from sorted(tasks_by_seat[seat], key=lambda task: (-times[task][size], task))
